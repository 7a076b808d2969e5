"""Clumps that flow and move at random, after Gronke & Dijkstra (2016) and Li & Gronke (2022)."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

import lyakit
from lyakit import Parameter

DATA = Path(__file__).parent / "data"
CORE_RADIUS, CAVITY = 0.1, 0.01
V_EXP, LOG_NH, TAU_A = lyakit.EmulatedGeometry.gas_parameters


class Clumpy(lyakit.EmulatedGeometry):
    """Clumps whose number density falls as 1 / (r² + 0.1²), with the mean flow v_exp r^alpha."""

    name = "clumpy"
    gas_parameters = (
        Parameter("f_cov", 1, 300, True, description="clumps on a radial ray, on average"),
        replace(LOG_NH, description="log10 of the mean H I column in cm⁻²"),
        Parameter("sigma_clumps", 0, 250, unit="km/s", description="the clumps' random velocity"),
        replace(V_EXP, description="flow at the outer edge; negative is inflow"),
        Parameter("alpha", 0, 1, description="power of the radius that the flow follows"),
        TAU_A,
    )
    mirrored = "v_exp"
    emulator_file = DATA / "clumpy.nc"
    recipe_file = DATA / "clumpy.toml"
    calibration = DATA / "calibration.json"

    def gas(self, values: lyakit.Values) -> lyakit.Gas:
        return lyakit.Gas(
            values["log_nh"],
            lambda r: values["v_exp"] * r ** values["alpha"],
            values["tau_a"],
            lambda r: 1 / (r**2 + CORE_RADIUS**2),
            inner_radius=CAVITY,
            clumps=lyakit.Clumps(values["f_cov"], values["sigma_clumps"]),
        )

    def derived(self, values: lyakit.Values) -> Mapping[str, xr.Variable]:
        about = {"long_name": "share of the source's sky that no clump covers"}
        uncovered = xr.Variable("sample", np.exp(-values["f_cov"]), about)
        return {**super().derived(values), "f_uncovered": uncovered}


@lyakit.hookimpl
def lyakit_geometries() -> list[type[lyakit.Geometry]]:
    return [Clumpy]
