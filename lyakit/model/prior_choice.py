"""The priors of one fit: the model's defaults or those of real galaxies, and the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import hypot
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError, unknown_name
from lyakit.model.forward import PEAK_OFFSET, Model
from lyakit.model.parameters import REDSHIFT, Parameter
from lyakit.model.priors import EitherSign, Fixed, Gaussian, Logistic, Prior, Tabulated, Uniform

UserPrior: TypeAlias = Any
"""A `Prior` or a SciPy distribution. A number fixes a parameter. A pair bounds it, keeping the
shape of its default prior."""
PEAK_SCALE = 75.0
"""km/s, of a logistic distribution: how the main peak's offset scatters about PEAK_OFFSET. It is a
third wider than that of 65 nearby galaxies, and as wide as published offsets at z = 2 to 9."""
PEAK_ERROR = 0.2
"""Of a resolution element: how well the peak itself is placed, as a logistic scale."""
INFLOW = 0.003
"""The probability of an inflow, of which those galaxies show none."""
KNOWN_WITHIN = 100.0
"""km/s: a redshift that is known so well is better than any that the line can give."""
DECISIVE = 0.3
"""Lyα adds little to other lines whose error is this share of the scatter of its offset."""
MOST_Z_ERROR, MOST_SYSTEMIC_ERROR = 1.0, 0.1
"""Of any redshift, and of one that velocities are measured from. More is a slip for km/s."""


class RedshiftPrior(NamedTuple):
    """What is `used`; the user's own, if `given`; whether that `is_known` well enough to stand as
    `z_sys`; and what is `expected` of a galaxy with this peak. If it is `from_lines`, the other
    lines stand for the user."""

    used: Prior
    given: Prior | None
    is_known: bool
    expected: Prior
    from_lines: bool = False


def user_priors(model: Model | None, given: Mapping[str, UserPrior]) -> dict[str, Prior]:
    """The user's priors, checked against each parameter's range. `z_sys` stands for `z`."""
    if {"z", "z_sys"} <= given.keys():
        raise LyakitError("Give a prior for z or for z_sys, not both: they mean the same.")
    known = {
        parameter.name: parameter for parameter in (REDSHIFT, *(model.parameters if model else ()))
    }
    renamed = {"z" if name == "z_sys" else name: prior for name, prior in given.items()}
    for name in renamed.keys() - known.keys():
        error = unknown_name("parameter", name, known)
        raise LyakitError(f"{error} Which apply depends on the geometry, the redshift and --igm.")
    if isinstance(on_z := renamed.get("z"), Gaussian) and on_z.sigma >= MOST_Z_ERROR:
        raise LyakitError(
            f"An error of {on_z.sigma:g} is too large for a redshift. If it is in km/s, multiply "
            "it by (1 + z) / 299792."
        )
    return {name: _as_prior(known[name], prior) for name, prior in renamed.items()}


def check_systemic_error(error: Array | float) -> None:
    if np.any(np.less(error, 0) | np.greater(error, MOST_SYSTEMIC_ERROR)):
        raise LyakitError(
            f"z_error is the error of a redshift, from 0 to {MOST_SYSTEMIC_ERROR}, and not a "
            "velocity."
        )


def rounding_step(z: Array) -> Array:
    """The step to which each redshift may have been rounded, by its decimals: 0.01 at most, and 0
    if it has more than five, or is that of the rest frame."""
    decimals = np.arange(2, 6)
    # A FITS table may hold it in single precision.
    is_round = [(z != 0) & (np.float32(z) == np.float32(np.round(z, n))) for n in decimals]
    return np.select(is_round, list(10.0**-decimals))


def gas_priors(model: Model, chosen: Mapping[str, Prior], galaxies: bool) -> dict[str, Prior]:
    """For all but `z`. With `galaxies`, those of real ones, in which a reversed flow is rare."""
    priors = {p.name: (galaxies and p.of_galaxies) or p.default_prior for p in model.parameters}
    for name, prior in priors.items():
        if galaxies and isinstance(prior, EitherSign) and prior.negative <= 0.01:
            priors[name] = replace(prior, negative=min(prior.negative, INFLOW))
    return {name: chosen.get(name, prior) for name, prior in priors.items()}


def expected_redshift(peak: float, element: float, z_range: Sequence[float]) -> Prior:
    """That of galaxies whose line peaks at the redshift `peak`, seen with a resolution `element` in
    km/s."""
    per_kms = (1 + peak) / SPEED_OF_LIGHT
    scale = hypot(PEAK_SCALE, PEAK_ERROR * element) * per_kms
    return Logistic(peak - PEAK_OFFSET * per_kms, scale, *z_range)


def redshift_prior(
    z: float, expected: Prior, given: Prior | None, galaxies: bool, lines: Prior | None = None
) -> RedshiftPrior:
    """For a window that was placed at `z`. With `galaxies`, the `expected` redshift counts. What
    the other `lines` give is used, unless the user knows better or rules it out."""
    if lines and given:
        least, most = given.quantile(np.array([0.001, 0.999]))
        is_rough = spread_in_kms(given) > max(KNOWN_WITHIN, spread_in_kms(lines))
        is_allowed = least < lines.quantile(np.array(0.5)) < most
        lines = Tabulated.product(given, lines) if is_rough and is_allowed else None
    given = lines or given
    low, high = expected.low, expected.high
    if given is None:
        return RedshiftPrior(expected if galaxies else Uniform(low, high), None, False, expected)
    least, most = given.quantile(np.array([0.001, 0.999]))
    if least > max(high, z) or most < min(low, z):
        raise LyakitError(
            f"The prior on z excludes the line or the break, which allows z = {low:.4f} to "
            f"{high:.4f}."
        )
    is_known = spread_in_kms(given) <= (
        DECISIVE * spread_in_kms(expected) if lines else KNOWN_WITHIN
    )
    if isinstance(given, Fixed) or not (least < high and most > low):
        return RedshiftPrior(given, given, is_known, expected, bool(lines))
    used = given.between(max(given.low, low), min(given.high, high))
    if galaxies and not is_known and not isinstance(expected, Uniform):
        is_flat = isinstance(used, Uniform)
        used = (
            expected.between(used.low, used.high) if is_flat else Tabulated.product(used, expected)
        )
    return RedshiftPrior(used, given, is_known, expected, bool(lines))


def spread_in_kms(prior: Prior) -> float:
    """Half the 68% interval of a prior on the redshift."""
    below, middle, above = prior.quantile(np.array([0.16, 0.5, 0.84]))
    return float(SPEED_OF_LIGHT * (above - below) / 2 / (1 + middle))


def _as_prior(parameter: Parameter, given: UserPrior) -> Prior:
    if quantile := getattr(given, "ppf", getattr(given, "icdf", None)):
        given = Tabulated.of(quantile)
    if isinstance(given, Gaussian | Tabulated):
        parameter.check(
            given.mean if isinstance(given, Gaussian) else given.quantile(np.array(0.5))
        )
        return given.between(max(given.low, parameter.low), min(given.high, parameter.high))
    if isinstance(given, Prior):
        parameter.check([given.low, given.high])
        return given
    numbers = parameter.check(given)
    if np.shape(numbers) not in ((), (2,)):
        raise LyakitError(f"The prior on {parameter.name} must be a number, a pair or a Prior.")
    if numbers.ndim:
        return parameter.default_prior.between(*numbers.tolist())
    return Fixed(float(numbers))
