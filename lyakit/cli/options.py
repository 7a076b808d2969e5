"""Options that several commands share, and the small languages they are written in."""

import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import lyakit
from lyakit._support.errors import LyakitError, unknown_name

if TYPE_CHECKING:
    from lyakit.model.prior_choice import UserPrior
    from lyakit.results.exports import Exportable

Z_FLAGS = "--z", "-z", "--redshift"
RESOLUTION = Option(metavar="R", help="Resolving power, wavelength / FWHM.")
FWHM = Option(metavar="Å", help="Line-spread FWHM in the observed frame.")
INSTRUMENT = Option(metavar="NAME", help="A resolution preset; `lyakit instruments` lists them.")
LSF = Option(metavar="FILE", help="A line-spread function: offset in Å, and response.")
Resolution = Annotated[float | None, RESOLUTION]
Fwhm = Annotated[float | None, FWHM]
Instrument = Annotated[str | None, INSTRUMENT]
Lsf = Annotated[Path | None, LSF]
Igm = Annotated[
    str,
    Option(
        "--igm",
        metavar="MODEL",
        help="auto (mean, from z = 2 up), none, mean, scatter (mocks get a random sightline), or a "
        "file of transmission curves.",
    ),
]
Grid = Annotated[Path | None, Option(metavar="FILE", help="The netCDF grid of `tabulated`.")]
Seed = Annotated[int | None, Option(help="Makes the result repeatable.")]
Workers = Annotated[int | None, Option(help="Cores to use.  [default: all]")]
Scheduler = Annotated[
    str | None, Option(metavar="URL", help="Of a Dask cluster, to use in place of local cores.")
]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace finished work, or a file that is not this command's.")
]
Emulator = Annotated[
    Path | None, Option(metavar="FILE", help="From `lyakit build`, in place of the geometry's own.")
]
ResultFile = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE.nc", help="Save the whole result.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Latex = Annotated[bool, Option("--latex", help="Print the table as LaTeX; flags go to stderr.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Also print the routine notes.")]
Settings = Annotated[
    list[str], Argument(metavar="[GEOMETRY] NAME=VALUE...", help="Such as: thin-shell v_exp=200")
]
DEFAULT_GEOMETRY = "thin-shell"
PLUS_OR_MINUS = r"\+/?-|±"


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of those of its arguments that are dataclasses."""
    declared = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in declared if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def with_options(**given: Any) -> None:
        made = {n: groups[n](**{field: given.pop(field) for field in fields[n]}) for n in groups}
        command(**made, **given)

    parameters = [p for p in declared if p.name not in groups]
    parameters += [p for group in fields.values() for p in group.values()]
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options


def check_format(as_json: bool, latex: bool) -> None:
    if as_json and latex:
        raise LyakitError("Give --json or --latex, not both.")


def print_result(
    result: "Exportable", as_json: bool, latex: bool, verbose: bool, nuisance: bool = False
) -> None:
    from lyakit.results.summary import format_remarks, format_summary

    summary = result.to_dict()
    if as_json:
        print(json.dumps(summary, indent=2), flush=True)
    elif latex:
        print(result.to_latex(nuisance).rstrip(), flush=True)
        # The table is usually sent to a file, where no one would see them.
        for flag in format_remarks({**summary, "notes": []}):
            print(flag, file=sys.stderr)
    else:
        print(format_summary(summary, nuisance, verbose), flush=True)


def geometry_of(name: str, **files: Path | None) -> "lyakit.Geometry":
    return lyakit.load_geometry(
        parse_part(name), **{option: path for option, path in files.items() if path}
    )


def assignments(items: Iterable[str]) -> dict[str, str]:
    """NAME=TEXT items by name."""
    pairs: dict[str, str] = {}
    for item in items:
        name, equals, text = (part.strip() for part in item.partition("="))
        if not (name and equals and text):
            raise LyakitError(f"Expected NAME=VALUE, not {item!r}.")
        if name in pairs:
            raise LyakitError(f"{name} is given twice.")
        pairs[name] = text
    return pairs


def model_settings(items: list[str]) -> tuple[str, dict[str, Any]]:
    """The geometry's name, which may come first, and the parameter values."""
    named = "=" not in items[0].partition(":")[0]
    values = {name: number(name, text) for name, text in assignments(items[named:]).items()}
    return items[0] if named else DEFAULT_GEOMETRY, values


def number(name: str, text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise LyakitError(f"{name} must be a number, not {text!r}.") from None


def parse_range(name: str, text: str) -> tuple[float, float]:
    low, _, high = text.partition(":")
    label = f"Each end of {name} (LOW:HIGH)"
    return number(label, low), number(label, high)


def parse_priors(items: Iterable[str]) -> dict[str, "UserPrior"]:
    """NAME=VALUE fixes a parameter, NAME=LOW:HIGH bounds it, and NAME=MEAN+-SIGMA is a Gaussian."""
    priors: dict[str, UserPrior] = {}
    for name, text in assignments(items).items():
        label = f"The prior on {name} (VALUE, LOW:HIGH or MEAN+-SIGMA)"
        first, *rest = re.split(f"(:|{PLUS_OR_MINUS})", text, maxsplit=1)
        if not rest:
            priors[name] = number(label, first)
        else:
            pair = number(label, first), number(label, rest[1])
            priors[name] = pair if rest[0] == ":" else lyakit.Gaussian(*pair)
    return priors


def parse_options(items: Iterable[str]) -> dict[str, Any]:
    """NAME=VALUE items, with numbers and booleans as such."""

    def typed(text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            return text

    return {name: typed(text) for name, text in assignments(items).items()}


def parse_part(text: str) -> str | tuple[str, dict[str, Any]]:
    """NAME, or NAME:key=value,key=value as the name and its options. A path stays as it is."""
    if not (parts := re.fullmatch(r"([\w.-]+):(?![\\/])(.*)", text)):
        return text
    return parts[1], parse_options(re.split(r",(?=\s*\w+\s*=)", parts[2]))


def parse_measured(**texts: str | None) -> dict[str, Any]:
    """The settings NAME and NAME_error, from each VALUE or VALUE+-ERROR that is given."""
    settings: dict[str, Any] = {}
    for name, text in texts.items():
        if text is not None:
            label = f"--{name.replace('_', '-')} (VALUE or VALUE+-ERROR)"
            value, *error = (number(label, x) for x in re.split(PLUS_OR_MINUS, text, maxsplit=1))
            settings |= {name: value, f"{name}_error": sum(error)}
    return settings


def check_outputs(*outputs: tuple[Path | None, str], overwrite: bool, inputs: Any = ()) -> None:
    """Refuse, before any work, what cannot or must not be written. Each is a path and its kind."""
    from lyakit._support.storage import check_output

    taken = set()
    for path, kind in outputs:
        if path is None:
            continue
        if kind == "picture":
            from lyakit.plots.figures import check_image_path

            check_image_path(path)
        resolved = check_output(path, kind, overwrite, inputs).resolve()
        if resolved in taken:
            raise LyakitError(f"Writing {path} would overwrite another output.")
        taken.add(resolved)


def write_outputs(*outputs: tuple[Path | None, Callable[[Path], Any]]) -> None:
    """Each is a path, if one was asked for, and what writes it."""
    for path, write in outputs:
        if path:
            write(path)
            print(f"Wrote {path}", file=sys.stderr)


def check_names(geometry: "lyakit.Geometry", names: Iterable[str]) -> None:
    """Refuse settings that are not parameters, before they collide with an option's name."""
    known = [parameter.name for parameter in geometry.parameters]
    for name in set(names) - set(known):
        raise unknown_name("parameter", name, known)


def parse_bins(text: str | None) -> int | list[float] | None:
    """A number of parts, or their edges."""
    if text is None:
        return None
    return int(text) if text.strip().isdecimal() else [number("--bins", x) for x in text.split(",")]
