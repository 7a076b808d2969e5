"""The flux of lines, over a range that follows each one, or forced where none is seen."""

from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.constants import FWHM_PER_SIGMA, SPEED_OF_LIGHT
from lyakit.measuring.floor import UNEVEN
from lyakit.measuring.peaks import Peaks, half_maximum
from lyakit.measuring.profile import Profiles
from lyakit.measuring.scatter import error_of_sum

FAINTEST = 2.5
"""The range goes on while the flux exceeds so many times the noise in a box of the line's width."""
CORE_SNR, CORE = (5.0, 15.0), (1.9, 2.6)
"""At each signal-to-noise, the range reaches at least so many times as far from the peak as its
half maximum. A faint line's has been widened by smoothing, and its wings would only add noise."""
FOLLOWING = 1.15
"""A range that follows the data follows its noise too: on mocks the flux scatters so much more."""
GUESSED = 0.3
"""The relative error of the flux that is filled in where pixels are bad or swamped."""
CLEAR, HIGHEST = 2.0, 4.0
"""A missing peak is restored from the pixels of so many σ beside it, to at most so many times the
highest of them."""


class LineFlux(NamedTuple):
    """The fluxes of n lines. Each attribute is (n,).

    Attributes:
        flux, error: in the data's unit times Å.
        per_continuum: how much of the flux goes as the continuum's level rises by one, in Å.
        low, high: the ends of the range, in observed Å.
        filled: the share of the flux that was filled in.
    """

    flux: Array
    error: Array
    per_continuum: Array
    low: Array
    high: Array
    filled: Array


def line_range(profiles: Profiles, peaks: Peaks) -> Array:
    """The observed Å, (2, n), between which each line stands above the noise."""
    lines, pixels = profiles.lines, np.arange(profiles.excess.shape[1])
    box = np.maximum(2 * lines.half_width, 1)
    noise = np.sqrt(lines.noise.variance_gain(box[:, None])[:, 0] / box)
    level = abs(profiles.floor.red) / profiles.unit
    noise = np.hypot(noise, profiles.floor.red_error / profiles.unit)
    threshold = np.hypot(FAINTEST * noise, UNEVEN * level).astype(np.float32)[:, None]
    # In units of each pixel's noise, so that a sky residual cannot draw the range out.
    significance = profiles.excess * profiles.weights / np.maximum(profiles.error, 1)
    gains = (significance - threshold) * profiles.near
    growth = np.cumsum(gains, axis=1)
    last = np.where(pixels >= peaks.red[:, None], growth, -np.inf).argmax(axis=1)
    before = np.where(pixels <= peaks.blue[:, None], growth - gains, np.inf)
    first = pixels[-1] - before[:, ::-1].argmin(axis=1)
    # Where the flux meets the noise depends on that noise, which would bias a faint line's flux
    # upwards. So the range is at least what the line's own width asks for.
    half_widths = np.interp(lines.snr, CORE_SNR, CORE)
    ends = []
    for side, peak, wing in ((-1, peaks.blue, first - 1.0), (1, peaks.red, last + 1.0)):
        core = half_widths * abs(half_maximum(profiles.smooth, peak, side) - peak)
        reach = np.maximum(np.maximum(core, 1.5), side * (wing - peak))
        from_peak = (peak + side * reach - lines.peak) * lines.step
        end = np.maximum(profiles.continuum.line_end, abs(peak - lines.peak) * lines.step)
        ends.append(lines.at(lines.peak + np.clip(from_peak, -end, end) / lines.step))
    return np.array(ends)


def line_shape(profiles: Profiles, peaks: Peaks) -> Array:
    """The smoothed lines, (n, m). A peak that is missing is restored from a Gaussian through its
    flanks, since a straight bridge would cut it off."""
    lines, shape = profiles.lines, np.maximum(profiles.smooth, 1e-6)
    pixels = np.arange(shape.shape[1])
    from_peak = abs(pixels - peaks.red[:, None])
    is_missing = ~lines.good & lines.inside & (from_peak <= 2 * profiles.sigma[:, None] + 1)
    for row in np.flatnonzero(is_missing.any(axis=1) & ~lines.is_faint).tolist():
        excess, error = profiles.excess[row], profiles.error[row]
        peak = np.where(is_missing[row], from_peak[row], pixels.size).argmin()
        is_dark = lines.good[row] & (excess < CLEAR * error)
        is_dark |= pixels < peaks.valley[row] * peaks.is_double[row]
        first = pixels[is_dark & (pixels < peak)].max(initial=-1) + 1
        last = pixels[is_dark & (pixels > peak)].min(initial=pixels.size)
        flanks = first + np.flatnonzero(lines.good[row, first:last])
        if min((flanks < peak).sum(), (flanks > peak).sum()) < 2:
            continue
        logs, weights = np.log(excess[flanks]), excess[flanks] / error[flanks]
        fitted = np.polyval(np.polyfit(flanks - peak, logs, 2, w=weights), pixels - peak)
        gaussian = np.exp(np.minimum(fitted, logs.max() + np.log(HIGHEST)))[first:last]
        shape[row, first:last] = np.where(
            lines.good[row, first:last],
            excess[first:last],
            np.maximum(gaussian, shape[row, first:last]),
        )
    return shape


def assumed_line(profiles: Profiles, centre: Array, fwhm: float) -> tuple[Array, Array]:
    """The ends of the range, (2, n), and the shape (n, m), of a Gaussian line at `centre` Å.

    Its `fwhm`, in km/s, is widened by the resolution, or by two pixels if that is not known.
    """
    lines = profiles.lines
    blur = np.where(np.isnan(lines.fwhm), 2 * lines.pixel, np.fmax(lines.fwhm, lines.pixel))
    width = np.hypot(centre * fwhm / SPEED_OF_LIGHT, blur)
    offset = FWHM_PER_SIGMA * (lines.wavelength - centre[:, None]) / width[:, None]
    return np.array([centre - width, centre + width]), np.exp(-np.minimum(offset**2 / 2, 30))


def line_flux(
    profiles: Profiles, low: Array, high: Array, shape: Array, follows: Array
) -> LineFlux:
    """The integral of the excess from `low` to `high` observed Å.

    Pixels count by their weights w, and what they then miss is restored from the line's `shape`
    P, (n, m): F = Σ w f Δλ × Σ P Δλ / Σ w P Δλ. With even noise that is the plain sum. `follows`
    marks the ranges that came from `line_range`.
    """
    lines, floor, unit = profiles.lines, profiles.floor, profiles.unit
    widths = np.diff(np.clip(lines.edges, low[:, None], high[:, None])) * lines.inside
    weighted = widths * profiles.weights
    seen_share = np.einsum("nm,nm->n", weighted, shape) / np.einsum("nm,nm->n", widths, shape)
    flux = unit * np.einsum("nm,nm->n", weighted, profiles.excess) / seen_share
    blue_width = np.einsum("nm,nm->n", weighted, profiles.absorbed) / seen_share
    red_width = weighted.sum(axis=1) / seen_share - blue_width
    pixel_noise = error_of_sum(weighted * profiles.error, lines.noise)
    errors = (
        unit * profiles.continuum.roughness * pixel_noise / seen_share,
        red_width * floor.red_error,
        blue_width * floor.blue_error,
        GUESSED * (1 - seen_share) * flux,
    )
    error = np.sqrt(np.sum(np.square(errors), axis=0)) * np.where(follows, FOLLOWING, 1)
    per_continuum = np.where(floor.in_trough, 0, red_width)
    return LineFlux(flux, error, per_continuum, low=low, high=high, filled=1 - seen_share)
