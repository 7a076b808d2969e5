"""What the whole spectrum adds to fits: whether a line is Lyα, and a better `z_sys`."""

import tempfile
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np

import lyakit
from benchmarks import lasd, redshifts
from benchmarks.calibration import calibrate
from benchmarks.common import Report, in_parallel, read_rows, reference
from benchmarks.lines import spectrum_of
from lyakit.finding.finder import find_line
from lyakit.inference.covariance import MISFIT

EMITTERS = "lasd", "vandels", "binospec", "muse_mage", "muse", "prisms"


def p_lya(spectrum, z):
    """NaN if no line is found."""
    try:
        return find_line(spectrum, z, other_lines=False).p_lya[0]
    except lyakit.NoLineError:
        return np.nan


def identity(report):
    rows = [row for row in read_rows("muse/lines.csv") if row["line"] != "Lya"]
    found = [p_lya(lyakit.read_spectrum(row["file"]), row["z_if_lya"]) for row in rows]
    report(f"Of {len(rows)} other lines in MUSE, pass as Lyα", sum(np.greater(found, 0.5)), None, 1)
    report("  refused as another line", sum(np.less(found, 0.01)))
    report("  not found", sum(np.isnan(found)))
    rows = [row for name in EMITTERS for row in read_rows(f"{name}/catalogue.csv")]
    rows = [row for row in rows if row.get("is_lya", 1) and row["name"] != "CosmicEye"]
    found = np.array([p_lya(spectrum_of(row), row.get("z") or row["z_catalogue"]) for row in rows])
    found = found[np.isfinite(found)]
    report(f"Of {found.size} real emitters, share doubted", np.mean(found < 0.5), at_most=0.03)
    report("  refused", sum(found < 0.01), at_most=0)


def _without(sample, row):
    """A default fit's percentiles of `z_sys`, by a calibration that never saw this galaxy."""
    geometry, resolution = copy(lyakit.load_geometry("thin-shell")), lasd.INSTRUMENTS["cos"][0]
    with tempfile.TemporaryDirectory() as folder:
        geometry.calibration = Path(folder) / "calibration.json"
        fitted = [calibrate(sample[sample.galaxy != row["name"]])]
        about = {"fitter": "mcmc", "resolution": resolution, "misfit": MISFIT}
        redshifts.rewrite(geometry.calibration, fitted, **about)
        spectrum, found = lasd.spectrum_of(row, "cos"), []
        for other_lines in (False, True):
            fit = lyakit.fit(spectrum, row["z"], geometry=geometry, other_lines=other_lines, seed=1)
            found += [*np.percentile(fit.posterior["z_sys"], [16, 50, 84])]
    return *found, "lines" in fit.diagnostics, "z_tension" in fit.flags


def nearby(report):
    rows, sample = lasd.galaxies(), redshifts.nearby_sample("cos", "mcmc")
    *found, has_lines, in_tension = np.array(in_parallel(partial(_without, sample), rows, "COS")).T
    z_true, some = np.array([row["z_true"] for row in rows]), has_lines > 0
    redshifts.score(report, "The 65 by Lyα alone", z_true, found[:3], None)
    redshifts.score(report, "The 65 with their other lines", z_true, found[3:], 0.24)
    for label, own in (("by Lyα alone", found[:3]), ("with them", found[3:])):
        redshifts.score(
            report, f"Those with lines, {label}", z_true[some], np.array(own)[:, some], None
        )
    report("  flagged z_tension", in_tension.sum())


def _distant(way, row):
    try:
        z = lyakit.estimate_redshift(spectrum_of(row), row["z"], seed=1, **way)
    except lyakit.LyakitError:
        return np.nan, np.nan, np.nan, False
    speeds = lyakit.SPEED_OF_LIGHT * (np.percentile(z, [16, 50, 84]) - row["z_true"])
    return *speeds / (1 + row["z_true"]), "lines" in z.attrs


def distant(report):
    """Only near-infrared redshifts are a truth that the spectra did not give."""
    rows = [
        row for row in read_rows("vandels/catalogue.csv") if row["z_true_from"] == "near-infrared"
    ]
    damped = {"method": "mcmc", "geometry": "damped"}
    for is_emitter, way in (
        (0, {"method": "lines"}),
        (0, {}),
        (0, damped),
        (1, {}),
        (1, {"other_lines": False}),
    ):
        own = [row for row in rows if row["emitter"] == is_emitter]
        found = np.array(in_parallel(partial(_distant, way), own, "VANDELS"), float)
        low, middle, high, has_lines = found[np.isfinite(found[:, 0])].T
        label = (
            f"VANDELS, {len(own)} {'emitters' if is_emitter else 'non-emitters'}, {way or 'best'}"
        )
        report(f"{label}: answered", middle.size)
        report("  with other lines", has_lines.sum())
        report(
            "  rms, km/s",
            np.sqrt(np.mean(middle**2)),
            at_most=None if way is damped or is_emitter else 125,
        )
        report("  median error, km/s", np.median(middle))
        report("  68% intervals that hold the truth", np.mean((low < 0) & (high > 0)), 0.6, 0.8)


def afterglow(report):
    spectrum = lyakit.read_spectrum(reference("formats") / "GRB121024A.txt", resolution=6000)
    samples = lyakit.fit(spectrum, geometry="damped", seed=1).posterior
    for name, truth, error in (("z_sys", 2.300, 0.0005), ("log_nh", 21.85, 0.1)):
        miss = float(samples[name].median() - truth) / np.hypot(float(samples[name].std()), error)
        report(
            f"GRB 121024A with no guess: {name} = {samples[name].median():.4f}, off by σ",
            miss,
            -2,
            2,
        )


def main():
    with Report() as report:
        for part in (identity, afterglow, distant, nearby):
            part(report)


if __name__ == "__main__":
    main()
