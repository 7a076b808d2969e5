"""`lyakit train`: from a recipe to a network's file, resumable after a kill."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import count
from pathlib import Path

import numpy as np

from lyakit._support import storage
from lyakit._support.config import Source, fingerprint
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import map_in_threads
from lyakit._support.paths import as_path
from lyakit.model.forward import Model
from lyakit.networks.fitter import NetworkFitter
from lyakit.networks.mock_stream import GROUP, LESSONS, MOST_MISFIT, MockStream
from lyakit.networks.network import Network, signature_of
from lyakit.networks.perceptron import Perceptron
from lyakit.networks.recipe import Recipe
from lyakit.networks.teaching import likelier_draws
from lyakit.networks.training import (
    Examples,
    from_keras,
    keras_perceptron,
    shuffled,
    start_from,
    train,
)
from lyakit.registry import load_fitter, load_geometry

RAREST_LINE = 0.01
"""The least share of mocks that must show a line."""


def train_network(
    recipe: Source | Recipe,
    output: storage.PathLike,
    *,
    work: storage.PathLike | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Path:
    """Train a network on streamed mocks, write it, and return its path.

    Args:
        recipe: a TOML file, or a dictionary of the same content.
        output: the netCDF file to write.
        work: the folder for checkpoints; by default `output` with the suffix `.build`. The same
            call resumes from it. Work from another recipe is kept apart, never reused.
        overwrite: whether `output` may replace a file that is not a network.
        workers: threads that make mocks; by default, all cores.
        progress: whether to report progress on standard error.
    """
    plan = Recipe.read(recipe)
    output = storage.check_output(output, "network", overwrite, [recipe, plan])
    if output.suffix != ".nc":
        raise LyakitError(f"A network is a netCDF file: end {output} in .nc.")
    fitter = load_fitter(plan.fitter)
    if not isinstance(fitter, NetworkFitter):
        raise LyakitError(f"The fitter {plan.fitter!r} is not a network, so it needs no training.")
    if not fitter.learns_igm and any(quality.igm for quality in plan.quality):
        raise LyakitError(f"{fitter.name} ignores the IGM. Take igm out of the recipe.")
    if plan.lookalikes and not fitter.learns_misfit:
        raise LyakitError(f"{fitter.name} is not told the misfit, so it takes no lookalikes.")
    geometry = plan.load_geometry()
    priors = fitter.training_priors(geometry, plan.ranges)
    signature = signature_of(geometry, priors).round(4).tolist()
    models = (
        Model.assemble(geometry, z, "mean" if q.igm else "none") for q in plan.quality for z in q.z
    )
    names = list({p.name: None for model in models for p in model.parameters})
    lookalikes = [load_geometry(name) for name in plan.lookalikes]
    learnt = fitter.learns_continuum, fitter.learns_misfit
    stream = MockStream(plan.quality, geometry, priors, plan.rough, *learnt, lookalikes=lookalikes)

    def examples_of(so_far: Perceptron | None, seed: list[int]) -> Examples:
        rng, found = np.random.default_rng(seed), []
        for mocks in stream.group(rng).mocks():
            inputs = fitter.inputs(mocks.cutouts).astype(np.float32, copy=False)
            if so_far and mocks.model.misfit:
                own = {p.name for p in mocks.model.parameters}
                present = np.array([*(name in own for name in names), True])
                proposed = fitter.propose(so_far(inputs), present, rng)
                truth = likelier_draws(mocks, priors, names, *proposed)
                found.append((inputs.repeat(LESSONS, axis=0), truth))
            else:
                found.append((inputs, mocks.truth(names)))
        return _joined(found) if found else (np.empty((0, 0)), np.empty((0, 0)))

    @lru_cache(maxsize=plan.reuse)
    def fresh(number: int, wanted: int) -> Examples:
        seeds = ([plan.seed, number, index] for index in count())
        so_far = from_keras(model) if lookalikes and wanted > 1 else None
        groups = map_in_threads(partial(examples_of, so_far), seeds, workers)
        inputs, truth = _gather(groups, wanted)
        return inputs, fitter.targets(truth).astype(np.float32)

    def examples(size: int, number: int) -> Examples:
        """A mock is used once in each of several rounds."""
        wanted = math.ceil(size / plan.reuse)
        shares = [fresh(number + later, wanted) for later in range(plan.reuse)]
        return shuffled(_joined(shares), size, [plan.seed, number])

    width = fresh(0, 1)[0].shape[1]
    model = keras_perceptron(width, fitter.outputs(len(names) + 1), plan.network, plan.seed)
    settings = plan.model_dump(mode="json", exclude={"emulator", "grid", "sharpening", "start"})
    if plan.start:
        start_from(model, Network.load(plan.start).perceptron)
        settings["start"] = storage.checksum_of(plan.start)
    stage = f"training-{fingerprint([settings, signature, storage.versions()['lyakit']])}"
    folder = storage.make_folder(as_path(work or output.with_suffix(".build")) / stage)
    perceptron, history = train(
        model,
        fitter.loss(len(names) + 1),
        examples,
        plan.network,
        checkpoint=folder / f"{fitter.network_kind}.npz",
        progress=progress,
    )
    Network(
        kind=fitter.network_kind,
        geometry=geometry.name,
        parameters=names,
        ranges=plan.ranges,
        quality=plan.quality,
        signature=signature,
        perceptron=perceptron,
        history=history,
        provenance={"recipe": settings},
        sharpening=plan.sharpening,
        most_misfit=MOST_MISFIT if fitter.learns_misfit else None,
    ).save(output, overwrite)
    return output


def _gather(groups: Iterator[Examples], wanted: int) -> Examples:
    kept, total = [], 0
    for tried, (inputs, targets) in enumerate(groups, 1):
        total += len(inputs)
        if len(inputs):
            kept.append((inputs, targets))
        if total >= wanted:
            break
        if tried > 100 and total < RAREST_LINE * tried * GROUP:
            raise LyakitError("Hardly any of the recipe's mocks show a line. Raise their snr.")
    return _joined(kept)


def _joined(parts: list[Examples]) -> Examples:
    return np.concatenate([x for x, _ in parts]), np.concatenate([y for _, y in parts])
