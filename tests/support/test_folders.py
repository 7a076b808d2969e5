"""Every command that writes a folder follows one rule, and no slip ends in a traceback."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import lyakit
from lyakit import LyakitError
from lyakit._support import cluster, folders, storage

GAS = {"v_exp": 150, "log_nh": 19.2, "tau_a": 0.1, "ew_in": 60, "sigma_in": 150}
BENCHMARK = {
    "methods": ["gm"],
    "mocks": {"count": 40},
    "grid": {"fwhm": 1, "pixel": 0.5, "snr": [20, 40]},
}
COMMANDS = {
    "batch": "batch list.csv -o out --method gm --workers 1",
    "stack": "stack list.csv -o out",
    "compare": "compare compare.toml -o out --workers 1",
}


def write(name, seed):
    lyakit.write_spectrum(lyakit.mock(z=0.3, fwhm=0.5, snr=20, seed=seed, **GAS), name)


@pytest.fixture(autouse=True)
def catalogue(cli):
    write("a.nc", 1)
    write("b.nc", 2)
    Path("list.csv").write_text("file,z\na.nc,0.3\nb.nc,0.3\n")
    Path("compare.toml").write_text('methods = ["gm"]\ncatalogue = "list.csv"')


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "listed"),
    [
        (COMMANDS["stack"], "out/stack_1.nc"),
        (COMMANDS["stack"], "out/stack.nc"),
        (COMMANDS["batch"], "out/results.csv"),
        (COMMANDS["batch"] + " --method npe --plots", "out/plots/0001_a.png"),
        (COMMANDS["compare"], "out/answers.csv"),
        ("train lesson.toml -o c.nc", "c.nc"),
        ("fit c.nc --z 0.3 -o c.nc", "c.nc"),
    ],
)
def test_no_option_replaces_a_spectrum_that_is_read(cli, command, listed):
    Path(listed).parent.mkdir(parents=True, exist_ok=True)
    Path("b.nc").rename(listed)
    Path("list.csv").write_text(f"file,z\na.nc,0.3\n{listed},0.3\n")
    Path("lesson.toml").write_text('estimator = "nn-uniform"\ncatalogue = "list.csv"')
    before = contents()
    status, _, error = cli(f"{command} --overwrite")
    assert (status, contents()) == (2, before)
    assert "overwrite the input" in error


@pytest.mark.parametrize("name", COMMANDS)
def test_one_run_has_a_folder_at_a_time(cli, name):
    with folders.locked(storage.make_folder("out")):
        assert "Another run is using out" in cli(f"{COMMANDS[name]} --overwrite")[2]
    assert cli(COMMANDS[name])[0] == 0


@pytest.mark.parametrize("name", ["stack", "compare"])
def test_results_are_kept_when_a_listed_spectrum_changes(cli, name):
    assert [cli(COMMANDS[name])[0] for _ in range(2)] == [0, 0]
    write("b.nc", 3)
    before = contents()
    assert "its spectra have changed" in cli(COMMANDS[name])[2]
    assert contents() == before
    assert cli(f"{COMMANDS[name]} --overwrite")[0] == 0


def test_a_stack_that_is_made_again_has_the_same_bootstrap(cli):
    first, second = (cli(COMMANDS["stack"]) and xr.load_dataset("out/stack.nc") for _ in range(2))
    assert first["bootstrap"].equals(second["bootstrap"])


def test_one_study_does_not_replace_another():
    lyakit.benchmark(BENCHMARK, "out", workers=1)
    before = contents()
    with pytest.raises(LyakitError, match="seed was 1"):
        lyakit.benchmark(BENCHMARK | {"seed": 2}, "out", workers=1)
    with pytest.raises(LyakitError, match=r"report\.html exists"):
        lyakit.compare("compare.toml", "out", workers=1)
    assert contents() == before


def test_a_benchmark_resumes(monkeypatch):
    calls, run = [], cluster._Task.__call__

    def counted(task, item):
        calls.append(item)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return run(task, item)

    monkeypatch.setattr(cluster._Task, "__call__", counted)
    stop = None
    whole, count = lyakit.benchmark(BENCHMARK, workers=1), len(calls)
    stop = count + 6
    with pytest.raises(KeyboardInterrupt):
        lyakit.benchmark(BENCHMARK, "out", workers=1)
    with pytest.raises(LyakitError, match="seed was 1"):
        lyakit.benchmark(BENCHMARK | {"seed": 2}, "out", workers=1)
    resumed = lyakit.benchmark(BENCHMARK, "out", workers=1)
    assert len(calls) == 2 * count + 1
    assert resumed["error"].equals(whole["error"])
    assert not list(Path("out").glob("*.sqlite"))


@pytest.mark.parametrize("path", ["~nouser/x.txt", "x" * 300 + ".txt"], ids=["home", "long"])
@pytest.mark.parametrize(
    "command",
    [
        "fit {} --z 0.3",
        "fit a.nc --z 0.3 -o {}",
        "fit a.nc --z 0.3 --lsf {}",
        "fit a.nc --z 3 --igm {}",
        "fit a.nc --z 0.3 --emulator {}",
        "fit a.nc --z 0.3 --method npe --network {}",
        "measure a.nc --plot {}.png",
        "batch {} -o out",
        "stack {} -o out",
        "population {} -p ew",
        "compare {} -o out",
        "train {}",
    ],
)
def test_a_path_that_cannot_exist_is_refused(cli, command, path):
    status, _, error = cli(command.format(path))
    assert (status, error.startswith("Error: ")) == (2, True)


def test_such_a_path_in_a_catalogue_fails_its_own_row():
    done = lyakit.batch(["a.nc", "~nouser/x.txt", "x" * 300], "out", z=0.3, method="gm", workers=1)
    assert [row for row, *_ in done.failures] == [1, 2]
    assert not any("Unexpected" in status for *_, status in done.failures)


@pytest.mark.skipif(os.name != "posix", reason="It needs a limit on the size of a file.")
@pytest.mark.parametrize("output", ["--plot fit.pdf", "-o fit.nc"])
def test_a_write_that_fails_gives_the_systems_reason(output):
    limit = "import resource as r, matplotlib.figure; r.setrlimit(r.RLIMIT_FSIZE, (5000, 5000))"
    command = f"fit a.nc --z 0.3 --method npe {output}".split()
    # Under that limit, Python would cache truncated bytecode for every later test.
    run = subprocess.run(
        [sys.executable, "-B", "-c", f"{limit}; import lyakit.__main__", *command],
        capture_output=True,
    )
    assert (run.returncode, run.stderr.count(b"\n")) == (2, 1)
    assert os.strerror(errno.EFBIG).encode() in run.stderr
    assert not [*Path().glob("fit.*"), *Path().glob(".*")]


def test_a_full_disk_is_named():
    with pytest.raises(LyakitError, match="the disk is full"), storage.replacing("x.nc"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("stack list.csv -o out --bins 2", "--by"),
        ("population . -p ew --bins 2", "--by"),
        ("batch list.csv -o out --plot-format pdf", "--plots"),
        ("batch list.csv -o out --ebv 0.1 --no-other-lines", "--halpha-flux"),
        ("measure a.nc --z 0.3 --ebv 0.1", "--halpha-flux"),
        ("fit a.nc --z 0.3 --geometry damped --halpha-flux 1", "no escape fraction"),
        ("fit a.nc --json --latex", "not both"),
        ("batch list.csv -o out --samples 10001", "1 to 10000"),
        ("fit --z 0.3" + " a.nc" * 31, "at most 30 spectra"),
    ],
)
def test_an_option_with_no_effect_or_past_a_limit_is_refused(cli, command, message):
    status, _, error = cli(command)
    assert (status, message in error) == (2, True)


def test_a_batch_that_would_store_too_much_is_refused_before_any_work():
    flux = ("spectrum", "wavelength"), np.broadcast_to(np.ones(20), (30_000, 20))
    spectra = xr.Dataset({"flux": flux}, {"wavelength": np.arange(4000.0, 4020)})
    with pytest.raises(LyakitError, match="6,666 for each"):
        lyakit.batch(spectra, "out", z=2.3, samples=10_000)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda s: lyakit.batch([s, s], "out", z=[3, 3]),
        lambda s: lyakit.batch([s], None, z=3),
        lambda s: lyakit.batch([s], "out", z=3, workers="two"),
        lambda s: lyakit.fit(s, s),
        lambda s: lyakit.fit(s, 0.3, config="mcmc"),
        lambda s: lyakit.fit(s, 0.3, priors=[19, 20]),
        lambda s: lyakit.fit(s, 0.3, mask=5),
        lambda s: lyakit.fit_population(s, "ew"),
        lambda s: lyakit.fit_population("out", ["ew", "flux"]),
        lambda s: lyakit.load_result(s),
        lambda s: lyakit.write_spectrum("a.nc", s),
        lambda s: lyakit.mock(z=3, fwhm=1, snr=[5, 10], **GAS),
        lambda s: lyakit.plot_stacks(s),
        lambda _: lyakit.Gaussian("3.1", None),
    ],
)
def test_a_wrong_type_gets_a_message(spectrum, call):
    with pytest.raises(LyakitError):
        call(spectrum)


def test_a_population_takes_an_open_batch():
    with lyakit.batch("list.csv", "out", method="measure", workers=1).open() as results:
        found = lyakit.fit_population(results, "ew")
    assert found.posterior.equals(lyakit.fit_population("out", "ew").posterior)
