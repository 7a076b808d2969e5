"""The priors that have a formula."""

from dataclasses import dataclass, replace
from math import inf, isfinite, log, pi

import numpy as np
from scipy.special import expit, log_ndtr, logit, ndtri_exp

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.model.priors.base import Prior


@dataclass(frozen=True)
class Uniform(Prior):
    """Equally likely anywhere from `low` to `high`."""

    low: float
    high: float
    has_ends = True

    def __post_init__(self) -> None:
        self._check_bounds()
        if not isfinite(self.high - self.low):
            raise LyakitError("A uniform prior needs finite bounds.")

    def quantile(self, u: Array) -> Array:
        return self.low + (self.high - self.low) * u

    def cdf(self, x: Array) -> Array:
        return np.asarray(np.clip((x - self.low) / (self.high - self.low), 0, 1))

    def _log_density(self, x: Array) -> float:
        return -log(self.high - self.low)

    def between(self, low: float, high: float) -> Prior:
        return Uniform(low, high)


@dataclass(frozen=True)
class LogUniform(Prior):
    """Uniform in the logarithm of its size, between two bounds of the same sign."""

    low: float
    high: float
    has_ends = True

    def __post_init__(self) -> None:
        self._check_bounds()
        if not 0 < self.low * self.high < inf:
            raise LyakitError("A log-uniform prior needs finite bounds on one side of zero.")

    def quantile(self, u: Array) -> Array:
        return np.asarray(np.clip(self.low * (self.high / self.low) ** u, self.low, self.high))

    def cdf(self, x: Array) -> Array:
        return np.asarray(np.log(np.clip(x, self.low, self.high) / self.low) / self._span)

    def _log_density(self, x: Array) -> Array:
        return np.asarray(-np.log(np.clip(x, self.low, self.high) * self._span))

    @property
    def _span(self) -> float:
        return log(self.high / self.low)

    def between(self, low: float, high: float) -> Prior:
        """A bound of zero, which has no logarithm, stands for this prior's own bound."""
        if low == 0 and self.low < high:
            low = self.low
        return LogUniform(low, high) if low * high > 0 else Uniform(low, high)


@dataclass(frozen=True)
class Gaussian(Prior):
    """A normal distribution, cut off at `low` and `high`."""

    mean: float
    sigma: float
    low: float = -inf
    high: float = inf

    def __post_init__(self) -> None:
        self._check_bounds()
        if not (isfinite(self.mean) and 0 < self.sigma < inf):
            raise LyakitError(
                f"A Gaussian prior needs a finite mean and a positive sigma: {self.mean:g} and "
                f"{self.sigma:g}."
            )

    def quantile(self, u: Array) -> Array:
        if self.low > self.mean:  # The lower tail is the one that floats resolve.
            return -Gaussian(-self.mean, self.sigma, -self.high, -self.low).quantile(1 - u)
        below, above = log_ndtr((np.array([self.low, self.high]) - self.mean) / self.sigma)
        u = np.clip(u, 1e-300, 1 - 1e-15)
        standard = ndtri_exp(np.logaddexp(below + np.log1p(-u), above + np.log(u)))
        return np.asarray(np.clip(self.mean + self.sigma * standard, self.low, self.high))

    def between(self, low: float, high: float) -> Prior:
        return replace(self, low=low, high=high)

    def _log_density(self, x: Array) -> Array:
        ends = (np.array([self.low, self.high]) - self.mean) / self.sigma
        below, above = log_ndtr(-ends[::-1] if self.low > self.mean else ends)
        kept = above + np.log1p(-np.exp(below - above)) + log(2 * pi * self.sigma**2) / 2
        return np.asarray(-(((x - self.mean) / self.sigma) ** 2) / 2 - kept)


@dataclass(frozen=True)
class Logistic(Prior):
    """A bell whose tails fall by a factor of e in each `scale`, cut off at `low` and `high`.

    Its standard deviation is 1.8 `scale`, but an outlier surprises it far less than a Gaussian.
    """

    centre: float
    scale: float
    low: float = -inf
    high: float = inf

    def __post_init__(self) -> None:
        self._check_bounds()
        if not (isfinite(self.centre) and 0 < self.scale < inf):
            raise LyakitError("A logistic prior needs a finite centre and a positive scale.")

    @classmethod
    def of(cls, median: float, error: float) -> "Logistic":
        """The one whose 68% interval reaches `error` either side."""
        return cls(median, error / float(logit(0.84)))

    def quantile(self, u: Array) -> Array:
        if self.low > self.centre:
            return -self._mirrored.quantile(1 - u)
        below, above = self._ends
        standard = logit(np.clip(below + u * (above - below), 1e-300, 1 - 1e-16))
        return np.asarray(np.clip(self.centre + self.scale * standard, self.low, self.high))

    def cdf(self, x: Array) -> Array:
        if self.low > self.centre:
            return 1 - self._mirrored.cdf(-x)
        below, above = self._ends
        share = (expit((x - self.centre) / self.scale) - below) / (above - below)
        return np.asarray(np.clip(share, 0, 1))

    def _log_density(self, x: Array) -> Array:
        if self.low > self.centre:
            return self._mirrored._log_density(-x)
        distance, (below, above) = abs(x - self.centre) / self.scale, self._ends
        return np.asarray(
            -log(self.scale * (above - below)) - distance - 2 * np.log1p(np.exp(-distance))
        )

    def between(self, low: float, high: float) -> Prior:
        return replace(self, low=low, high=high)

    @property
    def _mirrored(self) -> "Logistic":
        """The lower tail is the one that floats resolve."""
        return Logistic(-self.centre, self.scale, -self.high, -self.low)

    @property
    def _ends(self) -> list[float]:
        return [expit((end - self.centre) / self.scale) for end in (self.low, self.high)]


@dataclass(frozen=True)
class Fixed(Prior):
    """A known value."""

    value: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", self.value)
        object.__setattr__(self, "high", self.value)

    def quantile(self, u: Array) -> Array:
        return np.full(np.shape(u), float(self.value))

    def cdf(self, x: Array) -> Array:
        return np.asarray(x >= self.value, float)

    def _log_density(self, x: Array) -> float:
        return 0.0

    def between(self, low: float, high: float) -> Prior:
        return Uniform(low, high)


@dataclass(frozen=True)
class EitherSign(Prior):
    """A positive prior that is mirrored to negative values with probability `negative`."""

    magnitude: Prior
    negative: float

    SEARCH_SHARE = 0.3
    """Of a search, the share spent on negative values: enough to find a mode there."""

    def __post_init__(self) -> None:
        if not (0 < self.negative < 1 and self.magnitude.low >= 0):
            raise LyakitError("EitherSign needs a positive prior and a probability within (0, 1).")
        object.__setattr__(self, "low", -self.magnitude.high)
        object.__setattr__(self, "high", self.magnitude.high)

    def quantile(self, u: Array) -> Array:
        return self._split_at(self.negative, u)

    def cdf(self, x: Array) -> Array:
        share = np.where(x < 0, -self.negative, 1 - self.negative)
        return np.asarray(self.negative + share * self.magnitude.cdf(abs(x)))

    def _log_density(self, x: Array) -> Array:
        share = np.where(x < 0, self.negative, 1 - self.negative)
        return np.asarray(np.log(share) + self.magnitude.log_density(abs(x)))

    def explore(self, u: Array) -> tuple[Array, Array | float]:
        share = self.SEARCH_SHARE
        weights = log(self.negative / share), log((1 - self.negative) / (1 - share))
        return self._split_at(share, u), np.where(u < share, *weights)

    def between(self, low: float, high: float) -> Prior:
        if low >= 0:
            return self.magnitude.between(low, high)
        if high <= 0:
            mirrored = self.magnitude.between(-high, -low)
            shape = LogUniform if isinstance(mirrored, LogUniform) else Uniform
            return shape(-mirrored.high, -mirrored.low)
        if low == -high:
            return replace(self, magnitude=self.magnitude.between(0, high))
        return Uniform(low, high)

    def _split_at(self, share: float, u: Array) -> Array:
        negative = u < share
        rank = np.where(negative, 1 - u / share, (u - share) / (1 - share))
        return np.asarray(np.where(negative, -1, 1) * self.magnitude.quantile(rank))
