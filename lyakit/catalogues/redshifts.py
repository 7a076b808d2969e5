"""`lyakit.estimate_redshift`: the systemic redshift alone, of one spectrum or of many."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from lyakit._support.arguments import checks_types
from lyakit._support.arrays import Array, groups_of, sorted_quantiles
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import resolve_seed
from lyakit.catalogues.reading import of_spectra
from lyakit.catalogues.runner import analyse_rows
from lyakit.inference.config import FitConfig
from lyakit.inference.loading import load_method
from lyakit.inference.method import Method
from lyakit.inference.one_galaxy import analyse_galaxy
from lyakit.model.parameters import REDSHIFT
from lyakit.remarks import Remark, in_words, worded
from lyakit.results.galaxies import Outcome, Results
from lyakit.spectra.many import SpectrumSet, is_many

QUANTILES = 201
"""How many draws stand for each of many spectra; odd, so that their median is the true one."""
QUIET_BLOCKS = 8
"""A run of more blocks than this shows its progress."""


@checks_types
def estimate_redshift(
    spectrum: Any,
    z: ArrayLike | None = None,
    *,
    seed: int | None = None,
    config: FitConfig | None = None,
    **settings: Any,
) -> xr.DataArray:
    """`z_sys` by an estimator or a fitter: one value, or draws along `sample`.

    Its attributes hold the `method`, the `seed`, `notes`, and `warnings`: a dictionary of each flag
    with its explanation. For one spectrum they also hold `p_lya`, and any other `lines` that were
    found. The method lines adds its `modes`.

    Args:
        spectrum: one, or many along further dimensions. Then the result has those dimensions, and
            the coordinates `status` and `flags`; a spectrum that fails is NaN.
        z: a rough guess, as for `fit`; for many spectra, one for all or one for each.
        seed, config, settings: as for `fit`, but the `method` is by default "best". An estimator
            takes its own options, `mask`, `airglow` and `other_lines`.
    """
    default = {} if config and "method" in config.model_fields_set else {"method": "best"}
    method = load_method(FitConfig.of(config, **default | settings), "fit", "redshift")
    seed = resolve_seed(seed)
    if is_many(spectrum):
        return _of_many(method, spectrum, z, seed)
    results = analyse_galaxy(method, spectrum, z, seed)
    samples = results.quantities["z_sys"].samples.squeeze()
    (outcome,), (p_lya,) = results.outcomes, results.statistics["p_lya"].tolist()
    attrs = _attributes(method, seed, outcome.remarks)
    attrs |= {} if np.isnan(p_lya) else {"p_lya": p_lya}
    about = outcome.diagnostics | (outcome.details().diagnostics if outcome.details else {})
    attrs |= {name: about[name] for name in ("lines", "modes") if name in about}
    return xr.DataArray(samples, dims=["sample"] * samples.ndim, name="z_sys", attrs=attrs)


def _attributes(method: Method, seed: int, remarks: list[Remark]) -> dict[str, Any]:
    about = {"method": method.name, "long_name": "systemic redshift", "seed": seed}
    return about | in_words(remarks)


def _of_many(method: Method, spectra: xr.Dataset, z: Any, seed: int) -> xr.DataArray:
    many = SpectrumSet(spectra)
    catalogue = of_spectra(many, spectra, _guesses_for(many, z))
    label = "Redshifts" if len(many) > QUIET_BLOCKS * min(many.rows_at_once, method.block) else ""
    blocks = analyse_rows(method, catalogue, range(len(many)), seed, label=label)
    results = Results.joined(map(_redshifts_alone, blocks))
    if len(results.failures) == len(many):
        first = f" The first: {results.status[0]}" if len(many) else ""
        raise LyakitError(f"None of the {len(many)} spectra gave a redshift.{first}")

    like, samples = many.like, results.quantities["z_sys"].samples
    about = {"status": results.status, "flags": results.flags}
    coords = {name: (like.dims, column.reshape(like.shape)) for name, column in about.items()}
    more = {"sample": samples.shape[1]} if samples.shape[1] > 1 else {}
    remarks = _first_of_each(results.outcomes) + worded({}, many.attrs["notes"])
    shaped, dims = samples.reshape(*like.shape, *more.values()), (*like.dims, *more)
    z_sys = xr.DataArray(shaped, like.coords, dims, "z_sys", _attributes(method, seed, remarks))
    return z_sys.assign_coords(coords)


def _redshifts_alone(results: Results) -> Results:
    """A block's results without all that is not returned, so that a million fit in memory."""
    results.raise_unexpected()
    z_sys = results.quantity("z_sys")
    if z_sys.samples.shape[1] not in (1, QUANTILES):
        shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
        z_sys = z_sys._replace(samples=sorted_quantiles(np.sort(z_sys.samples), shares))
    # Only the first explanation of a flag is returned, so that galaxy stands for its like.
    outcomes = list(results.outcomes)
    for rows in groups_of((results.status + results.flags).tolist()):
        shared = replace(outcomes[rows[0]], details=None)
        for row in rows.tolist():
            outcomes[row] = shared
    return replace(results, outcomes=outcomes, quantities={"z_sys": z_sys}, statistics={})


def _first_of_each(outcomes: Iterable[Outcome]) -> list[Remark]:
    """Each flag, as it stands for the first galaxy that has it."""
    flags: dict[str, Remark] = {}
    distinct = {id(outcome): outcome for outcome in outcomes}.values()
    for flag in (remark for outcome in distinct for remark in outcome.remarks if remark.is_flag):
        flags.setdefault(flag.name, flag)
    return list(flags.values())


def _guesses_for(many: SpectrumSet, z: Any) -> Array:
    """A rough redshift for each spectrum; NaN where there is none."""
    if z is None:
        return np.full(len(many), np.nan)
    try:
        shaped = z.broadcast_like(many.like).transpose(*many.dims) if hasattr(z, "dims") else z
        return np.broadcast_to(REDSHIFT.check(shaped), many.like.shape).ravel()
    except ValueError:
        raise LyakitError(f"Give one z, or one for each of the {len(many)} spectra.") from None
