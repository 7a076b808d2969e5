"""The rows that fits and measurements share: flux, luminosity, equivalent width and offset."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from lyakit._support.arrays import Array, even_shares, median, quantiles
from lyakit._support.constants import LYA
from lyakit.finding.slope import check_slope
from lyakit.finding.windows import LineWindows
from lyakit.measuring.distance import sphere_area
from lyakit.measuring.observation import Observation, observe
from lyakit.model.forward import IGM_FROM_Z
from lyakit.remarks import Remarks, add_remark, remark
from lyakit.results.constraints import LOWER_LIMIT, MEASURED, PRIOR, SHARES
from lyakit.results.quantity import Quantity, thinned
from lyakit.spectra.pixels import velocity

DETECTED = 3.0
"""The signal-to-noise below which a continuum, or a forced flux, gives only a limit."""
HIGHEST_EW = 1000.0
"""Å. A line that would have more, over a continuum that is not detected, has lost its continuum."""
FLUX_UNIT = "erg/s/cm2"
PEAK_ERROR_ON_BREAK = 0.2
"""Of a resolution element. The IGM's break moves the peak of an unresolved line."""
NEAREST = 1e-3
"""A lower redshift is mostly the galaxy's own motion, and gives no distance."""


def observed(
    seen: Observation, z_sys: Array, continuum: str, count: int, remarks: Remarks
) -> dict[str, Quantity]:
    """`flux`, `luminosity`, `ew` and `v_red`, with `count` samples; NaN where a line has none.

    `ew` is a lower limit where no continuum is detected, and NaN where it was subtracted.

    Args:
        z_sys: (n, k) samples of each systemic redshift.
        continuum: what the user says of it: "auto", "present" or "subtracted".
    """
    rows, level = _rows(seen, z_sys, continuum, count), seen.profiles.continuum
    add_remark(remarks, level.in_tail, "cut_out")
    add_remark(remarks, level.is_absorbed, "continuum_absorbed")
    # A prism often shows the continuum that a grating cannot.
    for lines in seen.others:
        if rows["ew"].constraint[0] != MEASURED and not lines.is_forced[0]:
            other = _rows(observe(lines), z_sys, continuum, count)
            flux = other["flux"].at
            if other["ew"].constraint[0] == MEASURED and flux.p50[0] > DETECTED * flux.error[0]:
                rows["ew"] = other["ew"]
                remarks[0].append(remark("spectra.ew", number=lines.number))
    constraint = rows["ew"].constraint
    add_remark(remarks, (constraint == PRIOR) & (continuum == "auto"), "continuum_subtracted")
    add_remark(remarks, constraint == LOWER_LIMIT, "no_continuum")
    if seen.absorption:
        add_remark(remarks, np.isfinite(seen.absorption.ew) & (constraint == MEASURED), "absorber")
    return rows


def _is_subtracted(seen: Observation, continuum: str) -> Array:
    """(n,): whether the observer subtracted each line's continuum, for fits and measurements."""
    level = seen.profiles.continuum
    if continuum != "auto":
        return np.full(len(seen.z), continuum == "subtracted")
    snr = level.level / level.error
    # The 95% limit of a continuum that must be positive.
    highest = level.level - level.error * ndtri(SHARES[0] * ndtr(np.maximum(snr, -DETECTED)))
    is_too_strong = seen.flux.flux > HIGHEST_EW * (1 + seen.profiles.lines.z) * highest
    return np.asarray((snr < -DETECTED) | (snr < DETECTED) & is_too_strong)


def _rows(seen: Observation, z_sys: Array, continuum: str, count: int) -> dict[str, Quantity]:
    lines, level = seen.profiles.lines, seen.profiles.continuum
    for row in np.flatnonzero(lines.is_coarse):  # Its continuum lies far from the line.
        check_slope(lines.origin, lines.surroundings.select(row), lines.z[row], False)
    z_sys = thinned(z_sys, count)
    flux, z = gaussian_samples(seen.flux.flux, seen.flux.error, count, 1), median(z_sys)
    # A continuum that is too high leaves too little flux.
    share = np.minimum(seen.flux.per_continuum * level.error / seen.flux.error, 1)[:, None]
    normal = np.sqrt(1 - share**2) * _normal(count, 2) - share * _normal(count, 1)
    snr = np.maximum(level.level / level.error, -3)[:, None]
    faint = snr[:, 0] < 5
    # A continuum is positive.
    normal[faint] = -ndtri(ndtr(snr[faint]) * ndtr(-normal[faint]))
    ew = flux / (np.maximum(snr + normal, 1e-6) * (level.error * (1 + z))[:, None])
    if trough := seen.absorption:
        net = gaussian_samples(trough.ew, trough.ew_error, count, 2)
        ew = np.where(np.isnan(net), ew, net)
    subtracted = _is_subtracted(seen, continuum)
    ew[subtracted] = np.nan
    is_limit = (snr[:, 0] < DETECTED) | level.in_tail
    # With neither a continuum nor a surely positive flux, any equivalent width is possible.
    ew[is_limit & (quantiles(ew, [SHARES[0]])[:, 0] <= 0)] = np.nan
    constraint = np.select([subtracted, is_limit], [PRIOR, LOWER_LIMIT], MEASURED)

    is_cgs = lines.in_cgs
    unit, _ = flux_units(lines)
    found = {"flux": Quantity.of(flux, {"units": unit, "long_name": "line flux"})}
    if (has_distance := is_cgs & (z > NEAREST)).any():
        area = np.where(has_distance, sphere_area(np.maximum(z, 0)), np.nan)
        about = {"units": "erg/s", "long_name": "line luminosity (Planck 2018)"}
        found["luminosity"] = Quantity.of(flux * area[:, None], about)
    about = {"units": "Angstrom", "long_name": "rest-frame equivalent width"}
    found["ew"] = Quantity.of(ew, about, constraint)
    on_break = lines.is_coarse & (lines.z >= IGM_FROM_Z)
    red_error = np.hypot(seen.red_error, np.where(on_break, PEAK_ERROR_ON_BREAK * lines.fwhm, 0))
    offset = velocity(gaussian_samples(seen.red, red_error, count, 10), LYA * (1 + z_sys))
    about = {"units": "km/s", "long_name": "red, or only, peak, from systemic"}
    return found | {"v_red": Quantity.of(offset, about)}


def flux_units(lines: LineWindows) -> tuple[str, str]:
    """The units of a line's flux and of its flux density; empty if they are not known."""
    if lines.in_cgs.any():
        return FLUX_UNIT, f"{FLUX_UNIT}/Angstrom"
    density = lines.stated_unit
    return (f"({density}) Angstrom", density) if density else ("", "")


def rough_ew(seen: Observation, continuum: str) -> Array:
    """About the median of the emission's `ew`, (n,), before the systemic redshift is known."""
    level, lines = seen.profiles.continuum, seen.profiles.lines
    ew = seen.flux.flux / np.maximum(level.level, 0.7 * level.error) / (1 + lines.z)
    return np.where(_is_subtracted(seen, continuum), np.nan, ew)


def gaussian_samples(value: Array, error: Array, count: int, stream: int) -> Array:
    """Shape (n, count). Those of different streams are independent."""
    return np.asarray(value[:, None] + error[:, None] * _normal(count, stream))


@lru_cache(maxsize=32)
def _normal(count: int, stream: int) -> Array:
    return np.asarray(ndtri(even_shares(count, stream)))
