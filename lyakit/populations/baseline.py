"""The equivalent widths of galaxies after reionisation, against which a loss of Lyα shows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr

from lyakit._support.arrays import Array, even_normals
from lyakit.model.priors import Prior
from lyakit.populations.shape import Parameters, Shape

EDGES = np.linspace(np.log(0.005), np.log(3000), 68)
"""The edges of the cells in ln EW, with the EW in Å."""
MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2
CELL = EDGES[1] - EDGES[0]
NON_EMITTERS = -1.5, 1.5
"""A galaxy with no line counts as one of about 0.2 Å: the mean and the σ of its ln EW."""
OUTLIERS = 0.02
"""This share of galaxies may have any equivalent width, so that no one of them decides."""
EVOLUTION = 0.1
"""dex: the error in taking the galaxies' own lines to be those of the baseline's."""
DRAWS, PERTURBATIONS = 200, 2
"""So many draws of the baseline show its uncertainty, of which so many directions are kept."""


class Baseline(NamedTuple):
    """A population of equivalent widths, by DRAWS of the `parameters` of its `shape`.

    Any trend is against the UV magnitude. It is followed within the range `m_uv`, and a galaxy of
    unknown magnitude is taken to have the shape's `x_mean`.
    """

    shape: Shape
    parameters: Parameters
    m_uv: tuple[float, float]
    source: str

    def log_density(self, m_uv: Array) -> Array:
        """(n, DRAWS, cells): the log density of ln EW, for n magnitudes or NaN."""
        known = np.clip(np.nan_to_num(m_uv, nan=self.shape.x_mean), *self.m_uv)[:, None, None]
        at_m_uv = self.shape.at({name: x[:, None] for name, x in self.parameters.items()}, known)
        widths = np.exp(EDGES) * 10 ** (EVOLUTION * even_normals(DRAWS, 0))[:, None] + 0 * known
        emitters = np.diff(self.shape.below(widths, at_m_uv))
        others = np.diff(ndtr((EDGES - NON_EMITTERS[0]) / NON_EMITTERS[1]))
        shares = emitters + (1 - emitters.sum(axis=2, keepdims=True)) * others
        return np.asarray(np.log(((1 - OUTLIERS) * shares + OUTLIERS / MIDDLES.size) / CELL))


def usual_baseline() -> Baseline:
    """45 ± 5% of galaxies with M_UV = −19.5 exceed 25 Å at z = 5 to 6 (Prieto-Lyon et al. 2025).

    The exponential's scale, and its trend with M_UV, are those that `fit_population` finds in their
    table. The share of emitters then follows.
    """
    shape = Shape(0, 3.5, True, exponential=True, non_emitters=True, x_mean=-19.5, x_scale=1)
    centre, zero = np.log10(42) + 0.07 * even_normals(DRAWS, 1), np.zeros(DRAWS)
    share = np.minimum((0.45 + 0.05 * even_normals(DRAWS, 2)) * np.exp(25 / 10**centre), 0.99)
    parameters = {"centre": centre, "width": zero, "tilt": 0.39 + 0.08 * even_normals(DRAWS, 3)}
    parameters |= {"share": share, "depth": 1 + zero, "share_tilt": zero}
    source = "those of z = 5 to 6, where 45 ± 5% exceed 25 Å at M_UV = −19.5"
    return Baseline(shape, parameters, (-21.0, -19.0), source)


@dataclass(frozen=True)
class Emission:
    """The factor by which a baseline weighs each of k samples of n galaxies.

    The baseline's log density is linear in its PERTURBATIONS, which have unit Gaussian priors.

    Attributes:
        curves: (n, 1 + PERTURBATIONS, cells) each galaxy's mean log density, and its slopes.
        log_ew: (n, k) the samples of ln EW, as it would be seen if reionisation were over.
        log_prior: (n, k) the density in ln EW of the prior that they were drawn under.
    """

    curves: Array
    log_ew: Array
    log_prior: Array

    @classmethod
    def of(cls, baseline: Baseline, m_uv: Array, log_ew: Array, log_prior: Array) -> "Emission":
        levels, which = np.unique(np.round(m_uv, 1), return_inverse=True)
        logs = baseline.log_density(levels)
        mean = logs.mean(axis=1, keepdims=True)
        # The directions in which the draws differ most, where most of the galaxies lie.
        weights = np.exp(mean / 2) * np.sqrt(np.bincount(which))[:, None, None]
        apart = ((logs - mean) * weights).transpose(1, 0, 2).reshape(DRAWS, -1)
        directions = np.linalg.svd(apart, full_matrices=False)[0][:, :PERTURBATIONS]
        slopes = directions.T @ (logs - mean) / np.sqrt(DRAWS)
        return cls(np.concatenate([mean, slopes], axis=1)[which], log_ew, log_prior)

    def select(self, rows: Array) -> "Emission":
        return Emission(self.curves[rows], self.log_ew[rows], self.log_prior[rows])

    def features(self) -> Array:
        """(n, k, terms): the factor's log is the first, plus the perturbations times the rest."""
        found = [
            [np.interp(log_ew, MIDDLES, curve) for curve in curves]
            for curves, log_ew in zip(self.curves, self.log_ew, strict=True)
        ]
        features = np.transpose(found, (0, 2, 1))
        features[..., 0] -= self.log_prior
        return features

    def log_total(self, rows: Array, perturbations: Array) -> Array:
        """(rows, T): the log of the density's integral, at T values of the `perturbations`."""
        curves, which = np.unique(self.curves[rows], axis=0, return_inverse=True)
        logs = curves[:, 0, :, None] + curves[:, 1:].transpose(0, 2, 1) @ perturbations
        return np.asarray(logsumexp(logs, axis=1)[which.ravel()])


def log_density_in_log(prior: Prior, samples: Array) -> Array:
    """The log of a prior's density per unit of ln x, at these samples of x."""
    inside = samples.astype(float).clip(max(prior.low, 1e-30), prior.high)
    return np.asarray(prior.log_density(inside) + np.log(inside))
