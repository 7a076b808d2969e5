"""`measure` on real galaxies and on mocks: its values, errors, limits and speed."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.special import voigt_profile

import lyakit
from benchmarks import sky_mocks
from benchmarks.common import Report, read_rows, timed
from lyakit.measuring.measurer import LIMIT_FWHM
from lyakit.model.forward import PEAK_OFFSET

LASD = {
    "ew": ("EW", 0.1284),
    "luminosity": ("L_tot", 0.0506),
    "fwhm_red": ("FWHM_pos", 0.1307),
    "v_red": ("x_pos_max", 5.8),
    "v_blue": ("x_neg_max", 6.75),
    "v_valley": ("x_valley", 14.59),
}
"""The database's column, and the median difference from it of a plain sum over a fixed window."""
MOCKS = 600


@cache
def measured(file, z, resolution):
    """The medians and the flags; None if the spectrum gives an error."""
    try:
        found = lyakit.measure(lyakit.read_spectrum(file, resolution=resolution), z, seed=1)
    except lyakit.LyakitError:
        return None
    return {name: float(x) for name, x in found.samples.median().items()} | {"flags": found.flags}


def of_row(row, z=None):
    return measured(row["file"], z or row["z_true"] or row["z"], row["resolution"])


def differences(rows):
    """For each quantity, its difference from the database's in each galaxy that has both."""
    theirs = {row["name"]: row for row in read_rows("lasd/lasd_measurements.csv")}
    found = {name: [] for name in LASD}
    for row in rows:
        ours = of_row(row)
        for name, (column, _) in LASD.items():
            reference = theirs.get(row["name"], {}).get(column)
            if name in ours and isinstance(reference, float) and np.isfinite(reference):
                scale = 1 if name.startswith("v_") else reference
                found[name].append(abs((ours[name] - reference) / scale))
    return found


def nearby(report):
    rows = {row["name"]: row for row in read_rows("lasd/catalogue.csv")}
    for name, values in differences(rows.values()).items():
        unit = "km/s" if name.startswith("v_") else "relative"
        label = f"LASD: median difference in {name} ({unit}), {len(values)} galaxies"
        report(label, np.median(values), at_most=LASD[name][1])
    shared = [row for row in read_rows("tables/lzlcs.csv") if row["lasd_name"]]
    ratios = np.array([of_row(rows[row["lasd_name"]])["ew"] / row["ew_lya"] for row in shared])
    report(
        f"LzLCS: median difference in ew, {len(shared)} galaxies",
        np.median(abs(ratios - 1)),
        at_most=0.15,
    )
    report("  median ratio", np.median(ratios))

    leakers = [row for row in read_rows("lasd/independent.csv") if row["lyc_is_limit"] == 0]
    errors = np.log10(
        [of_row(rows[row["name"]]).get("f_lyc", np.nan) / row["f_lyc"] for row in leakers]
    )
    report("Leakers with an f_lyc", np.isfinite(errors).sum(), at_least=len(leakers))
    report("  rms error, dex", np.sqrt(np.nanmean(errors**2)), at_most=0.45)
    report("  median error, dex", np.nanmedian(errors))


def distant(report):
    rows = read_rows("binospec/catalogue.csv")
    good = 0
    for row in rows:
        found = of_row(row, row["z"]) or {}
        peak = (1 + row["z"]) * (1 + found.get("v_red", np.nan) / lyakit.SPEED_OF_LIGHT)
        offset = lyakit.SPEED_OF_LIGHT * (peak / (1 + row["z_lya"]) - 1)
        good += found.get("flux", 0) > 0 and abs(offset) < 300
    report(f"Binospec: of {len(rows)}, positive flux and a peak within 300 km/s", good, at_least=29)

    rows = read_rows("vandels/catalogue.csv")
    failed = [row for row in rows if of_row(row) is None]
    report(f"VANDELS: of {len(rows)}, those that fail", len(failed), at_most=0)
    report("  of those that have pixels at Lyα", sum(map(covers_the_line, failed)), at_most=0)
    report("  not detected", sum("not_detected" in of_row(r)["flags"] for r in rows if of_row(r)))
    strong = [row for row in rows if (row["ew_lya"] or 0) > 10]
    ratios = np.array([(of_row(row) or {}).get("ew", np.inf) / row["ew_lya"] for row in strong])
    report(
        f"  median difference from Begley et al.'s ew, {len(strong)} galaxies",
        np.median(abs(ratios - 1)),
        at_most=0.15,
    )
    report("  median ratio", np.median(ratios))
    # The table has no negative values. Its weakest lines should not be taken for absorbers.
    weak = [row for row in rows if 0 < (row["ew_lya"] or 0) <= 10]
    widths, theirs = np.transpose([(of_row(row)["ew"], row["ew_lya"]) for row in weak])
    report(f"  the same for {len(weak)} under 10 Å, in Å", np.median(abs(widths - theirs)), None, 1)
    report("  those that are below -5 Å", np.sum(widths < -5), at_most=3)


def summed_absorption(rest, flux):
    """Rest Å: the pixels' sum against their mean from 1225 to 1255 Å, over the whole trough."""
    level = flux[(rest > 1225) & (rest < 1255)].mean()
    inside = abs(rest - lyakit.LYA) < 22
    return np.trapezoid(flux[inside] / level - 1, rest[inside])


def classy_ratios():
    """`ew` over the plain sum, for the absorbers whose cores are clear of the Milky Way's."""
    ratios = []
    for row in read_rows("classy/catalogue.csv"):
        if row["z_true"] > 0.01 and not row["emitter"]:
            wavelength, flux, error = np.loadtxt(row["file"], usecols=(0, 1, 2)).T
            kept = (error > 0) & (abs(wavelength - lyakit.LYA) > 4)
            plain = summed_absorption(wavelength[kept] / (1 + row["z_true"]), flux[kept])
            ratios.append(of_row(row)["ew"] / plain)
    return np.array(ratios)


def vandels_stack():
    """The stack of the non-emitters that have a systemic redshift."""
    rows = [row for row in read_rows("vandels/catalogue.csv") if row["z_true"]]
    rows = [row for row in rows if not row["emitter"]]
    spectra = [lyakit.read_spectrum(row["file"], resolution=row["resolution"]) for row in rows]
    z = [row["z_true"] for row in rows]
    return lyakit.stack_spectra(spectra, z, normalise="continuum", seed=1)


def damped(count, z, log_nh, snr, seed=1):
    """Voigt troughs on a flat continuum, which a forest dims beyond z = 2; and their `ew`."""
    rest, rng = np.arange(1160, 1275, 0.5), np.random.default_rng(seed)
    # Lyα's cross-section in cm² Å, and its natural half-width in Å.
    flux = np.exp(-(10**log_nh) * 5.45e-15 * voigt_profile(rest - lyakit.LYA, 0.1, 2.46e-5))
    level = flux[(rest > 1225) & (rest < 1255)].mean()
    forest = np.clip(rng.normal(0.6, 0.2, (count, rest.size)), 0, 1)
    seen = rng.normal(flux * np.where((rest < lyakit.LYA) & (z > 2), forest, 1), 1 / snr)
    spectra = [lyakit.make_spectrum(rest * (1 + z), one, 1 / snr, resolution=1200) for one in seen]
    return spectra, np.trapezoid(np.minimum(flux / level - 1, 0), rest)


def absorber_intervals(spectra, z):
    """The 16th, 50th and 84th percentiles of `ew`, (3, n)."""
    table = table_of(spectra, z=z)
    return np.array([table[f"ew_p{p}"] for p in (16, 50, 84)])


def absorbers(report):
    ratios = classy_ratios()
    label = f"CLASSY: median difference of ew from a plain sum, {len(ratios)} absorbers"
    report(label, np.median(abs(ratios - 1)), at_most=0.2)
    (eye,) = (row for row in read_rows("muse_mage/catalogue.csv") if row["name"] == "CosmicEye")
    report("The Cosmic Eye's ew, Å", of_row(eye)["ew"], at_most=-15)
    ew = lyakit.measure(vandels_stack(), 0, seed=1).samples["ew"]
    report("The ew of a stack of VANDELS non-emitters, Å", float(ew.median()), at_most=-5)
    for z in (0.3, 3.5):
        for log_nh, snr in ((20.3, 2), (20.3, 10), (21.3, 2), (21.3, 10)):
            spectra, truth = damped(200, z, log_nh, snr)
            low, middle, high = absorber_intervals(spectra, z)
            label = f"Troughs at z = {z}, log N = {log_nh}, S/N {snr}: median ew over the truth"
            report(label, np.nanmedian(middle) / truth)
            report("  68% intervals that hold it", np.mean((low < truth) & (truth < high)))
        for snr in (2, 10):
            low, _, high = absorber_intervals(damped(400, z, 0, snr)[0], z)
            label = f"Blank continua at z = {z}, S/N {snr}: 68% intervals that hold zero"
            report(label, np.mean((low < 0) & (high > 0)), at_least=0.55)


def covers_the_line(row):
    spectrum = lyakit.read_spectrum(row["file"]).dropna("wavelength")
    return abs(spectrum["wavelength"].values / (lyakit.LYA * (1 + row["z"])) - 1).min() < 0.005


def blank_sky(report):
    """Real noise: forced fluxes to the red of each line, where there is none, should be zero."""
    for name in ("binospec", "vandels"):
        pulls = []
        for row in read_rows(f"{name}/catalogue.csv")[:40]:
            whole = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
            # Between the galaxy's own features, in its rest frame.
            for rest in (1226, 1229, 1232) if name == "binospec" else (1350, 1365, 1440, 1460):
                red = whole.sel(wavelength=slice(1221 * (1 + row["z"]), None))
                try:
                    flux = lyakit.measure(red, (1 + row["z"]) * rest / lyakit.LYA - 1).samples[
                        "flux"
                    ]
                except lyakit.LyakitError:
                    continue
                pulls.append(float(flux.median() / flux.std()))
        report(
            f"{name}: of {len(pulls)} blank places, 68% intervals that hold zero",
            np.mean(np.abs(pulls) < 1),
        )


def recipes(report):
    for name in ("lasd", "vandels", "binospec"):
        rows = [
            r for r in read_rows(f"{name}/catalogue.csv") if r["z_true"] and r.get("emitter", 1)
        ]
        for method in ("verhamme-fwhm", "verhamme-separation"):
            errors = []
            for row in rows:
                spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
                z = lyakit.estimate_redshift(spectrum, row["z"], method=method)
                if "single_peak" not in z.attrs["warnings"]:
                    speed = lyakit.SPEED_OF_LIGHT * (z.values - row["z_true"]) / (1 + row["z_true"])
                    errors.append(np.percentile(speed, [16, 50, 84]))
            if errors:
                low, middle, high = np.transpose(errors)
                report(
                    f"{method} on {len(errors)} of {name}: rms, km/s", np.sqrt(np.mean(middle**2))
                )
                report("  median error, km/s", np.median(middle))
                report("  68% intervals that hold z_true", np.mean((low < 0) & (high > 0)))


def table_of(spectra, **options):
    with tempfile.TemporaryDirectory() as folder:
        options |= {"method": "measure", "z_error": 0, "workers": 1, "seed": 1, "progress": False}
        return lyakit.batch(spectra, folder, **options).to_table()


def coverage(mocks):
    """For each quantity, the share of the 68% intervals that hold the truth."""
    table, found = table_of(mocks.spectra), {}
    for name, truth in mocks.truth.items():
        low, high = (np.asarray(table[f"{name}_p{p}"]) for p in (16, 84))
        found[name] = np.mean(((low <= truth) & (truth <= high))[np.isfinite(low)])
    return found


def recovered_at_the_limit(count, z=5.0):
    """The shares of lines, each at the limit of its own blank spectrum, that then have a flux over
    3σ, and that are no longer `not_detected`."""
    blank = sky_mocks.gaussians(np.zeros(count), z, PEAK_OFFSET, LIMIT_FWHM, seed=5)
    limits = np.asarray(table_of(blank.spectra)["flux_limit_p50"])
    lines = sky_mocks.gaussians(np.nan_to_num(limits), z, PEAK_OFFSET, LIMIT_FWHM, seed=5)
    table = table_of(lines.spectra)[np.isfinite(limits)]
    low, middle = (np.asarray(table[f"flux_p{p}"]) for p in (16, 50))
    seen = ["not_detected" not in flags for flags in table["flags"]]
    return np.mean(middle > 3 * (middle - low)), np.mean(seen), np.isnan(limits).mean()


def on_mocks(report):
    for seed, (z, snr) in enumerate([(0.3, 6), (0.3, 30), (4.0, 6), (4.0, 30)]):
        for name, share in coverage(sky_mocks.emitters(MOCKS, z, snr, seed)).items():
            report(f"Mocks at z = {z}, S/N {snr}: 68% intervals that hold {name}", share, 0.6, 0.78)
    over, seen, false = recovered_at_the_limit(MOCKS)
    report("Lines at their limit that are recovered at 3σ", over, 0.35, 0.65)
    report("  that lose the flag not_detected", seen)
    report("Blank spectra that are given a line", false)


def speed(report, count=3000):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "catalogue.nc"
        sky_mocks.emitters(count, 4.0, 10, seed=9).spectra.to_netcdf(path)
        options = {"method": "measure", "workers": 1, "progress": False}
        _, seconds = timed(lyakit.batch, path, Path(folder) / "out", **options)
        pixels = xr.load_dataset(path).sizes["wavelength"]
    report(
        f"Spectra of {pixels} pixels from one netCDF, a CPU second", count / seconds, at_least=200
    )


def main():
    with Report() as report:
        for part in (on_mocks, speed, nearby, distant, absorbers, blank_sky, recipes):
            part(report)


if __name__ == "__main__":
    main()
