"""The pixels close to lines, with their noise drawn again many times."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array, groups_of, pick
from lyakit.measuring.observation import Observation

REDRAWS = 100
"""How many times each line's noise is drawn again."""
VALUES_AT_ONCE = 200_000
"""A group of lines holds about so many drawn values, which limits the memory used."""


class Redraws(NamedTuple):
    """Draws of the noise of k of the lines, each of which is cut to w pixels.

    Attributes:
        rows: (k,) which lines.
        pixels: (k, w) the numbers of their pixels, which may run past a window's ends.
        inside: (k, w) those that do not.
        noise: (k, 1 + REDRAWS, w) in the profiles' unit. The first is zero, for the data itself.
    """

    rows: Array
    pixels: Array
    inside: Array
    noise: Array

    def cut(self, array: Array) -> Array:
        """Cut an array of all lines, (n, m), to these pixels, (k, w). Beyond a window it is 0."""
        return np.asarray(pick(array[self.rows], self.pixels) * self.inside)


def redraws_of(observation: Observation, seeds: Sequence[int]) -> Iterator[Redraws]:
    """The redraws, in groups of like width. A line's depend on its own pixels and seed alone."""
    profiles, lines, flux = observation.profiles, observation.lines, observation.flux
    in_range = (lines.edges[:, 1:] > flux.low[:, None]) & (lines.edges[:, :-1] < flux.high[:, None])
    wanted = (profiles.near | in_range) & lines.inside
    first, counts = wanted.argmax(axis=1), wanted.sum(axis=1)
    correlations = lines.noise.at_lags()
    # Two more pixels go on each side, and widths are rounded up so that lines share a group.
    widths = 16 * np.ceil((counts + 4) / 16).astype(int)
    for group in groups_of(widths.tolist()):
        width = int(widths[group[0]])
        at_once = max(VALUES_AT_ONCE // (width * REDRAWS), 1)
        for rows in np.split(group, range(at_once, len(group), at_once)):
            pixels = first[rows, None] - 2 + np.arange(width)
            inside = (pixels >= 0) & (pixels < wanted.shape[1]) & pick(lines.inside[rows], pixels)
            shape = REDRAWS // 2, width + 1
            generators = (np.random.default_rng(seeds[row]) for row in rows)
            white = np.array([rng.standard_normal(shape, np.float32) for rng in generators])
            noise = _correlated(white[..., 1:], correlations[rows])
            noise *= pick(profiles.error[rows], pixels)[:, None]
            level = profiles.floor.red_error[rows] / profiles.unit[rows]
            noise += white[..., :1] * level[:, None, None].astype(np.float32)
            # Each draw and its opposite: half the cost, and no offset by chance.
            noise = np.concatenate([0 * noise[:, :1], noise, -noise], axis=1)
            yield Redraws(rows, pixels, inside, noise * inside[:, None])


def centred(values: Array) -> Array:
    """Samples, (k, REDRAWS), from the data's value and the redraws', (k, 1 + REDRAWS).

    They are the redraws' spread about the value. A line with too few finite ones has NaN.
    """
    is_finite = np.isfinite(values[:, 1:])
    counts = is_finite.sum(axis=1, keepdims=True)
    order = np.argsort(~is_finite, axis=1, kind="stable")
    draws = pick(values[:, 1:], pick(order, np.arange(REDRAWS) % np.maximum(counts, 1)))
    shift = values[:, :1] - np.median(draws, axis=1, keepdims=True)
    return np.where(2 * counts > REDRAWS, draws + shift, np.nan)


def _correlated(white: Array, correlations: Array) -> Array:
    """`white`, (k, draws, w), given each row's `correlations` at lags of 1, 2, 3... pixels."""
    width, rows = white.shape[-1], np.flatnonzero(correlations[:, 0] > 0)
    lags = np.minimum(np.arange(width), width - np.arange(width))
    padded = np.pad(correlations[rows], ((0, 0), (1, width)))
    power = np.fft.rfft(padded[:, lags] + (lags == 0)).real
    amplitude = np.sqrt(np.maximum(power, 0)).astype(np.float32)[:, None]
    white[rows] = np.fft.irfft(np.fft.rfft(white[rows]) * amplitude, width)
    return white
