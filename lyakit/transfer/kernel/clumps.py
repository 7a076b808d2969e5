"""The way from one clump to the next. Inside a clump, the smooth gas's own stages do the work.

Clumps are so small and many that a photon never meets one twice, so none is stored: a fresh one is
met at a Poisson rate, with a random velocity and impact parameter. While a photon is inside, the
`clump_` fields keep where that clump is and how the photon came to it.
"""

from math import cos, pi, sqrt

import numpy as np

from lyakit.transfer.kernel.collisions import turned_mu
from lyakit.transfer.kernel.flights import advance, next_wall
from lyakit.transfer.kernel.lanes import Lanes, inlined, octave_cell, voigt_cell
from lyakit.transfer.kernel.randomness import minus_log, thermal, uniform
from lyakit.transfer.medium import REACH, Medium


@inlined
def start_among_clumps(p: Lanes, i: int, medium: Medium) -> None:
    """Start a photon as if it were just leaving a still clump at the cavity's edge."""
    p.clump_radius[i], p.clump_mu[i] = medium.swarm.cavity, 1.0
    p.clump_flow[i] = p.clump_along[i] = p.collides_now[i] = 0
    p.radius[i] = p.height[i] = p.climb[i] = 1.0


@inlined
def force_collisions(p: Lanes, n: int) -> None:
    """`meets_clump` has already flown a photon to its first collision."""
    for i in range(n):
        p.depth_draw[i] = 0.0 if p.collides_now[i] else p.depth_draw[i]
        p.collides_now[i] = 0


@inlined
def meets_clump(p: Lanes, i: int, medium: Medium) -> bool:
    """Take a photon from a clump's surface to its next collision, or else out of the galaxy."""
    cavity, shift, cells = medium.swarm
    r, mu, x = _leave_clump(p, i, medium)
    cell = cells[np.uint64(octave_cell(r, cavity, shift))]
    while True:
        # Delta tracking, over legs that are short enough for a tight bound on the clumps' number.
        wall, inward = next_wall(r, mu, cavity)
        leg = min(REACH * r, wall)
        rate = cell.opacity + cell.opacity_slope * r
        bound = min(cell.max_opacity, rate + cell.max_opacity_slope * leg) + 1e-30
        spacing = 1 / bound
        step = minus_log(uniform(p)) * spacing
        while step < leg:
            there, heading = advance(r, mu, step, cavity, False)
            cell = cells[np.uint64(octave_cell(there, cavity, shift))]
            flow = cell.velocity + cell.velocity_slope * there
            is_real = uniform(p) * bound < cell.opacity + cell.opacity_slope * there
            along = medium.clump_speed * thermal(p, medium.scattering.atom_velocity)
            if _collides(p, i, x - flow * heading - along, is_real, medium):
                p.clump_radius[i], p.clump_mu[i] = there, heading
                p.clump_flow[i], p.clump_along[i] = flow, along
                return True
            step += minus_log(uniform(p)) * spacing
        if leg == wall and not inward:
            p.x_observer[i] = x
            return False
        r, mu = advance(r, mu, leg, cavity, leg == wall)
        cell = cells[np.uint64(octave_cell(r, cavity, shift))]


@inlined
def _leave_clump(p: Lanes, i: int, medium: Medium) -> tuple[float, float, float]:
    """The photon's radius, direction and frequency in the galaxy. `climb` is its deflection."""
    cosine = max(min(p.climb[i], 1.0), -1.0)
    sine = sqrt(1 - cosine**2)
    mu = turned_mu(p.clump_mu[i], cosine, sine * cos(pi * uniform(p)))
    across = medium.clump_speed * thermal(p, medium.scattering.atom_velocity)
    x = p.x_observer[i] + p.clump_flow[i] * mu + p.clump_along[i] * cosine + across * sine
    return p.clump_radius[i], mu, x


@inlined
def _collides(p: Lanes, i: int, x: float, is_real: bool, medium: Medium) -> bool:
    """Whether a photon of frequency `x` in a clump's frame collides in it; if so, put it there."""
    voigt = medium.scattering.opacity[np.uint64(voigt_cell(x))]
    opacity = medium.gas.cells[0].opacity * (voigt + medium.dust)
    depth, chord_squared = minus_log(uniform(p)), 4 * uniform(p)
    if not (is_real & (depth * depth < opacity * opacity * chord_squared)):
        return False
    p.height[i] = depth / opacity - sqrt(chord_squared) / 2
    p.radius[i] = max(min(sqrt(1 - chord_squared / 4 + p.height[i] ** 2), 1.0), medium.gas.cavity)
    p.mu[i], p.climb[i] = p.height[i] / p.radius[i], 1.0
    p.x_observer[i], p.collides_now[i] = x, 1
    return True
