"""A line's flux in a coarse spectrum, where the line and the break's damping wing cancel.

The flux is what rises above a model of the break. That model is drawn many times from the priors of
real galaxies, and each draw is weighed by how well it fits once its continuum and its line are
solved for. The line's own prior is flat, and reaches below zero, so that its flux is a measurement.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy
import xarray as xr
from scipy.special import softmax

from lyakit._support.arrays import Array, bin_edges
from lyakit._support.constants import LYA
from lyakit._support.weights import effective_count
from lyakit.finding.sharpness import sharpness_prior
from lyakit.finding.whole import masked_lines
from lyakit.finding.windows import LineWindows
from lyakit.model.default_degraders import break_geometry, forest_transmission
from lyakit.model.forward import IGM_FROM_Z, Model
from lyakit.model.parameters import SHARPNESS
from lyakit.model.prior_choice import gas_priors
from lyakit.model.priors import Fixed, Gaussian, Prior, values_at
from lyakit.remarks import flags_of
from lyakit.spectra.resolution import FILLED_SLIT, unknown_resolution

SPAN, CONTINUUM_FROM, FEWEST = (1060.0, 1750.0), 1290.0, 3
"""The rest Å that are fitted, of which so many pixels must lie beyond the second."""
DRAWS, LEAST_EFFECTIVE = 1024, 20
ROUGHNESS, FOREST_SCATTER = 0.025, 0.3
"""The shares by which a real continuum departs from a power law, and the forest from its mean."""
UNBROKEN, DETECTED = 0.8, 5.0
"""A spectrum has no break if this share of what the IGM should take is there, at so many σ."""
CALIBRATION, UNKNOWN_Z = 0.04, 0.3
"""The error of the wavelength scale, and that of a redshift that comes from the line itself, in
units of the instrument's FWHM."""
TENTHS = 0.1 / np.sqrt(12)
"""The error of a redshift that is given to one decimal."""
SLOPES, USUAL_SLOPE = np.arange(-4, 3.1, 0.5), (-2.0, 1.0)
"""The values of β that are tried, and the mean and the σ of its prior."""


class OverBreak(NamedTuple):
    """One line above its break.

    Attributes:
        flux, error: in the data's unit times Å.
        level, level_error: the continuum at Lyα, if nothing absorbed it.
        per_continuum: how much of the flux goes as that rises by one, in Å.
        used, model: (M,) which of the `surroundings` were fitted, and the break with no line.
        sharpness: its posterior.
    """

    flux: float
    error: float
    level: float
    level_error: float
    per_continuum: float
    used: Array
    model: Array
    sharpness: Prior


def has_break(lines: LineWindows) -> Array:
    """(n,): whether each line is blurred into the IGM's break."""
    found = lines.is_coarse & (lines.z_of_source >= IGM_FROM_Z)
    for row in np.flatnonzero(found).tolist():
        found[row] = "broad_line" not in flags_of(lines.remarks[row])
    return np.asarray(found)


def over_break(lines: LineWindows, row: int, z: float, z_error: float) -> OverBreak | None:
    """At the systemic `z`, or at about that if its error is NaN. There is none if the spectrum is
    too short to hold a continuum, or shows no break."""
    wavelength, flux, error = lines.surroundings.select(row)
    fwhm, mode = float(lines.fwhm[row]), lines.other_lines[row]
    if np.isnan(fwhm):  # The line and the break cancel, by an amount that depends on it.
        raise unknown_resolution(lines.origin, LYA * (1 + z))
    z, z_error = _redshift(lines, row, z, z_error)
    rest, geometry = wavelength / (1 + z), break_geometry()
    inside = (rest > SPAN[0]) & (rest < SPAN[1])
    masked = geometry.window.masked if geometry.window else ()
    used = inside & (error < np.inf) & ~masked_lines(wavelength, np.array(fwhm), z, masked)
    if (is_red := used & (rest > CONTINUUM_FROM)).sum() < FEWEST:
        return None
    unit = float(np.median(error[used]))
    flux = flux / unit
    error = error / unit * np.sqrt(lines.noise.variance_gain(np.array([3]))[row, 0])
    beta, level = _power_law(rest[is_red] / LYA, flux[is_red], error[is_red])

    # A stack in the rest frame is moved back to where its galaxies are.
    moved = 1 + lines.origin.attrs.get("z_of_sample", 0)
    edges = moved * bin_edges(wavelength)[np.append(inside, False) | np.append(False, inside)]
    sharpness = sharpness_prior(mode) if lines.has_filled_slit else Fixed(1)
    place = Gaussian(moved * (1 + z) - 1, moved * z_error)
    templates, sharpnesses = _templates(edges.tobytes(), moved * fwhm, place, beta, sharpness)

    passed = forest_transmission(moved * wavelength / LYA - 1)
    scatter = np.where(rest < LYA, FOREST_SCATTER * np.sqrt(passed), ROUGHNESS)
    error = np.hypot(error, np.maximum(scatter * level * (rest / LYA) ** beta, ROUGHNESS * flux))
    # The widths of the Gaussian priors on the templates' amplitudes.
    widths = level * np.array([3, 1, 0.5, 1e3 + 100 * abs(flux[used]).max() / level])
    design = templates[..., used[inside]] * widths[:, None] / error[used]
    covariance = np.linalg.inv(design @ design.transpose(0, 2, 1) + np.eye(widths.size))
    overlap = design @ (flux / error)[used]
    best = (covariance @ overlap[..., None])[..., 0]
    log_weights = ((best * overlap).sum(axis=1) + np.linalg.slogdet(covariance)[1]) / 2
    # Where few draws fit, so do others that were not drawn.
    while effective_count(log_weights) < LEAST_EFFECTIVE:
        log_weights *= 0.8
    weights, best = softmax(log_weights), best * widths
    mean = weights @ best
    within_draws = np.tensordot(weights, covariance, 1) * np.outer(widths, widths)
    total = np.cov(best.T, aweights=weights) + within_draws

    if mean[2] > UNBROKEN * mean[0] > DETECTED * np.sqrt(total[2, 2]):
        return None
    model = np.full(flux.size, np.nan)
    model[inside] = unit * np.einsum("k,kc,kcm->m", weights, best[:, :-1], templates[:, :-1])
    if isinstance(sharpness, Gaussian):
        middle = float(weights @ sharpnesses)
        spread = float(np.sqrt(weights @ (sharpnesses - middle) ** 2))
        sharpness = Gaussian(middle, spread, sharpness.low, sharpness.high)
    return OverBreak(
        flux=unit * (1 + z) * mean[-1],
        error=unit * (1 + z) * np.sqrt(total[-1, -1]),
        level=unit * mean[0],
        level_error=unit * np.sqrt(total[0, 0]),
        per_continuum=-(1 + z) * total[0, -1] / total[0, 0],
        used=used,
        model=model,
        sharpness=sharpness,
    )


def _redshift(lines: LineWindows, row: int, z: float, error: float) -> tuple[float, float]:
    """The redshift that places the break, and its error."""
    element, mode = lines.fwhm[row] / LYA, lines.other_lines[row]
    if np.isnan(error):
        error = UNKNOWN_Z * element
    elif round(z, 1) == z and not lines.has_exact_z:
        error = max(error, TENTHS)
    if mode and mode.error < error:
        z, error = mode.z, mode.error
    return z, float(np.hypot(error, CALIBRATION * element))


def _power_law(x: Array, flux: Array, error: Array) -> tuple[float, float]:
    """The likeliest of the SLOPES, and the level at x = 1, which is at least its own error."""
    shapes = x ** SLOPES[:, None] / error
    overlap, norm = np.maximum(shapes @ (flux / error), 0), (shapes**2).sum(axis=1)
    best = np.argmax(overlap**2 / norm - ((SLOPES - USUAL_SLOPE[0]) / USUAL_SLOPE[1]) ** 2)
    return float(SLOPES[best]), float(np.hypot(overlap / norm, norm**-0.5)[best])


@lru_cache(maxsize=8)
def _templates(
    packed: bytes, fwhm: float, z: Gaussian, beta: float, sharpness: Prior
) -> tuple[Array, Array]:
    """For pixels with these edges: (DRAWS, 4, m) the break, its tilt, what the IGM took from it,
    and a line of 1 Å; and each draw's sharpness."""
    edges = np.frombuffer(packed)
    columns = {"lower_edge": edges[:-1], "upper_edge": edges[1:], "fwhm": 0 * edges[1:] + fwhm}
    attrs = {"z": z.mean} | ({} if isinstance(sharpness, Fixed) else {FILLED_SLIT: 1})
    pixels = xr.Dataset({name: ("wavelength", x) for name, x in columns.items()}, attrs=attrs)
    model = Model.assemble(break_geometry(), z.mean, "mean").for_compact_source()
    strength = model.geometry.line_parameters[0]
    chosen: Mapping[str, Prior] = {
        "beta": Fixed(beta),
        strength: Fixed(0),
        SHARPNESS.name: sharpness,
    }
    priors = {"z": z} | gas_priors(model, chosen, galaxies=True)
    values = values_at(priors, dict(zip(priors, _shares(len(priors)), strict=True)), {})
    behind, clear = model.prepare(pixels)(values).flux, model.without_igm().prepare(pixels)
    before = clear(values).flux
    line = (clear(values | {strength: np.full(DRAWS, 100.0)}).flux - before) / 100
    rest = (edges[1:] + edges[:-1]) / 2 / (1 + z.mean)
    templates = behind, behind * np.log(rest / LYA), before - behind, line
    return np.stack(templates, axis=1), values[SHARPNESS.name]


@lru_cache(maxsize=4)
def _shares(count: int) -> Array:
    """(count, DRAWS), spread evenly over the unit cube."""
    return np.asarray(scipy.stats.qmc.Sobol(count, seed=1).random(DRAWS).T)
