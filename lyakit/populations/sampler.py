"""Samples of a population's few parameters, whose prior is a unit Gaussian.

The search climbs to the peak and takes its curvature. Adaptive importance sampling with a Student's
t then starts from there, and weighs every draw against all the proposals (Cornuet et al. 2012).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import gammaln, logsumexp, softmax

from lyakit._support.arrays import Array
from lyakit._support.weights import effective_count

LogLikelihood = Callable[[Array], Array]
"""From T points, (parameters, T), to their log likelihoods, (T,)."""
STEP = 3e-3
"""The step of the finite differences that give the gradient."""
TAILS = 6
"""The proposal's degrees of freedom."""
DRAWS, MOST_ROUNDS = 150, 12
"""A round has so many draws for each parameter."""


class Peak(NamedTuple):
    """A Gaussian that stands for a posterior: its `mean`, and a `root` of its covariance."""

    mean: Array
    root: Array
    log_evidence: float


class Draws(NamedTuple):
    """`points`, (parameters, T), with their `log_weights`, whose mean weight is the evidence."""

    points: Array
    log_weights: Array

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.log_weights) - np.log(self.log_weights.size))


def peak_of(log_likelihood: LogLikelihood, start: Array) -> Peak:
    """The posterior's peak and its curvature there: Laplace's approximation."""
    count, axes = start.size, np.eye(start.size)

    def cost(points: Array) -> Array:
        return np.asarray((points**2).sum(axis=0) / 2 - log_likelihood(points))

    def with_gradient(point: Array) -> tuple[float, Array]:
        here, *around = cost(point[:, None] + STEP * np.hstack([0 * axes[:, :1], axes, -axes]))
        return here, np.subtract(*np.reshape(around, (2, count))) / (2 * STEP)

    options = {"maxfun": 80, "ftol": 0, "gtol": 0.05}
    best = scipy.optimize.minimize(
        with_gradient, start, jac=True, method="L-BFGS-B", bounds=[(-5, 5)] * count, options=options
    )
    first, second = np.triu_indices(count)
    steps, root = (axes[first] + axes[second]).T / 2, 0.03 * axes
    # The second pass steps by about one standard deviation, which averages over any roughness.
    for _ in range(2):
        either = cost(best.x[:, None] + root @ np.hstack([steps, -steps])).reshape(2, -1)
        bends = np.zeros((count, count))
        bends[first, second] = bends[second, first] = either.sum(axis=0) - 2 * best.fun
        diagonal, undo = bends.diagonal(), np.linalg.inv(root)
        precisions, directions = np.linalg.eigh(
            undo.T @ (2 * bends - (diagonal + diagonal[:, None]) / 2) @ undo
        )
        root = directions / np.sqrt(np.maximum(precisions, 1))
    return Peak(best.x, root, float(np.linalg.slogdet(root)[1] - best.fun))


def draws_around(peak: Peak, log_likelihood: LogLikelihood, effective: float) -> Draws:
    """Importance samples, drawn until they are worth `effective` ones or the rounds run out."""
    rng, count = np.random.default_rng(0), peak.mean.size
    proposals, points, logs = [(peak.mean, peak.root)], np.empty((count, 0)), np.empty(0)
    for _ in range(MOST_ROUNDS):
        mean, root = proposals[-1]
        half = DRAWS * count // 2
        steps = root @ rng.normal(size=(count, half)) / np.sqrt(rng.chisquare(TAILS, half) / TAILS)
        new = (mean[:, None] + np.hstack([steps, -steps])).clip(-8, 8)
        prior = -(new**2).sum(axis=0) / 2 - count * np.log(2 * np.pi) / 2
        points, logs = np.hstack([points, new]), np.append(logs, log_likelihood(new) + prior)
        densities = [_log_student(points, *proposal) for proposal in proposals]
        log_weights = logs - logsumexp(densities, axis=0) + np.log(len(proposals))
        if effective_count(log_weights) >= effective:
            break
        # Weights that rest on a few draws are flattened, so that the proposal cannot collapse.
        power = 1.0
        while effective_count(power * log_weights) < 5 * count:
            power *= 0.7
        weights = softmax(power * log_weights)
        covariance = np.atleast_2d(np.cov(points, aweights=weights))
        proposals.append((points @ weights, np.linalg.cholesky(covariance + 1e-14 * np.eye(count))))
    return Draws(points, log_weights)


def _log_student(points: Array, mean: Array, root: Array) -> Array:
    count, squares = mean.size, (np.linalg.solve(root, points - mean[:, None]) ** 2).sum(axis=0)
    scale = gammaln((TAILS + count) / 2) - gammaln(TAILS / 2) - count * np.log(TAILS * np.pi) / 2
    return np.asarray(
        scale - np.linalg.slogdet(root)[1] - (TAILS + count) / 2 * np.log1p(squares / TAILS)
    )
