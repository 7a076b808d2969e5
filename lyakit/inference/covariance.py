"""How far a spectrum may lie from the right model: by its noise, and by misfit.

Real galaxies are not the model. They depart from it smoothly, and most where they are bright, so
misfit adds the covariance (ε a_i)(ε a_j) K(v_i - v_j): K is a Matérn-3/2 kernel in velocity, and
the envelope a follows the data. A smaller, rough part is independent from pixel to pixel. Nothing
here depends on the parameters.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from lyakit._support.arrays import Array
from lyakit._support.constants import FWHM_PER_SIGMA, LYA, SPEED_OF_LIGHT
from lyakit.finding.windows import LineWindows
from lyakit.measuring.exposures import ALIKE
from lyakit.model.default_degraders import forest_transmission
from lyakit.model.forward import IGM_FROM_Z, Model

MISFIT, MISFIT_LENGTH = 0.18, 100.0
"""ε, and the kernel's km/s; `python -m benchmarks.misfit` chooses them on real galaxies."""
ROUGH_SHARE, ROUGH_WIDTH = 1 / 3, 20.0
"""The rough part's size over the smooth part's, in a bin of these km/s. Without it the finest
detail of a bright line decides the fit, at the cost of its whole shape."""
SMOOTHING = 50.0
"""km/s, of the data that make the envelope."""
LINE_REACH = 1000.0
"""km/s from the peak in which the line's height is sought."""
CONTINUUM_SMOOTHING = 500.0
"""The same for a continuum."""
FOREST_SCATTER, DARKEST_FOREST = 0.7, 0.2
"""A forest of black lines and clear gaps, with mean transmission T, would scatter by √(T (1 - T)).
The real one has this share of that. A darker one is mostly noise, which must not be magnified."""
WHITE_SHARE = 0.1
"""Times the correlation: a share of white noise that is added, because smoothed noise would
otherwise lend the finest detail of a model an endless weight."""


def misfit_of(
    flux: Array, error: Array, velocity: Array, step: float, fwhm: float, share: float
) -> tuple[Array, float]:
    """Its standard deviation at each pixel, (n, m), and its correlation length.

    `velocity` from the peak, the pixels' `step`, the instrument's `fwhm` and that length are km/s.
    `share` is ε.
    """
    weight = (error.min(axis=1, keepdims=True) / error) ** 2
    signal, total = (gaussian_filter1d(x, SMOOTHING / step) for x in (flux * weight, weight))
    level = abs(signal) / np.maximum(total, 1e-30)
    near = abs(velocity) < max(LINE_REACH, 2 * step)
    height = level.max(axis=1, where=near, initial=0, keepdims=True)
    return _envelope(np.minimum(level, height), height, step, fwhm, share)


def misfit_of_continuum(line: LineWindows, fwhm: float, share: float) -> tuple[Array, float]:
    """As `misfit_of`, for a wide window. Stellar features lie all along its continuum, so the
    envelope follows that, and not the height of a line. To the blue, the forest departs from its
    mean by far more."""
    step, weight = line.step[0], (line.error.min() / line.error) ** 2

    def smoothed(width: float) -> Array:
        sigma = max(width, fwhm / FWHM_PER_SIGMA) / step
        signal, total = (gaussian_filter1d(x, sigma) for x in (line.flux * weight, weight))
        return np.asarray(abs(signal) / np.maximum(total, 1e-30))

    # An envelope that followed every absorption line would give their cores the most weight.
    near = abs(line.velocity) < LINE_REACH
    level = np.maximum(smoothed(CONTINUUM_SMOOTHING), smoothed(SMOOTHING) * near)
    height = np.maximum(level, np.median(level[line.good]))
    size, length = _envelope(level, height, step, fwhm, share)
    passed = np.maximum(forest_transmission(line.wavelength / LYA - 1), DARKEST_FOREST)
    # An absorber on a trough's blue wing darkens the data there, which must not pass for precision.
    mirrored = passed * np.interp(-line.velocity[0], line.velocity[0], level[0])
    forest = np.sqrt((1 - passed) / passed * MISFIT_LENGTH / length) * np.maximum(level, mirrored)
    forest *= FOREST_SCATTER
    return np.hypot(size, forest * (line.velocity < 0) * (line.z[0] >= IGM_FROM_Z)), length


def _envelope(
    level: Array, height: Array, step: float, fwhm: float, share: float
) -> tuple[Array, float]:
    # The instrument blurs the misfit as it does the line, which lengthens it and lowers it.
    length = float(np.sqrt(MISFIT_LENGTH**2 + 2 * (fwhm / FWHM_PER_SIGMA) ** 2 + step**2 / 6))
    return share * np.sqrt(MISFIT_LENGTH / length) * (level + np.sqrt(level * height)) / 2, length


class Pooled(NamedTuple):
    """For one of a galaxy's spectra, each (1, m): the `flux` of all that are alike, on its pixels
    and its scale; and its `share` of what they know there."""

    flux: Array
    share: Array


def pool(lines: Sequence[LineWindows]) -> list[Pooled]:
    """A galaxy's spectra all show the same misfit, so it must not average down as their noise does.

    Each one's envelope follows their pooled flux, and its misfit covariance is divided by its
    share. That counts the misfit once: exactly for equal spectra, and otherwise erring on the wide
    side (covariance intersection).
    """
    sums, totals = [one.flux.copy() for one in lines], [np.ones(one.flux.shape) for one in lines]
    for (at, one), (_, other) in permutations(enumerate(lines), 2):
        own, others = _within(one, other), _within(other, one)
        if not (
            own.any() and 1 / ALIKE < one.resolving_power[0] / other.resolving_power[0] < ALIKE
        ):
            continue
        flux = np.interp(one.wavelength, other.wavelength[0], other.flux[0])
        weight = own * (one.error.min() / one.error) ** 2
        levels = (weight * one.flux).sum(), (weight * flux).sum()
        # Where neither shows any light, there is no misfit to share.
        if min(levels) > 0 and (others & other.good).any():
            scale = levels[0] / levels[1]
            odds = ((one.error.min() / (scale * other.error[others])) ** 2).sum() / weight.sum()
            sums[at] += own * odds * scale * flux
            totals[at] += own * odds
    return [Pooled(flux / total, 1 / total) for flux, total in zip(sums, totals, strict=True)]


def _within(one: LineWindows, other: LineWindows) -> Array:
    first, last = other.wavelength[other.good][[0, -1]]
    return np.asarray((one.wavelength >= first) & (one.wavelength <= last))


def merging_matrix(line: LineWindows) -> sparse.csr_array:
    """(cells, m) weights that average one line's pixels where they are finer than any feature of a
    model. That bounds a fit's cost, and a model is averaged over the same cells."""
    wavelength, stretch, good = line.wavelength, 1 + line.z[0], np.flatnonzero(line.good[0])
    # Features broaden away from the line, as the bins of a model do.
    useful = np.fmax(0.025 * np.hypot(1.5 * stretch, wavelength - LYA * stretch), line.fwhm[0] / 4)
    cell = np.floor(np.cumsum(np.minimum(np.diff(line.edges[0]) / useful, 1)) + 1e-6)
    cell = np.unique(cell[good], return_inverse=True)[1]
    weight = (line.error.min() / line.error[0, good]) ** 2
    weight /= np.bincount(cell, weight)[cell]
    return sparse.csr_array((weight, (cell, good)), (cell[-1] + 1, wavelength.size))


def covariance_of(
    line: LineWindows,
    merging: sparse.csr_array,
    model: Model,
    unit: float,
    pooled: Pooled | None = None,
) -> Array:
    """Of one line's merged pixels, in this `unit` of flux. In a joint fit it is `pooled`."""
    error, (correlations,) = np.where(line.good[0], line.error[0] / unit, 0), line.noise.at_lags()
    correlations = correlations[correlations > 1e-4][: error.size - 1]
    bands = [*correlations[::-1], 1 + WHITE_SHARE * line.noise.correlation[0], *correlations]
    lags = range(-correlations.size, correlations.size + 1)
    scaled = merging @ sparse.diags_array(error)
    noise = scaled @ sparse.diags_array(bands, offsets=lags, shape=(error.size,) * 2) @ scaled.T
    covariance: Array = noise.toarray()
    if misfit := model.misfit:
        fwhm = SPEED_OF_LIGHT / line.resolving_power[0]
        line = replace(line, flux=pooled.flux) if pooled else line
        pixels = line.flux, line.error, line.velocity, line.step[0]
        size, length = (
            misfit_of_continuum(line, fwhm, misfit)
            if model.continuum == "modelled"
            else misfit_of(*pixels, fwhm, misfit)
        )
        size = size / np.sqrt(pooled.share) if pooled else size
        rough = (ROUGH_SHARE * size[0] / unit) ** 2 * ROUGH_WIDTH / line.step[0]
        covariance += np.diag(merging.multiply(merging) @ rough)
        size, velocity = merging @ size[0] / unit, merging @ line.velocity[0]
        distance = np.sqrt(3) * abs(velocity[:, None] - velocity) / length
        covariance += np.outer(size, size) * (1 + distance) * np.exp(-distance)
    return covariance
