"""Models of many lines, each on its own pixels."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import xarray as xr

from lyakit._support.arrays import BATCH, Array, Values, in_batches
from lyakit.interfaces.degrader import Batch
from lyakit.model.forward import Model
from lyakit.spectra.windows import LineWindows


def predict(lines: LineWindows, models: Sequence[Model], values: Values) -> Array:
    """Flux of shape (n, k, m), for k sets of `values`, (n, k), of each of n lines."""
    count = values["z"].shape[1]
    flux = np.zeros((len(lines), count, lines.flux.shape[1]), np.float32)
    for rows, pixels, shown in pixels_by_group(lines, models, count):
        model = models[rows.start].without_noise()
        flux[rows, :, shown] = for_rows(model.prepare(pixels), values, rows)
    return flux


def for_rows(function: Callable[[Values], Batch], values: Values, rows: slice) -> Array:
    some = {name: column[rows].ravel() for name, column in values.items()}
    size = BATCH if rows.stop - rows.start == 1 else some["z"].size
    return in_batches(lambda batch: function(batch).flux, some, size).reshape(
        *values["z"][rows].shape, -1
    )


def pixels_by_group(
    lines: LineWindows, models: Sequence[Model], count: int
) -> Iterator[tuple[slice, xr.Dataset, slice | Array]]:
    """Runs of lines that degraders can take together with `count` models each, their pixels, and
    which of a window's pixels those are. The lines' models differ in their priors alone."""
    if not all(degrader.vectorised for degrader in models[0].without_noise().degraders):
        for row in range(len(lines)):
            yield slice(row, row + 1), lines.to_dataset(row), lines.good[row]
        return
    shared = {k: v for k, v in lines.origin.variables.items() if str(k).startswith("lsf")}
    size, dims = max(BATCH // count, 1), ("spectrum", "pixel")
    for start in range(0, len(lines), size):
        rows = slice(start, min(start + size, len(lines)))
        edges = lines.edges[rows]
        columns = {
            "wavelength": (dims, lines.wavelength[rows]),
            "lower_edge": (dims, edges[:, :-1]),
            "upper_edge": (dims, edges[:, 1:]),
            "fwhm": (dims, lines.fwhm_by_pixel[rows]),
        }
        yield rows, xr.Dataset(columns | shared, attrs={"z": lines.z[rows]}), slice(None)
