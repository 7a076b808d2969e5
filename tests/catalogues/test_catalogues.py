"""What a catalogue's columns mean, in any of the forms that it may take."""

from pathlib import Path

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy.coordinates import Angle, SkyCoord
from astropy.table import QTable, Table

import lyakit
from lyakit import LyakitError
from lyakit.catalogues.opening import open_catalogue
from lyakit.inference.method import Known
from lyakit.measuring.escape import Balmer
from lyakit.studies.survey.simulations import read_simulation

C = lyakit.SPEED_OF_LIGHT
QUICK = {"method": "gm", "seed": 1, "workers": 1, "progress": False}
GAS = {"z": 3, "log_nh": 19.4, "tau_a": 0.2, "ew_in": 60, "sigma_in": 200}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first_row(catalogue, **reading):
    """As a block of one."""
    if isinstance(catalogue, str) and "\n" in catalogue:
        Path("list.csv").write_text(catalogue, "utf-8")
        catalogue = "list.csv"
    with open_catalogue(catalogue, reading) as source:
        return next(source.blocks([0]))


def known_of(block, **settings):
    config = lyakit.FitConfig(**settings)
    return block.known(Known(None, config, config))[0]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *((name, 2e-4) for name in ("z_prior_err", "e_z_prior", "Sigma z_prior", "dz_prior")),
        *((name, 2e-4) for name in ("z_prior_unc", "zprior_err", "z_prior_error (1σ)")),
        *((name, 5e-5 * C) for name in ("z_prior_error (km/s)", "z_prior_err_kms")),
        ("z_prior_err [1e-4]", 2),
    ],
)
def test_the_error_of_a_known_redshift(heading, cell):
    prior = known_of(first_row(f"file,z_prior,{heading}\na.txt,3,{cell}\n")).z
    assert (prior.mean, prior.sigma) == pytest.approx((3, 2e-4))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file,fwhm (nm)\na.txt,0.25\n", {"fwhm": 2.5}),
        ("file,FWHM (km/s)\na.txt,100\n", {"resolution": C / 100}),
        ("file,resolution [Å]\na.txt,2.5\n", {"fwhm": 2.5}),
        ("file,resolution (R)\na.txt,3000\n", {"resolution": 3000}),
        ("file,fwhm\n,nm\na.txt,0.25\n", {"fwhm": 2.5}),
        ("file,ra,fwhm\n,J2000,nm\na.txt,03:32:28,0.25\n", {"fwhm": 2.5}),
        ("file,fwhm\uff08nm\uff09\na.txt,0.25\n", {"fwhm": 2.5}),
        ("file,unit\na.txt,nm\n", {"unit": "nm"}),
        ("file;fwhm\n-;[km s-1]\na.txt;100,0\n", {"resolution": C / 100}),
        ("# file fwhm\n# - um\na.txt 0.00025\n", {"fwhm": 2.5}),
        ("file fwhm (nm) z\na.txt 0.25 3\n", {"fwhm": 2.5}),
    ],
)
def test_units_of_the_line_spread(text, expected):
    reading = {name: x for name, x in first_row(text).entries[0].options.items() if x is not None}
    assert reading == pytest.approx(expected)


@pytest.mark.parametrize("name", ["list.ecsv", "list.fits", None])
def test_units_that_a_table_keeps(name):
    table = QTable({"file": ["a.txt"], "z_prior": [3.0], "fwhm": [0.25] * u.nm})
    table["e_z_prior"], table["place"] = [3e4] * u.m / u.s, SkyCoord([1], [2], unit="deg")
    if name:
        table.write(name)
    row = first_row(name or table)
    assert (row.entries[0].options["fwhm"], known_of(row).z.sigma) == pytest.approx(
        (2.5, 4 * 30 / C)
    )


def test_units_of_netcdf_variables():
    many = lyakit.mock(fwhm=2, v_exp=xr.DataArray([100, 200], dims="galaxy"), **GAS)
    many["z_prior"] = "galaxy", [3.0, 3.0]
    many["z_prior_err"] = "galaxy", [30, 30], {"units": "km/s"}
    many["fwhm"] = "galaxy", [0.25, 0.25], {"units": "nm"}
    many.to_netcdf("many.nc")
    row = first_row("many.nc")
    assert known_of(row).z.sigma == pytest.approx(4 * 30 / C)
    np.testing.assert_allclose(row.entries[0].source.spectra.fwhm, 2.5)


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        (
            "halpha_flux,halpha_flux_err",
            "2e-14,1e-15",
            {"halpha_flux": 2e-14, "halpha_flux_error": 1e-15},
        ),
        (
            "F(Hβ) [1e-17 erg/s/cm2],e_F_Hb",
            "300,20",
            {"hbeta_flux": 3e-15, "hbeta_flux_error": 2e-16},
        ),
        ("flux_Ha (W/m2)", "2e-17", {"halpha_flux": 2e-14}),
        ("Hbeta_flux,E(B-V)", "1e-15,0.3", {"hbeta_flux": 1e-15, "ebv": 0.3, "ebv_error": 0}),
        ("ebv_nebular (mag),ebv_nebular_err", "-0.02,0.04", {"ebv": 0, "ebv_error": 0.04}),
        ("halpha_flux,hbeta_flux,ebv", "<1e-16,1e-15,-99", {"hbeta_flux": 1e-15}),
    ],
)
def test_balmer_lines_and_reddening_join_the_options(headings, cells, expected):
    options = {"ebv": 0.1, "ebv_error": 0.05}
    row = first_row(f"file,{headings}\na.txt,{cells}\n")
    assert not row.faults
    found = known_of(row, **options).balmer.model_dump(exclude_defaults=True)
    expected = Balmer(**options | expected).model_dump(exclude_defaults=True)
    assert found == pytest.approx(expected, rel=1e-9, abs=0)


def test_units_of_a_simulation():
    Path("box.csv").write_text("x,y,z,v_los,luminosity\nkpc/h,Mpc/h,cMpc/h,m/s,W\n9e3,9,9,5e3,1e35")
    found = read_simulation(Path("box.csv"), 10, [])
    assert [*found["position"][0], *found["v_los"], *found["luminosity"]] == pytest.approx(
        [9, 9, 9, 5, 1e42]
    )


@pytest.mark.parametrize(
    ("headings", "message"),
    [
        ("z_prior,z_err", "Is the column 'z_err' the z_prior_error"),
        ("z_prior,z_prior_eror", "Is the column 'z_prior_eror' the z_prior_error"),
        ("z_prior,z_prior_err_lo", "the z_prior_error"),
        ("z,z_pror", "Is the column 'z_pror' the z_prior"),
        ("z,resolutoin", "Is the column 'resolutoin' the resolution"),
        ("z,z_prior_err", "no column z_prior"),
        ("z,fwhm (pixel)", "fwhm is in 'pixel'"),
        ("z_prior,z_prior_err (3σ)", "must be a 1σ error"),
        ("z,halpha_flux (Jy)", "a line's flux is in erg/s/cm2"),
        ("ebv,ebv_gas", "both mean ebv"),
        ("fwhm,z (mag)", "no redshift"),
    ],
)
def test_a_doubtful_heading_is_asked_about(headings, message):
    with pytest.raises(LyakitError, match=message):
        first_row(f"file,{headings}\na.txt,3,1\n")


def test_an_error_that_can_only_be_a_velocity_needs_its_unit():
    assert "If it is in km/s" in first_row("file,z_prior,z_prior_err\na.txt,3,30\n").faults[0]


def test_headings_that_raise_no_doubt_are_left_alone():
    row = first_row("file,z (Lyα),z_true_err,targetid,frames\na.txt,3,1,1,1\n")
    assert (row.z, row.cells, row.entries[0].options) == (3, {}, {})
    row = first_row("file,z_prior,z_err,z_prior_error\na.txt,3,1,\n")
    assert known_of(row).z == lyakit.Fixed(3)


def test_a_column_never_silently_beats_an_option():
    spectrum = lyakit.mock(fwhm=2, snr=20, seed=1, v_exp=100, **GAS)
    rows = [{"file": spectrum, "fwhm": 2, "z_prior": 3}, {"file": spectrum, "z_prior": 3}]
    assert lyakit.batch(rows, "out", resolution=3000, **QUICK).advice == [
        "In 1 rows the column 'fwhm' takes the place of --resolution."
    ]
    with pytest.raises(LyakitError, match="'fwhm' fills every row, so --resolution would have no"):
        lyakit.batch(rows[:1], "other", resolution=3000, **QUICK)
    with pytest.raises(LyakitError, match="'z_prior' fills every row, so --prior would have no"):
        lyakit.batch(rows, "other", **QUICK | {"method": "npe", "priors": {"z": 3.001}})
    assert first_row("file,frame\na.txt,Air\n", frame="air").entries[0].options == {"frame": "air"}


def test_lists_and_tables_give_what_the_file_gives():
    paths = ["a.nc", "b.nc"]
    for path, v_exp in zip(paths, (80, 300), strict=True):
        lyakit.write_spectrum(lyakit.mock(fwhm=2, snr=20, seed=1, v_exp=v_exp, **GAS), path)
    spectra = list(map(lyakit.read_spectrum, paths))
    table = pd.DataFrame({"name": ["a", "b"], "file": paths, "z": [3, None]})
    table.to_csv("list.csv", index=False)
    forms = [
        *("list.csv", table, table.set_index("name"), Table.from_pandas(table)),
        *(paths, map(Path, paths), np.array(paths), spectra, table.to_dict("records")),
        [{"Name": "a", "spectrum": spectra[0]}, {"path": "b.nc"}],
    ]
    answers = []
    for number, form in enumerate(forms):
        folder = lyakit.batch(form, f"out{number}", z=3, **QUICK).folder
        answers.append(pd.read_csv(folder / "results.csv")[["name", "status", "z_sys_p50"]])
    assert answers[0]["status"].tolist() == ["ok", "ok"]
    assert [answer.equals(answers[0]) for answer in answers] == [True] * len(forms)
    found = lyakit.compare({"methods": ["gm"], "catalogue": table}, workers=1, progress=False)
    assert found["name"].values.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "wrong", [None, 3, b"list.csv", {"file": "a"}, [], [1.5], [{"z": 3}], np.ones((2, 3)), [[]]]
)
def test_a_wrong_type_gets_a_lyakit_error(wrong):
    with pytest.raises(LyakitError):
        lyakit.batch(wrong, "out", **QUICK)
    assert not Path("out").exists()


def test_declinations_stay_angles_and_formulas_stay_text():
    angles = ["-27:47:29.1", "+02:12:09", "-00 30 15.5", "-27d47m29.1s"]
    formulas = ["=1+1", "-2+3", "+SUM(A1:A2)", "-1+cmd|' /C calc'!A0"]
    rows = [{"file": "a", "dec": a, "note": b} for a, b in zip(angles, formulas, strict=True)]
    lyakit.batch(rows, "out", **QUICK)
    table = Table.read("out/results.csv")
    assert table["dec"].tolist() == angles
    assert Angle(table["dec"], u.deg).deg[0] == pytest.approx(-27.791417)
    cells = pd.read_csv("out/results.csv")
    assert [cell[0] for cell in (*cells["dec"], *cells["note"])] == [*" " * 4, *"'" * 4]
