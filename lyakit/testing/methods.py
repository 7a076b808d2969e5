"""Checks of fitters and redshift estimators."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit.finding.windows import LineWindows
from lyakit.inference.posterior import Posterior
from lyakit.interfaces.samples import Samples
from lyakit.model.forward import Model
from lyakit.model.priors import Fixed, Prior, Uniform
from lyakit.registry import load_estimator, load_fitter
from lyakit.testing.trials import (
    APART,
    Require,
    Z,
    checking,
    mock_lines,
    nebular_spectra,
    usual_values,
)

BLIND_DRAWS, BETTER_THAN = 400, 0.9
"""A fitter's typical sample must match the data better than this share of draws from the prior."""
BREAKS_JOINTLY = (
    "breaks on a joint fit, in which `spectra` is a list. If it can take no list, set "
    "fits_jointly = False"
)


def check_fitter(fitter: Any, geometry: Any = "thin-shell", **truth: float) -> None:
    """Samples that follow the seed, obey the priors and follow the data, in z and in the gas.

    It fits a mock of this `truth`, and one of other gas. A parameter that is left out has a usual
    value. A `fit_many` must agree with `fit`, and a fitter that `fits_jointly` must do so.
    """
    part, model = load_fitter(fitter), Model.assemble(geometry, Z, igm="none")
    # A fault in the mocks is not the fitter's.
    truth = usual_values(model.geometry) | truth
    groups = mock_lines(model.geometry, truth)
    fixed, *gas = (p.name for p in model.parameters)
    shared = {p.name: p.default_prior for p in model.parameters} | {fixed: Fixed(truth[fixed])}
    priors = [{"z": Uniform(z - 0.01, z + 0.01), **shared} for z in APART.tolist()]
    with checking("fitter", part) as require:
        fits: dict[int, Values] = {}

        def fit(spectra: Any, index: int, seed: int = 1) -> Values:
            dataset = part.fit(spectra, model, priors[index], seed)
            values = Samples.from_datasets([dataset], part.name).checked(
                priors[index], 1, part.name
            )
            return {name: rows[0] for name, rows in values.items()}

        first = groups[0].to_dataset(0)
        at_first = int(groups[0].index[0])
        answer = fit(first, at_first)
        is_repeatable = _are_equal(answer, fit(first, at_first), answer)
        require(is_repeatable, "gives other samples for the same seed")
        for lines in groups:
            for row, index in enumerate(lines.index.tolist()):
                fits[index] = fit(window := lines.to_dataset(row), index)
                _check_samples(fits[index], window, model, priors[index], APART[index], require)
            if part.takes_many:
                row_priors = [priors[index] for index in lines.index]
                many = part.fit_many(lines, [model] * len(lines), row_priors, [1] * len(lines))
                for name, rows in many.checked(row_priors[0], len(lines), part.name).items():
                    for samples, index in zip(rows, lines.index.tolist(), strict=True):
                        require(
                            _are_alike(samples, fits[index][name], priors[index][name]),
                            f"gives other {name} in fit_many than in fit: rows affect each other",
                        )
        require(
            not (gas and _are_equal(fits[0], fits[1], gas)),
            "ignores the data: it gives the same gas for two different lines",
        )
        is_one_answer = not any(np.ptp(samples) for samples in answer.values())
        require(
            is_one_answer or not _are_equal(answer, fit(first, at_first, seed=2), answer),
            "ignores its seed: it gives the same samples for another",
        )
        if part.fits_jointly:
            try:
                joint = fit([first, first], at_first)
            except Exception as error:
                require(False, f"{BREAKS_JOINTLY}: {error!r}")
            _check_samples(joint, first, model, priors[at_first], APART[at_first], require)


def check_estimator(estimator: Any) -> None:
    """A finite redshift near each of two clear lines, whatever the flux unit.

    One that takes many lines must give each what it does alone.
    """
    part = load_estimator(estimator)
    with checking("estimator", part) as require:

        def estimate(line: LineWindows) -> float:
            z = part.estimate(line.to_dataset().assign_attrs(seed=1))
            require(
                isinstance(z, xr.DataArray) and z.dims in ((), ("sample",)),
                "gives no DataArray: return xr.DataArray(z), or draws on the dimension `sample`",
            )
            require(np.isfinite(z).all(), "gives NaN or infinite redshifts")
            return float(z.median())

        (lines,) = mock_lines()
        each = nebular_spectra() if part.takes_whole_spectrum else [lines[0], lines[1]]
        alone = np.array(list(map(estimate, each)))
        scaled = {n: 1e-17 * getattr(each[0], n) for n in ("flux", "error", "stated_error")}
        in_other_unit = estimate(replace(each[0], **scaled))
        require(_kms(in_other_unit, alone[0]) < 30, "depends on the flux unit, or on chance")
        require(_kms(alone, APART) < 600, "misses a clear line's redshift by over 600 km/s")
        if part.takes_many and not part.takes_whole_spectrum:
            together = np.median(part.estimate_many(lines, lambda _: 1).values["z_sys"], axis=1)
            require(_kms(together, alone) < 1, "lets the rows of a batch affect each other")


def _check_samples(
    samples: Values,
    window: xr.Dataset,
    model: Model,
    priors: Mapping[str, Prior],
    z: float,
    require: Require,
) -> None:
    for name, prior in priors.items():
        inside = (samples[name] >= prior.low) & (samples[name] <= prior.high)
        require(inside.all(), f"gives samples of {name} outside its prior")
    require(_kms(np.median(samples["z"]), z) < 300, "misses a clear line by over 300 km/s")
    posterior, rng = Posterior(window, model, priors), np.random.default_rng(1)
    if posterior.free != ["z"]:
        chosen = rng.integers(len(samples["z"]), size=BLIND_DRAWS)
        drawn = {name: column[chosen] for name, column in samples.items()}
        blind = {name: prior.quantile(rng.random(BLIND_DRAWS)) for name, prior in priors.items()}
        by_chance = np.quantile(posterior.log_likelihood(blind | {"z": drawn["z"]}), BETTER_THAN)
        # Exact samples lie about ½ below the best for each parameter, which matters if the line
        # says little of them.
        require(
            np.median(posterior.log_likelihood(drawn)) > by_chance - len(posterior.free) / 2,
            "ignores the data: its gas matches a clear line no better than draws from the prior",
        )


def _are_equal(first: Values, second: Values, names: Iterable[str]) -> bool:
    return all(np.array_equal(first[name], second[name]) for name in names)


def _are_alike(first: Array, second: Array, prior: Prior) -> bool:
    """But for rounding, which can change which few samples are accepted."""
    shares = np.linspace(0.1, 0.9, 9)
    ours, theirs = (prior.cdf(np.quantile(x, shares)) for x in (first, second))
    return bool(abs(ours - theirs).max() <= 0.03 * np.ptp(theirs) + 1e-4)


def _kms(z: Any, truth: Any) -> float:
    """The largest of the differences."""
    return float(np.max(SPEED_OF_LIGHT * abs(z - truth) / (1 + truth)))
