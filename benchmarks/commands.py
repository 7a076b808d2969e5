"""What a user waits for: the CPU time of whole commands, each from a cold start."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import lyakit
from benchmarks.batches import write_mocks
from benchmarks.common import Report, draw_from_priors

GALAXIES, MANY, Z = 32, 2000, 3.5
ONE = "galaxy0.txt --z 0.3 --resolution 10000 --seed 1"
BATCH = "batch catalogue.csv --method npe --seed 1 --workers 1"
COMMANDS = {
    "help": ("--help", 0.5),
    "demo": ("demo", 2),
    "fit": (f"fit {ONE}", 2),
    "npe": (f"fit {ONE} --method npe", 2),
    "measure": (f"measure {ONE}", 2),
    "redshift": (f"redshift {ONE}", 2),
    "rank": (f"rank {ONE}", 8),
    "mock": ("mock v_exp=90 log_nh=19 tau_a=0 ew_in=60 sigma_in=200 -z 3 --fwhm 2 -o m.txt", 2),
    "stack": ("stack catalogue.csv -o stack --seed 1", 3),
    "stack-many": (f"stack many.nc -z {Z} -o stack-many --seed 1", 5),
    "batch": (f"{BATCH} -o batch", 3),
    "plots": (f"{BATCH} -o plots --plots", 10),
    "batch-many": (f"batch many.nc -o many --method npe -z {Z} --seed 1 --workers 1", 5),
    "population": ("population many --parameter log_nh", 0.6 * MANY),  # It fits each again.
}
"""By name, the arguments and the most CPU seconds that they may take."""


def write_inputs(folder):
    """Nearby galaxies as a catalogue of text files, and distant ones as one netCDF file."""
    rng, geometry = np.random.default_rng(1), lyakit.load_geometry("thin-shell")
    rows = ["file,z,resolution"]
    for seed in range(GALAXIES):
        gas = draw_from_priors(geometry, rng) | {"ew_in": rng.uniform(30, 150), "tau_a": 0.1}
        spectrum = lyakit.mock(z=0.3, resolution=10_000, snr=20, seed=seed, **gas)
        lyakit.write_spectrum(spectrum, folder / f"galaxy{seed}.txt")
        rows.append(f"galaxy{seed}.txt,0.3,10000")
    (folder / "catalogue.csv").write_text("\n".join(rows), "utf-8")
    write_mocks(folder / "many.nc", MANY, Z)


def cpu_seconds(arguments, folder):
    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, command = spent(), [sys.executable, "-m", "lyakit", *arguments.split()]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return spent() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(COMMANDS))
    names = {*parser.parse_args().names} or {*COMMANDS}
    if unknown := names - {*COMMANDS}:
        parser.error(f"there is no command {', '.join(unknown)}")
    names |= {"batch-many"} if "population" in names else set()
    # An installed package has its bytecode, so that is no cost of a command.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name, Report() as report:
        write_inputs(folder := Path(name))
        cpu_seconds("demo", folder)
        print(f"CPU seconds. catalogue.csv has {GALAXIES} galaxies, and many.nc has {MANY:,}.")
        for arguments, most in (COMMANDS[name] for name in COMMANDS if name in names):
            report(f"lyakit {arguments[:63]}", cpu_seconds(arguments, folder), at_most=most)


if __name__ == "__main__":
    main()
