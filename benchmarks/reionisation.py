"""The neutral fraction of samples behind simulated sightlines, and lines in coarse spectra.

No mock here comes from lyakit's models: each is built on a fine grid, behind the exact wing of a
sightline, and then blurred and binned. Each sample has its own sharpness, lines and columns.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

import lyakit
from benchmarks.breaks import prism_pixels
from benchmarks.common import Report, in_parallel, read_rows, reference
from benchmarks.sightlines import exact_depth, snapshots
from lyakit import LYA, SPEED_OF_LIGHT

REST = LYA + 4 * np.sinh(np.linspace(-5, 6.6, 1400))
SPEED = SPEED_OF_LIGHT * (REST / LYA - 1)
INSTRUMENTS = {"prism": "nirspec-prism", "grating": "nirspec-g140m"}
GALAXIES = 60
GN_Z11, GN_Z11_ERROR = 18.0, 2.0
"""Å, from its grating spectrum (Bunker et al. 2023)."""


def habits(rng):
    """What one sample's galaxies have in common. None is what lyakit's priors expect."""
    return {
        "sharpness": rng.uniform(1.1, 1.9),
        "log_nh": (rng.uniform(19.8, 21.4), rng.uniform(0.4, 1.0)),
        "emitters": rng.uniform(0.6, 0.9),
        "scale": 48 * 10 ** rng.uniform(-0.15, 0.15),
        "offset": rng.uniform(180, 340),
        "bubbles": 1.3 ** rng.uniform(-1, 1),
    }


def galaxy(snapshot, usual, rng):
    """Its redshift, its flux on REST in units of the continuum at Lyα, and its equivalent width."""
    z, sightline = rng.uniform(7, 10.5), rng.integers(1500, size=1)
    red = SPEED > 0
    passed = np.zeros(REST.size)
    wing = np.geomspace(5, SPEED[-1], 40)
    depth = exact_depth(snapshot, z, wing, sightline, usual["bubbles"])[0]
    passed[red] = np.exp(-np.exp(np.interp(np.log(SPEED[red]), np.log(wing), np.log(depth))))
    column = 10 ** min(rng.normal(*usual["log_nh"]), 23)
    continuum = (REST / LYA) ** rng.normal(-2.2, 0.3) * np.exp(-column * lyakit.cross_section(REST))
    # As at z = 5 to 6: a red peak with a tail, and nothing to the blue of systemic.
    peak, width = abs(rng.normal(usual["offset"], 100)), rng.uniform(50, 120)
    line = red * np.exp(-(((SPEED - peak) / width / np.where(peak < SPEED, 1.8, 1)) ** 2) / 2)
    line *= (
        rng.exponential(usual["scale"])
        * (rng.random() < usual["emitters"])
        / np.trapezoid(line, REST)
    )
    return z, (continuum + line) * passed, np.trapezoid(line * passed, REST)


def observed(kind, z, flux, sharpness, snr, rng):
    """`snr` is the continuum's, in a pixel at 1450 Å."""
    pixels = prism_pixels() if kind == "prism" else np.arange(7100, 18_800, 6.36)
    pixels = pixels[
        (pixels > 950 * (1 + z)) & (pixels < (2400 if kind == "prism" else 1550) * (1 + z))
    ]
    blank = lyakit.make_spectrum(pixels, 1 + 0 * pixels, 1, instrument=INSTRUMENTS[kind])
    fine, edges = REST * (1 + z), lyakit.bin_edges(pixels)
    sigma = np.interp(fine, pixels, blank["fwhm"]) / lyakit.FWHM_PER_SIGMA / sharpness
    below = ndtr((edges[:, None] - fine) / sigma) @ (flux * np.gradient(fine))
    clean = 1e-20 * np.diff(below) / np.diff(edges)
    error = np.full(pixels.size, np.interp(1450 * (1 + z), pixels, clean) / snr)
    return pixels, rng.normal(clean, error), error


def write_sample(folder, kind, snapshot, rng):
    """A catalogue of spectra, or a table of equivalent widths with limits."""
    usual, rows = habits(rng), []
    for number in range(GALAXIES):
        z, flux, ew = galaxy(snapshot, usual, rng)
        if kind == "table":
            error = 4 * 3 ** rng.uniform(-0.5, 1)
            seen = rng.normal(ew, error)
            row = {"ew": seen, "ew_error": error} if seen > 3 * error else {"ew_limit": 3 * error}
            rows.append({"z": z, "ew": np.nan, "ew_error": np.nan} | row)
            continue
        sharpness = usual["sharpness"] * np.exp(rng.normal(0, 0.05))
        columns = observed(kind, z, flux, sharpness, 20 if kind == "prism" else 1.5, rng)
        heading = "wavelength[Angstrom] flux[erg/s/cm2/Angstrom] error[erg/s/cm2/Angstrom]"
        np.savetxt(folder / f"{number}.txt", np.transpose(columns), header=heading)
        rows.append({"file": f"{number}.txt", "z_prior": z, "instrument": INSTRUMENTS[kind]})
    pd.DataFrame(rows).to_csv(folder / "sample.csv", index=False)
    return folder / "sample.csv"


def neutral_fraction(job):
    """The truth, the 2.5th to the 97.5th percentile, and the CPU seconds."""
    kind, seed, index = job
    snapshot = index % snapshots().sizes["snapshot"]
    with tempfile.TemporaryDirectory() as folder:
        sample = write_sample(Path(folder), kind, snapshot, np.random.default_rng([seed, index]))
        start, quiet = time.process_time(), {"workers": 1, "progress": False}
        if kind != "table":
            sample = lyakit.batch(sample, Path(folder) / "out", geometry="damped", seed=1, **quiet)
        found = lyakit.fit_population(sample, "igm_neutral", shared=True, **quiet)
    marks = np.percentile(found.posterior["mean"], [2.5, 16, 50, 84, 97.5])
    return float(snapshots()["mean_neutral"][snapshot]), *marks, time.process_time() - start


def on_samples(report, kind, count, seed):
    jobs = [(kind, seed, index) for index in range(count)]
    truth, lowest, low, middle, high, highest, seconds = np.array(
        in_parallel(neutral_fraction, jobs, f"Samples of {kind}s")
    ).T
    held = np.mean((lowest < truth) & (truth < highest))
    report(f"{count} samples of {kind}s: 95% intervals that hold the neutral fraction", held, 0.85)
    report("  68% intervals", np.mean((low < truth) & (truth < high)))
    report("  median error", np.median(high - low) / 2, at_most=0.2)
    report("  largest error", np.max(high - low) / 2, at_most=0.2)
    for value in np.unique(truth):
        report(f"  mean answer where the truth is {value:.2f}", middle[truth == value].mean())
    report("  median CPU seconds a sample", np.median(seconds), at_most=120)


def measured_line(job):
    """By how many of its errors `measure` misses a prism's ew, and whether its limit is too low."""
    rng = np.random.default_rng(job)
    usual = habits(rng)
    z, flux, ew = galaxy(rng.integers(6), usual, rng)
    columns = observed("prism", z, flux, usual["sharpness"], 5 * 8 ** rng.random(), rng)
    found = lyakit.measure(lyakit.make_spectrum(*columns, instrument="nirspec-prism"), z, seed=1)
    rows = found.posterior
    low, middle, high = np.percentile(rows["ew"], [16, 50, 84])
    return (middle - ew) / (high - low) * 2, "ew_limit" in rows and ew > rows["ew_limit"].median()


def on_lines(report, count, seed):
    jobs = [(seed, index) for index in range(count)]
    sigmas, is_low = np.array(in_parallel(measured_line, jobs, "Lines in prisms")).T
    excluded = np.mean((abs(sigmas) > 3) | (is_low > 0))
    report(f"{count} prisms: a value or a limit excludes the true ew at 3σ", excluded, at_most=0.03)
    report("  68% intervals that hold it", np.mean(abs(sigmas) < 1))
    report("  median miss, σ", np.median(sigmas))


def real_prisms():
    rows = read_rows("prisms/catalogue.csv")
    return [row for row in rows if row["covers_lya"] and row["uv_snr"] > 3]


def by_break(row):
    """The miss in z, and whether the 95% interval holds the truth."""
    spectrum = lyakit.read_spectrum(row["file"], instrument=row["instrument"])
    try:
        result = lyakit.fit(spectrum, row["z"], geometry="damped", other_lines=False, seed=1)
    except lyakit.LyakitError:
        return np.nan, False
    low, middle, high = np.percentile(result.posterior["z_sys"], [2.5, 50, 97.5])
    return middle - row["z_true"], low < row["z_true"] < high


def on_real_prisms(report):
    rows = real_prisms()
    miss, held = np.array(in_parallel(by_break, rows, "Real prisms")).T
    report(f"{len(rows)} real prisms by the break alone: bias in z", np.nanmean(miss), -0.04, 0.04)
    report("  rms", np.sqrt(np.nanmean(miss**2)))
    report("  95% intervals that hold the truth", held.mean(), 0.85)

    def ew_of(spectrum, z):
        low, middle, high = np.percentile(lyakit.measure(spectrum, z).posterior["ew"], [16, 50, 84])
        return middle, (high - low) / 2

    for row in (row for row in rows if row["repeat_of"] == "GN-z11"):
        ew, error = ew_of(lyakit.read_spectrum(row["file"], instrument=row["instrument"]), row["z"])
        sigmas = (ew - GN_Z11) / np.hypot(error, GN_Z11_ERROR)
        report(f"GN-z11, {row['name']}: ew = {ew:.0f} ± {error:.0f} Å, off by σ", sigmas, -2, 2)
    fluxes = []
    for pattern in ("hlsp_jades*prism*", "hlsp_jades*g140m*"):
        spectrum = lyakit.read_spectrum(next(reference("formats").glob(pattern)))
        fluxes.append(1e19 * lyakit.measure(spectrum, 8.279).posterior["flux"].values)
    label = " and ".join(f"{np.median(x):.1f} ± {x.std():.1f}" for x in fluxes)
    sigmas = np.subtract(*np.median(fluxes, axis=1)) / np.hypot(*np.std(fluxes, axis=1))
    report(f"GN-1899, prism and grating: {label} × 1e-19, apart by σ", sigmas, -2, 2)


def on_real_sample(report):
    """Mason et al. (2026) find 0.33 (+0.18, −0.27) at z = 6.5, and 0.64 (+0.17, −0.23) at 9.3."""
    rows = [row for row in real_prisms() if row["z_true"] > 6]
    table = pd.DataFrame(rows).assign(galaxy=[row["repeat_of"] or row["name"] for row in rows])
    table = table.sort_values("uv_snr").drop_duplicates("galaxy", keep="last")
    with tempfile.TemporaryDirectory() as folder:
        given = table[["name", "file", "instrument", "z"]]
        fits = lyakit.batch(given, Path(folder) / "out", geometry="damped", seed=1, progress=False)
        found = lyakit.fit_population(fits, "igm_neutral", by="z", bins=[6, 8, 12], progress=False)
    for part in found.to_dict()["bins"]:
        mean = part["parameters"]["mean"]
        label = f"{part['count']} real prisms at z = {part['median']:.1f}: neutral fraction"
        report(f"{label} ({mean['p16']:.2f} to {mean['p84']:.2f})", mean["p50"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=24, help="of each kind of spectrum")
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    with Report() as report:
        on_real_prisms(report)
        on_real_sample(report)
        on_lines(report, 300, arguments.seed)
        on_samples(report, "table", 120, arguments.seed)
        for kind in INSTRUMENTS if arguments.samples else ():
            on_samples(report, kind, arguments.samples, arguments.seed)


if __name__ == "__main__":
    main()
