"""A mixture of Student's t distributions, which can follow curved and separate modes.

scikit-learn's mixture takes no weights, is three times slower, and its import outlasts a fit.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import isqrt, lgamma

import numpy as np

from lyakit import Array

DEGREES_OF_FREEDOM = 12
"""Tails heavier than the target's keep an independence sampler from sticking."""
ITERATIONS = 8
IDLE_VARIANCES, IDLE_MEAN = (0.7, 1.4), 0.35
"""The data say next to nothing along an axis whose variance, given the others, exceeds the first,
and whose mean square is under the second; and whose mean is so near to zero."""
LOOSENING, TIGHT = 32.0, 0.01
"""A loose mixture has so many times more variance, along axes that had well over this much."""
POINTS_AT_ONCE = 1000
"""Few enough to stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Array
    means: Array
    factors: Array
    """Cholesky factor of each component's scale matrix."""
    whitening: Array
    """The inverse of each factor."""

    @classmethod
    def standard(cls, dimensions: int) -> "Mixture":
        """A mixture that is close to a unit Gaussian."""
        identity = np.eye(dimensions)[None]
        return cls(np.ones(1), np.zeros((1, dimensions)), identity, identity).widened(0.9)

    @classmethod
    def fit(
        cls, points: Array, rng: np.random.Generator, weights: Array | None = None, most: int = 14
    ) -> "Mixture":
        """Expectation-maximisation from k-means++ seeds, which give a small, far mode its own."""
        weights = np.ones(len(points)) if weights is None else weights
        weights = weights * weights.sum() / (weights @ weights)
        unknowns = points.shape[1] * (points.shape[1] + 3) / 2
        components = int(np.clip(weights.sum() // max(unknowns, 40), min(2, most), most))
        spread = np.average((points - weights @ points / weights.sum()) ** 2, 0, weights)
        scaled = points / (np.sqrt(spread) + 1e-12)
        distances: list[Array] = []
        for _ in range(components):
            chance = weights * (np.min(distances, axis=0) + 1e-12 if distances else 1)
            seed = scaled[rng.choice(len(points), p=chance / chance.sum())]
            distances.append(((scaled - seed) ** 2).sum(axis=1))
        # Taken about one of the points, the moments of a narrow mode keep their digits.
        monomials = _monomials(points - points[0])
        shares = np.eye(components)[:, np.argmin(distances, 0)]
        for _ in range(ITERATIONS):
            shares = cls._from_members(monomials, shares * weights)._evaluate(monomials)[1]
        mixture = cls._from_members(monomials, shares * weights)
        return replace(mixture, means=mixture.means + points[0])

    @classmethod
    def fit_informed(
        cls, points: Array, rng: np.random.Generator, weights: Array, most: int
    ) -> tuple["Mixture", int]:
        """As `fit`, along the axes that the data inform, and how many those are. Along the others
        it is the prior, since fitting those would only add noise."""
        dimensions, mean = points.shape[1], np.average(points, 0, weights)
        covariance = np.atleast_2d(np.cov(points.T, aweights=weights)) + 1e-12 * np.eye(dimensions)
        given_others = 1 / np.linalg.inv(covariance).diagonal()
        least, most_square = IDLE_VARIANCES
        is_idle = (given_others > least) & (covariance.diagonal() + mean**2 < most_square)
        is_idle &= abs(mean) < IDLE_MEAN
        is_idle[given_others.argmin()] = False
        informed = np.flatnonzero(~is_idle)
        part = cls.fit(points[:, informed], rng, weights, most)
        count, block = len(part.weights), (slice(None), informed[:, None], informed)
        means = np.tile(mean, (count, 1))
        means[:, informed] = part.means
        factors, whitening = np.tile(np.eye(dimensions), (2, count, 1, 1))
        factors[block], whitening[block] = part.factors, part.whitening
        return cls(part.weights, means, factors, whitening), informed.size

    @classmethod
    def _from_members(cls, monomials: Array, members: Array) -> "Mixture":
        """`members`, (components, n), is the weight of each point in each."""
        sums = members[members.sum(axis=1) > 0.5] @ monomials.T
        dimensions = isqrt(2 * len(monomials)) - 1
        moments, (i, j) = np.empty((len(sums), dimensions + 1, dimensions + 1)), _pairs(dimensions)
        moments[:, i, j] = moments[:, j, i] = sums
        sizes = moments[:, -1, -1]
        means = moments[:, -1, :-1] / sizes[:, None]
        scatter = moments[:, :-1, :-1] - moments[:, :-1, -1:] * means[:, None]
        # A component of few points borrows the others' shape.
        pooled = scatter.sum(axis=0) / sizes.sum() + 1e-10 * np.eye(dimensions)
        factors = np.linalg.cholesky((scatter + pooled) / (sizes + 1)[:, None, None])
        return cls(sizes / sizes.sum(), means, factors, np.linalg.inv(factors))

    def blended(self, other: "Mixture", share: float) -> "Mixture":
        """This mixture, with a `share` of `other`."""
        return Mixture(
            np.concatenate([(1 - share) * self.weights, share * other.weights]),
            np.concatenate([self.means, other.means]),
            np.concatenate([self.factors, other.factors]),
            np.concatenate([self.whitening, other.whitening]),
        )

    def widened(self, factor: float) -> "Mixture":
        return Mixture(self.weights, self.means, self.factors * factor, self.whitening / factor)

    def loosened(self) -> "Mixture":
        """Stretched along each axis that the data hardly constrain, to the prior's width at most.

        An upper limit, as on the dust, has a plateau below it, which a mixture fitted to draws
        near the limit would never reach.
        """
        conditional = 1 / (self.whitening**2).sum(axis=1)
        added = LOOSENING * conditional**2 / (conditional + TIGHT)
        added = np.minimum(added, np.maximum(1 - conditional, 0))
        scales = self.factors @ self.factors.transpose(0, 2, 1)
        factors = np.linalg.cholesky(scales + added[:, None] * np.eye(added.shape[1]))
        return Mixture(self.weights, self.means, factors, np.linalg.inv(factors))

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log density, (n,), and each component's share of it, (components, n)."""
        return self._evaluate(_monomials(points))

    def _evaluate(self, monomials: Array) -> tuple[Array, Array]:
        top, heights = self._heights(self._prepared[0] @ monomials)
        total = heights.sum(axis=0)
        return (top + np.log(total)).astype(float), heights / total

    def _heights(self, distances: Array) -> tuple[Array, Array]:
        """From squared `distances`, (components, n): the log density of the highest component at
        each point, and each one's density over that."""
        nu, d, constants = DEGREES_OF_FREEDOM, self.means.shape[1], self._prepared[1]
        terms = distances.astype(np.float32)
        np.abs(terms, out=terms)  # Rounding can leave one just below zero.
        terms += nu
        np.log(terms, out=terms)
        terms *= -(nu + d) / 2
        terms += constants
        top = terms.max(axis=0)
        terms -= top
        return top, np.exp(np.maximum(terms, -60, out=terms), out=terms)

    @cached_property
    def _prepared(self) -> tuple[Array, Array]:
        """Each component's squared distance as coefficients of monomials, and its log scale."""
        nu, d = DEGREES_OF_FREEDOM, self.means.shape[1]
        matrix = np.concatenate([self.whitening, -self.whitening @ self.means[..., None]], axis=2)
        log_volume = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        constant = lgamma((nu + d) / 2) - lgamma(nu / 2) + (nu * np.log(nu) - d * np.log(np.pi)) / 2
        constants = np.log(self.weights) - log_volume + constant
        i, j = _pairs(d)
        form = (matrix.transpose(0, 2, 1) @ matrix)[:, i, j]
        return form * np.where(i == j, 1, 2), constants.astype(np.float32)[:, None]

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        tails = np.sqrt(DEGREES_OF_FREEDOM / rng.chisquare(DEGREES_OF_FREEDOM, (n, 1)))
        return np.asarray(self.means[chosen] + tails * self.steps(chosen, rng))

    def wander(
        self, points: Array, components: Array, sizes: Array, rng: np.random.Generator
    ) -> Array:
        """A step that preserves each point's component: t-preconditioned Crank-Nicolson.

        A size of 0 stays put, and 1 forgets the direction.
        """
        centred = points - self.means[components]
        white = np.einsum("nij,nj->ni", self.whitening[components], centred)
        spread = DEGREES_OF_FREEDOM + (white**2).sum(axis=1, keepdims=True)
        tails = np.sqrt(spread / rng.chisquare(DEGREES_OF_FREEDOM + points.shape[1], spread.shape))
        kick = sizes * tails * self.steps(components, rng)
        return np.asarray(self.means[components] + np.sqrt(1 - sizes**2) * centred + kick)

    def steps(self, components: Array, rng: np.random.Generator) -> Array:
        """A Gaussian step shaped like each of the given components."""
        normal = rng.standard_normal((len(components), self.means.shape[1]))
        return np.asarray(np.einsum("nij,nj->ni", self.factors[components], normal))


def log_densities(mixtures: Collection[Mixture], points: Array) -> Array:
    """The log density of each mixture at each point, (mixtures, n)."""
    found = np.empty((len(mixtures), len(points)))
    if not mixtures:
        return found
    coefficients = np.vstack([mixture._prepared[0] for mixture in mixtures])
    ends = np.cumsum([len(mixture.weights) for mixture in mixtures])[:-1]
    for start in range(0, len(points), POINTS_AT_ONCE):
        chunk = slice(start, start + POINTS_AT_ONCE)
        distances = np.split(coefficients @ _monomials(points[chunk]), ends)
        for row, mixture in enumerate(mixtures):
            top, heights = mixture._heights(distances[row])
            found[row, chunk] = top + np.log(heights.sum(axis=0))
    return found


def _monomials(points: Array) -> Array:
    """The products of each pair of [x, 1], (pairs, n). Distances and moments are linear in them."""
    count, dimensions = points.shape
    padded = np.ascontiguousarray(np.vstack([points.T, np.ones(count)]))
    products, start = np.empty((len(_pairs(dimensions)[0]), count)), 0
    for row in range(len(padded)):
        stop = start + len(padded) - row
        np.multiply(padded[row], padded[row:], out=products[start:stop])
        start = stop
    return products


@cache
def _pairs(dimensions: int) -> tuple[Array, ...]:
    return np.triu_indices(dimensions + 1)
