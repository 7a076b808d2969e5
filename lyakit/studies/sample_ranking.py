"""Every model's evidence for each galaxy of a catalogue, and the model that the sample prefers."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lyakit._support import storage
from lyakit._support.arrays import Array
from lyakit._support.cluster import Cluster
from lyakit._support.errors import LyakitError
from lyakit._support.progress import progress_of
from lyakit._support.spreadsheet import write_csv
from lyakit.catalogues.blocks import Block
from lyakit.catalogues.catalogue import Catalogue
from lyakit.catalogues.runner import CRASHED, Run, jobs_in
from lyakit.inference.method import Method
from lyakit.inference.pipeline import analyse_alike
from lyakit.inference.reporting import EVIDENCE
from lyakit.remarks import flags_of
from lyakit.results.exports import as_table
from lyakit.results.galaxies import OK, Results, status_of
from lyakit.results.summary import format_failures, format_rows

if TYPE_CHECKING:
    from astropy.table import QTable

DOUBTS = "poor_fit", "unconverged"
"""The flags that a ranking shows for each model."""
RESAMPLES = 2000
KEPT = 32
"""So few samples are kept of each posterior, since a ranking needs only the evidence."""
FEWEST_GALAXIES = 2


@dataclass(frozen=True, repr=False, eq=False)
class SampleRanking:
    """The evidences of k `models` for n galaxies.

    Attributes:
        models: their names, from the highest summed evidence down.
        names, status: (n,) each galaxy's name; and "ok", or why it failed.
        log_evidence, log_evidence_error: (n, k), with NaN for a galaxy that failed in any model.
        flags: for `poor_fit` and for `unconverged`, (n, k): which of the fits have it.
        left_out: installed geometries that could not be used, each with the reason.
        advice: what the user should be told of how the catalogue was read.
    """

    models: list[str]
    names: Array
    status: Array
    log_evidence: Array
    log_evidence_error: Array
    flags: dict[str, Array]
    seed: int
    left_out: dict[str, str]
    advice: list[str]

    @property
    def best(self) -> str:
        """The name of the model with the highest summed evidence."""
        return self.models[0]

    def to_dict(self) -> dict[str, Any]:
        """For each model, `log_evidence` is the sum over the galaxies, less the best model's. Its
        error is its scatter when the galaxies are resampled, and `wins` is the share of those
        resamples that it comes first in. `suits_best` is the share of the galaxies."""
        is_ok = self.status == OK
        apart = self.log_evidence[is_ok] - self.log_evidence[is_ok, :1]
        rng, count = np.random.default_rng(self.seed), len(apart)
        sums = np.array([apart[rng.integers(count, size=count)].sum(0) for _ in range(RESAMPLES)])
        columns = {
            "log_evidence": apart.sum(axis=0),
            "log_evidence_error": sums.std(axis=0),
            "wins": _share_of_highest(sums),
            "suits_best": _share_of_highest(apart),
            **{flag: fits[is_ok].sum(axis=0) for flag, fits in self.flags.items()},
        }
        return {
            "models": [
                {"model": model} | {key: column[at].item() for key, column in columns.items()}
                for at, model in enumerate(self.models)
            ],
            "galaxies": count,
            "failures": [
                {"row": row, "name": self.names[row], "status": self.status[row]}
                for row in np.flatnonzero(~is_ok).tolist()
            ],
            "seed": self.seed,
            "left_out": self.left_out,
            "notes": [*self.advice, *(f"Left out {n}: {why}" for n, why in self.left_out.items())],
        }

    def to_table(self) -> "QTable":
        """A row for each galaxy, with the model that suits it best and each model's evidence."""
        return as_table(self._columns(), {}, {"seed": self.seed})

    def save(self, path: storage.PathLike, overwrite: bool = False) -> None:
        """Write that table as CSV."""
        columns = self._columns()
        write_csv(
            storage.check_output(path, "ranking", overwrite), [*columns], [[*columns.values()]]
        )

    def _columns(self) -> dict[str, Array]:
        best = np.array(self.models)[self.log_evidence.argmax(axis=1)]
        columns = {"name": self.names, "status": self.status}
        columns["best_model"] = np.where(self.status == OK, best, "")
        for at, model in enumerate(self.models):
            for name in EVIDENCE:
                columns[f"{model.replace(' ', '_')}_{name}"] = getattr(self, name)[:, at]
        return columns

    def __repr__(self) -> str:
        summary = self.to_dict()
        rows = [("", "ln evidence", "wins", "suits best", "")]
        for m in summary["models"]:
            evidence = f"{m['log_evidence']:.1f} ± {m['log_evidence_error']:.1f}"
            shares = f"{m['wins']:.1%}", f"{m['suits_best']:.0%}"
            doubts = ", ".join(f"{flag} {m[flag]}" for flag in DOUBTS if m[flag])
            rows.append((m["model"], evidence, *shares, doubts))
        failed = [(row["name"], row["status"]) for row in summary["failures"]]
        lines = [
            *format_rows(rows, "<>>><"),
            "",
            "Evidences are summed over the galaxies, less the best model's. The errors, and how",
            "often each model wins, come from resampling the galaxies.",
            f"{summary['galaxies']} of {len(self.names)} ok, {len(failed)} failed and left out of "
            f"every model; seed {self.seed}.",
            *format_failures(failed),
        ]
        return "\n".join(lines + summary["notes"])


def rank_sample(
    methods: Mapping[str, Method],
    galaxies: Catalogue,
    seed: int,
    left_out: dict[str, str],
    cluster: Cluster,
    progress: bool,
) -> SampleRanking:
    """`methods` fit each model, by its name. A galaxy has the seed that a batch would give it."""
    count = len(galaxies)
    runs = {name: Run(method.config, seed, KEPT) for name, method in methods.items()}
    blocks = galaxies.blocks(range(count), next(iter(runs.values())).block_size(count))
    status, found = np.full(count, OK, object), np.full((count, len(runs), 4), np.nan)
    with closing(cluster.as_completed(partial(_rank_block, runs), blocks, _crashed)) as done:
        finished = (entry for _, block in done for entry in block.items())
        for row, outcome in progress_of(finished, count, "Fitting models", progress):
            if isinstance(outcome, str):
                status[row] = outcome
            else:
                found[row] = outcome
    if (usable := int((status == OK).sum())) < FEWEST_GALAXIES:
        why = "".join(f" The first that failed: {reason}" for reason in status[status != OK][:1])
        raise LyakitError(
            f"A sample needs at least {FEWEST_GALAXIES} galaxies, but of the catalogue's {count}, "
            f"{usable} can be used.{why}"
        )
    order = np.argsort(-np.nansum(found[..., 0], axis=0), kind="stable")
    columns = dict(zip((*EVIDENCE, *DOUBTS), np.moveaxis(found[:, order], 2, 0), strict=True))
    return SampleRanking(
        models=np.array(list(runs))[order].tolist(),
        names=np.array(galaxies.names, object),
        status=status,
        log_evidence=columns["log_evidence"],
        log_evidence_error=columns["log_evidence_error"],
        flags={flag: columns[flag] == 1 for flag in DOUBTS},
        seed=seed,
        left_out=left_out,
        advice=galaxies.advice,
    )


def check_evidence(method: Method, results: Results) -> None:
    if len(results.failures) < len(results) and not results.statistics.keys() >= {*EVIDENCE}:
        raise LyakitError(f"The fitter {method.name!r} does not give the evidence.")


def _rank_block(runs: Mapping[str, Run], block: Block) -> dict[int, str | Array]:
    """By position in the catalogue: each model's EVIDENCE and DOUBTS, (k, 4); or why it failed."""
    methods, seed = [run.method for run in runs.values()], next(iter(runs.values())).seed
    found, unread = dict[int, str | Array](), dict[int, Exception]()
    for rows, members, job in jobs_in(block, methods[0], seed, KEPT, unread):
        fits = []
        for results in analyse_alike(methods, members, replace(job, checks_redshifts=False)):
            check_evidence(methods[0], results)
            fits.append(results.without_details())
        found |= {row: _of_galaxy(list(runs), fits, at) for at, row in enumerate(rows.tolist())}
    found |= {row: status_of(error) for row, error in unread.items()}
    return {int(block.index[row]): entry for row, entry in found.items()}


def _of_galaxy(models: Sequence[str], fits: Sequence[Results], row: int) -> str | Array:
    numbers: list[list[float]] = []
    for model, results in zip(models, fits, strict=True):
        if (outcome := results.outcomes[row]).failure:
            return f"With {model}: {outcome.status}" if numbers else outcome.status
        evidence = [results.statistics[name][row] for name in EVIDENCE]
        if not np.isfinite(evidence[0]):
            return f"With {model}: The fitter gave no finite evidence."
        numbers.append([*evidence, *(flag in flags_of(outcome.remarks) for flag in DOUBTS)])
    return np.array(numbers, float)


def _crashed(block: Block) -> dict[int, str | Array]:
    return dict.fromkeys(block.index.tolist(), CRASHED)


def _share_of_highest(values: Array) -> Array:
    """For each column of (n, k), the share of the rows in which it is the highest."""
    return np.bincount(values.argmax(axis=1), minlength=values.shape[1]) / len(values)
