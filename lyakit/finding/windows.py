"""The pixels around lines or breaks: what every fitter, estimator and measurement is given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, bin_edges, column, median, pick
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit.finding.notes import on_spikes
from lyakit.finding.search import SECURE
from lyakit.interfaces.window import UNRESOLVED, Contents
from lyakit.remarks import Remarks, notes_of, warnings_of, worded
from lyakit.spectra.noise import Noise
from lyakit.spectra.pixels import velocity, without_gaps
from lyakit.spectra.resolution import FILLED_SLIT
from lyakit.spectra.units import F_LAMBDA, VACUUM_ANGSTROM, looks_like_cgs

SEARCH = 3000.0
"""km/s either side of a guess in which the line is sought, and of a peak in which its centre is."""
ANY_REDSHIFT = -0.002, 20.0
"""Where a galaxy is sought with no guess. The first allows for an imperfect rest frame."""
HALF_WINDOW = 2500.0
"""km/s either side of the peak that are fitted, or more for a broad or unresolved line."""
FLANKS = 0.6
"""The share of the way to a window's far end beyond which its continuum is measured."""
BY_PIXEL = "wavelength", "flux", "error", "stated_error", "inside"
"""The fields of `LineWindows` that have an entry for every pixel."""
AS_ATTRIBUTES = "z", "z_range", "noiseless", *Contents._fields
"""The fields that its Dataset holds as attributes of the same name."""


class Surroundings(NamedTuple):
    """Each (n, M): the pixels far around lines, which give the continuum. Bad ones have an
    infinite `error`, which is the measured noise."""

    wavelength: Array
    flux: Array
    error: Array

    def select(self, rows: Any) -> "Surroundings":
        return Surroundings(*(array[rows] for array in self))


@dataclass(frozen=True, kw_only=True)
class LineWindows:
    """The pixels around Lyα in n galaxies, padded to one width. One spectrum is n = 1.

    Attributes:
        wavelength: (n, m) observed vacuum Å, ascending with no gaps.
        flux: (n, m). Bad pixels are bridged by interpolation.
        error: (n, m) the measured noise; infinite for bad pixels and for padding.
        stated_error: (n, m) the same, as the spectrum gave it.
        inside: (n, m) which pixels belong to the window, good or bad, and are not padding.
        line_spread: (n, m) the FWHM of the line-spread function in Å, or (n, 1) if it is taken to
            be the same throughout; NaN where it is not known.
        z: (n,) the redshift that placed each window: that of its peak, if it were line centre.
        z_range: (n, 2) the systemic redshifts that are possible.
        has_line: (n,) whether there is Lyα emission.
        is_resolved: (n,) whether the resolution is better than 1000 km/s.
        has_milky_way: (n,) whether the Milky Way's own absorption may show.
        peak: (n,) the pixel nearest to Lyα at `z`.
        half_width: (n,) the line's rough half-width, in pixels.
        snr: (n,) the line's signal-to-noise; zero where the window is forced on no line, and NaN
            where it is placed on a break.
        p_lya: (n,) the probability that the line or the break is Lyα's; NaN if that was not asked.
        other_lines: (n,) for each galaxy the `Mode` that its other lines give, or None.
        noiseless: (n,) whether it is a mock without noise, whose errors are made up.
        index: (n,) each galaxy's position among those that were searched.
        noise: its size and correlation, as measured.
        surroundings: a wider stretch of each spectrum, for its continuum.
        remarks: for each galaxy, its flags and what was assumed.
        origin: what the spectra share, such as a tabulated `lsf`, and their attributes.
        number: which of each galaxy's spectra this is, from 1.
    """

    wavelength: Array
    flux: Array
    error: Array
    stated_error: Array
    inside: Array
    line_spread: Array
    z: Array
    z_range: Array
    has_line: Array
    is_resolved: Array
    has_milky_way: Array
    peak: Array
    half_width: Array
    snr: Array
    p_lya: Array
    other_lines: Array
    noiseless: Array
    index: Array
    noise: Noise
    surroundings: Surroundings
    remarks: Remarks
    origin: xr.Dataset
    number: int = 1

    def __len__(self) -> int:
        return len(self.flux)

    def __getitem__(self, rows: Any) -> "LineWindows":
        rows = np.atleast_1d(np.arange(len(self))[rows])
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        arrays: Any = {name: x[rows] for name, x in fields.items() if isinstance(x, np.ndarray)}
        return replace(
            self,
            **arrays,
            noise=self.noise.select(rows),
            surroundings=self.surroundings.select(rows),
            remarks=[self.remarks[row] for row in rows.tolist()],
        )

    def contents(self, row: int) -> Contents:
        """What one galaxy's spectra show."""
        return Contents(*(bool(getattr(self, name)[row]) for name in Contents._fields))

    @property
    def warnings(self) -> list[dict[str, str]]:
        """For each galaxy, its flags with their explanations."""
        return list(map(warnings_of, self.remarks))

    @property
    def notes(self) -> list[list[str]]:
        """For each galaxy, what was assumed."""
        return list(map(notes_of, self.remarks))

    @cached_property
    def fwhm(self) -> Array:
        """(n,): the FWHM of the line-spread function at the peak, in Å."""
        return pick(self.line_spread, self.peak)

    @property
    def fwhm_by_pixel(self) -> Array:
        """(n, m): the FWHM at each pixel."""
        return np.broadcast_to(self.line_spread, self.flux.shape)

    @property
    def resolving_power(self) -> Array:
        return np.asarray(LYA * (1 + self.z) / np.maximum(self.fwhm, 1e-6))

    @property
    def is_coarse(self) -> Array:
        """(n,): whether the resolution is so poor that a line's shape is lost."""
        return np.asarray(self.element > UNRESOLVED)

    @cached_property
    def good(self) -> Array:
        """(n, m): the pixels to use."""
        return self.error < np.inf

    @property
    def is_forced(self) -> Array:
        """(n,): whether no line was found, so that the `peak` is only where one was expected."""
        return np.asarray(self.snr == 0)

    @property
    def is_faint(self) -> Array:
        """(n,): whether the line, if there is one, is too faint to be sure of."""
        return np.asarray(self.snr < SECURE)

    @cached_property
    def edges(self) -> Array:
        """(n, m + 1): the edges of the pixels, in Å."""
        return bin_edges(self.wavelength)

    @property
    def has_exact_z(self) -> bool:
        """Whether a round redshift is no rough one, as for mocks, stacks and velocity axes."""
        return bool({"mock", "z_of_axis"} & self.origin.attrs.keys())

    @property
    def has_filled_slit(self) -> bool:
        """Whether the `line_spread` is a preset's for a filled slit, which most sources beat."""
        return FILLED_SLIT in self.origin.attrs

    @property
    def stated_unit(self) -> str | None:
        """The unit of the flux density, if the spectrum states one."""
        flux = self.origin.variables.get("flux")
        return None if flux is None else flux.attrs.get("units")

    @cached_property
    def in_cgs(self) -> Array:
        """(n,): whether the flux density is in erg/s/cm²/Å: as stated, or else by its size."""
        if self.stated_unit:
            return np.full(len(self), self.stated_unit == F_LAMBDA)
        return looks_like_cgs(abs(self.flux).max(axis=1, where=self.inside, initial=0))

    @property
    def z_of_source(self) -> Array:
        """(n,): `z`, unless it is a stack in the rest frame, whose galaxies lie farther off."""
        return np.asarray(self.z + self.origin.attrs.get("z_of_sample", 0))

    @cached_property
    def velocity(self) -> Array:
        """(n, m): km/s from the peak."""
        return velocity(self.wavelength, LYA * (1 + self.z[:, None]))

    @cached_property
    def pixel(self) -> Array:
        """(n,): each line's pixel width at its peak, in Å."""
        return pick(self.edges, self.peak + 1) - pick(self.edges, self.peak)

    @property
    def step(self) -> Array:
        """(n,): each line's pixel width at its peak, in km/s."""
        return np.asarray(SPEED_OF_LIGHT * self.pixel / (LYA * (1 + self.z)))

    @property
    def element(self) -> Array:
        """(n,): the km/s that each resolves, which is its FWHM or two pixels."""
        return np.asarray(np.fmax(SPEED_OF_LIGHT / self.resolving_power, 2 * self.step))

    @cached_property
    def flank_weights(self) -> Array:
        """(n, m): weights that average the good pixels farthest from the line, its continuum."""
        return flank_weights(self.velocity, np.diff(self.edges) * self.good)

    def at(self, position: Array) -> Array:
        """The wavelength at one fractional pixel number for each line."""
        index = np.clip(position.astype(int), 0, self.flux.shape[1] - 2)
        below, above = pick(self.wavelength, index), pick(self.wavelength, index + 1)
        return np.asarray(below + (position - index) * (above - below))

    def without(self, pixels: Array) -> "LineWindows":
        """The same windows, in which these `pixels`, (n, m), are bad."""
        error = np.where(pixels, np.inf, self.error)
        stated = np.where(pixels, np.inf, self.stated_error)
        flux = bridged(self.flux, error < np.inf)
        return replace(self, flux=flux, error=error, stated_error=stated)

    def without_spikes(self, spikes: Array) -> "LineWindows":
        """`without` these pixels, and with a note on them."""
        each = zip(self.remarks, self.wavelength, spikes, strict=True)
        remarks = [[*before, *on_spikes(at[marked])] for before, at, marked in each]
        return replace(self.without(spikes), remarks=remarks)

    def trimmed(self) -> "LineWindows":
        """One galaxy's window from its first good pixel to its last, whatever its padding was."""
        first, last = np.flatnonzero(self.good[0])[[0, -1]]
        arrays: Any = {name: getattr(self, name)[:, first : last + 1] for name in BY_PIXEL}
        line_spread = self.fwhm_by_pixel[:, first : last + 1]
        peak = np.clip(self.peak, first, last) - first
        return replace(self, **arrays, line_spread=line_spread, peak=peak)

    def described(self, row: int) -> dict[str, Any]:
        """What a result records of one galaxy's spectrum."""
        resolution = float(self.resolving_power[row])
        return {
            "number": self.number,
            "file": self.origin.attrs.get("file"),
            "sha256": self.origin.attrs.get("sha256"),
            "pixels": int(self.good[row].sum()),
            "resolution": None if np.isnan(resolution) else resolution,
            "error_scale": float(self.noise.scale[row]),
            "noise_correlation": float(self.noise.correlation[row]),
        }

    def to_dataset(self, row: int = 0) -> xr.Dataset:
        """One line's good pixels, as `Fitter.fit` and `RedshiftEstimator.estimate` take them."""
        good, edges, origin = self.good[row], self.edges[row], self.origin
        wavelength = self.wavelength[row, good]
        about = origin.variables["flux"].attrs if "flux" in origin else {}
        columns: dict[Any, Any] = {}
        for name, variable in origin.variables.items():
            if "wavelength" not in variable.dims:
                columns[name] = variable
            elif name not in ("wavelength", "flux", "error"):
                given = np.interp(wavelength, origin["wavelength"], np.arange(variable.shape[-1]))
                columns[name] = variable.isel(wavelength=np.rint(given).astype(int))
        for name in ("flux", "error", "stated_error"):
            columns[name] = "wavelength", getattr(self, name)[row, good], about
        columns["fwhm"] = "wavelength", self.fwhm_by_pixel[row, good]
        columns["lower_edge"] = "wavelength", edges[:-1][good]
        columns["upper_edge"] = "wavelength", edges[1:][good]
        attrs = origin.attrs | {name: getattr(self, name)[row].tolist() for name in AS_ATTRIBUTES}
        attrs |= {
            "line_snr": float(self.snr[row]),
            "line_half_width": float(self.half_width[row] * self.step[row]),
            "noise": self.noise.select(np.array(row)),
            "warnings": warnings_of(self.remarks[row]),
            "notes": notes_of(self.remarks[row]),
        }
        axis = "wavelength", wavelength, VACUUM_ANGSTROM
        return xr.Dataset(columns, {"wavelength": axis}, attrs)

    @classmethod
    def of(cls, window: xr.Dataset) -> "LineWindows":
        """The one line that a fitter or an estimator was given: the inverse of `to_dataset`."""
        attrs, good = window.attrs, column(window, "wavelength")
        pixel = column(window, "upper_edge") - column(window, "lower_edge")
        wavelength, places = without_gaps(good, (pixel[1:] + pixel[:-1]) / 2)
        error, stated = np.full((2, 1, wavelength.size), np.inf)
        error[0, places] = column(window, "error")
        stated[0, places] = column(window, "stated_error")
        flux = np.interp(wavelength, good, column(window, "flux"))[None]
        peak = abs(wavelength - LYA * (1 + attrs["z"])).argmin(keepdims=True)
        step = SPEED_OF_LIGHT * median(pixel) / wavelength[peak]
        about: Any = {name: np.array([attrs[name]]) for name in AS_ATTRIBUTES}
        return cls(
            wavelength=wavelength[None],
            flux=flux,
            error=error,
            stated_error=stated,
            inside=np.ones(error.shape, bool),
            line_spread=np.interp(wavelength, good, column(window, "fwhm"))[None],
            peak=peak,
            half_width=attrs["line_half_width"] / step,
            snr=np.array([attrs["line_snr"]]),
            p_lya=np.full(1, np.nan),
            other_lines=np.full(1, None),
            index=np.zeros(1, int),
            noise=Noise(*np.reshape(attrs["noise"], (-1, 1))),
            surroundings=Surroundings(wavelength[None], flux, error),
            remarks=[worded(attrs["warnings"], attrs["notes"])],
            origin=window,
            **about,
        )


Galaxies: TypeAlias = list[LineWindows]
"""The same n galaxies in each of their spectra. The first is the one that shows Lyα best."""


def select(galaxies: Galaxies, rows: Any) -> Galaxies:
    return [windows[rows] for windows in galaxies]


def without_surroundings(lines: LineWindows) -> LineWindows:
    """The same lines, with no pixels beyond their windows."""
    return replace(lines, surroundings=Surroundings(lines.wavelength, lines.flux, lines.error))


def flank_weights(distance: Array, widths: Array) -> Array:
    """Weights that average, of the pixels that have a width, those farthest from the line."""
    distance = abs(distance) * (widths > 0)
    weights = widths * (distance >= FLANKS * distance.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def bridged(flux: Array, good: Array) -> Array:
    """`flux`, (n, m), with its other pixels interpolated from the `good` ones."""
    rows, pixels = np.flatnonzero(~good.all(axis=1)), np.arange(flux.shape[1])
    good, flux = good[rows], flux.copy()
    left = np.maximum.accumulate(np.where(good, pixels, good.argmax(axis=1)[:, None]), axis=1)
    right = np.minimum.accumulate(np.where(good, pixels, left[:, -1:])[:, ::-1], axis=1)[:, ::-1]
    before, after = pick(flux[rows], left), pick(flux[rows], right)
    flux[rows] = before + (after - before) * (pixels - left) / np.maximum(right - left, 1)
    return flux
