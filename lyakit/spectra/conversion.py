"""From arrays as a file has them to vacuum Å and flux per Å, for one spectrum or many."""

from typing import Any, NamedTuple

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit.spectra import units
from lyakit.spectra.instruments import find_instrument, instrument_in
from lyakit.spectra.readers.raw import RawSpectrum


class Converted(NamedTuple):
    """Arrays that broadcast to (..., pixel). Masked flux is NaN, and an unknown error is zero.

    Attributes:
        unit: the flux's unit, if it is known.
        notes: what was read and in which units, and the next. Each is true if it assumes nothing.
        frame_note: whether the wavelengths were in air or in vacuum, and why.
        attrs: `vacuum_assumed`, if no frame was stated and air would shift the wavelengths.
    """

    wavelength: Array
    flux: Array
    error: Array
    unit: str | None
    notes: dict[str, bool]
    frame_note: str
    attrs: dict[str, Any]


def convert(
    raw: RawSpectrum, z: float | None, instrument: str | None, check: bool = True
) -> Converted:
    """Convert the wavelengths and the flux. `z` is the zero of a velocity axis. Where no frame is
    stated, it is that of the user's `instrument` or else of the file's. `check` refuses a flux that
    no galaxy could have."""
    wavelength, on_unit = units.to_angstrom(raw.wavelength, raw.unit, z)
    frame, reason = raw.frame, ""
    preset = find_instrument(instrument) if instrument else instrument_in(raw.instrument)
    if frame is None and preset and preset.frame and not units.is_velocity(raw.unit):
        frame, reason = preset.frame, f" That is what {preset.name} delivers; --frame overrides it."
    attrs = {"vacuum_assumed": 1} if frame is None and units.air_matters(wavelength) else {}
    wavelength, on_frame = units.to_vacuum(wavelength, frame)
    if raw.velocity_correction:
        wavelength = wavelength * (1 + raw.velocity_correction / SPEED_OF_LIGHT)
    scaling = units.flux_scaling(wavelength, raw.flux_unit or None)
    flux = np.where(raw.bad, np.nan, raw.flux) if np.any(raw.bad) else raw.flux
    error = np.zeros(1) if raw.error is None else raw.error
    if np.any(scaling.factor != 1):
        flux, error = flux * scaling.factor, error * scaling.factor
    if check and scaling.is_cgs:
        units.check_plausible(flux, raw.flux_unit)
    note = " ".join([*raw.source, *raw.notes, on_unit, scaling.note])
    notes = {note: bool(raw.unit and raw.flux_unit and not raw.notes)}
    notes[on_frame + reason] = not (attrs or (reason and frame == "air"))
    return Converted(wavelength, flux, error, scaling.unit, notes, on_frame + reason, attrs)
