"""Simulated sightlines through patchy reionisation: their exact damping wings, and the small model
that `lyakit_igm` ships. `--fit` rewrites that model."""

import argparse
import json
from functools import cache

import numpy as np
import xarray as xr
from astropy import constants, units
from astropy.cosmology import Planck18
from scipy.integrate import cumulative_trapezoid

import lyakit
from benchmarks.common import Report, reference
from lyakit import LYA, SPEED_OF_LIGHT
from lyakit_igm import damping, patchy

NEUTRAL = 0.05
"""The first cell with more than this is the bubble's wall."""
MATCHED = np.geomspace(150, 3000, 12)
"""km/s, over which a sightline's strength matches its wing."""
HYDROGEN = (0.755 * Planck18.Ob0 * Planck18.critical_density0 / constants.m_p).cgs.value


@cache
def snapshots():
    return xr.load_dataset(reference("igm/sightlines.nc"))


def exact_depth(snapshot, z, velocity, rows=slice(None), scale=1.0):
    """(sightlines, velocities): the optical depth, summed cell by cell, with astropy's cosmology.

    The snapshot is put at the redshift `z`, with its lengths times `scale`. Beyond its end the gas
    has the snapshot's mean, down to z = 5.3.
    """
    box = snapshots().isel(snapshot=snapshot)
    neutral, cell = box["neutral"].values[rows], scale * float(box["distance"][1])
    along = np.linspace(z, 5.3, 2000)
    distance = cumulative_trapezoid(SPEED_OF_LIGHT / Planck18.H(along).value, -along, initial=0)
    step = cell / 6
    middles = np.arange(step / 2, distance[-1], step)
    at = np.interp(middles, distance, along)
    column = HYDROGEN * (1 + at) ** 2 * step * units.Mpc.to("cm")
    seen = LYA * (1 + velocity / SPEED_OF_LIGHT) * ((1 + z) / (1 + at))[:, None]
    cells = np.minimum(np.rint(middles / cell).astype(int), neutral.shape[1])
    by_cell = np.zeros((neutral.shape[1] + 1, velocity.size))
    np.add.at(by_cell, cells, column[:, None] * lyakit.cross_section(seen))
    return neutral @ by_cell[:-1] + float(box["mean_neutral"]) * by_cell[-1]


def described(snapshot):
    """Each sightline's comoving Mpc to its wall, and the uniform gas beyond that which casts the
    most similar wing."""
    box = snapshots().isel(snapshot=snapshot)
    z, distance = float(box["z"]), box["distance"].values
    is_neutral = np.pad(box["neutral"].values > NEUTRAL, ((0, 0), (0, 1)), constant_values=True)
    wall = (is_neutral.argmax(axis=1) - 0.5) * distance[1]
    uniform = damping.wing_depth(z, MATCHED, wall[:, None] / (1 + z))
    return wall, np.exp(np.log(exact_depth(snapshot, z, MATCHED) / uniform).mean(axis=1))


def fitted():
    """For each snapshot, the Gaussians in the logs that `patchy` interpolates between."""
    rows = []
    for snapshot, mean in enumerate(snapshots()["mean_neutral"].values):
        distance, strength = np.log(described(snapshot))
        tilt, middle = np.polyfit(distance - distance.mean(), strength - np.log(mean), 1)
        scatter = np.std(strength - tilt * distance)
        rows.append([mean, distance.mean(), distance.std(), middle, tilt, scatter])
    return dict(zip(patchy.Table._fields, np.round(rows, 3).T.tolist(), strict=True))


def on_wings(report):
    """The share of a line at +260 km/s that each lets through."""
    rng, velocity = np.random.default_rng(1), np.array([260.0])
    for snapshot, mean in enumerate(snapshots()["mean_neutral"].values):
        z = snapshots()["z"][snapshot]
        values = {"z": np.full(20_000, float(z)), "igm_neutral": np.full(20_000, float(mean))}
        for parameter in patchy.PARAMETERS[1:]:
            values[parameter.name] = parameter.prior.given(values).quantile(rng.random(20_000))
        wing = damping.wing_depth(float(z), velocity, values["igm_bubble"])
        ours = np.exp(-values["igm_wing"] * wing)
        exact = np.exp(-exact_depth(snapshot, float(z), velocity))
        report(f"Neutral fraction {mean:.2f}: mean transmission at +260 km/s", exact.mean())
        report("  the model's, less that", ours.mean() - exact.mean(), -0.03, 0.03)
        report("  its scatter, less theirs", ours.std() - exact.std())


def near_line_centre(z=3.46, count=4000):
    """Rest Å, and the mean transmission there: IGMtransfer's, and that of the priors."""
    rest, theirs = np.loadtxt(reference("igm/igmtransfer_z3.46_mean.txt")).T
    near, igm = abs(rest - LYA) < 4, lyakit.load_degrader("igm").at_redshift(z)
    rng, edges = np.random.default_rng(1), lyakit.bin_edges(rest[near] - LYA)
    values = {p.name: p.default_prior.quantile(rng.random(count)) for p in igm.parameters}
    flat = lyakit.Batch(np.ones((count, near.sum())), edges, values)
    return rest[near], theirs[near], igm.prepare(xr.Dataset(attrs={"z": z}))(flat).flux.mean(axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    if parser.parse_args().fit:
        lines = (f" {json.dumps(name)}: {column}" for name, column in fitted().items())
        patchy.FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        return
    with Report() as report:
        on_wings(report)
        rest, theirs, ours = near_line_centre()
        speed = (rest - LYA) * lyakit.KMS_PER_ANGSTROM
        for low, high in ((-1000, -300), (-300, 0), (0, 150), (150, 500)):
            within = (speed > low) & (speed < high)
            report(f"z = 3.46, {low} to {high} km/s: IGMtransfer's mean", theirs[within].mean())
            report("  ours", ours[within].mean())


if __name__ == "__main__":
    main()
