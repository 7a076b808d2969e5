"""A mixture of Gaussians with full covariances, as a network's outputs (Bishop 1994).

Component k whitens x as e_i = exp(s_i) (r_i + Σ_{j<i} a_ij r_j), with r = x - mean. Leaving an
unknown out of that sum and of the density is how one network serves models with fewer of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import softmax

import lyakit
from lyakit import Array

COMPONENTS = 10
SHARPEST = 6.0
"""The limit of s, either way."""


def width(unknowns: int) -> int:
    return COMPONENTS * (1 + 2 * unknowns + unknowns * (unknowns - 1) // 2)


@cache
def _pairs(unknowns: int) -> tuple[Array, ...]:
    return np.tril_indices(unknowns, -1)


def negative_log_density(unknowns: int) -> Callable[[Any, Any], Any]:
    """The Keras loss, for targets that are NaN where an unknown does not apply."""
    ops = lyakit.import_keras().ops
    rows, columns = (np.eye(unknowns, dtype=np.float32)[index] for index in _pairs(unknowns))

    def loss(targets: Any, outputs: Any) -> Any:
        outputs = ops.reshape(outputs, (-1, COMPONENTS, width(unknowns) // COMPONENTS))
        logits, means, scales, shear = ops.split(outputs, [1, 1 + unknowns, 1 + 2 * unknowns], 2)
        present = ops.cast(ops.isfinite(targets), "float32")[:, None]
        r = present * (ops.nan_to_num(targets)[:, None] - means - _spread(unknowns))
        s = present * SHARPEST * ops.tanh(scales / SHARPEST)
        e = present * ops.exp(s) * (r + ops.matmul(shear * ops.matmul(r, columns.T), rows))
        terms = ops.log_softmax(logits[:, :, 0]) + ops.sum(s - ops.square(e) / 2, axis=2)
        return -ops.logsumexp(terms, axis=1)

    return loss


def means(outputs: Array, unknowns: int) -> Array:
    """Of each row's whole mixture, (n, unknowns)."""
    outputs = outputs.reshape(len(outputs), COMPONENTS, -1)
    weights = softmax(outputs[:, :, :1], axis=1)
    return np.asarray((weights * (outputs[:, :, 1 : 1 + unknowns] + _spread(unknowns))).sum(axis=1))


@cache
def _spread(unknowns: int) -> Array:
    """Added to the means, so that the components differ from the first step of training."""
    turns = np.arange(COMPONENTS)[:, None] * np.sqrt(2 + np.arange(unknowns) * np.pi)
    return np.asarray(0.7 * np.sin(2 * np.pi * turns), np.float32)


@dataclass(frozen=True)
class Mixture:
    """`factors` are the covariances' lower Cholesky factors, and `whitening` their inverses."""

    log_weights: Array
    means: Array
    factors: Array
    whitening: Array

    @classmethod
    def from_outputs(cls, outputs: Array, present: Array) -> "Mixture":
        """One spectrum's posterior over the unknowns that are `present`, a mask."""
        unknowns = present.size
        outputs = outputs.reshape(COMPONENTS, -1).astype(float)
        logits, means = outputs[:, 0], outputs[:, 1 : 1 + unknowns] + _spread(unknowns)
        scales = SHARPEST * np.tanh(outputs[:, 1 + unknowns : 1 + 2 * unknowns] / SHARPEST)
        whitening = np.tile(np.eye(unknowns), (COMPONENTS, 1, 1))
        rows, columns = _pairs(unknowns)
        whitening[:, rows, columns] = outputs[:, 1 + 2 * unknowns :]
        whitening = (whitening * np.exp(scales)[:, :, None])[:, present][:, :, present]
        log_weights = logits - np.logaddexp.reduce(logits)
        return cls(log_weights, means[:, present], np.linalg.inv(whitening), whitening)

    def sharpened(self, factor: float) -> "Mixture":
        return Mixture(self.log_weights, self.means, self.factors / factor, self.whitening * factor)

    def reordered(self, order: list[int]) -> "Mixture":
        """The same density, with its unknowns in this order."""
        rows = self.factors[:, order]
        factors = np.linalg.cholesky(rows @ rows.transpose(0, 2, 1))
        return Mixture(self.log_weights, self.means[:, order], factors, np.linalg.inv(factors))

    def log_terms(self, x: Array) -> Array:
        """Each component's part, (components, n), in the log density of the first unknowns."""
        d = x.shape[1]
        whitening = self.whitening[:, :d, :d]
        e = whitening @ (x.T - self.means[:, :d, None])
        volume = np.log(np.diagonal(whitening, axis1=1, axis2=2)).sum(axis=1)
        constant = self.log_weights + volume - d / 2 * np.log(2 * np.pi)
        return np.asarray(constant[:, None] - np.einsum("kdn,kdn->kn", e, e) / 2)

    def log_density(self, x: Array) -> Array:
        """Of as many of the first unknowns as `x`, (n, d), has."""
        return np.asarray(np.logaddexp.reduce(self.log_terms(x)))

    def draw(self, given: Array, rng: np.random.Generator) -> Array:
        """A point for each row of `given`, (n, d), which holds its first d unknowns."""
        n, d = given.shape
        terms = self.log_terms(given) if d else self.log_weights[:, None]
        shares = np.exp(terms - terms.max(axis=0)).cumsum(axis=0)
        chosen = (shares[:-1] < shares[-1] * (np.arange(n) + rng.random()) / n).sum(axis=0)
        x = rng.standard_normal((n, self.means.shape[1]))
        for k in np.flatnonzero(np.bincount(chosen)):
            # With nothing given, each component's rows are a run, which is quicker to reach.
            rows = chosen == k if d else slice(*chosen.searchsorted([k, k + 1]))
            e = x[rows]
            if d:
                e[:, :d] = (given[rows] - self.means[k, :d]) @ self.whitening[k, :d, :d].T
            x[rows] = self.means[k] + e @ self.factors[k].T
        return x
