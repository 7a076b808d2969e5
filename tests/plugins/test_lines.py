"""The estimator `lines`, which reads the whole spectrum."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import lyakit

OPTICAL = {3728.5: 1.0, 4862.7: 0.4, 4960.3: 0.7, 5008.2: 2.1, 6564.6: 1.3}


def galaxy(z, lines, seed=1, unit=1.0, **reading):
    wavelength = np.geomspace(4800, 9300, 2000)
    centres = np.array(list(lines))[:, None] * (1 + z)
    flux = 80 * np.array(list(lines.values())) @ norm.pdf(wavelength, centres, centres / 2500)
    flux = np.random.default_rng(seed).normal(2 + flux, 1)
    return lyakit.make_spectrum(wavelength, unit * flux, unit, **reading)


def kms(z_sys, truth):
    return lyakit.SPEED_OF_LIGHT * (np.percentile(z_sys, [2.5, 50, 97.5]) - truth) / (1 + truth)


def real(reference_data, name, galaxy_name):
    row = pd.read_csv(reference_data / name / "catalogue.csv", index_col="name").loc[galaxy_name]
    reading = {key: row[key] for key in ("instrument", "resolution") if key in row}
    return lyakit.read_spectrum(reference_data / name / row["file"], **reading), row


@pytest.mark.parametrize("reading", [{"resolution": 1500}, {}, {"unit": 1e-19}])
@pytest.mark.parametrize("guess", [None, 0.35])
def test_optical_lines_give_the_redshift(guess, reading):
    z_sys = lyakit.estimate_redshift(galaxy(0.3512, OPTICAL, **reading), guess, method="lines")
    low, middle, high = kms(z_sys, 0.3512)
    assert abs(middle) < 25
    assert -120 < low < 0 < high < 120
    assert not z_sys.attrs["warnings"]
    assert "[O III] 5008" in z_sys.attrs["notes"][-1]


@pytest.mark.parametrize("seed", range(5))
def test_noise_gives_no_redshift(seed):
    with pytest.raises(lyakit.NoLineError, match="no line other than Lyα"):
        lyakit.estimate_redshift(galaxy(1, {3000: 0}, seed, resolution=1500), method="lines")


def test_lyman_alpha_alone_is_never_taken_for_another_line(reference_data):
    for name in ("z6_GNW_21823", "z8_GND_35384"):
        spectrum, row = real(reference_data, "binospec", name)
        for guess in (None, row["z"]):
            with pytest.raises(lyakit.NoLineError, match="Lyα"):
                lyakit.estimate_redshift(spectrum, guess, method="lines")


@pytest.mark.parametrize(
    "name", ["JADES-GS-10058975", "JADES-GN-3991", "BoRG_732", "uncover_2561_45924"]
)
def test_real_prisms_need_no_guess(reference_data, name):
    spectrum, row = real(reference_data, "prisms", name)
    low, _, high = kms(lyakit.estimate_redshift(spectrum, method="lines"), row["z_true"])
    assert -1500 < low < 0 < high < 1500


def test_a_break_is_not_made_into_lines(reference_data):
    file = reference_data / "faults/prism_limit.txt"
    with pytest.raises(lyakit.NoLineError):
        lyakit.estimate_redshift(
            lyakit.read_spectrum(file, instrument="nirspec-prism"), method="lines"
        )


def test_an_afterglow_gives_its_redshift_by_absorption(reference_data):
    spectrum = lyakit.read_spectrum(reference_data / "formats/GRB121024A.txt", resolution=6000)
    low, _, high = kms(lyakit.estimate_redshift(spectrum, method="lines"), 2.300)
    assert -400 < low < 0 < high < 500


def test_a_batch_keeps_each_galaxys_failure_apart(tmp_path):
    spectra = [galaxy(0.3512, OPTICAL), galaxy(1, {3000: 0}), galaxy(0.6, OPTICAL)]
    done = lyakit.batch(spectra, tmp_path, method="lines", workers=1)
    assert [row for row, *_ in done.failures] == [1]
    found = pd.read_csv(tmp_path / "results.csv")["z_sys_p50"]
    np.testing.assert_allclose(found, [0.3512, np.nan, 0.6], atol=2e-4)


def test_a_spectrum_of_a_few_km_per_second_is_refused():
    flux = np.random.default_rng(1).normal(1, 1, 40)
    spectrum = lyakit.make_spectrum(np.linspace(4000, 4000.5, 40), flux, 1, fwhm=0.03)
    with pytest.raises(lyakit.NoLineError, match="too short"):
        lyakit.estimate_redshift(spectrum, method="lines")


def test_a_wrong_guess_is_refused_with_the_right_redshift():
    with pytest.raises(lyakit.NoLineError, match=r"but of z = 0\.351"):
        lyakit.estimate_redshift(galaxy(0.3512, OPTICAL, resolution=1500), 0.39, method="lines")


def test_cosmic_rays_are_no_lines():
    spectrum = galaxy(1, {3000: 0}, resolution=800)
    for rest in (4862.7, 5008.2):
        spectrum["flux"][np.searchsorted(spectrum["wavelength"], 1.5 * rest)] += 40
    with pytest.raises(lyakit.NoLineError):
        lyakit.estimate_redshift(spectrum, method="lines")


@pytest.mark.parametrize("name", ["J1044+0353", "J1119+5130"])
def test_the_milky_ways_absorption_is_not_the_galaxys(reference_data, name):
    spectrum, row = real(reference_data, "classy", name)
    for guess in (None, row["z"]):
        low, _, high = kms(lyakit.estimate_redshift(spectrum, guess, method="lines"), row["z_true"])
        assert -400 < low < 0 < high < 500


def test_telluric_bands_give_no_redshift(reference_data):
    quasar = lyakit.read_spectrum(reference_data / "formats/XShooter_XQ100.fits.gz")
    with pytest.raises(lyakit.NoLineError, match=r"unexplained|only sure line"):
        lyakit.estimate_redshift(quasar, method="lines")
