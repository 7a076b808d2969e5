"""The shapes that a population can have, with their parameters and their moments."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import expit, log_ndtr, logit, ndtr

from lyakit._support.arrays import Array

GAUSSIAN, LOGNORMAL, EXPONENTIAL = SHAPES = "gaussian", "lognormal", "exponential"
LN_10 = np.log(10)
DEPTHS = 0.1, 20.0
"""Å: the range of the log-uniform prior on the non-emitters' mean absorption."""
STEEPEST = 0.3
"""The prior σ of a trend, as a share of the population's range for each σ of the other quantity."""

Parameters: TypeAlias = dict[str, Array]
"""A shape's parameters by name, as arrays of one size."""


@dataclass(frozen=True)
class Shape:
    """A distribution in y, from `low` to `high`. y is the quantity, or with `log` its log10.

    It is a Gaussian, whose `centre` and `width` are those before it is cut off; or the quantity is
    `exponential`, with a scale whose log10 is the `centre`.

    Attributes:
        non_emitters: whether only a `share` of the galaxies follow that. The rest have no line, or
            absorb: their equivalent widths fall off exponentially below zero, within a `depth`.
        shared: whether the width is zero.
        x_mean, x_scale: those of any quantity x on which it depends; else the scale is zero. For
            each such scale, the centre moves by `tilt`, and the share's log odds by `share_tilt`.
    """

    low: float
    high: float
    log: bool
    exponential: bool = False
    non_emitters: bool = False
    shared: bool = False
    x_mean: float = 0.0
    x_scale: float = 0.0

    @property
    def name(self) -> str:
        return EXPONENTIAL if self.exponential else LOGNORMAL if self.log else GAUSSIAN

    @property
    def names(self) -> list[str]:
        """The names of its free parameters."""
        has = {"centre": True, "width": not (self.exponential or self.shared), "tilt": self.x_scale}
        has |= {"share": self.non_emitters, "depth": self.non_emitters}
        has["share_tilt"] = self.non_emitters and self.x_scale
        return [name for name, is_free in has.items() if is_free]

    def parameters(self, normal: Array) -> Parameters:
        """From values, (names, ...), whose prior is a unit Gaussian. The priors are then flat in
        the centre, the width and the share."""
        u, span = dict(zip(self.names, normal, strict=False)), self.high - self.low
        found = {"centre": self.low + span * ndtr(u["centre"]), "width": 0 * u["centre"]}
        if "width" in u:
            found["width"] = span * ndtr(u["width"])
        if "tilt" in u:
            found["tilt"] = STEEPEST * span * u["tilt"]
        if self.non_emitters:
            found["share"] = ndtr(u["share"].clip(-7, 7))
            found["depth"] = DEPTHS[0] * (DEPTHS[1] / DEPTHS[0]) ** ndtr(u["depth"])
        if "share_tilt" in u:
            found["share_tilt"] = u["share_tilt"]
        return found

    def value_of(self, y: Array) -> Array:
        return 10.0**y if self.log else y

    def y_of(self, value: Array) -> Array:
        return np.log10(np.maximum(value, 1e-300)) if self.log else value

    def at(self, p: Parameters, x: Array | float, x_error: Array | float = 0.0) -> Parameters:
        """The parameters of the galaxies that have this x, to within `x_error`."""
        if not self.x_scale:
            return p
        step, moved = (x - self.x_mean) / self.x_scale, dict(p)
        moved["centre"] = np.clip(p["centre"] + p["tilt"] * step, self.low, self.high)
        moved["width"] = np.hypot(p["width"], p["tilt"] * x_error / self.x_scale)
        if self.non_emitters:
            moved["share"] = expit(logit(p["share"]) + p["share_tilt"] * step)
        return moved

    def below(self, value: Array, p: Parameters, blur: Array | float = 0.0) -> Array:
        """The share of the population below each `value`. A Gaussian is first widened by `blur`,
        which is in the quantity's unit."""
        if self.exponential:
            shares = -np.expm1(np.maximum(value, 0) * -(10.0 ** -p["centre"]))
        else:
            blur = np.minimum(blur / (LN_10 * 10.0 ** p["centre"]), 0.1) if self.log else blur
            width = np.hypot(p["width"], blur) + 1e-12 * (self.high - self.low)
            first, last = ndtr(self._ends(p["centre"], width))
            y = np.clip(self.y_of(value), self.low, self.high)
            shares = (ndtr((y - p["centre"]) / width) - first) / (last - first)
        if not self.non_emitters:
            return np.asarray(shares)
        absorbers = np.exp(np.minimum(value, 0) / p["depth"])
        return np.asarray(p["share"] * shares + (1 - p["share"]) * absorbers)

    def moments(self, p: Parameters) -> Parameters:
        """The `mean` and standard deviation, `spread`, of the quantity; and any of its log10."""
        if self.shared:
            return {"mean": self.value_of(p["centre"])}
        scale = self.value_of(p["centre"])
        found = {"mean": scale, "spread": scale} if self.exponential else self._of_gaussian(p)
        if not self.non_emitters:
            return found
        share, depth = p["share"], p["depth"]
        mean = share * found["mean"] - (1 - share) * depth
        square = share * (found["mean"] ** 2 + found["spread"] ** 2) + (1 - share) * 2 * depth**2
        return {"mean": mean, "spread": np.sqrt(square - mean**2), "emitters": share}

    def _of_gaussian(self, p: Parameters) -> Parameters:
        """The moments of a truncated Gaussian. SciPy's `truncnorm` is slow on many at once."""
        centre, width = p["centre"], p["width"]
        ends = self._ends(centre, width)
        heights = np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi) / (ndtr(ends[1]) - ndtr(ends[0]))
        shift, edge = (np.subtract(*(ends**power * heights)) for power in range(2))
        mean, spread = centre + width * shift, width * np.sqrt(1 + edge - shift**2)
        if not self.log:
            return {"mean": mean, "spread": spread}

        def log_moment(order: int) -> Array:
            """The log of a moment of 10**(y - centre), before it is normalised."""
            tilt = order * LN_10 * width
            first, last = log_ndtr(ends - tilt)
            return np.asarray(tilt**2 / 2 + last + np.log(-np.expm1(first - last)))

        zeroth, first, second = map(log_moment, range(3))
        average = 10.0**centre * np.exp(first - zeroth)
        relative = np.sqrt(np.maximum(np.expm1(second + zeroth - 2 * first), 0))
        linear = {"mean": average, "spread": average * relative}
        return linear | {"mean_log10": mean, "spread_log10": spread}

    def _ends(self, centre: Array, width: Array) -> Array:
        return np.array(
            np.broadcast_arrays((self.low - centre) / width, (self.high - centre) / width)
        )
