"""The luminosity distance in astropy's `Planck18` cosmology.

Importing `astropy.cosmology` takes a second, which is longer than most fits. So lyakit ships a
table of its values, which `python -m lyakit.measuring.distance` writes.
"""

from functools import cache
from pathlib import Path

import numpy as np

from lyakit._support.arrays import Array

TABLE = Path(__file__).with_name("planck18.npy")
"""The luminosity distance in cm over z (1 + z), at each of the REDSHIFTS. Unlike the distance
itself, that ratio changes slowly enough to be interpolated."""
REDSHIFTS = np.expm1(np.linspace(1e-6, 5, 1000))
NEAREST = 1e-3
"""A lower redshift is mostly the galaxy's own motion, and gives no distance."""


def sphere_area(z: Array) -> Array:
    """4π times the squared luminosity distance, in cm²."""
    distance = z * (1 + z) * np.interp(z, REDSHIFTS, _read_table())
    return np.asarray(4 * np.pi * distance**2)


@cache
def _read_table() -> Array:
    return np.asarray(np.load(TABLE))


if __name__ == "__main__":
    from astropy.cosmology import Planck18

    distances = Planck18.luminosity_distance(REDSHIFTS).to_value("cm")
    np.save(TABLE, distances / (REDSHIFTS * (1 + REDSHIFTS)))
