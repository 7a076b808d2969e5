"""The transfer engine: against two published codes, against its own exact mode, and its speed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

import lyakit
from benchmarks.common import Report, read_rows, timed
from lyakit._support.arrays import ks_distance
from lyakit.registry import installed

KS_999, NORMAL_999 = 1.95, 3.29
"""99.9% points of sqrt(n) KS, and of a two-sided normal deviate."""
LART_FASTEST = {(50, 18): 62_000, (200, 19): 70_000, (50, 20): 1_800, (200, 21): 2_200}
"""Photons per CPU second by (v_exp, log_nh), as measured for LaRT on a machine of the same kind."""
EXACT_CASES = [
    # v_exp, log_nh, tau_a, sigma_in, photons
    (0, 17.0, 0.01, 0, 60_000),
    (23, 17.6, 0.043, 0, 60_000),
    (10, 17.3, 1.0, 30, 400_000),
    (12, 18.2, 0.13, 36, 30_000),
    (30, 18.5, 0.5, 100, 60_000),
    (-60, 18.0, 0.3, 150, 100_000),
    (300, 19.5, 0.3, 200, 10_000),
    (900, 19.0, 1.0, 600, 100_000),
    (700, 20.5, 0.1, 0, 200_000),
]

DUSTY_CLUMPS = [
    # f_cov, log_nh, sigma_clumps, v_exp, tau_a; then sigma_in and photons
    ((3, 17.5, 30, 50, 1.0), 50, 100_000),
    ((20, 18.0, 10, 30, 0.3), 30, 20_000),
    ((100, 19.0, 60, 200, 0.5), 150, 20_000),
    ((8, 19.3, 100, -150, 0.2), 100, 10_000),
]


class Agreement(NamedTuple):
    """Differences from a reference run beyond the photon noise of both, and what is allowed."""

    ks: float
    f_esc: float
    allowed: float


def against_reference(model, photons, seed=1):
    low, high, fraction = np.loadtxt(model["file"], delimiter=",", skiprows=1).T
    source = {"sigma_in": model["source_fwhm"] / lyakit.FWHM_PER_SIGMA * lyakit.KMS_PER_ANGSTROM}
    if model["source"] == "flat":
        source = {"source": "flat", "half_range": model["source_half_range"]}
    gas = {name: model[name] for name in ("v_exp", "log_nh", "tau_a")}
    run = lyakit.simulate(
        model["geometry"], photons=photons, seed=seed, offsets=(low + high) / 2, **gas, **source
    )
    f_esc, theirs = float(run["f_esc"]), model["f_esc"]
    inverse_counts = 1 / photons + 1 / model["photons"]
    return Agreement(
        ks_distance(run["line"].values, fraction) - KS_999 * np.sqrt(inverse_counts / theirs),
        abs(f_esc - theirs) - NORMAL_999 * np.sqrt(theirs * (1 - theirs) * inverse_counts),
        0.005 if model["core_skip"] == "none" else 0.02,
    )


def reference_models():
    known = installed().names("geometry")
    return [model for model in read_rows("transfer/models.csv") if model["geometry"] in known]


def clumpy_gas(f_cov, log_nh, sigma_clumps, v_exp, tau_a):
    clumps = lyakit.Clumps(f_cov, sigma_clumps)
    return lyakit.Gas(log_nh, v_exp, tau_a, inner_radius=0.1, clumps=clumps)


def against_clumpy_reference(model, photons):
    """KS beyond the noise of both runs, and our rate over LaRT's."""
    low, high, fraction = np.loadtxt(model["file"], delimiter=",", skiprows=1).T
    gas = clumpy_gas(*(model[n] for n in ("f_cov", "log_nh", "sigma_clumps", "v_exp", "tau_a")))
    options = {"photons": photons, "seed": 1, "workers": 1, "offsets": (low + high) / 2}
    run, seconds = timed(lyakit.simulate, gas, sigma_in=model["sigma_in"], **options)
    noise = KS_999 * np.sqrt(1 / photons + 1 / model["photons"])
    ks = max(ks_distance(run["line"].values, fraction) - noise, 0)
    return ks, photons / seconds / (model["photons"] / model["cpu_s"])


def against_exact(v_exp, log_nh, tau_a, sigma_in, photons):
    gas = lyakit.Gas(log_nh, v_exp, tau_a, inner_radius=0.9)
    return exact_and_fast(gas, sigma_in, photons)


def exact_and_fast(gas, sigma_in, photons):
    exact = lyakit.simulate(gas, photons=photons, seed=1, exact=True, sigma_in=sigma_in)
    return differences(exact, lyakit.simulate(gas, photons=5 * photons, seed=2, sigma_in=sigma_in))


def mist_and_smooth(photons):
    """So many thin, still clumps that each is transparent, against the same gas spread out."""
    mist = clumpy_gas(3000, 14.5, 0, 20, 0.5)
    runs = ((mist, photons), (replace(mist, clumps=None), 10 * photons))
    return differences(*(lyakit.simulate(gas, photons=n, seed=n, sigma_in=15) for gas, n in runs))


def differences(exact, fast):
    """KS and relative difference in f_esc, each with its 95% noise."""
    widths = np.gradient(exact["wavelength"])
    inverse = 1 / int(exact["escaped"]) + 1 / int(fast["escaped"])
    ks = ks_distance(exact["line"].values * widths, fast["line"].values * widths)
    f_esc = abs(float(fast["f_esc"] / exact["f_esc"]) - 1)
    return (ks, 1.36 * inverse**0.5), (f_esc, 1.96 * (inverse * (1 - float(fast["f_esc"]))) ** 0.5)


def main():
    with Report() as report:
        lyakit.simulate(photons=10, v_exp=0, log_nh=17, tau_a=0)
        for (v_exp, log_nh), lart in LART_FASTEST.items():
            photons = 60 * lart
            _, seconds = timed(
                lyakit.simulate,
                photons=photons,
                seed=1,
                workers=1,
                v_exp=v_exp,
                log_nh=log_nh,
                tau_a=0,
            )
            report(f"Photons per CPU second at ({v_exp}, {log_nh})", photons / seconds)
            report("  times LaRT's fastest", photons / seconds / lart, at_least=30)
        comparisons = {
            f"Fast against exact {case[:4]}": (against_exact, *case) for case in EXACT_CASES
        }
        for gas, *source in DUSTY_CLUMPS:
            comparisons[f"The same, clumps {gas}"] = exact_and_fast, clumpy_gas(*gas), *source
        comparisons["Thin, still clumps against smooth gas"] = mist_and_smooth, 40_000
        for label, (compare, *arguments) in comparisons.items():
            (ks, ks_noise), (f_esc, f_noise) = compare(*arguments)
            report(f"{label}: KS (noise {ks_noise:.4f})", ks, at_most=0.01 + ks_noise)
            report(f"  relative f_esc (noise {f_noise:.4f})", f_esc, at_most=0.02 + f_noise)
        for model in read_rows("transfer/clumpy/models.csv"):
            ks, speed = against_clumpy_reference(model, 300_000)
            report(f"{model['file'].stem}: KS beyond noise", ks, at_most=0.01)
            report("  times LaRT's rate", speed, at_least=150)
        for model in reference_models():
            ks, f_esc, allowed = against_reference(model, 200_000)
            report(f"{model['file'].stem}: KS beyond noise", max(ks, 0), at_most=allowed)
            report("  f_esc beyond noise", max(f_esc, 0), at_most=allowed)


if __name__ == "__main__":
    main()
