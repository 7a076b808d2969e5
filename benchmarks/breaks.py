"""The geometry `damped`, and joint fits: on JWST and nearby spectra, and on prism mocks."""

import argparse

import numpy as np
from astropy import constants, units
from astropy.cosmology import Planck18, z_at_value
from scipy.integrate import quad

import lyakit
from benchmarks.common import (
    WHY_SKIPPED,
    Report,
    draw_from_priors,
    holds,
    in_parallel,
    read_rows,
    reference,
    reference_folder,
    timed,
)
from lyakit import LYA, SPEED_OF_LIGHT

GS_Z13, JADES_Z = 13.20, 8.2786
"""Hainline et al. (2024), and the systemic redshift of the JADES emitter."""
DECAY_RATE, STRENGTH, NEUTRAL_DOWN_TO = 6.265e8, 0.4162, 5.3
PLAIN = {"f_cov": 0, "f_two_photon": 0, "ew_line": 0, "sharpness": 1}
"""A power law behind the IGM alone, as they fit it."""
SHELL = {"z": 0.3, "v_exp": 120, "log_nh": 19.4, "tau_a": 0.2, "ew_in": 40, "sigma_in": 200}


def prism_pixels():
    """NIRSpec's prism from 0.6 to 5.3 µm, with 2.2 pixels to its resolution element."""
    fine = np.linspace(6000, 53_000, 5000)
    fwhm = lyakit.make_spectrum(fine, 1 + 0 * fine, 1, instrument="nirspec-prism")["fwhm"].values
    number = np.cumsum(2.2 * np.gradient(fine) / fwhm)
    return np.interp(np.arange(1, number[-1]), number, fine)


def correction(wavelength):
    """Bach & Lee's (2015)."""
    x = LYA / wavelength - 1
    return 1 + 0.376 * (1 - np.exp(7.666 * x)) - 1.922 * x - 1.036 * x**2


def absorber_depth(wavelength, log_nh, doppler_b=30.0):
    """A Lorentzian integrated over the atoms' speeds, from astropy's constants."""
    light = constants.c.to_value("Angstrom/s")
    area = (np.pi * constants.e.esu**2 / (constants.m_e * constants.c)).cgs.value * STRENGTH

    def per_speed(u):
        apart = light / wavelength - light / LYA * (1 + u * doppler_b / SPEED_OF_LIGHT)
        lorentzian = DECAY_RATE / (4 * np.pi**2) / (apart**2 + (DECAY_RATE / (4 * np.pi)) ** 2)
        return np.exp(-(u**2)) / np.sqrt(np.pi) * lorentzian

    return 10**log_nh * area * quad(per_speed, -5, 5, epsabs=0)[0] * correction(wavelength)


def igm_depth(wavelength, z, radius):
    """Neutral hydrogen along the path from a bubble's wall, with a corrected Lorentzian and
    astropy's cosmology."""
    centre = 2 * np.pi * constants.c.to_value("Angstrom/s") / LYA
    density = (0.755 * Planck18.Ob0 * Planck18.critical_density0 / constants.m_p).cgs.value
    nearer = Planck18.comoving_distance(z) - (1 + z) * radius * units.Mpc
    wall = z_at_value(Planck18.comoving_distance, nearer).value
    path = (constants.c / Planck18.H0).cgs.value

    def per_redshift(at):
        ratio = LYA * (1 + at) / (wavelength * (1 + z))
        width = (centre * (ratio - 1)) ** 2 + DECAY_RATE**2 / 4
        section = 3 * (1e-8 * LYA * DECAY_RATE) ** 2 / (8 * np.pi) * correction(LYA / ratio) / width
        return density * (1 + at) ** 2 * section * path * Planck18.inv_efunc(at)

    return quad(per_redshift, NEUTRAL_DOWN_TO, wall, limit=200, epsabs=0)[0]


def wing_errors(z=9.0, log_nh=22.0, radius=0.5):
    """The worst relative errors of a mock's optical depth: the absorber's, and the IGM's."""
    offsets = lyakit.load_geometry("damped").offsets
    rest = LYA + offsets[(offsets > 8) & (offsets < 200)][::8]
    pixels = np.arange(rest[0] - 2, rest[-1] + 2, 0.1)

    def depth(**values):
        sharp = {"z": z, "fwhm": 0.5, "wavelength": pixels * (1 + z), "beta": 0}
        flux = lyakit.mock("damped", log_nh=log_nh, **sharp, **values)["flux"]
        return -np.log(np.interp(rest, pixels, flux))

    pairs = [
        (depth(igm="none"), [absorber_depth(x, log_nh) for x in rest]),
        (depth(f_cov=0, igm_neutral=1, igm_bubble=radius), [igm_depth(x, z, radius) for x in rest]),
    ]
    return [abs(found / expected - 1).max() for found, expected in pairs]


def prism_mock(seed, index):
    """From the priors, at z = 6 to 13, with a continuum's signal-to-noise of 5 to 30 a pixel."""
    rng = np.random.default_rng([seed, index])
    z = rng.uniform(6, 13)
    truth = draw_from_priors(lyakit.Model.assemble("damped", z), rng) | {"z": z}
    pixels = prism_pixels()
    clean = lyakit.mock("damped", instrument="nirspec-prism", wavelength=pixels, **truth)
    error = np.interp(1450 * (1 + z), pixels, clean["flux"]) / 10 ** rng.uniform(0.7, 1.48)
    flux = clean["flux"].values + rng.normal(0, error, pixels.size)
    return lyakit.make_spectrum(
        pixels, flux, error, instrument="nirspec-prism", flux_unit="arbitrary/AA"
    ), truth


def score(job):
    """Whether each interval holds the truth, and the CPU seconds."""
    spectrum, truth = prism_mock(*job)
    guess = round(truth["z"] + np.random.default_rng(job).normal(0, 0.2), 1)
    result, seconds = timed(lyakit.fit, spectrum, guess, geometry="damped", misfit=0, seed=1)
    held = [holds(result, name, truth[name]) for name in ("z", "log_nh", "beta")]
    return *held, seconds


def halves(spectrum):
    """Two exposures whose mean is `spectrum`, each with √2 times its noise."""
    error = spectrum["error"].values
    apart = np.random.default_rng(2).normal(0, error)
    return [
        spectrum.assign(flux=spectrum["flux"] + sign * apart, error=spectrum["error"] * np.sqrt(2))
        for sign in (1, -1)
    ]


def differences(first, second, names):
    """The largest shift of a median, in errors, and the largest factor between the errors."""
    ours, theirs = (
        np.array([np.percentile(r.posterior[name], [16, 50, 84]) for name in names]).T
        for r in (first, second)
    )
    errors = ours[2] - ours[0], theirs[2] - theirs[0]
    shift = 2 * abs(ours[1] - theirs[1]) / errors[0]
    return shift.max(), np.exp(abs(np.log(errors[1] / errors[0])).max())


def on_halves(report):
    line = lyakit.mock(fwhm=0.3, pixel=0.05, snr=20, seed=1, **SHELL)
    prism, truth = prism_mock(1, 3)
    cases = [
        ("thin-shell", line, SHELL["z"], ("z", "v_exp", "log_nh", "ew_in", "sigma_in")),
        ("damped", prism, truth["z"], ("z", "log_nh", "beta")),
    ]
    for geometry, spectrum, z, names in cases:
        splits = {"exposures": halves(spectrum)}
        if geometry == "thin-shell":
            splits["odd and even pixels"] = [
                spectrum.isel(wavelength=slice(i, None, 2)) for i in (0, 1)
            ]
        for misfit in (0, lyakit.FitConfig().misfit):
            settings = {"geometry": geometry, "misfit": misfit, "seed": 1}
            whole = lyakit.fit(spectrum, z, **settings)
            for label, parts in splits.items():
                shift, factor = differences(whole, lyakit.fit(parts, z, **settings), names)
                report(
                    f"{geometry}, misfit {misfit:g}, {label}: largest shift, σ", shift, at_most=0.5
                )
                report("  largest factor between the errors", factor, at_most=1.3)


def jwst(pattern, **options):
    (path,) = reference("formats").glob(pattern)
    return lyakit.read_spectrum(path, **options)


def on_jwst(report):
    spectrum, settings = jwst("GS_z13*"), {"geometry": "damped", "seed": 1}
    for label, igm in (("a neutral IGM", {"igm_neutral": 1, "igm_bubble": 0.01}), ("any IGM", {})):
        result = lyakit.fit(spectrum, priors={**PLAIN, **igm}, **settings)
        z = float(result.posterior["z_sys"].median())
        report(f"GS-z13-0 with no absorber, behind {label}: z", z, GS_Z13 - 0.07, GS_Z13 + 0.07)
    samples = lyakit.fit(spectrum, **settings).posterior
    z, log_nh = samples["z"].values, samples["log_nh"].values
    report("  with one: correlation of z and log_nh", np.corrcoef(z, log_nh)[0, 1], at_most=-0.5)
    for column in (22, 22.5):
        report(f"  z where log_nh is {column}", np.median(z[abs(log_nh - column) < 0.1]))

    both = [jwst("hlsp_jades*g140m*"), jwst("hlsp_jades*prism*")]
    for geometry in ("thin-shell", "damped"):
        result = lyakit.fit(both, 8.28, geometry=geometry, other_lines=False, seed=1)
        rank = float((result.posterior["z_sys"] < JADES_Z).mean())
        report(
            f"JADES grating and prism, {geometry}: quantile of the systemic z", rank, 0.025, 0.975
        )
        lowest = min(float(one["model_p16"].min() / one["model"].max()) for one in result.spectra)
        report("  lowest flux of the model, over its peak", lowest, at_least=0)


def trough(row):
    """The km/s by which z misses, and log_nh: from a guess, and with z and the stars known."""
    spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    wavelength, *_, stars = np.loadtxt(row["file"]).T
    own = "damped", {"continuum": (wavelength / (1 + row["z_true"]), stars)}
    free = lyakit.fit(spectrum, row["z"], geometry="damped", seed=1)
    known = lyakit.fit(spectrum, geometry=own, priors={"z": row["z_true"]}, seed=1)
    miss = SPEED_OF_LIGHT * (free.posterior["z"].median() - row["z_true"]) / (1 + row["z_true"])
    columns = (result.posterior["log_nh"].median() for result in (free, known))
    return miss, *columns, "poor_fit" in free.flags, "poor_fit" in known.flags


def on_troughs(report):
    rows = read_rows("classy/catalogue.csv")
    miss, free, known, *poor = np.array(in_parallel(trough, rows, "CLASSY"), float).T
    report(f"{len(rows)} CLASSY troughs: median km/s from systemic", np.median(miss))
    report("  within 500 km/s", np.mean(abs(miss) < 500))
    report(
        "  median log_nh with a power law, less that with the stars' own", np.median(free - known)
    )
    report("  flagged poor_fit, with a power law", poor[0].mean())
    report("  flagged poor_fit, with the stars' own continuum", poor[1].mean())
    (row,) = (r for r in read_rows("muse_mage/catalogue.csv") if r["name"] == "CosmicEye")
    spectrum = lyakit.read_spectrum(row["file"], resolution=row["resolution"])
    result = lyakit.fit(spectrum, geometry="damped", priors={"z": row["z_true"]}, seed=1)
    report(
        f"Cosmic Eye: log_nh ({', '.join(result.flags)})",
        float(result.posterior["log_nh"].median()),
    )


def on_mocks(report, count, seed):
    *held, seconds = np.array(
        in_parallel(score, [(seed, index) for index in range(count)], "Prism mocks"), float
    ).T
    for name, column in zip(("z", "log_nh", "beta"), held, strict=True):
        report(f"{count} prism mocks: 68% coverage of {name}", column.mean(), 0.60, 0.78)
    report("  median CPU seconds a fit", np.median(seconds), at_most=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2026)
    arguments = parser.parse_args()
    with Report() as report:
        for name, error in zip(("absorber", "IGM"), wing_errors(), strict=True):
            report(f"The {name}'s damping wing: worst error of its depth", error, at_most=0.01)
        on_mocks(report, arguments.count, arguments.seed)
        on_halves(report)
        if reference_folder() is None:
            print(f"Skipped the real spectra: {WHY_SKIPPED}.")
            return
        on_jwst(report)
        on_troughs(report)


if __name__ == "__main__":
    main()
