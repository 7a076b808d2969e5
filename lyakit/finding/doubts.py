"""Reasons to doubt that a line is real and whole. Each becomes a flag."""

import numpy as np

from lyakit._support.arrays import Array, pick
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit.finding.guesses import SURROUNDINGS
from lyakit.finding.search import SECURE, Lines, LineSearch
from lyakit.remarks import Remarks, add_remark
from lyakit.spectra.grids import Gridded
from lyakit.spectra.pixels import velocity

LEAST_PROMINENCE = 3.5
SECURE_IN_TROUGH = 6.0
"""A trough's floor is uneven, so a line there needs more signal-to-noise."""
BROAD = 1500.0
"""km/s of full width at half maximum."""
CORE, MOST_MISSING = 600.0, 0.2
"""Of the km/s this near the peak, no more than this share should be missing."""
OUTSHONE = 2.0
"""A line nearby with so many times the signal-to-noise suggests a wrong guess."""


def add_doubts(
    near: Gridded,
    search: LineSearch,
    rows: Array,
    lines: Lines,
    prominence: Array,
    remarks: Remarks,
) -> None:
    """Add any flags to the `remarks` of each of the `lines`.

    `near` holds the pixels around each line, and `rows` is where each was in the `search`.
    """
    step = (pick(near.wavelength, lines.peak + 1) - pick(near.wavelength, lines.peak - 1)) / 2
    step, blur = (
        SPEED_OF_LIGHT * width / lines.wavelength
        for width in (step, np.fmax(pick(near.fwhm, lines.peak), 0))
    )
    # Correlated noise has few independent samples, so its size is itself uncertain.
    noise = search.noise_at(rows, lines)
    samples = (noise.pixels + 1) / noise.variance_gain(np.array([40]))[:, 0]
    is_marginal = lines.snr < SECURE * (1 + 2 * (noise.correlation > 0) / np.sqrt(samples))
    is_marginal |= lines.in_trough & (lines.snr < SECURE_IN_TROUGH)
    is_doubtful = (prominence < LEAST_PROMINENCE) | is_marginal
    add_remark(remarks, is_doubtful, "doubtful_line.bump", prominence=prominence)

    left, top, right = (search.excess[rows, x] for x in _beside(lines.peak, near.flux.shape[1]))
    is_single = (lines.reach == 0) & (left + right < 0.1 * top)
    add_remark(remarks, is_single, "single_pixel")
    width = search.full_width(rows, lines) * step
    is_broad = (width > np.hypot(BROAD, 2 * np.maximum(blur, step))) & ~is_single
    add_remark(remarks, is_broad, "broad_line", width=width)

    reach = np.maximum(CORE, 2 * lines.reach * step)
    pixels = np.rint(reach / step)[:, None]
    places = lines.peak[:, None] + np.rint(pixels * np.linspace(-1, 1, 61)).astype(int)
    is_there = (places >= 0) & (places < near.flux.shape[1]) & (pick(near.error, places) < np.inf)
    missing = 1 - is_there.mean(axis=1)
    add_remark(remarks, missing > MOST_MISSING, "gap_in_line", reach=reach, missing=missing)

    # The continuum between two troughs can be significant, but it is no emission line.
    others = search.lines.select(rows)
    is_rival = (others.snr > OUTSHONE * lines.snr[:, None]) & others.is_emission
    is_rival &= abs(velocity(others.wavelength, lines.wavelength[:, None])) < SURROUNDINGS
    add_remark(
        remarks, is_rival.any(axis=1), "stronger_line", z=pick(others.z, is_rival.argmax(axis=1))
    )


def _beside(peak: Array, pixels: int) -> list[Array]:
    return [abs(peak - 1), peak, pixels - 1 - abs(pixels - 2 - peak)]
