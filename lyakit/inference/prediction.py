"""Models of many lines, each on its own pixels."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values, in_batches
from lyakit.finding.windows import LineWindows
from lyakit.interfaces.degrader import Batch
from lyakit.model.forward import Model
from lyakit.model.transmission import MODELS_AT_ONCE
from lyakit.spectra.resolution import FILLED_SLIT


class Predictor:
    """Maps k sets of values, (n, k), of each of n lines to flux of shape (n, k, m).

    For a few models, preparing the degraders costs more than they do, so that is done once.
    """

    def __init__(self, lines: LineWindows, models: Sequence[Model]) -> None:
        self._lines, self._models = lines, models
        self._prepared: dict[int, list[tuple[slice, slice | Array, Callable[[Values], Batch]]]] = {}

    def __call__(self, values: Values) -> Array:
        lines, count = self._lines, values["z"].shape[1]
        if (size := _lines_at_once(lines, count)) not in self._prepared:
            fwhm = lines.fwhm / (1 + lines.z)
            self._prepared[size] = [
                (rows, shown, self._models[rows.start].to_compare(fwhm[rows].min()).prepare(pixels))
                for rows, pixels, shown in pixels_by_group(lines, self._models, count)
            ]
        flux = np.zeros((len(lines), count, lines.flux.shape[1]), np.float32)
        for rows, shown, predict in self._prepared[size]:
            flux[rows, :, shown] = for_rows(predict, values, rows)
        return flux


def for_rows(function: Callable[[Values], Batch], values: Values, rows: slice) -> Array:
    some = {name: column[rows].ravel() for name, column in values.items()}
    size = MODELS_AT_ONCE if rows.stop - rows.start == 1 else some["z"].size
    return in_batches(lambda batch: function(batch).flux, some, size).reshape(
        *values["z"][rows].shape, -1
    )


def pixels_by_group(
    lines: LineWindows, models: Sequence[Model], count: int
) -> Iterator[tuple[slice, xr.Dataset, slice | Array]]:
    """Runs of lines that degraders can take together with `count` models each, their pixels, and
    which of a window's pixels those are. The lines' models differ in their priors alone."""
    if not all(degrader.vectorised for degrader in models[0].to_compare(0).degraders):
        for row in range(len(lines)):
            yield slice(row, row + 1), lines.to_dataset(row), lines.good[row]
        return
    shared = {k: v for k, v in lines.origin.variables.items() if str(k).startswith("lsf")}
    size, dims = _lines_at_once(lines, count), ("spectrum", "pixel")
    for start in range(0, len(lines), size):
        rows = slice(start, min(start + size, len(lines)))
        edges = lines.edges[rows]
        columns = {
            "wavelength": (dims, lines.wavelength[rows]),
            "lower_edge": (dims, edges[:, :-1]),
            "upper_edge": (dims, edges[:, 1:]),
            "fwhm": (dims, lines.fwhm_by_pixel[rows]),
        }
        attrs = {"z": lines.z[rows]} | ({FILLED_SLIT: 1} if lines.has_filled_slit else {})
        yield rows, xr.Dataset(columns | shared, attrs=attrs), slice(None)


def _lines_at_once(lines: LineWindows, count: int) -> int:
    return min(max(MODELS_AT_ONCE // count, 1), len(lines))
