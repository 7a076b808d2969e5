"""Each method's cross-validated `z_sys` on the 65 galaxies, at three resolutions."""

import argparse
import json
from copy import copy
from dataclasses import asdict, replace
from functools import partial

import numpy as np

import lyakit
from benchmarks import lasd
from benchmarks.calibration import (
    FEATURE_SETS,
    OF_THE_FIT,
    SAMPLES,
    Sample,
    calibrate,
    cross_validate,
    one_fit,
)
from benchmarks.common import Report, in_parallel, read_rows, rest_angstroms
from lyakit.finding.finder import find_line
from lyakit.inference.covariance import MISFIT
from lyakit_redshift import best
from lyakit_redshift.classical import CALIBRATIONS

FITTERS, ESTIMATORS = ("mcmc", "npe", "mc-dnn", "dnn"), ("gm", "ic", "gm-f", "ugm-f")
TAKE_MISFIT = ("mcmc", "npe")
TARGETS = dict.fromkeys(FITTERS, 0.35) | {"mcmc": 0.24, "best": 0.30}
PAPERS_GEOMETRY = "thin-shell"
"""Other geometries have no networks, and no targets."""
SOURCE = (
    "Fitted by `python -m benchmarks.redshifts --calibrate` and `python -m benchmarks.distant "
    "--calibrate` to HST/COS spectra from the Lyman Alpha Spectral Database (Runnholm, Gronke & "
    "Hayes 2021): as observed, degraded, and behind the IGM."
)


def measure(name, spectrum, guess, z_true, method, secure=False, **settings):
    """The galaxy as the method sees it; None if it shows no line, or no `secure` one."""
    try:
        line = find_line(spectrum, guess)
    except lyakit.NoLineError:
        return None
    if secure and "doubtful_line" in line.warnings[0]:
        return None
    if method in ESTIMATORS:
        z = lyakit.estimate_redshift(line, method=method)
        return name, z_true, True, {"z": np.full(SAMPLES, float(z))}
    # A calibration is fitted to the gas as it is before any calibration has moved it.
    geometry = copy(lyakit.load_geometry(settings.pop("geometry", PAPERS_GEOMETRY)))
    geometry.calibration = None
    result = lyakit.fit(line, method=method, geometry=geometry, seed=1, **settings)
    return one_fit(name, z_true, result, line)


def _measure_nearby(instrument, method, settings, row):
    spectrum = lasd.spectrum_of(row, instrument)
    return measure(row["name"], spectrum, row["z"], row["z_true"], method, **settings)


def nearby_sample(instrument, method, **settings):
    work = partial(_measure_nearby, instrument, method, settings)
    return Sample.of(filter(None, in_parallel(work, lasd.galaxies(), f"{method}, {instrument}")))


def score(report, label, z_true, percentiles, most):
    low, middle, high = percentiles
    report(
        f"{label}: rms, rest Å", np.sqrt(np.mean(rest_angstroms(middle, z_true) ** 2)), None, most
    )
    held = np.mean((low <= z_true) & (z_true <= high))
    report(f"  of {len(z_true)} galaxies, 68% intervals that hold z_true", held, 0.6, 0.8)


def of_best(samples, percentiles):
    """As the estimator does, from each fitter's sample and its cross-validated percentiles."""
    used = np.array([samples[method].is_reliable for method in best.FITTERS])
    used[0] |= ~used.any(axis=0)
    each = np.array([percentiles[method] for method in best.FITTERS])
    return (each * used[:, None]).sum(axis=0) / used.sum(axis=0)


def rewrite(path, calibrations, **about):
    """Put these in place of the file's calibrations for the same fitter, resolution and so on."""
    new = [asdict(replace(calibration, **about)) for calibration in calibrations]

    def key(entry):
        return (
            entry["fitter"],
            entry.get("igm", False),
            entry.get("misfit") == 0,
            entry["resolution"],
        )

    entries = json.loads(path.read_text("utf-8"))["calibrations"] if path.exists() else []
    entries = sorted([*(entry for entry in entries if key(entry) != key(new[0])), *new], key=key)
    lines = ",\n".join(map(json.dumps, entries))
    path.write_text(f'{{"source": "{SOURCE}", "calibrations": [\n{lines}\n]}}\n', "utf-8")


def ship(sample, method, geometry, instrument, misfit):
    """With a second calibration that does not use the data's shape, for absorbed lines."""
    fitted = [calibrate(sample, FEATURE_SETS if method in FITTERS else [()])]
    if len(fitted[0].terms) > len(OF_THE_FIT):
        fitted.append(calibrate(sample, [OF_THE_FIT]))
    path = lyakit.load_geometry(geometry).calibration if method in FITTERS else CALIBRATIONS
    misfit = misfit if method in TAKE_MISFIT else None
    rewrite(path, fitted, fitter=method, resolution=lasd.INSTRUMENTS[instrument][0], misfit=misfit)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("geometry", nargs="?", default=PAPERS_GEOMETRY)
    parser.add_argument("--methods", nargs="+", choices=FITTERS + ESTIMATORS)
    parser.add_argument(
        "--instruments", nargs="+", choices=lasd.INSTRUMENTS, default=lasd.INSTRUMENTS
    )
    parser.add_argument("--misfit", type=float, default=MISFIT)
    parser.add_argument("--calibrate", action="store_true", help="rewrite the shipped calibrations")
    arguments = parser.parse_args()
    geometry, misfit = arguments.geometry, arguments.misfit
    is_usual = geometry == PAPERS_GEOMETRY
    methods = arguments.methods or (FITTERS + ESTIMATORS if is_usual else ["mcmc"])
    with Report() as report:
        paper = {row["name"]: row["mcmc_z"] for row in read_rows("lasd/paper_fits.csv")}
        misses = [rest_angstroms(paper[row["name"]], row["z_true"]) for row in lasd.galaxies()]
        report("The zELDA paper's MCMC: rms, rest Å", np.sqrt(np.mean(np.square(misses))))
        for instrument in arguments.instruments:
            samples, percentiles = {}, {}
            targets = TARGETS if is_usual and instrument == "cos" and misfit else {}
            for method in methods:
                settings = {"geometry": geometry, "misfit": misfit}
                sample = samples[method] = nearby_sample(instrument, method, **settings)
                feature_sets = FEATURE_SETS if method in FITTERS else [()]
                found = cross_validate(sample, partial(calibrate, feature_sets=feature_sets))
                raw, percentiles[method] = rest_angstroms(sample.median("z"), sample.z_true), found
                label = f"{method}, {instrument} (raw: {raw.mean():+.2f} ± {raw.std():.2f})"
                score(report, label, sample.z_true, found, targets.get(method))
                if arguments.calibrate:
                    ship(sample, method, geometry, instrument, misfit)
            if set(best.FITTERS) <= set(methods):
                combined, label = of_best(samples, percentiles), f"best, {instrument}"
                score(report, label, samples["mcmc"].z_true, combined, targets.get("best"))


if __name__ == "__main__":
    main()
