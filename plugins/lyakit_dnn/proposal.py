"""Samples of the network's posterior under the fit's priors, which need not be the training's."""

from collections import defaultdict
from functools import cache
from itertools import count, islice
from typing import NamedTuple
from zlib import crc32

import numpy as np
from scipy.special import ndtri

import lyakit
from lyakit import Array, effective_count, resample
from lyakit_dnn.axes import Axes, Table
from lyakit_dnn.mixture import Mixture

SAMPLES = 400
DRAWS = SAMPLES, 4 * SAMPLES, 16_000, 16_000
"""In each attempt to get enough samples under the fit's priors."""
ENOUGH = 250
"""Effective samples."""
DRAWS_AT_ONCE = 25_600
"""Few enough to stay in the processor's cache."""
STARTS = 4093
"""A seed chooses one of so many places in the sequence of points."""
FAR_IN_TAIL = 4.0
"""Standard deviations from every component of the network's posterior."""
EDGE_WIDTH, EDGE_SHARE = 0.02, 0.3
SHUFFLED = np.random.default_rng(SAMPLES).permutation(SAMPLES)


class Suspect(NamedTuple):
    """An unusual prior: whether it is narrower than what the network says, and how many standard
    deviations its bulk lies from the nearest component that matters."""

    is_tight: bool
    gap: float


def sample(mixture: Mixture, axes: Axes, seeds: list[int]) -> tuple[Array, Array, list[list[str]]]:
    """The samples, (unknowns, n, SAMPLES), from the cheapest draws that give enough; what they are
    worth, (n,); and the ways in which each fit lies outside the training."""
    n, starts = len(seeds), np.array([crc32(b"%d" % seed) % STARTS for seed in seeds])
    suspects = [_suspects(mixture, axes, row) for row in range(n)]
    values, worth = np.empty((len(axes.names), n, SAMPLES)), np.zeros(n)
    for attempt, draws in enumerate(DRAWS, 1):
        # A prior that is tight, or in the end one that is far off, would catch too few draws.
        farthest, alike = 1 if attempt == len(DRAWS) else np.inf, defaultdict(list)
        for row in np.flatnonzero(worth < ENOUGH).tolist():
            own = suspects[row]
            alike[tuple(i for i in own if own[i].is_tight or own[i].gap > farthest)].append(row)
        for pinned, every in alike.items():
            for rows in np.array_split(every, -(-len(every) * draws // DRAWS_AT_ONCE)):
                if rows.size:
                    found, effective = _draw(mixture[rows], axes[rows], pinned, draws, starts[rows])
                    is_better = effective > worth[rows]
                    values[:, rows[is_better]] = found if is_better.all() else found[:, is_better]
                    worth[rows] = np.maximum(worth[rows], effective)
    if not worth.all():
        raise lyakit.LyakitError("The priors exclude all that the network allows. Use mcmc.")
    unfamiliar: list[list[str]] = [[] for _ in seeds]
    for row, own in enumerate(suspects):
        far = ", ".join(axes.names[i] for i in own if own[i].gap > FAR_IN_TAIL)
        if far or worth[row] < ENOUGH / 10:
            which = f"the prior on {far}" if far else "the prior"
            unfamiliar[row].append(f"{which} excludes what the network favours")
        for index in own:
            prior, samples = axes.wanted(row, index), values[index, row]
            samples.clip(prior.low, prior.high, out=samples)
            if index < axes.last and _is_cut_short(axes.tables[row][index], samples):
                unfamiliar[row].append(f"{axes.names[index]} may lie beyond its range")
    return values, worth, unfamiliar


def _draw(
    mixture: Mixture, axes: Axes, pinned: tuple[int, ...], draws: int, starts: Array
) -> tuple[Array, Array]:
    """Samples and their worth. The `pinned` unknowns are drawn from their priors, and the rest from
    the network, given those."""
    rows, others = range(len(starts)), [i for i in range(len(axes.names)) if i not in pinned]
    uniform, normal = _points(draws, len(axes.names))
    places = starts[:, None] + np.arange(draws)
    exact, order = {}, [*pinned, *others]
    if pinned:
        for column, index in enumerate(pinned):
            exact[index] = [
                axes.wanted(r, index).quantile(uniform[places[r], column]) for r in rows
            ]
        given = np.array([[axes.coordinate(r, i, exact[i][r]) for r in rows] for i in pinned])
        x, log_weights = mixture.reordered(order).draw_given(
            np.moveaxis(given, 0, 2), normal.take(places, axis=0), uniform[places, -1]
        )
        log_weights -= sum(map(axes.log_trained, given, pinned))
    else:
        x = mixture.draw(normal.take(places, axis=0), uniform[starts, -1:])
        log_weights = np.zeros(places.shape)
    columns = dict(zip(order, np.moveaxis(x, 2, 0).copy(), strict=True))
    for index in others:
        log_weights += axes.log_ratio(columns[index], index)
    worth = effective_count(log_weights)
    log_weights[worth == 0] = 0
    chosen = resample(log_weights, SAMPLES, uniform[starts, :1])[:, SHUFFLED]
    chosen += draws * np.arange(len(starts))[:, None]
    values = [
        np.take(exact[index], chosen) if index in exact else axes.values(x.take(chosen), index)
        for index, x in sorted(columns.items())
    ]
    return np.array(values), worth


@cache
def _points(draws: int, unknowns: int) -> tuple[Array, Array]:
    """Richtmyer's sequence, of which any stretch fills the unit cube more evenly than chance does,
    with one column to spare; and the same as unit Gaussian numbers, without that column."""
    primes = (n for n in count(2) if all(n % divisor for divisor in range(2, n)))
    steps = np.sqrt(list(islice(primes, unknowns + 1)))
    uniform = np.arange(1, STARTS + draws + 1)[:, None] * steps % 1
    return uniform, ndtri(uniform[:, :-1]).astype(np.float32)


def _suspects(mixture: Mixture, axes: Axes, row: int) -> dict[int, Suspect]:
    found = {}
    for index in axes.unusual(row):
        bulk = axes.wanted(row, index).quantile(np.array([0.02, 0.16, 0.84, 0.98]))
        low, below, above, high = axes.coordinate(row, index, bulk)
        means, log_weights = mixture.means[row, :, index], mixture.log_weights[row]
        gaps = (means - means.clip(low, high)) ** 2 / (mixture.factors[row, :, index] ** 2).sum(1)
        distance = np.sqrt((gaps - 2 * (log_weights - log_weights.max())).min())
        found[index] = Suspect(above - below < mixture.spread[row, index], distance)
    return found


def _is_cut_short(table: Table, samples: Array) -> bool:
    """Whether samples press against an end of the training range that the prior goes beyond."""
    trained, wanted = table.trained, table.wanted
    low, high = trained.quantile(np.array([EDGE_WIDTH, 1 - EDGE_WIDTH]))
    below = wanted.low < trained.low and np.mean(samples < low) > EDGE_SHARE
    return bool(below or (wanted.high > trained.high and np.mean(samples > high) > EDGE_SHARE))
