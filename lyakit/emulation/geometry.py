"""A Geometry that is described by its gas alone, and evaluated by an emulator of its transfer."""

from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from functools import cached_property, lru_cache
from math import inf
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values
from lyakit._support.constants import KMS_PER_ANGSTROM
from lyakit._support.errors import LyakitError
from lyakit._support.paths import as_path
from lyakit._support.storage import PathLike
from lyakit.emulation.direct import DirectLight
from lyakit.emulation.emulator import Emulator
from lyakit.interfaces.geometry import Geometry
from lyakit.model.parameters import GivenValues, Parameter
from lyakit.model.priors import EitherSign, LogUniform
from lyakit.transfer.gas import Gas

INFLOW_PROBABILITY = 0.01
V_EXP = Parameter(
    "v_exp",
    -1000,
    1000,
    unit="km/s",
    description="expansion velocity; negative is inflow",
    prior=EitherSign(LogUniform(10, 1000), INFLOW_PROBABILITY),
)
LOG_NH = Parameter("log_nh", 17, 21.5, description="log10 of the H I column in cm⁻²")
TAU_A = Parameter("tau_a", 0, 3, True, "", "dust absorption depth", LogUniform(1e-4, 3))
EW_IN = Parameter(
    "ew_in", 0, inf, True, "Angstrom", "intrinsic equivalent width", LogUniform(1, 1000)
)
SIGMA_IN = Parameter(
    "sigma_in", 0, 650, True, "km/s", "intrinsic line dispersion", LogUniform(25, 650)
)
MOST_MERGED = 4
"""No more bins than this are merged, since the IGM's edge is sharp at any resolution."""


class EmulatedGeometry(Geometry):
    """A flat continuum and a Gaussian line, sent through the gas that a subclass describes.

    Transfer is linear, so the profile is `continuum + ew_in * line`. A subclass sets `name` and
    `emulator_file`, and writes `gas`; `lyakit build` makes the file.

    Args:
        emulator: a file to use in place of `emulator_file`.
    """

    gas_parameters: ClassVar[tuple[Parameter, ...]] = (V_EXP, LOG_NH, TAU_A)
    emulator_file: ClassVar[Path]
    recipe_file: ClassVar[Path | None] = None
    mirrored: ClassVar[str | None] = None
    """A parameter whose sign reverses the whole flow. That mirrors the profile exactly, so only
    its positive values are simulated."""

    def __init__(self, emulator: PathLike | None = None) -> None:
        self.parameters = (*self.gas_parameters, EW_IN, SIGMA_IN)
        self._emulator_path = as_path(emulator or self.emulator_file)
        self._direct = DirectLight(self.offsets)
        self._coarser: dict[int, EmulatedGeometry] = {}

    @abstractmethod
    def gas(self, values: Values) -> Gas:
        """The gas that `values` describe. Each is a number, or has shape (n, 1)."""

    @cached_property
    def emulator(self) -> Emulator:
        path = self._emulator_path
        if not path.exists():
            raise LyakitError(
                f"There is no emulator at {path}. `lyakit build {self.name}` makes one."
            )
        emulator = _load(path.absolute(), path.stat().st_mtime_ns, path.stat().st_ino)
        if emulator.geometry != self.name:
            raise LyakitError(f"{path} emulates {emulator.geometry!r}, not {self.name!r}.")
        built, signature = np.array(emulator.signature), self.signature()
        if built.shape != signature.shape or not np.allclose(built, signature, rtol=1e-6):
            raise LyakitError(f"{path} was built for other gas, ranges or bins. Build another.")
        return emulator

    def coarsened(self, width: float) -> "EmulatedGeometry":
        wanted = min(width / self._direct.widths.min(), MOST_MERGED)
        step = 2 ** int(np.log2(max(wanted, 1)))
        # The bins must stay symmetric, and a subclass's own profile may rely on them.
        is_plain = type(self).evaluate is EmulatedGeometry.evaluate
        if step == 1 or (self.offsets.size - 1) % (2 * step) or not is_plain:
            return self
        if step not in self._coarser:
            coarse = copy(self)
            coarse.offsets, coarse.emulator = self.offsets[::step], self.emulator.every(step)
            coarse._direct = DirectLight(coarse.offsets, step)
            coarse._coarser = dict.fromkeys(range(MOST_MERGED + 1), coarse)
            self._coarser[step] = coarse
        return self._coarser[step]

    def emulated_ranges(self) -> dict[str, tuple[float, float]]:
        """What an emulator must cover: the gas parameters, then `sigma_in`."""
        return {
            p.name: (0, max(-p.low, p.high)) if p.name == self.mirrored else (p.low, p.high)
            for p in (*self.gas_parameters, SIGMA_IN)
        }

    def signature(self) -> Array:
        """Numbers that change if the ranges, the bins or the description of the gas do."""
        ranges = self.emulated_ranges()
        gas = self.gas({name: np.array(0.37 * a + 0.63 * b) for name, (a, b) in ranges.items()})
        numbers: list[Any] = [*ranges.values(), self.offsets[[0, 1, -1]], self.offsets.size]
        for region in (gas.along("side"), gas.along("cone")):
            density, velocity = region.laws_at(region.cavity ** np.linspace(0, 1, 9))
            numbers += [region.log_nh, region.tau_a, region.temperature, region.cavity]
            numbers += [density / density.max(), velocity]
        if gas.cones:
            numbers += [gas.cones.half_angle, gas.cones.view == "cone"]
        if gas.clumps:
            numbers += [gas.clumps.f_cov, gas.clumps.sigma]
        return np.hstack([np.ravel(number) for number in numbers]).astype(float)

    def evaluate(self, values: Values) -> Array:
        outflow, gas = self._as_outflow(values)
        widths = self._direct.widths
        through = self._transmission(outflow, gas)
        line = self._line(outflow, gas, through)
        line *= values["ew_in"].astype(np.float32)[:, None]
        flux = self.emulator.scattered_continuum(outflow)
        flux *= widths.sum() if gas.cones else ((1 - through) @ widths)[:, None]
        flux += line
        flux /= widths
        flux += through
        return self._mirror_inflows(flux, values)

    def evaluate_line(self, values: Values) -> Array:
        outflow, gas = self._as_outflow(values)
        through = self._transmission(outflow, gas)
        return self._mirror_inflows(self._line(outflow, gas, through) / self._direct.widths, values)

    def evaluate_escape(self, values: Values) -> Array:
        outflow, gas = self._as_outflow(values)
        coarse = self.coarsened(inf)
        source = coarse._direct.gaussian(outflow["sigma_in"])
        through = coarse._transmission(outflow, gas)
        direct = np.minimum(np.einsum("nk,nk->n", source, through), 1).astype(float)
        scattered = self.emulator.line_yield(outflow, np.ravel(gas.tau_a))
        return np.asarray(direct + scattered * (1 if gas.cones else 1 - direct))

    @property
    def line_is_escape(self) -> bool:
        names = "evaluate_line", "evaluate_escape", "escape_fraction"
        return all(getattr(type(self), name) is getattr(EmulatedGeometry, name) for name in names)

    def derived(self, values: Values) -> Mapping[str, xr.Variable]:
        w_in = (values["sigma_in"] / KMS_PER_ANGSTROM) ** 2
        about = {"units": "Angstrom2", "long_name": "zELDA's W_in, the line's variance"}
        return {"w_in": xr.Variable("sample", w_in, about)}

    def _as_outflow(self, values: Values) -> tuple[Values, Gas]:
        outflow = GivenValues(values)
        if self.mirrored:
            outflow[self.mirrored] = abs(values[self.mirrored])
        return outflow, self.gas({p.name: outflow[p.name][:, None] for p in self.gas_parameters})

    def _transmission(self, outflow: Values, gas: Gas) -> Array:
        if gas.clumps:
            return self.emulator.transmission(outflow)
        return self._direct.transmission(gas.along(), len(outflow["sigma_in"]))

    def _line(self, outflow: Values, gas: Gas, through: Array) -> Array:
        """The share of the line's photons in each bin."""
        direct = self._direct.gaussian(outflow["sigma_in"])
        direct *= through
        line = self.emulator.scattered_line(outflow, np.ravel(gas.tau_a))
        if not gas.cones:
            line *= np.maximum(1 - direct.sum(axis=1, keepdims=True), 0)
        line += direct
        return line

    def _mirror_inflows(self, flux: Array, values: Values) -> Array:
        if self.mirrored:
            inflow = values[self.mirrored] < 0
            flux[inflow] = flux[inflow, ::-1]
        return flux


@lru_cache(maxsize=8)
def _load(path: Path, *_to_be_current: int) -> Emulator:
    """Open an emulator once for each state of its file, since reading it takes longer than a
    network's whole fit."""
    return Emulator.load(path)
