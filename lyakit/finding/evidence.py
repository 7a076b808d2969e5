"""The marginal likelihood Z of a whole spectrum at trial redshifts.

The model is one of the `Continua`, plus groups of lines. It is linear in its amplitudes, which have
Gaussian priors. With the design matrix A in units of those priors and the weights W,
ln Z = −½ (χ² + |a|² + ln det(1 + AᵀWA)) at the best amplitudes a (Bishop 2006, §3.5). Every ln Z
here is less that of no flux at all.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit.finding.continua import WINGS, Continua
from lyakit.finding.line_list import BROAD, line_list
from lyakit.finding.pixels import Pixels
from lyakit.finding.windows import LineWindows
from lyakit.model.forward import PEAK_OFFSET

STRENGTHS = np.array([0.1, 1, 10])
"""A galaxy's emission lines are all about so many times their typical equivalent widths."""
NO_LINES = 0.02
"""The probability that a galaxy shows no line at all."""
BINS = 300
"""A spectrum is binned to so many pixels when only its continuum is fitted."""
LYA_EW, LYA_FWHM = 50.0, 600.0
"""The prior σ in rest Å, and the km/s, of the one Gaussian that stands for Lyα beside a break."""


class Breaks:
    """The evidence for the continuum alone, in one spectrum's `window`."""

    def __init__(self, window: LineWindows) -> None:
        self.pixels = Pixels(window, BINS)
        self._continua = Continua(self.pixels)

    def log_evidence(self, z: Array) -> Array:
        """(2, n, WINGS): with no line, and with Lyα in emission."""
        pixels, root = self.pixels, np.sqrt(self.pixels.weight)
        centre = LYA * (1 + z) * (1 + PEAK_OFFSET / SPEED_OF_LIGHT)
        index, shape = pixels.profiles(centre, LYA_FWHM)
        shape *= (LYA_EW * (1 + z) * pixels.at(1.05 * centre, pixels.brightness))[:, None]
        found = np.empty((2, z.size, WINGS.size))
        for row, trial_z in enumerate(z.tolist()):
            continuum = self._continua.columns(trial_z, np.arange(WINGS.size))
            line = np.bincount(index[row], shape[row], root.size)
            design = np.concatenate([continuum, np.tile(line, (WINGS.size, 1, 1))], axis=1) * root
            factor = np.linalg.cholesky(
                design @ design.transpose(0, 2, 1) + np.eye(design.shape[1])
            )
            # The line is the last column, so the terms before it are those of the continuum.
            whitened = np.linalg.solve(factor, design @ (root * pixels.flux)[:, None])[..., 0]
            whitened[:, -1] = np.maximum(whitened[:, -1], 0)
            terms = whitened**2 / 2 - np.log(factor.diagonal(axis1=1, axis2=2))
            found[:, row] = terms[:, :-1].sum(axis=1), terms.sum(axis=1)
        return found


class Evidence:
    """The evidence for the continuum and the lines, in one spectrum's `window`."""

    def __init__(self, window: LineWindows) -> None:
        self.breaks, self.pixels = Breaks(window), Pixels(window)
        self._continua = Continua(self.pixels)

    def at(self, z: float) -> "Trial":
        """With the trough that suits this redshift best."""
        wing = self.breaks.log_evidence(np.array([z])).max(axis=(0, 1)).argmax(keepdims=True)
        return Trial(self.pixels, z, self._continua.columns(z, wing)[0])

    def rough_gain(self, z: Array) -> Array:
        """What the lines would add to ln Z if they were narrow, and did not overlap."""
        pixels, lines = self.pixels, line_list()
        index, is_covered = pixels.nearest(np.outer(lines.rest, 1 + z))
        ratios = (lines.group == np.arange(lines.ew.size)[:, None]) * lines.ratio
        signal = ratios @ (pixels.signal[index] * is_covered)
        precision = ratios**2 @ (pixels.precision[index] * is_covered)
        variance = (lines.ew[:, None] * (1 + z) * pixels.brightness[index[lines.first]]) ** 2
        gain = np.maximum(signal, 0) ** 2 * variance / (1 + variance * precision)
        return np.asarray(np.maximum(gain - np.log1p(variance * precision), 0).sum(axis=0) / 2)


class LineFits(NamedTuple):
    """The best lines at n shifts.

    Attributes:
        gain: (n,) what they add to ln Z.
        fluxes: (n, G) that of each group's first line.
    """

    gain: Array
    fluxes: Array


class Trial:
    """One spectrum with its continuum solved for at the redshift `z`, from these `columns`.

    Attributes:
        log_evidence: that of the continuum alone.
        covered: (L,) which of the listed lines the spectrum covers.
    """

    def __init__(self, pixels: Pixels, z: float, columns: Array) -> None:
        self.pixels, self.z, lines = pixels, z, line_list()
        self._root = np.sqrt(pixels.weight)
        design = columns * self._root
        factor = np.linalg.cholesky(design @ design.T + np.eye(len(design)))
        self._basis = np.linalg.inv(factor) @ design
        whitened = self._basis @ (self._root * pixels.flux)
        self.log_evidence = float(whitened @ whitened / 2 - np.log(factor.diagonal()).sum())
        index, self.covered = pixels.nearest(lines.rest * (1 + z))
        self._typical = lines.ew * (1 + z) * pixels.brightness[index[lines.first]]

    def sharper(self, by: float) -> "Trial":
        """The same, with lines that are so many times sharper than the spectrum's `fwhm`."""
        trial, pixels = copy(self), copy(self.pixels)
        trial.pixels, pixels.blur = pixels, pixels.blur_if(by)
        return trial

    def fit(self, shifts: Array, groups: Array | bool = True, less: Array | float = 0) -> LineFits:
        """These `groups` of lines, (G,), at n `shifts` in ln λ, in the flux `less` a model."""
        lines = line_list()
        used, touched, design = self._design(shifts, groups)
        design *= self._root[touched]
        absorbed = design @ self._basis[:, touched].T
        gram = design @ design.transpose(0, 2, 1) - absorbed @ absorbed.transpose(0, 2, 1)
        overlap = design @ (self._root * self.residuals(less))[touched]
        is_emission = lines.ratio[lines.first[used]] > 0
        priors = (self._typical[used] * np.where(is_emission, STRENGTHS[:, None], 1))[:, None]
        gains, amplitudes = _solved(
            gram * priors[..., None] * priors[..., None, :], overlap * priors
        )
        fluxes = np.zeros((shifts.size, lines.ew.size))
        fluxes[:, used] = (amplitudes * priors)[gains.argmax(axis=0), np.arange(shifts.size)]
        gain = np.logaddexp.reduce(gains) - np.log(STRENGTHS.size)
        return LineFits(np.logaddexp(gain, np.log(NO_LINES)), fluxes)

    def models(self, shift: float, fluxes: Array) -> Array:
        """(G, m): each group's lines, with these `fluxes`."""
        used, touched, design = self._design(np.array([shift]), fluxes > 0)
        found = np.zeros((fluxes.size, self._root.size))
        found[used[:, None], touched] = design[0] * fluxes[used, None]
        return found

    def residuals(self, model: Array | float) -> Array:
        """(m,): the flux less a `model` of lines, and less the best continuum."""
        scaled = self._root * (self.pixels.flux - model)
        return np.asarray((scaled - self._basis @ scaled @ self._basis) / self._root)

    def _design(self, shifts: Array, groups: Array | bool) -> tuple[Array, Array, Array]:
        """The g groups that are covered, the t pixels that they touch, and their lines, (n, g, t),
        for a unit flux in each group's first."""
        lines, size = line_list(), self._root.size
        wanted = self.covered & np.broadcast_to(groups, lines.ew.size)[lines.group]
        used, stretch = np.unique(lines.group[wanted]), (1 + self.z) * np.exp(shifts)
        rows = np.arange(shifts.size)[:, None, None] * used.size
        places, columns, values = [], [], []
        # A broad line would otherwise pad all the others to its width.
        for chosen in (wanted & (lines.fwhm <= BROAD), wanted & (lines.fwhm > BROAD)):
            index, shape = self.pixels.profiles(
                np.outer(stretch, lines.rest[chosen]), lines.fwhm[chosen]
            )
            row = rows + used.searchsorted(lines.group[chosen])[:, None]
            places.append(np.broadcast_to(row, index.shape).ravel())
            columns.append(index.ravel())
            values.append((shape * lines.ratio[chosen, None]).ravel())
        place, column, value = map(np.concatenate, (places, columns, values))
        is_touched = np.bincount(column, minlength=size) > 0
        touched = np.flatnonzero(is_touched)
        flat = place * touched.size + (np.cumsum(is_touched) - 1)[column]
        design = np.bincount(flat, value, shifts.size * used.size * touched.size).astype(float)
        return used, touched, design.reshape(shifts.size, used.size, touched.size)


def _solved(gram: Array, overlap: Array) -> tuple[Array, Array]:
    """The gain in ln Z, and the amplitudes. A line of the wrong sign is left out."""
    identity = np.eye(overlap.shape[-1])
    precision = gram + identity
    log_volume = np.linalg.slogdet(precision)[1]
    is_used = np.ones(overlap.shape, bool)
    while True:
        amplitudes = np.linalg.solve(precision, (overlap * is_used)[..., None])[..., 0]
        if not (is_wrong := amplitudes < 0).any():
            return ((amplitudes * overlap).sum(axis=-1) - log_volume) / 2, amplitudes
        is_used &= ~is_wrong
        precision = gram * (is_used[..., None] & is_used[..., None, :]) + identity
