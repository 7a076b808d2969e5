"""From whole spectra and rough redshifts to the pixels around each one's Lyman-alpha line."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, groups_of, pick, runs
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError, NoLineError
from lyakit.model.parameters import REDSHIFT
from lyakit.spectra import artefacts
from lyakit.spectra.candidates import (
    NoEmissionError,
    all_lines,
    by_pixel_size,
    clear_line,
    not_covered,
)
from lyakit.spectra.cleaning import MIN_PIXELS
from lyakit.spectra.doubts import NOISE_ESTIMATED, doubts_about
from lyakit.spectra.grids import Gridded, on_grids
from lyakit.spectra.interlopers import check_identity
from lyakit.spectra.many import Spectra
from lyakit.spectra.masking import Ranges, airglow_in, checked_ranges, notes_on, without_ranges
from lyakit.spectra.members import Member
from lyakit.spectra.pixels import velocity
from lyakit.spectra.search import AT_GUESS, DETECTION, HALF_WIDTHS, SECURE, Lines, LineSearch
from lyakit.spectra.spectrum import notes_of
from lyakit.spectra.windows import HALF_WINDOW, SEARCH, LineWindows, Surroundings, bridged

SURROUNDINGS, SURROUNDING_PIXELS = 15_000.0, 200
"""The km/s, and the fewest pixels, either side of a guess that give the continuum and the noise."""
FAR_FROM_SYSTEMIC = 1000.0
"""km/s. Where a limit can be given, a weak line so far off is taken for a bump or for noise."""
RIPPLE = 1.25, 1.8
"""A bump with no more contrast to the continuum, and no more prominence, is no line."""
PIXELS_AT_ONCE = 100_000
"""Few enough to stay in the processor's cache."""


@dataclass
class Found:
    """Groups of lines, whose `index` says where each spectrum was; and why the others gave none."""

    windows: list[LineWindows] = field(default_factory=list)
    failures: dict[int, LyakitError] = field(default_factory=dict)


def find_line(
    spectrum: xr.Dataset,
    z: float | None,
    mask: Ranges = (),
    airglow: bool | None = None,
    **options: Any,
) -> LineWindows:
    """`find_lines` for one spectrum, which raises the reason if it shows none."""
    rows = Member.of(spectrum).spectra
    found = find_lines(rows, np.array([guess_for(spectrum, z)]), spectrum, mask, airglow, **options)
    for error in found.failures.values():
        raise error
    return found.windows[0]


def guess_for(spectrum: xr.Dataset, z: float | None) -> float:
    """`z` once checked, or else that of a velocity axis, or else NaN."""
    z = spectrum.attrs.get("z_of_axis") if z is None else z
    if np.ndim(z):  # type: ignore[arg-type]
        raise LyakitError("One spectrum takes one z.")
    return np.nan if z is None else float(REDSHIFT.check(z))


def find_lines(
    spectra: Spectra,
    z: Array,
    origin: xr.Dataset,
    mask: Ranges = (),
    airglow: bool | None = None,
    half_window: float = HALF_WINDOW,
    identify: bool = True,
    forced: bool = False,
    surroundings: float = 0.0,
) -> Found:
    """The line near each rough redshift `z` or, where that is NaN, the one clear line.

    Args:
        origin: what the spectra share. Its attributes say whether they are mocks, and hold notes.
        mask: (low, high) ranges to leave out, in observed vacuum Å.
        airglow: whether to mask geocoronal lines; by default in all but mocks and rest-frame
            spectra, which have `z` = 0 and show none.
        identify: whether to weigh what the rest of the spectrum says of each line; if not, none is
            flagged, or refused as something else.
        forced: whether a spectrum that covers its `z` but shows no line gets a window there.
        surroundings: the km/s either side of a guess to keep, if more than is usual.
    """
    finder = _Finder(origin, checked_ranges(mask), airglow, half_window, notes_of(origin), identify)
    finder.forces, finder.surroundings = forced, max(surroundings, SURROUNDINGS)
    for gridded in on_grids(spectra, "mock" in origin.attrs, finder.found.failures):
        gridded.noise_estimated[:] |= bool(origin.attrs.get("noise_estimated"))
        size = max(PIXELS_AT_ONCE // gridded.flux.shape[1], 1)
        for start in range(0, len(gridded.index), size):
            some = Gridded(*(x[start : start + size] for x in gridded))
            finder.add(some, z[some.index])
    return finder.found


@dataclass
class _Finder:
    origin: xr.Dataset
    mask: list[tuple[float, float]]
    airglow: bool | None
    half_window: float
    shared_notes: list[str]
    identifies: bool
    suggests: bool = True
    forces: bool = False
    surroundings: float = SURROUNDINGS
    found: Found = field(default_factory=Found)
    notes: dict[int, list[str]] = field(default_factory=dict)

    def add(self, given: Gridded, z: Array) -> None:
        spectra, glow = self._masked(given, z)
        z, blind = z.copy(), np.flatnonzero(np.isnan(z))
        for rows, lines in all_lines(spectra.select(blind), glow[blind]) if blind.size else ():
            for at, row in enumerate(blind[rows].tolist()):
                accepts = partial(self._accepts, given, row)
                try:
                    z[row] = clear_line(lines.select(at), spectra.wavelength[row, 0], accepts)
                except LyakitError as error:
                    self._fail(spectra, row, error)
                note = f"With no redshift given, took the one clear line, at z = {z[row]:.4f}."
                self._note(spectra, row, note)

        expected = LYA * (1 + z)
        centre = np.minimum((spectra.wavelength < expected[:, None]).sum(axis=1), glow.shape[1] - 1)
        step, element = _widths(spectra, centre)
        left = np.flatnonzero(
            [index not in self.found.failures for index in spectra.index.tolist()]
        )
        for group, typical in by_pixel_size(step[left]):
            rows = left[group]
            half = int(max(self.surroundings / typical, SURROUNDING_PIXELS))
            size = min(2 * half + 1, glow.shape[1])
            start = np.clip(centre[rows] - half, 0, glow.shape[1] - size)
            some = _Searched(
                given.select(rows),
                spectra.select(rows),
                spectra.select(rows).cut(start, size),
                glow[rows],
                runs(glow[rows], start, size),
                expected[rows],
                np.maximum(SEARCH, element[rows]),
            )
            self._search(some, typical, *artefacts.spikes(some.near))

    def _masked(self, spectra: Gridded, z: Array) -> tuple[Gridded, Array]:
        """Without the user's ranges and the airglow; and the pixels that the airglow took."""
        spectra, faults = without_ranges(spectra, self.mask)
        for row, fault in faults.items():
            self._fail(spectra, row, fault)
        glow = np.zeros(spectra.flux.shape, bool)
        for name, covered in airglow_in(
            spectra, z, self.airglow, "mock" in self.origin.attrs
        ).items():
            glow |= covered
            speed = velocity(spectra.wavelength, LYA * (1 + z[:, None]))
            is_near = ~(abs(speed) > SEARCH + HALF_WINDOW)
            for row in np.flatnonzero((covered & is_near).any(axis=1)).tolist():
                self._note(spectra, row, f"Masked {name}.")
        return spectra.without(glow), glow

    def _search(self, some: "_Searched", step: float, impossible: Array, alone: Array) -> None:
        search = LineSearch(some.near, step, impossible | alone)
        lines = search.lines
        lines.snr[artefacts.borders_airglow(lines.peak, lines.reach, some.near_glow)] = 0
        distance = abs(velocity(lines.wavelength, some.expected[:, None]))
        lines.snr[(lines.snr < DETECTION) & (distance > AT_GUESS)] = 0
        if self.forces:
            is_weak = (lines.snr < SECURE) | ~lines.doubles
            lines.snr[is_weak & (distance > np.maximum(FAR_FROM_SYSTEMIC, step))] = 0
        in_reach = distance <= some.reach[:, None]
        # A ripple on a bright continuum can be significant, but it is no rival to a real line.
        merit = lines.snr * in_reach * np.where(lines.doubles & (lines.snr >= SECURE), 1e6, 1)
        best = lines.select((np.arange(len(merit)), merit.argmax(axis=1)))
        prominence = search.prominence(np.arange(len(merit)), best)
        has_line = (merit.max(axis=1) > 0) & (
            (best.contrast > RIPPLE[0]) | (prominence > RIPPLE[1])
        )
        # One coarse pixel can hold a whole line, but a line that shows in several is a better bet.
        again = ~has_line & (alone & ~impossible).any(axis=1)
        if (rows := np.flatnonzero(again)).size:
            self._search(some.select(rows), step, impossible[rows], impossible[rows])
        missing = ~has_line & ~again
        if self.forces and missing.any():
            missing[self._force(some, search, np.flatnonzero(missing), impossible)] = False
        for row in np.flatnonzero(missing).tolist():
            others = lines.z[
                row, (lines.snr[row] >= SECURE) & lines.doubles[row] & ~lines.in_trough[row]
            ]
            self._fail(some.near, row, self._why_none(some, row, others))
        if not (rows := np.flatnonzero(has_line)).size:
            return

        some, line = some.select(rows), best.select(rows)
        pixels, spikes = np.arange(alone.shape[1]), impossible[rows]
        if alone.any():
            apart = (
                abs(pixels - line.peak[:, None]) > np.maximum(1e3 / step, 2 * line.reach)[:, None]
            )
            spikes = spikes | alone[rows] & apart
        for row in np.flatnonzero(spikes.any(axis=1)).tolist():
            wavelengths = some.near.wavelength[row, spikes[row]]
            self._note(some.near, row, artefacts.note_on_spikes(wavelengths))
        near = some.near.without(spikes)
        if self.identifies:
            warnings = self._identify(some, line, lines.select(rows))
            is_mock = "mock" in self.origin.attrs
            for at, flag, text in doubts_about(
                some.whole, near, search, rows, line, prominence[rows], is_mock
            ):
                warnings[at][flag] = text
        else:
            warnings = [{} for _ in rows]
        self.found.windows += self._windows(near, search, rows, line, warnings)

    def _force(self, some: "_Searched", search: LineSearch, rows: Array, spikes: Array) -> Array:
        """Add a window at each of these guesses that has good pixels in reach, and say which."""
        speed = abs(velocity(some.near.wavelength[rows], some.expected[rows, None]))
        is_covered = ((speed < some.reach[rows, None]) & (some.near.error[rows] < np.inf)).any(
            axis=1
        )
        rows, peak = rows[is_covered], speed[is_covered].argmin(axis=1)
        if rows.size:
            near, none = some.near.select(rows).without(spikes[rows]), np.zeros(len(rows), bool)
            line = Lines(peak, pick(near.wavelength, peak), 0.0 * none, 0 * none, none, none)
            warnings = [
                dict([NOISE_ESTIMATED] * guessed) for guessed in near.noise_estimated.tolist()
            ]
            self.found.windows += self._windows(near, search, rows, line, warnings)
        return rows

    def _identify(self, some: "_Searched", line: Lines, nearby: Lines) -> list[dict[str, str]]:
        """Each line's flags from the spectrum's other lines, which may also refuse it."""
        warnings: list[dict[str, str]] = [{} for _ in line.snr]
        is_whole = some.near.flux.shape == some.whole.flux.shape
        every = (
            [(np.arange(len(warnings)), nearby)] if is_whole else all_lines(some.whole, some.glow)
        )
        for rows, lines in every:
            for at in np.flatnonzero(
                (lines.snr >= SECURE).sum(axis=1) > (line.snr[rows] >= SECURE)
            ).tolist():
                row, accepts = rows[at], partial(self._accepts, some.given, rows[at])
                others = lines.select((at, lines.snr[at] >= SECURE))
                try:
                    warnings[row] = check_identity(line.select(row), others, accepts)
                except NoLineError as error:
                    self._fail(some.near, row, error)
        return warnings

    def _windows(
        self,
        near: Gridded,
        search: LineSearch,
        rows: Array,
        line: Lines,
        warnings: list[dict[str, str]],
    ) -> Iterator[LineWindows]:
        step, element = _widths(near, line.peak)
        half_width = np.maximum(line.reach, HALF_WIDTHS[0] / step)
        reach = np.maximum(self.half_window, 5 * half_width * step)
        reach *= np.maximum(1, 4 * element / HALF_WINDOW)
        inside = abs(velocity(near.wavelength, line.wavelength[:, None])) <= reach[:, None]
        good = inside & (near.error < np.inf)
        for row in np.flatnonzero(good.sum(axis=1) < MIN_PIXELS).tolist():
            text = f"Too few good pixels lie around the line at {line.wavelength[row]:.1f} Å."
            self._fail(near, row, NoLineError(text))
        fwhm = pick(near.fwhm, line.peak)
        if np.isnan(fwhm).any():
            distance = abs(np.arange(inside.shape[1]) - line.peak[:, None])
            nearest = np.where(np.isnan(near.fwhm), np.inf, distance).argmin(axis=1)
            fwhm = np.where(pick(inside, nearest), pick(near.fwhm, nearest), np.nan)

        noise, error = search.noise_at(rows, line), search.error[rows]
        around = Surroundings(
            near.wavelength, near.flux, np.where(near.error < np.inf, error, np.inf)
        )
        masked = notes_on(self.mask)
        on_noises = noise.notes(near.noise_estimated)
        notes = [
            [*self.shared_notes, *masked, *self.notes.get(index, ()), on_noise]
            for index, on_noise in zip(near.index.tolist(), on_noises, strict=True)
        ]
        noiseless = near.noise_estimated & ("mock" in self.origin.attrs)
        counts = inside.sum(axis=1)
        # One broad line would otherwise pad all the others to its width.
        kinds = np.where([i in self.found.failures for i in near.index.tolist()], -1, reach // 4000)
        for at in (at for at in groups_of(kinds.tolist()) if kinds[at[0]] >= 0):
            size = int(counts[at].max())
            start = np.minimum(inside[at].argmax(axis=1), inside.shape[1] - size)
            wavelength, flux, measured, stated, within, usable = (
                runs(x[at], start, size)
                for x in (near.wavelength, near.flux, error, near.error, inside, good)
            )
            yield LineWindows(
                wavelength,
                bridged(flux, usable),
                np.where(usable, measured, np.inf),
                np.where(usable, stated, np.inf),
                within,
                line.peak[at] - start,
                half_width=half_width[at],
                fwhm=fwhm[at],
                snr=line.snr[at],
                noiseless=noiseless[at],
                index=near.index[at],
                noise=noise.select(at),
                surroundings=around if len(at) == len(rows) else around.select(at),
                warnings=[warnings[row] for row in at],
                notes=[notes[row] for row in at],
                origin=self.origin,
            )

    def _why_none(self, some: "_Searched", row: int, others: Array) -> NoLineError:
        expected, reach = some.expected[row], some.reach[row]
        wavelength = some.given.wavelength[row, some.given.error[row] < np.inf]
        if abs(velocity(wavelength, expected)).min() > reach:
            return not_covered(wavelength, expected)
        notes = self.notes.get(int(some.near.index[row]), [])
        masked = " and ".join(name for name in artefacts.AIRGLOW if f"Masked {name}." in notes)
        hint = f", once {masked} is masked (--keep-airglow keeps it)" if masked else ""
        other = next((z for z in others[:3] if self._accepts(some.given, row, z)), None)
        remedy = "Check the redshift." if other is None else f"There is one at z = {other:.4f}."
        return NoEmissionError(
            f"There is no emission line within {reach:.0f} km/s of {expected:.1f} Å{hint}: nothing "
            f"reaches a signal-to-noise of {DETECTION}. {remedy}"
        )

    def _accepts(self, spectra: Gridded, row: int, z: float) -> bool:
        """Whether a user who took up the suggestion of this redshift would be given a line."""
        if not (self.suggests and self.identifies):
            return True
        trial = replace(self, suggests=False, forces=False, found=Found(), notes={})
        trial.add(spectra.select(np.array([row])), np.array([round(z, 4)]))
        return not trial.found.failures

    def _fail(self, spectra: Gridded, row: int, error: LyakitError) -> None:
        self.found.failures.setdefault(int(spectra.index[row]), error)

    def _note(self, spectra: Gridded, row: int, note: str) -> None:
        self.notes.setdefault(int(spectra.index[row]), []).append(note)


@dataclass(frozen=True)
class _Searched:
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

    def select(self, rows: Array) -> "_Searched":
        spectra = (x.select(rows) for x in (self.given, self.whole, self.near))
        arrays = (x[rows] for x in (self.glow, self.near_glow, self.expected, self.reach))
        return _Searched(*spectra, *arrays)  # type: ignore[arg-type]


def _widths(spectra: Gridded, pixel: Array) -> tuple[Array, Array]:
    """The km/s of a pixel, and of a resolution element, at one pixel of each spectrum."""
    places = np.clip(pixel, 3, spectra.flux.shape[1] - 4)[:, None] + np.arange(-3, 3)
    wavelength = pick(spectra.wavelength, places)
    step = np.sort(np.diff(wavelength))[:, 2]
    element = np.fmax(pick(spectra.fwhm, pixel), 2 * step)
    return SPEED_OF_LIGHT * step / wavelength[:, 3], SPEED_OF_LIGHT * element / wavelength[:, 3]
