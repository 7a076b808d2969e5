"""The stretch of a spectrum around a guess of its redshift, and which line there to take."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lyakit._support.arrays import Array, runs
from lyakit._support.constants import LYA
from lyakit.finding.candidates import by_pixel_size
from lyakit.finding.search import AT_GUESS, DETECTION, SECURE, Lines, LineSearch
from lyakit.finding.windows import SEARCH
from lyakit.spectra.artefacts import borders_airglow
from lyakit.spectra.grids import Gridded
from lyakit.spectra.pixels import velocity

SURROUNDINGS, SURROUNDING_PIXELS = 15_000.0, 200
"""The km/s, and the fewest pixels, either side of a guess that give the continuum and the noise."""
FAR_FROM_SYSTEMIC = 1000.0
"""km/s. Where a limit can be given, a weak line so far off is taken for a bump or for noise."""
RIPPLE = 1.25, 1.8
"""A bump with no more contrast to the continuum, and no more prominence, is no line."""


@dataclass(frozen=True)
class Guesses:
    """Spectra as `given`, as `whole` ones once masked, and the part `near` the `expected` Å.

    `glow` marks the pixels that airglow took, and `reach` is the km/s in which to seek the line.
    """

    given: Gridded
    whole: Gridded
    near: Gridded
    glow: Array
    near_glow: Array
    expected: Array
    reach: Array

    def select(self, rows: Array) -> "Guesses":
        spectra = (x.select(rows) for x in (self.given, self.whole, self.near))
        arrays = (x[rows] for x in (self.glow, self.near_glow, self.expected, self.reach))
        return Guesses(*spectra, *arrays)  # type: ignore[arg-type]


def around_guesses(
    given: Gridded, masked: Gridded, glow: Array, z: Array, usable: Array, surroundings: float
) -> Iterator[tuple[Guesses, float]]:
    """The `usable` rows in groups of like pixels, each with the km/s that those span.

    `surroundings` is the km/s either side of a guess `z` to keep, if more than is usual.
    """
    expected, pixels = LYA * (1 + z), glow.shape[1]
    centre = np.minimum((masked.wavelength < expected[:, None]).sum(axis=1), pixels - 1)
    step, element = masked.widths_at(centre)
    for group, typical in by_pixel_size(step[usable]):
        rows = usable[group]
        half = int(max(max(surroundings, SURROUNDINGS) / typical, SURROUNDING_PIXELS))
        size = min(2 * half + 1, pixels)
        start, whole = np.clip(centre[rows] - half, 0, pixels - size), masked.select(rows)
        guesses = Guesses(
            given.select(rows),
            whole,
            whole.cut(start, size),
            glow[rows],
            runs(glow[rows], start, size),
            expected[rows],
            np.maximum(SEARCH, element[rows]),
        )
        yield guesses, typical


def best_lines(guesses: Guesses, search: LineSearch, forced: bool) -> tuple[Lines, Array, Array]:
    """The best line in reach of each guess, its prominence, and whether it is a line at all.

    Those of the `search` that are ruled out lose their `snr`. More are if a window can be `forced`.
    """
    lines = search.lines
    lines.snr[borders_airglow(lines.peak, lines.reach, guesses.near_glow)] = 0
    distance = abs(velocity(lines.wavelength, guesses.expected[:, None]))
    lines.snr[(lines.snr < DETECTION) & (distance > AT_GUESS)] = 0
    if forced:
        is_weak = (lines.snr < SECURE) | ~lines.is_emission
        lines.snr[is_weak & (distance > np.maximum(FAR_FROM_SYSTEMIC, search.step))] = 0
    in_reach = distance <= guesses.reach[:, None]
    # A ripple on a bright continuum can be significant, but it is no rival to a real line.
    is_clear = lines.exceeds_twice_continuum & (lines.snr >= SECURE)
    merit = lines.snr * in_reach * np.where(is_clear, 1e6, 1)
    best = lines.select((np.arange(len(merit)), merit.argmax(axis=1)))
    prominence = search.prominence(np.arange(len(merit)), best)
    stands_out = (best.contrast > RIPPLE[0]) | (prominence > RIPPLE[1])
    return best, prominence, (merit.max(axis=1) > 0) & stands_out


def forced_lines(guesses: Guesses, rows: Array) -> tuple[Array, Lines]:
    """Those of the `rows` that have good pixels in reach, and a line of no signal at each guess."""
    speed = abs(velocity(guesses.near.wavelength[rows], guesses.expected[rows, None]))
    in_reach = (speed < guesses.reach[rows, None]) & (guesses.near.error[rows] < np.inf)
    is_covered = in_reach.any(axis=1)
    rows, peak = rows[is_covered], speed[is_covered].argmin(axis=1)
    wavelength, none = guesses.near.wavelength[rows, peak], np.zeros(len(rows), bool)
    return rows, Lines(peak, wavelength, 0.0 * none, 0 * none, none, none)
