"""One line in several spectra of a galaxy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lyakit._support.constants import LYA
from lyakit._support.errors import LyakitError, NoLineError
from lyakit.finding.finder import find_lines
from lyakit.finding.line_list import features
from lyakit.finding.members import Member, different_redshifts, joined, masks_for, naming
from lyakit.finding.windows import Galaxies, LineWindows
from lyakit.remarks import flags_of
from lyakit.spectra.masking import Ranges
from lyakit.spectra.pixels import velocity

WIDEST = 1000.0
"""km/s that the two peaks of one line can lie apart."""
DARK = 0.15
"""A spectrum with under this share of its line's height at another's peak has another line."""


def find_joint_line(
    members: Sequence[Member], z: float, mask: Ranges = (), forced: bool = False, **options: Any
) -> Galaxies:
    """The window in each spectrum of one galaxy.

    A spectrum that covers the line counts even if it does not show it. `z` is a rough redshift, or
    NaN, and the rest is as for `find_lines`.
    """
    masks = masks_for(members, mask)

    def search(at: int, z: float, forced: bool = False) -> LineWindows | NoLineError:
        spectra, origin = members[at].spectra, members[at].origin
        found = find_lines(spectra, np.array([z]), origin, masks[at], forced=forced, **options)
        for error in found.failures.values():
            if isinstance(error, NoLineError):
                return error
            if np.isnan(z):  # Several lines, among which another spectrum may choose.
                return NoLineError(str(error))
            with naming(members[at], members):
                raise error
        return found.windows[0]

    outcomes = [search(at, z, forced) for at in range(len(members))]
    found = {at: line for at, line in enumerate(outcomes) if isinstance(line, LineWindows)}
    if not found:
        assert isinstance(outcomes[0], LyakitError)
        with naming(members[0], members):
            raise outcomes[0]
    first = min(found, key=lambda at: _demerit(found[at]))
    windows, z_line = {first: found[first]}, float(found[first].z[0])
    for at in (at for at in range(len(members)) if at != first):
        near, shown = search(at, z_line, forced=True), found.get(at)
        if not isinstance(near, LineWindows) or near.is_faint[0]:
            if shown is None and isinstance(anywhere := search(at, np.nan), LineWindows):
                shown = anywhere
        else:
            shown = near
        if shown and _is_another(shown, found[first]):
            raise different_redshifts(
                f"{members[first].name} has its line at z = {z_line:.4f}, but {members[at].name} "
                f"at {shown.z[0]:.4f}"
            )
        if isinstance(near, LineWindows):
            windows[at] = near
    return joined(windows, members)


def _demerit(line: LineWindows) -> tuple[bool, bool, int, float]:
    """Least for a secure and whole line, then for the best resolution, then for the most signal."""
    is_cut = "gap_in_line" in flags_of(line.remarks[0])
    return bool(line.is_faint[0]), is_cut, round(np.log(line.element[0])), -line.snr[0]


def _is_another(line: LineWindows, main: LineWindows) -> bool:
    """Whether a spectrum's `line` line cannot come from the galaxy of the `main` one."""
    if line.is_faint[0] or main.is_faint[0] or "doubtful_line" in flags_of(line.remarks[0]):
        return False
    peak, element = LYA * (1 + line.z[0]), max(line.element[0], main.element[0])
    apart = abs(velocity(peak, LYA * (1 + main.z[0])))
    if apart > WIDEST + element:
        listed = features().rest[features().ew > 0] * (1 + main.z[0])
        return bool(abs(velocity(peak, listed)).min() > WIDEST + element)
    return bool(apart > element) and _is_dark(line, main) and _is_dark(main, line)


def _is_dark(line: LineWindows, other: LineWindows) -> bool:
    """Whether a spectrum surely lacks the line where the `other` has its peak."""
    core = max(line.half_width[0] * line.step[0], line.element[0]) / 2
    continuum = (line.flux * line.flank_weights).sum()
    heights = []
    for z in (line.z[0], other.z[0]):
        near = line.good & (abs(velocity(line.wavelength, LYA * (1 + z))) <= core)
        if not near.any():
            return False
        error = np.hypot.reduce(line.error[near]) / near.sum()
        heights.append((line.flux[near].mean() - continuum, error))
    return bool(heights[1][0] + 2 * heights[1][1] < DARK * heights[0][0])
