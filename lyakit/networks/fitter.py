"""The base of fitters that are networks: it finds the weights, and says when they do not apply."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array, even_shares, pick
from lyakit._support.errors import LyakitError
from lyakit._support.paths import as_path
from lyakit._support.storage import PathLike, checksum_of
from lyakit.finding.windows import LineWindows
from lyakit.inference.posterior import Posterior
from lyakit.interfaces.degrader import Stage
from lyakit.interfaces.fitter import PosteriorFitter
from lyakit.interfaces.geometry import Geometry
from lyakit.interfaces.samples import Samples
from lyakit.model.default_degraders import is_default
from lyakit.model.forward import INSTRUMENT_STAGES, Model
from lyakit.model.parameters import SHARPNESS
from lyakit.model.prior_choice import user_priors
from lyakit.model.priors import Prior
from lyakit.model.quality import Quality
from lyakit.networks.cutouts import Cutouts
from lyakit.networks.network import Network, signature_of

SAME_GEOMETRY = 0.03
"""Signatures this close are the same model, as a rebuilt emulator's is."""
FAR_BEYOND = 5.0
"""At so many times its widest FWHM, a network's answer means nothing."""


class NetworkFitter(PosteriorFitter):
    """A subclass says what its network sees and learns, and turns its outputs into samples.

    Args:
        network: a file from `lyakit train`, in place of the one that ships for the geometry.
    """

    checked_draws = 8
    fits_jointly = False
    network_kind: ClassVar[str]
    """Fitters of one kind share their weights."""
    weights_folder: ClassVar[Path | None] = None
    """Holds the shipped networks, as `GEOMETRY.KIND.nc`."""
    learns_igm: ClassVar[bool] = False
    learns_continuum: ClassVar[bool] = False
    """Whether it is also trained on spectra whose continuum was subtracted."""
    learns_misfit: ClassVar[bool] = False
    """Whether it is trained on several levels of misfit, and told which one applies."""

    def __init__(self, network: PathLike | None = None) -> None:
        self.network = None if network is None else str(as_path(network).absolute())
        self._loaded: tuple[Geometry, Network, dict[str, Prior]] | None = None
        self.network_sha256 = ""

    @abstractmethod
    def sample(
        self,
        cutouts: Cutouts,
        lines: LineWindows,
        models: Sequence[Model],
        priors: Sequence[Mapping[str, Prior]],
        seeds: Sequence[int],
    ) -> Samples:
        """`fit_many`, given the lines as the network sees them.

        A line's diagnostics may list, as `unfamiliar`, ways in which it lies outside the training.
        """

    @abstractmethod
    def inputs(self, cutouts: Cutouts) -> Array:
        """What the network sees of each line, (n, features). One that was trained on fewer
        features is given the first of them."""

    @abstractmethod
    def targets(self, truth: Array) -> Array:
        """What `loss` compares outputs with, from `truth` of shape (n, unknowns).

        Its columns are each parameter's quantile in its prior (NaN where a mock's model lacks it),
        then the rest Å from the cutout's centre to the true line centre.
        """

    @abstractmethod
    def best_guess(self, outputs: Array, unknowns: int) -> Array:
        """One answer for each row of the network's `outputs`, in the form of `truth` above."""

    @abstractmethod
    def outputs(self, unknowns: int) -> int:
        """The width of the network's last layer."""

    @abstractmethod
    def loss(self, unknowns: int) -> Callable[[Any, Any], Any]:
        """The Keras loss of each row, from (targets, outputs)."""

    def propose(
        self, outputs: Array, present: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draws, (n, k, unknowns), from the posterior that `outputs` describe, in the form of
        `truth` above; and their log density. `present` is a mask of the unknowns that apply."""
        raise LyakitError(f"{self.name} has no posterior to correct, so it takes no lookalikes.")

    def training_priors(
        self, geometry: Geometry, ranges: Mapping[str, tuple[float, float]]
    ) -> dict[str, Prior]:
        """What mocks are drawn from: the geometry's default priors, within `ranges`."""
        _check_has_line(geometry)
        if ranges.keys() & {"z", "z_sys"}:
            raise LyakitError("The range of z belongs under [[quality]].")
        defaults = {p.name: p.default_prior for p in geometry.parameters}
        return defaults | user_priors(Model(geometry, ()), ranges)

    def allows_igm(self, geometry: Geometry) -> bool:
        return any(quality.igm for quality in self.trained(geometry)[0].quality)

    def trained(self, geometry: Geometry) -> tuple[Network, dict[str, Prior]]:
        """The network for this geometry, and the priors that it was trained with."""
        if self._loaded is None or self._loaded[0] is not geometry:
            _check_has_line(geometry)
            path = self._path(geometry)
            network, checksum = _load(path, path.stat().st_mtime_ns if path.exists() else 0)
            if network.kind != self.network_kind:
                raise LyakitError(f"{path} is a network for {network.kind}, not for {self.name}.")
            if network.geometry != geometry.name:
                raise LyakitError(f"{path} is for {network.geometry}, not for {geometry.name}.")
            priors = self.training_priors(geometry, network.ranges)
            then, now = np.array(network.signature), signature_of(geometry, priors)
            if then.shape != now.shape or abs(then - now).max() > SAME_GEOMETRY:
                raise LyakitError(
                    f"{path} was trained on other profiles or priors than {geometry.name} now has. "
                    "Train another with `lyakit train`."
                )
            self._loaded, self.network_sha256 = (geometry, network, priors), checksum
        return self._loaded[1:]

    def fit_posterior(self, posterior: Posterior, seed: int) -> xr.Dataset:
        if len(posterior.windows) > 1:
            raise LyakitError(
                f"{self.name} takes one spectrum at a time, so it serves no joint fit."
            )
        problem = [posterior.model], [posterior.priors], [seed]
        return self.fit_many(posterior.windows[0], *problem).to_dataset()

    def fit_many(
        self,
        lines: LineWindows,
        models: Sequence[Model],
        priors: Sequence[Mapping[str, Prior]],
        seeds: Sequence[int],
    ) -> Samples:
        """A model that the network was not trained with is refused."""
        model, network = models[0], self.trained(models[0].geometry)[0]
        stages = {*INSTRUMENT_STAGES, *([Stage.REST_FRAME] if self.learns_igm else [])}
        own = {d.name for d in model.degraders if d.stage in stages and is_default(d)}
        foreign = [d.name for d in model.degraders if d.name not in own or d.notes]
        unknown = [p.name for p in model.parameters if p.name not in network.parameters]
        foreign += [p.name for p in model.geometry.parameters if p.name in unknown]
        if foreign:
            what = ", ".join(foreign)
            raise LyakitError(f"{self.name} was not trained with this model's {what}. Use mcmc.")
        if SHARPNESS.name in unknown:
            usual = [own[SHARPNESS.name].quantile(np.full(1, 0.5)) for own in priors]
            lines = replace(lines, line_spread=lines.line_spread / usual)
        qualities = [quality for quality in network.quality if quality.igm == bool(model.igm)]
        if not qualities:
            raise LyakitError("The network was trained only with the IGM. Fit with --igm mean.")
        widths = (np.broadcast_to(q.fwhm_at(lines.z)[1], len(lines)) for q in qualities)
        if (lines.fwhm > FAR_BEYOND * np.max(list(widths), axis=0)).any():
            raise LyakitError(f"{self.name} has seen no resolution nearly so low. Use mcmc.")

        samples = self.sample(Cutouts.of(lines, model), lines, models, priors, seeds)
        samples = _completed(samples, unknown, priors)
        shared, notes = [f"it has not seen {n}" for n in unknown if n != SHARPNESS.name], []
        if SHARPNESS.name in unknown:
            notes.append("The network does not fit the sharpness, and takes its prior's median.")
        if model.continuum == "subtracted" and not self.learns_continuum:
            shared.append("it has seen no spectrum without a continuum")
        if self.learns_misfit and network.most_misfit is None:
            notes.append(
                "The network is not told the misfit, and allows for what it was trained on."
            )
        elif self.learns_misfit and model.misfit > (network.most_misfit or 0):
            shared.append(f"a misfit of {model.misfit:g} is above {network.most_misfit:g}")
        if "lsf" in lines.origin:
            notes.append("The network takes the line-spread function for a Gaussian.")
        for row, beyond in enumerate(_beyond(qualities, lines)):
            about = samples.diagnostics[row]
            samples.notes[row] += notes
            if reasons := [*beyond, *shared, *about.pop("unfamiliar", ())]:
                text = f"The network was not trained for this: {'; '.join(reasons)}."
                samples.warnings[row]["outside_training"] = f"{text} Check it with mcmc."
        return samples

    def outputs_for(self, inputs: Array, geometry: Geometry) -> Array:
        """The network's last layer, for each row of `inputs`."""
        perceptron = self.trained(geometry)[0].perceptron
        return perceptron(inputs[:, : len(perceptron.layers[0][0])])

    def _path(self, geometry: Geometry) -> Path:
        if self.network:
            return Path(self.network)
        path = (self.weights_folder or Path()) / f"{geometry.name}.{self.network_kind}.nc"
        if not (self.weights_folder and path.exists()):
            raise LyakitError(
                f"No {self.network_kind} network ships for {geometry.name}. Use mcmc, or make one "
                "with `lyakit train` and give it with --network."
            )
        return path


def _completed(
    samples: Samples, unknown: Sequence[str], priors: Sequence[Mapping[str, Prior]]
) -> Samples:
    """The `samples`, with the `unknown` parameters drawn from each line's priors."""
    values = dict(samples.values) | {name: np.empty(samples.values["z"].shape) for name in unknown}
    for stream, name in enumerate(unknown, 1):
        for row, own in enumerate(priors):
            prior = own[name].given({n: x[row] for n, x in values.items()})
            values[name][row] = prior.quantile(even_shares(values["z"].shape[1], stream))
    return replace(samples, values=values)


def _check_has_line(geometry: Geometry) -> None:
    if not geometry.needs_line:
        raise LyakitError(f"A network sees only a line, so none can fit {geometry.name}. Use mcmc.")


def _beyond(qualities: Sequence[Quality], lines: LineWindows) -> list[list[str]]:
    """For each line, the ways in which it lies outside the quality that it is most like."""
    snr = pick(lines.flux, lines.peak) / pick(lines.error, lines.peak)
    excesses = [quality.beyond(lines.z, lines.fwhm, lines.pixel, snr) for quality in qualities]
    applies = np.array([[excess.applies for excess in each] for each in excesses])
    nearest, found = applies.sum(axis=1).argmin(axis=0), [list[str]() for _ in snr]
    for row in np.flatnonzero(applies.any(axis=1).all(axis=0)).tolist():
        found[row] = [e.describe(row) for e in excesses[nearest[row]] if e.applies[row]]
    return found


@lru_cache(maxsize=4)
def _load(path: Path, _modified: int) -> tuple[Network, str]:
    return Network.load(path), checksum_of(path)
