"""Random numbers from a counter, so that a whole stage's can be drawn in one vectorised loop."""

from math import log, sqrt

import numpy as np

from lyakit._support.arrays import Array
from lyakit.transfer.kernel.lanes import LANES, Lanes, inlined, octave_cell
from lyakit.transfer.octaves import MANTISSA_BITS
from lyakit.transfer.scattering import (
    ANGLES,
    GAUSSIAN_ROW,
    QUANTILE_BITS,
    QUANTILES,
    RAREST_QUANTILE,
)

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _mix(counter: np.uint64) -> np.int64:
    """64 random bits for a counter: SplitMix64 (Steele, Lea & Flood 2014)."""
    z = counter * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))


@inlined
def _fraction(bits: np.int64, count: int) -> float:
    """The lowest `count` bits as a number strictly between 0 and 1."""
    return (float(np.int32(bits & ((1 << count) - 1))) + 0.5) / (1 << count)


@inlined
def uniform(p: Lanes) -> float:
    p.counter += np.uint64(1)
    return _fraction(_mix(p.counter), 31)


@inlined
def minus_log(u: float) -> float:
    """-ln(u) to 1e-7, by the series of artanh, in arithmetic that vectorises."""
    bits = np.float64(u * sqrt(2)).view(np.int64)
    exponent = float(np.int32(bits >> MANTISSA_BITS)) - 1023
    mantissa = np.int64(bits & (2**MANTISSA_BITS - 1) | 1023 << MANTISSA_BITS).view(np.float64)
    t = float((mantissa - sqrt(2)) / (mantissa + sqrt(2)))
    t2 = t * t
    return -exponent * log(2) - 2 * t * (1 + t2 * (1 / 3 + t2 * (1 / 5 + t2 / 7)))


@inlined
def laplace(p: Lanes) -> float:
    """Where a random walk of exponentially distributed length ends."""
    side = 2 * uniform(p) - 1
    return minus_log(abs(side)) * (1 if side > 0 else -1)


@inlined
def _quantile_cell(bits: np.int64) -> int:
    """A cell of a row of atom velocities, from 25 random bits."""
    tail = octave_cell(_fraction(bits, 24) / 2, RAREST_QUANTILE, MANTISSA_BITS - QUANTILE_BITS)
    return int(max(tail, 0) + QUANTILES * ((bits >> 24) & 1))


@inlined
def thermal(p: Lanes, atom_velocity: Array) -> float:
    """A draw from exp(-u²)."""
    p.counter += np.uint64(1)
    cell = _quantile_cell(_mix(p.counter)) + GAUSSIAN_ROW * 2 * QUANTILES
    return float(atom_velocity[np.uint64(cell)])


@inlined
def draw(p: Lanes, n: int) -> None:
    """Every random number of one flight and scattering."""
    counter = p.counter + np.uint64(1)
    for i in range(n):
        first = _mix(counter + np.uint64(i))
        second = _mix(counter + np.uint64(i + LANES))
        p.depth_draw[i] = minus_log(_fraction(first, 31))
        p.collision_draw[i] = _fraction(first >> 32, 31)
        p.along_cell[i] = _quantile_cell(second)
        p.across_cell[i] = _quantile_cell(second >> 25) + GAUSSIAN_ROW * 2 * QUANTILES
        p.angle_cell[i] = (second >> 50) & (ANGLES - 1)
        p.flip[i] = (second >> 62) & 1
    p.counter += np.uint64(2 * LANES)
