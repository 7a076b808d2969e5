"""The likelihood and the posterior, against the multivariate normal that the manual describes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

import lyakit
from lyakit.finding.finder import find_line
from lyakit.inference import covariance, likelihood
from lyakit.inference.likelihood import Likelihood

VELOCITY = np.linspace(-2000, 2000, 41)
FLANKS = (abs(VELOCITY) > 1200) / np.sum(abs(VELOCITY) > 1200)
TILT = likelihood.SLOPE_PRIOR * (VELOCITY / lyakit.SPEED_OF_LIGHT) / 0.01
LAGS = abs(np.subtract.outer(*[np.arange(VELOCITY.size)] * 2))
NOISE = 0.6**LAGS * np.outer(*[np.linspace(0.8, 1.5, VELOCITY.size)] * 2)


def profile(centre, trough=0.5):
    bump, dip = (np.exp(-0.5 * ((VELOCITY - at) / 250) ** 2) for at in (centre, centre - 600))
    return 1 + 6 * bump - trough * dip


MODELS = np.array([profile(centre) for centre in (0, 40, -90, 200)])


def ours(data, continuum):
    whitening = np.linalg.inv(np.linalg.cholesky(NOISE)).T
    return Likelihood(data[None], VELOCITY[None], FLANKS[None], lambda x: x @ whitening, continuum)


def highest(log_density):
    """Over the amplitude, less the constant of the noise."""
    best = optimize.minimize_scalar(lambda a: -log_density(a), bounds=(0, 50), method="bounded")
    return -best.fun - stats.multivariate_normal(cov=NOISE).logpdf(0 * VELOCITY)


def with_continuum(data, model):
    slope = TILT * np.minimum(model, model @ FLANKS)
    first_guess = model @ np.linalg.solve(NOISE, data) / (model @ np.linalg.solve(NOISE, model))
    total = NOISE + first_guess**2 * np.outer(slope, slope)
    return highest(lambda a: stats.multivariate_normal(a * model, total).logpdf(data))


def without_continuum(data, model):
    mean_error = np.linalg.inv(NOISE).sum() ** -0.5
    level = max(abs(data @ FLANKS), mean_error)
    total = NOISE + (likelihood.OFFSET_PRIOR * mean_error) ** 2 + level**2 * np.outer(TILT, TILT)
    line = model - model @ FLANKS
    return highest(lambda a: stats.multivariate_normal(a * line, total).logpdf(data))


@pytest.mark.parametrize("level", [0, 0.8, 3])
def test_it_is_a_multivariate_normal_with_the_continuum_integrated_out(level):
    mean = 3 * (profile(0) - 1) + level * (1 + TILT)
    data = np.random.default_rng(1).multivariate_normal(mean, NOISE)
    present, subtracted = (
        np.array([brute_force(data, model) for model in MODELS])
        for brute_force in (with_continuum, without_continuum)
    )
    either = np.logaddexp(present + np.log(0.95), subtracted + np.log(0.05))
    for continuum, expected in {
        "present": present,
        "subtracted": subtracted,
        "auto": either,
    }.items():
        np.testing.assert_allclose(ours(data, continuum)(MODELS[None])[0], expected, atol=1e-4)


@pytest.mark.parametrize("kind", [np.float32, float])
def test_a_flat_model_explains_no_line(kind):
    data = 5 * (profile(0) - 1)
    rounding = np.finfo(kind).eps * np.random.default_rng(1).integers(-1, 2, (500, data.size))
    flat = (np.geomspace(0.1, 10, 500)[:, None] * (1 + rounding)).astype(kind)
    scores = ours(data, "subtracted")(flat[None])
    assert np.ptp(scores) < 0.01
    assert scores.max() < ours(data, "subtracted")(MODELS[None]).max() - 100


def test_a_steep_continuum_never_makes_the_model_negative():
    black_trough = np.maximum(profile(0, trough=3), 0)
    for data in (20 * black_trough * (1 + 12 * TILT), -black_trough, 300 * TILT):
        solution = ours(data, "present").solve(np.vstack([MODELS, black_trough])[None])
        assert solution.flux.min() >= 0


def test_a_fit_of_a_black_trough_on_a_slope_is_never_negative(truth):
    gas = {"v_exp": 300, "log_nh": 21, "tau_a": 0.5, "ew_in": 100}
    spectrum = lyakit.mock(fwhm=0.4, snr=40, seed=1, **truth | gas)
    flux = spectrum["flux"] + 0.03 * (spectrum["wavelength"] - 1590)
    fitted = lyakit.fit(spectrum.assign(flux=flux), 0.3, continuum="present", seed=1).spectrum
    assert fitted["flux"].min() < -2 * fitted["error"].max()
    assert min(fitted["model"].min(), fitted["model_p16"].min()) >= 0


def posterior_of(spectra, truth, free=("z", "log_nh"), **model):
    model = lyakit.Model.assemble("thin-shell", 0.3, **model)
    priors = {"z": lyakit.Uniform(0.299, 0.301)} | {
        p.name: p.default_prior for p in model.parameters
    }
    priors |= {name: lyakit.Fixed(value) for name, value in truth.items() if name not in free}
    return lyakit.Posterior(spectra, model, priors)


POINTS = np.array([[0.3, 19.4], [0.30005, 19.3], [0.2999, 19.6], [0.3002, 19.1]])


@pytest.mark.parametrize("misfit", [0, 0.15])
def test_the_posterior_weighs_correlated_noise_and_misfit(truth, misfit):
    # These pixels are too wide to be merged.
    line = find_line(lyakit.mock(fwhm=0.8, pixel=0.6, snr=20, seed=1, **truth), 0.3)
    line = replace(
        line, noise=line.noise._replace(correlation=np.array([0.5]), steepness=np.ones(1))
    )
    (flux,), (error,), (velocity,) = line.flux, line.error, line.velocity
    lags = abs(np.subtract.outer(*[np.arange(flux.size)] * 2))
    total = np.outer(error, error) * (0.5**lags + 0.5 * covariance.WHITE_SHARE * (lags == 0))
    fwhm = lyakit.SPEED_OF_LIGHT / line.resolving_power[0]
    size, length = covariance.misfit_of(
        line.flux, line.error, line.velocity, line.step[0], fwhm, misfit
    )
    distance = np.sqrt(3) * abs(np.subtract.outer(velocity, velocity)) / length
    total += np.outer(size, size) * (1 + distance) * np.exp(-distance)
    total += np.diag((size[0] / 3) ** 2 * 20 / line.step[0])

    compared = lyakit.Model.assemble("thin-shell", 0.3, misfit=misfit).to_compare(0.8 / 1.3)
    predict = compared.prepare(line.to_dataset())

    def brute_force(z, log_nh):
        values = truth | {"z": z, "log_nh": log_nh}
        (model,) = predict({name: np.array([value]) for name, value in values.items()}).flux
        slope = likelihood.tilt_of(velocity) * np.minimum(model, model @ line.flank_weights[0])
        guess = model @ np.linalg.solve(total, flux) / (model @ np.linalg.solve(total, model))
        normal = stats.multivariate_normal(cov=total + guess**2 * np.outer(slope, slope))
        return -optimize.minimize_scalar(lambda a: -normal.logpdf(flux - a * model)).fun

    expected = np.array([brute_force(*point) for point in POINTS])
    posterior = posterior_of(line.to_dataset(), truth, continuum="present", misfit=misfit)
    found = posterior.log_likelihood(POINTS)
    assert np.ptp(expected) > 0.5
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=2e-3)


def test_two_spectra_add_their_likelihoods_under_one_prior(spectrum, truth):
    coarse = lyakit.mock(fwhm=2, snr=20, seed=2, **truth)
    coarse = coarse.assign(flux=1e-17 * coarse["flux"], error=1e-17 * coarse["error"])
    windows = [find_line(one, 0.3).to_dataset() for one in (spectrum, coarse)]
    both, *each = (posterior_of(given, truth) for given in (windows, *windows))
    summed = sum(one.log_likelihood(POINTS) for one in each)
    np.testing.assert_allclose(both.log_prob(POINTS), summed - np.log(0.002 * 4.5))
    points = both.points(both.named(POINTS))
    np.testing.assert_allclose(both.evaluate(points)[1], summed, atol=0.01)
    np.testing.assert_array_equal(
        both.residuals(points), np.hstack([p.residuals(points) for p in each])
    )
    assert both.log_prob(np.array([[0.3, 22], [0.4, 19]])).tolist() == [-np.inf] * 2


class Floor(lyakit.Degrader):
    """Errors that are three times the measured noise."""

    name = "floor"
    stage = lyakit.Stage.NOISE

    def prepare(self, spectrum):
        return lambda batch: replace(batch, error=3 * batch.error)


class Jitter(lyakit.Degrader):
    """Errors that are set by a parameter, whatever was measured."""

    name = "jitter"
    stage = lyakit.Stage.NOISE
    parameters = (lyakit.Parameter("jitter", 0.01, 10, log=True),)

    def prepare(self, spectrum):
        return lambda b: replace(b, error=b.values["jitter"][:, None] * np.ones(b.flux.shape))


def test_a_noise_degrader_sets_the_errors_and_the_fit_is_flagged(spectrum, truth):
    priors = {name: value for name, value in truth.items() if name != "z"}
    plain, wider = (
        lyakit.fit(spectrum, 0.3, priors=priors, degraders=extra, misfit=0, seed=1)
        for extra in ([], [Floor()])
    )
    assert wider.posterior["z"].std() / plain.posterior["z"].std() == pytest.approx(3, rel=0.12)
    assert "the degrader floor" in wider.warnings["calibration_extrapolated"]
    assert "floor" not in plain.warnings.get("calibration_extrapolated", "")


def test_a_noise_degraders_parameter_is_fitted(spectrum, truth):
    result = lyakit.fit(spectrum, priors=truth, degraders=[Jitter()], misfit=0, seed=1)
    jitter, pixels = result.posterior["jitter"], result.spectrum.sizes["wavelength"]
    assert abs(jitter.median() - spectrum["error"][0]) < 3 * jitter.std()
    # The error of a standard deviation from N pixels; some of them are merged.
    assert 0.9 < jitter.std() / jitter.median() * np.sqrt(2 * pixels) < 1.5
    assert "jitter" in repr(result)
