"""`Results` as the columns of a table, with a row for each galaxy."""

from collections.abc import Collection

import numpy as np

from lyakit._support.arrays import Array
from lyakit.remarks import notes_of
from lyakit.results.constraints import CONSTRAINTS, LOWER_LIMIT, UPPER_LIMIT
from lyakit.results.galaxies import Results
from lyakit.results.quantity import Quantity
from lyakit.results.symbols import limited

PERCENTILES = 16, 50, 84
STATISTICS = "chi2_red", "ks", "error_scale", "line_snr", "p_lya", "z_line"
"""The statistics that every table has."""


def in_order(results: Results) -> dict[str, Quantity]:
    """The quantities, with the nuisance ones last. A table has at least `z_sys`."""
    pairs = sorted(results.quantities.items(), key=lambda pair: bool(pair[1].attrs.get("nuisance")))
    return dict(pairs) or {"z_sys": results.quantity("z_sys")}


def columns_of(results: Results, constrained: Collection[str]) -> dict[str, Array]:
    """The quantities that are `constrained` also get their constraint and any limit."""
    columns = {"status": results.status, "flags": results.flags}
    for name, quantity in in_order(results).items():
        columns |= {f"{name}_p{p}": getattr(quantity.at, f"p{p}") for p in PERCENTILES}
        if quantity.units is not None:
            columns[f"{name}_unit"] = quantity.units
        if name not in constrained:
            continue
        columns[f"{name}_constraint"] = np.where(
            np.isnan(quantity.at.p50), "", CONSTRAINTS[quantity.constraint]
        )
        # `measure` keeps a limit as a quantity of its own.
        if name != "z_sys" and f"{name}_limit" not in results.quantities and limited(name) == name:
            sides = [quantity.constraint == UPPER_LIMIT, quantity.constraint == LOWER_LIMIT]
            columns[f"{name}_limit"] = np.select(sides, [quantity.at.p95, quantity.at.p05], np.nan)
    columns |= dict.fromkeys(STATISTICS, np.full(len(results), np.nan)) | results.statistics
    notes = [" ".join(notes_of(outcome.remarks)) for outcome in results.outcomes]
    return columns | {"notes": np.array(notes, object)}
