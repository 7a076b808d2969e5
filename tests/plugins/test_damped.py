"""The geometry `damped`: breaks and troughs, with or without a line."""

import json

import numpy as np
import pytest
from scipy.special import erf

import lyakit
from benchmarks import breaks
from benchmarks.common import holds
from lyakit import LYA, LyakitError
from lyakit_damped.continuum import two_photon

PIXELS = breaks.prism_pixels()
DAMPED = {"geometry": "damped", "misfit": 0, "seed": 1}


def prism(z, seed=1, **values):
    values = {"snr": 25, "log_nh": 22.3, "beta": -2.2} | values
    return lyakit.mock(
        "damped", z=z, instrument="nirspec-prism", wavelength=PIXELS, seed=seed, **values
    )


def trough(z, wavelength, log_nh, continuum=1.0, milky_way=0.0):
    """Made without lyakit, from the textbook wing τ = 4.26e-20 N / Δλ², for Δλ in rest Å."""
    depth = 4.26e-20 * 10**log_nh / (wavelength / (1 + z) - LYA) ** 2
    depth += 4.26e-20 * milky_way / (wavelength - LYA) ** 2
    flux = continuum * np.exp(-depth) + np.random.default_rng(1).normal(0, 0.05, wavelength.size)
    return lyakit.make_spectrum(wavelength, flux, 0.05, resolution=5000, frame="vacuum")


@pytest.fixture
def window_of(windows_of):
    return lambda *given, **settings: windows_of(*given, geometry="damped", **settings)[0]


@pytest.fixture(scope="module")
def blind():
    return lyakit.fit(prism(9.3), **DAMPED)


def test_both_damping_wings_match_direct_integrals():
    assert max(breaks.wing_errors()) < 0.01


def test_the_covering_fraction_and_the_line_are_what_they_say():
    geometry = lyakit.load_geometry("damped")
    without, with_line = (
        geometry.profile(log_nh=21, beta=0, f_cov=0.7, ew_line=x) for x in (0, 20)
    )
    assert without.sel(wavelength=LYA, method="nearest") == pytest.approx(0.3)
    assert (with_line - without).integrate("wavelength") == pytest.approx(20, rel=0.01)


def test_a_break_gives_its_redshift_with_no_guess(blind):
    for name, truth in {"z_sys": 9.3, "log_nh": 22.3, "beta": -2.2}.items():
        assert holds(blind, name, truth, 0.99)
    assert blind.posterior["beta"].std() < 0.2
    assert np.corrcoef(blind.posterior["z"], blind.posterior["log_nh"])[0, 1] < -0.5
    assert blind.flags == []


def test_a_line_that_is_not_seen_has_only_a_limit(blind):
    summary = json.loads(json.dumps(blind.to_dict(), allow_nan=False))
    shown = [name for name, entry in summary["parameters"].items() if not entry["nuisance"]]
    assert shown == ["z_sys", "log_nh", "beta", "f_two_photon", "sharpness", "ew"]
    assert summary["parameters"]["ew"]["constraint"] != "measured"
    assert not {"flux", "v_red", "f_esc"} & summary["parameters"].keys()
    assert isinstance(blind.priors["z"], lyakit.Uniform)
    assert (blind.posterior["z_sys"] == blind.posterior["z"]).all()


def test_a_prism_is_fitted_to_2000_angstroms_less_its_strong_lines(blind):
    rest = blind.spectrum["wavelength"].values / 10.3
    assert rest.min() < 1100 < 1950 < rest.max() < 2070
    assert min(abs(rest - line).min() for line in (1549, 1640, 1908)) > 8
    assert blind.spectrum["model_p16"].min() >= 0
    assert "Rest wavelength" in blind.plot().axes[0].child_axes[0].get_xlabel()


def test_the_blur_follows_the_resolution_across_the_window():
    rest = np.arange(1000.0, 2400)
    stars = "damped", {"continuum": (rest, 1.0 + (rest > 1400) + (rest > 1900))}
    wavelength = 8 * rest[100:-200:2]
    fwhm = np.interp(wavelength, [9000, 17_000], [300, 990])
    clear = {"z": 7, "log_nh": 19, "f_cov": 0, "igm": "none"}
    flux = lyakit.mock(lyakit.load_geometry(stars), wavelength=wavelength, fwhm=fwhm, **clear)[
        "flux"
    ]
    width = np.sqrt(2) * fwhm / lyakit.FWHM_PER_SIGMA
    expected = 2 + sum(erf((wavelength - 8 * step) / width) for step in (1400.5, 1900.5)) / 2
    assert abs(flux - expected).max() < 0.02


def test_a_line_is_fitted_only_where_it_shows(window_of):
    assert not window_of(prism(7, snr=100, log_nh=19.5), 7).contents(0).has_line
    result = lyakit.fit(prism(7, ew_line=150, log_nh=20), 7.1, **DAMPED)
    assert holds(result, "ew_line", 150, 0.99)
    assert holds(result, "z", 7, 0.99)
    assert result.posterior["ew_line"].quantile(0.01) > 20


def test_the_milky_ways_trough_is_told_from_the_galaxys():
    spectrum = trough(0.012, np.arange(1170.05, 1400, 0.1), 21.0, milky_way=5e20)
    result = lyakit.fit(spectrum, 0.01, **DAMPED)
    assert result.posterior["log_nh"].median() == pytest.approx(21.0, abs=0.03)
    assert result.posterior["mw_log_nh"].median() == pytest.approx(20.7, abs=0.05)
    assert "uncalibrated" in result.flags
    assert "poor_fit" not in result.flags


def test_ones_own_continuum_takes_the_place_of_the_power_law(cli):
    rest = np.arange(1160.05, 1320, 0.1)
    stars = 1 - 0.6 * np.exp(-(((rest - 1230) / 5) ** 2))
    np.savetxt("stars.txt", np.column_stack([rest, 7 * stars]))
    lyakit.write_spectrum(trough(0.3, 1.3 * rest, 21.2, stars), "galaxy.nc")
    options = "--geometry damped:continuum=stars.txt --prior z=0.3 --misfit 0 --seed 1 --json"
    found = json.loads(cli(f"fit galaxy.nc {options}")[1])["parameters"]
    assert found["log_nh"]["p50"] == pytest.approx(21.2, abs=0.02)
    assert (found["beta"]["p50"], found["z_sys"]["constraint"]) == (0, "prior")


@pytest.mark.parametrize(
    ("continuum", "cause"),
    [
        (([4000, 6000], [1, 1]), "rest frame"),
        (([1100, 1400], [1, -1]), "negative"),
        (([1100, 1400], [1, 1, 1]), "one flux for each"),
        (3, "pair of arrays"),
    ],
)
def test_a_bad_continuum_is_refused(continuum, cause):
    with pytest.raises(LyakitError, match=cause):
        lyakit.load_geometry("damped", continuum=continuum)


def test_faults_name_their_cause(window_of):
    spectrum = prism(8, log_nh=20)
    noise = spectrum.assign(
        flux=spectrum["error"] * np.random.default_rng(5).normal(size=PIXELS.size)
    )
    for given, z, settings, cause in [
        (spectrum, 11, {}, r"break is near z = (7\.9|8\.[01])"),
        (spectrum, 6, {}, r"break is near z = (7\.9|8\.[01])"),
        (noise, 8, {}, "neither a continuum nor a line"),
        (noise, None, {}, "no clear break"),
        (spectrum.drop_vars("fwhm"), 8, {}, "resolution is not known"),
        (spectrum, 8, {"continuum": "subtracted"}, "cannot be subtracted"),
        (spectrum, 8, {"method": "npe"}, "sees only a line"),
    ]:
        with pytest.raises(LyakitError, match=cause):
            window_of(given, z, **settings)
    assert "no_continuum" in window_of(noise, None, priors={"z": 8}).warnings[0]


def test_a_step_in_a_bright_continuum_is_no_break(window_of):
    wavelength = np.arange(4500.0, 9800, 2.5)
    spectrum = trough(3, wavelength, 20.5, continuum=1 - 0.8 * (abs(wavelength - 8800) < 300))
    assert window_of(spectrum, 3).z[0] == pytest.approx(3, abs=0.01)


def test_a_dark_edge_with_tiny_errors_does_not_hide_the_continuum(window_of):
    spectrum = trough(3, np.arange(3900.0, 6000, 2.5), 20.5)
    scale = np.where(spectrum["wavelength"] < 4100, 1e-3, 1)
    edged = spectrum.assign(
        flux=(spectrum["flux"] - (scale < 1)) * scale, error=0.05 * scale + 0 * spectrum["error"]
    )
    assert window_of(edged, 3).z[0] == pytest.approx(3, abs=0.01)


def test_a_wrong_known_redshift_is_flagged():
    result = lyakit.fit(prism(8, log_nh=20), priors={"z": 8.6}, **DAMPED)
    assert "z_tension" in result.flags


@pytest.mark.parametrize("z", [None, 8.1])
def test_a_break_is_no_line_and_the_message_says_what_to_do(z):
    with pytest.raises(lyakit.NoLineError, match=r"--geometry damped.*`lyakit measure`"):
        lyakit.fit(prism(8, snr=200, log_nh=20), z)


def test_a_geometry_that_needs_a_line_can_ask_for_its_own_window(windows_of, spectrum, shell):
    class Wider(type(shell)):
        window = lyakit.Window((1195, 1236), masked=(1230.0,))

    (line,) = windows_of(spectrum, 0.3, geometry=Wider())
    rest = line.wavelength[line.good] / 1.3
    assert rest.min() < 1197
    assert rest.max() > 1235
    assert abs(rest - 1230).min() > 0.5


def test_a_batch_of_breaks_keeps_its_samples_and_priors(tmp_path):
    done = lyakit.batch(prism(np.array([7.0, 10.0])), tmp_path, workers=1, progress=False, **DAMPED)
    with done.open() as results:
        assert results["z_sys_p50"].values == pytest.approx([7, 10], abs=0.2)
        assert results["igm_neutral"].notnull().all()
    assert done.priors(1)["log_nh"] == lyakit.Uniform(19, 23.5)


def test_gs_z13_behind_a_neutral_igm(reference_data):
    priors = {**breaks.PLAIN, "igm_neutral": 1, "igm_bubble": 0.01}
    result = lyakit.fit(breaks.jwst("GS_z13*"), geometry="damped", priors=priors, seed=1)
    assert result.posterior["z_sys"].median() == pytest.approx(breaks.GS_Z13, abs=0.07)


@pytest.mark.parametrize(
    "text", ["wavelength,flux,\n1100,1,\n1400,3,", "flux,wave\n1,1100\n3,1400"]
)
def test_a_continuum_file_is_read_by_its_headings(tmp_path, text):
    (tmp_path / "stars.csv").write_text(text)
    read, given = (
        lyakit.load_geometry("damped", continuum=source).profile(log_nh=20)
        for source in (tmp_path / "stars.csv", ([1100, 1400], [1, 3]))
    )
    np.testing.assert_allclose(read, given)


def unlabelled(power, beta=-2.2, **options):
    """A prism spectrum times λ to this power, which is 2 for a flux per Hz."""
    mock = prism(9.3, beta=beta)
    flux, error = (mock[name].values * (PIXELS / 1e4) ** power for name in ("flux", "error"))
    return lyakit.make_spectrum(PIXELS, flux, error, instrument="nirspec-prism", **options)


@pytest.mark.parametrize("options", [{}, {"flux_unit": "counts"}])
def test_a_flux_that_may_be_per_frequency_is_asked_about(window_of, options):
    with pytest.raises(LyakitError, match=r"per Å or per Hz.*arbitrary/Hz"):
        window_of(unlabelled(2, **options), 9.3)
    with pytest.raises(LyakitError, match="per Å or per Hz"):
        window_of(trough(2.5, np.arange(3900.0, 5200), 21.5, continuum=3), 2.5)


@pytest.mark.parametrize("suffix", [".txt", ".nc"])
def test_the_answer_gives_the_true_slope_and_is_saved(tmp_path, suffix):
    path = tmp_path / f"prism{suffix}"
    lyakit.write_spectrum(unlabelled(2), path)
    lyakit.write_spectrum(lyakit.read_spectrum(path, flux_unit="arbitrary/Hz"), path)
    result = lyakit.fit(lyakit.read_spectrum(path, instrument="nirspec-prism"), 9.3, **DAMPED)
    assert result.posterior["beta"].median() == pytest.approx(-2.2, abs=0.3)


def test_a_flux_that_can_only_be_per_wavelength_needs_no_unit(window_of):
    red = unlabelled(0, beta=0)
    for spectrum in (
        unlabelled(0),
        red.assign(flux=red["flux"] * 1e-20, error=red["error"] * 1e-20),
        unlabelled(0, beta=0, flux_unit="arbitrary/AA"),
    ):
        assert window_of(spectrum, 9.3).wavelength.size > 30


def test_the_edge_of_a_detector_is_no_damping_wing(window_of):
    with pytest.raises(lyakit.NoLineError, match="outside the spectrum's range"):
        window_of(trough(3, np.arange(5020.0, 6000, 2.5), 20.5), 3)


def test_the_two_photon_continuum_has_the_known_decay_rate():
    y = np.linspace(1e-6, 1, 10_001)
    assert np.trapezoid(202 * two_photon(LYA / y) / y**3, y) / 2 == pytest.approx(8.229, rel=1e-3)


def test_absorbers_on_a_troughs_wing_do_not_raise_its_column(reference_data):
    spectrum = lyakit.read_spectrum(reference_data / "faults/forest_wing.txt", resolution=3000)
    assert holds(lyakit.fit(spectrum, 2.3, geometry="damped", seed=1), "log_nh", 21.85, 0.95)


@pytest.mark.parametrize(
    ("choice", "column"),
    [("auto", lyakit.Gaussian(20.8, 1, 18, 23.5)), ("flat", lyakit.Uniform(19, 23.5))],
)
def test_the_priors_are_those_of_real_galaxies_or_flat(choice, column):
    result = lyakit.fit(prism(8), geometry="damped", priors={"z": 8}, default_priors=choice, seed=1)
    assert result.priors["log_nh"] == column
    assert isinstance(result.priors["ew_line"], lyakit.LogUniform) == (choice == "flat")
