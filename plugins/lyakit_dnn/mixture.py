"""A mixture of Gaussians with full covariances, as a network's outputs (Bishop 1994).

Component k whitens x as e_i = exp(s_i) (r_i + Σ_{j<i} a_ij r_j), with r = x - mean. Leaving an
unknown out of that sum and of the density is how one network serves models with fewer of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

import lyakit
from lyakit import Array

COMPONENTS = 10
SHARPEST = 6.0
"""The limit of s, either way."""
RUN = 4
"""So many draws in a row share a component, which makes them much quicker."""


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
    """The posteriors of n lines. Each covariance is a factor times its transpose. Densities, and
    draws with some unknowns given, need the triangular factors that `reordered` makes.

    Attributes:
        log_weights: (n, components).
        means: (n, components, unknowns).
        factors: (n, components, unknowns, unknowns).
    """

    log_weights: Array
    means: Array
    factors: Array

    @classmethod
    def from_outputs(
        cls, outputs: Array, present: Array, sharpening: float, guide: Array
    ) -> "Mixture":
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
        return cls(log_weights, means.astype(np.float32), factors.astype(np.float32))

    def __getitem__(self, rows: Array) -> "Mixture":
        return Mixture(self.log_weights[rows], self.means[rows], self.factors[rows])

    @cached_property
    def spread(self) -> Array:
        """The standard deviation of each unknown, (n, unknowns)."""
        weights = np.exp(self.log_weights)[:, None]
        squares = (self.factors**2).sum(axis=3) + (self.means - weights @ self.means) ** 2
        return np.asarray(np.sqrt(weights @ squares)[:, 0])

    def reordered(self, order: list[int]) -> "Mixture":
        """The same density, with its unknowns in this order."""
        rows = self.factors[:, :, order].astype(float)
        factors = np.linalg.cholesky(rows @ rows.swapaxes(2, 3))
        return Mixture(self.log_weights, self.means[..., order], factors.astype(np.float32))

    def draw(self, normal: Array, choice: Array) -> Array:
        """Points, (n, k, unknowns), from as many unit Gaussian numbers. The components take their
        turns from `choice`, (n, 1), which is between 0 and 1."""
        n, count, unknowns = normal.shape
        steps = (np.arange(count // RUN) + choice) / (count // RUN)
        ends = np.exp(self.log_weights[:, :-1]).cumsum(axis=1)
        chosen = np.arange(n)[:, None], (ends[..., None] < steps[:, None]).sum(axis=1)
        x = normal.reshape(n, -1, RUN, unknowns) @ self.factors.swapaxes(2, 3)[chosen]
        x += self.means[chosen][:, :, None]
        return np.asarray(x.reshape(normal.shape))

    def log_terms(self, given: Array) -> tuple[Array, Array]:
        """Each component's part, (n, components, k), in the log density of the first d unknowns at
        `given`, (n, k, d), up to a constant; and those points as each component whitens them."""
        d = given.shape[2]
        whitening = np.linalg.inv(self.factors[..., :d, :d])
        white = (given[:, None] - self.means[:, :, None, :d]) @ whitening.swapaxes(2, 3)
        volume = np.log(np.diagonal(whitening, axis1=2, axis2=3)).sum(axis=2)
        return (self.log_weights + volume)[..., None] - (white**2).sum(axis=3) / 2, white

    def draw_given(self, given: Array, normal: Array, choice: Array) -> tuple[Array, Array]:
        """As `draw`, for points whose first unknowns are `given`, and a `choice` for each, (n, k).
        With them comes the log density of those unknowns."""
        terms, white = self.log_terms(given)
        log_density = logsumexp(terms, axis=1)
        ends = np.exp(terms[:, :-1] - log_density[:, None]).cumsum(axis=1)
        rows, components = np.arange(len(given))[:, None], (ends < choice[:, None]).sum(axis=1)
        normal = normal.copy()
        normal[..., : given.shape[2]] = white[rows, components, np.arange(given.shape[1])]
        x = np.einsum("nkij,nkj->nki", self.factors[rows, components], normal)
        return x + self.means[rows, components], log_density
