"""`lyakit.simulate`: full radiative transfer of one model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit._support.arrays import Array, bin_edges
from lyakit._support.constants import KMS_PER_ANGSTROM, LYA
from lyakit._support.errors import LyakitError, unknown_name
from lyakit._support.parallel import map_in_threads, resolve_seed
from lyakit._support.progress import progress_of
from lyakit.interfaces.geometry import Geometry
from lyakit.model.offsets import offset_grid
from lyakit.model.parameters import Parameter, check_values
from lyakit.registry import load_geometry
from lyakit.transfer.engine import Engine
from lyakit.transfer.gas import Gas

FAST_CHUNK, EXACT_CHUNK = 8192, 256
"""Photons that share a seed. Fixed, so that the result is the same for any number of workers."""
PHOTONS = Parameter("photons", 1, 1e11)
HALF_RANGE = Parameter("half_range", 1e-3, 200, unit="Angstrom")
SIGMA_IN = Parameter("sigma_in", 0, 1e4, unit="km/s")

Source = Callable[[np.random.Generator, int], Array]


def simulate(
    geometry: str | Geometry | Gas = "thin-shell",
    *,
    photons: float = 100_000,
    seed: int | None = None,
    source: Literal["line", "flat"] = "line",
    half_range: float = 60.0,
    temperature: float | None = None,
    exact: bool = False,
    offsets: Array | None = None,
    workers: int | None = None,
    progress: bool = False,
    **values: float,
) -> xr.Dataset:
    """Follow photons from a central source through the gas.

    Args:
        geometry: a geometry that describes its gas, or a `Gas` with any radial laws.
        photons: how many to inject.
        seed: the same seed gives the same result for any number of workers.
        source: a "line", Gaussian with dispersion `sigma_in` (km/s; monochromatic if that is zero
            or left out), or "flat" over ±`half_range` rest Å.
        temperature: K, in place of the gas's own.
        exact: follow every scattering. Far slower in thick, slow gas.
        offsets: ascending bin centres in rest Å from line centre; by default the geometry's.
        workers: threads; by default, all cores.
        progress: whether to report progress on standard error.
        values: the geometry's gas parameters, and `sigma_in`.

    Returns:
        `line`, the escaped photons per injected photon per Å, and `line_error`, on rest-frame
        `wavelength`; `f_esc`, the share that escapes at any wavelength; and the photon counts
        `escaped` and `absorbed`. With cones, `line` and `f_esc` are as the observer's view makes
        them seem, so `f_esc` can exceed 1.
    """
    if "ew_in" in values:
        raise LyakitError("simulate runs one source at a time, so it takes no ew_in.")
    geometry = geometry if isinstance(geometry, Gas) else load_geometry(geometry)
    names = [] if isinstance(geometry, Gas) else [p.name for p in geometry.parameters]
    if temperature is not None and "temperature" in names:
        values["temperature"], temperature = temperature, None
    gas, default_offsets = _gas_and_offsets(geometry, values)
    gas = gas if temperature is None else replace(gas, temperature=temperature)
    draw = _source(source, float(values.get("sigma_in", 0)), HALF_RANGE.one(half_range))
    offsets = default_offsets if offsets is None else np.asarray(offsets, float)
    if offsets.ndim != 1 or offsets.size < 2 or not (np.diff(offsets) > 0).all():
        raise LyakitError("offsets must be two or more ascending bin centres.")
    edges = bin_edges(offsets)
    photons, seed = PHOTONS.whole(photons), resolve_seed(seed)
    engine = Engine(gas, exact)
    sky = gas.sky_in_view
    chunk = EXACT_CHUNK if exact else FAST_CHUNK

    def run(start: int) -> Array:
        """The observer's photons by bin, with one more beyond each end; then all that escaped."""
        rng = np.random.default_rng([seed, start])
        fates = engine.run(draw(rng, min(chunk, photons - start)), rng)
        counted = fates.escaped & fates.in_view
        counts = np.bincount(np.searchsorted(edges, fates.offset[counted]), None, edges.size + 1)
        return np.append(counts, fates.escaped.sum())

    starts = range(0, photons, chunk)
    chunks = progress_of(map_in_threads(run, starts, workers), len(starts), "Transfer", progress)
    totals = sum(chunks, np.zeros(edges.size + 2, int))
    counts, escaped, per_photon = totals[:-1], int(totals[-1]), 1 / (photons * sky * np.diff(edges))
    per_angstrom = {"units": "1/Angstrom"}
    attrs: dict[str, Any] = {"photons": photons, "seed": seed, "source": source, **values}
    return xr.Dataset(
        {
            "line": ("wavelength", counts[1:-1] * per_photon, per_angstrom),
            "line_error": ("wavelength", np.sqrt(counts[1:-1]) * per_photon, per_angstrom),
            "f_esc": counts.sum() / (photons * sky),
            "f_esc_error": np.sqrt(counts.sum() * (1 - counts.sum() / photons)) / (photons * sky),
            "escaped": escaped,
            "absorbed": photons - escaped,
        },
        {"wavelength": ("wavelength", LYA + offsets, {"units": "Angstrom", "frame": "rest"})},
        attrs | {"mode": "exact" if exact else "fast", "temperature": float(gas.temperature)},
    )


def save_simulation(run: xr.Dataset, path: storage.PathLike, overwrite: bool = False) -> None:
    """Write what `simulate` returned: as netCDF if `path` ends in .nc, or else as text."""
    storage.save_columns(run, path, "simulation", ["wavelength", "line", "line_error"], overwrite)


def _gas_and_offsets(geometry: Geometry | Gas, values: dict[str, float]) -> tuple[Gas, Array]:
    for name in (name for name, value in values.items() if np.ndim(value)):
        raise LyakitError(f"simulate runs one model, so {name} must be a single number.")
    if isinstance(geometry, Gas):
        check_values([SIGMA_IN], values)
        return geometry, offset_grid()
    return geometry.gas(check_values([SIGMA_IN, *geometry.parameters], values)), geometry.offsets


def _source(kind: str, sigma_in: float, half_range: float) -> Source:
    if kind == "line":
        return lambda rng, n: (
            rng.normal(0, sigma_in / KMS_PER_ANGSTROM, n) if sigma_in else np.zeros(n)
        )
    if kind != "flat":
        raise unknown_name("source", kind, ["line", "flat"])
    if sigma_in:
        raise LyakitError("A flat source has no sigma_in. Leave one of the two out.")
    return lambda rng, n: rng.uniform(-half_range, half_range, n)
