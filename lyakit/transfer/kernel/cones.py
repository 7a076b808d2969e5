"""Two opposite cones of other gas, about an axis through the source.

They take two more numbers per photon: its `height` along the axis, and its `climb`, the cosine of
its direction to the axis. Mirror symmetry makes the remaining sign random. Within a clump, the same
two numbers follow the photon's deflection.
"""

from math import sqrt

from lyakit.transfer.kernel.lanes import AT_CONE, NOTHING, Lanes, inlined
from lyakit.transfer.medium import Medium

ON_SURFACE = 1e-9


@inlined
def follows_direction(medium: Medium) -> bool:
    return medium.has_cones or medium.has_clumps


@inlined
def stop_at_cones(p: Lanes, n: int, cone_cosine: float) -> None:
    """Shorten the flights that would cross the cones' surface."""
    k = cone_cosine**2
    for i in range(n):
        # A distance s ahead is inside where a s² + 2 b s + c > 0.
        a = p.climb[i] ** 2 - k
        b = p.height[i] * p.climb[i] - k * p.radius[i] * p.mu[i]
        c = p.height[i] ** 2 - k * p.radius[i] ** 2
        discriminant = b * b - a * c
        # Take the root that leads out of the present region, in a form that does not cancel.
        root = sqrt(max(discriminant, 0.0)) * (-1.0 if p.in_cone[i] else 1.0)
        top, bottom = (-c, b + root) if b * root > 0 else (root - b, a)
        distance = top / (bottom if abs(bottom) > 1e-200 else 1e-200)
        crosses = (
            (discriminant > 1e-12 * b * b) & (distance > -ON_SURFACE) & (distance < p.flight[i])
        )
        p.flight[i] = max(distance, ON_SURFACE / 100) if crosses else p.flight[i]
        p.event[i] = AT_CONE if crosses else p.event[i]


@inlined
def follow_cones(p: Lanes, n: int, medium: Medium) -> None:
    """After a flight, update each photon's height and region."""
    cone_cells = medium.gas.cells.size // 2
    for i in range(n):
        p.height[i] += p.flight[i] * p.climb[i]
        margin = abs(p.height[i]) - medium.cone_cosine * p.radius[i]
        crossed = p.event[i] == AT_CONE
        # On the surface rounding cannot tell the side, but the crossings can.
        inside = p.in_cone[i] ^ crossed if abs(margin) < ON_SURFACE else margin > 0
        p.in_cone[i] = inside
        p.event[i] = NOTHING if crossed else p.event[i]
        p.cell[i] += inside * cone_cells


@inlined
def turned_climb(
    p: Lanes, i: int, cosine: float, sine: float, sideways: float, flip: bool
) -> float:
    """The climb after a deflection, of which `sideways` is the part towards the radial."""
    climb, mu = p.climb[i], p.mu[i]
    level = sqrt(max(1 - climb**2, 0.0))
    towards = (p.height[i] / p.radius[i] - mu * climb) / sqrt(max(1 - mu**2, 1e-12))
    towards = max(min(towards, level), -level)
    across = sqrt(max((level**2 - towards**2) * (sine**2 - sideways**2), 0.0))
    return float(climb * cosine + towards * sideways + (-across if flip else across))


@inlined
def prepare_turns(p: Lanes, n: int) -> None:
    for i in range(n):
        flip = p.flip[i] == 1
        p.climb_if_scattered[i] = turned_climb(p, i, p.cosine[i], p.sine[i], p.sideways[i], flip)


@inlined
def distance_to_cones(p: Lanes, i: int, cone_cosine: float) -> float:
    from_axis = sqrt(max(p.radius[i] ** 2 - p.height[i] ** 2, 0.0))
    return float(abs(from_axis * cone_cosine - abs(p.height[i]) * sqrt(1 - cone_cosine**2)))


@inlined
def move_in_latitude(p: Lanes, i: int, old_radius: float, angle: float, cone_cosine: float) -> None:
    """Finish a jump's displacement. It leaves the photon radial, to be turned at random."""
    polar = p.height[i] / old_radius
    polar = polar * (1 - angle**2 / 2) + angle * sqrt(max(1 - polar**2, 0.0))
    p.mu[i], p.climb[i] = 1.0, max(min(polar, 1.0), -1.0)
    p.height[i] = p.radius[i] * p.climb[i]
    p.in_cone[i] = abs(polar) > cone_cosine
