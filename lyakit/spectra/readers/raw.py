"""A spectrum's arrays, before any unit is converted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.spectra.units import Frame

MAX_PIXELS = 5_000_000
UNCERTAINTIES = {"error": 1, "variance": 2, "ivar": -2, "snr": 0}
"""Each kind of uncertainty, with the power of the flux's unit that it is in."""
MASKS = ("mask", "good")
"""`mask` is non-zero for bad pixels, and `good` for good ones."""
ROLES = ("wavelength", "flux", *UNCERTAINTIES, *MASKS)


@dataclass
class RawSpectrum:
    """Arrays on (..., pixel) as the file has them, with what it says about them."""

    wavelength: Array
    flux: Array
    error: Array | None = None
    """A standard deviation, in the flux's unit."""
    bad: Array | bool = False
    unit: Any = None
    flux_unit: Any = None
    frame: Frame | None = None
    velocity_correction: float = 0.0
    """The km/s to add, to go from the observatory to the Solar System's barycentre."""
    resolving_power: Array | float | None = None
    fwhm: Array | None = None
    instrument: str = ""
    """Words that name the instrument and its set-up."""
    attrs: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    source: list[str] = field(default_factory=list)
    """Sentences on the format and the columns that it came from."""


def standard_deviation(kind: str, values: Array, flux: Array | float = 1.0) -> Array:
    """The standard deviation, from any of the UNCERTAINTIES. What is not positive marks a bad
    pixel."""
    if kind == "error":
        return values
    if kind == "snr":
        return np.asarray(abs(flux / np.where(values == 0, np.nan, values)))
    return np.asarray(np.where(values > 0, values, np.nan) ** (1 / UNCERTAINTIES[kind]))


def check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise LyakitError(f"The spectrum has more than {MAX_PIXELS:,} pixels. Cut out the line.")


def floats(name: str, data: Any) -> Array:
    """`data` as native floats with no unit, and NaN for what is masked."""
    try:
        with np.errstate(invalid="ignore"):
            data = data.value if hasattr(data, "to_value") else data
            return np.asarray(np.ma.filled(np.ma.asarray(data, float), np.nan))
    except (TypeError, ValueError) as error:
        raise LyakitError(f"The {name} must be numbers: {error}") from None
