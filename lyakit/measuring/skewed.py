"""One or two skewed Gaussians through each line, as pyplatefit defines them.

Each is F / (√(2π) σ) exp(−t² / 2) [1 + erf(γ t / √2)], where t = (v − v₀) / σ, and σ is the line's
own dispersion and the instrument's in quadrature. It is taken at the centres of the pixels.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
from scipy.special import ndtr

from lyakit._support.arrays import Array, pick
from lyakit._support.constants import FWHM_PER_SIGMA, LYA, SPEED_OF_LIGHT
from lyakit.measuring.observation import Observation
from lyakit.measuring.peaks import half_maximum, vertex
from lyakit.measuring.redraws import Redraws, centred
from lyakit.spectra.pixels import velocity

ONLY, BLUE, RED = (-1.0, 10.0), (-10.0, 0.0), (0.0, 10.0)
"""pyplatefit's bounds on γ."""
FIRST_SKEWS = 0.7, 2.0, 6.0
STEPS, REFITTING_STEPS = 40, 12
NAMES = ("flux", "v0", "sigma", "gamma", "peak", "fwhm")


def skewed_fits(
    seen: Observation, some: Redraws, systemic: Array, is_double: Array
) -> dict[str, Array]:
    """Samples, (k, REDRAWS), by `skew_NAME` and `skew_NAME_blue`, from refits of the redraws.

    Velocities are km/s from the observed Å `systemic`, (n,). `is_double`, (n,), asks for two.
    """
    profiles, lines = seen.profiles, seen.profiles.lines
    speed = velocity(lines.wavelength, systemic[:, None])
    inverse = profiles.near * lines.good / np.maximum(profiles.error, 1e-6)
    speed, excess, inverse = (some.cut(x) for x in (speed, profiles.excess, inverse))
    shape = len(some.rows), some.noise.shape[1]
    found = {f"skew_{name}{end}": np.full(shape, np.nan) for end in ("", "_blue") for name in NAMES}
    for at, row in enumerate(some.rows.tolist()):
        used, blur = inverse[at] > 0, np.nan_to_num(lines.fwhm[row] / systemic[row])
        blur *= SPEED_OF_LIGHT / FWHM_PER_SIGMA
        starts, bounds = _starts(seen, row, systemic[row], is_double[row], blur)
        if used.sum() <= starts.shape[1]:
            continue
        v, data, weights = speed[at, used], excess[at, used], inverse[at, used]
        fits, costs = _least_squares(starts, bounds, v, data[None], weights, STEPS)
        best = np.tile(fits[costs.argmin()], (shape[1], 1))
        # The noise goes on the best model, which has none of its own.
        redrawn = _model(best[:1], v)[0] + some.noise[at][:, used]
        fits = _least_squares(best, bounds, v, redrawn, weights, REFITTING_STEPS)[0]
        for end, one in zip(("", "_blue"), np.split(fits, fits.shape[1] // 4, 1), strict=False):
            area, v0, sigma, gamma = one.T
            skews, modes, widths = _standard_shapes()
            values = (
                area * profiles.unit[row] * systemic[row] / SPEED_OF_LIGHT,
                v0,
                np.sqrt(np.maximum(sigma**2 - blur**2, 0)),
                gamma,
                v0 + sigma * np.interp(gamma, skews, modes),
                sigma * np.interp(gamma, skews, widths),
            )
            for name, value in zip(NAMES, values, strict=True):
                found[f"skew_{name}{end}"][at] = value
    bounded = ("skew_gamma", "skew_sigma")
    return {n: x[:, 1:] if n.startswith(bounded) else centred(x) for n, x in found.items()}


def best_curve(values: Mapping[str, float], wavelength: Array, z: float, fwhm: float) -> Array:
    """The flux density of the fit that has these `values`, for a line-spread `fwhm` in Å."""
    systemic, parts = LYA * (1 + z), []
    blur = np.nan_to_num(fwhm) / systemic * SPEED_OF_LIGHT / FWHM_PER_SIGMA
    for end in (end for end in ("", "_blue") if f"skew_flux{end}" in values):
        flux, v0, sigma, gamma = (values[f"skew_{name}{end}"] for name in NAMES[:4])
        parts += [flux * SPEED_OF_LIGHT / systemic, v0, np.hypot(sigma, blur), gamma]
    return np.asarray(_model(np.array([parts]), velocity(wavelength, systemic))[0][0])


def _starts(
    seen: Observation, row: int, systemic: float, is_double: bool, blur: float
) -> tuple[Array, Array]:
    """First guesses, (starts, p), and their bounds, (2, p): the red component, then any blue."""
    lines, smooth = seen.profiles.lines, seen.profiles.smooth[row : row + 1]
    step, red = lines.step[row], seen.peaks.red[row : row + 1]
    fwhm = step * max((half_maximum(smooth, red, 1) - half_maximum(smooth, red, -1))[0], 1)
    speed = velocity(lines.wavelength[row], systemic)
    low, high = velocity(np.array([seen.flux.low[row], seen.flux.high[row]]), systemic)
    height = max(pick(smooth, red)[0], 1e-3)
    parts = [(speed[red[0]], height, 1, RED if is_double else ONLY)]
    if seen.peaks.is_double[row] and is_double:
        blue = seen.peaks.blue[row]
        parts.append((speed[blue], smooth[0, blue], -1, BLUE))
    elif is_double:
        parts.append((speed[red[0]] - 1.5 * fwhm, height / 4, -1, BLUE))
    skews, modes, widths = _standard_shapes()
    starts, bounds, span = [], [], max(high - low, 2 * fwhm)
    for peak, top, sign, allowed in parts:
        gamma = sign * np.array(FIRST_SKEWS)
        sigma = min(fwhm, span / 2) / np.interp(gamma, skews, widths)
        v0 = peak - sigma * np.interp(gamma, skews, modes)
        starts += [np.full(gamma.size, top * fwhm), v0, sigma, gamma]
        bounds += [
            (0, np.inf),
            (peak - span, peak + span),
            (max(blur, step / 3), span + blur),
            allowed,
        ]
    return np.clip(np.transpose(starts), *np.transpose(bounds)), np.transpose(bounds)


def _model(values: Array, v: Array) -> tuple[Array, Array]:
    """The sum of the components, (f, w), and its slopes, (f, p, w), for `values`, (f, p)."""
    area, v0, sigma, gamma = values.reshape(len(values), -1, 4, 1).transpose(2, 0, 1, 3)
    t = (v - v0) / sigma
    bell = np.exp(-np.minimum(t * t / 2, 50)) * np.sqrt(2 / np.pi) / sigma
    unit = bell * ndtr(gamma * t)
    edge = area * bell * np.exp(-np.minimum((gamma * t) ** 2 / 2, 50)) / np.sqrt(2 * np.pi)
    shift = (area * unit * t - gamma * edge) / sigma
    slopes = np.stack([unit, shift, shift * t - area * unit / sigma, edge * t], axis=2)
    return (area * unit).sum(axis=1), slopes.reshape(len(values), -1, v.size)


def _least_squares(
    values: Array, bounds: Array, v: Array, data: Array, weights: Array, steps: int
) -> tuple[Array, Array]:
    """Levenberg-Marquardt steps for many fits at once, which SciPy would take one by one, in
    seven times as long."""

    def state(values: Array) -> tuple[Array, Array, Array]:
        model, slopes = _model(values, v)
        residuals = (data - model) * weights
        return (residuals**2).sum(axis=1), residuals, slopes * weights

    values, damping = values.copy(), np.full(len(values), 1e-2)
    cost, residuals, slopes = state(values)
    for _ in range(steps):
        pull = np.einsum("fpw,fw->fp", slopes, residuals)
        is_free = ~((values <= bounds[0]) & (pull < 0) | (values >= bounds[1]) & (pull > 0))
        free = slopes * is_free[..., None]
        normal = free @ free.transpose(0, 2, 1)
        extra = damping[:, None] * np.einsum("fpp->fp", normal) + 1e-12
        normal += extra[..., None] * np.eye(values.shape[1])
        step = np.linalg.solve(normal, (pull * is_free)[..., None])[..., 0]
        trial = np.clip(values + step, *bounds)
        tried = state(trial)
        better = tried[0] < cost
        for kept, new in zip((values, cost, residuals, slopes), (trial, *tried), strict=True):
            kept[better] = new[better]
        damping = np.maximum(damping * np.where(better, 0.2, 8), 1e-7)
    return values, cost


@cache
def _standard_shapes() -> tuple[Array, Array, Array]:
    """γ; and for σ = 1 the peak's distance from v₀, and the FWHM."""
    skews, (t, step) = np.linspace(-10, 10, 201), np.linspace(-3, 3, 601, retstep=True)
    curves = np.exp(-t * t / 2) * ndtr(skews[:, None] * t)
    top = curves.argmax(axis=1)
    widths = half_maximum(curves, top, 1) - half_maximum(curves, top, -1)
    return skews, t[0] + step * vertex(curves, top), step * widths
