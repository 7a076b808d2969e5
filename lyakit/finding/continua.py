"""The continua that a galaxy can have: a spline times its Lyα break, and the optical breaks."""

from functools import lru_cache

import numpy as np
import scipy

from lyakit._support.arrays import Array
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit.finding.pixels import Pixels
from lyakit.model.default_degraders import forest_transmission

WINGS = np.array([0.7, 3, 8, 17, 35, 70, 120])
"""A trough lets through exp(-(w / Δλ)²). These are w in rest Å, for log N = 19 to 23.5."""
CELL, CELLS = 250.0 / SPEED_OF_LIGHT, 800
"""Troughs are tabulated in cells of this width in ln λ, and so many either side of Lyα."""
LYMAN_LIMIT = 911.75
OPTICAL_BREAKS = (3650.0, 3900.0), (3900.0, 4050.0)
"""The rest Å across which the Balmer break, and the 4000 Å break, rise."""
SMOOTH, SMOOTH_OVER, WAVY = 2.0, 0.3, 0.3
"""In units of the continuum's brightness, the spline's heights have the prior σ of SMOOTH, which
they share over about SMOOTH_OVER in ln λ, and each has WAVY of its own."""
FOREST_SCATTER = 0.3
"""The share by which a sightline's transmission departs from the mean."""


class Continua:
    """Those of one spectrum, as sums of columns whose amplitudes have unit Gaussian priors."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels, shares = pixels, pixels.splines / pixels.splines.sum(axis=0)
        self._log_wavelength = np.log(pixels.wavelength / LYA)
        self._forest = forest_transmission(np.maximum(pixels.wavelength / LYA - 1, 0))
        # Where a break has taken the light, the continuum would be as bright as on its red side.
        level = np.maximum.accumulate((pixels.brightness @ shares)[::-1])[::-1]
        self._level = pixels.splines @ level
        place = self._log_wavelength @ shares
        covariance = SMOOTH**2 * np.exp(-(((place - place[:, None]) / SMOOTH_OVER) ** 2) / 2)
        covariance += WAVY**2 * np.eye(level.size)
        self._splines = np.ascontiguousarray(
            ((pixels.splines * level) @ np.linalg.cholesky(covariance)).T
        )

    def columns(self, z: float, wings: Array) -> Array:
        """(n, columns, m), behind the troughs that have these n positions in WINGS."""
        pixels, stretch = self.pixels, 1 + z
        rest = pixels.wavelength / stretch
        cell = np.rint((self._log_wavelength - np.log(stretch)) / CELL).astype(int)
        blur = pixels.at(LYA * stretch, pixels.blur) / (LYA * stretch) / CELL
        troughs = _troughs(round(3 * np.log2(max(float(blur), 0.5))))
        red, blue = troughs[..., cell.clip(-CELLS, CELLS) + CELLS]
        forest = self._forest * scipy.special.ndtr((rest - LYMAN_LIMIT) * stretch / pixels.blur)
        through = red + forest * blue
        # The first lets a trough lie between those that are tabulated.
        extras = [
            np.gradient(through, axis=0)[wings] * self._level / 2,
            FOREST_SCATTER * forest * blue[wings] * self._level,
        ]
        for start, end in OPTICAL_BREAKS:
            # A step scales with the light on its red side, and fades to the blue.
            step = np.interp(rest, (start, end), (1, 0)) * np.minimum(rest / start, 1) ** 3
            extras.append(step * through[wings] * pixels.at(end * stretch, pixels.brightness))
        return np.concatenate([through[wings, None] * self._splines, np.stack(extras, 1)], axis=1)


@lru_cache(maxsize=32)
def _troughs(blur: int) -> Array:
    """(2, WINGS, cells): the red and the blue side of each, blurred by 2^(`blur` / 3) cells."""
    cell = np.arange(-CELLS, CELLS + 1)
    offset = np.maximum(abs(LYA * np.expm1(cell * CELL)), 0.3)
    trough = np.exp(-np.minimum((WINGS[:, None] / offset) ** 2, 50))
    sides = np.array([trough * (cell > 0), trough * (cell <= 0)])
    return np.asarray(scipy.ndimage.gaussian_filter1d(sides, 2 ** (blur / 3), mode="nearest"))
