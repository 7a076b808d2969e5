"""Climb to the posterior's peaks from many points at once, by Levenberg-Marquardt.

Annealing can cool past a narrow mode before any particle has found it. Climbing from hot, scattered
particles finds such a mode, and its curvature says how wide it is.
"""

import numpy as np

from lyakit import Array, LeastSquares
from lyakit_mcmc.mixture import Mixture
from lyakit_mcmc.target import Target

THOROUGH_CLIMB = (160, 160, 120, 120, 80, 60, 40, 24, 24, 16, 16, 16)
BRIEF_CLIMB = (48, 40, 28, 16, 12, 8)
"""How many climbers go on after each step. They are the highest, and no two share a peak."""
DAMPINGS = np.array([0.002, 0.04, 0.6])
"""These are tried together at each step, since the slopes cost more than the trials."""
MAX_PEAKS = 16
SAME_PEAK = 3.0
"""Standard deviations within which two points are on one peak."""
DEEPEST = 12.0
"""Peaks lower than the highest by this much in log posterior are dropped."""
LONGEST_STEP = 1.0
"""The most that a coordinate changes in a step, in standard deviations of the prior."""
WIDENING = 1.3
"""A component is wider than its peak's curvature implies by this factor."""


def find_peaks(target: Target, points: Array, climbers: tuple[int, ...]) -> Mixture:
    """A mixture with a component on each distinct peak reached from `points`, highest first."""

    def residuals_at(_rows: Array, trials: Array) -> Array:
        # The prior is a unit Gaussian, so a point's coordinates are residuals too.
        of_data = target.residuals(trials.reshape(-1, target.dimensions))
        return np.concatenate([of_data.reshape(*trials.shape[:2], -1), trials], axis=2)

    rows = np.arange(len(points))
    residuals = residuals_at(rows, points[:, None])[:, 0]
    fits = LeastSquares(residuals_at, rows, points, residuals, longest_step=LONGEST_STEP)
    widths = np.full(points.shape, 0.03)
    for count in climbers:
        slopes = fits.slopes(nudges=np.clip(0.3 * widths, 3e-4, 0.05))
        fits.step(slopes, DAMPINGS)
        curvature = slopes @ slopes.transpose(0, 2, 1)
        kept = _distinct(fits.points, curvature, fits.chi2)[:count]
        fits.keep(kept)
        curvature = curvature[kept]
        widths = np.diagonal(curvature, axis1=1, axis2=2) ** -0.5

    costs = fits.chi2 / 2
    kept = np.flatnonzero(costs < costs.min() + DEEPEST)[:MAX_PEAKS]
    factors = WIDENING * np.linalg.cholesky(np.linalg.inv(curvature[kept]))
    weights = np.full(kept.size, 1 / kept.size)
    return Mixture(weights, fits.points[kept], factors, np.linalg.inv(factors))


def _distinct(points: Array, curvature: Array, costs: Array) -> Array:
    """Indices from the highest point down, without those that lie on a higher one's peak."""
    apart = points - points[:, None]
    squared_distance = np.einsum("ijd,ijd->ij", apart @ curvature, apart)
    shadowed = ((squared_distance < SAME_PEAK**2) & (costs[:, None] < costs)).any(axis=0)
    order = np.argsort(costs)
    return np.asarray(order[~shadowed[order]])
