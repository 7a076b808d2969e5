"""`z_sys` from z = 2 up: calibrated on nearby galaxies behind the IGM, tested on real ones."""

import argparse
from functools import partial

import numpy as np
from scipy.special import ndtri

import lyakit
from benchmarks import lasd
from benchmarks.calibration import DISTANT_SETS, Sample, calibrate, cross_validate, toward_published
from benchmarks.common import Report, in_parallel, read_rows, rest_angstroms
from benchmarks.redshifts import measure, rewrite, score
from lyakit.inference.covariance import MISFIT

SIGHTLINES = 12
FOLDS = 13
FITTERS = ("npe", "mcmc")
"""They agree on distant galaxies, so the quick one's fits calibrate both."""
STEPS = {"no infall": (5.0, 0.1, 0.0), "infall to 100 km/s": (5.0, 0.1, 100.0)}
"""The redshift, the transmission of the blue side, and the km/s of its edge."""
TRUTH_ERRORS = {"vandels": 100.0, "binospec": 60.0, "muse_mage": 60.0}
"""km/s, of the systemic redshifts of each real sample."""
USUAL_OFFSET = 240.0
RECIPES = ("verhamme-separation", "verhamme-fwhm")


def _placed(instrument, method, step, job):
    row, number = job
    spectrum, z = lasd.behind_igm(row, instrument, number, step)
    return measure(row["name"], spectrum, z, z, method, secure=True)


def placed_sample(instrument, method, sightlines, step=None):
    jobs = [(row, number) for row in lasd.galaxies() for number in range(sightlines)]
    fits = in_parallel(partial(_placed, instrument, method, step), jobs, f"{method}, {instrument}")
    return Sample.of(filter(None, fits))


def for_distant(blurred, sample):
    blurred = blurred[np.isin(blurred.galaxy, sample.galaxy)]
    return toward_published(calibrate(sample, DISTANT_SETS), sample, blurred)


def real_emitters():
    return [
        row | {"error": error}
        for folder, error in TRUTH_ERRORS.items()
        for row in read_rows(f"{folder}/catalogue.csv")
        if row["z_true"] and row.get("emitter", 1) and row["name"] != "CosmicEye"
    ]


def misses(method, row):
    """Samples of z_sys less the truth, in km/s; None if the method has no answer."""
    spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    try:
        z = lyakit.estimate_redshift(
            spectrum, row["z"], method=method, other_lines=False, seed=1
        ).values
    except lyakit.LyakitError:
        return None
    return np.atleast_1d(rest_angstroms(z, row["z_true"]) * lyakit.KMS_PER_ANGSTROM)


def score_real(report, method, rows):
    found = in_parallel(partial(misses, method), rows, method)
    found = [
        (x - USUAL_OFFSET * (method == "gm"), row)
        for x, row in zip(found, rows, strict=True)
        if x is not None
    ]
    middles, is_fit = np.array([np.median(x) for x, _ in found]), method in FITTERS
    label = f"The peak less {USUAL_OFFSET:g} km/s" if method == "gm" else method
    label += f", {len(found)} real emitters (mean {middles.mean():+.0f}): rms, km/s"
    report(label, np.sqrt(np.mean(middles**2)), at_most=105 if is_fit else None)
    if is_fit:
        rng = np.random.default_rng(1)
        blurs = (rng.permutation(ndtri((np.arange(x.size) + 0.5) / x.size)) for x, _ in found)
        ranks = [
            np.mean(x + row["error"] * blur < 0)
            for (x, row), blur in zip(found, blurs, strict=True)
        ]
        held = np.mean(abs(np.subtract(ranks, 0.5)) <= 0.34)
        report("  68% intervals that hold it, allowing for its own error", held, 0.6, 0.8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=FITTERS, default=FITTERS)
    parser.add_argument("--calibrate", action="store_true", help="rewrite the shipped calibrations")
    arguments = parser.parse_args()
    samples = {name: placed_sample(name, "npe", SIGHTLINES) for name in lasd.DISTANT_INSTRUMENTS}
    calibration_of = partial(for_distant, samples["vimos"])
    with Report() as report:
        for name, sample in samples.items():
            found = cross_validate(sample, calibration_of, folds=FOLDS)
            score(report, f"npe, {name}, behind varied sightlines", sample.z_true, found, None)
            for fitter in FITTERS if arguments.calibrate else ():
                path, power = (
                    lyakit.load_geometry("thin-shell").calibration,
                    lasd.DISTANT_INSTRUMENTS[name][0],
                )
                about = {"fitter": fitter, "resolution": power, "igm": True, "misfit": MISFIT}
                rewrite(path, [calibration_of(sample)], **about)
        for method in arguments.methods:
            for label, step in STEPS.items():
                test = placed_sample("muse", method, 1, step)
                found = cross_validate(samples["muse"], calibration_of, test, FOLDS)
                label = f"{method}, a step at z = 5, {label}"
                score(report, label, test.z_true, found, None)
                report("  bias, rest Å", rest_angstroms(found[1], test.z_true).mean(), -0.1, 0.1)
        for method in (*arguments.methods, "gm", *RECIPES):
            score_real(report, method, real_emitters())


if __name__ == "__main__":
    main()
