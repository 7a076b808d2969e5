"""Which model suits real galaxies: how closely each can follow the 65, and what a fit costs."""

import argparse
from functools import partial

import numpy as np

import lyakit
from benchmarks import lasd
from benchmarks.common import Report, in_parallel, timed
from benchmarks.distant import real_emitters

MODELS = {
    "thin-shell": None,
    "turbulent-shell": None,
    "clumpy": 1.45,
    "clumpy+broad": None,
    "thin-shell+thin-shell+broad": None,
    "clumpy+thin-shell+broad": 1.2,
}
"""Each with the most excess misfit that is aimed for."""
SPAN = -1100, 1350
"""km/s from systemic."""


def excess_misfit(geometry, row):
    """The mean square of the best fit's residuals over half that of their neighbours' differences.

    It is 1 for white residuals, whatever the size of the errors.
    """
    settings = {"misfit": 0, "priors": {"z": row["z_true"]}, "effective_samples": 100}
    spectrum = lasd.spectrum_of(row, "cos")
    fit = lyakit.fit(spectrum, geometry=geometry, seed=1, max_steps=60, **settings).spectrum
    speed = lyakit.SPEED_OF_LIGHT * (fit["wavelength"] / (lyakit.LYA * (1 + row["z_true"])) - 1)
    residuals = ((fit["flux"] - fit["model"]) / fit["error"]).values
    residuals = residuals[(speed > SPAN[0]) & (speed < SPAN[1])]
    return np.mean(residuals**2) / np.mean(np.diff(residuals) ** 2 / 2)


def default_fit(geometry, row):
    """CPU seconds, whether it converged, whether it is a poor fit, and its evidence."""
    spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    try:
        result, seconds = timed(lyakit.fit, spectrum, row["z"], geometry=geometry, seed=1)
    except lyakit.NoLineError:
        return None
    converged, is_poor = "unconverged" not in result.flags, "poor_fit" in result.flags
    return seconds, converged, is_poor, result.diagnostics["log_evidence"]


def default_fits(report, geometry, rows, most_seconds):
    found = in_parallel(partial(default_fit, geometry), rows, geometry)
    seconds, converged, is_poor, evidence = np.transpose(list(filter(None, found)))
    label = f"{geometry}, {seconds.size} default fits: median CPU s"
    report(label, np.median(seconds), at_most=most_seconds)
    report("  converged", converged.mean(), at_least=0.95)
    report("  flagged poor_fit", is_poor.mean())
    return evidence


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    with Report() as report:
        shell = None
        for geometry in dict.fromkeys(["thin-shell", *parser.parse_args().models]):
            evidence = default_fits(
                report, geometry, lasd.galaxies()[::2], 3 if geometry == "clumpy" else None
            )
            shell = evidence if shell is None else shell
            report("  median ln evidence over the thin shell's", np.median(evidence - shell))
            excess = in_parallel(partial(excess_misfit, geometry), lasd.galaxies(), geometry)
            label = f"  excess misfit of the 65 (84th percentile {np.percentile(excess, 84):.2f})"
            report(label, np.median(excess), at_most=MODELS.get(geometry))
        print("Behind the IGM, with 15 or 17 parameters:")
        default_fits(report, "thin-shell+thin-shell", real_emitters(), 15)


if __name__ == "__main__":
    main()
