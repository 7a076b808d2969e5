"""The rows that `measure` reports, with their limits, flags and notes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lyakit._support.arrays import Array, median
from lyakit._support.constants import LYA
from lyakit._support.errors import LyakitError
from lyakit.finding.guesses import FAR_FROM_SYSTEMIC
from lyakit.finding.windows import Galaxies, LineWindows
from lyakit.interfaces.window import UNRESOLVED
from lyakit.measuring import leakage
from lyakit.measuring.distance import NEAREST
from lyakit.measuring.escape import Balmer, escape_fraction
from lyakit.measuring.exposures import observe_galaxies
from lyakit.measuring.measurer import Measurer
from lyakit.measuring.peaks import with_blue_peaks
from lyakit.measuring.photometry import Photometry
from lyakit.measuring.quantities import OFFSETS, QUANTITIES, attrs_of
from lyakit.measuring.redraws import REDRAWS, redraws_of
from lyakit.measuring.shape import CENTRE, shape_of
from lyakit.measuring.shared_rows import (
    DETECTED,
    flux_units,
    gaussian_samples,
    observed,
)
from lyakit.measuring.shown import good_pixels, marked_pixels
from lyakit.measuring.skewed import skewed_fits
from lyakit.model.forward import IGM_FROM_Z, PEAK_OFFSET
from lyakit.remarks import Remarks, add_remark
from lyakit.results.constraints import LOWER_LIMIT, MEASURED, UPPER_LIMIT
from lyakit.results.quantity import Quantity, thinned
from lyakit.results.result import Details
from lyakit.spectra.pixels import velocity

SAMPLES = 2 * REDRAWS
MOST_FILLED = 0.3
"""The share of a line's flux that may be filled in without a flag."""
REDSHIFTED = 0.2
"""Rest Å, or 50 km/s: no blue peak lies farther to the red of systemic."""
LEAST_ERROR = 1e-9
"""Errors that are a smaller share of the flux come from the wrong column."""


class MeasuredTable:
    """The table of lines that were all found, or all forced. A line has NaN for what it lacks.

    `z_sys`, (n, SAMPLES), is the systemic redshift. Where it is NaN, the red peak gives the frame.
    """

    def __init__(
        self,
        galaxies: Galaxies,
        z_sys: Array,
        options: Measurer,
        continuum: str,
        photometry: Sequence[Photometry],
        remarks: Remarks,
    ) -> None:
        self._galaxies, self._lines = galaxies, galaxies[0]
        self._options, self._remarks = options, remarks
        _check_errors(self._lines)
        self._is_known = np.isfinite(z_sys[:, 0])
        add_remark(remarks, ~self._is_known, "z_sys.unknown")
        z = np.where(self._is_known, median(np.nan_to_num(z_sys)), self._lines.z)
        reddest = np.where(self._is_known, (LYA + REDSHIFTED) * (1 + z_sys.max(axis=1)), np.inf)
        self._observed = observe_galaxies(galaxies, remarks, z, options, reddest, z_sys.std(axis=1))
        # A bump on a break may pass for a line, until the break is modelled.
        is_weak = self._observed.flux.flux < DETECTED * self._observed.flux.error
        self._is_faint = self._lines.is_faint | self._observed.on_break & is_weak
        self._z = np.where(self._is_known, z, self._observed.red / LYA - 1)
        self._z_sys = np.where(self._is_known[:, None], z_sys, self._z[:, None])
        self._rows = observed(self._observed, self._z_sys, continuum, photometry, SAMPLES, remarks)

    def measure(self, seeds: Sequence[int], balmer: Sequence[Balmer]) -> dict[str, Quantity]:
        """Every row, even those that no line has, so that each batch has the same columns."""
        units = flux_units(self._lines)
        self._add_lower_limit()
        self._add_limits()
        self._add("sharpness", self._observed.sharpness(SAMPLES), self._lines.has_filled_slit)
        if not self._lines.is_forced.all():
            self._add_peaks()
            self._add_shape(seeds)
            self._add_leakage()
        self._add_escape(balmer)
        self._remark_on_ranges()
        table, missing = {}, np.full((len(self._z), SAMPLES), np.nan)
        for name in (n for n in QUANTITIES if self._options.skewed or not n.startswith("skew_")):
            row = self._rows.get(name) or Quantity.of(missing, {})
            if name.startswith(OFFSETS):  # With no systemic redshift, there is no offset from it.
                row = Quantity.of(np.where(self._is_known[:, None], row.samples, np.nan), {})
            table[name] = row._replace(attrs=attrs_of(name, *units))
        return table

    def details(self, row: int) -> Details:
        """One galaxy's pixels, with what its figure marks on them."""
        medians = {name: float(quantity.at.p50[row]) for name, quantity in self._rows.items()}
        medians = {name: value for name, value in medians.items() if not np.isnan(value)}
        z = float(self._z[row])
        spectra = {self._lines.number: marked_pixels(self._observed, row, medians, z)}
        spectra |= {lines.number: good_pixels(lines) for lines in self._galaxies[1:]}
        described = sorted(
            (lines.described(row) for lines in self._galaxies), key=lambda x: x["number"]
        )
        return Details(
            spectra, {"spectra": described}, {"fitter": self._options.model_dump()}, {"z": z}
        )

    def _add(
        self, name: str, samples: Array, where: Any = True, constraint: Any = MEASURED
    ) -> None:
        samples = np.where(np.reshape(where, (-1, 1)), thinned(samples, SAMPLES), np.nan)
        self._rows[name] = Quantity.of(samples, {}, constraint)

    def _median(self, name: str) -> Array:
        return self._rows[name].at.p50

    def _add_lower_limit(self) -> None:
        ew = self._rows["ew"]
        is_limit = ew.constraint == LOWER_LIMIT
        self._add("ew", ew.samples, ~is_limit)
        self._add("ew_lower_limit", ew.at.p05[:, None], is_limit, LOWER_LIMIT)

    def _add_limits(self) -> None:
        lines, flux = self._lines, self._observed.flux
        limit = DETECTED * flux.error
        is_weak = flux.flux < limit
        is_missed, on_break = self._is_faint & is_weak, self._observed.on_break
        # There the error is mostly the wing's, and a line that it hides is as likely as none.
        limit += on_break * np.maximum(flux.flux, 0)
        level = np.where(np.isnan(self._median("ew")), np.nan, self._median("continuum"))
        limits = {"flux": limit, "ew": limit / np.where(level > 0, level, np.nan) / (1 + self._z)}
        if "luminosity" in self._rows:
            limits["luminosity"] = limit * self._median("luminosity") / self._median("flux")
        for name, values in limits.items():
            self._add(f"{name}_limit", values[:, None], is_missed, UPPER_LIMIT)
        self._add("v_red", self._rows["v_red"].samples, ~lines.is_forced & ~(is_missed & on_break))
        self._add("ew_lower_limit", self._rows["ew_lower_limit"].samples, ~is_missed, LOWER_LIMIT)
        assumed = {
            "fwhm": None if self._options.line_range else self._options.limit_fwhm,
            "offset": PEAK_OFFSET if lines.is_forced.all() else None,
        }
        add_remark(self._remarks, is_missed & on_break, "not_detected.break")
        add_remark(self._remarks, is_missed & ~on_break, "not_detected", **assumed)
        is_doubtful = self._is_faint & ~is_weak & ~on_break
        add_remark(self._remarks, is_doubtful, "doubtful_line.faint", **assumed)
        add_remark(self._remarks, ~self._is_faint & is_weak, "doubtful_line.weak")

    def _add_peaks(self) -> None:
        peaks, position, error = with_blue_peaks(self._observed.profiles, self._observed.peaks)
        self._observed = self._observed._replace(peaks=peaks)
        is_double, red = peaks.is_double & ~self._is_faint, self._rows["v_red"]
        blue = velocity(gaussian_samples(position, error, SAMPLES, 11), LYA * (1 + self._z_sys))
        self._add("v_blue", blue, is_double)
        self._add("separation", red.samples - blue, is_double)
        is_far = (red.at.p05 > FAR_FROM_SYSTEMIC) | (red.at.p95 < -FAR_FROM_SYSTEMIC)
        add_remark(self._remarks, is_far, "far_from_systemic")

    def _add_shape(self, seeds: Sequence[int]) -> None:
        observation, lines, skewed = self._observed, self._lines, self._options.skewed
        systemic, shapes = LYA * (1 + self._z), dict[str, Array]()
        is_pair = np.where(skewed == "auto", observation.peaks.is_double, skewed == "double")
        for redraws in redraws_of(observation, seeds):
            fitted = skewed_fits(observation, redraws, systemic, is_pair) if skewed else {}
            for name, samples in (shape_of(observation, redraws, systemic) | fitted).items():
                if name not in shapes:
                    shapes[name] = np.empty((len(lines), REDRAWS))
                shapes[name][redraws.rows] = samples
        shifts = velocity(1 + self._z[:, None], 1 + self._z_sys)
        is_near = self._is_known & (shifts.std(axis=1) < CENTRE / 2)
        is_near &= abs(self._median("v_red")) < FAR_FROM_SYSTEMIC
        is_clear = observation.flux.flux > DETECTED * observation.flux.error
        is_resolved = lines.element <= UNRESOLVED
        where = {
            "f_cen": is_clear & is_near & (lines.element <= 2 * CENTRE),
            "blue_to_red": is_clear & (observation.peaks.is_double | is_near & is_resolved),
            "asymmetry": is_clear & is_resolved,
        }
        for name, samples in shapes.items():
            may_be_zero = (samples == 0).mean(axis=1) > 0.16
            is_limit = name.startswith(("fwhm_corrected", "skew_sigma")) & may_be_zero
            if name.startswith(OFFSETS):  # They were measured from the redshift's median.
                samples = thinned(samples, SAMPLES) + shifts
            constraint = np.where(is_limit, UPPER_LIMIT, MEASURED)
            self._add(name, samples, where.get(name, True) & ~self._is_faint, constraint)

    def _add_leakage(self) -> None:
        separation, (low, high) = self._median("separation"), leakage.SEPARATIONS
        constraint = np.select([separation < low, separation > high], [LOWER_LIMIT, UPPER_LIMIT])
        fraction = leakage.leaked_fraction(self._rows["separation"].samples)
        self._add("f_lyc", fraction, constraint=constraint)
        is_double = np.isfinite(separation)
        add_remark(self._remarks, is_double, "f_lyc", scatter=leakage.SCATTER, low=low, high=high)
        is_distant = self._lines.z_of_source >= IGM_FROM_Z
        add_remark(self._remarks, is_double & is_distant, "f_lyc.distant")

    def _add_escape(self, balmer: Sequence[Balmer]) -> None:
        if not (rows := np.flatnonzero([known.has_line for known in balmer])).size:
            return
        is_limit = np.isfinite(self._median("flux_limit"))
        flux = np.where(
            is_limit[:, None], self._rows["flux_limit"].samples, self._rows["flux"].samples
        )
        escaped = escape_fraction(
            Quantity.of(flux[rows], {}),
            Quantity.of(self._rows["ew"].samples[rows], {}),
            self._lines.z_of_source[rows] >= IGM_FROM_Z,
            [balmer[row] for row in rows.tolist()],
            [self._remarks[row] for row in rows.tolist()],
        )
        f_esc, constraint = np.full(flux.shape, np.nan), np.full(len(flux), MEASURED)
        f_esc[rows], constraint[rows] = escaped.samples, escaped.constraint
        self._add("f_esc", f_esc, ~is_limit, constraint)
        self._add("f_esc_limit", median(f_esc)[:, None], is_limit, UPPER_LIMIT)

    def _remark_on_ranges(self) -> None:
        remarks, profiles, flux = self._remarks, self._observed.profiles, self._observed.flux
        low, high = flux.low / (1 + self._z), flux.high / (1 + self._z)
        sides = {
            "red_side": profiles.continuum.is_red,
            "fitted": profiles.continuum.is_fitted,
            "chosen": bool(self._options.continuum_range),
        }
        add_remark(remarks, self._observed.on_break, "over_break")
        add_remark(remarks, ~self._observed.on_break, "ranges", low=low, high=high, **sides)
        add_remark(remarks, profiles.floor.in_trough, "trough")
        add_remark(remarks, flux.filled > MOST_FILLED, "flux_filled_in", filled=flux.filled)
        has_unit = self._lines.in_cgs
        add_remark(remarks, ~has_unit, "luminosity.no_unit")
        add_remark(remarks, has_unit & (self._z <= NEAREST), "luminosity.near", z=NEAREST)
        add_remark(remarks, has_unit & (not self._lines.stated_unit), "cgs")


def _check_errors(lines: LineWindows) -> None:
    errors, highest = median(lines.stated_error, lines.good), abs(lines.flux).max(axis=1)
    for row in np.flatnonzero(errors < LEAST_ERROR * highest):
        raise LyakitError(
            f"The errors, about {errors[row]:.2g}, are as nothing beside a flux of "
            f"{highest[row]:.2g}. Name the right columns with --column flux=NAME and error=NAME."
        )
