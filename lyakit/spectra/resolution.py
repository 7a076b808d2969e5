"""Attach a spectrum's line-spread function, from whichever way the user gave it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit._support.storage import PathLike
from lyakit.model.parameters import Parameter
from lyakit.spectra.instruments import Instrument, find_instrument, instrument_in
from lyakit.spectra.readers.raw import RawSpectrum
from lyakit.spectra.tabulated import ONLY_FROM, note_on_range, tabulated_line_spread

LINE_SPREAD = ("resolution", "fwhm", "instrument", "lsf")
"""The options that each state the line-spread function."""
RESOLUTION = Parameter("resolution", 10, 1e7)
FWHM = Parameter("fwhm", 1e-4, 1e3, unit="Angstrom")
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


def given_fwhm(wavelength: Array, options: Mapping[str, Any]) -> tuple[Array, list[str]]:
    """Widths in Å from the `resolution`, `fwhm` or `instrument` in `options`, and a note."""
    (given,) = check_line_spread(options)
    if given == "instrument":
        return _of_preset(find_instrument(options[given]), wavelength)
    values = (FWHM if given == "fwhm" else RESOLUTION).check(options[given])
    if values.shape not in ((), wavelength.shape[-1:]):
        raise LyakitError(f"The {given} must be one number, or one for each pixel.")
    return values if given == "fwhm" else wavelength / values, []


def stated_fwhm(wavelength: Array, flux: Array, raw: RawSpectrum) -> tuple[Array, list[str]]:
    """Widths in Å as the file states them or names their instrument, or NaN; and a note."""
    widths = np.asarray(np.nan if raw.fwhm is None else raw.fwhm)
    if raw.resolving_power is not None:
        widths = wavelength / np.maximum(raw.resolving_power, 1e-9)
    widths = np.where((widths >= FWHM.low) & (widths <= FWHM.high), widths, np.nan)
    if np.isfinite(widths).any():
        return widths, ["The resolution is the file's own."]
    if (preset := instrument_in(raw.instrument)) is None:
        return widths, []
    observed = np.isfinite(flux) & (wavelength > 0)
    if (observed & ~preset.covers(wavelength)).sum() > MOST_BEYOND * observed.sum():
        return widths, [f"The header names {preset.name}, but the wavelengths go beyond its range."]
    return _of_preset(preset, wavelength)


def _of_preset(preset: Instrument, wavelength: Array) -> tuple[Array, list[str]]:
    widths = preset.fwhm_within_range(wavelength)
    notes = [f"The resolution is the preset {preset.name} ({preset.source})."]
    if np.isnan(widths).any():
        notes.append(note_on_range("That preset", preset.low, preset.high))
    return widths, notes


def with_resolution(
    spectrum: xr.Dataset, options: Mapping[str, Any]
) -> tuple[xr.Dataset, list[str]]:
    """`spectrum` with the `fwhm` that `options` give, NaN where it is not known, and a note."""
    if not check_line_spread(options):
        return spectrum, []
    spectrum = spectrum.drop_vars(["lsf", "lsf_offset", "lsf_wavelength"], errors="ignore")
    wavelength = spectrum["wavelength"].values
    if options.get("lsf") is not None:
        lsf, widths, notes = tabulated_line_spread(options["lsf"], wavelength)
        spectrum = spectrum.assign(lsf=lsf)
    else:
        widths, notes = given_fwhm(wavelength, options)
    if options.get("instrument") and np.isnan(widths).all():
        preset = find_instrument(options["instrument"])
        raise LyakitError(
            f"{preset.name} covers {preset.low:g} to {preset.high:g} Å, but the spectrum runs "
            f"from {np.nanmin(wavelength):g} to {np.nanmax(wavelength):g} Å."
        )
    return spectrum.assign(fwhm=("wavelength", widths * np.ones(wavelength.size))), notes


def why_unknown(notes: Sequence[str], wavelength: float) -> str:
    """What to tell one whose spectrum, with these `notes`, has no resolution at its line."""
    start = f"The spectral resolution is not known at the line ({wavelength:.1f} Å)."
    if ranges := [note for note in notes if ONLY_FROM in note]:
        return f"{start} {ranges[-1]} Give one that covers the line, or --resolution or --fwhm."
    return (
        f"{start} Give one of --resolution, --fwhm, --instrument or --lsf (in Python, to "
        "read_spectrum or make_spectrum; in a catalogue, as a column). "
        + " ".join(note for note in notes if "header" in note)
    ).rstrip()
