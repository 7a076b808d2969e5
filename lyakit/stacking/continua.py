"""What to divide galaxies by, so that their stack has the mean of their equivalent widths.

Leaving out those with no detected continuum would lose the faint galaxies, whose lines are the
strongest. Dividing by a noisy continuum would let those near zero swamp the stack.
"""

from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array
from lyakit.measuring.observation import Observation
from lyakit.measuring.photometry import PhotometricContinuum
from lyakit.measuring.shared_rows import is_subtracted

AT_ZERO = 0.6
"""The divisor of a continuum that is measured to be zero, in its errors. Less would give the
faintest galaxies more nearly their full weight, and the stack more noise. With this, a galaxy's
mean weight is within about a tenth of 1 from a signal-to-noise of 0.8 up, and is half at 0.3."""


class Divisors(NamedTuple):
    """Each (n,).

    Attributes:
        level: the flux density to divide by, in the data's unit; NaN if there is none.
        lift: what to add, before that, to the pixels that gave the continuum.
        continuum, continuum_error: that of the divided spectrum.
        has_photometry: whether the `level` is from photometry.
    """

    level: Array
    lift: Array
    continuum: Array
    continuum_error: Array
    has_photometry: Array


def divisors_of(seen: Observation, uv: PhotometricContinuum) -> Divisors:
    """The continuum from photometry; or else, for a measured c ± σ, d = (c + √(c² + 4 a² σ²)) / 2.

    That is c if it is clear, and a σ if it is zero, where a is `AT_ZERO`. Noise that raises the
    continuum's pixels raises d too, so in the stack they would be too low. By Stein's lemma, a lift
    of σ² d ln(d)/dc makes up for that, whatever the true continuum is. A galaxy's line and
    continuum then have the same weight on average, and the stack keeps their ratio.
    """
    own, has_uv = seen.profiles.continuum, np.isfinite(uv.level)
    root = np.hypot(own.level, 2 * AT_ZERO * own.error)
    level = np.where(own.in_tail | is_subtracted(seen, "auto"), np.nan, (own.level + root) / 2)
    lift = own.error**2 / root
    return Divisors(
        # Errors in a magnitude raise the mean of 1 / level by this factor.
        level=np.where(has_uv, uv.level * np.exp(uv.spread**2 / 2), level),
        lift=np.where(has_uv, 0, lift),
        continuum=np.where(has_uv, 1, (own.level + lift) / level),
        continuum_error=np.where(has_uv, uv.spread, np.hypot(own.error, lift) / level),
        has_photometry=has_uv,
    )
