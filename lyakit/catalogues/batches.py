"""`lyakit.batch`: fit a whole catalogue, resumably."""

import inspect
import sys
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import xarray as xr

from lyakit._support import storage
from lyakit._support.arguments import checks_types
from lyakit._support.cluster import Cluster
from lyakit._support.errors import LyakitError, unknown_name
from lyakit._support.paths import as_path
from lyakit._support.progress import progress_of
from lyakit.catalogues import batch_files, journal
from lyakit.catalogues.blocks import Block
from lyakit.catalogues.catalogue import Catalogue
from lyakit.catalogues.galaxies import for_method
from lyakit.catalogues.identity import identity_of
from lyakit.catalogues.journal import Journal
from lyakit.catalogues.opening import AnyCatalogue, open_catalogue, take_reading
from lyakit.catalogues.packed_windows import packed_windows
from lyakit.catalogues.reading import readable_from
from lyakit.catalogues.records import NO_RESOLUTION, Record, records_of
from lyakit.catalogues.refitting import settings_to_store
from lyakit.catalogues.resuming import Resumption, plot_name, results_folder
from lyakit.catalogues.runner import CRASHED, VACUUM_ASSUMED, Run
from lyakit.inference.config import FitConfig
from lyakit.inference.loading import load_ready
from lyakit.inference.method import Method
from lyakit.inference.one_galaxy import result_of
from lyakit.model.parameters import REDSHIFT, Parameter
from lyakit.model.priors import Prior
from lyakit.registry import split_part
from lyakit.results.exports import as_table
from lyakit.results.galaxies import OK, Results
from lyakit.results.summary import format_failures
from lyakit.spectra.readers.table import plain_name

if TYPE_CHECKING:
    from astropy.table import QTable

SAMPLES = Parameter("samples", 1, 10_000)
MOST_STORED = 200_000_000
"""The most samples of one quantity that a whole batch stores."""
PLOTS_AT_ONCE = 16
SYSTEMIC = "z_sys", "zsys", "z_systemic", "z_neb", "z_spec", "zspec"

Task = tuple[Block, list[str]]
"""A block, with the title of each picture if any are wanted."""


class Drawn(NamedTuple):
    """A fit's own figure; and its panel among the profiles, if it is one of the first rows."""

    image: bytes
    profile: dict[str, Any] | None


Finished = list[tuple[Record, Drawn | None]]
"""Records, each with its pictures if they were wanted."""


@dataclass(frozen=True)
class BatchResult:
    """`failures` has the position, name and status of each row that failed. `reused` rows were
    done by an earlier run. `advice` is what the user should check."""

    folder: Path
    total: int
    reused: int
    failures: list[tuple[int, str, str]]
    flags: dict[str, int]
    seed: int
    advice: list[str]

    def open(self) -> xr.Dataset:
        """The results and their samples, read as they are needed."""
        return batch_files.open_batch(self.folder)

    def to_table(self) -> "QTable":
        """The columns of `results.nc` that have one value a row, with astropy's units."""
        with self.open() as results:
            columns = {name: results[name] for name in batch_files.columns_by_row(results)}
            return as_table(columns, {n: x.attrs for n, x in columns.items()}, {"seed": self.seed})

    def priors(self, row: int) -> dict[str, Prior]:
        """The priors of one row's fit, by parameter. Rows count from 0."""
        return batch_files.read_priors(self.folder, row)

    def __str__(self) -> str:
        earlier = f" ({self.reused} from an earlier run)" if self.reused else ""
        ok = self.total - len(self.failures)
        lines = [
            f"{ok} of {self.total} ok, {len(self.failures)} failed{earlier}; seed {self.seed}."
        ]
        lines += format_failures([(name, status) for _, name, status in self.failures])
        if self.flags:
            lines.append(f"Flags: {', '.join(f'{flag} {n}' for flag, n in self.flags.items())}.")
        others = [name for name in batch_files.OUTPUTS if name != batch_files.TABLE]
        others = [name for name in others if (self.folder / name).exists()]
        wrote = f"Wrote {', '.join([str(self.folder / batch_files.TABLE), *others])}"
        return "\n".join([*lines, *self.advice, wrote])


@checks_types
def batch(
    catalogue: AnyCatalogue | Any,
    output: storage.PathLike,
    *,
    z: float | None = None,
    seed: int | None = None,
    samples: int | None = None,
    plots: bool = False,
    plot_format: str | None = None,
    show: str | Sequence[str] = (),
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    config: FitConfig | None = None,
    **settings: Any,
) -> BatchResult:
    """Fit every spectrum of a catalogue, and write `results.csv` and `results.nc`.

    The same call resumes an interrupted run, and fits again only the rows whose input has changed.

    Args:
        catalogue: a table with the column `file`, as a path, a DataFrame or an astropy Table; a
            list of paths, of spectra or of rows as dictionaries; or many spectra, as netCDF or a
            Dataset. Rows that share a `galaxy` are fitted together, and give one result.
        output: the folder to write.
        z: the guess for spectra that have none of their own.
        seed: with none, that of the run being resumed, or else a fresh one.
        samples: how many to keep of each posterior; by default 1024 of `mcmc`'s, 32 of a network's.
        plots: whether to draw each fit, in `plots/`; all their profiles; and the whole sample.
        plot_format: png, which is the default, pdf or svg.
        show: the quantities, or the catalogue's columns of numbers, that `results.tex` lists and
            that the sample's figure draws against the first. Changing them refits nothing.
        overwrite: whether to discard finished results of other options or other spectra.
        workers, scheduler: how many local processes, or the address of a Dask scheduler.
        config, settings: as for `fit`, but the `method` may also be a redshift estimator, or
            "measure" with its options; and the options of `read_spectrum`.
    """
    listed = show.split(",") if isinstance(show, str) else show
    chosen = list(dict.fromkeys(filter(None, (str(name).strip() for name in listed))))
    reading = take_reading(settings)
    reading |= {"lsf": as_path(reading["lsf"]).absolute()} if "lsf" in reading else {}
    method = load_ready(config := FitConfig.of(config, **settings))
    _check_own({"samples": samples, "plots": plots or None, "workers": workers, **reading}, method)
    if plots and not method.can_be_drawn:
        raise LyakitError(f"{method.name} fits no model, so there is nothing to plot.")
    if plot_format and not plots:
        raise LyakitError("A plot format has no effect unless you ask for plots: add --plots.")
    if plot_format not in (None, *batch_files.PLOT_FORMATS):
        raise unknown_name("plot format", str(plot_format), batch_files.PLOT_FORMATS)
    plot = (plot_format or "png") if plots else ""
    z = None if z is None else REDSHIFT.one(z)
    samples = None if samples is None else SAMPLES.whole(samples)
    cluster = Cluster(workers, scheduler)
    identity: dict[str, Any] = {"samples": samples, "z": z, "seed": seed, **identity_of(method)}
    identity |= {name: repr(value) for name, value in reading.items()}
    identity["lyakit"] = storage.versions()["lyakit"]
    to_refit = settings_to_store(method)

    with open_catalogue(catalogue, reading, z, [config]) as rows:
        galaxies = for_method(readable_from(as_path(output), rows), method)
        kept = _samples_to_keep(samples, method.usual_samples, len(galaxies))
        with (
            results_folder(output, overwrite, [rows.files(), reading, config]) as folder,
            journal.open_journal(folder / journal.FILE) as log,
        ):
            resumed = Resumption(log, galaxies, folder, identity, plot, overwrite)
            storage.remove_partial(folder, folder / "plots")
            run = Run(config, resumed.seed, kept)
            blocks = _fit_blocks(run, galaxies, resumed.pending, plot, cluster)
            finished = (
                row for block in blocks for row in _store(block, galaxies, resumed, log, folder)
            )
            try:
                deque(progress_of(finished, len(resumed.pending), "Fitting", progress), maxlen=0)
            except KeyboardInterrupt:
                done = f"{len(log.done())} of {len(galaxies)}"
                print(f"Stopped with {done} done. The same command resumes.", file=sys.stderr)
                raise
            resumed.check_nothing_is_lost()
            about = log.setting("run") | {"versions": storage.versions(), "settings": to_refit}
            batch_files.write_results(log, galaxies, folder, about)
            batch_files.write_profiles(log, galaxies.names, folder, plot)
            batch_files.write_for_papers(folder, galaxies, plot, chosen)
            return _summary(log, galaxies, folder, len(galaxies) - len(resumed.pending), run.seed)


def _samples_to_keep(given: int | None, usual: int, count: int) -> int:
    """How many samples to store for each of `count` rows."""
    most = max(MOST_STORED // count, 1)
    if given and given > most:
        raise LyakitError(
            f"A batch stores at most {MOST_STORED:,} samples of each quantity, which is {most:,} "
            f"for each of these {count:,} rows. Give fewer --samples, or split the catalogue."
        )
    return given or min(usual, most)


def _check_own(arguments: Mapping[str, Any], method: Method) -> None:
    """Refuse any of the batch's `arguments` that may have been meant for the method."""
    stated = split_part(method.config.method)[1] | method.config.options
    is_made_here = split_part(method.config.method)[0] is not method.part
    options = inspect.signature(type(method.part)).parameters if is_made_here else {}
    for name in (name for name, value in arguments.items() if value is not None):
        if name in options and name not in stated:
            raise LyakitError(
                f"Both batch and {method.name} have an option {name}. Give that of {method.name} "
                f"as options={{{name!r}: ...}}, or with --option; the other is then the batch's."
            )


def _fit_blocks(
    run: Run, galaxies: Catalogue, rows: list[int], plot_format: str, cluster: Cluster
) -> Iterator[Finished]:
    work, size = partial(_fit_block, run, plot_format), run.block_size(len(galaxies))

    def tasks(rows: list[int], size: int) -> Iterator[Task]:
        for block in galaxies.blocks(rows, size):
            titles = [galaxies.names[row] for row in block.index.tolist()] if plot_format else []
            yield block, titles

    def crashed(task: Task) -> Finished:
        """Only one row need have killed the worker, so each row of the block is tried alone."""
        if len(rows := task[0].index.tolist()) == 1:
            failed = Results.failed({rows[0]: LyakitError(CRASHED)})
            return [(record, None) for record in records_of(failed, [""])]
        return [row for _, (row,) in cluster.as_completed(work, tasks(rows, 1), crashed)]

    size = min(size, PLOTS_AT_ONCE) if plot_format else size
    with closing(cluster.as_completed(work, tasks(rows, size), crashed)) as done:
        yield from (finished for _, finished in done)


def _fit_block(run: Run, plot_format: str, task: Task) -> Finished:
    block, titles = task
    checksums, results = block.checksums(), run.analyse(block)
    records = records_of(results, checksums, packed_windows(results.outcomes))
    finished: Finished = [(record, None) for record in records]
    for row, title in enumerate(titles):
        if (record := finished[row][0]).status != OK:
            continue
        from lyakit.plots.figures import rendered
        from lyakit.plots.profiles import profile_of

        try:
            result = result_of(run.method, results, run.seed, row=row)
            image = rendered(result.plot(title=title), plot_format)
            profile = profile_of(result) if record.position < batch_files.MOST_PROFILES else None
            plot = plot_name(record.position, title, plot_format)
            finished[row] = record._replace(plot=plot), Drawn(image, profile)
        except Exception as error:
            (failed,) = records_of(Results.failed({record.position: error}), [record.checksum])
            finished[row] = failed, None
    return finished


def _store(
    finished: Finished, galaxies: Catalogue, resumed: Resumption, log: Journal, folder: Path
) -> Finished:
    """Write the records to the journal and their pictures to the folder, and return them."""
    for record, drawn in finished:
        if record.plot and drawn:
            with storage.replacing(storage.make_folder(folder / "plots") / record.plot) as path:
                path.write_bytes(drawn.image)
            if drawn.profile:
                log.note(f"profile {record.position}", drawn.profile)
    records = [r for r, _ in finished if resumed.may_store(r, galaxies.names[r.position])]
    log.add(sorted(records, key=lambda record: record.position))
    resumed.remove_outdated_plots(records)
    return finished


def _summary(
    log: Journal, galaxies: Catalogue, folder: Path, reused: int, seed: int
) -> BatchResult:
    failures, flags, hints = [], Counter[str](), Counter[str]()
    for index, status, raised, hint in log.outcomes():
        flags.update(raised.split())
        hints[hint] += 1
        if status != OK:
            failures.append((index, galaxies.names[index], status))
    advice = list(galaxies.advice)
    if hints[VACUUM_ASSUMED]:
        advice.append(
            f"{hints[VACUUM_ASSUMED]} spectra were taken to be in vacuum. Air (--frame air, or a "
            "column frame) would add 83 km/s."
        )
    unused = [heading for heading in galaxies.carried if plain_name(heading) in SYSTEMIC]
    if unused and "z_prior" not in galaxies.cells:
        advice.append(
            f"The column {unused[0]!r} was not used. If it is a known systemic redshift, head it "
            "z_prior, and its error z_prior_error."
        )
    if hints[NO_RESOLUTION]:
        for name, what in (("resolution", "resolving power"), ("fwhm", "line-spread FWHM")):
            if heading := galaxies.lookalike(name):
                advice.append(f"If the column {heading!r} is the {what}, head it {name}.")
    return BatchResult(
        folder, len(galaxies), reused, failures, dict(flags.most_common()), seed, advice
    )
