"""Draws that have importance weights."""

from typing import Any

import numpy as np

from lyakit._support.arrays import Array, shuffled_ranks


def effective_count(log_weights: Array) -> Any:
    """How many independent samples the weighted draws along the last axis are worth (Kish 1965);
    0 if none has weight."""
    weights = _weights(log_weights)
    return weights.sum(axis=-1) ** 2 / np.maximum((weights**2).sum(axis=-1), 1)


def resample(log_weights: Array, count: int, offset: Array | float = 0.5) -> Array:
    """The positions of `count` equally weighted samples along the last axis, in ascending order,
    by systematic resampling. A sampler draws the `offset` uniformly from 0 to 1."""
    total = np.cumsum(_weights(log_weights), axis=-1, dtype=float)
    reached = np.ceil(total / total[..., -1:] * count - offset).astype(np.intp)
    positions = np.broadcast_to(np.arange(total.shape[-1]), total.shape)
    return np.repeat(positions, np.diff(reached, prepend=0).ravel()).reshape(*total.shape[:-1], -1)


def _weights(log_weights: Array) -> Array:
    """The heaviest is 1."""
    most = log_weights.max(axis=-1, keepdims=True)
    return np.asarray(np.exp(log_weights - np.where(most > -np.inf, most, 0)))


def resample_evenly(log_weights: Array, count: int) -> Array:
    """The rows that `resample` gives, in a fixed random order, for results that need no seed."""
    return np.asarray(resample(log_weights, count)[shuffled_ranks(count)])
