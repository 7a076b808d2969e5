"""The floor of the absorption trough that a line may lie in."""

from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array, pick, running_total
from lyakit.finding.windows import LineWindows
from lyakit.measuring.continuum_level import ContinuumLevel

BOX, BOXES = 450.0, 4
"""The floor is sought in so many boxes of so many km/s on each side, which overlap by half.
A box is wider than an absorption line."""
BLUE_START, RED_START = 650.0, 300.0
"""The km/s from the peak at which the boxes begin. A blue peak may lie closer in."""
UNEVEN = 0.1
"""A continuum is never flatter than this share of its level."""
DARKER = 3.0
"""A floor lies below an uneven continuum by so many standard deviations."""


class Floor(NamedTuple):
    """What n lines stand on. Each attribute is (n,), and flux densities are in the data's unit.

    Attributes:
        in_trough: whether the spectrum is darker than the continuum on both sides of the line.
        red, blue, red_error, blue_error: the level under each side of the line. Outside a trough
            these are the continuum's.
        first, last: the km/s from the peak between which the line may lie.
    """

    in_trough: Array
    red: Array
    blue: Array
    red_error: Array
    blue_error: Array
    first: Array
    last: Array


class _Side(NamedTuple):
    """The darkest level on one side of each line, its error, and the km/s at which it ends. The
    floor may `drop` by so much more towards the line."""

    level: Array
    error: Array
    end: Array
    drop: Array


def floor_of(
    lines: LineWindows, continuum: ContinuumLevel, weights: Array, peak: Array | float
) -> Floor:
    """`weights`, (n, m), are those of the pixels. `peak` is the km/s from each window's own peak at
    which the line is expected."""
    level, end = continuum.level, continuum.line_end
    flat = Floor(
        np.zeros(len(lines), bool),
        level,
        continuum.blue,
        continuum.error,
        continuum.blue_error,
        -end,
        end,
    )
    variance = (weights * np.where(lines.good, lines.error, 0)) ** 2
    totals = [running_total(x.astype(float)) for x in (weights, weights * lines.flux, variance)]
    blue, red = (_darkest(lines, continuum, totals, peak, x) for x in (-BLUE_START, RED_START))
    # Behind the IGM the blue side is dark whatever the galaxy does. So the red side must give the
    # evidence of both, and each side keeps its own level.
    is_red = continuum.is_red
    highest = (1 - UNEVEN) * level
    in_trough = (level > 0) & ~lines.is_coarse
    in_trough &= blue.level + DARKER * np.where(is_red, 0, blue.error) < highest
    in_trough &= red.level + DARKER * np.where(is_red, np.sqrt(2), 1) * red.error < highest
    blue, red = (
        side._replace(
            level=np.maximum(side.level - 2 * side.drop / 3, 0),
            error=np.hypot(side.error, side.drop / 3),
        )
        for side in (blue, red)
    )
    # The floor under the line lies somewhere between those on its two sides.
    between = (blue.level + red.level) / 2
    error = np.hypot(np.hypot(blue.error, red.error) / 2, (blue.level - red.level) / np.sqrt(12))
    sunk = Floor(
        in_trough,
        np.where(is_red, red.level, between),
        np.where(is_red, np.minimum(blue.level, red.level), between),
        np.where(is_red, red.error, error),
        blue.error,
        blue.end,
        red.end,
    )
    return Floor(*(np.where(in_trough, *pair) for pair in zip(sunk, flat, strict=True)))


def _darkest(
    lines: LineWindows,
    continuum: ContinuumLevel,
    totals: list[Array],
    peak: Array | float,
    start: float,
) -> _Side:
    """`totals` are the running sums of the weights, of the weighted flux and of its variance. The
    sign of `start` says which side."""
    size = np.rint(np.maximum(BOX, lines.element) / lines.step)[:, None]
    nearest = np.maximum(abs(start), lines.element) / lines.step
    offsets = np.sign(start) * (nearest[:, None] + size * (np.arange(BOXES) + 1) / 2)
    offsets += (peak / lines.step)[:, None]
    first = np.rint(lines.peak[:, None] + offsets - (size - 1) / 2).astype(int)
    count, flux, variance = (pick(x, first + size.astype(int)) - pick(x, first) for x in totals)
    speed = offsets * lines.step[:, None]
    is_usable = (count > size / 2) & (abs(speed) <= continuum.line_end[:, None])
    count, gain = np.maximum(count, 1e-6), lines.noise.variance_gain(size)
    mean = np.where(is_usable, flux / count, np.inf)
    error = np.sqrt(gain * np.maximum(variance, 0)) / count
    # The lowest box alone would be biased by its noise, so all that are about as low count.
    margin = np.hypot(2 * error, UNEVEN * continuum.level[:, None])
    is_dark = is_usable & (mean <= mean.min(axis=1, keepdims=True) + margin)
    number = np.maximum(is_dark.sum(axis=1), 1)
    level = np.where(is_dark.any(axis=1), mean.sum(axis=1, where=is_dark) / number, continuum.level)
    independent = (number + 1) / 2
    error = error.sum(axis=1, where=is_dark) / number / np.sqrt(independent)
    # With no line to show where Lyα is, a dip may be no more than the spectrum's roughness.
    error *= np.where(lines.is_forced, continuum.roughness, 1)
    # If the very next box is brighter, this one is on the wall, and the floor is lower still.
    on_wall = is_dark[:, 0] & is_usable[:, 1] & ~is_dark[:, 1:].any(axis=1)
    drop = np.where(on_wall, np.maximum(level, 0), 0)
    last = BOXES - 1 - is_dark[:, ::-1].argmax(axis=1)
    return _Side(level, error, pick(speed, last), drop)
