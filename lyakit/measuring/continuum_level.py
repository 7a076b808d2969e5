"""The continuum beside lines, which behind the IGM is taken from the red side alone."""

from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array, median
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit.finding.windows import LineWindows
from lyakit.measuring.scatter import error_of_sum, steady_weights
from lyakit.model.forward import IGM_FROM_Z
from lyakit.spectra.noise import Noise
from lyakit.spectra.pixels import velocity

LINE_END = 1500.0
"""A line lies within so many km/s of its peak, unless it is broad or unresolved."""
TAIL = 1000.0
"""Within so many km/s of the peak, a line's tail may outshine the continuum."""
CLOSE, WIDE, SPAN_PIXELS = 1000.0, 8000.0, 8
"""The continuum comes from a close or a wide span of so many km/s beyond the line's end, each of
at least so many pixels. The wide span ends at 1255 Å, past N V's wind profile and short of Si II.
"""
ENOUGH = 3.0
"""With this signal-to-noise the close span will do, unless the IGM's damping wing lies over it."""
FEWEST = 3
"""A continuum's level needs at least so many pixels."""
CELL = 500.0
"""The continuum's roughness is measured in cells of so many km/s, about the extent of a line."""
ROUGHEST = 3.0
"""The roughness is capped at this, because more is the slope of a trough and not noise."""
ORDINARY = 1.5
"""Pixels with up to so many times the usual error count in full."""


class ContinuumLevel(NamedTuple):
    """Flux densities in the data's unit, each (n,).

    Attributes:
        level, error: the continuum that an equivalent width refers to.
        blue, blue_error: the same under the line's blue side, where the IGM has taken its share.
        roughness: how much more than its noise it scatters on the scale of a line; 1 or more.
            `error` includes it.
        is_red: whether only the red side gave the `level`.
        used: (n, M) which pixels of the lines' `surroundings` gave it.
        line_end: km/s from the peak within which the line is taken to lie.
        in_tail: whether the spectrum is so short that the line's own tail gave the `level`.
        is_absorbed: whether, for want of a red side, pixels that the IGM has dimmed gave it.
        is_fitted: whether the `level` comes from a fit to a trough, and not from the pixels' mean.
    """

    level: Array
    error: Array
    blue: Array
    blue_error: Array
    roughness: Array
    is_red: Array
    used: Array
    line_end: Array
    in_tail: Array
    is_absorbed: Array
    is_fitted: Array


class _Mean(NamedTuple):
    """The mean flux of some pixels and its error, each (n,), and the pixels `used`, (n, M)."""

    level: Array
    error: Array
    used: Array


def continuum_level(
    lines: LineWindows, chosen: Array | None = None, least: Array | float = 0.0
) -> ContinuumLevel:
    """The continuum of each line, from the pixels beyond its end.

    Args:
        chosen: (n, M) the pixels of the `surroundings` to use in place of the usual ones.
        least: each line is taken to reach at least so many km/s from its peak.
    """
    around = lines.surroundings
    speed = velocity(around.wavelength, lines.at(lines.peak)[:, None]).astype(np.float32)
    good = around.error < np.inf
    distance = abs(speed) * good
    blur = np.fmax(SPEED_OF_LIGHT / lines.resolving_power, 1.5 * lines.step)
    extent = np.maximum(1.5 * blur, 3 * lines.half_width * lines.step)
    # A short cut-out must give up its outer pixels.
    end = np.minimum(np.maximum(np.maximum(LINE_END, extent), least), 0.8 * distance.max(axis=1))
    beyond = distance > end[:, None]
    close, beside = (
        beyond & (distance <= (end + np.maximum(span, SPAN_PIXELS * lines.step))[:, None])
        for span in (CLOSE, WIDE)
    )
    beside |= beyond & (beside.sum(axis=1, keepdims=True) < FEWEST)
    red = beside & (speed > 0)
    is_behind_igm = lines.z_of_source >= IGM_FROM_Z
    is_red = is_behind_igm & (red.sum(axis=1) >= FEWEST)
    wanted = np.where(is_red[:, None], red, beside) if chosen is None else chosen

    unit = lines.error.min(axis=1)
    flux, error = ((x / unit[:, None]).astype(np.float32) for x in (around.flux, around.error))
    level, level_error, used = _clipped_mean(flux, error, wanted, lines.noise)
    if chosen is None:
        share = close.sum(axis=1) / beside.sum(axis=1)
        is_bright = (level * np.sqrt(share) > ENOUGH * level_error) & (close.sum(axis=1) >= FEWEST)
        rows = np.flatnonzero(is_bright & ~is_red)
        if rows.size:
            nearby = _clipped_mean(flux[rows], error[rows], close[rows], lines.noise.select(rows))
            is_seen = nearby.level > ENOUGH * nearby.error
            level[rows[is_seen]] = nearby.level[is_seen]
            level_error[rows[is_seen]] = nearby.error[is_seen]
            used[rows[is_seen]] = nearby.used[is_seen]
    roughness = _roughness(lines, flux - level[:, None].astype(np.float32), error, used, speed)
    level_error *= roughness

    blue, blue_error = level.copy(), level_error.copy()
    absorbed = beside & ~red
    rows = np.flatnonzero(is_red & (absorbed.sum(axis=1) >= FEWEST))
    if rows.size:
        dimmed = _clipped_mean(flux[rows], error[rows], absorbed[rows], lines.noise.select(rows))
        # The IGM can only take light away.
        blue[rows] = np.clip(dimmed.level, np.minimum(level[rows], 0), np.maximum(level[rows], 0))
        blue_error[rows] = np.minimum(dimmed.error, np.hypot(level[rows] / 2, level_error[rows]))
    return ContinuumLevel(
        level=level * unit,
        error=level_error * unit,
        blue=blue * unit,
        blue_error=blue_error * unit,
        roughness=roughness,
        is_red=is_red,
        used=used,
        line_end=end,
        in_tail=(end < np.maximum(TAIL, extent)) & ~lines.is_forced & (chosen is None),
        is_absorbed=is_behind_igm & ~is_red & (used & (speed < 0)).any(axis=1),
        is_fitted=np.zeros(len(lines), bool),
    )


def _roughness(
    lines: LineWindows, residuals: Array, error: Array, used: Array, speed: Array
) -> Array:
    """Flat-fielding, the sky and the galaxy's own features add noise that neighbouring pixels do
    not show. It is the rms of sums over cells, in their errors, less what chance would add."""
    rows, pixels = np.nonzero(used)
    width = np.maximum(CELL, 2 * lines.step)
    cells = rows * 2**20 + np.floor(speed[rows, pixels] / width[rows]).astype(int)
    starts = np.flatnonzero(np.diff(cells, prepend=-(2**20)))
    sums = np.add.reduceat(residuals[rows, pixels] / error[rows, pixels], starts)
    squares = np.bincount(rows[starts], sums**2 / np.diff(starts, append=cells.size), len(used))
    freedom = np.maximum(np.bincount(rows[starts], minlength=len(used)) - 1, 1)
    gain = lines.noise.variance_gain((width / lines.step)[:, None])[:, 0]
    excess = squares / gain / freedom - np.sqrt(0.5 / freedom)
    return np.asarray(np.sqrt(np.clip(excess, 1, ROUGHEST**2)))


def _clipped_mean(flux: Array, error: Array, wanted: Array, noise: Noise) -> _Mean:
    """The mean of the `wanted` pixels, without absorption lines and other emission."""
    usual = median(error, wanted)
    deviation = abs(flux - median(flux, wanted)[:, None].astype(np.float32))
    spread = 4.5 * median(deviation, wanted)[:, None].astype(np.float32)
    used = wanted & (deviation <= np.maximum(spread, 3 * error))
    weights = steady_weights(error, ORDINARY * usual[:, None]) * used
    total = weights.sum(axis=1, dtype=float)
    terms = weights * np.where(used, error, 0)
    level = np.einsum("nm,nm->n", weights, flux) / total
    return _Mean(level, error_of_sum(terms, noise) / total, used)
