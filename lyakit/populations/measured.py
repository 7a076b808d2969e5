"""The likelihoods of measured values, of limits, and of equivalent widths as ratios.

Each galaxy's is tabulated in cells that follow it, and the population's share of each is exact.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from lyakit._support.arrays import Array, interp_rows, running_total
from lyakit.populations.hierarchy import FREQUENCIES, Covariate, Inferred, Likelihoods, infer
from lyakit.populations.shape import Parameters, Shape

STEPS = 1.1 * np.sinh(np.linspace(-2.7, 2.7, 27))
"""The edges of the cells, in errors from a galaxy's value. One more cell lies beyond each end."""
MIDDLES = np.concatenate([STEPS[:1], (STEPS[1:] + STEPS[:-1]) / 2, STEPS[-1:]])
BLUR, NARROWED = 0.12, 0.985
"""A population is blurred by this share of each error, which hides the cells. The errors are
narrowed to make up for both."""
VALUES_AT_ONCE = 300_000
CONTINUA = 48
"""So many values of its continuum are tried for a galaxy."""


@dataclass(frozen=True)
class Measured(Likelihoods):
    """The likelihoods of one measured quantity.

    Attributes:
        centre, scale: (n,) the value and the error about which each galaxy's cells lie.
        heights: (tables, n, cells) the likelihood in each. Any tables after the first are each what
            one perturbation would make of it.
    """

    percentiles: Array
    centre: Array
    scale: Array
    heights: Array
    x: Covariate

    @classmethod
    def of(cls, percentiles: Array, limit_error: Array) -> Self:
        """From the 16th, 50th and 84th percentiles, (n, 3); or from a limit, three times.

        `limit_error` is the noise of a measurement that stayed below its limit; negative if it is
        a lower limit, and NaN if there is none.
        """
        low, middle, high = percentiles.T[..., None]
        # A value with no error needs a width, which can be far below any that matters.
        is_finite = np.isfinite(percentiles)
        known = percentiles[is_finite] if is_finite.any() else np.zeros(1)
        least = 1e-7 * (np.ptp(known) or abs(known).max() or 1)
        below, above = np.maximum([middle - low, high - middle], least)
        is_limit, mean = np.isfinite(limit_error)[:, None], (below + above) / 2
        # An error that grows in step with the value (Barlow 2004, physics/0406120).
        error = (below * above + (above - below) * MIDDLES * mean / 2) / mean
        sigmas = MIDDLES * mean / np.maximum(NARROWED * error, 1e-3 * mean)
        chance = ndtr(-MIDDLES * np.sign(limit_error)[:, None])
        heights = np.where(is_limit, chance, np.exp(-np.minimum(sigmas**2 / 2, 200)))
        scale = np.where(is_limit, abs(limit_error)[:, None], mean)[:, 0]
        return cls(percentiles, middle[:, 0], scale, heights[None], Covariate.none(len(scale)))

    @classmethod
    def of_errors(cls, values: Array, errors: Array) -> Self:
        """From values with symmetric errors, none of which is a limit."""
        return cls.of(values[:, None] + errors[:, None] * [-1, 0, 1], np.full(values.size, np.nan))

    @property
    def bounds(self) -> Array:  # type: ignore[override]
        return np.tile([-np.inf, np.inf], (len(self.percentiles), 1))

    @property
    def high_limits(self) -> int:
        is_limit = self.heights[0, :, 0] > 0.99
        usual = np.median(self.centre[~is_limit]) if not is_limit.all() else -np.inf
        return int((self.centre[is_limit] > usual).sum())

    def select(self, rows: Array) -> Self:
        each = {name: getattr(self, name)[rows] for name in ("percentiles", "centre", "scale")}
        return replace(self, **each, heights=self.heights[:, rows], x=self.x.select(rows))

    def log_likelihood(self, shape: Shape, points: Array) -> Array:
        return np.asarray(self._log_likelihoods(shape, points, self.heights[:1])[0])

    def perturbations(self, shape: Shape, points: Array) -> Array:
        if len(self.heights) == 1:
            return np.empty((0, points.shape[1]))
        first, *others = self._log_likelihoods(shape, points, self.heights)
        return np.asarray(others - first)

    def cosines(self, shape: Shape, point: Array) -> Array:
        below = self._below(shape, shape.parameters(point))
        integrals = np.diff(np.sin(FREQUENCIES[:, None, None] * below)) / FREQUENCIES[:, None, None]
        total = (self.heights[0] * np.diff(below)).sum(axis=1) + 1e-100
        return np.asarray((self.heights[0] * integrals).sum(axis=2) / total).T

    def above(self, shape: Shape, p: Parameters, value: float) -> Array:
        """(n,): each galaxy's probability of exceeding `value`, as one of this population."""
        below = self._below(shape, p)
        beyond = np.maximum(below, shape.below(np.array(value), p, BLUR * self.scale[:, None]))
        total, part = ((self.heights[0] * np.diff(x)).sum(axis=1) for x in (below, beyond))
        return np.where(total > 1e-20, part / np.maximum(total, 1e-20), self.centre > value)

    def values(self, population: Inferred) -> Covariate:
        """Each galaxy's true value and its error, as one of this `population`."""
        first, *others = (self._values(population.shape, p) for p in population.one_sigma())
        return first._replace(perturbations=tuple(others))

    def _values(self, shape: Shape, p: Parameters) -> Covariate:
        # A limit's outer cell holds much of the population, so the cells' middles will not do.
        values = shape.value_of(np.linspace(shape.low, shape.high, 2001))
        below = self._below(shape, p)
        shares = shape.below(values, p) + 1e-12 * np.linspace(0, 1, values.size)
        within = below[:, :-1, None] + np.diff(below)[..., None] * (np.arange(8) + 0.5) / 8
        edges = np.pad(self._edges, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))[..., None]
        x = np.interp(within, shares, values).clip(edges[:, :-1], edges[:, 1:])
        weights = np.broadcast_to((self.heights[0] * (np.diff(below) + 1e-100))[..., None], x.shape)
        mean = np.average(x, (1, 2), weights)
        return Covariate(mean, np.sqrt(np.average((x - mean[:, None, None]) ** 2, (1, 2), weights)))

    @property
    def _edges(self) -> Array:
        return np.asarray(self.centre[:, None] + self.scale[:, None] * STEPS)

    def _below(self, shape: Shape, p: Parameters) -> Array:
        """(..., n, cells + 1): the share of the population below each edge."""
        at_x = shape.at(p, self.x.value[:, None], self.x.error[:, None])
        below = shape.below(self._edges, at_x, BLUR * self.scale[:, None])
        ends = np.zeros((*below.shape[:-1], 1))
        return np.concatenate([ends, below, ends + 1], axis=-1)

    def _log_likelihoods(self, shape: Shape, points: Array, heights: Array) -> Array:
        """(tables, T)."""
        found, parts = [], points.shape[1] * heights[0].size // VALUES_AT_ONCE + 1
        for chunk in np.array_split(points, min(parts, points.shape[1]), axis=1):
            shares = np.diff(self._below(shape, shape.parameters(chunk[..., None, None])))
            each = np.einsum("tnc,hnc->htn", shares, heights)
            found.append(np.log(np.maximum(each, 1e-30)).sum(axis=2))
        return np.concatenate(found, axis=1)


class Ratios(NamedTuple):
    """The line fluxes and the rest-frame continua of n galaxies, with their errors; each (n,)."""

    flux: Array
    flux_error: Array
    continuum: Array
    continuum_error: Array


def with_ratios(galaxies: Measured, ratios: Ratios, needed: Array, rows: Array) -> Measured:
    """The same `galaxies`, with the equivalent widths of these `rows` from the `needed` ones of
    the `ratios`.

    A flux and a continuum each have a simple likelihood, even where their ratio has none. The
    continua are given a lognormal population of their own, whatever the equivalent width. Its two
    errors are the perturbations.
    """
    level, error = ratios.continuum, ratios.continuum_error
    continua = Measured.of_errors(level, error)
    shape = Shape(np.log10(error.min()) - 2, np.log10((abs(level) + error).max()) + 0.5, log=True)
    tried = infer(continua, [shape], effective=200).one_sigma()

    flux, flux_error, level, error = (column[needed, None] for column in ratios)
    posteriors = [_continua(level, error, float(p["centre"]), float(p["width"])) for p in tried]
    least, *inverse = np.quantile(1 / posteriors[0], [0.02, 0.16, 0.5, 0.84], axis=1)
    # With no continuum the likelihood is a step, which the cells must not be too wide to show.
    inverse = list(np.minimum(inverse, least * np.array([[1.5], [2.5], [4]])))
    centre = flux[:, 0] * inverse[1]
    scale = np.hypot(flux_error[:, 0] * inverse[1], flux[:, 0] * (inverse[2] - inverse[0]) / 2)
    widths = (centre[:, None] + scale[:, None] * MIDDLES)[..., None]
    heights = np.repeat(galaxies.heights, len(tried), axis=0)
    for table, continuum in zip(heights, posteriors, strict=True):
        # Neighbouring values of the continuum must overlap.
        gaps = widths * np.gradient(continuum, axis=1)[:, None] / 2
        spread = np.hypot(NARROWED * flux_error[..., None], gaps)
        sigmas = (flux[..., None] - widths * continuum[:, None]) / spread
        table[rows] = (
            np.exp(-np.minimum(sigmas**2 / 2, 200)) * flux_error[..., None] / spread
        ).mean(axis=2)
    centres, scales = galaxies.centre.copy(), galaxies.scale.copy()
    centres[rows], scales[rows] = centre, scale
    from_ratios = centres[:, None] + scales[:, None] * [-1, 0, 1]
    percentiles = np.where(np.isnan(galaxies.percentiles), from_ratios, galaxies.percentiles)
    return replace(galaxies, percentiles=percentiles, centre=centres, scale=scales, heights=heights)


def _continua(level: Array, error: Array, centre: float, width: float) -> Array:
    """(n, CONTINUA): evenly spaced quantiles of each true continuum, given that its log10 has this
    Gaussian population."""
    normal = np.linspace(-4.5, 4.5, 60)
    by_population = np.broadcast_to(10 ** (centre + width * normal), (len(level), normal.size))
    by_data = np.maximum(level + error * normal, by_population[:, :1])
    nodes = np.sort(np.hstack([by_population, by_data]))
    logs = np.log10((nodes[:, 1:] + nodes[:, :-1]) / 2)
    density = -(((logs - centre) / width) ** 2 + ((10**logs - level) / error) ** 2) / 2
    masses = np.exp(density - density.max(axis=1, keepdims=True)) * np.diff(np.log(nodes)) + 1e-100
    total = running_total(masses + 1e-12 * masses.max(axis=1, keepdims=True))
    shares = np.tile((np.arange(CONTINUA) + 0.5) / CONTINUA, (len(level), 1))
    return interp_rows(shares, total / total[:, -1:], nodes)
