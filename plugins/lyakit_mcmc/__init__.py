"""Samples of the exact posterior: by adaptive importance sampling where that is enough, and
otherwise by Markov chains, with emcee (Foreman-Mackey et al. 2013)."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

import lyakit
from lyakit_mcmc.chains import sample
from lyakit_mcmc.importance import Pool
from lyakit_mcmc.starts import STARTS, Start, annealed_start, guided_start
from lyakit_mcmc.target import Target

USUAL_GUIDE, GUIDES_GEOMETRY = "npe", "thin-shell"
MOST_DRAWS_PER_EFFECTIVE = 120
"""Importance sampling that needs more than this gives way to chains."""
EVIDENCE_DRAWS = 4096
FEWEST_STORED, STORED_PER_EFFECTIVE = 2000, 8
UNCONVERGED = (
    "The chains did not converge in {0} steps, so the errors are unreliable. Allow more, with "
    "--option max_steps={1}."
)


class Mcmc(lyakit.PosteriorFitter):
    """Finds the posterior's modes, and samples until it has converged.

    Args:
        start: how the modes are found. "anneal" searches from the prior. Another fitter, such as
            "dnn", by name or as an instance, guides a briefer search. "auto" lets `npe` do so where
            it has a network for the model, and else anneals. "pso" climbs from the best points
            of a particle swarm, and "uniform" from all over the prior.
        walkers: the number of chains, if any are needed.
        effective_samples: how many independent samples every parameter must have.
        max_steps: when to give up, and flag the result as unconverged.
    """

    name = "mcmc"

    def __init__(
        self,
        start: str | lyakit.Fitter = "auto",
        walkers: int = 160,
        effective_samples: int = 500,
        max_steps: int = 3000,
    ) -> None:
        try:
            self._guide = None if start in ("auto", *STARTS) else lyakit.load_fitter(start)
        except lyakit.LyakitError as error:
            raise lyakit.LyakitError(
                f"Unknown start {start!r}. It is auto, {', '.join(STARTS)} or a fitter. {error}"
            ) from None
        self.start = self._guide.name if self._guide else str(start)
        self.walkers = int(lyakit.Parameter("walkers", 32, 4096).check(walkers))
        self.effective_samples = float(
            lyakit.Parameter("effective_samples", 1, 1e6).check(effective_samples)
        )
        self.max_steps = int(lyakit.Parameter("max_steps", 4, 1e6).check(max_steps))

    def fit_posterior(self, posterior: lyakit.Posterior, seed: int) -> xr.Dataset:
        target = Target(posterior)
        rng = np.random.default_rng(seed)
        pool, wanted = Pool(target, rng), self.effective_samples
        mixture, wide = self._search(target, posterior, seed, pool, rng)
        stored = max(int(STORED_PER_EFFECTIVE * wanted), FEWEST_STORED)
        mixture = pool.adapt(mixture, wide, wanted, int(MOST_DRAWS_PER_EFFECTIVE * wanted))
        weighted = pool.posterior()
        samples, effective = weighted.resampled(stored, rng), weighted.effective / pool.margin
        steps, warnings = 0, {}
        if effective < wanted:
            walkers = np.resize(samples, (self.walkers, target.dimensions))
            chains = sample(target, walkers, mixture, wanted, self.max_steps, rng)
            samples = rng.permutation(chains.samples)[:stored]
            steps, effective = chains.steps, chains.effective_samples
            if not chains.converged:
                warnings["unconverged"] = UNCONVERGED.format(self.max_steps, 3 * self.max_steps)
            pool.draw({chains.mixture: EVIDENCE_DRAWS})
        evidence, error = pool.posterior().log_evidence
        return xr.Dataset(
            {name: ("sample", column) for name, column in target.values(samples).items()},
            attrs={
                "warnings": warnings,
                "effective_samples": round(effective),
                "steps": steps,
                "evaluations": target.evaluations,
                "log_evidence": evidence,
                "log_evidence_error": error,
            },
        )

    def _search(
        self,
        target: Target,
        posterior: lyakit.Posterior,
        seed: int,
        pool: Pool,
        rng: np.random.Generator,
    ) -> Start:
        if self._guide:
            return guided_start(target, _guesses(self._guide, posterior, seed)[0], pool, rng)
        if self.start != "auto":
            return STARTS[self.start](target, pool, rng)
        with suppress(lyakit.LyakitError):  # It has no network for this model.
            guesses, warnings = _guesses(lyakit.load_fitter(USUAL_GUIDE), posterior, seed)
            if not warnings:
                return guided_start(target, guesses, pool, rng)
        return annealed_start(target, pool, rng, _hints(posterior, seed))


def _hints(posterior: lyakit.Posterior, seed: int) -> lyakit.Values | None:
    """The usual guide's samples of the geometry that it knows, if this model is at all like it."""
    with suppress(lyakit.LyakitError):
        model, priors = posterior.model, posterior.priors
        simpler = replace(model, geometry=lyakit.load_geometry(GUIDES_GEOMETRY))
        usual = {p.name: p.default_prior for p in simpler.geometry.parameters}
        if model.geometry.needs_line and usual.keys() & priors.keys():
            like = lyakit.Posterior(posterior.windows, simpler, priors | usual)
            return _guesses(lyakit.load_fitter(USUAL_GUIDE), like, seed)[0]
    return None


def _guesses(
    guide: lyakit.Fitter, posterior: lyakit.Posterior, seed: int
) -> tuple[lyakit.Values, Any]:
    """The guide's samples, of those parameters that it knows, and any warnings about them."""
    model = posterior.model
    model = model if guide.allows_igm(model.geometry) else model.without_igm()
    known = {name: posterior.priors[name] for name in ("z", *(p.name for p in model.parameters))}
    samples = guide.fit_posterior(lyakit.Posterior(posterior.windows, model, known), seed)
    return {name: samples[name].values for name in known}, samples.attrs.get("warnings")


@lyakit.hookimpl
def lyakit_fitters() -> list[type[lyakit.Fitter]]:
    return [Mcmc]
