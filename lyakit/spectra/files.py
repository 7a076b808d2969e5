"""Read and write spectra."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import xarray as xr
from numpy.typing import ArrayLike

from lyakit._support import storage
from lyakit._support.arguments import checks_types
from lyakit._support.errors import LyakitError
from lyakit.spectra import readers
from lyakit.spectra.readers.reader import read_content, reading
from lyakit.spectra.readers.request import Request
from lyakit.spectra.resolution import LineSpread, check_line_spread, with_resolution
from lyakit.spectra.spectrum import (
    NOT_A_SPECTRUM,
    from_columns,
    from_raw,
    with_flux_unit,
    with_notes,
)
from lyakit.spectra.units import Frame, is_per_wavelength


def read_spectrum(
    path: storage.PathLike,
    *,
    resolution: ArrayLike | None = None,
    fwhm: ArrayLike | None = None,
    instrument: str | None = None,
    lsf: LineSpread | None = None,
    columns: Mapping[str, str | int] | None = None,
    hdu: str | int | None = None,
    target: str | int | None = None,
    unit: str | None = None,
    flux_unit: str | None = None,
    frame: Frame | None = None,
    z: float | None = None,
) -> xr.Dataset:
    """Read a text table, FITS, a VOTable, netCDF or any plugin's format, gzipped or not.

    `attrs["notes"]` says what was read and assumed. Each option overrides what the file says.

    Args:
        resolution, fwhm, instrument, lsf: the line-spread function, as for `make_spectrum`.
        columns: by role (wavelength, flux; error, variance or ivar; mask or good), a column's name
            or its number from 1. For FITS images, an HDU. "none" leaves out an error or mask.
        hdu: the name, or number from 0, of the HDU that holds the spectrum.
        target: which of a file's many spectra: its ID, or its row from 0.
        unit, flux_unit, frame, z: as for `make_spectrum`.
    """
    request = Request(columns or {}, hdu, target, unit, flux_unit, frame)
    line_spread = {"resolution": resolution, "fwhm": fwhm, "instrument": instrument, "lsf": lsf}
    check_line_spread(line_spread)
    with readers.naming(path), request.asking():
        content = readers.load_bytes(path)
        with reading(content):
            table, reader = read_content(content, request)
            stored = table if isinstance(table, xr.Dataset) else from_columns(table, request)
        if not isinstance(stored, xr.Dataset):
            stored.source.insert(0, f"Read as {reader}.")
            spectrum = from_raw(stored, z, line_spread)
        else:
            spectrum = stored
            has_unit = flux_unit and is_per_wavelength(spectrum["flux"].attrs.get("units"))
            if columns or unit or has_unit or frame == "air":
                raise LyakitError(
                    "It is already in vacuum Å, so it takes no columns, units or frame."
                )
            spectrum = with_flux_unit(spectrum, request.flux_unit) if flux_unit else spectrum
            spectrum, notes = with_resolution(spectrum, line_spread)
            spectrum = with_notes(spectrum, *notes)
    return spectrum.assign_attrs(file=Path(path).name, sha256=hashlib.sha256(content).hexdigest())


@checks_types
def write_spectrum(spectrum: xr.Dataset, path: storage.PathLike, overwrite: bool = False) -> None:
    """Write a spectrum: as netCDF if `path` ends in .nc, or else as three columns of text.

    The text's headings keep the units, and say if it is a mock or if its errors are estimated.
    A file that is not one of lyakit's spectra is replaced only with `overwrite`.
    """
    columns = ["wavelength", "flux", "error"]
    if not (isinstance(spectrum, xr.Dataset) and set(columns) <= spectrum.variables.keys()):
        raise LyakitError(NOT_A_SPECTRUM)
    spectrum = spectrum.copy()
    if Path(path).suffix.lower() != ".nc":
        if "mock" in spectrum.attrs:
            spectrum["wavelength"].attrs["origin"] = "mock"
        if spectrum.attrs.get("noise_estimated"):
            spectrum["error"].attrs["origin"] = "estimated"
    storage.save_columns(spectrum, path, "spectrum", columns, overwrite)
