"""Metropolis-Hastings proposals from a mixture that resembles the posterior."""

from dataclasses import dataclass

import numpy as np

from lyakit import Array
from lyakit_mcmc.mixture import Mixture

SMALLEST_STEP = 0.2


@dataclass(frozen=True)
class Proposals:
    """Each walker either jumps to a draw from the mixture, or takes a step.

    Jumps move walkers between modes, which is what weighs them. Steps stay within the
    mixture's component at the walker, and are accepted even where the mixture is a rough likeness.
    """

    mixture: Mixture
    jump_share: float
    rng: np.random.Generator

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """New points, and log q(old | new) - log q(new | old)."""
        rng, n = self.rng, len(points)
        density, shares = self.mixture.evaluate(points)
        components = (shares.cumsum(axis=0)[:-1] < rng.random(n)).sum(axis=0)
        sizes = np.exp(rng.uniform(np.log(SMALLEST_STEP), 0, (n, 1)))
        jumps = rng.random((n, 1)) < self.jump_share
        stepped = self.mixture.wander(points, components, sizes, rng)
        proposed = np.where(jumps, self.mixture.draw(n, rng), stepped)
        # Both moves leave the mixture itself unchanged, so they have the same correction.
        return proposed, density - self.mixture.evaluate(proposed)[0]
