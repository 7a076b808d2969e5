"""A matched filter for emission lines, weighted by the measured noise, for many spectra at once."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from lyakit._support.arrays import Array, median, pick, quantiles, running_total
from lyakit._support.constants import LYA
from lyakit.spectra.continuum import baseline_of, continuum_of
from lyakit.spectra.grids import Gridded
from lyakit.spectra.noise import FEWEST, Noise, measure_noise

DETECTION, SECURE = 4.0, 4.7
"""The signal-to-noise that a line needs, and below which it is doubted. White noise passes the
first in about 1% of searches of ±3000 km/s."""
HINT, AT_GUESS = 3.3, 400.0
"""A line within AT_GUESS km/s of the guess needs only the HINT, which noise passes as seldom."""
BLUEST = -0.004
"""The lowest redshift of a peak."""
DARK = 0.25
"""Pixels of a trough are dark if they have less than this share of the continuum."""
HALF_WIDTHS = 30.0 * 1.5 ** np.arange(11)
"""The half-widths of the boxes that are tried, in km/s."""
SAME_LINE = 900.0
"""km/s within which two peaks belong to one line."""
COARSE, SHOULDER, BEYOND = 700.0, 1.25, np.arange(3, 8)
"""With pixels of more km/s, a line must be so many times the level so many pixels to its red."""
MOST_LINES = 16
PROBES = np.linspace(-1, 1, 25)
"""The places within a box at which its peak is sought."""


class Lines(NamedTuple):
    """Emission lines, one an entry; or (n, k) of them, strongest first, padded with `snr` 0.

    Attributes:
        peak, wavelength: the brightest pixel's number, and its observed Å.
        reach: the pixels on either side of the centre of the box that fits the line best.
        contrast: the peak over the continuum or, in a trough, over its floor.
        in_trough: whether it rises from the floor of an absorption trough.
    """

    peak: Array
    wavelength: Array
    snr: Array
    reach: Array
    contrast: Array
    in_trough: Array

    @property
    def z(self) -> Array:
        """The redshift of the peak, if this is Lyman-alpha."""
        return self.wavelength / LYA - 1

    @property
    def exceeds_twice_continuum(self) -> Array:
        return self.contrast > 2

    @property
    def is_emission(self) -> Array:
        """Whether it is surely neither a ripple nor the continuum between two troughs."""
        return np.asarray(self.exceeds_twice_continuum & ~self.in_trough)

    def select(self, index: Array | int | tuple[Array | int, ...]) -> "Lines":
        return Lines(*(x[index] for x in self))


class LineSearch:
    """How significant a line would be at each pixel, for pixels that span about `step` km/s.

    `hidden` pixels are left out. A row's outcome does not depend on the other rows.

    Attributes:
        error: (n, m) the measured noise.
        excess: (n, m) the flux above the level that a line would rise from, on any scale.
        continuum: (n, m) on the same scale.
        continuum_step: (n, m) how far the level on either side of a pixel is from that.
    """

    def __init__(self, spectra: Gridded, step: float, hidden: Array) -> None:
        self.step, self._wavelength = step, spectra.wavelength
        good = spectra.error < np.inf
        unit = np.nan_to_num(median(spectra.error, good), nan=1)[:, None]
        flux, steadied = spectra.flux / unit, _steadied(spectra.error / unit, good)
        error, good = np.where(hidden, np.inf, steadied), good & ~hidden
        weight = error**-2
        self._reaches = np.unique((HALF_WIDTHS / step).astype(int))
        self._reaches = self._reaches[self._reaches <= max(flux.shape[1] // 3, self._reaches[0])]

        sides = continuum_of(flux, weight, step)
        self.continuum = sides.by_pixel(sides.between, flux.shape[1])
        self.continuum_step = sides.by_pixel(sides.higher - sides.between, flux.shape[1])
        noise, factor = measure_noise(flux, self.continuum, error, step)
        in_sums = noise.scale[:, None] * np.sqrt(noise.variance_gain(2 * self._reaches[-1:] + 1))
        self._baseline, depth = baseline_of(flux, weight / factor**2, step, sides, in_sums)
        self._in_trough = depth < 1
        self._brightest = quantiles(sides.higher, [0.8])[:, 0]
        # A dark trough has noise of its own, and none of the galaxy's features to mistake for it.
        self._noises = [noise, Noise(*(x.copy() for x in noise))]
        is_dark = good & (depth < DARK)
        if (rows := np.flatnonzero(is_dark.sum(axis=1) >= 2 * FEWEST)).size:
            only_dark = np.where(is_dark[rows], error[rows], np.inf)
            # They are few, and a weak line among them would pass for correlation.
            most = np.minimum(noise.correlation[rows], 0.5)
            dark, factors = measure_noise(flux[rows], self._baseline[rows], only_dark, step, most)
            rows, dark_factor = rows[dark.pixels > 0], factors[dark.pixels > 0]
            for field, value in zip(self._noises[1], dark.select(dark.pixels > 0), strict=True):
                field[rows] = value
            factor = factor.copy()
            factor[rows] = np.where(self._in_trough[rows], dark_factor, factor[rows])
        self.error = steadied * factor * unit
        self._gains = np.array([n.variance_gain(2 * self._reaches + 1) for n in self._noises])

        weight /= factor**2
        self._weighted_flux = weight * flux
        self.excess = (flux - self._baseline) * good
        self._signal, self._weight = running_total(weight * self.excess), running_total(weight)
        self._flux_and_good = flux, good

    @cached_property
    def lines(self) -> Lines:
        """The k strongest lines of each spectrum, (n, k)."""
        lines = self._distinct_lines(*self._significance())
        if self.step > COARSE:
            lines.snr[_are_shoulders(lines, *self._flux_and_good)] = 0
        return lines

    @property
    def continuum_noise(self) -> Noise:
        """The noise as measured outside any dark trough."""
        return self._noises[0]

    def noise_at(self, rows: Array, lines: Lines) -> Noise:
        """The noise as measured where each of these lines lies."""
        return Noise(*np.array(self._noises)[lines.in_trough.astype(int), :, rows].T)

    def means(self, rows: Array, start: Array, stop: Array) -> tuple[Array, Array]:
        """The mean flux from these pixels up to those, (n, k), and its error."""
        weight = np.maximum(_between(self._weight, rows, start, stop), 1e-12)
        # Correlation adds less than this to the variance of a short sum.
        gain = np.minimum(self._gains[0, rows, -1:], np.maximum(stop - start, 1))
        return _between(self._flux, rows, start, stop) / weight, np.sqrt(gain / weight)

    def cells(self, rows: Array, edges: Array) -> tuple[Array, Array]:
        """The `excess` over its variance, and one over that, summed between fractional pixel
        numbers, (n, k + 1)."""
        whole, share = np.divmod(edges, 1)
        start = whole.astype(int)
        signal, weight = (
            np.diff(
                _between(x, rows, 0 * start, start) + share * _between(x, rows, start, start + 1)
            )
            / self._gains[0, rows, -1:]
            for x in (self._signal, self._weight)
        )
        return signal, weight

    @cached_property
    def _flux(self) -> Array:
        return running_total(self._weighted_flux)

    def prominence(self, rows: Array, lines: Lines) -> Array:
        """Each line's signal over the spread of the signal in like boxes around it."""
        pixels = np.arange(0, self.excess.shape[1], self.excess.shape[1] // 256 + 1)
        signal, weight = self._box_sums(rows, pixels, lines.reach[:, None])
        box = np.searchsorted(self._reaches, lines.reach)
        gain = self._gains[lines.in_trough.astype(int), rows, box][:, None]
        apart = np.maximum(3 * lines.reach, SAME_LINE / self.step)[:, None]
        around = (abs(pixels - lines.peak[:, None]) > apart) & (weight > 1e-9)
        around &= self._in_trough[rows][:, pixels] == lines.in_trough[:, None]
        # The upper side alone: absorption lines cannot pass for emission.
        middle, upper = quantiles(signal / np.sqrt(weight * gain), (0.5, 0.84), around).T
        is_enough = around.mean(axis=1) * self.excess.shape[1] >= 16 * np.maximum(lines.reach, 1)
        return np.where(is_enough, (lines.snr - middle) / np.maximum(upper - middle, 1), lines.snr)

    def full_width(self, rows: Array, lines: Lines) -> Array:
        """The pixels over which each line is above half its peak."""
        reach, peak = np.maximum(lines.reach[:, None], 1), lines.peak[:, None]
        places = peak + np.rint(reach * np.linspace(-5, 5, 61)).astype(int)
        signal, weight = self._box_sums(rows, places, lines.reach[:, None] // 3)
        smooth = signal / weight
        return np.asarray((smooth > smooth[:, 30:31] / 2).sum(axis=1) * reach[:, 0] / 6)

    def _significance(self) -> tuple[Array, Array]:
        """At each pixel, the highest signal-to-noise of any box, and that box's reach."""
        margin, pixels = self._reaches[-1], self.excess.shape[1]
        signal, weight = (
            np.pad(total, ((0, 0), (margin, margin)), "edge")
            for total in (self._signal, self._weight)
        )
        best = np.zeros(self.excess.shape, np.float32)
        reaches = np.zeros(self.excess.shape, np.int32)
        snr, variance = np.empty((2, *best.shape), np.float32)
        has_trough = self._in_trough.any()
        for box, reach in enumerate(self._reaches.tolist()):
            before = slice(margin - reach, margin - reach + pixels)
            after = slice(margin + reach + 1, margin + reach + 1 + pixels)
            np.subtract(weight[:, after], weight[:, before], out=variance)
            np.subtract(signal[:, after], signal[:, before], out=snr)
            bright, dark = self._gains[:, :, box, None].astype(np.float32)
            variance *= bright + self._in_trough * (dark - bright) if has_trough else bright
            snr /= np.sqrt(np.maximum(variance, 1e-9, out=variance), out=variance)
            # The boxes grow, so the last to do better is the best.
            np.maximum(reaches, (snr > best) * np.int32(reach), out=reaches)
            np.maximum(best, snr, out=best)
        return best, reaches

    def _distinct_lines(self, snr: Array, reaches: Array) -> Lines:
        """Each significant line once. Close peaks are one line."""
        rows, pixels = np.arange(len(snr)), np.arange(snr.shape[1], dtype=np.int32)
        kinds = int, float, float, int, float, bool
        found = Lines(*(np.zeros((len(snr), MOST_LINES), kind) for kind in kinds))
        for number in range(MOST_LINES):
            centre = snr.argmax(axis=1)
            if not (left := pick(snr, centre) >= HINT).all():
                rows, centre, snr, reaches = rows[left], centre[left], snr[left], reaches[left]
            if not rows.size:
                break
            reach = pick(reaches, centre)
            inside = np.clip(np.rint(centre[:, None] + reach[:, None] * PROBES), 0, pixels[-1])
            signal, weight = self._box_sums(rows, inside.astype(int), reach[:, None] // 3)
            best = (signal / weight - 2 * weight**-0.5).argmax(axis=1)
            peak = pick(inside, best).astype(int)
            in_trough, level = self._in_trough[rows, peak], self._baseline[rows, peak]
            # Between two troughs the continuum itself is far above its surroundings.
            under = np.where(in_trough, level, np.maximum(level, self._brightest[rows]))
            contrast = (level + pick(signal / weight, best)) / np.maximum(under, 1e-9)
            contrast[under <= 0] = np.inf
            about = pick(snr, centre), reach, contrast, in_trough
            for field, value in zip(
                found, (peak, self._wavelength[rows, peak], *about), strict=True
            ):
                field[rows, number] = value
            # A wide box centred elsewhere can still owe its signal to this line.
            extent = np.maximum(2.5 * reach, max(SAME_LINE / self.step, 2)).astype(np.int32)
            snr *= abs(pixels - centre[:, None].astype(np.int32)) - reaches > extent[:, None]
        # What barely rises from a trough's floor is its wall, or the continuum between two.
        found.snr[found.in_trough & ~found.exceeds_twice_continuum] = 0
        # No galaxy approaches so fast, and the bluest features of a spectrum are the Milky Way's.
        found.snr[found.z < np.where(found.in_trough, 0, BLUEST)] = 0
        return Lines(*(field[:, : number + 1] for field in found))

    def _box_sums(self, rows: Array, centres: Array, reach: Array) -> tuple[Array, Array]:
        ends = rows, centres - reach, centres + reach + 1
        return _between(self._signal, *ends), np.maximum(_between(self._weight, *ends), 1e-12)


def _between(totals: Array, rows: Array, start: Array, stop: Array) -> Array:
    """Sums from running `totals`, for the pixels from `start` up to `stop` in these `rows`."""
    first, last = rows[:, None] * totals.shape[1], totals.shape[1] - 1
    return np.asarray(
        totals.take(first + stop.clip(0, last)) - totals.take(first + start.clip(0, last))
    )


def _are_shoulders(lines: Lines, flux: Array, good: Array) -> Array:
    """In coarse pixels the top of a break is a bump, since the continuum falls to the red of it.
    Unlike a line, it hardly rises above the pixels just beyond it."""
    beyond = lines.peak[..., None] + BEYOND
    red = np.nan_to_num(median(pick(flux, beyond), pick(good, beyond)), nan=-np.inf)
    return np.asarray(pick(flux, lines.peak) < SHOULDER * red)


def _steadied(error: Array, good: Array) -> Array:
    """Errors from photon counts are smallest where noise pulled the flux down: floor those."""
    rows = np.flatnonzero(error.min(axis=1) < 0.8)
    if rows.size:
        padded = np.pad(np.where(good[rows], error[rows], 0), ((0, 0), (7, 7)), "reflect")
        usual = median_filter(padded.ravel(), 15).reshape(padded.shape)[:, 7:-7]
        error[rows] = np.maximum(error[rows], usual)
    return error
