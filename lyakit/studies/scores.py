"""Methods' answers as labelled arrays, and how well they match the truth and each other.

Methods lie along `fitter`, estimators too: xarray's `sel` has its own use for the word `method`.
"""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.constants import LYA
from lyakit.inference.method import Method
from lyakit.model.priors import EitherSign, LogUniform
from lyakit.results.columns import PERCENTILES
from lyakit.results.galaxies import OK
from lyakit.results.summary import format_rows

REDSHIFTS = ("z_sys", "z")
LEVELS = np.unique(np.append(np.arange(5, 100, 5), 68)) / 100
STATISTICS = ("chi2_red", "ks")
NOT_RUN = "not run"
CORRELATION_DRAWS = 1000


def parameters_of(methods: Sequence[Method]) -> dict[str, Any]:
    """The coordinates of what is scored: the redshifts, and the parameters of each geometry and of
    each degrader that was asked for. `is_log` says which are scored by their logarithms."""
    parameters = [parameter for method in methods for parameter in method.parameters]
    scales = dict.fromkeys(REDSHIFTS, (False, "rest Å", ""))
    for p in parameters:
        prior = p.default_prior
        shape = prior.magnitude if isinstance(prior, EitherSign) else prior
        is_log = p.log or isinstance(shape, LogUniform)
        unit = "dex" if is_log or p.name[:4] == "log_" else p.unit
        scales.setdefault(p.name, (is_log, unit, p.unit))
    columns = zip(("is_log", "unit", "value_unit"), zip(*scales.values(), strict=True), strict=True)
    return {"parameter": list(scales), **{name: ("parameter", list(x)) for name, x in columns}}


def scaled(values: xr.DataArray) -> xr.DataArray:
    """Values on `parameter`, as scored: redshifts as ln(1 + z) in rest Å, scales in dex."""
    is_log, is_redshift = values["is_log"], values["parameter"].isin(REDSHIFTS)
    logs = np.log10(np.maximum(abs(values), 1e-30))
    stretched = LYA * np.log1p(values.where(is_redshift, 0))
    return values.where(~is_log, logs).where(~is_redshift, stretched)


def with_errors(found: xr.Dataset) -> xr.Dataset:
    return found.assign(error=scaled(found["p50"]) - scaled(found["truth"]))


def accuracy(found: xr.Dataset) -> xr.Dataset:
    """Summaries over `spectrum`. Each method is scored on the spectra that it did not fail on."""
    error, rank = found["error"], found["rank"]
    levels = xr.DataArray(LEVELS, {"level": LEVELS})
    with quiet_about_nan():
        return xr.Dataset(
            {
                "fitted": (found["status"] == OK).sum("spectrum"),
                "failed": (~found["status"].isin([OK, NOT_RUN])).sum("spectrum"),
                "scored": error.count("spectrum"),
                "bias": error.mean("spectrum"),
                "scatter": error.std("spectrum"),
                "rms": np.sqrt((error**2).mean("spectrum")),
                "median_error": abs(error).median("spectrum"),
                "coverage": (abs(rank - 0.5) <= levels / 2).where(rank.notnull()).mean("spectrum"),
                **{f"median_{n}": found[n].median("spectrum") for n in ("seconds", *STATISTICS)},
            }
        )


def agreement(found: xr.Dataset) -> xr.Dataset:
    """Between each `fitter`'s medians and each `other_fitter`'s (zELDA paper, Fig. 17)."""
    medians = scaled(found["p50"])
    # Redshifts of different galaxies would correlate perfectly: compare their errors.
    medians = medians - scaled(found["truth"]).where(found["parameter"].isin(REDSHIFTS)).fillna(0)
    other = medians.rename(fitter="other_fitter")
    with quiet_about_nan():
        return xr.Dataset(
            {
                "mean_difference": (medians - other).mean("spectrum"),
                "difference_scatter": (medians - other).std("spectrum"),
                "pearson": xr.corr(medians, other, "spectrum").where(
                    (medians - other).count("spectrum") > 2
                ),
            }
        )


def correlations(found: xr.Dataset, columns: Mapping[str, Array], seed: int) -> xr.Dataset:
    """Pearson's r between properties, with errors from posterior draws (zELDA paper, Fig. 19).

    Each draw takes one whole sample from each galaxy, which keeps its parameters' degeneracies.
    """
    fitted = found.drop_sel(parameter="z")
    names, is_log = list(fitted["parameter"].values), fitted["is_log"].values
    rng, size = np.random.default_rng(seed), len(names) + len(columns)
    table = np.full((found.sizes["fitter"], len(PERCENTILES), size, size), np.nan)
    values = np.full((*found["status"].shape, size), np.nan)
    for number, status in enumerate(found["status"].values):
        if len(ok := np.flatnonzero(status == OK)) < 3:
            continue
        samples = fitted["samples"].values[number, ok]
        samples[:, is_log] = np.log10(np.maximum(abs(samples[:, is_log]), 1e-30))
        given = np.reshape([column[ok] for column in columns.values()], (-1, len(ok))).T
        values[number, ok] = np.hstack([np.median(samples, axis=2), given])
        choices = (rng.integers(samples.shape[2], size=len(ok)) for _ in range(CORRELATION_DRAWS))
        draws = (np.hstack([samples[np.arange(len(ok)), :, c], given]) for c in choices)
        table[number] = np.percentile([pd.DataFrame(x).corr() for x in draws], PERCENTILES, axis=0)
    labels = [f"log {n}" if log else n for n, log in zip(names, is_log, strict=True)]
    labels += columns
    return xr.Dataset(
        {
            "correlation": (("fitter", "percentile", "property", "other_property"), table),
            "value": (("fitter", "spectrum", "property"), values),
        },
        {"percentile": list(PERCENTILES), "property": labels, "other_property": labels},
    )


def format_scores(found: xr.Dataset) -> str:
    """Each method's rms error and 68% coverage, as medians over any grid."""
    grid = [dim for dim in found["fitted"].dims if dim != "fitter"]
    with quiet_about_nan():
        typical = found[["rms", "coverage", "median_seconds"]].median(grid)
    names = [
        n for n in found["parameter"].values if typical["rms"].sel(parameter=n).notnull().any()
    ]
    units = found["unit"].sel(parameter=names).values
    rows = [("", "fitted", "failed", "seconds", *names), ("", "", "", "", *units)]
    for index, method in enumerate(found["fitter"].values):
        scored = typical.isel(fitter=index).sel(parameter=names, level=0.68)
        cells = [
            "" if np.isnan(s) else f"{s:.2f}" + ("" if np.isnan(c) else f" ({c:.0%})")
            for s, c in zip(scored["rms"].values, scored["coverage"].values, strict=True)
        ]
        counts = (str(int(found[n].isel(fitter=index).sum())) for n in ("fitted", "failed"))
        rows.append((str(method), *counts, f"{float(scored['median_seconds']):.2g}", *cells))
    over = ", as medians over the grid" if grid else ""
    key = f"The rms error (and the share of 68% intervals that hold the truth){over}."
    if found.attrs.get("mocks", 1) and found["failed"].any():
        key += "\nA mock fails when it shows no line."
    return "\n".join([*format_rows(rows, "<" + ">" * (len(names) + 3)), *[key] * bool(names)])


def quiet_about_nan() -> AbstractContextManager[None]:
    """A method lacks the parameters of other geometries, and its scores of those are NaN."""
    return warnings.catch_warnings(action="ignore", category=RuntimeWarning)
