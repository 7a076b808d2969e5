"""The one hierarchical model: the posterior of a population, from its galaxies' likelihoods.

That of a population p(x | θ) is Π ∫ L(x) p(x | θ) dx over its galaxies (Hogg, Myers & Bovy 2010;
Thrane & Talbot 2019). x holds the quantity that is asked for, and any that can stand in for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from lyakit._support.arrays import Array, even_shares
from lyakit._support.weights import effective_count, resample_evenly
from lyakit.populations.sampler import draws_around, peak_of
from lyakit.populations.shape import Parameters, Shape

SAMPLES, EFFECTIVE = 4000, 500
PROBES = 200
"""So many of the samples show how the posterior would move if the likelihood did."""
FAVOURED, PER_LIMIT = 2.0, 0.1
"""The ln evidence by which a shape must beat the first that is offered; and more for each galaxy
that gives only a limit, since limits are often set higher than what could have been detected."""
WAVES = np.pi * np.arange(1, 7)
"""Cosines of these frequencies, in the share of the population below a galaxy, test its shape."""


class Covariate(NamedTuple):
    """The quantity x of a trend: each galaxy's `value` and its `error`, (n,)."""

    value: Array
    error: Array

    def select(self, rows: Array) -> "Covariate":
        return Covariate(self.value[rows], self.error[rows])


class Likelihoods(ABC):
    """What n galaxies say. A point holds a shape's parameters, and then any of their own.

    Attributes:
        marks: (n, 3) values around which each one's changes, such as its percentiles.
        bounds: (n, 2) the range that each one's fit allowed; infinite if there was no fit.
        x: the quantity of any trend.
    """

    marks: Array
    bounds: Array
    x: Covariate

    @abstractmethod
    def select(self, rows: Array) -> Self: ...

    @abstractmethod
    def log_likelihood(self, shape: Shape, points: Array) -> Array:
        """(T,), of them all together, at T points."""

    @abstractmethod
    def doubts(self, shape: Shape, points: Array) -> Array:
        """(r, T): independent changes to that, each of one standard deviation."""

    @abstractmethod
    def waves(self, shape: Shape, point: Array) -> Array:
        """(n, WAVES): each galaxy's expected cosines, which are zero if the shape is right."""

    def start(self) -> Array:
        """A guess at their own parameters."""
        return np.empty(0)

    @property
    def limits(self) -> int:
        """How many give only a limit."""
        return 0

    @property
    def is_silent(self) -> bool:
        """Whether they say nothing at all."""
        return False


class Inferred(NamedTuple):
    """The posterior of one population.

    Attributes:
        points: (parameters, SAMPLES), widened by the likelihood's own doubts.
        noise: the largest error of a shape's parameter from those, over that from the data.
        effective: the number of independent draws behind the `points`.
        misfit: the χ², with six degrees of freedom at most, of the galaxies about the shape.
    """

    shape: Shape
    points: Array
    log_evidence: float
    noise: float
    effective: float
    misfit: float

    @property
    def parameters(self) -> Parameters:
        return self.shape.parameters(self.points)


def infer(galaxies: Likelihoods, shapes: Sequence[Shape], effective: int = EFFECTIVE) -> Inferred:
    """With the one of the `shapes` that has the most evidence."""
    likelihoods = [partial(galaxies.log_likelihood, shape) for shape in shapes]
    starts = [np.append(_start(shape, galaxies.marks), galaxies.start()) for shape in shapes]
    peaks = list(map(peak_of, likelihoods, starts))
    lead = FAVOURED + PER_LIMIT * galaxies.limits
    best = int(np.argmax([one.log_evidence - lead * bool(at) for at, one in enumerate(peaks)]))
    shape, draws = shapes[best], draws_around(peaks[best], likelihoods[best], effective)
    points = draws.points[:, resample_evenly(draws.log_weights, SAMPLES)]
    waves = galaxies.waves(shape, np.median(points, axis=1))
    total = waves.sum(axis=0)
    misfit = total @ np.linalg.solve(waves.T @ waves + 1e-3 * np.eye(WAVES.size), total)

    # To first order, a change to the log likelihood moves a mean by their covariance.
    probes = points[:, :PROBES]
    shifts = (
        (probes - probes.mean(axis=1, keepdims=True)) @ galaxies.doubts(shape, probes).T / PROBES
    )
    variances, directions = np.linalg.eigh(shifts @ shifts.T)
    normal = ndtri([even_shares(SAMPLES, stream + 1) for stream in range(len(points))])
    noise = np.linalg.norm(shifts, axis=1) / np.maximum(points.std(axis=1), 1e-12)
    return Inferred(
        shape=shape,
        points=points + directions * np.sqrt(np.maximum(variances, 0)) @ normal,
        log_evidence=draws.log_evidence,
        noise=float(noise[: len(shape.names)].max()),
        effective=effective_count(draws.log_weights),
        misfit=float(misfit),
    )


def prior_points(shape: Shape) -> Array:
    """Samples of the prior, as `Inferred` has those of the posterior."""
    return np.asarray(ndtri([even_shares(SAMPLES, at + 1) for at in range(len(shape.names))]))


def _start(shape: Shape, marks: Array) -> Array:
    """Wide, and among the galaxies."""
    y = shape.y_of(marks[marks > 0] if shape.log else marks.ravel())
    span = shape.high - shape.low
    shares = {"centre": (np.median(y) - shape.low) / span, "width": y.std() / span}
    return np.asarray(ndtri([np.clip(shares.get(name, 0.5), 0.01, 0.99) for name in shape.names]))
