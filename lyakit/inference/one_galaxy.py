"""`lyakit.fit` and `lyakit.measure`: one galaxy through the pipeline, and its `Result`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lyakit._support.arguments import checks_types
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import resolve_seed, single_threaded
from lyakit._support.storage import versions
from lyakit.finding.finder import guess_for
from lyakit.finding.members import Member, check_count
from lyakit.finding.windows import LineWindows
from lyakit.inference.config import FitConfig
from lyakit.inference.loading import load_method
from lyakit.inference.method import Job, Method
from lyakit.inference.pipeline import analyse, analyse_windows, check_spectra
from lyakit.measuring.escape import Balmer
from lyakit.measuring.photometry import Photometry
from lyakit.model.parameters import REDSHIFT
from lyakit.model.priors import describe_prior
from lyakit.results.galaxies import Results
from lyakit.results.result import Details, Result

RECORDED = {
    "misfit",
    "default_priors",
    "continuum",
    "mask",
    "airglow",
    "other_lines",
    "ebv_mw",
    *Balmer.model_fields,
    *Photometry.model_fields,
}
"""The settings that a result's provenance lists as its options."""


@checks_types
def fit(
    spectrum: Any,
    z: float | None = None,
    *,
    seed: int | None = None,
    config: FitConfig | None = None,
    **settings: Any,
) -> Result:
    """Fit the Lyman-alpha line, or the break, of one galaxy.

    Args:
        spectrum: from `read_spectrum`, `make_spectrum` or `mock`, with its resolution. Or a list of
            spectra of one galaxy, which are fitted together, each with its own flux scale.
        z: a rough guess: the line is sought within 3000 km/s of it. Zero means the rest frame.
            With none, the spectrum must show one clear line or, for a geometry that needs none, a
            clear break.
        seed: the same seed gives the same result. With none, one is drawn and recorded.
        config: how to fit.
        settings: any of a `FitConfig`, such as `method`, `geometry`, `priors` or `misfit`; and the
            fitter's own options.
    """
    method, seed = load_method(FitConfig.of(config, **settings), "fit"), resolve_seed(seed)
    return result_of(method, analyse_galaxy(method, spectrum, z, seed), seed, z)


@checks_types
def measure(
    spectrum: Any,
    z: float | None = None,
    *,
    z_error: float | None = None,
    seed: int | None = None,
    config: FitConfig | None = None,
    **settings: Any,
) -> Result:
    """Measure the line's flux, equivalent width and shape; or, if none shows at `z`, its limits.

    Args:
        spectrum: from `read_spectrum`, `make_spectrum`, `stack_spectra` or `mock`; or a list of
            spectra of one galaxy. The resolution need not be known.
        z: the systemic redshift, which velocities are measured from. With none, the spectrum must
            show one clear line, which then has no offset.
        z_error: its error, which those of the velocities include. By default it is that of
            rounding `z` to the decimals that it has.
        seed, config: as for `fit`.
        settings: `line_range` and `continuum_range`, as (low, high) in rest Å; `limit_fwhm`, the
            km/s that a limit assumes; `skewed`, "auto", "single" or "double", for skewed
            Gaussians; and, as for `fit`, `mask`, `airglow`, `continuum`, `m_uv`, `beta`, `ebv_mw`
            and the Balmer fluxes.
    """
    if "method" in settings:
        raise LyakitError("measure takes no method; fit does.")
    if z_error is not None:
        if z is None and np.isnan(guess_for(members_of(spectrum)[0].origin, z)):
            raise LyakitError("z_error is the error of z, so give that too.")
        settings["z_error"] = z_error
    method, seed = (
        load_method(FitConfig.of(config, method="measure", **settings)),
        resolve_seed(seed),
    )
    return result_of(method, analyse_galaxy(method, spectrum, z, seed), seed, z)


def analyse_galaxy(method: Method, spectrum: Any, z: Any, seed: int) -> Results:
    """The results of one galaxy, from its spectra or its window. Any fault is raised."""
    if isinstance(spectrum, LineWindows):
        if len(spectrum) != 1:
            raise LyakitError(f"Give one line, not {len(spectrum)}.")
        if method.known.ebv_mw:
            raise LyakitError("ebv_mw corrects a spectrum, so give that in place of its window.")
        count = int(spectrum.index[0]) + 1
        job = Job(np.full(count, np.nan), [method.known] * count, lambda _: seed)
        return checked(analyse_windows(method, [[spectrum]], job))
    members = members_of(spectrum)
    return checked(analyse(method, members, job_for(method, members, z, seed)))


def members_of(spectrum: Any) -> list[Member]:
    """One spectrum, or a list of a galaxy's."""
    spectra = list(spectrum) if isinstance(spectrum, list | tuple) else [spectrum]
    if not spectra:
        raise LyakitError("The list of spectra is empty.")
    check_count(len(spectra))
    members = []
    for number, one in enumerate(spectra, 1):
        try:
            members.append(Member.of(one, number))
        except LyakitError as error:
            raise LyakitError(f"In spectrum {number}: {error}" if spectra[1:] else error) from None
    return members


def job_for(method: Method, members: Sequence[Member], z: Any, seed: int) -> Job:
    """That of one galaxy, of which nothing is known but what the method's settings say."""
    method.config.check_used()
    check_spectra(method, len(members))
    if isinstance(z, list | tuple) and members[1:]:
        raise LyakitError("The spectra are of one galaxy, so they take one z, not one for each.")
    z = method.guess if z is None and not np.isnan(method.guess) else z
    return Job(np.array([guess_for(members[0].origin, z)]), [method.known], lambda _: seed)


def checked(results: Results) -> Results:
    for failure in results.failures:
        raise failure
    return results


def result_of(
    method: Method, results: Results, seed: int, z: float | None = None, row: int = 0
) -> Result:
    """One `row` of the results, with its spectra. `z` is the guess that it was given."""
    outcome = results.outcomes[row]
    assert outcome.details
    with single_threaded():
        details: Details = outcome.details()
    (main, spectrum), *others = details.spectra.items()
    statistics = {name: float(column[row]) for name, column in results.statistics.items()}
    statistics = {name: value for name, value in statistics.items() if not np.isnan(value)}
    diagnostics = outcome.diagnostics | details.diagnostics | {"main_spectrum": main}
    (inputs,) = (about for about in details.diagnostics["spectra"] if about["number"] == main)
    return Result(
        posterior=results.samples_of(row),
        spectrum=spectrum,
        other_spectra=dict(others),
        method=method.name,
        remarks=outcome.remarks,
        chi2_red=statistics.pop("chi2_red", None),
        ks=statistics.pop("ks", None),
        diagnostics=diagnostics | statistics,
        provenance={
            "versions": versions(),
            "seed": seed,
            "priors": {name: describe_prior(prior) for name, prior in outcome.priors.items()},
            "options": {
                "z_guess": z if z is None else REDSHIFT.one(z),
                **method.config.model_dump(include=RECORDED & {*method.settings}),
            },
            **method.provenance() | details.provenance,
            "input": {key: inputs[key] for key in ("file", "sha256")},
        },
        **details.fields,
    )
