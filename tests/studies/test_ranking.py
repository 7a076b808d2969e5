import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import logsumexp

import lyakit
from lyakit._support.parallel import item_seed
from lyakit.finding.finder import find_line


def test_the_evidence_matches_an_integral_on_a_grid(spectrum, truth):
    fixed = {name: truth[name] for name in ("z", "tau_a", "ew_in", "sigma_in")}
    diagnostics = lyakit.fit(spectrum, priors=fixed, misfit=0, seed=1).diagnostics
    model = lyakit.Model.assemble("thin-shell", 0.3)
    box = {"v_exp": lyakit.LogUniform(95, 150), "log_nh": lyakit.Uniform(19.25, 19.55)}
    priors = {name: lyakit.Fixed(value) for name, value in fixed.items()} | box
    posterior = lyakit.Posterior(find_line(spectrum, 0.3).to_dataset(), model, priors)
    steps = (np.arange(80) + 0.5) / 80
    log_likelihood = posterior.evaluate(np.reshape(np.meshgrid(steps, steps), (2, -1)).T)[1]
    prior_in_box = 0.99 * np.log(150 / 95) / np.log(100) * 0.3 / 4.5
    expected = logsumexp(log_likelihood, b=prior_in_box / 80**2)
    assert diagnostics["log_evidence_error"] < 0.05
    assert diagnostics["log_evidence"] == pytest.approx(
        expected, abs=4 * diagnostics["log_evidence_error"]
    )


def test_the_evidence_does_not_depend_on_the_seed(spectrum, truth):
    # With few parameters the prior's own round can be worth a little, and must not dilute it.
    fixed = {name: truth[name] for name in ("z", "tau_a", "sigma_in")}
    fits = [lyakit.fit(spectrum, priors=fixed, seed=seed) for seed in range(1, 16)]
    assert np.ptp([fit.diagnostics["log_evidence"] for fit in fits]) < 0.15


def test_the_true_geometry_and_flow_come_first(cli):
    gas = "v_exp=-250 log_nh=20.3 tau_a=0.05 ew_in=60 sigma_in=90"
    cli(f"mock galactic-wind {gas} --z 0.3 --fwhm 0.3 --snr 50 --seed 1 -o m.nc")
    both = "--geometry thin-shell --geometry galactic-wind"
    status, output, _ = cli(f"rank m.nc --z 0.3 {both} --misfit 0 --seed 1 --json")
    models = json.loads(output)["models"]
    assert (status, len(models), models[0]["model"]) == (0, 4, "galactic-wind inflow")
    assert models[0]["probability"] > 0.95


def test_models_are_compared_with_the_same_errors(spectrum):
    overconfident = spectrum.assign(error=spectrum["error"] / 3)
    ranking = lyakit.rank_models(overconfident, 0.3, ["thin-shell"], misfit=0, seed=1)
    assert list(ranking.results) == ["thin-shell", "thin-shell inflow"]
    (scale,) = {result.diagnostics["error_scale"] for result in ranking.results.values()}
    assert scale == pytest.approx(3, rel=0.25)
    assert "thin-shell inflow" in repr(ranking)


def test_a_geometry_that_cannot_load_is_named(spectrum):
    fixed = {"v_exp": 120, "log_nh": 19.4, "tau_a": 0.2, "sigma_in": 200}
    ranking = lyakit.rank_models(spectrum, 0.3, priors=fixed, misfit=0, seed=1)
    assert list(ranking.left_out) == ["tabulated"]
    assert "Left out tabulated" in repr(ranking)


def test_models_of_other_pixels_are_not_ranked_together(spectrum):
    with pytest.raises(lyakit.LyakitError, match="same pixels, but damped"):
        lyakit.rank_models(spectrum, 0.3, ["thin-shell", "damped"])


BOTH = ["thin-shell", "galactic-wind"]
EXACT = {"misfit": 0, "priors": {"v_exp": (10, 600)}, "seed": 1}


def sample_of(geometry, count=8):
    v_exp = xr.DataArray(np.linspace(150, 300, count), dims="galaxy")
    gas = {"log_nh": 20.2, "tau_a": 0.05, "ew_in": 60, "sigma_in": 90}
    return lyakit.mock(geometry, z=0.3, fwhm=0.3, snr=40, seed=1, v_exp=v_exp, **gas)


@pytest.mark.parametrize("geometry", BOTH)
def test_a_sample_prefers_the_geometry_that_made_it(geometry):
    ranking = lyakit.rank_models(sample_of(geometry), 0.3, BOTH, workers=1, **EXACT)
    best, other = ranking.to_dict()["models"]
    assert ranking.best == best["model"] == geometry
    assert best["suits_best"] == best["wins"] == 1
    assert other["log_evidence"] < -2 * other["log_evidence_error"] < 0


def test_a_catalogue_s_galaxy_is_ranked_as_it_is_alone_and_a_failed_one_is_left_out(cli):
    for number, one in enumerate(sample_of("thin-shell", 2).transpose("galaxy", ...)["flux"]):
        spectrum = lyakit.make_spectrum(one["wavelength"], one, float(one.max()) / 40, fwhm=0.3)
        lyakit.write_spectrum(spectrum, f"{number}.nc")
    Path("list.csv").write_text("file,z\n0.nc,0.3\nmissing.nc,0.3\n1.nc,0.3\n")
    options = "--geometry thin-shell --geometry galactic-wind --misfit 0 --prior v_exp=10:600"
    status, output, _ = cli(f"rank list.csv {options} --seed 1 --workers 2 -o each.csv")
    assert status == 0
    assert "2 of 3 ok, 1 failed" in output
    table = pd.read_csv("each.csv")
    assert table["best_model"].fillna("").tolist() == ["thin-shell", "", "thin-shell"]
    assert table.iloc[1, 3:].isna().all()
    settings = EXACT | {"seed": item_seed(1, 2)}
    alone = lyakit.rank_models(lyakit.read_spectrum("1.nc"), 0.3, BOTH, **settings)
    for model, result in alone.results.items():
        assert table[f"{model}_log_evidence"][2] == pytest.approx(
            result.diagnostics["log_evidence"]
        )
    assert "is not one" in cli("rank 0.nc -o each.csv")[2]
    Path("other.csv").write_text("file\neach.csv\n")
    assert "overwrite the input" in cli("rank other.csv -o each.csv --overwrite")[2]


def test_one_bright_galaxy_does_not_decide():
    evidence = np.zeros((20, 2))
    evidence[:, 1] = [-100] + [1] * 19
    names, status = np.arange(20).astype(str), np.full(20, "ok")
    ranking = lyakit.SampleRanking(["a", "b"], names, status, evidence, 0 * evidence, {}, 1, {}, [])
    _, other = ranking.to_dict()["models"]
    assert (other["log_evidence"], other["suits_best"]) == (-81, 0.95)
    assert other["log_evidence_error"] == pytest.approx(101 * 0.95**0.5, rel=0.1)
    assert other["wins"] == pytest.approx(0.95**20, abs=0.04)
    assert ranking.to_table()["best_model"].tolist() == ["a"] + ["b"] * 19


def test_a_sample_that_cannot_be_ranked_is_refused():
    spectra = sample_of("thin-shell", 2)
    with pytest.raises(lyakit.LyakitError, match="'npe' does not give the evidence"):
        lyakit.rank_models(spectra, 0.3, ["thin-shell"], method="npe", workers=1)
    with pytest.raises(lyakit.LyakitError, match=r"0 can be used\. The first that failed"):
        lyakit.rank_models(["a.txt", "b.txt"], 0.3, ["thin-shell"], workers=1)
