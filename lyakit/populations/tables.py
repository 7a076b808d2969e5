"""A table of published values, in the form of a batch."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError, unknown_name
from lyakit._support.paths import as_path
from lyakit.catalogues.columns import NAME
from lyakit.measuring.shared_rows import DETECTED
from lyakit.results.galaxies import OK
from lyakit.spectra.readers.table import TextTable, as_table, plain_name, read_table

ERRORS = "{}_error", "{}_err", "e_{}", "{}_unc", "{}_sigma"
UPPER: tuple[str, ...] = (
    "{}_limit",
    "{}_upper_limit",
    "{}_upperlimit",
    "{}_lim",
    "{}_ulim",
    "{}_uplim",
    "{}_ul",
)
UPPER += "{}_3sigma", "{}_3sig", "upper_limit", "is_limit", "limit"
LOWER = "{}_lower_limit", "{}_lowerlimit", "{}_llim", "{}_lolim"
SENTINELS = -99, -99.9, -99.99, -999, -9999
"""Catalogues write these for a value that is missing."""
KIND = "table"


def table_as_batch(given: Any, names: list[str]) -> xr.Dataset:
    """A file, a DataFrame or an astropy Table, in the form that `open_batch` gives.

    Each of the `names` is a column, which may have others for its 1σ error, its 3σ upper limit and
    its lower limit. The first must have errors. Every column is also kept as text.
    """
    keys = [plain_name(names[0]), *NAME]
    table = as_table(given) if hasattr(given, "columns") else read_table(as_path(given), keys)
    rows = len(table.places)
    if not rows:
        raise LyakitError("The table has no rows.")
    for fault in table.faults.values():
        raise LyakitError(fault)
    labels = table.columns[heading] if (heading := table.find(*NAME)) else np.arange(1, rows + 1)
    columns: dict[str, Any] = {f"input_{plain_name(h)}": x for h, x in table.columns.items()}
    columns |= {"name": np.array(labels, str), "status": [OK] * rows, "flags": [""] * rows}
    batch = xr.Dataset({name: ("spectrum", x) for name, x in columns.items()}, attrs={KIND: 1})
    for name in dict.fromkeys(names):
        batch.update(_quantity(table, name, needs_errors=name == names[0]))
    return batch


def _quantity(table: TextTable, name: str, needs_errors: bool) -> dict[str, Any]:
    plain = plain_name(name)
    if not (heading := table.find(plain)):
        raise unknown_name("column", name, table.columns)
    value, error, *limits = _numbers(table, heading, needs_errors)
    if (
        needs_errors
        and not (np.isfinite(error) & np.isfinite(value)).any()
        and np.isfinite(value).any()
    ):
        raise LyakitError(
            f"The table gives no errors of {name}. Add a column {plain}_error with the 1σ errors, "
            "which are zero if the values are exact."
        )
    if (rows := np.flatnonzero(error < 0)).size:
        raise LyakitError(
            f"{table.places[rows[0]]} has a negative error of {name} ({rows.size} rows do). Make "
            "each positive, or leave it blank."
        )
    unit = table.units.get(heading, "Angstrom" * is_equivalent_width(plain))
    known = error if needs_errors else np.nan_to_num(error)
    found = {"p16": value - known, "p50": value + 0 * known, "p84": value + known, "noise": error}
    found |= {"limit_p50": limits[0], "lower_limit_p50": limits[1], "given": value}
    columns: dict[str, Any] = {
        f"{name}_{key}": ("spectrum", x, {"units": unit}) for key, x in found.items()
    }
    return columns | {name: (("spectrum", "sample"), value[:, None], {"units": unit})}


def _numbers(table: TextTable, heading: str, is_main: bool) -> tuple[Array, ...]:
    """A column's values, errors, upper limits and lower limits, with NaN where there is none.
    A heading that names no quantity belongs to the main one."""
    name, cells = plain_name(heading), table.columns[heading]
    kinds = (
        [x.format(name) for x in kind if is_main or "{" in x] for kind in (ERRORS, UPPER, LOWER)
    )
    headings = [heading, *(table.find(*forms) for forms in kinds)]
    bare = replace(table, columns=table.columns | {heading: [x.lstrip("<>≤≥ ") for x in cells]})
    numbers, faults = bare.numbers(filter(None, headings))
    for fault in faults.values():
        raise LyakitError(fault)
    value, error, *limits = (
        without_sentinels(numbers[x]) if x else np.full(len(cells), np.nan) for x in headings
    )
    for limit, signs in zip(limits, ("<≤", ">≥"), strict=True):
        is_limit = np.array([cell.startswith(tuple(signs)) for cell in cells])
        if np.isin(limit[np.isfinite(limit)], (0, 1)).all():  # It says which values are limits.
            is_limit, limit[:] = is_limit | (limit == 1), np.nan
        limit[limit == 0] = np.nan  # A spreadsheet may save an empty cell so.
        limit[is_limit], value[is_limit] = value[is_limit], np.nan
        value[(value == 0) & ~(error > 0) & np.isfinite(limit)] = np.nan
    # A limit beside a clear detection is only the depth of the survey.
    limits[0][value > DETECTED * error] = np.nan
    return value, error, *limits


def without_sentinels(values: Array) -> Array:
    return np.where(np.isin(values, SENTINELS), np.nan, values)


def is_equivalent_width(name: str) -> bool:
    """Whether a measured quantity is Lyα's equivalent width, by its name."""
    return plain_name(name) in ("ew", "ew0", "ew_0", "ew_lya", "lya_ew", "ew_rest")
