import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy.stats import multivariate_normal

import lyakit
import lyakit_mcmc
from benchmarks.common import holds, rest_angstroms
from lyakit import LyakitError
from lyakit_dnn import mixture

METHODS = ["dnn", "mc-dnn", "npe"]


def median(result, name):
    return float(result.posterior[name].median())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sign", [1, -1])
def test_outflows_and_inflows_are_recovered(method, sign, truth):
    truth = truth | {"v_exp": sign * 120}
    spectrum = lyakit.mock(fwhm=0.2, pixel=0.1, snr=40, seed=2, **truth)
    result = lyakit.fit(spectrum, 0.3, method=method, misfit=0, seed=1)
    assert median(result, "v_exp") == pytest.approx(truth["v_exp"], rel=0.3)
    assert median(result, "log_nh") == pytest.approx(truth["log_nh"], abs=0.3)
    assert abs(rest_angstroms(median(result, "z"), 0.3)) < 0.15
    assert "outside_training" not in result.flags


@pytest.mark.parametrize("method", METHODS)
def test_a_result_is_like_that_of_mcmc(method, spectrum, result, tmp_path):
    found = lyakit.fit(spectrum, 0.3, method=method, seed=1)
    assert list(found.posterior) == list(result.posterior)
    assert "uncalibrated" not in found.flags
    low, high = found.posterior["z_sys"].quantile([0.16, 0.84]).values
    assert 0.25 < rest_angstroms(high, low) < 0.8
    found.save(tmp_path / "fit.nc")
    assert lyakit.load_result(tmp_path / "fit.nc").to_dict() == found.to_dict()
    assert found.plot().axes
    assert found.corner().axes


@pytest.mark.parametrize("method", METHODS)
def test_units_and_bad_pixels_do_not_matter(method, spectrum):
    # It is remade so as not to count as a mock, whose gas is not calibrated.
    columns = (spectrum[name] for name in ("wavelength", "flux", "error"))
    clean = lyakit.fit(lyakit.make_spectrum(*columns, fwhm=0.2), 0.3, method=method, seed=1)
    flux = 1e-17 * spectrum["flux"].values
    flux[::23], flux[flux.size // 2 - 60] = np.nan, 1e-17 * 1e4
    spoilt = lyakit.make_spectrum(spectrum["wavelength"], flux, 1e-17 * spectrum["error"], fwhm=0.2)
    found = lyakit.fit(spoilt, 0.3, method=method, seed=1)
    assert median(found, "log_nh") == pytest.approx(median(clean, "log_nh"), abs=0.12)
    assert abs(rest_angstroms(median(found, "z"), median(clean, "z"))) < 0.05


def test_only_npe_allows_for_the_igm(truth):
    spectrum = lyakit.mock(resolution=4000, snr=25, seed=1, **truth | {"z": 4.0})
    found = {method: lyakit.fit(spectrum, 4, method=method, seed=1) for method in METHODS}
    assert [m for m in METHODS if "igm_ignored" in found[m].flags] == ["dnn", "mc-dnn"]
    assert holds(found["npe"], "z", 4.0, 0.99)
    assert "f_igm" in found["npe"].posterior
    with pytest.raises(LyakitError, match="cannot allow for the IGM"):
        lyakit.fit(spectrum, 4, method="dnn", igm="mean")


@pytest.mark.parametrize("method", METHODS)
def test_what_a_network_has_not_seen_is_flagged(method, truth, spectrum):
    coarse = lyakit.mock(fwhm=8, pixel=3, snr=30, seed=1, **truth)
    assert "FWHM" in lyakit.fit(coarse, 0.3, method=method, seed=1).warnings["outside_training"]
    offsets = spectrum["wavelength"] / 1.3 - lyakit.LYA
    peaks = sum(np.exp(-((offsets - at) ** 2) / 0.1) for at in (-3, 3.5))
    odd = spectrum.assign(flux=spectrum["flux"] + 0.7 * spectrum["flux"].max() * peaks)
    assert "poor_fit" in lyakit.fit(odd, 0.3, method=method, seed=1).flags


def test_verified_npe_is_the_posterior_of_mcmc(truth):
    spectrum = lyakit.mock(fwhm=0.5, pixel=0.25, snr=10, seed=3, **truth)
    chains = lyakit.fit(spectrum, 0.3, start="anneal", seed=2).posterior
    found = lyakit.fit(spectrum, 0.3, method="npe", verify=True, seed=1)
    assert found.diagnostics["efficiency"] > 0.05
    assert "handed_over_to" not in found.diagnostics
    for name in ("z", "v_exp", "log_nh", "sigma_in"):
        difference = found.posterior[name].quantile([0.16, 0.84]) - chains[name].quantile(
            [0.16, 0.84]
        )
        assert abs(difference).max() < 0.4 * chains[name].std()


def test_verify_hands_over_when_too_few_draws_count(truth, monkeypatch):
    spectrum = lyakit.mock(fwhm=0.1, pixel=0.05, snr=3000, seed=1, **truth)
    monkeypatch.setattr(lyakit_mcmc, "MOST_DRAWS_PER_EFFECTIVE", 1)
    monkeypatch.setattr(lyakit_mcmc.importance, "FEWEST_ROUNDS", 1)
    found = lyakit.fit(spectrum, 0.3, method="npe", verify=True, misfit=0, seed=1)
    assert found.diagnostics["handed_over_to"] == "mcmc"
    assert median(found, "log_nh") == pytest.approx(truth["log_nh"], abs=0.01)


def test_npe_weighs_priors_and_dnn_says_that_it_cannot(truth):
    spectrum = lyakit.mock(fwhm=1, pixel=0.4, snr=8, seed=3, **truth)
    priors = {"z": lyakit.Gaussian(0.3, 2e-5), "tau_a": 0.2, "v_exp": (50, 300)}
    chains = lyakit.fit(spectrum, 0.3, priors=priors, seed=1).posterior
    found = lyakit.fit(spectrum, 0.3, method="npe", priors=priors, seed=1).posterior
    assert (found["tau_a"] == 0.2).all()
    assert 50 <= found["v_exp"].min() < found["v_exp"].max() <= 300
    assert abs(found["log_nh"].median() - chains["log_nh"].median()) < chains["log_nh"].std()
    assert "priors_ignored" in lyakit.fit(spectrum, 0.3, method="dnn", priors=priors).flags


def test_mcmc_starts_from_a_network(spectrum, result):
    found = lyakit.fit(spectrum, 0.3, start="dnn", misfit=0, seed=1)
    unguided = lyakit.fit(spectrum, 0.3, start="anneal", misfit=0, seed=1)
    assert found.diagnostics["evaluations"] < unguided.diagnostics["evaluations"]
    for name in ("z", "v_exp", "log_nh"):
        assert abs(median(found, name) - median(result, name)) < 0.3 * result.posterior[name].std()


def test_predicting_imports_no_training_library(spectrum, tmp_path):
    lyakit.write_spectrum(spectrum, tmp_path / "mock.nc")
    code = (
        "import sys, lyakit\nspectrum = lyakit.read_spectrum('mock.nc')\n"
        f"for method in {METHODS}: lyakit.fit(spectrum, 0.3, method=method)\n"
        "print(sorted({'keras', 'jax', 'numba'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"[]"


def test_the_loss_and_numpy_give_the_density_of_scipy():
    rng = np.random.default_rng(1)
    outputs, x = rng.normal(0, 0.4, (1, mixture.width(3))), rng.normal(0, 1, (1, 3))
    density = mixture.Mixture.from_outputs(outputs, np.ones(3, bool), 1, np.array([[0, 1e6]]))
    density = density.reordered([0, 1, 2])
    parts = zip(density.log_weights[0], density.means[0], density.factors[0], strict=True)
    expected = np.log(sum(np.exp(w) * multivariate_normal(m, f @ f.T).pdf(x) for w, m, f in parts))
    loss = mixture.negative_log_density(3)(x.astype("f4"), outputs.astype("f4"))
    for found in (log_density(density, x)[0], -float(loss[0])):
        assert found - 1.5 * np.log(2 * np.pi) == pytest.approx(expected, abs=1e-4)
    draws = density.draw(rng.standard_normal((1, 50_000, 3)), np.array([[0.5]]))[0]
    np.testing.assert_allclose(draws.mean(axis=0), mixture.means(outputs, 3)[0], atol=0.03)
    np.testing.assert_allclose(draws.std(axis=0), density.spread[0], rtol=0.03)


def log_density(density, x):
    return np.logaddexp.reduce(density.reordered([0, 1, 2]).log_terms(x[None])[0][0])


def test_a_guide_multiplies_the_density_by_its_gaussian():
    rng = np.random.default_rng(1)
    outputs, x = rng.normal(0, 0.4, (1, mixture.width(3))), rng.normal(0, 1, (20, 3))
    flat, guided = (
        mixture.Mixture.from_outputs(outputs, np.ones(3, bool), 1, np.array([guide]))
        for guide in ([0, 1e6], [0.4, 0.5])
    )
    ratio = log_density(guided, x) - log_density(flat, x)
    assert np.ptp(ratio + ((x[:, 2] - 0.4) / 0.5) ** 2 / 2) < 1e-3


def test_importance_lies_on_the_line_and_coverage_is_drawn(cli):
    quality = "--quality z=1 --quality fwhm=0.5 --quality pixel=0.25 --quality snr=15"
    assert cli(f"diagnose -o out --count 96 --chunk 3 {quality}")[0] == 0
    found = xr.load_dataset("out/diagnosis.nc")
    importance = found["importance"].sel(parameter="z")
    assert abs(importance.idxmax()) <= 3
    assert importance.max() > 5 * abs(importance.sel(offset=-12))
    assert 0.5 < found["coverage"].sel(parameter="log_nh", level=0.68) < 0.85
    assert {path.stem for path in Path("out").glob("*.png")} == {
        "coverage",
        "importance",
        "validation",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method npe --geometry bicone", "No npe network ships for bicone"),
        ("--method dnn --verify", "Unknown option"),
        ("--method npe --network mock.nc", "holds a lyakit spectrum"),
        ("--method npe --network missing.nc", "there is no file"),
    ],
)
def test_a_network_that_does_not_apply_is_refused(cli, spectrum, options, message):
    lyakit.write_spectrum(spectrum, "mock.nc")
    status, _, error = cli(f"fit mock.nc --z 0.3 {options}")
    assert status == 2
    assert message in error
    assert json.loads(cli("fit mock.nc --z 0.3 --method npe --json")[1])["method"] == "npe"


def test_a_resolution_far_below_the_training_is_left_to_mcmc(truth):
    spectrum = lyakit.mock(fwhm=60, pixel=25, snr=30, seed=1, **truth | {"z": 1.5})
    with pytest.raises(LyakitError, match="no resolution nearly so low"):
        lyakit.fit(spectrum, 1.5, method="npe")
    z_sys = lyakit.estimate_redshift(spectrum, 1.5, method="best", seed=1)
    assert z_sys.quantile(0.005) < 1.5 < z_sys.quantile(0.995)
