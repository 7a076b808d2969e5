"""The Lyα cross-section of neutral hydrogen, far into its wings, for absorbers and for the IGM."""

import numpy as np
from scipy.special import voigt_profile

from lyakit._support.arrays import Array
from lyakit._support.constants import LYA, SPEED_OF_LIGHT

STRENGTH = 0.026540 * 0.4162
"""π e² / (m c) in cm² Hz, times the oscillator strength."""
DECAY_RATE = 6.265e8
"""Per second."""
DOPPLER_B = 30.0
"""km/s. From 10¹⁹ atoms per cm² up, the core that it sets is black whatever its value."""
FREQUENCY = SPEED_OF_LIGHT * 1e13 / LYA
"""Hz."""
BLUEST_CORRECTED = 1100.0
"""Å. Bach & Lee's correction holds to the red of this."""


def cross_section(wavelength: Array) -> Array:
    """cm² per atom at these Å in the gas's frame.

    It is a Voigt profile in frequency (Draine 2011, §6.4 and §6.5), times the correction of Bach &
    Lee (2015) for the atom's other levels, which strengthens the red wing.
    """
    sigma = FREQUENCY * DOPPLER_B / SPEED_OF_LIGHT / np.sqrt(2)
    profile = voigt_profile(FREQUENCY * (LYA / wavelength - 1), sigma, DECAY_RATE / (4 * np.pi))
    x = LYA / np.maximum(wavelength, BLUEST_CORRECTED) - 1
    correction = 1 - 0.376 * np.expm1(7.666 * x) - 1.922 * x - 1.036 * x**2
    return np.asarray(STRENGTH * profile * correction)
