"""The galaxies that say something of the Universe's neutral fraction, and what each says.

Every galaxy gives samples of that fraction, and of the line that it would show if reionisation were
over. A fit of its break has drawn those, with the damping wing in view. For a galaxy that has only
an equivalent width, they are drawn here from the same model.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy
import xarray as xr

from lyakit._support.arrays import Array, even_normals, groups_of
from lyakit._support.errors import LyakitError
from lyakit._support.weights import resample_evenly
from lyakit.catalogues.columns import GUESS, PRIOR
from lyakit.inference.derived import BASELINE_EW
from lyakit.measuring.photometry import POSSIBLE
from lyakit.model.default_degraders import break_geometry
from lyakit.model.forward import Model
from lyakit.model.prior_choice import gas_priors
from lyakit.model.priors import Prior, values_at
from lyakit.model.transmission import BASELINE_Z, transmitted
from lyakit.populations.baseline import Baseline, Emission, log_density_in_log
from lyakit.populations.hierarchy import Covariate, Inferred
from lyakit.populations.measured import STEPS, Measured
from lyakit.populations.members import FAILED, Members, column_of, members_of, sampled_column
from lyakit.populations.sampled import Column, Sampled

NEUTRAL = "igm_neutral"
POOL, SAMPLES, Z_STEP = 2**15, 512, 0.2
"""So many lines are drawn at redshifts this far apart, and each galaxy takes so many of them."""
LEAST_ERROR, LEAST_SHARE = 1.0, 0.04
"""An equivalent width's error is at least these Å, and this share of it."""
MOST_FAILED = 0.1
MODEL_ERROR = 0.25
"""In the probit of the neutral fraction, so 0.1 at one half. Bubbles of another simulation may be
30% larger or smaller, and lines may lie 70 km/s further to the red or to the blue."""
REDSHIFTS = "z_sys", *PRIOR, "z_line", "z_spec", *GUESS
MAGNITUDES = "m_uv", "muv", "m_1500", "m1500"


class _Pool(NamedTuple):
    """Lines from the priors, in ascending order of their `neutral` fraction; each (POOL,).

    Attributes:
        ew: in Å, behind the IGM.
        log_ew, log_prior: as `Emission` has them.
    """

    prior: Prior
    neutral: Array
    ew: Array
    log_ew: Array
    log_prior: Array


def shows_wings(batch: xr.Dataset) -> bool:
    """Whether the batch's fits allowed for every galaxy's damping wing, with a line or without."""
    return NEUTRAL in batch and (BASELINE_EW in batch or "ew" not in batch)


def neutral_members(batch: xr.Dataset, exclude: list[str], baseline: Baseline) -> Members:
    """The galaxies of a batch or a table that say something of the neutral fraction."""
    if shows_wings(batch):
        members = members_of(batch, NEUTRAL, exclude, {}, log=False)
        assert isinstance(members.likelihoods, Sampled)
        m_uv = magnitudes_of(batch)[members.rows]
        return members._replace(
            likelihoods=_with_lines(batch, members.rows, members.likelihoods, baseline, m_uv)
        )
    if "ew" not in batch:
        raise LyakitError(
            "A neutral fraction needs a batch that was fitted with --geometry damped above z = 6, "
            "or else equivalent widths."
        )
    z = redshifts_of(batch)
    if np.isnan(z).all():
        raise LyakitError("A neutral fraction needs each galaxy's redshift, in a column z.")
    is_early = np.array([bool(_prior_on_neutral(_step(x))) for x in np.nan_to_num(z).tolist()])
    lacking = {"have no redshift": np.isnan(z), "lie after reionisation": ~is_early}
    members = members_of(batch, "ew", exclude, lacking, log=False)
    if "z" in batch and members.left_out.get(FAILED, 0) > MOST_FAILED * members.rows.size:
        raise LyakitError(
            f"{members.left_out[FAILED]} rows could not be fitted. Galaxies with no line are the "
            "evidence for neutral gas, so run the batch with --geometry damped or --method measure."
        )
    assert isinstance(members.likelihoods, Measured)
    drawn = _from_widths(members.likelihoods, z[members.rows])
    pools = [_pool(_step(x)) for x in z[members.rows].tolist()]
    neutral, log_ew, log_prior = (
        np.array([getattr(pool, name)[rows] for pool, rows in zip(pools, drawn, strict=True)])
        for name in ("neutral", "log_ew", "log_prior")
    )
    emission = Emission.of(baseline, magnitudes_of(batch)[members.rows], log_ew, log_prior)
    column = Column(neutral, [pool.prior for pool in pools], log=False)
    galaxies = Sampled({NEUTRAL: column}, Covariate.none(members.rows.size), emission=emission)
    return members._replace(likelihoods=galaxies)


def with_model_error(found: Inferred) -> Inferred:
    """The same posterior, widened by what no number of galaxies would average away."""
    points = found.points.copy()
    points[0] += MODEL_ERROR * even_normals(points.shape[1], len(points) + 1)
    return found._replace(points=points)


def redshifts_of(batch: xr.Dataset) -> Array:
    """Each row's redshift, from the best column that there is; or NaN."""
    for name in REDSHIFTS:
        if (z := _column_if_any(batch, name)) is not None:
            return np.where((z > 0) & (z < 30), z, np.nan)
    return np.full(batch.sizes["spectrum"], np.nan)


def magnitudes_of(batch: xr.Dataset) -> Array:
    """Each row's M_UV, or NaN."""
    low, high = POSSIBLE["m_uv"]
    for name in MAGNITUDES:
        if (m_uv := _column_if_any(batch, name)) is not None:
            if (m_uv > 0).any() and not (m_uv < 0).any():
                raise LyakitError(
                    f"The column {name} must hold absolute magnitudes, such as -20. Convert or "
                    "rename it."
                )
            return np.where((m_uv > low) & (m_uv <= high), m_uv, np.nan)
    return np.full(batch.sizes["spectrum"], np.nan)


def _column_if_any(batch: xr.Dataset, name: str) -> Array | None:
    try:
        values = column_of(batch, name)[0]
    except LyakitError:
        return None
    if values.dtype.kind not in "fiu":
        raise LyakitError(f"The column {name} holds text where numbers are needed.")
    return values.astype(float) if np.isfinite(values).any() else None


def _with_lines(
    batch: xr.Dataset, rows: Array, galaxies: Sampled, baseline: Baseline, m_uv: Array
) -> Sampled:
    """The baseline is the population of the lines. Of the other parameters, only those that can
    pass for a damping wing have one, since each leaves fewer samples."""
    if BASELINE_EW not in batch:
        return galaxies
    about = batch[BASELINE_EW].attrs
    strength, kept = about["strength"], [NEUTRAL, *about["like_a_wing"].split()]
    if strength not in galaxies.columns or not all(galaxies.columns[strength].priors):
        return galaxies
    samples, priors, _ = galaxies.columns[strength]
    log_prior = np.array(list(map(log_density_in_log, priors, samples)))  # type: ignore[arg-type]
    log_ew = np.log(sampled_column(batch, BASELINE_EW, rows) + 1e-30)
    columns = {name: x for name, x in galaxies.columns.items() if name in kept}
    emission = Emission.of(baseline, m_uv, log_ew, log_prior)
    return replace(galaxies, columns=columns, emission=emission, strength=strength)


def _from_widths(widths: Measured, z: Array) -> Array:
    """(n, SAMPLES): which lines of its pool each galaxy takes, by its likelihood."""
    scale = np.maximum(widths.scale, np.maximum(LEAST_SHARE * widths.centre, LEAST_ERROR))
    # An absorber has no line, however deep its trough is.
    centre, drawn = np.maximum(widths.centre, -2 * scale), np.empty((z.size, SAMPLES), int)
    for rows in groups_of(map(_step, z.tolist())):
        pool = _pool(_step(z[rows[0]]))
        for row in rows.tolist():
            cells = (centre[row] + scale[row] * STEPS).searchsorted(pool.ew)
            drawn[row] = resample_evenly(np.log(widths.heights[0, row] + 1e-30)[cells], SAMPLES)
    return drawn


def _step(z: float) -> float:
    """The middle of the range of redshifts that share a pool."""
    return float((np.ceil(z / Z_STEP - 1e-9) - 0.5) * Z_STEP)


@lru_cache(maxsize=256)
def _prior_on_neutral(z: float) -> Prior | None:
    return gas_priors(Model.assemble(break_geometry(), z, "mean"), {}, True).get(NEUTRAL)


@lru_cache(maxsize=64)
def _pool(z: float) -> _Pool:
    model = Model.assemble(break_geometry(), z, "mean")
    priors, strength = gas_priors(model, {}, galaxies=True), model.geometry.line_parameters[0]
    shares = scipy.stats.qmc.Sobol(len(priors), seed=1).random(POOL).T
    values = values_at(priors, dict(zip(priors, shares, strict=True)), {"z": np.full(POOL, z)})
    values = {name: x[np.argsort(values[NEUTRAL])] for name, x in values.items()}
    assert model.igm
    through, usual = (
        values[strength]
        * transmitted(model.geometry, igm, xr.Dataset(attrs={"z": z}), values).share
        for igm in (model.igm, model.igm.at_redshift(BASELINE_Z))
    )
    log_prior = log_density_in_log(priors[strength], values[strength])
    return _Pool(priors[NEUTRAL], values[NEUTRAL], through, np.log(usual + 1e-30), log_prior)
