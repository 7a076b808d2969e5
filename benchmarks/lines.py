"""The estimator `lines` on real spectra, with a guess and with none, and on pure noise."""

from itertools import product

import numpy as np

import lyakit
from benchmarks.common import Report, read_rows, timed

NEAR = 3000.0
"""km/s within which a redshift has the right identity."""


def spectrum_of(row):
    reading = {key: row[key] for key in ("instrument", "resolution") if key in row}
    return lyakit.read_spectrum(row["file"], **reading)


def estimate(spectrum, z=None):
    try:
        return lyakit.estimate_redshift(spectrum, z, method="lines")
    except lyakit.NoLineError:
        return None


def scored(report, name, is_guessed, truth="z_true"):
    """Report on one catalogue, and give the share of it that gets the right identity."""
    rows = [row for row in read_rows(f"{name}/catalogue.csv") if row[truth]]
    errors, is_flagged, seconds = [], [], []
    for row in rows:
        spectrum = spectrum_of(row)
        z, spent = timed(estimate, spectrum, row["z"] if is_guessed else None)
        seconds.append(spent)
        if z is not None:
            shift = np.percentile(z, [16, 50, 84]) - row[truth]
            errors.append(lyakit.SPEED_OF_LIGHT * shift / (1 + row[truth]))
            is_flagged.append(bool({"multimodal", "single_line"} & z.attrs["warnings"].keys()))
    low, middle, high = np.reshape(errors, (-1, 3)).T
    is_right = abs(middle) < NEAR
    label = f"{name}, {'with a' if is_guessed else 'no'} guess: of {len(rows)}"
    report(f"{label}, within {NEAR:.0f} km/s", is_right.sum())
    report("  wrong", (~is_right).sum())
    report("  sure and wrong", (~is_right & ~np.array(is_flagged, bool)).sum(), at_most=1)
    if is_right.any():
        report("  median error, km/s", np.median(middle[is_right]))
        report("  rms error, km/s", np.sqrt(np.mean(middle[is_right] ** 2)))
        report("  68% intervals that hold the truth", np.mean(((low < 0) & (high > 0))[is_right]))
    report("  median CPU ms", 1e3 * np.median(seconds))
    return is_right.sum() / len(rows)


def wrong_guesses(report):
    rows, answers = read_rows("prisms/catalogue.csv"), 0
    for row in rows:
        spectrum = lyakit.read_spectrum(row["file"], instrument=row["instrument"])
        z = estimate(spectrum, row["z_true"] + 1)
        answers += z is not None and abs(z.median() - row["z_true"]) > 0.5
    report(f"Of {len(rows)} prisms whose guess is off by 1, given a wrong redshift", answers)


def false_lines(report):
    """Real spectra are searched far from their redshift, where they have no lines."""
    for name in ("vandels", "lasd", "muse"):
        rows, found = read_rows(f"{name}/catalogue.csv"), []
        for row, shift in product(rows, (-0.045, 0.03, 0.06)):
            z = (1 + (row.get("z") or row["z_catalogue"])) * (1 + shift) - 1
            found += [estimate(spectrum_of(row), z) is not None] if z > 0.02 else []
        report(
            f"{len(found)} false places in {name}: share given lines", np.mean(found), None, 0.01
        )


def blanks(report, count=200):
    """A bare continuum, with the pixels and the errors of each real spectrum in turn."""
    rng = np.random.default_rng(1)
    for name in ("prisms", "vandels"):
        rows, answers = read_rows(f"{name}/catalogue.csv"), 0
        for number in range(count):
            row = rows[number % len(rows)]
            real = spectrum_of(row)
            level = 10 ** rng.uniform(-1, 1) * float(real["error"].median())
            flux = level + real["error"] * rng.normal(size=real.sizes["wavelength"])
            answers += estimate(real.assign(flux=flux)) is not None
        report(f"Blank spectra like {name}: share given a redshift", answers / count, at_most=0.01)


def main():
    with Report() as report:
        report("Prisms with no guess: share right", scored(report, "prisms", False), at_least=0.95)
        scored(report, "prisms", True)
        scored(report, "muse", False, "z_catalogue")
        for name in ("vandels", "lasd", "classy"):
            for is_guessed in (True, False):
                scored(report, name, is_guessed)
        wrong_guesses(report)
        false_lines(report)
        blanks(report)


if __name__ == "__main__":
    main()
