"""Attach a spectrum's line-spread function, from whichever way the user gave it."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError, NoResolutionError
from lyakit._support.storage import PathLike
from lyakit.model.parameters import Parameter
from lyakit.spectra.instruments import Instrument, find_instrument, instrument_in
from lyakit.spectra.readers.raw import RawSpectrum
from lyakit.spectra.tabulated import tabulated_line_spread
from lyakit.spectra.widths import Widths, note_on_range, widths_within

LINE_SPREAD = ("resolution", "fwhm", "instrument", "lsf")
"""The options that each state the line-spread function."""
RESOLUTION = Parameter("resolution", 10, 1e7)
FWHM = Parameter("fwhm", 1e-4, 1e3, unit="Angstrom")
FILLED_SLIT = "filled_slit"
"""The attribute of a spectrum whose source may be sharper than its `fwhm`."""
MOST_BEYOND = 0.1
"""With more of its pixels beyond a preset's range, a spectrum is not from that set-up alone."""
LineSpread: TypeAlias = PathLike | tuple[ArrayLike, ArrayLike]
"""A file or a pair of arrays: offset from the line in observed Å, and response."""


def check_line_spread(options: Mapping[str, Any]) -> list[str]:
    """The one way, if any, in which `options` state the line-spread function."""
    given = [name for name in LINE_SPREAD if options.get(name) is not None]
    if len(given) > 1:
        raise LyakitError(f"Give the {given[0]} or the {given[1]}, not both.")
    checks = {"resolution": RESOLUTION.check, "fwhm": FWHM.check, "instrument": find_instrument}
    for name in checks.keys() & given:
        checks[name](options[name])
    return given


def overridden(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The options for all files, with one file's `own` in their place. Its way of stating the
    line-spread function displaces any other."""
    unset = dict.fromkeys(LINE_SPREAD if own.keys() & LINE_SPREAD else ())
    return {**shared, **unset, **own}


def given_fwhm(wavelength: Array, options: Mapping[str, Any]) -> Widths:
    """The widths that follow from the `resolution`, `fwhm` or `instrument` in `options`."""
    (given,) = check_line_spread(options)
    if given == "instrument":
        return _of_preset(find_instrument(options[given]), wavelength)
    values = (FWHM if given == "fwhm" else RESOLUTION).check(options[given])
    if values.shape not in ((), wavelength.shape[-1:]):
        raise LyakitError(f"The {given} must be one number, or one for each pixel.")
    return Widths(values if given == "fwhm" else wavelength / values, [], {})


def stated_fwhm(wavelength: Array, flux: Array, raw: RawSpectrum) -> Widths:
    """The widths that the file states, or else those of the instrument that it names."""
    widths = np.asarray(np.nan if raw.fwhm is None else raw.fwhm)
    if raw.resolving_power is not None:
        widths = wavelength / np.maximum(raw.resolving_power, 1e-9)
    widths = np.where((widths >= FWHM.low) & (widths <= FWHM.high), widths, np.nan)
    if np.isfinite(widths).any():
        return Widths(widths, ["The resolution is the file's own."], {})
    if (preset := instrument_in(raw.instrument)) is None:
        return Widths(widths, [], {})
    observed = np.isfinite(flux) & (wavelength > 0)
    if (observed & ~preset.covers(wavelength)).sum() > MOST_BEYOND * observed.sum():
        hint = f"The header names {preset.name}, but the wavelengths go beyond its range."
        return Widths(widths, [hint], {"resolution_hint": hint})
    return _of_preset(preset, wavelength)


def _of_preset(preset: Instrument, wavelength: Array) -> Widths:
    note = f"The resolution is the preset {preset.name} ({preset.source})."
    fwhm = preset.fwhm_within_range(wavelength)
    widths = widths_within(fwhm, note, "preset", preset.low, preset.high)
    return widths._replace(attrs=widths.attrs | ({FILLED_SLIT: 1} if preset.filled_slit else {}))


def with_resolution(
    spectrum: xr.Dataset, options: Mapping[str, Any]
) -> tuple[xr.Dataset, list[str]]:
    """`spectrum` with the `fwhm` that `options` give, NaN where it is not known; and notes on
    it."""
    if not check_line_spread(options):
        return spectrum, []
    spectrum = spectrum.drop_vars(["lsf", "lsf_offset", "lsf_wavelength"], errors="ignore")
    wavelength = spectrum["wavelength"].values
    if options.get("lsf") is not None:
        lsf, widths = tabulated_line_spread(options["lsf"], wavelength)
        spectrum = spectrum.assign(lsf=lsf)
    else:
        widths = given_fwhm(wavelength, options)
    if options.get("instrument") and np.isnan(widths.fwhm).all():
        preset = find_instrument(options["instrument"])
        raise LyakitError(
            f"{preset.name} covers {preset.low:g} to {preset.high:g} Å, but the spectrum runs "
            f"from {np.nanmin(wavelength):g} to {np.nanmax(wavelength):g} Å."
        )
    spectrum = spectrum.assign(fwhm=("wavelength", widths.fwhm * np.ones(wavelength.size)))
    outdated = "resolution_range", FILLED_SLIT
    kept = {name: value for name, value in spectrum.attrs.items() if name not in outdated}
    spectrum.attrs = kept | widths.attrs
    return spectrum, widths.notes


def unknown_resolution(origin: xr.Dataset, wavelength: float) -> NoResolutionError:
    """The error for a spectrum that has no resolution at its line, which lies at `wavelength`."""
    sentences = [f"The spectral resolution is not known at the line ({wavelength:.1f} Å)."]
    if "resolution_range" in origin.attrs:
        source = "table" if "lsf" in origin else "preset"
        sentences.append(note_on_range(source, *origin.attrs["resolution_range"]))
        sentences.append("Give one that covers the line, or --resolution or --fwhm.")
    else:
        sentences.append(
            "Give one of --resolution, --fwhm, --instrument or --lsf (in Python, to "
            "read_spectrum or make_spectrum; in a catalogue, as a column)."
        )
        if "resolution_hint" in origin.attrs:
            sentences.append(origin.attrs["resolution_hint"])
    return NoResolutionError(" ".join(sentences))
