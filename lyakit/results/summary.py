"""Percentiles of samples, and the table that shows them."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from lyakit.remarks import ROUTINE_NOTES

WIDTH = 96
FROM_EW = "f_esc_from_ew"
"""The statistic that is 1 where `f_esc` only follows from the equivalent width, and else 0."""


def percentiles(samples: xr.DataArray) -> dict[str, Any]:
    """The median and 68% interval, with the unit, the description and any `limit`."""
    p05, p16, p50, p84, p95 = np.percentile(samples, [5, 16, 50, 84, 95]).tolist()
    constraint = samples.attrs.get("constraint", "measured")
    limit = {"upper_limit": {"limit": p95}, "lower_limit": {"limit": p05}}.get(constraint, {})
    if limit:
        limit["confidence"] = samples.attrs.get("confidence", "95%")
    about = {
        "unit": samples.attrs.get("units", ""),
        "description": samples.attrs.get("long_name", ""),
        "nuisance": bool(samples.attrs.get("nuisance")),
    }
    return {"p16": p16, "p50": p50, "p84": p84, "constraint": constraint, **limit, **about}


def redshift_summary(z_sys: xr.DataArray) -> dict[str, Any]:
    """What `estimate_redshift` gave for one spectrum, in the shape of a fit's `to_dict()`."""
    names = "method", "seed", "warnings", "notes", ROUTINE_NOTES, "p_lya", "lines", "modes"
    about = {name: z_sys.attrs[name] for name in names if name in z_sys.attrs}
    return {**about, "flags": list(about["warnings"]), "parameters": {"z_sys": percentiles(z_sys)}}


def rounded(entry: Mapping[str, Any]) -> tuple[str, str, str]:
    """The median and its lower and upper errors, to two digits of the smaller error."""
    middle = entry["p50"]
    below, above = middle - entry["p16"], entry["p84"] - middle
    if below == above == 0:
        return f"{middle:.7g}", "", ""
    smaller = max(min(below, above), max(below, above) / 100)
    digits = max(1 - math.floor(math.log10(smaller)), 0)
    plain = (digits <= 8 or abs(middle) > 1e-3) and abs(middle) < 1e7
    style, of_errors = (f".{digits}f",) * 2 if plain else (".3e", ".1e")
    return f"{middle:{style}}", f"-{below:{of_errors}}", f"+{above:{of_errors}}"


def as_limit(entry: Mapping[str, Any]) -> str:
    """Such as "< 0.31", to two digits, or as many as set it apart from the median; or nothing."""
    if "limit" not in entry:
        return ""
    limit, count = entry["limit"], 2
    power = math.floor(math.log10(abs(limit))) if limit and math.isfinite(limit) else 0
    if (gap := abs(limit - entry["p50"])) > 1e-6 * abs(limit):
        count = max(count, 1 + power - math.floor(math.log10(gap / 3)))
    digits = f"{limit:.{count - 1}e}"
    if -5 < power < 7:
        digits = f"{float(digits):.{max(count - 1 - power, 0)}f}"
    return f"{'<' if entry['constraint'] == 'upper_limit' else '>'} {digits}"


def is_absorption(name: str, entry: Mapping[str, Any]) -> bool:
    """Whether it is an equivalent width 3σ below zero, which says more than a limit on emission."""
    return bool(name == "ew" and entry["p50"] + 3 * (entry["p84"] - entry["p50"]) < 0)


def shown_entries(summary: Mapping[str, Any], nuisance: bool = False) -> dict[str, Any]:
    """Those of a result's `to_dict()` that a table shows, with or without its `nuisance` rows.

    Those of any `bins` follow."""
    at_issue = "z" if "z_tension" in summary["warnings"] else None
    marks = {"f_esc": {FROM_EW: summary.get("diagnostics", {}).get(FROM_EW)}}
    entries = [(name, x | marks.get(name, {})) for name, x in summary["parameters"].items()]
    for part in summary.get("bins", ()):
        about = {"description": f"{part['count']} galaxies"}
        entries += [(f"{n}, {part['label']}", x | about) for n, x in part["parameters"].items()]
    entries = [(name, entry) for name, entry in entries if not entry.get("assumed")]
    return {n: entry for n, entry in entries if nuisance or not entry["nuisance"] or n == at_issue}


def table_rows(entries: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """The headings; then each name, its median and two errors, its unit and its meaning."""
    rows: list[tuple[str, ...]] = [("", "median", "16%", "84%", "", "")]
    for name, entry in entries.items():
        unit = entry["unit"].replace("Angstrom2", "Å²").replace("Angstrom", "Å")
        text = entry["description"]
        numbers = (as_limit(entry), "", "") if "limit" in entry else rounded(entry)
        remark = f" ({entry['confidence']} limit)" if "limit" in entry else ""
        if entry["constraint"] == "prior":
            remark = " (yours)" if name == "z_sys" else " (not measured: the prior)"
        remark += " (from ew alone)" * bool(entry.get(FROM_EW))
        rows.append((name, *numbers, unit, text + remark))
    return rows


def format_heading(summary: Mapping[str, Any]) -> str:
    """What was fitted and how well. A result that is no fit may have a `heading` of its own."""
    if "chi2_red" not in summary:
        return str(summary.get("heading", ""))
    quality = f"reduced χ² {summary['chi2_red']:.2f}, KS {summary['ks']:.3f}"
    diagnostics = summary["diagnostics"]
    if misfit := diagnostics.get("misfit"):
        quality += f"; the errors allow for a misfit of {misfit:.0%}"
    method = " then ".join(filter(None, [summary["method"], diagnostics.get("handed_over_to")]))
    return f"{summary['geometry']} by {method}: {quality}"


def format_summary(
    summary: Mapping[str, Any], nuisance: bool = False, verbose: bool = False
) -> str:
    """The readable form of a result's `to_dict()`, with or without its `nuisance` rows. Only a
    `verbose` one has the routine notes."""
    entries, heading = shown_entries(summary, nuisance), format_heading(summary)
    lines = [heading, ""] * bool(heading) + format_rows(table_rows(entries), "<>>><<")
    hidden = [n for n, x in summary["parameters"].items() if x["nuisance"] and n not in entries]
    left_out = [f"Not shown, unless --nuisance is given: {', '.join(hidden)}."] if hidden else []
    everything = {**summary, "notes": [*left_out, *summary["notes"]], ROUTINE_NOTES: []}
    remarks = format_remarks(everything if verbose else summary)
    return "\n".join([*lines, "", *remarks]).rstrip()


def format_rows(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    styles = [f"{side}{width}" for side, width in zip(alignments, widths, strict=True)]
    return ["  ".join(map(format, row, styles)).rstrip() for row in rows]


def format_failures(failures: Sequence[tuple[str, str]]) -> list[str]:
    """A line for each of the first few galaxies that failed, from their names and statuses."""
    lines = [f"  {name!r}: {status}" for name, status in failures[:5]]
    return [*lines, f"  and {len(failures) - 5} more."] if failures[5:] else lines


def format_remarks(summary: Mapping[str, Any]) -> list[str]:
    flags = (f"[{flag}] {text}" for flag, text in summary["warnings"].items())
    return [
        textwrap.fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for text in (*summary["notes"], *flags)
        if text not in summary.get(ROUTINE_NOTES, ())
    ]
