import csv
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from astropy import units as u
from astropy.cosmology import FlatLambdaCDM, Planck18
from scipy.stats import norm

import lyakit

Z, FLUX = 5.6, 2e-17


def continuum_of(m_uv, beta, z=Z):
    """The erg/s/cm²/Å at Lyα, by astropy."""
    apparent = (m_uv + Planck18.distmod(z).value - 2.5 * np.log10(1 + z)) * u.ABmag
    at_1500 = apparent.to("erg/(s cm2 AA)", u.spectral_density(1500 * (1 + z) * u.AA))
    return at_1500.value * (lyakit.LYA / 1500) ** beta


def emitter(flux=FLUX, continuum=0.0, noise=2e-19, z=Z, scale=1.0):
    wavelength = (1 + z) * np.arange(1180, 1270, 0.1)
    line = flux * norm.pdf(wavelength, 1216.6 * (1 + z), 0.5 * (1 + z))
    observed = np.random.default_rng(1).normal(
        line + continuum * (wavelength > 1215.7 * (1 + z)), noise
    )
    return lyakit.make_spectrum(wavelength, scale * observed, scale * noise, resolution=4000)


def test_the_equivalent_width_and_its_error_follow_from_the_photometry():
    given = {"m_uv": -19, "m_uv_error": 0.2, "beta": -1.5, "beta_error": 0.6}
    found = lyakit.measure(emitter(), Z, **given)
    level, samples = continuum_of(-19, -1.5), found.samples
    assert samples["continuum"].median() / level == pytest.approx(1, abs=0.005)
    assert samples["ew"].median() == pytest.approx(FLUX / level / (1 + Z), rel=0.06)
    rng = np.random.default_rng(1)
    levels = continuum_of(rng.normal(-19, 0.2, 10_000), rng.normal(-1.5, 0.6, 10_000))
    assert np.log(samples["ew"]).std() == pytest.approx(np.log(levels).std(), rel=0.08)
    assert found.flags == []
    assert found.provenance["options"].items() >= given.items()


def test_the_published_equivalent_widths_of_binospec(reference_data):
    with (reference_data / "tables/binospec_ew.csv").open() as file:
        rows = [{n: float(x) for n, x in row.items() if x} for row in csv.DictReader(file)]
    theirs = FlatLambdaCDM(H0=70, Om0=0.3)
    for row in (row for row in rows if "flux" in row and "ew" in row):
        z, spectrum = row["z"], emitter(row["flux"], noise=row["flux"] / 2000, z=row["z"])
        ew = lyakit.measure(spectrum, z, m_uv=row["m_uv"], beta=row["beta"]).samples["ew"]
        dimming = (Planck18.luminosity_distance(z) / theirs.luminosity_distance(z)).value ** 2
        assert ew.median() / dimming == pytest.approx(row["ew"], rel=0.03)


def test_a_galaxy_with_no_line_gets_a_limit():
    found = lyakit.measure(emitter(0), Z, m_uv=-19, beta=-2).samples.median()
    limit = float(found["flux_limit"]) / continuum_of(-19, -2) / (1 + Z)
    assert found["ew_limit"] == pytest.approx(limit, rel=0.01)


def test_with_no_slope_a_usual_one_is_assumed():
    found = lyakit.measure(emitter(), Z, m_uv=-19)
    assert "a guess of β = -2 ± 0.5" in " ".join(found.notes)
    ratio = found.samples["continuum"] / continuum_of(-19, -2)
    assert (ratio.median(), ratio.std()) == pytest.approx((1, 0.105), abs=0.01)


@pytest.mark.parametrize(("share", "is_flagged"), [(0.3, True), (0.9, False), (3, True)])
def test_a_spectrum_that_disagrees_is_flagged(share, is_flagged):
    level = continuum_of(-22, -2)
    found = lyakit.measure(emitter(continuum=share * level), Z, m_uv=-22, beta=-2)
    assert found.flags == ["continuum_mismatch"] * is_flagged
    assert found.samples["continuum"].median() / level == pytest.approx(1, abs=0.005)


def test_a_fit_reports_the_continuum_and_an_escape_fraction_from_it():
    spectrum = emitter(continuum=-1e-20)
    alone = lyakit.fit(spectrum, Z, method="npe", seed=1).posterior["continuum"]
    measured = lyakit.measure(spectrum, Z).samples["continuum"]
    assert alone.attrs["nuisance"]
    assert alone.median() < 0
    assert alone.median() == pytest.approx(
        float(measured.median()), abs=0.2 * float(measured.std())
    )
    assert alone.std() / measured.std() == pytest.approx(1, abs=0.1)
    found = lyakit.fit(spectrum, Z, method="npe", m_uv=-20, beta=-2, seed=1).posterior
    ew = FLUX / continuum_of(-20, -2) / (1 + Z)
    assert found["ew"].median() == pytest.approx(ew, rel=0.06)
    assert found["f_esc"].median() == pytest.approx(0.17 * (ew / 50) ** 0.83, rel=0.1)
    assert found["f_esc"].attrs["constraint"] == "measured"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"m_uv": 26.5}, "not the apparent one"),
        ({"m_uv": -20, "beta": -99}, "slope of the UV"),
        ({"m_uv": -20, "m_uv_error": -1}, "m_uv_error: Input"),
        ({"m_uv": -20, "beta_error": 0.2}, "error of beta"),
        ({"beta": -2}, "give --m-uv too"),
        ({"m_uv": -20, "geometry": "damped"}, "fits its own continuum"),
        ({"beta": -2, "geometry": "damped"}, "--prior beta"),
    ],
)
def test_bad_photometry_is_refused(settings, message):
    with pytest.raises(lyakit.LyakitError, match=message):
        lyakit.fit(emitter(), Z, **settings)


def test_photometry_needs_a_flux_unit_and_a_distance():
    with pytest.raises(lyakit.LyakitError, match="--flux-unit"):
        lyakit.measure(emitter(scale=1e18), Z, m_uv=-20)
    with pytest.raises(lyakit.LyakitError, match="no distance"):
        lyakit.measure(emitter(z=0), 0, m_uv=-20)


def test_the_command_and_a_catalogues_columns(cli):
    lyakit.write_spectrum(emitter(), "cgs.nc")
    lyakit.write_spectrum(emitter(scale=1e18), "bare.nc")
    printed = cli(f"measure cgs.nc --z {Z} --m-uv -20+-0.1 --beta -1.5+-0.3")[1]
    assert "M_UV = -20 and β = -1.5" in printed
    rows = ["cgs.nc,26,-20,0.1,-1", "cgs.nc,26,-19,,", "cgs.nc,26,26,,-2", "bare.nc,26,-20,0.1,-2"]
    Path("sample.csv").write_text("\n".join(["file,m_UV,M_UV,M_UV_err,beta", *rows]))
    status, *said = cli(f"batch sample.csv -o out --z {Z} --method measure --beta -2.5 --workers 1")
    assert (status, "apparent" in " ".join(said)) == (0, True)
    with xr.open_dataset("out/results.nc") as results:
        assert list(results["status"].values) == ["ok"] * 4
        expected = [continuum_of(-20, -1), continuum_of(-19, -2.5)]
        assert results["continuum_p50"].values[:2] / expected == pytest.approx(1, abs=0.005)
        assert np.isnan(results["ew_p50"].values[2:]).all()
        assert list(results["input_M_UV"].values.astype(float)) == [-20, -19, 26, -20]
