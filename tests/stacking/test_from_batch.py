"""A batch's `results.csv` as the catalogue of a stack."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

import lyakit

Z = 0.3 + np.arange(5) / 50
GAS = {"v_exp": 120, "log_nh": 19.4, "tau_a": 0.2, "ew_in": 60, "sigma_in": 200}


@pytest.fixture
def table(cli):
    Path("survey/spectra").mkdir(parents=True)
    for row, z in enumerate(Z):
        spectrum = lyakit.mock(z=z, resolution=6000, snr=20, seed=row, **GAS)
        lyakit.write_spectrum(spectrum, f"survey/spectra/{row}.txt")
    files = [f"spectra/{row}.txt" for row in range(6)]
    return Table(
        {"file": files, "z": [*(Z + 0.004), 0.3], "fwhm": [50.0] * 6}, units={"fwhm": "km/s"}
    )


def test_the_results_give_the_files_the_redshifts_and_the_failures(table, cli):
    table.write("survey/list.ecsv")
    assert cli("batch survey/list.ecsv -o runs/a --method npe --seed 1 --workers 1")[0] == 1
    results = pd.read_csv("runs/a/results.csv")
    assert list(results["file"]) == list(table["file"])
    assert Path("runs/a", results["files_from"][0]).samefile("survey")
    assert cli("stack runs/a/results.csv -o stacked")[0] == 0
    members = pd.read_csv("stacked/members.csv")
    np.testing.assert_allclose(members["z"], results["z_sys_p50"])
    assert members["status"][5] == f"It failed in the batch: {results['status'][5]}"
    errors = (results["z_sys_p84"] - results["z_sys_p16"]) / 2
    by_hand = lyakit.stack_spectra("survey/list.ecsv", results["z_sys_p50"], z_error=errors)
    np.testing.assert_allclose(lyakit.read_spectrum("stacked/stack.nc")["fwhm"], by_hand["fwhm"])
    for choice in ({"z": "z"}, {"method": "gm"}):
        members = lyakit.stack_spectra("runs/a/results.csv", **choice).attrs["members"]
        assert abs(members["z"][0] - results["z_sys_p50"][0]) > 1e-5
        assert members["status"][5].startswith("It failed")


def test_measured_results_serve_whatever_their_units_but_for_joint_rows(table):
    table["z"], table["galaxy"] = [*Z, Z[4]], [*"abcdee"]
    table["flux_unit"] = ["1e-17 erg/s/cm2/AA", *[""] * 5]
    table["file"][5] = table["file"][4]
    table.write("survey/list.ecsv")
    lyakit.batch("survey/list.ecsv", "out", method="measure", workers=1)
    assert {"flux_unit", "input_flux_unit"} <= set(pd.read_csv("out/results.csv"))
    ours, theirs = (
        lyakit.stack_spectra(file, normalise="flux").attrs["members"]
        for file in ("out/results.csv", "survey/list.ecsv")
    )
    assert ours["scale"][:4] == theirs["scale"][:4]
    assert "several files" in ours["status"][4]


@pytest.mark.parametrize("method", ["npe", "measure"])
def test_its_columns_may_be_moved_and_recased(method, table):
    table["z"], table["ebv_mw"], table["beta"] = [*Z, 0.3], 0.1, -2.0
    table.write("survey/list.ecsv")
    lyakit.batch("survey/list.ecsv", "out", method=method, seed=1, workers=1)
    results = pd.read_csv("out/results.csv").iloc[:, ::-1]
    results.rename(columns=lambda x: x if "(" in x else x.upper()).to_csv("out/b.csv", index=False)
    first, second = (lyakit.stack_spectra(f"out/{x}.csv", seed=1) for x in ("results", "b"))
    assert second.attrs["members"]["ebv_mw"][0] == 0.1
    np.testing.assert_allclose(first["flux"], second["flux"])
