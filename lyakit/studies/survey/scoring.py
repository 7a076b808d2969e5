"""Train the estimators on a share of a population, and find their errors on the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values
from lyakit._support.cluster import Cluster
from lyakit._support.errors import LyakitError
from lyakit._support.progress import progress_of
from lyakit.catalogues.runner import Run
from lyakit.finding.windows import without_surroundings
from lyakit.inference.loading import load_method, must_learn
from lyakit.interfaces.estimator import TrainableEstimator
from lyakit.registry import load_estimator, split_part
from lyakit.studies.diagnosis import KnowsImportance
from lyakit.studies.methods import Entrant
from lyakit.studies.survey.observing import Spectrograph
from lyakit.studies.survey.plan import Survey

CHUNK = 2048
TEST_GALAXIES = 4 * CHUNK
FOLLOW_UP = 10**6
"""Numbers the chunks of a training sample apart from the survey's."""


@dataclass(frozen=True)
class Scorer:
    plan: Survey
    columns: Values
    spectrograph: Spectrograph
    progress: bool

    @property
    def count(self) -> int:
        return len(self.columns["luminosity"])

    @cached_property
    def _learners(self) -> list[int]:
        methods = map(load_method, self.plan.estimators)
        return [at for at, method in enumerate(methods) if must_learn(method)]

    def errors(self, count: int, cluster: Cluster) -> tuple[Array, Array, xr.Dataset]:
        """For the first `count` galaxies, (estimators, count): rest Å, and whether it is unseen.
        Also the importance of each wavelength, on `estimator`, for those that know it."""
        methods = list(self.plan.estimators)
        unseen = np.ones((len(methods), self.count), bool)
        for index in progress_of(self._learners, len(self._learners), "Training", self.progress):
            options = split_part(methods[index].method)[1] | methods[index].options
            share = options.get("share", self.plan.training_share)
            methods[index], chosen = self._train(methods[index], share, self.plan.seed)
            unseen[index, chosen] = False
        runs = [Run(method, self.plan.seed, 1) for method in methods]
        work = cluster.map(
            partial(_errors, self.spectrograph, runs), self._chunks(np.arange(count))
        )
        label = f"Redshifts ({self.spectrograph.quality})"
        errors = list(progress_of(work, -(-count // CHUNK), label, self.progress))
        return np.concatenate(errors, axis=1), unseen[:, :count], self._importances(methods)

    def learning_curves(self) -> xr.DataArray:
        """The scatter on unseen galaxies, on `estimator`, the training's `size` and `repeat`."""
        estimators, learning = self.plan.estimators, self.plan.learning
        test = np.arange(min(TEST_GALAXIES, self.count))
        observed = [self.spectrograph.observe(values, n) for n, values in self._chunks(test)]
        scatter = np.full((len(estimators), len(learning.sizes), learning.repeats), np.nan)
        runs = [place for place in np.ndindex(scatter.shape) if place[0] in self._learners]
        for index, size, repeat in progress_of(runs, len(runs), "Learning curves", self.progress):
            share, seed = learning.sizes[size] / self.count, self.plan.seed + 1 + repeat
            trained, chosen = self._train(estimators[index], share, seed)
            errors = np.concatenate([chunk.errors(load_method(trained)) for chunk in observed])
            scatter[index, size, repeat] = np.nanstd(errors[~np.isin(test, chosen)])
        return xr.DataArray(scatter, {"size": learning.sizes}, ("estimator", "size", "repeat"))

    def _importances(self, trained: list[Entrant]) -> xr.Dataset:
        parts = {i: trained[i].method for i in self._learners}
        found = {i: x.importance() for i, x in parts.items() if isinstance(x, KnowsImportance)}
        if not found:
            return xr.Dataset()
        each = [weights.isel(parameter=0, drop=True) for weights in found.values()]
        joined = xr.concat(each, "estimator", join="outer").assign_coords(estimator=list(found))
        joined = joined.reindex(estimator=range(len(trained))).drop_vars("estimator")
        return joined.rename(stack="training_stack", percentile="training_percentile")

    def _train(self, estimator: Entrant, share: float, seed: int) -> tuple[Entrant, Array]:
        """The trained estimator, and the galaxies that it has seen."""
        options = estimator.options | {"share": share}
        part = cast(TrainableEstimator, load_estimator(estimator.method, **options))
        chosen = part.choose(self.columns["luminosity"], seed)
        if self.count - chosen.size < 10:
            raise LyakitError(
                f"{estimator.title} would train on nearly every galaxy, leaving no test."
            )
        lines, z = [], [np.empty(0)]
        for number, values in self._chunks(chosen):
            observed = self.spectrograph.observe(values, FOLLOW_UP + number)
            # The far pixels hold no continuum here, and would be most of the sample's memory.
            lines += [without_surroundings(group) for group in observed.lines]
            z += [observed.z[group.index] for group in observed.lines]
        part.train(lines, np.concatenate(z), seed)
        return Entrant(method=part), chosen

    def _chunks(self, rows: Array) -> Iterator[tuple[int, Values]]:
        for number, start in enumerate(range(0, rows.size, CHUNK)):
            yield number, {name: x[rows[start : start + CHUNK]] for name, x in self.columns.items()}


def _errors(spectrograph: Spectrograph, runs: list[Run], chunk: tuple[int, Values]) -> Array:
    observed = spectrograph.observe(chunk[1], chunk[0])
    return np.array([observed.errors(run.method) for run in runs])
