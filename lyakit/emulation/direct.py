"""Light that leaves without scattering: the source times exp(-tau), which needs no transfer."""

from collections.abc import Callable
from functools import cache, lru_cache
from math import exp

import numpy as np
from numpy import fft
from scipy.special import dawsn

from lyakit._support.arrays import Array, bin_edges, running_total
from lyakit._support.constants import KMS_PER_ANGSTROM
from lyakit.transfer import atomic
from lyakit.transfer.gas import Clumps, Gas, Number

DARKEST = 30.0
"""Exponents are held to this, because denormal numbers are slow."""
CORE_BINS, CORE_SAMPLES = 20, 4
"""A fast flow moves the core's sharp edges into wide bins, so those are sampled more finely."""
LAYERS = 192
"""A radial velocity law is summed over so many layers."""
TABLE_REACH, TABLE_STEP = 100.0, 4e-4
"""The reach and the step of the table of the line's shape, in rest Å."""
WING_REACH, WING_STEP = 64.0, 1 / 128
"""The reach and the step of the table of its wing, in Doppler units."""
TEMPERATURE_STEP = 0.14
"""The step in ln T between the responses that serve a batch of many temperatures."""
CLUMP_STEP = 2.0
"""The step in km/s of the grid on which clumps' velocities are summed."""


class DirectLight:
    """Sources and radial transmission, averaged over the bins centred on `offsets` (rest Å).

    If each of those stands for several of a geometry's bins, `merged` says how many.
    """

    def __init__(self, offsets: Array, merged: int = 1) -> None:
        self.edges = bin_edges(offsets)
        self.offsets = offsets.astype(np.float32)
        self.widths = np.diff(self.edges).astype(np.float32)
        across = (np.arange(CORE_SAMPLES * merged)[:, None] + 0.5) / (CORE_SAMPLES * merged)
        self._samples = (self.edges[:-1] + self.widths * across).astype(np.float32)
        self._response = lru_cache(maxsize=64)(self._make_response)
        self._centres, self._merged = offsets, merged

    def __reduce__(self) -> tuple[type["DirectLight"], tuple[Array, int]]:
        return DirectLight, (self._centres, self._merged)  # Its cache cannot be pickled.

    def gaussian(self, sigma_in: Array) -> Array:
        """The share of a Gaussian line in each bin, (n, bins), for dispersions in km/s."""
        factor = -0.5 / np.maximum(sigma_in / KMS_PER_ANGSTROM, 1e-4) ** 2
        shares: Array = factor.astype(np.float32)[:, None] * self.offsets**2
        np.exp(np.maximum(shares, -2 * DARKEST, out=shares), out=shares)
        shares *= self.widths
        shares *= 1 / shares.sum(axis=1, keepdims=True)
        return shares

    def transmission(self, gas: Gas, n: int) -> Array:
        """The chance of crossing spherical gas untouched, (n, bins), for a batch of n models.

        Clumps take a millisecond for each, so they come one at a time, and a network learns them.
        """
        if gas.clumps:
            return self._through_clumps(gas, gas.clumps)[None]
        depth = atomic.central_depth(gas.log_nh, gas.temperature).astype(np.float32)
        dust = np.asarray(gas.tau_a, np.float32) / (1 - atomic.DUST_ALBEDO)

        def through(line_shape: Array) -> Array:
            line_shape *= -depth
            line_shape -= dust
            return np.exp(np.maximum(line_shape, -DARKEST, out=line_shape), out=line_shape)

        if callable(gas.velocity):
            return through(self._layered_line_shape(gas, n))
        velocity = np.full((n, 1), gas.velocity, np.float32)
        line_shape = _line_shape_at_one_speed(velocity / KMS_PER_ANGSTROM, gas.temperature)
        count = min(CORE_BINS // self._merged, self.offsets.size)
        first = np.searchsorted(self.offsets, -velocity / KMS_PER_ANGSTROM) - count // 2
        core = np.minimum(np.maximum(first, 0), self.offsets.size - count) + np.arange(count)
        transmitted = through(line_shape(self.offsets))
        refined = through(line_shape(self._samples.take(core, axis=1))).sum(axis=0)
        transmitted[np.arange(n)[:, None], core] = refined / len(self._samples)
        return transmitted

    def _through_clumps(self, gas: Gas, clumps: Clumps) -> Array:
        """exp(-f_cov p), where p is the chance that a clump on the ray stops the photon."""
        column, speed = (x[0] for x in _layers(gas, 1))
        reach = abs(self.edges).max() * KMS_PER_ANGSTROM + abs(speed).max() + 6 * clumps.sigma
        size = 1024 * (int(2 * reach / CLUMP_STEP / 1024) + 1)
        velocity = (np.arange(size) - size // 2) * CLUMP_STEP
        x = velocity / atomic.thermal_velocity(gas.temperature)
        hydrogen = _voigt(atomic.damping(gas.temperature), x).astype(float)
        hydrogen *= atomic.central_depth(gas.log_nh, gas.temperature)
        across = 2 * clumps.share_of_column * (hydrogen + gas.tau_a / (1 - atomic.DUST_ALBEDO))
        # The mean of 1 - exp(-depth) over a sphere's face, for this depth `across` its middle.
        thick = np.maximum(across, 1e-3)
        stopped = (1 + 2 * (np.expm1(-thick) + thick * np.exp(-thick)) / thick**2) * across / thick
        shares = _shared_out((size // 2 - speed / CLUMP_STEP)[None], column[None], size)[0]
        blur = np.exp(-2 * (np.pi * clumps.sigma * fft.rfftfreq(size, CLUMP_STEP)) ** 2)
        stopped = fft.irfft(fft.rfft(stopped) * fft.rfft(fft.ifftshift(shares)) * blur, size)
        through = np.exp(-np.clip(clumps.f_cov * stopped, 0, DARKEST))
        ends = (velocity + CLUMP_STEP / 2) / KMS_PER_ANGSTROM
        total = np.interp(self.edges, ends, np.cumsum(through) * CLUMP_STEP / KMS_PER_ANGSTROM)
        return np.asarray(np.clip(np.diff(total) / np.diff(self.edges), 0, 1), np.float32)

    def _layered_line_shape(self, gas: Gas, n: int) -> Array:
        """Column-averaged H(a, x), (n, bins), from how much gas resonates in each bin."""
        column, speed = _layers(gas, n)
        bins = self.offsets.size
        numbers = np.linspace(0, bins - 1.0001, bins)
        position = np.interp(-speed / KMS_PER_ANGSTROM, self.offsets, numbers)
        shares = _shared_out(position, column, bins).astype(np.float32)
        if np.size(gas.temperature) == 1:
            return np.asarray(shares @ self._response(np.asarray(gas.temperature).item()))
        # The log of a cross-section is linear in 1 / T in the core, and constant in the wings.
        temperature = np.ravel(gas.temperature)
        below = np.floor(np.log(temperature) / TEMPERATURE_STEP)
        warmth = (1 - np.exp(below * TEMPERATURE_STEP) / temperature) / -np.expm1(-TEMPERATURE_STEP)
        logarithm = np.zeros((n, bins), np.float32)
        for step in np.union1d(below, below + 1).tolist():
            rows, node = np.flatnonzero(abs(below + 0.5 - step) < 1), exp(step * TEMPERATURE_STEP)
            weight = np.where(below[rows] == step, 1 - warmth[rows], warmth[rows])
            line_shape = shares[rows] @ self._response(node)
            line_shape *= np.sqrt(temperature[rows, None] / node, dtype=np.float32)
            logarithm[rows] += weight.astype(np.float32)[:, None] * np.log(line_shape + 1e-30)
        return np.asarray(np.exp(logarithm))

    def _make_response(self, temperature: float) -> Array:
        """H(a, x) at each bin's centre (columns), for gas spread evenly over each bin (rows)."""
        table = _voigt_table(temperature).astype(float)
        reach = np.arange(table.size + 1) * TABLE_STEP
        distance = self.edges[:, None] - self.offsets
        # Summed inwards from the wings, which the core would otherwise swamp.
        beyond = np.interp(abs(distance), reach, running_total(table[::-1])[::-1] * TABLE_STEP)
        within_bin = np.diff(np.sign(distance), axis=0) * table.sum() * TABLE_STEP
        response = (within_bin - np.diff(np.sign(distance) * beyond, axis=0)) / self.widths[:, None]
        return np.asarray(response, np.float32)


def _layers(gas: Gas, n: int) -> tuple[Array, Array]:
    """Each layer's share of the column, and its velocity in km/s: both (n, LAYERS)."""
    # Layers crowd towards the cavity, where winds are densest and accelerate most.
    radius = gas.cavity ** (1 - np.linspace(0, 1, LAYERS + 1) ** 2)
    density, velocity = (np.broadcast_to(law, (n, LAYERS + 1)) for law in gas.laws_at(radius))
    column = (density[:, 1:] + density[:, :-1]) * np.diff(radius)
    return column / column.sum(axis=1, keepdims=True), (velocity[:, 1:] + velocity[:, :-1]) / 2


def _shared_out(position: Array, amount: Array, bins: int) -> Array:
    """Split each of a row's amounts between the bins on either side of its position, to give (n,
    bins)."""
    n = len(position)
    index, above = position.astype(np.intp) + bins * np.arange(n)[:, None], position % 1
    shares = np.bincount(index.ravel(), (amount * (1 - above)).ravel(), n * bins)
    shares += np.bincount(index.ravel() + 1, (amount * above).ravel(), n * bins)
    return shares.reshape(n, bins)


def _line_shape_at_one_speed(shift: Array, temperature: Number) -> Callable[[Array], Array]:
    """H(a, x), (n, m), at offsets that broadcast to it, for gas that resonates at -`shift`."""
    if np.ndim(temperature):
        a, width = atomic.damping(temperature), atomic.doppler_width(temperature)
        return lambda offsets: _voigt(a, (offsets + shift) / width.astype(np.float32))
    table = _voigt_table(float(temperature))

    def line_shape(offsets: Array) -> Array:
        position = offsets / TABLE_STEP + shift / TABLE_STEP
        return np.asarray(table.take(np.abs(position, out=position).astype(np.intp), mode="clip"))

    return line_shape


@lru_cache(maxsize=4)
def _voigt_table(temperature: float) -> Array:
    x = np.arange(TABLE_STEP / 2, TABLE_REACH, TABLE_STEP) / atomic.doppler_width(temperature)
    return _voigt(atomic.damping(temperature), x)


def _voigt(a: Array, x: Array) -> Array:
    """H(a, x) to first order in a (Harris 1948), which lets one table serve every temperature."""
    x = np.abs(x, dtype=np.float32)
    wing: Array = _wing_table().take((x * (1 / WING_STEP)).astype(np.intp), mode="clip")
    wing *= a.astype(np.float32)
    x *= x
    wing /= x + 1
    wing += np.exp(np.maximum(-x, -2 * DARKEST, out=x), out=x)
    return wing


@cache
def _wing_table() -> Array:
    """(1 + x²) dH/da, which is constant far from the core."""
    x = np.arange(WING_STEP / 2, WING_REACH, WING_STEP)
    return np.asarray((1 + x**2) * 2 / np.sqrt(np.pi) * (2 * x * dawsn(x) - 1), np.float32)
