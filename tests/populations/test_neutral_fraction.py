"""The neutral fraction, on mocks behind simulated sightlines."""

import numpy as np
import pandas as pd
import pytest

import lyakit
from benchmarks import reionisation
from lyakit import LyakitError, fit_population

QUIET = {"workers": 1, "progress": False}


def widths(transmission, count=150, z=7.5, scale=42, seed=1):
    """A table of lines like those of z = 5 to 6, all dimmed alike, with limits."""
    rng = np.random.default_rng(seed)
    ew = rng.normal(transmission * rng.exponential(scale, count) * (rng.random(count) < 0.8), 3)
    table = pd.DataFrame({"z": z, "ew": ew, "ew_error": 3.0, "ew_limit": np.nan})
    table.loc[ew < 9, ["ew", "ew_error", "ew_limit"]] = np.nan, np.nan, 9.0
    return table


def neutral(table, **options):
    return fit_population(table, "igm_neutral", **QUIET, **options)


def interval(found):
    return np.percentile(found.posterior["mean"], [2.5, 97.5])


@pytest.mark.parametrize("index", [0, 3, 4, 5])
def test_a_table_behind_simulated_sightlines_holds_the_truth(reference_data, index):
    truth, lowest, low, _, high, highest, _ = reionisation.neutral_fraction(("table", 3, index))
    assert lowest < truth < highest
    assert high - low < 0.55


def test_prisms_behind_a_mostly_neutral_igm(reference_data, monkeypatch, tmp_path):
    monkeypatch.setattr(reionisation, "GALAXIES", 12)
    sample = reionisation.write_sample(tmp_path, "prism", 5, np.random.default_rng(1))
    fits = lyakit.batch(sample, tmp_path / "out", geometry="damped", seed=1, **QUIET)
    found = neutral(fits)
    assert 0.2 < interval(found)[0] < 0.91 < interval(found)[1]
    assert set(found.diagnostics["others"]) == {"log_nh", "beta", "f_two_photon", "sharpness"}
    assert "damping wings" in " ".join(found.notes)


def test_lost_lines_mean_neutral_gas_and_the_history_is_drawn(tmp_path):
    table = pd.concat([widths(1, z=6.5), widths(0.1, z=9.5)])
    found = neutral(table, by="z", bins=[6, 8, 12])
    early, late = (part["parameters"]["mean"] for part in found.to_dict()["bins"][::-1])
    assert late["p84"] < 0.5 < 0.75 < early["p16"]
    found.save(tmp_path / "x.nc")
    assert lyakit.Population.load(tmp_path / "x.nc").plot().axes[0].get_xlabel() == "Redshift"


def test_the_users_own_baseline_replaces_the_usual_one(tmp_path):
    weak, baseline = widths(0.25), widths(0.25, 300, z=5.5, seed=2)
    assert interval(neutral(weak))[0] > 0.4
    assert np.median(neutral(weak, baseline=baseline).posterior["mean"]) < 0.4
    fit_population(baseline, "ew").save(tmp_path / "baseline.nc")
    assert "your own" in " ".join(neutral(weak, baseline=tmp_path / "baseline.nc").notes)


def test_bright_galaxies_are_expected_to_have_weak_lines():
    weak = widths(0.25)
    bright, unknown = (neutral(x).posterior["mean"].median() for x in (weak.assign(m_uv=-21), weak))
    assert bright < unknown - 0.3


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (widths(1).drop(columns="z"), {}, "redshift, in a column z"),
        (widths(1, z=5.5), {}, "150 lie after reionisation"),
        (widths(1), {"against": "z"}, "--by z"),
        (widths(1), {"baseline": widths(1).drop(columns="ew_error")}, "no errors of ew"),
    ],
)
def test_what_gives_no_neutral_fraction_names_its_cause(table, options, message):
    with pytest.raises(LyakitError, match=message):
        neutral(table, **options)


def test_a_table_s_headings_are_read_as_people_write_them():
    table = widths(0.3, count=30).assign(m_uv=-20.5).drop(columns="ew_limit")
    is_limit = ~(table["ew"] > 15)
    table.loc[is_limit, ["ew", "ew_error"]] = 15, np.nan
    marked = table.assign(upper_limit=is_limit.astype(int))
    clean = table.assign(ew=table["ew"].mask(is_limit), ew_limit=table["ew"].where(is_limit))
    typed = marked.rename(columns={"z": "Redshift", "m_uv": "MUV"})
    assert interval(neutral(typed)) == pytest.approx(interval(neutral(clean)))
    assert "missing_galaxies" in neutral(table).flags
    with pytest.raises(LyakitError, match="absolute magnitudes"):
        neutral(clean.assign(m_uv=26.5))
    with pytest.raises(LyakitError, match=r"are at z = 7\.5"):
        neutral(clean, baseline=clean)
