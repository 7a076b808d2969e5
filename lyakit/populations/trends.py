"""The quantity that a trend is against: a column, or something that was measured or fitted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.populations.choices import shapes_for
from lyakit.populations.hierarchy import Covariate, infer
from lyakit.populations.measured import Measured
from lyakit.populations.members import column_of, has_value, measured_of
from lyakit.populations.sampled import Sampled
from lyakit.populations.tables import ERRORS, without_sentinels

FEWEST = 3
NEGLIGIBLE = 0.1
"""Errors below this share of a quantity's spread do not flatten a trend."""


class Trend(NamedTuple):
    """The `galaxies` with their covariate; its measured values `x`; and its `mean`, standard
    deviation (`scale`) and `unit`."""

    galaxies: Measured | Sampled
    x: Array
    mean: float = 0.0
    scale: float = 0.0
    unit: str = ""


def lacking(batch: xr.Dataset, name: str | None) -> dict[str, Array]:
    """The rows that have no value of the quantity `name`, by the reason."""
    if not name:
        return {}
    if _is_quantity(batch, name):
        return {f"have no {name}": ~has_value(batch, name)}
    known = np.isfinite(_numeric_column(batch, name))
    return {f"have no {name}": ~known}


def trend_of(
    batch: xr.Dataset, name: str | None, galaxies: Measured | Sampled, rows: Array
) -> Trend:
    """Errors in x would flatten a trend. So each galaxy's x is what its likelihood and the
    population of x give together (regression calibration: Carroll et al. 2006)."""
    if not name:
        return Trend(galaxies, galaxies.x.value)
    if _is_quantity(batch, name):
        measured, unit = measured_of(batch, name, rows), batch[name].attrs.get("units", "")
    else:
        measured, unit = _of_column(batch, name, rows), column_of(batch, name)[1]
    x = Covariate(measured.centre, 0 * measured.centre)
    if rows.size < FEWEST or not np.ptp(x.value):
        raise LyakitError(f"A trend needs at least {FEWEST} galaxies, which differ in {name}.")
    if (
        isinstance(galaxies, Sampled)
        and name in galaxies.columns
        and all(galaxies.columns[name].priors)
    ):
        galaxies = replace(galaxies, against=name)
    elif np.sqrt(np.mean(measured.scale**2)) > NEGLIGIBLE * x.value.std():
        shapes = shapes_for(measured, name, asked=None, is_pure=True, shared=False)
        x = measured.values(infer(measured, shapes, effective=50))
    scale = np.sqrt(x.value.var() + np.mean(x.error**2))
    return Trend(replace(galaxies, x=x), measured.centre, float(x.value.mean()), float(scale), unit)


def _is_quantity(batch: xr.Dataset, name: str) -> bool:
    return f"{name}_p50" in batch


def _numeric_column(batch: xr.Dataset, name: str) -> Array:
    values, _ = column_of(batch, name)
    if values.dtype.kind not in "fiu":
        raise LyakitError(
            f"The column {name} holds text, so it gives no trend. Split by it with --by."
        )
    return without_sentinels(values.astype(float))


def _of_column(batch: xr.Dataset, name: str, rows: Array) -> Measured:
    """A catalogue's column, with any column of its errors."""
    headings = [form.format(name) for form in ERRORS if f"input_{form.format(name)}" in batch]
    values = _numeric_column(batch, name)[rows]
    errors = np.nan_to_num(_numeric_column(batch, headings[0])[rows]) if headings else 0 * values
    return Measured.of_errors(values, abs(errors))
