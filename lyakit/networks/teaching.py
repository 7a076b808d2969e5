"""Targets from the likelihood itself, by reweighted wake-sleep (Bornschein & Bengio 2015).

No model makes real lines, so on those a network that learnt only from mocks' truths departs from
the exact posterior. Here it draws from its own posterior of a line that no model made, and learns
the draws that the likelihood prefers.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.constants import LYA
from lyakit._support.weights import resample
from lyakit.inference.posterior import Posterior
from lyakit.model.priors import Prior, Uniform
from lyakit.networks.mock_stream import LESSONS, Mocks

ANY_Z = Uniform(-1, 100)
FAR = 100.0
"""Rest Å. A stray draw may lie so far off that it has no redshift."""
LEAST_LOG_DENSITY = -15.0
"""A prior that is kept as a table may vanish at its very ends."""


def likelier_draws(
    mocks: Mocks, trained: Mapping[str, Prior], names: Sequence[str], draws: Array, density: Array
) -> Array:
    """LESSONS of each mock's `draws`, (n, k, unknowns), that follow its exact posterior. They are
    in the form of `Mocks.truth`, in which their log `density` is given, (n, k)."""
    priors = {p.name: trained.get(p.name, p.default_prior) for p in mocks.model.parameters}
    values = {name: priors[name].quantile(draws[..., names.index(name)]) for name in priors}
    values["z"] = (1 + mocks.cutouts.z[:, None]) * (1 + draws[..., -1].clip(-FAR, FAR) / LYA) - 1
    log_weights = -density
    for name, prior in priors.items():
        # A quantile is uniform under its prior, unless that depends on another parameter.
        if (joint := prior.given(values)) is not prior:
            marginal = np.maximum(prior.log_density(values[name]), LEAST_LOG_DENSITY)
            log_weights += joint.log_density(values[name]) - marginal
    for row, log_weight in enumerate(log_weights):
        posterior = Posterior(mocks.lines[row], mocks.model, priors | {"z": ANY_Z})
        log_weight += posterior.log_likelihood({name: x[row] for name, x in values.items()})
    # If the priors exclude every draw of a mock, the network keeps what it says of that one.
    chosen = resample(np.fmax(log_weights, -1e30), LESSONS)
    return np.take_along_axis(draws, chosen[..., None], axis=1).reshape(-1, draws.shape[2])
