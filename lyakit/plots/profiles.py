"""One figure of a sample's line profiles, each with its fit."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lyakit._support.constants import LYA
from lyakit.inference.assessment import LINE_LEVEL
from lyakit.plots.figures import BLUE, DATA, ORANGE, DisplayableFigure, literal
from lyakit.plots.fit import WIDE
from lyakit.plots.spectrum_axes import limits_of, steps
from lyakit.results.result import Result
from lyakit.spectra.pixels import velocity
from lyakit.spectra.spectrum import with_edges

PANEL = 1.45, 1.15
"""The width and height of a panel in inches, with its labels."""


def profile_of(result: Result) -> dict[str, Any]:
    """What a galaxy's panel shows, in types that JSON can hold. The wavelengths are at rest, and
    the fluxes run from about 0 to 1."""
    if result.geometry:
        spectrum, z = result.spectrum, float(result.posterior["z_sys"].median())
        curve, model = "model", result.spectrum["model"].values
        if np.ptp(wavelength := spectrum["wavelength"].values) < WIDE * wavelength.mean():
            # A fit's window is several times wider than its line.
            level, centre = np.median(model), LYA * (1 + z)
            is_line = abs(model - level) >= LINE_LEVEL * (model.max() - level)
            reach = 1.5 * abs(wavelength[is_line] - centre).max() + 2 * np.diff(wavelength).min()
            spectrum = spectrum.sel(wavelength=slice(centre - reach, centre + reach))
    else:
        assert result.z is not None
        (low, high), z = result.spectrum.attrs["line_range"], result.z
        margin = max(high - low, 4 * np.median(np.diff(result.spectrum["wavelength"]))) / 2
        spectrum = with_edges(result.spectrum).sel(wavelength=slice(low - margin, high + margin))
        curve = "smoothed"
    bottom, top = limits_of(spectrum, 1, np.append(spectrum[curve], 0))
    scale = top - bottom
    return {
        "edges": [
            (spectrum[f"{end}_edge"].values / (1 + z)).tolist() for end in ("lower", "upper")
        ],
        "flux": (spectrum["flux"].values / scale).round(4).tolist(),
        "curve": (spectrum[curve].values / scale).round(4).tolist(),
        "limits": [float(bottom / scale), float(top / scale)],
        "label": "Best model" if result.geometry else "Smoothed",
    }


def plot_profiles(named: Sequence[tuple[str, Mapping[str, Any]]], total: int) -> Figure:
    """A panel for each name and its `profile_of`, from a batch of so many rows in `total`."""
    columns = math.ceil(math.sqrt(0.7 * len(named)))
    rows = math.ceil(len(named) / columns)
    width, height = max(PANEL[0] * columns, 4.0), PANEL[1] * rows + 0.9
    figure = DisplayableFigure((width, height))
    # A constrained layout of so many panels would take longer than drawing them.
    margins = {"left": 0.4 / width, "right": 1 - 0.15 / width, "bottom": 0.55 / height}
    grid = figure.add_gridspec(
        rows, columns, top=1 - 0.5 / height, hspace=0.6, wspace=0.12, **margins
    )
    is_wide = any(np.ptp(profile["edges"]) > WIDE * LYA for _, profile in named)
    for at, (name, profile) in enumerate(named):
        _draw_panel(figure.add_subplot(grid[at]), name, profile, is_wide)
    label = "Rest wavelength (Å)" if is_wide else "Velocity (km s$^{-1}$)"
    shown = f"; {len(named)} of {total} galaxies" if len(named) < total else ""
    figure.supxlabel(label + shown, y=0.08 / height, size="medium")
    figure.supylabel("Flux, scaled", x=0.1 / width, size="medium")
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="upper center", ncols=3, frameon=False, fontsize="small")
    return figure


def _draw_panel(axes: Axes, name: str, profile: Mapping[str, Any], is_wide: bool) -> None:
    edges = np.array(profile["edges"])
    lower, upper = edges if is_wide else velocity(edges, LYA)
    pixels = xr.Dataset({"lower_edge": ("pixel", lower), "upper_edge": ("pixel", upper)})
    axes.plot(*steps(pixels, profile["flux"]), color=DATA, lw=0.5, label="Data")
    axes.plot(*steps(pixels, profile["curve"]), color=ORANGE, lw=0.8, label=profile["label"])
    axes.axvline(LYA if is_wide else 0, color=BLUE, lw=0.6, ls="--", label="Lyα at rest")
    axes.set(xlim=(lower[0], upper[-1]), ylim=profile["limits"], yticks=[0], yticklabels=[])
    # Ticks near the ends would run into those of the next panel.
    margin = 0.1 * (upper[-1] - lower[0])
    low, high = lower[0] + margin, upper[-1] - margin
    ticks = np.array(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    axes.set_xticks(sorted(ticks[abs(ticks - (low + high) / 2).argsort()[:3]]))
    axes.tick_params(labelsize=6.5, length=2, pad=1.5)
    title = textwrap.wrap(literal(name), 22)
    axes.set_title("\n".join(title[:2]) + "…" * (len(title) > 2), size=6.5, pad=2)
