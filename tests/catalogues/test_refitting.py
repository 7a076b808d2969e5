import shutil

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import lyakit
from lyakit.catalogues.packed_windows import packed_windows, unpacked_windows
from lyakit.catalogues.refitting import CannotRefit, refit
from lyakit.results.galaxies import Fitted, Outcome

GAS = {"v_exp": 120, "log_nh": 19.4, "tau_a": 0.2, "ew_in": 60, "sigma_in": 200}
QUIET = {"workers": 1, "progress": False}
NARROW = {"log_nh": lyakit.Gaussian(19.0, 0.02)}


def mock(z=0.3, **options):
    return lyakit.mock(z=z, snr=20, seed=1, **GAS, **(options or {"resolution": 5000}))


def batch_of(rows, folder, **settings):
    return lyakit.batch(rows, folder, **{"seed": 1, "method": "npe"} | QUIET | settings).open()


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """By a network, from spectra in memory. Only its results.nc is kept."""
    folder = tmp_path_factory.mktemp("survey")
    rows = [
        {"file": mock(), "z": 0.3},
        {"file": mock(), "z": 0.3, "z_prior": 0.3, "z_prior_error": 2e-5},
        {"file": mock(3.0), "z": 3.0},
        {"file": mock(), "z": 1.0, "name": "elsewhere"},
    ]
    priors = {"v_exp": (20, 400), "tau_a": stats.uniform(0, 0.8)}
    batch_of(rows, folder / "out", priors=priors).close()
    (folder / "out" / "results.nc").rename(folder / "alone.nc")
    shutil.rmtree(folder / "out")
    with lyakit.open_batch(folder / "alone.nc") as batch:
        yield batch


def test_a_network_s_batch_is_sampled_under_the_new_priors(survey):
    priors = NARROW | {"igm_strength": lyakit.Uniform(0.9, 1.1)}
    results = refit(survey, np.array([2, 0, 1]), priors, 200, **QUIET)
    assert results.index.tolist() == [2, 0, 1]
    assert results.quantities["log_nh"].samples.shape == (3, 200)
    assert results.quantities["log_nh"].at.p50 == pytest.approx(19.0, abs=0.06)
    assert np.isfinite(results.statistics["log_evidence"]).all()
    distant, free, known = (outcome.priors for outcome in results.outcomes)
    assert distant["igm_strength"] == priors["igm_strength"]
    assert "igm_strength" not in free
    assert (free["v_exp"].low, free["v_exp"].high) == (20, 400)
    assert free["tau_a"].high == pytest.approx(0.8, abs=0.01)
    assert isinstance(free["z"], lyakit.Uniform)
    assert (known["z"].mean, known["z"].sigma) == (0.3, 2e-5)
    assert not any(outcome.details or outcome.fitted for outcome in results.outcomes)


def test_a_row_s_result_depends_on_neither_the_workers_nor_the_other_rows(survey):
    alone = refit(survey, np.array([1]), NARROW, 50, **QUIET)
    both = refit(survey, np.array([0, 1]), NARROW, 50, workers=2, progress=False)
    assert (alone.quantities["v_exp"].samples[0] == both.quantities["v_exp"].samples[1]).all()


def test_the_same_priors_give_the_batch_s_own_evidence(tmp_path):
    offsets = np.linspace(-3, 3, 61)
    winged = mock(lsf=(offsets, 1 / (1 + (offsets / 0.15) ** 2)))
    rows = [
        {"file": winged, "galaxy": "a"},
        {"file": mock(), "galaxy": "b"},
        {"file": mock(resolution=1500), "galaxy": "b"},
    ]
    settings = {"z": 0.3, "method": "mcmc", "misfit": 0.05, "default_priors": "flat"}
    with batch_of(rows, tmp_path, **settings, effective_samples=300) as batch:
        results = refit(batch, np.arange(2), {}, 5000, **QUIET)
        evidence, chi2 = batch["log_evidence"].values, batch["chi2_red"].values
    assert results.statistics["log_evidence"] == pytest.approx(evidence, abs=0.2)
    assert results.statistics["chi2_red"] == pytest.approx(chi2, rel=0.1)
    assert results.quantities["v_exp"].samples.shape == (2, 2400)  # Its own sampler drew so many.
    assert "log_evidence,log_evidence_error" in (tmp_path / "results.csv").read_text("utf-8")


@pytest.mark.parametrize("unit", [1e-18, 1e41])
def test_windows_keep_their_pixels_in_any_unit(windows_of, unit):
    spectrum = mock()
    spectrum = spectrum.assign(flux=spectrum["flux"] * unit, error=spectrum["error"] * unit)
    (lines,) = galaxy = windows_of(spectrum, 0.3, mask=[(1583.0, 1584.0)])
    (packed,) = packed_windows([Outcome(fitted=Fitted(galaxy, 0, None))])
    (again,), prior = unpacked_windows(packed)
    assert prior is None
    assert not again.good.all()
    xr.testing.assert_allclose(again.to_dataset()["flux"] / unit, lines.to_dataset()["flux"] / unit)
    assert again.error == pytest.approx(lines.error, rel=1e-6, abs=0)
    assert again.wavelength == pytest.approx(lines.wavelength, abs=1e-5)
    assert (again.stated_unit, again.has_exact_z) == (lines.stated_unit, True)
    assert np.array_equal(again.noise, lines.noise)


def test_what_cannot_be_fitted_again_is_refused_with_the_reason(survey, tmp_path):
    def refused(batch, reason, rows=(0,), priors=NARROW):
        with pytest.raises(CannotRefit, match=reason):
            refit(batch, np.array(rows), priors, 50, **QUIET)

    refused(survey, "'elsewhere' .* failed in the batch", rows=(0, 3))
    refused(survey, "no row 4", rows=(4,))
    refused(survey, "Unknown parameter 'lognh'", priors={"lognh": NARROW["log_nh"]})
    refused(survey.drop_attrs(), "earlier lyakit")
    with batch_of([mock()], tmp_path / "gm", z=0.3, method="gm") as batch:
        refused(batch, "fitted no model")
    shell = lyakit.load_geometry("thin-shell")
    with batch_of([mock()], tmp_path / "object", z=0.3, geometry=shell) as batch:
        refused(batch, "geometry held a Python object")


def test_a_file_of_the_settings_is_found_from_any_folder_and_must_not_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    curve = np.column_stack([np.linspace(1190, 1240, 51), np.full(51, 0.8)])
    np.savetxt("igm.txt", curve)
    with batch_of([mock(3.0)], tmp_path / "out", z=3, method="mcmc", igm="igm.txt") as batch:
        monkeypatch.chdir(tmp_path / "out")
        assert not refit(batch, np.arange(1), NARROW, 50, **QUIET).failures
        np.savetxt(tmp_path / "igm.txt", curve[1:])
        with pytest.raises(
            CannotRefit, match=r"igm\.txt of its setting igm is gone, or has changed"
        ):
            refit(batch, np.arange(1), NARROW, 50, **QUIET)


def test_other_lines_still_give_the_redshift(tmp_path):
    wavelength = np.arange(4600, 7800, 1.25)
    lines = {1216.7: 300, 1660.81: 5, 1666.15: 12, 1906.68: 24, 1908.73: 15}
    flux = 1 + sum(x * stats.norm.pdf(wavelength, 4 * at, at / 700) for at, x in lines.items())
    flux = np.random.default_rng(1).normal(flux, 0.15)
    spectrum = lyakit.make_spectrum(wavelength, 1e-18 * flux, 1.5e-19, resolution=2500)
    with batch_of([spectrum], tmp_path, z=3) as batch:
        (outcome,) = refit(batch, np.arange(1), {}, 50, **QUIET).outcomes
    low, high = outcome.priors["z"].quantile(np.array([0.16, 0.84]))
    assert 2.9993 < low < 3 < high < 3.0007
    assert "z_sys.lines" in [remark.code for remark in outcome.remarks]
