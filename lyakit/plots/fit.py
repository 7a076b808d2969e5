"""The figure of a fit: data, model band and residuals."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lyakit._support.constants import LYA
from lyakit._support.storage import PathLike
from lyakit.plots.figures import (
    BLUE,
    COLUMN,
    DATA,
    GREEN,
    ORANGE,
    DisplayableFigure,
    add_caption,
    finished,
)
from lyakit.plots.spectrum_axes import (
    WAVELENGTH_LABEL,
    add_rest_axis,
    add_velocity_axis,
    flux_scale,
    limits_of,
    steps,
)
from lyakit.results.result import Result
from lyakit.results.summary import percentiles, rounded

MOST_COLUMNS = 3
WIDE = 0.08
"""Over a wider share of the wavelength, a velocity axis means little."""
TALLEST = 2.5
"""Times the model's peak: a line that is higher before the IGM is drawn to a smaller scale."""


def plot_fit(result: Result, path: PathLike | None, title: str) -> Figure:
    """With a column for each spectrum of a joint fit."""
    spectra, z_sys = result.spectra, percentiles(result.posterior["z_sys"])
    columns = min(len(spectra), MOST_COLUMNS)
    rows = -(-len(spectra) // columns)
    figure = DisplayableFigure((COLUMN[0] * columns, COLUMN[1] * rows), layout="constrained")
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=(3, 1) * rows)
    for at, spectrum in enumerate(spectra):
        row, column = divmod(at, columns)
        top = figure.add_subplot(grid[2 * row, column])
        bottom = figure.add_subplot(grid[2 * row + 1, column], sharex=top)
        top.tick_params(labelbottom=False)
        _draw_spectrum(top, bottom, spectrum)
        _mark_systemic(top, bottom, z_sys)
        if len(spectra) > 1:
            stored = result.diagnostics["spectra"][at]
            text = f"Spectrum {stored['number']}, R = {stored['resolution']:.0f}"
            top.set_title(f"{text}, reduced χ² {stored['chi2_red']:.2f}", size="small")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3 * columns,
        frameon=False,
        fontsize="small",
        columnspacing=1,
    )
    about = [str(result.geometry), f"reduced χ² {result.chi2_red:.2f}"]
    # χ² is by the stated errors, and the residuals are by the measured noise.
    if abs((scale := result.diagnostics.get("error_scale", 1)) - 1) > 0.1:
        about.append(f"noise {scale:.1f} times the stated errors")
    add_caption(figure, title, result.flags, *about)
    figure.align_ylabels()
    return finished(figure, path)


def _draw_spectrum(top: Axes, bottom: Axes, spectrum: xr.Dataset) -> None:
    scale, label = flux_scale(spectrum)
    names = "flux", "noise", "model", "model_p16", "model_p84"
    flux, error, model, low, high = (spectrum[name].values / scale for name in names)
    x, data = steps(spectrum, flux)
    top.plot(x, data, color=DATA, linewidth=0.7, label="Data")
    top.plot(*steps(spectrum, error), color="0.65", linewidth=0.7, label="Noise")
    band = steps(spectrum, low)[1], steps(spectrum, high)[1]
    top.fill_between(x, *band, color=ORANGE, alpha=0.35, linewidth=0, label="Model, 68%", zorder=3)
    top.plot(*steps(spectrum, model), color=ORANGE, linewidth=1, label="Best model", zorder=4)

    curves = high
    if "before_igm" in spectrum:
        before = spectrum["before_igm"].values / scale
        # Far more can be absorbed than is seen, and the data must still fill the panel.
        shrink = max(int(np.ceil(before.max() / (TALLEST * max(model.max(), 1e-30)))), 1)
        top.plot(
            *steps(spectrum, before / shrink), color=GREEN, lw=1, ls="--", label="Before the IGM"
        )
        if shrink > 1:
            corner: Any = {"ha": "right", "va": "top", "transform": top.transAxes}
            top.text(0.98, 0.97, f"Before the IGM\n÷ {shrink}", color=GREEN, size="small", **corner)
        curves = np.append(high, before / shrink)
    top.set_ylim(limits_of(spectrum, scale, np.append(curves, 0)))
    top.set_ylabel(label, size="small")
    top.set(xlim=(np.nanmin(x), np.nanmax(x)))

    bottom.axhspan(-1, 1, color="0.88", linewidth=0)
    bottom.plot(*steps(spectrum, (flux - model) / error), color=DATA, linewidth=0.7)
    bottom.set_xlabel(WAVELENGTH_LABEL)
    bottom.set_ylabel("Residual (σ)", size="small")


def _mark_systemic(top: Axes, bottom: Axes, z_sys: dict[str, Any]) -> None:
    start, centre, stop = (LYA * (1 + z_sys[key]) for key in ("p16", "p50", "p84"))
    top.axvspan(start, stop, color=BLUE, alpha=0.15, linewidth=0, label="Systemic, 68%")
    for axes in (top, bottom):
        axes.axvline(centre, color=BLUE, linewidth=0.8, linestyle="--")
    at = f"z = {rounded(z_sys)[0]}"
    if np.ptp(top.get_xlim()) > WIDE * centre:
        add_rest_axis(top, z_sys["p50"], f"Rest wavelength at {at}")
    else:
        add_velocity_axis(top, z_sys["p50"], f"Velocity from systemic, {at}")
