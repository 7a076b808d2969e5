"""A batch's galaxies fitted again under other priors, from its `results.nc` alone."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit._support.arrays import Array
from lyakit._support.cluster import Cluster
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import item_seed
from lyakit._support.paths import as_path, is_file
from lyakit._support.progress import progress_of
from lyakit.catalogues.batch_files import WINDOW_SIZE, WINDOW_START, WINDOWS
from lyakit.catalogues.packed_windows import unpacked_windows
from lyakit.catalogues.runner import CRASHED, Run
from lyakit.inference.config import FitConfig
from lyakit.inference.fitting import Fitting
from lyakit.inference.loading import load_method
from lyakit.inference.method import Job, Method
from lyakit.inference.pipeline import analyse_windows
from lyakit.model.prior_choice import user_priors
from lyakit.model.priors import Prior, describe_prior
from lyakit.results.galaxies import OK, Results

OF_THE_FITTER = "method", "options", "network"
OF_THE_MODEL = (
    *("geometry", "emulator", "grid", "igm", "degraders"),
    *("misfit", "continuum", "default_priors", "priors"),
)
FILE, OBJECT = "lyakit_file", "lyakit_object"
"""The keys that mark a stored setting as a file, or as an object that could not be stored."""
MEASURED = "flux", "luminosity", "ew", "f_esc"
"""Quantities that a refit leaves out: no prior changes them, and they need more pixels."""


class CannotRefit(LyakitError):  # noqa: N818
    """A batch cannot fit its galaxies again. The message says why."""


class _Task(NamedTuple):
    """The packed `windows` of a `row` of the batch, and its `place` among those asked for."""

    place: int
    row: int
    windows: bytes


def refit(
    batch: xr.Dataset,
    rows: Array,
    priors: Mapping[str, Prior],
    samples: int,
    *,
    misfit: float | None = None,
    workers: int | None = None,
    progress: bool = True,
    label: str = "Fitting again",
) -> Results:
    """Fit these `rows` of an open batch again, by a fitter that gives the evidence.

    No peak is expected to lie to the red of systemic: a free redshift has a flat prior, and any
    other has only the user's prior, or that of the other lines.

    Args:
        priors: they replace the batch's, for the galaxies that have those parameters.
        misfit: in place of the batch's.
        samples: how many to keep of each quantity, if the fitter draws so many.

    Returns:
        A row for each of the `rows`, in their order, which is also its `index`. The MEASURED
        quantities and the flags of the search are left out, since the batch's still hold.
    """
    cluster, rows = Cluster(workers), np.asarray(rows, int)
    about = json.loads(batch.attrs.get("lyakit_metadata", "{}"))
    _check_stored(batch, about, rows)
    try:
        config = _config_of(about["settings"], has_evidence="log_evidence" in batch)
        config = config if misfit is None else FitConfig.of(config, misfit=misfit)
        checked = user_priors(cast(Fitting, load_method(config, "fit")).problems.fullest, priors)
    except LyakitError as error:
        raise CannotRefit(f"The batch's galaxies cannot be fitted again. {error}") from None

    def tasks() -> Iterator[_Task]:
        starts, sizes = (batch[name].values[rows].tolist() for name in (WINDOW_START, WINDOW_SIZE))
        for place, (start, size) in enumerate(zip(starts, sizes, strict=True)):
            windows = batch.variables[WINDOWS][start : start + size].values.tobytes()
            yield _Task(place, int(rows[place]), windows)

    def crashed(task: _Task) -> Results:
        return Results.failed({task.place: LyakitError(CRASHED)})

    work = partial(_refit_one, Run(config, about["seed"], samples), checked)
    with closing(cluster.as_completed(work, tasks(), crashed)) as done:
        results = Results.joined(fit for _, fit in progress_of(done, rows.size, label, progress))
    return replace(results, index=rows)


def settings_to_store(method: Method) -> dict[str, Any]:
    """What `refit` needs of a fitter's settings, as JSON holds it; nothing for another method."""
    if not isinstance(method, Fitting):
        return {}
    config, model = method.config, method.problems.fullest
    checked, priors = user_priors(model, config.priors), dict[str, Any]()
    for parameter in (p for p in model.parameters if p.name in checked):
        # Bounds keep the shape of each galaxy's default prior, which can depend on its redshift.
        given = config.priors[parameter.name]
        is_pair = isinstance(given, tuple | list) or getattr(given, "shape", ()) == (2,)
        priors[parameter.name] = (
            parameter.check(given).tolist() if is_pair else describe_prior(checked[parameter.name])
        )
    settings = {name: _stored(getattr(config, name)) for name in (*OF_THE_FITTER, *OF_THE_MODEL)}
    return settings | {"priors": priors}


def _check_stored(batch: xr.Dataset, about: Mapping[str, Any], rows: Array) -> None:
    if "z" not in batch:
        raise CannotRefit("The batch fitted no model, so its galaxies cannot be fitted again.")
    if not about.get("settings"):
        raise CannotRefit(
            "An earlier lyakit made the batch, and did not keep its spectra, so its galaxies "
            "cannot be fitted again. Run `lyakit batch` again."
        )
    count = batch.sizes["spectrum"]
    for row in rows[(rows < 0) | (rows >= count)]:
        raise CannotRefit(f"The batch has no row {row}: they run from 0 to {count - 1}.")
    sizes = batch[WINDOW_SIZE].values if WINDOWS in batch else np.zeros(count)
    for row in rows[sizes[rows] == 0]:
        why = "it is a stack" if batch["status"].values[row] == OK else "it failed in the batch"
        name = str(batch["name"].values[row])
        raise CannotRefit(f"{name!r} cannot be fitted again, because {why}.")


def _config_of(settings: Mapping[str, Any], has_evidence: bool) -> FitConfig:
    config = FitConfig.of(**{name: _rebuilt(settings[name], name) for name in OF_THE_MODEL})
    # If the batch's sampler cannot be rebuilt, the default one gives the same posterior.
    with suppress(LyakitError):
        if has_evidence:
            fitter = {name: _rebuilt(settings[name], name) for name in OF_THE_FITTER}
            return load_method(FitConfig.of(config, **fitter)).config
    return config


def _stored(value: Any) -> Any:
    if isinstance(value, str | Path) and ("." in Path(value).name or isinstance(value, Path)):
        if is_file(value):
            return {FILE: str(as_path(value).absolute()), "sha256": storage.checksum_of(value)}
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, list | tuple):
        return list(map(_stored, value))
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _stored(item) for key, item in value.items()}
    return {OBJECT: getattr(value, "__name__", type(value).__name__)}


def _rebuilt(stored: Any, setting: str) -> Any:
    """The inverse of `_stored`."""
    if isinstance(stored, list):
        return [_rebuilt(item, setting) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if OBJECT in stored:
        raise LyakitError(
            f"Its setting {setting} held a Python object ({stored[OBJECT]}), which a file cannot "
            "keep. Run the batch again with a name or a file in its place."
        )
    if FILE not in stored:
        return {key: _rebuilt(item, setting) for key, item in stored.items()}
    if not is_file(path := stored[FILE]) or storage.checksum_of(path) != stored["sha256"]:
        raise LyakitError(
            f"The file {path} of its setting {setting} is gone, or has changed. Put it back, or "
            "run the batch again."
        )
    return path


def _refit_one(run: Run, priors: Mapping[str, Prior], task: _Task) -> Results:
    galaxy, z_prior = unpacked_windows(task.windows)
    job = Job(
        z=np.full(1, np.nan),
        known=[replace(run.method.known, z=priors.get("z", z_prior))],
        seed_of=lambda _: item_seed(run.seed, task.row),
        kept=run.samples,
        masks_spikes=False,  # The batch has masked them.
        checks_redshifts=False,
        population=priors,
    )
    results = analyse_windows(run.method, [galaxy], job).without_details()
    quantities = {name: row for name, row in results.quantities.items() if name not in MEASURED}
    return replace(results, index=np.array([task.place]), quantities=quantities)
