"""Galaxies divided by their continua, so that their stack has their mean equivalent width.

Leaving out those with no detected continuum would lose the faint galaxies, whose lines are the
strongest. Dividing by a noisy continuum would let those near zero swamp the stack.
"""

from collections.abc import Sequence

import numpy as np

from lyakit._support.arrays import Array
from lyakit.measuring.shared_rows import DETECTED
from lyakit.stacking.members import Continuum, RestFrame

AT_ZERO = 0.6
"""The least divisor of a continuum that is measured to be zero, in its errors. Less would give the
faintest galaxies more nearly their full weight, and the stack more noise."""
RARE, OF_RARE = 0.05, 0.25
"""That divisor is at least a quarter of the signal-to-noise that only a twentieth of the sample
lies below, so that one empty spectrum cannot swamp a sample of bright ones."""
NO_CONTINUUM = "No continuum is detected, even in all the spectra that have no m_uv together."


def over_continua(members: Sequence[RestFrame | str]) -> list[RestFrame | str]:
    """The members of one stack, whose mean continuum is then 1; or why each is left out."""
    divided, measured = list(members), {}
    for at, member in enumerate(members):
        if isinstance(member, RestFrame) and member.continuum.from_photometry:
            # Errors in a magnitude raise the mean of 1 / level by this factor.
            excess = np.exp((member.continuum.error / member.continuum.level) ** 2 / 2)
            divided[at] = _divided(member, member.continuum.level * excess, 0)
        elif isinstance(member, RestFrame):
            divided[at], measured[at] = NO_CONTINUUM, member
    if measured and (found := _divisors([member.continuum for member in measured.values()])):
        for (at, member), divisor, lift in zip(measured.items(), *found, strict=True):
            divided[at] = _divided(member, float(divisor), lift)
    return divided


def _divisors(continua: Sequence[Continuum]) -> tuple[Array, Array] | None:
    """What to divide each spectrum by, and what to add first to the pixels that gave its continuum.

    A measured c ± σ gives d = (c + √(c² + 4 a² σ²)) / 2, which is c if that is clear, and a σ if it
    is zero. Noise that raises those pixels raises d too, so in the stack they would be too low. By
    Stein's lemma, a lift of σ² d(ln d)/dc makes up for that, whatever the true continuum is. A
    galaxy's line and continuum then have the same weight on average, so the stack keeps their
    ratio. There are no divisors if even the stack would show no continuum.
    """
    level, error = np.array([(continuum.level, continuum.error) for continuum in continua]).T
    at_zero = max(AT_ZERO, OF_RARE * np.quantile(level / error, RARE))
    root = np.hypot(level, 2 * at_zero * error)
    divisor, lift = (level + root) / 2, error**2 / root
    total = np.sum((level + lift) / divisor)
    if total < DETECTED * np.linalg.norm(np.hypot(error, lift) / divisor):
        return None
    return divisor * total / len(continua), lift


def _divided(member: RestFrame, divisor: float, lift: float) -> RestFrame:
    exposures = [
        pixels._replace(flux=(pixels.flux + lift * used) / divisor, error=pixels.error / divisor)
        for pixels, used in zip(member.exposures, member.continuum.used, strict=True)
    ]
    return member._replace(exposures=exposures, scale=divisor)
