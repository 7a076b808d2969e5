"""Continua other than a power law: the user's own, and that of ionised gas."""

import os
from typing import Any, NamedTuple

import numpy as np
import scipy
import xarray as xr

import lyakit
from lyakit import LYA, Array, LyakitError

LEAST_REACH = 20.0
"""Å that a continuum must cover on either side of Lyα."""
LEVEL_WITHIN = 40.0
"""Å either side of Lyα, whose mean is the unit of flux."""


def two_photon(wavelength: Array) -> Array:
    """Hydrogen's 2s → 1s continuum per unit wavelength, on any scale, at these rest Å. It is zero
    at Lyα and to the blue (Nussbaumer & Schmutz 1984)."""
    y = np.minimum(LYA / wavelength, 1)
    w = y * (1 - y)
    return np.asarray(y**3 * (w * (1 - (4 * w) ** 0.8) + 0.88 * w**1.53 * (4 * w) ** 0.8))


class Continuum(NamedTuple):
    """Flux per unit wavelength, in units of its mean near Lyα, on ascending rest vacuum Å."""

    wavelength: Array
    flux: Array

    @classmethod
    def read(cls, source: Any) -> "Continuum":
        """From a text file, a DataArray on `wavelength`, or a pair of arrays."""
        name, wavelength, flux = _columns(source)
        if wavelength.ndim != 1 or wavelength.shape != flux.shape:
            raise LyakitError(f"{name} needs one flux for each wavelength.")
        known = np.isfinite(wavelength) & np.isfinite(flux)
        wavelength, first = np.unique(wavelength[known], return_index=True)
        flux = flux[known][first]
        if not (
            flux.size and wavelength[0] <= LYA - LEAST_REACH <= wavelength[-1] - 2 * LEAST_REACH
        ):
            span = f"runs from {wavelength[0]:g} to {wavelength[-1]:g}" if flux.size else "is empty"
            raise LyakitError(
                f"{name} must be in the rest frame, and cover {LYA - LEAST_REACH:.0f} to "
                f"{LYA + LEAST_REACH:.0f} Å at least, but it {span}."
            )
        level = cls(wavelength, flux).averaged(LYA + LEVEL_WITHIN * np.array([-1, 1]))[0]
        if flux.min() < 0 or not level > 0:
            raise LyakitError(f"{name} must not be negative anywhere, nor zero around Lyα.")
        return cls(wavelength, flux / level)

    def averaged(self, edges: Array) -> Array:
        """Its mean between these Å. It is linear between its points, and flat beyond them."""
        nodes = np.union1d(self.wavelength, edges)
        total = scipy.integrate.cumulative_trapezoid(np.interp(nodes, *self), nodes, initial=0)
        return np.asarray(np.diff(np.interp(edges, nodes, total)) / np.diff(edges))


def _columns(source: Any) -> tuple[str, Array, Array]:
    name = "The continuum"
    if isinstance(source, str | os.PathLike):
        name, table = f"{name} in {source}", lyakit.read_curves(source)
        if len(table) > 1:
            raise LyakitError(f"{name} must have two columns: the rest wavelength and the flux.")
        source = table[0].rename(x="wavelength")
    if isinstance(source, xr.DataArray) and "wavelength" in source.coords:
        unit = source["wavelength"].attrs.get("units", "Angstrom")
        if unit not in (per_unit := {"Angstrom": 1, "nm": 10, "um": 1e4}):
            raise LyakitError(f"{name} must be on an axis in Angstrom, nm or um, not {unit}.")
        source = source["wavelength"].values * per_unit[unit], source.values
    try:
        wavelength, flux = (np.asarray(column, float) for column in source)
    except (TypeError, ValueError):
        raise LyakitError(
            f"{name} is a text file, a DataArray on `wavelength`, or a pair of arrays: the rest "
            "wavelength in Å, and the flux."
        ) from None
    return name, wavelength, flux
