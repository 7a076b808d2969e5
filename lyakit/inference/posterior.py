"""The whole posterior, ready for a sampler: the priors, the noise and the misfit are inside it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import cholesky, solve_triangular

from lyakit._support.arrays import Array, Values, in_batches
from lyakit._support.banded import BandedMatrix
from lyakit._support.errors import LyakitError
from lyakit.finding.windows import LineWindows, flank_weights
from lyakit.inference.covariance import Pooled, covariance_of, merging_matrix, pool
from lyakit.inference.likelihood import Likelihood
from lyakit.interfaces.degrader import Batch, Degrader, Stage
from lyakit.model.forward import Model
from lyakit.model.priors import Fixed, Gaussian, Prior, values_at
from lyakit.model.transmission import transmitted

BINS_AT_ONCE, FEWEST_AT_ONCE = 200_000, 320
"""Models are taken together until their profiles have so many bins, which fill the cache."""
LEAST_SHARE, OUTSIDE = 0.01, -1e3
"""A line that the IGM dims by more is lost anyway; and the log of a prior beyond its bounds."""


class Posterior:
    """The posterior of one galaxy's parameters, given one or more of its spectra.

    Parameters come as arrays of shape (n,) by name, or as one array (n, len(free)). A nested
    sampler wants `prior_transform` and `log_likelihood`, and a Markov chain `log_prob`.

    The methods that take `points` work on a unit cube that is made for searching: it gives a rare
    region, such as inflows, more room than its prior would, and `evaluate` weighs that back.

    Attributes:
        windows: a `LineWindows` of one row for each spectrum.
        model, priors: as `Fitter.fit` has them.
        free: the names of the parameters that are not fixed.
    """

    def __init__(self, spectra: Any, model: Model, priors: Mapping[str, Prior]) -> None:
        self.model, self.priors = model, dict(priors)
        self.free = [name for name, prior in priors.items() if not isinstance(prior, Fixed)]
        self.windows = [
            one.trimmed() if isinstance(one, LineWindows) else LineWindows.of(one)
            for one in (spectra if isinstance(spectra, Sequence) else [spectra])
        ]

    @cached_property
    def _spectra(self) -> "list[_Spectrum]":
        """A fitter that never asks for the likelihood does not pay for its covariance."""
        each = zip(self.windows, pool(self.windows), strict=True)
        return [_Spectrum(line, pooled, self.model) for line, pooled in each]

    def prior_transform(self, u: Array) -> Array:
        """From the unit cube, (n, len(free)), to parameters that are distributed as the prior."""
        shares = dict.fromkeys(self.priors, 0 * u[..., 0])
        shares |= zip(self.free, np.transpose(u), strict=True)
        values = values_at(self.priors, shares, {})
        return np.stack([values[name] for name in self.free], axis=-1)

    def named(self, parameters: Array | Values) -> dict[str, Array]:
        """Every parameter by name, the fixed ones too."""
        if isinstance(parameters, Mapping):
            return dict(parameters)
        columns = dict(zip(self.free, np.atleast_2d(parameters).T, strict=True))
        ones = np.ones(len(np.atleast_2d(parameters)))
        return {name: columns.get(name, prior.low * ones) for name, prior in self.priors.items()}

    def log_prior(self, parameters: Array | Values) -> Array:
        """The log density, (n,)."""
        values = self.named(parameters)
        each = (self.priors[name].given(values).log_density(values[name]) for name in self.free)
        return np.asarray(sum(each))

    def log_likelihood(self, parameters: Array | Values) -> Array:
        """Shape (n,), up to a constant of the data and their noise."""
        values = self.named(parameters)
        each = (in_batches(one.log_likelihood, values, one.at_once) for one in self._spectra)
        return np.asarray(sum(each))

    def log_prob(self, parameters: Array | Values) -> Array:
        """The log of prior times likelihood, (n,); minus infinity outside the prior."""
        values = self.named(parameters)
        total = self.log_prior(values)
        if (inside := total > -np.inf).any():
            total[inside] += self.log_likelihood({name: x[inside] for name, x in values.items()})
        return total

    def values(self, points: Array) -> dict[str, Array]:
        """Every parameter, each of shape (n,), at `points` of shape (n, len(free))."""
        return self._explore(points)[0]

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log prior density on the cube and the log likelihood, each of shape (n,)."""
        values, log_prior = self._explore(points)
        return log_prior, self.log_likelihood(values)

    def residuals(self, points: Array) -> Array:
        """Data less model with independent, unit errors, (n, pixels), for least-squares methods."""
        values = self.values(points)
        return np.hstack([in_batches(one.residuals, values, one.at_once) for one in self._spectra])

    def points(self, values: Values) -> Array:
        """The inverse of `values`, with NaN for any free parameter that is not among them."""
        u, columns = np.linspace(0, 1, 4097), []
        values = dict.fromkeys(self.priors, np.full(len(values["z"]), np.nan)) | dict(values)
        for name in self.free:
            prior, x = self.priors[name], values[name]
            own = prior.given(values)
            columns.append(np.interp(x, prior.explore(u)[0], u) if own is prior else own.cdf(x))
        return np.column_stack(columns)

    def _explore(self, points: Array) -> tuple[dict[str, Array], Array]:
        columns = dict(zip(self.free, points.T, strict=True))
        values, log_prior = dict[str, Array](), np.zeros(len(points))
        for name, prior in self.priors.items():
            values[name], log_weight = prior.given(values).explore(columns.get(name, log_prior))
            log_prior = log_prior + log_weight
        for name in self.model.geometry.line_parameters[:1] if self.model.igm else ():
            if name in columns and self.priors[name].low > 0:
                values[name], log_weight = self._emitted(name, columns[name], values)
                log_prior = log_prior + log_weight
        return values, log_prior

    def _emitted(self, name: str, u: Array, values: Values) -> tuple[Array, Array]:
        """A line's equivalent width, and the log of its prior on the cube.

        The data fix what the IGM leaves of it, so the cube holds that. Otherwise the posterior
        would lie along a thin, curved ridge, which takes ten times as long to sample.
        """
        assert self.model.igm
        prior, seen = self.priors[name], self._seen
        share = transmitted(self.model.geometry, self.model.igm, self._pixels, values).share
        log_seen = seen.quantile(u)
        emitted = np.exp(log_seen) / (share + LEAST_SHARE)
        log_weight = prior.log_density(emitted) + np.log(emitted) - seen.log_density(log_seen)
        return emitted.clip(prior.low, prior.high), np.maximum(log_weight, OUTSIDE)

    @cached_property
    def _seen(self) -> Prior:
        """Roughly, the prior on the log of what the IGM leaves of the line."""
        prior = self.priors[self.model.geometry.line_parameters[0]]
        low, high = np.log(prior.quantile(np.array([0.16, 0.84])))
        return Gaussian((low + high) / 2 - 1, float(np.hypot((high - low) / 2, 1)))

    @cached_property
    def _pixels(self) -> xr.Dataset:
        return self.windows[0].to_dataset()


class _Spectrum:
    """One spectrum's part of the likelihood, on its merged pixels."""

    def __init__(self, line: LineWindows, pooled: Pooled, model: Model) -> None:
        window = line.to_dataset()
        merging, edges, unit = merging_matrix(line), line.edges[0], float(line.error.min())
        first, last = merging.indices[merging.indptr[:-1]], merging.indices[merging.indptr[1:] - 1]
        pixels = window.isel(wavelength=np.searchsorted(np.flatnonzero(line.good), first)).assign(
            lower_edge=("wavelength", edges[first]), upper_edge=("wavelength", edges[last + 1])
        )
        compared = model.to_compare(line.fwhm[0] / (1 + line.z[0]))
        self._predict = compared.prepare(pixels)
        bins = max(compared.geometry.offsets.size, first.size)
        self.at_once = max(BINS_AT_ONCE // bins, FEWEST_AT_ONCE)
        factor = cholesky(covariance_of(line, merging, model, unit, pooled), lower=True)
        whitening = solve_triangular(factor, np.eye(len(factor)), lower=True).T
        self._log_volume = np.log(factor.diagonal()).sum()
        self._whitening = BandedMatrix(whitening, 1e-12)
        self._single = BandedMatrix(whitening.astype(np.float32), 1e-9)
        velocity = merging @ line.velocity[0]
        flanks = flank_weights(velocity, edges[last + 1] - edges[first])
        self._data = [x[None] for x in (merging @ line.flux[0] / unit, velocity, flanks)]
        self._continuum, self._merging = model.continuum, merging[:, line.good[0]]
        self._fixed = self._likelihood(None)
        fitted = [d for d in model.degraders if d.stage == Stage.NOISE and d.parameters]
        self._errors = partial(errors_after, fitted, window) if fitted else None
        self._error = line.error[line.good]

    def log_likelihood(self, values: Values) -> Array:
        likelihood, models, log_volume = self._with_noise(values)
        return np.asarray(likelihood(models).ravel() - log_volume - self._log_volume)

    def residuals(self, values: Values) -> Array:
        likelihood, models, _ = self._with_noise(values)
        return likelihood.residuals(models).reshape(len(values["z"]), -1)

    def _with_noise(self, values: Values) -> tuple[Likelihood, Array, Array | float]:
        """A noise degrader that has parameters scales each model's covariance in its own way."""
        models = self._predict(values).flux
        if self._errors is None:
            return self._fixed, models[None], 0.0
        scale = np.sqrt((self._errors(values) / self._error) ** 2 @ self._merging.T)
        return self._likelihood(scale), models[:, None], np.log(scale).sum(axis=1)

    def _likelihood(self, scale: Array | None) -> Likelihood:
        def whiten(flux: Array) -> Array:
            flux = flux if scale is None else flux / scale[:, None]
            matrix = self._single if flux.dtype == np.float32 else self._whitening
            white = matrix.applied_to(flux.reshape(-1, flux.shape[-1]))
            return np.asarray(white, float).reshape(flux.shape)

        flux, velocity, flanks = (
            x.repeat(1 if scale is None else len(scale), 0) for x in self._data
        )
        return Likelihood(flux, velocity, flanks, whiten, self._continuum)


def errors_after(degraders: Sequence[Degrader], window: xr.Dataset, values: Values) -> Array:
    """The errors, (n, pixels), that noise `degraders` give the data, for n sets of `values`."""
    flux, error = (
        np.tile(window[name].values, (len(values["z"]), 1)) for name in ("flux", "error")
    )
    for degrader in degraders:
        batch = Batch(flux, np.empty(0), values, None, error)
        error = np.asarray(degrader.prepare(window)(batch).error, float)
        if error.shape != flux.shape or not ((error > 0) & (error < np.inf)).all():
            raise LyakitError(f"The degrader {degrader.name!r} must give each pixel an error.")
    return np.asarray(error)


def with_noise_degraders(lines: LineWindows, models: Sequence[Model]) -> LineWindows:
    """The lines with the errors that any noise degraders without parameters give them."""
    error = lines.error.copy()
    for row, model in enumerate(models):
        if fixed := [d for d in model.extras if d.stage == Stage.NOISE and not d.parameters]:
            values = {"z": lines.z[row : row + 1]}
            error[row, lines.good[row]] = errors_after(fixed, lines.to_dataset(row), values)[0]
    return replace(lines, error=error)
