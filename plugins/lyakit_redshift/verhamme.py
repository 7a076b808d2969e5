"""The two recipes of Verhamme et al. (2018) for how far the red peak lies from systemic."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtri

import lyakit
from lyakit import Array, LineWindows

QUANTILES = ndtri((np.arange(200) + 0.5) / 200)
UNRESOLVED = 400.0
"""km/s: with a wider line-spread function, the width is the instrument's and not the galaxy's."""


class Recipe(NamedTuple):
    """The offset is `slope` × a velocity + `intercept`, with an intrinsic `scatter`; in km/s."""

    slope: float
    intercept: float
    scatter: float


HALF_SEPARATION, FWHM = Recipe(1.05, -12, 53), Recipe(0.9, -34, 72)
"""Their Eq. 1 and 2."""


class VerhammeFwhm(lyakit.VectorisedEstimator):
    """The red peak, less 0.9 times its FWHM as observed, plus 34 km/s."""

    name = "verhamme-fwhm"
    uses_separation: ClassVar[bool] = False

    def estimate_lines(self, lines: LineWindows) -> Array:
        return self._from_peaks(lyakit.peaks_of(lines))

    def estimate(self, spectra: xr.Dataset) -> xr.DataArray:
        found = self.estimate_many(LineWindows.of(spectra), seed_of=lambda _: 0)
        remarks: dict[str, Any] = {"warnings": found.warnings[0], "notes": found.notes[0]}
        return xr.DataArray(found.values["z_sys"][0], dims="sample", attrs=remarks)

    def estimate_many(self, lines: LineWindows, seed_of: Callable[[int], int]) -> lyakit.Samples:
        peaks = lyakit.peaks_of(lines)
        samples = lyakit.Samples.of({"z_sys": self._from_peaks(peaks)})
        by_width = np.isnan(peaks.blue) | (not self.uses_separation)
        is_blurred = lyakit.SPEED_OF_LIGHT / lines.resolving_power > UNRESOLVED
        for row, uses_width in enumerate(by_width.tolist()):
            scatter, warnings = (FWHM if uses_width else HALF_SEPARATION).scatter, {}
            if uses_width and self.uses_separation:
                warnings["single_peak"] = "There is no blue peak, so this is verhamme-fwhm's value."
            if uses_width and is_blurred[row]:
                warnings["unresolved"] = (
                    "The width is mostly the instrument's, so z_sys is too blue."
                )
            samples.warnings[row] = warnings
            samples.notes[row] = [f"z_sys includes the recipe's own scatter of {scatter} km/s."]
        return samples

    def _from_peaks(self, peaks: lyakit.LinePeaks) -> Array:
        per_angstrom = lyakit.SPEED_OF_LIGHT / peaks.red
        red_error, blue_error = per_angstrom * peaks.red_error, per_angstrom * peaks.blue_error
        offset = FWHM.slope * per_angstrom * peaks.fwhm + FWHM.intercept
        terms = [red_error, FWHM.slope * per_angstrom * peaks.fwhm_error]
        variance = np.sum(np.square(terms), axis=0) + FWHM.scatter**2
        if self.uses_separation:
            (slope, intercept, scatter), is_double = HALF_SEPARATION, np.isfinite(peaks.blue)
            half = per_angstrom * (peaks.red - peaks.blue) / 2
            terms = [(1 - slope / 2) * red_error, slope / 2 * blue_error]
            offset = np.where(is_double, slope * half + intercept, offset)
            variance = np.where(is_double, np.sum(np.square(terms), axis=0) + scatter**2, variance)
        offsets = offset[:, None] - np.sqrt(variance)[:, None] * QUANTILES
        return np.asarray(
            peaks.red[:, None] / lyakit.LYA / (1 + offsets / lyakit.SPEED_OF_LIGHT) - 1
        )


class VerhammeSeparation(VerhammeFwhm):
    """The red peak, less 1.05 times half the separation of the peaks, plus 12 km/s."""

    name = "verhamme-separation"
    uses_separation = True
