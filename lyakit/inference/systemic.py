"""A fit's `z_sys`: the user's, the other lines', the calibrated one, or else the model's."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from lyakit._support.arrays import (
    Array,
    Values,
    even_shares,
    groups_of,
    median,
    pick,
    sorted_quantiles,
)
from lyakit._support.constants import LYA
from lyakit._support.weights import resample_evenly
from lyakit.finding.windows import LineWindows
from lyakit.inference.other_lines import LineRedshift, redshift_of
from lyakit.interfaces.geometry import Geometry
from lyakit.model.default_degraders import is_default
from lyakit.model.forward import IGM_FROM_Z, Model
from lyakit.model.prior_choice import RedshiftPrior
from lyakit.model.priors import EitherSign, Logistic, Prior, Tabulated
from lyakit.remarks import Remark, Remarks, add_remark, remark, worded
from lyakit.results import light_profile
from lyakit.results.calibration import Calibration

TENSION = 3.0
"""Two redshifts disagree if they lie so many standard deviations apart."""
MOST_PULL = 2.0
"""The gas follows a calibration for at most so many standard deviations of the model's z."""
MOST_WEIGHT = 4.0
"""The log of the most weight that a sample gains for lying in a prior's tail."""


class Estimate(NamedTuple):
    """A redshift, with the values that lie TENSION standard deviations either side of it."""

    low: float
    middle: float
    high: float

    @classmethod
    def of_prior(cls, prior: Prior) -> "Estimate":
        return cls(*prior.quantile(ndtr(np.array([-TENSION, 0, TENSION]))).tolist())

    @classmethod
    def of_samples(cls, samples: Array) -> "Estimate":
        """Too few samples lie in the tails, so those follow from the 68% interval."""
        middle, spread = map(float, _middle_and_spread(np.sort(samples)))
        return cls(middle - TENSION * spread, middle, middle + TENSION * spread)


def flag_tension(remarks: list[Remark], supplied: Prior, **others: Estimate) -> bool:
    """Flag a `supplied` redshift for the first of the `others` that it disagrees with, if any.

    Each of those is named by the second part of its flag's code.
    """
    given = Estimate.of_prior(supplied)
    for source, other in others.items():
        lower, upper = sorted([given, other], key=lambda estimate: estimate.middle)
        allowed = np.hypot(lower.high - lower.middle, upper.middle - upper.low)
        if upper.middle - lower.middle > allowed:
            values = {
                "given": given.middle,
                "other": other.middle,
                "low": other.low,
                "high": other.high,
            }
            remarks.append(remark(f"z_tension.{source}", **values))
            return True
    return False


def features_of(
    names: Collection[str], lines: LineWindows, values: Values, peak: Array
) -> dict[str, Array]:
    """What a calibration may depend on, each (n, k) or (n, 1), for samples and the peak's Å.

    A feature is a parameter or the observed `ew`; `log10_NAME`, the log of its size; `peak_offset`,
    the peak's rest Å from the model's line centre; or one of the data's `light_profile`.
    """
    features = {**values, "peak_offset": peak[:, None] / (1 + values["z"]) - LYA}
    for name in (name for name in names if name.startswith("log10_")):
        features[name] = np.log10(np.maximum(abs(values[name.removeprefix("log10_")]), 1e-30))
    if set(names) & set(light_profile.NAMES):
        features |= light_profile.light_profile_of(lines, peak, values["z"])
    return {name: features[name] for name in names}


def systemic_redshift(
    lines: LineWindows,
    model: Model,
    methods: Sequence[str],
    values: Values,
    peak: Array,
    priors: Sequence[RedshiftPrior],
    remarks: Remarks,
) -> Array:
    """Samples, (n, k). `methods` are the fitters whose posteriors `values` are."""
    z, powers = values["z"], lines.resolving_power
    z_sys, is_known = z.copy(), np.array([prior.is_known for prior in priors])
    for row in np.flatnonzero(is_known).tolist():
        z_sys[row] = _supplied(priors[row], z[row], [] if priors[row].from_lines else remarks[row])
    for row in np.flatnonzero(lines.other_lines).tolist():
        if others := redshift_of(lines, row):
            _remark_on_lines(others, priors[row], z[row], remarks[row])

    keys = zip(methods, (lines.z >= IGM_FROM_Z).tolist(), is_known.tolist(), strict=True)
    for group in (rows for rows in groups_of(keys) if not is_known[rows[0]]):
        method = methods[group[0]]
        # The IGM reshapes the data, but the fitted parameters are still the galaxy's own.
        absorbed = model.igm is not None or lines.z[group[0]] >= IGM_FROM_Z
        unusable = light_profile.NAMES if absorbed else ()
        candidates = Calibration.all_for(
            model.geometry.calibration, method, unusable, absorbed, model.misfit
        )
        if not candidates:
            for row in group.tolist():
                remarks[row] += [remark("z_sys.model"), *_caveat(model.geometry, method)]
            continue
        distances = abs(np.log(powers[group, None] / [c.resolution for c in candidates]))
        for same in groups_of(distances.argmin(axis=1).tolist()):
            rows, calibration = group[same], candidates[distances[same[0]].argmin()]
            some = rows if len(rows) < len(lines) else slice(None)  # A slice copies nothing.
            own = {name: samples[some] for name, samples in values.items()}
            features = features_of(calibration.terms, lines[rows], own, peak[rows])
            z_sys[some] = calibration.corrected(z[some], features)
            medians = {name: median(x[:, :101]) for name, x in features.items()}
            theirs = [remarks[row] for row in rows.tolist()]
            calibration.add_remarks(theirs, medians, lines.z[rows], powers[rows])
            changes = _changes_from(calibration, model)
            is_changed = any(changes.values()) or changes["misfit"] is not None
            add_remark(theirs, is_changed, "calibration_extrapolated.fit", **changes)
        for row in group:
            if given := priors[row].given:
                z_sys[row] = _within(given, z_sys[row], z[row])
    return z_sys


def gas_at(
    z_sys: Array, values: Values, model: Model, priors: Sequence[Mapping[str, Prior]]
) -> Values:
    """The samples, (n, k), with each galaxy's gas as it is when the model's z is that of `z_sys`.

    The gas and z can stand in for each other, so it slides along its own trend with z. The trend
    comes from ranks and 68% intervals, since a few samples in a far mode would sway least squares.
    """
    by_z = np.argsort(values["z"])
    middle, spread = _middle_and_spread(pick(values["z"], by_z))
    pull = np.clip((median(z_sys) - middle) / np.maximum(spread, 1e-12), -MOST_PULL, MOST_PULL)
    rank = np.arange(by_z.shape[1]) - (by_z.shape[1] - 1) / 2
    moved = dict(values)
    for parameter in model.geometry.parameters:
        x = values[parameter.name]
        is_scale = parameter.log or isinstance(parameter.default_prior, EitherSign)
        scaled = pick(np.log(np.maximum(abs(x), 1e-30)) if is_scale else x, by_z)
        order = np.argsort(scaled)
        spearman = order @ rank / max(rank @ rank, 1e-12)
        step = (spearman * _middle_and_spread(pick(scaled, order))[1] * pull)[:, None]
        slid = x * np.exp(step) if is_scale else x + step
        low, high = np.array(
            [(own[parameter.name].low, own[parameter.name].high) for own in priors]
        ).T[..., None]
        moved[parameter.name] = np.where((slid >= low) & (slid <= high), slid, x)
    return moved


def _middle_and_spread(ordered: Array) -> tuple[Array, Array]:
    """The median of each sorted row, and half its 68% interval."""
    below, middle, above = sorted_quantiles(ordered, [0.16, 0.5, 0.84]).T
    return middle, (above - below) / 2


def _caveat(geometry: Geometry, method: str) -> list[Remark]:
    """The flag of a fit that has no calibration, in the geometry's own words if it has any."""
    if geometry.redshift_caveat is None:
        return [remark("uncalibrated", geometry=geometry.name, method=method)]
    return (
        worded({"uncalibrated": geometry.redshift_caveat}, []) if geometry.redshift_caveat else []
    )


def _changes_from(calibration: Calibration, model: Model) -> dict[str, Any]:
    """The ways in which a fit differs from those behind its calibration."""
    is_other = calibration.misfit is not None and abs(calibration.misfit - model.misfit) > 0.03
    return {
        "degraders": [degrader.name for degrader in model.extras],
        "other_igm": bool(model.igm and (model.igm.notes or not is_default(model.igm))),
        "misfit": model.misfit if is_other else None,
    }


def _supplied(prior: RedshiftPrior, z: Array, remarks: list[Remark]) -> Array:
    """The user's redshift, with a flag if the spectrum does not bear it out."""
    assert prior.given
    fitted = float(median(z))
    pull, expected = Estimate(fitted, fitted, fitted), Estimate.of_prior(prior.expected)
    flag_tension(remarks, prior.given, fit=pull, expected=expected)
    remarks.append(remark("z_sys.supplied"))
    return prior.given.quantile(even_shares(z.size))


def _remark_on_lines(
    others: LineRedshift, prior: RedshiftPrior, z: Array, remarks: list[Remark]
) -> None:
    """Say which lines decided, and flag them if Lyα or the user disagrees."""
    assert prior.given
    if not prior.from_lines:
        flag_tension(remarks, prior.given, lines=Estimate.of_prior(others.prior))
        return
    remarks.append(others.note(alone=prior.is_known))
    if not flag_tension(remarks, prior.given, lya=Estimate.of_prior(prior.expected)):
        flag_tension(remarks, prior.given, lya=Estimate.of_samples(z))


def joined_with_lines(z_sys: Array, others: LineRedshift, remarks: list[Remark]) -> Array:
    """As many samples as Lyα alone gave, (k,), once the other lines are weighed against those."""
    lines, by_lya = others.prior, Estimate.of_samples(z_sys)
    is_alone = flag_tension(remarks, lines, lya=by_lya) or by_lya.low == by_lya.high
    remarks.append(others.note(is_alone))
    if not is_alone:
        lya = Logistic.of(by_lya.middle, (by_lya.high - by_lya.middle) / TENSION)
        return Tabulated.product(lya, lines).quantile(even_shares(z_sys.size))
    return lines.quantile(even_shares(z_sys.size))


def _within(prior: Prior, samples: Array, z: Array) -> Array:
    """Samples that the calibration has scattered, weighted by the `prior`. The model's `z` has
    felt it already, and it must count only once."""
    felt = prior.log_density(z)
    log_density = prior.log_density(samples) - np.maximum(felt, felt.max() - MOST_WEIGHT)
    if not np.isfinite(log_density.max()):
        return np.asarray(np.clip(samples, prior.low, prior.high))
    return np.asarray(samples[resample_evenly(log_density, samples.size)])
