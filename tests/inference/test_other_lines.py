"""Fits, and the estimator `best`, use a galaxy's other lines."""

import json
from copy import copy

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import lyakit
from lyakit import LYA, SPEED_OF_LIGHT
from lyakit.inference.systemic import gas_at
from lyakit.studies.methods import Entrant

Z = 3.0
ULTRAVIOLET, OPTICAL = np.arange(4600, 7800, 1.25), np.arange(19_000, 27_000, 5.0)
NEBULAR = {1660.81: 1.5e-18, 1666.15: 4e-18, 1906.68: 8e-18, 1908.73: 5e-18}
BALMER = {4862.68: 3.5e-17, 4960.30: 6e-17, 5008.24: 1.8e-16, 6564.61: 1e-16}
LYA_FLUX, CONTINUUM = 1.5e-16, 5e-19


def gaussian(wavelength, rest, speed, sigma):
    centre = rest * (1 + Z) * (1 + speed / SPEED_OF_LIGHT)
    return norm.pdf(wavelength, centre, centre * sigma / SPEED_OF_LIGHT)


def galaxy(wavelength=ULTRAVIOLET, lines=NEBULAR, v_red=250, v_abs=None, lya=LYA_FLUX):
    """Made without lyakit: a skewed Lyα, other lines at systemic, and any wind's absorption."""
    flux = CONTINUUM * np.where(wavelength < LYA * (1 + Z), 0.65, 1) * (wavelength / 5000) ** -2
    for rest in (1260.42, 1302.17, 1304.37, 1334.53, 1526.71) if v_abs is not None else ():
        flux *= 1 - 5 * gaussian(wavelength, rest, v_abs, 170)
    for speed, sigma, share in ((v_red, 80, 0.6), (v_red + 170, 150, 0.4)):
        flux += lya * share * gaussian(wavelength, LYA, speed, sigma)
    flux += sum(own * gaussian(wavelength, rest, 0, 80) for rest, own in lines.items())
    error = 0.15 * CONTINUUM
    flux = np.random.default_rng(1).normal(flux, error)
    return lyakit.make_spectrum(wavelength, flux, error, resolution=2500, unit="Angstrom")


def kms(samples):
    return SPEED_OF_LIGHT * (np.percentile(samples, [16, 50, 84]) - Z) / (1 + Z)


@pytest.mark.parametrize(("method", "v_red"), [("mcmc", 350), ("mcmc", 480), ("npe", 350)])
def test_the_lines_give_the_redshift_and_the_gas_follows(method, v_red):
    spectrum = galaxy(v_red=v_red)
    with_lines, alone = (
        lyakit.fit(spectrum, Z, method=method, other_lines=x, seed=1) for x in (True, False)
    )
    low, middle, high = kms(with_lines.posterior["z_sys"])
    assert abs(middle) < 25 < high - low < 80
    assert kms(alone.posterior["z_sys"])[1] > 100
    assert with_lines.posterior["z_sys"].attrs["constraint"] == "measured"
    assert with_lines.posterior["log_nh"].median() > alone.posterior["log_nh"].median() + 0.5
    assert {"C III]", "O III]"} <= {line["name"] for line in with_lines.diagnostics["lines"]}
    assert any("z_sys is from these lines" in note for note in with_lines.notes)
    assert "lines" not in alone.diagnostics


def test_a_network_claims_no_gas_at_a_redshift_that_the_line_disfavours():
    result = lyakit.fit(galaxy(v_red=600, lya=LYA_FLUX / 3), Z, method="npe", seed=1)
    assert abs(kms(result.posterior["z_sys"])[1]) < 25
    assert "poor_fit" in result.flags
    assert result.posterior["log_nh"].attrs["constraint"] == "prior"


def test_a_spectrum_that_misses_lyman_alpha_gives_the_redshift_and_the_escape(tmp_path):
    result = lyakit.fit([galaxy(lines={}), galaxy(OPTICAL, BALMER)], Z, seed=1)
    assert abs(kms(result.posterior["z_sys"])[1]) < 20
    assert result.posterior["f_esc"].median() == pytest.approx(1.5 / 8.7, rel=0.15)
    assert "spectrum_unused" not in result.flags
    result.save(tmp_path / "fit.nc")
    stored = {
        one["name"]: one for one in lyakit.load_result(tmp_path / "fit.nc").diagnostics["lines"]
    }
    assert stored["Hα"]["spectrum"] == 2
    assert stored["Hα"]["flux"] == pytest.approx(1e-16, rel=0.05, abs=0)


def test_a_balmer_line_is_whole_however_bright_and_sharp_it_is():
    optical = galaxy(OPTICAL, {rest: 100 * flux for rest, flux in BALMER.items()})
    optical["fwhm"] *= 2.5
    lines = lyakit.estimate_redshift(optical, Z, method="lines").attrs["lines"]
    fluxes = {line["name"]: line["flux"] for line in lines}
    assert [fluxes["Hα"], fluxes["Hβ"]] == pytest.approx([1e-14, 3.5e-15], rel=0.05, abs=0)


def test_a_balmer_line_that_a_gap_clips_is_not_used():
    clipped = galaxy(OPTICAL[OPTICAL < 6564.61 * (1 + Z)], BALMER)
    result = lyakit.fit([galaxy(lines={}), clipped], Z, seed=1)
    assert any("own Hβ flux" in note for note in result.notes)


def test_the_lines_of_another_galaxy_are_not_used():
    other = galaxy(OPTICAL, {1.02 * rest: flux for rest, flux in BALMER.items()})
    result = lyakit.fit([galaxy(lines={}), other], Z, seed=1)
    assert "spectrum_unused" in result.flags
    assert "lines" not in result.diagnostics


@pytest.mark.parametrize("name", ["GP1339+1516", "GALEX1000+0157"])
def test_the_gas_of_a_real_galaxy_follows_its_calibrated_redshift(reference_data, shell, name):
    """The calibration moves the redshifts of these by over 60 km/s."""
    rows = pd.read_csv(reference_data / "lasd/catalogue.csv", index_col="name")
    row, uncalibrated = rows.loc[name], copy(shell)
    spectrum = lyakit.read_spectrum(reference_data / "lasd" / row["file"], resolution=17_000)
    uncalibrated.calibration = None
    free, raw, known = (
        lyakit.fit(spectrum, row["z"], other_lines=False, seed=1, **more)
        .posterior["log_nh"]
        .median()
        for more in ({}, {"geometry": uncalibrated}, {"priors": {"z": row["z_true"]}})
    )
    assert abs(free - known) < abs(raw - known) / 2


def test_a_few_samples_in_a_far_mode_do_not_move_the_gas():
    """log N falls by 0.1 for each 10 km/s of z, and nothing else depends on z."""
    rng, model = np.random.default_rng(1), lyakit.Model.assemble("thin-shell", 0.3)
    priors = [{p.name: p.default_prior for p in model.parameters}]
    speed = rng.normal(0, 10, (1, 2000))
    values = {
        name: usual * rng.lognormal(0, 0.05, speed.shape)
        for name, usual in {"v_exp": 75, "tau_a": 0.1, "ew_in": 30, "sigma_in": 300}.items()
    }
    values["log_nh"] = 19 - speed / 100
    speed[:, :40], values["sigma_in"][:, :40] = -150, 40
    values["z"] = 0.3 + 1.3 * speed / SPEED_OF_LIGHT
    moved = gas_at(np.full(speed.shape, 0.3 - 1.3 * 15 / SPEED_OF_LIGHT), values, model, priors)
    assert np.median(moved["log_nh"]) == pytest.approx(19.15, abs=0.02)
    assert np.median(moved["sigma_in"]) == pytest.approx(300, rel=0.02)


def test_the_users_own_values_come_first():
    both, settings = [galaxy(lines={}), galaxy(OPTICAL, BALMER)], {"seed": 1}
    result = lyakit.fit(both, priors={"z": 3.003}, halpha_flux=2e-16, ebv=0, **settings)
    assert (result.posterior["z_sys"] == 3.003).all()
    assert "the other lines give 3.000" in result.warnings["z_tension"].replace("2.9999", "3.000")
    assert result.posterior["f_esc"].median() == pytest.approx(0.75 / 8.7, rel=0.15)
    dusty = lyakit.fit(both, Z, ebv=0.3, **settings).posterior["f_esc"].median()
    assert dusty == pytest.approx(1.5 / 8.7 / 10 ** (0.4 * 2.53 * 0.3), rel=0.15)


def test_lines_that_disagree_with_lyman_alpha_are_flagged():
    spectrum = galaxy(v_red=-900)
    result = lyakit.fit(spectrum, Z, method="npe", seed=1)
    for z_sys, flags in [
        (result.posterior["z_sys"], result.warnings),
        (best := lyakit.estimate_redshift(spectrum, Z, seed=1), best.attrs["warnings"]),
    ]:
        assert abs(kms(z_sys)[1]) < 25
        assert "The other lines give" in flags["z_tension"]


@pytest.mark.parametrize("v_abs", [-60, -350])
def test_the_absorptions_velocity_is_reported_beside_the_expansion(v_abs):
    result = lyakit.fit(galaxy(v_abs=v_abs), Z, method="npe", seed=1)
    assert result.posterior["v_abs"].median() == pytest.approx(v_abs, abs=40)
    shown = [row.split()[0] for row in str(result).splitlines() if row]
    assert shown[shown.index("v_abs") + 1] == "v_exp"


def test_best_needs_no_lyman_alpha():
    for guess in (Z, None):
        z_sys = lyakit.estimate_redshift(galaxy(lya=0), guess, seed=1)
        assert abs(kms(z_sys)[1]) < 25
    with pytest.raises(lyakit.NoLineError):
        lyakit.estimate_redshift(galaxy(lya=0), Z, other_lines=False)


def test_other_estimators_and_studies_use_lyman_alpha_alone():
    for lines in (NEBULAR, {}):
        assert kms(lyakit.estimate_redshift(galaxy(lines=lines), Z, method="gm"))[1] > 200
    assert not Entrant(name="best").other_lines


def test_a_batch_has_what_each_fit_has(tmp_path):
    spectra = [galaxy(lines={}), galaxy(v_abs=-200), galaxy()]
    lyakit.batch(spectra, tmp_path, z=Z, method="npe", workers=1, seed=1)
    table = pd.read_csv(tmp_path / "results.csv")
    assert table["v_abs_p50"].notna().tolist() == [False, True, False]
    assert (table["p_lya"] > 0.99).all()
    widths = table["z_sys_p84"] - table["z_sys_p16"]
    assert widths[0] > 2 * max(widths[1:])


def test_the_command_lists_the_lines_and_draws_them(cli, tmp_path):
    lyakit.write_spectrum(galaxy(OPTICAL, BALMER), "galaxy.nc")
    found = json.loads(cli("redshift galaxy.nc --method lines --json --plot lines.png")[1])
    assert found["lines"][0]["name"] == "[O III] 5008"
    assert found["modes"][0]["z"] == pytest.approx(Z, abs=3e-4)
    assert (tmp_path / "lines.png").stat().st_size
    spectrum = lyakit.read_spectrum("galaxy.nc")
    figure = lyakit.plot_lines(spectrum, lyakit.estimate_redshift(spectrum, method="lines"))
    assert {"Hα", "Hβ"} <= {text.get_text() for text in figure.axes[0].texts}


def test_a_real_prism_is_fitted_at_the_redshift_of_its_oxygen(reference_data):
    file = reference_data / "prisms/spectra/JADES-GS-10058975.txt"
    spectrum = lyakit.read_spectrum(file, instrument="nirspec-prism")
    for guess in (None, 9.1):
        z_sys = lyakit.fit(spectrum, guess, geometry="damped", seed=1).posterior["z_sys"]
        assert abs(z_sys.median() - 9.43271) < 2 * z_sys.std() < 0.01


def test_a_fast_wind_does_not_move_a_nearby_emitter(reference_data):
    rows = pd.read_csv(reference_data / "lasd/catalogue.csv", index_col="name")
    row = rows.loc["SDSSJ0808+3948"]
    spectrum = lyakit.read_spectrum(reference_data / "lasd" / row["file"], resolution=17_000)
    with_lines, alone = (
        lyakit.fit(spectrum, row["z"], method="npe", other_lines=x, seed=1) for x in (True, False)
    )
    assert with_lines.posterior["v_abs"].median() < -400
    assert (with_lines.posterior["z_sys"] == alone.posterior["z_sys"]).all()
