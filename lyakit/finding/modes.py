"""The redshifts that could explain a galaxy's whole spectra, with their probabilities."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from math import exp, expm1
from typing import Any, NamedTuple

import numpy as np
import scipy
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.constants import FWHM_PER_SIGMA, SPEED_OF_LIGHT
from lyakit.finding.evidence import Evidence, Trial
from lyakit.finding.pixels import NARROW
from lyakit.finding.tracers import FoundLine, LineModel, Traced, combined
from lyakit.finding.windows import ANY_REDSHIFT, LineWindows

CANDIDATES, MOST_MODES = 6, 4
"""So many peaks of each rough score are fitted, and the best so many are then read."""
BREAKS = 80
"""The continuum is fitted at up to so many redshifts, and then more finely around the best."""
SHIFTS = np.arange(-3, 4)
"""The steps from a candidate at which its lines are fitted."""
NEGLIGIBLE = 15.0
"""A redshift whose ln Z lies so far below the best is dropped."""
COUNTS, TRACED = 1.0, np.log(100)
"""A tracer counts from the first ln Z. Together they need the second, over the range searched."""
CONFIRMED = 5.0
"""The S/N, in all, with which other lines confirm the identity of the strongest."""
BLENDED = 1200.0
"""km/s: lines that are closer than this could be the two peaks of one Lyα."""
SURE = 6.0
"""The S/N from which a feature needs explaining."""
WRONG_GUESS = 0.01
"""The probability that a galaxy lies outside the range that is searched first."""
MISFIT = 20.0
"""A rival's lead over the guess is divided by one plus its leftover χ² in units of this."""
MOST_NAMED = MOST_TRACERS = 8


@dataclass(frozen=True)
class Mode:
    """One possible redshift.

    Attributes:
        error: that of `z`, with each tracer's scatter.
        log_weight: the log of its probability, less a constant.
        lines: those that are detected, the strongest first.
        traced: what each tracer gives, the surest first; none unless other lines surely show.
        agreed: those of them that gave `z`.
        unexplained: the signal-to-noise and the observed Å of the worst feature that is left.
        misfit: the χ² that is left, beyond what noise could give.
        sharpness: the preset's FWHM over that of its lines, and its error, if that was measured.
    """

    z: float
    error: float
    log_weight: float
    lines: list[FoundLine]
    traced: list[Traced]
    agreed: list[Traced]
    unexplained: tuple[float, float]
    misfit: float
    sharpness: tuple[float, float] | None = None

    @property
    def tracing(self) -> list[FoundLine]:
        """The `lines` that give a redshift."""
        return [line for line in self.lines if line.tracer]

    @property
    def is_explained(self) -> bool:
        """Whether no feature is left that is stronger than its own lines together."""
        snr = np.hypot.reduce([0, *(line.snr for line in self.tracing)])
        return bool(self.unexplained[0] < max(SURE, snr))

    @property
    def lone_line(self) -> FoundLine | None:
        """The strongest line, if that is in emission and no others confirm what it is."""
        if not self.lines or (main := self.lines[0]).flux < 0:
            return None
        apart = max(main.fwhm, BLENDED / SPEED_OF_LIGHT * main.wavelength)
        others = [line.snr for line in self.lines if abs(line.wavelength - main.wavelength) > apart]
        return main if np.hypot.reduce([0, *others]) < CONFIRMED else None

    @property
    def named(self) -> str:
        """Its strongest lines with their signal-to-noise, in words."""
        return _named(self.lines) or "none alone over 3σ"

    @property
    def named_tracers(self) -> str:
        """The lines that gave `z`, with their signal-to-noise, in words."""
        tracers = list(dict.fromkeys(gas.tracer for gas in self.agreed))
        faint = f"{' and '.join(tracers)} lines, none alone over 3σ"
        return _named([line for line in self.lines if line.tracer in tracers]) or faint

    def without(self, tracers: Collection[str]) -> "Mode | None":
        """The redshift that the other tracers give together, if there are any."""
        if not (others := [gas for gas in self.traced if gas.tracer not in tracers]):
            return None
        place, error, agreed = combined(others[:MOST_TRACERS], self.unexplained[0])
        return replace(self, z=expm1(place), error=error * exp(place), agreed=agreed)

    def listed(self) -> list[dict[str, Any]]:
        """The `lines`, as a result stores them."""
        return [line._asdict() for line in self.lines]


class Redshifts(NamedTuple):
    """The `modes` within a range, the likeliest first; and the best one `elsewhere`, if any was
    sought there and is a rival."""

    modes: list[Mode]
    elsewhere: Mode | None

    @property
    def weights(self) -> Array:
        """The probabilities of the `modes`."""
        return np.asarray(scipy.special.softmax([mode.log_weight for mode in self.modes]))

    @property
    def p_within(self) -> float:
        """The probability that the galaxy lies within the range."""
        if not (other := self.elsewhere):
            return 1.0
        lead = other.log_weight - np.logaddexp.reduce([mode.log_weight for mode in self.modes])
        return float(scipy.special.expit(-lead / (1 + other.misfit / MISFIT) - np.log(WRONG_GUESS)))


class Search:
    """The search of one galaxy's whole spectra, each of which has amplitudes of its own.

    Trial redshifts are held as ln(1 + z), and called places.
    """

    def __init__(self, spectra: Sequence[LineWindows]) -> None:
        self._spectra, self._each = spectra, list(map(Evidence, spectra))
        every = [evidence.pixels for evidence in self._each]
        sharpest = min(np.quantile(pixels.blur / pixels.wavelength, 0.05) for pixels in every)
        self._step = float(np.hypot(sharpest, NARROW / SPEED_OF_LIGHT / FWHM_PER_SIGMA))

    def redshifts(self, z_range: Iterable[float], everywhere: bool | None = None) -> Redshifts:
        """Within this range. Other redshifts are searched too if `everywhere`; by default, if the
        best mode leaves a strong feature unexplained, or if its lines are weak."""
        low, high = z_range
        modes = self._modes(*np.log1p([low, high]))
        if everywhere is None:
            strongest = max((line.snr for line in modes[0].tracing), default=0)
            everywhere = modes[0].unexplained[0] > max(SURE, strongest / 3)
            everywhere |= bool(modes[0].traced) and strongest < 2 * SURE
        if not everywhere or (low, high) == ANY_REDSHIFT:
            return Redshifts(modes, None)
        for mode in self._modes(*np.log1p(ANY_REDSHIFT)):
            if not low - 3 * mode.error < mode.z < high + 3 * mode.error:
                return Redshifts(modes, mode)
        return Redshifts(modes, None)

    def _modes(self, first: float, last: float) -> list[Mode]:
        fitted = [self._fitted(place) for place in self._candidates(first, last)]
        fitted.sort(key=lambda fit: -fit.score)
        least = fitted[0].score - NEGLIGIBLE - 0.02 * (fitted[0].score - fitted[-1].score)
        modes: list[Mode] = []
        for fit in (fit for fit in fitted[:MOST_MODES] if fit.score >= least):
            mode = self._mode(fit, max(last - first, self._step))
            apart = 2 * mode.error + self._step * (1 + mode.z)
            if all(abs(mode.z - other.z) > apart + 2 * other.error for other in modes):
                modes.append(mode)
        return sorted(modes, key=lambda mode: -mode.log_weight)

    def _candidates(self, first: float, last: float) -> list[float]:
        """The peaks of the lines' rough gain, alone and with the continuum; and the best break."""
        grid = np.arange(first, last + self._step, self._step)
        parts = np.array_split(np.expm1(grid), grid.size // 2000 + 1)
        gain = np.concatenate([sum(part.rough_gain(z) for part in self._each) for z in parts])
        chosen = list(grid[_peaks(gain, CANDIDATES)])
        if (count := min(BREAKS, round((last - first) * SPEED_OF_LIGHT / 4000))) > 4:
            places = np.linspace(first, last, count)
            continuum = self._continuum(places)
            chosen += list(grid[_peaks(gain + np.interp(grid, places, continuum), CANDIDATES)])
            for best in places[_peaks(continuum, 2)]:
                finer = (best + np.linspace(-1, 1, 11) * (places[1] - places[0])).clip(first, last)
                chosen.append(finer[self._continuum(finer).argmax()])
        return list(dict.fromkeys(chosen))

    def _continuum(self, places: Array) -> Array:
        each = [part.breaks.log_evidence(np.expm1(places))[0].max(axis=1) for part in self._each]
        return np.asarray(np.sum(each, axis=0))

    def _fitted(self, place: float) -> "_Fitted":
        trials = [evidence.at(float(np.expm1(place))) for evidence in self._each]
        shifts = self._step * SHIFTS
        scores = np.sum([trial.log_evidence + trial.fit(shifts).gain for trial in trials], axis=0)
        return _Fitted(trials, shifts[scores.argmax()], float(np.logaddexp.reduce(scores)))

    def _mode(self, fit: "_Fitted", searched: float) -> Mode:
        """`searched` is the range of places, over which the prior is flat."""
        models = [LineModel(trial, fit.shift) for trial in fit.trials]
        traced = [gas for model in models for gas in model.traced() if gas.log_evidence > COUNTS]
        chances = max(searched / 2 / max((gas.reach for gas in traced), default=np.inf), 1)
        if sum(gas.log_evidence for gas in traced) < TRACED + np.log(chances):
            traced = []
        traced.sort(key=lambda one: -one.log_evidence)
        start, misfit = np.log1p(fit.trials[0].z), sum(model.misfit for model in models)
        # A bright Lyα can hold the fit away from where the other lines lie.
        if traced and abs(traced[0].place - start - fit.shift) > self._step:
            models = [LineModel(trial, traced[0].place - start) for trial in fit.trials]
        stretch = np.exp(start + fit.shift)
        each = zip(models, self._spectra, strict=True)
        lines = [line for model, spectrum in each for line in model.lines(spectrum)]
        mode = Mode(
            z=float(stretch - 1),
            error=float(stretch * np.ptp(SHIFTS) * self._step),
            log_weight=fit.score + float(np.log(self._step / searched)),
            lines=sorted(lines, key=lambda line: -line.snr),
            traced=traced,
            agreed=[],
            unexplained=max(model.unexplained() for model in models),
            misfit=misfit,
        )
        return mode.without(()) or mode


def search_lines(spectrum: xr.Dataset) -> Redshifts:
    """The redshifts that a whole spectrum allows, as an estimator is given it."""
    return Search([LineWindows.of(spectrum)]).redshifts(spectrum.attrs["z_range"])


class _Fitted(NamedTuple):
    """Each spectrum's trial of a candidate, the best `shift` of its lines, and its ln Z."""

    trials: list[Trial]
    shift: float
    score: float


def _named(lines: list[FoundLine]) -> str:
    return ", ".join(f"{line.name} {line.snr:.0f}σ" for line in lines[:MOST_NAMED])


def _peaks(scores: Array, count: int) -> Array:
    """The positions of the highest maxima."""
    peaks = np.flatnonzero(scores == scipy.ndimage.maximum_filter1d(scores, 7))
    highest = peaks[np.argsort(-scores[peaks], kind="stable")[:count]]
    return np.asarray(
        highest[scores[highest] >= scores.max() - max(NEGLIGIBLE, np.ptp(scores) * 0.6)]
    )
