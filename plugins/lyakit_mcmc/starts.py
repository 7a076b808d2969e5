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
    """A `mixture` that resembles the posterior, and either `walkers` to run chains from, or a
    `wide` mixture with which importance sampling can correct it first."""

    mixture: Mixture
    wide: Mixture | None = None
    walkers: Array | None = None


def uniform_start(target: Target, walkers: int, rng: np.random.Generator) -> Start:
    """Draws from the prior. The peaks above them guide the first proposals."""
    population = rng.standard_normal((max(walkers, POPULATION), target.dimensions))
    peaks = find_peaks(target, population, THOROUGH_CLIMB)
    return Start(Mixture.fit(population, rng).blended(peaks, 0.7), walkers=population[:walkers])


def swarm_start(target: Target, walkers: int, rng: np.random.Generator) -> Start:
    """A ball around a particle swarm's best point (Gurung-López et al. 2022, §4.1)."""
    peaks = find_peaks(target, swarm_search(target, rng), THOROUGH_CLIMB)
    return Start(peaks, walkers=peaks.means[0] + peaks.steps(np.zeros(walkers, int), rng) / 2)


def annealed_start(target: Target, walkers: int, rng: np.random.Generator) -> Start:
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
    pool.draw(Mixture.standard(target.dimensions), PRIOR_DRAWS)
    # These climbers owe nothing to the guide, so they find the modes that it does not know.
    climbers = np.vstack([pool.likeliest(BRIEF_CLIMB[0]), guide.draw(GUIDED_CLIMBERS, rng)])
    pool.draw(guide, GUIDED_DRAWS)
    wide = pool.warm_mixture().blended(find_peaks(target, climbers, BRIEF_CLIMB), 0.5)
    return Start(wide, wide)


STARTS: dict[str, Callable[[Target, int, np.random.Generator], Start]] = {
    "anneal": annealed_start,
    "pso": swarm_start,
    "uniform": uniform_start,
}
