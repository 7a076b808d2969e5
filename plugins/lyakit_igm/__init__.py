"""Absorption by the intergalactic medium."""

import os
from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np
import xarray as xr

import lyakit
from lyakit import Array, Batch, Parameter, Values
from lyakit_igm import damping, forest, patchy
from lyakit_igm.curves import Curves

OPAQUE_DEPTH = 30.0
"""Optical depths are capped at this, because arithmetic on still smaller fluxes is slow."""
STRENGTH = Parameter(
    "igm_strength",
    0,
    10,
    description="IGM optical depth over the typical",
    prior=lyakit.Gaussian(1, 0.3, 0, 10),
)
CORE = Parameter(
    "igm_core",
    0,
    100,
    log=True,
    description="extra IGM depth at line centre",
    prior=lyakit.LogUniform(0.03, 3),
)
INFALL = Parameter(
    "igm_infall", -400, 600, unit="km/s", description="red edge of the IGM's absorption"
)
INFALL_AT, INFALL_MEAN, INFALL_SCATTER = (3.5, 6.0), (80.0, 160.0), (150.0, 90.0)
"""Redshifts, and the km/s of its prior at each. At the first, these and the prior on the core give
the mean transmission of Laursen's IGMtransfer. At the second, absorption reaches redward to about a
halo's circular velocity (Park et al. 2021)."""
CLUMPS = tuple(
    Parameter(
        f"igm_clump_{n}",
        -5,
        5,
        description=f"ln of the IGM's depth {centre:g} km/s bluewards",
        prior=lyakit.Gaussian(0, forest.CLUMP_SCATTER, -5, 5),
    )
    for n, centre in enumerate(forest.CLUMP_CENTRES, 1)
)


class Igm(lyakit.Degrader):
    """The Lyα forest, absorption near line centre and a damping wing; or your own curves.

    Args:
        model: "mean"; "scatter", which gives each mock a random sightline; or transmission curves,
            as a text file or a DataArray on rest-frame `wavelength`.
    """

    name = "igm"
    stage = lyakit.Stage.REST_FRAME
    default_of_stage = True
    vectorised = True

    def __init__(self, model: str | os.PathLike[str] | xr.DataArray = "mean") -> None:
        self.model = "curves" if isinstance(model, xr.DataArray) else os.fspath(model)
        self._curves = None if self.model in ("mean", "scatter") else Curves(model)
        self.parameters = (STRENGTH,) if self._curves else (STRENGTH, CORE, INFALL, *CLUMPS)

    @property
    def notes(self) -> list[str]:
        return [self._curves.note] if self._curves else []

    def at_redshift(self, z: float) -> "Igm":
        adapted = copy(self)
        if not self._curves:
            neutral = patchy.PARAMETERS if z > damping.REIONISED_BY else ()
            mean, scatter = (
                float(np.interp(z, INFALL_AT, x)) for x in (INFALL_MEAN, INFALL_SCATTER)
            )
            infall = replace(INFALL, prior=lyakit.Gaussian(mean, scatter, INFALL.low, INFALL.high))
            adapted.parameters = (STRENGTH, CORE, infall, *CLUMPS, *neutral)
        return adapted

    def mock_values(self, n: int, rng: np.random.Generator) -> Values:
        if self.model == "scatter":
            drawn = {p.name: p.default_prior.quantile(rng.random(n)) for p in self.parameters}
            # A random sightline has clumps of its own.
            return drawn | {p.name: np.zeros(n) for p in CLUMPS}
        return {**super().mock_values(n, rng), STRENGTH.name: np.ones(n)}

    def completed(self, given: Values, rng: np.random.Generator) -> Values:
        values = dict(super().completed(given, rng))
        if "igm_wing" not in {p.name for p in self.parameters}:
            return values
        # A bubble that is given lies in uniform gas. Any other follows from the neutral fraction.
        if "igm_bubble" in given:
            return {**values, "igm_wing": values["igm_neutral"], **given}
        count, is_drawn = len(values["z"]), self.model == "scatter" or "igm_neutral" in given
        for p in (p for p in patchy.PARAMETERS[1:] if p.name not in given):
            shares = rng.random(count) if is_drawn else np.full(count, 0.5)
            values[p.name] = p.default_prior.given(values).quantile(shares)
        return values

    def forest_transmission(self, z: Array) -> Array:
        return np.asarray(np.exp(-np.minimum(forest.mean_depth(z), OPAQUE_DEPTH)))

    def prepare(self, spectrum: xr.Dataset) -> Callable[[Batch], Batch]:
        z = spectrum.attrs["z"]

        def absorb(batch: Batch) -> Batch:
            edges = batch.edges * lyakit.KMS_PER_ANGSTROM
            values = {
                p.name: batch.values[p.name].astype(np.float32)[:, None] for p in self.parameters
            }
            strength = values["igm_strength"]
            if self._curves:
                transmission = self._curves.transmission(edges, strength, batch.rng)
                return replace(batch, flux=batch.flux * transmission)

            core, infall = values["igm_core"], values["igm_infall"]
            if self.model == "scatter" and batch.rng:
                depth = forest.sightline_depth(z, edges, strength, core, infall, batch.rng)
            else:
                depth = forest.smooth_depth(z, edges, strength, core, infall)
            depth *= forest.clumps(edges, np.hstack([values[p.name] for p in CLUMPS]))
            if "igm_wing" in values:
                redshifts = np.repeat(z, len(depth) // np.size(z))
                velocity = (edges[1:] + edges[:-1]) / 2
                wing = damping.wing_by_radius(redshifts, velocity, values["igm_bubble"][:, 0])
                depth += values["igm_wing"] * wing
            return replace(batch, flux=batch.flux * np.exp(-np.minimum(depth, OPAQUE_DEPTH)))

        return absorb


@lyakit.hookimpl
def lyakit_degraders() -> list[type[lyakit.Degrader]]:
    return [Igm]
