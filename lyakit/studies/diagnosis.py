"""`lyakit.diagnose`: how a network does on fresh mocks, and what in a spectrum it relies on."""

from dataclasses import replace
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit._support.arguments import checks_types
from lyakit._support.arrays import Array
from lyakit._support.cluster import Cluster
from lyakit._support.constants import LYA
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import item_seed, single_threaded
from lyakit._support.progress import progress_of
from lyakit.inference.fitting import Fitting
from lyakit.inference.loading import load_ready
from lyakit.interfaces.geometry import Geometry
from lyakit.model.parameters import Parameter
from lyakit.model.quality import Quality, Setup, one_of
from lyakit.networks.cutouts import Cutouts
from lyakit.networks.fitter import NetworkFitter
from lyakit.networks.mock_stream import GROUP, Mocks, MockStream
from lyakit.studies import scores
from lyakit.studies.methods import Entrant
from lyakit.studies.mocks import Galaxies, MockCatalogue
from lyakit.studies.trials import Study, study_journal

COUNT = Parameter("count", 20, 10**6)
CHUNK = Parameter("chunk", 0.2, 10, unit="Angstrom")
REACH = 12.0
"""Rest Å either side of line centre over which chunks are tried."""
SCALARS = ("fwhm", "pixel", "z")


@runtime_checkable
class KnowsImportance(Protocol):
    """A trained redshift estimator that can say which wavelengths it relies on."""

    def importance(self) -> xr.Dataset:
        """`importance` on (`offset`, `parameter`) in rest Å of the answer, and the training set's
        `stack` on (`percentile`, `profile_offset`). Offsets are rest Å from line centre."""


@checks_types
def diagnose(
    method: Any = "npe",
    network: storage.PathLike | None = None,
    *,
    quality: dict[str, Any] | None = None,
    count: int = 1000,
    chunk: float | None = 1.0,
    seed: int = 1,
    progress: bool = False,
    **settings: Any,
) -> xr.Dataset:
    """Coverage curves and feature importance (Gurung-López et al. 2022, §3.2.3 and §3.3).

    For a trained redshift estimator there are no mocks: the result is the `importance` of each
    wavelength across its own training set (Gurung-López et al. 2021, Appendix A).

    Args:
        method: a method that is a network, and `network`, its file if it is not the shipped one.
        quality: of the mocks, with the keys of a recipe's; by default, those it was trained on.
        count: how many mocks, drawn from the network's own ranges.
        chunk: the width in rest Å of the pieces that are scrambled; None skips feature importance.
        settings: as for `fit`, such as the `geometry` and its `emulator`. The `misfit` is by
            default 0.

    Returns:
        Each mock's answer and truth; `coverage` on `level`; the training `loss`; and `importance`
        on `offset` and `scalar_importance` on `scalar`: the relative growth of the errors' 68%
        range when that input is replaced by others' values.
    """
    chosen = Entrant.read({"name": method, "network": network, **settings})
    if isinstance(fitter := (loaded := load_ready(chosen)).part, KnowsImportance):
        if quality:
            raise LyakitError(f"{loaded.name} is judged on its training set, at no other quality.")
        return fitter.importance()
    if not isinstance(fitter, NetworkFitter):
        name = loaded.name
        raise LyakitError(f"{name} is not a network. `lyakit benchmark` scores any method.")
    geometry = cast(Fitting, loaded).geometry
    trained, count = fitter.trained(geometry)[0], COUNT.whole(count)
    qualities = [Quality.read(quality)] if quality else trained.quality
    chunk = None if chunk is None else CHUNK.one(chunk)

    shares = np.array([mix.share for mix in qualities])
    counts = np.diff(np.rint(count * shares.cumsum() / shares.sum()), prepend=0).astype(int)
    parts: list[xr.Dataset] = []
    for place in np.flatnonzero(counts).tolist():
        igm = "mean" if qualities[place].igm and fitter.learns_igm else "none"
        matched = chosen.on_mocks().model_copy(update={"igm": igm, "priors": trained.ranges})
        galaxies = Galaxies(geometry=geometry, ranges=trained.ranges, count=counts[place])
        mocks = MockCatalogue(galaxies, qualities[place], item_seed(seed, place))
        with study_journal(None, {}) as journal:
            parts += Study(seed=seed, methods=[matched]).answers(
                [mocks], Cluster(1), progress, journal
            )
    found = xr.concat(parts, "spectrum", data_vars="all", coords="minimal", compat="override")
    found = found.merge(scores.accuracy(found), compat="override")
    found = found.assign_coords(fitter=[fitter.name])
    found = found.drop_sel(parameter="z_sys").isel(fitter=0)
    found["loss"] = xr.DataArray(trained.history[:, 1], {"step": trained.history[:, 0]})
    if chunk:
        with single_threaded():
            importance = _importance(fitter, geometry, qualities, count, chunk, seed, progress)
        found = found.merge(
            importance.reindex(parameter=found["parameter"].values), compat="override"
        )
    return found


def _importance(
    fitter: NetworkFitter,
    geometry: Geometry,
    qualities: list[Quality],
    count: int,
    chunk: float,
    seed: int,
    progress: bool,
) -> xr.Dataset:
    rng = np.random.default_rng(seed)
    network, priors = fitter.trained(geometry)
    stream = MockStream(qualities, geometry, priors, plain=True)
    offsets = chunk * np.arange(-(REACH // chunk), REACH // chunk + 1)

    unknowns = len(network.parameters) + 1

    def errors(mocks: Mocks, told: Cutouts) -> Array:
        """(n, unknowns), when the network sees `told` in place of their cutouts."""
        guess = fitter.best_guess(fitter.outputs_for(fitter.inputs(told), geometry), unknowns)
        return np.asarray(guess - mocks.truth(network.parameters))

    blocks, profiles, fine = [], [], np.linspace(-REACH, REACH, 241)
    for _ in progress_of(range(-(-count // GROUP)), -(-count // GROUP), "Scrambling", progress):
        for mocks in stream.group(rng).mocks():
            cutouts = mocks.cutouts
            other = [one_of(network.quality, rng).draw(rng) for _ in mocks.z]
            rest = (cutouts.edges[:, 1:] + cutouts.edges[:, :-1]) / (2 + 2 * mocks.z[:, None]) - LYA
            good = cutouts.weight > 0
            height = cutouts.flux.max(axis=1, where=good, initial=1e-9, keepdims=True)
            shapes = cutouts.flux / height
            block = [errors(mocks, told) for told in (cutouts, *_misinformed(cutouts, other))]
            # The line stays where it was found, or a scrambled piece might be taken for it.
            for offset in offsets:
                inside, flux = good & (abs(rest - offset) <= chunk / 2), shapes.copy()
                flux[inside] = rng.permutation(shapes[inside])
                scrambled = replace(cutouts, flux=height * flux)
                block.append(errors(mocks._replace(cutouts=scrambled), scrambled))
            blocks.append(block)
            profiles += [
                np.interp(fine, x[ok], y[ok]) for x, y, ok in zip(rest, shapes, good, strict=True)
            ]
    if not blocks:
        raise LyakitError("None of the mocks shows a line. Raise their snr.")

    with scores.quiet_about_nan():
        # A few mocks in which noise was taken for the line would rule a standard deviation.
        low, high = np.nanpercentile(np.concatenate(blocks, axis=1), [16, 84], axis=1)
    scatter = high - low
    growth, split = scatter[1:] / scatter[0] - 1, len(SCALARS)
    return xr.Dataset(
        {
            "scalar_importance": (("scalar", "parameter"), growth[:split]),
            "importance": (("offset", "parameter"), growth[split:]),
            "stack": (("percentile", "profile_offset"), np.percentile(profiles, [16, 50, 84], 0)),
        },
        {
            "parameter": [*network.parameters, "z"],
            "scalar": list(SCALARS),
            "offset": ("offset", offsets, {"units": "Angstrom"}),
            "profile_offset": ("profile_offset", fine, {"units": "Angstrom"}),
            "percentile": [16, 50, 84],
        },
    )


def _misinformed(cutouts: Cutouts, others: list[Setup]) -> list[Cutouts]:
    """With each of the SCALARS taken from `others`, which has a set-up for each line."""
    z, fwhm, pixel = np.transpose(others)
    stretch = (1 + z) / (1 + cutouts.z)
    moved = replace(cutouts, edges=stretch[:, None] * cutouts.edges, peak=stretch * cutouts.peak)
    return [replace(cutouts, fwhm=fwhm), replace(cutouts, pixel=pixel), moved]
