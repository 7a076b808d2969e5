"""The widths and flux ratios of lines, measured on the data and on each redraw of its noise."""

import numpy as np

from lyakit._support.arrays import Array, even_normals, median, pick, running_total
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit.measuring.observation import Observation
from lyakit.measuring.peaks import peak_width, valley_between, vertex
from lyakit.measuring.profile import smoothed
from lyakit.measuring.redraws import Redraws, centred

CENTRE, WHOLE = 100.0, 1000.0
"""km/s either side of systemic, for the central flux fraction (Naidu, Matthee et al. 2022)."""


def shape_of(observation: Observation, redraws: Redraws, systemic: Array) -> dict[str, Array]:
    """Samples, (k, REDRAWS), for `redraws` lines; NaN for what cannot be measured.

    `systemic`, (n,), is the observed Å of zero velocity.
    """
    profiles, lines, rows = observation.profiles, observation.lines, redraws.rows
    count, width = redraws.noise.shape[1:]

    def per_draw(values: Array) -> Array:
        """Repeat each line's value for each of its draws."""
        return np.repeat(values, count, axis=0)

    def position_of(wavelength: Array) -> Array:
        """The fractional pixel of each draw at which its line has this observed Å."""
        offset = (wavelength - lines.at(lines.peak)) / lines.pixel
        return per_draw((lines.peak + offset)[rows] - redraws.pixels[:, 0])

    weights, sigma = np.maximum(redraws.cut(profiles.weights), 1e-6), profiles.sigma[rows]
    noise = weights[:, None] * redraws.noise
    wobble = smoothed(noise, sigma) / smoothed(weights, sigma)[:, None]
    smooth = redraws.cut(profiles.smooth)[:, None] + wobble
    # Swamped pixels take the smooth curve's value.
    redrawn = (weights * redraws.cut(profiles.excess))[:, None] + noise
    filled = redrawn + (1 - weights[:, None]) * smooth
    smooth, filled = smooth.reshape(-1, width), filled.reshape(-1, width)
    total = running_total(filled)

    def flux_between(low: Array, high: Array) -> Array:
        """The flux of each draw between two fractional pixels."""
        ends = np.clip(np.column_stack([low, np.maximum(high, low)]) + 0.5, 0, width - 1e-6)
        index = ends.astype(int)
        up_to_ends = pick(total, index) + (ends - index) * pick(filled, index)
        return np.asarray(up_to_ends[:, 1] - up_to_ends[:, 0])

    pixels, is_double = np.arange(width), per_draw(observation.peaks.is_double[rows])
    red, blue, valley = (per_draw(x[rows] - redraws.pixels[:, 0]) for x in observation.peaks)
    reach = per_draw(np.maximum(2 * sigma, 1))
    reach = np.where(is_double, np.minimum(reach, red - valley - 1), reach)
    red = np.where(abs(pixels - red[:, None]) <= reach[:, None], smooth, -np.inf).argmax(axis=1)
    valley = valley_between(smooth, blue, red)
    split = vertex(-smooth, valley)
    deviates = np.append(0, even_normals(count - 1))
    wander = np.outer((observation.red_error / lines.pixel)[rows], deviates).ravel()
    top = position_of(observation.red) + wander

    step, base = per_draw(lines.step[rows]), per_draw(redraws.cut(profiles.base))
    fwhm = step * peak_width(smooth, red, valley * is_double, per_draw(sigma))

    low, high, zero = map(position_of, (observation.flux.low, observation.flux.high, systemic))
    foot = np.where((smooth <= 0) & (pixels < red[:, None]), pixels, 0).max(axis=1)
    red_start = np.where(is_double, split, np.maximum(foot, low))
    parting = np.where(is_double, split, zero)
    bluest = np.where(is_double, low, np.minimum(low, zero - (high - zero)))
    centre, whole = (flux_between(zero - x / step, zero + x / step) for x in (CENTRE, WHOLE))
    depth = _ratio(pick(smooth, valley) + pick(base, valley), pick(smooth, red) + pick(base, red))
    found = {
        "v_valley": np.where(is_double, step * (split - zero), np.nan),
        "valley_depth": np.where(is_double, depth, np.nan),
        "fwhm_red": fwhm,
        "asymmetry": _ratio(flux_between(top, high), flux_between(red_start, top)),
        "blue_to_red": _ratio(flux_between(bluest, parting), flux_between(parting, high)),
        "f_cen": _ratio(centre, whole),
    }
    samples = {name: centred(values.reshape(-1, count)) for name, values in found.items()}
    sharpness = observation.sharpness(samples["fwhm_red"].shape[1])[rows]
    blur = SPEED_OF_LIGHT / lines.resolving_power[rows, None] / sharpness
    # A peak that noise has made narrower than the instrument is taken to be just as wide.
    widths = (
        samples["fwhm_red"] + np.maximum(median(blur) - median(samples["fwhm_red"]), 0)[:, None]
    )
    samples["fwhm_corrected"] = np.sqrt(np.maximum(widths, blur) ** 2 - blur**2)
    return samples


def _ratio(above: Array, below: Array) -> Array:
    """The ratio, or NaN where the denominator is not positive."""
    return np.asarray(above / np.where(below > 0, below, np.nan))
