"""Small networks that give the scattered light of the line and of the continuum."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from math import log
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit._support.arrays import Array, Values, bin_edges
from lyakit.emulation.axes import Axis, network_inputs
from lyakit.emulation.direct import DARKEST
from lyakit.networks.perceptron import Perceptron


@dataclass(frozen=True)
class Emulator:
    """Scattered light in the bins at `offsets`, per photon that interacts at least once.

    Each network's outputs, times `basis`, are the logarithm of a flux density. The line's is
    normalised, and one more output gives log(p), where exp(-tau_a p) of its photons survive the
    dust: so without dust, all do. Gas with cones is `beamed`: there the light is per injected
    photon, and that output is the log of the line's total.

    Attributes:
        axes: the gas parameters, then `sigma_in`, which the continuum does not depend on.
        basis: (coefficients, bins) smooth bumps.
        signature: of the geometry, as it was when this was built.
        depth: for clumps, whose direct light is slow to compute: the log of its optical depth.
    """

    geometry: str
    axes: tuple[Axis, ...]
    offsets: Array
    basis: Array
    line: Perceptron
    continuum: Perceptron
    beamed: bool
    signature: list[float]
    provenance: dict[str, Any] = field(default_factory=dict)
    depth: Perceptron | None = None

    def scattered_line(self, values: Values, tau_a: Array) -> Array:
        """Share of the interacting line photons that escape in each bin, (n, bins)."""
        outputs = self._line_by_bin(network_inputs(self.axes, values))
        logits = outputs[:, :-1]
        shares: Array = logits - logits.max(axis=1, keepdims=True)
        np.exp(np.maximum(shares, -DARKEST, out=shares), out=shares)
        shares *= (self._yield(outputs[:, -1], tau_a) / shares.sum(axis=1))[:, None]
        return shares

    def line_yield(self, values: Values, tau_a: Array) -> Array:
        """Share of the interacting line photons that escape, (n,)."""
        weights, biases = self.line.layers[-1]
        hidden = self.line.hidden(network_inputs(self.axes, values))
        return self._yield(hidden @ weights[:, -1] + biases[-1], tau_a)

    def scattered_continuum(self, values: Values) -> Array:
        """Photons that escape in each bin, per interacting continuum photon, (n, bins)."""
        logits = self._continuum_by_bin(network_inputs(self.axes[:-1], values))
        return np.exp(np.clip(logits, -DARKEST, DARKEST, out=logits), out=logits)

    def transmission(self, values: Values) -> Array:
        """The chance of crossing clumps untouched, (n, bins)."""
        depth = self._depth_by_bin(network_inputs(self.axes[:-1], values))
        np.exp(np.clip(depth, -DARKEST, log(DARKEST), out=depth), out=depth)
        return np.exp(np.negative(depth, out=depth), out=depth)

    def every(self, step: int) -> "Emulator":
        """The same light, in bins that are so many times wider."""
        if step not in self._coarser:
            offsets, basis = self.offsets[::step], self.basis[:, ::step]
            self._coarser[step] = replace(self, offsets=offsets, basis=basis)
        return self._coarser[step]

    def save(self, path: storage.PathLike, overwrite: bool = False) -> None:
        dataset = xr.Dataset(
            {"basis": (("coefficient", "offset"), self.basis)},
            {"offset": ("offset", self.offsets, {"units": "Angstrom"})},
        )
        for name in ("line", "continuum", "depth"):
            if network := getattr(self, name):
                dataset.update(network.to_dataset(name))
        axes = [asdict(axis) for axis in self.axes]
        names = ("geometry", "beamed", "signature", "provenance")
        metadata = {"axes": axes} | {name: getattr(self, name) for name in names}
        storage.save(dataset, path, "emulator", metadata, overwrite)

    @classmethod
    def load(cls, path: storage.PathLike) -> "Emulator":
        dataset, metadata = storage.load(path, "emulator")
        depth = Perceptron.from_dataset(dataset, "depth")
        return cls(
            geometry=metadata["geometry"],
            axes=tuple(Axis(**axis) for axis in metadata["axes"]),
            offsets=dataset["offset"].values,
            basis=dataset["basis"].values,
            line=Perceptron.from_dataset(dataset, "line"),
            continuum=Perceptron.from_dataset(dataset, "continuum"),
            beamed=metadata["beamed"],
            signature=metadata["signature"],
            provenance=metadata["provenance"],
            depth=depth if depth.layers else None,
        )

    def _yield(self, output: Array, tau_a: Array) -> Array:
        output = np.minimum(output, DARKEST)
        logarithm = output if self.beamed else -tau_a.astype(np.float32) * np.exp(output)
        return np.asarray(np.exp(np.maximum(logarithm, -DARKEST)))

    @cached_property
    def _coarser(self) -> dict[int, "Emulator"]:
        return {}

    @cached_property
    def _line_by_bin(self) -> Perceptron:
        matrix = np.pad(self.basis, (0, 1))
        matrix[-1, -1] = 1
        return self.line.followed_by(matrix, np.append(log_bin_shares(self.offsets), 0))

    @cached_property
    def _continuum_by_bin(self) -> Perceptron:
        return self.continuum.followed_by(self.basis, log_bin_shares(self.offsets))

    @cached_property
    def _depth_by_bin(self) -> Perceptron:
        assert self.depth
        return self.depth.followed_by(self.basis, np.zeros(self.offsets.size))


def log_bin_shares(offsets: Array) -> Array:
    """The log of each bin's share of the whole range, which turns a log flux density into a log
    amount."""
    widths = np.diff(bin_edges(offsets))
    return np.asarray(np.log(widths / widths.sum()), np.float32)
