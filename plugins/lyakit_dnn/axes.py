"""The coordinates in which the network gives its posterior, and priors as seen in them.

Each parameter's training prior is a unit Gaussian there. The last unknown is line centre's offset
from the cutout's centre. Its training prior is flat, but the network's posterior is multiplied by a
wide Gaussian about the fit's prior on it, which leaves the weights little to do.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

import lyakit
from lyakit import Array, Prior

FARTHEST = 4.5
"""Standard deviations beyond which a prior's tail is cut off."""
GRID = np.linspace(-FARTHEST, FARTHEST, 1801)
OFFSET_UNIT = 2.0
USUAL_REACH = 8.0
"""Both in rest Å."""
GUIDE_WIDTH, FLAT = 2.4, 1e3
"""That Gaussian's width, in scales of a logistic prior; and for any other prior."""


@dataclass(frozen=True, eq=False)
class Table:
    """What a parameter's priors come to in each cell of GRID.

    Attributes:
        trained, wanted: the training's prior, and the fit's.
        values, slopes: the value at a cell's start, and its rise across it.
        log_ratios: of the wanted density over the trained one, if they differ.
        is_unusual: whether they differ in more than the odds of their sign.
    """

    trained: Prior
    wanted: Prior
    values: Array
    slopes: Array
    log_ratios: Array | None
    is_unusual: bool


@dataclass(frozen=True)
class Axes:
    """The unknowns of n fits: their parameters, and then the redshift.

    Attributes:
        tables: for each fit, one for each parameter.
        on_z: each fit's prior on the redshift.
        z: (n,) the redshifts of the cutouts' centres.
    """

    names: tuple[str, ...]
    tables: list[tuple[Table, ...]]
    on_z: list[Prior]
    z: Array

    def __getitem__(self, rows: Array) -> "Axes":
        tables, on_z = ([each[row] for row in rows.tolist()] for each in (self.tables, self.on_z))
        return Axes(self.names, tables, on_z, self.z[rows])

    @property
    def last(self) -> int:
        return len(self.names) - 1

    def wanted(self, row: int, index: int) -> Prior:
        return self.on_z[row] if index == self.last else self.tables[row][index].wanted

    @cached_property
    def guide(self) -> Array:
        """The mean and the width of the Gaussian in the last unknown, (n, 2)."""
        guide = np.tile([0.0, FLAT], (len(self.z), 1))
        for row, (prior, z) in enumerate(zip(self.on_z, self.z.tolist(), strict=True)):
            if isinstance(prior, lyakit.Logistic):
                per_z = lyakit.LYA / OFFSET_UNIT / (1 + z)
                guide[row] = (prior.centre - z) * per_z, GUIDE_WIDTH * prior.scale * per_z
        return guide

    def unusual(self, row: int) -> list[int]:
        """The unknowns whose wanted prior might exclude what the network favours."""
        prior, z = self.on_z[row], float(self.z[row])
        reach = min(z - prior.low, prior.high - z) / (1 + z) * lyakit.LYA
        is_usual = isinstance(prior, lyakit.Uniform | lyakit.Logistic) and reach > USUAL_REACH
        found = [index for index, table in enumerate(self.tables[row]) if table.is_unusual]
        return found if is_usual else [*found, self.last]

    def values(self, x: Array, index: int) -> Array:
        """Of one unknown, (n, k), at its coordinates `x`."""
        if index == self.last:
            stretch = 1 + x.astype(float) * (OFFSET_UNIT / lyakit.LYA)
            return np.asarray((1 + self.z[:, None]) * stretch - 1)
        values, position = np.empty(x.shape), _position(x)
        cell = position.astype(np.intp)
        position -= cell
        for table, rows in self._by_table(index):
            own = cell[rows]
            values[rows] = table.values.take(own) + position[rows] * table.slopes.take(own)
        return values

    def coordinate(self, row: int, index: int, value: Array) -> Array:
        if index == self.last:
            return np.asarray(((1 + value) / (1 + self.z[row]) - 1) * (lyakit.LYA / OFFSET_UNIT))
        # The very ends are infinitely far out, where a mixture says nothing of use.
        shares = self.tables[row][index].trained.cdf(value)
        return np.asarray(np.clip(parameter_coordinates(shares), -2.5, 2.5))

    def log_trained(self, x: Array, index: int) -> Array:
        """The training prior's log density, up to a constant, at one unknown's `x`, (n, k)."""
        standard = (x - self.guide[:, :1]) / self.guide[:, 1:] if index == self.last else x
        return np.asarray(-(standard**2) / 2)

    def log_ratio(self, x: Array, index: int) -> Array:
        """The log of the wanted density over the trained one, likewise."""
        if index == self.last:
            wanted = [
                p.log_density(z) for p, z in zip(self.on_z, self.values(x, index), strict=True)
            ]
            return np.asarray(wanted - self.log_trained(x, index))
        ratios = np.zeros(x.shape, np.float32)
        for table, rows in self._by_table(index):
            if table.log_ratios is not None:
                ratios[rows] = table.log_ratios.take(_position(x[rows]).astype(np.intp))
        return ratios

    def _by_table(self, index: int) -> list[tuple[Table, list[int] | slice]]:
        """Each distinct table of a parameter, with the fits that have it."""
        rows = defaultdict(list)
        for row, tables in enumerate(self.tables):
            rows[tables[index]].append(row)
        return [(table, own if len(rows) > 1 else slice(None)) for table, own in rows.items()]


def parameter_coordinates(quantiles: Array) -> Array:
    return np.asarray(ndtri(np.clip(quantiles, ndtr(-FARTHEST), ndtr(FARTHEST))))


def _position(x: Array) -> Array:
    """In cells of GRID."""
    position: Array = (x + FARTHEST) * ((GRID.size - 1) / (2 * FARTHEST))
    return position.clip(0, GRID.size - 1.01, out=position)


@lru_cache(maxsize=1024)
def table_for(trained: Prior, wanted: Prior) -> Table:
    values, log_ratios = trained.quantile(ndtr(GRID)), None
    slopes = np.diff(values)
    if isinstance(trained, lyakit.EitherSign):  # It has no values between its two halves.
        slopes[values[1:] * values[:-1] < 0] = 0
    if trained != wanted and not isinstance(wanted, lyakit.Fixed):
        masses = np.diff(wanted.cdf(values)) / np.diff(ndtr(GRID))
        log_ratios = np.where(masses > 0, np.log(np.maximum(masses, 1e-300)), -np.inf)
    is_alike = getattr(trained, "magnitude", 0) == getattr(wanted, "magnitude", 1)
    return Table(trained, wanted, values, slopes, log_ratios, trained != wanted and not is_alike)
