"""The figure of a population: its galaxies, and what they say together."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from lyakit._support.arrays import Array, even_shares
from lyakit._support.storage import PathLike
from lyakit.plots.figures import (
    BLUE,
    COLUMN,
    GREY,
    MOST_BARS,
    ORANGE,
    DisplayableFigure,
    add_caption,
    finished,
    literal,
    unit_label,
    with_unit,
)
from lyakit.populations.shape import Shape

if TYPE_CHECKING:
    from lyakit.populations.result import Population

LOOKS: dict[str, dict[str, Any]] = {
    "measured": {"marker": "o"},
    "upper_limit": {"marker": "v"},
    "lower_limit": {"marker": "^"},
    "prior": {"marker": "o", "fillstyle": "none"},
}
LABELS = {"prior": "not measured"}
CURVES = 400
"""So many of the posterior's samples make the band."""


def plot_population(found: "Population", path: PathLike | None = None, title: str = "") -> Figure:
    """Draw the galaxies and their population. Galaxies that give only a limit are arrowheads, and
    other weak ones are open."""
    figure = DisplayableFigure(COLUMN, layout="constrained")
    label = with_unit(found.parameter, found.galaxies["p50"].attrs["units"])
    if "z" in found.galaxies:
        _history(figure, found)
    elif found.bins:
        _binned(figure, found, label)
    elif found.against:
        _trend(figure, found, label)
    elif found.shared:
        _shared(figure, found, label)
    else:
        _whole(figure, found, label)
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if axis.get_scale() == "log":
            axis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    add_caption(figure, title, found.flags, f"{found.galaxies.sizes['galaxy']} galaxies")
    return finished(figure, path)


def _whole(figure: Figure, fit: "Population", label: str) -> None:
    """The share of the population below each value, beside the galaxies in order."""
    axes, shape = figure.subplots(), Shape(**fit.shape)
    _ranked(axes, fit)
    marks = shape.y_of(fit.galaxies["p50"].values) if _is_log(shape) else fit.galaxies["p50"].values
    marks = marks[marks > shape.low] if _is_log(shape) else marks
    values = np.linspace(marks.min() - 0.1 * np.ptp(marks), marks.max() + 0.1 * np.ptp(marks), 300)
    values = shape.value_of(values) if _is_log(shape) else values
    _band(axes, values, shape.below(values, _parameters(fit)), "population")
    if fit.above is not None:
        axes.axvline(fit.above, color=ORANGE, linewidth=0.8, linestyle="--")
    axes.set(xlabel=label, ylabel="Share below", xscale="log" if _is_log(shape) else "linear")
    axes.set_xlim(values[0], values[-1])


def _trend(figure: Figure, fit: "Population", label: str) -> None:
    """The mean among the galaxies, over any fraction."""
    panels = figure.subplots(1 + (fit.above is not None), sharex=True, squeeze=False)[:, 0]
    shape, against = Shape(**fit.shape), fit.galaxies["against"]
    x = np.linspace(float(against.min()), float(against.max()), 60)
    along_x = shape.at(_parameters(fit), x)
    _galaxies(panels[0], fit, against.values)
    _band(panels[0], x, shape.moments(along_x)["mean"], "mean")
    if not _is_log(shape):  # One long error bar must not flatten the rest.
        middle = fit.galaxies["p50"].values
        panels[0].set_ylim(middle.min() - 0.1 * np.ptp(middle), middle.max() + 0.1 * np.ptp(middle))
    panels[0].set(ylabel=label, yscale="log" if _is_log(shape) else "linear")
    if fit.above is not None:
        _band(panels[1], x, 1 - shape.below(np.array(fit.above), along_x))
        panels[1].set(
            ylabel=with_unit(f"Share above {fit.above:g}", fit.galaxies["p50"].attrs["units"]),
            ylim=(0, 1),
        )
    panels[-1].set_xlabel(with_unit(fit.against or "", against.attrs["units"]))


def _is_log(shape: Shape) -> bool:
    """Whether a logarithmic axis can show every galaxy."""
    return shape.log and not (shape.non_emitters or shape.exponential)


def _parameters(fit: "Population") -> dict[str, Array]:
    return {str(name): x.values[:CURVES, None] for name, x in fit.posterior.coords.items()}


def _band(axes: Axes, x: Array, curves: Array, label: str | None = None) -> None:
    low, middle, high = np.percentile(curves, [16, 50, 84], axis=0)
    axes.plot(x, middle, color=BLUE, label=label, zorder=4)
    band: dict[str, Any] = {"color": BLUE, "alpha": 0.3, "linewidth": 0, "zorder": 3}
    axes.fill_between(x, low, high, label=label and "68% interval", **band)


def _history(figure: Figure, fit: "Population") -> None:
    """The neutral fraction against redshift: the posterior of each bin, or of the whole sample."""
    axes, z = figure.subplots(), fit.galaxies["z"].values
    parts = [
        (z[part["rows"]], x) for part, x in zip(fit.bins, fit.binned.get("mean", ()), strict=True)
    ]
    fitted = [(redshifts, samples) for redshifts, samples in parts if np.isfinite(samples).all()]
    for bin_z, samples in fitted or [(z, fit.posterior["mean"])]:
        (low, middle, high), place = np.percentile(samples, [16, 50, 84]), np.median(bin_z)
        violin: Any = axes.violinplot(
            samples.values, [place], widths=0.12 * (np.ptp(z) + 1), showextrema=False
        )
        violin["bodies"][0].set(facecolor=BLUE, alpha=0.25)
        bars = [[middle - low], [high - middle]], [[place - bin_z.min()], [bin_z.max() - place]]
        axes.errorbar(place, middle, *bars, "s", color=BLUE, elinewidth=0.8)
    axes.plot([], [], "s", color=BLUE, label="median and 68% interval")
    axes.plot(z, np.full(z.size, 0.015), "|", color=GREY, label="galaxies")
    axes.set(xlabel="Redshift", ylabel="Mean neutral fraction", ylim=(0, 1))
    axes.set_xlim(z.min() - 0.5, z.max() + 0.5)


def _shared(figure: Figure, fit: "Population", label: str) -> None:
    above, below = figure.subplots(2, sharex=True)
    samples = fit.posterior["mean"].values
    above.hist(samples, 30, density=True, color=BLUE, alpha=0.6, label="shared value")
    above.set(ylabel="Posterior", yticks=[])
    _ranked(below, fit)
    below.axvspan(*np.percentile(samples, [16, 84]), color=BLUE, alpha=0.3, linewidth=0, zorder=3)
    below.set(xlabel=label, ylabel="Galaxies, in order", yticks=[])
    below.set_xscale("log" if fit.shape["log"] else "linear")


def _ranked(axes: Axes, fit: "Population") -> None:
    ranks = fit.galaxies["p50"].values.argsort().argsort()
    _galaxies(axes, fit, (ranks + 0.5) / ranks.size, sideways=True)


def _galaxies(axes: Axes, fit: "Population", place: Array, sideways: bool = False) -> None:
    low, middle, high = (fit.galaxies[name].values for name in ("p16", "p50", "p84"))
    kinds = fit.galaxies["constraint"].values
    is_few = middle.size <= MOST_BARS
    style: dict[str, Any] = {
        "color": GREY,
        "linestyle": "none",
        "rasterized": not is_few,
        "elinewidth": min(0.4, 25 / middle.size),
    }
    style |= {"markersize": 3, "alpha": 0.6} if is_few else {"markersize": 1, "alpha": 0.3}
    # An arrowhead must stand at a limit, so one that comes with a value and its errors is open.
    kinds = np.where((kinds != "measured") & (low < high), "prior", kinds)
    for kind, look in LOOKS.items():
        if (rows := (kinds == kind) & np.isfinite(place)).any():
            bars = np.array([middle - low, high - middle])[:, rows] if is_few else None
            x, y = (middle[rows], place[rows]) if sideways else (place[rows], middle[rows])
            options: dict[str, Any] = style | look | {"xerr" if sideways else "yerr": bars}
            if sideways:
                options["marker"] = {"v": "<", "^": ">"}.get(options["marker"], options["marker"])
            axes.errorbar(x, y, label=LABELS.get(kind, kind.replace("_", " ")), **options)


def _binned(figure: Figure, fit: "Population", label: str) -> None:
    """The mean of each bin among its galaxies, over the spread."""
    panels = figure.subplots(1 if fit.shared else 2, sharex=True, squeeze=False)[:, 0]
    bins, by, name = fit.to_dict()["bins"], fit.galaxies["by"], fit.by or ""
    if by.dtype.kind in "fiu":
        place = by.values.astype(float)
        panels[-1].set_xlabel(with_unit(name, by.attrs["units"]))
    else:
        texts = sorted(set(by.values.tolist()) - {""})
        places = {text: float(index) for index, text in enumerate(texts)}
        place = np.array([places.get(text, np.nan) for text in by.values.tolist()])
        place += (even_shares(place.size) - 0.5) / 2
        turned = {"rotation": 45, "ha": "right"} if sum(map(len, texts)) > 40 else {}
        panels[-1].set_xticks(range(len(bins)), [literal(t[:24]) for t in texts], **turned)
        panels[-1].set_xlabel(literal(name))
    _galaxies(panels[0], fit, place)
    for axes, key in zip(panels, ("mean", "spread"), strict=False):
        for index, part in enumerate(bins):
            if entry := part["parameters"].get(key):
                x = index if part["median"] is None else part["median"]
                edges = [x if edge is None else edge for edge in part["edges"] or (x, x)]
                _mark(axes, x, np.clip(edges, np.nanmin(place), np.nanmax(place)), entry)
    panels[0].plot([], [], "s", color=BLUE, label="shared value" if fit.shared else "population")
    panels[0].set(ylabel=label, yscale="log" if _is_log(Shape(**fit.shape)) else "linear")
    if not fit.shared:
        unit = fit.galaxies["p50"].attrs["units"]
        panels[1].set_ylabel(f"Spread ({unit_label(unit)})" if unit else "Spread")
        panels[1].set_ylim(0, 1.1 * panels[1].get_ylim()[1])


def _mark(axes: Axes, x: float, edges: Array, entry: dict[str, Any]) -> None:
    y, look = entry.get("limit", entry["p50"]), LOOKS[entry["constraint"]]
    bar = None if "limit" in entry else [[y - entry["p16"]], [entry["p84"] - y]]
    look = look | {"marker": "s"} if look["marker"] == "o" else look
    axes.errorbar(x, y, bar, abs(edges - x)[:, None], color=BLUE, zorder=4, **look)
