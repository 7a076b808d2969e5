"""Files that earlier releases wrote open whole, and can be used."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import lyakit
from lyakit import EitherSign, Gaussian, LogUniform, Uniform
from lyakit.finding.finder import find_line
from lyakit.plots.sample import plot_sample
from lyakit.reports.batch import shown_quantities, write_latex
from lyakit.results.migrations import parse_repr

STORED = Path(__file__).parents[1] / "stored"


def as_written(name):
    dataset = xr.load_dataset(STORED / name)
    return dataset, json.loads(dataset.attrs["lyakit_metadata"])


def new_name(name):
    return name.replace("f_esc", "f_esc_gas")


@pytest.mark.parametrize("path", sorted(STORED.glob("result_*.nc")), ids=lambda path: path.stem)
def test_a_result_prints_plots_and_is_saved_again(path, tmp_path):
    result = lyakit.load_result(path)
    assert "log_nh" in repr(result)
    assert "igm_core  " not in repr(result)
    assert "igm_core  " in result.table(nuisance=True)
    assert len(result.plot().axes) == 2
    assert len(result.corner().axes) == 6**2
    result.save(tmp_path / "again.nc")
    again = lyakit.load_result(tmp_path / "again.nc")
    assert again.to_dict() == result.to_dict()
    assert again.posterior.identical(result.posterior)

    spectrum = lyakit.read_spectrum(STORED / "spectrum_format1.nc")
    assert spectrum["v_exp"] == 120
    pixels = spectrum["flux"].sel(wavelength=result.spectrum["wavelength"])
    assert result.spectrum["flux"].equals(pixels)
    now = lyakit.fit(spectrum, 3, priors=result.priors, misfit=0, seed=1).posterior["log_nh"]
    assert abs(now.median() - result.posterior["log_nh"].median()) < 0.5 * now.std()


def test_a_result_of_format_1_loses_nothing():
    result, (then, about) = (
        f(STORED / "result_format1.nc") for f in (lyakit.load_result, as_written)
    )
    for name, variable in then.items():
        is_sampled = variable.dims == ("sample",)
        now = result.posterior[new_name(name)] if is_sampled else result.spectrum[name[9:]]
        np.testing.assert_array_equal(now, variable)
    assert "f_esc" not in result.posterior
    assert result.spectrum["noise"].equals(result.spectrum["error"])
    assert (result.warnings, result.modes) == (about["warnings"], about["modes"])
    assert result.diagnostics.items() >= about["diagnostics"].items()
    assert result.notes[:-1] == about["notes"]
    assert "f_esc_gas was called f_esc" in result.notes[-1]


def test_a_result_of_format_1_gains_priors_and_constraints():
    result = lyakit.load_result(STORED / "result_format1.nc")
    assert result.priors.keys() == as_written("result_format1.nc")[1]["provenance"]["priors"].keys()
    assert result.priors["v_exp"] == EitherSign(LogUniform(10, 1000), 0.01)
    assert result.priors["igm_strength"] == Gaussian(1, 0.3, 0, 10)
    found = {name: entry["constraint"] for name, entry in result.to_dict()["parameters"].items()}
    assert [found[name] for name in ("z_sys", "log_nh", "igm_clump_2")] == [
        *("measured", "measured", "prior")
    ]
    assert found["f_esc_gas"] != "measured"


@pytest.mark.parametrize("path", sorted(STORED.glob("batch_*.nc")), ids=lambda path: path.stem)
def test_a_batch_loses_nothing_and_is_tabulated_and_drawn(path, tmp_path):
    shutil.copy(path, tmp_path / "results.nc")
    then = as_written(path.name)[0]
    with lyakit.open_batch(tmp_path) as results:
        for name, variable in then.items():
            now = new_name(name) if then.attrs["lyakit_format"] == 1 else name
            np.testing.assert_array_equal(results[now], variable)
        assert results["log_nh_constraint"].values[[0, 2]].tolist() == ["measured", ""]
        assert results["z_sys_constraint"].values.tolist() == ["measured", "measured", ""]
        names = shown_quantities(results)
        assert {"z_sys", "log_nh"} <= set(names)
        assert not {"z", "f_esc_gas", "w_in"} & set(names)
        write_latex(results, names, tmp_path / "table.tex")
        assert plot_sample(results, names).axes
    assert "no fit" in (tmp_path / "table.tex").read_text()
    assert (tmp_path / "results.nc").read_bytes() == path.read_bytes()


def test_a_joint_fit_of_format_2_keeps_both_its_spectra(tmp_path):
    result, (then, about) = (
        f(STORED / "joint_format2.nc") for f in (lyakit.load_result, as_written)
    )
    first, second = result.spectra
    np.testing.assert_array_equal(first["model"], then["other1_model"])
    np.testing.assert_array_equal(second["model"], then["spectrum_model"])
    assert result.spectrum.equals(second)
    assert (result.notes, result.chi2_red) == (about["notes"], about["chi2_red"])
    assert len(result.plot().axes) >= 4
    result.save(tmp_path / "again.nc")
    assert lyakit.load_result(tmp_path / "again.nc").to_dict() == result.to_dict()


def test_a_population_of_format_2_loses_nothing():
    then, about = as_written("population_format2.nc")
    found = lyakit.Population.load(STORED / "population_format2.nc")
    np.testing.assert_array_equal(found.posterior["mean"], then["mean"])
    np.testing.assert_array_equal(found.binned["spread"], then["bin_spread"])
    assert found.galaxies["name"].values.tolist() == list("012345")
    assert (found.warnings, found.notes) == (about["warnings"], about["notes"])
    assert "mass from 8.5 to 9" in repr(found)
    assert found.plot().axes


def test_a_stack_of_format_2_is_measured_with_its_bootstrap():
    then, about = as_written("stack_format2.nc")
    stack = lyakit.read_spectrum(STORED / "stack_format2.nc")
    np.testing.assert_array_equal(stack["bootstrap"], then["bootstrap"])
    assert stack.attrs["members"] == about["members"]
    ew = lyakit.measure(stack, seed=1).samples["ew"]
    # As it was measured when it was saved.
    assert (float(ew.median()), float(ew.std())) == pytest.approx((39.4, 9.5), abs=1.5)
    assert lyakit.plot_stacks(stack).axes


def changed_batch(path, change, **about):
    dataset, then = as_written("batch_format1.nc")
    change(dataset).assign_attrs(lyakit_metadata=json.dumps(then | about)).to_netcdf(path)
    return lyakit.open_batch(path)


def test_a_batch_of_format_1_is_constrained_by_the_priors_that_it_was_given(tmp_path):
    # It was fitted with log_nh from 18 to 21, where the default is 17 to 21.5.
    shares = (np.arange(40) + 0.5) / 40
    samples = [18 + 3 * shares, 18 + shares**2, np.nan * shares]

    def change(dataset):
        return dataset.assign(log_nh=dataset["log_nh"].copy(data=samples))

    with changed_batch(tmp_path / "results.nc", change) as results:
        assert "f_esc" not in results
        assert results["log_nh_constraint"].values.tolist() == ["prior", "upper_limit", ""]
        np.testing.assert_allclose(results["log_nh_limit"], [np.nan, 18.9, np.nan], atol=0.03)


def test_a_batch_of_format_1_opens_without_its_geometry(tmp_path):
    with changed_batch(tmp_path / "results.nc", lambda same: same, geometry="'theirs'") as results:
        assert results["log_nh_constraint"].values.tolist() == [""] * 3
        write_latex(results, shown_quantities(results), tmp_path / "table.tex")
    assert "19.4" in (tmp_path / "table.tex").read_text()


def test_a_prior_that_cannot_be_read_is_kept_as_text_and_never_run(tmp_path):
    dataset, about = as_written("result_format1.nc")
    text = f"open({str(tmp_path / 'ran')!r}, 'w')"
    about["provenance"]["priors"]["log_nh"] = text
    dataset.assign_attrs(lyakit_metadata=json.dumps(about)).to_netcdf(tmp_path / "fit.nc")
    result = lyakit.load_result(tmp_path / "fit.nc")
    assert result.provenance["unreadable_priors"] == {"log_nh": text}
    assert "log_nh" in repr(result)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Uniform(low=np.float64(-0.5), high=np.int64(2))", Uniform(-0.5, 2)),
        ("Gaussian(mean=200, sigma=5e1, low=-inf, high=inf)", Gaussian(200, 50)),
        (
            "{'z': Fixed(value=0.3), 'log_nh': [18, 21]}",
            {"z": lyakit.Fixed(0.3), "log_nh": (18, 21)},
        ),
    ],
)
def test_the_text_of_priors_is_read(text, expected):
    assert parse_repr(text) == expected


@pytest.mark.parametrize("text", ["<Mine object at 0x7f>", "Uniform(low=2, high=1)", "Fixed(a=1)"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match=text[:5]):
        parse_repr(text)


@pytest.mark.parametrize("method", ["dnn", "npe", "nn-uniform"])
def test_networks_of_format_1_answer_as_they_did_when_saved(method):
    spectrum = lyakit.read_spectrum(STORED / "spectrum_format1.nc")
    then = json.loads((STORED / "redshifts_format1.json").read_text())
    options = {"method": method, "network": STORED / f"{method}_format1.nc"}
    if method == "nn-uniform":
        now = lyakit.estimate_redshift(spectrum, then[method], seed=1, **options)
        assert float(now.median()) == pytest.approx(then[method], abs=2e-5)
        return
    # The line's width, as it was found then, decides where a network's view is centred.
    line = find_line(spectrum, then[method])
    line = replace(line, half_width=then["half_width"] / line.step)
    seeds, expected = (40, then["npe_over_40_seeds"]) if method == "npe" else (1, then[method])
    fits = [lyakit.fit(line, misfit=0, seed=seed, **options) for seed in range(seeds)]
    now = np.mean([result.posterior["z"].median() for result in fits])
    assert now == pytest.approx(expected, abs=2e-5)
