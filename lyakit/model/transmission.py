"""How much of a geometry's line the IGM lets through."""

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values, bin_edges, in_batches
from lyakit.interfaces.degrader import Batch, Degrader
from lyakit.interfaces.geometry import Geometry

LINES_AT_ONCE, FAINTEST = 1024, 1e-6
BASELINE_Z = 5.5
"""Reionisation is over at this redshift."""


def transmitted(
    geometry: Geometry, igm: Degrader, pixels: xr.Dataset, values: Values, size: int = LINES_AT_ONCE
) -> Array:
    """The share of each of n lines that the `igm` lets through, taken so many at a time."""
    geometry = geometry.coarsened(np.inf)
    edges, absorb = bin_edges(geometry.offsets), igm.prepare(pixels)

    def share(some: Values) -> Array:
        flux = geometry.evaluate_line(some)
        first, last = np.flatnonzero(flux.max(axis=0) >= FAINTEST * flux.max())[[0, -1]]
        # Bins with no line cost as much as any other, and whole steps let them share tables.
        first, end = first // 16 * 16, (last // 16 + 1) * 16
        emitted = Batch(flux[:, first:end], edges[first : end + 1], some)
        before, after = (
            b.flux @ np.diff(b.edges).astype(b.flux.dtype) for b in (emitted, absorb(emitted))
        )
        return np.asarray(after / np.maximum(before, 1e-30))

    return in_batches(share, values, size)
