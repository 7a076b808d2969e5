"""Whatever a user gives as a catalogue, opened as a `Catalogue`."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from lyakit._support import storage
from lyakit._support.errors import LyakitError
from lyakit._support.paths import as_path
from lyakit.catalogues import columns
from lyakit.catalogues.catalogue import Catalogue
from lyakit.catalogues.columns import FILE, GUESS, NAME
from lyakit.catalogues.reading import from_dataset, from_table
from lyakit.inference.config import FitConfig
from lyakit.spectra.files import read_spectrum
from lyakit.spectra.readers import naming, open_if_netcdf
from lyakit.spectra.readers.table import (
    as_table,
    heading_for,
    read_table,
)
from lyakit.spectra.resolution import LINE_SPREAD, check_line_spread
from lyakit.spectra.spectrum import make_spectrum

READING = inspect.signature(read_spectrum).parameters.keys() - {"path", "z"}
AnyCatalogue: TypeAlias = storage.PathLike | xr.Dataset | pd.DataFrame | Iterable[Any]
"""A catalogue: its file; a Dataset, a DataFrame or an astropy Table; or a list of paths, of spectra
or of rows as dictionaries."""


def take_reading(settings: dict[str, Any]) -> dict[str, Any]:
    """The options of `read_spectrum` that are set, which are removed from the `settings`."""
    reading = {name: settings.pop(name) for name in sorted(READING & settings.keys())}
    reading = {name: value for name, value in reading.items() if not _is_unset(value)}
    check_line_spread(reading)
    return reading


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, Mapping) and not value)


@contextmanager
def open_catalogue(
    catalogue: AnyCatalogue,
    reading: Mapping[str, Any],
    z: float | None = None,
    configs: Iterable[FitConfig] = (),
) -> Iterator[Catalogue]:
    """`reading` and `z` apply to each spectrum that has none of its own.

    The `configs` are checked against the columns that would take the place of their settings.
    """
    with ExitStack() as files:
        if isinstance(catalogue, str | os.PathLike):
            opened = _from_file(as_path(catalogue), reading, z, files)
        else:
            opened = _from_memory(catalogue, reading, z)
            # With no file to tell one catalogue from another, a name alone does not tell a row.
            each = zip(opened.identities, _paths_in(opened), strict=True)
            opened.identities = [name and path and f"{name} {path}" for name, path in each]
        if not len(opened):
            raise LyakitError("The catalogue has no rows.")
        given = {**reading, "z": z}
        for config in configs:
            config.check_used(opened.cells)
            given |= {n: x for n in columns.MEASURED if (x := getattr(config, n)) is not None}
            given |= {"prior": True} if config.priors.keys() & {"z", "z_sys"} else {}
        opened.advice += columns.overruled(given, opened.cells, opened.headings)
        yield opened


def _from_file(
    path: Path, reading: Mapping[str, Any], z: float | None, files: ExitStack
) -> Catalogue:
    if (dataset := open_if_netcdf(path)) is not None:
        with naming(path):
            opened = from_dataset(files.enter_context(dataset), reading, z)
    else:
        table = read_table(path, (*FILE, *NAME, *GUESS, *LINE_SPREAD))
        with naming(path):
            opened = from_table(table, path.absolute().parent, reading, z, {})
    opened.path = str(path.resolve())
    return opened


def _from_memory(catalogue: Any, reading: Mapping[str, Any], z: float | None) -> Catalogue:
    if isinstance(catalogue, xr.Dataset):
        return from_dataset(catalogue, reading, z)
    spectra: dict[int, xr.Dataset] = {}
    if not (isinstance(catalogue, pd.DataFrame) or hasattr(catalogue, "colnames")):
        is_listed = isinstance(catalogue, Iterable) and getattr(catalogue, "ndim", 1) == 1
        if not is_listed or isinstance(catalogue, Mapping | bytes | set | frozenset):
            raise LyakitError(
                "A catalogue is a path, a list, a DataFrame, an astropy Table or a Dataset, "
                f"not {type(catalogue).__name__}."
            )
        rows = [_as_row(entry, index, spectra) for index, entry in enumerate(catalogue)]
        catalogue = pd.DataFrame(rows or {"file": []}, dtype=object)
    return from_table(as_table(catalogue), Path.cwd(), reading, z, spectra)


def _paths_in(opened: Catalogue) -> list[str]:
    """Each row's file, with the folder that it starts from; empty text if it has none."""
    files = opened.carried.get(heading_for(opened.carried, *FILE) or "", [""] * len(opened))
    return [file and str(Path.cwd() / str(file)) for file in files]


def _as_row(entry: Any, index: int, spectra: dict[int, xr.Dataset]) -> dict[str, Any]:
    """An entry of a list as a row of a table. A spectrum in it is moved to `spectra`."""
    is_row = isinstance(entry, Mapping) and not isinstance(entry, xr.Dataset)
    row = {str(key): value for key, value in entry.items()} if is_row else {"file": entry}
    heading = heading_for(row, *FILE)
    if heading is None:
        return row
    found = row[heading]
    found = make_spectrum(found) if hasattr(found, "spectral_axis") else found
    if isinstance(found, xr.Dataset) and "flux" in found and found["flux"].ndim == 1:
        spectra[index], found = found, found.attrs.get("file", "")
    elif not isinstance(found, str | os.PathLike):
        raise LyakitError(
            f"Entry {index + 1} of the catalogue is {type(found).__name__}, but must be a path, "
            "one spectrum, or a dictionary with either as its `file`."
        )
    return {"file" if key == heading else key: x for key, x in row.items()} | {"file": found}
