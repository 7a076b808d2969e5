"""Which wavelengths `nn-uniform` relies on, beside Appendix A of Gurung-López et al. (2021).

The paper finds most of the importance from line centre to 5 Å at z = 2.2 and 3, with some from -1
to 15 Å; and at z = 5.7 mainly within 2 Å, with little to the blue or beyond 5 Å.
"""

import argparse

import lyakit
from benchmarks.common import Report

RANGES = {"blue of -1 Å": (-99, -1), "-1 to 0 Å": (-1, 0), "0 to 2 Å": (0, 2), "2 to 5 Å": (2, 5)}
RANGES |= {"beyond 5 Å": (5, 99)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--geometry", default="thin-shell")
    parser.add_argument("--output", help="the start of the name of each survey's folder")
    given = parser.parse_args()
    with Report() as report:
        for z in (2.2, 3.0, 5.7):
            study = {
                "estimators": ["nn-uniform"],
                "training_share": 0.5,
                "population": {"z": z, "box": 120, "components": 2, "geometry": given.geometry},
                "quality": [{"ideal": True, "galaxies": 2000}],
                "stack_by": [],
            }
            folder = given.output and f"{given.output}{z}"
            found = lyakit.run_survey(study, folder, workers=1, progress=False).squeeze()
            share = found["importance"] / found["importance"].sum()
            report(f"z = {z}: scatter, rest Å", float(found["sigma"]))
            for label, ends in RANGES.items():
                within = float(share.sel(offset=slice(*ends)).sum())
                report(f"  share of the importance, {label}", within)


if __name__ == "__main__":
    main()
