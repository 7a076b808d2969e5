"""The rows of a catalogue that share a `galaxy`, which are taken together and give one result."""

from dataclasses import replace
from typing import Any

import numpy as np

from lyakit._support.arrays import Array, groups_of
from lyakit._support.errors import LyakitError
from lyakit.catalogues.blocks import Entry
from lyakit.catalogues.catalogue import KNOWN, Catalogue
from lyakit.catalogues.columns import FILE, GALAXY, PHOTOMETRY
from lyakit.finding.members import check_count, different_redshifts
from lyakit.inference.method import Method
from lyakit.model.prior_choice import rounding_step
from lyakit.spectra.readers.cells import MISSING
from lyakit.spectra.readers.table import heading_for

GUESSES_APART = 0.03
"""In ln(1 + z): about a prism's resolution. Guesses that differ by more are not of one galaxy."""
SAME_REDSHIFT = 1e-5
"""In ln(1 + z): 3 km/s, which no result would show."""
BETWEEN_FILES = "; "


def labels_of(rows: Catalogue) -> list[str]:
    """The galaxy of each row; empty text where none is named."""
    if rows.galaxies is None:
        return [""] * len(rows)
    texts = (str(cell).strip() for cell in rows.galaxies)
    return ["" if MISSING.fullmatch(text) else text for text in texts]


def groups_in(rows: Catalogue) -> list[Array]:
    """The rows of each galaxy."""
    return groups_of(label or row for row, label in enumerate(labels_of(rows)))


def for_method(rows: Catalogue, method: Method) -> Catalogue:
    """`by_galaxy`, if the method takes several spectra; with advice on what stays apart."""
    if rows.galaxies is None:
        if method.combines_spectra and rows.has_names and len(set(rows.names)) < len(rows):
            text = "Rows that share a name are fitted apart. To fit them together, add a column"
            rows.advice.append(f"{text} {GALAXY}.")
        return rows
    labels = list(filter(None, labels_of(rows)))
    if len({label.casefold() for label in labels}) < len(set(labels)):
        rows.advice.append(f"Rows whose {GALAXY} differs only in its capitals are fitted apart.")
    if len(set(labels)) == len(labels):
        return rows
    if method.combines_spectra:
        return by_galaxy(rows, groups_in(rows), method.takes_z_as_systemic)
    text = f"{method.name} takes one spectrum at a time, so rows that share a {GALAXY}"
    rows.advice.append(f"{text} have a result each.")
    # A population needs this column, even if it also gave the names.
    return replace(
        rows, carried={heading_for(rows.carried, GALAXY) or GALAXY: rows.galaxies, **rows.carried}
    )


def by_galaxy(rows: Catalogue, groups: list[Array], z_is_systemic: bool = False) -> Catalogue:
    """The catalogue with a row for each of the `groups` of rows. A galaxy has the first entry that
    any of its rows has in each column, and all of their spectra."""
    if len(groups) == len(rows):
        return rows

    def entries_of(index: Array) -> list[Entry]:
        members = [(at, row) for at, galaxy in enumerate(index.tolist()) for row in groups[galaxy]]
        return [
            rows.entries_of(np.array([row]))[0]._replace(rows=np.array([at])) for at, row in members
        ]

    labels = labels_of(rows)
    carried = {heading: first_of(column, groups) for heading, column in rows.carried.items()}
    if heading := heading_for(rows.carried, *FILE):
        listed = ([str(rows.carried[heading][row]) for row in group] for group in groups)
        carried[heading] = [BETWEEN_FILES.join(filter(None, files)) for files in listed]
    faults = {at: _fault(rows, group, z_is_systemic) for at, group in enumerate(groups)}
    shared = [group for group in groups if len(group) > 1]
    text = f"{sum(map(len, shared))} rows share a {GALAXY}. Galaxies with several: {len(shared)}."
    return replace(
        rows,
        names=[(labels if len(group) > 1 else rows.names)[group[0]] for group in groups],
        identities=[(labels if len(group) > 1 else rows.identities)[group[0]] for group in groups],
        guesses=first_of(rows.guesses, groups),
        entries_of=entries_of,
        carried=carried,
        numbers_of=lambda heading: np.asarray(first_of(rows.numbers_of(heading), groups)),
        cells={name: first_of(column, groups) for name, column in rows.cells.items()},
        faults={at: fault for at, fault in faults.items() if fault},
        galaxies=None,
        advice=[*rows.advice, text],
    )


def first_of(column: Any, groups: list[Array]) -> Any:
    """For each of the `groups` of rows, its first cell of a `column` that is not empty."""

    def is_filled(cell: Any) -> bool:
        return bool(cell != "" if isinstance(cell, str) else cell == cell)

    rows = [next((row for row in group if is_filled(column[row])), group[0]) for group in groups]
    return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows]


def conflict_in(z: Array, errors: Array) -> str:
    """Why these cannot all be one galaxy's systemic redshift; empty if they can. One whose error
    is NaN may be rounded."""
    z, errors = z[np.isfinite(z)], errors[np.isfinite(z)]
    if z.size < 2:
        return ""
    reach = np.where(np.isnan(errors), rounding_step(z) / 2, 3 * errors) + SAME_REDSHIFT * (1 + z)
    if (z - reach).max() <= (z + reach).min():
        return ""
    return (
        f"The rows of one galaxy give the systemic redshifts {z.min():.7g} and {z.max():.7g}. "
        "Leave one of those empty."
    )


def _fault(rows: Catalogue, group: Array, z_is_systemic: bool) -> str:
    """Why these rows cannot be used as one galaxy; empty if they can."""
    for row in (row for row in group.tolist() if row in rows.faults):
        return rows.faults[row]
    try:
        check_count(len(group))
    except LyakitError as error:
        return str(error)
    may_differ = "z_error", *PHOTOMETRY  # Each spectrum may have given its own.
    for name in (name for name in ("z", *KNOWN) if name in rows.cells and name not in may_differ):
        cells = np.unique(rows.cells[name][group])
        if (cells := cells[np.isfinite(cells)]).size < 2:
            continue
        both = f"their rows give {name} = {cells[0]:g} and {cells[-1]:g}"
        if name not in ("z", "z_prior"):
            return f"The spectra are of one galaxy, but {both}. Leave one of those empty."
        if name == "z_prior" or np.ptp(np.log1p(cells)) > GUESSES_APART:
            return str(different_redshifts(both))
    if not z_is_systemic or len(group) == 1:
        return ""
    if "z_prior" in rows.cells and not np.isnan(rows.cells["z_prior"][group]).all():
        return ""  # Then z is only a guess.
    errors = (
        rows.cells["z_error"][group] if "z_error" in rows.cells else np.full(len(group), np.nan)
    )
    return conflict_in(rows.guesses[group], errors)
