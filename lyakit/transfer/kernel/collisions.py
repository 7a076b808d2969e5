"""Scattering off hydrogen and dust, and the fast mode's jumps out of the core."""

from math import cos, pi, sqrt

import numpy as np

from lyakit._support.arrays import Array
from lyakit.transfer.atomic import DUST_ALBEDO, DUST_ASYMMETRY
from lyakit.transfer.jumps import CORE, EXIT_NODES, EXIT_NODES_PER_E_FOLD
from lyakit.transfer.kernel.cones import (
    distance_to_cones,
    follows_direction,
    move_in_latitude,
    turned_climb,
)
from lyakit.transfer.kernel.lanes import (
    HIT_DUST,
    IN_CORE,
    SCATTERED,
    Lanes,
    inlined,
    local_opacity,
    local_velocity,
    locate,
    octave_cell,
    voigt_cell,
)
from lyakit.transfer.kernel.randomness import laplace, minus_log, uniform
from lyakit.transfer.medium import MAX_ROOM, ROOM_BITS, Medium
from lyakit.transfer.octaves import MANTISSA_BITS
from lyakit.transfer.scattering import WING


@inlined
def turned_mu(mu: float, cosine: float, sideways: float) -> float:
    """The cosine to the radial after a deflection by θ, where `sideways` is sin θ cos φ."""
    return mu * cosine + sqrt(max(1 - mu * mu, 0.0)) * sideways


@inlined
def look_up_scattering(p: Lanes, n: int, atom_velocity: Array, angles: Array) -> None:
    for i in range(n):
        p.atom_along[i] = atom_velocity[np.uint64(p.along_cell[i])]
        p.atom_across[i] = atom_velocity[np.uint64(p.across_cell[i])]
        angle = np.uint64(p.angle_cell[i])
        p.cosine[i] = angles[angle, 0]
        p.sine[i] = angles[angle, 1]
        p.sideways[i] = angles[angle, 2]


@inlined
def scatter(p: Lanes, n: int, dust: float) -> None:
    """Scatter off hydrogen, coherently in the atom's frame, and mark the rarer events."""
    for i in range(n):
        x, mu, opacity = p.x_gas[i], p.mu[i], local_opacity(p, i)
        real = p.collision_draw[i] < opacity * (p.voigt[i] + dust)
        off_dust = p.collision_draw[i] < opacity * dust
        off_atom = real & ~off_dust
        # Mean and width of exp(-u²) / (x - u)², to third order in 1 / x.
        inverse = 1 / max(abs(x), WING) if abs(x) >= WING else 0.0
        u = p.atom_along[i] * (1 + 0.5 * inverse**2) + inverse * (1 + 1.5 * inverse**2)
        shift = (u if x > 0 else -u) * (p.cosine[i] - 1) + p.atom_across[i] * p.sine[i]
        turned = turned_mu(mu, p.cosine[i], p.sideways[i])
        x = x + shift if off_atom else x
        mu = turned if off_atom else mu
        p.x_gas[i], p.mu[i] = x, mu
        p.climb[i] = p.climb_if_scattered[i] if off_atom else p.climb[i]
        p.x_observer[i] = x + local_velocity(p, i) * mu if off_atom else p.x_observer[i]
        p.voigt_cell[i] = voigt_cell(x)
        p.fate[i] = SCATTERED if real else p.fate[i]
        in_core = off_atom & (abs(x) < CORE) & (p.max_level[i] >= 0)
        p.event[i] += HIT_DUST * off_dust + IN_CORE * in_core


@inlined
def survives_dust(p: Lanes, i: int, medium: Medium) -> bool:
    """Absorb the photon, or scatter it by the Henyey-Greenstein (1941) phase function."""
    if uniform(p) > DUST_ALBEDO:
        return False
    g = DUST_ASYMMETRY
    cosine = (1 + g * g - ((1 - g * g) / (1 - g + 2 * g * uniform(p))) ** 2) / (2 * g)
    _turn(p, i, cosine, p.x_gas[i], medium)
    return True


@inlined
def survives_core(p: Lanes, i: int, medium: Medium) -> bool:
    """Jump out of the core, as far as the distance to the nearest boundary allows."""
    r, opacity = p.radius[i], local_opacity(p, i)
    wall = min(r - medium.gas.cavity, 1 - r)
    if medium.has_cones:
        wall = min(wall, distance_to_cones(p, i, medium.cone_cosine))
    room = min(1 + opacity * wall, MAX_ROOM)
    by_room = medium.level_by_room[octave_cell(room, 1.0, MANTISSA_BITS - ROOM_BITS)]
    level = min(by_room, p.max_level[i])
    if level < 0:
        return True
    if uniform(p) > medium.jump_survival[level]:
        return False

    node = min(minus_log(uniform(p)) * EXIT_NODES_PER_E_FOLD, EXIT_NODES - 1.001)
    below = int(node)
    exits = medium.jumps.exit_frequency
    x = exits[level, below] + (node - below) * (exits[level, below + 1] - exits[level, below])
    expansion = (p.velocity_slope[i] + 2 * local_velocity(p, i) / r) / 3
    reddening = medium.jumps.tilt[level] * expansion / opacity
    x = x if 2 * uniform(p) - 1 > reddening else -x

    scale = medium.jumps.displacement[level] / opacity / sqrt(6)
    p.radius[i] = min(max(r + scale * laplace(p) + 2 * scale**2 / r, medium.gas.cavity), 1.0)
    if follows_direction(medium):
        move_in_latitude(p, i, r, scale / r * laplace(p), medium.cone_cosine)
    locate(p, i, medium)
    _turn(p, i, 2 * uniform(p) - 1, x, medium)
    return True


@inlined
def _turn(p: Lanes, i: int, cosine: float, x_gas: float, medium: Medium) -> None:
    """Deflect the photon by an angle of this cosine, towards a random azimuth."""
    sine = sqrt(max(1 - cosine**2, 0.0))
    sideways = sine * cos(pi * uniform(p))
    if follows_direction(medium):
        p.climb[i] = turned_climb(p, i, cosine, sine, sideways, uniform(p) > 0.5)
    p.mu[i] = turned_mu(p.mu[i], cosine, sideways)
    p.x_gas[i] = x_gas
    p.x_observer[i] = x_gas + local_velocity(p, i) * p.mu[i]
    p.voigt_cell[i] = voigt_cell(x_gas)
