"""The systemic redshift of each galaxy in a stack: as it is given, or as a method estimates it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lyakit._support.arrays import Array, best_of_each
from lyakit._support.errors import LyakitError
from lyakit.catalogues.catalogue import Catalogue
from lyakit.catalogues.columns import FILE, is_results
from lyakit.catalogues.galaxies import BETWEEN_FILES, conflict_in
from lyakit.catalogues.runner import analyse_rows
from lyakit.inference.method import Method
from lyakit.model.parameters import REDSHIFT
from lyakit.model.prior_choice import MOST_SYSTEMIC_ERROR, check_systemic_error, rounding_step
from lyakit.results.galaxies import OK, Results
from lyakit.spectra.readers.table import heading_for, plain_name

FEWEST_ROUNDED = 8
"""So many different redshifts are not all round by chance."""
NO_SURE_LINE = "Its line is too doubtful to estimate a redshift from."
KEPT = 8
"""So many samples are kept of each estimate, since only its percentiles are used."""


@dataclass
class Systemic:
    """The systemic redshifts of a stack. Each array has an entry for each galaxy.

    Attributes:
        z: the systemic redshift if it `is_known`, and else a guess or NaN.
        error: NaN where none was given.
        rounded: the step to which those that have no error seem to be rounded, or 0.
        failures: by galaxy, why it has no redshift.
        from_batch: whether they are the `z_sys` of a batch.
    """

    z: Array
    error: Array
    is_known: Array
    rounded: float
    failures: dict[int, Exception] = field(default_factory=dict)
    from_batch: bool = False


def given_redshifts(
    rows: Catalogue, groups: list[Array], z: Any, z_error: Any, estimates: bool
) -> Systemic:
    """The redshifts of the `groups` of rows, from the arguments of `stack_spectra`.

    If a method `estimates` them, only a `z_prior` is known.
    """
    empty = np.full(len(rows), np.nan)
    prior, prior_error = (rows.cells.get(name, empty) for name in ("z_prior", "z_prior_error"))
    from_batch = bool(heading_for(rows.carried, "z_sys_p50")) and z is None and not estimates
    if from_batch:
        low, prior, high = (rows.numbers(f"z_sys_p{p}") for p in (16, 50, 84))
        prior_error = np.nan_to_num(high - low) / 2
    left_out = _left_out(rows, prior_error, from_batch)
    has_prior = np.isfinite(prior) & (z is None or estimates)
    error = rows.cells.get("z_error", empty) if z is None and not estimates else empty
    error = np.where(has_prior, prior_error, error)
    error = error if z_error is None else _values(rows, z_error, "z_error")
    z = np.where(has_prior, prior, rows.guesses if z is None else _values(rows, z, "z"))
    z[list(left_out)], has_prior[list(left_out)] = np.nan, False
    error = np.where(np.isnan(z), np.nan, error) if left_out else error
    REDSHIFT.check(z[~np.isnan(z)])
    check_systemic_error(error)
    if not (estimates or np.isfinite(z).any() or len(left_out) == len(rows)):
        raise LyakitError(
            "Give the redshifts: as z, as a column z, or by a method to estimate them."
        )
    best = best_of_each(_galaxy_of(groups), np.where(has_prior, -1, 0 * z))
    is_known, failures = has_prior if estimates else np.isfinite(z), dict[int, Exception]()
    for at, group in enumerate(groups):
        are_systemic = len(group) > 1 and not (estimates or has_prior[group].any())
        if are_systemic and (conflict := conflict_in(z[group], error[group])):
            failures[at], is_known[group] = LyakitError(conflict), False
        if left_out.keys() >= set(group.tolist()):
            failures[at] = LyakitError(left_out[group[0]])
    z, error, is_known = z[best], error[best], is_known[best]
    steps = rounding_step(np.unique(z[is_known & np.isnan(error)]))
    rounded = float(steps.min()) if steps.size >= FEWEST_ROUNDED else 0.0
    return Systemic(z, error, is_known, rounded, failures, from_batch)


def _left_out(rows: Catalogue, z_error: Array, uses_z_sys: bool) -> dict[int, str]:
    """If the catalogue is a batch's results, the rows that cannot be stacked, with the reason."""
    if not is_results(rows.carried):
        return {}
    cells = {plain_name(heading): column for heading, column in rows.carried.items()}
    reasons, files = {}, cells[heading_for(cells, *FILE) or "status"]
    constraints = cells.get("z_sys_constraint", [""] * len(rows))
    for row, (status, flags) in enumerate(zip(cells["status"], cells["flags"], strict=True)):
        if status != OK:
            reasons[row] = f"It failed in the batch: {status}"
        elif BETWEEN_FILES in files[row]:
            reasons[row] = "It has several files, and only its catalogue says how to read each."
        elif uses_z_sys and z_error[row] > MOST_SYSTEMIC_ERROR:
            reasons[row] = f"The error of its z_sys is over {MOST_SYSTEMIC_ERROR}."
        elif uses_z_sys and "doubtful_line" in flags.split() and constraints[row] != "prior":
            reasons[row] = NO_SURE_LINE
    return reasons


def estimate(
    redshifts: Systemic,
    method: Method,
    catalogue: Catalogue,
    groups: list[Array],
    wanted: Array,
    seed: int,
    progress: bool,
) -> None:
    """Fill in those of the `wanted` galaxies that are not known.

    `groups` has each galaxy's rows of the `catalogue`, of which the most precise counts.
    """
    galaxy = _galaxy_of(groups)
    unknown = np.setdiff1d(wanted[~redshifts.is_known[wanted]], list(redshifts.failures))
    rows = np.flatnonzero(np.isin(galaxy, unknown)).tolist()
    label = "Redshifts" if progress else ""
    blocks = analyse_rows(
        method, replace(catalogue, guesses=redshifts.z[galaxy]), rows, seed, KEPT, label
    )
    results = Results.joined(block.without_details() for block in blocks)
    z_sys = results.quantity("z_sys").at
    # Peaks of the noise, once aligned, would add up to a line.
    is_doubtful = np.array(["doubtful_line" in flags.split() for flags in results.flags])
    errors = np.where(is_doubtful, np.inf, z_sys.error)
    for row in best_of_each(galaxy[results.index].tolist(), errors).tolist():
        at = int(galaxy[results.index[row]])
        if failure := results.outcomes[row].failure:
            redshifts.failures[at] = failure
        elif is_doubtful[row]:
            redshifts.failures[at] = LyakitError(NO_SURE_LINE)
        else:
            redshifts.z[at], redshifts.error[at] = z_sys.p50[row], z_sys.error[row]
            redshifts.is_known[at] = True


def _galaxy_of(groups: list[Array]) -> Array:
    """For each row, the position of its group."""
    numbers = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    return np.asarray(numbers[np.concatenate(groups).argsort()])


def _values(rows: Catalogue, given: Any, what: str) -> Array:
    """One number for each row, from a column's name, one for all, or one for each."""
    if isinstance(given, str):
        return rows.numbers(given)
    try:
        return np.array(np.broadcast_to(np.asarray(given, float), len(rows)))
    except (ValueError, TypeError):
        raise LyakitError(f"Give one {what}, or one for each of the {len(rows)} spectra.") from None
