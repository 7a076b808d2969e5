"""The figures of a survey study. Their numbers are those of Gurung-López et al. (2021)."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lyakit._support.constants import LYA
from lyakit.plots.accuracy import plot_importance
from lyakit.plots.figures import BLUE, DATA, GREY, legend, literal, panels, points, style

SEPARATION = "s (Mpc/h)"
OFFSET = "Rest Å from line centre"
MOST_IMPORTANCES = 3
"""Qualities."""


def _by_quality(
    found: xr.Dataset, marked: bool = False
) -> tuple[Figure, Iterator[tuple[Axes, xr.Dataset]]]:
    count = found.sizes["quality"]
    figure, grid = panels(
        count, width=4.6 if count == 1 else 3.3, height=3.2 if count == 1 else 2.6
    )
    legend(figure, found["estimator"].values, marked)
    for axes, quality in zip(grid, found["quality"].values, strict=True):
        axes.set_title(quality, size="small")
    return figure, ((axes, found.isel(quality=index)) for index, axes in enumerate(grid))


def plot_stacks(found: xr.Dataset) -> Figure:
    """The stack with its bands, then split by terciles of each property (Figs. 1 to 3)."""
    names = list(found["property"].values) if "property" in found.coords else []
    figure, (whole, *grid) = panels(1 + len(names), width=2.4, height=2.2)
    offset, bands = found["wavelength"] - LYA, found["stack"].values
    for low, high, label in ((0, -1, "90%"), (1, -2, "68%")):
        alpha = 0.15 * (1 + low)
        whole.fill_between(
            offset, bands[low], bands[high], color=BLUE, alpha=alpha, lw=0, label=label
        )
    whole.plot(offset, bands[2], color=BLUE, label="Median")
    whole.plot(
        offset, found["stack_before_igm"].sel(percentile=50), "--", color=DATA, label="No IGM"
    )
    for axes, name in zip(grid, names, strict=True):
        for index, curve in enumerate(found["split_stack"].sel(property=name, percentile=50)):
            axes.plot(offset, curve, label=f"{curve['tercile'].item()} third", **style(index))
        axes.set_title(literal(name), size="medium")
    for axes in (whole, *grid):
        axes.set(xlabel=OFFSET, ylabel="Profile (Å⁻¹)", xlim=(-2, 8))
        axes.legend(fontsize="x-small", frameon=False, handlelength=1.4, loc="upper right")
    return figure


def plot_distributions(found: xr.Dataset) -> Figure:
    """Of each estimator's error (Figs. 5 and 11)."""
    figure, qualities = _by_quality(found)
    for axes, one in qualities:
        for index, row in enumerate(one["distribution"]):
            axes.plot(one["error"], row, **style(index))
        axes.set(xlabel="Assigned less true Lyα (rest Å)", ylabel="Probability (Å⁻¹)")
        axes.set(yscale="log", xlim=(-4, 5), ylim=(3e-3, 30))
    return figure


def plot_learning(found: xr.Dataset) -> Figure:
    """Scatter against the size of the training sample; flat for other methods (Figs. 4 and 15)."""
    figure, qualities = _by_quality(found)
    for axes, one in qualities:
        for index, runs in enumerate(one["learning"].values):
            if np.isnan(runs).all():
                axes.axhline(one["sigma"].values[index], linewidth=0.9, **style(index))
                continue
            low, middle, high = np.percentile(runs, [16, 50, 84], axis=1)
            axes.plot(one["size"], middle, marker="o", markersize=4, **style(index))
            axes.fill_between(one["size"], low, high, color=style(index)["color"], alpha=0.2, lw=0)
        axes.set(xlabel="Galaxies trained on", ylabel="Scatter (rest Å)", xscale="log")
        axes.set_ylim(bottom=0)
    return figure


def plot_importances(found: xr.Dataset) -> Figure:
    """Which wavelengths each estimator that learnt relies on, at the first qualities (Fig. 16)."""
    some = found[["importance", "training_stack"]].isel(quality=slice(MOST_IMPORTANCES))
    some = some.rename(training_stack="stack", training_percentile="percentile")
    some = some.stack(parameter=("estimator", "quality"), create_index=False)
    labels = zip(some["estimator"].values, some["quality"].values, strict=True)
    return plot_importance(some.assign_coords(parameter=[f"{e}\n{q}" for e, q in labels]))


def plot_damping(found: xr.Dataset) -> Figure:
    """Measured in the box, as points, and predicted from the errors, as lines (Fig. 6)."""
    figure, qualities = _by_quality(found, marked=True)
    for axes, one in qualities:
        for index in range(one.sizes["estimator"]):
            axes.plot(one["k"], one["predicted_damping"][index], **style(index))
            axes.plot(one["k"], one["weighted_damping"][index], lw=0.6, **style(index))
            axes.plot(one["k"], one["measured_damping"][index], **points(index))
        axes.set(xlabel=r"$k_\parallel$ (h/Mpc)", ylabel="Damping of P(k)", ylim=(-0.1, 1.15))
        axes.text(
            0.03,
            0.04,
            "Points: measured\nLines: predicted\nThin: weighted by neighbours",
            transform=axes.transAxes,
            size=8,
        )
    return figure


def plot_correlation(found: xr.Dataset) -> Figure:
    """ξ across and along the line of sight, at the first quality (Fig. 7)."""
    one = found.isel(quality=0).sel(r_perp=slice(12), pi=slice(12))
    figure, grid = panels(one.sizes["estimator"], width=2.3, height=2.3)
    levels = 10**-0.6, 1.0
    for axes, xi in zip(grid, one["xi"], strict=True):
        logarithm = np.log10(np.maximum(xi.values.T, 0.01))
        image = axes.pcolormesh(
            one["r_perp"], one["pi"], logarithm, vmin=-1.5, vmax=1, cmap="cividis"
        )
        for values, dashes in ((one["true_xi"], "solid"), (xi, "dashed")):
            if min(values.shape) > 1 and values.max() > levels[0]:
                axes.contour(
                    one["r_perp"], one["pi"], values.T, levels, colors="w", linestyles=dashes
                )
        axes.set(xlabel=r"$r_\perp$ (Mpc/h)", ylabel=r"$\pi$ (Mpc/h)", aspect=1)
        axes.set_title(literal(xi["estimator"].item()), size="medium")
    figure.colorbar(image, ax=grid, label="log ξ", shrink=0.8)
    figure.suptitle(
        f"{one['quality'].item()}; contours at ξ = 0.25 and 1, solid if true", size="medium"
    )
    return figure


def plot_monopole(found: xr.Dataset) -> Figure:
    """Over the true one (Figs. 8 and 12)."""
    figure, qualities = _by_quality(found)
    for axes, one in qualities:
        axes.axhspan(0.98, 1.02, color="0.9", linewidth=0, label="Within 2%")
        axes.legend(frameon=False, fontsize="small", loc="lower right")
        for index, row in enumerate(one["monopole"]):
            axes.plot(one["s"], row / one["true_monopole"], **style(index))
        axes.set(
            xlabel=SEPARATION, ylabel="Monopole over the true one", xscale="log", ylim=(0.2, 1.3)
        )
    return figure


def plot_quadrupole(found: xr.Dataset) -> Figure:
    """With the true one in black and, faintly, that of galaxies at rest (Figs. 9 and 13)."""
    figure, qualities = _by_quality(found)
    for axes, one in qualities:
        s = one["s"]
        axes.axhline(0, color=GREY, linewidth=0.7)
        axes.plot(s, s**2 * one["true_quadrupole"], color="black", linewidth=2.5, label="True")
        for index, row in enumerate(one["quadrupole"]):
            axes.plot(s, s**2 * row, **style(index))
        for index, row in enumerate(one.get("quadrupole_at_rest", [])):
            axes.plot(s, s**2 * row, alpha=0.35, **style(index))
        axes.set(xlabel=SEPARATION, ylabel="s² × quadrupole (Mpc/h)²")
        axes.legend(frameon=False, fontsize="small")
    return figure


def plot_convergence(found: xr.Dataset) -> Figure:
    """The scale from which clustering can be trusted, against the scatter (Fig. 14)."""
    figure, grid = panels(2, width=3.4, height=3)
    measured, reach = (
        found["monopole"].notnull().any(["estimator", "s"]).values,
        float(found["s"][-1]),
    )
    for axes, name in zip(grid, ("monopole", "quadrupole"), strict=True):
        sigma, scale = found["sigma"].values, found[f"{name}_scale"].values
        for index in range(found.sizes["estimator"]):
            axes.plot(sigma[:, index], scale[:, index], **points(index))
            for x in sigma[np.isnan(scale[:, index]) & measured, index]:
                axes.plot(x, reach, **points(index))
                axes.annotate("↑", (x, reach), (0, 3), textcoords="offset points", ha="center")
        if (known := np.isfinite(scale)).any():
            slope = sigma[known] @ scale[known] / (sigma[known] @ sigma[known])
            axes.axline((0, 0), slope=slope, color=GREY, lw=0.8, label=f"{slope:.1f} Mpc/h per Å")
            axes.legend(frameon=False, fontsize="small")
        axes.set(xlabel="Scatter (rest Å)", ylabel=f"The {name} converges (Mpc/h)", ymargin=0.1)
    legend(figure, found["estimator"].values, marked=True)
    return figure
