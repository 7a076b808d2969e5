"""`lyakit.stack_spectra`: a catalogue's spectra as one, or as one for each part of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, overload

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from lyakit._support.arrays import Array
from lyakit._support.bins import Bins, check_bins, split_by
from lyakit._support.config import Config
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import resolve_seed
from lyakit.catalogues.catalogue import Catalogue
from lyakit.catalogues.galaxies import by_galaxy, first_of, groups_in
from lyakit.catalogues.opening import AnyCatalogue, open_catalogue, take_reading
from lyakit.catalogues.runner import analyse_rows
from lyakit.inference.config import FitConfig
from lyakit.inference.loading import load_ready
from lyakit.inference.method import SEARCHING, Method
from lyakit.interfaces.window import UNRESOLVED
from lyakit.measuring.photometry import Photometry
from lyakit.model.forward import IGM_FROM_Z
from lyakit.results.galaxies import OK, status_of
from lyakit.spectra.resolution import FILLED_SLIT
from lyakit.spectra.stacked import PHOTOMETRIC_ERROR, UNITS, dimming_of
from lyakit.stacking.combining import FEWEST, Combination, blur_of, stacked
from lyakit.stacking.continua import over_continua
from lyakit.stacking.members import Normalisation, RestFrame, Shifting
from lyakit.stacking.redshifts import Systemic, estimate, given_redshifts

FLUXES = "flux", "error", "scatter", "bootstrap"
HALF_RANGE, COARSE_HALF_RANGE = 60.0, 540.0
"""The usual rest Å either side of Lyα; and for coarse spectra, whose continuum lies farther off."""
MOST_REASONS = 3
ROUGH = 350.0
"""km/s: real peaks scatter by less than this about their systemic redshifts."""
UNASSIGNED = "The value to split by is missing, or outside the bins."


class Stacking(Config):
    normalise: Normalisation = "none"
    combine: Combination = "mean"
    resamples: int = Field(200, ge=20, le=10_000)
    half_range: float | None = Field(None, ge=10, le=2800)
    rest_frame: bool = True


@overload
def stack_spectra(
    spectra: AnyCatalogue, z: Any = None, *, by: None = None, **settings: Any
) -> xr.Dataset: ...
@overload
def stack_spectra(
    spectra: AnyCatalogue, z: Any = None, *, by: str | ArrayLike, **settings: Any
) -> dict[str, xr.Dataset]: ...
def stack_spectra(
    spectra: AnyCatalogue,
    z: str | ArrayLike | None = None,
    *,
    z_error: str | ArrayLike | None = None,
    method: Any = None,
    by: str | ArrayLike | None = None,
    bins: Bins = None,
    seed: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> xr.Dataset | dict[str, xr.Dataset]:
    """Stack spectra in their rest frames. The stack is a spectrum for `measure` and `fit`.

    Its resolution includes the errors of the redshifts. Its `error` is its noise, and its `scatter`
    is from the bootstrap. `attrs["members"]` says what became of each spectrum, and
    `attrs["unassigned"]` names those that `by` puts in no stack.

    Args:
        spectra: a list of spectra, or any catalogue that `batch` takes, or its `results.csv`. Rows
            that share a `galaxy` count as one.
        z, z_error: the systemic redshifts and their errors: one for all, one for each, or a
            column's name. By default, a batch's `z_sys` or the column `z_prior` with its error, or
            else `z`.
        method: an estimator or a fitter, for the redshifts that have no `z_prior`. Then `z` is
            only a guess.
        by: a column's name, or a value for each, to split by. The result is then a dictionary of
            stacks by label.
        bins: into how many equal parts numbers are split, by default two; or their edges. Text
            is split by value.
        settings: `normalise`, by "none", "continuum", "flux", "peak" or "luminosity"; `combine`,
            "mean" or "median"; the number of `resamples`; `half_range`, the rest Å either side of
            Lyα, down to 850 Å; `rest_frame=False` to put the stack at its median redshift, where a
            fit allows for the IGM; `m_uv` and `beta`, for galaxies with none in the catalogue;
            `mask`, `airglow`, `other_lines` and `ebv_mw`; and the options of `read_spectrum`.
    """
    check_bins(by, bins)
    reading = take_reading(settings)
    masking = {name: settings.pop(name) for name in {*SEARCHING, "ebv_mw"} & settings.keys()}
    photometry = {name: settings.pop(name) for name in Photometry.model_fields.keys() & settings}
    how, seed = Stacking.read(settings), resolve_seed(seed)
    by_continuum = how.normalise == "continuum"
    if any(photometry.values()) and not by_continuum:
        raise LyakitError("m_uv and beta give the continuum, so they need --normalise continuum.")
    estimator = (
        load_ready(FitConfig.of(method=method, **masking), "fit", "redshift") if method else None
    )
    shifting = Shifting(
        FitConfig.of(**masking, **photometry), how.normalise, how.half_range or HALF_RANGE
    )

    with open_catalogue(spectra, reading, configs=[shifting.config]) as rows:
        groups = groups_in(rows)
        galaxies = by_galaxy(rows, groups)
        parts = {"": np.arange(len(groups))} if by is None else _parts(rows, groups, by, bins)
        wanted = np.sort(np.concatenate(list(parts.values())))
        redshifts = given_redshifts(rows, groups, z, z_error, bool(estimator))
        if estimator:
            alone = list(np.arange(len(groups))[:, None])
            catalogue, sets = (galaxies, alone) if estimator.combines_spectra else (rows, groups)
            estimate(redshifts, estimator, catalogue, sets, wanted, seed, progress)
        members = _members(shifting, galaxies, wanted, redshifts, progress)
    units = {member.unit or "none" for member in members.values() if isinstance(member, RestFrame)}
    if how.normalise == "none" and len(units) > 1:
        raise LyakitError(
            f"The spectra have different flux units ({', '.join(sorted(units))}). Normalise them, "
            "or give their unit with --flux-unit."
        )
    unassigned = [name for at, name in enumerate(galaxies.names) if at not in members]
    stacks = {}
    for label, part in parts.items():
        chosen = [members[at] for at in part.tolist()]
        chosen = over_continua(chosen) if by_continuum else chosen
        named = list(zip([galaxies.names[at] for at in part.tolist()], chosen, strict=True))
        stack = _stack(label, named, how, seed)
        notes = _notes(named, how, redshifts, estimator)
        if uses_uv := by_continuum and ("m_uv" in galaxies.cells or shifting.config.m_uv):
            used = (member for member in chosen if isinstance(member, RestFrame))
            count = sum(member.continuum.from_photometry for member in used)
            notes.append(f"Continua from m_uv, which needs a physical flux unit: {count}.")
        if uses_uv or "ebv_mw" in galaxies.cells:
            notes += galaxies.advice
        if unassigned:
            stack.attrs["unassigned"] = unassigned
            notes.append(f"In no stack: {len(unassigned)}. {UNASSIGNED}")
        stacks[label] = stack.assign_attrs(notes=notes)
    return stacks[""] if by is None else stacks


def _parts(rows: Catalogue, groups: list[Array], by: Any, bins: Bins) -> dict[str, Array]:
    """The galaxies of each part, by label. One with no value is in none."""
    if isinstance(by, str):
        heading = rows.heading_of(by)
        try:
            values = rows.numbers(by)
        except LyakitError:
            values = np.asarray(rows.carried[heading], str)
    elif (values := np.asarray(by)).shape != (len(rows),):
        raise LyakitError(f"Give one value to split by for each of the {len(rows)} spectra.")
    name = by if isinstance(by, str) else "value"
    return {part.label: part.rows for part in split_by(name, first_of(values, groups), bins)}


def _members(
    shifting: Shifting, galaxies: Catalogue, wanted: Array, redshifts: Systemic, progress: bool
) -> dict[int, RestFrame | str]:
    """Each of the `wanted` galaxies in its rest frame, or why it cannot be used."""
    members: dict[int, RestFrame | str] = dict.fromkeys(wanted.tolist(), "It has no redshift.")
    members |= {at: status_of(error) for at, error in redshifts.failures.items()}
    placed, known = replace(galaxies, guesses=redshifts.z), wanted[redshifts.is_known[wanted]]
    for results in analyse_rows(
        shifting, placed, known.tolist(), 0, label="Reading" if progress else ""
    ):
        for at, outcome in zip(results.index.tolist(), results.outcomes, strict=True):
            if outcome.details is None:
                members[at] = outcome.status
                continue
            member: RestFrame = outcome.details()
            if np.isnan(error := redshifts.error[at]):
                error = 0 if member.has_exact_z else redshifts.rounded / np.sqrt(12)
            members[at] = member._replace(z_error=SPEED_OF_LIGHT * error / (1 + member.z))
    return members


def _stack(
    label: str, named: list[tuple[str, RestFrame | str]], how: Stacking, seed: int
) -> xr.Dataset:
    used = [member for _, member in named if isinstance(member, RestFrame)]
    if len(used) < FEWEST:
        why = next(
            (f" {name!r}: {status}" for name, status in named if isinstance(status, str)), ""
        )
        raise LyakitError(
            f"A stack needs at least {FEWEST} spectra, but {label or 'the catalogue'} has "
            f"{len(used)} that can be used.{why}"
        )
    usual = COARSE_HALF_RANGE if blur_of(used) > UNRESOLVED else HALF_RANGE
    stack = stacked(used, how.half_range or usual, how.combine, how.resamples, seed)
    z = float(np.median([member.z for member in used]))
    if unit := UNITS.get(how.normalise, used[0].unit):
        for name in FLUXES:
            stack[name].attrs["units"] = unit
    if all(member.has_filled_slit for member in used):
        stack.attrs[FILLED_SLIT] = 1
    if not how.rest_frame:
        stack = _redshifted(stack, 1 + z)
    if how.normalise == "continuum" and any(member.continuum.from_photometry for member in used):
        errors = [member.continuum.error / member.scale for member in used]
        stack.attrs[PHOTOMETRIC_ERROR] = float(np.linalg.norm(errors)) / len(used)
    account = {
        "name": [name for name, _ in named],
        "status": [member if isinstance(member, str) else OK for _, member in named],
        "z": [getattr(member, "z", None) for _, member in named],
        "scale": [getattr(member, "scale", None) for _, member in named],
        "ebv_mw": [getattr(member, "ebv_mw", None) for _, member in named],
        "spectra": [len(getattr(member, "exposures", ())) for _, member in named],
    }
    place = {"z_of_axis": 0.0, "z_of_sample": z} if how.rest_frame else {"z_of_axis": z}
    return stack.assign_attrs(place, label=label, seed=seed, members=account)


def _redshifted(stack: xr.Dataset, stretch: float) -> xr.Dataset:
    dimming = dimming_of(stack, stretch)
    factors: Mapping[str, float] = {"fwhm": stretch} | dict.fromkeys(FLUXES, 1 / dimming)
    moved = {
        n: stack[n].variable.copy(data=stack[n].values * x)
        for n, x in factors.items()
        if n in stack
    }
    axis = "wavelength", stack["wavelength"].values * stretch, stack["wavelength"].attrs
    return stack.assign(moved).assign_coords(wavelength=axis)


def _notes(
    named: list[tuple[str, RestFrame | str]],
    how: Stacking,
    redshifts: Systemic,
    method: Method | None,
) -> list[str]:
    members = [member for _, member in named if isinstance(member, RestFrame)]
    z = np.median([member.z for member in members])
    scaled = "as they are" if how.normalise == "none" else f"normalised by {how.normalise}"
    where = "in the rest frame (z = 0)" if how.rest_frame else f"at their median z = {z:.5f}"
    notes = [
        f"The {how.combine} of {len(members)} spectra, {scaled}, {where}. Its errors are its "
        f"noise; {how.resamples} bootstrap resamples hold the variety of the galaxies."
    ]
    if reasons := Counter(status for _, status in named if isinstance(status, str)):
        examples = {status: name for name, status in reversed(named) if isinstance(status, str)}
        why = " ".join(
            f"For {f'{count}, as for ' if count > 1 else ''}{examples[status]!r}: {status}"
            for status, count in reasons.most_common(MOST_REASONS)
        )
        notes.append(f"Left out: {reasons.total()}. {why}")
    partial = [name for name, member in named if isinstance(member, RestFrame) and member.left_out]
    if partial:
        notes.append(
            f"Galaxies with a spectrum left out: {len(partial)}, such as {partial[0]!r}. It "
            "differs from the one that shows the line best, in its unit, resolution, flux or peak."
        )
    if dusty := [member.ebv_mw for member in members if member.ebv_mw]:
        notes.append(
            f"Corrected for the Milky Way's dust: {len(dusty)}, with a median E(B-V) of "
            f"{np.median(dusty):.3g}."
        )
    shifted = np.sqrt(np.mean([member.z_error**2 for member in members]))
    if np.isnan(blur := blur_of(members)):
        notes.append("It has no resolution, since not every spectrum has. Give it when stacking.")
    else:
        errors = f"with redshift errors of {shifted:.0f} km/s" if shifted else "for exact redshifts"
        notes.append(f"Its resolution is {blur:.0f} km/s (FWHM), {errors}.")
    if (rounded := redshifts.rounded) >= 0.001 and shifted:
        notes.append(
            f"The redshifts seem to be rounded to {rounded:g}, which smears the line. Name "
            "a better column, estimate them with --method, or give their error with --z-error."
        )
    if redshifts.from_batch:
        notes.append(
            "Redshifts are the batch's z_sys. If they come from Lyα itself, the stack's velocity "
            "offset repeats what its method assumes. Options that the batch was given, such as "
            "--frame, apply only if you give them again."
        )
    if method:
        notes.append(f"Redshifts are from {method.name}.")
    if method and method.rests_on_lya:
        notes[-1] += (
            " They come from Lyα itself, so the stack's velocity offset repeats what that method "
            "assumes."
        )
    offsets = np.array([member.offset for member in members if np.isfinite(member.offset)])
    scatter = np.ptp(np.percentile(offsets, [16, 84])) / 2 if offsets.size >= 5 else 0
    if scatter > np.hypot(ROUGH, np.nan_to_num(blur) / 2):
        notes.append(
            f"Warning: the peaks scatter by {scatter:.0f} km/s, so the redshifts seem to be rough "
            "and the line is smeared. Name a better column, or estimate them with --method."
        )
    if how.rest_frame and z >= IGM_FROM_Z:
        notes.append(f"At z = {z:.2f} the IGM matters. To fit with it, stack with --at-median-z.")
    return notes
