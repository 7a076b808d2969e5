"""The Lyα cross-section of neutral hydrogen."""

import numpy as np
from scipy.special import voigt_profile

import lyakit
from lyakit import Array

STRENGTH = 0.026540 * 0.4162
"""π e² / (m c) in cm² Hz, times the oscillator strength."""
DECAY_RATE = 6.265e8
"""Per second."""
DOPPLER_B = 30.0
"""km/s. From 10¹⁹ atoms per cm² up, the core that it sets is black whatever its value."""
LYMAN_LIMIT = 911.75
LIGHT = lyakit.SPEED_OF_LIGHT * 1e13
"""Å per second."""


def cross_section(wavelength: Array) -> Array:
    """cm² per atom at these Å in the gas's frame: a Voigt profile in frequency (Draine 2011,
    §6.4 and §6.5)."""
    centre = LIGHT / lyakit.LYA
    sigma = centre * DOPPLER_B / lyakit.SPEED_OF_LIGHT / np.sqrt(2)
    profile = voigt_profile(LIGHT / wavelength - centre, sigma, DECAY_RATE / (4 * np.pi))
    return np.asarray(STRENGTH * profile)


def transmission(log_nh: Array, section: Array) -> Array:
    """(n, bins), for n columns in log cm⁻² and the cross-`section`, (bins,) or (n, bins)."""
    depth = (10.0**log_nh).astype(np.float32)[:, None] * section.astype(np.float32)
    # Deeper still, the result would be a denormal number, and those are slow.
    return np.asarray(np.exp(-np.minimum(depth, 30)))
