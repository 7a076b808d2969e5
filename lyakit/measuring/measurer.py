"""The options of `measure`, which is a part that loads as a plugin's does."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from lyakit._support.arrays import Array
from lyakit._support.config import Config
from lyakit._support.constants import KMS_PER_ANGSTROM, LYA
from lyakit._support.errors import LyakitError
from lyakit.finding.windows import SEARCH, LineWindows
from lyakit.measuring.continuum_level import FEWEST
from lyakit.model.prior_choice import check_systemic_error
from lyakit.registry import hookimpl

LIMIT_FWHM = 300.0
"""A typical line's FWHM in km/s, which is assumed for one too faint to show its own."""
ULTRAVIOLET = 912, 2000
"""The rest Å between which every range must lie."""


class Measurer(Config):
    """The line's flux, equivalent width and shape with no model, and limits where none shows.

    Attributes:
        line_range: (low, high) rest Å, over which the flux is integrated.
        continuum_range: one such pair or several, whose pixels give the continuum.
        limit_fwhm: the km/s, before the instrument's blur, of a line too faint to show it.
        skewed: whether to fit skewed Gaussians too; "auto" fits one for each peak.
        z_error: that of each redshift that has none of its own. By default it follows from the
            redshift's digits.
    """

    name: ClassVar[str] = "measure"
    line_range: tuple[float, float] | None = None
    continuum_range: list[tuple[float, float]] | None = Field(None, min_length=1)
    limit_fwhm: float = Field(LIMIT_FWHM, ge=10, le=2000)
    skewed: Literal["auto", "single", "double"] | None = None
    z_error: float | None = None

    @field_validator("z_error")
    @classmethod
    def _is_no_velocity(cls, error: float | None) -> float | None:
        check_systemic_error(error or 0)
        return error

    @field_validator("continuum_range", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        is_pair = hasattr(given, "__len__") and len(given) == 2 and np.isscalar(next(iter(given)))
        return [given] if is_pair else given

    @field_validator("line_range", "continuum_range")
    @classmethod
    def _in_the_rest_frame(cls, given: Any) -> Any:
        for low, high in np.reshape(given or (), (-1, 2)):
            if not ULTRAVIOLET[0] <= low < high <= ULTRAVIOLET[1]:
                raise ValueError(
                    "a range is LOW and HIGH in rest-frame Å, from {} to {}".format(*ULTRAVIOLET)
                )
        return given

    @property
    def reach(self) -> float:
        """The km/s from a guess within which the continuum's pixels lie."""
        offsets = abs(np.ravel(self.continuum_range or LYA) - LYA)
        return float(1.3 * KMS_PER_ANGSTROM * offsets.max() + SEARCH)

    def continuum_pixels(self, lines: LineWindows, stretch: Array) -> Array | None:
        """Which of the lines' `surroundings` are asked for, if any. `stretch` is 1 + z, (n,)."""
        if self.continuum_range is None:
            return None
        rest = lines.surroundings.wavelength / stretch[:, None]
        chosen = np.any([(rest >= low) & (rest <= high) for low, high in self.continuum_range], 0)
        chosen &= lines.surroundings.error < np.inf
        if chosen.sum(axis=1).min() < FEWEST:
            raise LyakitError(f"The continuum_range holds fewer than {FEWEST} good pixels.")
        return np.asarray(chosen)


USUAL_OPTIONS = Measurer()


@hookimpl
def lyakit_measurers() -> list[Any]:
    return [Measurer]
