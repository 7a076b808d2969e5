"""A line's peaks are neither smoothed away, nor made out of a notch, nor cut off by a gap."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import lyakit

Z = 0.31234
SPEED = np.arange(-5000, 5000, 20.0)


def spectrum_of(line):
    flux = np.random.default_rng(1).normal(1 + line, 1)
    wavelength = lyakit.LYA * (1 + Z) * (1 + SPEED / lyakit.SPEED_OF_LIGHT)
    return lyakit.make_spectrum(wavelength, flux, 1, resolution=10_000)


@pytest.mark.parametrize(("centre", "is_double"), [(300, False), (0, True)])
def test_a_notch_to_the_red_of_systemic_is_no_valley(centre, is_double):
    peaks = sum(norm.pdf(SPEED, centre + side, 50) for side in (-100, 100))
    measured = lyakit.measure(spectrum_of(8000 * peaks), Z, seed=1).posterior
    assert ("separation" in measured, "f_lyc" in measured) == (is_double, is_double)


def test_a_missing_peak_is_restored_from_its_flanks():
    line = 30_000 * norm.pdf(SPEED, 300, 150)
    whole, cut = (
        lyakit.measure(spectrum_of(np.where(abs(SPEED - 300) < gap, np.nan, line)), Z, seed=1)
        for gap in (0, 150)
    )
    assert cut.posterior["flux"].median() / whole.posterior["flux"].median() == pytest.approx(
        1, abs=0.15
    )
    assert "flux_filled_in" in cut.flags


def test_the_double_peak_of_gp1424_agrees_with_the_database(reference_data):
    folder, name = reference_data / "lasd", "GP1424+4217"
    row, theirs = (
        pd.read_csv(folder / file, index_col="name").loc[name]
        for file in ("catalogue.csv", "lasd_measurements.csv")
    )
    spectrum = lyakit.read_spectrum(folder / row["file"], resolution=row["resolution"])
    ours = lyakit.measure(spectrum, row["z_true"], z_error=0, seed=1).posterior.median()
    assert ours["fwhm_red"] == pytest.approx(theirs["FWHM_pos"], rel=0.25)
    assert ours["separation"] == pytest.approx(theirs["x_pos_max"] - theirs["x_neg_max"], abs=60)


def in_a_trough(flux):
    """A line of this flux in a damped trough of log N = 20.2 at z = 3.3, behind a mean forest."""
    wavelength, centre = np.arange(5000, 5500, 1.25), 4.3 * lyakit.LYA
    through = np.exp(-6.75 / ((wavelength - centre) / 4.3) ** 2) * np.where(
        wavelength < centre, 0.6, 1
    )
    line = flux * np.exp(-(((wavelength - centre - 4.6) / 2) ** 2) / 2) / (2 * np.sqrt(2 * np.pi))
    noisy = np.random.default_rng(1).normal(through + line, 0.06)
    return lyakit.measure(
        lyakit.make_spectrum(wavelength, noisy, 0.06, resolution=2500), 3.3, z_error=0
    )


@pytest.mark.parametrize("flux", [0, 7])
def test_the_wall_of_a_narrow_trough_is_not_its_floor(flux):
    found = in_a_trough(flux).posterior["flux"]
    assert abs(found.median() - flux) < 2.5 * found.std() < 5


def test_an_absorbers_table_has_its_width_and_not_the_limit_on_emission():
    result = in_a_trough(0)
    assert result.posterior["ew"].median() < -5
    (row,) = (row for row in result.to_latex().splitlines() if "EW" in row)
    assert "<" not in row
