"""The continuum at Lyα from photometry, for the many galaxies whose spectra do not show it."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from lyakit._support.arrays import Array
from lyakit._support.config import Config
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit.finding.windows import LineWindows
from lyakit.measuring.distance import NEAREST, sphere_area
from lyakit.remarks import Remarks, add_remark, remark
from lyakit.spectra.stacked import PHOTOMETRIC_ERROR

UV = 1500.0
"""The rest Å at which `m_uv` is given."""
AB_ZERO, TEN_PARSECS = 3.631e-20, 3.0857e19
"""The erg/s/cm²/Hz of AB magnitude 0, and the cm at which a magnitude is absolute."""
AT_MAGNITUDE_ZERO = 4 * np.pi * TEN_PARSECS**2 * AB_ZERO * 1e13 * SPEED_OF_LIGHT / UV**2
"""The erg/s/Å at 1500 Å of a galaxy whose `m_uv` is 0."""
USUAL_BETA = -2.0, 0.5
"""The median and intrinsic spread of Prieto-Lyon et al.'s (2025) galaxies at z = 5 to 6.5."""
POSSIBLE = {"m_uv": (-32.0, -5.0), "beta": (-8.0, 8.0)}
"""From quasars to star clusters, and every slope that noisy photometry gives."""
MOST_ERROR = 5.0
"""A larger error of either stands for a missing value."""


class Photometry(Config):
    """The absolute AB magnitude at rest 1500 Å, and the slope β of f_λ ∝ λ^β."""

    is_column: ClassVar[bool] = False
    """Whether it comes from a catalogue, which may hold it for some other purpose."""
    m_uv: float | None = None
    m_uv_error: float = Field(0.0, ge=0, le=MOST_ERROR)
    beta: float | None = None
    beta_error: float = Field(0.0, ge=0, le=MOST_ERROR)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for name, (low, high) in POSSIBLE.items():
            if (value := getattr(self, name)) is not None and not low < value <= high:
                meaning = {
                    "m_uv": "the absolute AB magnitude at rest 1500 Å, not the apparent one",
                    "beta": "the slope of the UV continuum, f_λ ∝ λ^β",
                }[name]
                raise ValueError(f"give {name} from {low:g} to {high:g}: it is {meaning}")
        return self


class ListedPhotometry(Photometry):
    is_column: ClassVar[bool] = True


class PhotometricContinuum(NamedTuple):
    """Each (n,), and NaN for a galaxy that has none.

    Attributes:
        level: the flux density at Lyα, in the data's unit.
        spread: the error of its natural logarithm.
    """

    level: Array
    spread: Array


def photometric_continuum(
    lines: LineWindows, z: Array, photometry: Sequence[Photometry], remarks: Remarks
) -> PhotometricContinuum:
    """f_λ = L_λ(1500 Å) (1215.67 / 1500)^β / (4π D_L² (1 + z)), as in Prieto-Lyon et al. (2025).

    It is 1 in a stack that was normalised by photometry.
    """
    m_uv, m_uv_error, beta, beta_error = np.full((4, len(lines)), np.nan)
    for row, given in enumerate(photometry):
        if given.m_uv is None:
            continue
        if lines.in_cgs[row] and z[row] > NEAREST:
            m_uv[row], m_uv_error[row] = given.m_uv, given.m_uv_error
            is_assumed = given.beta is None
            beta[row], beta_error[row] = given.beta, given.beta_error
            if is_assumed:
                beta[row], beta_error[row] = USUAL_BETA
            slope = {"beta": beta[row].item(), "guessed": USUAL_BETA[1] if is_assumed else None}
            remarks[row].append(remark("photometry", m_uv=given.m_uv, **slope))
            continue
        unused = (
            remark("photometry.no_z", z=NEAREST)
            if lines.in_cgs[row]
            else remark("photometry.no_unit")
        )
        if not given.is_column:
            raise LyakitError(unused.text)
        remarks[row].append(unused)
    if (error := lines.origin.attrs.get(PHOTOMETRIC_ERROR)) is not None:
        add_remark(remarks, True, "photometry.stack")
        return PhotometricContinuum(np.ones(len(lines)), np.full(len(lines), error))
    luminosity = AT_MAGNITUDE_ZERO * 10 ** (-0.4 * m_uv) * (LYA / UV) ** beta
    return PhotometricContinuum(
        level=luminosity / (sphere_area(np.maximum(z, NEAREST)) * (1 + z)),
        spread=np.hypot(0.4 * np.log(10) * m_uv_error, np.log(UV / LYA) * beta_error),
    )
