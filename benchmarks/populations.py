"""`lyakit.fit_population`: its coverage over repeated samples of 100, real samples, and its speed.

The mocks' other parameters do not follow the priors, and lyakit makes none of those of equivalent
widths.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import lyakit
from benchmarks import lasd
from benchmarks.common import Report, in_parallel, read_rows, reference, timed

SIZE = 100
QUIET = {"workers": 1, "progress": False}


def score(report, label, found):
    """`found` has, for each sample, the seconds and the posteriors with their truths by name."""
    report(f"{label}: median CPU seconds", np.median([seconds for seconds, _ in found]))
    for name in found[0][1]:
        pairs = [one[name] for _, one in found]
        rank = np.array([np.mean(samples < truth) for samples, truth in pairs])
        bias = np.mean([np.median(samples) - truth for samples, truth in pairs])
        error = np.mean([np.std(samples) for samples, _ in pairs])
        about = f"  {name} (off by {bias:+.3g}, error {error:.3g}), in {len(pairs)} samples"
        report(f"{about}: 68%", np.mean(abs(rank - 0.5) < 0.34), 0.55, 0.85)
        report("    95%", np.mean(abs(rank - 0.5) < 0.475), at_least=0.85)


def beside(population, truths):
    return {name: (population.posterior[name].values, truth) for name, truth in truths.items()}


def shells(is_known, seed):
    """log N = 19.2 ± 0.35 about a trend with a column x. The rest of the gas varies little, and in
    every third sample not at all."""
    rng = np.random.default_rng([seed, is_known])
    x, varies = rng.normal(size=SIZE), seed % 3 > 0
    gas = {
        "log_nh": rng.normal(19.2 + 0.15 * x, 0.35),
        "v_exp": 10 ** rng.normal(2.28, 0.15 * varies, SIZE),
        "tau_a": 10 ** rng.normal(-0.7, 0.3 * varies, SIZE),
        "ew_in": 10 ** rng.normal(1.9, 0.2 * varies, SIZE),
        "sigma_in": 10 ** rng.normal(2.2, 0.1 * varies, SIZE),
    }
    gas = {name: xr.DataArray(values, dims="galaxy") for name, values in gas.items()}
    spectra = lyakit.mock(z=0.3, fwhm=0.5, pixel=0.25, snr=15, seed=seed, **gas)
    priors = {"z": lyakit.Gaussian(0.3, 2e-5)} if is_known else {}
    with tempfile.TemporaryDirectory() as folder:
        settings = {"method": "npe", "priors": priors, "seed": seed}
        lyakit.batch(spectra.assign(x=("galaxy", x)), folder, **settings, **QUIET)
        asked = {"against": "x", "at": 0, "above": 19.5}
        found, seconds = timed(lyakit.fit_population, folder, "log_nh", **asked, **QUIET)
    fraction = stats.norm.sf(19.5, 19.2, 0.35)
    return seconds, beside(
        found, {"mean": 19.2, "spread": 0.35, "slope": 0.15, "fraction": fraction}
    )


def widths(kind, rng, count, x=0.0):
    """Equivalent widths, and the truths at x = 0. Their scale grows by a factor e^0.3x."""
    emitters, share = {
        "exponential": (stats.expon(scale=55), 0.75),
        "lognormal": (stats.lognorm(0.8, scale=30), 1.0),
    }[kind]
    emits, depth = rng.random(count) < share, 5
    ew = np.where(emits, emitters.rvs(count, rng) * np.exp(0.3 * x), -rng.exponential(depth, count))
    mean = share * emitters.mean() - (1 - share) * depth
    square = share * emitters.moment(2) + (1 - share) * 2 * depth**2
    truths = {
        "mean": mean,
        "spread": np.sqrt(square - mean**2),
        "fraction": share * emitters.sf(25),
    }
    return ew, truths | {"slope": 0.3 * share * emitters.mean()}


def table(kind, seed, count=SIZE):
    """A paper's table, in which what falls under 3σ is a limit."""
    rng = np.random.default_rng(seed)
    x, error = rng.normal(size=count), 10 ** rng.uniform(0.3, 1.1, count)
    if kind == "gaussian":
        true, name = rng.normal(30 + 8 * x, 15), "y"
        truths = {"mean": 30, "spread": 15, "fraction": stats.norm.sf(25, 30, 15), "slope": 8}
    else:
        (true, truths), name = widths(kind, rng, count, x), "ew"
    seen = rng.normal(true, error)
    is_limit = seen < 3 * error
    columns = {name: seen, f"{name}_error": error, f"{name}_limit": 3 * error}
    columns = {
        key: np.where(is_limit == key.endswith("limit"), values, np.nan)
        for key, values in columns.items()
    }
    given = pd.DataFrame(columns | {"x": rng.normal(x, 0.3), "x_error": 0.3})
    found, seconds = timed(lyakit.fit_population, given, name, against="x", at=0, above=25)
    return seconds, beside(found, truths)


def faint(kind, seed):
    """Gaussian lines behind a mean forest, on continua of which most are not detected."""
    rng, wavelength = np.random.default_rng(seed), 4 * lyakit.LYA + np.arange(-200, 200, 1.25)
    ew, truths = widths(kind, rng, SIZE)
    line = 4 * ew[:, None] * stats.norm.pdf(wavelength, 4 * lyakit.LYA + 3.2, 2.3)
    shape = np.where(wavelength < 4 * lyakit.LYA, 0.65, 1) + line
    flux = rng.normal(10 ** rng.normal(-0.8, 0.3, (SIZE, 1)) * shape, 1)
    dims = "galaxy", "wavelength"
    spectra = xr.Dataset(
        {"flux": (dims, flux), "error": (dims, 1 + 0 * flux)}, {"wavelength": wavelength}
    )
    with tempfile.TemporaryDirectory() as folder:
        lyakit.batch(spectra, folder, method="measure", z=3, fwhm=2.5, seed=1, **QUIET)
        found, seconds = timed(lyakit.fit_population, folder, "ew", above=25)
    return seconds, beside(found, {name: truths[name] for name in ("mean", "spread", "fraction")})


def quoted(report, label, population, name, low=None, high=None):
    samples = population.posterior[name]
    report(f"{label} (± {float(samples.std()):.3g})", float(samples.median()), low, high)
    return float(samples.median())


def real_widths(report, folder):
    asked = {"against": "m_uv", "at": -19.5, "above": 25}
    found = lyakit.fit_population(reference("tables") / "binospec_ew.csv", "ew", **asked)
    quoted(
        report,
        "Binospec: above 25 Å at M_UV = -19.5, for 0.45 ± 0.05",
        found,
        "fraction",
        0.33,
        0.57,
    )
    lyakit.batch(
        reference("vandels") / "catalogue.csv", folder / "vandels", method="measure", seed=1
    )
    found = lyakit.fit_population(folder / "vandels", "ew", above=25)
    count = float((found.galaxies["p50"] > 25).mean())
    quoted(
        report,
        f"VANDELS: above 25 Å, for a count of {count:.3f}",
        found,
        "fraction",
        count - 0.03,
        count + 0.03,
    )


def real_gas(report, folder):
    means = []
    for label, known in (("free", {}), ("known", {"z_prior_error": 1e-4})):
        rows = [
            {"file": row["file"], "z": row["z"], "resolution": lasd.INSTRUMENTS["cos"][0], **known}
            | ({"z_prior": row["z_true"]} if known else {})
            for row in read_rows("lasd/catalogue.csv")
        ]
        lyakit.batch(rows, folder / label, other_lines=False, seed=1)
        found = lyakit.fit_population(folder / label, "log_nh")
        means.append(quoted(report, f"The 65 with z {label}: mean log N", found, "mean"))
        quoted(report, "  its spread", found, "spread")
    report("  free less known", means[0] - means[1], -0.1, 0.1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gas", type=int, default=20, help="samples of shells, for each case")
    parser.add_argument("--widths", type=int, default=100, help="samples of equivalent widths")
    parser.add_argument("--no-real", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Report() as report:
        studies = {
            f"Tables, {x}": partial(table, x) for x in ("gaussian", "exponential", "lognormal")
        }
        studies |= {f"Faint spectra, {x}": partial(faint, x) for x in ("exponential", "lognormal")}
        for label, study in studies.items() if given.widths else ():
            score(report, label, in_parallel(study, range(given.widths), label))
        if given.widths:
            report("A table of 1000 rows: CPU seconds", table("lognormal", 1, 1000)[0], at_most=5)
        for is_known in (True, False) if given.gas else ():
            label = f"Shells with z {'known' if is_known else 'free'}"
            score(report, label, in_parallel(partial(shells, is_known), range(given.gas), label))
        if not given.no_real:
            real_widths(report, Path(folder))
            real_gas(report, Path(folder))


if __name__ == "__main__":
    main()
