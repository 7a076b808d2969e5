"""Adaptive importance sampling: draw from a mixture, weigh the draws, and fit a better mixture.

To learn, every draw counts as drawn from all the mixtures together (Cornuet et al. 2012). Those
weights flatter the tails, because later mixtures were fitted to the same draws. So the answer
weighs each draw against its own mixture alone, which has no such bias.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from lyakit import Array, effective_count, resample
from lyakit_mcmc.mixture import Mixture, log_densities
from lyakit_mcmc.target import Target

LEARNT_PER_PARAMETER = 20
"""Effective draws that a mixture is fitted to, at the least."""
HEAVIEST, MOST_COMPONENTS = 16, 12
"""So many of the heaviest draws weigh alike, so that no lucky one takes a whole mixture."""
POINTS_PER_PARAMETER = 200
ROUND, GROWTH = 512, 1 / 6
"""The draws in a round: this many, or this share of all so far."""
WARM_ROUNDS, WARM_ROUND = (0.3, 0.5), 384
"""The powers of the likelihood at which the first rounds aim, and the draws in each of those."""
FEWEST_ROUNDS = 5
"""A mixture finds a tail by steps, and until it has, the weights look even enough."""
DEFENSIVE_SHARE = 0.15
TRUNCATION = 0.3
"""No weight exceeds the total over n to this power (after Ionides 2008)."""
AS_GOOD = 0.99


class Weighted(NamedTuple):
    """Draws from the posterior. Their weights add up to the evidence."""

    points: Array
    log_weights: Array

    @property
    def effective(self) -> float:
        return float(effective_count(self.log_weights))

    @property
    def log_evidence(self) -> tuple[float, float]:
        """ln Z, up to a constant of the data, and its standard error."""
        variance = max(1 / self.effective - 1 / len(self.points), 0)
        return float(logsumexp(self.log_weights)), float(np.sqrt(variance))

    def resampled(self, count: int, rng: np.random.Generator) -> Array:
        rows = resample(self.log_weights, count, rng.random())
        return np.asarray(rng.permutation(self.points[rows]))


class Pool:
    """Every draw so far."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self._target, self._rng = target, rng
        self._informed = target.dimensions
        self._rounds: list[int] = []
        self._counts: Counter[Mixture] = Counter()
        self._densities: dict[Mixture, Array] = {}
        """Each mixture's log density at every draw, kept for when the mixture is used again."""
        self.points = np.empty((0, target.dimensions))
        self._prior = self._likelihood = self._own = self._pooled = np.empty(0)

    def draw(self, counts: Mapping[Mixture, int]) -> None:
        """Add a round, of so many draws from each mixture."""
        points = np.concatenate([each.draw(n, self._rng) for each, n in counts.items()])
        log_gaussian, log_weight, log_likelihood = self._target.evaluate(points)
        log_prior = log_gaussian - self._target.dimensions / 2 * np.log(2 * np.pi) + log_weight
        self._prior = np.append(self._prior, log_prior)
        self._likelihood = np.append(self._likelihood, log_likelihood)
        unused = [each for each in counts if each not in self._counts]
        self._densities |= zip(unused, log_densities(unused, self.points), strict=True)
        self.points = np.concatenate([self.points, points])
        self._rounds.append(len(points))
        self._counts.update(counts)
        for each, density in zip(self._counts, log_densities(self._counts, points), strict=True):
            self._densities[each] = np.append(self._densities[each], density)
        old, new = slice(0, -len(points)), slice(-len(points), None)
        added = self._log_expected(counts, slice(None))
        self._own = np.append(self._own, added[new] - np.log(len(points)))
        self._pooled = np.append(
            np.logaddexp(self._pooled, added[old]), self._log_expected(self._counts, new)
        )

    def _log_expected(self, counts: Mapping[Mixture, int], rows: slice) -> Array:
        """The log of how densely so many draws of each mixture lie around some of the points."""
        terms = np.array([self._densities[each][rows] + np.log(n) for each, n in counts.items()])
        top = terms.max(axis=0)  # SciPy's logsumexp takes four times as long.
        return np.asarray(top + np.log(np.exp(terms - top).sum(axis=0)))

    def adapt(self, mixture: Mixture, wide: Mixture, wanted: float, most_draws: int) -> Mixture:
        """Add rounds until they are worth `wanted` samples, and return the last one's mixture.

        A share of each is drawn from `wide`, so that a mode which was passed over is tried again.
        As many come from a looser mixture, which reaches along the tails.
        """
        self.draw({mixture: WARM_ROUND})
        # At first the aim is a warmer posterior, in which minor modes are easier to come upon.
        for number, beta in enumerate(chain(WARM_ROUNDS, repeat(1.0)), 1):
            log_weights = self._pooled_weights(beta)
            # Weights that few draws would carry are flattened, so the mixture gets there in steps.
            while effective_count(log_weights) < self._enough:
                log_weights *= 0.8
            mixture = self._fitted(log_weights)
            if beta < 1.0:
                wide = wide.blended(mixture, 0.5)
            size = WARM_ROUND if beta < 1 else max(ROUND, round(GROWTH * len(self.points)))
            shares = {mixture: 1 - 2 * DEFENSIVE_SHARE}
            shares |= dict.fromkeys([wide, mixture.loosened()], DEFENSIVE_SHARE)
            self.draw({each: round(share * size) for each, share in shares.items()})
            if number >= FEWEST_ROUNDS and (
                len(self.points) >= most_draws or self.posterior().effective >= self.margin * wanted
            ):
                break
        return mixture.blended(wide, DEFENSIVE_SHARE)

    @property
    def margin(self) -> float:
        """Weights overstate their worth by this, since they say little of the tails that no draw
        has reached, and the more so the more parameters the data inform."""
        return max(self._informed, 6) / 5

    def posterior(self) -> Weighted:
        """The fewest of the latest rounds that are worth about as much as any number of them.

        An early round that missed the posterior would add no worth, and would dilute the evidence.
        """
        log_ratios, choices = self._prior + self._likelihood - self._own, []
        for count in np.cumsum(self._rounds[::-1]).tolist():
            log_weights = log_ratios[-count:] - np.log(count)
            most = log_weights.max()
            ceiling = most + np.log(np.exp(log_weights - most).sum()) - TRUNCATION * np.log(count)
            choices.append(Weighted(self.points[-count:], np.minimum(log_weights, ceiling)))
        worth = np.array([choice.effective for choice in choices])
        return choices[int(np.argmax(worth >= AS_GOOD * worth.max()))]

    def warm_mixture(self) -> Mixture:
        """A mixture fitted at the lowest temperature that the draws can describe."""
        return self._fitted(self._pooled_weights(self._coldest()))

    def likeliest(self, count: int) -> Array:
        """The draws of highest likelihood."""
        return self.points[np.argsort(self._likelihood)[-count:]]

    @property
    def _enough(self) -> float:
        return min(LEARNT_PER_PARAMETER * self._target.dimensions, len(self.points) / 4)

    def _coldest(self) -> float:
        for beta in 0.75 ** np.arange(80):
            if effective_count(self._pooled_weights(beta)) >= self._enough:
                break
        return float(beta)

    def _pooled_weights(self, beta: float) -> Array:
        return np.asarray(self._prior + beta * self._likelihood - self._pooled)

    def _fitted(self, log_weights: Array) -> Mixture:
        matter = np.argsort(log_weights)[-POINTS_PER_PARAMETER * max(self._target.dimensions, 6) :]
        weights = np.exp(np.minimum(log_weights[matter] - log_weights[matter[-HEAVIEST]], 0))
        points = self.points[matter]
        mixture, self._informed = Mixture.fit_informed(points, self._rng, weights, MOST_COMPONENTS)
        return mixture
