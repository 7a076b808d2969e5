"""A result for a paper and a notebook: as LaTeX, HTML, an astropy table, or for ArviZ."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import numpy as np
import xarray as xr

from lyakit._support.errors import LyakitError
from lyakit.results import latex
from lyakit.results.summary import (
    FROM_EW,
    format_heading,
    format_remarks,
    format_summary,
    is_absorption,
    shown_entries,
    table_rows,
)
from lyakit.results.symbols import limited

if TYPE_CHECKING:
    from astropy.table import QTable

KEYS = "p16", "p50", "p84", "constraint", "limit"


class Exportable(ABC):
    """What any result with a `to_dict()` can be turned into."""

    warnings: dict[str, str]

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @property
    def flags(self) -> list[str]:
        return list(self.warnings)

    def __repr__(self) -> str:
        return self.table()

    def table(self, nuisance: bool = False, verbose: bool = False) -> str:
        """What `print` shows. `nuisance` adds the rows that are not for publication, and `verbose`
        the routine notes."""
        return format_summary(self.to_dict(), nuisance, verbose)

    def to_table(self) -> "QTable":
        """One row, with a batch's columns and astropy's units. `vstack` joins many."""
        summary = self.to_dict()
        columns: dict[str, Any] = {"flags": [" ".join(summary["flags"])]}
        about = {}
        for name, entry in summary["parameters"].items():
            for key in KEYS[: 4 if limited(name) != name or "limit" not in entry else 5]:
                columns[f"{name}_{key}"] = [entry[key]]
                about[f"{name}_{key}"] = {"units": entry["unit"], "long_name": entry["description"]}
        if FROM_EW in summary["diagnostics"]:
            columns[FROM_EW] = [summary["diagnostics"][FROM_EW]]
        return as_table(columns, about, {key: summary[key] for key in ("warnings", "notes")})

    def to_latex(self, nuisance: bool = False) -> str:
        """A `tabular` of symbols, values and units; with `nuisance`, those rows too.

        Any flags are comments below it."""
        summary = self.to_dict()
        flags = "\n".join(format_remarks({**summary, "notes": []})).splitlines()
        comments = "".join(f"% {line}\n" for line in flags)
        rows = self._latex_rows(summary, nuisance)
        return latex.tabular("lcl", [["Quantity", "Value", "Unit"]], rows) + comments

    def _latex_rows(self, summary: Mapping[str, Any], nuisance: bool) -> list[list[str]]:
        entries = shown_entries(summary, nuisance)
        # A limit stands in place of the forced value.
        kept = {name: entry for name, entry in entries.items() if is_absorption(name, entry)}
        entries = {limited(name): entry for name, entry in entries.items()} | kept
        return [
            [latex.heading(name), latex.cell(entry), latex.unit(entry["unit"])]
            for name, entry in entries.items()
        ]

    def _repr_html_(self) -> str:
        summary = self.to_dict()
        head, *rows = table_rows(shown_entries(summary))
        sides = "left", "right", "right", "right", "left", "left"

        def row(tag: str, cells: tuple[str, ...]) -> str:
            each = zip(sides, map(_as_html, cells), strict=True)
            joined = "".join(f'<{tag} style="text-align:{s}">{text}</{tag}>' for s, text in each)
            return f"<tr>{joined}</tr>"

        flags = (
            f"<p><b>{_as_html(f)}</b>: {_as_html(t)}</p>" for f, t in summary["warnings"].items()
        )
        notes = "".join(f"<li>{_as_html(note)}</li>" for note in summary["notes"])
        return (
            f"<div><p>{_as_html(format_heading(summary))}</p>"
            f"<table><thead>{row('th', head)}</thead>"
            f"<tbody>{''.join(row('td', cells) for cells in rows)}</tbody></table>{''.join(flags)}"
            f"<details><summary>Notes</summary><ul>{notes}</ul></details></div>"
        )


def as_table(
    columns: Mapping[str, Any], about: Mapping[str, Mapping[str, Any]], meta: Mapping[str, Any]
) -> "QTable":
    """`about` has the `units` and `long_name` of any column. A unit unknown to astropy is kept."""
    from astropy.table import Column, QTable
    from astropy.units import Unit

    table = QTable(meta=dict(meta))
    for name, given in columns.items():
        values, attrs = np.asarray(given), about.get(name, {})
        stated = values.dtype.kind == "f" and attrs.get("units")
        # Its objection to "erg/s/cm2" is one of style.
        with catch_warnings(action="ignore"):
            unit = Unit(stated, parse_strict="silent") if stated else None
        table[name] = Column(
            values.astype(str) if values.dtype == object else values,
            unit=unit,
            description=attrs.get("long_name"),
        )
    return table


def as_inference_data(posterior: xr.Dataset, observed: xr.Dataset) -> Any:
    """For ArviZ: an InferenceData, or from ArviZ 1 on a DataTree. The samples make one chain."""
    try:
        import arviz
    except ImportError:
        raise LyakitError("This needs ArviZ: pip install arviz.") from None
    draws = posterior.rename(sample="draw").expand_dims(chain=[0])
    groups = {
        "posterior": draws.assign_coords(draw=np.arange(draws.sizes["draw"])),
        "observed_data": observed[["flux"]].drop_attrs(deep=False),
        "constant_data": observed[["error"]].drop_attrs(deep=False),
    }
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def _as_html(text: str) -> str:
    """A notebook would take what lies between dollar signs for mathematics."""
    return escape(text).replace("$", "<span>$</span>")
