"""What any method makes of n galaxies, on galaxy and sample. One fit is a single row of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.finding.windows import Galaxies
from lyakit.model.priors import Prior
from lyakit.remarks import Remark, flags_of
from lyakit.results.constraints import CONSTRAINTS, MEASURED, SHARES
from lyakit.results.quantity import Quantity, thinned

OK = "ok"


class Fitted(NamedTuple):
    """What a model was fitted to: one `row` of the windows of some `galaxies`, with any spikes
    masked, and the user's prior on its redshift."""

    galaxies: Galaxies
    row: int
    z_prior: Prior | None


@dataclass(slots=True)
class Outcome:
    """All of one galaxy's result but its numbers.

    Attributes:
        failure: why it has no result, if it has none.
        priors, diagnostics: those of its fit.
        details: gives what is too large to keep of every galaxy, such as its pixels and models.
        seconds: its CPU time, without reading it or finding its line.
        fitted: its windows, if a model was fitted to them.
    """

    remarks: list[Remark] = field(default_factory=list)
    failure: Exception | None = None
    priors: Mapping[str, Prior] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    details: Callable[[], Any] | None = None
    seconds: float = np.nan
    fitted: Fitted | None = None

    @property
    def status(self) -> str:
        """OK, or why it failed, on one line."""
        return OK if self.failure is None else status_of(self.failure)


def status_of(error: Exception) -> str:
    cause = "" if isinstance(error, LyakitError) else f"Unexpected {type(error).__name__}: "
    return cause + " ".join(str(error).split())


@dataclass(frozen=True)
class Results:
    """A galaxy has NaN for any quantity or statistic that it lacks.

    Attributes:
        index: (n,) each one's position among those that were given.
        statistics: (n,) each: numbers that describe a whole fit, such as `chi2_red`.
    """

    index: Array
    outcomes: list[Outcome]
    quantities: dict[str, Quantity] = field(default_factory=dict)
    statistics: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def failed(cls, failures: Mapping[int, Exception]) -> Self:
        """The results of galaxies that all failed, from each one's error by its position."""
        outcomes = [Outcome(failure=error) for error in failures.values()]
        return cls(np.array(list(failures), int), outcomes)

    @classmethod
    def joined(cls, parts: Iterable["Results"]) -> Self:
        """The galaxies of all the `parts`, in the order of their `index`."""
        parts = list(parts)
        index = np.concatenate([np.empty(0, int), *(part.index for part in parts)])
        order = index.argsort(kind="stable")
        ends = np.cumsum([len(part) for part in parts], dtype=int)
        places = np.split(order.argsort(), ends[:-1])
        quantities: dict[str, list[tuple[Array, Quantity]]] = {}
        statistics: dict[str, Array] = {}
        for part, rows in zip(parts, places, strict=False):
            for name, quantity in part.quantities.items():
                quantities.setdefault(name, []).append((rows, quantity))
            for name, column in part.statistics.items():
                if name not in statistics:
                    statistics[name] = np.full(index.size, np.nan)
                statistics[name][rows] = column
        outcomes = [outcome for part in parts for outcome in part.outcomes]
        return cls(
            index[order],
            [outcomes[row] for row in order.tolist()],
            {name: _joined(pieces, index.size) for name, pieces in quantities.items()},
            statistics,
        )

    def __len__(self) -> int:
        return len(self.index)

    @property
    def status(self) -> Array:
        return np.array([outcome.status for outcome in self.outcomes], object)

    @property
    def flags(self) -> Array:
        """Each galaxy's flags, as text with spaces between them."""
        return np.array([" ".join(flags_of(outcome.remarks)) for outcome in self.outcomes], object)

    @property
    def failures(self) -> list[Exception]:
        return [outcome.failure for outcome in self.outcomes if outcome.failure]

    def raise_unexpected(self) -> None:
        """Raise any failure that is a fault in the code, and not in a spectrum."""
        for failure in self.failures:
            if not isinstance(failure, LyakitError):
                raise failure

    def without_details(self) -> Self:
        """The same results, which no longer keep their spectra and models in memory."""
        outcomes = [replace(outcome, details=None, fitted=None) for outcome in self.outcomes]
        return replace(self, outcomes=outcomes)

    def quantity(self, name: str) -> Quantity:
        """The quantity of this name, which is all NaN if no galaxy has it."""
        return self.quantities.get(name) or _joined([], len(self))

    def statistic(self, name: str) -> Array:
        """The statistic of this name, which is all NaN if no galaxy has it."""
        return self.statistics.get(name, np.full(len(self), np.nan))

    def samples_of(self, row: int) -> xr.Dataset:
        """The quantities that one galaxy has, on `sample`, each with its `constraint`."""
        variables = {}
        for name, quantity in self.quantities.items():
            if not np.isnan(quantity.at.p50[row]):
                attrs = quantity.attrs | {"constraint": CONSTRAINTS[quantity.constraint[row]]}
                variables[name] = "sample", quantity.samples[row], attrs
        return xr.Dataset(variables)


def _joined(pieces: Sequence[tuple[Array, Quantity]], count: int) -> Quantity:
    """One quantity for `count` galaxies, from the rows that each piece of it fills."""
    width = max((piece.samples.shape[1] for _, piece in pieces), default=1)
    kind = np.result_type(np.float32, *{piece.samples.dtype for _, piece in pieces})
    samples = np.full((count, width), np.nan, kind)
    percentiles = np.full((count, SHARES.size), np.nan)
    constraint, units = np.full(count, MEASURED), np.full(count, "", object)
    attrs = dict(pieces[0][1].attrs) if pieces else {}
    for rows, piece in pieces:
        samples[rows], percentiles[rows] = thinned(piece.samples, width), piece.percentiles
        constraint[rows] = piece.constraint
        units[rows] = piece.attrs.get("units", "") if piece.units is None else piece.units
        if piece.attrs != attrs:
            attrs = {key: value for key, value in attrs.items() if piece.attrs.get(key) == value}
    has_units = any("units" in piece.attrs or piece.units is not None for _, piece in pieces)
    is_mixed = has_units and "units" not in attrs
    return Quantity(samples, percentiles, constraint, attrs, units if is_mixed else None)
