"""What a catalogue's columns mean, whether it is a table or the variables of a netCDF file."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit.measuring.escape import MOST_EBV
from lyakit.measuring.photometry import MOST_ERROR, POSSIBLE
from lyakit.spectra.readers.table import heading_for, plain_name
from lyakit.spectra.resolution import LINE_SPREAD
from lyakit.spectra.units import is_velocity, parse_unit
from lyakit.spectra.widths import stated_width

FILE = ("file", "filename", "file_name", "path", "spectrum")
GALAXY = "galaxy"
NAME = ("name", "id", "object", GALAXY)
GUESS = ("z", "redshift", "z_guess")
PRIOR = ("z_prior", "zprior", "prior_z", "redshift_prior")
REDSHIFTS = ("z", "z_error", "z_prior", "z_prior_error")
WIDTHS = ("resolution", "fwhm")
AS_TEXT = ("instrument", "lsf", "target", "frame", "unit", "flux_unit")

_ERROR = "(?:e|d|err|errs|error|errors|unc|uncert|uncertainty|sig|sigma|std|stddev|sd|delta)"
_PRIOR = f"(?:{'|'.join(PRIOR)})"
_ALPHA, _BETA = "h_?(?:alpha|a|α)(?:_?656[35])?", "h_?(?:beta|b|β)(?:_?486[13])?"
_FLUXES = {"halpha_flux": _ALPHA, "hbeta_flux": _BETA}
MEASURED = {name: f"(?:{line}_?flux|f(?:lux)?_?{line})" for name, line in _FLUXES.items()} | {
    "ebv": "(?:e_?b_?v(?:_?(?:neb|nebular|gas|balmer))?)",
    "ebv_mw": "(?:e_?b_?v_?mw|mw_?e_?b_?v)",
    "m_uv": "(?:m_?(?:uv|1500))",
    "beta": "(?:(?:uv_?)?(?:beta|β)|(?:beta|β)_?uv|uv_?slope)",
}
"""The spellings of each column that comes from other data."""
MEASURED_COLUMNS = [name + end for name in MEASURED for end in ("", "_error")]
PHOTOMETRY = "m_uv", "m_uv_error", "beta", "beta_error"
PATTERNS = MEASURED | {
    f"{name}_error": f"(?:{_ERROR}_?{spelling}|{spelling}_?{_ERROR})(_km_?s)?"
    for name, spelling in ({"z_prior": _PRIOR} | MEASURED).items()
}
LEAST_EBV = -0.3
"""Noise in a Balmer decrement can make E(B-V) a little negative, which means no dust."""
RANGES = POSSIBLE | {"ebv": (LEAST_EBV, MOST_EBV), "ebv_mw": (-np.finfo(float).tiny, MOST_EBV)}
_SIDE = "(?:_?(?:lo|low|lower|hi|high|up|upper|min|max|minus|plus|m|p|l|u|1|2|km_?s))?"
_Z = f"(?:z|redshift|z_?sys|z_?spec|prior|{_PRIOR})"
MAY_BE_PRIOR_ERROR = re.compile(
    f"{_ERROR}{_SIDE}_?{_Z}{_SIDE}|{_Z}{_SIDE}_?{_ERROR}{_SIDE}|{_PRIOR}{_SIDE}"
)
GUESS_ERROR = re.compile(f"(?:{_ERROR}_?(?:z|redshift)|(?:z|redshift)_?{_ERROR})(_km_?s)?")
LIKENESS = 0.84
"""A heading that is more similar than this to a known name may be that name misspelt."""


def meanings(headings: Collection[str]) -> dict[str, str]:
    """The heading of each column that lyakit acts on. One that only nearly is gets a question."""
    plain = {plain_name(heading): heading for heading in headings}
    found = {
        name: heading
        for name in ("z", "z_prior", *WIDTHS, *AS_TEXT)
        if (heading := heading_for(headings, *{"z": GUESS, "z_prior": PRIOR}.get(name, [name])))
    }
    # These brackets hold no unit.
    words = {h: plain_name(re.sub(r"(?i)\((b.?v|h.{1,5})\)", r"_\1_", h)) for h in headings}
    for name, pattern in PATTERNS.items():
        matches = [h for h in headings if re.fullmatch(pattern, words[h])]
        if name in PHOTOMETRY:  # Of M_UV and m_UV, the first is the absolute magnitude.
            matches.sort(key=lambda heading: "M" not in heading)
        elif len(matches) > 1:
            raise LyakitError(f"The columns {' and '.join(matches)} both mean {name}. Keep one.")
        found |= dict(zip([name], matches, strict=False))
    spare = [name for name, heading in plain.items() if heading not in found.values()]
    for name in ("z_prior", "z_prior_error", "redshift", "resolution", "instrument", "flux_unit"):
        if ("z" if name == "redshift" else name) in found:
            continue
        near = get_close_matches(name, spare, cutoff=LIKENESS)
        if name == "z_prior_error" and "z_prior" in found:
            near += filter(MAY_BE_PRIOR_ERROR.fullmatch, spare)
        if near:
            raise LyakitError(
                f"Is the column {plain[near[0]]!r} the {name}? If so, head it {name}. If not, add "
                f"an empty column {name}."
            )
    if "z_prior_error" in found and "z_prior" not in found:
        raise LyakitError(f"It has {found['z_prior_error']}, but no column z_prior.")
    errors = [heading for heading in headings if GUESS_ERROR.fullmatch(words[heading])]
    if "z" in found and len(errors) == 1:
        found["z_error"] = errors[0]
    return found


def is_results(headings: Collection[str]) -> bool:
    """Whether the table is the `results.csv` of a batch."""
    return {"status", "flags", "z_line"} <= set(map(plain_name, headings))


def meanings_in_results(headings: Collection[str]) -> dict[str, str]:
    """`meanings`, among the columns that a batch copied from its catalogue. They have a prefix if
    it has one of the same name."""
    plain = list(map(plain_name, headings))
    original = {}
    for at, heading in enumerate(headings):
        # The batch's own flux_unit is that of the line's flux, and stands beside it.
        is_own_unit = plain[at] == "flux_unit" and "flux_p84" in plain[max(at - 1, 0) : at + 2]
        if not (is_own_unit or re.search(r"_(p\d\d|constraint|limit)$", plain[at])):
            original[re.sub("(?i)^input[_ ]", "", heading)] = heading
    return {name: original[heading] for name, heading in meanings(original).items()}


def converted(
    numbers: Mapping[str, Array], headings: Mapping[str, str], units: Mapping[str, str]
) -> dict[str, Array]:
    """Columns by meaning, as plain redshifts, resolving powers and Å. `units` are by heading."""
    found: dict[str, Array] = {}
    stated = {name: units.get(heading, "") for name, heading in headings.items()}
    for name in (name for name in (*REDSHIFTS, *WIDTHS) if name in numbers):
        values, unit = numbers[name], stated[name]
        if name in WIDTHS:
            name, values = stated_width(name, values, unit)
            if name in found and (np.isfinite(values) & np.isfinite(found[name])).any():
                raise LyakitError("Give each row a resolution or a fwhm, not both.")
            values = np.where(np.isnan(values), found.get(name, np.nan), values)
        elif (of := name.removesuffix("_error")) != name:
            unit = unit or "km/s" * bool(re.search("_km_?s$", plain_name(headings[name])))
            if unit and parse_unit(unit) is None and not re.fullmatch(r"1 ?-?(σ|sigma)", unit):
                raise LyakitError(f"{headings[name]} must be a 1σ error, in redshift or in km/s.")
            values = as_redshift(values, unit, headings[name])
            # A velocity is in the galaxy's frame, unless the redshift itself is given as cz.
            if is_velocity(unit or None) and not is_velocity(stated[of] or None):
                values = values * (1 + found[of])
        else:
            values = as_redshift(values, unit, headings[name])
        found[name] = values
    return found


def measured_cells(
    numbers: Mapping[str, Array], headings: Mapping[str, str], units: Mapping[str, str]
) -> tuple[dict[str, Array], list[str]]:
    """The Balmer fluxes in erg/s/cm², E(B-V), the photometry and their errors; and a sentence on
    any that are left out. A line that was not detected must not cost its row the fit."""
    found, said = {}, []
    for name in (name for name in MEASURED if name in numbers):
        heading, error, is_flux = headings[name], f"{name}_error", name in _FLUXES
        scale = (_flux_scale(heading, units) or 1.0) if is_flux else 1.0
        values, errors = numbers[name] * scale, np.zeros(len(numbers[name]))
        if error in numbers:
            error_scale = _flux_scale(headings[error], units) if is_flux else None
            errors = np.nan_to_num(numbers[error], posinf=-1) * (error_scale or scale)
        low, high = RANGES.get(name, (0, np.finfo(float).max))
        usable = (values > low) & (values <= high) & (errors >= 0)
        if name in PHOTOMETRY:
            usable &= errors <= MOST_ERROR
        if count := (~usable & ~np.isnan(values)).sum():
            said.append(f"In {count} rows {heading!r} or its error is impossible, and is not used.")
            if name == "m_uv":
                said[-1] += " It must be an absolute magnitude, not an apparent one."
        found[name] = np.where(usable, np.maximum(values, 0) if name == "ebv" else values, np.nan)
        found[error] = np.where(usable, errors, np.nan)
    return found, said


def _flux_scale(heading: str, units: Mapping[str, str]) -> float | None:
    """The erg/s/cm² of a column's unit, if it states one. A bare number is a factor."""
    # In `F(Hα) [W/m2]`, the first brackets hold no unit.
    unit = re.sub(rf"(?i)^(?:{_ALPHA}|{_BETA})(?:\) *[\[(]|$)", "", units.get(heading, ""))
    if not unit:
        return None
    parsed = parse_unit(unit)
    for target in ("erg / (s cm2)", ""):
        if parsed is not None and parsed.is_equivalent(target):
            return float(parsed.to(target))
    raise LyakitError(f"The column {heading} is in {unit}, but a line's flux is in erg/s/cm2.")


def as_redshift(values: Array, unit: str, heading: str) -> Array:
    """A velocity is cz. Brackets that hold no unit, as in `z (Lyα)`, hold a remark."""
    parsed = parse_unit(unit) if unit else None
    if parsed is None:
        return values
    if is_velocity(parsed):
        return np.asarray(values * parsed.to("km/s") / SPEED_OF_LIGHT)
    if not parsed.is_equivalent(""):
        raise LyakitError(f"The column {heading} is in {unit}, so it is no redshift. Rename it.")
    return np.asarray(values * parsed.to(""))


def overruled(
    options: Mapping[str, Any], cells: Mapping[str, Array], headings: Mapping[str, str]
) -> list[str]:
    """A sentence for each option that a column takes the place of in some rows.

    An option is for the empty cells, so one that would apply to no row at all is refused. `cells`
    are by meaning: numbers, or lower-case text.
    """
    said = []
    for option, value in options.items():
        rivals = {"z": ["z", "z_prior"], "prior": ["z_prior"]}.get(option, [option])
        rivals = list(LINE_SPREAD) if option in LINE_SPREAD else rivals
        filled = {n: _is_filled(cells[n]) for n in rivals if n in cells}
        if value is None or not filled:
            continue
        beaten = taken = np.any(list(filled.values()), axis=0)
        if option in cells:
            beaten = taken & (cells[option] != (str(value).lower() if option in AS_TEXT else value))
        if not beaten.any():
            continue
        names = " or ".join(repr(headings[name]) for name in rivals if name in headings)
        flag = f"--{option.replace('_', '-')}"
        if taken.all() and option != "z":  # A guess changes no result.
            raise LyakitError(
                f"The column {names} fills every row, so {flag} would have no effect. Leave out "
                "the option to use the column, or rename the column to use the option."
            )
        said.append(f"In {beaten.sum()} rows the column {names} takes the place of {flag}.")
    return said


def _is_filled(column: Array) -> Array:
    return np.asarray(np.isfinite(column) if column.dtype.kind == "f" else column != "")
