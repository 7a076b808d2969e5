"""One whole spectrum, masked and with its noise measured, and the wide windows cut from it."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

from lyakit._support.arrays import Array, median
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError, NoLineError
from lyakit.finding.members import Member
from lyakit.finding.notes import on_noise, on_reading, on_spikes
from lyakit.finding.search import LineSearch
from lyakit.finding.windows import ANY_REDSHIFT, SEARCH, LineWindows, Surroundings, bridged
from lyakit.interfaces.window import UNRESOLVED, Window
from lyakit.remarks import remark
from lyakit.spectra import artefacts, masking
from lyakit.spectra.cleaning import MIN_PIXELS
from lyakit.spectra.grids import on_grids
from lyakit.spectra.pixels import velocity
from lyakit.spectra.resolution import unknown_resolution

NOISE_PIXELS = 150
"""Beyond each end of a window, so many more help to measure its noise."""
LINE_MARGIN, BLUR_MARGIN = 400.0, 0.6
"""A masked line takes these km/s on either side, or this share of the instrument's FWHM."""
NARROW, BASELINE = 100.0, 2500.0
"""km/s: features about as wide as the first are sought against a median over the second."""
STRAY_SIGMA, STRAY_SHARE = 4.0, 0.15
"""They are masked if they depart from it by so many errors, and by this share of the continuum."""
FOREST_FROM = 2.0
"""From this redshift the lines to the blue are the forest's, whose mean the model includes."""
MILKY_WAY = 15.0
"""Å either side of 1216 that its trough may darken."""
LONGEST_GAP = 4000.0
"""km/s, beyond a resolution element. With no pixel so near to Lyα, a spectrum shows no more than
the continuum."""


class WholeSpectrum:
    """A spectrum less the user's `mask` and the airglow. `z` is a rough redshift, or NaN.

    Attributes:
        wavelength: (m,) the observed Å of its good pixels.
        is_nearby: whether it covers 1216 Å in the observed frame, and is no mock.
    """

    def __init__(
        self, member: Member, z: float, mask: masking.Ranges, airglow: bool | None
    ) -> None:
        self.member, self.mask, self._z = member, masking.checked_ranges(mask), z
        faults: dict[int, LyakitError] = {}
        gridded = list(on_grids(member.spectra, "mock" in member.origin.attrs, faults))
        if not faults:
            spectrum, faults = masking.without_ranges(gridded[0], self.mask)
        for fault in faults.values():
            raise fault
        self._glow = masking.airglow_in(spectrum, np.array([z]), airglow, member.origin)
        for pixels in self._glow.values():
            spectrum = spectrum.without(pixels)
        self._spectrum, self._good = spectrum, spectrum.error[0] < np.inf
        if self._good.sum() < MIN_PIXELS:
            raise NoLineError("Too few good pixels are left.")
        self.wavelength = spectrum.wavelength[0, self._good]
        self._step = SPEED_OF_LIGHT * np.gradient(np.log(spectrum.wavelength[0]))
        self._elements = np.fmax(
            SPEED_OF_LIGHT * spectrum.fwhm / spectrum.wavelength, 2 * self._step
        )[0, self._good]
        nearby = masking.airglow_in(spectrum, np.array([z]), None, member.origin).values()
        covers = abs(spectrum.wavelength - LYA).min() < MILKY_WAY
        self.is_nearby = bool(covers and any(pixels.any() for pixels in nearby))

    def element(self, z: float) -> float:
        """The km/s that it resolves at Lyα."""
        return float(np.interp(LYA * (1 + z), self.wavelength, self._elements))

    def is_resolved(self, z: float) -> bool:
        return self.element(z) < UNRESOLVED

    def covers(self, z: float, window: Window) -> bool:
        return bool(self._within(z, window).sum() >= MIN_PIXELS)

    def reaches_line(self, z: float) -> bool:
        """Whether it has pixels near Lyα."""
        gap = abs(velocity(self.wavelength, LYA * (1 + z))).min()
        return bool(gap < LONGEST_GAP + self.element(z))

    def has_milky_way(self, z: float, window: Window) -> bool:
        """Whether our own galaxy's trough may lie in the `window`."""
        bluest = window.span_for(self.is_resolved(z))[0] * (1 + z)
        return self.is_nearby and bluest < LYA + MILKY_WAY

    def check_resolution(self, z: float, among: Array | bool = True) -> Array:
        """Which of these pixels are good and have a known resolution. Too few are refused."""
        known = among & self._good & np.isfinite(self._spectrum.fwhm[0])
        if known.sum() < MIN_PIXELS:
            where = median(self.wavelength) if np.isnan(z) else LYA * (1 + z)
            raise unknown_resolution(self.member.origin, float(where))
        return np.asarray(known)

    @cached_property
    def everything(self) -> LineWindows:
        """Every pixel. Its `z_range` is around any guess, by SEARCH km/s or its worst element."""
        whole = self._window(0, self._good.size, self._z, False)
        reach = (1 + self._z) * max(SEARCH, self._elements.max()) / SPEED_OF_LIGHT
        # A galaxy whose guess rounds to zero is told from a rest-frame spectrum by its airglow.
        is_observed = self._z != 0 or any(pixels.any() for pixels in self._glow.values())
        has_sky = is_observed and "mock" not in self.member.origin.attrs
        near = np.maximum(self._z + reach * np.array([-1, 1]), ANY_REDSHIFT[0])
        z_range = np.array([ANY_REDSHIFT if np.isnan(self._z) else near])
        return replace(whole, z_range=z_range, has_milky_way=np.array([has_sky]))

    def around(self, z: float, window: Window, reach: float) -> LineWindows:
        """`everything` that the `window` could hold, if `z` is too high by up to `reach` in
        ln(1 + z)."""
        whole, is_resolved = self.everything, self.is_resolved(z)
        low, high = np.multiply(window.span_for(is_resolved), 1 + z)
        return whole.without((whole.wavelength < low * np.exp(-reach)) | (whole.wavelength > high))

    def cut(self, z: float, window: Window, has_line: bool, lya_reach: float) -> LineWindows:
        """The `window` at `z`, without other lines. Within `lya_reach` km/s of Lyα, a narrow
        feature may be the galaxy's line or its trough."""
        first, last = np.flatnonzero(self.check_resolution(z, self._within(z, window)))[[0, -1]]
        cut = self._window(first, last + 1, z, has_line)
        wavelength, is_resolved = cut.wavelength[0], self.is_resolved(z)
        lines = masked_lines(wavelength, cut.line_spread[0], z, window.lines_for(is_resolved))
        strays = np.zeros(lines.size, bool)
        if is_resolved:
            speed, step = velocity(wavelength, LYA * (1 + z)), float(cut.step[0])
            error = np.where(lines, np.inf, cut.error[0])
            strays = _strays(cut.flux[0], error, step, self.element(z))
            strays &= (speed > lya_reach) | (speed < -lya_reach) & (z < FOREST_FROM)
        if (cut.good[0] & ~lines & ~strays).sum() < MIN_PIXELS:
            raise NoLineError(f"Too few good pixels lie around {LYA * (1 + z):.1f} Å.")
        low, high = wavelength[[0, -1]] / (1 + z)
        counts = {"on_lines": int(lines.sum()), "on_others": int((strays & ~lines).sum())}
        cut.remarks[0].append(remark("window", low=low, high=high, **counts))
        return cut.without((lines | strays)[None])

    def _within(self, z: float, window: Window) -> Array:
        low, high = np.multiply(window.span_for(self.is_resolved(z)), 1 + z)
        wavelength = self._spectrum.wavelength[0]
        return np.asarray(self._good & (wavelength >= low) & (wavelength <= high))

    def _window(self, first: int, end: int, z: float, has_line: bool) -> LineWindows:
        """These pixels without any spikes, and with the noise that they and those beside show."""
        start, origin = max(first - NOISE_PIXELS, 0), self.member.origin
        around = self._spectrum.cut(
            np.array([start]), min(end + NOISE_PIXELS, self._good.size) - start
        )
        spikes = artefacts.spikes(around)[0]
        if has_line:  # One coarse pixel can hold most of it.
            spikes &= abs(velocity(around.wavelength, LYA * (1 + z))) > self.element(z)
        search = LineSearch(around, float(median(self._step[first:end])), spikes)
        around = around.without(spikes)
        measured = np.where(around.error < np.inf, search.error, np.inf)
        columns = around.wavelength, around.flux, around.error, measured, around.fwhm, spikes
        wavelength, flux, stated, error, fwhm, spikes = (
            x[:, first - start : end - start] for x in columns
        )
        if (is_known := np.isfinite(fwhm)).any():
            fwhm = np.where(np.isnan(fwhm) & (error == np.inf), bridged(fwhm, is_known), fwhm)

        is_guessed = around.noise_estimated | bool(origin.attrs.get("noise_estimated"))
        remarks = on_reading(origin, self.mask)
        glowing = [name for name, pixels in self._glow.items() if pixels[0, first:end].any()]
        remarks += [remark("masked.airglow", line=name) for name in glowing]
        remarks += on_spikes(wavelength[spikes]) + on_noise(search.continuum_noise, is_guessed)
        remarks += [remark("noise_estimated")] if is_guessed[0] else []
        return LineWindows(
            wavelength=wavelength,
            flux=bridged(flux, error < np.inf),
            error=error,
            stated_error=stated,
            inside=np.ones(error.shape, bool),
            line_spread=fwhm,
            z=np.array([z]),
            z_range=np.full((1, 2), z),
            has_line=np.array([has_line]),
            is_resolved=np.array([self.is_resolved(z)]),
            has_milky_way=np.zeros(1, bool),
            peak=abs(wavelength - LYA * (1 + np.nan_to_num(z))).argmin(axis=1),
            half_width=np.zeros(1),
            snr=np.full(1, np.nan),
            p_lya=np.full(1, np.nan),
            other_lines=np.full(1, None),
            noiseless=is_guessed & ("mock" in origin.attrs),
            index=np.zeros(1, int),
            noise=search.continuum_noise,
            surroundings=Surroundings(around.wavelength, around.flux, measured),
            remarks=[remarks],
            origin=origin,
            number=self.member.number,
        )


def masked_lines(
    wavelength: Array, fwhm: Array, z: Array | float, rest: tuple[float, ...]
) -> Array:
    """Which pixels lie on lines at these `rest` Å. The other arguments broadcast."""
    margin = np.fmax(LINE_MARGIN / SPEED_OF_LIGHT * wavelength, BLUR_MARGIN * fwhm)
    covered = np.zeros(wavelength.shape, bool)
    for line in rest:
        covered |= abs(wavelength - line * (1 + z)) < margin
    return covered


def _strays(flux: Array, error: Array, step: float, element: float) -> Array:
    """Narrow features that no list foresees, such as the Milky Way's lines."""
    found, good = np.zeros(flux.size, bool), error < np.inf
    box, span = max(round(max(NARROW, element) / step), 1), int(BASELINE / step) | 1
    if good.sum() < 2 * span:
        return found
    smooth = uniform_filter1d(flux[good], box)
    noise = (
        np.sqrt(uniform_filter1d((error[good] / error.min()) ** 2, box).clip(0) / box) * error.min()
    )
    departure = abs(smooth - median_filter(smooth, span, mode="nearest"))
    least = np.maximum(STRAY_SIGMA * noise, STRAY_SHARE * np.quantile(smooth, 0.7))
    found[good] = departure > least
    return np.asarray(maximum_filter1d(found, 2 * box + 1))
