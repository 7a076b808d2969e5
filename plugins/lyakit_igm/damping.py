"""The damping wing of neutral gas beyond a bubble (Miralda-Escudé 1998), in Planck 2018's
cosmology."""

from functools import cache, lru_cache

import numpy as np
import scipy

import lyakit
from lyakit import LYA, SPEED_OF_LIGHT, Array

REIONISED_BY = 6.0
"""Only a galaxy above this redshift has a damping wing."""
NEUTRAL_DOWN_TO = 5.3
"""The neutral gas reaches from the bubble's wall down to this redshift."""
HUBBLE_AT_7 = 856.0
"""km/s per proper Mpc at z = 7. It grows as (1 + z)**1.5, as does the column below."""
COLUMN_AT_7 = 1.051e23
"""Atoms per cm² in a Hubble length, c / H, at the mean density."""
RADII = np.geomspace(0.01, 100, 193)
REDSHIFT_STEP = 0.02
"""The wing is tabulated at redshifts this far apart. Its depth changes by 0.4% between them."""
LOG_STRETCH = 2e-5 * np.sinh(np.linspace(-3, 12.5, 4000))
"""ln(λ / λ₀) in the gas's frame, from the core's blue side to beyond any wing."""


def wing_depth(z: float, velocity: Array, radius: Array) -> Array:
    """Optical depth of wholly neutral gas beyond a bubble of this proper radius (Mpc), at these
    km/s to the red of its source."""
    growth, stretch = ((1 + z) / 8) ** 1.5, 1 + velocity / SPEED_OF_LIGHT
    far = np.log((1 + z) / (1 + NEUTRAL_DOWN_TO))
    # Light is stretched by so much in ln λ on its way to the wall.
    near = np.minimum(2 / 3 * np.log1p(1.5 * HUBBLE_AT_7 * growth * radius / SPEED_OF_LIGHT), far)
    at_wall, at_end = (
        np.exp(np.interp(np.log(stretch) + x, LOG_STRETCH, _log_beyond())) for x in (near, far)
    )
    return np.asarray(COLUMN_AT_7 * growth * stretch**1.5 * (at_wall - at_end))


def wing_by_radius(z: Array, velocity: Array, radius: Array) -> Array:
    """`wing_depth` from tables, (n, velocities), for n radii and their redshifts."""
    position = np.interp(
        np.log(radius), np.log(RADII), np.linspace(0, RADII.size - 1.001, RADII.size)
    )
    below, share = position.astype(int), (position % 1).astype(np.float32)[:, None]
    depth = np.empty((z.size, velocity.size), np.float32)
    steps = np.rint(z / REDSHIFT_STEP)
    for step in np.unique(steps).tolist():
        rows = steps == step
        table = _table(step * REDSHIFT_STEP, velocity.astype(float).tobytes())
        depth[rows] = (1 - share[rows]) * table[below[rows]] + share[rows] * table[below[rows] + 1]
    return depth


@lru_cache(maxsize=128)
def _table(z: float, velocity: bytes) -> Array:
    depth = wing_depth(z, np.frombuffer(velocity), RADII[:, None])
    return np.minimum(depth, 1e4).astype(np.float32)


@cache
def _log_beyond() -> Array:
    """The log of ∫ σ(λ) (λ / λ₀)**-1.5 d ln λ, from each of LOG_STRETCH to the red."""
    section = lyakit.cross_section(LYA * np.exp(LOG_STRETCH)) * np.exp(-1.5 * LOG_STRETCH)
    total = scipy.integrate.cumulative_trapezoid(section[::-1], -LOG_STRETCH[::-1], initial=0)
    return np.asarray(np.log(total[::-1] + 1e-40))
