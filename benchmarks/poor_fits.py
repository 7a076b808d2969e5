"""What the flag `poor_fit` means for each number, and how the models compare with z known."""

import numpy as np

import lyakit
from benchmarks import lasd
from benchmarks.common import Report, in_parallel, read_rows
from benchmarks.misfit import KNOWN_TO

GEOMETRIES = "thin-shell", "turbulent-shell", "clumpy"
IN_LOG = "v_exp", "tau_a", "ew_in", "sigma_in"


def fits_of(row):
    """The shell with z free, and then each geometry with z known. All use Lyα alone."""
    spectrum, z = lasd.spectrum_of(row, "cos"), row["z_true"]
    known = {"z": lyakit.Gaussian(z, KNOWN_TO * (1 + z) / lyakit.SPEED_OF_LIGHT)}
    runs = [{}, *({"geometry": name, "priors": known} for name in GEOMETRIES)]
    return [lyakit.fit(spectrum, row["z"], other_lines=False, seed=1, **run) for run in runs]


def intervals(results, name):
    """The medians and the errors."""
    samples = [result.posterior[name].values for result in results]
    scaled = [np.log10(abs(x)) if name in IN_LOG else x for x in samples]
    low, middle, high = np.transpose([np.percentile(x, [16, 50, 84]) for x in scaled])
    return middle, (high - low) / 2


def report_gaps(report, label, first, second, name):
    (one, error), (other, _) = intervals(first, name), intervals(second, name)
    gap = abs(one - other)
    text = f"  {name}, {label} (error {np.median(error):.2f}, within it {np.mean(gap < error):.0%})"
    report(f"{text}: dex", np.median(gap))


def report_on(report, rows, free, shell, clumpy):
    z_true = np.array([row["z_true"] for row in rows])
    z, error = intervals(free, "z_sys")
    miss = lyakit.SPEED_OF_LIGHT * (z - z_true) / (1 + z_true)
    report(
        f"  z_sys ({np.mean(abs(z - z_true) < error):.0%} hold): rms km/s",
        np.hypot.reduce(miss) / len(z) ** 0.5,
    )
    published = {row["name"]: row["EW"] for row in read_rows("lasd/lasd_measurements.csv")}
    ratio = intervals(free, "ew")[0] / [published[row["name"]] for row in rows]
    report("  ew: median difference from the published one", np.median(abs(ratio - 1)))
    report(
        "  median signal-to-noise of the line", np.median([r.diagnostics["line_snr"] for r in free])
    )
    for name in ("log_nh", *IN_LOG):
        report_gaps(report, "z free against known", free, shell, name)
    for name in ("log_nh", "v_exp"):
        report_gaps(report, "shell against clumps, z known", shell, clumpy, name)


def main():
    rows = np.array(lasd.galaxies())
    fits = np.empty((len(rows), 1 + len(GEOMETRIES)), object)
    fits[:] = in_parallel(fits_of, list(rows), "Galaxies")
    free, shell, *_, clumpy = fits.T
    is_poor = np.array(["poor_fit" in result.flags for result in free])
    with Report() as report:
        for label, some in (("flagged poor_fit", is_poor), ("not flagged", ~is_poor)):
            report(f"Galaxies {label}, with z free", some.sum())
            report_on(report, rows[some], free[some], shell[some], clumpy[some])
        evidence = [[result.diagnostics["log_evidence"] for result in own] for own in fits.T[1:]]
        for name, own, gain in zip(
            GEOMETRIES, fits.T[1:], np.subtract(evidence, evidence[0]), strict=True
        ):
            report(
                f"{name}, z known: flagged poor_fit", np.mean(["poor_fit" in r.flags for r in own])
            )
            report("  flagged z_tension", np.mean(["z_tension" in r.flags for r in own]))
            report("  median ln evidence over the shell's", np.median(gain))
            report("  galaxies that prefer it by over 3", (gain > 3).sum())
            report("  that prefer the shell by over 3", (gain < -3).sum())


if __name__ == "__main__":
    main()
