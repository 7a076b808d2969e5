"""What `compare`, `benchmark` and `diagnose` share: several methods, each on the same spectra."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from lyakit._support import storage
from lyakit._support.arrays import groups_of
from lyakit._support.cluster import Cluster
from lyakit._support.config import Config
from lyakit._support.errors import LyakitError
from lyakit._support.folders import OutputFolder, differences, refusal
from lyakit._support.progress import progress_of
from lyakit.catalogues.blocks import Block
from lyakit.catalogues.catalogue import Catalogue
from lyakit.catalogues.identity import identity_of, run_of
from lyakit.catalogues.journal import Journal, open_journal
from lyakit.catalogues.records import Record, records_of, results_of
from lyakit.catalogues.runner import Run
from lyakit.inference.loading import load_ready
from lyakit.results.columns import PERCENTILES
from lyakit.results.galaxies import Results
from lyakit.results.quantity import thinned
from lyakit.studies import scores
from lyakit.studies.methods import Entrant
from lyakit.studies.mocks import MockCatalogue

SAMPLES = 256
"""So many samples are kept of each posterior, for the truth's rank and for correlations."""
UNFINISHED = "unfinished.sqlite"


class Study(Config):
    title: str = ""
    seed: int = Field(1, ge=0)
    methods: list[Entrant] = Field(min_length=1)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        for method in self.methods:
            if self.labels.count(method.title) > 1:
                raise ValueError(f"two methods are called {method.title!r}. Give each a label")
            try:
                load_ready(method)
            except LyakitError as error:
                raise ValueError(f"method {method.title}: {error}") from None
        return self

    @property
    def labels(self) -> list[str]:
        return [method.title for method in self.methods]

    def on_mocks(self) -> Self:
        return self.model_copy(update={"methods": [method.on_mocks() for method in self.methods]})

    def answers(
        self,
        catalogues: Sequence[Catalogue | MockCatalogue],
        cluster: Cluster,
        progress: bool,
        journal: Journal,
        with_samples: bool = False,
    ) -> Iterator[xr.Dataset]:
        """For each of some catalogues of one length: on `fitter`, `spectrum` and `parameter`.

        What is in the `journal` already is not done again.
        """
        runs = [Run(method, self.seed, SAMPLES) for method in self.methods]
        coords, count = scores.parameters_of([run.method for run in runs]), len(catalogues[0])
        # The journal holds each method's answers on each catalogue in turn.
        starts = count * np.arange(len(catalogues) * len(runs)).reshape(len(catalogues), -1)
        limits = [min(method.limit or count, count) for method in self.methods]
        shapes = [(limit, run.block_size(limit)) for run, limit in zip(runs, limits, strict=True)]
        done, truth = journal.done(), catalogues[0].truths()
        pending = []
        for catalogue, firsts in zip(catalogues, starts.tolist(), strict=True):
            # Methods that take the same blocks share the reading or the making of them.
            for methods in groups_of(shapes):
                limit, size = shapes[methods[0]]
                rows = [row for row in range(limit) if firsts[methods[0]] + row not in done]
                pending.append((catalogue, rows, size, {firsts[at]: runs[at] for at in methods}))
        tasks = (
            _Task(by_start, _with_truth(block, truth))
            for catalogue, rows, size, by_start in pending
            for block in catalogue.blocks(rows, size)
        )

        def finished() -> Iterator[Record]:
            work = partial(_attempt, coords["parameter"], with_samples)
            for _, records in cluster.as_completed(work, tasks):
                journal.add(records)
                yield from records

        total = sum(len(rows) * len(by_start) for _, rows, _, by_start in pending)
        for _ in progress_of(finished(), total, "Fits", progress):
            pass
        for firsts in starts.tolist():
            results = [results_of(journal.read(slice(start, start + count))) for start in firsts]
            answers = _as_dataset(results, coords["parameter"], count, with_samples)
            yield scores.with_errors(answers.assign_coords(coords))

    def run(self, catalogue: Catalogue | None = None) -> dict[str, Any]:
        """All that decides its results, with the `catalogue` of any real spectra."""
        settings = {name: value for name, value in self if name != "catalogue"}
        weights = [identity_of(load_ready(method))["weights"] for method in self.methods]
        return run_of(settings | {"networks": weights}, catalogue)

    def labelled(self, dataset: xr.Dataset, kind: str, run: Mapping[str, Any]) -> xr.Dataset:
        about = {"study": self.model_dump(), "versions": storage.versions(), "run": run}
        return dataset.assign_attrs(storage.header(kind, about), title=self.title or kind.title())


@contextmanager
def study_journal(folder: OutputFolder | None, run: Mapping[str, Any]) -> Iterator[Journal]:
    """The journal of the study whose settings are `run`. It lies in the folder until the study has
    ended well, or in memory if there is no folder."""
    with open_journal(folder.path / UNFINISHED if folder else None) as journal:
        if (earlier := journal.setting("run") or {}) != run:
            if folder and journal.done() and not folder.overwrite:
                raise refusal(folder.path, differences(earlier, run))
            journal.start(dict(run))
        yield journal
    if folder:
        (folder.path / UNFINISHED).unlink()


class _Task(NamedTuple):
    """`runs` are keyed by where their answers start in the journal. `block` is a `Block`, or a
    function that makes it."""

    runs: dict[int, Run]
    block: Any


def _with_truth(block: Any, truth: Mapping[str, Any]) -> Any:
    if not truth:
        return block
    return replace(block, truth={name: column[block.index] for name, column in truth.items()})


def _attempt(names: list[str], with_samples: bool, task: _Task) -> list[Record]:
    """The answers for the parameters of these `names`, with truths and ranks as statistics."""
    block: Block = task.block() if callable(task.block) else task.block
    records: list[Record] = []
    for start, run in task.runs.items():
        results = run.analyse(block)
        statistics = results.statistics | {
            "seconds": np.array([x.seconds for x in results.outcomes])
        }
        quantities = {}
        for name in names:
            quantity = results.quantity(name)
            truth = block.truth.get(name, np.full(len(block), np.nan))
            has_rank = (np.ptp(quantity.samples, axis=1) > 0) & ~np.isnan(truth)
            rank = np.where(has_rank, (quantity.samples < truth[:, None]).mean(axis=1), np.nan)
            statistics |= {f"truth {name}": truth, f"rank {name}": rank}
            quantities[name] = quantity.thinned(SAMPLES if with_samples else 1)
        answers = Results(start + results.index, results.outcomes, quantities, statistics)
        records += records_of(answers, [""] * len(block))
    return records


def _as_dataset(
    results: list[Results], names: list[str], count: int, with_samples: bool
) -> xr.Dataset:
    """Each method's `results`, which may stop short of all `count` spectra."""

    def stacked(parts: Sequence[Any], blank: Any = np.nan) -> Any:
        whole = np.full((len(parts), count, *parts[0].shape[1:]), blank, parts[0].dtype)
        for row, part in zip(whole, parts, strict=True):
            row[: len(part)] = part
        return whole

    def by_parameter(take: Any) -> Any:
        return stacked([np.stack([take(part, name) for name in names], axis=1) for part in results])

    arrays = {
        "status": stacked([result.status for result in results], scores.NOT_RUN),
        "flags": stacked([result.flags for result in results], ""),
    }
    for key in ("seconds", *scores.STATISTICS):
        arrays[key] = stacked([result.statistic(key) for result in results])
    for key in (f"p{percentile}" for percentile in PERCENTILES):
        arrays[key] = by_parameter(lambda part, name, key=key: getattr(part.quantity(name).at, key))
    arrays["rank"] = by_parameter(lambda result, name: result.statistics[f"rank {name}"])
    if with_samples:
        arrays["samples"] = by_parameter(
            lambda result, name: thinned(result.quantity(name).samples.astype(float), SAMPLES)
        )
    truth = np.fmax.reduce(by_parameter(lambda result, name: result.statistics[f"truth {name}"]))
    dims = "fitter", "spectrum", "parameter", "sample"
    answers = xr.Dataset({name: (dims[: array.ndim], array) for name, array in arrays.items()})
    return answers.assign(truth=(dims[1:3], truth))
