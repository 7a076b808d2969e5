"""Priors as results and batches store them, so that they can be rebuilt."""

from dataclasses import fields
from math import isfinite
from typing import Any

from lyakit.model.priors.analytic import EitherSign, Fixed, Gaussian, Logistic, LogUniform, Uniform
from lyakit.model.priors.base import Prior, Tabulated

KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Uniform, LogUniform, Gaussian, Logistic, Tabulated, Fixed, EitherSign)
}


def describe_prior(prior: Prior) -> dict[str, Any]:
    """The prior in types that JSON can hold. One of a plugin's own kind is tabulated."""
    known: Any = prior if type(prior) in KINDS.values() else Tabulated.of(prior.quantile)
    described: dict[str, Any] = {"kind": type(known).__name__}
    for field in fields(known):
        value = getattr(known, field.name)
        if isinstance(value, Prior | tuple):
            described[field.name] = describe_prior(value) if isinstance(value, Prior) else [*value]
        elif isfinite(value):
            described[field.name] = float(value)
    return described


def rebuild_prior(described: dict[str, Any]) -> Prior:
    """The inverse of `describe_prior`."""
    convert: dict[type, Any] = {dict: rebuild_prior, list: tuple}
    values = {k: convert.get(type(v), float)(v) for k, v in described.items() if k != "kind"}
    prior: Prior = KINDS[described["kind"]](**values)
    return prior
