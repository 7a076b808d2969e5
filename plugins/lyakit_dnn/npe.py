"""Neural posterior estimation (Papamakarios & Murray 2016), checked as by Dax et al. (2023)."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr

import lyakit
from lyakit import Array, Cutouts, LineWindows, Model, Prior, Samples, effective_count, resample
from lyakit_dnn import features, mixture
from lyakit_dnn.axes import OFFSET_UNIT, Axes, Tables, parameter_coordinates, tables_for
from lyakit_dnn.proposal import Draws, Proposal, tighter_than_posterior

SAMPLES = 600
DRAWS = SAMPLES, 4 * SAMPLES, 16_000, 16_000
"""In each attempt to get enough samples under the fit's priors."""
ENOUGH, ENOUGH_VERIFIED = 250, 400
"""Effective samples."""
INFLOW_SHARE = 0.1
"""Of training mocks: enough to learn inflows from. Fits reweight to their own prior."""
VERIFIED_SAMPLES = 2000
EDGE_WIDTH, EDGE_SHARE = 0.02, 0.3
FAR_IN_TAIL = 4.0
"""Standard deviations from every component of the network's posterior."""


class Npe(lyakit.NetworkFitter):
    """A network that gives the whole posterior, IGM included, in a millisecond.

    Args:
        network: a file from `lyakit train`, in place of the one that ships for the geometry.
        verify: whether to correct the samples by the true likelihood, with `mcmc`'s importance
            sampler. If that leaves too few, the fit is handed over to its chains.
    """

    name = "npe"
    network_kind = "npe"
    weights_folder = features.WEIGHTS
    learns_igm = True
    learns_continuum = True
    learns_misfit = True

    def __init__(self, network: str | os.PathLike[str] | None = None, verify: bool = False) -> None:
        super().__init__(network)
        if not isinstance(verify, bool):
            raise lyakit.LyakitError(f"verify is true or false, not {verify!r}.")
        self.verify = verify
        if verify:
            self.checked_draws = lyakit.Fitter.checked_draws

    def inputs(self, cutouts: Cutouts) -> Array:
        return features.posterior_inputs(cutouts)

    def targets(self, truth: Array) -> Array:
        return np.column_stack([parameter_coordinates(truth[:, :-1]), truth[:, -1] / OFFSET_UNIT])

    def best_guess(self, outputs: Array, unknowns: int) -> Array:
        mean = mixture.means(outputs, unknowns)
        return np.column_stack([ndtr(mean[:, :-1]), mean[:, -1] * OFFSET_UNIT])

    def outputs(self, unknowns: int) -> int:
        return mixture.width(unknowns)

    def loss(self, unknowns: int) -> Callable[[Any, Any], Any]:
        return mixture.negative_log_density(unknowns)

    def training_priors(
        self, geometry: lyakit.Geometry, ranges: Mapping[str, tuple[float, float]]
    ) -> dict[str, Prior]:
        return {
            name: replace(prior, negative=max(prior.negative, INFLOW_SHARE))
            if isinstance(prior, lyakit.EitherSign)
            else prior
            for name, prior in super().training_priors(geometry, ranges).items()
        }

    def fit_many(
        self,
        lines: LineWindows,
        models: Sequence[Model],
        priors: Sequence[Mapping[str, Prior]],
        seeds: Sequence[int],
    ) -> Samples:
        if not self.verify:
            return super().fit_many(lines, models, priors, seeds)
        guide = copy(self)
        guide.verify = False
        sampler = lyakit.load_fitter("mcmc", start=guide, effective_samples=ENOUGH_VERIFIED)
        found = sampler.fit_many(lines, models, priors, seeds)
        for about, notes in zip(found.diagnostics, found.notes, strict=True):
            efficiency = about["effective_samples"] / about["evaluations"]
            about |= {"calibrated_as": "mcmc", "efficiency": efficiency}
            about |= {"handed_over_to": "mcmc"} if about["steps"] else {}
            handed_over = ", and the fit was handed over to mcmc" * bool(about["steps"])
            notes.append(
                f"Against the true likelihood, {efficiency:.1%} of draws count{handed_over}."
            )
        # Every line has so many, whichever way it was sampled and whatever the others have.
        return replace(found, values={n: x[:, :VERIFIED_SAMPLES] for n, x in found.values.items()})

    def sample(
        self,
        cutouts: Cutouts,
        lines: LineWindows,
        models: Sequence[Model],
        priors: Sequence[Mapping[str, Prior]],
        seeds: Sequence[int],
    ) -> Samples:
        network, trained = self.trained(geometry := models[0].geometry)
        present = np.array([*(name in priors[0] for name in network.parameters), True])
        names = (*(name for name in network.parameters if name in priors[0]), "z")
        shared: dict[tuple[int, ...], tuple[tuple[Prior, ...], Tables]] = {}
        every = []
        for model, own, z in zip(models, priors, cutouts.z.tolist(), strict=True):
            wanted = tuple(own[name] for name in names)
            if (key := (id(model), *map(id, wanted[:-1]))) not in shared:
                defaults = {p.name: p.default_prior for p in model.parameters} | trained
                then = tuple(defaults[name] for name in names[:-1])
                shared[key] = then, tables_for(then, wanted[:-1])
            every.append(Axes(names, shared[key][0], wanted, z, shared[key][1]))

        outputs = self.outputs_for(self.inputs(cutouts), geometry)
        guides = np.array([axes.guide for axes in every])
        densities = mixture.Mixture.from_outputs(outputs, present, network.sharpening, guides)
        values = np.empty((len(names), len(lines), SAMPLES))
        samples = Samples.of(dict(zip(names, values, strict=True)))
        for row, (density, axes) in enumerate(zip(densities, every, strict=True)):
            rng, unfamiliar = np.random.default_rng(seeds[row]), list[str]()
            draws, log_weights, effective = _draw(density, axes, unfamiliar, rng)
            chosen = rng.permutation(resample(log_weights, SAMPLES, rng.random()))
            values[:, row] = draws.values(axes, chosen)
            cut_short = [i for i in axes.unusual if _is_cut_short(axes, i, values[i, row])]
            unfamiliar += [f"{names[index]} may lie beyond its range" for index in cut_short]
            about = {"effective_samples": round(min(effective, SAMPLES)), "unfamiliar": unfamiliar}
            samples.diagnostics[row] = about
        return samples


def _draw(
    density: mixture.Mixture, axes: Axes, unfamiliar: list[str], rng: np.random.Generator
) -> tuple[Draws, Array, float]:
    """The draws of the cheapest proposal that gives enough samples, their log weights and worth."""
    suspects = axes.unusual
    tight = tighter_than_posterior(density, axes, suspects)
    distances = {index: _distance(density, axes, index) for index in suspects}
    excluding = [index for index in suspects if index in tight or distances[index] > 1]
    attempts = []
    for pinned, count in zip((tight, tight, tight, excluding), DRAWS, strict=True):
        proposal = Proposal(density, axes, pinned)
        draws = proposal.draw(count, rng)
        log_weights = proposal.network_weights(draws)
        attempts.append((draws, log_weights, effective_count(log_weights)))
        if attempts[-1][-1] >= ENOUGH:
            break
    best = max(attempts, key=lambda attempt: attempt[-1])
    if not best[-1]:
        raise lyakit.LyakitError("The priors exclude all that the network allows. Use mcmc.")
    far = [axes.names[index] for index, distance in distances.items() if distance > FAR_IN_TAIL]
    if far or best[-1] < ENOUGH / 10:
        which = f"the prior on {', '.join(far)}" if far else "the prior"
        unfamiliar.append(f"{which} excludes what the network favours")
    return best


def _distance(density: mixture.Mixture, axes: Axes, index: int) -> float:
    """Standard deviations from the wanted prior's bulk to the nearest component that matters."""
    low, high = axes.coordinate(index, axes.wanted[index].quantile(np.array([0.02, 0.98])))
    means, spread = density.means[:, index], np.linalg.norm(density.factors[:, index], axis=1)
    gaps = abs(means - np.clip(means, low, high)) / spread
    return float(np.sqrt(gaps**2 - 2 * (density.log_weights - density.log_weights.max())).min())


def _is_cut_short(axes: Axes, index: int, samples: Array) -> bool:
    """Whether samples press against an end of the training range that the prior goes beyond."""
    if index == len(axes.trained):
        return False
    trained, wanted = axes.trained[index], axes.wanted[index]
    low, high = trained.quantile(np.array([EDGE_WIDTH, 1 - EDGE_WIDTH]))
    below = wanted.low < trained.low and np.mean(samples < low) > EDGE_SHARE
    return bool(below or (wanted.high > trained.high and np.mean(samples > high) > EDGE_SHARE))
