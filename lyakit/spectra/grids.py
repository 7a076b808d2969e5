"""Spectra as the line finder takes them: on ascending pixels with no gaps, some marked as bad."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array, pick, runs
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit.spectra.cleaning import MIN_PIXELS, clean, good_pixels
from lyakit.spectra.many import Spectra
from lyakit.spectra.pixels import without_gaps

NOISELESS_ERROR = 3e-3
"""The error of a mock without noise, as a share of its peak. It needs one to be found and
fitted."""
FINEST_PIXEL = 1.0
"""In km/s. Finer pixels show no more of a galaxy, and smoothing costs their number squared."""
UNEVEN = 1.25
"""Steps that differ by this factor from the next may hide a gap."""


class Gridded(NamedTuple):
    """A block of n spectra of m pixels. A bad pixel has zero flux and an infinite error.

    Attributes:
        wavelength, flux, error, fwhm: (n, m).
        index: (n,) each one's position among those that were given.
        noise_estimated: (n,) whether it came with no errors.
    """

    wavelength: Array
    flux: Array
    error: Array
    fwhm: Array
    index: Array  # type: ignore[assignment]
    noise_estimated: Array

    def select(self, rows: Array) -> "Gridded":
        """The spectra at these ascending positions."""
        return self if len(rows) == len(self.index) else Gridded(*(x[rows] for x in self))

    def cut(self, start: Array, size: int) -> "Gridded":
        """The `size` pixels of each spectrum that begin at its `start`."""
        if size == self.flux.shape[1]:
            return self
        return self._replace(
            wavelength=runs(self.wavelength, start, size),
            flux=runs(self.flux, start, size),
            error=runs(self.error, start, size),
            fwhm=runs(self.fwhm, start, size),
        )

    def without(self, pixels: Array) -> "Gridded":
        """The same spectra, with these `pixels` marked as bad."""
        if not pixels.any():
            return self
        flux, error = np.where(pixels, 0, self.flux), np.where(pixels, np.inf, self.error)
        return self._replace(flux=flux, error=error)

    def widths_at(self, pixel: Array) -> tuple[Array, Array]:
        """The km/s of a pixel, and of a resolution element, at one pixel of each spectrum."""
        places = np.clip(pixel, 3, self.flux.shape[1] - 4)[:, None] + np.arange(-3, 3)
        wavelength = pick(self.wavelength, places)
        step = np.sort(np.diff(wavelength))[:, 2]
        element = np.fmax(pick(self.fwhm, pixel), 2 * step)
        return SPEED_OF_LIGHT * step / wavelength[:, 3], SPEED_OF_LIGHT * element / wavelength[:, 3]


def on_grids(
    spectra: Spectra, is_mock: bool, failures: dict[int, LyakitError]
) -> Iterator[Gridded]:
    """The spectra, together as far as their pixels allow. Unusable ones go into `failures`."""
    return map(_merged, _blocks(spectra, is_mock, failures))


def _blocks(spectra: Spectra, is_mock: bool, failures: dict[int, LyakitError]) -> Iterator[Gridded]:
    wavelength, flux, error, fwhm = spectra
    good, known = good_pixels(flux, error)
    if is_mock and not known.all():
        peak = flux.max(axis=1, where=good, initial=0, keepdims=True)
        error = np.where(known[:, None], error, NOISELESS_ERROR * peak)
    ready = (known | is_mock & (error[:, 0] > 0)) & (good.sum(axis=1) >= MIN_PIXELS)
    is_shared = len(flux) > 1 and wavelength.strides[0] == 0
    if is_shared and wavelength[0, 0] > wavelength[0, -1]:
        wavelength, flux, error, fwhm, good = (
            x[:, ::-1] for x in (wavelength, flux, error, fwhm, good)
        )
    steps = np.diff(wavelength[:1] if is_shared else wavelength)
    ready &= (steps > 0).all(axis=1) & (wavelength[:, 0] > 0)
    is_even = (steps[:, 1:] < UNEVEN * steps[:, :-1]) & (steps[:, :-1] < UNEVEN * steps[:, 1:])
    whole = Gridded(wavelength, flux, error, fwhm, np.arange(len(flux)), ~known).without(~good)
    together = ready & (is_even.all(axis=1) | is_shared)
    if together.any():
        block = whole.select(np.flatnonzero(together))
        yield block if is_even.all() or not is_shared else _filled(block)
    for row in np.flatnonzero(~together).tolist():
        try:
            cleaned = clean(wavelength[row], flux[row], error[row])
        except LyakitError as fault:
            failures[row] = fault
            continue
        single = Gridded(
            wavelength=wavelength[row, cleaned.rows][None],
            flux=cleaned.flux[None],
            error=cleaned.error[None],
            fwhm=fwhm[row, cleaned.rows][None],
            index=np.array([row]),
            noise_estimated=np.array([cleaned.noise_estimated or not known[row]]),
        )
        yield _filled(single.without(np.isnan(single.flux)))


def _merged(spectra: Gridded) -> Gridded:
    """The spectra, with any pixels that are far finer than FINEST_PIXEL averaged up to it."""
    (n, size), ends = spectra.flux.shape, spectra.wavelength[:, [0, -1]]
    step = SPEED_OF_LIGHT * np.log(ends[:, 1] / ends[:, 0]).max() / size
    if (count := min(int(FINEST_PIXEL / step), size // (8 * MIN_PIXELS))) < 2:
        return spectra
    wavelength, flux, error, fwhm = (
        x[:, : size - size % count].reshape(n, -1, count) for x in spectra[:4]
    )
    unit = error.min(axis=(1, 2), keepdims=True)
    weight = (unit / error) ** 2
    total = weight.sum(axis=2)
    with np.errstate(divide="ignore"):
        return spectra._replace(
            wavelength=wavelength.mean(axis=2),
            flux=(flux * weight).sum(axis=2) / np.maximum(total, 1e-300),
            error=unit[..., 0] / np.sqrt(total),
            fwhm=np.fmax.reduce(fwhm, axis=2),
        )


def _filled(spectra: Gridded) -> Gridded:
    """Spectra that share their wavelengths, with bad pixels in any gaps."""
    wavelength, places = without_gaps(spectra.wavelength[0])
    shape = len(spectra.index), wavelength.size
    flux, error, fwhm = (np.full(shape, value) for value in (0.0, np.inf, np.nan))
    flux[:, places], error[:, places], fwhm[:, places] = spectra.flux, spectra.error, spectra.fwhm
    wavelength = np.broadcast_to(wavelength, shape)
    return spectra._replace(wavelength=wavelength, flux=flux, error=error, fwhm=fwhm)
