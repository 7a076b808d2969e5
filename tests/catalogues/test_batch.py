import csv
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy.table import Table

import lyakit
from benchmarks.batches import command as batch_command
from benchmarks.processes import dask_cluster, killed_midway
from lyakit import LyakitError
from lyakit._support.folders import locked
from lyakit._support.parallel import item_seed
from lyakit.plots.sample import plot_sample
from lyakit.reports.batch import write_latex

QUICK = {"method": "npe", "seed": 1, "workers": 1, "progress": False}
NAMES = ["=1+1", "../../etc/J0925+1403", "Tol 1214", "tol_1214", "007"]
GAS = {"log_nh": 19.4, "tau_a": 0.2, "ew_in": 60, "sigma_in": 200}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogue")
    (folder / "spectra").mkdir()
    z = 0.3 + np.arange(5) / 8
    table = pd.DataFrame({"name": NAMES, "file": [f"spectra/{i}.txt" for i in range(5)], "z": z})
    for row in table.itertuples():
        spectrum = lyakit.mock(z=row.z, resolution=6000, snr=20, seed=1, v_exp=120, **GAS)
        lyakit.write_spectrum(spectrum, folder / row.file)
    return folder, table.assign(resolution=6000.5, field="Hydra, γ")


@pytest.fixture
def catalogue(files, tmp_path):
    shutil.copytree(files[0] / "spectra", tmp_path / "spectra")
    files[1].to_csv(tmp_path / "list.csv", index=False)
    return tmp_path / "list.csv"


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """A netCDF file of spectra, and the table that one process makes of it."""
    folder = tmp_path_factory.mktemp("many")
    v_exp = xr.DataArray(np.linspace(30, 400, 600), dims="galaxy")
    spectra = lyakit.mock(z=0.3, fwhm=1, snr=15, seed=1, v_exp=v_exp, **GAS)
    lyakit.write_spectrum(spectra, folder / "many.nc")
    lyakit.batch(folder / "many.nc", folder / "alone", **QUICK)
    return folder / "many.nc", folder / "alone"


def rows_of(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_same_results(first, second):
    assert (first / "results.csv").read_bytes() == (second / "results.csv").read_bytes()
    assert xr.load_dataset(first / "results.nc").identical(xr.load_dataset(second / "results.nc"))


def command(catalogue, folder, *more):
    return batch_command(catalogue, folder, "--method", "npe", *more)


def test_each_row_gets_its_fit_and_names_stay_text(catalogue, files, tmp_path):
    result = lyakit.batch(catalogue, tmp_path / "out", plots=True, **QUICK)
    rows = rows_of(tmp_path / "out")
    assert list(rows[0])[:6] == ["name", "status", "flags", "z_sys_p16", "z_sys_p50", "z_sys_p84"]
    assert [row["name"] for row in rows] == ["'=1+1", *NAMES[1:]]
    assert {(row["status"], row["field"]) for row in rows} == {("ok", "Hydra, γ")}
    z = np.array([float(row["z_p50"]) for row in rows])
    spectrum = lyakit.read_spectrum(tmp_path / "spectra/2.txt", resolution=6000.5)
    alone = lyakit.fit(spectrum, 0.55, method="npe", seed=item_seed(1, 2))
    assert z[2] == pytest.approx(float(alone.posterior["z"].median()), abs=1e-9)
    np.testing.assert_allclose(z, files[1]["z"], atol=5e-4)
    with result.open() as stored:
        assert stored["name"].values.tolist() == NAMES
        assert stored["v_exp"].attrs["units"] == "km/s"
        np.testing.assert_allclose(stored["z"].median("sample"), z, atol=5e-5)
    latex = (tmp_path / "out" / "results.tex").read_text("utf-8")
    assert r"{}tol\_1214 & $0.67" in latex
    assert (tmp_path / "out" / "sample.png").exists()
    pictures = list(tmp_path.rglob("0*.png"))
    assert len({path.name.lower() for path in pictures}) == 5
    assert {path.parent for path in pictures} == {tmp_path / "out" / "plots"}


@pytest.mark.parametrize(
    "save",
    [
        lambda t, p: t.to_csv(p, index=False, encoding="utf-8-sig", lineterminator="\r\n"),
        lambda t, p: t.to_csv(p, index=False, sep=";", decimal=","),
        lambda t, p: t.to_csv(p, index=False, sep="\t", encoding="utf-16"),
        lambda t, p: t.rename(columns=lambda c: f" {c.title()}").iloc[:, ::-1].to_csv(p),
        lambda t, p: p.write_text(f"My sample,,,\n\n{t.to_csv(index=False)},,,,\n", "utf-8"),
        lambda t, p: t.assign(file=t["file"].str.replace("/", "\\")).to_csv(p, index=False),
        lambda t, p: p.write_text(
            t.to_csv(index=False).replace("\n", "\n,,[-],(R),\n", 1), "utf-8"
        ),
        lambda t, p: t.assign(resolution="6\u202f000.5").to_csv(p, index=False),
        lambda t, p: Table.from_pandas(t).write(p, format="ascii.ecsv"),
        lambda t, p: Table.from_pandas(t.drop(columns="field")).write(p, format="fits"),
    ],
)
def test_catalogues_as_they_are_saved_give_one_result(save, catalogue, files, tmp_path):
    save(files[1], tmp_path / "saved")
    tables = []
    for path in (catalogue, tmp_path / "saved"):
        folder = lyakit.batch(
            path, tmp_path / f"{path.stem}-out", **QUICK | {"method": "gm-f"}
        ).folder
        tables.append([(row["name"], row["status"], row["z_sys_p50"]) for row in rows_of(folder)])
    assert tables[0] == tables[1]
    assert {status for _, status, _ in tables[0]} == {"ok"}


def test_bad_rows_fail_alone_and_only_mended_ones_are_fitted_again(cli, catalogue, files):
    good = Path("spectra/1.txt").read_bytes()
    Path("spectra/1.txt").write_bytes(b"\x00\x01 not a spectrum")
    Path("spectra/2.txt").unlink()
    files[1].astype({"z": str}).replace("0.8", "high").to_csv(catalogue, index=False)
    status, output, _ = cli("batch list.csv -o out --method npe --workers 1")
    assert status == 1
    assert "2 of 5 ok, 3 failed" in output
    before = rows_of(Path("out"))
    assert [row["status"] == "ok" for row in before] == [True, False, False, True, False]
    assert "2.txt" in before[2]["status"]
    assert "'high' for its z" in before[4]["status"]

    Path("spectra/1.txt").write_bytes(good)
    assert (
        "3 of 5 ok, 2 failed (4 from an" in cli("batch list.csv -o out --method npe --workers 1")[1]
    )
    assert rows_of(Path("out"))[0] == before[0]


def test_a_rows_own_frame_and_known_redshift_are_used(tmp_path):
    spectrum = lyakit.mock(z=3, fwhm=2, snr=20, seed=1, v_exp=120, **GAS)
    np.savetxt(
        tmp_path / "a.txt", np.transpose([spectrum[n] for n in ("wavelength", "flux", "error")])
    )
    (tmp_path / "list.csv").write_text(
        "file,z,fwhm,frame,z_prior,z_prior_error\n"
        "a.txt,3,2,Air,,\na.txt,3,2,,,\na.txt,,2,vacuum,3.0001,0.00005\na.txt,,2,,3,-1\n"
    )
    result = lyakit.batch(tmp_path / "list.csv", tmp_path / "out", **QUICK)
    air, unknown, known, faulty = rows_of(result.folder)
    shift = (float(air["z_p50"]) - float(unknown["z_p50"])) / 4 * lyakit.SPEED_OF_LIGHT
    assert shift == pytest.approx(83, abs=15)
    assert "vacuum is assumed" in unknown["notes"]
    assert "1 spectra were taken to be in vacuum" in str(result)
    assert [float(known[f"z_sys_p{p}"]) for p in (16, 84)] == pytest.approx(
        [3.00005, 3.00015], abs=1e-6
    )
    assert "z_prior_error" in faulty["status"]


def test_a_batch_has_the_schema_and_the_priors_of_one_fit(tmp_path):
    spectrum = lyakit.mock(z=3, fwhm=2, snr=20, seed=1, v_exp=120, **GAS)
    known = [{}, {"z_prior": 3.008, "z_prior_error": 0.0002}, {"halpha_flux": 500}, {"z": 99}]
    rows = [{"file": spectrum, "z": 3, **cells} for cells in known]
    settings = {"priors": {"tau_a": 0.2}, "ebv": 0.1}
    done = lyakit.batch(rows, tmp_path, **QUICK | settings)
    table = pd.read_csv(tmp_path / "results.csv")
    own = [{}, {"priors": {"tau_a": 0.2, "z": lyakit.Gaussian(3.008, 0.0002)}}, known[2]]
    for row, changes in enumerate(own):
        changes = changes | ({} if "halpha_flux" in changes else {"ebv": None})
        alone = lyakit.fit(spectrum, 3, method="npe", seed=item_seed(1, row), **settings | changes)
        assert done.priors(row) == lyakit.read_priors(tmp_path, row) == alone.priors
        entries = alone.to_dict()["parameters"]
        for name in ("z_sys", "f_esc", "ew", "v_exp", "log_nh", "tau_a", "ew_in", "igm_core"):
            # A batch derives these two from fewer samples.
            noise = 0.15 * (name in ("f_esc", "ew")) * (entries[name]["p84"] - entries[name]["p16"])
            assert table[f"{name}_p50"][row] == pytest.approx(entries[name]["p50"], 1e-6, noise)
            assert table[f"{name}_constraint"][row] == entries[name]["constraint"]
            limit = table.get(f"{name}_limit", [np.nan] * 4)[row]
            assert limit == pytest.approx(entries[name].get("limit", np.nan), 1e-6, noise, True)
    names = [heading[:-4] for heading in table if heading.endswith("_p50")]
    assert names == sorted(entries, key=lambda name: entries[name]["nuisance"])
    assert names[:3] == ["z_sys", "f_esc", "flux"]
    assert names.index("ew") < names.index("v_exp") < names.index("z") < names.index("igm_core")
    assert "z_tension" in table["flags"][1]
    assert "You supplied z = 3.008" in table["notes"][1]
    for row, message in ((3, "no stored priors"), (4, "no row 4")):
        with pytest.raises(LyakitError, match=message):
            done.priors(row)


def test_the_table_and_the_figure_for_a_paper_show_what_was_measured(tmp_path):
    def quantity(name, rows, constraints=None, **attrs):
        columns = dict(zip(("p16", "p50", "p84", "limit"), np.transpose(rows), strict=True))
        columns |= {"constraint": constraints} if constraints else {}
        samples = ("spectrum", "sample"), [[0], [0]], attrs
        return {name: samples} | {f"{name}_{key}": ("spectrum", x) for key, x in columns.items()}

    z_sys = [[0.299, 0.3, 0.301, np.nan]] * 2
    results = xr.Dataset(
        {"name": ("spectrum", ["a", "b"]), "status": ("spectrum", ["ok", "ok"])}
        | {"flags": ("spectrum", ["", "z_tension"])}
        | quantity("z_sys", z_sys, ["measured", "prior"])
        | quantity("flux", [[1.1e-15, 1.3e-15, 1.5e-15, np.nan], [np.nan] * 4])
        | quantity("tau", [[0, 0.1, 0.2, 0.31], [0, 1, 2, np.nan]], ["upper_limit", "prior"])
        | quantity("z", np.add(z_sys, 0.01), nuisance=1)
    )
    write_latex(results, ["z_sys", "flux", "tau"], tmp_path / "table.tex")
    lines = (tmp_path / "table.tex").read_text("utf-8").splitlines()
    errors = "_{-0.0010}^{+0.0010}$"
    assert lines[3] == r"{}Name & $z_\mathrm{sys}$ & $F_{\mathrm{Ly}\alpha}$ & tau & Flags \\"
    assert lines[4] == r"{} &  & $10^{-15}$ &  &  \\"
    assert lines[6].split(" & ")[1:4] == [
        f"$0.3000{errors}",
        r"$1.30_{-0.20}^{+0.20}$",
        "$< 0.31$",
    ]
    assert lines[7].split(" & ")[1:4] == [
        rf"$0.3000{errors}$^\dagger$ [$0.3100{errors}]$^\ddagger$",
        "--",
        r"$1.0_{-1.0}^{+1.0}$$^\dagger$",
    ]
    marks = [
        (line.get_marker(), line.get_fillstyle(), line.get_ydata()[0])
        for first in ("flux", "z_sys")
        for axes in plot_sample(results, ["flux", "tau", "z_sys"], first).axes
        for line in axes.lines
    ]
    assert {("v", "full", 0.31), ("o", "none", 1), ("x", "full", 0.31)} < set(marks)


@pytest.mark.parametrize("method", ["gm", "ic", "npe"])
def test_an_answer_is_the_same_alone_stacked_and_in_a_batch(method, many, tmp_path):
    spectra = xr.load_dataset(many[0]).isel(galaxy=slice(0, None, 10))
    stacked = lyakit.estimate_redshift(spectra, 0.3, method=method, seed=1)
    stacked = np.median(stacked.values.reshape(60, -1), axis=1)
    listed = [spectra.isel(galaxy=row) for row in range(60)]
    alone = [
        lyakit.estimate_redshift(listed[row], 0.3, method=method, seed=item_seed(1, row)).median()
        for row in range(0, 60, 7)
    ]
    one_kms = 1.3 / lyakit.SPEED_OF_LIGHT
    for folder, catalogue in (("stacked", spectra), ("listed", listed)):
        with lyakit.batch(catalogue, tmp_path / folder, **QUICK | {"method": method}).open() as r:
            np.testing.assert_allclose(r["z_sys_p50"], stacked, rtol=0, atol=one_kms)
            np.testing.assert_allclose(r["z_sys_p50"][::7], alone, rtol=0, atol=one_kms)


def test_a_resolution_under_another_heading_is_pointed_out(catalogue, files, tmp_path):
    files[1].rename(columns={"resolution": "R"}).to_csv(catalogue, index=False)
    assert "If the column 'R' is" in str(lyakit.batch(catalogue, tmp_path / "out", **QUICK))


def test_other_options_and_other_runs_are_kept_out(catalogue, tmp_path):
    folder = lyakit.batch(catalogue, tmp_path / "out", **QUICK).folder
    before = rows_of(folder)
    for change in ({"seed": 2}, {"priors": {"tau_a": 0.1}}, {"frame": "air"}, {"method": "dnn"}):
        with pytest.raises(LyakitError, match="made with other options"):
            lyakit.batch(catalogue, folder, **QUICK | change)
    with locked(folder), pytest.raises(LyakitError, match="Another run"):
        lyakit.batch(catalogue, folder, overwrite=True, **QUICK)
    assert rows_of(folder) == before
    assert lyakit.batch(catalogue, folder, overwrite=True, **QUICK | {"seed": 2}).reused == 0
    with pytest.raises(LyakitError, match="overwrite the input"):
        lyakit.batch(folder / "results.csv", folder, **QUICK)


def test_two_workers_a_kill_and_a_full_disk_change_nothing(many, tmp_path):
    (spectra, alone), folder = many, tmp_path / "out"
    assert {row["status"] for row in rows_of(alone)} == {"ok"}
    killed_midway(command(spectra, folder, "--workers", "2"), folder, 100_000)
    assert not (folder / "results.csv").exists()

    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (10**6, 10**6))"
    on_a_full_disk = [sys.executable, "-B", "-c", f"{limit}; import lyakit.__main__"]
    arguments = command(spectra, folder, "--workers", "1")[3:]
    run = subprocess.run([*on_a_full_disk, *arguments], capture_output=True)
    assert run.returncode == 2
    assert b"the same command resumes" in run.stderr
    assert 100 < lyakit.batch(spectra, folder, **QUICK | {"workers": 2}).reused < 600
    assert_same_results(folder, alone)
    assert {path.name for path in folder.iterdir()} == {
        "journal.sqlite",
        "results.csv",
        "results.nc",
        "results.tex",
    }


class Fatal(lyakit.RedshiftEstimator):
    name = "fatal"

    def estimate(self, spectra):
        if 0.5 < spectra.attrs["z"] < 0.6:
            os._exit(1)
        return xr.DataArray(spectra.attrs["z"])

    @staticmethod
    @lyakit.hookimpl
    def lyakit_estimators():
        return [Fatal]


@pytest.mark.long
@pytest.mark.usefixtures("fresh_registry")
def test_a_spectrum_that_kills_its_worker_fails_alone(catalogue, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    lyakit.register(Fatal)
    result = lyakit.batch(catalogue, tmp_path / "out", **QUICK | {"method": "fatal", "workers": 2})
    assert [(name, status[:15]) for _, name, status in result.failures] == [
        ("Tol 1214", "The worker died")
    ]


def test_dask_changes_nothing_though_a_worker_is_killed(many, tmp_path):
    (spectra, alone), folder = many, tmp_path / "out"
    with dask_cluster(2) as (address, workers):
        with subprocess.Popen(command(spectra, folder, "--scheduler", address)) as run:
            journal = folder / "journal.sqlite"
            while run.poll() is None and not (journal.exists() and journal.stat().st_size > 1e5):
                time.sleep(0.02)
            assert run.poll() is None
            workers[0].kill()
        assert run.returncode == 0
        assert_same_results(folder, alone)

        study = {
            "methods": ["npe"],
            "mocks": {"count": 8},
            "grid": {"fwhm": 1, "pixel": 0.5, "snr": 9},
        }
        there, here = lyakit.benchmark(study, scheduler=address), lyakit.benchmark(study, workers=1)
        assert there["error"].equals(here["error"])
        there = lyakit.make_population({"box": 40}, scheduler=address)
        assert there.identical(lyakit.make_population({"box": 40}))

        arguments = command(spectra, last := tmp_path / "last", "--scheduler", address)
        with subprocess.Popen(arguments, stderr=subprocess.PIPE) as run:
            journal = last / "journal.sqlite"
            while run.poll() is None and not (journal.exists() and journal.stat().st_size > 1e5):
                time.sleep(0.02)
            workers[1].kill()
            said = run.stderr.readline()
            run.kill()
        assert b"has no workers" in said
