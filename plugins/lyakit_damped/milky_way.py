"""The Milky Way's own damped trough, which overlaps that of a nearby galaxy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr

import lyakit
from lyakit import Batch, Parameter, cross_section
from lyakit_damped.absorber import transmission

COLUMN = Parameter(
    "mw_log_nh",
    17,
    22.5,
    description="the Milky Way's column, log cm⁻²",
    prior=lyakit.Uniform(19, 21.5),
)
TABLE = lyakit.LYA + 0.2 * np.sinh(np.linspace(-9, 11, 2001))
"""Observed Å, closest where the cross-section changes most."""


class MilkyWay(lyakit.Degrader):
    """A damped absorber at rest with respect to the observer."""

    name = "milky-way"
    stage = lyakit.Stage.REST_FRAME
    parameters = (COLUMN,)
    vectorised = True

    def prepare(self, spectrum: xr.Dataset) -> Callable[[Batch], Batch]:
        sections = cross_section(TABLE)

        def absorb(batch: Batch) -> Batch:
            rest = lyakit.LYA + (batch.edges[1:] + batch.edges[:-1]) / 2
            section = np.interp(rest * (1 + batch.values["z"][:, None]), TABLE, sections)
            passed = transmission(batch.values[COLUMN.name], section)
            return replace(batch, flux=batch.flux * passed)

        return absorb
