"""A table of published values, in the form of a batch."""

from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.errors import LyakitError, unknown_name
from lyakit._support.paths import as_path
from lyakit.catalogues.columns import NAME
from lyakit.results.galaxies import OK
from lyakit.spectra.readers.table import TextTable, as_table, plain_name, read_table

ERRORS = "{}_error", "{}_err", "e_{}", "{}_unc", "{}_sigma"
LIMITS = "limit", "lower_limit"
KIND = "table"


def table_as_batch(given: Any, names: list[str]) -> xr.Dataset:
    """From a file, a DataFrame or an astropy Table.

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
    headings = {"value": heading, "error": table.find(*(form.format(plain) for form in ERRORS))}
    headings |= {kind: table.find(f"{plain}_{kind}") for kind in LIMITS}
    numbers, faults = table.numbers(filter(None, headings.values()))
    for fault in faults.values():
        raise LyakitError(f"{fault} A limit goes in a column {plain}_limit.")
    empty = np.full(len(table.places), np.nan)
    value, error, *limits = (numbers[one] if one else empty for one in headings.values())
    if (
        needs_errors
        and not (np.isfinite(error) & np.isfinite(value)).any()
        and np.isfinite(value).any()
    ):
        raise LyakitError(
            f"The table gives no errors of {name}. Add a column {plain}_error with the 1σ errors, "
            "which are zero if the values are exact."
        )
    for row in np.flatnonzero(error < 0):
        raise LyakitError(f"{table.places[row]} has a negative {headings['error']}.")
    unit = table.units.get(heading, "Angstrom" * is_equivalent_width(plain))
    known = error if needs_errors else np.nan_to_num(error)
    found = {"p16": value - known, "p50": value + 0 * known, "p84": value + known, "noise": error}
    found |= {f"{kind}_p50": limit for kind, limit in zip(LIMITS, limits, strict=True)}
    columns: dict[str, Any] = {
        f"{name}_{key}": ("spectrum", x, {"units": unit}) for key, x in found.items()
    }
    return columns | {name: (("spectrum", "sample"), value[:, None], {"units": unit})}


def is_equivalent_width(name: str) -> bool:
    """Whether a measured quantity is Lyα's equivalent width, by its name."""
    return plain_name(name) in ("ew", "ew0", "ew_0", "ew_lya", "lya_ew", "ew_rest")
