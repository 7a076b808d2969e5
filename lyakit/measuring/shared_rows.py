"""The rows that fits and measurements share: flux, continuum, equivalent width and offset."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from lyakit._support.arrays import Array, even_normals, median, quantiles
from lyakit._support.constants import LYA
from lyakit.finding.slope import check_slope
from lyakit.finding.windows import LineWindows
from lyakit.measuring.distance import NEAREST, sphere_area
from lyakit.measuring.observation import Observation, observe
from lyakit.measuring.photometry import PhotometricContinuum, Photometry, photometric_continuum
from lyakit.measuring.quantities import label_of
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
NO_PHOTOMETRY = Photometry()
PEAK_ERROR_ON_BREAK = 0.2
"""The IGM's break moves an unresolved line's peak by about this share of a resolution element."""
EXTRAPOLATION = 0.1
"""The share by which a real continuum beside Lyα departs from the UV's power law."""


def observed(
    observation: Observation,
    z_sys: Array,
    continuum: str,
    photometry: Sequence[Photometry],
    count: int,
    remarks: Remarks,
) -> dict[str, Quantity]:
    """`flux`, `luminosity`, `ew`, `continuum` and `v_red`, with `count` samples; NaN where a line
    has none.

    With no `photometry`, `ew` is a lower limit where no continuum is detected, and NaN where it
    was subtracted.

    Args:
        z_sys: (n, k) samples of each systemic redshift.
        continuum: what the user says of it: "auto", "present" or "subtracted".
    """
    level, z_sys = observation.profiles.continuum, thinned(z_sys, count)
    trough = observation.absorption
    is_absorber = np.isfinite(trough.ew) if trough else np.zeros(len(z_sys), bool)
    # A trough's depth is a share of the spectrum's own continuum, whatever the photometry says.
    wanted = [NO_PHOTOMETRY if is_absorber[row] else given for row, given in enumerate(photometry)]
    uv = photometric_continuum(observation.lines, median(z_sys), wanted, remarks)
    uv = uv._replace(level=np.where(is_absorber, np.nan, uv.level))
    rows, lacks_uv = _rows(observation, z_sys, continuum, uv), np.isnan(uv.level)
    _flag_mismatch(observation, continuum, uv, remarks)
    add_remark(remarks, level.in_tail, "cut_out")
    add_remark(remarks, level.is_absorbed & lacks_uv, "continuum_absorbed")
    # A prism often shows the continuum that a grating cannot.
    for lines in observation.others:
        if lacks_uv[0] and rows["ew"].constraint[0] != MEASURED and not lines.is_forced[0]:
            other = _rows(observe(lines), z_sys, continuum, uv)
            flux = other["flux"].at
            if other["ew"].constraint[0] == MEASURED and flux.p50[0] > DETECTED * flux.error[0]:
                # The two may differ in unit, so the line puts this continuum on the first's scale.
                scaled = other["continuum"].samples * observation.flux.flux / flux.p50
                rows["continuum"] = Quantity.of(scaled, rows["continuum"].attrs)
                rows["ew"] = other["ew"]
                remarks[0].append(remark("spectra.ew", number=lines.number))
    constraint = rows["ew"].constraint
    add_remark(remarks, (constraint == PRIOR) & (continuum == "auto"), "continuum_subtracted")
    add_remark(remarks, (constraint == LOWER_LIMIT) & lacks_uv, "no_continuum")
    add_remark(remarks, is_absorber & (constraint == MEASURED), "absorber")
    return rows


def _flag_mismatch(
    observation: Observation, continuum: str, uv: PhotometricContinuum, remarks: Remarks
) -> None:
    """Flag each spectrum whose own continuum surely differs from that of its photometry."""
    measured = observation.profiles.continuum
    factor = np.exp(DETECTED * np.hypot(uv.spread, EXTRAPOLATION))
    differs = measured.level - DETECTED * measured.error > uv.level * factor
    differs |= measured.level + DETECTED * measured.error < uv.level / factor
    differs &= ~(is_subtracted(observation, continuum) | measured.in_tail | measured.is_absorbed)
    ratio, error = measured.level / uv.level, measured.error / uv.level
    add_remark(remarks, differs, "continuum_mismatch", ratio=ratio, error=error)


def is_subtracted(observation: Observation, continuum: str) -> Array:
    """(n,): whether the observer subtracted each line's continuum, for fits and measurements."""
    level = observation.profiles.continuum
    if continuum != "auto":
        return np.full(len(observation.z), continuum == "subtracted")
    snr = level.level / level.error
    # The 95% limit of a continuum that must be positive.
    highest = level.level - level.error * ndtri(SHARES[0] * ndtr(np.maximum(snr, -DETECTED)))
    is_too_strong = observation.flux.flux > HIGHEST_EW * (1 + observation.lines.z) * highest
    return np.asarray((snr < -DETECTED) | (snr < DETECTED) & is_too_strong)


def _rows(
    observation: Observation, z_sys: Array, continuum: str, uv: PhotometricContinuum
) -> dict[str, Quantity]:
    lines, level, count = observation.lines, observation.profiles.continuum, z_sys.shape[1]
    for row in np.flatnonzero(lines.is_coarse):  # Its continuum lies far from the line.
        check_slope(lines.origin, lines.surroundings.select(row), lines.z[row], False)
    line, z = observation.flux, median(z_sys)
    flux = gaussian_samples(line.flux, line.error, count, 1)
    # A continuum that is too high leaves too little flux.
    share = np.clip(line.per_continuum * level.error / line.error, -1, 1)[:, None]
    normal = np.sqrt(1 - share**2) * even_normals(count, 2) - share * even_normals(count, 1)
    snr = np.maximum(level.level / level.error, -3)[:, None]
    faint = snr[:, 0] < 5
    # A continuum is positive.
    normal[faint] = -ndtri(ndtr(snr[faint]) * ndtr(-normal[faint]))
    ew = flux / (np.maximum(snr + normal, 1e-6) * (level.error * (1 + z))[:, None])
    if trough := observation.absorption:
        net = gaussian_samples(trough.ew, trough.ew_error, count, 2)
        ew = np.where(np.isnan(net), ew, net)
    density, has_uv = gaussian_samples(level.level, level.error, count, 2), np.isfinite(uv.level)
    density[has_uv] = uv.level[has_uv, None] * np.exp(
        uv.spread[has_uv, None] * even_normals(count, 2)
    )
    ew[has_uv] = flux[has_uv] / (density[has_uv] * (1 + z[has_uv, None]))
    subtracted = is_subtracted(observation, continuum) & ~has_uv
    ew[subtracted] = np.nan
    is_limit = (snr[:, 0] < DETECTED) & ~has_uv | level.in_tail
    # With neither a continuum nor a surely positive flux, any equivalent width is possible.
    ew[is_limit & (quantiles(ew, [SHARES[0]])[:, 0] <= 0)] = np.nan
    constraint = np.select([subtracted, is_limit], [PRIOR, LOWER_LIMIT], MEASURED)

    units = flux_units(lines)
    found = {"flux": Quantity.of(flux, label_of("flux", *units))}
    if (has_distance := lines.in_cgs & (z > NEAREST)).any():
        area = np.where(has_distance, sphere_area(np.maximum(z, 0)), np.nan)
        found["luminosity"] = Quantity.of(flux * area[:, None], label_of("luminosity", *units))
    found["ew"] = Quantity.of(ew, label_of("ew", *units), constraint)
    found["continuum"] = Quantity.of(density, label_of("continuum", *units) | {"nuisance": 1})
    on_break = lines.is_coarse & (lines.z >= IGM_FROM_Z)
    red_error = np.hypot(
        observation.red_error, np.where(on_break, PEAK_ERROR_ON_BREAK * lines.fwhm, 0)
    )
    offset = velocity(gaussian_samples(observation.red, red_error, count, 10), LYA * (1 + z_sys))
    about = {"units": "km/s", "long_name": "red, or only, peak, from systemic"}
    return found | {"v_red": Quantity.of(offset, about)}


def flux_units(lines: LineWindows) -> tuple[str, str]:
    """The units of a line's flux and of its flux density; empty if they are not known."""
    if lines.in_cgs.any():
        return FLUX_UNIT, f"{FLUX_UNIT}/Angstrom"
    density = lines.stated_unit
    return (f"({density}) Angstrom", density) if density else ("", "")


def rough_ew(observation: Observation, continuum: str) -> Array:
    """About the median of the emission's `ew`, (n,), before the systemic redshift is known."""
    level, lines = observation.profiles.continuum, observation.lines
    ew = observation.flux.flux / np.maximum(level.level, 0.7 * level.error) / (1 + lines.z)
    return np.where(is_subtracted(observation, continuum), np.nan, ew)


def gaussian_samples(value: Array, error: Array, count: int, stream: int) -> Array:
    """(n, count) samples of n values with errors. Those of different streams are independent."""
    return np.asarray(value[:, None] + error[:, None] * even_normals(count, stream))
