"""From the spectra of galaxies to their windows: around the line, or across the break."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.constants import KMS_PER_ANGSTROM, LYA
from lyakit._support.errors import LyakitError
from lyakit.finding.finder import find_lines
from lyakit.finding.joint import find_joint_line
from lyakit.finding.members import Member, flag_unused
from lyakit.finding.other_lines import other_lines_of
from lyakit.finding.whole import masked_lines
from lyakit.finding.windows import SEARCH, Galaxies, LineWindows
from lyakit.interfaces.window import Window

PAST_BREAK = 140_000.0
"""km/s. A coarse spectrum's continuum is measured so far from its line, at rest 1780 Å."""


@dataclass
class FoundGalaxies:
    """Groups of galaxies, whose `index` says where each was; and why the others gave no window."""

    groups: list[Galaxies] = field(default_factory=list)
    failures: dict[int, LyakitError] = field(default_factory=dict)


def around_lines(
    members: Sequence[Member],
    z: Array,
    window: Window | None = None,
    adds_lines: bool = False,
    **options: Any,
) -> FoundGalaxies:
    """The windows around the lines of n galaxies, at the rough redshifts `z` or NaN.

    Args:
        window: that of a geometry that sets one.
        adds_lines: whether to give the windows the redshift of their galaxy's `other_lines`.
        options: those of `find_lines`.
    """
    if window:
        reach = max(abs(end - LYA) for end in window.span) * KMS_PER_ANGSTROM
        options |= {"half_window": reach, "surroundings": reach + SEARCH}
    if any(member.is_coarse for member in members):
        options["surroundings"] = max(options.get("surroundings", 0), PAST_BREAK)
    if len(members) == 1:  # Thousands of single spectra are searched at once.
        lines = find_lines(members[0].spectra, z, members[0].origin, **options)
        found = FoundGalaxies([[windows] for windows in lines.windows], lines.failures)
        # Nothing was asked of the rest of a spectrum that shows no line.
        show_more = lines.show_more.union(*(x.index[x.is_forced].tolist() for x in lines.windows))
    else:
        found = one_by_one(members, lambda galaxy, row: find_joint_line(galaxy, z[row], **options))
        show_more = set(range(len(z)))
    for main, *_ in found.groups if adds_lines and "mock" not in members[0].origin.attrs else ():
        for row in np.flatnonzero(np.isin(main.index, list(show_more))).tolist():
            spectra = [member.select(main.index[[row]]) for member in members]
            main.other_lines[row] = other_lines_of(
                spectra, main[row], options["mask"], options["airglow"]
            )
    for galaxy in found.groups if members[1:] else ():
        flag_unused(galaxy, members)
    if window:
        found.groups = [[_masked(lines, window) for lines in group] for group in found.groups]
    return found


def one_by_one(
    members: Sequence[Member], find: Callable[[list[Member], int], Galaxies]
) -> FoundGalaxies:
    """Apply `find` to the spectra and the position of each galaxy."""
    found = FoundGalaxies()
    for row in range(len(members[0].spectra.flux)):
        try:
            galaxy = find([member.select([row]) for member in members], row)
        except LyakitError as error:
            found.failures[row] = error
        else:
            found.groups.append([replace(lines, index=np.array([row])) for lines in galaxy])
    return found


def _masked(lines: LineWindows, window: Window) -> LineWindows:
    """The windows without the other lines that a geometry asks to have masked."""
    pixels = lines.wavelength, lines.fwhm_by_pixel, lines.z[:, None]
    sharp = masked_lines(*pixels, window.lines_for(is_resolved=True))
    coarse = masked_lines(*pixels, window.lines_for(is_resolved=False))
    return lines.without(np.where(lines.is_coarse[:, None], coarse, sharp))
