"""The coordinates in which the network gives its posterior, and priors as seen in them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

import lyakit
from lyakit import Array, Prior

FARTHEST = 4.5
"""Standard deviations beyond which a prior's tail is cut off."""
GRID = np.linspace(-FARTHEST, FARTHEST, 901)
OFFSET_UNIT = 2.0
USUAL_REACH = 8.0
"""Both in rest Å."""


@dataclass(frozen=True)
class Axis(ABC):
    """One unknown. `wanted` is the fit's prior on it."""

    name: str
    wanted: Prior

    @property
    @abstractmethod
    def is_changed(self) -> bool:
        """Whether `wanted` differs from what the network was trained with."""

    @property
    @abstractmethod
    def is_usual(self) -> bool:
        """Whether `wanted` is too wide to exclude anything that the network might favour."""

    @abstractmethod
    def value(self, x: Array) -> Array: ...

    @abstractmethod
    def coordinate(self, value: Array) -> Array: ...

    @abstractmethod
    def log_trained(self, x: Array) -> Array | float:
        """The training prior's log density, up to a constant."""

    @abstractmethod
    def log_ratio(self, x: Array, value: Array) -> Array | float:
        """The log of the wanted density over the trained one, between the wanted bounds."""

    def log_weight(self, x: Array, value: Array) -> Array:
        inside = (value >= self.wanted.low) & (value <= self.wanted.high)
        return np.where(inside, self.log_ratio(x, value), -np.inf)


@dataclass(frozen=True)
class ParameterAxis(Axis):
    """Its training prior is a unit Gaussian."""

    trained: Prior

    @property
    def is_changed(self) -> bool:
        return self.wanted != self.trained

    @property
    def is_usual(self) -> bool:
        return getattr(self.wanted, "magnitude", 0) == getattr(self.trained, "magnitude", 1)

    def value(self, x: Array) -> Array:
        if not isinstance(self.trained, lyakit.Gaussian):
            return self.trained.quantile(ndtr(x))
        # A Gaussian's quantiles are slow, and nearly linear in x.
        position = (np.clip(x, -FARTHEST, FARTHEST - 1e-9) - GRID[0]) / (GRID[1] - GRID[0])
        cell, (values, slopes) = position.astype(np.intp), _table(self.trained)
        return np.asarray(values[cell] + (position - cell) * slopes[cell])

    def coordinate(self, value: Array) -> Array:
        # The very ends are infinitely far out, where a mixture says nothing of use.
        return np.asarray(np.clip(np.interp(value, self.value(GRID), GRID), -2.5, 2.5))

    def log_trained(self, x: Array) -> Array:
        return np.asarray(-(x**2) / 2)

    def log_ratio(self, x: Array, value: Array) -> Array:
        cell = (np.clip(x, -FARTHEST, FARTHEST - 1e-9) - GRID[0]) / (GRID[1] - GRID[0])
        return np.asarray(_log_ratios(self.trained, self.wanted)[cell.astype(np.intp)])


@dataclass(frozen=True)
class RedshiftAxis(Axis):
    """The line centre's offset from the cutout's centre, at `z`. Its training prior is flat."""

    z: float

    @property
    def is_changed(self) -> bool:
        return True

    @property
    def is_usual(self) -> bool:
        reach = min(self.z - self.wanted.low, self.wanted.high - self.z) / (1 + self.z) * lyakit.LYA
        return isinstance(self.wanted, lyakit.Uniform) and reach > USUAL_REACH

    def value(self, x: Array) -> Array:
        return (1 + self.z) * (1 + x * (OFFSET_UNIT / lyakit.LYA)) - 1

    def coordinate(self, value: Array) -> Array:
        return np.asarray(((1 + value) / (1 + self.z) - 1) * (lyakit.LYA / OFFSET_UNIT))

    def log_trained(self, x: Array) -> float:
        return 0.0

    def log_ratio(self, x: Array, value: Array) -> Array | float:
        if isinstance(self.wanted, lyakit.Uniform):
            return 0.0
        nodes = self.wanted.quantile(ndtr(GRID))
        density = np.gradient(ndtr(GRID)) / np.maximum(np.gradient(nodes), 1e-300)
        return np.asarray(np.log(np.interp(value, nodes, density / density.max(), 1e-99, 1e-99)))


def parameter_coordinates(quantiles: Array) -> Array:
    return np.asarray(ndtri(np.clip(quantiles, ndtr(-FARTHEST), ndtr(FARTHEST))))


@lru_cache(maxsize=16)
def _table(prior: Prior) -> tuple[Array, Array]:
    values = prior.quantile(ndtr(GRID))
    return values, np.diff(values)


@lru_cache(maxsize=64)
def _log_ratios(trained: Prior, wanted: Prior) -> Array:
    """In each cell of GRID."""
    fine = np.union1d(np.linspace(0, 1, 20_001), ndtr(GRID))
    masses = np.diff(np.interp(trained.quantile(ndtr(GRID)), wanted.quantile(fine), fine))
    return np.asarray(np.log(np.maximum(masses, 1e-30) / np.diff(ndtr(GRID))))
