"""`lyakit survey` at the size of Gurung-López et al. (2021), with ideal profiles."""

import sys
import tempfile
from pathlib import Path

import xarray as xr

from benchmarks.common import Report
from benchmarks.processes import measured

BOX = 542.16
STUDY = "population = {{ box = {box}, components = 2 }}"


def run(folder, box):
    folder.mkdir()
    (folder / "study.toml").write_text(STUDY.format(box=box))
    cost = measured([sys.executable, "-m", "lyakit", "survey", folder / "study.toml", "-o", folder])
    return xr.load_dataset(folder / "survey.nc").isel(quality=0), cost


def main():
    with tempfile.TemporaryDirectory() as name, Report() as report:
        _, eighth = run(Path(name, "small"), BOX / 2)
        found, whole = run(Path(name, "large"), BOX)
        report(f"{found.attrs['galaxies']:,} galaxies: seconds", whole.seconds, at_most=900)
        report("  all processes together, MB", whole.total_megabytes, at_most=4000)
        report("  time over that of an eighth as many", whole.seconds / eighth.seconds, None, 10)
        for estimator in found["estimator"].values:
            one = found.sel(estimator=estimator)
            label = f"{estimator}: scatter, rest Å (mean {float(one['mean']):+.3f})"
            report(label, float(one["sigma"]), at_most=0.11 if estimator == "nn-uniform" else None)
            for kind in ("predicted", "weighted"):
                gap = float(abs(one["measured_damping"] - one[f"{kind}_damping"]).max())
                report(f"  largest gap between measured and {kind} damping", gap, at_most=0.03)
            for name in ("monopole", "quadrupole"):
                report(f"  the {name} converges from, Mpc/h", float(one[f"{name}_scale"]))


if __name__ == "__main__":
    main()
