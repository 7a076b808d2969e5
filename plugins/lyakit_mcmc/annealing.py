"""Sequential Monte Carlo from the prior to the posterior (Del Moral, Doucet & Jasra 2006)."""

import numpy as np
import scipy

from lyakit import Array, effective_count, resample
from lyakit_mcmc.mixture import Mixture
from lyakit_mcmc.proposals import Proposals
from lyakit_mcmc.target import Target

PRIOR_DRAWS = 2048
PARTICLES = 384
KEPT_SHARE = 0.4
"""Each cooling leaves this share of the particles effective."""
MOVES_PER_STAGE = 2
MAX_STAGES = 80
WARM = 0.3
"""The inverse temperature, relative to the posterior's, of the wider mixture that is kept."""


def anneal(target: Target, rng: np.random.Generator) -> tuple[Mixture, Mixture, Array, int]:
    """A mixture fitted to the posterior, a warmer one that covers its tails, hot particles, and
    the number of stages that it took.

    Resampling at each temperature gives every mode its share of the particles.
    """
    draws, particles = (round(count * target.effort) for count in (PRIOR_DRAWS, PARTICLES))
    points = rng.standard_normal((draws, target.dimensions))
    terms = np.column_stack(target.evaluate(points))
    beta, powers = 0.0, np.array([1.0, 0.0, 0.0])
    stages = {beta: points[:particles]}
    for _ in range(MAX_STAGES):
        if beta >= 0.95:
            break
        beta = _next_beta(terms[:, 2], beta, particles)
        # The prior's weights come in last, so that an unlikely region is searched as well as any.
        previous, powers = powers, np.array([1.0, beta, beta])
        chosen = resample(terms @ (powers - previous), particles, rng.random())
        points, terms = points[chosen], terms[chosen]
        propose = Proposals(Mixture.fit(points, rng), 0.25, rng)
        for _ in range(MOVES_PER_STAGE):
            proposed, correction = propose(points)
            new = np.column_stack(target.evaluate(proposed))
            accept = -rng.exponential(size=len(points)) < (new - terms) @ powers + correction
            points[accept], terms[accept] = proposed[accept], new[accept]
        stages[beta] = points
    warm = max(stage for stage in stages if stage <= WARM * beta)
    passed = list(stages.values())
    hot = np.concatenate(passed[min(1, len(passed) - 1) : len(passed) // 2 + 2])
    return Mixture.fit(points, rng), Mixture.fit(stages[warm], rng), hot, len(stages) - 1


def _next_beta(log_likelihood: Array, beta: float, particles: int) -> float:
    def surplus(log_step: float) -> float:
        return float(effective_count(np.exp(log_step) * log_likelihood)) - KEPT_SHARE * particles

    largest = np.log(1 - beta)
    if surplus(largest) >= 0:
        return 1.0
    return beta + float(np.exp(scipy.optimize.brentq(surplus, largest - 100, largest, xtol=0.01)))
