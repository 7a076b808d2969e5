"""Whether `npe` and `mcmc` give one posterior on real galaxies, near and distant."""

import numpy as np

import lyakit
from benchmarks import lasd
from benchmarks.common import Report, in_parallel
from benchmarks.distant import real_emitters

NAMES = ("z", "v_exp", "log_nh", "tau_a", "ew_in", "sigma_in")


def compare(row):
    """Each of npe's medians less mcmc's, in mcmc's errors on that side; the largest such gap
    with --verify; and whether that needed no hand-over."""
    spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    try:
        network, verified = (
            lyakit.fit(spectrum, row["z"], method="npe", verify=verify, seed=1)
            for verify in (False, True)
        )
    except lyakit.NoLineError:
        return None
    handed_over = "handed_over_to" in verified.diagnostics
    # With the same seed, the two would share their draws.
    chains = lyakit.fit(spectrum, row["z"], seed=2)
    low, middle, high = np.percentile([chains.posterior[name] for name in NAMES], [16, 50, 84], 1)
    medians = [
        np.median([r.posterior[name] for name in NAMES], axis=1) for r in (network, verified)
    ]
    gaps = medians - middle
    gaps = abs(gaps) / np.where(gaps < 0, middle - low, high - middle)
    return *gaps[0], gaps[1].max(), not handed_over


def main():
    with Report() as report:
        for label, rows in (("nearby", lasd.galaxies()), ("distant", real_emitters())):
            found = np.array(list(filter(None, in_parallel(compare, rows, label))))
            agrees = found[:, :-2] < 1
            for name, share in zip(NAMES, agrees.mean(axis=0), strict=True):
                report(f"Of {len(found)} {label} galaxies, medians within 1σ: {name}", share, 0.85)
            report("  all six at once", agrees.all(axis=1).mean())
            report("  --verify needs no hand-over", found[:, -1].mean(), 0.8)
            report(
                "  then all six medians are within 0.5σ", np.mean(found[found[:, -1] > 0, -2] < 0.5)
            )


if __name__ == "__main__":
    main()
