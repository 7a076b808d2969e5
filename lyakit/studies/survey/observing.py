"""A population's lines as a spectrograph records them (Gurung-López et al. 2021, §6.1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, Values
from lyakit._support.constants import LYA
from lyakit._support.parallel import item_seed
from lyakit.finding.finder import find_lines
from lyakit.finding.windows import LineWindows
from lyakit.inference.method import Job, Method
from lyakit.inference.pipeline import analyse_windows
from lyakit.interfaces.degrader import Batch, Degrader, Stage
from lyakit.interfaces.geometry import Geometry
from lyakit.model.default_degraders import default_degrader
from lyakit.model.forward import Model
from lyakit.model.mocks import draw_values, even_pixels, record
from lyakit.model.quality import Setup
from lyakit.studies.survey.population import Population
from lyakit.studies.survey.profiles import Emitters

HALF_RANGE = 23.0
"""Rest Å: room for the search, and for the window of a line at its edge."""
MOCK = xr.Dataset(attrs={"mock": "survey"})


class SpectralQuality(NamedTuple):
    """Rest Å, and the peak signal-to-noise of the faintest galaxy, which is infinite if ideal."""

    fwhm: float
    pixel: float
    snr: float

    def __str__(self) -> str:
        if self == IDEAL:
            return "ideal"
        return f"Rest FWHM {self.fwhm:.3g} Å, pixel {self.pixel:.3g} Å, S/N {self.snr:g}"


IDEAL = SpectralQuality(0.0, 0.1, np.inf)


class Observed(NamedTuple):
    """The `lines` that were found, whose `index` is into the true redshifts `z`. These vary within
    a pixel, so the grid gives no hint of them."""

    lines: list[LineWindows]
    z: Array
    seed: int

    def errors(self, method: Method) -> Array:
        """The assigned less the true Lyα wavelength of each galaxy, in rest Å; NaN if it failed."""
        job = Job(self.z, [method.known] * self.z.size, partial(item_seed, self.seed), kept=1)
        results = analyse_windows(method, ([lines] for lines in self.lines), job)
        results.raise_unexpected()
        if results.failures and len(results.failures) == len(results):
            raise results.failures[0]
        z = np.full(self.z.size, np.nan)
        z[results.index] = results.quantity("z_sys").at.p50
        return np.asarray(LYA * (z - self.z) / (1 + self.z))


@dataclass(frozen=True)
class Spectrograph:
    """`faintest` is the luminosity that has the signal-to-noise of `quality` (Eq. 17). The
    parameters of any further `degraders` are drawn from their priors."""

    population: Population
    quality: SpectralQuality
    degraders: Sequence[Any]
    faintest: float
    seed: int

    def observe(self, values: Values, number: int) -> Observed:
        """A chunk of galaxies. Its `number` seeds the noise."""
        rng, emitters = np.random.default_rng([self.seed, 2, number]), self.population.emitters()
        stretch, (fwhm, pixel, snr) = 1 + emitters.z, self.quality
        setup = Setup(emitters.z, stretch * max(fwhm, 1e-3), stretch * pixel)
        pixels = even_pixels(setup, setup.pixel, half_range=HALF_RANGE)
        noise = [_Noise(self.faintest / snr)] if np.isfinite(snr) else []
        model = Model.assemble(_Lines(emitters), setup.z, "none", [*noise, *self.degraders])
        if not fwhm:
            lsf = default_degrader(Stage.INSTRUMENT).name
            model = replace(model, degraders=tuple(d for d in model.degraders if d.name != lsf))
        count = len(values["luminosity"])
        z = emitters.z + setup.pixel / LYA * rng.uniform(-0.5, 0.5, count)
        drawn = draw_values(model, {}, emitters.z, count, rng)[0]
        spectra = record(model, pixels, {**values, **drawn, "z": z}, rng)
        found = find_lines(spectra, np.full(count, emitters.z), MOCK, identify=False)
        return Observed(found.windows, z, item_seed(self.seed, number))


class _Lines(Geometry):
    """The galaxies' lines as they reach the telescope: past the IGM, and with no continuum."""

    name, parameters = "population", ()

    def __init__(self, emitters: Emitters) -> None:
        self._emitters, self.offsets = emitters, emitters.geometry.offsets

    def evaluate(self, values: Values) -> Array:
        return self._emitters.lines(values).flux


@dataclass(frozen=True)
class _Noise(Degrader):
    """A galaxy of this `luminosity` has a peak signal-to-noise of 1."""

    luminosity: float
    name, stage = "survey noise", Stage.NOISE

    def prepare(self, spectrum: xr.Dataset) -> Callable[[Batch], Batch]:
        def add_noise(batch: Batch) -> Batch:
            assert batch.rng
            error = (batch.flux.max(axis=1) * self.luminosity / batch.values["luminosity"])[:, None]
            noise = error * batch.rng.standard_normal(batch.flux.shape, np.float32)
            return replace(batch, flux=batch.flux + noise, error=error * np.ones_like(noise))

        return add_noise
