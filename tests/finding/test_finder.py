"""The line finder takes Lyα, and nothing else, from one spectrum or from many."""

import re

import numpy as np
import pytest
import xarray as xr

import lyakit
from benchmarks import finder
from benchmarks.common import read_rows
from lyakit import LYA, NoLineError
from lyakit.finding.finder import find_line, find_lines
from lyakit.spectra.many import Spectra

MUSE = np.arange(4800, 9300, 1.25)
COS = np.arange(1150, 1400, 0.06)


def bump(wavelength, centre, height, sigma):
    return height * np.exp(-0.5 * ((wavelength - centre) / sigma) ** 2)


def observed(flux, wavelength=MUSE, error=1.0, noise=1.0, seed=1):
    flux = np.random.default_rng(seed).normal(flux + 0 * wavelength, noise)
    return lyakit.make_spectrum(wavelength, flux, error, fwhm=2 * (wavelength[1] - wavelength[0]))


def with_lines(heights):
    return observed(sum(bump(MUSE, at, height, 2) for at, height in heights.items()))


def found_at(spectrum, z, **options):
    return LYA * (1 + find_line(spectrum, z, **options).z[0])


@pytest.mark.parametrize("seed", range(5))
def test_sky_residuals_are_not_the_line(seed):
    sky = sum(bump(MUSE, at, 1, 1.2) for at in np.arange(7030, 9000, 21.7) if abs(at - 8000) > 12)
    residual = bump(MUSE, 7963.1, 30, 1.2)
    noise = {"error": 1 + 2 * sky, "noise": 1 + 15 * sky, "seed": seed}
    spectrum = observed(bump(MUSE, 8000, 5, 3) + residual, **noise)
    assert found_at(spectrum, 5.57) == pytest.approx(8000, abs=5)


@pytest.mark.parametrize(("kind", "correlation"), finder.NOISE_KINDS)
def test_correlated_noise_is_no_line(kind, correlation):
    assert finder.lines_in_noise(kind, correlation, 1000)[1] <= 0.01


def damped(centre):
    return np.exp(-((6 / (COS - centre + 1e-9)) ** 2))


def test_a_nearby_galaxy_is_told_from_the_airglow():
    glow = bump(COS, LYA, 300, 0.4) + sum(bump(COS, at, 30, 0.4) for at in (1302.2, 1304.9, 1306))
    glow += 4 * damped(LYA)
    for guess in (0, 0.006):
        assert found_at(observed(glow + bump(COS, 1223, 12, 0.4), COS), guess) == pytest.approx(
            1223, abs=0.4
        )
        with pytest.raises(NoLineError, match="masked"):
            find_line(observed(glow, COS), guess)


def test_a_rest_frame_line_is_no_airglow():
    assert found_at(observed(bump(COS, 1216.3, 20, 0.4), COS), 0) == pytest.approx(1216.3, abs=0.3)


def test_a_weak_line_in_a_trough_is_found_among_absorption_lines():
    metals = np.prod([1 - bump(COS, at, 0.9, 0.5) for at in (1236, 1238, 1243, 1283, 1290)], axis=0)
    continuum = 30 * damped(LYA) * damped(1260) * metals
    spectrum = observed(continuum + bump(COS, 1260.8, 2.6, 0.35), COS)
    assert found_at(spectrum, 0.036) == pytest.approx(1260.8, abs=0.5)
    with pytest.raises(NoLineError):
        find_line(observed(continuum, COS), 0.036)


@pytest.mark.parametrize("rest", [4960.3, 5008.2])
def test_neither_line_of_the_oxygen_pair_is_lyman_alpha(rest):
    spectrum = with_lines({1.4 * 4960.3: 10, 1.4 * 5008.2: 30})
    with pytest.raises(NoLineError, match=r"not Lyα but \[O III\] .* z = 0\.(399|400)"):
        find_line(spectrum, 1.4 * rest / LYA - 1)


def test_two_equal_lines_at_that_spacing_are_no_oxygen():
    spectrum = with_lines({1.4 * 4960.3: 20, 1.4 * 5008.2: 20})
    assert find_line(spectrum, 4.74).snr[0] > 20


def suggestions(spectrum, z):
    with pytest.raises(lyakit.LyakitError) as refusal:
        find_line(spectrum, z)
    return str(refusal.value), [
        float(z) for z in re.findall(r"z = (\d+\.\d{4})", str(refusal.value))
    ]


@pytest.mark.parametrize(
    ("name", "heights"),
    [
        ("C IV", {1548.2: 10, 1550.8: 7}),
        ("He II", {1640.4: 10}),
        ("O III]", {1666.2: 10, 1660.8: 4}),
        ("N V", {1238.8: 10, 1242.8: 6}),
    ],
)
def test_a_galaxys_ultraviolet_lines_lead_to_its_lyman_alpha(name, heights):
    spectrum = with_lines({4.3 * LYA: 60} | {4.3 * rest: x for rest, x in heights.items()})
    message, (z,) = suggestions(spectrum, 4.3 * next(iter(heights)) / LYA - 1)
    assert f"not Lyα but {name} at z = " in message
    assert found_at(spectrum, z) == pytest.approx(4.3 * LYA, abs=2)


@pytest.mark.parametrize(
    ("heights", "guess", "offered"),
    [
        ({6000: 30}, 4.05, {6000}),
        ({6000: 30, 8000: 30}, None, {6000, 8000}),
        ({1.4 * 4960.3: 10, 1.4 * 5008.2: 30}, 4.86, set()),
        ({5200: 30, 5200 * 1640 / LYA: 10, 8800: 30}, None, {5200, 8800}),
    ],
)
def test_every_redshift_that_is_suggested_is_accepted(heights, guess, offered):
    spectrum = with_lines(heights)
    suggested = suggestions(spectrum, guess)[1]
    assert {at for at in heights if any(abs(LYA * (1 + z) - at) < 2 for z in suggested)} == offered
    for z in suggested:
        assert found_at(spectrum, z) == pytest.approx(LYA * (1 + z), abs=2)


@pytest.mark.parametrize("height", [1, 3, 30])
@pytest.mark.parametrize("blur", [0.5, 8])
def test_a_break_is_no_line(height, blur):
    flux = np.random.default_rng(1).normal(
        height * (1 + np.tanh((MUSE - 8000) / blur)) / 2, 1, (100, MUSE.size)
    )
    spectra = Spectra(*np.broadcast_arrays(MUSE, flux, 1.0, 2.5))
    found = find_lines(spectra, np.full(100, 8000 / LYA - 1), xr.Dataset())
    assert len(found.failures) >= 85
    assert sum(not flags for lines in found.windows for flags in lines.warnings) <= 1


def test_stacked_spectra_give_what_each_does_alone():
    rng, wavelength = np.random.default_rng(1), MUSE[600:1400]
    centre, height, sigma, level = rng.uniform([5600, 0, 1, 0], [6500, 12, 9, 5], (40, 4)).T[
        ..., None
    ]
    flux = (
        level
        + bump(wavelength, centre, height, sigma)
        + finder.correlated_noise("smoothed", 0.4, (40, 800), rng)
    )
    flux[::3, ::37], flux[1::5, 400] = np.nan, 200
    error = rng.uniform(0.5, 2, (40, 1)) * (1 + (np.arange(800) % 50 < 3))
    z = centre[:, 0] / LYA - 1 + rng.normal(0, 0.01, 40)
    found = find_lines(Spectra(*np.broadcast_arrays(wavelength, flux, error, 2.5)), z, xr.Dataset())
    assert 2 < len(found.failures) < 20

    def alone(index):
        return find_line(
            lyakit.make_spectrum(wavelength, flux[index], error[index], fwhm=2.5), z[index]
        )

    for index, failure in found.failures.items():
        with pytest.raises(NoLineError, match=re.escape(str(failure))):
            alone(index)
    for lines in found.windows:
        for row, index in enumerate(lines.index):
            together, own = lines.to_dataset(row), alone(index).to_dataset()
            xr.testing.assert_allclose(together, own)
            assert together.attrs["warnings"] == own.attrs["warnings"]
            for name in ("z", "line_snr", "line_half_width", "noise"):
                assert together.attrs[name] == pytest.approx(own.attrs[name], rel=1e-5)


@pytest.mark.usefixtures("reference_data")
def test_real_emitters_are_found_among_sky_lines():
    rows = read_rows("binospec/catalogue.csv")
    offsets = [finder.offset_found(finder.spectrum_of(r), r["z"], r["z_lya"]) for r in rows]
    assert sum(np.less(offsets, 300)) >= len(rows) - 1


def test_real_interlopers_are_refused(reference_data):
    (path,) = reference_data.glob("formats/udf10_00106*")
    assert "O III]" in suggestions(lyakit.read_spectrum(path), 4.86)[0]


def real_line(name, galaxy, z):
    (row,) = (row for row in read_rows(f"{name}/catalogue.csv") if row["name"] == galaxy)
    return find_line(finder.spectrum_of(row), z)


@pytest.mark.usefixtures("reference_data")
@pytest.mark.parametrize(
    ("name", "galaxy", "z"),
    [("lasd", "SDSSJ0213+1259", 0.183), ("classy", "J0823+2806", 0.05)],
    ids=["a ripple on the continuum", "errors that follow the counts"],
)
def test_real_continua_show_no_line(name, galaxy, z):
    with pytest.raises(NoLineError):
        real_line(name, galaxy, z)


@pytest.mark.usefixtures("reference_data")
@pytest.mark.parametrize(
    ("galaxy", "z"),
    [("SDSSJ1112+5503", 0.22), ("SDSSJ1414+0540", 0.166)],
    ids=["on an uneven floor", "among other bumps"],
)
def test_real_bumps_are_doubted(galaxy, z):
    assert "doubtful_line" in real_line("lasd", galaxy, z).warnings[0]


def test_pixels_far_finer_than_any_line_are_merged(truth):
    pixels = np.linspace(1565, 1596, 400_000)
    clean = lyakit.mock(fwhm=0.2, **truth)
    flux = np.interp(pixels, clean["wavelength"], clean["flux"])
    error = np.full(pixels.size, flux.max() / 2)
    noisy = np.random.default_rng(1).normal(flux, error)
    spectrum = lyakit.make_spectrum(pixels, noisy, error, fwhm=0.2)
    assert find_line(spectrum, 0.3).step[0] == pytest.approx(1, rel=0.05)
    fine, usual = (lyakit.measure(x, 0.3).posterior["flux"].median() for x in (spectrum, clean))
    assert float(fine) == pytest.approx(float(usual), rel=0.03)
