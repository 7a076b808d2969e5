"""The size and length of misfit, chosen on the 65 galaxies by whether their gas comes out the same
with the redshift free and with it known."""

import argparse
from itertools import product
from unittest.mock import patch

import numpy as np

import lyakit
from benchmarks import lasd
from benchmarks.common import Report, in_parallel
from lyakit.inference import covariance

KNOWN_TO = 20.0
"""km/s."""
NAMES = ("log_nh", "v_exp")
FOLDS = 5


def fit_twice(job):
    """Of the free fit: ln of its density at the known fit's medians and at the true redshift;
    whether its intervals hold those medians; its error in log N; and its miss in rest Å."""
    row, method, share, length = job
    spectrum, z = lasd.spectrum_of(row, "cos"), row["z_true"]
    known_z = {"z": lyakit.Gaussian(z, KNOWN_TO * (1 + z) / lyakit.SPEED_OF_LIGHT)}
    with patch.object(covariance, "MISFIT_LENGTH", length):
        alone = {"method": method, "misfit": share, "other_lines": False, "seed": 1}
        free, known = (
            lyakit.fit(spectrum, row["z"], priors=priors, **alone) for priors in ({}, known_z)
        )
    miss = lyakit.LYA * (free.posterior["z"].values - z) / (1 + z)
    samples = np.array([*(_scaled(free, name) for name in NAMES), miss])
    targets = [*(np.median(_scaled(known, name)) for name in NAMES), 0]
    low, middle, high = np.percentile(samples, [16, 50, 84], axis=1)
    width = np.where(targets < middle, middle - low, high - middle)
    # A Student's t with the posterior's own percentiles, so that one odd galaxy does not decide.
    score = -3 * np.log1p(((targets - middle) / width) ** 2 / 5) - np.log(high - low)
    holds = (low <= targets) & (targets <= high)
    inflow = float(free.posterior["v_exp"].median()) < 0
    flags = "z_tension" in known.flags, "poor_fit" in free.flags
    return (
        score.sum(),
        *holds,
        (high - low)[0] / 2,
        middle[2],
        inflow,
        *flags,
        *(middle - targets)[:2],
    )


def _scaled(result, name):
    samples = result.posterior[name].values
    return np.log10(abs(samples)) if name == "v_exp" else samples


def summarise(report, found):
    _, log_nh, v_exp, z, error, miss, inflow, tension, poor, by_nh, by_v = found.T
    for name, holds in (("log N", log_nh), ("v", v_exp)):
        report(
            f"  the free 68% interval holds the median with z known: {name}",
            holds.mean(),
            0.62,
            0.85,
        )
    report("  mean of log N, less that with z known", by_nh.mean(), -0.1, 0.1)
    report("  the same of log v", by_v.mean())
    report("  median error of log N", np.median(error), at_most=0.28)
    report(
        f"  uncalibrated z, {miss.mean():+.2f} Å off and holding {z.mean():.0%}: scatter",
        miss.std(),
    )
    report("  fitted as inflows", inflow.sum(), at_most=0)
    report("  flagged z_tension with z known", tension.sum())
    report("  flagged poor_fit", poor.sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="mcmc")
    parser.add_argument("--shares", type=float, nargs="+", default=[covariance.MISFIT])
    parser.add_argument("--lengths", type=float, nargs="+", default=[covariance.MISFIT_LENGTH])
    arguments, rows, found = parser.parse_args(), lasd.galaxies(), []
    with Report() as report:
        for share, length in product(arguments.shares, arguments.lengths):
            label = f"Misfit {share:g} over {length:g} km/s"
            jobs = [(row, arguments.method, share, length) for row in rows]
            found.append(np.array(in_parallel(fit_twice, jobs, label), float))
            report(f"{label}: mean ln score", found[-1][:, 0].mean())
            summarise(report, found[-1])
        if len(found) > 1:
            every, fold = np.array(found), np.arange(len(rows)) % FOLDS
            chosen = [every[:, fold != k, 0].mean(axis=1).argmax() for k in range(FOLDS)]
            print(f"Each fifth of the galaxies, with the setting that the others choose {chosen}:")
            summarise(report, every[np.take(chosen, fold), np.arange(len(rows))])


if __name__ == "__main__":
    main()
