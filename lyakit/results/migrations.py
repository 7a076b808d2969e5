"""Results in earlier formats, as today's code would have stored them. The files are not changed.

In format 1, `f_esc` was the model's own escape fraction, priors were the text of their `repr`, and
no quantity had a constraint. In format 2, a result's flags and notes were text alone. Other
kinds of file have only gained fields that have defaults.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit._support.storage import Migration
from lyakit.finding.windows import SEARCH
from lyakit.model.forward import Model
from lyakit.model.prior_choice import gas_priors, redshift_prior, user_priors
from lyakit.model.priors import KINDS, Prior, Uniform, describe_prior
from lyakit.registry import load_geometry
from lyakit.remarks import worded
from lyakit.results.constraints import (
    CONSTRAINTS,
    LOWER_LIMIT,
    MEASURED,
    PRIOR,
    SHARES,
    UPPER_LIMIT,
    constraint_of,
    inherited,
)

RENAMED = "In lyakit 0.1, f_esc_gas was called f_esc. Fit again for the f_esc to publish."
SUPPLIED = "z_sys is the redshift that you supplied"
ROWS_AT_ONCE = 2000
UNKNOWN = -1


def parse_repr(text: str) -> Any:
    """Literals and lyakit's own priors, from their `repr`. Anything else is a ValueError, and
    none of the text is run."""

    def value(node: ast.expr | None) -> Any:
        match node:
            case ast.Call(ast.Name(kind), [], keywords) if kind in KINDS:
                return KINDS[kind](**{str(k.arg): value(k.value) for k in keywords})
            case ast.Call(ast.Attribute(ast.Name("np")), [number], []):
                return float(value(number))
            case ast.Name("inf"):
                return np.inf
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(value, items))
            case ast.Dict(keys, items):
                return dict(zip(map(value, keys), map(value, items), strict=True))
            case ast.Constant(constant):
                return constant
        raise ValueError(text)

    try:
        return value(ast.parse(text, mode="eval").body)
    except (SyntaxError, TypeError, AttributeError, LyakitError) as error:
        raise ValueError(text) from error


def _result_from_1(dataset: xr.Dataset, about: dict[str, Any]) -> tuple[xr.Dataset, dict[str, Any]]:
    provenance, priors = about["provenance"], {}
    dataset = _relabelled(dataset, list(provenance["priors"]))
    for name, text in provenance["priors"].items():
        try:
            priors[name] = parse_repr(text)
        except ValueError:  # A plugin's own kind, of which only this text was kept.
            provenance.setdefault("unreadable_priors", {})[name] = text
    samples = {str(n): x.values[None] for n, x in dataset.items() if x.dims == ("sample",)}
    is_supplied = np.array([SUPPLIED in " ".join(about["notes"])])
    found = _constraints(samples, list(provenance["priors"]), [priors], is_supplied)
    for name, (code,) in found.items():
        dataset[name].attrs["constraint"] = CONSTRAINTS[MEASURED if code == UNKNOWN else code]
    provenance["priors"] = {name: describe_prior(prior) for name, prior in priors.items()}
    provenance["options"] |= {"misfit": 0.0, "default_priors": "flat"}
    about["notes"] += [RENAMED] * ("f_esc_gas" in dataset)
    about["diagnostics"]["misfit"] = 0.0
    error = dataset["spectrum_error"]
    noise = error.copy(data=error.values * about["diagnostics"].get("error_scale", 1))
    return dataset.assign(spectrum_noise=noise), about


def _batch_from_1(dataset: xr.Dataset, about: dict[str, Any]) -> tuple[xr.Dataset, dict[str, Any]]:
    if "z" not in dataset:  # An estimator's, or one in which every row failed.
        return dataset, about
    fitted = ["z", *(str(n) for n, x in dataset.items() if "part" in x.attrs and x.ndim == 2)]
    dataset, priors_at = _relabelled(dataset, fitted), priors_of(about)
    names = [str(name) for name, x in dataset.items() if "sample" in x.dims]
    codes = {name: np.full(dataset.sizes["spectrum"], UNKNOWN) for name in names}
    limits = {name: np.full(dataset.sizes["spectrum"], np.nan) for name in names}
    good = np.flatnonzero(np.isfinite(dataset["z_p50"].values))
    for rows in (good[start : start + ROWS_AT_ONCE] for start in range(0, good.size, ROWS_AT_ONCE)):
        part = dataset.isel(spectrum=slice(rows[0], rows[-1] + 1))
        *columns, z, notes = (part[n].values[rows - rows[0]] for n in (*names, "z_p50", "notes"))
        samples = dict(zip(names, columns, strict=True))
        priors = [priors_at(peak) if priors_at else {} for peak in z.tolist()]
        is_supplied = np.array([SUPPLIED in note for note in notes])
        for name, code in _constraints(samples, fitted, priors, is_supplied).items():
            low, high = np.quantile(samples[name], SHARES[[0, -1]], axis=1)
            sides = [code == UPPER_LIMIT, code == LOWER_LIMIT]
            codes[name][rows], limits[name][rows] = code, np.select(sides, [high, low], np.nan)
    for name in names:
        dataset[f"{name}_constraint"] = "spectrum", np.append(CONSTRAINTS, "")[codes[name]]
        if name != "z_sys":
            dataset[f"{name}_limit"] = "spectrum", limits[name], dataset[name].attrs
    return dataset, about


def _result_from_2(dataset: xr.Dataset, about: dict[str, Any]) -> tuple[xr.Dataset, dict[str, Any]]:
    remarks = worded(about.pop("warnings"), about.pop("notes"))
    return dataset, about | {"remarks": [remark._asdict() for remark in remarks], "marks": {}}


def priors_of(about: Mapping[str, Any]) -> Callable[[float], dict[str, Prior]] | None:
    """What gives the priors of a row at some redshift, in a batch of format 1.

    It kept only the user's priors. The rest were its geometry's, if that is installed.
    """

    @cache
    def of_the_gas(z: float) -> dict[str, Prior]:
        model = Model.assemble(geometry, z, "mean")
        names = {parameter.name for parameter in model.parameters}
        return gas_priors(
            model, user_priors(model, {n: given[n] for n in names & given.keys()}), False
        )

    def priors_at(z: float) -> dict[str, Prior]:
        reach = (1 + z) * SEARCH / SPEED_OF_LIGHT
        on_z = redshift_prior(z, Uniform(z - reach, z + reach), known_z, False).used
        return {"z": on_z, **of_the_gas(max(np.floor(100 * z), 0) / 100)}

    try:
        geometry = load_geometry(parse_repr(about["geometry"]))
        given = parse_repr(about["priors"]) or {}
        known_z = user_priors(None, {n: given[n] for n in given.keys() & {"z", "z_sys"}}).get("z")
    except (ValueError, LyakitError):
        return None
    return priors_at


def _relabelled(dataset: xr.Dataset, fitted: Sequence[str]) -> xr.Dataset:
    """With today's names, and with the rows marked that tables now leave out."""
    old = [str(name) for name in dataset if re.fullmatch(r"f_esc(_p\d\d)?", str(name))]
    dataset = dataset.rename({name: name.replace("f_esc", "f_esc_gas") for name in old})
    for name in (str(name) for name, x in dataset.items() if "sample" in x.dims):
        is_igm, attrs = name.startswith("igm_"), dict[str, Any]()
        if name in fitted and name != "z":
            attrs["part"] = dataset[name].attrs.get("part", "degrader" if is_igm else "geometry")
        if name != "z_sys" and (is_igm or "part" not in attrs):
            attrs["nuisance"] = 1
        if name == "f_esc_gas":
            attrs["long_name"] = "the model's own escape fraction"
        for column in {name, *(f"{name}_p{p}" for p in (16, 50, 84))} & dataset.keys():
            dataset[column].attrs.update(attrs)
    return dataset


def _constraints(
    samples: Values,
    fitted: Sequence[str],
    priors: Sequence[Mapping[str, Prior]],
    is_supplied: Array,
) -> dict[str, Array]:
    """Each quantity's constraint, (n,), from its samples, (n, k); UNKNOWN if it cannot be told."""
    found = {name: np.full(len(priors), UNKNOWN) for name in fitted}
    for name in fitted:
        is_known = np.isfinite(samples[name][:, 0]) & [name in given for given in priors]
        if (rows := np.flatnonzero(is_known)).size:
            given = [priors[row][name] for row in rows.tolist()]
            percentiles = np.quantile(samples[name][rows], SHARES, axis=1).T
            found[name][rows] = constraint_of(percentiles, given)[0]
    parameters = np.nan_to_num(np.stack([samples[name][:, :256] for name in fitted], axis=1))
    codes = np.column_stack(list(found.values()))
    for name in (name for name in samples if name not in (*fitted, "z_sys")):
        code = inherited(samples[name][None], parameters, codes)[0]
        found[name] = np.where(np.isfinite(samples[name][:, 0]), code, UNKNOWN)
    return {"z_sys": np.where(is_supplied, PRIOR, MEASURED), **found}


RESULT: dict[int, Migration] = {1: _result_from_1, 2: _result_from_2}
BATCH: dict[int, Migration] = {1: _batch_from_1}
"""By the format that each upgrades to the next."""
