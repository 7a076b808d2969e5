"""Neural posterior estimation (Papamakarios & Murray 2016), checked as by Dax et al. (2023)."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtr

import lyakit
from lyakit import Array, Cutouts, Prior, Sighting
from lyakit_dnn import features, mixture
from lyakit_dnn.axes import OFFSET_UNIT, Axis, ParameterAxis, RedshiftAxis, parameter_coordinates
from lyakit_dnn.proposal import Proposal, effective_count, resampled, tighter_than_posterior

SAMPLES = 600
MORE_DRAWS = 16_000
ENOUGH = 400
"""Effective samples."""
INFLOW_SHARE = 0.1
"""Of training mocks: enough to learn inflows from. Fits reweight to their own prior."""
VERIFIED_AT_ONCE, VERIFIED_SAMPLES, HOPELESS = 4000, 2000, 0.01
EDGE_WIDTH, EDGE_SHARE = 0.02, 0.3
FAR_IN_TAIL = 4.0
"""Standard deviations from every component of the network's posterior."""


class Npe(lyakit.NetworkFitter):
    """A network that gives the whole posterior, IGM included, in a millisecond.

    Args:
        network: a file from `lyakit train`, in place of the one that ships for the geometry.
        verify: whether to reweight the samples by the true likelihood. If that leaves too few,
            the fit is handed over to `mcmc`.
    """

    name = "npe"
    network_kind = "npe"
    weights_folder = features.WEIGHTS
    learns_igm = True
    learns_continuum = True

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

    def fit(
        self, spectra: xr.Dataset, model: lyakit.Model, priors: Mapping[str, Prior], seed: int
    ) -> xr.Dataset:
        return lyakit.finish(self.fit_in_steps(spectra, model, priors, seed))

    def fit_in_steps(
        self, spectra: xr.Dataset, model: lyakit.Model, priors: Mapping[str, Prior], seed: int
    ) -> lyakit.Steps[xr.Dataset]:
        yield
        network, trained = self.trained(model.geometry)
        sighting, rng = self.look_at(spectra, model), np.random.default_rng(seed)
        trained = {p.name: trained.get(p.name, p.default_prior) for p in model.parameters}
        axes: list[Axis] = [
            *(ParameterAxis(n, priors[n], trained[n]) for n in network.parameters if n in trained),
            RedshiftAxis("z", priors["z"], float(sighting.cutouts.z[0])),
        ]
        yield
        inputs = self.inputs(sighting.cutouts)
        yield
        outputs = network.perceptron(inputs)[0]
        yield
        present = np.array([*(name in trained for name in network.parameters), True])
        density = mixture.Mixture.from_outputs(outputs, present)
        # Importance sampling wants the wider proposal.
        density = density if self.verify else density.sharpened(network.sharpening)
        proposal, values, log_weights = _draw(density, axes, sighting, rng)
        yield
        samples = resampled(values, log_weights, SAMPLES, rng)
        cut_short = [a.name for a in axes if _is_cut_short(a, samples[a.name])]
        sighting.unfamiliar.extend(f"{name} may lie beyond its range" for name in cut_short)
        if not self.verify:
            effective = round(min(effective_count(log_weights), SAMPLES))
            return sighting.dataset(samples, {}, effective_samples=effective)

        verified = _verified(proposal, lyakit.Posterior(spectra, model, priors), rng)
        note = f"Against the true likelihood, {verified.attrs['efficiency']:.1%} of draws count"
        if verified.attrs["effective_samples"] >= ENOUGH and not cut_short:
            return verified.assign_attrs(notes=[f"{note}."], calibrated_as="mcmc")
        chains = lyakit.load_fitter("mcmc").fit(spectra, model, priors, seed)
        return chains.assign_attrs(
            efficiency=verified.attrs["efficiency"],
            handed_over_to="mcmc",
            notes=[f"{note}, so the fit was handed over to mcmc."],
            calibrated_as="mcmc",
        )


def _draw(
    density: mixture.Mixture, axes: list[Axis], sighting: Sighting, rng: np.random.Generator
) -> tuple[Proposal, dict[str, Array], Array]:
    """The cheapest proposal that gives enough samples, with its draws and their log weights."""
    # The usual priors, a wide one on z and a rarer inflow, never need more than the first try.
    suspects = [i for i, axis in enumerate(axes) if axis.is_changed and not axis.is_usual]
    tight = tighter_than_posterior(density, axes, suspects)
    distances = {i: _distance(density, axes[i], i) for i in suspects}
    excluding = [i for i in suspects if i in tight or distances[i] > 1]
    attempts = []
    for pinned, count in ((tight, SAMPLES), (tight, MORE_DRAWS), (excluding, MORE_DRAWS)):
        proposal = Proposal(density, axes, pinned)
        draws = proposal.draw(count, rng)
        log_weights = proposal.network_weights(draws)
        attempts.append((effective_count(log_weights), proposal, draws.values, log_weights))
        if attempts[-1][0] >= ENOUGH:
            break
    effective, proposal, values, log_weights = max(attempts, key=lambda attempt: attempt[0])
    if not effective:
        raise lyakit.LyakitError("The priors exclude all that the network allows. Use mcmc.")
    far = [axes[i].name for i, distance in distances.items() if distance > FAR_IN_TAIL]
    if far or effective < ENOUGH / 10:
        which = f"the prior on {', '.join(far)}" if far else "the prior"
        sighting.unfamiliar.append(f"{which} excludes what the network favours")
    return proposal, values, log_weights


def _distance(density: mixture.Mixture, axis: Axis, index: int) -> float:
    """Standard deviations from the wanted prior's bulk to the nearest component that matters."""
    low, high = axis.coordinate(axis.wanted.quantile(np.array([0.02, 0.98])))
    means, spread = density.means[:, index], np.linalg.norm(density.factors[:, index], axis=1)
    gaps = abs(means - np.clip(means, low, high)) / spread
    return float(np.sqrt(gaps**2 - 2 * (density.log_weights - density.log_weights.max())).min())


def _is_cut_short(axis: Axis, samples: Array) -> bool:
    """Whether samples press against an end of the training range that the prior goes beyond."""
    if not (isinstance(axis, ParameterAxis) and axis.is_changed):
        return False
    trained, wanted = axis.trained, axis.wanted
    if trained.low <= wanted.low and wanted.high <= trained.high:
        return False
    low, high = trained.quantile(np.array([EDGE_WIDTH, 1 - EDGE_WIDTH]))
    below = wanted.low < trained.low and np.mean(samples < low) > EDGE_SHARE
    return bool(below or (wanted.high > trained.high and np.mean(samples > high) > EDGE_SHARE))


def _verified(
    proposal: Proposal, posterior: lyakit.Posterior, rng: np.random.Generator
) -> xr.Dataset:
    """Importance sampling of the true posterior, until it has enough samples or no hope of them."""
    values = {name: np.empty(0) for name in posterior.priors}
    log_prior, log_likelihood = np.empty((2, 0))
    while log_prior.size < MORE_DRAWS:
        draws = proposal.draw(VERIFIED_AT_ONCE, rng)
        values = {name: np.append(values[name], draws.values[name]) for name in values}
        log_prior = np.append(log_prior, proposal.prior_weights(draws))
        log_likelihood = np.append(log_likelihood, posterior.log_likelihood(draws.values))
        best = np.where(np.isfinite(log_prior), log_likelihood, -np.inf).argmax()
        inflation = posterior.inflation({name: values[name][[best]] for name in values})
        log_weights = log_prior + log_likelihood / inflation
        effective = effective_count(log_weights)
        if effective >= ENOUGH or effective < HOPELESS * log_prior.size:
            break
    samples = resampled(values, log_weights, VERIFIED_SAMPLES, rng)
    attrs = {
        "efficiency": effective / log_prior.size,
        "effective_samples": round(effective),
        "evaluations": log_prior.size,
        "error_scale": float(np.sqrt(inflation)),
    }
    return xr.Dataset({name: ("sample", column) for name, column in samples.items()}, attrs=attrs)
