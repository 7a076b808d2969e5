"""What a mock population assumes. docs/surveys.md lists each relation, with its reason."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from lyakit._support.arrays import Array, running_total
from lyakit._support.config import Config
from lyakit._support.errors import LyakitError, unknown_name
from lyakit.interfaces.degrader import Degrader
from lyakit.interfaces.geometry import Geometry
from lyakit.model.priors import values_at
from lyakit.studies.survey.cosmos import COSMOLOGY

DENSITY_POWER = 1.6
"""The optical depth of photoionised gas grows as this power of its density (Weinberg et al.
1997)."""
SLOWEST_FLOW = 0.2
"""The least velocity gradient, as a share of the Hubble flow's. Thermal motion keeps the depth
finite where the flow turns around."""
FASTEST_INFALL = (3.0, 6.0), (100.0, 300.0)
"""Redshifts, and km/s. Absorption reaches redward to about a halo's circular velocity when the IGM
is dense (Park et al. 2021), but hardly at all by z = 3 (Gurung-López et al. 2021, §3)."""


class Schechter(Config):
    """A luminosity function, by default that of Ouchi et al. (2008) at z = 3.1. `phi_star` is per
    Mpc³, and `log_l_star` is the log10 of erg/s."""

    log_l_star: float = Field(42.76, ge=38, le=46)
    phi_star: PositiveFloat = 9.2e-4
    alpha: float = Field(-1.5, ge=-3, le=0)

    def brightest(self, count: int, volume: float, rng: np.random.Generator) -> Array:
        """The luminosities, erg/s, of the `count` brightest galaxies in so many (Mpc/h)³."""
        x = np.linspace(4, -12, 4000)
        per_ln = self.phi_star * np.exp((self.alpha + 1) * x - np.exp(x))
        brighter = running_total(per_ln[1:]) * (x[0] - x[1]) * volume / (COSMOLOGY["H0"] / 100) ** 3
        if brighter[-1] < count:
            raise LyakitError("The luminosity function has too few galaxies for this density.")
        log_ratio = np.interp(count * rng.random(count), brighter, x)
        return np.asarray(10**self.log_l_star * np.exp(log_ratio))


class Relation(Config):
    """value = centre + slope log10(L / L*) + Gaussian scatter; of log10(value) if `log`."""

    centre: float
    slope: float = 0.0
    scatter: float = Field(0.0, ge=0)
    log: bool = True

    @model_validator(mode="after")
    def _has_a_logarithm(self) -> Self:
        if self.log and not self.centre:
            raise ValueError("a centre of zero needs log = false")
        return self

    def draw(self, log_ratio: Array, rng: np.random.Generator) -> Array:
        change = rng.normal(self.slope * log_ratio, self.scatter)
        return np.asarray(self.centre * 10**change if self.log else self.centre + change)


RELATIONS = {
    "v_exp": Relation(centre=150, slope=0.2, scatter=0.2),
    "log_nh": Relation(centre=19.8, slope=0.4, scatter=0.5, log=False),
    "tau_a": Relation(centre=0.1, slope=0.4, scatter=0.4),
    "ew_in": Relation(centre=100, slope=-0.2, scatter=0.25),
    "sigma_in": Relation(centre=100, slope=0.25, scatter=0.1),
}


def gas_of(
    geometry: Geometry, relations: dict[str, Relation], log_ratio: Array, rng: np.random.Generator
) -> dict[str, Array]:
    """Draw each parameter by its relation, held within its prior; or from its prior if it has no
    relation."""
    priors = {p.name: p.default_prior for p in geometry.parameters}
    for name in relations.keys() - priors.keys():
        raise unknown_name("parameter", name, priors)
    relations = RELATIONS | relations
    return {
        name: np.clip(relations[name].draw(log_ratio, rng), prior.low, prior.high)
        if name in relations
        else prior.quantile(rng.random(log_ratio.size))
        for name, prior in priors.items()
    }


def sightlines_of(
    igm: Degrader, z: float, density: Array, gradient: Array, rng: np.random.Generator
) -> dict[str, Array]:
    """The IGM's parameters: deeper and redder absorption where gas is dense and converging."""
    n = density.size
    priors = {p.name: p.default_prior for p in igm.parameters}
    values = values_at(priors, {name: rng.random(n) for name in priors}, {"z": np.full(n, z)})
    depth = density**DENSITY_POWER / np.maximum(1 + gradient, SLOWEST_FLOW)
    values["igm_strength"] = np.ones(n)
    values["igm_core"] = np.clip(depth, 0.01, 100)
    values["igm_infall"] = np.interp(z, *FASTEST_INFALL) * density / (1 + density)
    return {name: values[name] for name in priors}
