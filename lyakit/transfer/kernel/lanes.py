"""The photons in flight, as one array for each of their properties."""

from typing import Any, cast

import numba
import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.compiling import OPTIONS, Function
from lyakit.transfer.medium import Medium
from lyakit.transfer.octaves import MANTISSA_BITS
from lyakit.transfer.scattering import VOIGT_BITS, VOIGT_END, VOIGT_SHIFT

LANES = 72
"""Not a power of two, which would map every field of a photon to one cache set."""

ABSORBED, DIRECT, SCATTERED = 0, 1, 2
"""A photon's fate."""
NOTHING, AT_CAVITY, AT_SURFACE, AT_CONE, HIT_DUST, IN_CORE = range(6)
"""What ended a flight."""

_REALS = """
    radius mu x_observer x_gas voigt height climb climb_if_scattered
    opacity opacity_slope velocity velocity_slope max_opacity max_opacity_slope max_drift
    flight opacity_bound depth_draw collision_draw atom_along atom_across cosine sine sideways
    clump_radius clump_mu clump_flow clump_along
"""
_INTEGERS = """
    photon fate event in_cone max_level cell voigt_cell along_cell across_cell angle_cell flip
    collides_now
"""
LANE_STATE = np.dtype(
    [(name, "f8", (LANES,)) for name in _REALS.split()]
    + [(name, "i8", (LANES,)) for name in _INTEGERS.split()]
    + [("counter", "u8")]
)

Lanes = Any
"""A record of LANE_STATE."""


def inlined(function: Function) -> Function:
    # With no reference counting, handing tables from stage to stage is free.
    options: dict[str, Any] = OPTIONS | {"forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(**options)(function))


@inlined
def octave_cell(value: float, first: float, shift: int) -> int:
    leading = np.float64(value).view(np.int64) >> shift
    return int(leading - (np.float64(first).view(np.int64) >> shift))


@inlined
def voigt_cell(x: float) -> int:
    shifted = min(abs(x) + VOIGT_SHIFT, VOIGT_END)
    return octave_cell(shifted, VOIGT_SHIFT, MANTISSA_BITS - VOIGT_BITS)


@inlined
def local_velocity(p: Lanes, i: int) -> float:
    return float(p.velocity[i] + p.velocity_slope[i] * p.radius[i])


@inlined
def local_opacity(p: Lanes, i: int) -> float:
    return float(max(p.opacity[i] + p.opacity_slope[i] * p.radius[i], 1e-30))


@inlined
def look_up_voigt(p: Lanes, n: int, table: Array) -> None:
    for i in range(n):
        p.voigt[i] = table[np.uint64(p.voigt_cell[i])]


@inlined
def look_up_gas(p: Lanes, i: int, cells: Array) -> None:
    cell = cells[np.uint64(p.cell[i])]
    p.opacity[i] = cell.opacity
    p.opacity_slope[i] = cell.opacity_slope
    p.velocity[i] = cell.velocity
    p.velocity_slope[i] = cell.velocity_slope
    p.max_opacity[i] = cell.max_opacity
    p.max_opacity_slope[i] = cell.max_opacity_slope
    p.max_drift[i] = cell.max_drift
    p.max_level[i] = cell.max_level


@inlined
def locate(p: Lanes, i: int, medium: Medium) -> None:
    """Fetch the gas at the photon's position."""
    p.cell[i] = octave_cell(p.radius[i], medium.gas.cavity, medium.gas.cell_shift)
    if medium.has_cones:
        p.cell[i] += p.in_cone[i] * (medium.gas.cells.size // 2)
    look_up_gas(p, i, medium.gas.cells)
