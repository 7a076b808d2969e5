"""The figure of a whole spectrum, with the lines that gave its redshift."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lyakit._support.arguments import checks_types
from lyakit._support.arrays import Array
from lyakit._support.constants import LYA
from lyakit._support.storage import PathLike
from lyakit.plots.figures import BLUE, DATA, ORANGE, DisplayableFigure, add_caption, finished
from lyakit.plots.spectrum_axes import WAVELENGTH_LABEL, add_rest_axis, flux_scale
from lyakit.results.summary import percentiles, rounded
from lyakit.spectra.spectrum import columns_of

SIZE = 9.4, 4.2
MOST_PIXELS = 1000
"""A spectrum with more pixels is binned, since a figure cannot show them."""
LABEL_WIDTH = 0.016
"""The share of the axis that one upright label takes."""


@checks_types
def plot_lines(
    spectrum: xr.Dataset, z_sys: xr.DataArray, path: PathLike | None = None, title: str = ""
) -> Figure:
    """The whole `spectrum`, marked with the lines behind what `estimate_redshift` gave for it."""
    figure = DisplayableFigure(SIZE, layout="constrained")
    axes, (scale, label) = figure.add_subplot(), flux_scale(spectrum)
    wavelength, flux, error = _binned(*columns_of(spectrum))
    axes.plot(wavelength, error / scale, color="0.7", linewidth=0.6, drawstyle="steps-mid")
    axes.plot(wavelength, flux / scale, color=DATA, linewidth=0.7, drawstyle="steps-mid")
    # A strong line can be a hundred times the continuum, and the weak ones must still show.
    usual = float(np.nanmedian(np.hypot(flux, 2 * error)) / scale)
    axes.set_yscale("asinh", linear_width=2 * usual)
    highest = np.nanmax(flux, where=flux > 3 * error, initial=2 * usual * scale) / scale
    axes.set(xlabel=WAVELENGTH_LABEL, ylabel=label, xlim=wavelength[[0, -1]])
    axes.set_ylim(-usual / 2, highest * (highest / usual) ** 0.6)
    round_values = np.outer(10.0 ** np.arange(-4, 7), [1, 3]).ravel()
    ticks = [0, *(x for x in round_values if usual / 2 < x < axes.get_ylim()[1])]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    summary = percentiles(z_sys)
    add_rest_axis(axes, summary["p50"], f"Rest wavelength at z = {rounded(summary)[0]}")
    _mark(axes, list(z_sys.attrs.get("lines", ())), summary["p50"])
    key = {"Noise": "0.7", "Emission": ORANGE, "Absorption": BLUE}
    handles = [Line2D([], [], color=colour, label=name) for name, colour in key.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    add_caption(figure, title, list(z_sys.attrs.get("warnings", ())))
    return finished(figure, path)


def _binned(wavelength: Array, flux: Array, error: Array) -> tuple[Array, Array, Array]:
    """Weighted means of equal numbers of pixels; NaN where none is good."""
    order = wavelength.argsort()
    wavelength, flux, error = wavelength[order], flux[order], error[order]
    is_good = np.isfinite(flux) & (error > 0) & (error < np.inf)
    unit = np.median(error[is_good]) if is_good.any() else 1.0
    weight = np.where(is_good, (unit / np.where(is_good, error, 1)) ** 2, 0)
    starts = np.arange(0, flux.size, flux.size // MOST_PIXELS + 1)
    total = np.add.reduceat(weight, starts)
    total[total == 0] = np.nan
    middle = np.add.reduceat(wavelength, starts) / np.diff(starts, append=flux.size)
    mean = np.add.reduceat(weight * np.where(is_good, flux, 0), starts) / total
    return middle, mean, unit / np.sqrt(total)


def _mark(axes: Axes, lines: list[dict[str, Any]], z: float) -> None:
    """Label the lines, which come strongest first. A label with no room leaves just its mark."""
    low, high = axes.get_xlim()
    if not any(line["name"] == "Lyα" for line in lines) and low < LYA * (1 + z) < high:
        lines = [*lines, {"name": "Lyα", "wavelength": LYA * (1 + z), "flux": 0}]
    taken: list[float] = []
    for line in lines:
        at, colour = line["wavelength"], (DATA, ORANGE, BLUE)[int(np.sign(line["flux"]))]
        axes.axvline(at, ymax=0.76, color=colour, linewidth=0.6, linestyle=":", zorder=0)
        if all(abs(at - other) > LABEL_WIDTH * (high - low) for other in taken):
            taken.append(at)
            place: Any = {"ha": "center", "va": "bottom", "transform": axes.get_xaxis_transform()}
            axes.text(at, 0.77, line["name"], color=colour, size="x-small", rotation=90, **place)
