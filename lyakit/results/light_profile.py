"""Quantiles of a line's flux, used to calibrate the redshift."""

import numpy as np

from lyakit._support.arrays import Array, interp_rows, running_total
from lyakit._support.constants import LYA
from lyakit.finding.windows import LineWindows, bridged

EDGES = np.linspace(-6, 6, 49)
"""The edges of the bins, in rest Å from the peak."""
SHARES = {"flux": (1, [0.16, 0.5, 0.84]), "core": (2, [0.1, 0.5, 0.9])}
"""The power of the flux that is summed, and its three quantiles."""
NAMES = [f"{kind}_{part}" for kind in SHARES for part in ("offset", "blue_width", "red_width")]


def light_profile_of(lines: LineWindows, peak: Array, z: Array) -> dict[str, Array]:
    """For the flux and for its square, in rest Å: the median's offset from line centre at each `z`,
    (n, k), and its distance from the quantile on either side, (n, 1). `peak` is observed Å."""
    widths, peak = np.diff(lines.edges), peak[:, None]

    def binned(density: Array) -> Array:
        total = running_total(density * widths * lines.inside)
        return np.diff(interp_rows(peak * (1 + EDGES / LYA), lines.edges, total))

    excess = binned(lines.flux - (lines.flux * lines.flank_weights).sum(axis=1, keepdims=True))
    # Only light above the noise counts, or a faint line would seem wide.
    variance = bridged(np.where(lines.good, lines.error, 0), lines.good) ** 2
    noise = np.sqrt(binned(variance * np.minimum(widths, peak * (EDGES[1] - EDGES[0]) / LYA)))
    light = np.maximum((excess - noise) / abs(excess).max(axis=1, keepdims=True), 1e-9)
    found = []
    for power, shares in SHARES.values():
        total = running_total(light**power)
        edges = np.broadcast_to(EDGES, total.shape)
        blue, middle, red = np.hsplit(interp_rows(total[:, -1:] * shares, total, edges), 3)
        found += [peak / (1 + z) - LYA + middle, middle - blue, red - middle]
    return dict(zip(NAMES, found, strict=True))
