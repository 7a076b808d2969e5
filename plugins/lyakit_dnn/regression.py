"""The network of Gurung-López et al. (2022, §3), applied once or to many redraws of the noise."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import lyakit
from lyakit import Array, Cutouts, LineWindows, Model, Prior, Samples, Values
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
BOUNDS = lyakit.Uniform, lyakit.LogUniform, lyakit.EitherSign, lyakit.Logistic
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

    def sample(
        self,
        cutouts: Cutouts,
        lines: LineWindows,
        models: Sequence[Model],
        priors: Sequence[Mapping[str, Prior]],
        seeds: Sequence[int],
    ) -> Samples:
        samples = Samples.of({name: np.empty((len(lines), SAMPLES)) for name in priors[0]})
        for row, (model, wanted) in enumerate(zip(models, priors, strict=True)):
            one = cutouts[row : row + 1]
            flux = features.paper_bins(one)
            inflow = self._is_inflow(flux, one, lines[row], model, wanted)
            values, beyond = self._answer(
                self._seen(flux, one, seeds[row]), one, model.geometry, inflow
            )
            unfamiliar = [f"its {name} is beyond the network's range" for name in beyond]
            samples.diagnostics[row]["unfamiliar"] = unfamiliar
            if len(values["z"]) == 1:
                samples.notes[row].append(f"{self.name} gives one answer: only z_sys has an error.")
            defaults, unheeded = {p.name: p.default_prior for p in model.parameters}, []
            for name, prior in ((n, wanted[n]) for n in values):
                samples.values[name][row] = held = np.clip(values[name], prior.low, prior.high)
                is_plain = prior == defaults.get(name) or isinstance(prior, BOUNDS)
                unheeded += [name] if np.mean(held != values[name]) > 0.16 or not is_plain else []
            if unheeded:
                samples.warnings[row]["priors_ignored"] = (
                    f"{self.name} cannot weigh a prior. Its answer was only held within the bounds "
                    f"of {', '.join(unheeded)}, and the other parameters do not follow. Use npe or "
                    "mcmc."
                )
        return samples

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
        line: LineWindows,
        model: Model,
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
        posterior = lyakit.Posterior(line, model, priors)
        both = {name: np.append(*(answer[name] for answer in answers)) for name in priors}
        outflow, inflow = posterior.log_likelihood(both) / ROUGHNESS + priors["z"].log_density(
            both["z"]
        )
        return bool(inflow + np.log(chance / (1 - chance)) > outflow)


class McDnn(Dnn):
    """The zELDA paper's Monte Carlo: that network, on 1000 redraws of the noise. No IGM."""

    name = "mc-dnn"

    def _seen(self, flux: Array, cutouts: Cutouts, seed: int) -> Array:
        # Binning is linear, so bin each pixel's error once, not each redraw.
        errors = np.vstack(
            [
                cutouts.flux,
                np.diag((cutouts.weight[0] > 1e-12) / np.sqrt(cutouts.weight[0] + 1e-30)),
            ]
        )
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
