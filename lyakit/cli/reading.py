"""The options that say how to read a spectrum, shared by every command that takes one."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import lyakit
from lyakit._support.errors import unknown_name
from lyakit._support.paths import is_file
from lyakit.cli import options

if TYPE_CHECKING:
    import xarray as xr

File = Annotated[Path, Argument(help="A text table, FITS, a VOTable or netCDF, gzipped or not.")]
Files = Annotated[
    list[str],
    Argument(
        metavar="FILE",
        help="A text table, FITS, a VOTable or netCDF, gzipped or not. Several spectra of one "
        "galaxy are taken together. Give an option such as --resolution once for all, once for "
        "each, or as FILE:resolution=1000.",
    ),
]
FOR_EACH_FILE = (
    "resolution",
    "fwhm",
    "instrument",
    "lsf",
    "hdu",
    "target",
    "unit",
    "flux_unit",
    "frame",
)


class Frame(StrEnum):
    AIR = "air"
    VACUUM = "vacuum"


def file_and_options(text: str) -> tuple[Path, dict[str, Any]]:
    """FILE, or FILE:key=value,key=value, as the path and its options of `read_spectrum`."""
    parts = re.fullmatch(r"(.+?):(\w+=.*)", text)
    if not parts or is_file(text):
        return Path(text), {}
    given: dict[str, Any] = options.assignments(re.split(r",(?=\s*\w+\s*=)", parts[2]))
    for name in given.keys() - set(FOR_EACH_FILE):
        raise unknown_name(f"option for the file {parts[1]}:", name, FOR_EACH_FILE)
    numbers = {
        name: options.number(name, given[name]) for name in given.keys() & {"resolution", "fwhm"}
    }
    return Path(parts[1]), given | numbers | ({"lsf": Path(given["lsf"])} if "lsf" in given else {})


@dataclass(frozen=True)
class ReadOptions:
    """Most options are lists: one value for all the files, or one for each."""

    resolution: Annotated[list[float] | None, options.RESOLUTION] = None
    fwhm: Annotated[list[float] | None, options.FWHM] = None
    instrument: Annotated[list[str] | None, options.INSTRUMENT] = None
    lsf: Annotated[list[Path] | None, options.LSF] = None
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="A column's name or number from 1 (for FITS images, an HDU), for the role of "
            "wavelength, flux, error, variance, ivar, snr, mask (1 is bad) or good. "
            "mask=none ignores a mask. Repeatable.",
        ),
    ] = None
    hdu: Annotated[list[str] | None, Option(help="The FITS HDU's name, or its number from 0.")] = (
        None
    )
    target: Annotated[list[str] | None, Option(help="Which spectrum: an ID, or a row from 0.")] = (
        None
    )
    unit: Annotated[
        list[str] | None, Option(help="Of the axis: Angstrom, nm, um, log, or km/s from --z.")
    ] = None
    flux_unit: Annotated[
        list[str] | None,
        Option(help="Such as Jy, '1e-17 erg/s/cm2/AA', arbitrary/AA or arbitrary/Hz."),
    ] = None
    frame: Annotated[
        list[Frame] | None,
        Option(help="[default: the file's or the instrument's, or else vacuum]"),
    ] = None
    mask: Annotated[
        list[str] | None, Option(metavar="LOW:HIGH", help="Observed vacuum Å to omit. Repeatable.")
    ] = None
    keep_airglow: Annotated[
        bool, Option("--keep-airglow", help="Do not mask geocoronal Lyα and O I.")
    ] = False
    no_other_lines: Annotated[
        bool, Option("--no-other-lines", help="Use Lyα or its break alone, and take it to be that.")
    ] = False
    ebv_mw: Annotated[
        float | None,
        Option(metavar="MAG", help="Correct for the Milky Way's dust, of this E(B-V)."),
    ] = None

    def read_options(self, at: int = 0, count: int = 1) -> dict[str, Any]:
        """Those of `read_spectrum`, for the file `at` this position among `count`."""
        given = {}
        for name in FOR_EACH_FILE:
            values = getattr(self, name) or [None]
            if len(values) not in (1, count):
                remedy = f", or once for each of the {count} files" * (count > 1)
                flag = f"--{name.replace('_', '-')}"
                raise lyakit.LyakitError(
                    f"{flag} is given {len(values)} times. Give it once{remedy}."
                )
            value = values[at % len(values)]
            given[name] = value.value if isinstance(value, Frame) else value
        return given | {"columns": options.assignments(self.column or [])}

    def spectrum(self, file: Path, z: float | None) -> "xr.Dataset":
        return lyakit.read_spectrum(file, z=z, **self.read_options())

    def spectra(
        self, files: list[tuple[Path, dict[str, Any]]], z: float | None
    ) -> "list[xr.Dataset]":
        """Each file comes with options of its own, as `file_and_options` gives them."""
        from lyakit.finding.members import check_count
        from lyakit.spectra.resolution import overridden

        check_count(len(files))
        spectra = []
        for at, (file, of_file) in enumerate(files):
            given = overridden(self.read_options(at, len(files)), of_file)
            spectra.append(lyakit.read_spectrum(file, z=z, **given))
        return spectra

    def masking(self) -> dict[str, Any]:
        """The `mask`, `airglow`, `other_lines` and `ebv_mw` arguments of `fit` and `measure`."""
        mask = [options.parse_range("a mask", text) for text in self.mask or []]
        return {
            "mask": mask,
            "airglow": False if self.keep_airglow else None,
            "other_lines": not self.no_other_lines,
            "ebv_mw": self.ebv_mw,
        }
