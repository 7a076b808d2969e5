"""`lyakit.make_population`: Lyα emitters in a periodic box, generated or from a simulation."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Literal

import numpy as np
import xarray as xr
from pydantic import Field

from lyakit._support.arrays import Array, Values, in_batches
from lyakit._support.cluster import Cluster
from lyakit._support.config import InputFile, Source
from lyakit._support.errors import LyakitError
from lyakit._support.progress import progress_of
from lyakit.interfaces.degrader import Stage
from lyakit.model.default_degraders import default_degrader
from lyakit.model.geometry_choice import UsesGeometry
from lyakit.studies.survey.cosmos import Sites, lognormal_sites
from lyakit.studies.survey.profiles import SECOND, Emitters
from lyakit.studies.survey.relations import Relation, Schechter, gas_of, sightlines_of
from lyakit.studies.survey.simulations import read_simulation

CHUNK = 4096
MOST_GALAXIES = 5_000_000
PAPERS_DENSITY = 4e-3
SURPLUS = 1.6, 4.0, 12.0
"""So many candidates are drawn for each galaxy wanted, in turn, until the cuts leave a complete
sample."""
UNITS = {"position": "Mpc/h", "v_los": "km/s", "luminosity": "erg/s", "ew": "Angstrom"}


class Population(UsesGeometry):
    """The settings of a population of Lyα emitters.

    Attributes:
        box: the side of the box, in comoving Mpc/h.
        number_density: per (Mpc/h)³, brightest first. By default 4e-3, or all of a catalogue.
        min_ew: rest Å, as observed.
        bias: of the galaxies, against the linear density field. Zero is no clustering.
        relations: by parameter, in place of the defaults.
        catalogue: the user's own simulation.
    """

    z: float = Field(3.0, gt=0, le=12)
    box: float = Field(ge=20, le=1000)
    number_density: float | None = Field(None, gt=0, le=1)
    min_ew: float = Field(20.0, ge=0)
    bias: float = Field(2.0, ge=0, le=10)
    components: Literal[1, 2] = 1
    igm: bool = True
    luminosity_function: Schechter = Schechter()
    relations: dict[str, Relation] = Field({})
    catalogue: InputFile | None = None

    def emitters(self) -> Emitters:
        igm = default_degrader(Stage.REST_FRAME).at_redshift(self.z) if self.igm else None
        return Emitters(self.load_geometry(), igm, self.z)


def make_population(
    population: "Source | Population",
    *,
    seed: int = 1,
    workers: int | None = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Galaxies that pass the cuts, on `galaxy`, in random order.

    Args:
        population: what the table [population] of a survey study holds.

    Returns:
        `position` (on `axis` too; the third is the line of sight), `v_los`, the observed
        `luminosity` and `ew`, `f_igm`, the surroundings, and the parameters of the gas and the IGM.
    """
    plan = Population.read(population)
    cluster = Cluster(None if scheduler else workers, scheduler)
    density = plan.number_density or (None if plan.catalogue else PAPERS_DENSITY)
    wanted = round(density * plan.box**3) if density else None
    if wanted is not None and not 10 <= wanted <= MOST_GALAXIES:
        raise LyakitError(
            f"The box would hold {wanted:,} galaxies; it takes 10 to {MOST_GALAXIES:,}."
        )
    for columns, faintest in _candidates(plan, wanted or 0, seed):
        starts = range(0, len(columns["luminosity"]), CHUNK)
        chunks = ({name: x[i : i + CHUNK] for name, x in columns.items()} for i in starts)
        measured = cluster.map(partial(_measure, plan), chunks)
        f_igm, ew = np.concatenate(list(progress_of(measured, len(starts), "Lines", progress))).T
        columns |= {"f_igm": f_igm, "luminosity": columns["luminosity"] * f_igm}
        columns["ew"] = columns["ew"] * f_igm if "ew" in columns else ew
        # Below the faintest candidate, galaxies that were never drawn would compete.
        passing = np.flatnonzero((columns["ew"] > plan.min_ew) & (columns["luminosity"] > faintest))
        if passing.size >= (wanted or 10):
            break
    else:
        raise LyakitError(
            f"Only {passing.size:,} galaxies pass the cut in equivalent width, not "
            f"{wanted or 10:,}. Lower min_ew or number_density."
        )
    brightest = passing[np.argsort(-columns["luminosity"][passing], kind="stable")[:wanted]]
    kept = np.random.default_rng([seed, 1]).permutation(brightest)
    units = UNITS | {p.name: p.unit for p in plan.load_geometry().parameters}
    variables = {
        name: (("galaxy", "axis")[: x.ndim], x[kept], {"units": units.get(name, "")})
        for name, x in columns.items()
    }
    return xr.Dataset(variables, {"axis": list("xyz")}, {"z": plan.z, "box": plan.box})


def _candidates(
    plan: Population, wanted: int, seed: int
) -> Iterator[tuple[dict[str, Array], float]]:
    """Ever larger samples before the cuts, each with the luminosity to which it is complete."""
    rng = np.random.default_rng([seed, 0])
    if plan.catalogue:
        names = [p.name for p in plan.load_geometry().parameters]
        yield _with_gas(plan, read_simulation(plan.catalogue, plan.box, names), rng), 0.0
        return
    for surplus in SURPLUS:
        count = min(round(surplus * wanted), 4 * MOST_GALAXIES)
        sites: Sites = lognormal_sites(plan.box, plan.z, plan.bias, count, rng)
        luminosity = plan.luminosity_function.brightest(count, plan.box**3, rng)
        yield _with_gas(plan, sites._asdict() | {"luminosity": luminosity}, rng), luminosity.min()


def _with_gas(
    plan: Population, given: Mapping[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    """The `given` columns, with the gas and the sightline of each galaxy where they do not say."""
    emitters = plan.emitters()
    log_ratio = np.log10(given["luminosity"]) - plan.luminosity_function.log_l_star
    columns = gas_of(emitters.geometry, plan.relations, log_ratio, rng)
    if plan.components == 2:
        second = gas_of(emitters.geometry, plan.relations, log_ratio, rng)
        second["share"] = rng.uniform(0, 0.5, log_ratio.size)
        columns |= {SECOND + name: column for name, column in second.items()}
    if emitters.igm:
        around = given["density"], given["velocity_gradient"]
        columns |= sightlines_of(emitters.igm, plan.z, *around, rng)
    for p in emitters.geometry.parameters:
        p.check(given.get(p.name, []))
    return {**columns, **given}


def _measure(plan: Population, values: Values) -> Array:
    return in_batches(plan.emitters().measure, values)
