"""Each method's cross-validated `z_sys` on the 65 galaxies, at three resolutions."""

import argparse
import json
from dataclasses import asdict, replace

import numpy as np

import lyakit
from benchmarks import lasd
from benchmarks.calibration import (
    FEATURE_SETS,
    OF_THE_FIT,
    SAMPLES,
    Galaxy,
    calibrate,
    cross_validate,
)
from benchmarks.common import Report, in_parallel, read_rows, rest_angstroms
from lyakit.inference.fitting import window_to_fit
from lyakit_redshift import best
from lyakit_redshift.classical import CALIBRATIONS

FITTERS, ESTIMATORS = ("mcmc", "npe", "mc-dnn", "dnn"), ("gm", "ic", "gm-f", "ugm-f")
TARGETS = dict.fromkeys(FITTERS, 0.35) | {"best": 0.30}
PAPERS_GEOMETRY = "thin-shell"
"""Other geometries have no networks, and no targets."""
SOURCE = (
    "Fitted by `python -m benchmarks.redshifts --calibrate` to HST/COS spectra from the Lyman "
    "Alpha Spectral Database (Runnholm, Gronke & Hayes 2021), as observed and degraded."
)


def measure(job):
    """The galaxy as the method sees it; None if it shows no line."""
    method, geometry, instrument, row = job
    spectrum = lasd.spectrum_of(row, instrument)
    try:
        window = window_to_fit(spectrum, row["z"], {}, None, ())
    except lyakit.NoLineError:
        return None
    if method in ESTIMATORS:
        z = lyakit.estimate_redshift(spectrum, row["z"], method=method)
        return Galaxy.of(row["z_true"], {"z": np.full(SAMPLES, float(z))})
    result = lyakit.fit(window, method=method, geometry=geometry, seed=1)
    return Galaxy.from_fit(result, window, row["z_true"])


def score(report, label, galaxies, percentiles, most):
    z_true, (low, middle, high) = np.array([galaxy.z_true for galaxy in galaxies]), percentiles
    rms = np.sqrt(np.mean(rest_angstroms(middle, z_true) ** 2))
    report(f"{label}: rms, rest Å", rms, at_most=most)
    held = np.mean((low <= z_true) & (z_true <= high))
    report(f"  of {len(galaxies)} galaxies, 68% intervals that hold z_true", held, 0.58, 0.78)


def of_best(galaxies, percentiles):
    """As the estimator does, from each fitter's galaxies and their cross-validated percentiles."""
    used = np.array([[g.is_reliable for g in galaxies[method]] for method in best.FITTERS])
    used[0] |= ~used.any(axis=0)
    each = np.array([percentiles[method] for method in best.FITTERS])
    return (each * used[:, None]).sum(axis=0) / used.sum(axis=0)


def rewrite(path, galaxies, feature_sets, method, resolution):
    """The calibration, and if it uses the data's shape, one that does not, for absorbed lines."""
    fitted = [calibrate(galaxies, feature_sets)]
    if len(fitted[0].terms) > len(OF_THE_FIT):
        fitted.append(calibrate(galaxies, [OF_THE_FIT]))
    entries = json.loads(path.read_text("utf-8"))["calibrations"] if path.exists() else []
    entries = [e for e in entries if (e["fitter"], e["resolution"]) != (method, resolution)]
    entries += [asdict(replace(c, fitter=method, resolution=resolution)) for c in fitted]
    lines = ",\n".join(
        map(json.dumps, sorted(entries, key=lambda e: (e["fitter"], e["resolution"])))
    )
    path.write_text(f'{{"source": "{SOURCE}", "calibrations": [\n{lines}\n]}}\n', "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("geometry", nargs="?", default=PAPERS_GEOMETRY)
    parser.add_argument("--methods", nargs="+", choices=FITTERS + ESTIMATORS)
    parser.add_argument(
        "--instruments", nargs="+", choices=lasd.INSTRUMENTS, default=lasd.INSTRUMENTS
    )
    parser.add_argument("--calibrate", action="store_true", help="rewrite the shipped calibrations")
    arguments = parser.parse_args()
    geometry, rows = arguments.geometry, lasd.galaxies()
    is_usual = geometry == PAPERS_GEOMETRY
    methods = arguments.methods or (FITTERS + ESTIMATORS if is_usual else ["mcmc"])
    with Report() as report:
        paper = {row["name"]: row["mcmc_z"] for row in read_rows("lasd/paper_fits.csv")}
        misses = [rest_angstroms(paper[row["name"]], row["z_true"]) for row in rows]
        report("The zELDA paper's MCMC: rms, rest Å", np.sqrt(np.mean(np.square(misses))))
        for instrument in arguments.instruments:
            galaxies, percentiles = {}, {}
            targets = TARGETS if is_usual and instrument == "cos" else {}
            for method in methods:
                jobs, label = (
                    [(method, geometry, instrument, r) for r in rows],
                    f"{method}, {instrument}",
                )
                found = galaxies[method] = list(filter(None, in_parallel(measure, jobs, label)))
                feature_sets = FEATURE_SETS if method in FITTERS else [()]
                percentiles[method] = cross_validate(found, feature_sets)
                raw = np.array([rest_angstroms(g.medians["z"], g.z_true) for g in found])
                label += f" (raw: {raw.mean():+.2f} ± {raw.std():.2f})"
                score(report, label, found, percentiles[method], targets.get(method))
                if arguments.calibrate:
                    own = lyakit.load_geometry(geometry).calibration
                    path, power = (
                        own if method in FITTERS else CALIBRATIONS,
                        lasd.INSTRUMENTS[instrument][0],
                    )
                    rewrite(path, found, feature_sets, method, power)
            if set(best.FITTERS) <= set(methods):
                combined = of_best(galaxies, percentiles)
                score(
                    report, f"best, {instrument}", galaxies["mcmc"], combined, targets.get("best")
                )


if __name__ == "__main__":
    main()
