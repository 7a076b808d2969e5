"""The flux unit of a stack, by how its members were normalised."""

import xarray as xr

RELATIVE_UNITS = {"continuum": "continuum = 1", "peak": "peak = 1"}
"""A flux in one of these is the same in any frame."""
UNITS = RELATIVE_UNITS | {"flux": "1/Angstrom", "luminosity": "erg/s/Angstrom"}
PHOTOMETRIC_ERROR = "photometric_error"
"""The attribute of a stack whose continuum is 1 by photometry, which holds the error of that."""


def dimming_of(stack: xr.Dataset, stretch: float) -> float:
    """The stack's rest-frame flux density over that at 1 + z = `stretch`."""
    return 1.0 if stack["flux"].attrs.get("units") in RELATIVE_UNITS.values() else stretch
