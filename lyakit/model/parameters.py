"""A model's parameters, and checks of the values that users give them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError, unknown_name
from lyakit.model.priors import Gaussian, LogUniform, Prior, Uniform

RESERVED = (
    *("z", "z_sys", "f_esc", "f_esc_gas", "f_igm", "sample", "wavelength", "flux", "error"),
    *("fwhm", "resolution", "instrument", "lsf", "pixel", "snr", "seed", "igm", "geometry"),
)
"""Names that results and mocks use, so that no plugin's parameter can."""


@dataclass(frozen=True)
class Parameter:
    """A number that a model depends on.

    Attributes:
        low, high: the range over which the model is valid.
        log: whether the value is a scale, to be sampled and plotted by its logarithm.
        prior: what fits assume; by default uniform, or log-uniform, over the range.
        of_galaxies: the distribution of real galaxies, if that is known. It takes the place of
            `prior` unless the user asks for flat priors.
    """

    name: str
    low: float
    high: float
    log: bool = False
    unit: str = ""
    description: str = ""
    prior: Prior | None = None
    of_galaxies: Prior | None = None

    @property
    def default_prior(self) -> Prior:
        return self.prior or (LogUniform if self.log else Uniform)(self.low, self.high)

    def check(self, value: Any) -> Array:
        """`value` as floats, if all of it lies in range. An astropy Quantity is converted."""
        if hasattr(value, "to_value"):
            if not value.unit.is_equivalent(self.unit):
                raise LyakitError(
                    f"{self.name} must be in {self.unit or 'no unit'}, not {value.unit}."
                )
            value = value.to_value(self.unit)
        elif isinstance(value, tuple | list) and any(hasattr(item, "to_value") for item in value):
            value = [self.check(item) for item in value]
        try:
            array = np.asarray(value, float)
        except (TypeError, ValueError):
            raise LyakitError(f"{self.name} must be a number, not {value!r}.") from None
        outside = array[~(np.isfinite(array) & (array >= self.low) & (array <= self.high))]
        if outside.size:
            span = f"{self.low:g} to {self.high:g} {self.unit}".strip()
            raise LyakitError(f"{self.name} = {outside.flat[0]:g} is outside its range, {span}.")
        return array

    def one(self, value: Any) -> float:
        """`value` as a single number, if it lies in range."""
        if (array := self.check(value)).ndim:
            raise LyakitError(f"Give one {self.name}, not a list of {array.size}.")
        return float(array)

    def whole(self, value: Any) -> int:
        """`value` as a single whole number, if it lies in range."""
        if (number := self.one(value)) % 1:
            raise LyakitError(f"{self.name} must be a whole number, not {number:g}.")
        return int(number)


class GivenValues(dict[str, Array]):
    """Values by name. Asking for one that the user left out tells them so."""

    def __missing__(self, name: str) -> NoReturn:
        raise LyakitError(f"Give a value for the parameter {name}.")


def check_values(parameters: Iterable[Parameter], given: Mapping[str, Any]) -> GivenValues:
    """`given` as arrays, once every name is known and every value in range."""
    known = {parameter.name: parameter for parameter in parameters}
    for name in given.keys() - known.keys():
        raise unknown_name("parameter", name, known)
    return GivenValues({name: known[name].check(given[name]) for name in given})


def broadcast_values(
    parameters: Iterable[Parameter], given: Mapping[str, Any]
) -> dict[str, xr.DataArray]:
    """Checked values that all have the same named dimensions."""
    checked = check_values(parameters, given)
    plain = {name: checked[name] for name in given if not isinstance(given[name], xr.DataArray)}
    try:
        shape = np.broadcast_shapes(*(array.shape for array in plain.values()))
        dims = ["model"] if len(shape) == 1 else [f"model_{axis}" for axis in range(len(shape))]
        arrays = [
            xr.DataArray(np.broadcast_to(plain[name], shape), dims=dims)
            if name in plain
            else given[name].copy(data=checked[name])
            for name in given
        ]
        return dict(zip(given, xr.broadcast(*xr.align(*arrays, join="exact")), strict=True))
    except ValueError as error:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in checked.items())
        raise LyakitError(f"These parameters do not broadcast together: {shapes}.") from error


REDSHIFT = Parameter("z", -0.01, 30)
SHARPNESS = Parameter(
    "sharpness",
    0.5,
    3,
    description="the preset's FWHM over the source's own",
    prior=Gaussian(1.35, 0.35, 0.9, 2.2),
)
"""Distant galaxies are 1.1 to 1.4 times sharper in NIRSpec than a source that fills the slit, and a
point source is up to 2 times (de Graaff et al. 2024)."""
