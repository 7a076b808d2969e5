"""A catalogue from a table that names a file in each row, or from one dataset of many spectra."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.catalogues import columns
from lyakit.catalogues.blocks import Entry
from lyakit.catalogues.catalogue import Catalogue
from lyakit.catalogues.columns import (
    AS_TEXT,
    FILE,
    GALAXY,
    MEASURED_COLUMNS,
    NAME,
    REDSHIFTS,
    WIDTHS,
)
from lyakit.finding.members import Member
from lyakit.model.parameters import REDSHIFT
from lyakit.model.prior_choice import MOST_SYSTEMIC_ERROR, MOST_Z_ERROR
from lyakit.spectra.many import Spectra, SpectrumSet, stated_attributes
from lyakit.spectra.readers.table import TextTable, heading_for, plain_name, units_of
from lyakit.spectra.resolution import overridden

FILES_FROM = "files_from"
"""The column of a batch's results that has the folder from which their paths start."""
OPTIONAL = *MEASURED_COLUMNS, "z_error"
"""A cell of these that is no number does not cost its row the fit."""


def from_table(
    table: TextTable,
    folder: Path,
    reading: Mapping[str, Any],
    z: float | None,
    spectra: Mapping[int, xr.Dataset],
) -> Catalogue:
    """Paths start from `folder`. A row that is among `spectra` needs no file.

    The options in `reading`, and `z`, apply where the table's cells are empty.
    """
    if (listing := table.find(*FILE)) is None:
        raise LyakitError(f"It has no column `file`, only {', '.join(table.columns)}.")
    files, named_by = table.columns[listing], table.find(*NAME)
    names = table.columns[named_by] if named_by else [""] * len(files)
    carried = {heading: column for heading, column in table.columns.items() if heading != named_by}
    meanings = columns.meanings_in_results if columns.is_results(carried) else columns.meanings
    headings = meanings(carried)
    starts = table.columns.get(table.find(FILES_FROM) or "", ["."] * len(files))
    folders = {start: _path(folder, start) for start in set(starts)}
    texts = {name: table.columns[heading] for name, heading in headings.items() if name in AS_TEXT}
    if "lsf" in texts:
        texts["lsf"] = [
            text and str(_path(folders[start], text))
            for start, text in zip(starts, texts["lsf"], strict=True)
        ]
    numeric = {name: heading for name, heading in headings.items() if name not in AS_TEXT}
    faults = table.numbers(heading for name, heading in numeric.items() if name not in OPTIONAL)[1]
    guesses = np.full(len(files), np.nan if z is None else z)
    for row, file in enumerate(files):
        if row in spectra:
            guesses[row] = _own_redshift(spectra[row], z)
        elif not file:
            faults.setdefault(row, f"{table.places[row]} names no file.")
    on_disk = (row for row in range(len(files)) if row not in spectra)
    paths = {row: _path(folders[starts[row]], files[row]) for row in on_disk}

    def entry(place: int, row: int) -> Entry:
        options: dict[str, Any] = {name: x[row] for name, x in texts.items() if x[row]}
        widths = {name: float(cells[name][row]) for name in WIDTHS if name in cells}
        options |= {name: width for name, width in widths.items() if np.isfinite(width)}
        options |= {"frame": options["frame"].lower()} if "frame" in options else {}
        source = spectra[row] if row in spectra else paths[row]
        return Entry(np.array([place]), source, overridden(reading, options))

    stems = (Path(file.replace("\\", "/")).stem for file in files)
    defaults = [stem or (str(row) if row in spectra else "") for row, stem in enumerate(stems)]
    catalogue = Catalogue(
        names=[name or default for name, default in zip(names, defaults, strict=True)],
        guesses=guesses,
        entries_of=lambda index: [entry(*pair) for pair in enumerate(index.tolist())],
        carried=carried,
        numbers_of=partial(_table_numbers, table),
        units=table.units,
        headings=headings,
        faults=faults | table.faults,
        galaxies=table.columns.get(table.find(GALAXY) or ""),
        has_names=bool(named_by),
        identities=["" if row in spectra else names[row] or file for row, file in enumerate(files)],
        folder=next(iter(folders.values())) if len(folders) == 1 else None,
        listed=[*paths.values(), *set(texts.get("lsf", ()))],
    )
    numbers = table.numbers(numeric.values())[0]
    catalogue = _with_cells(
        catalogue, {name: numbers[heading] for name, heading in numeric.items()}
    )
    cells = catalogue.cells
    for heading in (heading for name, heading in numeric.items() if name in OPTIONAL):
        if unread := list(table.numbers([heading])[1].values()):
            text = f"In {len(unread)} rows {heading!r} is not a number, and is not used."
            catalogue.advice.append(f"{text} {unread[0]}")
    return replace(
        catalogue, cells={**cells, **{n: np.char.lower(x) for n, x in texts.items() if x}}
    )


def readable_from(folder: Path, rows: Catalogue) -> Catalogue:
    """The catalogue, with the `carried` columns that a table in `folder` needs to read the same
    spectra: one says where their paths start from, and a resolution has its unit in its heading."""
    if rows.folder is None:
        return rows
    start, folder = rows.folder.resolve(), folder.resolve()
    start = Path(os.path.relpath(start, folder)) if start.anchor == folder.anchor else start
    widths, original = [rows.headings.get(name) for name in WIDTHS], {}
    for heading in rows.carried:
        lacks_unit = heading in widths and (unit := rows.units.get(heading, "")) not in heading
        original[f"{heading} ({unit})" if lacks_unit else heading] = heading
    carried = {new: rows.carried[old] for new, old in original.items()}
    carried[FILES_FROM] = [start.as_posix()] * len(rows)
    return replace(rows, carried=carried, numbers_of=lambda name: rows.numbers_of(original[name]))


def from_dataset(dataset: xr.Dataset, reading: Mapping[str, Any], z: float | None) -> Catalogue:
    """The variables that have one value for each spectrum are its columns."""
    many = SpectrumSet(dataset, reading)
    properties = many.properties()
    named_by = heading_for(properties, *NAME, *(plain_name(str(dim)) for dim in many.dims))
    names = properties[named_by] if named_by else np.arange(len(many))
    texts = np.asarray(names).astype(str).tolist()
    is_counted = names.dtype.kind in "iuf" and (np.diff(names) == 1).all()
    carried = {name: column for name, column in properties.items() if name != named_by}
    meanings = columns.meanings(carried).items()
    catalogue = replace(
        of_spectra(many, dataset, np.full(len(many), _own_redshift(dataset, z))),
        names=texts,
        carried=carried,
        numbers_of=partial(_variable_numbers, carried),
        units=units_of({name: dataset[name].attrs.get("units") for name in carried}),
        headings={name: x for name, x in meanings if name in (*REDSHIFTS, *MEASURED_COLUMNS)},
        galaxies=properties.get(heading_for(properties, GALAXY) or ""),
        has_names=bool(named_by),
        identities=[""] * len(many) if is_counted else texts,
    )
    numbers = {name: catalogue.numbers_of(heading) for name, heading in catalogue.headings.items()}
    return _with_cells(catalogue, numbers)


def of_spectra(many: SpectrumSet, dataset: xr.Dataset, guesses: Array) -> Catalogue:
    """The spectra of a dataset, which is read a slice at a time, with no columns."""
    metadata = stated_attributes(dataset)
    attrs = {"mock": metadata["mock"]} if "mock" in metadata else {}
    flux = (), np.nan, {"units": many.flux_unit} if many.flux_unit else {}
    origin = xr.Dataset({"flux": flux}, attrs=attrs | many.attrs)

    def entries_of(index: Array) -> list[Entry]:
        try:
            arrays = many.rows(slice(index[0], index[-1] + 1))
        except (OSError, RuntimeError) as error:
            raise LyakitError(f"The netCDF file is truncated or damaged: {error}") from None
        spectra = Spectra(*(x[index - index[0]] if x.strides[0] else x[:1].copy() for x in arrays))
        return [Entry(np.arange(index.size), Member(spectra, origin), {})]

    names = [""] * len(many)
    return Catalogue(
        names=names, guesses=guesses, entries_of=entries_of, rows_at_once=many.rows_at_once
    )


def _with_cells(catalogue: Catalogue, numbers: Mapping[str, Array]) -> Catalogue:
    """The catalogue with these columns, by meaning, converted and checked. They set its guesses."""
    measured, advice = columns.measured_cells(numbers, catalogue.headings, catalogue.units)
    cells = columns.converted(numbers, catalogue.headings, catalogue.units) | measured
    z, z_error, known, error = (cells.get(n, np.full(len(catalogue), np.nan)) for n in REDSHIFTS)
    # A fit needs no such error, so an impossible one must not cost its row the fit.
    if (is_impossible := (z_error < 0) | (z_error > MOST_SYSTEMIC_ERROR)).any():
        cells["z_error"] = np.where(is_impossible, np.nan, z_error)
        advice.append(
            f"In {is_impossible.sum()} rows {catalogue.headings['z_error']!r} is not the error of "
            f"a systemic redshift, from 0 to {MOST_SYSTEMIC_ERROR}, and is not used."
        )
    guesses = np.where(np.isnan(z), np.where(np.isnan(known), catalogue.guesses, known), z)
    faults = {**_redshift_faults(guesses, known, error), **catalogue.faults}
    return replace(catalogue, cells=cells, guesses=guesses, faults=faults, advice=advice)


def _table_numbers(table: TextTable, heading: str) -> Array:
    numbers, faults = table.numbers([heading])
    for fault in faults.values():
        raise LyakitError(fault)
    return numbers[heading]


def _variable_numbers(variables: Mapping[str, Array], name: str) -> Array:
    try:
        return np.asarray(variables[name], float)
    except ValueError:
        raise LyakitError(f"The variable {name} does not hold numbers.") from None


def _path(folder: Path, text: str) -> Path:
    path = Path(text.replace("\\", "/"))
    return folder / (path.expanduser() if path.parts[:1] == ("~",) else path)


def _own_redshift(dataset: xr.Dataset, z: float | None) -> float:
    if z is not None:
        return z
    return float(dataset["z"]) if "z" in dataset and not dataset["z"].ndim else np.nan


def _redshift_faults(guess: Array, known: Array, error: Array) -> dict[int, str]:
    """Why each row's redshifts cannot be used, by row. An empty cell is NaN."""
    faults = {}
    for row in np.flatnonzero((guess < REDSHIFT.low) | (guess > REDSHIFT.high)).tolist():
        try:
            REDSHIFT.check(guess[row])
        except LyakitError as fault:
            faults[row] = str(fault)
    for row in np.flatnonzero(~np.isnan(known) & (error >= MOST_Z_ERROR)).tolist():
        faults[row] = f"A z_prior_error of {error[row]:g} is too large. If it is in km/s, say so."
    for row in np.flatnonzero(np.isinf(known) | ~np.isnan(known) & (error < 0)).tolist():
        faults[row] = f"A z_prior of {known[row]:g} cannot have a z_prior_error of {error[row]:g}."
    return faults
