"""Flights, by delta tracking (Woodcock et al. 1965).

The opacity is bounded over each flight's whole range of density and frequency, so the velocity
field is not cut into cells.
"""

from math import sqrt

import numpy as np

from lyakit.transfer.kernel.lanes import (
    AT_CAVITY,
    AT_SURFACE,
    NOTHING,
    Lanes,
    inlined,
    local_opacity,
    local_velocity,
    octave_cell,
    voigt_cell,
)
from lyakit.transfer.medium import REACH
from lyakit.transfer.scattering import (
    QUANTILES,
    ROWS_PER_DOPPLER,
    WING,
)


@inlined
def next_wall(r: float, mu: float, cavity: float) -> tuple[float, bool]:
    """How far ahead the gas ends, and whether it does so at the cavity."""
    along = r * mu
    to_cavity = along * along - (r - cavity) * (r + cavity)
    inward = (along < 0) & (to_cavity > 0)
    root = sqrt(to_cavity if inward else along * along + (1 - r) * (1 + r))
    return (-root if inward else root) - along, inward


@inlined
def advance(r: float, mu: float, step: float, cavity: float, enters: bool) -> tuple[float, float]:
    """Radius and direction after a step. One that `enters` the cavity comes out on its far side."""
    along = r * mu
    r = min(sqrt(max(r * r + step * (2 * along + step), 0.0)), 1.0)
    r = cavity if enters else max(r, cavity)
    mu = max(min((along + step) / r, 1.0), -1.0)
    return r, abs(mu) if enters else mu


@inlined
def plan_flights(p: Lanes, n: int, cavity: float, dust: float, is_uniform: bool) -> None:
    """Choose how far each photon may fly, and find the frequency of most opacity on the way."""
    least_reach = 2.0 * is_uniform
    for i in range(n):
        r, x = p.radius[i], abs(p.x_gas[i])
        wall, inward = next_wall(r, p.mu[i], cavity)
        opacity = local_opacity(p, i)
        # Short enough for a tight bound, and long enough that most flights end in a collision.
        free_paths = 5 / (opacity * (p.voigt[i] + dust))
        allowed_drift = max(0.3, 0.35 * (x - 2.5))
        limit = min(REACH * r + least_reach, free_paths, allowed_drift / p.max_drift[i])
        flight = min(limit, wall)
        p.flight[i] = flight
        p.event[i] = (AT_CAVITY if inward else AT_SURFACE) if wall <= limit else NOTHING
        p.opacity_bound[i] = min(p.max_opacity[i], opacity + p.max_opacity_slope[i] * flight)
        p.voigt_cell[i] = voigt_cell(max(x - p.max_drift[i] * flight, 0.0))


@inlined
def fly(p: Lanes, n: int, cavity: float, dust: float, cell_shift: int) -> None:
    for i in range(n):
        bound = p.opacity_bound[i] * (p.voigt[i] + dust) + 1e-30
        free = p.depth_draw[i] / bound
        collides = free < p.flight[i]
        step = min(free, p.flight[i])
        event = NOTHING if collides else p.event[i]
        r, mu = advance(p.radius[i], p.mu[i], step, cavity, event == AT_CAVITY)
        p.radius[i], p.mu[i] = r, mu
        p.flight[i] = step + (2 * r * mu if event == AT_CAVITY else 0.0)
        p.event[i] = NOTHING if event == AT_CAVITY else event
        # The collision is real if the true opacity exceeds this.
        p.collision_draw[i] = p.collision_draw[i] * bound if collides else 1e300
        p.cell[i] = octave_cell(r, cavity, cell_shift)


@inlined
def enter_gas_frame(p: Lanes, n: int) -> None:
    for i in range(n):
        x = p.x_observer[i] - local_velocity(p, i) * p.mu[i]
        p.x_gas[i] = x
        p.voigt_cell[i] = voigt_cell(x)
        p.along_cell[i] += np.int32(min(abs(x), WING) * ROWS_PER_DOPPLER) * 2 * QUANTILES
