"""Convolution with the line-spread function, as one matrix between two sets of bins."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy
import xarray as xr
from scipy.special import ndtr

import lyakit
from lyakit import SHARPNESS, Array, BandedMatrix, Batch, Values

FAR = 1e4
"""Beyond its last bins, a profile is taken to go on flat to so many rest Å."""
WIDTH_STEP = 0.004
"""A Gaussian's width is rounded to this step in its logarithm, far finer than anyone knows it, so
that the spectra of a catalogue share their matrices."""
NARROW = 200.0
"""A profile that spans at most so many rest Å has the resolution at the line throughout."""
SHARPNESS_STEP = np.log(2) / 4
"""A profile is blurred at two values of the sharpness, this far apart in its logarithm, and
interpolated between them. That is good to 0.5% of a line's peak."""


@dataclass(frozen=True)
class Kernel:
    """A line-spread function in rest Å, by its second integral, and how far it reaches.

    `widening` is empty, or holds rest Å from line centre and the factor on its width at each.
    The whole is made `sharper` by that factor.
    """

    second_integral: Callable[[Array], Array]
    reach: float
    widening: bytes = b""
    sharper: float = 1.0


class LineSpread(lyakit.Degrader):
    """A Gaussian of the spectrum's `fwhm` at the line, or its tabulated `lsf` nearest the line.

    Across a wide profile, such as a break's, its width follows the `fwhm` from pixel to pixel.
    """

    name = "lsf"
    stage = lyakit.Stage.INSTRUMENT
    default_of_stage = True
    vectorised = True

    def for_compact_source(self) -> "LineSpread":
        adapted = copy(self)
        adapted.parameters = (*self.parameters, SHARPNESS)
        return adapted

    def mock_values(self, n: int, rng: np.random.Generator) -> Values:
        usual = super().mock_values(n, rng)
        return {name: np.ones(n) if name == SHARPNESS.name else x for name, x in usual.items()}

    def prepare(self, spectrum: xr.Dataset) -> Callable[[Batch], Batch]:
        # Of a galaxy's spectra, only some may have a preset.
        is_compact = SHARPNESS in self.parameters and "filled_slit" in spectrum.attrs
        stretch, columns = 1 + np.atleast_1d(spectrum.attrs["z"]), spectrum.variables
        lower, widths = np.atleast_2d(columns["lower_edge"].data, columns["fwhm"].data)
        at_line = abs(lower - lyakit.LYA * stretch[:, None]).argmin(axis=1)
        fwhm = widths[np.arange(stretch.size), at_line] / stretch
        kernels: list[Kernel]
        if "lsf" in columns:
            kernels = [_tabulated_at(columns, factor) for factor in stretch.tolist()]
        else:
            kernels = [_gaussian(step) for step in np.rint(np.log(fwhm) / WIDTH_STEP).tolist()]
        chosen: dict[bool, Callable[[Batch], Batch]] = {}

        def blur(batch: Batch) -> Batch:
            is_wide = bool(batch.edges[-1] - batch.edges[0] > NARROW)
            if is_wide not in chosen:
                adapted = kernels
                if is_wide:
                    upper = np.atleast_2d(columns["upper_edge"].data)
                    offsets = (lower + upper) / 2 / stretch[:, None] - lyakit.LYA
                    factors = widths / (fwhm * stretch)[:, None]
                    adapted = list(map(_widening, kernels, offsets, factors))
                chosen[is_wide] = _blurring(adapted, fwhm.min(), is_compact)
            return chosen[is_wide](batch)

        return blur


def _blurring(
    kernels: list[Kernel], narrowest: float, is_compact: bool
) -> Callable[[Batch], Batch]:
    """The step that blurs each spectrum by its kernel. `narrowest` is a FWHM in rest Å."""
    # All share the new bins. Their bounds are rounded, so that few matrices are ever needed.
    finest = 2 ** (np.floor(2 * np.log2(narrowest)) / 2) / 12
    reach = 2 ** np.ceil(np.log2(max(kernel.reach for kernel in kernels)))
    groups: dict[Kernel, list[int]] = {}
    for row, kernel in enumerate(kernels):
        groups.setdefault(kernel, []).append(row)

    def blur(batch: Batch) -> Batch:
        old = batch.edges.astype(float).tobytes()
        edges, flux = _blurred_edges(old, finest, reach), batch.flux
        flux = flux.reshape(len(kernels), -1, flux.shape[1])
        blurred = np.empty((*flux.shape[:2], edges.size - 1), flux.dtype)
        for kernel, rows in groups.items():
            profiles = (flux[rows] if len(groups) > 1 else flux).reshape(-1, flux.shape[2])
            matrix_of = partial(_blurring_matrix, old, finest, reach)
            if is_compact:
                sharpness = batch.values[SHARPNESS.name].reshape(len(kernels), -1)[rows].ravel()
                parts = np.zeros((len(profiles), edges.size - 1), flux.dtype)
                for sharper, models, weights in _nodes_around(sharpness):
                    matrix = matrix_of(replace(kernel, sharper=sharper))
                    parts[models] += weights * matrix.applied_to(profiles[models])
            else:
                parts = matrix_of(kernel).applied_to(profiles)
            blurred[rows] = parts.reshape(len(rows), -1, edges.size - 1)
        return replace(batch, flux=blurred.reshape(-1, edges.size - 1), edges=edges)

    return blur


def _nodes_around(sharpness: Array) -> Iterator[tuple[float, Array, Array]]:
    """Each tabulated sharpness that is needed, with the models that it counts for and how much."""
    position = np.log(sharpness) / SHARPNESS_STEP
    for node in range(int(np.floor(position.min())), int(np.ceil(position.max())) + 1):
        weights = (1 - abs(position - node)).astype(np.float32)
        if (models := np.flatnonzero(weights > 0)).size:
            yield float(np.exp(node * SHARPNESS_STEP)), models, weights[models, None]


def _widening(kernel: Kernel, offsets: Array, factors: Array) -> Kernel:
    packed = np.array([offsets, factors], float).tobytes()
    return Kernel(kernel.second_integral, kernel.reach * factors.max(), packed)


@lru_cache(maxsize=512)
def _gaussian(step: float) -> Kernel:
    sigma = np.exp(step * WIDTH_STEP) / lyakit.FWHM_PER_SIGMA

    def second_integral(x: Array) -> Array:
        t = np.clip(x / sigma, -30, 30)
        return np.asarray(x * ndtr(t) + sigma * np.exp(-(t**2) / 2) / np.sqrt(2 * np.pi))

    return Kernel(second_integral, 6 * sigma)


def _tabulated_at(columns: Mapping[Any, xr.Variable], stretch: float) -> Kernel:
    response = columns["lsf"].data
    if "lsf_wavelength" in columns:
        response = response[abs(columns["lsf_wavelength"].data - lyakit.LYA * stretch).argmin()]
    return _tabulated(np.array([columns["lsf_offset"].data / stretch, response], float).tobytes())


@lru_cache(maxsize=16)
def _tabulated(packed: bytes) -> Kernel:
    offsets, response = np.frombuffer(packed).reshape(2, -1)
    fine = np.linspace(offsets[0], offsets[-1], 16 * offsets.size)
    first = scipy.integrate.cumulative_trapezoid(
        np.interp(fine, offsets, response), fine, initial=0
    )
    second = scipy.integrate.cumulative_trapezoid(first / first[-1], fine, initial=0)

    def second_integral(x: Array) -> Array:
        return np.asarray(np.interp(x, fine, second) + np.maximum(x - fine[-1], 0))

    return Kernel(second_integral, abs(offsets).max())


@lru_cache(maxsize=64)
def _blurred_edges(packed: bytes, step: float, reach: float) -> Array:
    """A blurred profile needs no bins finer than `step`, but it spreads past the old ones."""
    edges = np.frombuffer(packed)
    kept = [edges[0]]
    for edge in edges[1:].tolist():
        if edge - kept[-1] >= step:
            kept.append(edge)
    beyond = max(step, reach / 64, edges[1] - edges[0]) * np.arange(1, 74)
    beyond = beyond[: np.searchsorted(beyond, reach + step) + 2]
    return np.concatenate([kept[0] - beyond[::-1], kept, kept[-1] + beyond])


@lru_cache(maxsize=384)
def _blurring_matrix(packed: bytes, step: float, reach: float, kernel: Kernel) -> BandedMatrix:
    """The exact mean in each new bin of a blurred unit step in each old one."""
    edges, new = np.frombuffer(packed), _blurred_edges(packed, step, reach)
    old = np.concatenate([[-FAR], edges[1:-1], [FAR]])
    # Each old bin reaches only a run of the new ones.
    own_reach = kernel.reach / kernel.sharper
    first = np.maximum(np.searchsorted(new, old[:-1] - own_reach) - 1, 0)
    counts = np.minimum(np.searchsorted(new, old[1:] + own_reach), new.size - 1) - first
    rows = np.repeat(np.arange(first.size), counts)
    columns = np.arange(rows.size) + np.repeat(first + counts - np.cumsum(counts), counts)
    low, high = new[columns], new[columns + 1]
    # The width is that where the light arrives, so that a flat continuum stays flat.
    scale: Array | float = 1 / kernel.sharper
    if kernel.widening:
        scale *= np.interp((low + high) / 2, *np.frombuffer(kernel.widening).reshape(2, -1))
    start, stop = (
        kernel.second_integral((high - end) / scale) - kernel.second_integral((low - end) / scale)
        for end in (old[rows], old[rows + 1])
    )
    shares = scale * (start - stop) / (high - low)
    matrix = np.zeros((first.size, new.size - 1), np.float32)
    matrix[rows, columns] = np.where(abs(shares) > 1e-9, shares, 0)
    return BandedMatrix(matrix)
