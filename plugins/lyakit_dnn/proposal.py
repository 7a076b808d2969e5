"""Draws from the network's posterior under the fit's priors, which need not be the training's."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lyakit import Array, Fixed
from lyakit_dnn.axes import Axes
from lyakit_dnn.mixture import Mixture


class Draws(NamedTuple):
    """`x` is (n, unknowns), and `pinned` holds the exact values of those that were pinned."""

    x: Array
    pinned: dict[int, Array]

    def values(self, axes: Axes, rows: Array) -> Array:
        """(unknowns, rows)."""
        values = axes.values(self.x[rows])
        for index, column in self.pinned.items():
            values[index] = column[rows]
        for index in axes.unusual:
            np.clip(values[index], axes.wanted[index].low, axes.wanted[index].high, values[index])
        return values


class Proposal:
    """Draws the `pinned` unknowns from their priors, and the rest from the network, given those.

    Reweighting alone would find no sample inside a prior that is much tighter than the posterior.
    """

    def __init__(self, mixture: Mixture, axes: Axes, pinned: list[int]) -> None:
        others = [index for index in range(len(axes.names)) if index not in pinned]
        self._order, self._pinned, self.axes = [*pinned, *others], pinned, axes
        self._given = mixture

    @cached_property
    def _mixture(self) -> Mixture:
        return self._given.reordered(self._order)

    def draw(self, n: int, rng: np.random.Generator) -> Draws:
        values = {index: self.axes.wanted[index].quantile(rng.random(n)) for index in self._pinned}
        given = np.array([self.axes.coordinate(*item) for item in values.items()]).reshape(-1, n)
        x = (self._mixture if values else self._given).draw(given.T, rng)
        return Draws(x[:, np.argsort(self._order)] if values else x, values)

    def network_weights(self, draws: Draws) -> Array:
        """Log weights that turn the draws into the network's posterior under the wanted priors."""
        log_ratio = self.axes.log_ratio(draws.x, self._pinned)
        if not self._pinned:
            return log_ratio
        marginal = self._mixture.log_density(draws.x[:, self._pinned])
        return np.asarray(log_ratio + marginal - self.axes.log_trained(draws.x, self._pinned))


def tighter_than_posterior(mixture: Mixture, axes: Axes, among: list[int]) -> list[int]:
    """The unknowns whose wanted prior is narrower than what the network says of them."""
    if not among:
        return []
    weights = np.exp(mixture.log_weights)
    squares = (mixture.factors**2).sum(axis=2) + (mixture.means - weights @ mixture.means) ** 2
    spread = np.sqrt(weights @ squares)

    def is_tighter(index: int) -> bool:
        low, high = axes.coordinate(index, axes.wanted[index].quantile(np.array([0.16, 0.84])))
        return isinstance(axes.wanted[index], Fixed) or bool(high - low < spread[index])

    return list(filter(is_tighter, among))
