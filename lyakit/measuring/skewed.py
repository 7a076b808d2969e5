"""One or two skewed Gaussians through each line, as pyplatefit defines them.

Each is F / (√(2π) σ) exp(−t² / 2) [1 + erf(γ t / √2)], where t = (v − v₀) / σ, and σ is the line's
own dispersion and the instrument's in quadrature. It is taken at the centres of the pixels.
A fit's parameters are F, v₀, σ and γ of the red component, and then those of any blue one.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from lyakit._support.arrays import Array, pick
from lyakit._support.constants import FWHM_PER_SIGMA, LYA, SPEED_OF_LIGHT
from lyakit._support.least_squares import LeastSquares
from lyakit.measuring.observation import Observation
from lyakit.measuring.peaks import half_maximum, vertex
from lyakit.measuring.redraws import Redraws, centred
from lyakit.spectra.pixels import velocity

ONLY, BLUE, RED = (-1.0, 10.0), (-10.0, 0.0), (0.0, 10.0)
"""pyplatefit's bounds on γ for a single component, and for the blue and the red one of two."""
FIRST_SKEWS = 0.7, 2.0, 6.0
"""A fit starts from each of these sizes of γ."""
STEPS, REFITTING_STEPS = 40, 12
"""The most steps of a fit to the data, and of a fit to a redraw of its noise."""
CONVERGED = 1e-5
"""A fit ends with a step that lowers χ² by less than this."""
PARAMETERS = ("flux", "v0", "sigma", "gamma")
NAMES = (*PARAMETERS, "peak", "fwhm")
SUFFIXES = ("", "_blue")
"""The endings of the names of the red component's quantities, and of the blue one's."""


class Starts(NamedTuple):
    """The points from which a fit starts, (starts, p), and its bounds, each (p,)."""

    starts: Array
    low: Array
    high: Array


def skewed_fits(
    observation: Observation, redraws: Redraws, systemic: Array, is_double: Array
) -> dict[str, Array]:
    """Samples, (k, REDRAWS), by `skew_NAME` and `skew_NAME_blue`, from refits of the redraws.

    Velocities are km/s from the observed Å `systemic`, (n,). `is_double`, (n,), asks for two.
    """
    profiles, lines = observation.profiles, observation.lines
    speed = redraws.cut(velocity(lines.wavelength, systemic[:, None]))
    excess = redraws.cut(profiles.excess)
    inverse_error = redraws.cut(profiles.near * lines.good / np.maximum(profiles.error, 1e-6))
    shape, fwhm = redraws.noise.shape[:2], observation.fwhm
    found = {f"skew_{name}{end}": np.full(shape, np.nan) for end in SUFFIXES for name in NAMES}
    for at, row in enumerate(redraws.rows.tolist()):
        used = inverse_error[at] > 0
        blur = _instrumental_sigma(fwhm[row], systemic[row])
        guesses = _guesses(observation, row, systemic[row], is_double[row], blur)
        if used.sum() <= guesses.starts.shape[1]:
            continue
        fits = _fit_redraws(
            guesses,
            speed[at, used],
            excess[at, used],
            inverse_error[at, used],
            redraws.noise[at][:, used],
        )
        flux_unit = profiles.unit[row] * systemic[row] / SPEED_OF_LIGHT
        components = np.hsplit(fits, fits.shape[1] // len(PARAMETERS))
        for end, component in zip(SUFFIXES, components, strict=False):
            for name, samples in _quantities(component, flux_unit, blur).items():
                found[f"skew_{name}{end}"][at] = samples
    bounded = ("skew_gamma", "skew_sigma")
    return {
        name: samples[:, 1:] if name.startswith(bounded) else centred(samples)
        for name, samples in found.items()
    }


def best_curve(values: Mapping[str, float], wavelength: Array, z: float, fwhm: float) -> Array:
    """The flux density of the fit that has these `values`, for a line-spread `fwhm` in Å."""
    systemic = LYA * (1 + z)
    blur = _instrumental_sigma(fwhm, systemic)
    point = []
    for end in SUFFIXES:
        if f"skew_flux{end}" in values:
            flux, v0, sigma, gamma = (values[f"skew_{name}{end}"] for name in PARAMETERS)
            point += [flux * SPEED_OF_LIGHT / systemic, v0, np.hypot(sigma, blur), gamma]
    curves = _Curves.at(np.array([point]), velocity(wavelength, systemic))
    return np.asarray(curves.total[0])


def _instrumental_sigma(fwhm: float, systemic: float) -> float:
    """In km/s, from a FWHM in observed Å. It is zero if that is not known."""
    return float(np.nan_to_num(fwhm) / systemic * SPEED_OF_LIGHT / FWHM_PER_SIGMA)


def _quantities(component: Array, flux_unit: float, blur: float) -> dict[str, Array]:
    """The quantities in NAMES, from one component's parameters, (fits, 4)."""
    area, v0, sigma, gamma = component.T
    mode, fwhm = _mode_and_fwhm(gamma)
    return {
        "flux": area * flux_unit,
        "v0": v0,
        "sigma": np.sqrt(np.maximum(sigma**2 - blur**2, 0)),
        "gamma": gamma,
        "peak": v0 + sigma * mode,
        "fwhm": sigma * fwhm,
    }


def _guesses(
    observation: Observation, row: int, systemic: float, is_double: bool, blur: float
) -> Starts:
    """Components on the smoothed line's peaks, with the width of its red one."""
    lines, smooth = observation.lines, observation.profiles.smooth[row : row + 1]
    step, red = lines.step[row], observation.peaks.red[row : row + 1]
    fwhm = step * max((half_maximum(smooth, red, 1) - half_maximum(smooth, red, -1))[0], 1)
    speed = velocity(lines.wavelength[row], systemic)
    ends = np.array([observation.flux.low[row], observation.flux.high[row]])
    first, last = velocity(ends, systemic)
    span = max(last - first, 2 * fwhm)

    def component(peak: float, height: float, sign: int, skews: tuple[float, float]) -> Starts:
        gamma = sign * np.array(FIRST_SKEWS)
        mode, width = _mode_and_fwhm(gamma)
        sigma = min(fwhm, span / 2) / width
        area = np.full(gamma.size, height * fwhm)
        starts = np.column_stack([area, peak - sigma * mode, sigma, gamma])
        low = np.array([0, peak - span, max(blur, step / 3), min(skews)])
        high = np.array([np.inf, peak + span, span + blur, max(skews)])
        return Starts(np.clip(starts, low, high), low, high)

    red_height = max(pick(smooth, red)[0], 1e-3)
    main = component(speed[red[0]], red_height, 1, RED if is_double else ONLY)
    if not is_double:
        return main
    if observation.peaks.is_double[row]:
        blue = observation.peaks.blue[row]
        second = component(speed[blue], smooth[0, blue], -1, BLUE)
    else:
        second = component(speed[red[0]] - 1.5 * fwhm, red_height / 4, -1, BLUE)
    return Starts(*map(np.hstack, zip(main, second, strict=True)))


class _Curves(NamedTuple):
    """The c components of n fits at w velocities.

    Attributes:
        area, sigma, gamma: (n, c, 1) their parameters.
        t: (n, c, w) the velocity from v₀, in units of σ.
        bell: (n, c, w) twice the plain Gaussian of unit area.
        shape: (n, c, w) the skewed Gaussian of unit area.
    """

    area: Array
    sigma: Array
    gamma: Array
    t: Array
    bell: Array
    shape: Array

    @classmethod
    def at(cls, points: Array, speed: Array) -> "_Curves":
        """For the parameters `points`, (n, p), at the km/s `speed`, (w,)."""
        by_component = points.reshape(len(points), -1, len(PARAMETERS), 1)
        area, v0, sigma, gamma = by_component.transpose(2, 0, 1, 3)
        t = (speed - v0) / sigma
        bell = np.exp(-np.minimum(t * t / 2, 50)) * (np.sqrt(2 / np.pi) / sigma)
        return cls(area, sigma, gamma, t, bell, bell * ndtr(gamma * t))

    @property
    def total(self) -> Array:
        """The sum of the components, (n, w)."""
        return np.asarray((self.area * self.shape).sum(axis=1))

    @property
    def slopes(self) -> Array:
        """The derivatives of the `total` by the parameters, (n, p, w)."""
        flux = self.area * self.shape
        cutoff = np.exp(-np.minimum((self.gamma * self.t) ** 2 / 2, 50))
        edge = self.area / np.sqrt(2 * np.pi) * self.bell * cutoff
        by_v0 = (flux * self.t - self.gamma * edge) / self.sigma
        by_sigma = by_v0 * self.t - flux / self.sigma
        slopes = np.stack([self.shape, by_v0, by_sigma, edge * self.t], axis=2)
        return slopes.reshape(len(slopes), -1, slopes.shape[-1])


def _fit_redraws(
    guesses: Starts, speed: Array, data: Array, inverse_error: Array, noise: Array
) -> Array:
    """The parameters, (draws, p), that fit the best model of the `data` plus each `noise`."""

    def fit(starts: Array, targets: Array, steps: int) -> tuple[Array, Array]:
        """The parameters that fit each row of `targets`, and their χ²."""

        def residuals_at(rows: Array, trials: Array) -> Array:
            model = _Curves.at(trials[:, 0], speed).total
            return np.asarray((model - targets[rows]) * inverse_error)[:, None]

        rows = np.arange(len(starts))
        residuals = residuals_at(rows, starts[:, None])[:, 0]
        fits = LeastSquares(residuals_at, rows, starts, residuals, guesses.low, guesses.high)
        points, chi2, damping = starts.copy(), fits.chi2, np.full(len(starts), 1e-2)
        for _ in range(steps):
            slopes = _Curves.at(fits.points, speed).slopes * inverse_error
            gain = fits.step(slopes, damping[fits.rows, None])
            points[fits.rows], chi2[fits.rows] = fits.points, fits.chi2
            damping[fits.rows] *= np.where(gain > 0, 0.2, 8)
            damping = np.maximum(damping, 1e-7)
            fits.keep((gain == 0) | (gain > CONVERGED))
            if not fits.rows.size:
                break
        return points, chi2

    points, chi2 = fit(guesses.starts, np.tile(data, (len(guesses.starts), 1)), STEPS)
    best = points[[chi2.argmin()]]
    # The noise goes on the best model, which has none of its own.
    redrawn = _Curves.at(best, speed).total + noise
    return fit(best.repeat(len(noise), axis=0), redrawn, REFITTING_STEPS)[0]


def _mode_and_fwhm(gamma: Array) -> tuple[Array, Array]:
    """The peak's distance from v₀ and the FWHM, both in units of σ."""
    skews, modes, widths = _tabulated_shapes()
    return np.interp(gamma, skews, modes), np.interp(gamma, skews, widths)


@cache
def _tabulated_shapes() -> tuple[Array, Array, Array]:
    """A grid of γ, and the two results of `_mode_and_fwhm` on it."""
    skews = np.linspace(-10, 10, 201)
    t, step = np.linspace(-3, 3, 601, retstep=True)
    curves = np.exp(-t * t / 2) * ndtr(skews[:, None] * t)
    top = curves.argmax(axis=1)
    widths = half_maximum(curves, top, 1) - half_maximum(curves, top, -1)
    return skews, t[0] + step * vertex(curves, top), step * widths
