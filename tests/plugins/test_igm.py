import json

import numpy as np
import pytest
import xarray as xr

import lyakit
from benchmarks import sightlines
from benchmarks.breaks import igm_depth
from benchmarks.common import holds
from lyakit import LYA, LyakitError
from lyakit_igm import patchy

GAS = {"v_exp": 60, "log_nh": 19, "tau_a": 0.1, "ew_in": 80, "sigma_in": 250}


def transmission(z, igm="auto", **more):
    """By velocity from line centre."""
    options = {"z": z, "fwhm": 0.05, "pixel": 0.2, "seed": 1, **GAS, "log_nh": 17, "ew_in": 0}
    ratio = (
        lyakit.mock(igm=igm, **options | more)["flux"] / lyakit.mock(igm="none", **options)["flux"]
    )
    return ratio.assign_coords(wavelength=299_792.458 * (ratio["wavelength"] / (LYA * (1 + z)) - 1))


@pytest.mark.parametrize("z", [2.5, 3, 4])
def test_the_forest_agrees_with_an_independent_measurement(z):
    # Becker et al. (2013).
    absorber = (1 + z) * (1 - 2000 / 3e5)
    measured = np.exp(0.132 - 0.751 * (absorber / 4.5) ** 2.9)
    curve = transmission(z)
    assert curve.interp(wavelength=-2000) == pytest.approx(measured, abs=0.03)
    assert curve.interp(wavelength=-150) < curve.interp(wavelength=-2000)
    assert curve.interp(wavelength=500) == pytest.approx(1)


def test_the_default_starts_at_z_2():
    assert (transmission(1.99) == 1).all()
    assert transmission(2.0).min() < 0.9


def test_each_of_many_mocks_has_the_igm_of_its_own_redshift():
    many = lyakit.mock(z=[1, 3, 6.5], fwhm=5, **GAS)
    for z, flux in zip(many["z"].values, many["flux"], strict=True):
        alone = lyakit.mock(z=z, fwhm=5, wavelength=many["wavelength"], **GAS)
        np.testing.assert_allclose(flux, alone["flux"], rtol=1e-4)


def test_the_damping_wing_matches_a_direct_integral():
    z, velocity, radius = 8, 400, 0.5
    expected = igm_depth(LYA * (1 + velocity / lyakit.SPEED_OF_LIGHT), z, radius)
    curve = transmission(z, igm_neutral=0.7, igm_bubble=radius, igm_infall=0)
    assert -np.log(curve.interp(wavelength=velocity)) == pytest.approx(0.7 * expected, rel=0.03)


def test_scattered_sightlines_vary_about_the_mean():
    fixed = {"igm_core": 1, "igm_infall": 0}
    many = transmission(3.5, "scatter", igm_strength=np.ones(300), **fixed).sel(
        wavelength=slice(-2000, -500)
    )
    smooth = transmission(3.5, **fixed).sel(wavelength=slice(-2000, -500))
    assert many.mean() == pytest.approx(float(smooth.mean()), abs=0.02)
    assert many.std("model").mean() > 0.15


def test_a_fit_allows_for_the_igm_and_reports_it(shell, tmp_path):
    options = {"z": 4, "fwhm": 1.0, "seed": 1, **GAS}
    spectrum = lyakit.mock(snr=30, **options)
    result = lyakit.fit(spectrum, 4, misfit=0, seed=1)
    assert all(holds(result, name, value, 0.997) for name, value in (GAS | {"z": 4}).items())

    def line_flux(igm):
        flux = lyakit.mock(igm=igm, **options | {"ew_in": [0, 80]})["flux"].sum("wavelength")
        return float(flux[1] - flux[0])

    assert holds(result, "f_igm", line_flux("mean") / line_flux("none"), 0.997)
    emitted = lyakit.mock(igm="none", wavelength=result.spectrum["wavelength"], **options)["flux"]
    assert result.spectrum["before_igm"].sum() == pytest.approx(float(emitted.sum()), rel=0.2)
    result.save(tmp_path / "fit.nc")
    assert lyakit.load_result(tmp_path / "fit.nc").spectrum.identical(result.spectrum)
    assert "f_igm" not in lyakit.fit(spectrum, 4, igm="none", misfit=0, seed=1).posterior


@pytest.mark.parametrize(
    ("heading", "axis"),
    [
        ("wavelength", LYA + np.array([-5, -0.1, 0.1, 5])),
        ("offset", [-5, -0.1, 0.1, 5]),
        ("velocity (km/s)", [-1200, -25, 25, 1200]),
    ],
)
def test_the_users_own_curve(tmp_path, heading, axis):
    np.savetxt(
        tmp_path / "t.csv", np.c_[axis, [0.3, 0.3, 1, 1]], delimiter=",", header=f"{heading},T"
    )
    curve = transmission(1, tmp_path / "t.csv").interp(wavelength=[-3000, -500, 500])
    np.testing.assert_allclose(curve, [0.3, 0.3, 1], atol=1e-3)


def test_an_error_column_is_no_sightline(tmp_path):
    (tmp_path / "t.txt").write_text("# wavelength T err_lo\n1200 0.8 0.02\n1230 0.8 0.02")
    np.testing.assert_allclose(
        transmission(3, tmp_path / "t.txt", igm_strength=np.ones(9)), 0.8, atol=1e-3
    )


def test_each_mock_takes_one_of_the_users_sightlines():
    curves = xr.DataArray(
        [[0.2, 0.2], [0.9, 0.9]], {"wavelength": [1200, 1230]}, ("sightline", "wavelength")
    )
    many = transmission(3, curves, igm_strength=np.ones(20))
    assert set(many.isel(wavelength=0).values.round(3)) == {0.2, 0.9}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1210 30\n1215 50\n1220 100", "must lie from 0 to 1"),
        ("1210 0.3\n1210 0.4\n1220 1", "none repeated"),
        ("1210 0.3\n1212 0.3\n1215 nan\n1218 1\n1220 1", "missing values"),
        ("4850 0.3\n4860 0.5\n4870 1", "rest frame"),
        ("-900 0.3\n0 0.5\n900 1", "velocities"),
        ("wave tau\n1210 0.9\n1215 0.5\n1220 0", "optical depth"),
        ("", "empty"),
        (None, "auto, none, mean, scatter or a file"),
    ],
)
def test_a_malformed_curve_is_refused_by_name(tmp_path, rows, message):
    if rows is not None:
        (tmp_path / "curve.txt").write_text(rows)
    with pytest.raises(LyakitError, match=message) as refusal:
        transmission(3, tmp_path / "curve.txt")
    assert "curve.txt" in str(refusal.value)


@pytest.mark.parametrize("snapshot", [1, 3, 5])
def test_mocks_draw_sightlines_like_the_simulated_ones(reference_data, snapshot):
    box = sightlines.snapshots().isel(snapshot=snapshot)
    z, neutral = float(box["z"]), np.full(1000, float(box["mean_neutral"]))
    plain = {"log_nh": 20, "beta": 0, "f_cov": 0, "igm_infall": 0, "fwhm": 2, "seed": 1}
    seen = LYA * (1 + z) * (1 + 500 / lyakit.SPEED_OF_LIGHT)
    pixels = seen + np.arange(-10.0, 11)
    ours = lyakit.mock("damped", z=z, igm_neutral=neutral, wavelength=pixels, **plain)["flux"][
        :, 10
    ]
    theirs = np.exp(-sightlines.exact_depth(snapshot, z, np.array([500.0])))
    assert np.percentile(ours, [16, 50, 84]) == pytest.approx(
        np.percentile(theirs, [16, 50, 84]), abs=0.05
    )


def test_the_shipped_sightlines_follow_from_their_recipe(reference_data):
    shipped = json.loads(patchy.FILE.read_text("utf-8"))
    for name, column in sightlines.fitted().items():
        assert shipped[name] == pytest.approx(column, abs=0.01)


def test_the_transmission_near_line_centre_follows_a_simulation(reference_data):
    _, theirs, ours = sightlines.near_line_centre()
    assert abs(ours - theirs).max() < 0.1


def test_a_bubbles_prior_follows_the_neutral_fraction_unless_it_is_given():
    model = lyakit.Model.assemble("damped", 8.0)
    bubble = next(p.default_prior for p in model.parameters if p.name == "igm_bubble")
    given = bubble.given({"z": np.full(2, 8.0), "igm_neutral": np.array([0.1, 0.9])})
    large, small = given.quantile(np.full(2, 0.5))
    assert large > 30 * small
    assert bubble.between(0.1, 3) == lyakit.LogUniform(0.1, 3)
