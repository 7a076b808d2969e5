"""Lines above their continuum, smoothed no more than finding their peaks takes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import correlate1d

from lyakit._support.arrays import Array, groups_of, median, pick
from lyakit.finding.windows import LineWindows
from lyakit.measuring.continuum_level import ORDINARY, ContinuumLevel
from lyakit.measuring.floor import Floor, floor_of
from lyakit.measuring.scatter import steady_weights
from lyakit.model.forward import PEAK_OFFSET

PEAK_SNR = 25.0
"""A line is smoothed until its peak has this signal-to-noise."""
MOST_SMOOTHING = 0.5
"""A line of signal-to-noise 10 is smoothed by at most this share of its half-width. A brighter one
is smoothed less."""
LEAST_SIGMA, LEAST_SMOOTHING = 0.5, 0.03
"""Every line is smoothed by at least so many pixels, and this share of its half-width, because a
bright line can be more jagged than its errors say."""


@dataclass(frozen=True)
class Profiles:
    """Arrays are (n, m) on the pixels of the `lines`, or (n,). Fluxes are in units of `unit`.

    Attributes:
        unit: the usual error of a pixel, in the data's unit.
        absorbed: the share of each pixel that lies on the IGM's side of the line.
        base: what the line stands on: the continuum, or the floor of an absorption trough.
        excess, error: the flux above that, and its noise, which is zero for bad pixels.
        weights: 1, but less for pixels whose noise would swamp the line.
        sigma: of the smoothing, in pixels.
        smooth, smooth_error: the excess, smoothed with those weights.
        near: the pixels in which the line may lie.
        is_redshifted: those that surely lie to the red of the systemic redshift.
    """

    lines: LineWindows
    continuum: ContinuumLevel
    floor: Floor
    unit: Array
    absorbed: Array
    base: Array
    excess: Array
    error: Array
    weights: Array
    sigma: Array
    smooth: Array
    smooth_error: Array
    near: Array
    is_redshifted: Array


def profiles_of(
    lines: LineWindows,
    continuum: ContinuumLevel,
    onset: Array | float,
    systemic: Array | float = np.inf,
) -> Profiles:
    """Subtract each line's continuum, and smooth what is left.

    `onset` is the km/s from each peak at which the IGM begins to absorb the continuum.
    `systemic` is the highest observed Å that line centre can have.
    """
    distance = abs(lines.velocity)
    unit = median(lines.error, lines.good)
    flux, error = ((x / unit[:, None]).astype(np.float32) for x in (lines.flux, lines.error))
    plain = steady_weights(error, ORDINARY)
    floor = floor_of(lines, continuum, plain, onset + PEAK_OFFSET)
    near = (lines.velocity >= floor.first[:, None]) & (lines.velocity <= floor.last[:, None])
    red, blue = (x[:, None] / unit[:, None] for x in (floor.red, floor.blue))
    pixels_from_onset = (lines.velocity - np.reshape(onset, (-1, 1))) / lines.step[:, None]
    absorbed = np.clip(0.5 - pixels_from_onset, 0, 1)
    absorbed = (absorbed * continuum.is_red[:, None]).astype(np.float32)
    base = (red + (blue - red) * absorbed).astype(np.float32)
    gain = lines.noise.variance_gain(np.maximum(2 * lines.half_width, 1)[:, None])[:, 0]
    excess = (flux - base) * lines.inside

    core = plain * (distance <= (np.maximum(lines.half_width / 2, 0.5) * lines.step)[:, None])
    height = np.einsum("nm,nm->n", core, excess) / np.maximum(core.sum(axis=1), 1e-6)
    sigma = _smoothing(lines, np.maximum(height, 1e-3), pick(error, lines.peak), gain)
    # Photon noise is highest on the line, whose pixels must still count in full.
    rough = smoothed(plain * excess, sigma) / np.maximum(smoothed(plain, sigma), 1e-6)
    weights = steady_weights(error, np.maximum(ORDINARY, rough / 3 * ~lines.is_forced[:, None]))
    error = np.where(lines.good, error, 0)
    # With a trace of weight, bridged pixels carry the curve across a wide gap.
    weights = np.maximum(weights, 1e-6)
    smooth, smooth_error = _curves(lines, excess, error, weights, sigma)
    return Profiles(
        lines=lines,
        continuum=continuum,
        floor=floor,
        unit=unit,
        absorbed=absorbed,
        base=base,
        excess=excess,
        error=error,
        weights=weights,
        sigma=sigma,
        smooth=smooth,
        smooth_error=smooth_error,
        near=near & lines.inside,
        is_redshifted=lines.wavelength > np.reshape(systemic, (-1, 1)),
    )


def smoothed_by(profiles: Profiles, sigma: Array) -> Profiles:
    """The same profiles, smoothed by about so many pixels."""
    sigma = _in_steps(np.maximum(sigma, LEAST_SIGMA))
    smooth, error = _curves(
        profiles.lines, profiles.excess, profiles.error, profiles.weights, sigma
    )
    return replace(profiles, sigma=sigma, smooth=smooth, smooth_error=error)


def _curves(
    lines: LineWindows, excess: Array, error: Array, weights: Array, sigma: Array
) -> tuple[Array, Array]:
    """The weighted and smoothed `excess`, and its error."""
    total = smoothed(weights, sigma)
    variance = smoothed((weights * error) ** 2, sigma, power=2)
    gain = lines.noise.variance_gain(2 * np.sqrt(np.pi) * sigma[:, None]).astype(np.float32)
    # A stretch that sky lines or gaps have thinned is trusted less than its noise alone says.
    smooth_error = np.where(total > 1e-4, np.sqrt(gain * variance / total) / total, np.inf)
    return smoothed(weights * excess, sigma) / total, smooth_error


def smoothed(values: Array, sigma: Array, power: int = 1) -> Array:
    """Smooth the last axis with each row's Gaussian of `sigma` pixels, raised to a `power`."""
    found = np.empty_like(values)
    for rows in groups_of(sigma.tolist()):
        reach = int(4 * sigma[rows[0]]) + 1
        kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma[rows[0]]) ** 2)
        found[rows] = correlate1d(values[rows], (kernel / kernel.sum()) ** power, mode="nearest")
    return found


def _smoothing(lines: LineWindows, height: Array, at_peak: Array, gain: Array) -> Array:
    """The σ in pixels to smooth by, for peaks of this `height` with the error `at_peak`."""
    noise = np.where(at_peak < np.inf, at_peak, 1)
    wanted = gain * (PEAK_SNR * noise / height) ** 2 / (2 * np.sqrt(np.pi))
    # This power of the signal-to-noise balances a peak's bias against its scatter.
    most = MOST_SMOOTHING * lines.half_width * (np.maximum(lines.snr, 4) / 10) ** (-2 / 7)
    least = np.maximum(LEAST_SIGMA, LEAST_SMOOTHING * lines.half_width)
    return _in_steps(np.maximum(np.minimum(wanted, most), least))


def _in_steps(sigma: Array) -> Array:
    """Round `sigma` to a power of 2^(1/3), so that many lines share a kernel."""
    return np.asarray(2 ** (np.rint(3 * np.log2(sigma)) / 3))
