"""Lines that a prism blurs into the break, and sources that are sharper than its preset."""

import numpy as np
import pytest

import lyakit
from benchmarks import reionisation
from benchmarks.common import holds

PRISM = {"instrument": "nirspec-prism"}


def test_a_line_that_only_fills_the_wing_is_found(reference_data):
    spectrum = lyakit.read_spectrum(reference_data / "faults/prism_limit.txt", **PRISM)
    assert holds(lyakit.measure(spectrum, 10.6), "ew", 18, 0.95)


def test_values_and_limits_hold_the_truth(reference_data):
    sigmas, is_low = np.transpose([reionisation.measured_line((5, i)) for i in range(20)])
    assert abs(sigmas).max() < 3
    assert not is_low.any()


def test_a_stack_of_prisms_holds_its_continuum_and_invents_no_line(reference_data):
    catalogue = reference_data / "faults/prism_stack.csv"
    stack = lyakit.stack_spectra(catalogue, normalise="continuum", resamples=20, seed=1)
    found = lyakit.measure(stack)
    assert "not_detected" in found.flags
    assert found.posterior["continuum"].median() == pytest.approx(1, abs=0.06)
    whole = lyakit.stack_spectra(catalogue, half_range=2500, resamples=20, seed=1)
    assert whole["wavelength"].max() > 2600


def test_the_prism_and_the_grating_of_one_galaxy_agree(reference_data):
    paths = (reference_data / "formats").glob("hlsp_jades*00001899*")
    one, other = (lyakit.measure(lyakit.read_spectrum(x), 8.279).posterior["flux"] for x in paths)
    assert abs(one.median() - other.median()) < 2 * np.hypot(one.std(), other.std())


@pytest.mark.parametrize("sharpness", [1.0, 1.9])
def test_oxygen_lines_give_the_sharpness(sharpness):
    z, pixels = 7.123, reionisation.prism_pixels()
    fwhm = lyakit.make_spectrum(pixels, 1 + 0 * pixels, 1, **PRISM)["fwhm"].values / sharpness
    edges, flux = lyakit.bin_edges(pixels), (pixels / 1e4) ** -2 * (pixels > 1216 * (1 + z))
    for rest, strength in ((4862.7, 100), (4960.3, 200), (5008.2, 600)):
        sigma = np.interp(rest * (1 + z), pixels, fwhm) / lyakit.FWHM_PER_SIGMA
        below = reionisation.ndtr((edges - rest * (1 + z)) / sigma)
        flux += strength * np.diff(below) / np.diff(edges)
    flux = np.random.default_rng(1).normal(flux, error := 0.1 * (pixels / 1e4) ** -1)
    spectrum = lyakit.make_spectrum(pixels, 1e-20 * flux, 1e-20 * error, **PRISM)
    prior = lyakit.fit(spectrum, 7.1, geometry="damped", seed=1).priors["sharpness"]
    assert prior.mean == pytest.approx(sharpness, rel=0.13)
    assert prior.sigma < 0.25


def test_a_sharper_mock_is_one_of_a_narrower_fwhm(truth):
    grid = {**truth, "z": 6.5, "wavelength": np.arange(8900.0, 9400, 6), "igm": "none"}
    sharp = lyakit.mock(instrument="nirspec-g140m", sharpness=1.55, **grid)
    exact = lyakit.mock(fwhm=float(sharp["fwhm"].mean()) / 1.55, **grid)
    assert abs(sharp["flux"] - exact["flux"]).max() < 0.01 * exact["flux"].max()


@pytest.mark.parametrize("method", ["mcmc", "npe"])
def test_a_preset_has_a_sharpness_and_a_given_resolution_has_none(truth, tmp_path, method):
    mock = lyakit.mock(instrument="nirspec-g140m", snr=15, seed=1, **truth | {"z": 5.5})
    lyakit.write_spectrum(mock, tmp_path / "mock.nc")
    preset, exact = (lyakit.read_spectrum(tmp_path / "mock.nc", **x) for x in ({}, {"fwhm": 14}))
    assert lyakit.fit(preset, 5.5, method=method, seed=1).posterior["sharpness"].std() > 0.1
    assert "sharpness" not in lyakit.fit(exact, 5.5, method="npe", seed=1).posterior
    assert "sharpness" in lyakit.measure(preset, 5.5).posterior
    assert "sharpness" not in lyakit.measure(exact, 5.5).posterior


def test_a_prism_with_no_resolution_is_refused(reference_data):
    spectrum = lyakit.read_spectrum(reference_data / "prisms" / "spectra" / "JADES-GN-3991.txt")
    with pytest.raises(lyakit.LyakitError, match="resolution is not known"):
        lyakit.measure(spectrum, 10.603)


def test_a_fit_of_a_break_with_no_line_gives_a_limit():
    known = {"z": 7.5, "log_nh": 20, "beta": -2, "instrument": "nirspec-prism", "snr": 30}
    result = lyakit.fit(lyakit.mock("damped", seed=1, **known), 7.5, geometry="damped", seed=1)
    assert result.posterior["ew"].attrs["constraint"] == "upper_limit"
