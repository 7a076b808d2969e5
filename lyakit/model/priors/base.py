"""What every prior can do, and the table of quantiles that stands in for a missing formula."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr

from lyakit._support.arrays import Array, Values
from lyakit._support.config import fingerprint
from lyakit._support.errors import LyakitError

SHARES = np.concatenate([[0], ndtr(np.linspace(-5, 5, 399)), [1]])
"""The probabilities at which a `Tabulated` prior has its nodes."""


class Prior(ABC):
    """A distribution between `low` and `high`. A subclass writes `quantile` and `between`."""

    low: float
    high: float
    has_ends: ClassVar[bool] = False
    """Whether it stays high up to its bounds, so that a posterior which reaches one is a limit."""

    @abstractmethod
    def quantile(self, u: Array) -> Array:
        """The value below which a share `u` of the probability lies."""

    @abstractmethod
    def between(self, low: float, high: float) -> "Prior":
        """A prior of the same shape with other bounds."""

    def cdf(self, x: Array) -> Array:
        """The probability below `x`: the inverse of `quantile`."""
        return self._tabulated.cdf(x)

    def log_density(self, x: Array) -> Array:
        """The natural log of the probability per unit of `x`; minus infinity beyond the bounds."""
        return np.where((x >= self.low) & (x <= self.high), self._log_density(x), -inf)

    def _log_density(self, x: Array) -> Array | float:
        return self._tabulated._log_density(x)

    @cached_property
    def _tabulated(self) -> "Tabulated":
        return Tabulated.of(self.quantile)

    def given(self, values: Values) -> "Prior":
        """For a prior that depends on `z` or on earlier parameters: that of each of n models which
        have these `values`, so that its methods take and give arrays of shape (n,)."""
        return self

    def explore(self, u: Array) -> tuple[Array, Array | float]:
        """Values for uniform `u` that a search should visit, and log weights that undo any bias."""
        return self.quantile(u), 0.0

    def _check_bounds(self) -> None:
        names = vars(self).keys() & {"low", "high", "mean", "sigma"}
        numbers = [np.asarray(x) for name in names if type(x := vars(self)[name]) is not float]
        is_plain = all(x.dtype.kind in "fiu" and not x.ndim for x in numbers)
        if not is_plain or any(hasattr(number, "unit") for number in vars(self).values()):
            raise LyakitError("A prior takes plain numbers, in its parameter's unit.")
        if not self.low < self.high:
            raise LyakitError(
                f"A prior's lower bound must be below its upper: {self.low:g} and {self.high:g}."
            )


def values_at(priors: Mapping[str, Prior], shares: Values, known: Values) -> dict[str, Array]:
    """The `known` values, and each other parameter's at these quantiles, (n,), of its prior."""
    values = dict(known)
    for name, prior in priors.items():
        values[name] = prior.given(values).quantile(shares[name])
    return values


@dataclass(frozen=True, repr=False)
class Tabulated(Prior):
    """Any distribution, by its quantiles at the probabilities SHARES."""

    nodes: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", self.nodes[0])
        object.__setattr__(self, "high", self.nodes[-1])

    @classmethod
    def of(cls, quantile: Any) -> "Tabulated":
        """From a quantile function, such as a SciPy distribution's `ppf`."""
        is_one = np.size(quantile(np.array(0.5))) == 1
        nodes = np.array(quantile(SHARES) if is_one else (), float)
        if nodes.shape != SHARES.shape or not np.isfinite(nodes[1:-1]).all():
            raise LyakitError("A prior must be the distribution of one number.")
        nodes[[0, -1]] = np.where(np.isfinite(nodes[[0, -1]]), nodes[[0, -1]], nodes[[1, -2]])
        return cls(tuple(nodes.tolist()))

    @classmethod
    def product(cls, first: Prior, second: Prior) -> "Tabulated":
        """What two independent priors say together."""
        edges = np.union1d(first.quantile(SHARES[1:-1]), second.quantile(SHARES[1:-1]))
        middles = (edges[1:] + edges[:-1]) / 2
        density = first.log_density(middles) + second.log_density(middles)
        kept = np.flatnonzero(density > density.max() - 100)
        masses = (np.exp(density - density.max()) * np.diff(edges))[kept[0] : kept[-1] + 1]
        total = np.append(0, np.cumsum(masses)) / masses.sum()
        return cls.of(lambda u: np.interp(u, total, edges[kept[0] : kept[-1] + 2]))

    def quantile(self, u: Array) -> Array:
        return np.asarray(np.interp(u, SHARES, self.nodes))

    def cdf(self, x: Array) -> Array:
        return np.asarray(np.interp(x, self.nodes, SHARES))

    def _log_density(self, x: Array) -> Array:
        cell = np.clip(np.searchsorted(self.nodes, x) - 1, 0, SHARES.size - 2)
        return np.asarray(np.log(np.diff(SHARES) / np.maximum(np.diff(self.nodes), 1e-300))[cell])

    def between(self, low: float, high: float) -> Prior:
        below, above = self.cdf(np.array([low, high]))
        if not below < above:
            raise LyakitError(f"The prior has no probability from {low:g} to {high:g}.")
        return Tabulated.of(
            lambda u: np.clip(self.quantile(below + u * (above - below)), low, high)
        )

    def __repr__(self) -> str:
        return f"Tabulated({fingerprint(self.nodes)}, from {self.low:g} to {self.high:g})"
