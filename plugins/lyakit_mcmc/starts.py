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
PRIOR_DRAWS, GUIDED_DRAWS, GUIDED_CLIMBERS = 768, 320, 12
HINTED_CLIMBERS = 48
FEW_STAGES = 5
"""Data that anneal so quickly say too little to hide a narrow peak."""
GUESS_ERROR, HINT_ERROR = 0.02, 0.2
"""How far another fitter's samples are scattered, in standard deviations of the prior: if they are
of this model, and if of another."""


class Start(NamedTuple):
    """A `mixture` that resembles the posterior, and a `wide` one that covers its other modes."""

    mixture: Mixture
    wide: Mixture


def uniform_start(target: Target, pool: Pool, rng: np.random.Generator) -> Start:
    """Climb from all over the prior."""
    _draw_from_prior(target, pool)
    return _from_peaks(target, pool, pool.likeliest(POPULATION), THOROUGH_CLIMB)


def swarm_start(target: Target, pool: Pool, rng: np.random.Generator) -> Start:
    """Climb from the best points of a particle swarm (Gurung-López et al. 2022, §4.1)."""
    _draw_from_prior(target, pool)
    # A swarm often gathers on one mode, and not always on the highest.
    climbers = np.vstack([swarm_search(target, rng), pool.likeliest(BRIEF_CLIMB[0])])
    return _from_peaks(target, pool, climbers, THOROUGH_CLIMB)


def annealed_start(
    target: Target, pool: Pool, rng: np.random.Generator, hints: Values | None = None
) -> Start:
    """Anneal, and climb to the peaks; also from any `hints`, which are another model's samples.

    Annealing can settle on one peak of a double line, since few draws from the prior match both.
    """
    cold, warm, hot, stages = anneal(target, rng)
    if stages <= FEW_STAGES and not hints:
        return Start(cold.blended(warm, 0.25), warm)
    climbers = rng.choice(hot, THOROUGH_CLIMB[0], replace=False)
    if hints:
        near = _around(target, hints, HINT_ERROR, rng)
        best = np.argsort(target.evaluate(near).likelihood)[-HINTED_CLIMBERS:]
        climbers = np.vstack([climbers[HINTED_CLIMBERS:], near[best]])
    peaks = find_peaks(target, climbers, THOROUGH_CLIMB)
    wide = warm.blended(peaks, 0.4)
    return Start(cold.blended(peaks, 0.5).blended(wide, 0.25), wide)


def guided_start(target: Target, guesses: Values, pool: Pool, rng: np.random.Generator) -> Start:
    """Draw from the prior and around another fitter's samples, and climb from the best of both."""
    around = _around(target, guesses, GUESS_ERROR, rng)
    guide = Mixture.fit_informed(around, rng, np.ones(len(around)), most=6)[0]
    guide = guide.blended(guide.widened(2), 0.5)
    _draw_from_prior(target, pool)
    # These climbers owe nothing to the guide, so they find the modes that it does not know.
    climbers = np.vstack([pool.likeliest(BRIEF_CLIMB[0]), guide.draw(GUIDED_CLIMBERS, rng)])
    pool.draw({guide: GUIDED_DRAWS})
    return _from_peaks(target, pool, climbers, BRIEF_CLIMB)


def _draw_from_prior(target: Target, pool: Pool) -> None:
    pool.draw({Mixture.standard(target.dimensions): PRIOR_DRAWS})


def _around(target: Target, guesses: Values, error: float, rng: np.random.Generator) -> Array:
    """Points scattered about the guesses. What those leave out is drawn from the prior."""
    points = rng.choice(target.points(guesses), POPULATION)
    noise = rng.standard_normal(points.shape)
    return np.where(np.isnan(points), noise, points + error * noise)


def _from_peaks(target: Target, pool: Pool, climbers: Array, climb: tuple[int, ...]) -> Start:
    wide = pool.warm_mixture().blended(find_peaks(target, climbers, climb), 0.5)
    return Start(wide, wide)


STARTS: dict[str, Callable[[Target, Pool, np.random.Generator], Start]] = {
    "anneal": annealed_start,
    "pso": swarm_start,
    "uniform": uniform_start,
}
