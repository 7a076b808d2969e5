"""The pixels that a measurement keeps for its figure."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from lyakit._support.constants import LYA
from lyakit.finding.windows import LineWindows
from lyakit.measuring.observation import Observation
from lyakit.measuring.quantities import OFFSETS
from lyakit.measuring.skewed import best_curve
from lyakit.spectra.pixels import velocity
from lyakit.spectra.units import VACUUM_ANGSTROM


def good_pixels(lines: LineWindows) -> xr.Dataset:
    """The flux and the measured error in one galaxy's window."""
    return lines.to_dataset()[["flux", "error"]].drop_attrs(deep=False)


def marked_pixels(
    observation: Observation, row: int, medians: Mapping[str, float], z: float
) -> xr.Dataset:
    """One line and its continuum. The attributes hold its range, and its `medians` of velocity."""
    profiles, lines, level = observation.profiles, observation.lines, observation.profiles.continuum
    (wavelength, flux, error), inside = (x[row] for x in lines.surroundings), lines.inside[row]
    window, used = lines.wavelength[row, inside], wavelength[level.used[row]]
    # A trough reaches as far to the blue as to the red.
    first = 2 * LYA * (1 + z) - used[-1] if level.is_fitted[row] else used[0]
    kept = (wavelength >= min(window[0], first)) & (wavelength <= max(window[-1], used[-1]))
    kept &= error < np.inf
    at = wavelength[kept]
    base, smooth = (profiles.unit[row] * x[row, inside] for x in (profiles.base, profiles.smooth))
    floor, speed = profiles.floor, velocity(at, LYA * (1 + lines.z[row]))
    blue = level.blue[row] if level.is_red[row] else level.level[row]
    beside = np.where(speed < 0, blue, level.level[row])
    is_under = (speed >= floor.first[row]) & (speed <= floor.last[row])
    columns = {
        "flux": flux[kept],
        "error": error[kept],
        "base": np.where(is_under, np.interp(at, window, base), beside),
        "smoothed": np.interp(at, window, base + smooth, np.nan, np.nan),
    }
    if row in observation.breaks:
        modelled = observation.breaks[row].model[kept]
        columns["base"] = np.where(np.isnan(modelled), columns["base"], modelled)
    if "skew_flux" in medians:
        columns["skewed"] = columns["base"] + best_curve(medians, at, z, observation.fwhm[row])
    about = lines.origin["flux"].attrs if "flux" in lines.origin else {}
    spectrum = xr.Dataset(
        {name: ("wavelength", values, about) for name, values in columns.items()},
        {"wavelength": ("wavelength", at, VACUUM_ANGSTROM)},
        {"line_range": [float(observation.flux.low[row]), float(observation.flux.high[row])]},
    )
    spectrum.attrs |= {name: value for name, value in medians.items() if name.startswith(OFFSETS)}
    return spectrum.assign(in_continuum=("wavelength", level.used[row, kept]))
