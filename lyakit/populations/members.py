"""The galaxies of a stored batch that say something of one quantity, and what each says."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtri

from lyakit._support.arrays import Array, best_of_each, even_shares, pick
from lyakit._support.errors import LyakitError, unknown_name
from lyakit.catalogues.batch_files import columns_by_row
from lyakit.measuring.shared_rows import DETECTED
from lyakit.model.priors import Fixed, Prior, rebuild_prior
from lyakit.populations.likelihoods import Likelihoods, Measured, Reweighted
from lyakit.results import migrations
from lyakit.results.columns import PERCENTILES
from lyakit.results.symbols import limited
from lyakit.spectra.readers.cells import MISSING
from lyakit.spectra.readers.table import plain_name

FEWEST_GALAXIES = 2
FEWEST_SAMPLES, STAND_INS = 16, 64
"""A posterior with fewer samples is replaced by so many, drawn from its stored percentiles."""
VALUES_AT_ONCE, ROWS_AT_ONCE = 500_000, 1000
FAILED, EXCLUDED = "failed in the batch", "have a flag that you excluded"
REPEATED = "repeat a galaxy that another row measures better"
REDSHIFTS = ("z", "z_sys")


class Members(NamedTuple):
    """The n galaxies that count.

    Attributes:
        rows: (n,) their positions in the batch.
        constraints: (n,) as in its table.
        left_out: how many other rows there are, by the reason.
        flags: how many of the n have each.
        samples: how many are stored of each; None if the quantity has no prior to take out.
    """

    rows: Array
    likelihoods: Likelihoods
    constraints: Array
    left_out: dict[str, int]
    flags: dict[str, int]
    samples: int | None


class _Values(NamedTuple):
    """What the table of a batch of n rows says of one quantity.

    Attributes:
        marks: (n, 3) the 16th, 50th and 84th percentiles; or a limit, three times.
        constraints: (n,) whether each is measured, is a limit, or is only the prior.
        upper, lower: (n,) the limits, with NaN where there is none.
        has_percentiles: (n,) whether the row has a value, and not only a limit.
    """

    marks: Array
    constraints: Array
    upper: Array
    lower: Array
    has_percentiles: Array


def members_of(batch: xr.Dataset, name: str, exclude: Collection[str]) -> Members:
    """The galaxies that say something of the quantity `name`, and have no flag in `exclude`."""
    status = batch["status"].values
    _check_name(batch, name, status)
    values = _values_of(batch, name)
    has_limit = (values.upper > 0) | (values.lower > 0)
    is_fitted = "part" in batch[name].attrs and name != "z"

    flags = [text.split() for text in batch["flags"].values.tolist()]
    reasons = {
        FAILED: status != "ok",
        EXCLUDED: np.array([not set(exclude).isdisjoint(raised) for raised in flags]),
        f"have no {name}": ~values.has_percentiles & ~has_limit,
    }
    if is_fitted:
        priors = _priors(batch, name, values.has_percentiles)
        reasons[f"had {name} fixed"] = np.array([isinstance(prior, Fixed) for prior in priors])
    elif name not in REDSHIFTS and not is_derived(batch, name):
        reasons[f"have only a guess of {name}"] = values.constraints == "prior"
    usable = np.flatnonzero(~np.any(list(reasons.values()), axis=0))
    rows = _best_of_each_galaxy(batch, name, values, usable)
    reasons[REPEATED] = ~np.isin(np.arange(status.size), rows)
    reason = np.select(list(reasons.values()), list(reasons), "")
    left_out = Counter(reason[reason != ""].tolist())
    if rows.size < FEWEST_GALAXIES:
        why = "".join(f" {count} {text}." for text, count in left_out.items())
        raise LyakitError(
            f"A population needs at least {FEWEST_GALAXIES} galaxies with {name}, but of the "
            f"batch's {status.size} rows, {rows.size} can be used.{why}"
        )

    _check_unit(batch, name, usable)
    marks = values.marks[rows]
    likelihoods: Likelihoods
    if is_fitted:
        used_priors = [prior for row in rows.tolist() if (prior := priors[row])]
        likelihoods = Reweighted(_samples(batch, name, rows, values.marks), used_priors, marks)
    else:
        divisor_snr, dividend_error = _as_ratio(batch, name)
        likelihoods = Measured(
            marks, values.upper[rows], values.lower[rows], divisor_snr[rows], dividend_error[rows]
        )
    flag_counts = Counter(flag for row in rows.tolist() for flag in flags[row])
    return Members(
        rows=rows,
        likelihoods=likelihoods,
        constraints=values.constraints[rows],
        left_out=dict(left_out),
        flags=dict(flag_counts.most_common()),
        samples=batch.sizes["sample"] if is_fitted else None,
    )


def _values_of(batch: xr.Dataset, name: str) -> _Values:
    marks = np.column_stack([_numbers(batch, f"{name}_p{p}") for p in PERCENTILES])
    has_percentiles = np.isfinite(marks).all(axis=1)
    stated = batch.get(f"{name}_constraint")
    constraints = (
        np.full(len(marks), "measured", object) if stated is None else stated.values.copy()
    )
    # `measure` keeps a limit as a quantity of its own.
    upper = _numbers(batch, f"{name}_limit_p50")
    lower = _numbers(batch, f"{name}_lower_limit_p50")
    if name == "ew" and "ew_lower_limit" not in batch:  # A fit that detected no continuum.
        lower = np.where(constraints == "lower_limit", _numbers(batch, "ew_limit"), np.nan)
    constraints[upper > 0] = "upper_limit"
    constraints[lower > 0] = "lower_limit"
    # A forced measurement says more than the limit that was made of it.
    upper[has_percentiles] = np.nan
    limit = np.fmax(upper, lower)
    marks[limit > 0] = limit[limit > 0, None]
    return _Values(marks, constraints, upper, lower, has_percentiles)


def _best_of_each_galaxy(batch: xr.Dataset, name: str, values: _Values, rows: Array) -> Array:
    """Of these `rows`, the one of each galaxy that says most of the quantity, in ascending order.

    That is the row with the smallest error, or else the one with the highest lower limit.
    """
    heading = next((n for n in batch if str(n).lower() == "input_galaxy"), None)
    if heading is None:
        return rows
    low, _, high = values.marks.T
    errors = (high - low) / 2
    if batch[name].attrs.get("log"):  # A scale is judged by its relative error.
        errors = errors / np.maximum(abs(high + low) / 2, 1e-300)
    errors = np.where(values.upper > 0, values.upper / DETECTED, errors)
    errors[values.lower > 0] = np.nan
    if name not in REDSHIFTS:
        errors[values.constraints == "prior"] = np.nan
    # Of equal errors the first is taken, so the highest lower limits are put first.
    rows = rows[np.argsort(-values.lower[rows], kind="stable")]
    cells = [str(cell).strip() for cell in batch[heading].values]
    labels = [row if MISSING.fullmatch(cells[row]) else cells[row] for row in rows.tolist()]
    return np.sort(rows[best_of_each(labels, errors[rows])])


def is_measured(batch: xr.Dataset) -> bool:
    """Whether the batch is of `measure`, which alone reports the continuum."""
    return "continuum" in batch


def is_derived(batch: xr.Dataset, name: str) -> bool:
    """Whether a quantity follows from a fit's parameters, so that their priors shape it."""
    return name != "z" and "nuisance" in batch[name].attrs and "part" not in batch[name].attrs


def column_of(batch: xr.Dataset, name: str) -> tuple[Array, str]:
    """A column of the catalogue, or else of the results, and its unit. A quantity gives its median.

    Text that is all numbers becomes numbers."""
    columns, wanted = columns_by_row(batch), plain_name(name)
    for candidate in (f"input_{name}", name, f"{name}_p50", f"input_{wanted}", wanted):
        matches = [n for n in columns if n == candidate]
        matches = matches or [n for n in columns if plain_name(n) == candidate]
        if matches:
            break
    else:
        # A heading's unit, as in "mass (Msun)", became part of the stored name.
        matches = [n for n in columns if n.lower().startswith(f"input_{wanted}_") and n[-1] == "_"]
    if len(matches) != 1:
        listed = {n.removeprefix("input_").removesuffix("_p50") for n in columns}
        ends = "_p16", "_p84", "_constraint", "_limit", "_unit"
        raise unknown_name("column", name, {n for n in listed if not n.endswith(ends)})
    (heading,) = matches
    column = batch[heading]
    if heading.endswith("_p50"):
        _check_unit(batch, heading.removesuffix("_p50"), np.flatnonzero(column.notnull()))
    values, unit = column.values, column.attrs.get("units", "")
    if values.dtype.kind in "fiu":
        return values, unit
    texts = np.char.strip(values.astype(str))
    try:
        return np.where(texts == "", "nan", np.char.replace(texts, ",", ".")).astype(float), unit
    except ValueError:
        return texts, unit


def _check_name(batch: xr.Dataset, name: str, status: Array) -> None:
    if not (status == "ok").any():
        raise LyakitError(f"Every row of the batch failed. The first says: {status[0]}")
    known = [str(n) for n, x in batch.items() if "sample" in x.dims and limited(str(n)) == n]
    if name not in known:
        about = json.loads(batch.attrs["lyakit_metadata"])
        method = str(about.get("method", "")).strip("\"'")
        raise LyakitError(
            f"The batch, made by {method}, has no {name}. {unknown_name('parameter', name, known)} "
            "Which there are depends on the method, the geometry, the redshifts and --igm."
        )


def _check_unit(batch: xr.Dataset, name: str, rows: Array) -> None:
    """Refuse a quantity that these `rows` do not all have in one unit."""
    if f"{name}_unit" in batch:
        if len(units := set(batch[f"{name}_unit"].values[rows])) == 1:
            return
        listed = f" ({', '.join(sorted(unit or 'none' for unit in units))})"
    elif name in ("flux", "continuum") and "units" not in batch[name].attrs:
        listed = ""  # Format 2 did not keep the unit of each row.
    else:
        return
    raise LyakitError(
        f"The galaxies' {name} is in different units{listed}, so they cannot be combined. Give "
        "each spectrum's unit in a column flux_unit, and run the batch again."
    )


def _numbers(batch: xr.Dataset, name: str) -> Array:
    """A column as floats, or NaN if the batch has no such column."""
    if name not in batch:
        return np.full(batch.sizes["spectrum"], np.nan)
    return np.array(batch[name].values, float)


def _as_ratio(batch: xr.Dataset, name: str) -> tuple[Array, Array]:
    """The continuum's signal-to-noise, and the Å of error that the flux gives, if the quantity is
    the `ew` of `measure`. For anything else both are NaN."""

    def snr(of: str) -> Array:
        low, middle, high = (_numbers(batch, f"{of}_p{p}") for p in PERCENTILES)
        return np.asarray(2 * middle / np.where(high > low, high - low, np.nan))

    if name != "ew" or not is_measured(batch):
        return (np.full(batch.sizes["spectrum"], np.nan),) * 2
    limit = _numbers(batch, "ew_limit_p50")
    if_detected = _numbers(batch, "ew_p50") / np.maximum(snr("flux"), 1)
    error = np.where(limit > 0, limit / DETECTED, if_detected)
    # An absorber's ew is that of its trough, and has an error of its own.
    error[_numbers(batch, "ew_p84") < -DETECTED * error] = np.nan
    return snr("continuum"), error


def _priors(batch: xr.Dataset, name: str, has_value: Array) -> Sequence[Prior | None]:
    """Each row's prior on the parameter `name`. Rows with equal priors share one object."""
    if "prior_set" in batch:
        rebuilt = cache(lambda text: rebuild_prior(json.loads(text)))
        described = (json.loads(text).get(name) for text in batch["prior_sets"].values.tolist())
        sets = [rebuilt(json.dumps(prior)) if prior else None for prior in described]
        return [sets[number] if number >= 0 else None for number in batch["prior_set"].values]
    # Format 1 kept only the user's priors.
    if not (priors_at := migrations.priors_of(json.loads(batch.attrs["lyakit_metadata"]))):
        raise LyakitError(
            "This batch is from lyakit 0.1, which did not store its priors, and they cannot be "
            "rebuilt. Install its geometry, or run the batch again."
        )
    each = zip(batch["z_p50"].values.tolist(), has_value, strict=True)
    return [priors_at(z)[name] if wanted else None for z, wanted in each]


def _samples(batch: xr.Dataset, name: str, rows: Array, marks: Array) -> Iterator[Array]:
    """The samples of these rows, read a slice at a time. A batch keeps samples that are evenly
    spread in `z`, so they come in that order, for each half to be evenly spread too."""
    count = batch.sizes["sample"]
    size = int(np.clip(VALUES_AT_ONCE // count, 1, ROWS_AT_ONCE))
    for chunk in np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1):
        if count >= FEWEST_SAMPLES:
            part = batch.isel(spectrum=slice(chunk[0], chunk[-1] + 1))
            within = chunk - chunk[0]
            samples = part[name].values[within]
            if "z" in part:
                samples = pick(samples, part["z"].values[within].argsort(kind="stable"))
            yield samples
        else:
            low, middle, high = marks[chunk].T[..., None]
            normal = ndtri(even_shares(STAND_INS))
            yield middle + normal * np.where(normal < 0, middle - low, high - middle)
