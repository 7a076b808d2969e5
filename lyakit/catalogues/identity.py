"""All that decides a run's results, as text that is the same in any process."""

import inspect
import json
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

import lyakit
from lyakit._support import storage
from lyakit._support.folders import SPECTRA
from lyakit._support.paths import is_file
from lyakit.catalogues.catalogue import Catalogue
from lyakit.inference.config import FitConfig
from lyakit.inference.method import Method
from lyakit.interfaces.estimator import TrainableEstimator
from lyakit.model.priors import Prior, describe_prior

DEEPEST = 8
"""Settings are described only so many levels deep, since objects may refer to each other."""


def identity_of(method: Method) -> dict[str, str]:
    """Each setting as text, with the checksums of its files and of any network."""
    settings = {name: getattr(method.config, name) for name in FitConfig.model_fields}
    settings["weights"] = getattr(method.part, "network_sha256", None)
    return described(settings)


def run_of(settings: Mapping[str, Any], catalogue: Catalogue | None = None) -> dict[str, Any]:
    """All that decides the results of a study or a stack, with the `catalogue` of its spectra."""
    run: dict[str, Any] = {**described(settings), "lyakit": lyakit.__version__}
    return run if catalogue is None else run | {SPECTRA: catalogue.checksum()}


def described(settings: Mapping[str, Any]) -> dict[str, str]:
    return {name: json.dumps(_plain(value), sort_keys=True) for name, value in settings.items()}


def _plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str | Path):
        is_input = "." in Path(value).name and is_file(value)
        return storage.checksum_of(value) if is_input else str(value)
    if isinstance(value, int | float | np.number | None):
        return np.asarray(value).item()
    if isinstance(value, Prior):
        return describe_prior(value)
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__qualname__
    if depth > DEEPEST:
        return type(value).__qualname__
    if quantile := getattr(value, "ppf", getattr(value, "icdf", None)):
        value = quantile(np.linspace(0.01, 0.99, 9))
    if isinstance(value, Mapping):
        return {str(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        return [sha256(content).hexdigest(), _plain(_axes_of(value), depth + 1)]
    return [type(value).__qualname__, _plain(_state_of(value), depth + 1)]


def _axes_of(array: Any) -> dict[str, Any]:
    return {name: axis.values for name, axis in getattr(array, "coords", {}).items()}


def _state_of(part: Any) -> dict[str, Any]:
    """An object's public attributes and constructor arguments, without its caches. For a trainable
    estimator every attribute counts, since they hold what it has learnt."""
    learns = isinstance(part, TrainableEstimator)
    arguments = inspect.signature(type(part).__init__).parameters
    return {
        name: value
        for name, value in getattr(part, "__dict__", {}).items()
        if (name[0] != "_" or name[1:] in arguments or learns)
        and not isinstance(getattr(type(part), name, None), cached_property)
    }
