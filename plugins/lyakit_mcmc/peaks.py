"""Climb to the posterior's peaks from many points at once, by Levenberg-Marquardt.

Annealing can cool past a narrow mode before any particle has found it. Climbing from hot, scattered
particles finds such a mode, and its curvature says how wide it is.
"""

import numpy as np

from lyakit import Array
from lyakit_mcmc.mixture import Mixture
from lyakit_mcmc.target import Target

THOROUGH_CLIMB = (160, 160, 120, 120, 80, 60, 40, 24, 24, 16, 16, 16)
BRIEF_CLIMB = (96, 96, 72, 48, 32, 16, 12)
"""How many go on at each iteration: the highest, and not two on the same peak."""
DAMPINGS = np.array([0.002, 0.04, 0.6])
"""Tried together at each iteration, since the slopes cost more than the trials."""
MAX_PEAKS = 16
SAME_PEAK = 3.0
"""Standard deviations within which two points are on one peak."""
DEEPEST = 12.0
"""Peaks lower than the highest by this much in log posterior are dropped."""
LONGEST_STEP = 1.0
WIDENING = 1.3


def find_peaks(target: Target, points: Array, climbers: tuple[int, ...]) -> Mixture:
    """A mixture with a component on each distinct peak reached from `points`, highest first."""
    identity = np.eye(target.dimensions)
    widths = np.full(points.shape, 0.03)
    residuals = target.residuals(points)

    def cost(points: Array, residuals: Array) -> Array:
        return np.asarray(((residuals**2).sum(axis=-1) + (points**2).sum(axis=-1)) / 2)

    for count in climbers:
        deltas = np.clip(0.3 * widths, 3e-4, 0.05)
        shifted = (points[:, None] + deltas[..., None] * identity).reshape(-1, target.dimensions)
        moved = target.residuals(shifted).reshape(*points.shape, -1)
        slopes = (moved - residuals[:, None]) / deltas[..., None]
        curvature = slopes @ slopes.transpose(0, 2, 1) + identity
        gradient = slopes @ residuals[..., None] + points[..., None]
        diagonal = np.diagonal(curvature, axis1=1, axis2=2)
        damped = curvature + (DAMPINGS[:, None, None] * diagonal)[..., None] * identity
        steps = -np.linalg.solve(damped, gradient)[..., 0]
        trials = points + steps / np.maximum(
            abs(steps).max(axis=2, keepdims=True) / LONGEST_STEP, 1
        )
        tried = target.residuals(trials.reshape(-1, target.dimensions)).reshape(
            *trials.shape[:2], -1
        )
        trials, tried = np.concatenate([trials, [points]]), np.concatenate([tried, [residuals]])
        best = cost(trials, tried).argmin(axis=0), np.arange(len(points))
        points, residuals = trials[best], tried[best]

        kept = _distinct(points, curvature, cost(points, residuals))[:count]
        points, residuals, curvature = points[kept], residuals[kept], curvature[kept]
        widths = diagonal[kept] ** -0.5

    costs = cost(points, residuals)
    kept = np.flatnonzero(costs < costs.min() + DEEPEST)[:MAX_PEAKS]
    factors = WIDENING * np.linalg.cholesky(np.linalg.inv(curvature[kept]))
    return Mixture(np.full(kept.size, 1 / kept.size), points[kept], factors, np.linalg.inv(factors))


def _distinct(points: Array, curvature: Array, costs: Array) -> Array:
    """Indices from the highest point down, without those that lie on a higher one's peak."""
    apart = points - points[:, None]
    squared_distance = np.einsum("ijd,ijd->ij", apart @ curvature, apart)
    shadowed = ((squared_distance < SAME_PEAK**2) & (costs[:, None] < costs)).any(axis=0)
    order = np.argsort(costs)
    return np.asarray(order[~shadowed[order]])
