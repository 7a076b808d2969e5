import csv
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from astropy.cosmology import Planck18
from scipy.stats import norm

import lyakit

COUNT, SIGMA, LSF = 40, 120.0, 150.0
REDSHIFTS = np.linspace(2.8, 4.2, COUNT)
WIDTHS = np.random.default_rng(0).lognormal(3.3, 0.5, COUNT)
"""Rest equivalent widths, Å."""


def galaxy(row):
    """A Gaussian at +250 km/s, on pixels of its own, and half absorbed on its blue side."""
    rng, z = np.random.default_rng(row), REDSHIFTS[row]
    wavelength = np.arange(1150 * (1 + z) + rng.random(), 1280 * (1 + z), 0.8 + 0.01 * row)
    velocity = lyakit.SPEED_OF_LIGHT * (wavelength / lyakit.LYA / (1 + z) - 1)
    line = WIDTHS[row] * norm.pdf(velocity, 250, SIGMA) * lyakit.KMS_PER_ANGSTROM
    flux = 1e-18 * rng.normal(line + np.where(velocity < 0, 0.5, 1), 0.2)
    return lyakit.make_spectrum(wavelength, flux, 2e-19, resolution=lyakit.SPEED_OF_LIGHT / LSF)


@pytest.fixture(scope="module")
def spectra():
    return [galaxy(row) for row in range(COUNT)]


def test_a_stack_has_the_samples_line_and_its_error(spectra):
    stack = lyakit.stack_spectra(spectra, z=REDSHIFTS, normalise="continuum", seed=1)
    found = lyakit.measure(stack, 0, seed=1).samples
    assert found["ew"].median() == pytest.approx(WIDTHS.mean(), rel=0.02)
    assert found["ew"].std() == pytest.approx(WIDTHS.std() / np.sqrt(COUNT), rel=0.25)
    assert found["v_red"].median() == pytest.approx(250, abs=10)
    assert found["fwhm_red"].median() == pytest.approx(2.355 * SIGMA, rel=0.04)
    assert "igm_ignored" in lyakit.fit(stack, 0, method="npe").flags


@pytest.mark.parametrize("combine", ["mean", "median"])
def test_galaxies_of_unlike_strength_do_not_blur_their_stack(combine):
    rng, velocity = np.random.default_rng(2), np.arange(-6000, 6000, 15.0)
    wavelength = 1.25 * lyakit.LYA * (1 + velocity / lyakit.SPEED_OF_LIGHT)
    line = norm.pdf(velocity, 120, 60) + 0.3 * norm.pdf(velocity, -180, 60)
    strengths = 2000 * np.geomspace(0.1, 30, 11)
    some = [lyakit.make_spectrum(wavelength, rng.normal(1 + x * line, 0.3), 0.3) for x in strengths]
    stack = lyakit.stack_spectra(some, 0.25, combine=combine, resamples=40, seed=1)
    found = lyakit.measure(stack, seed=1)
    assert found.flags == []
    for name, value in {"v_red": 120, "v_blue": -180, "fwhm_red": 2.355 * 60}.items():
        assert found.samples[name].median() == pytest.approx(value, abs=20), name
    assert found.samples["flux"].std() > 0.25 * found.samples["flux"].median()


def test_each_normalisation_and_the_median(spectra):
    def flux(**options):
        stack = lyakit.stack_spectra(spectra, REDSHIFTS, resamples=20, seed=1, **options)
        return float(lyakit.measure(stack).samples["flux"].median())

    fluxes = 1e-18 * WIDTHS * (1 + REDSHIFTS)
    areas = 4 * np.pi * Planck18.luminosity_distance(REDSHIFTS).to_value("cm") ** 2
    expected = {
        "none": fluxes.mean(),
        "luminosity": (fluxes * areas).mean(),
        "flux": 1,
        "peak": np.sqrt(2 * np.pi) * SIGMA / lyakit.KMS_PER_ANGSTROM,
    }
    for normalise, value in expected.items():
        assert flux(normalise=normalise) / value == pytest.approx(1, abs=0.05), normalise
    middle = flux(normalise="continuum", combine="median")
    assert middle == pytest.approx(np.median(WIDTHS), rel=0.04)
    assert flux(rest_frame=False) / fluxes.mean() == pytest.approx(1, abs=0.03)


def test_the_resolution_includes_the_errors_of_the_redshifts(spectra):
    error = 150 * (1 + REDSHIFTS) / lyakit.SPEED_OF_LIGHT
    shifts = np.random.default_rng(1).permutation(norm.ppf((np.arange(COUNT) + 0.5) / COUNT))
    stack = lyakit.stack_spectra(
        spectra, REDSHIFTS + error * shifts, z_error=error, normalise="flux"
    )
    width = lyakit.SPEED_OF_LIGHT * (stack["fwhm"] / stack["wavelength"]).mean()
    assert width == pytest.approx(np.hypot(LSF, 2.355 * 150), rel=0.01)
    own = lyakit.measure(stack).samples["fwhm_corrected"].median()
    assert own == pytest.approx(np.sqrt((2.355 * SIGMA) ** 2 - LSF**2), rel=0.15)


def test_rounded_redshifts_are_part_of_the_resolution(spectra):
    stack = lyakit.stack_spectra(spectra, REDSHIFTS.round(2), normalise="flux", seed=1)
    assert "rounded to 0.01" in " ".join(stack.attrs["notes"])
    width = lyakit.SPEED_OF_LIGHT * (stack["fwhm"] / stack["wavelength"]).mean()
    misses = lyakit.SPEED_OF_LIGHT * (REDSHIFTS.round(2) - REDSHIFTS) / (1 + REDSHIFTS)
    assert width == pytest.approx(np.hypot(LSF, 2.355 * misses.std()), rel=0.1)


def test_a_normalised_continuum_is_one_at_any_redshift(spectra):
    stack = lyakit.stack_spectra(spectra, REDSHIFTS, normalise="continuum", rest_frame=False)
    assert lyakit.measure(stack).samples["continuum"].median() == pytest.approx(1, abs=0.03)


def test_redshifts_can_be_estimated_and_rough_ones_are_noticed(spectra):
    rough = REDSHIFTS.round(2) + 0.01 * np.resize([-1, 0, 1], COUNT)
    assert "seem to be rough" in " ".join(lyakit.stack_spectra(spectra, rough).attrs["notes"])
    stack = lyakit.stack_spectra(spectra, rough, method="verhamme-fwhm")
    offset = lyakit.measure(stack).samples["v_red"].median()
    assert offset == pytest.approx(0.9 * 2.355 * SIGMA - 34, abs=15)


def test_peaks_of_the_noise_are_not_aligned_into_a_line():
    wavelength = np.arange(4700.0, 5050.0)
    line = 1.6 * np.exp(-0.5 * ((wavelength - 4866) / 2) ** 2)
    noise = np.random.default_rng(1).normal(size=(30, wavelength.size))
    strengths = np.repeat([10, 1], 15)[:, None]
    many = [lyakit.make_spectrum(wavelength, x, 1, fwhm=3) for x in noise + strengths * line]
    doubted = [
        "doubtful_line" in flags
        for flags in lyakit.estimate_redshift(
            xr.concat(many, "galaxy"), 3, method="gm"
        ).flags.values
    ]
    members = lyakit.stack_spectra(many, 3, method="gm").attrs["members"]
    assert any(doubted)
    assert ["too doubtful" in status for status in members["status"]] == doubted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give the redshifts"),
        ({"z": [3, 4]}, "one for each"),
        ({"z": REDSHIFTS, "z_error": 50}, "not a velocity"),
        ({"z": REDSHIFTS, "normalise": "area"}, "normalise"),
        ({"z": REDSHIFTS, "by": "mass"}, "Unknown column"),
        ({"z": REDSHIFTS, "by": WIDTHS, "bins": [0, 1, 500]}, "at least 2"),
    ],
)
def test_bad_input_is_refused(spectra, options, message):
    with pytest.raises(lyakit.LyakitError, match=message):
        lyakit.stack_spectra(spectra, **options)


def test_the_command_splits_a_catalogue_and_keeps_other_files(spectra, cli, tmp_path):
    lines = ["file,z,ew", "missing.nc,3,20", "blank.nc,3,"]
    for row, spectrum in enumerate(spectra[:12]):
        lyakit.write_spectrum(spectrum, tmp_path / f"{row}.nc")
        lines.append(f"{row}.nc,{REDSHIFTS[row]},{WIDTHS[row]}")
    (tmp_path / "sample.csv").write_text("\n".join(lines))
    assert cli("stack sample.csv -o out --by ew --bins 0,30,500 --normalise continuum")[0] == 0
    with (tmp_path / "out/members.csv").open() as file:
        left_out = [r["name"] for r in csv.DictReader(file) if r["status"] != "ok"]
    assert left_out == ["missing", "blank"]
    strong = lyakit.measure(lyakit.read_spectrum(tmp_path / "out/stack_2.nc")).samples["ew"]
    assert strong.median() == pytest.approx(WIDTHS[:12][WIDTHS[:12] > 30].mean(), rel=0.04)

    (tmp_path / "other.csv").write_text("\n".join(lines[:-1]))
    before = {file: file.read_bytes() for file in tmp_path.glob("out/*")}
    assert 'by was "ew"' in cli("stack sample.csv -o out")[2]
    assert "another catalogue" in cli("stack other.csv -o out")[2]
    assert before == {file: file.read_bytes() for file in tmp_path.glob("out/*")}

    assert cli("stack sample.csv -o out --at-median-z --overwrite")[0] == 0
    assert cli("stack sample.csv -o out --at-median-z")[0] == 0
    (tmp_path / "0.nc").unlink()
    assert "spectra have changed" in cli("stack sample.csv -o out --at-median-z")[2]
    assert [file.name for file in tmp_path.glob("out/*.nc")] == ["stack.nc"]
    status, output, _ = cli("fit out/stack.nc --method npe")
    assert (status, "igm_ignored" in output) == (0, False)
    (tmp_path / "out/stack.nc").write_text("mine")
    assert cli("stack sample.csv -o out")[0] == 2
    assert (tmp_path / "out/stack.nc").read_text() == "mine"


def test_prisms_keep_their_pixels_at_lyman_alpha(reference_data):
    files = [reference_data / f"prisms/spectra/JADES-GS-{id}.txt" for id in (17566, 22251)]
    prisms = [lyakit.read_spectrum(file, instrument="nirspec-prism") for file in files]
    count = lyakit.stack_spectra(prisms, [6.1015, 5.7984])["count"]
    assert count.sizes["wavelength"] >= 12
    assert (count == 2).all()


def faint_sample(seed, count, trend=0.0, snr=(0.3, 10), subtracted=False):
    """Spectra at z = 4, and rows with their photometry. The mean equivalent width is 40 Å, and
    goes as the continuum to the power `trend`.

    The continuum's signal-to-noise, over the 8000 km/s that measure it, spans `snr`.
    """
    rng, wavelength = np.random.default_rng(seed), np.arange(5750, 6400, 1.25)
    velocity = lyakit.SPEED_OF_LIGHT * (wavelength / lyakit.LYA / 5 - 1)
    noise = 1e-19 * rng.lognormal(0, 0.3, (count, 1))
    level = noise / np.sqrt(130) * np.exp(rng.uniform(*np.log(snr), (count, 1)))
    widths = rng.exponential(40, (count, 1)) * level**trend / np.mean(level**trend)
    line = widths * norm.pdf(velocity, 250, SIGMA) * lyakit.KMS_PER_ANGSTROM
    stars = 0 if subtracted else np.where(velocity < 0, 0.5, 1)
    flux = rng.normal(level * (line + stars), noise)
    # With β = -2, the AB magnitude is the same at every wavelength.
    apparent = -2.5 * np.log10(level[:, 0] * (5 * lyakit.LYA) ** 2 / 2.998e18) - 48.6
    m_uv = apparent - Planck18.distmod(4).value + 2.5 * np.log10(5) + rng.normal(0, 0.3, count)
    spectra = [
        lyakit.make_spectrum(wavelength, *x, fwhm=3) for x in zip(flux, noise[:, 0], strict=True)
    ]
    rows = [
        {"file": x, "m_uv": m, "m_uv_error": 0.3, "beta": -2}
        for x, m in zip(spectra, m_uv, strict=True)
    ]
    return spectra, rows


def stacked_ew(catalogue):
    stack = lyakit.stack_spectra(
        catalogue, 4, z_error=0, normalise="continuum", resamples=60, seed=1
    )
    found = lyakit.measure(stack, seed=1).samples
    return float(found["ew"].median()), float(found["ew"].std()), stack


def test_galaxies_with_no_detected_continuum_count():
    """The faint ones have the strongest lines, so without them the stack would have 19 Å."""
    ews, errors, stacks = zip(
        *(stacked_ew(faint_sample(i, 200, -0.5)[0]) for i in range(12)), strict=True
    )
    assert all(set(stack.attrs["members"]["status"]) == {"ok"} for stack in stacks)
    assert np.mean(ews) == pytest.approx(40, rel=0.15)
    assert np.mean(errors) == pytest.approx(np.std(ews, ddof=1), rel=0.5)


@pytest.mark.parametrize("exposures", [1, 2])
def test_dividing_by_a_noisy_continuum_leaves_no_dip_where_it_was_measured(exposures):
    rng, wavelength = np.random.default_rng(1), np.arange(5750, 6400, 1.25)
    rows = [
        {"galaxy": f"g{at}", "file": lyakit.make_spectrum(wavelength, flux, 11 * exposures**0.5)}
        for at in range(400)
        for flux in rng.normal(1, 11 * exposures**0.5, (exposures, wavelength.size))
    ]
    flux = lyakit.stack_spectra(rows, 4, z_error=0, normalise="continuum", resamples=20)["flux"]
    measured, beyond = (flux.sel(wavelength=slice(*x)).mean() for x in ((1224, 1252), (0, 1210)))
    assert (measured, beyond) == pytest.approx((1, 1), abs=0.2)


def test_one_empty_spectrum_does_not_swamp_bright_ones(spectra):
    wavelength = spectra[0]["wavelength"].values
    noise = np.random.default_rng(1).normal(0, 2e-19, wavelength.size)
    empty = lyakit.make_spectrum(wavelength, noise, 2e-19)
    clean, spoilt = (
        lyakit.stack_spectra([first, *spectra[1:]], REDSHIFTS, normalise="continuum", resamples=20)
        for first in (spectra[0], empty)
    )
    assert spoilt["error"].median() < 1.5 * clean["error"].median()


def test_photometry_normalises_spectra_that_have_no_continuum(cli):
    spectra, rows = faint_sample(1, 150, -0.5, subtracted=True)
    with pytest.raises(lyakit.LyakitError, match="No continuum is detected, even in all"):
        stacked_ew(spectra)
    ew, error, stack = stacked_ew(rows)
    assert abs(ew - 40) < 2 * error
    assert error == pytest.approx(53 / np.sqrt(150), rel=0.3)  # The galaxies scatter by 53 Å.
    lyakit.write_spectrum(stack, "stack.nc")
    assert lyakit.measure(lyakit.read_spectrum("stack.nc"), seed=1).samples["ew"].median() == ew
    for at in range(2):
        lyakit.write_spectrum(spectra[at], f"{at}.nc")
    Path("two.csv").write_text("file,z\n0.nc,4\n1.nc,4\n")
    assert "need --normalise continuum" in cli("stack two.csv -o a --m-uv -20")[2]
    assert "unit: 2" in cli("stack two.csv -o b --m-uv -20+-0.1 --normalise continuum")[1]


def test_galaxies_with_and_without_photometry_share_a_stack():
    spectra, rows = faint_sample(2, 200, snr=(1, 10))
    ew, error, stack = stacked_ew(rows[:100] + [{"file": one} for one in spectra[100:]])
    assert set(stack.attrs["members"]["status"]) == {"ok"}
    assert abs(ew - 40) < 2 * error < 10
