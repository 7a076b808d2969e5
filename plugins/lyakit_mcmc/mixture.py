"""A mixture of Student's t distributions, which can follow curved and separate modes.

scikit-learn's mixture takes no weights, is three times slower, and its import outlasts a fit.
"""

from dataclasses import dataclass
from functools import cached_property
from math import lgamma

import numpy as np

from lyakit import Array

DEGREES_OF_FREEDOM = 8
"""Tails heavier than the target's keep an independence sampler from sticking."""
ITERATIONS = 8
LOOSENING, TIGHT = 32.0, 0.01
"""A loose mixture has so many times more variance, along axes that had well over this much."""
NUMBERS_AT_ONCE = 50_000
"""Few enough to stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Array
    means: Array
    factors: Array
    """Cholesky factor of each component's scale matrix."""
    whitening: Array
    """Its inverse."""

    @classmethod
    def standard(cls, dimensions: int) -> "Mixture":
        """About a unit Gaussian."""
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
        products = np.einsum("ni,nj->nij", points - points[0], points - points[0])
        shares = np.eye(components)[:, np.argmin(distances, 0)]
        for _ in range(ITERATIONS):
            mixture = cls._from_members(points, products, shares * weights)
            shares = mixture.evaluate(points)[1]
        return cls._from_members(points, products, shares * weights)

    @classmethod
    def _from_members(cls, points: Array, products: Array, members: Array) -> "Mixture":
        """`products` are the outer products of the points, taken about the first."""
        members = members[members.sum(axis=1) > 0.5]
        sizes = members.sum(axis=1)
        means = members @ points / sizes[:, None]
        scatter = np.tensordot(members, products, 1)
        scatter -= np.einsum("k,ki,kj->kij", sizes, means - points[0], means - points[0])
        # A component of few points borrows the others' shape.
        pooled = scatter.sum(axis=0) / sizes.sum() + 1e-10 * np.eye(points.shape[1])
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

    def log_density(self, points: Array) -> Array:
        """Shape (n,)."""
        pieces = np.array_split(points, len(points) * self.means.size // NUMBERS_AT_ONCE + 1)
        return np.concatenate([self.evaluate(piece)[0] for piece in pieces])

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log density, (n,), and each component's share of it, (components, n)."""
        nu, (n, d) = DEGREES_OF_FREEDOM, points.shape
        matrix, constants = self._prepared
        white = (matrix @ np.vstack([points.T, np.ones(n)])).reshape(len(constants), d, n)
        terms = np.einsum("kdn,kdn->kn", white, white).astype(np.float32)
        terms += nu
        np.log(terms, out=terms)
        terms *= -(nu + d) / 2
        terms += constants
        top = terms.max(axis=0)
        terms -= top
        shares = np.exp(np.maximum(terms, -60, out=terms), out=terms)
        total = shares.sum(axis=0)
        return (top + np.log(total)).astype(float), shares / total

    @cached_property
    def _prepared(self) -> tuple[Array, Array]:
        """One matrix that whitens [x, 1] for all the components, and their log normalisations."""
        nu, d = DEGREES_OF_FREEDOM, self.means.shape[1]
        matrix = np.concatenate([self.whitening, -self.whitening @ self.means[..., None]], axis=2)
        log_volume = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        constant = lgamma((nu + d) / 2) - lgamma(nu / 2) + (nu * np.log(nu) - d * np.log(np.pi)) / 2
        constants = np.log(self.weights) - log_volume + constant
        return matrix.reshape(-1, d + 1), constants.astype(np.float32)[:, None]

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
