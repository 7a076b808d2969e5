"""The negative equivalent width of an absorber, from a damped trough that is fitted to it.

A trough transmits 1 − c + c exp(−W² / v²) at v km/s from its centre, where the gas covers a share c
of the stars. After Kornei et al. (2010), the continuum is the mean from 1225 to 1255 Å, and the
trough ends where it reaches that level. Both are read off the fit, where noise cannot move them.
"""

from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.constants import KMS_PER_ANGSTROM, LYA
from lyakit.finding.windows import LineWindows
from lyakit.spectra.pixels import velocity

REACH, CELL = 10_500.0, 250.0
"""The trough is fitted to cells of CELL km/s, out to REACH on each side, short of Si II."""
WIDTHS, COVERED = np.geomspace(200, 6000, 30), np.array([1, 0.8, 0.6])
"""The values of W, in km/s, and of c that are tried. 10²⁰ atoms per cm² give W = 510 km/s."""
CONTINUUM = np.array([1225.0, 1255.0])
"""The rest Å between which the continuum is averaged."""
SIGNIFICANT = 3.0
"""The standard deviations by which a trough must fit better than none."""
HAS_TROUGH = "has_trough"
"""The attribute of an absorber's bootstrap resamples, whose troughs count even if they are weak."""
MISFIT = 0.15
"""The relative error of an equivalent width, from a real trough's shape and the lines within it."""
_SPEEDS = np.arange(CELL / 2 - REACH, REACH, CELL)
_IS_RED = _SPEEDS > 0


def _troughs() -> Array:
    """The flux over the continuum, (cells, troughs). The first has no absorption."""
    absorbed = -np.expm1(-((WIDTHS / _SPEEDS[:, None]) ** 2))
    flux = 1 - np.column_stack([0 * _SPEEDS, *(share * absorbed for share in COVERED)])
    low, high = velocity(CONTINUUM, LYA)
    return np.asarray(flux / flux[(low < _SPEEDS) & (high > _SPEEDS)].mean(axis=0))


_TROUGHS = _troughs()


class Absorption(NamedTuple):
    """The troughs of n spectra. Each attribute is (n,), and is NaN where no trough is seen.

    Attributes:
        ew, ew_error: in rest Å, of the trough together with any emission within it.
        level, level_error: the continuum on its red side, in the data's unit.
    """

    ew: Array
    ew_error: Array
    level: Array
    level_error: Array


def absorption_of(lines: LineWindows, centre: Array, low: Array, high: Array) -> Absorption:
    """Fit a trough at the observed Å `centre` to the pixels outside the line's range, `low` to
    `high`. Each side has a continuum of its own, since the IGM dims the blue one."""
    unit = lines.error.min(axis=1)
    weight, flux = _cells(lines, centre, unit)
    blue_end, red_end = velocity(np.array([low, high]), centre)[..., None]
    in_line = (blue_end - CELL / 2 < _SPEEDS) & (red_end + CELL / 2 > _SPEEDS)
    blue, red = (_fit_side(weight * (side & ~in_line), flux) for side in (~_IS_RED, _IS_RED))

    # The line's range may hold more light than a trough leaves there, but not less.
    in_line &= weight > 0
    emitted = (flux * in_line).sum(axis=1, keepdims=True)
    variance = np.zeros(emitted.shape)
    for fit, cells in ((blue, in_line & ~_IS_RED), (red, in_line & _IS_RED)):
        left, noise = cells @ _TROUGHS, (cells / np.maximum(weight, 1e-12)).sum(axis=1)
        emitted = emitted - left * fit.level
        variance = variance + noise[:, None] * fit.roughness + left**2 * fit.variance
    chi2 = blue.chi2 + red.chi2 + np.minimum(emitted, 0) ** 2 / (variance + 1e-12)
    least = chi2.min(axis=1, keepdims=True)
    chance = np.exp((least - chi2) / 2)
    chance /= chance.sum(axis=1, keepdims=True)

    per_flux = CELL / KMS_PER_ANGSTROM / np.maximum(red.level, np.sqrt(red.variance))
    absorbed = CELL / KMS_PER_ANGSTROM * np.maximum(1 - _TROUGHS, 0).sum(axis=0)
    ew, ew_error = _mean(chance, per_flux * emitted - absorbed, per_flux**2 * variance)
    level, level_error = _mean(chance, red.level, red.variance)
    has_trough = (chi2[:, 0] - least[:, 0] > SIGNIFICANT**2) | (HAS_TROUGH in lines.origin.attrs)
    is_seen = has_trough & (level > SIGNIFICANT * level_error)
    found = ew, np.hypot(ew_error, MISFIT * ew), level * unit, level_error * unit
    return Absorption(*np.where(is_seen, found, np.nan))


class _Side(NamedTuple):
    """The fit of every trough to one side of n spectra.

    Attributes:
        level, variance, chi2: (n, troughs) the continuum, its variance, and the χ².
        roughness: (n, 1) the variance about the best trough over that of the noise, 1 or more.
    """

    level: Array
    variance: Array
    chi2: Array
    roughness: Array


def _fit_side(weight: Array, flux: Array) -> _Side:
    overlap, precision = np.maximum((weight * flux) @ _TROUGHS, 0), weight @ _TROUGHS**2 + 1e-12
    chi2 = (weight * flux**2).sum(axis=1, keepdims=True) - overlap**2 / precision
    # The forest and the galaxy's other lines count as noise.
    freedom = np.maximum((weight > 0).sum(axis=1) - 2, 1)
    roughness = np.maximum(chi2.min(axis=1) / freedom, 1)[:, None]
    return _Side(overlap / precision, roughness / precision, chi2 / roughness, roughness)


def _cells(lines: LineWindows, centre: Array, unit: Array) -> tuple[Array, Array]:
    """The inverse variance and the mean flux of each cell, (n, cells), in this `unit`."""
    around, count = lines.surroundings, _SPEEDS.size
    place = (velocity(around.wavelength, centre[:, None]) + REACH) / CELL
    weight = (unit[:, None] / around.error) ** 2 * ((place >= 0) & (place < count))
    cells = np.clip(place, 0, count - 1).astype(int) + count * np.arange(len(lines))[:, None]
    total, flux = (
        np.bincount(cells.ravel(), x.ravel(), count * len(lines)).reshape(-1, count)
        for x in (weight, weight * around.flux)
    )
    # A trough spans many cells, so correlated noise counts as it does in a long sum.
    gain = lines.noise.variance_gain((4 * CELL / lines.step)[:, None])
    return total / gain, flux / np.maximum(total, 1e-300) / unit[:, None]


def _mean(chance: Array, values: Array, variance: Array) -> tuple[Array, Array]:
    """The mean and the error of `values` that each have a `variance`, over the troughs."""
    mean = (chance * values).sum(axis=1)
    return mean, np.sqrt((chance * ((values - mean[:, None]) ** 2 + variance)).sum(axis=1))
