"""The commands that work on many spectra: `batch`, `compare`, `benchmark` and `survey`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import lyakit
from lyakit.cli import options
from lyakit.cli.fitting_options import FitOptions
from lyakit.cli.reading import ReadOptions

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class StudyOptions:
    """The arguments that `compare`, `benchmark` and `survey` all take."""

    study: Annotated[Path, Argument(metavar="STUDY.toml")]
    output: options.Folder
    overwrite: options.Overwrite = False
    workers: options.Workers = None
    scheduler: options.Scheduler = None


@options.with_groups
def batch(
    catalogue: Annotated[
        Path, Argument(help="CSV, ECSV or FITS with a column `file`; or netCDF of many spectra.")
    ],
    output: options.Folder,
    method: Annotated[str, Option(help="A fitter, a redshift estimator, or measure.")] = "mcmc",
    z: Annotated[
        float | None, Option(*options.Z_FLAGS, help="For rows that have no guess.")
    ] = None,
    seed: options.Seed = None,
    plots: Annotated[
        bool, Option("--plots", "--plot", help="Draw each fit, all the profiles, and the sample.")
    ] = False,
    plot_format: Annotated[str | None, Option(help="png, pdf or svg.  [default: png]")] = None,
    show: Annotated[
        str | None,
        Option(
            metavar="NAME,NAME",
            help="The quantities of results.tex and sample.png, such as z_sys,ew,v_exp.",
        ),
    ] = None,
    samples: Annotated[
        int | None, Option(help="Kept of each posterior.  [default: 1024; 32 of a network's]")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Discard results of other options or other spectra.")
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    *,
    fitting: FitOptions,
    reading: ReadOptions,
) -> None:
    """Fit a whole catalogue. After a kill, the same command resumes.

    The exit status is 1 if any spectrum failed.
    """
    result = lyakit.batch(
        catalogue,
        output,
        config=fitting.config(method, reading),
        z=z,
        seed=seed,
        samples=samples,
        plots=plots,
        plot_format=plot_format,
        show=show or (),
        overwrite=overwrite,
        workers=workers,
        scheduler=scheduler,
        **reading.read_options(),
    )
    print(result)
    if result.failures:
        raise Exit(1)


@options.with_groups
def compare(given: StudyOptions) -> None:
    """Compare fitters, estimators and geometries on the same spectra."""
    _print_scores(lyakit.compare(**vars(given)), given.output)


@options.with_groups
def benchmark(given: StudyOptions) -> None:
    """Score methods on mocks, over a grid of resolution, pixel size and signal-to-noise."""
    _print_scores(lyakit.benchmark(**vars(given)), given.output)


@options.with_groups
def survey(given: StudyOptions) -> None:
    """See what each redshift estimator does to a survey's clustering."""
    from lyakit.reports.survey_summary import format_survey

    found, output = lyakit.run_survey(**vars(given)), given.output
    print(f"{format_survey(found)}\n\nWrote {output / 'summary.json'}, survey.nc and the figures")


def _print_scores(found: "xr.Dataset", folder: Path) -> None:
    from lyakit.studies.scores import format_scores

    print(f"{format_scores(found)}\n\nWrote {folder / 'report.html'}")
