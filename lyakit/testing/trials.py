"""What the checks share: two mock lines, and the wording of a fault."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from lyakit._support.errors import LyakitError
from lyakit._support.parallel import single_threaded
from lyakit.finding.finder import find_lines
from lyakit.finding.members import Member
from lyakit.finding.whole import WholeSpectrum
from lyakit.finding.windows import LineWindows
from lyakit.interfaces.geometry import Geometry
from lyakit.model.mocks import mock
from lyakit.model.parameters import GivenValues
from lyakit.registry import load_geometry
from lyakit.spectra.many import Spectra
from lyakit.spectra.spectrum import make_spectrum

Z = 3.0
SHELL: dict[str, Any] = {"v_exp": 150, "log_nh": 19.3, "tau_a": 0.2, "ew_in": 60, "sigma_in": 180}
APART = np.array([Z, Z + 0.02])
"""The redshifts of two mocks, 1500 km/s apart, so that no one answer serves for both."""

Require = Callable[[Any, str], None]


@contextmanager
def checking(kind: str, part: Any) -> Iterator[Require]:
    name = getattr(part, "name", None)

    def require(condition: Any, fault: str) -> None:
        if not condition:
            raise AssertionError(f"The {kind} {name or type(part).__name__!r} {fault}.")

    require(isinstance(name, str) and name, "has no name")
    try:
        with single_threaded():
            yield require
    except LyakitError as error:
        raise AssertionError(str(error)) from error
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"The {kind} {name!r} raised {error!r}.") from error


def usual_values(geometry: Geometry) -> dict[str, float]:
    """For each parameter, that of the usual shell if its prior allows, and else its median."""
    values = {}
    for parameter in geometry.parameters:
        prior, usual = parameter.default_prior, SHELL.get(parameter.name, np.nan)
        is_allowed = prior.low < usual < prior.high
        values[parameter.name] = usual if is_allowed else float(prior.quantile(np.array(0.5)))
    return values


def mock_lines(geometry: Any = "thin-shell", truth: Mapping[str, Any] = SHELL) -> list[LineWindows]:
    """Two lines at the redshifts APART. The second has other gas, but for its first parameter."""
    values = dict(truth)
    for p in load_geometry(geometry).parameters[1:]:
        share = float(p.default_prior.cdf(p.check(GivenValues(truth)[p.name])))
        other = p.default_prior.quantile(np.array(share + np.copysign(0.1, 0.5 - share)))
        values[p.name] = [truth[p.name], float(other)]
    both = mock(geometry, z=APART, fwhm=1.0, snr=30, seed=1, igm="none", **values)
    columns = (both[name].values for name in ("wavelength", "flux", "error", "fwhm"))
    found = find_lines(Spectra(*np.broadcast_arrays(*columns)), APART, xr.Dataset(attrs=both.attrs))
    for error in found.failures.values():
        raise error
    return found.windows


def nebular_spectra() -> list[LineWindows]:
    """Two whole spectra at the redshifts APART, with Hβ, [O III] and Hα on a flat continuum."""
    wavelength, rng = np.geomspace(18_000, 28_000, 1200), np.random.default_rng(1)
    rest, heights = np.array([[4862.7], [4960.3], [5008.2], [6564.6]]), np.array([10, 15, 45, 30])
    offsets = np.log(wavelength / (1 + APART[:, None, None]) / rest) / 5e-4
    windows = []
    for z, flux in zip(APART, rng.normal(1 + heights @ np.exp(-(offsets**2) / 2)), strict=True):
        member = Member.of(make_spectrum(wavelength, flux, 1, resolution=1000, unit="Angstrom"))
        windows.append(WholeSpectrum(member, z, (), None).everything)
    return windows
