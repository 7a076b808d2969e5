"""Whether a line, or a break, is Lyα's."""

import numpy as np
import pytest

import lyakit
from benchmarks import other_lines, reionisation
from benchmarks.common import read_rows
from benchmarks.lines import spectrum_of
from lyakit import LYA, NoLineError
from lyakit.finding.finder import find_line

MUSE = np.arange(4800, 9300, 1.25)


def with_profile(peaks, blue=1.0, skew=1.0):
    """Lines of these heights at these Å, on a continuum that is `blue` times as high below them."""
    offset = MUSE - np.array(list(peaks))[:, None]
    lines = list(peaks.values()) @ np.exp(
        -((offset / np.where(offset > 0, skew, 1) / 1.4) ** 2) / 2
    )
    continuum = 0.4 * np.where(min(peaks) > MUSE, blue, 1)
    flux = np.random.default_rng(1).normal(lines + continuum, 1)
    return lyakit.make_spectrum(MUSE, flux, 1, instrument="muse")


def test_the_shape_and_the_continuum_tell_lyman_alpha_from_oxygen():
    z = 7450 / LYA - 1
    assert find_line(with_profile({7450: 15}, blue=0.2, skew=3), z).p_lya[0] > 0.99
    with pytest.raises(NoLineError, match=r"not Lyα but \[O II\] at z = 0\.99"):
        find_line(with_profile({7450: 15, 7444.4: 12}), z)


def test_a_user_who_is_sure_gets_a_flag_and_no_refusal(cli):
    lyakit.write_spectrum(with_profile({7450: 15, 7444.4: 12}), "oii.nc")
    status, _, error = cli("measure oii.nc --z 5.128")
    assert status
    assert "--no-other-lines" in error
    result = lyakit.fit(lyakit.read_spectrum("oii.nc"), 5.128, method="npe", other_lines=False)
    assert result.diagnostics["p_lya"] < 0.01
    assert "[O II]" in result.warnings["not_lya"]
    assert "[not_lya]" in cli("measure oii.nc --z 5.128 --no-other-lines")[1]


def test_real_foreground_lines_are_named(reference_data):
    for row in read_rows("muse/lines.csv"):
        spectrum = lyakit.read_spectrum(row["file"])
        p_lya = other_lines.p_lya(spectrum, row["z_if_lya"])
        assert p_lya > 0.9 if row["line"] == "Lya" else not p_lya > 0.5, row
    spectrum = lyakit.read_spectrum(reference_data / "muse/spectra/udf10_00022.fits")
    with pytest.raises(NoLineError, match=r"not Lyα but C III\] at z = 2\.22"):
        lyakit.fit(spectrum, 4.062)


@pytest.mark.usefixtures("reference_data")
@pytest.mark.parametrize("name", ["binospec", "vandels"])
def test_real_emitters_are_seldom_doubted(name):
    rows = read_rows(f"{name}/catalogue.csv")[:60]
    found = np.array([other_lines.p_lya(spectrum_of(row), row["z"]) for row in rows])
    assert np.mean(found[np.isfinite(found)] < 0.5) <= 0.035
    assert np.nanmin(found) > 0.01


@pytest.mark.parametrize(
    ("file", "z", "truth"),
    [
        ("faults/not_a_break.txt", None, r"3\.(499|50)"),
        ("faults/not_a_break.txt", 12.5, r"3\.(499|50)"),
        ("prisms/spectra/JADES-199773.txt", None, r"2\.8"),
        ("prisms/spectra/JADES-199773.txt", 4.4, r"2\.8"),
    ],
)
def test_a_balmer_break_is_not_taken_for_lyman_alphas(reference_data, windows_of, file, z, truth):
    spectrum = lyakit.read_spectrum(reference_data / file, instrument="nirspec-prism")
    with pytest.raises(NoLineError, match=f"no Lyα break, but .* z = {truth}"):
        windows_of(spectrum, z, geometry="damped")


@pytest.mark.parametrize(
    ("file", "resolution"), [("faults/blind_trough.txt", 3000), ("formats/GRB121024A.txt", 6000)]
)
def test_carbon_is_not_taken_for_the_trough(reference_data, file, resolution):
    spectrum = lyakit.read_spectrum(reference_data / file, resolution=resolution)
    samples = lyakit.fit(spectrum, geometry="damped", seed=1).posterior
    assert abs(samples["z_sys"].median() - 2.3) < 2 * samples["z_sys"].std() < 0.005
    assert samples["log_nh"].median() == pytest.approx(21.85, abs=0.15)


@pytest.mark.parametrize("index", [29, 108])
def test_the_sides_of_a_break_are_no_companions_of_a_rival(reference_data, index):
    rng = np.random.default_rng((2027, index))
    usual = reionisation.habits(rng)
    z, flux, _ = reionisation.galaxy(rng.integers(6), usual, rng)
    columns = reionisation.observed(
        "prism", z, flux, usual["sharpness"], 5 * 8 ** rng.random(), rng
    )
    spectrum = lyakit.make_spectrum(*columns, instrument="nirspec-prism")
    assert lyakit.measure(spectrum, z, seed=1).diagnostics["p_lya"] > 0.9
