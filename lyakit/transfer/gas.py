"""Gas and dust around a central point source: smooth, in clumps, or with two cones cut into it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError

Number: TypeAlias = float | Array
RadialLaw: TypeAlias = Number | Callable[[Array], Number]

SMALLEST_CAVITY = 1e-4
"""A filled sphere keeps a cavity of this radius, where no law is evaluated."""

LIMITS = {
    "log_nh": (0.0, 23.0),
    "tau_a": (0.0, 1e3),
    "inner_radius": (0.0, 0.9999),
    "temperature": (10.0, 1e7),
}
CLUMP_LIMITS = {"f_cov": (0.01, 1e4), "sigma": (0.0, 2e3)}
MAX_VELOCITY = 1e4


View: TypeAlias = Literal["cone", "side"]


@dataclass(frozen=True)
class Cones:
    """Two opposite cones of other gas, with the rest's radii, temperature and dust-to-gas ratio.

    Attributes:
        half_angle: degrees from the axis.
        log_nh, velocity, density: as for `Gas`.
        view: whether the observer looks from a direction within the cones or outside them. Light
            is averaged over those directions, and scaled as if it were the same in all.
    """

    half_angle: float
    log_nh: Number
    velocity: RadialLaw = 0.0
    density: RadialLaw = 1.0
    view: View = "cone"

    def __post_init__(self) -> None:
        if self.view not in ("cone", "side"):
            raise LyakitError(f"The view is cone or side, not {self.view!r}.")
        if not (0 <= self.half_angle <= 90 and self.sky_share > 0):
            raise LyakitError(
                f"The cones' half_angle must lie from 0 to 90 degrees, and leave the {self.view} "
                f"view some sky: {self.half_angle:g}."
            )

    @property
    def cosine(self) -> float:
        return round(float(np.cos(np.radians(self.half_angle))), 15)

    @property
    def sky_share(self) -> float:
        return 1 - self.cosine if self.view == "cone" else self.cosine


@dataclass(frozen=True)
class Clumps:
    """All the gas and dust lie in equal, uniform spheres, far smaller than the galaxy, in a vacuum.

    The gas's `density` law is then the clumps' number density, and its `velocity` their mean flow.

    Attributes:
        f_cov: how many clumps a radial ray crosses, on average.
        sigma: the dispersion of their random velocities along each axis, km/s.
    """

    f_cov: Number
    sigma: Number = 0.0

    def __post_init__(self) -> None:
        _check_limits(self, CLUMP_LIMITS, "The clumps'")

    @property
    def share_of_column(self) -> Array:
        """One clump's column from centre to surface, over the mean radial column of them all.

        The mean chord of a sphere is 4/3 of its radius.
        """
        return np.asarray(0.75 / self.f_cov)


@dataclass(frozen=True)
class Gas:
    """Isothermal hydrogen between `inner_radius` and radius 1, with dust that follows it.

    A law is a constant or a function of radius. Emulators describe a batch of n models at once,
    with numbers of shape (n, 1), so write laws in NumPy arithmetic that broadcasts.

    Attributes:
        log_nh: log10 of the radial column of neutral hydrogen, cm⁻².
        velocity: radial velocity in km/s; negative is inflow.
        tau_a: radial absorption depth of the dust.
        density: relative density; its scale is set by `log_nh`.
        inner_radius: radius of the empty cavity, as a fraction of the outer radius.
        temperature: K.
        cones: other gas, in place of this within two cones.
        clumps: breaks the gas up. `log_nh` and `tau_a` are then means over all radial rays.
    """

    log_nh: Number
    velocity: RadialLaw = 0.0
    tau_a: Number = 0.0
    density: RadialLaw = 1.0
    inner_radius: Number = 0.0
    temperature: Number = 1e4
    cones: Cones | None = None
    clumps: Clumps | None = None

    def __post_init__(self) -> None:
        _check_limits(self, LIMITS, "The gas's")
        if self.cones and self.clumps:
            raise LyakitError("A gas has cones or clumps, but not both.")

    @property
    def cavity(self) -> Array:
        """The radius at which the gas starts."""
        return np.asarray(np.maximum(self.inner_radius, SMALLEST_CAVITY))

    @property
    def sky_in_view(self) -> float:
        """The share of all directions that the observer's view is averaged over."""
        return self.cones.sky_share if self.cones else 1.0

    def along(self, view: View | None = None) -> "Gas":
        """The spherical gas that a radial ray of this view crosses; by default, the observer's."""
        cones = self.cones
        if cones is None:
            return self
        if (view or cones.view) == "side":
            return replace(self, cones=None)
        tau_a = self.tau_a * 10.0 ** (cones.log_nh - self.log_nh)
        return Gas(
            cones.log_nh, cones.velocity, tau_a, cones.density, self.inner_radius, self.temperature
        )

    def laws_at(self, radius: Array) -> tuple[Array, Array]:
        """Relative density and velocity (km/s) at each radius."""
        density, velocity, _ = np.broadcast_arrays(
            _evaluate(self.density, radius), _evaluate(self.velocity, radius), radius
        )
        if not (np.isfinite(density).all() and density.min() >= 0 and density.any(axis=-1).all()):
            raise LyakitError("The density law must be finite, never negative, and not all zero.")
        if not (abs(velocity) <= MAX_VELOCITY).all():
            raise LyakitError(f"The velocity law must be finite and within ±{MAX_VELOCITY:g} km/s.")
        return density, velocity


def _check_limits(part: object, limits: dict[str, tuple[float, float]], whose: str) -> None:
    for name, (low, high) in limits.items():
        if callable(getattr(part, name)):
            raise LyakitError(f"{whose} {name} is one number, not a function of radius.")
        value = np.asarray(getattr(part, name))
        if not ((value >= low) & (value <= high)).all():
            raise LyakitError(f"{whose} {name} must lie from {low:g} to {high:g}: {value}.")


def _evaluate(law: RadialLaw, radius: Array) -> Array:
    return np.asarray(law(radius) if callable(law) else law, float)
