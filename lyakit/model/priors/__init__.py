"""One-dimensional priors. Each is a map from the unit interval, and has a density."""

from lyakit.model.priors.analytic import EitherSign, Fixed, Gaussian, Logistic, LogUniform, Uniform
from lyakit.model.priors.base import Prior, Tabulated, values_at
from lyakit.model.priors.stored import KINDS, describe_prior, rebuild_prior

__all__ = [
    "KINDS",
    "EitherSign",
    "Fixed",
    "Gaussian",
    "LogUniform",
    "Logistic",
    "Prior",
    "Tabulated",
    "Uniform",
    "describe_prior",
    "rebuild_prior",
    "values_at",
]
