"""`lyakit batch` at size: its time, its memory, and that the way it is run changes nothing."""

import argparse
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import xarray as xr

import lyakit
from benchmarks.common import Report, reference, timed
from benchmarks.processes import dask_cluster, killed_midway, measured
from lyakit.catalogues import batch_files, runner

GAS = {
    "v_exp": (30, 500),
    "log_nh": (18, 21),
    "tau_a": (0, 0.5),
    "ew_in": (30, 200),
    "sigma_in": (80, 350),
}


def command(catalogue, folder, *options):
    arguments = ["batch", catalogue, "-o", folder, "--seed", 1, *options]
    return [sys.executable, "-m", "lyakit", *map(str, arguments)]


def write_mocks(path, count, z):
    """At about the resolving power of MUSE."""
    rng = np.random.default_rng(1)
    gas = {
        name: xr.DataArray(rng.uniform(*span, count), dims="galaxy") for name, span in GAS.items()
    }
    lyakit.write_spectrum(
        lyakit.mock(z=z, fwhm=0.62 * (1 + z), pixel=0.28 * (1 + z), snr=15, seed=1, **gas), path
    )


def real_galaxies(report, folder):
    galaxies = reference("lasd/catalogue.csv")
    one, two = (measured(command(galaxies, folder / f"{n}", "--workers", n)) for n in (1, 2))
    report("The 65 galaxies by mcmc: seconds on two cores", two.seconds, at_most=180)
    report("  one core's time over that", one.seconds / two.seconds, at_least=1.7)
    with dask_cluster(2) as (address, _):
        killed_midway(command(galaxies, folder / "resumed"), folder / "resumed", 500_000)
        measured(command(galaxies, folder / "resumed", "--scheduler", address))
    tables = {(folder / run / "results.csv").read_bytes() for run in ("1", "2", "resumed")}
    report("  distinct tables: 1 worker, 2, and killed then ended on Dask", len(tables), None, 1)


def many_mocks(report, folder, count, z):
    runs = []
    for size in (count // 10, count):
        write_mocks(path := folder / f"{size}.nc", size, z)
        line = command(path, output := folder / f"many{size}", "--method", "npe", "--workers", 2)
        runs.append(measured(line, allowed=(0, 1)))
    small, large = runs
    report(f"{count:,} spectra by npe: seconds on two cores", large.seconds, None, 3e-4 * count)
    report("  the largest process, MB", large.megabytes, at_most=1000)
    report("  time over that of a tenth as many", large.seconds / small.seconds, at_most=12)
    report("  memory over that of a tenth as many", large.megabytes / small.megabytes, None, 1.5)
    status = pd.read_csv(output / "results.csv", usecols=["status"])["status"]
    for reason, failed in status[status != "ok"].str[:60].value_counts().items():
        report(f"  failed: {reason}", failed)


def timed_batch(path, folder, method):
    """CPU seconds in one process: in all, in the pipeline, and to write the results."""
    spent = {}

    def clocked(module, name):
        function = getattr(module, name)

        def run(*arguments):
            outcome, seconds = timed(function, *arguments)
            spent[name] = spent.get(name, 0) + seconds
            return outcome

        return mock.patch.object(module, name, run)

    with clocked(runner, "analyse"), clocked(batch_files, "write_results"):
        _, total = timed(lyakit.batch, path, folder, method=method, workers=1, progress=False)
    return total, spent["analyse"], spent["write_results"]


def cpu_time(report, folder, count, z):
    write_mocks(few := folder / "few.nc", 32, z)
    write_mocks(path := folder / "timed.nc", count, z)
    for method in ("npe", "gm"):  # What is loaded once is no cost of a spectrum.
        timed_batch(few, folder / f"few-{method}", method)
    total, pipeline, _ = timed_batch(path, folder / "npe", "npe")
    report(f"{count:,} spectra by npe: CPU ms for each", 1e3 * total / count, at_most=0.5)
    rest = 1e3 * (total - pipeline) / count
    report("  of which reading, the journal and writing", rest, at_most=0.15)
    total, _, writing = timed_batch(path, folder / "gm", "gm")
    _, stacked = timed(lyakit.estimate_redshift, xr.load_dataset(path), z, method="gm")
    report("The same by gm: CPU ms for each", 1e3 * total / count)
    report("  over the stacked call plus writing", total / (stacked + writing), at_most=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--z", type=float, default=3.5, help="from 2 up, fits include the IGM")
    parser.add_argument("--only-mocks", action="store_true")
    parser.add_argument("--only-cpu", action="store_true", help="for a machine that is busy")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Report() as report:
        cpu_time(report, Path(name), min(arguments.count, 10_000), arguments.z)
        if arguments.only_cpu:
            return
        if not arguments.only_mocks:
            real_galaxies(report, Path(name))
        many_mocks(report, Path(name), arguments.count, arguments.z)


if __name__ == "__main__":
    main()
