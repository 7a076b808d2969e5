"""`lyakit.benchmark`: methods over a grid of spectral quality (zELDA paper, §3.2 and §4.2)."""

from itertools import product
from typing import Self

import numpy as np
import xarray as xr
from pydantic import model_validator

from lyakit._support import storage
from lyakit._support.cluster import Cluster
from lyakit._support.config import Config, Source
from lyakit._support.errors import LyakitError
from lyakit.model.quality import Numbers, Quality, Span
from lyakit.reports.folders import study_folder
from lyakit.studies import scores
from lyakit.studies.mocks import Galaxies, MockCatalogue
from lyakit.studies.trials import Study, study_journal

MOST_FITS = 10**7
UNITS = {"fwhm": "Angstrom", "pixel": "Angstrom"}


class GridGalaxies(Galaxies):
    z: Span = (0.001, 4.0)
    igm: bool = False


class Grid(Config):
    """`fwhm` and `pixel` are observed Å; `snr` is that of the brightest pixel."""

    fwhm: Numbers | None = None
    resolution: Numbers | None = None
    pixel: Numbers
    snr: Numbers

    @model_validator(mode="after")
    def _one_width(self) -> Self:
        if (self.fwhm is None) == (self.resolution is None):
            raise ValueError("give either fwhm or resolution")
        return self


class Benchmark(Study):
    mocks: GridGalaxies = GridGalaxies()
    grid: Grid


def benchmark(
    study: Source,
    output: storage.PathLike | None = None,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run every method of a study on the same seeded mocks, at each quality of a grid.

    Args:
        study: a TOML file, or a dictionary of the same content.
        output: a folder for `benchmark.nc`, `benchmark.csv` and `report.html`.
        overwrite: whether these may replace those of another study, or files of your own.
        workers, scheduler: how many local processes, or the address of a Dask scheduler.

    Returns:
        The `scatter`, `bias`, `coverage`, `median_seconds` and so on, on `fitter`, the grid's three
        dimensions and `parameter`; and each mock's `error` and `rank`.
    """
    plan, cluster = Benchmark.read(study).on_mocks(), Cluster(workers, scheduler)
    mocks, axes = plan.mocks, plan.grid.model_dump(exclude_none=True)
    cells = [dict(zip(axes, point, strict=True)) for point in product(*axes.values())]
    qualities = [Quality.read({"z": mocks.z, "igm": mocks.igm, **cell}) for cell in cells]
    if len(cells) * mocks.count * len(plan.methods) > MOST_FITS:
        raise LyakitError(f"The study asks for more than {MOST_FITS:,} fits. Split it.")
    mocks.priors()
    catalogues = [MockCatalogue(mocks, quality, plan.seed) for quality in qualities]
    run = plan.run()
    with (
        study_folder(output, "benchmark", run, overwrite, [study, plan]) as folder,
        study_journal(folder, run) as journal,
    ):
        scored = [
            scores.accuracy(answers).assign(answers[["error", "rank"]].astype(np.float32))
            for answers in plan.answers(catalogues, cluster, progress, journal)
        ]
        found = plan.labelled(_on_the_grid(scored, axes, plan.labels), "benchmark", run)
        if folder:
            from lyakit.reports.benchmark import write_benchmark

            write_benchmark(found, folder.path)
    return found


def _on_the_grid(
    scored: list[xr.Dataset], axes: dict[str, list[float]], labels: list[str]
) -> xr.Dataset:
    """The scores of each cell, as one dataset with a dimension for each of the grid's `axes`."""
    shape = tuple(map(len, axes.values()))
    found = scored[0].drop_vars(list(scored[0])).assign_coords(fitter=labels)
    for name, array in scored[0].items():
        stacked = np.reshape([cell[name] for cell in scored], shape + array.shape)
        found[name] = (*axes, *array.dims), stacked
    coords = {n: (n, steps, {"units": UNITS.get(n, "1")}) for n, steps in axes.items()}
    return found.assign_coords(coords).transpose("fitter", *axes, ...)
