"""How much of a geometry's line the IGM lets through."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values, bin_edges, in_batches
from lyakit.interfaces.degrader import Batch, Degrader
from lyakit.interfaces.geometry import Geometry

MODELS_AT_ONCE, FAINTEST = 1024, 1e-6
BASELINE_Z = 5.5
"""Reionisation is over at this redshift."""


class LineTotals(NamedTuple):
    """The integrals of lines on the scale of `Geometry.evaluate_line`, before and after the IGM."""

    emitted: Array
    passed: Array

    @property
    def share(self) -> Array:
        return np.asarray(self.passed / np.maximum(self.emitted, 1e-30))


def transmitted(
    geometry: Geometry,
    igm: Degrader,
    pixels: xr.Dataset,
    values: Values,
    size: int = MODELS_AT_ONCE,
) -> LineTotals:
    """What the `igm` leaves of each of n lines, taken so many at a time."""
    geometry = geometry.coarsened(np.inf)
    edges, absorb = bin_edges(geometry.offsets), igm.prepare(pixels)

    def totals(some: Values) -> Array:
        flux = geometry.evaluate_line(some)
        first, last = np.flatnonzero(flux.max(axis=0) >= FAINTEST * flux.max())[[0, -1]]
        # Bins with no line cost as much as any other, and whole steps let them share tables.
        first, end = first // 16 * 16, (last // 16 + 1) * 16
        emitted = Batch(flux[:, first:end], edges[first : end + 1], some)
        both = emitted, absorb(emitted)
        return np.column_stack([b.flux @ np.diff(b.edges).astype(b.flux.dtype) for b in both])

    return LineTotals(*in_batches(totals, values, size).T)
