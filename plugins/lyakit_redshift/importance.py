"""Which wavelengths a redshift network relies on (Gurung-López et al. 2021, Appendix A).

The paper's Eq. 19 is I = σ ω: the standard deviation of a pixel across the training set, times its
weight. Behind a hidden layer a pixel has many weights, so ω is here their net effect: the size of
the answer's derivative by that pixel. For a linear network the two are the same.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from lyakit import Array

EDGES = np.arange(-8, 12.1, 0.5)
PROFILE = np.linspace(-8, 12, 201)
"""Rest Å from line centre: of the bins, and at which the training set is stacked."""
GALAXIES, STEP = 500, 0.05
"""The derivatives are taken for so many of the training set, over this share of σ."""
PERCENTILES = [16, 50, 84]


def measured(
    network: Callable[[Array], Array], inputs: Array, places: Array, centres: Array
) -> dict[str, Any]:
    """The importance of each bin, in the answer's unit, and the stack; in types that JSON holds.

    Args:
        inputs: (n, m) the training set. Its first columns are the profile, at rising `places`.
        places, centres: (m,) each input's rest Å from the maximum, and (n,) the true line centre's.
    """
    rows = np.unique(np.linspace(0, len(inputs) - 1, GALAXIES).astype(int))
    sigma, subset, centres = inputs.std(axis=0), inputs[rows], centres[rows]
    answers, importance = network(subset), np.zeros(EDGES.size - 1)
    for place in np.unique(places):
        # A pixel may enter more than once, on different scales.
        change = abs(network(subset + STEP * sigma * (places == place)) - answers) / STEP
        importance += np.histogram(place - centres, EDGES, weights=change)[0] / rows.size
    count = np.argmax(np.append(np.diff(places), -1) < 0) + 1
    each = zip(subset[:, :count], centres, strict=True)
    profiles = [np.interp(PROFILE, places[:count] - at, flux, 0, 0) for flux, at in each]
    stack = np.percentile(profiles, PERCENTILES, axis=0)
    return {"bins": importance.round(6).tolist(), "stack": stack.round(4).tolist()}


def as_dataset(stored: dict[str, Any]) -> xr.Dataset:
    rest = {"units": "Angstrom"}
    return xr.Dataset(
        {
            "importance": (("offset", "parameter"), np.array(stored["bins"])[:, None], rest),
            "stack": (("percentile", "profile_offset"), stored["stack"]),
        },
        {
            "parameter": ["z_sys"],
            "offset": ("offset", (EDGES[1:] + EDGES[:-1]) / 2, rest),
            "profile_offset": ("profile_offset", PROFILE, rest),
            "percentile": PERCENTILES,
        },
    )
