"""A spectrum is an xarray Dataset: `flux` and `error` on ascending vacuum `wavelength` in Å.

A bad pixel has NaN for both. `fwhm`, if the resolution is known, is the width of the line-spread
function at each pixel in observed Å. `attrs["notes"]` says what was read and assumed.

Facts that the code needs are attributes of their own, which are present only where they apply:

- `noise_estimated`: the errors come from the scatter of the flux.
- `vacuum_assumed`: no frame was stated, and air would shift the wavelengths.
- `resolution_range`: the Å that a preset or a table covers, if some pixels lie beyond them.
- `routine_notes`: those of the `notes` that assume nothing.
- `filled_slit`: the `fwhm` is a preset's for a source that fills the slit, and may be too wide.
- `resolution_hint`: a sentence on why the file's header gave no resolution.
- `z_of_axis`: the redshift of the zero of a velocity axis.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.remarks import ROUTINE_NOTES
from lyakit.spectra import units
from lyakit.spectra.cleaning import clean
from lyakit.spectra.conversion import convert
from lyakit.spectra.instruments import completed
from lyakit.spectra.pixels import pixel_edges
from lyakit.spectra.readers import netcdf
from lyakit.spectra.readers.columns import Columns
from lyakit.spectra.readers.raw import (
    UNCERTAINTIES,
    RawSpectrum,
    check_size,
    floats,
    standard_deviation,
)
from lyakit.spectra.readers.request import Request
from lyakit.spectra.readers.roles import choose_roles, raw_spectrum
from lyakit.spectra.resolution import LineSpread, check_line_spread, stated_fwhm, with_resolution

NOT_A_SPECTRUM = "This is not a spectrum. Make one with read_spectrum or make_spectrum."


def make_spectrum(
    wavelength: Any,
    flux: ArrayLike | None = None,
    error: ArrayLike | None = None,
    *,
    resolution: ArrayLike | None = None,
    fwhm: ArrayLike | None = None,
    instrument: str | None = None,
    lsf: LineSpread | None = None,
    mask: ArrayLike | None = None,
    columns: Mapping[str, str | int] | None = None,
    unit: str | None = None,
    flux_unit: str | None = None,
    frame: units.Frame | None = None,
    z: float | None = None,
) -> xr.Dataset:
    """A spectrum from arrays, astropy Quantities, a table or a specutils spectrum, in any order.

    Args:
        wavelength: the observed axis; or a whole astropy Table, DataFrame, dictionary of arrays,
            Dataset or specutils spectrum.
        flux: flux density, on any scale.
        error: its standard deviation, or an astropy uncertainty. Zero, negative, huge or NaN marks
            a bad pixel. With none, the noise is estimated from the flux.
        resolution: resolving power, wavelength / FWHM.
        fwhm: width of the line-spread function in observed Å.
        instrument: the name of a preset for it.
        lsf: the function itself: a file or a pair of arrays, of offset in Å and response.
        mask: true for bad pixels.
        columns: a table's columns by role, as for `read_spectrum`.
        unit: of the axis, such as "nm", "um", "log" (log10 Å) or "km/s". With none, the one in
            which the values could hold Lyα.
        flux_unit: such as "Jy"; or "arbitrary/AA" or "arbitrary/Hz" if the scale is unknown. With
            none, the flux is taken to be per unit wavelength, and the fit of a break may ask.
        frame: "air" or "vacuum". With none, what the `instrument` delivers, or else vacuum.
        z: for a velocity axis, the redshift of its zero; by default the rest frame.
    """
    request = Request(columns or {}, unit=unit, flux_unit=flux_unit, frame=frame)
    line_spread = {"resolution": resolution, "fwhm": fwhm, "instrument": instrument, "lsf": lsf}
    if hasattr(wavelength, "spectral_axis"):
        source = wavelength
        wavelength, flux, error = source.spectral_axis, source.flux, source.uncertainty
        mask = source.mask if mask is None else mask
    with request.asking():
        if flux is not None:
            raw = _from_arrays(wavelength, flux, error, request)
        elif isinstance(wavelength, xr.Dataset):
            raw = from_columns(netcdf.one_spectrum(wavelength, request), request)
        elif isinstance(wavelength, Mapping | pd.DataFrame) or hasattr(wavelength, "colnames"):
            raw = from_columns(Columns.of(wavelength), request)
        else:
            raise LyakitError(
                f"A spectrum cannot be made of a {type(wavelength).__name__} alone. Give a "
                "wavelength and a flux, or a table; a file goes to read_spectrum."
            )
        if flux is None and error is not None:
            raise LyakitError("A table's error is one of its columns: columns={'error': NAME}.")
        return from_raw(raw, z, line_spread, False if mask is None else floats("mask", mask))


def _from_arrays(wavelength: Any, flux: Any, error: Any, request: Request) -> RawSpectrum:
    raw = RawSpectrum(floats("wavelength", wavelength), floats("flux", flux))
    raw.unit, raw.flux_unit = request.unit or _unit(wavelength), request.flux_unit or _unit(flux)
    raw.error = None if error is None else _error_in(error, getattr(flux, "unit", None))
    stated = getattr(wavelength, "attrs", {}).get("frame")
    # A model's wavelengths are marked "rest", and are in vacuum.
    raw.frame = request.frame or ("vacuum" if stated == "rest" else stated)
    return raw


def _unit(array: Any) -> Any:
    """The unit of a Quantity, an astropy column or a DataArray."""
    return getattr(array, "unit", None) or getattr(array, "attrs", {}).get("units")


def from_columns(table: Columns, request: Request) -> RawSpectrum:
    roles, (on_columns, *notes) = choose_roles(table, request)
    raw = raw_spectrum(table, roles, request)
    raw.source.append(on_columns)
    raw.notes += [*dict.fromkeys(request.notes), *notes]
    return raw


def from_raw(
    raw: RawSpectrum, z: float | None, line_spread: Mapping[str, Any], mask: Array | bool = False
) -> xr.Dataset:
    """`raw` as a spectrum, with the resolution in `line_spread` or else its own."""
    shape = raw.wavelength.shape
    arrays: list[tuple[str, Any]] = [("flux", raw.flux), ("error", raw.error)]
    for name, array in (*arrays, ("mask", raw.bad), ("mask", mask)):
        allowed = [shape] if name == "flux" else [shape, ()]
        if len(shape) != 1 or np.shape(array) not in allowed:
            raise LyakitError(
                f"A spectrum needs 1-D arrays of one length: wavelength has shape {shape} and "
                f"{name} has {np.shape(array)}."
            )
    check_size(raw.wavelength.size)
    raw.bad = raw.bad | (mask != 0)
    if instrument := line_spread.get("instrument"):
        line_spread = {**line_spread, "instrument": completed(instrument, raw.instrument)}
    converted = convert(raw, z, line_spread.get("instrument"))
    unit = {"units": converted.unit} if converted.unit else {}
    variables = {
        "flux": ("wavelength", converted.flux, unit),
        "error": ("wavelength", converted.error * np.ones(shape)),
    }
    attrs = raw.attrs | converted.attrs
    if units.is_velocity(raw.unit):
        attrs["z_of_axis"] = z or 0.0
    spectrum = xr.Dataset(variables, {"wavelength": converted.wavelength}, attrs)
    if check_line_spread(line_spread):
        spectrum, notes = with_resolution(spectrum, line_spread)
    else:
        widths = stated_fwhm(converted.wavelength, converted.flux, raw)
        spectrum.attrs |= widths.attrs
        notes = widths.notes
        if np.isfinite(widths.fwhm).any():
            spectrum["fwhm"] = "wavelength", widths.fwhm * np.ones(shape)
    spectrum.attrs[ROUTINE_NOTES] = [
        note for note, is_routine in converted.notes.items() if is_routine
    ]
    return tidy(with_notes(spectrum, *converted.notes, *notes))


def with_flux_unit(spectrum: xr.Dataset, unit: Any) -> xr.Dataset:
    """A finished spectrum that had no known flux unit, now that its flux is said to be in this."""
    scaling = units.flux_scaling(spectrum["wavelength"].values, unit)
    scaled = {
        name: (spectrum[name] * scaling.factor).assign_attrs(units=scaling.unit)
        for name in ("flux", "error")
    }
    if scaling.is_cgs:
        units.check_plausible(scaled["flux"].values, unit)
    return with_notes(spectrum.assign(scaled), scaling.note)


def _error_in(error: Any, unit: Any) -> Array:
    """A standard deviation in `unit`, from numbers, a Quantity or an astropy uncertainty."""
    if hasattr(error, "uncertainty_type"):
        kind = {"std": "error", "var": "variance", "ivar": "ivar"}.get(error.uncertainty_type)
        if kind is None:
            raise LyakitError("The uncertainty must be a standard deviation or (inverse) variance.")
        power = UNCERTAINTIES[kind]
        values = error.quantity.to_value(unit**power) if error.unit and unit else error.array
        return standard_deviation(kind, floats("uncertainty", values))
    if hasattr(error, "to_value") and unit is not None:
        if not error.unit.is_equivalent(unit):
            raise LyakitError(f"The error is in {error.unit}, but the flux is in {unit}.")
        error = error.to_value(unit)
    return floats("error", error)


def tidy(spectrum: xr.Dataset) -> xr.Dataset:
    """`spectrum` with its pixels sorted, duplicates merged, bad ones NaN, and errors present."""
    cleaned = clean(*columns_of(spectrum))
    spectrum = spectrum.isel(wavelength=cleaned.rows)
    # These are new, and changing them in place takes a tenth of the time of `assign`.
    flux, error, wavelength = (spectrum.variables[n] for n in ("flux", "error", "wavelength"))
    flux.data, error.data, error.attrs = cleaned.flux, cleaned.error, flux.attrs
    wavelength.attrs |= units.VACUUM_ANGSTROM
    return spectrum.assign_attrs(noise_estimated=1) if cleaned.noise_estimated else spectrum


def with_edges(spectrum: xr.Dataset) -> xr.Dataset:
    lower, upper = pixel_edges(spectrum["wavelength"].values)
    return spectrum.assign(lower_edge=("wavelength", lower), upper_edge=("wavelength", upper))


def columns_of(spectrum: xr.Dataset) -> tuple[Array, Array, Array]:
    """The wavelength, flux and error of one spectrum; the errors are zero if it has none."""
    if not (
        isinstance(spectrum, xr.Dataset) and {"flux", "wavelength"} <= spectrum.variables.keys()
    ):
        raise LyakitError(NOT_A_SPECTRUM)
    columns = spectrum.variables
    if columns["flux"].dims != ("wavelength",):
        raise LyakitError(f"Select one spectrum: the flux has dimensions {columns['flux'].dims}.")
    flux = columns["flux"].values
    error = columns["error"].values if "error" in columns else np.zeros(flux.size)
    return columns["wavelength"].values, flux, error


def with_notes(spectrum: xr.Dataset, *notes: str) -> xr.Dataset:
    return spectrum.assign_attrs(notes=[*notes_of(spectrum), *notes])


def notes_of(spectrum: xr.Dataset) -> list[str]:
    # netCDF hands a list of one string back as that string.
    return [str(note) for note in np.atleast_1d(spectrum.attrs.get("notes", []))]
