"""A Geometry turns gas parameters into a rest-frame line profile."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import xarray as xr

from lyakit._support.arrays import BATCH, Array, Values, in_batches
from lyakit._support.constants import LYA
from lyakit._support.errors import LyakitError
from lyakit._support.parallel import single_threaded
from lyakit.interfaces.degrader import Degrader
from lyakit.interfaces.window import Contents, Window
from lyakit.model.offsets import offset_grid
from lyakit.model.parameters import GivenValues, Parameter, broadcast_values
from lyakit.model.priors import Fixed

if TYPE_CHECKING:
    from lyakit.transfer.gas import Gas


class Geometry(ABC):
    """A family of profiles. A subclass sets `name` and `parameters`, and writes `evaluate`."""

    name: str
    parameters: tuple[Parameter, ...]
    offsets: Array = offset_grid()
    """Ascending bin centres, in rest Å from line centre. A profile goes on flat beyond them."""
    calibration: ClassVar[Path | None] = None
    """A JSON file of the redshift corrections measured for this geometry on real galaxies."""
    redshift_caveat: str | None = None
    """With no calibration, what the flag `uncalibrated` says in place of its usual text. If it is
    empty, the fit's own error is trusted and there is no flag."""
    needs_line: ClassVar[bool] = True
    """If not, it describes the continuum too: a fit starts from the break or the trough, adds no
    slope of its own, and reports nothing that is measured on a line."""
    line_parameters: ClassVar[tuple[str, ...]] = ()
    """If it needs no line but can have one: the names of that line's parameters, with its rest
    equivalent width first. Fits then report `ew`, and a neutral fraction uses the line."""
    like_a_wing: tuple[str, ...] = ()
    """The parameters that can pass for the IGM's damping wing. A neutral fraction is fitted with
    their populations."""
    default_for_breaks: ClassVar[bool] = False
    """Whether `measure` and neutral fractions take it as the model of a break and its line.
    Subclasses do not inherit the claim."""
    window: Window | None = None
    """The pixels to fit; by default 2500 km/s either side of the line. A geometry that needs no
    line must set it."""
    foreground: tuple[Degrader, ...] = ()
    """Degraders that belong to every model of it."""

    @abstractmethod
    def evaluate(self, values: Values) -> Array:
        """Map arrays of shape (n,) to flux of shape (n, len(offsets)), in continuum units."""

    def evaluate_line(self, values: Values) -> Array:
        """The line alone, shaped like `evaluate`, on any scale: by default, flux above the ends."""
        flux = self.checked_evaluate(values)
        return np.asarray(np.maximum(flux - (flux[:, :1] + flux[:, -1:]) / 2, 0))

    def evaluate_escape(self, values: Values) -> Array:
        """Map arrays of shape (n,) to the share of the line's photons that escape, (n,)."""
        raise LyakitError(f"The geometry {self.name!r} does not give escape fractions.")

    def adapted_to(self, contents: Contents) -> "Geometry":
        """Itself, with the default priors and the `foreground` that suit spectra with these
        `contents`."""
        return self

    def coarsened(self, width: float) -> "Geometry":
        """Itself, or a quicker copy whose finest bins are at most `width` rest Å wide."""
        return self

    def gas(self, values: Values) -> "Gas":
        """The gas that `values` describe, for the transfer engine."""
        raise LyakitError(f"The geometry {self.name!r} describes no gas to run transfer on.")

    def derived(self, values: Values) -> Mapping[str, xr.Variable]:
        """Further quantities for a fit to report, each on the dimension `sample`."""
        return {}

    def profile(self, **values: Any) -> xr.DataArray:
        """The emergent spectrum on rest-frame `wavelength`, in units of the injected continuum.

        Arguments broadcast: DataArrays by their dimensions, and plain arrays along `model`.
        """
        flux = self._broadcast(self.checked_evaluate, values, {"wavelength": len(self.offsets)})
        wavelength = ("wavelength", LYA + self.offsets, {"units": "Angstrom", "frame": "rest"})
        return flux.assign_coords(wavelength=wavelength).rename("flux")

    def iter_profiles(self, chunk: int = 4096, **values: Any) -> Iterator[xr.DataArray]:
        """`profile` in pieces of `chunk` along the first dimension, for more than memory holds."""
        arrays = broadcast_values(self.parameters, self.with_defaults(values))
        like = next(iter(arrays.values()), xr.DataArray(0.0))
        chunk = int(chunk)
        if chunk < 1 or not like.dims:
            raise LyakitError("iter_profiles needs arrays of values, and a chunk of 1 or more.")
        for start in range(0, len(like), chunk):
            yield self.profile(**{name: arrays[name][start : start + chunk] for name in arrays})

    def escape_fraction(self, **values: Any) -> xr.DataArray:
        """The share of the line's photons that escape. Arguments broadcast as for `profile`."""
        return self._broadcast(self.evaluate_escape, values, {}).rename("f_esc")

    def with_defaults(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """`values`, and any parameter that they lack whose default prior is a fixed value."""
        fixed = {p.name: p.prior.value for p in self.parameters if isinstance(p.prior, Fixed)}
        return {**values, **{name: x for name, x in fixed.items() if name not in values}}

    @property
    def gives_escape_fraction(self) -> bool:
        names = ("evaluate_escape", "escape_fraction")
        return any(getattr(type(self), name) is not getattr(Geometry, name) for name in names)

    @property
    def line_is_escape(self) -> bool:
        """Whether the integral of `evaluate_line` is the escape fraction."""
        return False

    def checked_escape(self, values: Values) -> Array:
        """Escape fractions, by whichever of the two methods the geometry defines."""
        gas = {p.name: values[p.name] for p in self.parameters}
        if type(self).escape_fraction is Geometry.escape_fraction:
            return in_batches(self.evaluate_escape, gas)
        return np.asarray(self.escape_fraction(**gas))

    def checked_evaluate(self, values: Values) -> Array:
        """`evaluate`, with a fault in the plugin reported by name."""
        if not (np.diff(self.offsets) > 0).all():
            raise LyakitError(f"The geometry {self.name!r} has offsets that do not ascend.")
        flux = np.asarray(self.evaluate(values))
        expected = (len(next(iter(values.values()), [0])), len(self.offsets))
        if flux.shape != expected:
            raise LyakitError(
                f"The geometry {self.name!r} gave shape {flux.shape}, not {expected}."
            )
        if not np.isfinite(flux).all():
            raise LyakitError(f"The geometry {self.name!r} gave NaN or infinite flux.")
        return flux

    def _broadcast(
        self, function: Callable[[Values], Array], given: Mapping[str, Any], more: dict[str, int]
    ) -> xr.DataArray:
        arrays = broadcast_values(self.parameters, self.with_defaults(given))
        like = next(iter(arrays.values()), xr.DataArray(0.0))
        flat = {name: array.values.ravel() for name, array in arrays.items()}
        out = np.empty((like.size, *more.values()))
        with single_threaded():
            for start in range(0, like.size, BATCH):
                rows = slice(start, start + BATCH)
                out[rows] = function(GivenValues({name: flat[name][rows] for name in flat}))
        shaped = out.reshape(like.shape + out.shape[1:])
        return xr.DataArray(shaped, like.coords, (*like.dims, *more), attrs={"units": "1"})
