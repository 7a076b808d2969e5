"""The thin shell of Gurung-López et al. (2022, §2.1), and the same with turbulence."""

from dataclasses import replace
from pathlib import Path

import lyakit

DATA = Path(__file__).parent / "data"


class ThinShell(lyakit.EmulatedGeometry):
    """A uniform shell from 0.9 to 1 outer radii, at one speed."""

    name = "thin-shell"
    mirrored = "v_exp"
    emulator_file = DATA / "thin_shell.nc"
    recipe_file = DATA / "thin_shell.toml"
    calibration = DATA / "calibration.json"

    def gas(self, values: lyakit.Values) -> lyakit.Gas:
        return lyakit.Gas(values["log_nh"], values["v_exp"], values["tau_a"], inner_radius=0.9)


class TurbulentShell(ThinShell):
    """The thin shell with a free Doppler parameter, as Verhamme et al. (2006) have it."""

    name = "turbulent-shell"
    gas_parameters = (
        *ThinShell.gas_parameters,
        lyakit.Parameter(
            "doppler_b", 13, 150, True, "km/s", "Doppler parameter, thermal and turbulent"
        ),
    )
    emulator_file = DATA / "turbulent_shell.nc"
    recipe_file = DATA / "turbulent_shell.toml"
    calibration = DATA / "turbulent_calibration.json"

    def gas(self, values: lyakit.Values) -> lyakit.Gas:
        temperature = lyakit.temperature_from_doppler_b(values["doppler_b"])
        return replace(super().gas(values), temperature=temperature)


@lyakit.hookimpl
def lyakit_geometries() -> list[type[lyakit.Geometry]]:
    return [ThinShell, TurbulentShell]
