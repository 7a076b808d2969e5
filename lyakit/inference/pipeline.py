"""From spectra to results. One spectrum takes the same road as a million."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from lyakit._support.arrays import groups_of
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import single_threaded
from lyakit.finding.members import Member
from lyakit.finding.windows import Galaxies, select
from lyakit.inference import bootstrap
from lyakit.inference.foreground_dust import corrected_job, corrected_spectra
from lyakit.inference.method import Job, Method
from lyakit.measuring.escape import source_of_escape
from lyakit.remarks import remark
from lyakit.results.galaxies import Results


def analyse(method: Method, members: Sequence[Member], job: Job) -> Results:
    """Find the windows of n galaxies that have these spectra, and apply the method.

    Every galaxy has a row of the results. No fault in one of them, or in a plugin, is raised.
    """
    found = method.find(corrected_spectra(members, job), job)
    parts = [Results.failed(found.failures), *_runs(method, found.groups, job)]
    results = Results.joined(parts)
    # A stack comes alone, so the job has just its entries.
    if not results.failures and (count := min(bootstrap.count_of(members), method.resamples)):
        known, z = [job.known[0]] * count, job.z.repeat(count)
        again = replace(
            job, z=z, known=known, seed_of=lambda _: job.seed_of(0), kept=bootstrap.KEPT
        )
        resamples = analyse(method, bootstrap.resampled(members, count, results), again)
        results = bootstrap.widened(results, resamples)
    return results


def analyse_windows(method: Method, groups: Iterable[Galaxies], job: Job) -> Results:
    """`analyse`, once the windows are found."""
    return Results.joined(_runs(method, groups, job))


def analyse_alike(
    fitters: Sequence[Method], members: Sequence[Member], job: Job
) -> Iterator[Results]:
    """The results of each of the `fitters` in turn, on the same pixels, so that their evidences
    compare. The first alone finds the windows and masks spikes, and its failures stand for all."""
    first, *others = fitters
    found = first.find(corrected_spectra(members, job), job)
    results = Results.joined([Results.failed(found.failures), *_runs(first, found.groups, job)])
    yield results
    groups = {
        id(one.fitted.galaxies): one.fitted.galaxies for one in results.outcomes if one.fitted
    }
    outcomes = zip(results.index.tolist(), results.outcomes, strict=True)
    failed = Results.failed({row: one.failure for row, one in outcomes if one.failure})
    job = replace(job, masks_spikes=False)
    for method in others:
        yield Results.joined([failed, *_runs(method, groups.values(), job)])


def check_spectra(method: Method, count: int) -> None:
    """Refuse so many spectra of one galaxy, if the method takes one."""
    if count > 1 and not method.combines_spectra:
        raise LyakitError(
            f"{method.name} takes one spectrum at a time. To fit {count} together, use a sampler "
            "such as mcmc."
        )


def _runs(method: Method, groups: Iterable[Galaxies], job: Job) -> Iterator[Results]:
    for galaxies in groups:
        count = len(galaxies[0])
        kinds = method.kinds(galaxies[0]) if method.at_once > 1 else range(count)
        for rows in groups_of(kinds):
            yield from _attempt(
                method, galaxies if len(rows) == count else select(galaxies, rows), job
            )


def _attempt(method: Method, galaxies: Galaxies, job: Job) -> Iterator[Results]:
    start, index = time.process_time(), galaxies[0].index
    try:
        with single_threaded():
            results = method.run(galaxies, corrected_job(galaxies, job))
    except Exception as error:
        if index.size == 1:
            yield Results.failed({int(index[0]): error})
            return
        # Halving finds the galaxy that is at fault, and spares the others.
        for rows in np.array_split(np.arange(index.size), 2):
            yield from _attempt(method, select(galaxies, rows), job)
    else:
        seconds = (time.process_time() - start) / index.size
        for at, outcome in zip(results.index.tolist(), results.outcomes, strict=True):
            outcome.seconds = seconds
            if ebv := job.known[at].ebv_mw:
                outcome.remarks.append(remark("ebv_mw", ebv=ebv))
        yield replace(results, statistics=results.statistics | source_of_escape(results))
