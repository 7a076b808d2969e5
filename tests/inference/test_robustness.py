import astropy.units as u
import numpy as np
import pytest
from astropy.nddata import InverseVariance
from specutils import Spectrum

import lyakit
from benchmarks import robustness
from benchmarks.common import holds
from lyakit import LYA, LyakitError, NoLineError
from lyakit.finding.finder import find_line


@pytest.mark.parametrize("change", robustness.CHANGES)
def test_the_fit_does_not_move(spectrum, result, change):
    assert robustness.shift_in_errors(robustness.fit_changed((spectrum, 0.3, change)), result) < 0.5


@pytest.mark.parametrize(
    ("change", "offset"), [("a spike on the wing", 14), ("a spike by the peak", 2)]
)
def test_misfit_does_not_let_a_spike_take_a_real_lines_place(reference_data, change, offset):
    (path,) = reference_data.glob("lasd/spectra/J0925p1403*")
    galaxy = lyakit.read_spectrum(path, resolution=17000).sel(wavelength=slice(1540, 1620))
    spoilt = robustness.fit_changed((galaxy, 0.3, change))
    galaxy["flux"][np.nanargmax(galaxy["flux"]) + offset] = np.nan
    assert robustness.shift_in_errors(spoilt, robustness.fit_changed((galaxy, 0.3, None))) < 0.5


def test_a_subtracted_continuum_is_recognised(truth):
    spectrum = lyakit.mock(fwhm=0.2, pixel=0.1, snr=60, seed=1, **truth | {"ew_in": 15})
    flux = spectrum["flux"] - spectrum["flux"].median()
    result = lyakit.fit(spectrum.assign(flux=flux), 0.3, misfit=0, seed=1)
    assert "continuum_subtracted" in result.flags
    assert holds(result, "ew_in", 15, 0.997)


def test_a_sloping_continuum_does_not_bias_the_fit(spectrum, result):
    tilted = spectrum["flux"] + 0.02 * (spectrum["wavelength"] - 1581)
    assert (
        robustness.shift_in_errors(
            lyakit.fit(spectrum.assign(flux=tilted), 0.3, misfit=0, seed=1), result
        )
        < 0.5
    )


def test_no_errors_uneven_pixels_and_a_gap(spectrum, truth):
    kept = spectrum.isel(wavelength=np.random.default_rng(1).random(spectrum["flux"].size) > 0.1)
    kept = kept.drop_sel(wavelength=kept["wavelength"].sel(wavelength=slice(1586, 1589)))
    bare = lyakit.make_spectrum(kept["wavelength"], kept["flux"], fwhm=0.2)
    assert bare["error"].median() == pytest.approx(float(spectrum["error"][0]), rel=0.2)
    result = lyakit.fit(bare, 0.3, misfit=0, seed=1)
    assert "noise_estimated" in result.flags
    assert all(holds(result, name, truth[name], 0.997) for name in ("z", "v_exp", "log_nh"))


def test_a_cut_out_of_20_pixels(truth):
    wavelength = 1581.3 + 0.25 * np.arange(-10, 10)
    result = lyakit.fit(
        lyakit.mock(fwhm=0.5, wavelength=wavelength, snr=30, seed=1, **truth), 0.3, misfit=0, seed=1
    )
    assert all(holds(result, name, truth[name], 0.997) for name in ("z", "v_exp", "log_nh"))


def test_noise_is_no_line():
    assert sum(map(robustness.noise_yields_a_line, range(100))) <= 1


@pytest.mark.parametrize(("distortion", "flagged"), [("5% ripple", False), ("a third peak", True)])
def test_poor_fit_means_the_wrong_shape_not_high_signal(truth, distortion, flagged):
    assert robustness.fit_distorted((truth, distortion, 200, 1))[0] == flagged


def lines_at(*wavelengths):
    wavelength = np.arange(4800, 9300, 1.25)
    flux = sum(30 * np.exp(-0.5 * ((wavelength - at) / 2) ** 2) for at in wavelengths)
    return lyakit.make_spectrum(
        wavelength, np.random.default_rng(1).normal(flux), 1, instrument="MUSE"
    )


def test_without_a_guess_one_line_is_taken_and_two_are_listed():
    assert find_line(lines_at(6000), None).z[0] == pytest.approx(6000 / LYA - 1, abs=2e-3)
    with pytest.raises(LyakitError, match=r"candidates: (z = (3\.93|5\.58).*){2}"):
        find_line(lines_at(6000, 8000), None)


def test_a_mask_hides_a_line():
    window = find_line(lines_at(6000, 8000), None, mask=[(7980, 8020)])
    assert window.z[0] < 4
    with pytest.raises(LyakitError, match="holds no pixel"):
        find_line(lines_at(6000), None, mask=[(1210, 1220)])


def test_the_oxygen_of_a_nearby_galaxy_is_not_lyman_alpha():
    with pytest.raises(NoLineError, match=r"not Lyα but \[O II\] at z = 0\.(499|500)"):
        find_line(lines_at(*1.5 * np.array([3728.5, 4862.7, 5008.2])), 3.6)


def test_a_far_stronger_line_nearby_is_pointed_out():
    spectrum = lines_at(6000, 6000, 6000, 6000 * 1252 / LYA)
    assert "z = 3.93" in find_line(spectrum, 4.08).warnings[0]["stronger_line"]


def test_a_cosmic_ray_of_two_pixels_is_not_the_line():
    spectrum = lines_at(6000)
    spectrum["flux"].loc[6030:6032] += 300
    assert find_line(spectrum, 3.94).z[0] == pytest.approx(6000 / LYA - 1, abs=2e-3)


def test_options_may_be_quantities(truth):
    in_nm = lyakit.mock(fwhm=0.05 * u.nm, wavelength=np.arange(157, 159, 0.01) * u.nm, **truth)
    np.testing.assert_allclose([in_nm["fwhm"][0], in_nm["wavelength"][0]], [0.5, 1570])
    with pytest.raises(LyakitError, match="fwhm must be in Angstrom, not km / s"):
        lyakit.mock(fwhm=100 * u.km / u.s, **truth)


def test_quantities_and_specutils(spectrum):
    wavelength = spectrum["wavelength"].values * u.AA
    flux, error = (
        spectrum[name].values * u.Unit("1e-17 erg/(s cm2 AA)") for name in ("flux", "error")
    )
    flux_nu, error_nu = (x.to("uJy", u.spectral_density(wavelength)) for x in (flux, error))
    mask = np.arange(flux.size) == 3
    theirs = Spectrum(
        flux_nu, wavelength.to("um"), uncertainty=InverseVariance(error_nu**-2), mask=mask
    )
    for ours in (
        lyakit.make_spectrum(theirs),
        lyakit.make_spectrum(wavelength.to("nm"), flux_nu, error_nu.to("Jy"), mask=mask),
    ):
        np.testing.assert_allclose(ours["wavelength"], wavelength.value)
        np.testing.assert_allclose(ours["flux"], np.where(mask, np.nan, 1e-17 * flux.value))
        np.testing.assert_allclose(ours["error"], np.where(mask, np.nan, 1e-17 * error.value))


def test_two_measurements_of_a_pixel_are_averaged():
    wavelength = np.tile(np.arange(1500.0, 1510), 2)
    spectrum = lyakit.make_spectrum(wavelength, np.repeat([1.0, 6], 10), np.repeat([1.0, 2], 10))
    np.testing.assert_allclose([spectrum["flux"], spectrum["error"] ** 2], [[2] * 10, [0.8] * 10])


def test_a_tabulated_gaussian_blurs_as_the_gaussian_does(truth, tmp_path):
    offsets = np.linspace(-2, 2, 201)
    np.savetxt(tmp_path / "lsf.txt", np.c_[offsets, np.exp(-4 * np.log(2) * (offsets / 0.6) ** 2)])
    tabulated = lyakit.mock(lsf=tmp_path / "lsf.txt", pixel=0.1, **truth)["flux"]
    gaussian = lyakit.mock(fwhm=0.6, pixel=0.1, **truth)["flux"]
    np.testing.assert_allclose(tabulated, gaussian, atol=0.002 * float(gaussian.max()))


def test_a_lopsided_line_spread_moves_the_line_its_own_way(truth):
    def centroid(**options):
        flux = lyakit.mock(pixel=0.1, **truth | {"ew_in": 1e4}, **options)["flux"]
        return float((flux * flux["wavelength"]).sum() / flux.sum())

    lopsided = centroid(lsf=([-0.1, 0, 1.0], [0, 1, 0]))
    assert lopsided - centroid(fwhm=0.5) == pytest.approx(0.3, abs=0.01)


def test_an_instrument_must_cover_the_spectrum(spectrum):
    with pytest.raises(LyakitError, match="muse covers 4650 to 9350"):
        lyakit.make_spectrum(spectrum["wavelength"], spectrum["flux"], instrument="muse")
    with pytest.raises(LyakitError, match="Did you mean 'hetdex'"):
        lyakit.make_spectrum(spectrum["wavelength"], spectrum["flux"], instrument="hetdx")
