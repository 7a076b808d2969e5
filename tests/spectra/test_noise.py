"""Noise of a known size and correlation is measured from the spectrum itself."""

import numpy as np
import pytest
import xarray as xr

import lyakit
from benchmarks.common import read_rows
from benchmarks.finder import correlated_noise
from lyakit.finding.finder import find_line, find_lines
from lyakit.spectra.many import Spectra

WAVELENGTH = 4 * lyakit.LYA + 1.25 * np.arange(-200, 200)
FLUX = 60 * np.exp(-0.5 * ((WAVELENGTH - 4 * lyakit.LYA) / 3) ** 2)


def measured(noise, stated=1.0, continuum=3):
    spectra = Spectra(*np.broadcast_arrays(WAVELENGTH, continuum + FLUX + noise, stated, 2.5))
    (lines,) = find_lines(spectra, np.full(len(noise), 3.0), xr.Dataset(), identify=False).windows
    assert len(lines) == len(noise)
    return lines


def noise_of(kind="white", correlation=0.0):
    return correlated_noise(kind, correlation, (200, WAVELENGTH.size), np.random.default_rng(1))


def test_honest_errors_are_left_alone():
    lines = measured(noise_of())
    assert np.mean((lines.noise.scale == 1) & (lines.noise.correlation == 0)) > 0.9
    assert not lines.noise.sky.any()
    assert "The noise agrees with the stated errors." in lines.notes[0]


@pytest.mark.parametrize("stated", [0.1, 0.5, 2.0, 5.0])
def test_misstated_errors_are_corrected(stated):
    lines = measured(noise_of(), stated)
    errors = lines.error[np.arange(len(lines)), lines.peak]
    assert np.median(errors) == pytest.approx(1, abs=0.03)
    assert errors.std() < 0.08
    assert (lines.stated_error[lines.good] == stated).all()
    assert f"is {lines.noise.scale[0]:.2f} times the stated errors" in lines.notes[0][-1]


@pytest.mark.parametrize("kind", ["decaying", "smoothed"])
@pytest.mark.parametrize("correlation", [0.3, 0.6, 0.8])
@pytest.mark.parametrize("stated", [1.0, 0.5])
def test_correlation_and_the_variance_of_sums_are_measured(kind, correlation, stated):
    noise = noise_of(kind, correlation)
    found = measured(noise, stated).noise
    assert np.median(found.correlation) == pytest.approx(correlation, abs=0.05)
    of_ten = 10 * (stated * found.scale) ** 2 * found.variance_gain(np.array([10]))[:, 0]
    assert np.median(of_ten) == pytest.approx(noise.reshape(-1, 10).sum(axis=1).var(), rel=0.2)


@pytest.mark.parametrize("factor", [10, 100, 1000])
@pytest.mark.parametrize(
    ("folder", "row"), [("lasd", 1), ("vandels", 0), ("muse_mage", 0), ("binospec", 1)]
)
def test_errors_that_are_far_too_large_hide_no_real_line(reference_data, folder, row, factor):
    row = read_rows(f"{folder}/catalogue.csv")[row]
    clean = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    right, found = (
        lyakit.measure(one, row["z"], seed=1).samples["flux"]
        for one in (clean, clean.assign(error=factor * clean["error"]))
    )
    assert abs(found.median() - right.median()) < 0.5 * right.std()
    assert found.std() / right.std() == pytest.approx(1, abs=0.2)


def test_a_cosmic_ray_is_masked_whatever_the_errors_say():
    flux = FLUX + noise_of()[0]
    flux[215] += 100
    line = find_line(lyakit.make_spectrum(WAVELENGTH, flux, 100.0, fwhm=3), 3)
    assert (~line.good).sum() == 1


@pytest.mark.parametrize("digits", [2, 4, 15])
def test_a_model_with_no_noise_keeps_its_errors(digits):
    line = find_line(
        lyakit.make_spectrum(WAVELENGTH, (FLUX + WAVELENGTH / 999).round(digits), 1), 3
    )
    assert (line.error == 1).all()


@pytest.mark.parametrize("name", ["J1150+1501", "J0934+5514"])
def test_the_features_of_a_bright_continuum_do_not_raise_its_errors(reference_data, name):
    """CLASSY's errors are too large. The first galaxy needs STEEPER, the second SMOOTHEST_BEND."""
    (row,) = (row for row in read_rows("classy/catalogue.csv") if row["name"] == name)
    spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    assert find_line(spectrum, row["z_true"], forced=True).noise.scale[0] <= 1


def test_absorption_lines_are_not_taken_for_noise():
    rng = np.random.default_rng(2)
    centres = rng.uniform(*WAVELENGTH[[0, -1]], (200, 6, 1))
    centres += 40 * (abs(centres - 4 * lyakit.LYA) < 20)
    absorbed = np.exp(-0.5 * ((WAVELENGTH - centres) / 2) ** 2).max(axis=1)
    found = measured(0.1 * noise_of() - 2.5 * absorbed, 0.1).noise
    assert np.median(found.scale) == pytest.approx(1, abs=0.1)
    assert np.median(found.correlation) < 0.15


@pytest.mark.parametrize("excess", [1, 5])
def test_the_noise_on_sky_lines_is_measured_apart_in_a_faint_galaxy(excess):
    # The residuals of a sky line reach a pixel further than its stated errors do.
    distance = abs(np.arange(WAVELENGTH.size) % 20 - 10)
    stated = np.where(distance <= 1, 2.0, 1.0)
    lines = measured(stated * np.where(distance <= 2, excess, 1) * noise_of(), stated, 0)
    sky = lines.stated_error == 2
    assert np.median(lines.error[sky]) == pytest.approx(2 * excess, rel=0.3)
    assert np.median(lines.error[lines.good & ~sky]) == pytest.approx(1, abs=0.05)


def test_too_few_pixels_leave_the_errors_as_stated():
    near = slice(190, 210)
    flux = FLUX + noise_of()[0]
    line = find_line(lyakit.make_spectrum(WAVELENGTH[near], flux[near], 0.5, fwhm=2.5), 3)
    assert (line.error == 0.5).all()
    assert "could not be measured" in line.notes[0][-1]
