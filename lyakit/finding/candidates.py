"""The lines of a whole spectrum: to choose from when no redshift is given, and to check one by."""

from collections.abc import Callable, Iterator

import numpy as np

from lyakit._support.arrays import Array, groups_of, median
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError, NoLineError
from lyakit.finding.search import SECURE, Lines, LineSearch
from lyakit.remarks import Remark
from lyakit.spectra import artefacts
from lyakit.spectra.grids import Gridded

BLIND_DETECTION, CLEAR_LEAD = 7.0, 2.0
"""A clear line has this signal-to-noise, and this many times that of the next."""
MOST_TRIED = 6
STEPS_AN_OCTAVE = 3
DOUBTED, REFUSED = 0.5, 0.01
"""Below these values of `p_lya`, a line or a break is flagged, and is refused."""


class NoEmissionError(NoLineError):
    """The spectrum may well cover Lyα, but shows no emission there."""


class NotLyaError(NoLineError):
    """The line or the break is surely another one, of a galaxy at the redshift `z`, or NaN."""

    z = np.nan


class DoubtedError(NoLineError):
    """The line could be fitted, but is probably not Lyα."""


def refusal_or_flag(doubt: Remark, refuses: bool) -> list[Remark]:
    """The flag `not_lya`. If it is a clear case, and the caller `refuses` those, it is raised."""
    if refuses and doubt.values["p_lya"] < REFUSED:
        error = NotLyaError(f"{doubt.text} If you are sure that it is, give --no-other-lines.")
        error.z = doubt.values["z"]
        raise error
    return [doubt]


def not_covered(wavelength: Array, expected: float) -> NoLineError:
    """For a spectrum whose good pixels, at these Å, all lie far from the `expected` Å of Lyα."""
    first, last = wavelength[[0, -1]]
    where = "in a gap of" if first < expected < last else "outside"
    in_nm = first < expected / 10 < last
    remedy = "If these are nm, say so with --unit nm." if in_nm else "Check the redshift."
    return NoLineError(
        f"At z = {expected / LYA - 1:g} Lyα is at {expected:.1f} Å, {where} the spectrum's "
        f"range of {first:.1f} to {last:.1f} Å. {remedy}"
    )


def by_pixel_size(steps: Array) -> Iterator[tuple[Array, float]]:
    """Groups of rows whose pixels span about the same km/s, and that span.

    It is rounded, so that a spectrum is searched alike whichever others it comes with.
    """
    kinds = np.rint(STEPS_AN_OCTAVE * np.log2(steps))
    for rows in groups_of(kinds.tolist()):
        yield rows, float(2 ** (kinds[rows[0]] / STEPS_AN_OCTAVE))


def whole_searches(spectra: Gridded, airglow: Array) -> Iterator[tuple[Array, LineSearch]]:
    """Groups of rows, each with its search. `airglow` marks the pixels that it took."""
    sparse = slice(None, None, spectra.flux.shape[1] // 32 + 1)
    ratios = spectra.wavelength[:, 1:][:, sparse] / spectra.wavelength[:, :-1][:, sparse]
    for rows, step in by_pixel_size(SPEED_OF_LIGHT * median(ratios - 1)):
        group = spectra.select(rows)
        search = LineSearch(group, step, artefacts.spikes(group)[1])
        lines = search.lines
        lines.snr[artefacts.borders_airglow(lines.peak, lines.reach, airglow[rows])] = 0
        yield rows, search


def clear_line(
    lines: Lines, bluest: float, refusal: Callable[[float], LyakitError | None]
) -> float:
    """The redshift of the one of a spectrum's `lines` that stands out as Lyα; or an error that
    lists the candidates. `refusal` says why a redshift could not be fitted, if it could not."""
    lines = lines.select(lines.snr >= SECURE)
    at_rest = " For a rest-frame spectrum, give --z 0." if bluest < 1230 else ""
    # A ripple on a bright continuum can be significant, but it is no rival to a real line.
    is_bright = lines.exceeds_twice_continuum
    needed = np.max(CLEAR_LEAD * lines.snr[1:], where=is_bright[1:], initial=BLIND_DETECTION)
    if lines.snr.size and isinstance(error := refusal(lines.z[0]), NotLyaError):
        # The strongest line then gives the galaxy's redshift, at which Lyα may show too.
        if np.isnan(error.z) or refusal(error.z):
            raise error
        return error.z
    if is_bright[:1].any() and lines.snr[0] >= needed:
        return float(lines.z[0])
    tried = {
        f"z = {z:.4f} ({wavelength:.1f} Å, S/N {snr:.0f})": refusal(z)
        for z, wavelength, snr in zip(
            lines.z[:MOST_TRIED], lines.wavelength, lines.snr, strict=False
        )
    }
    listed = [text for text, error in tried.items() if not error]
    listed = listed or [text for text, error in tried.items() if isinstance(error, DoubtedError)]
    if not listed:
        raise NoEmissionError(f"The spectrum shows no emission line.{at_rest}")
    doubt = "No single line stands out" if listed[1:] else "No line is surely Lyα"
    raise LyakitError(
        f"{doubt}. Choose with --z among the candidates: {'; '.join(listed)}.{at_rest}"
    )
