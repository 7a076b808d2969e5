"""What a galaxy's other lines add to a result: to `z_sys`, `v_abs`, and the Balmer fluxes."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit.finding.line_list import line_list
from lyakit.finding.modes import Mode
from lyakit.finding.windows import LineWindows
from lyakit.measuring.escape import Balmer
from lyakit.measuring.shared_rows import gaussian_samples
from lyakit.model.forward import IGM_FROM_Z
from lyakit.model.priors import Logistic
from lyakit.remarks import Remark, remark
from lyakit.results.constraints import MEASURED, PRIOR
from lyakit.results.quantity import Quantity

ABSORPTION = "absorption"
"""The tracer whose velocity is `v_abs`."""
IN_THE_WIND = ABSORPTION, "resonant"
BALMER = {"Hα": "halpha_flux", "Hβ": "hbeta_flux"}
BALMER_SNR, BALMER_ERROR = 5.0, 0.07
"""From this signal-to-noise they give the escape fraction. Blends and the flux calibration add this
relative error."""
STREAM = 12
"""That of `gaussian_samples`."""


class MeasuredBalmer(Balmer):
    is_measured: ClassVar[bool] = True


class LineRedshift(NamedTuple):
    """What the other `lines`, which are named in words, say of a galaxy's redshift."""

    z: float
    error: float
    lines: str

    @property
    def prior(self) -> Logistic:
        """With tails that allow for a tracer far from its usual place."""
        return Logistic.of(self.z, self.error)

    def note(self, alone: bool) -> Remark:
        """That they gave `z_sys`, `alone` or with Lyα."""
        return remark("z_sys.lines", **self._asdict(), alone=alone)


def redshift_of(lines: LineWindows, row: int) -> LineRedshift | None:
    """That of one galaxy's other lines, if any of them can improve on its Lyα."""
    if not (mode := lines.other_lines[row]):
        return None
    # Nearby, Lyα places a galaxy better than lines that a fast wind can move by 400 km/s.
    if lines.snr[row] > 0 and lines.z[row] < IGM_FROM_Z:
        mode = mode.without(IN_THE_WIND)
    return mode and LineRedshift(mode.z, mode.error, mode.named_tracers)


def diagnostics_of(mode: Mode | None) -> dict[str, Any]:
    return {"lines": mode.listed()} if mode else {}


def with_own_balmer(given: Balmer, lines: LineWindows, row: int) -> Balmer:
    """The user's Balmer fluxes, or else those that the galaxy's spectra show."""
    if given.has_line or not (mode := lines.other_lines[row]) or not lines.in_cgs[row]:
        return given
    fluxes = given.model_dump(include={"ebv", "ebv_error"})
    # The lines come strongest first, so the best spectrum of each has the last word.
    for line in (one for one in mode.lines[::-1] if one.in_cgs and one.is_whole and one.flux > 0):
        if (key := BALMER.get(line.name)) and line.snr > BALMER_SNR:
            fluxes |= {
                key: line.flux,
                f"{key}_error": line.flux * np.hypot(1 / line.snr, BALMER_ERROR),
            }
    return MeasuredBalmer(**fluxes)


def absorption_velocity(lines: LineWindows, z_sys: Array, is_alone: Array) -> dict[str, Quantity]:
    """`v_abs`, at samples of `z_sys`, (n, k); NaN for a galaxy that shows no absorption.

    `is_alone` marks the redshifts that come from the other lines alone.
    """
    place, error = np.full((2, len(lines)), np.nan)
    constraint, offset = np.full(len(lines), MEASURED), line_list().tracers[ABSORPTION].offset
    for row, mode in enumerate(lines.other_lines):
        if found := [one for one in mode.traced if one.tracer == ABSORPTION] if mode else []:
            best = min(found, key=lambda one: one.noise)
            place[row], error[row] = best.place, np.hypot(best.noise, best.calibration)
            # If nothing else gives the redshift, the velocity is the one that was assumed.
            constraint[row] = PRIOR if is_alone[row] and found == mode.agreed else MEASURED
    if np.isnan(place).all():
        return {}
    apart = gaussian_samples(place, error, z_sys.shape[1], STREAM) - np.log1p(z_sys)
    about = {"units": "km/s", "long_name": "low-ionisation absorption, from systemic"}
    return {"v_abs": Quantity.of(SPEED_OF_LIGHT * apart + offset, about, constraint)}
