"""What the user of a fit should be wary of."""

from collections.abc import Sequence

import numpy as np

from lyakit._support.arrays import Array, Values, median
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit.finding.windows import Galaxies, LineWindows
from lyakit.inference.assessment import POOR_SHAPE, Assessment
from lyakit.model.forward import IGM_FROM_Z, Model
from lyakit.model.priors import EitherSign, Prior
from lyakit.remarks import Remarks, add_remark, remark
from lyakit.results.constraints import UPPER_LIMIT
from lyakit.results.modes import describe_modes, has_modes, most_different
from lyakit.results.quantity import Quantity

STRAY_SHARE, STRAY_CHI2 = 0.5, 30.0
"""No posterior's typical model departs from its best by this share of the line, beyond this χ²."""


def flag_misfit(
    remarks: Remarks, galaxies: Galaxies, model: Model, assessments: Sequence[Assessment]
) -> None:
    """Flag the spectra that are fitted poorly."""
    for lines, assessment in zip(galaxies, assessments, strict=True):
        flags: Remarks = [[] for _ in remarks]
        is_poor = assessment.shape_error > POOR_SHAPE
        add_remark(flags, is_poor, "poor_fit.shape", error=assessment.shape_error)
        add_remark(flags, _samples_miss(lines, assessment, model.misfit), "poor_fit.samples")
        for gathered, own in zip(remarks, flags, strict=True):
            gathered += [flag.about(lines.number) for flag in own] if galaxies[1:] else own


def flag_line(remarks: Remarks, lines: LineWindows) -> None:
    """Flag the lines whose shape the spectra cannot show."""
    width = SPEED_OF_LIGHT / lines.resolving_power
    add_remark(remarks, lines.is_coarse, "gas_unconstrained", width=width)


def flag_igm(remarks: Remarks, lines: LineWindows, fitter: str, allows_igm: bool) -> None:
    """Flag the fits that leave out an IGM which matters."""
    is_distant = lines.z >= IGM_FROM_Z
    add_remark(remarks, is_distant & (not allows_igm), "igm_ignored.fitter", fitter=fitter)
    add_remark(remarks, ~is_distant & (lines.z_of_source >= IGM_FROM_Z), "igm_ignored.stack")


def _samples_miss(lines: LineWindows, assessment: Assessment, misfit: float) -> Array:
    """The best model may match the data though a typical sample does not."""
    best, error = assessment.best, lines.error
    line = (best - (best * lines.flank_weights).sum(axis=1, keepdims=True)) / error
    stray = (assessment.solution.flux - best[:, None]) / error[:, None]
    allowed = (STRAY_SHARE + 2 * misfit) ** 2 * (line**2).sum(axis=1)
    by_noise = STRAY_CHI2 * lines.noise.variance_gain(np.array([best.shape[1]]))[:, 0]
    return np.asarray(median(np.einsum("nkm,nkm->nk", stray, stray)) > allowed + by_noise)


def flag_edges(
    remarks: Remarks,
    parameters: dict[str, Quantity],
    pressed: dict[str, Array],
    priors: Sequence[dict[str, Prior]],
) -> None:
    """Flag the posteriors that are `pressed` against an end of a prior."""
    for row in np.flatnonzero(np.any(list(pressed.values()), axis=0)).tolist():
        edges = {}
        for name in (name for name, rows in pressed.items() if rows[row]):
            prior, parameter = priors[row][name], parameters[name]
            low, high = prior.low, prior.high
            if isinstance(prior, EitherSign):
                low, high = sorted(np.copysign([prior.magnitude.low, high], parameter.at.p50[row]))
            edges[name] = low if parameter.constraint[row] == UPPER_LIMIT else high
        remarks[row].append(remark("prior_edge", edges=edges))


def flag_collapse(remarks: Remarks, free: Sequence[Quantity]) -> None:
    """Flag samples that mostly repeat one point, as importance sampling can give."""
    has_spread = np.any([parameter.at.error for parameter in free], axis=0)
    add_remark(remarks, ~has_spread, "unconverged.collapsed")


def flag_modes(remarks: Remarks, model: Model, values: Values, ordered: Values) -> None:
    """`values` are the samples of the free parameters, and `ordered` the same, sorted."""
    scales = [p.name for p in model.parameters if p.log]
    # The IGM's parameters are marginalised over, and their own modes concern no one.
    nuisance = {p.name for p in model.igm.parameters} if model.igm else set()
    nuisance |= set(model.geometry.line_parameters)  # A weak line, or none, is one solution.
    wanted = [name for name in values if name not in nuisance] or list(values)
    for row in np.flatnonzero(has_modes({name: ordered[name] for name in wanted}, scales)).tolist():
        samples = {name: values[name][row] for name in wanted}
        if len(modes := describe_modes(samples, scales)) > 1:
            names = most_different(modes, samples)
            remarks[row].append(remark("multimodal", modes=modes, names=names))
