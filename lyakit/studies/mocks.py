"""Seeded mocks of known truth. The same galaxies recur at every quality, for every method."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr
from pydantic import Field

from lyakit._support.arrays import Array
from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit.catalogues.blocks import Block, Entry
from lyakit.finding.members import Member
from lyakit.inference.config import Parts
from lyakit.inference.problems import HIGHEST_Z
from lyakit.interfaces.degrader import Stage
from lyakit.model.default_degraders import default_degrader
from lyakit.model.forward import Model
from lyakit.model.geometry_choice import UsesGeometry
from lyakit.model.mocks import draw_values, even_pixels, record
from lyakit.model.prior_choice import user_priors
from lyakit.model.priors import Prior
from lyakit.model.quality import Quality, log_uniform
from lyakit.registry import load_degrader
from lyakit.spectra.many import Spectra

GUESS_ERROR = 500.0
"""km/s: the most by which the redshift that a method is given misses the truth."""
MOCKS_AT_ONCE = 128


class Galaxies(UsesGeometry):
    """Draws from the priors of a geometry and of any `degraders`. `ranges` fix or bound them, by
    parameter."""

    count: int = Field(200, ge=1, le=10**6)
    degraders: Parts = Field([])
    ranges: dict[str, float | tuple[float, float]] = Field({})

    def priors(self) -> dict[str, Prior]:
        """Those that the `ranges` set."""
        if self.ranges.keys() & {"z", "z_sys"}:
            raise LyakitError("The range of z belongs with the quality, not among the ranges.")
        model = Model.assemble(self.load_geometry(), HIGHEST_Z, "none", self.degraders)
        return user_priors(model, self.ranges)


@dataclass(frozen=True)
class MockCatalogue:
    """The `galaxies` as they are seen at one `quality`."""

    galaxies: Galaxies
    quality: Quality
    seed: int

    def __len__(self) -> int:
        return self.galaxies.count

    def truths(self) -> dict[str, Array]:
        """No truth is known beforehand, since each block draws its own."""
        return {}

    def blocks(self, rows: Sequence[int], size: int) -> Iterator[Callable[[], Block]]:
        """What makes each block, so that a worker can."""
        size = min(size, MOCKS_AT_ONCE)
        return (
            partial(self.block, np.array(rows[i : i + size])) for i in range(0, len(rows), size)
        )

    def block(self, index: Array) -> Block:
        geometry, priors = self.galaxies.load_geometry(), self.galaxies.priors()
        igm = "mean" if self.quality.igm else "none"
        degraders = list(map(load_degrader, self.galaxies.degraders))
        spectra, guesses, truths = [], [], []
        for position in index.tolist():
            rng = np.random.default_rng([self.seed, position])
            setup, snr = self.quality.draw(rng), log_uniform(self.quality.snr, rng)
            miss = rng.uniform(-1, 1) * GUESS_ERROR / SPEED_OF_LIGHT
            pixels = even_pixels(setup, setup.pixel, rng.random())
            noise = default_degrader(Stage.NOISE, snr=snr)
            model = Model.assemble(geometry, setup.z, igm, [*degraders, noise])
            values = draw_values(model, priors, setup.z, 1, rng)[0]
            spectra.append(record(model, pixels, values, rng))
            guesses.append(setup.z + (1 + setup.z) * miss)
            truths.append({name: x[0] for name, x in values.items()} | {"z_sys": setup.z})
        names = dict.fromkeys(name for truth in truths for name in truth)
        origin = xr.Dataset(attrs={"mock": geometry.name})
        return Block(
            index=index,
            z=np.array(guesses),
            truth={n: np.array([truth.get(n, np.nan) for truth in truths]) for n in names},
            entries=[Entry(np.arange(index.size), Member(_padded(spectra), origin), {})],
        )


def _padded(spectra: list[Spectra]) -> Spectra:
    """Single spectra on even pixels, made as long as the longest with bad ones."""
    size = max(spectrum.flux.size for spectrum in spectra)
    arrays = np.full((len(Spectra._fields), len(spectra), size), np.nan)
    for row, spectrum in enumerate(spectra):
        first, second = spectrum.wavelength[0, :2]
        arrays[0, row] = first + (second - first) * np.arange(size)
        arrays[1:, row, : spectrum.flux.size] = np.concatenate(spectrum[1:])
    return Spectra(*arrays)
