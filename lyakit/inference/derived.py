"""The rows of a fit's table: the parameters, and what follows from them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lyakit._support.arrays import Array, Values
from lyakit.finding.windows import LineWindows
from lyakit.inference.prediction import pixels_by_group
from lyakit.model.forward import Model
from lyakit.model.priors import Fixed
from lyakit.model.transmission import BASELINE_Z, MODELS_AT_ONCE, LineTotals, transmitted
from lyakit.results.constraints import MEASURED, OPEN_END, UPPER_LIMIT, inherited
from lyakit.results.quantity import Quantity

BASELINE_EW = "ew_reionised"
"""The row that has the line as it would be seen if reionisation were over."""


def labels_of(model: Model, free: Collection[str], has_line: bool) -> dict[str, dict[str, Any]]:
    """The attributes of `z` and of each parameter. One that is fixed by default, and is not
    `free`, stands for a part of the model that is switched off. So does a line that is not seen."""
    labels: dict[str, dict[str, Any]] = {"z": {"long_name": "the model's redshift", "nuisance": 1}}
    of_the_igm = model.igm.parameters if model.igm else ()
    for p in model.parameters:
        labels[p.name] = {"units": p.unit, "long_name": p.description, "log": int(p.log)}
        labels[p.name]["part"] = "geometry" if p in model.geometry.parameters else "degrader"
        is_idle = isinstance(p.prior, Fixed) and p.name not in free
        is_idle |= p.name in model.geometry.line_parameters and not has_line
        labels[p.name] |= {"nuisance": 1} if p in of_the_igm or is_idle else {}
    return labels


def derived(
    lines: LineWindows, models: Sequence[Model], parameters: dict[str, Quantity]
) -> dict[str, Quantity]:
    """From the samples that are kept of the `parameters`."""
    values, repeats = _distinct({name: quantity.samples for name, quantity in parameters.items()})
    geometry, shape = models[0].geometry, values["z"].shape
    about: dict[str, Any]
    flat, found = {name: samples.ravel() for name, samples in values.items()}, {}
    has_line, igm = geometry.evaluate_line(_first(flat)).any(), models[0].igm
    totals = _transmitted(lines, models, values) if igm and has_line else None
    if geometry.gives_escape_fraction:
        # Where the line's total is that fraction, its profile need not be made again.
        escape = (
            totals.emitted if totals and geometry.line_is_escape else geometry.checked_escape(flat)
        )
        found["f_esc_gas"] = escape, {"long_name": "the model's own escape fraction"}
    share = totals.share if totals else np.ones(shape)
    if totals:
        found["f_igm"] = share, {"long_name": "share of the line that the IGM transmits"}
    if geometry.line_parameters and has_line:
        emitted = values[strength := geometry.line_parameters[0]]
        about = {"units": "Angstrom", "long_name": "rest-frame equivalent width"}
        found["ew"] = emitted * share, about
        if igm and len((later := igm.at_redshift(BASELINE_Z)).parameters) < len(igm.parameters):
            share = _transmitted(lines, [replace(one, igm=later) for one in models], values).share
            about = {"units": "Angstrom", "long_name": "the same, if reionisation were over"}
            about |= {"strength": strength, "like_a_wing": " ".join(geometry.like_a_wing)}
            found[BASELINE_EW] = emitted * share, about
    found |= {name: (v.values, v.attrs) for name, v in geometry.derived(flat).items()}

    samples = np.stack([q.samples[:, :256] for q in parameters.values()], axis=1)
    constraints = np.column_stack([q.constraint for q in parameters.values()])
    columns = np.reshape([np.ravel(column) for column, _ in found.values()], (-1, *shape))
    columns = columns[..., repeats]
    rows = {
        name: Quantity.of(column, about if name == "ew" else {"nuisance": 1, **about}, constraint)
        for (name, (_, about)), column, constraint in zip(
            found.items(), columns, inherited(columns, samples, constraints), strict=True
        )
    }
    if seen := rows.get("ew"):  # The data limit it even where the IGM could hide any line.
        is_limit = (seen.at.p05 <= OPEN_END * seen.at.p50) | (seen.constraint == UPPER_LIMIT)
        rows["ew"] = seen._replace(constraint=np.where(is_limit, UPPER_LIMIT, MEASURED))
    return rows


def _distinct(values: Values) -> tuple[Values, Array | slice]:
    """The samples without their repeats, and the columns that restore those. Resampling repeats
    most of a sampler's draws, and a model of each would cost a good part of a fit."""
    _, first, repeats = np.unique(
        sum(x.sum(axis=0) for x in values.values()), return_index=True, return_inverse=True
    )
    has_repeats = first.size < repeats.size
    if has_repeats and all((x[:, first[repeats]] == x).all() for x in values.values()):
        return {name: x[:, first] for name, x in values.items()}, repeats
    return values, slice(None)


def _first(values: Values) -> Values:
    return {name: samples[:1] for name, samples in values.items()}


def _transmitted(lines: LineWindows, models: Sequence[Model], values: Values) -> LineTotals:
    geometry, totals = models[0].geometry, np.zeros((2, *values["z"].shape))
    for rows, pixels, _ in pixels_by_group(lines, models, totals.shape[2]):
        some = {name: x[rows].ravel() for name, x in values.items()}
        size = MODELS_AT_ONCE if rows.stop - rows.start == 1 else some["z"].size
        igm = models[rows.start].igm
        assert igm
        found = transmitted(geometry, igm, pixels, some, size)
        totals[:, rows] = np.reshape(found, (2, -1, totals.shape[2]))
    return LineTotals(*totals)
