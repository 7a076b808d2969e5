"""An instrument's resolution, and how its preset is found. The presets come from plugins."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lyakit._support.arrays import Array
from lyakit.registry import installed
from lyakit.spectra.units import Frame


@dataclass(frozen=True)
class Instrument:
    """A preset for one set-up of a spectrograph.

    Attributes:
        name: lower-case words joined by hyphens. A header that has all of them selects it.
        low, high: its range in observed Å.
        fwhm: maps observed Å to the line-spread function's width in Å.
        source: where the figures come from.
        frame: "air" or "vacuum", if its pipeline delivers only one of them.
        pixel: Å per detector pixel, if its line-spread function is published in those.
        filled_slit: whether that is for a source that fills the slit, while most are sharper. Fits
            and measurements then allow for each source's `sharpness`.
    """

    name: str
    low: float
    high: float
    fwhm: Callable[[Array], Array]
    source: str
    frame: Frame | None = None
    pixel: float | None = None
    filled_slit: bool = False

    def covers(self, wavelength: Array) -> Array:
        """Which wavelengths lie in its range, with a margin, since a detector's reach depends on
        the set-up."""
        return (wavelength > 0.9 * self.low) & (wavelength < 1.1 * self.high)

    def fwhm_within_range(self, wavelength: Array) -> Array:
        return np.where(self.covers(wavelength), self.fwhm(wavelength), np.nan)


def instruments() -> list[Instrument]:
    return [part.factory for part in installed().parts if part.kind == "instrument"]


def find_instrument(name: str) -> Instrument:
    """The preset of this name, in any letter case and with any punctuation."""
    spellings = {"".join(_words(preset.name)): preset.name for preset in instruments()}
    instrument: Instrument = installed().find(
        "instrument", spellings.get("".join(_words(name)), name)
    )
    return instrument


def instrument_in(header: str) -> Instrument | None:
    """The one preset that a header's words name most fully."""
    words = set(_words(header))
    named = [preset for preset in instruments() if words and words >= set(_words(preset.name))]
    most = max((len(_words(preset.name)) for preset in named), default=0)
    fullest = [preset for preset in named if len(_words(preset.name)) == most]
    return fullest[0] if len(fullest) == 1 else None


def completed(name: str, header: str) -> str:
    """The name of the user's preset, with any setting that it leaves open and the header states,
    such as the slit."""
    given, stated = find_instrument(name), instrument_in(header)
    return stated.name if stated and set(_words(stated.name)) > set(_words(given.name)) else name


def _words(text: str) -> list[str]:
    """The lower-case words of a text. A decimal number, such as a slit's width, is one word."""
    return re.findall(r"\d+\.\d+|[^\W_]+", str(text).lower())
