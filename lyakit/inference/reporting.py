"""From posteriors to the rows, notes and flags of a result."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lyakit._support.arrays import Array, pick, sorted_quantiles
from lyakit.finding.windows import Galaxies
from lyakit.inference import derived, flags
from lyakit.inference.assessment import POOR_SHAPE, Assessment, with_models
from lyakit.inference.method import Job, remarks_on, settings_of, statistics_of
from lyakit.inference.other_lines import absorption_velocity, diagnostics_of, with_own_balmer
from lyakit.inference.problems import Problem
from lyakit.inference.systemic import gas_at, systemic_redshift
from lyakit.interfaces.samples import Samples
from lyakit.measuring.escape import escape_fraction
from lyakit.measuring.exposures import observe_galaxies
from lyakit.measuring.shared_rows import DETECTED, gaussian_samples, observed, rough_ew
from lyakit.model.forward import IGM_FROM_Z, Model
from lyakit.model.priors import Fixed
from lyakit.remarks import Remarks, add_remark, remark, worded
from lyakit.results.constraints import MEASURED, PRIOR, SHARES, constraint_of
from lyakit.results.galaxies import Outcome, Results
from lyakit.results.modes import describe_modes
from lyakit.results.quantity import Quantity, representative, thinned
from lyakit.results.result import Details
from lyakit.spectra.artefacts import lone_outliers, towering

OBSERVED_SAMPLES = 100
"""The fewest that stand for a measured value and its error."""
FIRST_STREAM = 20
"""The streams of `gaussian_samples` below this belong to other quantities."""
EVIDENCE = "log_evidence", "log_evidence_error"
Z_SYS = {"long_name": "systemic redshift, to publish"}


@dataclass(frozen=True)
class Fits:
    """The posteriors of n galaxies, and how well they match the data.

    Attributes:
        galaxies: their windows, with the errors that any noise degraders give them.
        values: the checked `samples`, (n, k), of which the `free` ones were fitted.
        assessments: one for each of the windows.
    """

    galaxies: Galaxies
    problems: list[Problem]
    samples: Samples
    values: dict[str, Array]
    free: list[str]
    assessments: list[Assessment]

    @cached_property
    def models(self) -> list[Model]:
        return [problem.model for problem in self.problems]

    def spikes(self) -> list[Array]:
        """For each window, (n, m): those on the line itself, which show only against the model."""
        spikes = []
        for lines, assessment in zip(self.galaxies, self.assessments, strict=True):
            # Misfit can excuse a broad line but not a spike, so a fit may take it for the line.
            is_misled = (assessment.shape_error > POOR_SHAPE) & (lines.half_width >= 2)
            lone = lone_outliers(assessment.residuals, lines.good)
            spikes.append(lone | towering(lines.flux, lines.error, is_misled))
        return spikes

    def details(self, row: int) -> Details:
        """One galaxy's spectra with their models, its modes and its diagnostics."""
        model, priors = self.models[row], self.problems[row].priors
        spectra, described = {}, []
        for lines, assessment in zip(self.galaxies, self.assessments, strict=True):
            spectra[lines.number] = with_models(lines[row], assessment.select(row), model)
            described.append(lines.described(row) | {"chi2_red": float(assessment.chi2_red[row])})
        free = {n: self.values[n][row] for n, p in priors.items() if not isinstance(p, Fixed)}
        modes = describe_modes(free, [p.name for p in model.parameters if p.log])
        lines, assessment = self.galaxies[0], self.assessments[0]
        diagnostics = {
            "noise_correlation": float(lines.noise.correlation[row]),
            "noise_on_sky": float(lines.noise.sky[row]),
            "misfit": model.misfit,
            "peak_wavelength": float(assessment.peak[row]),
            "shape_error": float(assessment.shape_error[row]),
            "spectra": sorted(described, key=lambda about: about["number"]),
        } | diagnostics_of(lines.other_lines[row])
        provenance = {"degraders": {one.name: settings_of(one) for one in model.degraders}}
        fields = {"geometry": model.geometry.name, "modes": modes}
        return Details(spectra, diagnostics, provenance, fields)


def report(fits: Fits, job: Job, fitter: str, allows_igm: bool) -> Results:
    lines, model, values = fits.galaxies[0], fits.models[0], dict(fits.values)
    priors = [problem.priors for problem in fits.problems]
    remarks = remarks_on(fits.galaxies, fits.samples)
    if notes := worded({}, (note for degrader in model.degraders for note in degrader.notes)):
        remarks = [own + notes for own in remarks]
    flags.flag_misfit(remarks, fits.galaxies, model, fits.assessments)
    chosen = representative(values["z"], job.kept)
    z_sys, quantities = _to_publish(fits, job, fitter, chosen, remarks)
    # The calibration is of real galaxies, which the model misfits.
    if model.misfit and "mock" not in lines.origin.attrs:
        is_known = np.array([problem.on_z.is_known for problem in fits.problems])
        values |= gas_at(np.where(is_known[:, None], values["z"], z_sys), values, model, priors)

    ordered = {name: np.sort(samples) for name, samples in values.items()}
    labels = derived.labels_of(model, fits.free, bool(lines.has_line.any()))
    parameters, pressed = {}, {}
    for name, samples in values.items():
        percentiles = sorted_quantiles(ordered[name], SHARES)
        constraint, pressed[name] = constraint_of(percentiles, [own[name] for own in priors])
        parameters[name] = Quantity(pick(samples, chosen), percentiles, constraint, labels[name])
    quantities |= parameters | derived.derived(lines, fits.models, parameters)
    quantities |= _flux_scales(fits, chosen.shape[1], remarks)
    flags.flag_edges(remarks, parameters, pressed, priors)
    if fits.free and values["z"].shape[1] > 1:
        flags.flag_collapse(remarks, [parameters[name] for name in fits.free])
    flags.flag_modes(remarks, model, {name: values[name] for name in fits.free}, ordered)
    flags.flag_igm(remarks, lines, fitter, allows_igm)
    if 1 < (drawn := values["z"].shape[1]) < chosen.shape[1]:
        # A population would take repeated samples for more than they are.
        quantities = {n: q._replace(samples=q.samples[:, :drawn]) for n, q in quantities.items()}

    pixels = [window.good.sum(axis=1) for window in fits.galaxies]
    statistics = {
        "chi2_red": np.average([one.chi2_red for one in fits.assessments], 0, np.array(pixels)),
        "ks": np.max([one.ks for one in fits.assessments], axis=0),
    }
    for name in (n for n in EVIDENCE if any(n in about for about in fits.samples.diagnostics)):
        statistics[name] = np.array([about.get(name, np.nan) for about in fits.samples.diagnostics])
    outcomes = [
        Outcome(remarks[row], None, priors[row], about, partial(fits.details, row))
        for row, about in enumerate(fits.samples.diagnostics)
    ]
    return Results(lines.index, outcomes, quantities, statistics | statistics_of(lines))


def _to_publish(
    fits: Fits, job: Job, fitter: str, chosen: Array, remarks: Remarks
) -> tuple[Array, dict[str, Quantity]]:
    """Every sample of `z_sys`. Then its row, at the `chosen` samples, and for a line those of what
    is observed and of the escape fraction."""
    lines, model, assessment = fits.galaxies[0], fits.models[0], fits.assessments[0]
    features, observation = dict(fits.values), None
    if model.geometry.needs_line:
        observation = observe_galaxies(fits.galaxies, remarks)
        features["ew"] = rough_ew(observation, model.continuum)[:, None]
    methods = [about.pop("calibrated_as", fitter) for about in fits.samples.diagnostics]
    on_z = [problem.on_z for problem in fits.problems]
    z_sys = systemic_redshift(lines, model, methods, features, assessment.peak, on_z, remarks)
    constraint = np.where([one.is_known and not one.from_lines for one in on_z], PRIOR, MEASURED)
    rows = {"z_sys": Quantity.of(z_sys, Z_SYS, constraint)._replace(samples=pick(z_sys, chosen))}
    is_alone = np.array([one.from_lines for one in on_z]) & ~lines.has_line
    v_abs = absorption_velocity(lines, rows["z_sys"].samples, is_alone)
    if observation is None:
        return z_sys, rows | v_abs
    count, known = chosen.shape[1], job.known_of(lines)
    photometry, drawn = [one.photometry for one in known], max(count, OBSERVED_SAMPLES)
    seen = observed(observation, z_sys, model.continuum, photometry, drawn, remarks)
    balmer = [with_own_balmer(one.balmer, lines, row) for row, one in enumerate(known)]
    f_esc = escape_fraction(seen["flux"], seen["ew"], lines.z >= IGM_FROM_Z, balmer, remarks)
    flags.flag_line(remarks, lines)
    rows |= {name: row.thinned(count) for name, row in ({"f_esc": f_esc} | seen).items()}
    return z_sys, rows | v_abs


def _flux_scales(fits: Fits, count: int, remarks: Remarks) -> dict[str, Quantity]:
    """For each spectrum after the first, `count` samples of its flux over that one's."""
    if len(fits.galaxies) == 1:
        return {}
    amplitudes, is_seen, chi2 = {}, {}, {}
    for lines, assessment in zip(fits.galaxies, fits.assessments, strict=True):
        gain = lines.noise.variance_gain(np.array([lines.flux.shape[1]]))[:, 0]
        snr = np.sqrt(((assessment.best / lines.error) ** 2).sum(axis=1) / gain)
        # Each model's amplitude is solved for, and has an error of its own.
        error = 1 / np.maximum(snr, 1)
        by_noise = gaussian_samples(np.ones(1), error, count, FIRST_STREAM + lines.number)
        amplitudes[lines.number] = thinned(assessment.solution.amplitude, count) * by_noise
        is_seen[lines.number], chi2[lines.number] = snr > DETECTED, float(assessment.chi2_red[0])
        add_remark(remarks, snr < DETECTED, "spectrum_unused.dark", spectrum=lines.number)
    first, *others = sorted(amplitudes)
    remarks[0].append(remark("spectra.fitted", chi2=[chi2[number] for number in sorted(chi2)]))
    unit = np.where(amplitudes[first] > 0, amplitudes[first], np.inf)
    return {
        f"flux_scale_{number}": Quantity.of(
            amplitudes[number] / unit,
            {"long_name": f"flux of spectrum {number} over that of spectrum {first}"},
            np.where(is_seen[first] & is_seen[number], MEASURED, PRIOR),
        )
        for number in others
    }
