"""The compiled photon loop.

Spherical symmetry leaves three numbers per photon: radius, direction cosine and frequency.

LANES photons are in flight at once, and each stage is a short loop over them. Arithmetic stages
have no branches and no table reads, so that the compiler vectorises them; look-ups and rare events
have loops of their own.
"""

import zlib
from collections.abc import Callable
from pathlib import Path

from lyakit._support.arrays import Array
from lyakit._support.compiling import compiled
from lyakit.transfer.kernel.clumps import force_collisions, meets_clump, start_among_clumps
from lyakit.transfer.kernel.collisions import (
    look_up_scattering,
    scatter,
    survives_core,
    survives_dust,
)
from lyakit.transfer.kernel.cones import (
    follow_cones,
    follows_direction,
    prepare_turns,
    stop_at_cones,
)
from lyakit.transfer.kernel.flights import enter_gas_frame, fly, plan_flights
from lyakit.transfer.kernel.lanes import (
    ABSORBED,
    AT_SURFACE,
    DIRECT,
    HIT_DUST,
    IN_CORE,
    LANES,
    NOTHING,
    Lanes,
    inlined,
    local_velocity,
    locate,
    look_up_gas,
    look_up_voigt,
    voigt_cell,
)
from lyakit.transfer.kernel.randomness import draw, uniform
from lyakit.transfer.medium import Medium

Kernel = Callable[[Array, Array, Array, Medium, Array], int]


@inlined
def _settle(p: Lanes, i: int, medium: Medium) -> None:
    locate(p, i, medium)
    p.x_gas[i] = p.x_observer[i] - local_velocity(p, i) * p.mu[i]
    p.voigt_cell[i] = voigt_cell(p.x_gas[i])


@inlined
def _launch(p: Lanes, i: int, photon: int, x: float, medium: Medium) -> None:
    p.photon[i], p.fate[i] = photon, DIRECT
    p.radius[i], p.mu[i], p.x_observer[i] = medium.gas.cavity, 1.0, x
    if medium.has_clumps:
        start_among_clumps(p, i, medium)
    if medium.has_cones:
        p.climb[i] = uniform(p)
        p.height[i], p.in_cone[i] = medium.gas.cavity * p.climb[i], p.climb[i] > medium.cone_cosine
    _settle(p, i, medium)


@inlined
def _take_over(p: Lanes, i: int, last: int, medium: Medium) -> None:
    """Move the last lane's photon into lane i, which has fallen empty."""
    p.photon[i], p.fate[i], p.in_cone[i] = p.photon[last], p.fate[last], p.in_cone[last]
    p.radius[i], p.mu[i], p.x_observer[i] = p.radius[last], p.mu[last], p.x_observer[last]
    p.height[i], p.climb[i] = p.height[last], p.climb[last]
    p.clump_radius[i], p.clump_mu[i] = p.clump_radius[last], p.clump_mu[last]
    p.clump_flow[i], p.clump_along[i] = p.clump_flow[last], p.clump_along[last]
    p.collides_now[i] = p.collides_now[last]
    _settle(p, i, medium)


@inlined
def _fly_and_scatter(p: Lanes, n: int, medium: Medium) -> None:
    tables = medium.scattering
    draw(p, n)
    if medium.has_clumps:
        force_collisions(p, n)
    look_up_voigt(p, n, tables.opacity)
    plan_flights(p, n, medium.gas.cavity, medium.dust, medium.has_clumps)
    if medium.has_cones:
        stop_at_cones(p, n, medium.cone_cosine)
    look_up_voigt(p, n, tables.opacity)
    fly(p, n, medium.gas.cavity, medium.dust, medium.gas.cell_shift)
    if follows_direction(medium):
        follow_cones(p, n, medium)
    for i in range(n):
        look_up_gas(p, i, medium.gas.cells)
    enter_gas_frame(p, n)
    look_up_voigt(p, n, tables.opacity)
    look_up_scattering(p, n, tables.atom_velocity, tables.angles)
    if follows_direction(medium):
        prepare_turns(p, n)
    scatter(p, n, medium.dust)


@inlined
def _propagate(x: Array, fate: Array, climb: Array, medium: Medium, p: Lanes) -> int:
    n = launched = min(LANES, x.size)
    for i in range(n):
        _launch(p, i, i, x[i], medium)

    flights = 0
    while n > 0:
        n = min(n, LANES)  # Tells the compiler that fields cannot overlap.
        flights += n
        _fly_and_scatter(p, n, medium)
        for i in range(n - 1, -1, -1):
            event = p.event[i]
            if event == NOTHING:
                continue
            if event == IN_CORE and survives_core(p, i, medium):
                continue
            if event == HIT_DUST and survives_dust(p, i, medium):
                continue
            if event == AT_SURFACE and medium.has_clumps and meets_clump(p, i, medium):
                _settle(p, i, medium)
                continue
            photon = p.photon[i]
            x[photon], climb[photon] = p.x_observer[i], p.climb[i]
            fate[photon] = p.fate[i] if event == AT_SURFACE else ABSORBED
            if launched < x.size:
                _launch(p, i, launched, x[launched], medium)
                launched += 1
            else:
                n -= 1
                _take_over(p, i, n, medium)
    return flights


def _compile() -> Kernel:
    # numba's cache watches this file alone, but it does notice a change in a closure's variables.
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in sources))

    def propagate(x: Array, fate: Array, climb: Array, medium: Medium, state: Array) -> int:
        """Follow photons from the centre until they escape or are absorbed.

        Args:
            x: frequencies at the source, overwritten with those at escape.
            fate: filled with ABSORBED, DIRECT or SCATTERED.
            climb: filled, if there are cones, with the cosine of each escape to their axis.
            medium: the gas.
            state: one record of LANE_STATE, whose `counter` seeds the run.

        Returns:
            The number of flights: a measure of the work that is the same on every run.
        """
        return _propagate(x, fate, climb, medium, state[0]) + 0 * checksum

    return compiled(propagate)


propagate = _compile()
