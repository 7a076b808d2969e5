"""A mixture of Gaussians with full covariances, as a network's outputs (Bishop 1994).

Component k whitens x as e_i = exp(s_i) (r_i + Σ_{j<i} a_ij r_j), with r = x - mean. Leaving an
unknown out of that sum and of the density is how one network serves models with fewer of them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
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
    """Each covariance is a factor times its transpose. Densities, and draws with some unknowns
    given, need the triangular factors that `reordered` makes."""

    log_weights: Array
    means: Array
    factors: Array

    @classmethod
    def from_outputs(
        cls, outputs: Array, present: Array, sharpening: float, guide: Array
    ) -> list["Mixture"]:
        """Each row's posterior over the unknowns that are `present`, a mask, with its widths
        divided by `sharpening`; times a Gaussian in the last of them, whose mean and standard
        deviation are that row of `guide`."""
        unknowns = present.size
        outputs = outputs.reshape(len(outputs), COMPONENTS, -1)
        logits, means = outputs[..., 0], outputs[..., 1 : 1 + unknowns] + _spread(unknowns)
        scales = SHARPEST * np.tanh(outputs[..., 1 + unknowns : 1 + 2 * unknowns] / SHARPEST)
        kept, place = np.flatnonzero(present), np.zeros((unknowns, unknowns), int)
        place[_pairs(unknowns)] = np.arange(1 + 2 * unknowns, outputs.shape[2])
        shear = outputs[..., place[kept[:, None], kept]] * np.tri(kept.size, k=-1, dtype=bool)
        inverse = np.broadcast_to(np.eye(kept.size), shear.shape).copy()
        for row in range(1, kept.size):  # Forward substitution, for all the components at once.
            inverse[..., row : row + 1, :] -= (
                shear[..., row : row + 1, :row] @ inverse[..., :row, :]
            )
        scale = sharpening * np.exp(scales[..., kept])
        factors, means = inverse / scale[..., None, :], means[..., kept].astype(float)

        # The last row of a factor alone reaches the last unknown, so this is a rank-one update.
        last, (centre, width) = factors[..., -1, :], guide.T[..., None]
        along = (factors @ last[..., None])[..., 0]
        variance, gap = along[..., -1] + width**2, centre - means[..., -1]
        means += along * (gap / variance)[..., None]
        shrink = along / (variance + width * np.sqrt(variance))[..., None]
        factors -= shrink[..., None] * last[..., None, :]
        logits = logits - (gap**2 / variance + np.log(variance)) / 2
        log_weights = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        return list(map(cls, log_weights, means.astype(np.float32), factors.astype(np.float32)))

    def reordered(self, order: list[int]) -> "Mixture":
        """The same density, with its unknowns in this order."""
        rows = self.factors[:, order].astype(float)
        factors = np.linalg.cholesky(rows @ rows.transpose(0, 2, 1))
        return Mixture(self.log_weights, self.means[:, order], factors)

    @cached_property
    def whitening(self) -> Array:
        return np.linalg.inv(self.factors)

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
        x = rng.standard_normal((n, self.means.shape[1]), np.float32)
        steps = (np.arange(n) + rng.random()) / n
        if d:
            shares = softmax(self.log_terms(given), axis=0).cumsum(axis=0)
            chosen = (shares[:-1] < rng.permutation(steps)).sum(axis=0)
            members: Iterable[Any] = (chosen == k for k in range(COMPONENTS))
        else:  # Each component's rows are then a run, which is quicker to reach.
            ends = [*steps.searchsorted(np.exp(self.log_weights).cumsum()[:-1]).tolist(), n]
            members = map(slice, [0, *ends], ends)
        for k, rows in enumerate(members):
            if len(e := x[rows]):
                if d:
                    e[:, :d] = (given[rows] - self.means[k, :d]) @ self.whitening[k, :d, :d].T
                x[rows] = e @ self.factors[k].T + self.means[k]
        return x
