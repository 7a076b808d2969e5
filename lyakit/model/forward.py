"""The forward model: a geometry's profile, passed through degraders. Mocks and fits share it."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import xarray as xr

from lyakit._support.arrays import Values, bin_edges
from lyakit._support.errors import LyakitError, unknown_name
from lyakit._support.storage import PathLike
from lyakit.interfaces.degrader import Batch, Degrader, Stage
from lyakit.interfaces.geometry import Geometry
from lyakit.model.default_degraders import default_degrader, is_default
from lyakit.model.parameters import RESERVED, Parameter
from lyakit.registry import installed, load_degrader, load_geometry

Continuum = Literal["auto", "present", "subtracted"]
ModelContinuum = Continuum | Literal["modelled"]
"""The last is for a geometry that describes the continuum itself."""
SUBTRACTED_PROBABILITY = {"auto": 0.05, "present": 0.0, "modelled": 0.0, "subtracted": 1.0}
"""For each choice of `continuum`, the prior probability that it was subtracted from the data."""
INSTRUMENT_STAGES = Stage.INSTRUMENT, Stage.PIXELS
"""Every model has the default degraders of these stages."""
IGM_FROM_Z = 2.0
"""The redshift from which the IGM is taken to absorb the line."""
PEAK_OFFSET = 210.0
"""The km/s by which a typical galaxy's main peak lies to the red of systemic."""
BINS_PER_FWHM = 8
FINEST_DETAIL = 0.0375
"""The rest Å over which a fit averages the pixels at line centre, however sharp they are."""
Igm: TypeAlias = Degrader | PathLike | xr.DataArray | None
"""The text "auto" is the IGM from z = 2 up, and "none" or None is none. Other text may be a
registered degrader's name; anything else is the option `model` of the default IGM."""


@dataclass(frozen=True)
class Model:
    """A geometry and its degraders, in order, and how the data are to be compared with them.

    Attributes:
        igm: the degrader, among them, that stands for the intergalactic medium.
        continuum: whether the data still hold theirs.
        misfit: by what share of their flux real lines depart from the model; 0 if it is exact.
    """

    geometry: Geometry
    degraders: tuple[Degrader, ...]
    igm: Degrader | None = None
    continuum: ModelContinuum = "auto"
    misfit: float = 0.0

    def __post_init__(self) -> None:
        if self.continuum not in SUBTRACTED_PROBABILITY:
            raise unknown_name("continuum", self.continuum, SUBTRACTED_PROBABILITY)
        uses = Counter([*RESERVED, *(parameter.name for parameter in self.parameters)])
        name, count = uses.most_common(1)[0]
        if count > 1:
            raise LyakitError(f"The parameter name {name!r} is reserved, or used twice. Rename it.")

    @classmethod
    def assemble(
        cls,
        geometry: str | Geometry,
        z: float,
        igm: Igm = "auto",
        degraders: Iterable[str | Degrader] = (),
        continuum: ModelContinuum = "auto",
        misfit: float = 0.0,
    ) -> "Model":
        """The model of a line near `z`: IGM, line-spread function, pixels and any `degraders`."""
        geometry = load_geometry(geometry)
        if not geometry.needs_line:
            if continuum == "subtracted":
                raise LyakitError(
                    f"{geometry.name} fits the continuum, so it cannot be subtracted."
                )
            continuum = "modelled"
        medium = _load_igm(igm, z)
        parts = [medium] if medium else []
        parts += map(default_degrader, INSTRUMENT_STAGES)
        parts += map(load_degrader, (*geometry.foreground, *degraders))
        # A degrader replaces an earlier one of the same name.
        by_name = {part.name: part.at_redshift(z) for part in parts}
        ordered = tuple(sorted(by_name.values(), key=lambda degrader: degrader.stage))
        return cls(geometry, ordered, by_name[medium.name] if medium else None, continuum, misfit)

    def without_igm(self) -> "Model":
        return replace(
            self, degraders=tuple(d for d in self.degraders if d is not self.igm), igm=None
        )

    def for_compact_source(self) -> "Model":
        """With the source's own `sharpness`."""
        degraders = (d if d is self.igm else d.for_compact_source() for d in self.degraders)
        return replace(self, degraders=tuple(degraders))

    def to_compare(self, fwhm: float) -> "Model":
        """The model that is compared with data whose resolution is `fwhm` rest Å. It has no noise.
        If it may misfit, it has no finer bins than the data can show or a user's degrader may need.
        """
        is_rough = self.misfit > 0 and not self.extras
        width = max(fwhm / BINS_PER_FWHM, FINEST_DETAIL) if is_rough else 0.0
        degraders = tuple(d for d in self.degraders if d.stage != Stage.NOISE)
        return replace(self, geometry=self.geometry.coarsened(width), degraders=degraders)

    @cached_property
    def extras(self) -> tuple[Degrader, ...]:
        """The degraders that the user added to the IGM and the instrument."""
        instrument = [d for d in self.degraders if d.stage in INSTRUMENT_STAGES and is_default(d)]
        return tuple(d for d in self.degraders if d is not self.igm and d not in instrument)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The geometry's, then the degraders'. The redshift `z` comes on top of these."""
        return (*self.geometry.parameters, *(p for d in self.degraders for p in d.parameters))

    def prepare(
        self, spectrum: xr.Dataset, rng: np.random.Generator | None = None
    ) -> Callable[[Values], Batch]:
        """The function from parameter values, each (n,), to flux in `spectrum`'s pixels."""
        edges = bin_edges(self.geometry.offsets)
        steps = [(degrader.name, degrader.prepare(spectrum)) for degrader in self.degraders]

        def predict(values: Values) -> Batch:
            batch = Batch(self.geometry.checked_evaluate(values), edges, values, rng)
            for name, step in steps:
                batch = step(batch)
                if batch.flux.shape[:-1] != values["z"].shape or not np.isfinite(batch.flux).all():
                    raise LyakitError(f"The degrader {name!r} gave NaN flux or the wrong shape.")
            return batch

        return predict


def _load_igm(igm: Igm, z: float) -> Degrader | None:
    """The degrader that the option `igm` stands for at this redshift, if any."""
    if isinstance(igm, tuple | dict | type):
        igm = load_degrader(igm)
    if not isinstance(igm, Degrader | xr.DataArray | str | os.PathLike | None):
        raise LyakitError(
            f'igm is "auto", "none", "mean", "scatter", curves or a degrader: {igm!r}.'
        )
    keyword = igm if isinstance(igm, str) else None
    if igm is None or keyword == "none" or (keyword == "auto" and z < IGM_FROM_Z):
        return None
    if isinstance(igm, Degrader):
        degrader = igm
    elif keyword and keyword in installed().names("degrader"):
        degrader = load_degrader(keyword)
    elif keyword == "auto":
        degrader = default_degrader(Stage.REST_FRAME)
    else:
        degrader = default_degrader(Stage.REST_FRAME, model=igm)
    if degrader.stage != Stage.REST_FRAME:
        raise LyakitError(
            f"The degrader {degrader.name!r} is no IGM: it does not act in the rest frame."
        )
    return degrader
