"""The network of Gurung-López et al. (2022, §3), applied once or to many redraws of the noise."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.sparse import csr_array

import lyakit
from lyakit import Array, Cutouts, Prior, Values
from lyakit_dnn import features

SAMPLES = 1000
QUANTILE_SPAN = 4.0
"""Targets span this much, which gives them a spread like that of the line's offset in Å."""
ROBUST_BEYOND = 0.3
"""Larger errors cost linearly, so that poor spectra do not drown out what good ones can teach."""
OVERSHOOT = 0.03
"""An answer this share of a range beyond it lies outside the training."""
ROUGHNESS = 3.0
"""Neither answer is a best fit, so the difference in their likelihoods is discounted by this."""
BOUNDS = lyakit.Uniform, lyakit.LogUniform, lyakit.EitherSign
"""Priors that say little more than their bounds do."""


class Dnn(lyakit.NetworkFitter):
    """The zELDA paper's network, applied once: no errors on the gas, and no IGM."""

    name = "dnn"
    network_kind = "dnn"
    weights_folder = features.WEIGHTS

    def inputs(self, cutouts: Cutouts) -> Array:
        return features.paper_inputs(features.paper_bins(cutouts), cutouts)

    def targets(self, truth: Array) -> Array:
        return np.column_stack([QUANTILE_SPAN * (truth[:, :-1] - 0.5), truth[:, -1]])

    def best_guess(self, outputs: Array, unknowns: int) -> Array:
        return np.column_stack([outputs[:, :-1] / QUANTILE_SPAN + 0.5, outputs[:, -1]]).astype(
            float
        )

    def outputs(self, unknowns: int) -> int:
        return unknowns

    def loss(self, unknowns: int) -> Callable[[Any, Any], Any]:
        ops = lyakit.import_keras().ops
        return lambda wanted, got: ops.sum(ops.sqrt((wanted - got) ** 2 + ROBUST_BEYOND**2), axis=1)

    def training_priors(
        self, geometry: lyakit.Geometry, ranges: Mapping[str, tuple[float, float]]
    ) -> dict[str, Prior]:
        """Outflows alone, where an inflow is an outflow's mirror image."""
        priors = super().training_priors(geometry, ranges)
        if isinstance(flow := priors.get(_mirrored(geometry)), lyakit.EitherSign):
            priors[_mirrored(geometry)] = flow.magnitude
        return priors

    def fit(
        self, spectra: xr.Dataset, model: lyakit.Model, priors: Mapping[str, Prior], seed: int
    ) -> xr.Dataset:
        sighting = self.look_at(spectra, model)
        cutouts, geometry = sighting.cutouts, model.geometry
        flux = features.paper_bins(cutouts)
        inflow = self._is_inflow(flux, cutouts, spectra, model, priors)
        values, beyond = self._answer(self._seen(flux, cutouts, seed), cutouts, geometry, inflow)
        sighting.unfamiliar.extend(f"its {name} is beyond the network's range" for name in beyond)
        if len(values["z"]) == 1:
            sighting.notes.append(f"{self.name} gives one answer: only z_sys has an error.")

        samples = {
            n: np.resize(np.clip(values[n], p.low, p.high), SAMPLES) for n, p in priors.items()
        }
        defaults = {p.name: p.default_prior for p in model.parameters}
        unheeded = [
            name
            for name, prior in priors.items()
            if np.mean(samples[name] != values[name]) > 0.16
            or not (prior == defaults.get(name) or isinstance(prior, BOUNDS))
        ]
        warning = (
            f"{self.name} cannot weigh a prior. Its answer was only held within the bounds of "
            f"{', '.join(unheeded)}, and the other parameters do not follow. Use npe or mcmc."
        )
        return sighting.dataset(samples, {"priors_ignored": warning} if unheeded else {})

    def _seen(self, flux: Array, cutouts: Cutouts, seed: int) -> Array:
        return flux

    def _answer(
        self, flux: Array, cutouts: Cutouts, geometry: lyakit.Geometry, inflow: bool
    ) -> tuple[Values, list[str]]:
        """The values for each row of `flux`, and the parameters that overshoot their range."""
        network, trained = self.trained(geometry)
        sign = -1 if inflow else 1
        outputs = network.perceptron(features.paper_inputs(flux[:, ::sign], cutouts))
        *columns, offset = self.best_guess(outputs, outputs.shape[1]).T
        quantiles = dict(zip(network.parameters, columns, strict=True))
        values = {name: trained[name].quantile(np.clip(u, 0, 1)) for name, u in quantiles.items()}
        values["z"] = features.redshift_at(sign * offset, cutouts)
        if inflow:
            values[_mirrored(geometry)] *= -1
        return values, [n for n, u in quantiles.items() if abs(u.mean() - 0.5) > 0.5 + OVERSHOOT]

    def _is_inflow(
        self,
        flux: Array,
        cutouts: Cutouts,
        spectra: xr.Dataset,
        model: lyakit.Model,
        priors: Mapping[str, Prior],
    ) -> bool:
        """Whether the answer for the mirrored line fits well enough to outweigh its prior odds."""
        name = _mirrored(model.geometry)
        if not name or self.trained(model.geometry)[1][name].low < 0:
            return False
        chance = np.mean(priors[name].quantile(np.arange(0.5, 1000) / 1000) < 0)
        if chance in (0, 1):
            return bool(chance)
        answers = [self._answer(flux, cutouts, model.geometry, side)[0] for side in (False, True)]
        posterior = lyakit.Posterior(spectra, model, priors)
        scores = posterior.log_likelihood({n: np.append(*(a[n] for a in answers)) for n in priors})
        if scores[1] <= scores[0] and chance <= 0.5:
            return False
        evidence = (scores[1] - scores[0]) / posterior.inflation(answers[int(np.argmax(scores))])
        return bool(evidence / ROUGHNESS + np.log(chance / (1 - chance)) > 0)


class McDnn(Dnn):
    """The zELDA paper's Monte Carlo: that network, on 1000 redraws of the noise. No IGM."""

    name = "mc-dnn"

    def _seen(self, flux: Array, cutouts: Cutouts, seed: int) -> Array:
        # Binning is linear, so bin each pixel's error once, not each redraw.
        errors = np.vstack([cutouts.flux, np.diag(cutouts.weight[0] ** -0.5)])
        response = features.paper_bins(replace(cutouts, flux=errors))[1:].astype(np.float32)
        response[abs(response) < 1e-6 * errors[1:].max()] = 0
        rng = np.random.default_rng(seed)
        noise = csr_array(response.T) @ rng.standard_normal(
            (len(response), SAMPLES // 2), np.float32
        )
        # Each draw serves with either sign, which also steadies the median.
        redrawn = np.empty((flux.size, SAMPLES), np.float32)
        np.add(flux.T.astype(np.float32), noise, out=redrawn[:, : SAMPLES // 2])
        np.subtract(flux.T.astype(np.float32), noise, out=redrawn[:, SAMPLES // 2 :])
        return redrawn.T


def _mirrored(geometry: lyakit.Geometry) -> str:
    return getattr(geometry, "mirrored", None) or ""
