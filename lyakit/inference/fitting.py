"""A fitter as a method."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError, NoLineError
from lyakit.finding.breaks import find_break
from lyakit.finding.candidates import NoEmissionError
from lyakit.finding.galaxies import FoundGalaxies, around_lines, one_by_one
from lyakit.finding.members import Member
from lyakit.finding.windows import Galaxies, LineWindows, select
from lyakit.inference.assessment import assess
from lyakit.inference.config import FitConfig
from lyakit.inference.method import Job, Method, settings_of
from lyakit.inference.posterior import Posterior, with_noise_degraders
from lyakit.inference.problems import Problem, Problems
from lyakit.inference.reporting import Fits, report
from lyakit.inference.systemic import Estimate, flag_tension
from lyakit.interfaces.fitter import Fitter
from lyakit.interfaces.samples import Samples
from lyakit.model.default_degraders import is_default
from lyakit.model.parameters import SHARPNESS
from lyakit.model.prior_choice import spread_in_kms, user_priors
from lyakit.model.priors import Fixed, Prior
from lyakit.registry import installed
from lyakit.remarks import flags_of
from lyakit.results.constraints import PRIOR
from lyakit.results.galaxies import Fitted, Results
from lyakit.spectra.resolution import unknown_resolution

AT_ONCE = 512
STORED_PER_CHECKED = 4
"""A batch keeps so many samples for each that the fitter compares with the data."""
PLACES_WINDOW = 1000.0
"""km/s: a redshift that is known so well places a window better than the break does."""
VAGUE = 20_000.0
"""km/s. The middle of a wider prior is no guess at a break, which is then sought everywhere."""


class Fitting(Method):
    command, purpose = "fit", "fits a model"
    settings = tuple(FitConfig.model_fields)
    part: Fitter

    def __init__(self, config: FitConfig, part: Fitter) -> None:
        self.problems = Problems(config, part)
        self.geometry, fullest = self.problems.geometry, self.problems.fullest
        super().__init__(config, part)
        self.at_once = self.block = AT_ONCE if part.takes_many else 1
        self.usual_samples = STORED_PER_CHECKED * part.checked_draws
        self.combines_spectra = part.fits_jointly
        is_usual = fullest.igm is not None and is_default(fullest.igm)
        scored = (fullest.without_igm() if is_usual else fullest).parameters
        self.parameters = tuple(p for p in scored if p != SHARPNESS)
        self._has_peak = self.geometry.needs_line
        if not (self._has_peak or self.geometry.window):
            raise LyakitError(
                f"The geometry {self.geometry.name!r} needs no line, so it must set a window."
            )
        if config.has_line and not self._has_peak:
            raise LyakitError(
                f"{self.geometry.name} gives no escape fraction, so it takes no Balmer flux."
            )
        if (config.m_uv, config.beta) != (None, None) and not self._has_peak:
            raise LyakitError(
                f"{self.geometry.name} fits its own continuum, so it takes no m_uv or beta. To set "
                "one of its parameters, use a prior, such as --prior beta=-2+-0.3."
            )

    def find(self, members: Sequence[Member], job: Job) -> FoundGalaxies:
        if not self._has_peak:
            return one_by_one(members, lambda own, row: self._find_break(own, job, row))
        found = around_lines(
            members, job.z, self.geometry.window, self.config.other_lines, **self.searching
        )
        found.failures = {row: _advised(error) for row, error in found.failures.items()}
        return found

    def kinds(self, lines: LineWindows) -> Sequence[Hashable]:
        counts = [len(self.problems.at(z)[0].parameters) for z in lines.z.tolist()]
        return list(zip(counts, lines.in_cgs.tolist(), strict=True))

    def run(self, galaxies: Galaxies, job: Job) -> Results:
        fits = self._sample(galaxies, job)
        spikes = fits.spikes() if job.masks_spikes else []
        if (is_spoilt := np.any([marked.any(axis=1) for marked in spikes], axis=0)).any():
            masked = list(map(LineWindows.without_spikes, galaxies, spikes))
            groups = [rows for rows in (is_spoilt, ~is_spoilt) if rows.any()]
            job = replace(job, masks_spikes=False)
            return Results.joined(self.run(select(masked, rows), job) for rows in groups)
        results = report(fits, job, self.name, self.problems.allows_igm)
        for row, known in enumerate(job.known_of(galaxies[0])):
            results.outcomes[row].fitted = Fitted(galaxies, row, known.z)
        if self._has_peak and job.checks_redshifts:
            self._check_known_redshifts(galaxies, job, results)
        return results

    def provenance(self) -> dict[str, Any]:
        return super().provenance() | {"geometry": settings_of(self.geometry)}

    def _known_redshift(self) -> Prior | None:
        return user_priors(self.problems.fullest, self.config.priors).get("z")

    def _find_break(self, members: list[Member], job: Job, row: int) -> Galaxies:
        assert self.geometry.window
        z, is_known = job.z[row], False
        if prior := job.known[row].z:
            middle, spread = float(prior.quantile(np.array(0.5))), spread_in_kms(prior)
            if is_known := spread < PLACES_WINDOW:
                z = middle
            elif spread > VAGUE and z == middle:
                z = np.nan
        return find_break(members, z, self.geometry.window, is_known, **self.searching)

    def _sample(self, galaxies: Galaxies, job: Job) -> Fits:
        _check_resolution(galaxies)
        on_z = [known.z for known in job.known_of(galaxies[0])]
        problems = self.problems.of(galaxies, on_z, job.population)
        models, priors = [one.model for one in problems], [one.priors for one in problems]
        if models[0].extras:
            galaxies = [with_noise_degraders(lines, models) for lines in galaxies]
        seeds = job.seeds_of(galaxies[0])
        if len(galaxies) == 1:
            samples = self.part.fit_many(galaxies[0], models, priors, seeds)
        else:
            samples = self._fit_jointly(galaxies, problems[0], seeds[0])
        values = samples.checked(priors[0], len(problems), self.name)
        free = [name for name in values if any(not isinstance(p[name], Fixed) for p in priors)]
        assessments = assess(galaxies, models, values, free, self.part.checked_draws)
        return Fits(galaxies, problems, samples, values, free, assessments)

    def _fit_jointly(self, galaxy: Galaxies, problem: Problem, seed: int) -> Samples:
        """`Fitter.fit_many` knows of one spectrum for each galaxy."""
        try:
            fit = self.part.fit_posterior(Posterior(galaxy, problem.model, problem.priors), seed)
        except (TypeError, AttributeError) as error:
            raise LyakitError(
                f"The fitter {self.name!r} failed on a list of spectra, so it may serve no joint "
                f"fit: {error}"
            ) from error
        return Samples.from_datasets([fit], self.name)

    def _check_known_redshifts(self, galaxies: Galaxies, job: Job, results: Results) -> None:
        """A narrow prior holds z in place even when it is wrong, which biases the gas. So the poor
        fits that had one are fitted again without it, together, and flagged if z then moves."""
        is_supplied: Array = results.quantities["z_sys"].constraint == PRIOR
        flags = {
            row: flags_of(results.outcomes[row].remarks) for row in np.flatnonzero(is_supplied)
        }
        rows = [row for row in flags if "poor_fit" in flags[row] and "z_tension" not in flags[row]]
        if not rows:
            return
        unknown = [replace(known, z=None) for known in job.known]
        free_job = replace(job, known=unknown, kept=None, masks_spikes=False)
        alone = [
            replace(one, other_lines=np.full(len(rows), None)) for one in select(galaxies, rows)
        ]
        free = self.run(alone, free_job).quantities["z_sys"]
        for row, samples in zip(rows, free.samples, strict=True):
            given = job.known[galaxies[0].index[row]].z
            assert given
            flag_tension(results.outcomes[row].remarks, given, free=Estimate.of_samples(samples))


def _check_resolution(galaxies: Galaxies) -> None:
    for lines in galaxies:
        if np.isnan(lines.fwhm).any():
            error = unknown_resolution(lines.origin, lines.at(lines.peak)[0])
            raise type(error)(f"In spectrum {lines.number}: {error}") if galaxies[1:] else error


def _advised(error: LyakitError) -> LyakitError:
    """A spectrum with no line can still be fitted or measured, and its user should hear how."""
    if not isinstance(error, NoEmissionError):
        return error
    geometries = (part for part in installed().parts if part.kind == "geometry")
    names = " or ".join(f"--geometry {p.name}" for p in geometries if not p.factory.needs_line)
    advice = f" To fit a break or a damped trough, use {names}." if names else ""
    return NoLineError(f"{error}{advice} For limits on the line's flux, use `lyakit measure`.")
