from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import lyakit
from benchmarks import emulator as benchmark
from benchmarks.common import read_rows
from lyakit import Gas, LyakitError
from lyakit._support.arrays import ks_distance
from lyakit.emulation.direct import DirectLight
from lyakit.finding.finder import find_line
from lyakit.transfer.engine import Engine

MODEL = {"v_exp": 200, "log_nh": 19, "tau_a": 0.1, "ew_in": 50, "sigma_in": 120}


@pytest.mark.parametrize(
    ("values", "more"),
    [
        ((200, 19, 0.1, 120), (40, 5, 60, 0.5)),
        ((-35, 18.2, 0.4, 300), (100, 30, 10, 0.0)),
        ((700, 20.8, 0.02, 0), (20, 2, 150, 0.2)),
        ((90, 20.1, 0, 60), (13, 8, 40, 1.0)),
    ],
)
@pytest.mark.parametrize(
    "name", ["thin-shell", "galactic-wind", "bicone", "bicone-side", "turbulent-shell", "clumpy"]
)
def test_matches_fresh_transfer(name, values, more):
    geometry = lyakit.load_geometry(name)
    names = "v_exp", "log_nh", "tau_a", "sigma_in", "doppler_b", "f_cov", "sigma_clumps", "alpha"
    own = {p.name for p in geometry.parameters}
    values = {n: value for n, value in zip(names, values + more, strict=True) if n in own}
    run = lyakit.simulate(name, photons=300_000, seed=7, **values)
    flat = lyakit.simulate(name, photons=1e6, seed=8, source="flat", **values | {"sigma_in": 0})
    widths = np.gradient(geometry.offsets)
    line, continuum = benchmark.emulated(geometry, values)
    assert ks_distance(line, run["line"].values * widths) < 0.012
    assert geometry.escape_fraction(**values) == pytest.approx(float(run["f_esc"]), rel=0.02)
    assert line.sum() == pytest.approx(float(geometry.escape_fraction(**values)), rel=0.003)
    assert (
        abs(np.cumsum(continuum - 120 * flat["line"].values * widths)).max()
        < 0.01 * continuum.sum()
    )


def test_the_turbulent_shell_agrees_with_lart_and_with_the_thin_shell(reference_data):
    for model in read_rows("transfer/turbulent/models.csv"):
        assert benchmark.against_lart(model) < 0.005
    assert np.median(benchmark.against_thin_shell(30)) < 0.005


def test_without_dust_all_escapes_and_the_continuum_is_one(shell):
    values = MODEL | {"tau_a": 0}
    assert shell.escape_fraction(**values) == 1
    assert shell.profile(**values)[[0, -1]].values == pytest.approx(1, abs=0.003)


def test_an_inflow_is_the_mirrored_outflow(shell):
    outflow, inflow = shell.profile(**MODEL | {"v_exp": [200, -200]}).values
    np.testing.assert_allclose(inflow, outflow[::-1], rtol=1e-4, atol=1e-6)


def test_arguments_broadcast_by_name(shell):
    v_exp = xr.DataArray([50.0, 100, 300], {"speed": [1, 2, 3]}, "speed")
    log_nh = xr.DataArray([18.0, 20], dims="column")
    profiles = shell.profile(**MODEL | {"v_exp": v_exp, "log_nh": log_nh})
    assert profiles.dims == ("speed", "column", "wavelength")
    single = shell.profile(**MODEL | {"v_exp": 300, "log_nh": 18})
    np.testing.assert_allclose(profiles.sel(speed=3)[0], single, rtol=1e-4, atol=1e-6)


def test_profiles_stream_in_pieces(shell):
    values = MODEL | {"v_exp": np.linspace(10, 900, 10)}
    pieces = list(shell.iter_profiles(chunk=4, **values))
    assert [len(piece) for piece in pieces] == [4, 4, 2]
    np.testing.assert_allclose(
        xr.concat(pieces, "model"), shell.profile(**values), rtol=1e-4, atol=1e-6
    )


def test_quantities_are_converted(shell):
    units = pytest.importorskip("astropy.units")
    assert shell.profile(**MODEL | {"v_exp": 2e5 * units.m / units.s}).equals(
        shell.profile(**MODEL)
    )


def test_every_corner_of_the_range_is_physical(shell):
    ends = {p.name: xr.DataArray([p.low, min(p.high, 1e4)], dims=p.name) for p in shell.parameters}
    assert (shell.profile(**ends) >= 0).all()
    f_esc = shell.escape_fraction(**ends)
    assert ((f_esc >= 0) & (f_esc <= 1)).all()


def test_direct_light_of_an_accelerating_wind_matches_the_engine(shell):
    gas = Gas(15, lambda r: 400 * (1 - 0.05 / r), 0.1, lambda r: r**-2, inner_radius=0.1)
    direct, rng = DirectLight(shell.offsets), np.random.default_rng(1)
    transmission = direct.transmission(gas, 1)[0]
    for index in np.searchsorted(shell.offsets, [-2.5, -1.5, -1.2, -0.7, 0.5]):
        photons = Engine(gas).run(rng.uniform(*direct.edges[index : index + 2], 20_000), rng)
        unscattered = np.mean(photons.escaped & ~photons.scattered)
        assert transmission[index] == pytest.approx(unscattered, abs=0.02)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (MODEL | {"v_exp": [0, 1001]}, "v_exp = 1001 is outside its range, -1000 to 1000 km/s"),
        (MODEL | {"w_in": 1}, "Unknown parameter 'w_in'"),
        ({"v_exp": 10, "log_nh": 18, "tau_a": 0, "sigma_in": 9}, "value for the parameter ew_in"),
        (MODEL | {"v_exp": [1, 2], "tau_a": [1, 2, 3]}, "do not broadcast"),
        (MODEL | {"tau_a": "thick"}, "tau_a must be a number"),
    ],
)
def test_bad_values_are_named(shell, values, message):
    with pytest.raises(LyakitError, match=message):
        shell.profile(**values)


def test_the_temperature_can_be_a_parameter(shell):
    class Warm(lyakit.EmulatedGeometry):
        name, emulator_file = "warm", "unbuilt.nc"
        gas_parameters = (lyakit.Parameter("temperature", 1e3, 1e5),)

        def gas(self, values):
            return Gas(13.5, 15.0, temperature=values["temperature"], inner_radius=0.9)

    temperatures = np.array([[3e3], [5e4]])
    transmission = DirectLight(shell.offsets).transmission(
        Warm().gas({"temperature": temperatures}), 2
    )
    for temperature, row in zip(temperatures[:, 0], transmission, strict=True):
        run = lyakit.simulate(Warm(), temperature=temperature, seed=1)
        assert run.attrs["temperature"] == temperature
        central_bin = (run["line"] * np.gradient(shell.offsets))[224]
        assert row[224] < central_bin < row[224] + 0.08


@pytest.mark.parametrize("velocity", [150.0, lambda r: 300 * r])
@pytest.mark.parametrize("log_nh", [15, 17.5, 20])
def test_a_batch_of_temperatures_has_the_direct_light_of_each(shell, velocity, log_nh):
    direct, temperatures = DirectLight(shell.offsets), np.geomspace(3e3, 1.4e6, 7)
    gas = Gas(log_nh, velocity, inner_radius=0.3, temperature=temperatures[:, None])
    each = [direct.transmission(replace(gas, temperature=t), 1)[0] for t in temperatures]
    differences = abs(direct.transmission(gas, 7) - each)
    assert differences.max() < 0.06
    assert (differences @ direct.widths < 0.005 * (1 - np.array(each)) @ direct.widths).all()


@pytest.mark.parametrize("name", ["thin-shell", "galactic-wind", "clumpy+thin-shell+broad"])
@pytest.mark.parametrize(("z", "fwhm"), [(0.3, 0.07), (3.5, 0.6)])
def test_the_wider_bins_of_a_fit_give_the_same_pixels(name, z, fwhm, truth):
    model, rng = lyakit.Model.assemble(name, z, misfit=0.18), np.random.default_rng(1)
    values = {p.name: p.default_prior.quantile(rng.random(200)) for p in model.parameters}
    spectrum = lyakit.mock(fwhm=fwhm * (1 + z), snr=50, seed=1, **truth | {"z": z})
    pixels, quick = find_line(spectrum, z).to_dataset(), model.to_compare(fwhm)
    assert quick.geometry.offsets.size < 0.6 * model.geometry.offsets.size
    fine, coarse = (m.prepare(pixels)(values | {"z": np.full(200, z)}).flux for m in (model, quick))
    assert np.percentile(abs(coarse - fine).max(axis=1) / fine.max(axis=1), 90) < 0.02


@pytest.mark.parametrize("name", ["thin-shell", "bicone-side"])
def test_a_fit_behind_the_igm_gives_the_geometrys_own_escape_fraction(name, truth):
    spectrum = lyakit.mock(name, fwhm=2.5, snr=10, seed=1, **truth | {"z": 3.5})
    found = lyakit.fit(spectrum, 3.5, geometry=name, seed=1, effective_samples=50).posterior
    own = lyakit.load_geometry(name).escape_fraction(**{n: found[n] for n in truth if n != "z"})
    np.testing.assert_allclose(found["f_esc_gas"], own, rtol=1e-3)
