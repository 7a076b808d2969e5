"""Files that lyakit writes: netCDF with a format version and provenance, never half-written."""

import hashlib
import json
import os
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

import lyakit
from lyakit._support.errors import LyakitError, cause_of
from lyakit._support.netcdf_locks import NETCDF_LOCK, blaming_locks, open_netcdf
from lyakit._support.paths import PathLike as PathLike
from lyakit._support.paths import as_path, files_among
from lyakit.registry import installed

Migration: TypeAlias = Callable[[xr.Dataset, dict[str, Any]], tuple[xr.Dataset, dict[str, Any]]]
"""From a dataset and its metadata in one format, to those in the next."""
FORMAT_VERSION = 3
PICTURES = re.compile(r"(?i)\.(png|pdf|svgz?|e?ps|jpe?g|tiff?|webp|gif|avif|raw|rgba)")
TEXT_HEADINGS = {
    "spectrum": rb"wavelength\[(mock )?vacuum Angstrom\][ ,]flux",
    "simulation": rb"wavelength\[rest Angstrom\][ ,]line",
    "batch": rb"name,status,flags,",
    "ranking": rb"name,status,best_model,",
    "stack": rb"name,status,z,scale,stack,",
}
"""How each kind of text that lyakit writes begins."""


def versions() -> dict[str, Any]:
    """Those of the packages that decide a result, and of each plugin."""
    import scipy

    packages = {"lyakit": lyakit.__version__, "numpy": np.__version__, "scipy": scipy.__version__}
    return {**packages, "plugins": dict(installed().versions)}


def checksum_of(path: PathLike) -> str:
    with as_path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_writable(path: PathLike) -> Path:
    """Refuse a path that cannot become a file, before any work is spent on its content."""
    path = as_path(path)
    if path.is_dir():
        raise LyakitError(f"Cannot write {path}: it is a folder. Give a file name.")
    if path.exists() and not path.is_file():
        raise LyakitError(f"Cannot write {path}: it is not a regular file.")
    if not path.parent.is_dir():
        raise LyakitError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise LyakitError(f"Cannot write {path}: its folder is read-only.")
    return path


def check_output(path: PathLike, kind: str, overwrite: bool = False, inputs: Any = ()) -> Path:
    """The rule for every output: it replaces no input and, without `overwrite`, no data but
    lyakit's own of this `kind`.

    `inputs` are paths, or lists, dictionaries and settings that hold paths at any depth.
    """
    path = check_writable(path)
    if files_among([path], inputs):
        raise LyakitError(f"Writing {path} would overwrite the input. Choose another name.")
    if overwrite or not path.exists() or not path.stat().st_size:
        return path
    if (held := kind_of(path)) == kind:
        return path
    fault = f"a lyakit {held}" if held else "a file that lyakit did not write"
    raise LyakitError(
        f"Writing {path} would overwrite {fault}. Choose another name, or add --overwrite."
    )


def kind_of(path: Path) -> str | None:
    """What a file holds, if lyakit wrote it. A picture is no data, whoever drew it."""
    if PICTURES.fullmatch(path.resolve().suffix):
        return "picture"
    with suppress(OSError, ValueError, RuntimeError), path.open("rb") as file:
        start = file.read(1000)
        if start.startswith(b"\x89HDF"):
            with open_netcdf(path) as dataset:
                return dataset.attrs.get("lyakit_kind")
        for kind, heading in TEXT_HEADINGS.items():
            if re.match(rb"(# )?" + heading, start):
                return kind
    return None


def make_folder(path: PathLike) -> Path:
    """A folder that can be written to, made if need be."""
    path = as_path(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LyakitError(f"Cannot make the folder {path}: {cause_of(error)}.") from error
    if not os.access(path, os.W_OK):
        raise LyakitError(f"Cannot write to {path}: it is read-only.")
    return path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary name that takes the place of `path` only once it is fully written."""
    path = check_writable(path).resolve()
    temporary = path.with_name(f".{secrets.token_hex(6)}.partial{path.suffix}")
    try:
        with writing(path), blaming_locks(path.parent):
            try:
                yield temporary
            except Exception:
                # netCDF and Matplotlib misname a full disk, so the system itself is asked.
                with temporary.open("ab") as file:
                    file.write(bytes(2**20))
                raise
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the system's refusal to write `path` as the user's to fix."""
    try:
        yield
    except (OSError, RuntimeError) as error:  # The netCDF library raises the second.
        raise LyakitError(f"Cannot write {path}: {cause_of(error)}.") from error


def remove_partial(*folders: Path) -> None:
    """Delete what `replacing` left when it was killed, in folders that no one else is writing."""
    for folder in folders:
        for path in folder.glob(f".{'[0-9a-f]' * 12}.partial.*"):
            path.unlink(missing_ok=True)


def header(kind: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of a file of this `kind`."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return {
        "lyakit_kind": kind,
        "lyakit_format": FORMAT_VERSION,
        "lyakit_version": lyakit.__version__,
        "lyakit_metadata": json.dumps(metadata, default=plain),
    }


def save(
    dataset: xr.Dataset,
    path: PathLike,
    kind: str,
    metadata: Mapping[str, Any],
    overwrite: bool = False,
) -> None:
    """Write `dataset` as a file of this `kind`. `metadata` is anything that JSON can hold."""
    stored = dataset.copy()
    stored.attrs = header(kind, metadata)
    write(stored, check_output(path, kind, overwrite))


def write(dataset: xr.Dataset, path: PathLike) -> None:
    """Write a dataset whose attributes already include its `header`, to a checked path."""
    with replacing(path) as temporary, NETCDF_LOCK:
        dataset.to_netcdf(temporary, engine="netcdf4")


def save_columns(
    dataset: xr.Dataset, path: PathLike, kind: str, columns: list[str], overwrite: bool = False
) -> None:
    """Write all of `dataset` if `path` ends in .nc, or else `columns` as text (CSV for .csv)."""
    suffix = as_path(path).suffix.lower()
    if suffix == ".nc":
        return save(dataset, path, kind, dataset.attrs, overwrite)
    if suffix in (".fits", ".fit", ".gz", ".ecsv", ".png", ".pdf", ".npy", ".npz", ".h5", ".json"):
        raise LyakitError(f"Cannot write {suffix} files. End {path} in .nc, .csv or .txt.")
    if any(dataset[name].ndim != 1 for name in columns):
        raise LyakitError(f"Text holds one {kind}. End {path} in .nc to save many.")
    separator, comment = (",", "") if suffix == ".csv" else (" ", "# ")
    table = np.column_stack([dataset[name] for name in columns])
    header = separator.join(_heading(dataset[name]) for name in columns)
    with replacing(check_output(path, kind, overwrite)) as temporary:
        np.savetxt(temporary, table, "%.12g", separator, header=header, comments=comment)
    return None


def _heading(column: xr.DataArray) -> str:
    about = [str(column.attrs[key]) for key in ("origin", "frame", "units") if key in column.attrs]
    return f"{column.name}[{' '.join(about)}]" if about else str(column.name)


def load(
    path: PathLike, kind: str, migrations: Mapping[int, Migration] | None = None
) -> tuple[xr.Dataset, dict[str, Any]]:
    """The dataset and metadata that `save` wrote, brought up to date by `migrations`."""
    with _reading(path, kind), open_netcdf(path) as dataset:
        dataset.load()
    return unpack(dataset, kind, str(path), migrations)


def open_lazily(path: PathLike, kind: str, migrations: Mapping[int, Migration]) -> xr.Dataset:
    """`load` for a file that is read as it is needed, with its `header`. Close it after use."""
    with _reading(path, kind):
        stored = open_netcdf(path)
    try:
        dataset, metadata = unpack(stored.copy(), kind, str(path), migrations)
    except BaseException:
        stored.close()
        raise
    dataset.attrs = header(kind, metadata) | {"lyakit_version": stored.attrs["lyakit_version"]}
    dataset.set_close(stored.close)
    return dataset


@contextmanager
def _reading(path: PathLike, kind: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        raise LyakitError(f"Cannot read {path} as a lyakit {kind}: {cause_of(error)}.") from error


def unpack(
    dataset: xr.Dataset, kind: str, path: str, migrations: Mapping[int, Migration] | None = None
) -> tuple[xr.Dataset, dict[str, Any]]:
    """Check that a dataset read from `path` is of this `kind`, and separate its metadata."""
    attrs, dataset.attrs = dataset.attrs, {}
    held = attrs.get("lyakit_kind")
    if held != kind:
        what = f"it holds a lyakit {held}" if held else "lyakit did not write it"
        raise LyakitError(f"{path} is not a lyakit {kind}: {what}.")
    if attrs["lyakit_format"] > FORMAT_VERSION:
        raise LyakitError(
            f"{path} was written by lyakit {attrs['lyakit_version']}, in a newer format. "
            "Upgrade lyakit to open it."
        )
    metadata = json.loads(attrs["lyakit_metadata"])
    for version, migrate in sorted((migrations or {}).items()):
        if version >= attrs["lyakit_format"]:
            dataset, metadata = migrate(dataset, metadata)
    return dataset, metadata
