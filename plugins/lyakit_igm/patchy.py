"""Patchy reionisation: what the Universe's mean neutral fraction implies for one sightline.

A sightline is described by the distance to its first neutral gas, and by the uniform gas beyond
that which casts the same damping wing. Both are lognormal. Their means and scatters were fitted to
six snapshots of 21cmFAST, by `python -m benchmarks.sightlines --fit`.
"""

import json
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

import lyakit
from lyakit import Array, Parameter, Prior, Values

FILE = Path(__file__).parent / "data" / "sightlines.json"
USUAL_Z = 8.0
"""A prior that is asked for with no galaxy's redshift is that at this one."""
LEAST_NEUTRAL = 1e-5


class Table(NamedTuple):
    """At each mean `neutral` fraction, in natural logs.

    Attributes:
        distance, distance_scatter: the mean and the σ of the comoving Mpc to neutral gas.
        strength: the mean of the wing's strength over that neutral fraction.
        tilt, strength_scatter: its slope with the distance, and its σ about that.
    """

    neutral: Array
    distance: Array
    distance_scatter: Array
    strength: Array
    tilt: Array
    strength_scatter: Array

    @classmethod
    def at(cls, neutral: Array) -> "Table":
        nodes = _nodes()
        return cls(*(np.interp(neutral, nodes.neutral, column) for column in nodes))


@cache
def _nodes() -> Table:
    """The snapshots, with straight lines that carry them on to neutral fractions of 0 and 1."""
    rows = np.transpose(Table(**json.loads(FILE.read_text(encoding="utf-8"))))
    first, last = (
        near + (end - near[0]) * (far - near) / (far[0] - near[0])
        for end, near, far in ((0, rows[0], rows[1]), (1, rows[-1], rows[-2]))
    )
    return Table(*np.vstack([first, rows, last]).T)


@dataclass(frozen=True, eq=False)
class _Lognormals(Prior):
    """One for each of n models, by the `mean` and the `sigma` of its natural log."""

    mean: Array
    sigma: Array
    low: float
    high: float

    def quantile(self, u: Array) -> Array:
        return np.asarray(np.exp(self.mean + self.sigma * ndtri(u)).clip(self.low, self.high))

    def cdf(self, x: Array) -> Array:
        return np.asarray(ndtr(self._standard(x)))

    def _log_density(self, x: Array) -> Array:
        scale = np.sqrt(2 * np.pi) * self.sigma * np.maximum(x, self.low)
        return np.asarray(-(self._standard(x) ** 2) / 2 - np.log(scale))

    def _standard(self, x: Array) -> Array:
        return np.asarray((np.log(np.maximum(x, self.low)) - self.mean) / self.sigma)

    def between(self, low: float, high: float) -> Prior:
        return lyakit.LogUniform(self.low, self.high).between(low, high)


@dataclass(frozen=True)
class _OfSightlines(Prior):
    """A prior that follows from the neutral fraction. By itself it is the average over that."""

    low: float
    high: float

    @abstractmethod
    def given(self, values: Values) -> Prior: ...

    def quantile(self, u: Array) -> Array:
        shares, nodes = self._averaged
        return np.asarray(np.exp(np.interp(u, shares, np.log(nodes))))

    def between(self, low: float, high: float) -> Prior:
        """Bounds take the place of the neutral fraction's say in it."""
        return lyakit.LogUniform(self.low, self.high).between(low, high)

    @cached_property
    def _averaged(self) -> tuple[Array, Array]:
        """The share below each of some values, and those values."""
        neutral, ranks = np.meshgrid((np.arange(100) + 0.5) / 100, (np.arange(9) + 0.5) / 9)
        values = {"z": np.array(USUAL_Z), "igm_neutral": neutral}
        values["igm_bubble"] = DISTANCE.given(values).quantile(ranks)
        nodes = np.geomspace(self.low, self.high, 300)
        shares = self.given(values).cdf(nodes[:, None, None]).mean(axis=(1, 2))
        return (shares - shares[0]) / (shares[-1] - shares[0]), nodes


class _Distance(_OfSightlines):
    def given(self, values: Values) -> Prior:
        table = Table.at(values["igm_neutral"])
        proper = table.distance - np.log1p(values["z"])
        return _Lognormals(proper, table.distance_scatter, self.low, self.high)


class _Strength(_OfSightlines):
    def given(self, values: Values) -> Prior:
        neutral = np.maximum(values["igm_neutral"], LEAST_NEUTRAL)
        table, comoving = Table.at(neutral), values["igm_bubble"] * (1 + values["z"])
        # A bubble that the user gives may be unlike any that was fitted.
        unusual = np.clip(np.log(comoving) - table.distance, -3, 3)
        mean = np.log(neutral) + table.strength + table.tilt * unusual
        return _Lognormals(mean, table.strength_scatter, self.low, self.high)


DISTANCE, STRENGTH = _Distance(1e-3, 1e3), _Strength(1e-7, 3.0)
PARAMETERS = (
    Parameter("igm_neutral", 0, 1, description="the Universe's mean neutral fraction"),
    Parameter("igm_bubble", 1e-3, 1e3, True, "Mpc", "proper distance to neutral gas", DISTANCE),
    Parameter("igm_wing", 0, 3, description="the neutral fraction beyond that", prior=STRENGTH),
)
