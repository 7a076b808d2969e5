"""Each row of a fit's table says what the data show, and no more."""

import numpy as np
import pytest
from scipy import stats

import lyakit
from benchmarks.common import holds, read_rows
from lyakit import LYA, SPEED_OF_LIGHT, Gaussian, Uniform
from lyakit.results.constraints import CONSTRAINTS, SHARES, constraint_of


def constraints(result):
    return {name: entry["constraint"] for name, entry in result.to_dict()["parameters"].items()}


@pytest.mark.parametrize(
    ("posterior", "expected"),
    [
        (stats.norm(5, 1), "measured"),
        (stats.norm(1, 0.2), "measured"),
        (stats.uniform(0, 10), "prior"),
        (stats.beta(1.2, 1, scale=10), "prior"),
        (stats.halfnorm(0, 1), "upper_limit"),
        (stats.uniform(0, 4), "upper_limit"),
        (stats.uniform(7, 3), "lower_limit"),
    ],
)
def test_constraints_of_known_distributions(posterior, expected):
    assert CONSTRAINTS[constraint_of(posterior.ppf(SHARES)[None], [Uniform(0, 10)])[0]] == expected


def test_only_a_limit_presses_against_its_prior():
    posteriors = stats.expon(0, 0.1), stats.norm(0.1, 0.01), stats.halfnorm(0, 1)
    percentiles = np.array([posterior.ppf(SHARES) for posterior in posteriors])
    for each in (percentiles, 10 - percentiles[:, ::-1]):
        assert constraint_of(each, [Uniform(0, 10)] * 3)[1].tolist() == [True, False, False]


def test_an_inflow_at_the_end_of_its_range_is_an_upper_limit():
    prior = lyakit.EitherSign(lyakit.LogUniform(10, 1000), 0.01)
    speeds = stats.loguniform(400, 1000).ppf(SHARES)
    found = constraint_of(np.array([speeds, -speeds[::-1]]), [prior] * 2)[0]
    assert CONSTRAINTS[found].tolist() == ["lower_limit", "upper_limit"]


def test_a_line_without_dust_gives_a_limit(truth):
    spectrum = lyakit.mock(fwhm=0.2, snr=30, seed=1, **truth | {"tau_a": 0, "log_nh": 20.3})
    result = lyakit.fit(spectrum, 0.3, misfit=0, seed=1)
    found = constraints(result)
    assert [found[name] for name in ("log_nh", "tau_a", "f_esc_gas")] == [
        "measured",
        "upper_limit",
        "lower_limit",
    ]
    dust = result.to_dict()["parameters"]["tau_a"]
    assert dust["limit"] == pytest.approx(float(result.posterior["tau_a"].quantile(0.95)))
    assert "<" in next(line for line in repr(result).splitlines() if line.startswith("tau_a"))


@pytest.mark.parametrize("neutral", [0.02, 0.98])
def test_one_line_does_not_measure_the_neutral_fraction(truth, neutral):
    gas = truth | {"z": 7.5, "igm_neutral": neutral, "igm_bubble": 1}
    spectrum = lyakit.mock(resolution=1000, snr=10, seed=1, **gas)
    result = lyakit.fit(spectrum, 7.5, misfit=0, seed=1)
    assert constraints(result)["igm_neutral"] == "prior"
    assert "igm_neutral  " not in repr(result)
    (row,) = (line for line in result.table(True).splitlines() if line.startswith("igm_neutral"))
    assert "not measured" in row


def redshift(offset, error=0):
    """A prior `offset` ± `error` km/s from z = 0.3."""
    z = 0.3 + 1.3 * offset / SPEED_OF_LIGHT
    return {"z": Gaussian(z, 1.3 * error / SPEED_OF_LIGHT) if error else z}


def test_a_true_redshift_is_used_without_a_flag(spectrum):
    result = lyakit.fit(spectrum, priors=redshift(0, 20), seed=1)
    assert "z_tension" not in result.flags
    assert holds(result, "z_sys", 0.3, 0.02)
    assert constraints(result)["z_sys"] == "prior"


def test_a_fit_that_pulls_from_the_redshift_shows_both(spectrum):
    result = lyakit.fit(spectrum, priors=redshift(-150, 15), misfit=0, seed=1)
    given, fitted = (float(result.posterior[name].median()) for name in ("z_sys", "z"))
    assert given == pytest.approx(redshift(-150)["z"], abs=1e-6)
    assert f"{fitted:.6f}" in result.warnings["z_tension"]
    assert f"{redshift(-150)['z']:.6f}" in result.warnings["z_tension"]
    assert {"z", "z_sys"} <= {line.split(" ")[0] for line in repr(result).splitlines()}


def test_a_fixed_redshift_that_no_galaxy_would_have_is_flagged(spectrum):
    assert "z_tension" in lyakit.fit(spectrum, priors=redshift(-1200), seed=1).flags


@pytest.mark.parametrize(("z", "is_wrong"), [(0.23942, False), (0.2410, True)])
def test_a_wrong_redshift_that_the_shell_strains_to_fit_is_flagged(reference_data, z, is_wrong):
    (path,) = (reference_data / "lasd/spectra").glob("GP1244*")
    spectrum = lyakit.read_spectrum(path, resolution=17_000)
    result = lyakit.fit(spectrum, priors={"z": Gaussian(z, 0.00006)}, seed=1)
    assert ("z_tension" in result.flags) == is_wrong


LYA_FLUX = 3e-15


@pytest.fixture(scope="module")
def escape_fraction(truth):
    """Of a Gaussian line with the flux LYA_FLUX."""
    wavelength = np.arange(1540, 1620, 0.1)
    flux = 1e-16 + LYA_FLUX * stats.norm(1.3 * (LYA + 0.8), 0.6).pdf(wavelength)
    flux = np.random.default_rng(1).normal(flux, 2e-17)
    spectrum = lyakit.make_spectrum(wavelength, flux, 2e-17, fwhm=0.2, flux_unit="erg/s/cm2/AA")
    priors = {name: value for name, value in truth.items() if name != "z"}
    return lambda **balmer: lyakit.fit(spectrum, 0.3, priors=priors, seed=1, **balmer)


# A galaxy that emits 1e-14 in Hα, behind E(B-V) = 0.2: 0.506 mag at Hα, and 0.722 at Hβ.
HALPHA, HBETA = 1e-14 * 10 ** (-0.4 * 0.506), 1e-14 / 2.86 * 10 ** (-0.4 * 0.722)


@pytest.mark.parametrize(
    "balmer",
    [
        {"halpha_flux": 1e-14, "ebv": 0},
        {"halpha_flux": HALPHA, "ebv": 0.2},
        {"hbeta_flux": HBETA, "ebv": 0.2},
        {"halpha_flux": HALPHA, "hbeta_flux": HBETA},
    ],
)
def test_the_escape_fraction_from_balmer_lines(escape_fraction, balmer):
    result = escape_fraction(**balmer)
    assert result.posterior["f_esc"].median() == pytest.approx(LYA_FLUX / 8.7e-14, rel=0.04)
    assert constraints(result)["f_esc"] == "measured"


def test_a_balmer_lines_error_and_unit_matter(escape_fraction):
    exact, rough = (
        np.log10(escape_fraction(halpha_flux=1e-14, ebv=0.2, ebv_error=error).posterior["f_esc"])
        for error in (0, 0.1)
    )
    assert rough.var() - exact.var() == pytest.approx((0.4 * 2.53 * 0.1) ** 2, rel=0.25)
    assert "f_esc_implausible" in escape_fraction(halpha_flux=250.0).flags


def test_a_clear_inflow_is_found_under_the_default_priors(truth):
    spectrum = lyakit.mock(fwhm=0.2, snr=30, seed=2, **truth | {"v_exp": -120})
    # The share is 0.913, which the usual number of samples gives only to 0.015.
    result = lyakit.fit(spectrum, 0.3, effective_samples=3000, seed=1)
    assert (result.posterior["v_exp"] < 0).mean() > 0.9
    assert holds(result, "z", 0.3, 0.997)


def valley_depth(fitted, name, peaks):
    blue, red = fitted[name].interp(wavelength=peaks).values
    return float(fitted[name].sel(wavelength=slice(*peaks)).min() / min(blue, red))


def test_misfit_does_not_erase_a_resolved_double_peak():
    # No shell has these two Gaussians, and the signal-to-noise is high.
    wavelength, peaks = np.arange(1540, 1620, 0.06), [1579.9, 1581.1]
    lines = (
        h * np.exp(-0.5 * ((wavelength - at) / 0.2) ** 2)
        for h, at in zip((30, 100), peaks, strict=True)
    )
    flux = np.random.default_rng(1).normal(1 + sum(lines), 0.5)
    fitted = lyakit.fit(lyakit.make_spectrum(wavelength, flux, 0.5, fwhm=0.1), 0.3, seed=1).spectrum
    assert valley_depth(fitted, "model", peaks) < 0.5
    assert valley_depth(fitted, "model_p84", peaks) < 0.5


@pytest.mark.usefixtures("reference_data")
def test_misfit_does_not_erase_a_real_double_peak():
    row = next(row for row in read_rows("lasd/catalogue.csv") if "1243+4646" in row["name"])
    spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    fitted = lyakit.fit(spectrum, row["z"], seed=1).spectrum
    peaks = [1740.3, 1741.1]
    assert valley_depth(fitted, "flux", peaks) < 0.5
    assert valley_depth(fitted, "model", peaks) < 0.5


def test_a_line_that_no_shell_fits_keeps_its_continuum(reference_data):
    (path,) = (reference_data / "lasd/spectra").glob("*J0901*")
    result = lyakit.fit(lyakit.read_spectrum(path, resolution=17_000), 0.3, seed=1)
    assert "continuum_subtracted" not in result.flags
    # Flury et al. (2022) give 179 Å.
    assert float(result.posterior["ew"].median()) == pytest.approx(179, rel=0.25)
