"""Fractions, trends and shapes, from tables and from batches, against truths from outside."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import lyakit
from benchmarks import populations
from lyakit import LyakitError, fit_population

QUIET = {"workers": 1, "progress": False}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def holds(found):
    """Whether each truth lies within 3σ."""
    return all(abs(np.median(x) - truth) < 3 * x.std() for x, truth in found[1].values())


def test_a_trend_with_exact_values_is_that_of_least_squares(rng):
    x = rng.uniform(-3, 3, 200)
    y = rng.normal(5 - 2 * x, 0.7)
    found = fit_population(pd.DataFrame({"x": x, "y": y, "y_error": 0}), "y", against="x", at=0)
    line = stats.linregress(x, y)
    for name, value, error in [
        ("slope", line.slope, line.stderr),
        ("mean", line.intercept, line.intercept_stderr),
        ("spread", np.std(y - line.intercept - line.slope * x), 0.7 / 20),
    ]:
        assert found.posterior[name].mean() == pytest.approx(value, abs=0.4 * error)
        assert found.posterior[name].std() == pytest.approx(error, rel=0.15)


def test_errors_and_limits_in_the_other_quantity_do_not_flatten_a_trend(rng):
    x = rng.normal(4, 1, 400)
    seen, y = rng.normal(x, 1), rng.normal(2 * x, 0.5)
    columns = {"x": np.where(seen > 3, seen, np.nan), "x_limit": np.where(seen > 3, np.nan, 3)}
    table = pd.DataFrame(columns | {"x_error": 1, "y": y, "y_error": 0.3})
    assert stats.linregress(seen, y).slope < 1.2
    slope = fit_population(table, "y", against="x", log=False).posterior["slope"]
    assert abs(slope.median() - 2) < 3 * slope.std() < 0.8


@pytest.mark.parametrize("kind", ["gaussian", "exponential", "lognormal"])
def test_a_table_with_limits_gives_the_truth(kind):
    assert holds(populations.table(kind, 1, 300))


def test_galaxies_with_no_detected_continuum_count():
    assert holds(populations.faint("exponential", 1))


@pytest.mark.parametrize("kind", ["exponential", "lognormal"])
def test_the_evidence_finds_the_shape_and_a_wrong_one_is_flagged(kind, rng):
    ew, _ = populations.widths(kind, rng, 500)
    table = pd.DataFrame({"EW [Angstrom]": rng.normal(ew, 2), "e_EW": 2})
    found = fit_population(table, "ew")
    assert (found.diagnostics["shape"], found.flags) == (kind, [])
    assert found.posterior["emitters"].median() == pytest.approx(np.mean(ew > 0), abs=0.05)
    assert "poor_shape" in fit_population(table, "ew", shape="gaussian").flags


def test_the_published_fraction_of_binospec(reference_data, cli):
    table = reference_data / "tables/binospec_ew.csv"
    options = "-p ew --against m_uv --at -19.5 --above 25 --json --plot trend.png -o trend.nc"
    summary = json.loads(cli(f"population {options}", table)[1])
    fraction = summary["parameters"]["fraction"]
    assert abs(fraction["p50"] - 0.45) < 1.5 * np.hypot(0.05, fraction["p84"] - fraction["p50"])
    assert summary["parameters"]["slope"]["p16"] > 0
    stored = lyakit.Population.load("trend.nc")
    assert stored.to_dict() == summary
    assert len(stored.plot().axes) == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("ew\n1\n2\n", {}, "no errors of ew.*ew_error"),
        ("name,flux\na,1\nb,2\n", {}, "Unknown column 'ew'.*flux"),
        ("ew,ew_error\nfive,1\n2,1\n", {}, "'five' for its ew"),
        ("ew,ew_error\n5,-1\n2,1\n", {}, "negative error of ew"),
        ("ew,ew_error\n5,1\n2,1\n", {"against": "mass"}, "Unknown column 'mass'"),
        ("ew,ew_error,x\n5,1,1\n2,1,1\n3,1,1\n", {"against": "x"}, "differ in x"),
        ("ew,ew_error\n5,1\n2,1\n", {"at": 3}, "--against"),
        ("ew,ew_error\n5,1\n2,1\n", {"shape": "gauss"}, "Unknown shape"),
        ("ew,ew_error\n5,1\n2,1\n", {"above": np.nan}, "above"),
    ],
)
def test_a_bad_table_names_its_cause(tmp_path, text, options, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(LyakitError, match=message):
        fit_population(tmp_path / "table.csv", "ew", **options)


@pytest.fixture(scope="module")
def shells(tmp_path_factory):
    """With z free, and a speed that is far from its prior, which can stand in for the column."""
    log_nh = xr.DataArray(stats.norm.ppf((np.arange(24) + 0.5) / 24, 19.2, 0.35), dims="galaxy")
    gas = {"v_exp": 205, "tau_a": 0.2, "ew_in": 80, "sigma_in": 160}
    spectra = lyakit.mock(z=0.3, fwhm=0.5, pixel=0.25, snr=15, seed=1, log_nh=log_nh, **gas)
    folder = tmp_path_factory.mktemp("shells")
    lyakit.batch(spectra, folder, method="npe", misfit=0, seed=1, **QUIET)
    return folder


def test_the_galaxies_are_fitted_again_until_they_bear_the_population(shells):
    found = fit_population(shells, "log_nh", **QUIET)
    assert found.diagnostics["refits"] >= 1
    assert found.posterior["mean"].median() == pytest.approx(19.2, abs=0.12)
    assert found.posterior["spread"].median() == pytest.approx(0.35, abs=0.1)


def test_samples_that_cannot_bear_it_give_no_number(shells):
    with pytest.raises(LyakitError, match=r"cannot bear .* Allow them to be fitted again"):
        fit_population(shells, "log_nh", refit=False)


@pytest.mark.parametrize(
    "text",
    [
        "ew,ew_error,ew_upper_limit\n30,3,\n50,5,\n,,12\n-99,-99,20\n",
        "ew,ew_error\n30,3\n50,5\n<12,...\n< 20,\n",
        "ew,ew_error,ew_limit\n30,3,0\n50,5,0\n12,,1\n20,,1\n",
        "ew,ew_error,ew_limit\n30,3,9\n50,5,0\n0,0,12\n0,0,20\n",
    ],
)
def test_limits_are_read_as_people_write_them(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    galaxies = fit_population(tmp_path / "table.csv", "ew").galaxies
    assert galaxies["p50"].values.tolist() == [30, 50, 12, 20]
    assert galaxies["constraint"].values.tolist() == ["measured"] * 2 + ["upper_limit"] * 2


def test_the_fraction_of_exact_values_is_their_count_whatever_their_shape():
    values = np.concatenate([np.linspace(1, 20, 25), np.linspace(26, 40, 60), np.full(15, 300.0)])
    table = pd.DataFrame({"ew": values, "ew_error": 0.0})
    fraction = fit_population(table, "ew", above=25).posterior["fraction"]
    assert fraction.median() == pytest.approx(0.75, abs=0.01)
    assert fraction.std() > 0.04


def test_lower_limits_count_towards_a_fraction():
    table = pd.DataFrame({"ew": ["5", "8", "12", "3", ">40", ">50", ">80", ">60"], "ew_error": 1.0})
    found = lyakit.fit_population(table, "ew", above=25, progress=False)
    assert float(found.posterior["fraction"].median()) == pytest.approx(0.5, abs=0.05)
    assert "low_limits" in found.flags


def test_clear_lines_with_no_continuum_are_emitters(reference_data, tmp_path):
    catalogue = reference_data / "binospec" / "catalogue.csv"
    lines = lyakit.batch(catalogue, tmp_path, method="measure", seed=1, workers=1, progress=False)
    found = lyakit.fit_population(lines, "ew", above=2, progress=False)
    assert float(found.posterior["fraction"].median()) > 0.85
