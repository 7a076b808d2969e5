"""The networks of Gurung-López et al. (2021, §4.2), trained on a survey's own follow-up sample."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

import lyakit
from lyakit import Array, LineWindows
from lyakit_redshift import importance, peaks

NODES = 1.5 * np.sinh(np.linspace(-1, 1, 97) * np.arcsinh(8 / 1.5))
"""Rest Å from the maximum at which the network sees the profile."""
PLACES = np.concatenate([NODES[::2], NODES])
"""The rest Å of each input: first the profile itself, then the same on a logarithmic scale."""
FAINTEST = 0.002
"""The logarithmic scale turns linear below this share of the peak."""
FEWEST = 50
QUANTILES = 200
UNLIKE = 1.5
"""Spectra that are fainter than the training's, or differ in resolution, by this factor are
flagged."""


class NnUniform(lyakit.TrainableEstimator):
    """A network of one hidden layer, trained on a random share of a sample.

    Args:
        network: the file of a trained one.
        share: of the sample, to train on.
        width: of the hidden layer.
    """

    name = "nn-uniform"

    def __init__(
        self, network: str | os.PathLike[str] | None = None, share: float = 1.0, width: int = 128
    ) -> None:
        self.share = float(lyakit.Parameter("share", 1e-6, 1).check(share))
        self.width = int(lyakit.Parameter("width", 2, 2048).check(width))
        self._trained = None if network is None else lyakit.Regression.load(network, self.name)

    def choose(self, brightness: Array, seed: int) -> Array:
        return np.random.default_rng(seed).permutation(brightness.size)[: self._count(brightness)]

    def train(self, lines: Sequence[LineWindows], z_sys: Array, seed: int) -> None:
        if z_sys.size < FEWEST:
            raise lyakit.LyakitError(
                f"{self.name} needs at least {FEWEST} galaxies to train on, but has {z_sys.size}. "
                "Raise the share, or use a calibrated estimator such as best."
            )
        inputs, maxima = map(np.concatenate, zip(*map(_inputs, lines), strict=True))
        offsets = lyakit.LYA * (lyakit.LYA * (1 + z_sys) / maxima - 1)
        element = np.percentile(np.concatenate([_element(group) for group in lines]), [2, 98])
        about = {"method": self.name, "galaxies": z_sys.size, "element": element.tolist()}
        about["least_snr"] = np.percentile(np.concatenate([group.snr for group in lines]), 2).item()
        self._trained = network = lyakit.Regression.fit(inputs, offsets, self.width, seed, about)
        # The training set is not kept, so what it shows is kept with the network.
        network.about["importance"] = importance.measured(network, inputs, PLACES, offsets)

    def importance(self) -> xr.Dataset:
        """Which wavelengths it relies on (Appendix A), as `lyakit.diagnose` gives that."""
        if (stored := self._network().about.get("importance")) is None:
            raise lyakit.LyakitError(
                "This network is from a release that did not keep its importance. Train it again."
            )
        return importance.as_dataset(stored)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        self._network().save(path, overwrite)

    def estimate_lines(self, lines: LineWindows) -> Array:
        inputs, maxima = _inputs(lines)
        network = self._network()
        offsets = network(inputs)[:, None] + network.error_quantiles(QUANTILES)
        return np.asarray(maxima[:, None] * (1 + offsets / lyakit.LYA) / lyakit.LYA - 1)

    def estimate_many(self, lines: LineWindows, seed_of: Callable[[int], int]) -> lyakit.Samples:
        samples = super().estimate_many(lines, seed_of)
        least = self._network().about.get("least_snr", 0)
        text = (
            f"The network was trained on lines with a signal-to-noise of {least:.3g} or more, so "
            "its error is too small for this fainter one."
        )
        for row in np.flatnonzero((lines.snr < least / UNLIKE) & ~lines.noiseless).tolist():
            samples.warnings[row] = {"outside_training": text} | samples.warnings[row]
        return samples

    def remarks(self, lines: LineWindows) -> dict[str, Any]:
        about, element = self._network().about, np.median(_element(lines))
        low, high = about["element"]
        note = f"The network, and its error, come from {about['galaxies']} galaxies."
        text = (
            f"The network was trained at a rest-frame resolution of {low:.2g} to {high:.2g} Å, "
            f"not {element:.2g}."
        )
        is_like = low / UNLIKE <= element <= high * UNLIKE
        return {"notes": [note], "warnings": {} if is_like else {"outside_training": text}}

    def _count(self, brightness: Array) -> int:
        return round(self.share * brightness.size)

    def _network(self) -> lyakit.Regression:
        if self._trained is None:
            raise lyakit.LyakitError(
                f"{self.name} must first learn from galaxies of known redshift. Make a network "
                "with `lyakit train`, and give it with --network."
            )
        return self._trained


class NnBright(NnUniform):
    """The same network, trained on the brightest share of a sample."""

    name = "nn-bright"

    def __init__(
        self, network: str | os.PathLike[str] | None = None, share: float = 0.5, width: int = 128
    ) -> None:
        super().__init__(network, share, width)

    def choose(self, brightness: Array, seed: int) -> Array:
        return np.argsort(-brightness, kind="stable")[: self._count(brightness)]


def _inputs(lines: LineWindows) -> tuple[Array, Array]:
    """Each profile about its maximum, and the maximum's observed Å.

    The profile comes twice: over its height (Eq. 8), and on a scale that is logarithmic down to the
    noise. That shows the faint blue peak and the foot, which say most about line centre.
    """
    inside = peaks.line_pixels(lines)
    excess, top = peaks.above_continuum(lines, inside), peaks.highest(lines.flux, inside).centre
    maxima, last = lines.at(top), lines.flux.shape[1] - 1
    position = np.clip(top[:, None] + NODES * (maxima / lyakit.LYA / lines.pixel)[:, None], 0, last)
    index, rows = np.minimum(position.astype(np.intp), last - 1), np.arange(len(lines))[:, None]
    below, above = excess[rows, index], excess[rows, index + 1]
    profile = below + (position - index) * (above - below)
    height = np.maximum(abs(profile).max(axis=1, keepdims=True), 1e-300)
    around = np.clip(lines.peak[:, None] + np.arange(-8, 9, 2), 0, last)
    noise = np.minimum(np.sort(lines.error[rows, around])[:, 4:5] / height, 1)
    noise *= ~lines.noiseless[:, None]
    profile, softening = profile / height, np.hypot(FAINTEST, 2 * noise)
    compressed = np.arcsinh(profile / softening) / np.arcsinh(1 / softening)
    return np.hstack([profile[:, ::2], compressed], dtype=np.float32), maxima


def _element(lines: LineWindows) -> Array:
    """The rest Å that the resolution and the pixels together blur a line by."""
    return np.asarray(
        np.hypot(np.nan_to_num(lines.fwhm), lines.pixel) * lyakit.LYA / lines.at(lines.peak)
    )
