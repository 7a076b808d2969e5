"""What fits and measurements both report of lines: continuum, flux and peaks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array, even_shares, median, pick
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit.finding.guesses import FAR_FROM_SYSTEMIC
from lyakit.finding.sharpness import sharpness_prior
from lyakit.finding.windows import LineWindows
from lyakit.measuring.absorption import CONTINUUM, SIGNIFICANT, Absorption, absorption_of
from lyakit.measuring.breaks import OverBreak, has_break, over_break
from lyakit.measuring.continuum_level import continuum_level
from lyakit.measuring.line_flux import LineFlux, assumed_line, line_flux, line_range, line_shape
from lyakit.measuring.measurer import USUAL_OPTIONS, Measurer
from lyakit.measuring.peaks import OPAQUE_Z, Peaks, peak_position, with_valleys
from lyakit.measuring.profile import Profiles, profiles_of
from lyakit.model.forward import PEAK_OFFSET
from lyakit.spectra.pixels import velocity

SHARPNESS_STREAM = 13
LEAST_SEEN = 0.25
"""Good pixels must cover this share of a set or forced range, and of the line in it."""
CLEAR = 6.0
"""The signal-to-noise that tells a line in a trough from a bump in its floor."""
ON_WALL = 0.5
"""A continuum that is under this share of that beyond a trough was measured on its walls."""


class Observation(NamedTuple):
    """What n lines show with no model.

    Attributes:
        red, red_error: (n,) the observed Å of the red, or only, peak.
        z: (n,) the redshift that the rest frame refers to.
        shape: (n, m) that of each line, by which missing pixels are filled in.
        absorption: the trough of each absorber, whose equivalent width is negative.
        exposures, others: the windows of a galaxy's other spectra that do, and do not, add to the
            flux, the continuum and the peak.
        breaks: by row, the lines that were measured over a model of their break.
    """

    profiles: Profiles
    peaks: Peaks
    flux: LineFlux
    red: Array
    red_error: Array
    z: Array
    shape: Array
    absorption: Absorption | None = None
    exposures: tuple[LineWindows, ...] = ()
    others: tuple[LineWindows, ...] = ()
    breaks: Mapping[int, OverBreak] = {}

    @property
    def lines(self) -> LineWindows:
        return self.profiles.lines

    @property
    def on_break(self) -> Array:
        """(n,): which rows are among the `breaks`."""
        return np.isin(np.arange(len(self.z)), list(self.breaks))

    @property
    def fwhm(self) -> Array:
        """(n,): the Å by which each source is blurred, at its likeliest sharpness."""
        return np.asarray(self.lines.fwhm / median(self.sharpness(25)))

    def sharpness(self, count: int) -> Array:
        """(n, count) samples of the preset's FWHM over each source's own; 1 if that is exact."""
        lines = self.lines
        if not lines.has_filled_slit:
            return np.ones((len(lines), count))
        priors = list(map(sharpness_prior, lines.other_lines))
        priors = [
            self.breaks[at].sharpness if at in self.breaks else x for at, x in enumerate(priors)
        ]
        return np.array([prior.quantile(even_shares(count, SHARPNESS_STREAM)) for prior in priors])


def observe(
    lines: LineWindows,
    z: Array | None = None,
    options: Measurer = USUAL_OPTIONS,
    like: Observation | None = None,
    systemic: Array | float = np.inf,
    z_error: Array | float = np.nan,
) -> Observation:
    """Measure lines that were all found, or all forced. Forced ones and set ranges need `z`.

    One galaxy's flux may be taken over the same range as in another spectrum, which it is `like`.
    `systemic` is the highest observed Å that line centre can have, if that is known. `z_error`
    is NaN where `z` is only that of the line.
    """
    is_forced = bool(lines.is_forced.all())
    stretch = 1 + (lines.z if z is None else z)
    ends = None if options.line_range is None else np.outer(options.line_range, stretch)
    least = 0.0 if ends is None else abs(velocity(ends, lines.at(lines.peak))).max(axis=0)
    continuum = continuum_level(lines, options.continuum_pixels(lines, stretch), least)
    onset = velocity(LYA * stretch, lines.at(lines.peak)) if is_forced else -PEAK_OFFSET
    profiles, peaks = with_valleys(profiles_of(lines, continuum, onset, systemic))
    red, red_error = peak_position(profiles, peaks.red)
    centre = LYA * stretch * (1 + PEAK_OFFSET / SPEED_OF_LIGHT) if is_forced else red
    centre = ends.mean(axis=0) if is_forced and ends is not None else centre
    span, shape = line_range(profiles, peaks), line_shape(profiles, peaks)
    # A line that is too faint to show its own width is taken to have the usual one.
    if (is_faint := lines.is_faint).any():
        assumed = assumed_line(profiles, centre, options.limit_fwhm)
        span = np.where(is_faint, assumed[0], span)
        shape = np.where(is_faint[:, None], assumed[1], shape)
    span = span if ends is None else ends
    if like:
        span, is_faint = np.array([like.flux.low, like.flux.high]), like.lines.is_faint
        shape = np.interp(lines.wavelength, like.lines.wavelength[0], like.shape[0])
    if is_forced or like or ends is not None:
        _check_covered(lines, span, shape, stretch, options)
    flux = line_flux(profiles, span[0], span[1], shape, ~is_faint & (ends is None))
    observation = Observation(profiles, peaks, flux, red, red_error, stretch - 1, shape)
    has_ranges = options.line_range or options.continuum_range
    return observation if has_ranges else _over_breaks(observation, z_error)


def _over_breaks(observation: Observation, z_error: Array | float) -> Observation:
    """Take the flux and the continuum of each coarse spectrum from a model of its break."""
    profiles, lines = observation.profiles, observation.lines
    rows, errors = np.flatnonzero(has_break(lines)).tolist(), np.broadcast_to(z_error, len(lines))
    fits = {row: over_break(lines, row, observation.z[row], errors[row]) for row in rows}
    breaks = {row: fit for row, fit in fits.items() if fit}
    if not breaks:
        return observation

    def replaced(before: Array, name: str) -> Array:
        after = before.copy()
        after[list(breaks)] = [getattr(model, name) for model in breaks.values()]
        return after

    level, is_modelled = profiles.continuum, np.isin(np.arange(len(lines)), list(breaks))
    level = level._replace(
        level=replaced(level.level, "level"),
        error=replaced(level.error, "level_error"),
        used=replaced(level.used, "used"),
        in_tail=level.in_tail & ~is_modelled,
    )
    names, flux = ("flux", "error", "per_continuum"), observation.flux
    flux = flux._replace(**{name: replaced(getattr(flux, name), name) for name in names})
    profiles = replace(profiles, continuum=level)
    return observation._replace(profiles=profiles, flux=flux, breaks=breaks)


def with_absorption(observation: Observation, options: Measurer) -> Observation:
    """Add the troughs that outweigh their lines, and take the continuum from beyond them."""
    profiles, flux = observation.profiles, observation.flux
    lines, near = profiles.lines, profiles.continuum
    # A trough cannot be told from the IGM's own damping wing, nor from a blurred break.
    is_possible = (lines.z_of_source < OPAQUE_Z) & ~lines.is_coarse
    if options.line_range or not is_possible.any():
        return observation
    systemic = LYA * (1 + observation.z)
    is_apart = lines.is_forced | (abs(velocity(observation.red, systemic)) > FAR_FROM_SYSTEMIC)
    centre = np.where(is_apart, systemic, observation.red * (1 - PEAK_OFFSET / SPEED_OF_LIGHT))
    trough = absorption_of(lines, centre, flux.low, flux.high)
    # A clear line that rises above the continuum keeps its own equivalent width.
    lowest = profiles.base + profiles.smooth - SIGNIFICANT * profiles.smooth_error
    peak = profiles.unit * pick(lowest, observation.peaks.red)
    is_emitter = (lines.snr > CLEAR) & (peak > trough.level)
    is_absorber = is_possible & ~is_emitter & (trough.ew < 0)
    is_beyond = is_absorber | is_possible & (near.level < ON_WALL * trough.level)
    is_beyond &= options.continuum_range is None
    used, rows = near.used.copy(), np.flatnonzero(is_beyond)
    around = lines.surroundings.select(rows)
    rest = LYA * around.wavelength / centre[rows, None]
    used[rows] = (rest > CONTINUUM[0]) & (around.error < np.inf) & (rest < CONTINUUM[1])
    used[rows] |= near.used[rows] & ~used[rows].any(axis=1, keepdims=True)
    continuum = near._replace(
        level=np.where(is_beyond, trough.level, near.level),
        error=np.where(is_beyond, trough.level_error, near.error),
        used=used,
        is_fitted=is_beyond,
    )
    return observation._replace(
        profiles=replace(profiles, continuum=continuum),
        flux=flux._replace(per_continuum=flux.per_continuum * ~is_beyond),
        absorption=Absorption(*np.where(is_absorber, trough, np.nan)),
    )


def _check_covered(
    lines: LineWindows, ends: Array, shape: Array, stretch: Array, options: Measurer
) -> None:
    first = np.where(lines.inside, lines.edges[:, :-1], np.inf).min(axis=1)
    last = np.where(lines.inside, lines.edges[:, 1:], 0).max(axis=1)
    beyond = (ends[0] < first) | (ends[1] > last)
    for row in np.flatnonzero(beyond & (options.line_range is not None)):
        raise LyakitError(
            f"The line_range goes beyond the pixels around the line, which span a rest-frame "
            f"{first[row] / stretch[row]:.1f} to {last[row] / stretch[row]:.1f} Å."
        )
    widths = np.diff(np.clip(lines.edges, ends[0, :, None], ends[1, :, None]))
    is_missing = (widths * lines.good).sum(axis=1) < LEAST_SEEN * (ends[1] - ends[0])
    # Good pixels in the far wings say nothing of the line.
    is_missing |= (widths * shape * (lines.good - LEAST_SEEN)).sum(axis=1) < 0
    for row in np.flatnonzero(is_missing):
        raise LyakitError(
            f"The line's range, {ends[0, row]:.1f} to {ends[1, row]:.1f} Å as observed, is mostly "
            "masked or missing, so it gives neither a flux nor a limit."
        )
