"""A whole spectrum made ready for the search: its smooth continuum, and the noise about that."""

import numpy as np
import scipy

from lyakit._support.arrays import Array, median
from lyakit._support.constants import FWHM_PER_SIGMA, LYA, SPEED_OF_LIGHT
from lyakit._support.errors import NoLineError
from lyakit.finding.line_list import line_list
from lyakit.finding.windows import LineWindows

SHARPER = 1.2
"""A compact galaxy's lines are so much sharper than a preset, which is for a filled slit."""
UNKNOWN_BLUR = 2.5
"""Pixels of FWHM, where the resolution is not known."""
KNOT_PIXELS, KNOT_SPEED, MOST_KNOTS = 30, 6000.0, 30
"""The continuum's knots are at least so many pixels, and so many km/s, apart."""
FLOOR = 0.04
"""No model of a pixel is better than this share of its flux."""
CLIP = 2.5
"""Pixels that lie more than so many σ from the continuum count for less in it."""
NARROW = 150.0
"""km/s: the FWHM of the line by which the noise is measured."""
FINEST = 40.0
"""km/s. Finer pixels are binned, which loses nothing of such a line and bounds the work."""
FEWEST = 5
"""A spectrum needs at least so many pixels once it is binned."""
TINY = 0.1
"""No pixel's error is less than this share of the median."""
REACH = 3.5
"""A line is evaluated out to so many σ."""
OWN_LINES, OWN_TROUGH, SPACE = 400.0, 12.0, 3000.0
"""The km/s either side of the Milky Way's absorption lines, and the Å either side of its Lyα, that
are left out. Its lines are strong only below SPACE Å."""


class Pixels:
    """The m good pixels of one spectrum's `window`, in about so many `bins` at most.

    Attributes:
        unit: the median error, in the spectrum's unit. The other fluxes are in units of it.
        wavelength, width, flux, weight: (m,). The weight is the inverse variance.
        blur: (m,) the instrument's σ in Å, with the width of a pixel.
        splines: (m, knots) the continuum's basis.
        continuum: (m,) a fit of those that passes over lines.
        brightness: (m,) the same, but no less than the noise could hide.
        signal, precision: (m,) for a narrow line on each pixel, its flux over its variance, and
            one over that variance.
    """

    def __init__(self, window: LineWindows, bins: float = np.inf) -> None:
        self.wavelength, flux, error, self.width, fwhm = _binned(window, bins)
        self.unit = float(median(error))
        self.flux, error = flux / self.unit, error / self.unit
        self._fwhm = np.where(np.isnan(fwhm), SHARPER * UNKNOWN_BLUR * self.width, fwhm)
        self.blur = self.blur_if(SHARPER)
        self.splines = self._splines()
        self.weight = 1 / (error**2 + (FLOOR * self.flux) ** 2)
        self.continuum = self._clipped_fit()
        narrow = self.profiles(self.wavelength, NARROW)
        signal, precision = self.filtered(self.flux - self.continuum, *narrow)
        # What is no line still scatters more than its errors say, if it is rough or correlated.
        error *= max(median(abs(signal) / np.sqrt(precision)) / scipy.special.ndtri(0.75), 1)
        self.weight = 1 / (error**2 + (FLOOR * self.flux) ** 2)
        self.signal, self.precision = self.filtered(self.flux - self.continuum, *narrow)
        self._narrow = narrow
        per_knot = np.sqrt(self.splines.shape[1] / error.size)
        self.brightness = np.hypot(np.maximum(self.continuum, 0), 3 * per_knot * error)

    def blur_if(self, sharper: float) -> Array:
        """The `blur` of a source that is so many times sharper than the spectrum's `fwhm`."""
        return np.asarray(np.hypot(self._fwhm / sharper / FWHM_PER_SIGMA, self.width / np.sqrt(12)))

    def profiles(self, centre: Array, fwhm: Array | float) -> tuple[Array, Array]:
        """The pixels and the values, each (..., w), of Gaussian lines of unit flux.

        They lie at these observed Å, and have their own `fwhm` in km/s.
        """
        sigma = self.sigma(centre, fwhm)
        first, end = (self.wavelength.searchsorted(centre + x * sigma) for x in (-REACH, REACH))
        index = first[..., None] + np.arange((end - first).max(initial=1))
        is_inside, index = index < end[..., None], np.minimum(index, self.flux.size - 1)
        offset = (self.wavelength[index] - centre[..., None]) / sigma[..., None]
        height = is_inside / (np.sqrt(2 * np.pi) * sigma[..., None])
        return index, height * np.exp(-np.minimum(offset**2 / 2, 50))

    def sigma(self, centre: Array, fwhm: Array | float) -> Array:
        """The observed σ in Å of those lines."""
        intrinsic = centre * fwhm / SPEED_OF_LIGHT / FWHM_PER_SIGMA
        return np.asarray(np.hypot(self.at(centre, self.blur), intrinsic))

    def filtered(self, values: Array, index: Array, shape: Array) -> tuple[Array, Array]:
        """For `profiles` in these `values`: each flux over its variance, and one over that."""
        weighted = shape * self.weight[index]
        signal = np.einsum("nw,nw->n", weighted, values[index])
        return signal, np.einsum("nw,nw->n", weighted, shape)

    def narrow_snr(self, values: Array) -> Array:
        """The signal-to-noise of a narrow line on each pixel of these `values`."""
        return np.asarray(self.filtered(values, *self._narrow)[0] / np.sqrt(self.precision))

    def at(self, wavelength: Array | float, values: Array) -> Array:
        return np.asarray(np.interp(wavelength, self.wavelength, values))

    def nearest(self, wavelength: Array) -> tuple[Array, Array]:
        """The pixel nearest to each of these Å, and whether it is near enough to cover it."""
        index = ((self.wavelength[1:] + self.wavelength[:-1]) / 2).searchsorted(wavelength)
        return index, abs(self.wavelength[index] - wavelength) < 1.5 * self.width[index]

    def _splines(self) -> Array:
        """Cubic B-splines, even in the pixels."""
        count = self.flux.size
        speed = SPEED_OF_LIGHT * np.sum(self.width / self.wavelength)
        spans = int(np.clip(min(count / KNOT_PIXELS, speed / KNOT_SPEED), 1, MOST_KNOTS))
        edges = self.wavelength[np.linspace(0, count - 1, spans + 1).astype(int)]
        knots = np.pad(edges, 3, "edge")
        return np.asarray(scipy.interpolate.BSpline(knots, np.eye(spans + 3), 3)(self.wavelength))

    def _clipped_fit(self) -> Array:
        clipped, ridge = self.weight, 1e-12 * np.eye(self.splines.shape[1])
        for _ in range(4):
            weighted = self.splines.T * clipped
            heights = np.linalg.solve(weighted @ self.splines + ridge, weighted @ self.flux)
            continuum = self.splines @ heights
            squares = self.weight * (self.flux - continuum) ** 2
            clipped = self.weight / np.maximum(squares / CLIP**2, 1) ** 2
        return np.asarray(continuum)


def _binned(window: LineWindows, bins: float) -> tuple[Array, ...]:
    """The wavelength, flux, error, width and FWHM of the pixels, once they are binned."""
    good = window.good[0]
    if window.has_milky_way[0]:
        good = good & ~_on_milky_way(window.wavelength[0])
    columns = window.wavelength, window.flux, window.error, window.fwhm_by_pixel
    wavelength, flux, error, fwhm = (column[0, good] for column in columns)
    speed = np.log(wavelength) * SPEED_OF_LIGHT
    finest = max(FINEST, np.ptp(speed) / bins) if speed.size else FINEST
    starts = np.flatnonzero(np.diff(speed // finest, prepend=-1))
    if starts.size < FEWEST:
        raise NoLineError("The spectrum is too short to show a line beside its continuum.")
    unit = median(error)
    # Pixels at a detector's edge can claim tiny errors, and would outweigh all the others.
    weight = (unit / np.maximum(error, unit * TINY)) ** 2
    total = np.add.reduceat(weight, starts)
    wavelength, flux, fwhm = (
        np.add.reduceat(weight * x, starts) / total for x in (wavelength, flux, fwhm)
    )
    width = np.add.reduceat(np.diff(window.edges[0])[good], starts)
    return wavelength, flux, unit / np.sqrt(total), width, fwhm


def _on_milky_way(wavelength: Array) -> Array:
    lines = line_list()
    local = lines.laboratory[(lines.ratio < 0) & (lines.laboratory < SPACE)]
    speed = SPEED_OF_LIGHT * abs(wavelength[:, None] / local - 1).min(axis=1)
    return np.asarray((speed < OWN_LINES) | (abs(wavelength - LYA) < OWN_TROUGH))
