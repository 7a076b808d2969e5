"""The galaxies of a stored batch that say something of one quantity, and what each says."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, best_of_each, even_normals
from lyakit._support.errors import LyakitError, unknown_name
from lyakit.catalogues.batch_files import columns_by_row
from lyakit.measuring.shared_rows import DETECTED
from lyakit.model.parameters import SHARPNESS
from lyakit.model.priors import EitherSign, Fixed, Prior, rebuild_prior
from lyakit.populations.hierarchy import Covariate
from lyakit.populations.measured import Measured, Ratios, with_ratios
from lyakit.populations.sampled import Column, Sampled
from lyakit.results import migrations
from lyakit.results.columns import PERCENTILES
from lyakit.results.galaxies import OK
from lyakit.results.symbols import limited
from lyakit.spectra.readers.cells import MISSING
from lyakit.spectra.readers.table import plain_name

FROM_NOTHING = 2000.0
"""A scale whose prior spans a larger factor, as the dust's does, starts from nothing. All of its
small values look alike, so its population is not in the log, where they would fill most of it."""
FEWEST_GALAXIES = 2
FEWEST_SAMPLES, STAND_INS = 16, 64
"""A posterior with fewer samples is replaced by so many, drawn from its stored percentiles."""
VALUES_AT_ONCE, ROWS_AT_ONCE = 500_000, 1000
FAILED, EXCLUDED = "failed in the batch", "have a flag that you excluded"
REPEATED = "repeat a galaxy that another row measures better"
REDSHIFTS = ("z", "z_sys")
NOISIEST = 10.0
"""The noise behind a limit is at most so many times the usual error of a detection."""
GOOD_CONTINUUM = 15.0
"""From this signal-to-noise of the continuum, an equivalent width has a simple error."""


class Members(NamedTuple):
    """The n galaxies that count.

    Attributes:
        rows: (n,) their positions in the batch.
        constraints: (n,) as in its table.
        left_out: how many other rows there are, by the reason.
        flags: how many of the n have each.
    """

    rows: Array
    likelihoods: Measured | Sampled
    constraints: Array
    left_out: dict[str, int]
    flags: dict[str, int]


class _Values(NamedTuple):
    """What the table of a batch of n rows says of one quantity.

    Attributes:
        percentiles: (n, 3) the 16th, 50th and 84th percentiles; or a limit, three times.
        constraints: (n,) whether each is measured, is a limit, or is only the prior.
        upper, lower: (n,) the limits, with NaN where there is none.
        has_percentiles: (n,) whether the row has a value, and not only a limit.
    """

    percentiles: Array
    constraints: Array
    upper: Array
    lower: Array
    has_percentiles: Array


def members_of(
    batch: xr.Dataset, name: str, exclude: Collection[str], lacking: Mapping[str, Array], log: bool
) -> Members:
    """The galaxies that say something of the quantity `name`, and have no flag in `exclude`.

    Args:
        lacking: by the reason, further rows to leave out.
        log: whether the population of a fitted parameter is in its log.
    """
    status, values = batch["status"].values, _values_of(batch, name)
    ratios = _ratios(batch, name)
    says_something = values.has_percentiles | np.isfinite(np.fmax(values.upper, values.lower))
    says_something |= np.isfinite(ratios).all(axis=0)
    flags = [text.split() for text in batch["flags"].values.tolist()]
    reasons = {
        FAILED: status != OK,
        EXCLUDED: np.array([not set(exclude).isdisjoint(raised) for raised in flags]),
        f"have no error of {name}": ~says_something & np.isfinite(_numbers(batch, f"{name}_given")),
        f"have no {name}": ~says_something,
        **lacking,
    }
    if is_fitted(batch, name):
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
            f"{status.size} rows, {rows.size} can be used.{why}"
        )

    _check_unit(batch, name, usable)
    return Members(
        rows=rows,
        likelihoods=_sampled(batch, name, rows, log)
        if is_fitted(batch, name)
        else measured_of(batch, name, rows),
        constraints=values.constraints[rows],
        left_out=dict(left_out),
        flags=dict(Counter(flag for row in rows.tolist() for flag in flags[row]).most_common()),
    )


def has_value(batch: xr.Dataset, name: str) -> Array:
    """Which rows have a value of a quantity, or a limit on it."""
    return np.asarray(np.isfinite(_values_of(batch, name).percentiles[:, 1]))


def measured_of(batch: xr.Dataset, name: str, rows: Array) -> Measured:
    """The likelihoods of these `rows`, from the table's percentiles and limits."""
    values = _values_of(batch, name)
    percentiles, upper, lower = values.percentiles[rows], values.upper[rows], values.lower[rows]
    limit, errors = np.fmax(upper, lower), (percentiles[:, 2] - percentiles[:, 0]) / 2
    usual = np.median(errors[errors > 0]) if (errors > 0).any() else np.inf
    # A limit is three times its noise, unless the quantity has some other zero, as a log has.
    noise = np.where((limit > 0) & (limit < DETECTED * NOISIEST * usual), limit / DETECTED, usual)
    noise = np.where((stated := _numbers(batch, f"{name}_noise")[rows]) > 0, stated, noise)
    noise = np.where(np.isfinite(noise), noise, 0.05 * np.nan_to_num(abs(limit)))
    found = Measured.of(
        percentiles, np.select([np.isfinite(upper), np.isfinite(lower)], [noise, -noise], np.nan)
    )
    ratios = _ratios(batch, name)[:, rows]
    known = np.flatnonzero(np.isfinite(ratios).all(axis=0))
    flux, flux_error, continuum, error = ratios[:, known]
    # An absorber's ew is that of its trough, and its flux is that of the emission alone.
    is_absorber = percentiles[known, 2] * abs(continuum) < -DETECTED * flux_error - abs(flux)
    is_simple = (continuum > GOOD_CONTINUUM * error) & values.has_percentiles[rows[known]]
    if not (needed := np.flatnonzero(~is_simple & ~is_absorber)).size:
        return found
    return with_ratios(found, Ratios(flux, flux_error, continuum, error), needed, known[needed])


def _ratios(batch: xr.Dataset, name: str) -> Array:
    """(4, rows): as `Ratios` has them, if the quantity is `ew`; NaN where they are not known."""
    flux, continuum, ew = (
        np.array([_numbers(batch, f"{of}_p{p}") for p in PERCENTILES])
        for of in ("flux", "continuum", "ew")
    )
    stretch = 1 + _numbers(batch, "z_line")
    if "z_line" not in batch and np.isfinite(implied := flux[1] / (continuum[1] * ew[1])).any():
        stretch[:] = np.nanmedian(implied)  # Format 2 did not keep the redshift of a measurement.
    continuum *= stretch
    ratios = np.array(
        [flux[1], (flux[2] - flux[0]) / 2, continuum[1], (continuum[2] - continuum[0]) / 2]
    )
    is_gone = np.array(["continuum_subtracted" in text for text in batch["flags"].values.tolist()])
    ratios[:, is_gone | ~(ratios[3] > 0) | (name != "ew")] = np.nan
    # With several units, only the continua's signal-to-noise can be compared.
    return ratios / ratios[3] if "continuum_unit" in batch else ratios


def _sampled(batch: xr.Dataset, name: str, rows: Array, log: bool) -> Sampled:
    """The quantity, and every other free parameter of the gas, with the sharpness."""
    gas = [
        str(n) for n, x in batch.items() if x.attrs.get("part") == "geometry" and "sample" in x.dims
    ]
    gas += [SHARPNESS.name] * (SHARPNESS.name in batch)
    columns = {}
    for parameter in dict.fromkeys([name, *gas]):
        percentiles = _values_of(batch, parameter).percentiles
        priors = _priors(batch, parameter, np.isfinite(percentiles[:, 1]))
        free = [None if isinstance(priors[row], Fixed) else priors[row] for row in rows.tolist()]
        if parameter == SHARPNESS.name != name:  # What a galaxy's other lines say is in its prior.
            free = [prior if prior == SHARPNESS.prior else None for prior in free]
        if first := next(filter(None, free), None):
            is_scale = bool(batch[parameter].attrs.get("log")) or isinstance(first, EitherSign)
            is_scale &= isinstance(first, EitherSign) or first.low > first.high / FROM_NOTHING
            columns[parameter] = Column(
                sampled_column(batch, parameter, rows), free, log if parameter == name else is_scale
            )
    return Sampled(columns, Covariate.none(rows.size))


def sampled_column(batch: xr.Dataset, name: str, rows: Array) -> Array:
    """The stored samples of a quantity, (rows, samples)."""
    return np.concatenate(list(_samples(batch, name, rows, _values_of(batch, name).percentiles)))


def _values_of(batch: xr.Dataset, name: str) -> _Values:
    percentiles = np.column_stack([_numbers(batch, f"{name}_p{p}") for p in PERCENTILES])
    has_percentiles = np.isfinite(percentiles).all(axis=1)
    stated = batch.get(f"{name}_constraint")
    constraints = (
        np.full(len(percentiles), "measured", object) if stated is None else stated.values.copy()
    )
    # `measure` keeps a limit as a quantity of its own.
    upper = _numbers(batch, f"{name}_limit_p50")
    lower = _numbers(batch, f"{name}_lower_limit_p50")
    if name == "ew" and "ew_lower_limit_p50" not in batch:  # A fit that detected no continuum.
        lower = np.where(constraints == "lower_limit", _numbers(batch, "ew_limit"), np.nan)
    constraints[np.isfinite(upper)] = "upper_limit"
    constraints[np.isfinite(lower)] = "lower_limit"
    # A forced measurement says more than the limit that was made of it.
    upper[has_percentiles] = np.nan
    is_limit = np.isfinite(limit := np.fmax(upper, lower))
    percentiles[is_limit] = limit[is_limit, None]
    return _Values(percentiles, constraints, upper, lower, has_percentiles)


def _best_of_each_galaxy(batch: xr.Dataset, name: str, values: _Values, rows: Array) -> Array:
    """Of these `rows`, the one of each galaxy that says most of the quantity, in ascending order.

    That is the row with the smallest error, or else the one with the highest lower limit.
    """
    heading = next((n for n in batch if str(n).lower() == "input_galaxy"), None)
    if heading is None:
        return rows
    low, _, high = values.percentiles.T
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


def is_fitted(batch: xr.Dataset, name: str) -> bool:
    """Whether a quantity is a parameter of the batch's model."""
    return name in batch and "part" in batch[name].attrs and name != "z"


def is_exact(batch: xr.Dataset, rows: Array) -> bool:
    """Whether their samples are of the true posterior, and no peak was expected anywhere."""
    if "f_esc" not in batch:  # The geometry has no peak.
        return "log_evidence" in batch
    on_z = batch["prior_on_z"].values[rows].tolist() if "prior_on_z" in batch else []
    return "log_evidence" in batch and not any("Logistic" in text for text in on_z)


def is_derived(batch: xr.Dataset, name: str) -> bool:
    """Whether a quantity follows from a fit's parameters, so that their priors shape it."""
    return (
        name not in ("z", "continuum")
        and "nuisance" in batch[name].attrs
        and "part" not in batch[name].attrs
    )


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


def check_name(batch: xr.Dataset, name: str) -> None:
    status = batch["status"].values
    if not (status == OK).any():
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


def _samples(batch: xr.Dataset, name: str, rows: Array, percentiles: Array) -> Iterator[Array]:
    """The samples of these rows, read a slice at a time."""
    count = batch.sizes["sample"]
    size = int(np.clip(VALUES_AT_ONCE // count, 1, ROWS_AT_ONCE))
    for chunk in np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1):
        if count >= FEWEST_SAMPLES:
            yield batch.variables[name][chunk[0] : chunk[-1] + 1].values[chunk - chunk[0]]
        else:
            low, middle, high = percentiles[chunk].T[..., None]
            normal = even_normals(STAND_INS, sum(name.encode()))
            yield middle + normal * np.where(normal < 0, middle - low, high - middle)
