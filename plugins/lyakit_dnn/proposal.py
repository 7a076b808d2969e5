"""Draws from the network's posterior under the fit's priors, which need not be the training's."""

from typing import NamedTuple

import numpy as np

from lyakit import Array, Fixed
from lyakit_dnn.axes import Axis
from lyakit_dnn.mixture import Mixture


class Draws(NamedTuple):
    """`x` is (n, unknowns). `log_ratio` is that of the wanted priors over the trained ones."""

    x: Array
    values: dict[str, Array]
    log_ratio: Array


class Proposal:
    """Draws the `pinned` unknowns from their priors, and the rest from the network, given those.

    Reweighting alone would find no sample inside a prior that is much tighter than the posterior.
    """

    def __init__(self, mixture: Mixture, axes: list[Axis], pinned: list[int]) -> None:
        order = [*pinned, *(index for index in range(len(axes)) if index not in pinned)]
        self._mixture = mixture.reordered(order) if pinned else mixture
        self._axes, self._pinned = [axes[index] for index in order], len(pinned)

    def draw(self, n: int, rng: np.random.Generator) -> Draws:
        pinned, others = self._axes[: self._pinned], self._axes[self._pinned :]
        values = {axis.name: axis.wanted.quantile(rng.random(n)) for axis in pinned}
        given = np.array([axis.coordinate(values[axis.name]) for axis in pinned]).reshape(-1, n)
        x, log_ratio = self._mixture.draw(given.T, rng), np.zeros(n)
        for axis, column in zip(others, x.T[self._pinned :], strict=True):
            values[axis.name] = axis.value(column)
            if axis.is_changed:
                log_ratio += axis.log_weight(column, values[axis.name])
        return Draws(x, values, log_ratio)

    def network_weights(self, draws: Draws) -> Array:
        """Log weights that turn the draws into the network's posterior under the wanted priors."""
        if not self._pinned:
            return draws.log_ratio
        first = slice(self._pinned)
        marginal = self._mixture.log_density(draws.x[:, first])
        return np.asarray(draws.log_ratio + marginal - self._log_trained(draws.x, first))

    def prior_weights(self, draws: Draws) -> Array:
        """Log weights that turn the draws into the wanted priors. Add the true log likelihood."""
        drawn = self._mixture.log_density(draws.x)
        drawn -= self._mixture.log_density(draws.x[:, : self._pinned])
        trained = self._log_trained(draws.x, slice(self._pinned, None))
        return np.asarray(draws.log_ratio + trained - drawn)

    def _log_trained(self, x: Array, part: slice) -> Array:
        pairs = zip(self._axes[part], x.T[part], strict=True)
        return np.asarray(sum(axis.log_trained(column) for axis, column in pairs))


def tighter_than_posterior(mixture: Mixture, axes: list[Axis], among: list[int]) -> list[int]:
    """The unknowns whose wanted prior is narrower than what the network says of them."""
    if not among:
        return []
    weights = np.exp(mixture.log_weights)
    squares = (mixture.factors**2).sum(axis=2) + (mixture.means - weights @ mixture.means) ** 2
    spread = np.sqrt(weights @ squares)

    def is_tighter(axis: Axis, sigma: float) -> bool:
        low, high = axis.coordinate(axis.wanted.quantile(np.array([0.16, 0.84])))
        return isinstance(axis.wanted, Fixed) or bool(high - low < sigma)

    return [index for index in among if is_tighter(axes[index], spread[index])]


def effective_count(log_weights: Array) -> float:
    """How many independent samples weighted draws are worth (Kish 1965)."""
    if not np.isfinite(log_weights.max()):
        return 0.0
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights @ weights))


def resampled(
    values: dict[str, Array], log_weights: Array, count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """`count` equally weighted samples in random order, by systematic resampling."""
    total = np.cumsum(np.exp(log_weights - log_weights.max()))
    rows = np.searchsorted(total / total[-1], (rng.permutation(count) + rng.random()) / count)
    return {name: column[rows] for name, column in values.items()}
