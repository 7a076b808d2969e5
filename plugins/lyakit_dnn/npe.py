"""Neural posterior estimation (Papamakarios & Murray 2016), checked as by Dax et al. (2023)."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr

import lyakit
from lyakit import Array, Cutouts, LineWindows, Model, Prior, Samples
from lyakit_dnn import features, mixture, proposal
from lyakit_dnn.axes import FLAT, OFFSET_UNIT, Axes, Table, parameter_coordinates, table_for

ENOUGH_VERIFIED = 400
"""Effective samples."""
INFLOW_SHARE = 0.1
"""Of training mocks: enough to learn inflows from. Fits reweight to their own prior."""
VERIFIED_SAMPLES = 2000
PROPOSED, PROPOSAL_WIDTH = 256, 1.1
"""In training, the likelihood weighs so many draws, from a posterior so many times wider."""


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

    def propose(
        self, outputs: Array, present: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        n, unknowns = len(outputs), int(present.sum())
        flat = np.tile([0.0, FLAT], (n, 1))
        density = mixture.Mixture.from_outputs(outputs, present, 1 / PROPOSAL_WIDTH, flat)
        density = density.reordered(list(range(unknowns)))
        x = density.draw(
            rng.standard_normal((n, PROPOSED, unknowns), np.float32), rng.random((n, 1))
        )
        log_density = (
            logsumexp(density.log_terms(x)[0], axis=1) + (x[..., :-1] ** 2).sum(axis=2) / 2
        )
        draws = np.full((n, PROPOSED, present.size), np.nan)
        draws[..., present] = np.dstack([ndtr(x[..., :-1].astype(float)), x[..., -1] * OFFSET_UNIT])
        return draws, log_density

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
        shared: dict[tuple[int, ...], tuple[Table, ...]] = {}
        tables = []
        for model, own in zip(models, priors, strict=True):
            wanted = [own[name] for name in names[:-1]]
            if (key := (id(model), *map(id, wanted))) not in shared:
                defaults = {p.name: p.default_prior for p in model.parameters} | trained
                shared[key] = tuple(map(table_for, map(defaults.get, names), wanted))
            tables.append(shared[key])
        axes = Axes(names, tables, [own["z"] for own in priors], cutouts.z)
        outputs = self.outputs_for(self.inputs(cutouts), geometry)
        densities = mixture.Mixture.from_outputs(outputs, present, network.sharpening, axes.guide)
        values, worth, unfamiliar = proposal.sample(densities, axes, list(seeds))
        samples = Samples.of(dict(zip(names, values, strict=True)))
        for row, effective in enumerate(np.minimum(worth, proposal.SAMPLES).tolist()):
            about = {"effective_samples": round(effective), "unfamiliar": unfamiliar[row]}
            samples.diagnostics[row] = about
        return samples
