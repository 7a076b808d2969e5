"""A batch as a paper would show it: a LaTeX table, and a figure of the whole sample."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit.results import latex
from lyakit.results.summary import is_absorption
from lyakit.results.symbols import limited

MOST_ROWS = 2000
KEYS = "p16", "p50", "p84", "limit", "constraint"


def shown_quantities(results: xr.Dataset) -> list[str]:
    """The quantities that can be published, and that some row has or has a limit on."""
    sampled = [str(name) for name in results if "sample" in results[name].dims]
    wanted = (n for n in sampled if not results[n].attrs.keys() & {"nuisance", "secondary"})
    # Values in different units do not belong in one column, or on one axis.
    present = (
        n for n in wanted if np.isfinite(results[f"{n}_p50"]).any() and f"{n}_unit" not in results
    )
    return [*dict.fromkeys(limited(n) if limited(n) in sampled else n for n in present)]


def without_placeholders(results: xr.Dataset, names: list[str]) -> xr.Dataset:
    """Blank a parameter where it was fixed, if other rows fit it: say, for a line that one
    lacks."""
    for name in (n for n in names if n != "z_sys" and f"{n}_constraint" in results):
        is_given = results[f"{name}_constraint"] == "prior"
        is_fixed = is_given & (results[f"{name}_p16"] == results[f"{name}_p84"])
        if is_fixed.any() and (~is_fixed & results[f"{name}_p50"].notnull()).any():
            blanks = {f"{name}_{key}": np.nan for key in KEYS[:3]} | {f"{name}_constraint": ""}
            results = results.assign({n: results[n].where(~is_fixed, x) for n, x in blanks.items()})
    return results


def write_latex(results: xr.Dataset, path: Path) -> None:
    """A `tabular` of medians with their 68% intervals, or of limits, to `\\input`."""
    names, flags = shown_quantities(results), results["flags"].values
    units = [str(results[name].attrs.get("units", "")) for name in names]
    cells = {name: list(map(latex.cell, _entries(results, name))) for name in names}
    if tense := [row for row, raised in enumerate(flags) if "z_tension" in raised.split()]:
        for row, fitted in zip(tense, _entries(results.isel(spectrum=tense), "z"), strict=True):
            cells["z_sys"][row] += rf" [{latex.number(fitted)}]$^\ddagger$"
    remarks = np.where(results["status"] == "ok", flags, "no fit")
    head = [["Name", *map(latex.heading, names), "Flags"], ["", *map(latex.unit, units), ""]]
    body = [
        [latex.text(name), *row, latex.text(remark.replace("_", "-"))]
        for name, *row, remark in zip(results["name"].values, *cells.values(), remarks, strict=True)
    ]
    with storage.replacing(path) as temporary:
        temporary.write_text(latex.tabular(f"l{'c' * len(names)}l", head, body), "utf-8")


def _entries(results: xr.Dataset, name: str) -> list[dict[str, Any]]:
    """Each row's entry for a quantity, as in a fit's `to_dict()`. A limit that is a quantity takes
    its place."""
    keys = [
        key for key in KEYS if f"{name}_{key}_p50" not in results and f"{name}_{key}" in results
    ]
    rows = zip(*(results[f"{name}_{key}"].values.tolist() for key in keys), strict=True)
    entries = [dict(zip(keys, row, strict=True)) for row in rows]
    for other in (f"{name}_limit", f"{name}_lower_limit"):
        if f"{other}_p50" in results:
            about = {"confidence": results[other].attrs.get("confidence")}
            for row, limit in enumerate(_entries(results, other)):
                if np.isfinite(limit["p50"]) and not is_absorption(name, entries[row]):
                    entries[row] = limit | about | {"limit": limit["p50"]}
    return entries
