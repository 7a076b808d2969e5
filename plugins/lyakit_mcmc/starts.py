"""Ways to find the posterior's modes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lyakit import Array, Values
from lyakit_mcmc.annealing import anneal
from lyakit_mcmc.importance import Pool
from lyakit_mcmc.mixture import Mixture
from lyakit_mcmc.peaks import BRIEF_CLIMB, THOROUGH_CLIMB, find_peaks
from lyakit_mcmc.swarm import swarm_search
from lyakit_mcmc.target import Target

POPULATION = 512
PRIOR_DRAWS, GUIDED_DRAWS, GUIDED_CLIMBERS = 768, 512, 16
GUESS_ERROR = 0.02
"""How far another fitter's samples are scattered, in standard deviations of the prior."""


class Start(NamedTuple):
    """A `mixture` that resembles the posterior, and a `wide` one that covers its other modes."""

    mixture: Mixture
    wide: Mixture


def uniform_start(target: Target, pool: Pool, rng: np.random.Generator) -> Start:
    """Climb from all over the prior."""
    pool.draw({Mixture.standard(target.dimensions): PRIOR_DRAWS})
    return _from_peaks(target, pool, pool.likeliest(POPULATION), THOROUGH_CLIMB)


def swarm_start(target: Target, pool: Pool, rng: np.random.Generator) -> Start:
    """Climb from the best points of a particle swarm (Gurung-López et al. 2022, §4.1)."""
    pool.draw({Mixture.standard(target.dimensions): PRIOR_DRAWS})
    # A swarm often gathers on one mode, and not always on the highest.
    climbers = np.vstack([swarm_search(target, rng), pool.likeliest(BRIEF_CLIMB[0])])
    return _from_peaks(target, pool, climbers, THOROUGH_CLIMB)


def annealed_start(target: Target, pool: Pool, rng: np.random.Generator) -> Start:
    """Anneal, and climb to the peaks."""
    cold, warm, hot = anneal(target, rng)
    peaks = find_peaks(target, rng.choice(hot, THOROUGH_CLIMB[0], replace=False), THOROUGH_CLIMB)
    wide = warm.blended(peaks, 0.4)
    return Start(cold.blended(peaks, 0.5).blended(wide, 0.25), wide)


def guided_start(target: Target, guesses: Values, pool: Pool, rng: np.random.Generator) -> Start:
    """Draw from the prior and around another fitter's samples, and climb from the best of both."""
    points = rng.choice(target.points(guesses), POPULATION)
    noise = rng.standard_normal(points.shape)
    guide = Mixture.fit(
        np.where(np.isnan(points), noise, points + GUESS_ERROR * noise), rng, most=6
    )
    guide = guide.blended(guide.widened(2), 0.5)
    pool.draw({Mixture.standard(target.dimensions): PRIOR_DRAWS})
    # These climbers owe nothing to the guide, so they find the modes that it does not know.
    climbers = np.vstack([pool.likeliest(BRIEF_CLIMB[0]), guide.draw(GUIDED_CLIMBERS, rng)])
    pool.draw({guide: GUIDED_DRAWS})
    return _from_peaks(target, pool, climbers, BRIEF_CLIMB)


def _from_peaks(target: Target, pool: Pool, climbers: Array, climb: tuple[int, ...]) -> Start:
    wide = pool.warm_mixture().blended(find_peaks(target, climbers, climb), 0.5)
    return Start(wide, wide)


STARTS: dict[str, Callable[[Target, Pool, np.random.Generator], Start]] = {
    "anneal": annealed_start,
    "pso": swarm_start,
    "uniform": uniform_start,
}
