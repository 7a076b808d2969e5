"""Redshift a profile and average it over each pixel (Gurung-López et al. 2022, Eq. 3)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr

import lyakit
from lyakit import Array, Batch


class Pixels(lyakit.Degrader):
    """Flux-conserving pixels of any widths, with or without gaps between them."""

    name = "pixels"
    stage = lyakit.Stage.PIXELS

    def prepare(self, spectrum: xr.Dataset) -> Callable[[Batch], Batch]:
        lower, upper = (spectrum.variables[name].values for name in ("lower_edge", "upper_edge"))
        adjoining = np.array_equal(lower[1:], upper[:-1])
        nodes = np.append(lower, upper[-1]) if adjoining else np.union1d(lower, upper)
        first, last = np.searchsorted(nodes, lower), np.searchsorted(nodes, upper)
        widths = upper - lower

        def rebin(batch: Batch) -> Batch:
            stretch = 1 + batch.values["z"][:, None]
            total = _integral(batch.flux, batch.edges, nodes / stretch - lyakit.LYA)
            flux = np.diff(total) if adjoining else total[:, last] - total[:, first]
            flux *= stretch
            flux /= widths
            return replace(batch, flux=flux)

        return rebin


def _integral(flux: Array, edges: Array, offsets: Array) -> Array:
    """Each row of `flux` integrated up to each of that row's `offsets`, from a common start.

    Within a bin the flux follows the slope between its neighbours, so that pixels finer than the
    bins show no steps.
    """
    low, high = np.searchsorted(edges, [offsets[:, 0].min(), offsets[:, -1].max()])
    low = int(np.clip(low - 3, 0, flux.shape[1] - 2))
    flux, edges = flux[:, low : high + 2], edges[low : high + 3]
    rows, bins = flux.shape
    widths = np.diff(edges)
    centres = edges[:-1] + widths / 2

    half_slope = np.zeros_like(flux)
    np.subtract(flux[:, 2:], flux[:, :-2], out=half_slope[:, 1:-1])
    half_slope[:, 1:-1] *= (0.5 / (centres[2:] - centres[:-2])).astype(flux.dtype)
    up_to_end = np.cumsum(flux * widths, axis=1)

    index = np.interp(offsets, edges[:-1], np.arange(bins, dtype=float)).astype(np.intp)
    past_start, past_end = offsets - edges.take(index), offsets - edges[1:].take(index)
    index += np.arange(0, rows * bins, bins)[:, None]
    past_start *= half_slope.take(index)
    past_start += flux.take(index)
    return np.asarray(up_to_end.take(index) + past_end * past_start)
