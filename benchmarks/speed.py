"""Each method's cost on one core, beside zELDA's network; and how soon the command starts."""

import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import xarray as xr

import lyakit
from benchmarks import lasd
from benchmarks.common import Report, timed, zelda_seconds
from benchmarks.distant import real_emitters
from benchmarks.processes import measured
from lyakit._support.parallel import single_threaded
from lyakit.finding.finder import find_line
from lyakit.inference.loading import load_method

COPIES = 16
"""Of each galaxy, that a batch takes together."""
ROUNDS = 5
"""The peer takes turns with ours, so that a busy moment slows both."""
ONE_FIT = (
    "import lyakit\n"
    "gas = dict(v_exp=100, log_nh=19, tau_a=0.1, ew_in=50, sigma_in=100)\n"
    "spectrum = lyakit.mock(z=3, fwhm=2, snr=20, **gas)\n"
    "for method in ('dnn', 'mc-dnn', 'npe'): lyakit.fit(spectrum, 3, method=method)"
)


def fit_seconds(method, rows, spectra):
    """Of each whole `lyakit.fit`."""
    pairs = zip(rows, spectra, strict=True)
    return [timed(lyakit.fit, s, row["z"], method=method, seed=1)[1] for row, s in pairs]


def sampling_seconds(method, rows, spectra):
    """From a line's pixels to its samples, as zELDA is timed, for each of a batch."""
    fitting, seconds = load_method(lyakit.FitConfig(method=method)), []
    for row, spectrum in zip(rows, spectra, strict=True):
        lines = find_line(spectrum, row["z"])[np.zeros(COPIES, int)]
        (problem,) = fitting.problems.of([lines[0]], [None])
        batch = lines, [problem.model] * COPIES, [problem.priors] * COPIES, range(COPIES)
        with single_threaded():
            seconds.append(timed(fitting.part.fit_many, *batch)[1] / COPIES)
    return seconds


def estimator_rates(report):
    gas = {"log_nh": 19.5, "tau_a": 0.1, "ew_in": 80, "sigma_in": 150}
    v_exp = xr.DataArray(np.linspace(30, 400, 40_000), dims="galaxy")
    spectra = lyakit.mock(z=3, fwhm=4, pixel=2, snr=15, seed=1, v_exp=v_exp, **gas)
    for method in ("gm", "ic", "gm-f"):
        lyakit.estimate_redshift(spectra.isel(galaxy=slice(9)), 3, method=method)
        seconds = timed(lyakit.estimate_redshift, spectra, 3, method=method)[1]
        report(
            f"{method}: spectra a CPU second, line finding included", v_exp.size / seconds, 20_000
        )


def help_seconds():
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "lyakit", "--help"], check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    with Report() as report:
        report("lyakit --help: seconds", np.median([help_seconds() for _ in range(9)]), None, 0.3)
        memory = measured([sys.executable, "-c", ONE_FIT]).megabytes
        report("A process that fits with all three networks: MB", memory, at_most=300)
        estimator_rates(report)

        distant = [
            (lyakit.read_spectrum(r["file"], resolution=r["resolution"]), r["z"])
            for r in real_emitters()
        ]
        behind_igm = []
        whole = {method: [] for method in ("mcmc", "mc-dnn", "npe", "dnn")}
        sampling, peer = {"mc-dnn": [], "npe": []}, []
        for turn in range(ROUNDS):
            rows = lasd.galaxies()[turn::ROUNDS]
            spectra = [lasd.spectrum_of(row, "cos") for row in rows]
            for method, seconds in whole.items():
                seconds += fit_seconds(method, rows, spectra)
            for method, seconds in sampling.items():
                seconds += sampling_seconds(method, rows, spectra)
            for spectrum, z in distant[turn::ROUNDS]:
                with suppress(lyakit.NoLineError):
                    behind_igm.append(timed(lyakit.fit, spectrum, z, seed=1)[1])
            peer += zelda_seconds(rows) or []
        for method, seconds in whole.items():
            report(f"{method}: median CPU ms of a whole fit of a galaxy", 1e3 * np.median(seconds))
        for method, seconds in sampling.items():
            report(f"{method}: of its samples alone, in a batch", 1e3 * np.median(seconds))
        report(
            f"mcmc, {len(behind_igm)} galaxies with the IGM: median CPU ms",
            1e3 * np.median(behind_igm),
        )
        for label, seconds in (("nearby", whole["mcmc"]), ("with the IGM", behind_igm)):
            report(
                f"  the slowest fit over the median, {label}",
                max(seconds) / np.median(seconds),
                None,
                5,
            )
        if peer:
            theirs = np.median(peer)
            report("zELDA's 1000 perturbations: median CPU ms", 1e3 * theirs)
            report("  a whole mcmc fit over that", np.median(whole["mcmc"]) / theirs, at_most=0.5)
            report("  the same with the IGM", np.median(behind_igm) / theirs, at_most=1.2)
            report("  that over a whole mc-dnn fit", theirs / np.median(whole["mc-dnn"]))
            report("  that over mc-dnn's samples", theirs / np.median(sampling["mc-dnn"]), 8)
            report("  that over npe's samples", theirs / np.median(sampling["npe"]), 200)


if __name__ == "__main__":
    main()
