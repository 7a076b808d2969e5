"""What a spectrum shows at one redshift: its lines, and the redshift that each tracer gives."""

from itertools import product
from typing import NamedTuple

import numpy as np
import scipy

from lyakit._support.arrays import Array, groups_of
from lyakit._support.constants import FWHM_PER_SIGMA, SPEED_OF_LIGHT
from lyakit.finding.evidence import Trial
from lyakit.finding.line_list import line_list
from lyakit.finding.windows import LineWindows

DETECTED = 3.0
"""The signal-to-noise of a line that is reported."""
BRIGHT, WHOLE = 8.0, 0.93
"""From this signal-to-noise a line's own shape shows, so its flux includes what the model leaves.
It is whole if pixels cover this share of it."""
SLACK = 450.0
"""km/s by which a tracer may lie from where the others put it, beyond three times its own σ."""
CALIBRATION = 0.1
"""The error of a wavelength scale, as a share of the FWHM: about 150 km/s for NIRSpec's prism."""
SPURIOUS, BY_CHANCE = 0.01, 4.0
"""The least probability that a tracer is spurious; and the signal-to-noise that noise can reach."""
PAST_LYA = 1250.0
"""Rest Å. To the blue of this, Lyα, its forest and N V are only roughly modelled."""


class FoundLine(NamedTuple):
    """A line, or the members of a doublet together.

    Attributes:
        tracer: the gas that it moves with, or "" if it gives no redshift.
        wavelength, fwhm: in observed Å, at its strongest member. The second is the instrument's.
        flux: in the spectrum's unit times Å; negative for absorption.
        in_cgs: whether that is erg/s/cm².
        is_whole: whether good pixels cover it, so that its flux is sound.
        spectrum: which of the galaxy's spectra shows it, from 1.
    """

    name: str
    tracer: str
    wavelength: float
    fwhm: float
    flux: float
    in_cgs: bool
    is_whole: bool
    snr: float
    spectrum: int


class Traced(NamedTuple):
    """What one tracer's lines give in one spectrum. All are in ln(1 + z).

    Attributes:
        place: the systemic redshift, if the tracer has its usual offset.
        noise, calibration: its errors from the pixels, and from the wavelength scale.
        log_evidence: for those lines being there, within the `reach` either side that was tried.
    """

    tracer: str
    place: float
    noise: float
    calibration: float
    log_evidence: float
    reach: float


class LineModel:
    """One spectrum's best model at a `trial`, with its lines moved by `shift` in ln λ.

    Attributes:
        centre, snr: (L,) the observed Å and the signal-to-noise of each listed line.
    """

    def __init__(self, trial: Trial, shift: float) -> None:
        self._trial, self._shift, lines, pixels = trial, shift, line_list(), trial.pixels
        fluxes = trial.fit(np.array([shift])).fluxes[0]
        self._models = trial.models(shift, fluxes)
        self._residuals = trial.residuals(self._models.sum(axis=0))
        self.centre = lines.rest * (1 + trial.z) * np.exp(shift)
        self._blur = FWHM_PER_SIGMA * pixels.at(self.centre, pixels.blur)
        left, precision = np.zeros((2, self.centre.size))
        profiles = pixels.profiles(self.centre[trial.covered], lines.fwhm[trial.covered])
        left[trial.covered], precision[trial.covered] = pixels.filtered(self._residuals, *profiles)
        self._flux = fluxes[lines.group] * lines.ratio * trial.covered
        # A line that only its group's ratios call for is not seen.
        is_same = lines.laboratory == lines.laboratory[:, None]
        is_same &= lines.ratio * lines.ratio[:, None] > 0
        present = 1 + left / (precision * (is_same @ self._flux) + 1e-300)
        self.snr = abs(self._flux) * present.clip(0, 1) * np.sqrt(precision)

    def lines(self, spectrum: LineWindows) -> list[FoundLine]:
        """Those that are detected in the `spectrum` that was tried."""
        lines, found, shown = line_list(), [], np.flatnonzero(self.snr > 0)
        unit = self._trial.pixels.unit
        kinds = zip(lines.names[shown].tolist(), lines.tracer[shown].tolist(), strict=True)
        for members in (shown[rows] for rows in groups_of(kinds)):
            # One line can be in several groups, whose fluxes add; a doublet's members add as noise.
            _, member = np.unique(lines.laboratory[members], return_inverse=True)
            if (snr := np.hypot.reduce(np.bincount(member, self.snr[members]))) > DETECTED:
                main = members[self.snr[members].argmax()]
                left, covered = self._sums(main)
                line = FoundLine(
                    name=str(lines.names[main]),
                    tracer=str(lines.tracer[main]),
                    wavelength=float(self.centre[main]),
                    fwhm=float(self._blur[main]),
                    flux=float(unit * (self._flux[members].sum() + left * (snr > BRIGHT))),
                    in_cgs=bool(spectrum.in_cgs[0]),
                    is_whole=covered > WHOLE,
                    snr=float(snr),
                    spectrum=spectrum.number,
                )
                found.append(line)
        return found

    def _sums(self, line: int) -> tuple[float, float]:
        """The flux that the model leaves around a listed line, and the share that is covered."""
        pixels = self._trial.pixels
        index, shape = pixels.profiles(self.centre[[line]], line_list().fwhm[line])
        widths = pixels.width[index] * (shape > 0)
        return float((self._residuals[index] * widths).sum()), float((shape * widths).sum())

    def traced(self) -> list[Traced]:
        """Each tracer is scanned in velocity, with the other lines held as they are."""
        lines, trial, found = line_list(), self._trial, []
        sigma = trial.pixels.sigma(self.centre, lines.fwhm) / self.centre
        for name, tracer in lines.tracers.items():
            used = tracer.groups[lines.group] & trial.covered
            if not used.any():
                continue
            weights = ((self.snr + 0.1) / sigma)[used] ** 2
            width = float(np.average(sigma[used], weights=weights))
            count = round((3 + SLACK / SPEED_OF_LIGHT / width) / 0.8)
            shifts = self._shift + 0.8 * width * np.arange(-count, count + 1)
            gain = trial.fit(shifts, tracer.groups, self._models[~tracer.groups].sum(axis=0)).gain
            middle, noise, log_evidence = _moments(shifts, gain)
            blur = np.average((self._blur / self.centre)[used], weights=weights)
            place, reach = np.log1p(trial.z) + middle, np.ptp(shifts) / 2
            found.append(Traced(name, place, noise, CALIBRATION * blur, log_evidence, reach))
        return found

    @property
    def misfit(self) -> float:
        """The χ² that is left, beyond what noise could give."""
        count, squares = self._residuals.size, self._residuals**2 @ self._trial.pixels.weight
        return float(max(squares - count - 3 * np.sqrt(2 * count), 0))

    def unexplained(self) -> tuple[float, float]:
        """The S/N and the Å of the strongest narrow feature left, away from Lyα and its forest."""
        pixels = self._trial.pixels
        is_clear = pixels.wavelength - 3 * pixels.blur > PAST_LYA * (1 + self._trial.z)
        snr = abs(pixels.narrow_snr(self._residuals)) * is_clear
        return float(snr.max()), float(pixels.wavelength[snr.argmax()])


def _moments(shifts: Array, gain: Array) -> tuple[float, float, float]:
    """The mean and the standard deviation of a likelihood, and the log of its average."""
    fine = np.linspace(shifts[0], shifts[-1], 40 * shifts.size)
    smooth = scipy.interpolate.make_interp_spline(shifts, gain, 2)(fine)
    weights = np.exp(smooth - smooth.max())
    middle = np.average(fine, weights=weights)
    spread = np.sqrt(np.average((fine - middle) ** 2, weights=weights))
    return float(middle), float(spread), float(smooth.max() + np.log(weights.mean()))


def combined(traced: list[Traced], unexplained: float) -> tuple[float, float, list[Traced]]:
    """The ln(1 + z) that the tracers give together, its error, and those that agree with it.

    Each may be spurious, the more so if a feature of that signal-to-noise is left `unexplained`.
    """
    tracers = line_list().tracers
    place, noise, calibration, log_evidence, reach = np.array([gas[1:] for gas in traced]).T
    scatter = np.hypot(noise, [tracers[gas.tracer].scatter / SPEED_OF_LIGHT for gas in traced])
    sigma = np.hypot(scatter, calibration)
    is_real = scipy.special.expit(log_evidence / max(unexplained / BY_CHANCE, 1) ** 2 - 2)
    is_real = np.minimum(is_real, 1 - SPURIOUS)
    # Each choice of the tracers that are real gives a Gaussian.
    choices = np.array(list(product([0, 1], repeat=len(traced)))[1:])
    weights = choices / sigma**2
    total = weights.sum(axis=1)
    middle = weights @ place / total
    log_odds = np.log(is_real / (1 - is_real) * 2 * reach / (np.sqrt(2 * np.pi) * sigma))
    discord = (weights * (place - middle[:, None]) ** 2).sum(axis=1)
    chance = scipy.special.softmax(choices @ log_odds - (discord + np.log(total)) / 2)
    # Tracers share their spectrum's calibration, so it does not average away.
    variance = (weights**2 @ scatter**2 + (weights @ calibration) ** 2) / total**2
    mean = chance @ middle
    error = np.sqrt(chance @ (variance + (middle - mean) ** 2))
    agree = chance @ choices >= min(0.5, (chance @ choices).max())
    return float(mean), float(error), [gas for gas, ok in zip(traced, agree, strict=True) if ok]
