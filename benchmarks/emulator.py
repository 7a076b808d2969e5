"""A geometry's emulator against fresh transfer runs that it was not trained on, and its speed."""

import argparse

import numpy as np
from matplotlib.figure import Figure

import lyakit
from benchmarks.common import Report, draw_from_priors, peak_megabytes, read_rows, timed
from benchmarks.engine import KS_999
from lyakit._support.arrays import bin_edges, ks_distance, running_total
from lyakit._support.progress import progress_of

ESCAPED, LEAST_F_ESC = 200_000, 0.01
TARGETS = dict.fromkeys(("thin-shell", "turbulent-shell", "clumpy"), (0.005, 0.02))
OTHER_TARGETS = (0.008, 0.03)
"""Median and 95th percentile of KS."""


def fresh_run(geometry, values, rng, seconds, **source):
    """Light per injected photon by bin, in two independent halves; None if too little escapes."""
    values = {name: value for name, value in values.items() if name != "ew_in"}

    def run(photons):
        return lyakit.simulate(
            geometry, photons=photons, seed=rng.integers(2**31), workers=1, **values, **source
        )

    run(1)  # The tables for a new temperature take longer than the pilot.
    pilot, spent = timed(run, 4000)
    if pilot["f_esc"] <= LEAST_F_ESC:
        return None
    photons = min(
        ESCAPED / float(pilot["f_esc"]) / geometry.gas(values).sky_in_view, 4000 * seconds / spent
    )
    widths = np.diff(bin_edges(geometry.offsets))
    return np.array([run(photons / 2)["line"].values * widths for _ in range(2)])


def fresh_models(geometry, count, seed, seconds):
    """Draws from the priors: one in ten with a monochromatic source, and one in ten an inflow."""
    rng = np.random.default_rng(seed)
    found = 0
    while found < count:
        values = draw_from_priors(geometry, rng)
        values["sigma_in"] *= found % 10 != 0
        values["v_exp"] = abs(values["v_exp"]) * (-1 if found % 10 == 5 else 1)
        line = fresh_run(geometry, values, rng, seconds)
        if line is not None:
            found += 1
            source = {"source": "flat", "half_range": 60}
            flat = fresh_run(geometry, values | {"sigma_in": 0}, rng, seconds / 4, **source)
            yield values, line, flat * 120


def emulated(geometry, values):
    """The line and the continuum, as light in each bin."""
    flux = geometry.profile(**values | {"ew_in": [0, 1000]}).values
    widths = np.diff(bin_edges(geometry.offsets))
    return (flux[1] - flux[0]) / 1000 * widths, flux[0] * widths


def against_lart(model):
    """The turbulent shell's KS from a run of LaRT, beyond that run's noise at 99.9%."""
    geometry = lyakit.load_geometry("turbulent-shell")
    low, high, fraction = np.loadtxt(model["file"], delimiter=",", skiprows=1).T
    line = emulated(geometry, {p.name: model.get(p.name) for p in geometry.parameters})[0]
    total = np.interp([low[0], *high], bin_edges(geometry.offsets), running_total(line))
    noise = KS_999 / np.sqrt(model["photons"] * model["f_esc"])
    return max(ks_distance(np.diff(total), fraction) - noise, 0)


def against_thin_shell(count):
    """KS between the two shells' lines at the coldest Doppler parameter, over the prior."""
    thin, turbulent = map(lyakit.load_geometry, ("thin-shell", "turbulent-shell"))
    rng = np.random.default_rng(1)
    return [
        ks_distance(emulated(thin, values)[0], emulated(turbulent, values | {"doppler_b": 13})[0])
        for values in (draw_from_priors(thin, rng) for _ in range(count))
        if thin.escape_fraction(**values) > LEAST_F_ESC
    ]


def score(geometry, models, report):
    near = abs(geometry.offsets) < 10
    rows = []
    for values, line, flat in models:
        our_line, our_flat = emulated(geometry, values)
        rows.append(
            [
                ks_distance(our_line, line.mean(axis=0)),
                ks_distance(*line) / 2,
                abs(float(geometry.escape_fraction(**values)) / line.mean(axis=0).sum() - 1),
                ks_distance(our_flat[near], flat.mean(axis=0)[near]),
                ks_distance(*flat[:, near]) / 2,
                abs(our_flat[near].sum() / flat.mean(axis=0)[near].sum() - 1),
            ]
        )
    median, worst = np.nanpercentile(rows, [50, 95], axis=0)
    targets = TARGETS.get(geometry.name, OTHER_TARGETS)
    report(f"Line, {len(rows)} runs: median KS", median[0], at_most=targets[0])
    report("  95th percentile", worst[0], at_most=targets[1])
    report("  largest", np.max(rows, axis=0)[0])
    report("  noise floor, median", median[1])
    report("  noise floor, 95th percentile", worst[1])
    report("Escape fraction: median relative error", median[2], at_most=0.02)
    report("  95th percentile", worst[2])
    report("Continuum within 10 Å: median KS", median[3])
    report("  95th percentile", worst[3])
    report("  noise floor, median", median[4])
    report("  median relative error of its level", median[5])
    return np.array(rows)[:, 0]


def plot(geometry, models, distances, path):
    """The worst, some middling and the best of the runs, to look for ripple."""
    figure = Figure((16, 12), layout="constrained")
    order = np.argsort(-distances)[np.r_[0:8, np.linspace(8, len(models) - 1, 8).astype(int)]]
    widths = np.diff(bin_edges(geometry.offsets))
    for axes, index in zip(figure.subplots(4, 4).flat, order, strict=True):
        values, line, flat = models[index]
        our_line, our_flat = emulated(geometry, values)
        scale = np.sort(our_line / widths)[-2]
        for run, ours, unit, colour in ((line, our_line, scale, "C1"), (flat, our_flat, 2, "C0")):
            axes.plot(
                geometry.offsets, run.mean(axis=0) / widths / unit, color="0.7", linewidth=0.5
            )
            axes.plot(geometry.offsets, ours / widths / unit, color=colour, linewidth=1)
        axes.set_xscale("asinh")
        axes.set(ylim=(0, 1.3), xlabel="Rest Å from line centre")
        settings = " ".join(f"{value:.3g}" for name, value in values.items() if name != "ew_in")
        axes.set_title(f"{settings}: KS {distances[index]:.4f}", size="medium")
    figure.savefig(path)


def population_costs(geometry, count=300_000):
    """CPU microseconds for each profile, streamed, and for each escape fraction."""
    rng = np.random.default_rng(0)
    values = {p.name: p.default_prior.quantile(rng.random(count)) for p in geometry.parameters}
    geometry.profile(**{name: column[:10] for name, column in values.items()})
    _, profiles = timed(lambda: sum(len(piece) for piece in geometry.iter_profiles(**values)))
    _, fractions = timed(geometry.escape_fraction, **values)
    return profiles / count * 1e6, fractions / count * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("geometry", nargs="?", default="thin-shell")
    parser.add_argument("--runs", type=int, default=120)
    parser.add_argument("--seconds", type=float, default=60, help="the most for one run")
    parser.add_argument("--plot", help="an image of the runs beside the emulator")
    arguments = parser.parse_args()
    geometry = lyakit.load_geometry(arguments.geometry)
    with Report() as report:
        report("Emulator file, MB", geometry.emulator_file.stat().st_size / 1e6, at_most=3)
        profile, fraction = population_costs(geometry)
        report("Of 300,000: CPU microseconds a profile", profile, at_most=30)
        report("  an escape fraction", fraction)
        report("  peak memory, MB", peak_megabytes(), at_most=1000)
        if geometry.name == "turbulent-shell":
            for model in read_rows("transfer/turbulent/models.csv"):
                report(f"{model['file'].stem}: KS beyond noise", against_lart(model), None, 0.005)
            distances = against_thin_shell(500)
            report("Against thin-shell at b = 13: median KS", np.median(distances), None, 0.005)
            report("  95th percentile", np.percentile(distances, 95), None, 0.02)
        models = fresh_models(geometry, arguments.runs, 2026, arguments.seconds)
        models = list(progress_of(models, arguments.runs, "Fresh runs", True))
        distances = score(geometry, models, report)
        if arguments.plot:
            plot(geometry, models, distances, arguments.plot)


if __name__ == "__main__":
    main()
