"""The rows of a population's table: what follows from its parameters, and how surely."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, even_normals
from lyakit.model.priors import Uniform
from lyakit.populations.hierarchy import SAMPLES, Inferred, Likelihoods, prior_points
from lyakit.populations.measured import Measured
from lyakit.populations.reionisation import NEUTRAL
from lyakit.populations.shape import Parameters, Shape
from lyakit.results.constraints import CONSTRAINTS, MEASURED, PRIOR, SHARES, constraint_of

UNMOVED = 0.9
"""A neutral fraction whose error is this share of the prior's is not measured."""
ANY_SHAPE = {"mean", "spread", "fraction", "slope"}


class Question(NamedTuple):
    """What is asked of the quantity `name`: the fraction `above` a value, and the trend `against`
    another quantity, with all else given `at` one value of that."""

    name: str
    unit: str
    above: float | None
    against: str | None
    against_unit: str
    at: float


def summary_of(found: Inferred, asked: Question, galaxies: Likelihoods) -> xr.Dataset:
    """The rows on `sample`, with the shape's parameters as coordinates. If the galaxies say nothing
    at all, they are samples of the prior."""
    shape, is_uninformative = found.shape, galaxies.is_uninformative
    before = shape.parameters(prior_points(len(shape.names)))
    parameters = before if is_uninformative else found.parameters
    rows, prior = _rows(shape, parameters, asked), _rows(shape, before, asked)
    start = SAMPLES
    # The answers that every shape gives allow for the doubt about which is right.
    for chance, rival in () if is_uninformative else found.rivals:
        theirs = _rows(rival.shape, rival.parameters, asked)
        part = slice(start - round(chance * SAMPLES), start)
        start = part.start
        for name in rows.keys() & ANY_SHAPE:
            rows[name] = np.concatenate(
                [rows[name][:start], theirs[name][part], rows[name][part.stop :]]
            )
    if asked.above is not None and not asked.against and isinstance(galaxies, Measured):
        chances = galaxies.above(
            shape, shape.parameters(np.median(found.points, axis=1)), asked.above
        )
        rows["fraction"] = _as_counted(rows["fraction"], chances)
    variables = {}
    for name, (unit, text) in _labels(shape, asked).items():
        if name in rows:
            # A population in the log is judged there, where its prior is flat.
            judged = f"{name}_log10" if f"{name}_log10" in rows else name
            kind = PRIOR if is_uninformative else _constraint(rows[judged], prior[judged], judged)
            if asked.name == NEUTRAL and not is_uninformative:  # The field quotes its interval.
                kind = PRIOR if rows[name].std() > UNMOVED * prior[name].std() else MEASURED
            about = {"units": unit, "long_name": text, "constraint": CONSTRAINTS[kind]}
            variables[name] = "sample", rows[name], about
    return xr.Dataset(variables, {name: ("sample", x) for name, x in parameters.items()})


def _as_counted(fraction: Array, chances: Array) -> Array:
    """The shape's `fraction`, moved to the mean of the galaxies' own `chances` of being above.

    That is the plain count if they are measured well, whatever the shape. Where the shape claims to
    know it better than such a count could, its error grows to that of the count.
    """
    spread = np.sqrt(max(chances.var() / chances.size - fraction.var(), 0))
    shift = chances.mean() - np.median(fraction) + spread * even_normals(SAMPLES, 9)
    return np.asarray(np.clip(fraction + shift * (chances.sum() > 1), 0, 1))


def _rows(shape: Shape, p: Parameters, asked: Question) -> Parameters:
    at_x = shape.at(p, asked.at)
    rows = {"spread": np.zeros(SAMPLES)} | shape.moments(at_x)
    if shape.exponential:
        rows["scale"] = 10 ** at_x["centre"]
    if asked.above is not None:
        rows["fraction"] = 1 - shape.below(np.array(asked.above), at_x)
    if shape.x_scale:
        step = 0.01 * shape.x_scale
        before, after = (shape.moments(shape.at(p, asked.at + x)) for x in (-step, step))
        for name in before.keys() & {"mean", "mean_log10"}:
            rows[name.replace("mean", "slope")] = (after[name] - before[name]) / (2 * step)
    return rows


def _labels(shape: Shape, asked: Question) -> dict[str, tuple[str, str]]:
    name, unit, _, against, per, _ = asked
    logged = f"log10({name} / {unit})" if unit else f"log10({name})"
    where = f" at {against} = {asked.at:.4g}" if against else ""
    mean = f"the shared value of {name}" if shape.shared else f"the mean of {name}"
    slope_unit = _unit_of_ratio(unit, per)
    return {
        "mean": (unit, mean + where),
        "spread": (unit, "its standard deviation, without the errors"),
        "fraction": ("", f"the share above {asked.above or 0:g}"),
        "slope": (slope_unit, f"the change of the mean with {against}"),
        "emitters": ("", "the share that has any emission"),
        "scale": (unit, "the mean of those, whose tail falls by e in that"),
        "mean_log10": ("", f"the mean of {logged}"),
        "spread_log10": ("dex", "its standard deviation"),
        "slope_log10": ("dex", f"its change with {against}"),
    }


def _unit_of_ratio(unit: str, per: str) -> str:
    """Such as "Angstrom/mag", "1/Angstrom" or "Angstrom/(km/s)"."""
    if not per:
        return unit
    return "" if unit == per else f"{unit or 1}/{per if per.isalpha() else f'({per})'}"


def _constraint(samples: Array, prior: Array, name: str) -> int:
    """Whether a quantity is measured, is a limit or is only the prior. As for a fit's parameter,
    that depends on where the posterior lies among samples of the `prior`."""
    if not np.ptp(prior):
        return PRIOR
    if name == "fraction":
        kind = int(constraint_of(np.quantile(samples, SHARES)[None], [Uniform(0, 1)])[0][0])
        return MEASURED if kind == PRIOR else kind
    if not name.startswith(("mean", "spread")):
        widths = [np.ptp(np.quantile(x, [0.16, 0.84])) for x in (samples, prior)]
        return PRIOR if name.startswith("slope") and widths[0] > 0.8 * widths[1] else MEASURED
    low = 0 if name.startswith("spread") else min(samples.min(), prior.min())
    steps = np.linspace(0, 1, 41)
    nodes = [low, *np.quantile(prior, steps[1:-1]), max(samples.max(), prior.max())]
    shares = np.interp(np.quantile(samples, SHARES), nodes, steps)
    return int(constraint_of(shares[None], [Uniform(0, 1)])[0][0])
