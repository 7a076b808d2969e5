"""A spectrum's noise, measured from its own scatter: an error column is only a hint.

A pixel's true error is its stated one times √(scale² + (sky s)²), where s is the stated error's
excess over its floor nearby, which marks sky lines. Pixels k apart have the correlation ρ^(k^p):
p = 1 is a random walk that decays, and p = 2 is Gaussian smoothing.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from lyakit._support.arrays import Array, median, quantiles, widened
from lyakit.spectra.continuum import WIDE_CELL, WIDE_CELLS, cell_size, side_levels

FEWEST = 24
"""With fewer quiet pixels than this, the stated errors are taken as they are."""
SIGNIFICANT = 2.5
"""A spectrum must contradict its errors by so many standard errors before they are changed."""
ON_SKY = 0.2
"""The excess of an error, beyond which its pixel is on a sky line."""
SKY_FACTORS = np.append(0, np.geomspace(0.7, 40, 15))
SKY_TAILS, SKY_EVIDENCE = 4, 4.0
"""The degrees of freedom of sky residuals, a Student's t; and the gain in ln L that shows them."""
SKY_WIDTH = stdtrit(SKY_TAILS, 0.84)
"""An error is half the 68% interval, which is so many times the scale of that t."""
WEAKEST, STRONGEST = 0.1, 0.9
"""The allowed range of the correlation between neighbouring pixels."""
TOLERANCE = 2.0
"""A ratio of variances from N pixels may be low by a factor of exp(TOLERANCE / √N)."""
SMOOTHEST = 0.15
"""A model scatters by less than this share of its errors, which are then taken as they are."""
OVERSTATED, APART = 0.4, 3
"""Errors are far too large if pixels that lie APART scatter by less than this share of them."""
JAGGED, ROUNDING = 0.25, 1e-4
"""Unlike a model, noise turns the flux up or down at over the share JAGGED of the pixels, and
exceeds the share ROUNDING of the highest flux."""
LAGS = np.arange(1, 65)
_RHO = np.linspace(0, 1, 51)
_CURVATURE_RATIO = (1 + _RHO) * (3 - _RHO**2) / (3 - _RHO)
"""For p = 1: the variance of second differences at lag 2, over that at lag 1."""
STEEPER = 2.3
"""That ratio is at most 2, so above this the scatter is smooth."""
_SMOOTHED = _RHO[:-2, None] ** np.arange(5) ** 2
_FINEST_RATIO = (_SMOOTHED @ [6, -8, 2, 0, 0] / 6) / (_SMOOTHED @ [70, -112, 56, -16, 2] / 70)
"""For p = 2: the variance of second differences over that of fourth ones, both 1 if white."""
SMOOTHEST_BEND = 0.06
"""The variance of second differences, over white noise's, for p = 2 and ρ just above 0.8."""
BRIGHT = 2.0
"""The signal-to-noise of a pixel, above which a continuum's own features may pass for noise."""


class Noise(NamedTuple):
    """The noise of n spectra. Each field is (n,): `correlation` is ρ, `steepness` is p, and
    `pixels` is the number that were used to measure it."""

    scale: Array
    sky: Array
    correlation: Array
    steepness: Array
    pixels: Array

    def select(self, rows: Array | slice) -> "Noise":
        return Noise(*(x[rows] for x in self))

    def at_lags(self) -> Array:
        """The correlation of pixels 1, 2, 3... apart, (n, lags)."""
        correlations, rows = np.zeros((len(self.scale), LAGS.size)), self.correlation > 0
        powers = LAGS ** self.steepness[rows, None]
        correlations[rows] = np.exp(np.maximum(np.log(self.correlation[rows, None]) * powers, -40))
        return correlations

    def variance_gain(self, widths: Array) -> Array:
        """The variance of sums of so many pixels, (w,) or (n, w), over white noise's: (n, w)."""
        widths = np.broadcast_to(widths, (len(self.scale), widths.shape[-1]))
        gain, rows = np.ones(widths.shape), self.correlation > 0
        if rows.any():
            overlaps = np.maximum(1 - LAGS / widths[rows, :, None], 0)
            gain[rows] += 2 * (overlaps @ self.select(rows).at_lags()[..., None])[..., 0]
        return gain


def measure_noise(
    flux: Array, continuum: Array, error: Array, step: float, strongest: Array | float = STRONGEST
) -> tuple[Noise, Array]:
    """The noise, and the factor on each stated error. Lines are recognised and left out.

    Args:
        flux, continuum, error: (n, m). The errors are as stated, and infinite for bad pixels.
        step: the km/s that a pixel spans, roughly.
        strongest: the most that the correlation can be.
    """
    good, rough = error < np.inf, rough_scale(flux, error)
    error = error * rough[:, None]
    scaled = (flux - continuum) / error
    excess = _excess_of(error, good, step)
    off_sky = good & (excess < ON_SKY)
    few = off_sky.sum(axis=1, keepdims=True) < 2 * FEWEST
    quiet = _quiet(scaled, off_sky | good & few)
    is_bright = (continuum / error).sum(axis=1) > BRIGHT * good.sum(axis=1)
    noise = _size_and_correlation(scaled, quiet, strongest, is_bright, rough == 1)
    scale = noise.scale[:, None]
    noise = noise._replace(scale=noise.scale * rough)
    if not excess.any():
        return noise, np.broadcast_to(noise.scale[:, None], error.shape)
    below = np.maximum(scaled, flux / error) / scale
    sky = noise.scale * _sky_factor(below, excess)
    return noise._replace(sky=sky), np.hypot(noise.scale[:, None], sky[:, None] * excess)


def rough_scale(flux: Array, error: Array) -> Array:
    """For (n, m) spectra, about the factor on errors that are far too large; 1 for the others, and
    for models with no noise. Thresholds in units of the errors mean nothing without it."""
    scale, good = np.ones(len(flux)), error < np.inf
    before, middle, after = np.s_[:, : -2 * APART], np.s_[:, APART:-APART], np.s_[:, 2 * APART :]
    usable = good[before] & good[middle] & good[after]
    # For Gaussian noise, the median of this is the standard deviation.
    bend = abs(flux[before] + flux[after] - 2 * flux[middle]) * (1.4826 / np.sqrt(6))
    count, small = usable.sum(axis=1), (usable & (bend < OVERSTATED * error[middle])).sum(axis=1)
    rows = np.flatnonzero((count >= FEWEST) & (2 * small > count))
    if rows.size:
        flux, good, bend, usable = flux[rows], good[rows], bend[rows], usable[rows]
        turns = (abs(np.diff(np.sign(np.diff(flux)))) == 2) & good[:, 1:-1]
        highest = abs(flux).max(axis=1, where=good, initial=0)
        is_noisy = turns.sum(axis=1) > JAGGED * good.sum(axis=1)
        is_noisy &= quantiles(bend, [0.25], usable)[:, 0] > ROUNDING * highest
        scale[rows] = np.where(is_noisy, median(bend / error[rows][middle], usable), 1)
    return scale


def _excess_of(error: Array, good: Array, step: float) -> Array:
    """The share by which each error exceeds the floor of the errors nearby."""
    excess = np.zeros(error.shape)
    highest = error.max(axis=1, where=good, initial=0)
    rows = np.flatnonzero(highest > (1 + ON_SKY) * error.min(axis=1))
    if rows.size:
        error, pixels = error[rows], error.shape[1]
        size = cell_size(WIDE_CELL, step, pixels)
        # Errors from photon counts dip in single pixels, which are no floor.
        floors = np.minimum.reduceat(widened(error), np.arange(0, pixels, size), axis=1)
        sides = side_levels(np.where(floors < np.inf, floors, np.nan), size, WIDE_CELLS)
        floor = sides.by_pixel(np.where(sides.between > 0, sides.between, np.inf), pixels)
        excess[rows] = widened(np.maximum(np.where(good[rows], error, 0) / floor - 1, 0))
    return excess


def _quiet(scaled: Array, usable: Array) -> Array:
    """The usable pixels that are not on, or beside, a line or a spike."""
    size, bend = abs(scaled), np.zeros(scaled.shape)
    bend[:, 1:-1] = abs(np.diff(scaled, 2))
    loud = size > np.fmax(5.2 * median(size, usable), 2)[:, None]
    loud |= bend > np.fmax(6 * median(bend, usable), 2)[:, None]
    return np.asarray(usable & ~widened(widened(loud & usable)))


def _size_and_correlation(
    scaled: Array, quiet: Array, strongest: Array | float, is_bright: Array, is_stated: Array
) -> Noise:
    """The scale and the correlation of the noise. They come from the variance, and from differences
    between pixels, which a galaxy's own features hardly touch. Where the unit of `scaled`
    `is_stated`, and not rough, it is kept if the scatter agrees with it."""

    def mean_square(values: Array, among: Array) -> Array:
        kept = values * among
        return np.asarray((np.einsum("nm,nm->n", kept, kept) + 1e-12) / (among.sum(axis=1) + 1e-3))

    count = np.maximum(quiet.sum(axis=1), 1)
    spread, variance = count**-0.5, mean_square(scaled, quiet)
    halves, bends = {}, {}
    for lag in (1, 2, 4):
        change = scaled[:, lag:] - scaled[:, :-lag]
        both = quiet[:, lag:] & quiet[:, :-lag]
        halves[lag] = mean_square(change, both) / 2
        bend = change[:, lag:] - change[:, :-lag]
        bends[lag] = mean_square(bend, both[:, lag:] & both[:, :-lag]) / 6

    # A galaxy's features raise the variance as correlation does, but leave small differences
    # white. So each correlation is held to what the second differences allow.
    allowed = {lag: bends[2 * lag] / bends[lag] * np.exp(TOLERANCE * spread) for lag in (1, 2)}
    second = np.minimum(1 - halves[2] / variance, np.interp(allowed[2], _CURVATURE_RATIO, _RHO))
    second = np.maximum(second, 0)
    rho = (3 + second - (3 - 4 * second + second**2) / allowed[1]) / 4
    rho = np.minimum(rho, np.interp(allowed[1], _CURVATURE_RATIO, _RHO))
    plain = 1 - halves[1] / variance
    # In a short cut-out, the line itself would pass for strongly correlated noise.
    strongest = np.minimum(strongest, count / 100)
    rho = np.minimum(np.minimum(rho, plain + (1 + 3 * plain) / count), strongest)
    rho = np.where(rho > np.maximum(2 * spread, WEAKEST), rho, 0)
    variance = np.where(rho > 0, halves[1] / (1 - rho), np.minimum(halves[1], 1.15 * bends[1]))

    # A bright continuum's resolved features are smooth. Smoothed noise is too, but it would not
    # leave the finest differences as white as the noise under those features does.
    finest = mean_square(np.diff(scaled, 4), ~widened(widened(~quiet))[:, 2:-2]) / 70
    smoothing = np.interp(bends[1] / finest, _FINEST_RATIO, _RHO[:-2])
    has_features = is_bright & (bends[2] > STEEPER * bends[1]) & (smoothing < rho - 0.15)
    rho = rho * ~has_features
    variance = np.where(has_features, np.maximum(finest, is_stated), variance)
    # If the noise is smooth as well, it is taken to be no smoother than resampling makes it.
    variance = np.where(is_bright, np.minimum(variance, bends[1] / SMOOTHEST_BEND), variance)

    measured = (count >= FEWEST) & (variance > SMOOTHEST**2)
    agrees = abs(np.log(variance)) < SIGNIFICANT * spread * np.sqrt(3 / (1 - rho**2))
    variance = np.where(agrees & is_stated | ~measured, 1, variance)
    rho = np.where(rho > 0, np.minimum(1 - halves[1] / variance, STRONGEST), 0)
    rho = np.where(measured & (rho > WEAKEST), rho, 0)
    first = np.maximum(rho, 0.01)
    second = np.clip(np.minimum(1 - halves[2] / variance, second + spread), first**4, first**2)
    steepness = np.log2(np.log(second) / np.log(first))
    return Noise(np.sqrt(variance), np.zeros(len(rho)), rho, steepness, count * measured)


def _sky_factor(scaled: Array, excess: Array) -> Array:
    """The extra noise on sky lines, from the pixels with negative flux, which neither emission nor
    absorption can give."""
    rows, pixels = np.nonzero((excess >= ON_SKY) & (scaled < 0))
    variance = 1 + (SKY_FACTORS[:, None] * excess[rows, pixels]) ** 2
    tails = (SKY_TAILS + 1) * np.log1p(
        (SKY_WIDTH * scaled[rows, pixels]) ** 2 / (SKY_TAILS * variance)
    )
    cost = np.array([np.bincount(rows, x, len(scaled)) for x in (np.log(variance) + tails) / 2])
    return np.where(cost[0] - cost.min(axis=0) > SKY_EVIDENCE, SKY_FACTORS[cost.argmin(axis=0)], 0)
