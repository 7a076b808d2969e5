"""Array types and the binning arithmetic that every layer shares."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

if TYPE_CHECKING:
    import xarray as xr

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = Mapping[str, Array]
"""Parameter values by name, each of shape (n,)."""


BATCH = 512
"""So many profiles are evaluated at once: enough to spread the cost of a call, and few enough for
the cache."""


def in_batches(function: Callable[[Values], Array], values: Values, size: int = BATCH) -> Array:
    """`function` of all the values, `size` rows at a time."""
    starts = range(0, len(next(iter(values.values()))), size)
    return np.concatenate(
        [function({name: values[name][i : i + size] for name in values}) for i in starts]
    )


def bin_edges(centres: Array) -> Array:
    """The n + 1 edges of n ascending bins: midway between centres, and mirrored at the ends."""
    middle = (centres[..., 1:] + centres[..., :-1]) / 2
    first, last = 2 * centres[..., :1] - middle[..., :1], 2 * centres[..., -1:] - middle[..., -1:]
    return np.concatenate([first, middle, last], axis=-1)


def running_total(amounts: Array) -> Array:
    """Cumulative sums along the last axis, starting from zero: one for each bin edge."""
    total = np.zeros((*amounts.shape[:-1], amounts.shape[-1] + 1), amounts.dtype)
    np.cumsum(amounts, axis=-1, out=total[..., 1:])
    return total


def median(values: Array, among: Array | None = None) -> Array:
    """The median along the last axis, of the values that are `among` those wanted; NaN if none is.

    On short rows, `np.median` spends most of its time on checks.
    """
    return quantiles(values, [0.5], among)[..., 0]


def quantiles(values: Array, shares: Sequence[float], among: Array | None = None) -> Array:
    """The quantiles at these `shares`, along the last axis, of the values that are `among` those
    wanted; NaN if none is."""
    if among is None:
        return sorted_quantiles(np.sort(values), shares)
    ordered = np.sort(np.where(among, values, np.inf))
    last = np.count_nonzero(among, axis=-1)[..., None] - 1
    ordered[last[..., 0] < 0] = np.nan
    position = np.maximum(last, 0) * np.asarray(shares)
    below, above = (np.take_along_axis(ordered, i, -1) for i in _either_side(position))
    return np.asarray(below + position % 1 * (above - below))


def sorted_quantiles(ordered: Array, shares: Sequence[float] | Array) -> Array:
    """`quantiles` of values that are already in order."""
    position = np.multiply(shares, ordered.shape[-1] - 1)
    below, above = (ordered[..., index] for index in _either_side(position))
    return np.asarray(below + position % 1 * (above - below))


def _either_side(position: Array) -> tuple[Array, Array]:
    return position.astype(np.intp), np.ceil(position).astype(np.intp)


def runs(array: Array, start: Array, size: int) -> Array:
    """`size` columns of each row, from that row's `start`."""
    view = np.lib.stride_tricks.sliding_window_view(array, size, axis=1)
    return np.asarray(view[np.arange(len(start)), start])


def pick(array: Array, columns: Array) -> Array:
    """One column, (n,), or several, (n, k), from each row; held within the row's ends."""
    rows = np.arange(len(array)).reshape(-1, *[1] * (columns.ndim - 1))
    return np.asarray(array[rows, np.minimum(np.maximum(columns, 0), array.shape[1] - 1)])


def interp_rows(x: Array, nodes: Array, values: Array) -> Array:
    """`np.interp` for each row, as one call on the rows laid end to end."""
    first, span = nodes[:, :1], nodes[:, -1:] - nodes[:, :1]
    starts = 2 * np.arange(len(nodes))[:, None]
    along = np.clip((x - first) / span, 0, 1) + starts
    return np.asarray(np.interp(along, ((nodes - first) / span + starts).ravel(), values.ravel()))


def widened(marked: Array) -> Array:
    """The greatest of each pixel and its two neighbours, along the last axis."""
    result = marked.copy()
    np.maximum(result[..., 1:], marked[..., :-1], out=result[..., 1:])
    np.maximum(result[..., :-1], marked[..., 1:], out=result[..., :-1])
    return result


@lru_cache(maxsize=64)
def shuffled_ranks(count: int, stream: int = 0) -> Array:
    """The numbers below `count` in a fixed random order. Samples come in a random order of their
    own, so evenly spaced quantiles can be paired with them in this order. That needs no generator,
    and adds no noise to their percentiles."""
    return np.random.default_rng(stream).permutation(count)


def even_shares(count: int, stream: int = 0) -> Array:
    """Evenly spaced probabilities, in the order of `shuffled_ranks`."""
    return (shuffled_ranks(count, stream) + 0.5) / count


@lru_cache(maxsize=64)
def even_normals(count: int, stream: int = 0) -> Array:
    """The quantiles of a unit Gaussian at the `even_shares`. Callers share the one array."""
    return np.asarray(ndtri(even_shares(count, stream)))


def groups_of(keys: Iterable[Hashable]) -> list[Array]:
    """The positions of each distinct key."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return [np.array(rows) for rows in positions.values()]


def best_of_each(labels: Iterable[Hashable], errors: Array) -> Array:
    """For each distinct label, the position of its smallest error. NaN counts as the largest."""
    errors = np.nan_to_num(errors, nan=np.inf)
    return np.array([rows[errors[rows].argmin()] for rows in groups_of(labels)], int)


def column(dataset: "xr.Dataset", name: str) -> Array:
    """`dataset[name].values`, without the cost of making a DataArray."""
    return np.asarray(dataset.variables[name].data)


def ks_distance(first: Array, second: Array) -> Array:
    """Largest gap between the normalised cumulative sums of binned amounts, on the last axis."""
    first, second = np.cumsum(first, axis=-1), np.cumsum(second, axis=-1)
    return np.asarray(abs(first / first[..., -1:] - second / second[..., -1:]).max(axis=-1))
