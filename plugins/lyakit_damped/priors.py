"""What real galaxies lead a fit of a break or a trough to expect."""

import numpy as np
from scipy.special import ndtr

import lyakit
from lyakit import Gaussian, LogUniform, Tabulated

COLUMNS = Gaussian(20.8, 1, 18, 23.5)
"""The column densities that Mason et al. (2026) find in distant galaxies."""
NEBULAR = Gaussian(0.05, 0.12, -0.3, 1)
"""The ionised gas of a young galaxy gives up to about a fifth of its light at 1500 Å. Below zero,
this stands for a continuum that curves the other way. With a bound at zero, every galaxy would seem
to have some, at the expense of its damping wing."""
PARTLY_COVERED = lyakit.Uniform(0.5, 1)
"""With less covered, any column would hide in the noise, and no spectrum would give a limit."""
EMITTERS, MEDIAN_EW, EW_SCATTER = 0.8, 25.0, 0.55
"""This share of galaxies have a lognormal line, with these Å and dex, as at z = 5 to 6."""
NO_LINE = LogUniform(0.01, 10)
"""The equivalent widths of the other galaxies, in Å."""


class _EquivalentWidths(Tabulated):
    has_ends = True


def _equivalent_widths() -> lyakit.Prior:
    nodes = np.geomspace(NO_LINE.low, 1500, 500)
    below = EMITTERS * ndtr(np.log10(nodes / MEDIAN_EW) / EW_SCATTER)
    below += (1 - EMITTERS) * NO_LINE.cdf(nodes)
    return _EquivalentWidths.of(lambda u: np.interp(u, below / below[-1], nodes))


_LOG_WIDTH = Gaussian(np.log10(130), 0.25, np.log10(30), np.log10(600))
OF_A_LINE = {
    "ew_line": (LogUniform(0.1, 1000), _equivalent_widths()),
    "v_line": (Gaussian(250, 200, -1500, 2000), None),
    "sigma_line": (LogUniform(30, 600), Tabulated.of(lambda u: 10 ** _LOG_WIDTH.quantile(u))),
}
"""The flat prior of each, and any other of real galaxies. That on the offset is as 318 published
ones at z = 2 to 9 have it."""
