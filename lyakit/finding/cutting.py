"""Cutting the windows around lines that have been found."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, groups_of, pick, runs
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError, NoLineError
from lyakit.finding.notes import on_noise
from lyakit.finding.search import HALF_WIDTHS, Lines
from lyakit.finding.windows import HALF_WINDOW, SEARCH, LineWindows, Surroundings, bridged
from lyakit.interfaces.window import UNRESOLVED
from lyakit.remarks import Remarks
from lyakit.spectra.cleaning import MIN_PIXELS
from lyakit.spectra.grids import Gridded
from lyakit.spectra.noise import Noise
from lyakit.spectra.pixels import velocity


def cut_windows(
    near: Gridded,
    line: Lines,
    noise: Noise,
    error: Array,
    *,
    p_lya: Array,
    half_window: float,
    origin: xr.Dataset,
    remarks: Remarks,
    failures: dict[int, LyakitError],
) -> Iterator[LineWindows]:
    """Groups of windows of like width, around one `line` in each of n spectra.

    Args:
        noise, error: as measured at each line, and (n, m) at each pixel.
        half_window: the km/s to keep either side of a peak, or more for a broad or unresolved one.
        p_lya, origin, remarks: as `LineWindows` has them. A note on the noise is added.
        failures: by index, the spectra that get no window. Any with too few pixels are added.
    """
    step, element = near.widths_at(line.peak)
    half_width = np.maximum(line.reach, HALF_WIDTHS[0] / step)
    reach = np.maximum(half_window, 5 * half_width * step)
    reach *= np.maximum(1, 4 * element / HALF_WINDOW)
    inside = abs(velocity(near.wavelength, line.wavelength[:, None])) <= reach[:, None]
    good = inside & (near.error < np.inf)
    for row in np.flatnonzero(good.sum(axis=1) < MIN_PIXELS).tolist():
        text = f"Too few good pixels lie around the line at {line.wavelength[row]:.1f} Å."
        failures.setdefault(int(near.index[row]), NoLineError(text))

    for row_remarks, note in zip(remarks, on_noise(noise, near.noise_estimated), strict=True):
        row_remarks.append(note)
    fwhm = _fwhm_at(near, line.peak, inside)
    z = pick(near.wavelength, line.peak) / LYA - 1
    spread = (1 + z) * np.maximum(SEARCH, element) / SPEED_OF_LIGHT
    z_range = np.column_stack([z - spread, z + spread])
    around = Surroundings(near.wavelength, near.flux, np.where(near.error < np.inf, error, np.inf))
    noiseless = near.noise_estimated & ("mock" in origin.attrs)
    counts = inside.sum(axis=1)
    # One broad line would otherwise pad all the others to its width.
    kinds = np.where([i in failures for i in near.index.tolist()], -1, reach // 4000)
    for at in (at for at in groups_of(kinds.tolist()) if kinds[at[0]] >= 0):
        size = int(counts[at].max())
        start = np.minimum(inside[at].argmax(axis=1), inside.shape[1] - size)
        wavelength, flux, measured, stated, within, usable = (
            runs(x[at], start, size)
            for x in (near.wavelength, near.flux, error, near.error, inside, good)
        )
        yield LineWindows(
            wavelength=wavelength,
            flux=bridged(flux, usable),
            error=np.where(usable, measured, np.inf),
            stated_error=np.where(usable, stated, np.inf),
            inside=within,
            line_spread=fwhm[at, None],
            z=z[at],
            z_range=z_range[at],
            has_line=np.ones(len(flux), bool),
            is_resolved=element[at] < UNRESOLVED,
            has_milky_way=np.zeros(len(flux), bool),
            peak=line.peak[at] - start,
            half_width=half_width[at],
            snr=line.snr[at],
            p_lya=p_lya[at],
            other_lines=np.full(at.size, None),
            noiseless=noiseless[at],
            index=near.index[at],
            noise=noise.select(at),
            surroundings=around if len(at) == len(reach) else around.select(at),
            remarks=[remarks[row] for row in at.tolist()],
            origin=origin,
        )


def _fwhm_at(near: Gridded, peak: Array, inside: Array) -> Array:
    """In Å at each `peak`, or else at the nearest pixel `inside` its window that has one."""
    fwhm = pick(near.fwhm, peak)
    if np.isnan(fwhm).any():
        distance = abs(np.arange(inside.shape[1]) - peak[:, None])
        nearest = np.where(np.isnan(near.fwhm), np.inf, distance).argmin(axis=1)
        fwhm = np.where(pick(inside, nearest), pick(near.fwhm, nearest), np.nan)
    return fwhm
