"""The lines that are sought, from a TOML file whose heading explains it."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lyakit._support.arrays import Array, groups_of
from lyakit._support.constants import LYA, SPEED_OF_LIGHT

FILE = Path(__file__).parent / "data" / "lines.toml"
LYMAN_ALPHA = "Lyα"
BROAD = 1000.0
"""km/s. Wider lines are those of active nuclei and of stars."""


class Tracer(NamedTuple):
    """Gas whose lines lie `offset` km/s to the red of systemic, with a `scatter` between galaxies.
    `groups`, (G,), marks its own."""

    offset: float
    scatter: float
    groups: Array


class LineList(NamedTuple):
    """L lines in G groups.

    Attributes:
        names, laboratory, rest, group, tracer, ratio, fwhm: (L,). `rest` is the `laboratory`
            wavelength with the group's offset, and `ratio` is negative for absorption.
        first: (G,) the position of each group's first line.
        ew: (G,) the size of its typical equivalent width.
        odds: by name, those of a line that is taken for Lyα being that one.
    """

    names: Array
    laboratory: Array
    rest: Array
    group: Array
    tracer: Array
    ratio: Array
    fwhm: Array
    first: Array
    ew: Array
    tracers: dict[str, Tracer]
    odds: dict[str, float]


@cache
def line_list() -> LineList:
    table = tomllib.loads(FILE.read_text("utf-8"))
    groups, tracers = table["group"], table["tracers"]
    names, rest, ratio = zip(*(line for entry in groups for line in entry["lines"]), strict=True)
    group = np.repeat(np.arange(len(groups)), [len(entry["lines"]) for entry in groups])
    kinds = np.array([entry.get("tracer", "nebular") for entry in groups])
    offset = np.array(
        [tracers.get(kind, entry)["offset"] for kind, entry in zip(kinds, groups, strict=True)]
    )
    ew = np.array([entry["ew"] for entry in groups], float)
    return LineList(
        names=np.array(names),
        laboratory=np.array(rest),
        rest=np.array(rest) * (1 + offset[group] / SPEED_OF_LIGHT),
        group=group,
        tracer=kinds[group],
        ratio=np.array(ratio) * np.sign(ew)[group],
        fwhm=np.array([entry.get("fwhm", 150.0) for entry in groups])[group],
        first=np.searchsorted(group, np.arange(len(groups))),
        ew=abs(ew),
        odds=table["odds"],
        tracers={name: Tracer(**fields, groups=kinds == name) for name, fields in tracers.items()},
    )


class Features(NamedTuple):
    """The F distinct narrow lines, each as the group in which it is strongest has it.

    Attributes:
        names, rest, fwhm: (F,).
        ew: (F,) the typical equivalent width, which is negative for absorption.
        group: (F,).
        flux: (F,) the typical flux over the continuum at Lyα, if that falls as λ⁻².
    """

    names: Array
    rest: Array
    fwhm: Array
    ew: Array
    group: Array
    flux: Array


@cache
def features() -> Features:
    lines = line_list()
    ew, narrow = lines.ew[lines.group] * lines.ratio, np.flatnonzero(lines.fwhm <= BROAD)
    flux = ew * (LYA / lines.rest[lines.first[lines.group]]) ** 2
    each = [narrow[rows] for rows in groups_of((lines.laboratory * np.sign(ew))[narrow].tolist())]
    main = np.array([same[abs(flux[same]).argmax()] for same in each])
    return Features(
        names=lines.names[main],
        rest=np.array([lines.rest[same].mean() for same in each]),
        fwhm=np.array([lines.fwhm[same].max() for same in each]),
        ew=(flux * (lines.rest / LYA) ** 2)[main],
        group=lines.group[main],
        flux=flux[main],
    )
