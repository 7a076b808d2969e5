"""One row of a result's table, such as the flux, for n galaxies."""

from typing import Any, NamedTuple

import numpy as np

from lyakit._support.arrays import Array, shuffled_ranks, sorted_quantiles
from lyakit.results.constraints import MEASURED, SHARES


class Percentiles(NamedTuple):
    """Each is (n,). The outer two are the 95% limits."""

    p05: Array
    p16: Array
    p50: Array
    p84: Array
    p95: Array

    @property
    def error(self) -> Array:
        """Half the 68% interval."""
        return np.asarray((self.p84 - self.p16) / 2)


class Quantity(NamedTuple):
    """A galaxy that does not have the quantity has NaN.

    Attributes:
        samples: (n, k), those that are kept.
        percentiles: (n, 5), at `constraints.SHARES`, from all of the samples.
        constraint: (n,) a position in `constraints.CONSTRAINTS`.
        attrs: `units` and `long_name`; `part`, if it is a geometry's or a degrader's parameter;
            and `nuisance`, if tables leave it out by default.
        units: (n,) the unit of each galaxy, if they differ. `attrs` then has none.
    """

    samples: Array
    percentiles: Array
    constraint: Array
    attrs: dict[str, Any]
    units: Array | None = None

    @classmethod
    def of(
        cls, samples: Array, attrs: dict[str, Any], constraint: Array | int = MEASURED
    ) -> "Quantity":
        percentiles = sorted_quantiles(np.sort(samples), SHARES)
        return cls(samples, percentiles, np.broadcast_to(constraint, len(samples)), attrs)

    @property
    def at(self) -> Percentiles:
        """The `percentiles` by name."""
        return Percentiles(*self.percentiles.T)

    def thinned(self, count: int | None) -> "Quantity":
        return self._replace(samples=thinned(self.samples, count))


def representative(z: Array, count: int | None) -> Array:
    """The columns of `count` of each row's samples, in a random order. They are evenly spread in
    `z`, which most parameters follow, so that a few stand well for all."""
    if count is None or count > z.shape[1]:  # Then all of them, repeated in turn.
        columns = np.arange(count or z.shape[1]) % z.shape[1]
        return np.broadcast_to(columns, (len(z), columns.size))
    return thinned(z.argsort(), count)[:, shuffled_ranks(count)]


def thinned(samples: Array, count: int | None) -> Array:
    """`count` of each row's samples, evenly spread, and repeated if there are fewer."""
    if count is None or count == samples.shape[1]:
        return samples
    return samples[:, ((np.arange(count) + 0.5) * (samples.shape[1] / count)).astype(np.intp)]
