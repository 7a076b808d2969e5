"""A batch as a paper would show it: a LaTeX table, and a figure of the whole sample."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit.results import latex
from lyakit.results.galaxies import OK
from lyakit.results.summary import FROM_EW, is_absorption
from lyakit.results.symbols import limited

MOST_ROWS = 2000
KEYS = "p16", "p50", "p84", "limit", "constraint"
PAGE_WIDTH, PAGE_ROWS = 345, 30
"""The points across an A4 page of LaTeX's class `article`, and the rows that fit above notes."""
PADDING = 6
"""The points between columns."""
STYLE = r"\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.3}\noindent"
NAME_WIDTH, KEY_LETTERS = 130, 70
"""The most points in one line of a name, and letters in one of the key to the flags."""


def shown_quantities(results: xr.Dataset) -> list[str]:
    """The quantities that can be published, and that some row has or has a limit on."""
    sampled = sampled_quantities(results)
    wanted = (n for n in sampled if not results[n].attrs.keys() & {"nuisance", "secondary"})
    present = (n for n in wanted if np.isfinite(results[f"{n}_p50"]).any())
    return [*dict.fromkeys(limited(n) if limited(n) in sampled else n for n in present)]


def sampled_quantities(results: xr.Dataset) -> list[str]:
    """Those with one unit for all the rows, which can share a column or an axis."""
    names = (str(name) for name in results if "sample" in results[name].dims)
    return [name for name in names if f"{name}_unit" not in results]


def without_placeholders(results: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """Blank a parameter where it was fixed, if other rows fit it: say, for a line that one
    lacks."""
    for name in (n for n in names if n != "z_sys" and f"{n}_constraint" in results):
        is_given = results[f"{name}_constraint"] == "prior"
        is_fixed = is_given & (results[f"{name}_p16"] == results[f"{name}_p84"])
        if is_fixed.any() and (~is_fixed & results[f"{name}_p50"].notnull()).any():
            blanks = {f"{name}_{key}": np.nan for key in KEYS[:3]} | {f"{name}_constraint": ""}
            results = results.assign({n: results[n].where(~is_fixed, x) for n, x in blanks.items()})
    return results


def write_latex(results: xr.Dataset, names: Sequence[str], path: Path) -> None:
    """The medians of these quantities with their 68% intervals, or their limits, to `\\input`. It
    has as many `tabular`s as it takes for each to fit a page."""
    galaxies = [_name_lines(str(name)) for name in results["name"].values]
    flags, key = _lettered_flags(results)
    columns = [_column(results, name) for name in names]
    widths = [PADDING + latex.widest(column.heading + column.cells) for column in columns]
    room = PAGE_WIDTH - 2 * PADDING - latex.widest(["Flags", *flags])
    room -= latex.widest(["Name", *(line for lines in galaxies for line in lines)])
    tables = []
    for part in _runs(widths, room):
        headings, cells = zip(*columns[part], strict=True)
        head = zip(["Name", "", ""], *headings, ["Flags", "", ""], strict=True)
        body = []
        for (first, *more), *row in zip(galaxies, *cells, flags, strict=True):
            body += [[first, *row], *([line, *[""] * len(row)] for line in more)]
        layout = f"l{'c' * len(cells)}l"
        tables.append(latex.tabular(layout, list(filter(any, head)), body, PAGE_ROWS, key))
    with storage.replacing(path) as temporary:
        temporary.write_text(f"{{{STYLE}\n{latex.BETWEEN.join(tables)}}}\n", "utf-8")


def _name_lines(name: str) -> list[str]:
    """A long name goes on in further lines, which are indented."""
    name = latex.printable(name)
    share = NAME_WIDTH / max(latex.widest([latex.text(name)]), 1)
    first, *more = textwrap.wrap(name, int(share * len(name))) if share < 1 else [name]
    return [latex.text(first), *(rf"\quad {latex.text(line)}" for line in more)]


def _runs(widths: Sequence[float], room: float) -> list[slice]:
    """Runs of the columns with these widths, each with as many as there is `room` for, or one."""
    starts, used = [0], 0.0
    for at, width in enumerate(widths):
        used += width
        if at and used > room:
            starts.append(at)
            used = width
    return list(map(slice, starts, [*starts[1:], None]))


def _lettered_flags(results: xr.Dataset) -> tuple[list[str], list[str]]:
    """Each row's flags as letters, and the lines of their key."""
    raised = [flags.split() for flags in results["flags"].values]
    every = sorted({flag for flags in raised for flag in flags})
    letters = dict(zip(every, [*ascii_letters, *map(str, range(len(every)))], strict=False))
    cells = [
        ",".join(map(letters.__getitem__, sorted(flags))) if status == OK else "no fit"
        for flags, status in zip(raised, results["status"].values, strict=True)
    ]
    key = "; ".join(f"({letters[flag]}) {flag.replace('_', ' ')}" for flag in every)
    return cells, list(map(latex.text, textwrap.wrap(key and f"Flags: {key}.", KEY_LETTERS)))


class _Column(NamedTuple):
    """The `heading` has three lines: the symbol, the power of ten and the unit."""

    heading: list[str]
    cells: list[str]


def _column(results: xr.Dataset, name: str) -> _Column:
    entries = _entries(results, name)
    power = latex.common_power(entries)
    cells = [latex.cell(entry, power) for entry in entries]
    flags = results["flags"].values if name == "z_sys" else ()
    if tense := [row for row, raised in enumerate(flags) if "z_tension" in raised.split()]:
        for row, fitted in zip(tense, _entries(results.isel(spectrum=tense), "z"), strict=True):
            cells[row] += rf" [{latex.number(fitted, power)}]$^\ddagger$"
    unit = latex.unit(results[name].attrs.get("units", ""))
    return _Column([latex.heading(name), f"$10^{{{power}}}$" if power else "", unit], cells)


def _entries(results: xr.Dataset, name: str) -> list[dict[str, Any]]:
    """Each row's entry for a quantity, as in a fit's `to_dict()`. A limit that is a quantity takes
    its place."""
    columns = {
        key: results[f"{name}_{key}"]
        for key in KEYS
        if f"{name}_{key}_p50" not in results and f"{name}_{key}" in results
    }
    if name == "f_esc" and FROM_EW in results:
        columns[FROM_EW] = results[FROM_EW] == 1
    rows = zip(*(column.values.tolist() for column in columns.values()), strict=True)
    entries = [dict(zip(columns, row, strict=True)) for row in rows]
    for other in (f"{name}_limit", f"{name}_lower_limit"):
        if f"{other}_p50" in results:
            about = {"confidence": results[other].attrs.get("confidence")}
            for row, limit in enumerate(_entries(results, other)):
                if np.isfinite(limit["p50"]) and not is_absorption(name, entries[row]):
                    entries[row] = limit | about | {"limit": limit["p50"]}
    return entries
