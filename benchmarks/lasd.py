"""The 65 HST/COS galaxies, as observed and as MUSE and HETDEX would resolve them."""

import numpy as np
from scipy.special import ndtr

import lyakit
from benchmarks.common import read_rows

INSTRUMENTS = {"cos": (17_000, None), "muse": (2500, 2.1), "hetdex": (850, 2.5)}
"""The resolving power at Lyα, and the pixels that span a FWHM."""
BEST_SNR = 30
"""Noise is added until the brightest pixel of a degraded spectrum has no more than this."""
HALF_RANGE = 0.05


def galaxies():
    return read_rows("lasd/catalogue.csv")


def spectrum_of(row, instrument):
    spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    power, sampling = INSTRUMENTS[instrument]
    if sampling is None:
        return spectrum
    rng = np.random.default_rng([int(row["paper_label"]), power])
    middle = lyakit.LYA * (1 + row["z"])
    near = spectrum.sel(wavelength=slice(middle * (1 - HALF_RANGE), middle * (1 + HALF_RANGE)))
    wavelength, flux, error = (near[name].values for name in ("wavelength", "flux", "error"))
    good, fwhm = np.isfinite(flux), middle / power
    sigma = np.sqrt(fwhm**2 - (middle / row["resolution"]) ** 2) / lyakit.FWHM_PER_SIGMA
    pixel = fwhm / sampling
    edges = np.arange(wavelength[0] + rng.random() * pixel, wavelength[-1], pixel)
    shares = np.diff(ndtr((edges[:, None] - wavelength[good]) / sigma), axis=0)
    covered = shares.sum(axis=1) * np.median(np.diff(wavelength)) / pixel
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-30)
    centres, smooth = edges[:-1] + pixel / 2, shares @ flux[good]
    # Blurring correlates the noise that was there; this is the white noise of the same power.
    own = shares @ error[good] * np.sqrt(np.median(np.diff(wavelength)) / pixel)
    at_line = abs(centres / (lyakit.LYA * (1 + row["z_true"])) - 1) < 0.004
    total = np.maximum(own, smooth[at_line].max() / BEST_SNR)
    noisy = rng.normal(smooth, np.sqrt(total**2 - own**2))
    return lyakit.make_spectrum(centres, noisy, total, resolution=power, mask=covered < 0.7)
