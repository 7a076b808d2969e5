"""The figure of a whole batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from lyakit.plots.figures import BLUE, MOST_BARS, ORANGE, panels, with_unit

MOST_POINTS = 20_000


def plot_sample(results: xr.Dataset, names: Sequence[str]) -> Figure:
    """Each of the other quantities against the first of `names`, with poor fits set apart."""
    results = results.isel(spectrum=slice(MOST_POINTS))
    first, *others = names
    poor = np.array(["poor_fit" in flags for flags in results["flags"].values])
    x = np.array([results[f"{first}_p{p}"] for p in (16, 50, 84)])
    figure, grid = panels(len(others), columns=3, width=2.35, height=2.1)
    for axes, name in zip(grid, others, strict=True):
        y = np.array([results[f"{name}_p{p}"] for p in (16, 50, 84)])
        for rows, marker, colour, label in (
            (~poor, "o", BLUE, "Median and 68% interval"),
            (poor, "^", ORANGE, "The same, flagged as a poor fit"),
        ):
            wide, tall = (np.diff(v[:, rows], axis=0) * (poor.size <= MOST_BARS) for v in (x, y))
            about: dict[str, Any] = {"color": colour, "ecolor": "0.75", "lw": 0.6, "markersize": 3}
            axes.errorbar(x[1, rows], y[1, rows], tall, wide, marker, label=label, **about)
        for side, quantity, values in (("x", first, x), ("y", name, y)):
            attrs = results[quantity].attrs
            is_wide = 0 < 30 * np.nanmin(values) < np.nanmax(values) and quantity not in (
                "z_sys",
                "f_esc",
            )
            scale = "log" if is_wide else "linear"
            axes.set(
                **{
                    f"{side}label": with_unit(quantity, attrs.get("units", "")),
                    f"{side}scale": scale,
                }
            )
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return figure
