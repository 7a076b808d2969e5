"""The stages of `mcmc`, on posteriors that are known exactly."""

import numpy as np
import pytest
from scipy import stats

from lyakit_mcmc.chains import sample
from lyakit_mcmc.importance import Pool
from lyakit_mcmc.mixture import DEGREES_OF_FREEDOM, Mixture, log_densities

WIDTH = 0.02


class UpperLimit:
    """Five parameters are measured, and the last is only known to be negative."""

    dimensions = 6
    evidence = 0.5 * (WIDTH / np.hypot(1, WIDTH)) ** 5

    def evaluate(self, points):
        chi2 = (points[:, :-1] ** 2).sum(axis=1) + np.maximum(points[:, -1], 0) ** 2
        return -(points**2).sum(axis=1) / 2, np.zeros(len(points)), -chi2 / (2 * WIDTH**2)


def at_the_limit():
    """What a climb finds: a narrow peak at the edge of the plateau."""
    factors = np.diag([WIDTH] * 5 + [0.1])[None]
    return Mixture(np.ones(1), np.zeros((1, 6)), factors, np.linalg.inv(factors))


def distance_from_truth(points):
    return stats.kstest(-points[:, -1], stats.halfnorm.cdf).statistic


@pytest.mark.parametrize("seed", range(4))
def test_importance_sampling_covers_the_plateau_below_an_upper_limit(seed):
    rng = np.random.default_rng(seed)
    pool = Pool(UpperLimit(), rng)
    pool.adapt(at_the_limit(), at_the_limit(), 600, 60_000)
    weighted = pool.posterior()
    assert distance_from_truth(weighted.resampled(2000, rng)) < 0.07
    assert weighted.log_evidence[0] == pytest.approx(np.log(UpperLimit.evidence), abs=0.1)


@pytest.mark.parametrize("seed", range(2))
def test_chains_cover_it_too(seed):
    rng = np.random.default_rng(seed)
    chains = sample(UpperLimit(), at_the_limit().draw(160, rng), at_the_limit(), 500, 3000, rng)
    assert chains.converged
    assert distance_from_truth(chains.samples) < 0.07


def test_a_mixtures_density_is_that_of_students_t():
    scale = np.array([[2.0, 0.5], [0.5, 0.3]])
    factors = np.linalg.cholesky(scale)[None]
    mixture = Mixture(np.ones(1), np.ones((1, 2)), factors, np.linalg.inv(factors))
    points = mixture.draw(2500, np.random.default_rng(1))
    expected = stats.multivariate_t([1, 1], scale, df=DEGREES_OF_FREEDOM).logpdf(points)
    np.testing.assert_allclose(log_densities([mixture], points)[0], expected, atol=1e-4)


def test_a_very_narrow_mode_far_from_the_origin_keeps_its_density():
    rng = np.random.default_rng(1)
    points = rng.normal([3, -3, 2], [1e-5, 1e-5, 1], (4000, 3))
    fitted = Mixture.fit(points, rng, most=1)
    np.testing.assert_allclose(np.diag(fitted.factors[0]), [1e-5, 1e-5, 1], rtol=0.05)
    expected = stats.multivariate_t(np.zeros(3), df=DEGREES_OF_FREEDOM).logpdf(
        (points - fitted.means[0]) @ fitted.whitening[0].T
    )
    expected -= np.log(np.diag(fitted.factors[0])).sum()
    np.testing.assert_allclose(fitted.evaluate(points)[0], expected, atol=1e-3)
