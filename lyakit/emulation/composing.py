"""Geometries made of emulated ones. Transfer is linear, so their light simply adds."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values
from lyakit._support.errors import LyakitError, unknown_name
from lyakit.emulation.geometry import EW_IN, SIGMA_IN, EmulatedGeometry
from lyakit.interfaces.geometry import Geometry
from lyakit.model.parameters import GivenValues, Parameter
from lyakit.model.priors import LogUniform, Uniform
from lyakit.registry import installed, load_geometry

BROAD = "broad"
BROAD_FROM = 250.0
"""The priors keep the source's two components on either side of this dispersion in km/s, so they
cannot swap."""
SOURCE = EW_IN.name, SIGMA_IN.name


class SkyMixture(Geometry):
    """Two gases that share the sky of one source. No photon passes from one to the other.

    The second's parameters end in `_2`, and it covers `sky_share_2` of the sky. Of two gases of one
    kind, the second is taken to be the one that covers less.
    """

    def __init__(self, first: Geometry, second: Geometry) -> None:
        self._first, self._second = first, second
        self.name = f"{self._first.name}+{self._second.name}"
        self.offsets = self._first.offsets
        if not np.array_equal(self.offsets, self._second.offsets):
            raise LyakitError(f"The parts of {self.name} have different bins, so they cannot mix.")
        of_second = [
            replace(p, name=f"{p.name}_2", description=f"second gas: {p.description}")
            for p in self._second.parameters
            if p.name not in SOURCE
        ]
        prior = Uniform(0, 0.5 if self._first.name == self._second.name else 1)
        share = Parameter("sky_share_2", 0, 1, False, "", "sky that the second gas covers", prior)
        self.parameters = (*self._first.parameters, *of_second, share)

    def coarsened(self, width: float) -> Geometry:
        first, second = self._first.coarsened(width), self._second.coarsened(width)
        return SkyMixture(first, second) if first.offsets.size == second.offsets.size else self

    def evaluate(self, values: Values) -> Array:
        return self._mixed(lambda part, given: part.evaluate(given), values)

    def evaluate_line(self, values: Values) -> Array:
        return self._mixed(lambda part, given: part.evaluate_line(given), values)

    def evaluate_escape(self, values: Values) -> Array:
        return self._mixed(lambda part, given: part.evaluate_escape(given), values)

    def derived(self, values: Values) -> Mapping[str, xr.Variable]:
        first, second = self._first.derived(values), self._second.derived(self._of_second(values))
        of_second = {
            f"{n}_2": v for n, v in second.items() if not (n in first and v.equals(first[n]))
        }
        return {**first, **of_second}

    def _of_second(self, values: Values) -> Values:
        names = {
            p.name: p.name if p.name in SOURCE else f"{p.name}_2" for p in self._second.parameters
        }
        # An escape fraction needs no ew_in.
        needed = (name for name in names if name != EW_IN.name or name in values)
        return GivenValues({name: values[names[name]] for name in needed})

    def _mixed(self, light: Callable[[Geometry, Values], Array], values: Values) -> Array:
        first, second = light(self._first, values), light(self._second, self._of_second(values))
        return _between(first, second, values["sky_share_2"])


class BroadSource(Geometry):
    """A geometry whose source has `broad_share` of its line in a second, broad Gaussian."""

    def __init__(self, part: Geometry) -> None:
        self._part = part
        self.name, self.offsets = f"{part.name}+{BROAD}", part.offsets
        narrow = replace(SIGMA_IN, prior=SIGMA_IN.default_prior.between(0, BROAD_FROM))
        self.parameters = (
            *(narrow if p == SIGMA_IN else p for p in part.parameters),
            Parameter("broad_share", 0, 1, description="share of the intrinsic line that is broad"),
            replace(
                SIGMA_IN,
                name="sigma_broad",
                description="dispersion of the intrinsic line's broad part",
                prior=LogUniform(BROAD_FROM, SIGMA_IN.high),
            ),
        )

    def coarsened(self, width: float) -> Geometry:
        return BroadSource(self._part.coarsened(width))

    def evaluate(self, values: Values) -> Array:
        broad = values["ew_in"] * values["broad_share"]
        flux = self._part.evaluate(GivenValues(values, ew_in=values["ew_in"] - broad))
        line = self._part.evaluate_line(_as_broad(values))
        return np.asarray(flux + broad.astype(line.dtype)[:, None] * line)

    def evaluate_line(self, values: Values) -> Array:
        narrow, broad = map(self._part.evaluate_line, (values, _as_broad(values)))
        return _between(narrow, broad, values["broad_share"])

    def evaluate_escape(self, values: Values) -> Array:
        narrow, broad = map(self._part.evaluate_escape, (values, _as_broad(values)))
        return _between(narrow, broad, values["broad_share"])

    def derived(self, values: Values) -> Mapping[str, xr.Variable]:
        return self._part.derived(values)


def compose(*parts: Any, **options: Any) -> Geometry:
    """One or two emulated geometries that share the sky, and with "broad", a broad second source.

    The name "clumpy+broad" stands for `compose("clumpy", "broad")`. Each gas is a name, a name with
    options, or an instance. `options` are for the first, and for a second of the same name.
    """
    gases = [part for part in parts if part != BROAD]
    if not 1 <= len(gases) <= 2 or len(parts) - len(gases) > 1 or "" in parts:
        raise LyakitError(
            f'A composition joins one or two gases, and "{BROAD}" at most once, as in '
            f'"GAS+{BROAD}" or "GAS+GAS". This is {"+".join(map(str, parts))!r}.'
        )
    known, degraders = (installed().names(kind) for kind in ("geometry", "degrader"))
    for name in (gas for gas in gases if isinstance(gas, str) and gas not in known):
        if name in degraders:
            raise LyakitError(f"{name} is a degrader, not a gas. Give it as --degrader {name}.")
        error = unknown_name("geometry", name, [*known, BROAD])
        raise LyakitError(f"{error}{installed().broken()}")
    loaded = [load_geometry(gas, **(options if gas == gases[0] else {})) for gas in gases]
    for gas in (gas for gas in loaded if not isinstance(gas, EmulatedGeometry)):
        raise LyakitError(
            f"{gas.name} cannot be composed: it is not one emulated gas around a Gaussian source."
        )
    geometry = SkyMixture(*loaded) if len(loaded) == 2 else loaded[0]
    return BroadSource(geometry) if BROAD in parts else geometry


def _as_broad(values: Values) -> Values:
    return GivenValues(values, sigma_in=values["sigma_broad"])


def _between(first: Array, second: Array, share: Array) -> Array:
    """Each row, a `share` of the way from `first` to `second`."""
    return np.asarray(first + (share.astype(first.dtype) * (second - first).T).T)
