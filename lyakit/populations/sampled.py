"""The likelihoods of fitted parameters: posterior samples, with the priors of their fits taken out.

Every free parameter of the gas has a Gaussian population, in its log if it is a scale, since each
can stand in for the others. The integral over a galaxy is then a weighted mean of its samples.

The log of such a mean is noisy, and is biased in proportion to one over their number. Half of the
samples have twice the bias, so the two halves measure it, and it is taken off (a jackknife).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from lyakit._support.arrays import Array, groups_of, median, quantiles
from lyakit.measuring.shared_rows import gaussian_samples
from lyakit.model.priors import EitherSign, Logistic, Prior, Tabulated
from lyakit.populations.baseline import PERTURBATIONS, Emission
from lyakit.populations.hierarchy import FREQUENCIES, Covariate, Inferred, Likelihoods
from lyakit.populations.shape import LN_10, Shape

VALUES_AT_ONCE, BLOCK = 200_000, 500
"""So many weights are held at once, and the sums of so many galaxies."""
MOST_CORRECTION, CORRECTION_ERROR = 1.0, 0.4
"""The largest correction to one galaxy's log likelihood for its bias, and its relative error."""
STANDS_IN = 0.25
"""A parameter stands in for another if their samples usually correlate by this much."""
NARROWEST = 0.5
"""The other parameters' populations are at least this share of a galaxy's error wide. Too few
samples would lie within narrower ones."""
SMOOTHING = 0.1
"""No galaxy's likelihood has finer detail than this in the neutral fraction."""
WIDER = 1.4
"""The prior of a further fit is so many times as wide as the population may be."""
BEYOND_CHANCE = 4.0
"""The standard deviations by which samples must differ from their priors to say anything."""


class Column(NamedTuple):
    """One parameter of n galaxies. One that lacks it, or had it fixed, has no prior.

    Attributes:
        samples: (n, k).
        log: whether its population is in the log10 of its size.
    """

    samples: Array
    priors: Sequence[Prior | None]
    log: bool

    def select(self, rows: Array) -> "Column":
        return Column(self.samples[rows], [self.priors[row] for row in rows.tolist()], self.log)


class _Axis(NamedTuple):
    """A `Column` as its population sees it. Where `has`, (n,), is false, the rest is zero.

    Attributes:
        y, log_prior: (n, k) the samples, and the log of their prior's density in y.
        ends: (2, n) the range of each prior.
        whole: the range of them all.
        error: the usual half of a 68% interval.
    """

    y: Array
    log_prior: Array
    has: Array
    ends: Array
    whole: Shape
    error: float

    @classmethod
    def of(cls, column: Column) -> "_Axis":
        (count, _), has = column.samples.shape, np.array([p is not None for p in column.priors])
        y, log_prior, ends = *np.zeros((2, *column.samples.shape)), np.zeros((2, count))
        for rows in groups_of(map(id, column.priors)):
            if (prior := column.priors[rows[0]]) is None:
                continue
            prior = prior.magnitude if column.log and isinstance(prior, EitherSign) else prior
            x = column.samples[rows].astype(float)
            # Single precision can round a sample past its prior's end.
            least = max(prior.low, 1e-30) if column.log else prior.low
            x = (abs(x) if column.log else x).clip(least, prior.high)
            y[rows], log_prior[rows] = x, np.maximum(prior.log_density(x), -50)
            ends[:, rows] = prior.quantile(np.array([[1e-9], [1 - 1e-9]]))
            if column.log:
                y[rows], log_prior[rows] = np.log10(x), log_prior[rows] + np.log(LN_10 * x)
                ends[:, rows] = np.log10(np.maximum(ends[:, rows], 1e-6 * ends[1, rows]))
        whole = Shape(ends[0, has].min(), ends[1, has].max(), column.log)
        ends[:, ~has] = [[whole.low], [whole.high]]
        error = float(median(np.diff(quantiles(y[has], [0.16, 0.84]))[:, 0])) / 2
        return cls(y, log_prior, has, ends, whole, max(error, 1e-4 * (whole.high - whole.low)))


@dataclass(frozen=True)
class Sampled(Likelihoods):
    """The first of the `columns` is the quantity. Each of the others adds a centre and a width.

    Attributes:
        against: the one of the `columns` on which a trend is, if it is on one.
        emission: the baseline that the galaxies' lines follow. Its perturbations end every point.
        strength: the fitted parameter that is the line's equivalent width, if it is fitted.
    """

    columns: Mapping[str, Column]
    x: Covariate
    against: str | None = None
    emission: Emission | None = None
    strength: str = ""

    @cached_property
    def percentiles(self) -> Array:  # type: ignore[override]
        return quantiles(self._target.samples.astype(float), [0.16, 0.5, 0.84])

    @cached_property
    def bounds(self) -> Array:  # type: ignore[override]
        return np.array([(prior.low, prior.high) for prior in self._target.priors if prior])

    @property
    def count(self) -> int:
        """How many samples each galaxy has."""
        return int(self._target.samples.shape[1])

    @cached_property
    def is_uninformative(self) -> bool:
        """Neyman's smooth test: samples of the prior itself give χ² with two degrees each."""
        if self.emission:  # The baseline tells what the samples alone do not.
            return False
        samples, priors, _ = self._target
        shares = np.empty(samples.shape)
        for rows in groups_of(map(id, priors)):
            shares[rows] = (priors[rows[0]] or NotImplemented).cdf(samples[rows].astype(float))
        legendre = np.sqrt(3) * (2 * shares - 1), np.sqrt(5) * (6 * shares * (shares - 1) + 1)
        chi2 = self.count * sum((term.mean(axis=1) ** 2).sum() for term in legendre)
        return bool(chi2 - 2 * len(shares) < BEYOND_CHANCE * 2 * np.sqrt(len(shares)))

    def select(self, rows: Array) -> Self:
        columns = {name: column.select(rows) for name, column in self.columns.items()}
        columns = {name: column for name, column in columns.items() if any(column.priors)}
        emission = self.emission and self.emission.select(rows)
        return replace(self, columns=columns, x=self.x.select(rows), emission=emission)

    def start(self) -> Array:
        shares = []
        for axis in self._axes[1:]:
            y, span = axis.y[axis.has], axis.whole.high - axis.whole.low
            shares += [(y.mean() - axis.whole.low) / span, y.std() / span]
        shares += [0.5] * PERTURBATIONS * bool(self.emission)
        return np.asarray(ndtri(np.clip(shares, 0.01, 0.99)))

    def log_likelihood(self, shape: Shape, points: Array) -> Array:
        return np.asarray(
            sum((logs + bias).sum(axis=0) for logs, bias, _ in self._terms(shape, points))
        )

    def perturbations(self, shape: Shape, points: Array) -> Array:
        _, bias, noise = map(np.concatenate, zip(*self._terms(shape, points), strict=True))
        return np.vstack([noise, CORRECTION_ERROR * bias.sum(axis=0)])

    def cosines(self, shape: Shape, point: Array) -> Array:
        weights, at_x = self._weights(shape, point), shape.at(shape.parameters(point), self._x)
        below = shape.below(self._target.samples, at_x, self._floors[0] * (not shape.log))
        return np.column_stack([(weights * np.cos(k * below)).sum(axis=1) for k in FREQUENCIES])

    def effective(self, population: Inferred) -> float:
        """How many of its samples the usual galaxy has within this `population`."""
        weights = self._weights(population.shape, np.median(population.points, axis=1))
        return float(median(1 / (weights**2).sum(axis=1)))

    def is_too_narrow(self, population: Inferred) -> bool:
        """Whether a parameter that stands in for the quantity varies less than the samples show."""
        widths = np.median(self._gaussians(population.shape, population.points)[1], axis=1)
        target = self._axes[0].y - self._axes[0].y.mean(axis=1, keepdims=True)
        for axis, width, floor in list(zip(self._axes, widths, self._floors, strict=True))[1:]:
            sizes = target.std(axis=1) * axis.y.std(axis=1) + 1e-30
            correlation = median(abs((target * axis.y).mean(axis=1) / sizes), axis.has)
            if width <= floor and correlation > STANDS_IN:
                return True
        return False

    def priors_for(self, population: Inferred, is_rough: bool) -> dict[str, Prior]:
        """The priors under which a further fit would put its samples where the `population` is.

        If that `is_rough`, it may be off by as much as one galaxy's error.
        """
        centres, widths = self._gaussians(population.shape, population.points)
        widths = np.hypot(np.quantile(widths, 0.75, axis=1), centres.std(axis=1))
        if population.shape.x_scale:
            widths[0] = np.hypot(widths[0], np.sqrt(np.mean(population.parameters["tilt"] ** 2)))
        widths[0] = max(widths[0], self._axes[0].error / 2)
        widths = np.hypot(widths, [is_rough * axis.error for axis in self._axes])
        priors: dict[str, Prior] = {}
        for name, axis, centre, width in zip(
            self.columns, self._axes, np.median(centres, axis=1), widths, strict=True
        ):
            bell = Logistic.of(centre, WIDER * width).between(axis.whole.low, axis.whole.high)
            priors[name] = (
                Tabulated.of(lambda u, bell=bell: 10 ** bell.quantile(u))
                if axis.whole.log
                else bell
            )
            before = next(filter(None, self.columns[name].priors))
            if axis.whole.log and isinstance(before, EitherSign):
                priors[name] = replace(before, magnitude=priors[name])
        return priors

    @property
    def _target(self) -> Column:
        return next(iter(self.columns.values()))

    @cached_property
    def _axes(self) -> list[_Axis]:
        return list(map(_Axis.of, self.columns.values()))

    @cached_property
    def _floors(self) -> Array:
        """The least width of each population that so many samples can show."""
        shares = np.full(len(self._axes), NARROWEST)
        shares[0] = 0.7 * self.count ** (-1 / 3)
        return np.asarray(shares * [axis.error for axis in self._axes])

    @cached_property
    def _x(self) -> Array:
        """(n, k): samples of the quantity of any trend."""
        if self.against:
            return self.columns[self.against].samples
        return gaussian_samples(self.x.value, self.x.error, self.count, 1)

    @cached_property
    def _origins(self) -> Array:
        """Each y is taken from this, so that its square keeps its digits in single precision."""
        return np.array([axis.y[axis.has].mean() for axis in self._axes])

    @cached_property
    def _features(self) -> Array:
        """(n, k, terms): what the log of a weight is linear in."""
        each = [
            (axis.y - origin) * axis.has[:, None]
            for axis, origin in zip(self._axes, self._origins, strict=True)
        ]
        log_prior = sum(axis.log_prior for axis in self._axes)
        x = self._x - self._x.mean()
        present = [np.broadcast_to(axis.has[:, None], self._x.shape) for axis in self._axes]
        terms = [
            *(y**2 for y in each),
            *each,
            *present,
            x * each[0],
            x,
            x**2,
            np.min(log_prior, axis=1, keepdims=True) - log_prior,
        ]
        if self.emission:
            usual, *slopes = np.moveaxis(self.emission.features(), 2, 0)
            terms[-1:] = [terms[-1] + usual, *slopes]
        return np.stack(terms, axis=2, dtype=np.float32, casting="unsafe")

    @cached_property
    def _halves(self) -> Array:
        """(n, 2, k): weights that average each half. A sample's repeats are in one half with it."""
        is_first = (
            self._target.samples.astype(np.float32).view(np.uint32) * np.uint32(2654435761) >> 31
        )
        halves = np.stack([is_first, 1 - is_first], axis=1) + 1e-6
        return np.asarray(halves / halves.sum(axis=2, keepdims=True), np.float32)

    def _gaussians(self, shape: Shape, points: Array) -> tuple[Array, Array]:
        """The centre and the width, each (columns, T), of every population."""
        others = points[len(shape.names) :][: 2 * len(self._axes) - 2]
        others = others.reshape(-1, 2, points.shape[1])
        each = [shape.parameters(points)]
        each += [
            axis.whole.parameters(pair) for axis, pair in zip(self._axes[1:], others, strict=True)
        ]
        widths = np.maximum([p["width"] for p in each], self._floors[:, None])
        if shape.shared:  # The samples are smoothed, since none has exactly the one value.
            widths[0] = (
                SMOOTHING if self.emission else 1.4 * self.count**-0.25 * self._axes[0].error
            )
        return np.array([p["centre"] for p in each]), widths

    def _coefficients(self, shape: Shape, points: Array) -> tuple[Array, Array, Array, Array]:
        """The coefficients of the `_features`, (terms, T); and the centres, widths and slope."""
        centres, widths = self._gaussians(shape, points)
        slope = shape.parameters(points)["tilt"] / shape.x_scale if shape.x_scale else 0 * points[0]
        centres[0] += slope * (self._x.mean() - shape.x_mean)
        apart, precision = centres - self._origins[:, None], widths**-2.0
        trend = precision[0] * slope * np.array([1 + 0 * slope, -apart[0], -slope / 2])
        terms = -precision / 2, precision * apart, -precision * apart**2 / 2, trend, 1 + 0 * slope
        perturbations = points[len(points) - PERTURBATIONS * bool(self.emission) :]
        return np.vstack([*terms, perturbations]).astype(np.float32), centres, widths, slope

    def _weights(self, shape: Shape, point: Array) -> Array:
        """(n, k): the weights of each galaxy's samples in one population, which sum to one."""
        logs = (self._features @ self._coefficients(shape, point[:, None])[0])[..., 0].astype(float)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _terms(self, shape: Shape, points: Array) -> Iterator[tuple[Array, Array, Array]]:
        """For some galaxies at a time: their log likelihoods, the corrections for the bias of
        those, and their noise; each (galaxies, T)."""
        coefficients, centres, widths, slope = self._coefficients(shape, points)
        size = max(VALUES_AT_ONCE // (self.count * points.shape[1]), 1)
        for rows in np.array_split(np.arange(len(self._x)), -(-len(self._x) // BLOCK)):
            halves = []
            for start in range(rows[0], rows[-1] + 1, size):
                chunk = slice(start, min(start + size, rows[-1] + 1))
                logs = self._features[chunk] @ coefficients
                halves.append(
                    self._halves[chunk] @ np.exp(np.maximum(logs, -70, out=logs), out=logs)
                )
            first, second = np.concatenate(halves).astype(float).transpose(1, 0, 2) + 1e-300
            logs = np.log((first + second) / 2)
            noise = np.log(first / second).clip(-3, 3) / 2
            bias = np.minimum(np.log(np.cosh(noise)), MOST_CORRECTION)
            # A galaxy is drawn from the part of the population that its own prior allows.
            for at, axis in enumerate(self._axes):
                centre = (
                    centres[at]
                    + (not at) * slope * (self._x[rows].mean(axis=1) - self._x.mean())[:, None]
                )
                low, high = ndtr((axis.ends[:, rows, None] - centre) / widths[at])
                logs -= axis.has[rows, None] * np.log(widths[at] * np.maximum(high - low, 1e-6))
            if self.emission:
                logs -= self.emission.log_total(rows, points[-PERTURBATIONS:])
            yield logs, bias, noise
