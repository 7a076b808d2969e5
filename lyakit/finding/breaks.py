"""Where a galaxy's Lyα break or damped trough lies, for a geometry that needs no line."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import softmax

from lyakit._support.arrays import Array
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError, NoLineError
from lyakit.finding.candidates import DOUBTED, REFUSED, not_covered, refusal_or_flag
from lyakit.finding.evidence import Breaks
from lyakit.finding.finder import find_lines
from lyakit.finding.members import (
    Member,
    different_redshifts,
    flag_unused,
    joined,
    masks_for,
    naming,
)
from lyakit.finding.modes import NEGLIGIBLE, Mode, Redshifts, Search
from lyakit.finding.other_lines import trusted
from lyakit.finding.sharpness import with_sharpness
from lyakit.finding.slope import check_slope
from lyakit.finding.whole import WholeSpectrum
from lyakit.finding.windows import ANY_REDSHIFT, SEARCH, Galaxies, LineWindows, Surroundings
from lyakit.interfaces.window import Window
from lyakit.model.forward import PEAK_OFFSET
from lyakit.remarks import Remark, remark
from lyakit.spectra.masking import Ranges
from lyakit.spectra.pixels import velocity

REACH = 0.15
"""The break is sought this far from a guess in ln(1 + z). An absorber can move it by 0.11."""
RIVAL = 0.001
"""A redshift that is less probable than this is ruled out."""
SHOWS = 6.0
"""The gain in ln Z that counts as a detection: of any light at all, or of a line on a break."""
APART = 10.0
"""Two spectra cannot share a break if forcing them to loses this much ln Z."""
PEAK_OFFSETS = 1500.0, PEAK_OFFSET, -1000.0
"""km/s that an emission line peaks to the red of systemic: at most, usually, and at least."""
DOUBTS = ("doubtful_line", "single_pixel", "broad_line")


def find_break(
    members: Sequence[Member],
    z: float,
    window: Window,
    is_known: bool = False,
    mask: Ranges = (),
    airglow: bool | None = None,
    other_lines: bool = True,
) -> Galaxies:
    """The `window` of one galaxy, from one or more of its spectra.

    Args:
        z: a rough redshift, or NaN.
        is_known: whether it is exact, so that the window need not follow the data.
        mask, airglow, other_lines: as for `around_lines`.
    """
    spectra = []
    for member, ranges in zip(members, masks_for(members, mask), strict=True):
        with naming(member, members):
            spectra.append(WholeSpectrum(member, z, ranges, airglow))
            spectra[-1].check_resolution(z)
    search, remarks = Search([spectrum.everything for spectrum in spectra]), []
    if is_blind := bool(np.isnan(z)):
        found = search.redshifts(ANY_REDSHIFT)
        z = _clearest(found, spectra)
    covering = [spectrum for spectrum in spectra if spectrum.covers(z, window)]
    if not any(spectrum.reaches_line(z) for spectrum in covering):
        with naming(members[0], members):
            raise not_covered(spectra[0].wavelength, LYA * (1 + z))
    covering.sort(key=lambda spectrum: (not spectrum.reaches_line(z), spectrum.element(z)))
    # A sharp spectrum comes with a guess that is as good as a line's.
    is_sharp = all(spectrum.is_resolved(z) for spectrum in covering)
    reach = SEARCH / SPEED_OF_LIGHT if is_sharp and not is_blind else REACH
    if not is_blind:
        found = search.redshifts(np.expm1(np.log1p(z) + reach * np.array([-1, 1])), everywhere=True)
    remarks += _doubts(found, spectra, z, is_known, other_lines)
    traced = trusted(found, is_sharp and not is_blind) if other_lines else None
    traced = None if "mock" in members[0].origin.attrs else traced
    traced = with_sharpness(traced, [spectrum.everything for spectrum in spectra])

    place = _Place(covering, z, window, reach)
    if line := _line_in(covering, place.z if is_blind else z, is_known, airglow):
        place.follow(line)
        remarks += [flag for flag in line.remarks[0] if flag.name in DOUBTS]
    if traced:
        place.include(traced)
    if not (place.has_light or place.has_line or traced):
        if not is_known:
            raise NoLineError(
                f"The spectrum shows neither a continuum nor a line around Lyα at z = {z:g}, so it "
                "has no break. `lyakit measure` gives limits."
            )
        remarks.append(remark("no_continuum.dark", z=z))
    if is_blind:
        remarks.append(remark("blind.break", z=place.z, by="lines" if traced else "clearest break"))

    z = z if is_known else place.z
    shown = {
        "z_range": np.array([place.z_range]),
        "is_resolved": np.array([covering[0].is_resolved(z)]),
        "has_milky_way": np.array([any(whole.has_milky_way(z, window) for whole in covering)]),
        "p_lya": np.array([found.p_within]),
        "other_lines": np.array([traced]),
    }
    windows = {}
    for spectrum in covering:
        with naming(spectrum.member, members):
            cut = spectrum.cut(
                z, window, place.has_line, PEAK_OFFSETS[0] if is_known or traced else SEARCH
            )
            pixels = Surroundings(cut.wavelength, cut.flux, cut.error)
            cut.remarks[0].extend(check_slope(cut.origin, pixels, z, spectrum.is_resolved(z)))
        windows[spectra.index(spectrum)] = replace(cut, **shown)  # type: ignore[arg-type]
    galaxy = joined(windows, members)
    galaxy[0].remarks[0].extend(remarks)
    flag_unused(galaxy, members)
    return galaxy


def _clearest(found: Redshifts, spectra: Sequence[WholeSpectrum]) -> float:
    """The redshift of a galaxy that has no guess."""
    best, weights = found.modes[0], found.weights
    is_rival = np.array([abs(np.log((1 + mode.z) / (1 + best.z))) > REACH for mode in found.modes])
    shows_break = any(spectrum.reaches_line(best.z) for spectrum in spectra)
    if weights[is_rival].sum() > RIVAL or not (shows_break or best.traced):
        raise NoLineError("The spectrum shows no clear break or trough. Give a rough --z.")
    if not shows_break:
        refusal_or_flag(_not_lya(best, weights[is_rival].sum()), True)
    return best.z


def _doubts(
    found: Redshifts, spectra: Sequence[WholeSpectrum], z: float, is_known: bool, refuses: bool
) -> list[Remark]:
    """Flags a galaxy that seems to lie far from `z`, or refuses it if that is sure."""
    if not (other := found.elsewhere) or found.p_within > DOUBTED:
        return []
    # Without lines, a step in a sharp spectrum may be a fault of the instrument.
    refuses &= not is_known and bool(other.traced or not spectra[0].is_resolved(z))
    if not any(spectrum.reaches_line(other.z) for spectrum in spectra):
        return refusal_or_flag(_not_lya(other, found.p_within), refuses)
    tension = remark("z_tension.break", given=z, other=other.z)
    if refuses and found.p_within < REFUSED:
        raise LyakitError(tension.text)
    return [tension]


def _not_lya(other: Mode, p_lya: float) -> Remark:
    return remark(
        "not_lya.break", p_lya=p_lya, z=other.z, lines=other.named if other.traced else ""
    )


class _Place:
    """Where the break of these `spectra` lies, within `reach` in ln(1 + z) of `z`.

    Attributes:
        z, z_range: the likeliest redshift, and the range that is left to the fit.
    """

    def __init__(
        self, spectra: Sequence[WholeSpectrum], z: float, window: Window, reach: float
    ) -> None:
        element, coarsest = spectra[0].element(z), max(spectrum.element(z) for spectrum in spectra)
        count = min(int(reach * SPEED_OF_LIGHT / max(element / 5, 250)), 40)
        places = np.log1p(z) + np.linspace(-reach, reach, 2 * count + 1)
        found = [
            Breaks(spectrum.around(z, window, reach)).log_evidence(np.expm1(places))
            for spectrum in spectra
        ]
        plain, with_line = np.transpose(found, (1, 0, 2, 3))
        # A resolved line is left to the line finder.
        is_coarse = np.array([not spectrum.is_resolved(z) for spectrum in spectra])
        self.has_line = bool(
            with_line[is_coarse].sum(axis=0).max() > plain[is_coarse].sum(axis=0).max() + SHOWS
        )
        each: Array = np.asarray(
            np.where((self.has_line | ~is_coarse)[:, None, None], with_line, plain)
        )
        _check_alike(spectra, each, places, z)
        total = each.sum(axis=0)
        self.has_light = total.max() > SHOWS
        best = np.average(places, weights=softmax(total).sum(axis=1))
        allowed = places[total.max(axis=1) > total.max() - NEGLIGIBLE][[0, -1]]
        margin = max(SEARCH, coarsest / 2) / SPEED_OF_LIGHT
        if reach < REACH:
            is_placed = np.ptp(allowed) < margin and not any(whole.is_nearby for whole in spectra)
            best, allowed = best if is_placed else np.log1p(z), np.log1p([z, z])
        self.z, self.z_range = float(np.expm1(best)), np.expm1(allowed + margin * np.array([-1, 1]))

    def follow(self, line: LineWindows) -> None:
        """Take the place of a resolved `line`."""
        near = (1 + line.z[0]) * (1 - np.array(PEAK_OFFSETS) / SPEED_OF_LIGHT) - 1
        self.z, self.z_range, self.has_line = near[1], near[[0, 2]], True

    def include(self, traced: Mode) -> None:
        """Go where the other lines put the galaxy."""
        ends = [*self.z_range, *(traced.z + 5 * traced.error * np.array([-1, 1]))]
        self.z, self.z_range = traced.z, np.array([min(ends), max(ends)])


def _check_alike(spectra: Sequence[WholeSpectrum], each: Array, places: Array, z: float) -> None:
    """Refuses two spectra whose breaks are surely apart, by more than either one resolves."""
    for (spectrum, first), (other, second) in combinations(zip(spectra, each, strict=True), 2):
        if not (spectrum.reaches_line(z) and other.reaches_line(z)):
            continue
        loss = first.max() + second.max() - (first + second).max()
        place, other_place = (places[x.max(axis=1).argmax()] for x in (first, second))
        apart = abs(place - other_place) * SPEED_OF_LIGHT
        if loss > APART and apart > max(SEARCH, spectrum.element(z), other.element(z)):
            raise different_redshifts(
                f"{spectrum.member.name} has its break near z = {np.expm1(place):.2f}, but "
                f"{other.member.name} near {np.expm1(other_place):.2f}"
            )


def _line_in(
    spectra: Sequence[WholeSpectrum], z: float, is_known: bool, airglow: bool | None
) -> LineWindows | None:
    """The clearest resolved emission line that the line finder sees near `z`."""
    lines = []
    for spectrum in (spectrum for spectrum in spectra if spectrum.is_resolved(z)):
        pixels, origin, _ = spectrum.member
        lines += find_lines(pixels, np.array([z]), origin, spectrum.mask, airglow).windows
    if is_known:
        most, _, least = PEAK_OFFSETS
        lines = [line for line in lines if least < velocity(1 + line.z[0], 1 + z) < most]
    return max(lines, key=lambda line: line.snr[0], default=None)
