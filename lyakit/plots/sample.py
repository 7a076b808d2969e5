"""The figure of a whole batch."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from lyakit._support.arrays import Array, groups_of
from lyakit.plots.figures import BLUE, GREEN, MOST_BARS, ORANGE, PURPLE, literal, panels, unit_label
from lyakit.results.summary import FROM_EW
from lyakit.results.symbols import symbol

MOST_POINTS = 20_000
ARROWS = {
    "y": {"upper_limit": "v", "lower_limit": "^"},
    "x": {"upper_limit": "<", "lower_limit": ">"},
}
MEASURED, LIMIT, PRIOR = "Median and 68% interval", "Limit", "Not measured"
FOLLOWS, POOR, TENSION = "From EW alone", "Poor fit", "The model's z, in tension"
KEY: dict[str, dict[str, Any]] = {
    MEASURED: {"marker": "o", "color": BLUE},
    LIMIT: {"marker": "v", "color": BLUE},
    PRIOR: {"marker": "o", "color": BLUE, "fillstyle": "none"},
    FOLLOWS: {"marker": "D", "color": PURPLE},
    POOR: {"marker": "s", "color": ORANGE},
    TENSION: {"marker": "x", "color": GREEN},
}


def plot_sample(results: xr.Dataset, names: Sequence[str], first: str = "") -> Figure:
    """Draw each of these quantities against the one that is `first`. By default that is the first
    parameter of the gas, or else the equivalent width."""
    results = results.isel(spectrum=slice(MOST_POINTS))
    of_the_gas = (n for n in names if results[n].attrs.get("part") == "geometry")
    first = first or next(of_the_gas, "ew" if "ew" in names else names[0])
    others = [name for name in names if name != first]
    poor, in_tension = (
        np.array([flag in raised.split() for raised in results["flags"].values])
        for flag in ("poor_fit", "z_tension")
    )
    in_tension &= "z_sys" in others
    x, x_kinds = _points(results, first)
    size = 2.35 if len(others) > 2 else 4.2 / len(others) ** 0.4
    figure, grid = panels(len(others), columns=3, width=size, height=0.9 * size)
    from_ew = results[FROM_EW].values == 1 if FROM_EW in results else np.zeros_like(poor)
    used = {TENSION} if in_tension.any() else set()
    for axes, name in zip(grid, others, strict=True):
        y, y_kinds = _points(results, name)
        follows = from_ew & ("f_esc" in (first, name))
        for rows in groups_of(zip(x_kinds, y_kinds, poor, follows, strict=True)):
            if np.isnan(x[1, rows] + y[1, rows]).all():
                continue
            wide, tall = (np.diff(v[:, rows], axis=0) * (poor.size <= MOST_BARS) for v in (x, y))
            at = rows[0]
            look, meanings = _look(x_kinds[at], y_kinds[at], poor[at], follows[at])
            axes.errorbar(x[1, rows], y[1, rows], tall, wide, ecolor="0.75", lw=0.6, **look)
            used.update(meanings)
        if name == "z_sys" and in_tension.any():
            z = results["z_p50"][in_tension]
            axes.plot(x[1, in_tension], z, linestyle="none", **KEY[TENSION])
        _label(axes, "x", results[first], x)
        _label(axes, "y", results[name], y)
    marks = [Line2D([], [], linestyle="none", label=x, **KEY[x]) for x in KEY if x in used]
    figure.legend(
        handles=marks, loc="outside upper center", ncols=2, frameon=False, fontsize="small"
    )
    return figure


def _points(results: xr.Dataset, name: str) -> tuple[Array, Array]:
    """Each row's percentiles, (3, n), all three at its limit if it is one; and its constraint."""
    values = np.array([results[f"{name}_p{p}"] for p in (16, 50, 84)])
    stated = results.get(f"{name}_constraint")
    constraint = np.full(values.shape[1], "measured") if stated is None else stated.values
    if (limit := results.get(f"{name}_limit")) is not None and limit.ndim == 1:
        values = np.where(np.isnan(limit.values), values, limit.values)
    for end, side in (("limit", "upper_limit"), ("lower_limit", "lower_limit")):
        if (limit := results.get(f"{name}_{end}_p50")) is not None:
            values = np.where(np.isnan(limit.values), values, limit.values)
            constraint = np.where(np.isnan(limit.values), constraint, side)
    return values, constraint


def _look(
    x_kind: str, y_kind: str, is_poor: bool, follows: bool
) -> tuple[dict[str, Any], list[str]]:
    """The style of a point, and the entries of the KEY that explain it."""
    arrow = ARROWS["y"].get(y_kind) or ARROWS["x"].get(x_kind)
    applies = {LIMIT: arrow, PRIOR: "prior" in (x_kind, y_kind), FOLLOWS: follows, POOR: is_poor}
    meanings = [meaning for meaning in applies if applies[meaning]] or [MEASURED]
    look: dict[str, Any] = {"markersize": 3, "linestyle": "none"}
    for meaning in meanings:
        look |= KEY[meaning]
    look |= {"marker": KEY[FOLLOWS]["marker"]} if follows else {}
    return look | ({"marker": arrow, "markersize": 4.5} if arrow else {}), meanings


def _label(axes: Axes, side: str, quantity: xr.DataArray, values: Array) -> None:
    name, finite = str(quantity.name), values[np.isfinite(values)]
    is_wide = name != "z_sys" and finite.size and 0 < 30 * finite.min() < finite.max()
    unit, size = unit_label(quantity.attrs.get("units", "")), abs(finite).max(initial=0)
    # Setting the scale resets the ticks' format, so it comes first.
    axes.set(**{f"{side}scale": "log" if is_wide else "linear"})
    axis = getattr(axes, f"{side}axis")
    if not is_wide:
        # Matplotlib's own power of ten or offset would sit on the label.
        power = int(np.floor(np.log10(size))) if size and not 1e-4 < size < 1e5 else 0
        unit = f"$10^{{{power}}}$ {unit}".strip() if power else unit
        axis.set_major_formatter(lambda x, _: f"{x / 10.0**power:.7g}".replace("-", "−"))
        is_narrow = finite.size and np.ptp(finite) < size / 50  # Its labels have many digits.
        axis.set_major_locator(MaxNLocator(2 if is_narrow else 4, steps=[1, 2, 5, 10]))
    elif side == "x" and finite.max() < 300 * finite.min() and 1e-2 < size < 1e4:
        axis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}")
    # Left to itself, Matplotlib labels every minor tick of a short logarithmic axis.
    axis.set_minor_formatter(NullFormatter())
    label = symbol(name) or literal(textwrap.fill(name, 20))
    between = "\n" if len(unit) > 20 else " "
    axis.set_label_text(f"{label}{between}({unit})" if unit else label)
