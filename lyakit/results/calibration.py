"""From the model's redshift `z` to the systemic redshift `z_sys`.

Real galaxies are not the model, so its `z` misses theirs by far more than its error bar. A
calibration is that miss as measured on galaxies of known redshift: a linear correction, and the
scatter that remains.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from lyakit._support.arrays import Array, Values, shuffled_ranks
from lyakit._support.constants import LYA
from lyakit.remarks import Remarks, add_remark, notes_of, remark, warnings_of
from lyakit.results import light_profile

TAILS = 5
"""Degrees of freedom of the scatter, a Student's t: a few galaxies miss by far more than most."""
RESOLUTION_FACTOR = 3.0
REDSHIFT_MARGIN = 0.5
"""Beyond these, a spectrum is far from the galaxies behind a calibration."""


@dataclass(frozen=True)
class Term:
    """`slope` rest Å per unit of a feature, about its mean, and held flat beyond low..high."""

    slope: float
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Calibration:
    """`offset` and `scatter` (half the 68% interval) are rest Å. The rest describe the galaxies,
    and how they were fitted: behind the `igm` or not, and with what `misfit`, if that matters."""

    fitter: str
    resolution: float
    galaxies: int
    max_z: float
    offset: float
    scatter: float
    terms: Mapping[str, Term]
    igm: bool = False
    misfit: float | None = None

    @staticmethod
    def nearest(
        path: Path | None, method: str, resolution: float, without: Collection[str] = ()
    ) -> "Calibration | None":
        """Of those that `all_for` gives with no IGM, the nearest in resolving power."""
        candidates = Calibration.all_for(path, method, without, igm=False, misfit=None)
        return min(candidates, key=lambda c: abs(np.log(c.resolution / resolution)), default=None)

    @staticmethod
    def all_for(
        path: Path | None, method: str, without: Collection[str], igm: bool, misfit: float | None
    ) -> "list[Calibration]":
        """Of a JSON file's calibrations for this method that use none of the features in `without`,
        or were made behind the IGM: the most alike in `igm`, and then in `misfit`."""

        def unlikeness(c: Calibration) -> tuple[bool, float]:
            return c.igm != igm, 0 if c.misfit is None or misfit is None else abs(c.misfit - misfit)

        known = _read(path, path.stat().st_mtime_ns) if path else []
        usable = [
            c for c in known if c.fitter == method and (c.igm or not c.terms.keys() & without)
        ]
        return [c for c in usable if unlikeness(c) == min(map(unlikeness, usable))]

    def draws(self, z: Array, features: Values, count: int) -> Array:
        """`count` evenly spaced quantiles of `z_sys`, (n, count), for each of n raw redshifts."""
        shift = np.reshape(self.correction(features), (-1, 1)) + self.scatter * _scatter(count)
        return np.asarray(z[:, None] + (1 + z[:, None]) * shift / LYA)

    def corrected(self, z: Array, features: Values) -> Array:
        """Samples of `z_sys` from those of `z` and of the features, each (n, k) or (n, 1)."""
        scatter = self.scatter * _scatter(z.shape[1])[shuffled_ranks(z.shape[1])]
        return np.asarray(z + (1 + z) * (self.correction(features) + scatter) / LYA)

    def remarks(
        self, medians: Values, z: Array, resolution: Array
    ) -> tuple[list[str], list[dict[str, str]]]:
        """For each of n lines, a note on what was applied, and a warning if it is unlike the
        galaxies. `medians` are those of its features."""
        remarks: Remarks = [[] for _ in z]
        self.add_remarks(remarks, medians, z, resolution)
        return [notes_of(row)[0] for row in remarks], list(map(warnings_of, remarks))

    def add_remarks(self, remarks: Remarks, medians: Values, z: Array, resolution: Array) -> None:
        """The same, as codes with values that are added to each line's `remarks`."""
        correction = np.broadcast_to(self.correction(medians), z.shape)
        about = {"scatter": self.scatter, "galaxies": self.galaxies, "igm": self.igm}
        add_remark(remarks, True, "z_sys.calibrated", correction=correction, **about)
        is_farther = z > self.max_z + REDSHIFT_MARGIN
        is_other = abs(np.log(resolution / self.resolution)) > np.log(RESOLUTION_FACTOR)
        is_beyond = {
            name: abs(medians[name] - (term.high + term.low) / 2) > 0.7 * (term.high - term.low)
            for name, term in self.terms.items()
        }
        for row in np.flatnonzero(np.any([is_farther, is_other, *is_beyond.values()], axis=0)):
            features = [_in_words(name) for name, rows in is_beyond.items() if rows[row]]
            flag = remark(
                "calibration_extrapolated.galaxy",
                max_z=self.max_z if is_farther[row] else None,
                resolution=self.resolution if is_other[row] else None,
                features=list(dict.fromkeys(features)),
            )
            remarks[row].append(flag)

    def correction(self, features: Values) -> Array | float:
        """Rest Å to add to the model's line centre."""
        return self.offset + sum(
            term.slope * np.nan_to_num(np.clip(features[name], term.low, term.high) - term.mean)
            for name, term in self.terms.items()
        )


def _in_words(feature: str) -> str:
    if feature in light_profile.NAMES:
        return "line's shape"
    return feature.removeprefix("log10_").replace("peak_offset", "peak's offset")


@cache
def _read(path: Path, _modified: int) -> list[Calibration]:
    return [
        Calibration(**entry | {"terms": {name: Term(**t) for name, t in entry["terms"].items()}})
        for entry in json.loads(path.read_text("utf-8"))["calibrations"]
    ]


@lru_cache(maxsize=8)
def _scatter(count: int) -> Array:
    """Evenly spaced quantiles, which keep the percentiles of `z_sys` free of sampling noise."""
    return np.asarray(stdtrit(TAILS, (np.arange(count) + 0.5) / count) / stdtrit(TAILS, 0.84))
