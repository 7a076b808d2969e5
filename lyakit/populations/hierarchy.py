"""The one hierarchical model: the posterior of a population, from its galaxies' likelihoods.

That of a population p(x | θ) is Π ∫ L(x) p(x | θ) dx over its galaxies (Hogg, Myers & Bovy 2010;
Thrane & Talbot 2019). x holds the quantity that is asked for, and any that can stand in for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, softmax

from lyakit._support.arrays import Array, even_normals
from lyakit._support.weights import effective_count, resample_evenly
from lyakit.populations.sampler import Draws, draws_around, peak_of
from lyakit.populations.shape import Parameters, Shape

SAMPLES, EFFECTIVE = 4000, 500
PROBES = 200
"""So many of the samples show how the posterior would move if the likelihood did."""
FAVOURED, PER_LIMIT = 1.0, 0.1
"""The log of the prior odds for the first shape that is offered; and more for each high limit,
since those are often set above what could have been detected, which would mimic a narrow shape."""
LEAST_CHANCE = 0.05
"""A shape that is less probable than this is dropped."""
FREQUENCIES = np.pi * np.arange(1, 7)
"""Cosines of these frequencies, in the share of the population below a galaxy, test its shape."""


class Covariate(NamedTuple):
    """The quantity x of a trend: each galaxy's `value` and its `error`, (n,). Each of the
    `perturbations` is what one error of x's own population would make of them."""

    value: Array
    error: Array
    perturbations: tuple["Covariate", ...] = ()

    @classmethod
    def none(cls, count: int) -> "Covariate":
        """For so many galaxies that have no trend."""
        return cls(np.zeros(count), np.zeros(count))

    def select(self, rows: Array) -> "Covariate":
        return Covariate(
            self.value[rows], self.error[rows], tuple(x.select(rows) for x in self.perturbations)
        )


class Likelihoods(ABC):
    """What n galaxies say. A point holds a shape's parameters, and then any of their own.

    Attributes:
        percentiles: (n, 3) values around which each one's changes, such as its percentiles.
        bounds: (n, 2) the range that each one's fit allowed; infinite if there was no fit.
        x: the quantity of any trend.
    """

    percentiles: Array
    bounds: Array
    x: Covariate

    @abstractmethod
    def select(self, rows: Array) -> Self: ...

    @abstractmethod
    def log_likelihood(self, shape: Shape, points: Array) -> Array:
        """(T,): the log likelihood of all the galaxies together, at T points."""

    @abstractmethod
    def perturbations(self, shape: Shape, points: Array) -> Array:
        """(r, T): independent changes to that log likelihood, each of one standard deviation."""

    @abstractmethod
    def cosines(self, shape: Shape, point: Array) -> Array:
        """(n, 6): each galaxy's expected cosines, which average to zero if the shape is right."""

    def start(self) -> Array:
        """A first guess at the parameters that follow the shape's in a point."""
        return np.empty(0)

    @property
    def high_limits(self) -> int:
        """How many give only an upper limit, which lies above the usual value of the others."""
        return 0

    @property
    def is_uninformative(self) -> bool:
        """Whether the galaxies' posteriors only repeat their priors."""
        return False


class Inferred(NamedTuple):
    """The posterior of one population.

    Attributes:
        points: (parameters, SAMPLES), widened by the likelihood's own perturbations.
        noise: the largest error of a shape's parameter from those, over that from the data.
        effective: the number of independent draws behind the `points`.
        misfit: the χ², with six degrees of freedom at most, of the galaxies about the shape.
        rivals: the other shapes that are likely too, each after its probability.
    """

    shape: Shape
    points: Array
    log_evidence: float
    noise: float
    effective: float
    misfit: float
    rivals: tuple[tuple[float, "Inferred"], ...] = ()

    @property
    def parameters(self) -> Parameters:
        return self.shape.parameters(self.points)

    def one_sigma(self) -> list[Parameters]:
        """The median, and then that moved by each independent error."""
        middle, root = np.median(self.points, axis=1), np.linalg.cholesky(np.cov(self.points))
        return [self.shape.parameters(point) for point in (middle, *(middle + root.T))]


def infer(galaxies: Likelihoods, shapes: Sequence[Shape], effective: int = EFFECTIVE) -> Inferred:
    """The posterior of the likeliest of the `shapes`, with any others that are likely too."""
    likelihoods = [partial(galaxies.log_likelihood, shape) for shape in shapes]
    starts = [np.append(_start(shape, galaxies.percentiles), galaxies.start()) for shape in shapes]
    peaks = list(map(peak_of, likelihoods, starts))
    evidence = np.array([peak.log_evidence for peak in peaks])
    evidence[0] += FAVOURED + PER_LIMIT * galaxies.high_limits
    chances = softmax(evidence)
    order = [at for at in np.argsort(-chances).tolist() if chances[at] > LEAST_CHANCE]
    chances /= chances[order].sum()
    best, *others = (
        _sampled(
            galaxies, shapes[at], draws_around(peaks[at], likelihoods[at], effective * chances[at])
        )
        for at in order
    )
    return best._replace(rivals=tuple(zip(chances[order[1:]].tolist(), others, strict=True)))


def _sampled(galaxies: Likelihoods, shape: Shape, draws: Draws) -> Inferred:
    points = draws.points[:, resample_evenly(draws.log_weights, SAMPLES)]
    cosines = galaxies.cosines(shape, np.median(points, axis=1))
    total = cosines.sum(axis=0)
    misfit = total @ np.linalg.solve(cosines.T @ cosines + 1e-3 * np.eye(FREQUENCIES.size), total)

    # To first order, a change to the log likelihood moves a mean by their covariance.
    probes = points[:, :PROBES]
    perturbations = [galaxies.perturbations(shape, probes)]
    for x in galaxies.x.perturbations:
        moved = replace(galaxies, x=x).log_likelihood(shape, probes)  # type: ignore[type-var]
        perturbations.append(moved - galaxies.log_likelihood(shape, probes))
    shifts = (probes - probes.mean(axis=1, keepdims=True)) @ np.vstack(perturbations).T / PROBES
    variances, directions = np.linalg.eigh(shifts @ shifts.T)
    normal = prior_points(len(points))
    spread = np.maximum(points.std(axis=1), 1e-12)
    noise = np.linalg.norm(shifts[:, : len(perturbations[0])], axis=1) / spread
    return Inferred(
        shape=shape,
        points=points + directions * np.sqrt(np.maximum(variances, 0)) @ normal,
        log_evidence=draws.log_evidence,
        noise=float(noise[: len(shape.names)].max()),
        effective=effective_count(draws.log_weights),
        misfit=float(misfit),
    )


def prior_points(count: int) -> Array:
    """(count, SAMPLES): samples of the prior on so many parameters, which is a unit Gaussian."""
    return np.array([even_normals(SAMPLES, stream + 1) for stream in range(count)])


def _start(shape: Shape, percentiles: Array) -> Array:
    """The point from which the search starts: a wide population, centred on the galaxies."""
    y = shape.y_of(percentiles[percentiles > 0] if shape.log else percentiles.ravel())
    span = shape.high - shape.low
    shares = {"centre": (np.median(y) - shape.low) / span, "width": y.std() / span}
    return np.asarray(ndtri([np.clip(shares.get(name, 0.5), 0.01, 0.99) for name in shape.names]))
