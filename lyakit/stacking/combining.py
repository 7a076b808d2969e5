"""Many galaxies' spectra, each on its own pixels, combined in their rest frames."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import xarray as xr
from scipy.interpolate import CubicSpline

from lyakit._support.arrays import Array, bin_edges, median, quantiles, running_total
from lyakit._support.constants import FWHM_PER_SIGMA, LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit.finding.windows import Surroundings
from lyakit.spectra.spectrum import make_spectrum
from lyakit.stacking.members import RestFrame

Combination: TypeAlias = Literal["mean", "median"]
FEWEST = 2
"""A stack needs at least so many spectra."""
LEAST_COVERED = 0.5
"""A spectrum must cover this share of a pixel, and a pixel needs this share of the spectra."""
MOST_PIXELS = 20_000
BLUEST = 850.0
"""Rest Å, a little beyond the Lyman limit."""


def across_galaxies(flux: Array, covered: Array, shares: Sequence[float] | None = None) -> Array:
    """The mean at each pixel, or the quantiles at these `shares`, of the galaxies that cover it.

    `flux` and `covered` are (pixels, galaxies), and the quantiles (pixels, shares).
    """
    if shares is not None:
        return quantiles(flux, shares, covered)
    count = covered.sum(axis=1)
    return np.asarray(flux.sum(axis=1, where=covered) / np.where(count > 0, count, np.nan))


def stacked(
    members: Sequence[RestFrame], half_range: float, combine: Combination, resamples: int, seed: int
) -> xr.Dataset:
    """A rest-frame spectrum within `half_range` Å of Lyα, on the members' median pixel.

    Its `error` is its noise. The `scatter` of its `bootstrap` resamples also holds the variety of
    the galaxies, which moves a whole line at once, and so must not pass for the noise of a pixel.
    `count` has the galaxies in each pixel.
    """
    ends = np.log(np.array([max(LYA - half_range, BLUEST), LYA + half_range]) / LYA)
    step = max(np.median([m.step for m in members]) / SPEED_OF_LIGHT, np.ptp(ends) / MOST_PIXELS)
    wavelength = LYA * np.exp(step * np.arange(int(ends[0] / step), int(ends[1] / step) + 1))
    edges = bin_edges(wavelength)
    flux, error = np.stack([_averaged(member.exposures, edges) for member in members], axis=-1)
    has = np.isfinite(error)
    count = has.sum(axis=1)
    enough = count >= max(LEAST_COVERED * len(members), FEWEST)
    if not enough.any():
        raise LyakitError("The spectra have no rest-frame wavelengths in common.")
    kept = slice(enough.argmax(), enough.size - enough[::-1].argmax())
    wavelength, flux, error, has, count, enough = (
        x[kept] for x in (wavelength, flux, error, has, count, enough)
    )

    def combined(chosen: Array) -> Array:
        shares = [0.5] if combine == "median" else None
        return across_galaxies(flux[:, chosen], has[:, chosen], shares).ravel()

    rng, stack = np.random.default_rng(seed), combined(np.arange(len(members)))
    draws = np.array(
        [combined(rng.integers(len(members), size=len(members))) for _ in range(resamples)]
    )
    n = np.maximum(count, FEWEST)
    # Resamples of n galaxies scatter too little, as a variance does without Bessel's correction.
    draws = stack + np.nan_to_num(draws - stack) * np.sqrt(n / (n - 1))
    noise = np.sqrt(np.sum(error**2, axis=1, where=has)) / n
    if combine == "median":
        # Where galaxies differ by more than their noise, a median follows only a few of them.
        bends = np.diff(np.pad(draws - stack, ((0, 0), (1, 1)), "edge"), 2)
        jitter = bends.std(axis=0) / np.sqrt(6)
        noise = np.maximum(np.nan_to_num(median(error, has)) / np.sqrt(n), jitter)
    width = blur_of(members)
    resolution = SPEED_OF_LIGHT / width if np.isfinite(width) else None
    spectrum = make_spectrum(
        wavelength,
        stack,
        noise,
        mask=~enough,
        resolution=resolution,
        unit="Angstrom",
        frame="vacuum",
    )
    more = {
        "count": ("wavelength", count),
        "scatter": ("wavelength", np.maximum(draws.std(axis=0), noise)),
        "bootstrap": (("resample", "wavelength"), draws),
    }
    return spectrum.assign(more).drop_attrs(deep=False)


def blur_of(members: Sequence[RestFrame]) -> float:
    """The stack's FWHM in km/s: the rms of each one's own and its redshift's, in quadrature."""
    return float(np.sqrt(np.mean([m.blur**2 + (FWHM_PER_SIGMA * m.z_error) ** 2 for m in members])))


def _averaged(exposures: Sequence[Surroundings], edges: Array) -> tuple[Array, Array]:
    """One galaxy's flux and error between these `edges`. Its exposures count by their usual noise,
    since weights that follow each pixel's would favour those that photon noise has pulled down."""
    flux, error = np.stack([_rebinned(exposure, edges) for exposure in exposures], axis=1)
    covered = error < np.inf
    usual = np.nan_to_num(median(error, covered), nan=1)[:, None]
    weights = covered * (usual.min() / usual) ** 2
    weights /= np.maximum(weights.sum(axis=0), 1e-300)
    noise = np.hypot.reduce(weights * np.where(covered, error, 0), axis=0)
    return (weights * flux).sum(axis=0), np.where(covered.any(axis=0), noise, np.inf)


def _rebinned(exposure: Surroundings, edges: Array) -> tuple[Array, Array]:
    """Its flux and error between these `edges`: zero and infinite where it has too little."""
    old_edges, good = bin_edges(exposure.wavelength), exposure.error < np.inf
    widths, at = np.diff(old_edges), np.clip(edges, old_edges[0], old_edges[-1])

    def summed(values: Array) -> Array:
        return np.asarray(np.diff(np.interp(at, old_edges, running_total(values * widths))))

    has, span = summed(good) > LEAST_COVERED * np.diff(edges), np.maximum(np.diff(at), 1e-12)
    # A spline through the running total conserves the flux, and adds no blur of its own.
    flux = np.diff(CubicSpline(old_edges, running_total(exposure.flux * widths))(at)) / span
    variance = summed(
        np.where(good, exposure.error, 0) ** 2 * np.minimum(widths, np.median(np.diff(edges)))
    )
    return np.where(has, flux, 0), np.where(has, np.sqrt(abs(variance)) / span, np.inf)
