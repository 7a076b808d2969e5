"""The Lyman-alpha resonance at a given temperature, and the dust that goes with the gas.

Frequencies are Doppler units, x = (nu - nu_0) / delta_nu_D, so blue is positive.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import wofz

from lyakit._support.arrays import Array
from lyakit._support.constants import KMS_PER_ANGSTROM

DUST_ALBEDO = 0.39
DUST_ASYMMETRY = 0.73
"""Mean cosine of the Henyey-Greenstein phase function."""
SOLAR_DUST_CROSS_SECTION = 1.77e-21
"""Extinction per hydrogen atom at solar metallicity, cm² (Gurung-López et al. 2022, §2.1)."""


def thermal_velocity(temperature: ArrayLike) -> Array:
    """sqrt(2kT/m) of hydrogen in km/s, for a temperature in K."""
    return np.asarray(12.85 * np.sqrt(np.asarray(temperature, float) / 1e4))


def temperature_from_doppler_b(doppler_b: ArrayLike) -> Array:
    """The temperature in K that stands for thermal and turbulent motions of this size in km/s."""
    return np.asarray(1e4 * np.divide(doppler_b, thermal_velocity(1e4)) ** 2)


def doppler_width(temperature: ArrayLike) -> Array:
    """Rest-frame Å per Doppler unit. Offsets are linear in x: offset = -x * doppler_width."""
    return thermal_velocity(temperature) / KMS_PER_ANGSTROM


def damping(temperature: ArrayLike) -> Array:
    """The Voigt parameter a."""
    return np.asarray(4.70e-4 / np.sqrt(np.asarray(temperature, float) / 1e4))


def central_depth(log_nh: ArrayLike, temperature: ArrayLike) -> Array:
    """Optical depth at line centre of a column of 10**log_nh atoms per cm²."""
    cross_section = 5.90e-14 / np.sqrt(np.asarray(temperature, float) / 1e4)
    return np.asarray(cross_section * 10 ** np.asarray(log_nh, float))


def voigt(a: ArrayLike, x: ArrayLike) -> Array:
    """The Voigt-Hjerting function H(a, x), whose integral over x is sqrt(pi)."""
    return np.asarray(wofz(np.asarray(x) + 1j * np.asarray(a)).real)


def tau_from_metallicity(metallicity: ArrayLike, log_nh: ArrayLike) -> Array:
    """Dust absorption depth `tau_a` for a metallicity in solar units and a column in log cm⁻²."""
    column = 10 ** np.asarray(log_nh, float)
    return np.asarray(
        np.multiply(metallicity, (1 - DUST_ALBEDO) * SOLAR_DUST_CROSS_SECTION * column)
    )
