import json

import numpy as np
import pytest
from astropy.cosmology import Planck18
from scipy.stats import norm, skewnorm

import lyakit
from benchmarks import measurements, sky_mocks
from benchmarks.common import read_rows
from lyakit.measuring.distance import sphere_area
from lyakit.results.summary import as_limit

Z = 0.25
VELOCITY = np.arange(-4000, 4000, 12.0)
WAVELENGTH = lyakit.LYA * (1 + Z) * (1 + VELOCITY / lyakit.SPEED_OF_LIGHT)
ANGSTROM_PER_KMS = (1 + Z) / lyakit.KMS_PER_ANGSTROM


def two_peaks(noise, seed=1, blue=4.0, continuum=0.5):
    """A Gaussian blue peak, and a red one that is twice as wide on its red side."""
    red = 10 * np.exp(-0.5 * ((VELOCITY - 250) / np.where(VELOCITY < 250, 60, 120)) ** 2)
    flux = continuum + red + blue * np.exp(-0.5 * ((VELOCITY + 200) / 60) ** 2)
    flux = np.random.default_rng(seed).normal(flux, noise)
    return lyakit.make_spectrum(WAVELENGTH, 1e-16 * flux, 1e-16 * noise)


def test_a_known_shape():
    found = lyakit.measure(two_peaks(0.01), Z, seed=1).samples.median()
    flux = 1e-16 * np.sqrt(2 * np.pi) * (10 * 90 + 4 * 60) * ANGSTROM_PER_KMS
    area = 4 * np.pi * Planck18.luminosity_distance(Z).to_value("cm") ** 2
    expected = {
        "flux": flux,
        "luminosity": flux * area,
        "ew": flux / 0.5e-16 / (1 + Z),
        "v_blue": -200,
        "v_red": 250,
        "separation": 450,
        "fwhm_red": 2.355 * 90,
        "blue_to_red": 240 / 900,
    }
    for name, value in expected.items():
        assert float(found[name]) / value == pytest.approx(1, abs=0.03), name
    assert found["asymmetry"] == pytest.approx(2, rel=0.12)
    assert -20 < found["v_valley"] < 50


def test_errors_match_the_scatter_between_spectra():
    samples = [
        lyakit.measure(two_peaks(0.5, seed), Z, z_error=0, seed=1).samples for seed in range(25)
    ]
    for name in ("flux", "v_red"):
        scatter = np.std([s[name].median() for s in samples])
        assert np.mean([s[name].std() for s in samples]) / scatter == pytest.approx(1, abs=0.45)


def test_what_is_not_there_is_not_reported():
    found = lyakit.measure(two_peaks(0.3, blue=0, continuum=0), Z, seed=1)
    assert not {"v_blue", "separation", "v_valley", "ew"} & set(found.samples)
    assert found.flags == ["no_continuum"]


def test_the_command_prints_json_and_marks_the_plot(cli, tmp_path):
    lyakit.write_spectrum(two_peaks(0.1), tmp_path / "line.csv")
    status, output, _ = cli(f"measure line.csv --z {Z} --json --plot line.png --mask 1530:1531")
    assert status == 0
    assert json.loads(output)["parameters"]["separation"]["p50"] == pytest.approx(450, abs=20)
    assert (tmp_path / "line.png").exists()
    legend = lyakit.measure(two_peaks(0.1), Z).plot().legends[0]
    assert {"Blue peak", "Valley", "Red peak", "FWHM"} <= {
        t.get_text().split(",")[0] for t in legend.texts
    }


def test_red_peaks_agree_with_the_published_database(reference_data):
    differences = measurements.differences(read_rows("lasd/catalogue.csv")[::6])
    assert np.median(differences["v_red"]) < 25


def test_a_prism_whose_pixels_are_wider_than_the_line():
    wavelength = 1215.67 * 9 * np.exp(np.arange(-40, 41) * 2700 / lyakit.SPEED_OF_LIGHT)
    flux = np.ones(81)
    flux[39:42] += [10, 30, 10]
    spectrum = lyakit.make_spectrum(
        wavelength, flux, np.full(81, 0.3), resolution=50, flux_unit="arbitrary/AA"
    )
    found = lyakit.measure(spectrum, 8, seed=1).samples.median()
    assert float(found["flux"]) == pytest.approx(50 * np.gradient(wavelength)[40], rel=0.05)


def test_errors_that_vanish_beside_the_flux_are_refused(spectrum):
    flux = spectrum["flux"] + spectrum["flux"].max()
    with pytest.raises(lyakit.LyakitError):
        lyakit.measure(spectrum.assign(flux=flux, error=spectrum["error"] * 1e-20), 0.3)


def gaussian(z, flux, sigma=130.0, offset=200.0, continuum=1.0, noise=0.05, seed=1, **options):
    """A line of `flux` in Å times the flux density's unit, on pixels of 40 km/s."""
    velocity = np.arange(-14_000, 14_000, 40.0)
    line = flux * norm.pdf(velocity, offset, sigma) * lyakit.KMS_PER_ANGSTROM / (1 + z)
    level = continuum(velocity) if callable(continuum) else continuum
    wavelength = lyakit.LYA * (1 + z) * (1 + velocity / lyakit.SPEED_OF_LIGHT)
    noisy = np.random.default_rng(seed).normal(line + level, noise)
    return lyakit.make_spectrum(wavelength, noisy, noise, **options)


def medians(*arguments, **options):
    found = lyakit.measure(*arguments, seed=1, **options).samples.median()
    return {name: float(value) for name, value in found.items()}


def test_behind_the_igm_the_continuum_is_the_red_one():
    found = medians(gaussian(4, 150, continuum=lambda v: np.where(v < 0, 0.3, 1)), 4)
    assert found["continuum"] == pytest.approx(1, abs=0.01)
    assert found["ew"] == pytest.approx(30, rel=0.02)


def test_a_line_in_a_trough_is_measured_from_its_floor():
    found = medians(gaussian(0.1, 1, continuum=lambda v: abs(v) > 1550, noise=0.02), 0.1)
    assert (found["flux"], found["continuum"]) == pytest.approx((1, 1), rel=0.05)


def test_a_double_line_in_a_real_trough_agrees_with_the_database(reference_data):
    rows = {row["name"]: row for row in read_rows("lasd/catalogue.csv")}
    theirs = {row["name"]: row for row in read_rows("lasd/lasd_measurements.csv")}
    for name in ("SDSSJ1457+2232", "SDSSJ1416+1223", "SDSSJ1414+0540", "LARS03", "LARS04"):
        assert measurements.of_row(rows[name])["ew"] == pytest.approx(theirs[name]["EW"], rel=0.3)
    # The database's equivalent width has a lower continuum, but its luminosity is like ours.
    luminosity = measurements.of_row(rows["SDSSJ1457+2232"])["luminosity"]
    assert luminosity == pytest.approx(theirs["SDSSJ1457+2232"]["L_tot"], rel=0.2)


def test_the_walls_of_a_deep_trough_are_not_the_continuum():
    spectrum = gaussian(0.1, 11, continuum=lambda v: np.exp(-((2500 / (v + 1)) ** 2)), noise=0.02)
    level = np.exp(-((2500 / np.linspace(2300, 9700)) ** 2)).mean()  # From 1225 to 1255 Å.
    assert medians(spectrum, 0.1)["ew"] == pytest.approx(10 / level, rel=0.1)


@pytest.mark.parametrize("z", [0.3, 3.5])
@pytest.mark.parametrize("log_nh", [20.3, 21.3])
def test_an_absorber_has_a_negative_width_and_a_limit_on_its_emission(z, log_nh):
    (spectrum,), truth = measurements.damped(1, z, log_nh, snr=10)
    found = lyakit.measure(spectrum, z, seed=1)
    assert found.samples["ew"].median() == pytest.approx(truth, rel=0.1)
    assert found.samples["flux"].median() < found.samples["flux_limit"].median()
    assert 0 < found.samples["ew_limit"].median() < 2
    assert "not_detected" in found.flags


@pytest.mark.parametrize("z", [0.3, 3.5])
def test_a_blank_continuum_is_no_absorber(z):
    low, middle, high = measurements.absorber_intervals(measurements.damped(100, z, 0, 5)[0], z)
    assert np.mean((low < 0) & (high > 0)) > 0.55
    assert np.mean(middle < -3) <= 0.02


def test_real_absorbers_agree_with_the_sum_of_their_pixels(reference_data):
    assert np.median(abs(measurements.classy_ratios() - 1)) < 0.2
    eye = lyakit.read_spectrum(reference_data / "muse_mage/spectra/CosmicEye.txt")
    for spectrum, z in ((eye.dropna("wavelength"), 3.07483), (measurements.vandels_stack(), 0)):
        rest, flux = spectrum["wavelength"].values / (1 + z), spectrum["flux"].values
        ew = lyakit.measure(spectrum, z, seed=1).samples["ew"]
        # The sum includes what the forest takes from the blue side, and `ew` does not.
        assert 0.5 < ew.median() / measurements.summed_absorption(rest, flux) < 1
        assert ew.quantile(0.84) < 0


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("z5_GND_3052", {"continuum_subtracted"}),
        ("z5_GND_37006", {"continuum_subtracted"}),
        ("z5_GND_17752", {"no_continuum"}),
        ("z5_GNW_29609", set()),
    ],
)
def test_a_fit_and_a_measurement_agree_on_the_continuum(reference_data, name, flags):
    (row,) = (row for row in read_rows("binospec/catalogue.csv") if row["name"] == name)
    spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    for run in (lyakit.measure, lyakit.fit):
        found = run(spectrum, row["z"], seed=1)
        assert {"continuum_subtracted", "no_continuum"} & set(found.flags) == flags


def test_a_compact_source_is_no_spike_but_a_cosmic_ray_is(reference_data):
    prism = lyakit.read_spectrum(reference_data / "faults/compact.txt", instrument="nirspec-prism")
    assert medians(prism, 7)["flux"] / 2e-16 == pytest.approx(1, abs=0.1)
    prism["flux"].loc[9500:10_100] = 2.5e-19
    prism["flux"].loc[9700:9750] = 9e-19
    assert {"not_detected"} <= set(lyakit.measure(prism, 7).flags)


def test_both_ranges_can_be_set():
    spectrum = gaussian(3, 100, continuum=lambda v: np.where(v > 11_000, 2, 1))
    peak = lyakit.LYA * (1 + 200 / lyakit.SPEED_OF_LIGHT)
    assert medians(spectrum, 3, line_range=(peak, 1222))["flux"] == pytest.approx(50, rel=0.03)
    assert medians(spectrum, 3, continuum_range=(1262, 1270))["continuum"] == pytest.approx(2, 0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"line_range": (4860, 4880)}, "rest-frame"),
        ({"line_range": (1150, 1220)}, "goes beyond"),
        ({"continuum_range": (1500, 1600)}, "fewer than"),
        ({"geometry": "bicone"}, "takes no geometry"),
        ({"mask": [(4850, 4880)]}, "mostly masked"),
    ],
)
def test_what_cannot_be_measured_is_refused(options, message):
    with pytest.raises(lyakit.LyakitError, match=message):
        lyakit.measure(gaussian(3, 100), 3, **options)


def test_no_line_gives_a_forced_flux_and_limits():
    spectrum = gaussian(7, 0, resolution=3000)
    found = lyakit.measure(spectrum, 7, halpha_flux=10, ebv=0)
    entries = found.to_dict()["parameters"]
    # The sum spans twice the assumed width, in pixels of 40 km/s.
    pixels, pixel = 2 * np.hypot(300, 100) / 40, 40 * 8 / lyakit.KMS_PER_ANGSTROM
    limit = entries["flux_limit"]["limit"]
    assert limit == pytest.approx(3 * 0.05 * np.sqrt(pixels) * pixel, rel=0.15)
    assert abs(entries["flux"]["p50"]) < limit
    assert entries["ew_limit"]["p50"] == pytest.approx(limit / 8, rel=0.02)
    assert entries["f_esc_limit"]["p50"] == pytest.approx(limit / 87, rel=0.05)
    assert entries["ew_limit"]["constraint"] == "upper_limit"
    assert found.flags == ["not_detected"]
    assert "300 km/s" in found.warnings["not_detected"]
    assert "v_red" not in entries
    assert medians(spectrum, 7, limit_fwhm=1200)["flux_limit"] > 1.8 * limit
    with pytest.raises(lyakit.NoLineError):
        lyakit.measure(spectrum)


def test_a_subtracted_continuum_gives_no_equivalent_width():
    spectrum = gaussian(3, 500, continuum=0, resolution=3000)
    for found in (
        medians(spectrum, 3),
        medians(gaussian(3, 5, continuum=0), 3, continuum="subtracted"),
        lyakit.fit(spectrum, 3, method="npe", continuum="subtracted").posterior,
    ):
        assert not {"ew", "ew_lower_limit"} & set(found)


def test_a_fit_reports_what_measure_does():
    spectrum = gaussian(3, 1e-16, continuum=1e-18, noise=1e-19, resolution=3000)
    fitted = lyakit.fit(spectrum, 3, method="npe", priors={"z": 3}, seed=1).posterior.median()
    found = medians(spectrum, 3)
    for name in ("flux", "luminosity", "ew", "v_red"):
        assert float(fitted[name]) / found[name] == pytest.approx(1, abs=0.005), name


def test_the_distance_is_astropys():
    z = np.geomspace(0.001, 30, 200)
    area = 4 * np.pi * Planck18.luminosity_distance(z).to_value("cm") ** 2
    np.testing.assert_allclose(sphere_area(z), area, rtol=2e-5)


def test_the_corrected_width_the_central_fraction_and_the_balmer_escape():
    spectrum = gaussian(2, 300, sigma=100, offset=100, resolution=2000)
    found = medians(spectrum, 2, z_error=0, hbeta_flux=50, ebv=0)
    assert found["fwhm_corrected"] == pytest.approx(np.sqrt(235.5**2 - 150**2), rel=0.04)
    assert found["f_cen"] == pytest.approx(norm.cdf(0) - norm.cdf(-2), abs=0.01)
    assert found["f_esc"] == pytest.approx(300 / (8.7 * 2.86 * 50), rel=0.03)
    unresolved = lyakit.measure(gaussian(2, 30, sigma=100, resolution=1250), 2)
    assert unresolved.samples["fwhm_corrected"].attrs["constraint"] == "upper_limit"


def test_the_error_of_z_enters_velocities_but_not_their_differences():
    samples = lyakit.measure(two_peaks(0.1), Z, z_error=1.25e-3 / 3).samples.std()
    assert [samples["v_red"], samples["v_valley"]] == pytest.approx([100, 100], rel=0.15)
    assert samples["separation"] < 20


def skewed_pair(half):
    line = 3000 * skewnorm.pdf(VELOCITY, 4, half, 150) + 1000 * skewnorm.pdf(
        VELOCITY, -2, -half, 90
    )
    flux = np.random.default_rng(1).normal(1 + line, 0.05)
    return lyakit.make_spectrum(WAVELENGTH, flux, 0.05, resolution=3000)


def test_skewed_gaussians_are_scipys():
    found = medians(skewed_pair(100), Z, skewed="auto")
    curve = skewnorm.pdf(fine := np.arange(0, 700.0), 4, 100, 150)
    expected = {
        "skew_flux": 3000 * ANGSTROM_PER_KMS,
        "skew_v0": 100,
        "skew_gamma": 4,
        "skew_sigma": np.sqrt(150**2 - (100 / 2.355) ** 2),
        "skew_peak": fine[curve.argmax()],
        "skew_fwhm": (curve > curve.max() / 2).sum(),
        "skew_flux_blue": 1000 * ANGSTROM_PER_KMS,
        "skew_gamma_blue": -2,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.05)
    assert "skew_flux_blue" not in medians(skewed_pair(100), Z, skewed="single")


def test_lyman_continuum_escape_has_its_scatter_and_its_range():
    samples = lyakit.measure(skewed_pair(100), Z).samples
    speed = float(samples["separation"].median())
    assert samples["f_lyc"].median() == pytest.approx(3.23e4 / speed**2 - 105 / speed + 0.095, 0.05)
    assert np.log10(samples["f_lyc"]).std() == pytest.approx(0.4, abs=0.03)
    assert lyakit.measure(skewed_pair(300), Z).samples["f_lyc"].attrs["constraint"] == "upper_limit"


@pytest.mark.parametrize(
    ("method", "offset"),
    [("verhamme-separation", 1.05 * 225 - 12), ("verhamme-fwhm", 0.9 * 2.355 * 90 - 34)],
)
def test_verhammes_recipes(method, offset):
    z = lyakit.estimate_redshift(two_peaks(0.01), Z, method=method)
    speed = lyakit.SPEED_OF_LIGHT * (z.median() - Z) / (1 + Z)
    assert speed == pytest.approx(250 - offset, abs=8)
    single = lyakit.estimate_redshift(two_peaks(0.1, blue=0), Z, method=method)
    assert ("single_peak" in single.attrs["warnings"]) == (method == "verhamme-separation")


def test_intervals_and_limits_hold_under_sky_lines():
    for name, share in measurements.coverage(sky_mocks.emitters(400, 4.0, 12, seed=11)).items():
        assert 0.58 < share < 0.78, name
    assert measurements.recovered_at_the_limit(300)[:2] == pytest.approx((0.5, 0.5), abs=0.15)


def test_a_batch_gives_each_row_what_measure_does(tmp_path):
    spectra = [gaussian(3, 1e-16 * n, continuum=1e-18, noise=1e-19, seed=n) for n in (1, 0, 2)]
    done = lyakit.batch(spectra, tmp_path, z=3, method="measure", plots=True, workers=1)
    table = done.to_table()
    assert done.flags == {"not_detected": 1}
    assert table["flux_p50"].unit == "erg / (s cm2)"
    for row, spectrum in zip(table, spectra, strict=True):
        alone = medians(spectrum, 3)
        for name in alone.keys() & {"flux", "ew", "v_red", "ew_limit"}:
            assert row[f"{name}_p50"].value / alone[name] == pytest.approx(1, abs=1e-5)
    latex = (tmp_path / "results.tex").read_text("utf-8")
    assert r"$\mathrm{EW}_0$" in latex
    assert r"{}1 & $< " in latex
    assert r"$3\sigma$" in latex
    assert "95" not in latex.split(r"\hline")[-1]
    assert len(list(tmp_path.glob("plots/*.png"))) == 3


@pytest.mark.parametrize(
    ("file", "z", "name", "value", "within"),
    [
        ("faults/sky_residual.txt", 5.6, "v_red", 0, 50),
        ("faults/tiny_ivar_1e-4.txt", 3, "v_red", 300, 20),
        ("faults/tiny_ivar_1e-4.txt", 3, "flux", 20, 1),
        ("formats/udf10_00053.fits", 4.777, "ew", 61, 6),
        ("binospec/spectra/Hu10_z6_7.txt", 5.63894, "v_red", 0, 100),
    ],
)
def test_hard_spectra(reference_data, file, z, name, value, within):
    found = medians(lyakit.read_spectrum(reference_data / file), z)
    assert found[name] == pytest.approx(value, abs=within)


def tailed(low, high):
    """At z = 4, from `low` to `high` km/s: a line of 50 Å with a long red tail."""
    velocity = np.arange(low, high, 40.0)
    line = 50 * lyakit.KMS_PER_ANGSTROM * skewnorm.pdf(velocity, 8, 100, 300)
    flux = np.random.default_rng(1).normal(line + np.where(velocity < 0, 0.3, 1), 0.2)
    wavelength = 5 * lyakit.LYA * (1 + velocity / lyakit.SPEED_OF_LIGHT)
    return lyakit.make_spectrum(wavelength, flux, 0.2, resolution=3000)


def test_a_cut_out_gives_a_lower_limit():
    whole = lyakit.measure(tailed(-5000, 5000), 4)
    assert (whole.flags, whole.samples["ew"].median()) == ([], pytest.approx(50, rel=0.06))
    cut = lyakit.measure(tailed(-300, 800), 4)
    assert ("cut_out" in cut.flags, "ew" in cut.samples) == (True, False)
    assert 0 < cut.samples["ew_lower_limit"].median() < 50
    fitted = lyakit.fit(tailed(-300, 800), 4, method="npe", seed=1).to_dict()
    assert "cut_out" in fitted["flags"]
    assert {fitted["parameters"][name]["constraint"] for name in ("ew", "f_esc")} == {"lower_limit"}
    assert "continuum_absorbed" in lyakit.measure(tailed(-5000, 1200), 4).flags


def test_latex_keeps_the_flags(cli, tmp_path):
    lyakit.write_spectrum(two_peaks(0.1), tmp_path / "line.nc")
    _, output, errors = cli(f"measure line.nc --z {Z} --hbeta-flux 8 --latex")
    assert "% [f_esc_implausible]" in output
    assert "[f_esc_implausible]" in errors


@pytest.mark.parametrize(("hbeta", "error", "flagged"), [(8, 0.1, 1), (4, 1, 0), (3, 0, 0)])
def test_an_impossible_balmer_ratio_is_flagged(hbeta, error, flagged):
    lines = {"halpha_flux": 1e-15, "hbeta_flux": hbeta * 1e-16, "hbeta_flux_error": error * 1e-16}
    assert ("balmer_ratio" in lyakit.measure(two_peaks(0.1), Z, **lines).flags) == flagged


def test_a_limit_says_that_its_noise_is_estimated():
    blank = lyakit.make_spectrum(WAVELENGTH, np.random.default_rng(1).normal(1, 0.1, VELOCITY.size))
    found = lyakit.measure(blank, Z)
    assert {"noise_estimated", "not_detected"} <= set(found.flags)
    assert "stated errors" not in " ".join(found.notes)


def test_the_wings_of_a_masked_line_give_no_limit():
    flux = np.random.default_rng(1).normal(1, 0.1, VELOCITY.size)
    blank = lyakit.make_spectrum(WAVELENGTH, flux, 0.1, mask=abs(VELOCITY - 200) < 190)
    with pytest.raises(lyakit.LyakitError, match="mostly masked"):
        lyakit.measure(blank, Z)


def test_a_peak_is_far_from_systemic_however_wide_the_pixels():
    velocity = np.arange(-60_000, 60_000, 2000.0)
    flux = np.random.default_rng(1).normal(1 + 1e5 * norm.pdf(velocity, -3500, 2000), 0.1)
    wavelength = 5 * lyakit.LYA * (1 + velocity / lyakit.SPEED_OF_LIGHT)
    found = lyakit.measure(
        lyakit.make_spectrum(wavelength, flux, 0.1, resolution=70, flux_unit="arbitrary/AA"), 4
    )
    assert "far_from_systemic" in found.flags


def test_a_flux_under_three_sigma_is_doubted():
    flux = np.random.default_rng(1).normal(1 + 80 * norm.pdf(VELOCITY, 200, 20), 0.3)
    spectrum = lyakit.make_spectrum(WAVELENGTH, flux, 0.3)
    found = lyakit.measure(spectrum, Z, line_range=(1208, 1224))
    assert found.samples["flux"].median() < 3 * found.samples["flux"].std()
    assert "doubtful_line" in found.flags


@pytest.mark.parametrize(
    ("limit", "median", "text"),
    [(0.00123, 0.4, "0.0012"), (17.62, 18.1, "17.6"), (1234, 1234, "1200"), (4e-14, 0, "4.0e-14")],
)
def test_a_limit_has_the_digits_that_it_needs(limit, median, text):
    assert as_limit({"limit": limit, "p50": median, "constraint": "lower_limit"}) == f"> {text}"


def test_a_resolution_that_misses_the_line_names_its_range():
    wavelength = np.arange(1300, 1850, 0.1)
    flux = np.random.default_rng(1).normal(1 + 20 * norm.pdf(wavelength, 1823, 0.5), 0.1)
    spectrum = lyakit.make_spectrum(wavelength, flux, 0.1, instrument="cos-g130m")
    with pytest.raises(lyakit.LyakitError, match=r"resolution only from \d+ to \d+ Å"):
        lyakit.fit(spectrum, 0.5)


def test_balmer_cells_that_are_not_numbers_are_reported(cli, tmp_path):
    lyakit.write_spectrum(two_peaks(0.1), tmp_path / "line.nc")
    (tmp_path / "sample.csv").write_text(f"file,z,halpha_flux\nline.nc,{Z},<1e-16\n")
    status, *said = cli("batch sample.csv -o out --method measure --workers 1")
    assert (status, "'halpha_flux' is not a number" in " ".join(said)) == (0, True)


def test_a_prisms_peak_agrees_with_the_gratings_within_its_error(reference_data):
    grating, prism = (
        lyakit.measure(lyakit.read_spectrum(path), 8.2786, seed=1)
        for kind in ("g140m", "prism")
        for path in (reference_data / "formats").glob(f"hlsp_jades*1899*{kind}*")
    )
    low, high = prism.samples["v_red"].quantile([0.16, 0.84])
    assert low < grating.samples["v_red"].median() < high
    assert "far_from_systemic" not in prism.flags
    assert "asymmetry" not in prism.samples


def test_a_round_redshift_has_an_error_and_a_rough_one_places_no_centre():
    spectrum = gaussian(0.3, 20, resolution=10_000)
    bare, exact, rough = (lyakit.measure(spectrum, 0.3, z_error=e) for e in (None, 0, 0.003))
    assert bare.samples["v_red"].std() == pytest.approx(0.01 / 12**0.5 * 299792 / 1.3, rel=0.02)
    assert "rounded" not in " ".join(exact.notes)
    assert "f_cen" in exact.samples
    assert "f_cen" not in rough.samples


def test_an_error_of_the_redshift_in_kms_is_refused(spectrum):
    with pytest.raises(lyakit.LyakitError, match="not a velocity"):
        lyakit.measure(spectrum, 0.3, z_error=15)
    with pytest.raises(lyakit.LyakitError, match="km/s"):
        lyakit.fit(spectrum, priors={"z": lyakit.Gaussian(0.3, 15)})


@pytest.mark.parametrize(("halpha", "flagged"), [(1e-15, False), (2e-13, True)])
def test_a_balmer_flux_that_belies_a_strong_line_is_flagged(halpha, flagged):
    found = lyakit.measure(two_peaks(0.05), Z, halpha_flux=halpha, ebv=0, seed=1)
    assert found.samples["ew"].median() > 10
    assert 1e-4 < found.samples["f_esc"].median() < 1
    assert ("f_esc_implausible" in found.flags) == flagged


def test_wavelengths_that_lost_their_digits_are_refused_but_sorted_exposures_are_not():
    flux = np.random.default_rng(1).normal(1, 0.1, 4000)
    with pytest.raises(lyakit.LyakitError, match="rounded to 10 Å"):
        lyakit.make_spectrum(np.linspace(1400, 1700, 4000).round(-1), flux, 0.1)
    exposures = lyakit.make_spectrum(np.arange(4000, 6000, 4.0).repeat(8), flux, 0.1)
    np.testing.assert_allclose(exposures["error"], 0.1 / np.sqrt(8))


def test_unused_systemic_columns_get_advice_however_many_there_are(spectrum, tmp_path):
    lyakit.write_spectrum(spectrum, path := tmp_path / "one.nc")
    rows = [{"file": str(path), "z": 0.3, "z_sys (neb)": 0.3001, "z_sys (abs)": 0.2999}]
    done = lyakit.batch(rows, tmp_path / "out", method="measure", workers=1, progress=False)
    assert not done.failures
    assert "'z_sys (neb)' was not used" in " ".join(done.advice)
