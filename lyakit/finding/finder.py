"""From whole spectra and rough redshifts to the pixels around each one's Lyman-alpha line."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.constants import LYA
from lyakit._support.errors import LyakitError, NoLineError
from lyakit.finding.candidates import (
    DOUBTED,
    DoubtedError,
    NoEmissionError,
    clear_line,
    not_covered,
    refusal_or_flag,
    whole_searches,
)
from lyakit.finding.cutting import cut_windows
from lyakit.finding.doubts import add_doubts
from lyakit.finding.guesses import Guesses, around_guesses, best_lines, forced_lines
from lyakit.finding.identity import Identifier
from lyakit.finding.members import Member
from lyakit.finding.notes import on_reading, on_spikes
from lyakit.finding.search import DETECTION, HALF_WIDTHS, SECURE, Lines, LineSearch
from lyakit.finding.windows import HALF_WINDOW, SEARCH, LineWindows
from lyakit.model.parameters import REDSHIFT
from lyakit.remarks import Remark, Remarks, add_remark, remark
from lyakit.spectra import artefacts
from lyakit.spectra.grids import Gridded, on_grids
from lyakit.spectra.many import Spectra
from lyakit.spectra.masking import Ranges, airglow_in, checked_ranges, without_ranges
from lyakit.spectra.pixels import velocity

PIXELS_AT_ONCE = 100_000
"""So many pixels are searched together, which is few enough for the processor's cache."""


@dataclass
class Found:
    """Groups of lines, whose `index` says where each spectrum was; why the others gave none; and
    which spectra seem to show lines other than Lyα."""

    windows: list[LineWindows] = field(default_factory=list)
    failures: dict[int, LyakitError] = field(default_factory=dict)
    show_more: set[int] = field(default_factory=set)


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
    return np.nan if z is None else REDSHIFT.one(z)


def find_lines(
    spectra: Spectra,
    z: Array,
    origin: xr.Dataset,
    mask: Ranges = (),
    airglow: bool | None = None,
    half_window: float = HALF_WINDOW,
    identify: bool = True,
    other_lines: bool = True,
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
        other_lines: whether a line that is surely another is refused, and not just flagged.
        forced: whether a spectrum that covers its `z` but shows no line gets a window there.
        surroundings: the km/s either side of a guess to keep, if more than is usual.
    """
    finder = _Finder(
        origin,
        checked_ranges(mask),
        airglow,
        half_window,
        identify,
        other_lines,
        forced,
        surroundings,
    )
    for gridded in on_grids(spectra, finder.is_mock, finder.found.failures):
        gridded.noise_estimated[:] |= bool(origin.attrs.get("noise_estimated"))
        size = max(PIXELS_AT_ONCE // gridded.flux.shape[1], 1)
        for start in range(0, len(gridded.index), size):
            block = Gridded(*(x[start : start + size] for x in gridded))
            finder.add(block, z[block.index])
    return finder.found


@dataclass
class _Finder:
    origin: xr.Dataset
    mask: list[tuple[float, float]]
    airglow: bool | None
    half_window: float
    identifies: bool
    refuses: bool
    forces: bool
    surroundings: float
    suggests: bool = True
    found: Found = field(default_factory=Found)
    notes: dict[int, list[Remark]] = field(default_factory=dict)

    @property
    def is_mock(self) -> bool:
        return "mock" in self.origin.attrs

    def add(self, given: Gridded, z: Array) -> None:
        spectra, glow = self._masked(given, z)
        z, blind = z.copy(), np.flatnonzero(np.isnan(z))
        for rows, search in (
            whole_searches(spectra.select(blind), glow[blind]) if blind.size else ()
        ):
            for at, row in enumerate(blind[rows].tolist()):
                lines, refusal = search.lines.select(at), partial(self._refusal, given, row)
                try:
                    z[row] = clear_line(lines, spectra.wavelength[row, 0], refusal)
                except LyakitError as error:
                    self._fail(spectra, row, error)
                self._note(spectra, row, remark("blind.line", z=z[row]))

        left = np.flatnonzero([i not in self.found.failures for i in spectra.index.tolist()])
        for guesses, step in around_guesses(given, spectra, glow, z, left, self.surroundings):
            self._search(guesses, step, *artefacts.spikes(guesses.near))

    def _masked(self, spectra: Gridded, z: Array) -> tuple[Gridded, Array]:
        """Without the user's ranges and the airglow; and the pixels that the airglow took."""
        spectra, faults = without_ranges(spectra, self.mask)
        for row, fault in faults.items():
            self._fail(spectra, row, fault)
        glow = np.zeros(spectra.flux.shape, bool)
        for name, covered in airglow_in(spectra, z, self.airglow, self.origin).items():
            glow |= covered
            speed = velocity(spectra.wavelength, LYA * (1 + z[:, None]))
            is_near = ~(abs(speed) > SEARCH + HALF_WINDOW)
            for row in np.flatnonzero((covered & is_near).any(axis=1)).tolist():
                self._note(spectra, row, remark("masked.airglow", line=name))
        return spectra.without(glow), glow

    def _search(self, guesses: Guesses, step: float, impossible: Array, alone: Array) -> None:
        search = LineSearch(guesses.near, step, impossible | alone)
        best, prominence, has_line = best_lines(guesses, search, self.forces)
        # One coarse pixel can hold a whole line, but a line that shows in several is a better bet.
        again = ~has_line & (alone & ~impossible).any(axis=1)
        if (rows := np.flatnonzero(again)).size:
            self._search(guesses.select(rows), step, impossible[rows], impossible[rows])
        missing = ~has_line & ~again
        if self.forces and missing.any():
            missing[self._force(guesses, search, np.flatnonzero(missing), impossible)] = False
        for row in np.flatnonzero(missing).tolist():
            self._fail(guesses.near, row, self._why_none(guesses, row, search.lines.select(row)))
        if not (rows := np.flatnonzero(has_line)).size:
            return

        guesses, line = guesses.select(rows), best.select(rows)
        pixels, spikes = np.arange(alone.shape[1]), impossible[rows]
        if alone.any():
            apart = (
                abs(pixels - line.peak[:, None]) > np.maximum(1e3 / step, 2 * line.reach)[:, None]
            )
            spikes = spikes | alone[rows] & apart
        for row in np.flatnonzero(spikes.any(axis=1)).tolist():
            wavelengths = guesses.near.wavelength[row, spikes[row]]
            self._note(guesses.near, row, *on_spikes(wavelengths))
        near = guesses.near.without(spikes)
        flags: Remarks = [[] for _ in rows]
        p_lya = np.full(rows.size, 1.0 if self.is_mock else np.nan)
        if self.identifies:
            add_doubts(near, search, rows, line, prominence[rows], flags)
        if self.identifies and not self.is_mock:
            p_lya = self._identify(guesses, search, rows, line, flags)
        self._cut(near, search, rows, line, p_lya, flags)

    def _force(self, guesses: Guesses, search: LineSearch, rows: Array, spikes: Array) -> Array:
        """Add a window at each of these guesses that has good pixels in reach, and say which."""
        rows, line = forced_lines(guesses, rows)
        if rows.size:
            near = guesses.near.select(rows).without(spikes[rows])
            self._cut(near, search, rows, line, np.full(rows.size, np.nan), [[] for _ in rows])
        return rows

    def _identify(
        self, guesses: Guesses, near: LineSearch, rows: Array, line: Lines, flags: Remarks
    ) -> Array:
        """Each line's `p_lya`, which may flag or refuse it. They are these `rows` of `near`."""
        p_lya, half_width = np.empty(rows.size), np.maximum(line.reach * near.step, HALF_WIDTHS[0])
        searches = [(np.arange(rows.size), near, rows)]
        if guesses.near.flux.shape != guesses.whole.flux.shape:
            searches = [
                (at, search, np.arange(at.size))
                for at, search in whole_searches(guesses.whole, guesses.glow)
            ]
        for at, search, within in searches:
            spectra, main = guesses.whole.select(at), line.select(at)
            found = Identifier(spectra, search, within, main.wavelength, half_width[at]).verdicts()
            p_lya[at] = found.p_lya
            has_more = (search.lines.snr[within] >= SECURE).sum(axis=1) > (main.snr >= SECURE)
            self.found.show_more.update(spectra.index[has_more | found.shows_more].tolist())
            for row in np.flatnonzero(found.p_lya < DOUBTED).tolist():
                doubt = remark("not_lya.line", wavelength=main.wavelength[row], **found.of(row))
                # Beside a mere bump, a limit on Lyα can still be measured.
                refuses = self.refuses and bool(found.rival[row] or not self.forces)
                try:
                    flags[at[row]] += refusal_or_flag(doubt, refuses)
                except NoLineError as error:
                    self._fail(spectra, row, error)
        return p_lya

    def _cut(
        self,
        near: Gridded,
        search: LineSearch,
        rows: Array,
        line: Lines,
        p_lya: Array,
        flags: Remarks,
    ) -> None:
        """Add the windows of these `rows` of the `search`."""
        add_remark(flags, near.noise_estimated & self.identifies, "noise_estimated")
        shared = on_reading(self.origin, self.mask)
        for index, remarks in zip(near.index.tolist(), flags, strict=True):
            remarks[:0] = *shared, *self.notes.get(index, ())
        self.found.windows += cut_windows(
            near,
            line,
            search.noise_at(rows, line),
            search.error[rows],
            p_lya=p_lya,
            half_window=self.half_window,
            origin=self.origin,
            remarks=flags,
            failures=self.found.failures,
        )

    def _why_none(self, guesses: Guesses, row: int, nearby: Lines) -> NoLineError:
        expected, reach = guesses.expected[row], guesses.reach[row]
        wavelength = guesses.given.wavelength[row, guesses.given.error[row] < np.inf]
        if abs(velocity(wavelength, expected)).min() > reach:
            return not_covered(wavelength, expected)
        notes = self.notes.get(int(guesses.near.index[row]), [])
        masked = " and ".join(n.values["line"] for n in notes if n.code == "masked.airglow")
        hint = f", once {masked} is masked (--keep-airglow keeps it)" if masked else ""
        others = nearby.z[(nearby.snr >= SECURE) & nearby.is_emission]
        other = next((z for z in others[:3] if not self._refusal(guesses.given, row, z)), None)
        remedy = "Check the redshift." if other is None else f"There is one at z = {other:.4f}."
        return NoEmissionError(
            f"There is no emission line within {reach:.0f} km/s of {expected:.1f} Å{hint}: nothing "
            f"reaches a signal-to-noise of {DETECTION}. {remedy}"
        )

    def _refusal(self, spectra: Gridded, row: int, z: float) -> LyakitError | None:
        """Why a user who took up the suggestion of this redshift would be given no Lyα."""
        if not (self.suggests and self.identifies) or self.is_mock:
            return None
        trial = replace(self, suggests=False, forces=False, found=Found(), notes={})
        trial.add(spectra.select(np.array([row])), np.array([round(z, 4)]))
        if any(windows.p_lya[0] < DOUBTED for windows in trial.found.windows):
            return DoubtedError()
        return next(iter(trial.found.failures.values()), None)

    def _fail(self, spectra: Gridded, row: int, error: LyakitError) -> None:
        self.found.failures.setdefault(int(spectra.index[row]), error)

    def _note(self, spectra: Gridded, row: int, *notes: Remark) -> None:
        self.notes.setdefault(int(spectra.index[row]), []).extend(notes)
