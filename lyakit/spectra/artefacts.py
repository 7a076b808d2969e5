"""Pixels that are not the galaxy's light: airglow and single-pixel spikes."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr

from lyakit._support.arrays import Array, median, pick
from lyakit._support.constants import FWHM_PER_SIGMA, LYA, SPEED_OF_LIGHT
from lyakit.spectra.grids import Gridded
from lyakit.spectra.noise import rough_scale

AIRGLOW = {"geocoronal Lyα": (LYA, LYA, 3.0), "geocoronal O I": (1302.168, 1306.029, 1.0)}
"""First and last line of each group, and the widest margin that it needs, in vacuum Å."""
APERTURE = 25
"""A filled aperture is at most this many times as wide as the line-spread function."""
SPIKE_SIGMA = 6.0
SHARPEST, NARROWEST = 2.0, 130.0
"""A compact source is up to so many times sharper than one that fills the slit, but a galaxy's line
has a FWHM of its own of at least so many km/s."""
_AROUND = np.arange(-8, 9)


def airglow(spectra: Gridded) -> dict[str, Array]:
    """For each airglow feature that any of the spectra covers, its pixels."""
    wavelength, found = spectra.wavelength, {}
    for name, (first, last, widest) in AIRGLOW.items():
        if wavelength[:, 0].min() < 1.02 * last:
            fwhm = spectra.fwhm
            margin = np.fmin(widest, np.maximum(APERTURE * fwhm, widest / 2)) + 2 * np.fmax(fwhm, 0)
            found[name] = (wavelength > first - margin) & (wavelength < last + margin)
    return found


def shows_airglow(spectra: Gridded) -> Array:
    """Whether each has geocoronal Lyα, and so is no rest-frame spectrum.

    A pipeline has then blanked line centre, or it shines in the Milky Way's damped trough, where a
    galaxy's own light would not.
    """
    distance, good = abs(spectra.wavelength - LYA), spectra.error < np.inf
    centre, beside = distance < 0.4, (distance > 2.5) & (distance < 5)
    blanked = (centre & ~good).sum(axis=1) > np.maximum(centre.sum(axis=1) / 2, 2)
    middle, trough, continuum = (
        median(spectra.flux, pixels & good) for pixels in (centre, beside, distance > 20)
    )
    noise = median(spectra.error, good) * rough_scale(spectra.flux, spectra.error)
    in_trough = (continuum > 2 * noise) & (trough < continuum / 2) & (middle > 5 * continuum)
    return np.asarray(blanked | in_trough)


def borders_airglow(peaks: Array, reach: Array, covered: Array) -> Array:
    """Whether each line, (n, k), touches the pixels that airglow `covered`: if so, it is a wing."""
    beside = np.maximum(reach // 2, 3)
    return np.asarray(pick(covered, peaks - beside) | pick(covered, peaks + beside))


def spikes(spectra: Gridded) -> tuple[Array, Array]:
    """Pixels that no line can explain, and any that stand out alone; each (n, m).

    The first, single or in pairs, are sharper than the line-spread function allows, even for a
    compact source. Where that is not known it is taken as one pixel.
    """
    impossible, alone = np.zeros((2, spectra.flux.size), bool)
    shape = spectra.flux.shape
    good = np.flatnonzero(spectra.error < np.inf)
    error = spectra.error * rough_scale(spectra.flux, spectra.error)[:, None]
    flux, error = spectra.flux.take(good), error.take(good)
    jumps = np.flatnonzero(abs(np.diff(flux)) > SPIKE_SIGMA * np.minimum(error[1:], error[:-1]))
    if jumps.size:
        suspects = np.union1d(jumps, jumps + 1)
        # Each suspect's good neighbours, mirrored at the ends of its spectrum.
        rows, columns = np.divmod(good[suspects], shape[1])
        first, last = (np.searchsorted(good, (rows + k) * shape[1])[:, None] - k for k in (0, 1))
        around = first + abs(suspects[:, None] + _AROUND - first)
        around = np.maximum(last - abs(last - around), first)
        inner = np.minimum(columns, shape[1] - 2)
        step = spectra.wavelength[rows, inner + 1] - spectra.wavelength[rows, inner]
        fwhm = spectra.fwhm[rows, columns] + 1e-9
        own = spectra.wavelength[rows, columns] * NARROWEST / SPEED_OF_LIGHT
        widths = np.array([fwhm, np.hypot(fwhm / SHARPEST, own)])
        pixel, compact = np.minimum(FWHM_PER_SIGMA * np.nan_to_num(step / widths, nan=1), 10)
        # Half of what an unresolved line spills, or all that a compact source's does.
        spills = np.minimum(_spills(pixel) / 2, _spills(compact))
        lone, single, pair = _too_sharp(flux[around], error[around], *spills)
        alone[good[suspects[lone]]] = True
        impossible[good[np.append(suspects[single | pair], around[pair, 9])]] = True
    return impossible.reshape(shape), alone.reshape(shape)


def _spills(pixel: Array) -> Array:
    """The height of each neighbour of a Gaussian line that is centred on one pixel, and on a pair,
    over theirs: (2, n), for pixels that are `pixel` σ wide."""
    single = (ndtr(1.5 * pixel) - ndtr(pixel / 2)) / (2 * ndtr(pixel / 2) - 1)
    paired = (ndtr(2 * pixel) - ndtr(pixel)) / (ndtr(pixel) - 0.5)
    return np.array([single, paired])


def _too_sharp(
    flux: Array, error: Array, single: Array, paired: Array
) -> tuple[Array, Array, Array]:
    """Of the middle one of 17 pixels: whether it stands alone, spills less than the share `single`
    into its neighbours, or starts a pair that spills less than `paired`."""
    # Errors from photon counts are too small in pixels that noise pulled down, and a bright line
    # can be more jagged than its errors say.
    least = np.maximum(median(error), median(abs(np.diff(flux, 2))) * 1.4826 / np.sqrt(6))
    error = np.maximum(error, least[:, None])

    def sharper_than(spill: Array | float, width: int, flux: Array) -> Array:
        left, first, last, right = flux[:, [7, 8, 7 + width, 8 + width]].T
        is_high = np.minimum(first, last) - np.maximum(left, right) > SPIKE_SIGMA * error[:, 8]
        noise = np.hypot(spill * error[:, 8], np.hypot(error[:, 7], error[:, 8 + width]) / 2)
        # The second lowest: the lowest is biased by the noise.
        floor = np.sort(flux[:, 5 : 11 + width])[:, 1]
        shortfall = spill * ((first + last) / 2 - floor) - ((left + right) / 2 - floor)
        return np.asarray(is_high & (shortfall > 2 * noise))

    return (
        sharper_than(0.15, 1, flux) | sharper_than(0.15, 1, -flux),
        sharper_than(single, 1, flux) | sharper_than(single, 1, -flux),
        sharper_than(paired, 2, flux),
    )


def lone_outliers(residuals: Array, good: Array) -> Array:
    """Pixels whose residual, in standard deviations, is large and unlike its neighbours'."""
    size = abs(residuals)
    found, rows = np.zeros(size.shape, bool), np.flatnonzero(size.max(axis=1) > SPIKE_SIGMA)
    if rows.size:
        around = sliding_window_view(np.pad(size[rows], ((0, 0), (5, 5))), 11, axis=1)
        others = np.maximum(around[..., :5].max(axis=2), around[..., 6:].max(axis=2))
        typical = np.maximum(1.4826 * median(size[rows], good[rows]), 1)[:, None]
        found[rows] = size[rows] > np.maximum(SPIKE_SIGMA * typical, 3 * others)
    return found


def towering(flux: Array, error: Array, rows: Array) -> Array:
    """In the chosen `rows`, pixels that rise above both neighbours by far more than the noise, and
    than any step beside them."""
    found = np.zeros(flux.shape, bool)
    if rows.any() and flux.shape[1] >= 7:
        around = sliding_window_view(flux[rows], 7, axis=1)
        rise = around[..., 3] - around[..., [2, 4]].max(axis=2)
        steps = abs(np.diff(around))[..., [0, 1, 4, 5]].max(axis=2)
        found[rows, 3:-3] = rise > np.maximum(SPIKE_SIGMA * error[rows, 3:-3], 3 * steps)
    return found
