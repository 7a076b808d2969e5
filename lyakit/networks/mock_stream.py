"""Training mocks, made in groups that share their pixels, and never all held at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.ndimage import convolve1d

from lyakit._support.arrays import Array
from lyakit._support.constants import LYA, SPEED_OF_LIGHT
from lyakit.finding.finder import find_lines
from lyakit.finding.windows import FLANKS, HALF_WINDOW, LineWindows
from lyakit.inference.covariance import MISFIT, ROUGH_SHARE, ROUGH_WIDTH, misfit_of
from lyakit.inference.likelihood import tilt_of
from lyakit.interfaces.geometry import Geometry
from lyakit.model.forward import SUBTRACTED_PROBABILITY, Continuum, Model
from lyakit.model.mocks import draw_values, even_pixels, record
from lyakit.model.priors import Prior
from lyakit.model.quality import Quality, Setup, log_uniform, one_of
from lyakit.model.roughness import Roughness
from lyakit.networks.cutouts import Cutouts, pixels_to_merge
from lyakit.spectra.many import Spectra
from lyakit.spectra.pixels import velocity

GROUP = 128
HALF_RANGE = 24.0
"""A mock reaches so many rest Å either side of its line. Its ends then seldom fall in a window,
where they would show its centre."""
EXTRA_BLUR = 20.0, 150.0
"""The range of extra blur in km/s, since an extended galaxy is seen at less than the nominal
resolution."""
TOLD_OF_CONTINUUM = 0.1
MOST_MISFIT = 0.3
MISFIT_SHARES = 0.35, 0.5, 0.15
"""The shares of groups that have no misfit, the default misfit, and any up to MOST_MISFIT."""
LESSONS = 6
"""A mock that the likelihood teaches gives so many targets, and is so many times rarer."""
MOCK = xr.Dataset(attrs={"mock": "training"})


class Mocks(NamedTuple):
    """Mocks that show a line, with what a network should learn of them.

    Attributes:
        rows: their positions in their group.
        quantiles: where each parameter lies in its prior, from 0 to 1.
        z: the true redshifts.
        model: that with which they would be fitted.
    """

    lines: LineWindows
    model: Model
    cutouts: Cutouts
    rows: Array
    quantiles: dict[str, Array]
    z: Array

    def truth(self, names: Sequence[str]) -> Array:
        """The quantiles of these parameters, then the line's offset in rest Å, as
        `NetworkFitter.targets` takes them."""
        columns = [self.quantiles.get(name, np.full(self.z.size, np.nan)) for name in names]
        return np.column_stack([*columns, LYA * ((1 + self.z) / (1 + self.cutouts.z) - 1)])


class Group(NamedTuple):
    """Mocks on the same pixels, before their lines are found."""

    setup: Setup
    model: Model
    spectra: Spectra
    quantiles: dict[str, Array]
    z: Array

    def mocks(self) -> Iterator[Mocks]:
        """The mocks in which the line finder finds a line, as it would in a user's spectrum."""
        guesses = np.full(self.z.size, self.setup.z)
        for lines in find_lines(self.spectra, guesses, MOCK, identify=False).windows:
            cutouts, rows = Cutouts.of(lines, self.model), lines.index
            # The finest pixels were made already merged.
            cutouts = replace(cutouts, pixel=np.full(rows.size, self.setup.pixel))
            quantiles = {name: values[rows] for name, values in self.quantiles.items()}
            yield Mocks(lines, self.model, cutouts, rows, quantiles, self.z[rows])


@dataclass(frozen=True)
class MockStream:
    """An endless source of training mocks.

    Attributes:
        priors: of the geometry's parameters.
        rough: the share of groups that have more than a smooth misfit.
        subtracts: whether some mocks have had their continuum subtracted.
        misfits: whether most groups have the misfit that the likelihood allows for.
        plain: whether to leave out the masks, sky lines and slopes of real spectra.
        lookalikes: if any are given, mocks that have misfit are made by these geometries, and
            stand for real lines. Only the likelihood can say what is to be learnt from those.
    """

    qualities: Sequence[Quality]
    geometry: Geometry
    priors: Mapping[str, Prior]
    rough: float = 0.0
    subtracts: bool = False
    misfits: bool = False
    plain: bool = False
    lookalikes: Sequence[Geometry] = ()

    def group(self, rng: np.random.Generator) -> Group:
        quality = one_of(self.qualities, rng)
        levels = 0.0, MISFIT, rng.uniform(0, MOST_MISFIT)
        shares = np.multiply(MISFIT_SHARES, [LESSONS if self.lookalikes else 1, 1, 1])
        misfit = rng.choice(levels, p=shares / shares.sum()) if self.misfits else 0.0
        source, share = self.geometry, 1.0
        if misfit and self.lookalikes:  # Real lines are smoother than the likelihood allows for.
            source, share = (
                self.lookalikes[int(rng.integers(len(self.lookalikes)))],
                rng.random() ** 2,
            )
        setup = quality.draw(rng)
        rough = rng.random() < self.rough and (misfit or not self.misfits)
        merged = int(pixels_to_merge(setup.pixel, setup.z))
        blur = log_uniform(EXTRA_BLUR, rng) * bool(rough and rng.random() < 0.5)
        fwhm = np.hypot(setup.fwhm, LYA * (1 + setup.z) * blur / SPEED_OF_LIGHT)
        pixels = even_pixels(setup._replace(fwhm=fwhm), merged * setup.pixel, 0, HALF_RANGE)

        continuum: Continuum = "auto"
        if self.subtracts and rng.random() < TOLD_OF_CONTINUUM:
            continuum = "subtracted" if rng.random() < 0.5 else "present"
        igm = "mean" if quality.igm else "none"
        extra = [Roughness(share < 1 or not misfit)] if rough else []
        model = Model.assemble(self.geometry, setup.z, igm, (), continuum, misfit)
        maker = Model.assemble(source, setup.z, igm, extra)
        priors = self.priors if source.name == self.geometry.name else {}
        values, quantiles = draw_values(maker, priors, setup.z, GROUP, rng)
        values["z"] = setup.z + merged * setup.pixel / LYA * rng.uniform(-0.5, 0.5, GROUP)
        wavelength, flux, *_ = record(maker, pixels, values, rng)

        speed = velocity(wavelength[0], LYA * (1 + setup.z))
        snr = log_uniform(quality.snr, rng, (GROUP, 1)) * np.sqrt(merged)
        flux *= snr / np.maximum(flux.max(axis=1, keepdims=True), 1e-30)
        if self.plain:
            observed, error = rng.normal(flux), np.ones_like(flux)
        else:
            level = flux[:, (abs(speed) > FLANKS * HALF_WINDOW) & (abs(speed) < _reach(speed))]
            level = level.mean(axis=1, keepdims=True)
            flux += np.minimum(flux, level) * tilt_of(speed) * rng.standard_normal((GROUP, 1))
            observed, error = _observed(flux, snr, speed * LYA / SPEED_OF_LIGHT, rng)
            if self.subtracts:
                is_taken = rng.random((GROUP, 1)) < SUBTRACTED_PROBABILITY[continuum]
                in_window = (abs(speed) < _reach(speed)).sum()
                offset = rng.standard_normal((GROUP, 1)) / np.sqrt(in_window)
                observed -= is_taken * (level + offset)
            if misfit:
                blur = SPEED_OF_LIGHT * setup.fwhm / wavelength[0].mean()
                observed += _misfit(observed, error, speed, blur, share * misfit, rng)
        spectra = Spectra(wavelength, observed, error, np.broadcast_to(setup.fwhm, flux.shape))
        return Group(setup, model, spectra, quantiles, values["z"])


def _reach(speed: Array) -> float:
    """The km/s that a window reaches on either side of its line."""
    return max(HALF_WINDOW, 8 * float(speed[1] - speed[0]))


def _misfit(
    flux: Array, error: Array, speed: Array, blur: float, share: float, rng: np.random.Generator
) -> Array:
    """A random draw of the misfit that the likelihood allows for."""
    step = speed[1] - speed[0]
    size, length = misfit_of(flux, error, speed, step, blur, share)
    # White noise under a two-sided exponential has the Matérn-3/2 covariance.
    reach = int(4 * length / step) + 1
    kernel = np.exp(-np.sqrt(3) * step * abs(np.arange(-reach, reach + 1)) / length)
    white = rng.standard_normal(flux.shape, np.float32)
    smooth = convolve1d(white, kernel / np.linalg.norm(kernel), mode="wrap")
    rough = ROUGH_SHARE * np.sqrt(ROUGH_WIDTH / step) * rng.standard_normal(flux.shape, np.float32)
    return np.asarray(size * (smooth + rough))


def _observed(
    flux: Array, peak: Array, offsets: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Noisy flux and its stated errors, for flux in units of the typical noise."""
    variance, good = np.ones(offsets.size), np.ones(offsets.size, bool)
    if rng.random() < 0.4:  # Sky lines.
        for centre in rng.uniform(offsets[0], offsets[-1], rng.integers(1, 12)):
            distance = (offsets - centre) / log_uniform((0.1, 1.5), rng)
            variance += log_uniform((0.3, 100), rng) / (1 + distance**4)
    if rng.random() < 0.3:
        good &= rng.random(offsets.size) > log_uniform((0.005, 0.25), rng)
    if rng.random() < 0.25:
        good &= abs(offsets - rng.uniform(-15, 15)) > log_uniform((0.1, 3), rng)
    if rng.random() < 0.15:  # The spectrum ends nearby.
        good &= rng.choice([-1, 1]) * offsets < rng.uniform(0, 20)
    good |= good.sum() < 8

    noise = rng.standard_normal(flux.shape, np.float32)
    if rng.random() < 0.35:  # Resampling correlates the noise.
        lags, decay = np.arange(-12, 13), rng.uniform(0.05, 0.8)
        kernel = decay ** lags[12:] if rng.random() < 0.5 else decay ** (2 * lags**2)
        noise = convolve1d(noise, kernel / np.linalg.norm(kernel), mode="wrap")
    if rng.random() < 0.7:
        error = np.broadcast_to(np.sqrt(variance), flux.shape)
        return flux + noise * error, np.where(good, error, np.inf)

    # The line's own photons add noise. Errors follow the noisy counts, never the model's.
    line_share = rng.random(peak.shape) * np.minimum(peak / 15, 0.97)
    background, gain = (1 - line_share) * variance, line_share / peak
    flux = flux + noise * np.sqrt(background + gain * np.maximum(flux, 0))
    return flux, np.where(good, np.sqrt(background + gain * np.maximum(flux, 0)), np.inf)
