"""Split posterior samples into separate solutions."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from lyakit._support.arrays import Array, Values, median

LEAST_WEIGHT = 0.03
VALLEY_DEPTH = 0.15
"""Two peaks are separate if the density between them falls below this share of the lower."""
BINS = 60
SMOOTHING = gaussian_filter1d(np.eye(BINS), 1.5)


def describe_modes(values: Values, scales: Collection[str]) -> list[dict[str, Any]]:
    """The `weight` of each mode, heaviest first, and the `median` of each parameter in it.

    `values` are one posterior's samples. Modes of the `scales` are sought in their logarithms.
    """
    samples = np.array(list(values.values()))
    modes = _find_modes(np.array([_stretched(x, name in scales) for name, x in values.items()]))
    return [
        {
            "weight": len(rows) / samples.shape[1],
            "median": dict(zip(values, median(samples[:, rows]).tolist(), strict=True)),
        }
        for rows in modes
    ]


def has_modes(ordered: Values, scales: Collection[str]) -> Array:
    """Whether each of n posteriors has several, from each parameter's sorted samples, (n, k)."""
    # Some of the samples show a valley well enough for a second look.
    few = [_stretched(x[:, :: max(x.shape[1] // 200, 1)], n in scales) for n, x in ordered.items()]
    depths = _valleys(np.concatenate(few), LEAST_WEIGHT * few[0].shape[1])[0]
    return np.asarray(depths.reshape(len(few), -1, BINS).min(axis=(0, 2)) < 2 * VALLEY_DEPTH)


def _stretched(samples: Array, is_scale: bool) -> Array:
    return np.log(samples) if is_scale and samples.min() > 0 else samples


def most_different(modes: list[dict[str, Any]], values: Values) -> list[str]:
    """The two parameters in which the modes differ most."""

    def contrast(name: str) -> float:
        return float(np.ptp([m["median"][name] for m in modes]) / (values[name].std() + 1e-300))

    return sorted(modes[0]["median"], key=contrast, reverse=True)[:2]


def _find_modes(samples: Array) -> list[Array]:
    """The columns of `samples` (parameters, n) in each mode, heaviest first."""
    pending, modes = [np.arange(samples.shape[1])], []
    while pending:
        rows = pending.pop()
        part = samples[:, rows]
        depths, edges = _valleys(np.sort(part), LEAST_WEIGHT * samples.shape[1])
        parameter, place = divmod(int(depths.argmin()), BINS)
        if depths.min() < VALLEY_DEPTH:
            position = edges[parameter, place]
            pending += [rows[part[parameter] < position], rows[part[parameter] >= position]]
        else:
            modes.append(rows)
    return sorted(modes, key=len, reverse=True)


def _valleys(ordered: Array, least: float) -> tuple[Array, Array]:
    """For rows of sorted samples: each bin's density over the lower peak's, if `least` samples lie
    on either side of it; and its upper edge."""
    rows, count = ordered.shape
    low, high = ordered[:, [count // 200]], ordered[:, [-1 - count // 200]]
    width = np.maximum(high - low, 1e-100) / BINS
    bins = (ordered - (low - width)) / width
    bins = bins.clip(0, BINS + 1, out=bins).astype(np.intp)
    bins += (BINS + 2) * np.arange(rows)[:, None]
    counts = np.bincount(bins.ravel(), minlength=rows * (BINS + 2)).reshape(rows, -1)
    density, below = counts[:, 1:-1] @ SMOOTHING, counts.cumsum(axis=1)[:, 1:-1]
    left, right = np.maximum.accumulate(density, 1), np.maximum.accumulate(density[:, ::-1], 1)
    depth = (density + 1) / (np.minimum(left, right[:, ::-1]) + 1)
    depth[(below <= least) | (count - below <= least) | (high - low <= 1e-10 * abs(high))] = 1
    return depth, low + width * np.arange(1, BINS + 1)
