"""How well a line's profile suits Lyα, a single nebular line, or each doublet.

Each kind has a family of templates, in cells of velocity from the line's peak. Their amplitudes are
solved for, so that the likelihoods of many lines are two matrix products.
"""

from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array, groups_of
from lyakit._support.constants import FWHM_PER_SIGMA

CELL = 60.0
EDGES = CELL * (np.arange(-20, 22) - 0.5)
"""The edges of the cells, in km/s from the peak."""
NEBULAR_FWHM = {60.0: 0.3, 130.0: 0.35, 220.0: 0.25, 380.0: 0.1}
LYA_FWHM = {100.0: 0.2, 200.0: 0.35, 350.0: 0.3, 600.0: 0.15}
"""Widths in km/s, with their probabilities."""
SKEWS = {1.0: 0.15, 2.0: 0.45, 4.0: 0.4}
"""Lyα's red side is so many times as wide as its blue side."""
BLUE_PEAKS = {
    (0.0, 0.0): 0.6,
    (-220.0, 0.25): 0.02,
    (-220.0, 0.7): 0.002,
    **dict.fromkeys(product((-330.0, -480.0, -680.0, -900.0), (0.25,)), 0.07),
    **dict.fromkeys(product((-330.0, -480.0, -680.0, 330.0, 560.0), (0.7,)), 0.02),
}
"""The km/s and the relative height of its second peak, which is seldom the red one."""
RATIOS = {0.75: 0.25, 1.0: 0.5, 1.4: 0.25}
"""A doublet's ratio over its listed one, which depends on the density."""
SHIFTS = np.linspace(-1.5, 1.5, 7)
"""The offsets of a template from the brightest pixel, in units of the narrowest visible line."""
MISFIT = 0.07
"""The share of a line's amplitude by which the best template may miss it."""


class Partner(NamedTuple):
    """The other line of a doublet: its km/s from this one, and its relative flux."""

    speed: float
    ratio: float


def shape_evidence(
    signal: Array, weight: Array, blur: Array, partners: tuple[Partner, ...]
) -> Array:
    """The log likelihood, (n, 1 + kinds), of Lyα and then of a line with each of the `partners`.

    Args:
        signal, weight: (n, cells) the sums of flux over variance, and of one over variance.
        blur: (n,) the σ in km/s by which the instrument and its pixels widen a line.
    """
    found = np.empty((len(signal), 1 + len(partners)))
    steps = np.rint(3 * np.log2(np.hypot(blur, CELL / 2))).astype(int)
    for rows in groups_of(steps.tolist()):
        shapes, squares, families = _templates(int(steps[rows[0]]), partners)
        overlap = signal[rows].astype(np.float32) @ shapes
        norm = weight[rows].astype(np.float32) @ squares
        gain = np.maximum(overlap, 0) ** 2 / np.maximum(norm, 1e-20)
        best = gain.max(axis=1, keepdims=True)
        likelihood = np.exp(np.maximum((gain - best) / (2 + 2 * MISFIT**2 * best), -50))
        found[rows] = np.log(likelihood @ families)
    return found


@lru_cache(maxsize=32)
def _templates(step: int, partners: tuple[Partner, ...]) -> tuple[Array, Array, Array]:
    """For a blur of 2^(`step` / 3) km/s: the T templates and their squares, (cells, T), and each
    one's probability within each family, (T, families)."""
    blur, table = 2 ** (step / 3), _table(partners)
    family, probability, fwhm, skew, speed, ratio = np.repeat(table, SHIFTS.size, axis=0).T
    middles = (EDGES[1:, None] + EDGES[:-1, None]) / 2
    offset = middles - np.tile(SHIFTS, len(table)) * np.hypot(blur, fwhm / FWHM_PER_SIGMA / 2)

    def peak(offset: Array, skew: Array) -> Array:
        sigma = 2 * fwhm / FWHM_PER_SIGMA * np.where(offset > 0, skew, 1) / (1 + skew)
        return np.asarray(np.exp(-np.minimum((offset / np.hypot(sigma, blur)) ** 2 / 2, 20)))

    # The tails of Lyα's two peaks point away from each other.
    outwards = np.where(speed > 0, 1 / skew, skew)
    shapes = peak(offset, outwards) + ratio * peak(offset - speed, 1 / outwards)
    families = (
        (family[:, None] == np.arange(1 + len(partners))) * probability[:, None] / SHIFTS.size
    )
    return shapes.astype(np.float32), (shapes**2).astype(np.float32), families.astype(np.float32)


@cache
def _table(partners: tuple[Partner, ...]) -> Array:
    """A row for each template: its family, probability, FWHM, skew, and second peak."""
    rows = [
        (0, LYA_FWHM[fwhm] * SKEWS[skew] * BLUE_PEAKS[second], fwhm, skew, *second)
        for fwhm, skew, second in product(LYA_FWHM, SKEWS, BLUE_PEAKS)
    ]
    for family, partner in enumerate(partners, 1):
        ratios = RATIOS if partner.ratio else {1.0: 1.0}
        rows += [
            (family, NEBULAR_FWHM[fwhm] * ratios[by], fwhm, 1, partner.speed, by * partner.ratio)
            for fwhm, by in product(NEBULAR_FWHM, ratios)
        ]
    return np.array(rows)
