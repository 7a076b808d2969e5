"""`lyakit.fit_population`: what a sample's galaxies say together of one quantity."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from lyakit._support import storage
from lyakit._support.arguments import checks_types
from lyakit._support.arrays import Array
from lyakit._support.bins import Bin, Bins, check_bins, split_by
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import single_threaded
from lyakit._support.paths import as_path
from lyakit.catalogues import batch_files
from lyakit.catalogues.batches import BatchResult
from lyakit.model.parameters import Parameter
from lyakit.populations import remarks, trends
from lyakit.populations.baseline import DRAWS, Baseline, usual_baseline
from lyakit.populations.choices import named_shape, shapes_for
from lyakit.populations.hierarchy import SAMPLES, Inferred, Likelihoods, infer
from lyakit.populations.members import (
    FEWEST_GALAXIES,
    Members,
    check_name,
    column_of,
    is_exact,
    is_fitted,
    members_of,
)
from lyakit.populations.refits import ROUGH, Refitter
from lyakit.populations.reionisation import (
    NEUTRAL,
    magnitudes_of,
    neutral_members,
    redshifts_of,
    shows_wings,
    with_model_error,
)
from lyakit.populations.result import KIND, Population
from lyakit.populations.sampled import Sampled
from lyakit.populations.shape import LOGNORMAL, Shape
from lyakit.populations.summaries import Question, summary_of
from lyakit.populations.tables import is_equivalent_width, table_as_batch
from lyakit.remarks import ROUTINE_NOTES

BASELINE_FROM, BASELINE_TO = 2.5, 6.5
"""A baseline's median redshift must lie between these."""


class _Part(NamedTuple):
    """The whole sample, or one bin, once it is fitted."""

    found: Inferred
    posterior: xr.Dataset
    warnings: dict[str, str]
    diagnostics: dict[str, Any]


@checks_types
def fit_population(
    batch: Any,
    parameter: str,
    *,
    above: float | None = None,
    against: str | None = None,
    at: float | None = None,
    shape: str | None = None,
    shared: bool = False,
    baseline: Any = None,
    by: str | ArrayLike | None = None,
    bins: Bins = None,
    log: bool | None = None,
    exclude: str | Sequence[str] = (),
    refit: bool = True,
    workers: int | None = None,
    progress: bool = True,
) -> Population:
    """The mean and the intrinsic spread of a quantity over a sample of galaxies.

    Each galaxy counts by its likelihood, so errors do not widen the spread, and limits count.
    Selection effects are not modelled.

    Args:
        batch: the folder that `batch` wrote, its `results.nc`, what it returned, or what
            `open_batch` gives. Or a table, as a file, a DataFrame or an astropy Table, with the
            columns NAME, NAME_error and, for 3σ upper limits, NAME_limit.
        parameter: any quantity in its table, such as "log_nh" or "ew". Or "igm_neutral", the
            Universe's neutral fraction, from fits by `damped` or from equivalent widths.
        above: a value. The result then has the `fraction` of the population above it.
        against: a column or a quantity. The result then has the `slope` of the mean with it.
        at: the value of that one at which the rest is given; by default its mean.
        shape: "gaussian", "lognormal" or "exponential". By default the evidence chooses. For an
            equivalent width, the last two are those of the emitters, beside a share of others.
        shared: whether all the galaxies have one value, as they do of the neutral fraction.
        baseline: for the neutral fraction, your own equivalent widths at z = 5 to 6: a batch, a
            table, or their `Population` or its file.
        by: a column of the catalogue or of the results, or a value for each row, to split by.
        bins: into how many equal parts numbers are split, by default two; or their edges. Text
            is split by value.
        log: whether the whole population is a Gaussian in the log of the quantity, or in the
            quantity. `mean` and `spread` are in the quantity's own unit either way.
        exclude: flags. Rows that have any are left out.
        refit: whether the galaxies may be fitted again, by so many `workers`, if the population of
            a fitted parameter needs that.
    """
    check_bins(by, bins)
    exclude = [exclude] if isinstance(exclude, str) else list(exclude)
    named = named_shape(shape, log)
    is_neutral, shared = parameter == NEUTRAL, shared or parameter == NEUTRAL
    _check_question(parameter, above, against, at, shared)
    if baseline is not None and not is_neutral:
        raise LyakitError(f"A baseline is for the neutral fraction, {NEUTRAL}.")
    names = ["ew"] if is_neutral else [parameter, *filter(None, [against])]
    with _opened(batch, names) as stored, single_threaded():
        about, usual = dict[str, Any](), None
        if is_neutral:
            usual = usual_baseline() if baseline is None else _own_baseline(baseline)
            members = neutral_members(stored, exclude, usual)
        else:
            check_name(stored, parameter)
            about = dict(stored[parameter].attrs)
            if not (named or shared) and is_fitted(stored, parameter) and about.get("log"):
                named = LOGNORMAL
            lacking = trends.lacking(stored, against)
            members = members_of(stored, parameter, exclude, lacking, named == LOGNORMAL)
        column = None if by is None else _column(stored, by)
        shapes = shapes_for(members.likelihoods, parameter, named, bool(log), shared)
        trend = trends.trend_of(stored, against, members.likelihoods, members.rows)
        shapes = [replace(offered, x_mean=trend.mean, x_scale=trend.scale) for offered in shapes]
        at = trend.mean if at is None else at
        asked = Question(parameter, about.get("units", ""), above, against, trend.unit, at)

        source: Likelihoods | Refitter = trend.galaxies
        if isinstance(source, Sampled) and (shows_wings(stored) or not is_neutral):
            refusal = "" if refit else "Allow them to be fitted again."
            exact = is_exact(stored, members.rows)
            source = Refitter(stored, members.rows, source, exact, workers, progress, refusal)
        whole = _fitted(source, shapes, asked, has_bins=by is not None)
        galaxies = _galaxies(stored, members, asked, column, trend)
        if is_neutral and np.isfinite(z := redshifts_of(stored)[members.rows]).all():
            galaxies["z"] = "galaxy", z
        name = by if isinstance(by, str) else "value"
        parts = [] if column is None else split_by(name, galaxies["by"].values, bins)
        by_bin = {
            part.label: _fitted(source.select(part.rows), [whole.found.shape], asked)
            for part in parts
            if part.rows.size >= FEWEST_GALAXIES
        }
        if parts and not by_bin:
            raise LyakitError(
                f"No bin of {name} holds {FEWEST_GALAXIES} galaxies. Give fewer, or other edges."
            )
        warnings = remarks.merged(
            whole.warnings, {label: fit.warnings for label, fit in by_bin.items()}
        )
        warnings |= remarks.flag_sample(stored, members, asked, trend.x)
        notes = remarks.notes_on_fit(whole.diagnostics, shapes, whole.found)
        diagnostics = whole.diagnostics | {ROUTINE_NOTES: notes.copy()}
        notes += remarks.notes_on_bins(parts, members, name, parameter)
        notes += remarks.notes_on(stored, members, parameter, exclude)
        if usual:
            notes += remarks.notes_on_neutral(stored, members, usual)
            warnings |= remarks.flag_neutral(stored, members)
    return Population(
        posterior=whole.posterior,
        binned=_binned([by_bin.get(part.label) for part in parts], whole.posterior),
        galaxies=galaxies,
        parameter=parameter,
        shared=bool(shared),
        shape=asdict(whole.found.shape),
        by=None if by is None else name,
        bins=[_described(part, by_bin.get(part.label), galaxies) for part in parts],
        left_out=members.left_out,
        warnings=warnings,
        notes=notes,
        diagnostics=diagnostics,
        provenance={"batch": _name_of(batch), "exclude": exclude, "versions": storage.versions()},
        above=above,
        against=against,
        at=asked.at if against else None,
    )


def _check_question(
    parameter: str, above: float | None, against: str | None, at: float | None, shared: bool
) -> None:
    for name, value in (("above", above), ("at", at)):
        if value is not None:
            Parameter(name, -1e300, 1e300).one(value)
    if at is not None and not against:
        raise LyakitError("--at is a value of the quantity of a trend: name that with --against.")
    if against == parameter:
        raise LyakitError(f"A trend of {parameter} needs another quantity to be against.")
    if against and parameter == NEUTRAL:
        raise LyakitError("For the neutral fraction against redshift, use --by z with --bins.")
    if above is not None and shared:
        raise LyakitError("Galaxies that share one value have no fraction above another.")


def _fitted(
    source: Likelihoods | Refitter, shapes: list[Shape], asked: Question, has_bins: bool = False
) -> _Part:
    galaxies: Likelihoods
    if isinstance(source, Refitter):
        found, galaxies = source.infer(shapes), source.galaxies
        diagnostics = source.diagnostics
    else:
        found, galaxies, diagnostics = infer(source, shapes), source, {}
    found = with_model_error(found) if asked.name == NEUTRAL else found
    diagnostics |= {
        "shape": found.shape.name,
        "sampling_noise": found.noise,
        "shape_chi2": found.misfit,
    }
    posterior = summary_of(found, asked, galaxies)
    warnings = remarks.flags_of(found, posterior, galaxies, diagnostics, asked.name)
    # Bins are there because the value may differ among them.
    if found.shape.shared and not (has_bins or galaxies.is_uninformative):
        varied = infer(galaxies, [replace(found.shape, shared=False)], ROUGH)
        warnings |= remarks.flag_disagreement(varied.log_evidence - found.log_evidence, asked.name)
    return _Part(found, posterior, warnings, diagnostics)


def _own_baseline(given: Any) -> Baseline:
    """The user's baseline, with its trend against the UV magnitude if every galaxy has one."""
    if isinstance(given, str | os.PathLike) and storage.kind_of(as_path(given)) == KIND:
        given = Population.load(given)
    if not isinstance(given, Population):
        with _opened(given, ["ew"]) as stored:
            against = "m_uv" if np.isfinite(magnitudes_of(stored)).all() else None
            z = redshifts_of(stored)
        if (z := z[np.isfinite(z)]).size and not BASELINE_FROM < np.median(z) < BASELINE_TO:
            raise LyakitError(
                f"A baseline should lie just after reionisation, at z = 5 to 6, but these galaxies "
                f"are at z = {np.median(z):.1f}. To use them anyway, give their saved population."
            )
        given = fit_population(given, "ew", against=against, progress=False)
    if not is_equivalent_width(given.parameter) or given.against not in (None, "m_uv"):
        raise LyakitError(
            "A baseline is a population of ew, with no trend or with one against m_uv."
        )
    draws = {str(name): x.values[:DRAWS] for name, x in given.posterior.coords.items()}
    bright, faint = (
        np.quantile(given.galaxies["against"], [0.05, 0.95]) if given.against else (0, 0)
    )
    source = f"your own, from {given.galaxies.sizes['galaxy']} galaxies"
    return Baseline(Shape(**given.shape), draws, (bright, faint), source)


def _opened(batch: Any, names: list[str]) -> AbstractContextManager[xr.Dataset]:
    if isinstance(batch, xr.Dataset):
        if (
            batch.attrs.get("lyakit_kind") != "batch"
            or not {"status", "flags", "name"} <= set(batch)
            or "spectrum" not in batch.dims
        ):
            raise LyakitError("This Dataset is not a batch. Give what `open_batch` returns.")
        return nullcontext(batch)
    if hasattr(batch, "columns"):
        return nullcontext(table_as_batch(batch, names))
    path = batch.folder if isinstance(batch, BatchResult) else as_path(batch)
    if path.name == batch_files.TABLE and (path.parent / batch_files.SAMPLES).exists():
        path = path.parent
    if not (path / batch_files.SAMPLES if path.is_dir() else path).exists():
        raise LyakitError(
            f"{path} is no table, and holds no {batch_files.SAMPLES}. Give a table, or the folder "
            "of a finished `lyakit batch`."
        )
    if path.is_dir() or path.suffix == ".nc" or storage.kind_of(path):
        return batch_files.open_batch(path)
    return nullcontext(table_as_batch(path, names))


def _name_of(batch: Any) -> str:
    is_held = isinstance(batch, xr.Dataset) or hasattr(batch, "columns")
    return "in memory" if is_held else str(getattr(batch, "folder", batch))


def _column(stored: xr.Dataset, by: str | ArrayLike) -> tuple[Array, str]:
    if isinstance(by, str):
        return column_of(stored, by)
    values, count = np.asarray(by), stored.sizes["spectrum"]
    if values.shape != (count,):
        raise LyakitError(f"Give one value to split by for each of the batch's {count} rows.")
    return values if values.dtype.kind in "fiu" else values.astype(str), ""


def _galaxies(
    stored: xr.Dataset,
    members: Members,
    asked: Question,
    column: tuple[Array, str] | None,
    trend: trends.Trend,
) -> xr.Dataset:
    unit, rows = {"units": asked.unit}, members.rows
    percentiles = zip(("p16", "p50", "p84"), trend.galaxies.percentiles.T, strict=True)
    table: dict[str, Any] = {name: ("galaxy", values, unit) for name, values in percentiles}
    table["row"] = "galaxy", rows
    table["name"] = "galaxy", stored["name"].values[rows]
    table["constraint"] = "galaxy", members.constraints
    if column:
        by, by_unit = column
        table["by"] = "galaxy", by[rows], {"units": by_unit}
    if asked.against:
        table["against"] = "galaxy", trend.x, {"units": asked.against_unit}
    return xr.Dataset(table)


def _binned(by_bin: Sequence[_Part | None], like: xr.Dataset) -> xr.Dataset:
    """The variables of `like` for each bin, with NaN for a bin that was not fitted."""
    if not by_bin:
        return xr.Dataset()
    empty, variables = np.full(SAMPLES, np.nan), {}
    for name in map(str, like):
        samples = [fit.posterior[name].values if fit else empty for fit in by_bin]
        attrs = {key: like[name].attrs[key] for key in ("units", "long_name")}
        variables[name] = ("bin", "sample"), np.array(samples), attrs
    return xr.Dataset(variables)


def _described(part: Bin, fit: _Part | None, galaxies: xr.Dataset) -> dict[str, Any]:
    values = galaxies["by"].values[part.rows]
    is_number = values.size and values.dtype.kind in "fiu"
    rows = fit.posterior if fit else {}
    return {
        "label": part.label,
        "count": part.rows.size,
        # JSON has no infinity.
        "edges": part.edges and [edge if np.isfinite(edge) else None for edge in part.edges],
        "median": float(np.median(values)) if is_number else None,
        **({"rows": part.rows.tolist()} if "z" in galaxies else {}),
        "constraints": {name: row.attrs["constraint"] for name, row in rows.items()},
        "flags": list(fit.warnings) if fit else [],
        "diagnostics": fit.diagnostics if fit else {},
    }
