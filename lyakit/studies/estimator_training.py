"""`lyakit.train_estimator`: teach an estimator with the user's own galaxies of known redshift."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from pydantic import Field

from lyakit._support.arguments import checks_types
from lyakit._support.arrays import groups_of
from lyakit._support.config import Config, InputFile
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import resolve_seed
from lyakit.catalogues.opening import AnyCatalogue, open_catalogue
from lyakit.catalogues.runner import analyse_rows
from lyakit.finding.windows import Galaxies
from lyakit.inference.config import FitConfig
from lyakit.inference.method import Job, Method
from lyakit.interfaces.estimator import TrainableEstimator
from lyakit.measuring.observation import observe
from lyakit.registry import load_estimator
from lyakit.results.galaxies import OK, Outcome, Results
from lyakit.spectra.pixels import velocity
from lyakit.spectra.readers.table import plain_name
from lyakit.studies.comparisons import Reading

FARTHEST = 3000.0
"""km/s from a line's peak beyond which a known redshift is taken for a mistake."""


class EstimatorRecipe(Config):
    """What `lyakit train` reads for an estimator. `options` are the estimator's own."""

    estimator: str
    catalogue: InputFile
    reading: Reading = Reading()
    seed: int = Field(1, ge=0)
    options: dict[str, Any] = Field({})


@checks_types
def train_estimator(
    method: Any,
    catalogue: AnyCatalogue,
    *,
    seed: int | None = None,
    reading: Mapping[str, Any] | Reading | None = None,
    progress: bool = True,
    **options: Any,
) -> TrainableEstimator:
    """The estimator, trained and ready to use or to `save`.

    Args:
        method: its name, such as "nn-uniform", or an instance.
        catalogue: as for `batch`, with the systemic redshifts in `z_true`. Galaxies are ranked by
            its `luminosity` if it has that, and otherwise by the flux of their lines.
        reading: options of `read_spectrum`.
        options: for the estimator, such as the `share` of the galaxies to train on.
    """
    estimator, seed = load_estimator(method, **options), resolve_seed(seed)
    if not isinstance(estimator, TrainableEstimator):
        raise LyakitError(f"The estimator {estimator.name!r} needs no training.")
    reading = Reading.read(reading or {}).model_dump(exclude_none=True, exclude={"z"})
    with open_catalogue(catalogue, reading) as rows:
        sys.stderr.writelines(f"{line}\n" for line in rows.advice)
        z_true = rows.numbers("z_true")
        is_ranked = "luminosity" in map(plain_name, rows.carried)
        luminosity = rows.numbers("luminosity") if is_ranked else None
        known = np.flatnonzero(np.isfinite(z_true)).tolist()
        placed = replace(rows, guesses=np.where(np.isnan(rows.guesses), z_true, rows.guesses))
        finding = _Finding(FitConfig(), estimator)
        label = "Lines" if progress else ""
        results = Results.joined(analyse_rows(finding, placed, known, seed, label=label))
    results.raise_unexpected()
    status, z_true = results.status, z_true[results.index]
    apart = velocity(1 + results.statistic("z"), 1 + z_true)
    for row in np.flatnonzero(abs(apart) > FARTHEST):
        status[row] = f"Its line is {apart[row]:.0f} km/s from z_true."
    for row in (left_out := np.flatnonzero(status != OK))[:1]:
        first = f"{rows.names[results.index[row]]}: {status[row]}"
        print(f"Left out {left_out.size} of {len(known)} galaxies. {first}", file=sys.stderr)
    brightness = results.statistic("flux") if luminosity is None else luminosity[results.index]
    usable = np.flatnonzero(status == OK)
    chosen = np.sort(usable[estimator.choose(brightness[usable], seed)])
    places = [cast(Any, results.outcomes[row].details)() for row in chosen.tolist()]
    alike = groups_of(id(lines) for lines, _ in places)
    groups = [places[same[0]][0][[places[at][1] for at in same]] for same in alike]
    estimator.train(groups, z_true[[chosen[at] for same in alike for at in same]], seed)
    return estimator


class _Finding(Method):
    """The method that only finds lines. Their `details` are their windows and their row in them."""

    at_once = block = 512

    def run(self, galaxies: Galaxies, job: Job) -> Results:
        (lines,) = galaxies
        outcomes = [Outcome(details=partial(tuple, (lines, row))) for row in range(len(lines))]
        return Results(lines.index, outcomes, {}, {"flux": observe(lines).flux.flux, "z": lines.z})
