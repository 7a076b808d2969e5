"""Contract checks for plugins, to call from a test. An AssertionError names the fault.

Each takes an instance, a class, or the name of an installed plugin.
"""

from lyakit.testing.files import check_instrument, check_reader
from lyakit.testing.methods import check_estimator, check_fitter
from lyakit.testing.models import check_degrader, check_geometry

__all__ = [
    "check_degrader",
    "check_estimator",
    "check_fitter",
    "check_geometry",
    "check_instrument",
    "check_reader",
]
