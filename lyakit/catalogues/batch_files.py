"""A finished batch as a table and as netCDF, each written a slice at a time."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit._support.arguments import checks_types
from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError, unknown_name
from lyakit._support.netcdf_locks import NETCDF_LOCK, open_netcdf
from lyakit._support.paths import as_path
from lyakit._support.spreadsheet import write_csv
from lyakit.catalogues.catalogue import Catalogue
from lyakit.catalogues.journal import Journal
from lyakit.catalogues.records import constrained_in, results_of
from lyakit.catalogues.runner import SAMPLES_AT_ONCE
from lyakit.model.priors import Prior, rebuild_prior
from lyakit.reports import batch as report
from lyakit.results import migrations
from lyakit.results.columns import PERCENTILES, STATISTICS, columns_of, in_order
from lyakit.results.quantity import thinned
from lyakit.spectra.readers.table import heading_for, plain_name

TABLE, SAMPLES, LATEX = "results.csv", "results.nc", "results.tex"
PLOT_FORMATS = ("png", "pdf", "svg")
FIGURES = [f"{name}.{kind}" for name in ("sample", "profiles") for kind in PLOT_FORMATS]
OUTPUTS = SAMPLES, TABLE, LATEX, *FIGURES
MOST_PROFILES = 200
"""The figure of the profiles shows so many of the first rows."""
ROWS_AT_ONCE = 2000
WINDOWS, WINDOW_START, WINDOW_SIZE = "windows", "window_start", "window_size"
"""The variables that hold every row's packed windows, end to end, and where each row's lie."""


def write_results(
    journal: Journal, catalogue: Catalogue, folder: Path, about: Mapping[str, Any]
) -> None:
    import netCDF4

    layouts, sets = journal.shared("layout"), journal.shared("priors")
    empty, constrained = results_of([], layouts), constrained_in(layouts)
    headings = ["name", *columns_of(empty, constrained)]
    attrs = {name: quantity.attrs for name, quantity in empty.quantities.items()}
    samples = max((quantity.samples.shape[1] for quantity in empty.quantities.values()), default=0)
    numbers = {"": -1} | {text: number for number, text in enumerate(sets)}
    plain = [re.sub(r"\W+", "_", name, flags=re.ASCII)[:200] for name in catalogue.carried]
    variables = [*headings, *_distinct([f"input_{name}" for name in plain], ())]

    def slices(file: Any) -> Iterator[list[Array]]:
        size, written = min(ROWS_AT_ONCE, SAMPLES_AT_ONCE // max(samples, 1)), 0
        for start in range(0, len(catalogue), size):
            part = slice(start, min(start + size, len(catalogue)))
            results = results_of(records := journal.read(part), layouts)
            table = columns_of(results, constrained)
            arrays = {
                n: thinned(q.samples, samples) for n, q in in_order(results).items() if samples
            }
            given = (_storable(column[part]) for column in catalogue.carried.values())
            columns = [np.array(catalogue.names[part], object), *table.values(), *given]
            if sets:
                arrays["prior_set"] = np.array([numbers[r.priors] for r in records], np.int32)
                arrays["prior_on_z"] = np.array([r.z_prior for r in records], object)
            if WINDOWS in file.variables:
                sizes = np.array([len(record.windows) for record in records])
                arrays |= {WINDOW_START: written + sizes.cumsum() - sizes, WINDOW_SIZE: sizes}
                windows = np.frombuffer(b"".join(record.windows for record in records), np.uint8)
                file[WINDOWS][written : written + windows.size] = windows
                written += windows.size
            for name, array in (dict(zip(variables, columns, strict=True)) | arrays).items():
                quantity = name if name in attrs else re.sub(r"_(p\d\d|limit)$", "", name)
                _put(file, name, part, array, attrs.get(quantity, {}))
            yield columns

    with (
        storage.replacing(folder / SAMPLES) as path,
        NETCDF_LOCK,
        netCDF4.Dataset(path, "w") as file,
    ):
        file.setncatts(storage.header("batch", about))
        file.createDimension("spectrum", len(catalogue))
        if size := journal.window_bytes():
            file.createDimension("byte", size)
            file.createVariable(WINDOWS, np.uint8, "byte", fill_value=False)
        header = [*headings, *_distinct(catalogue.carried, headings)]
        write_csv(folder / TABLE, header, slices(file))
        if sets:
            file.createDimension("set", len(sets))
            file.createVariable("prior_sets", str, "set")[:] = np.array(sets, object)


def open_batch(folder: storage.PathLike) -> xr.Dataset:
    """The results and samples that `batch` wrote to `folder`, or the netCDF file itself, read as
    they are needed. Those of an earlier release come with today's names and columns."""
    path = as_path(folder)
    return storage.open_lazily(path / SAMPLES if path.is_dir() else path, "batch", migrations.BATCH)


def columns_by_row(results: xr.Dataset) -> list[str]:
    """The variables of a batch that have one value a row, less the priors and the windows."""
    names = (str(name) for name, column in results.items() if column.dims == ("spectrum",))
    return [n for n in names if n not in ("prior_set", "prior_on_z", WINDOW_START, WINDOW_SIZE)]


@checks_types
def read_priors(folder: storage.PathLike, row: int) -> dict[str, Prior]:
    """The priors with which `batch` fitted a row, counted from 0, of the results in `folder`."""
    import netCDF4

    path = as_path(folder) / SAMPLES
    if storage.kind_of(path) != "batch":
        raise LyakitError(f"{folder} holds no {SAMPLES} from `lyakit batch`.")
    with NETCDF_LOCK, netCDF4.Dataset(path) as file:
        if row % 1 or not 0 <= row < (count := len(file.dimensions["spectrum"])):
            raise LyakitError(f"There is no row {row}: they run from 0 to {count - 1}.")
        if "prior_set" not in file.variables or (number := int(file["prior_set"][row])) < 0:
            raise LyakitError(
                f"Row {row} has no stored priors: it failed, is not from a fit, or is from 0.1."
            )
        texts = file["prior_on_z"][row], file["prior_sets"][number]
    described = {"z": json.loads(texts[0]), **json.loads(texts[1])}
    return {name: rebuild_prior(prior) for name, prior in described.items()}


def write_for_papers(folder: Path, catalogue: Catalogue, plot: str, chosen: Sequence[str]) -> None:
    """The LaTeX table, if there are few rows; and the figure, in the format `plot`. They show the
    `chosen` columns, or else all that can be published.

    What an earlier run wrote is brought up to date, or removed where it no longer applies.
    """
    pictures, is_short = _pictures(folder / "sample", plot), len(catalogue) <= report.MOST_ROWS
    if not (is_short or pictures):  # Opening a long file reads all its text.
        (folder / LATEX).unlink(missing_ok=True)
        return
    with open_netcdf(folder / SAMPLES) as stored:
        usual = report.shown_quantities(stored)
        chosen = chosen if usual else []  # Every row failed.
        # One name is drawn against the usual ones.
        drawn = chosen if len(chosen) > 1 else list(dict.fromkeys([*chosen, *usual]))
        results = report.without_placeholders(_with_columns(stored, catalogue, chosen), drawn)
        if usual and is_short:
            report.write_latex(results, chosen or usual, folder / LATEX)
        else:
            (folder / LATEX).unlink(missing_ok=True)
        for path in pictures:
            if len(drawn) > 1:
                from lyakit.plots.figures import finished
                from lyakit.plots.sample import plot_sample

                finished(plot_sample(results, drawn, chosen[0] if chosen else ""), path)
            else:
                path.unlink(missing_ok=True)


def _with_columns(results: xr.Dataset, catalogue: Catalogue, names: Sequence[str]) -> xr.Dataset:
    """The results, in which those `names` that are statistics or the catalogue's columns are
    quantities too, with no errors."""
    sampled = report.sampled_quantities(results)
    for name in (name for name in names if name not in sampled):
        if name in STATISTICS:
            values, unit = results[name].values, ""
        elif heading := heading_for(catalogue.carried, plain_name(name)):
            values, unit = catalogue.numbers(heading), catalogue.units.get(heading, "")
        else:
            error = unknown_name(
                "column to show", name, [*sampled, *STATISTICS, *catalogue.carried]
            )
            raise LyakitError(f"{error} The fits are kept, so another choice repeats none of them.")
        columns = name, *(f"{name}_p{p}" for p in PERCENTILES)
        results = results.assign(dict.fromkeys(columns, ("spectrum", values, {"units": unit})))
    return results


def write_profiles(journal: Journal, names: Sequence[str], folder: Path, plot: str) -> None:
    """The figure of the rows' profiles, in the format `plot` and in any that an earlier run
    wrote."""
    for path in _pictures(folder / "profiles", plot):
        from lyakit.plots.figures import finished
        from lyakit.plots.profiles import plot_profiles

        # A row has no plot if it failed, or was last fitted without one.
        drawn = [record.position for record in journal.read(slice(0, MOST_PROFILES)) if record.plot]
        if named := [(names[row], x) for row in drawn if (x := journal.setting(f"profile {row}"))]:
            finished(plot_profiles(named, len(names)), path)
        else:
            path.unlink(missing_ok=True)


def _pictures(stem: Path, plot: str) -> list[Path]:
    paths = (stem.with_suffix(f".{suffix}") for suffix in PLOT_FORMATS)
    return [path for path in paths if path.suffix[1:] == plot or path.exists()]


def _put(file: Any, name: str, part: slice, array: Array, attrs: Mapping[str, Any]) -> None:
    is_number = array.dtype.kind in "fiu"
    if array.ndim == 2 and "sample" not in file.dimensions:
        file.createDimension("sample", array.shape[1])
    if name not in file.variables:
        dims = ("spectrum", "sample")[: array.ndim]
        fill = np.nan if array.dtype.kind == "f" else None
        file.createVariable(name, array.dtype if is_number else str, dims, fill_value=fill)
        file[name].setncatts(attrs)
    file[name][part] = array


def _storable(column: Any) -> Array:
    """The column as an array of numbers, or else of text."""
    array = np.asarray(column)
    return array if array.dtype.kind in "fiu" else array.astype(str).astype(object)


def _distinct(names: Collection[str], taken: Collection[str]) -> list[str]:
    """The catalogue's column names, prefixed where they would repeat another."""
    found: list[str] = []
    for name in names:
        while name in taken or name in found:
            name = f"input_{name}"
        found.append(name)
    return found
