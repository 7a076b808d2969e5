"""Many spectra in one dataset, read a slice at a time."""

import json
import math
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.spectra import units
from lyakit.spectra.conversion import Converted, convert
from lyakit.spectra.readers import netcdf
from lyakit.spectra.readers.columns import Columns
from lyakit.spectra.readers.raw import RawSpectrum, check_size
from lyakit.spectra.readers.request import Request
from lyakit.spectra.readers.roles import choose_roles, raw_spectrum
from lyakit.spectra.resolution import FILLED_SLIT, check_line_spread, given_fwhm, stated_fwhm
from lyakit.spectra.widths import Widths

PIXELS_AT_ONCE = 400_000
SAMPLE = 32
"""So many spectra, from all through the set, settle its mask's sense and test its units."""


class Spectra(NamedTuple):
    """Four arrays of shape (n, pixels): vacuum Å, flux per Å, its error (or zero) and the FWHM (or
    NaN)."""

    wavelength: Array
    flux: Array
    error: Array
    fwhm: Array


class SpectrumSet:
    """A dataset whose flux has dimensions beyond its pixels.

    The wavelength is shared, or given for each spectrum. `fwhm` or `resolution` may be along either
    dimension or both. `reading` holds options of `read_spectrum`, which override the dataset.
    """

    def __init__(self, dataset: xr.Dataset, reading: Mapping[str, Any] | None = None) -> None:
        self._reading = {k: v for k, v in (reading or {}).items() if v not in (None, {})}
        for option in self._reading.keys() & {"lsf", "hdu", "target"}:
            raise LyakitError(f"The option {option} does not apply to a file of many spectra.")
        given: dict[str, Any] = {
            key: self._reading.get(key) for key in ("unit", "flux_unit", "frame")
        }
        self._request = request = Request(self._reading.get("columns", {}), **given)
        self.dims, self._pixel = netcdf.dimensions(dataset, request.columns)
        if not self.dims:
            raise LyakitError("It does not hold many spectra: its flux needs two dimensions.")
        check_size(dataset.sizes[self._pixel])
        whole = {*self.dims, self._pixel}
        flux = next(dataset[n] for n in (*dataset, *dataset.coords) if {*dataset[n].dims} == whole)
        self.like = flux.isel({self._pixel: 0}, drop=True).transpose(*self.dims)
        """An array with the shape and the coordinates of the set."""
        self._dim = self.dims[0] if len(self.dims) == 1 else "_spectrum"
        if len(self.dims) > 1:
            dataset = dataset.stack({self._dim: self.dims}, create_index=False)
        self._dataset = dataset
        self.attrs: dict[str, Any] = {"notes": []}
        """The `notes` and any `vacuum_assumed`, as in the attributes of one spectrum."""
        self.flux_unit: str | None = None
        if len(self):
            self._settle()

    def _settle(self) -> None:
        """Choose the columns and their units once, from a sample of the spectra."""
        try:
            with self._request.asking():
                stride = math.ceil(len(self) / SAMPLE)
                sample = self._columns(slice(None, None, stride))
                self._roles = choose_roles(sample, self._request, many=True)[0]
                raw = raw_spectrum(sample, self._roles, self._request)
                if units.is_velocity(raw.unit):
                    raise LyakitError("A set of spectra must be on wavelengths, not on velocities.")
                converted = convert(raw, None, self._reading.get("instrument"))
                self.attrs = {"notes": [converted.frame_note], **converted.attrs}
                if FILLED_SLIT in self._widths(raw, converted).attrs:
                    self.attrs[FILLED_SLIT] = 1
                self.flux_unit = converted.unit
        except (OSError, RuntimeError) as error:
            raise LyakitError(f"The netCDF file is truncated or damaged: {error}") from None

    def __len__(self) -> int:
        return int(self.like.size)

    @property
    def rows_at_once(self) -> int:
        """How many spectra to read together, which bounds the memory."""
        return max(PIXELS_AT_ONCE // self._dataset.sizes[self._pixel], 1)

    def properties(self) -> dict[str, Array]:
        """The variables that have one value for each spectrum."""
        variables = self._dataset.variables.items()
        return {str(name): v.values for name, v in variables if v.dims == (self._dim,)}

    def rows(self, part: slice) -> Spectra:
        raw = raw_spectrum(self._columns(part), self._roles, self._request)
        converted = convert(raw, None, self._reading.get("instrument"), check=False)
        fwhm = self._widths(raw, converted).fwhm
        return Spectra(
            *np.broadcast_arrays(converted.wavelength, converted.flux, converted.error, fwhm)
        )

    def _widths(self, raw: RawSpectrum, converted: Converted) -> Widths:
        if check_line_spread(self._reading):
            return given_fwhm(converted.wavelength, self._reading)
        widths = stated_fwhm(converted.wavelength, converted.flux, raw)
        # A file that lyakit wrote says whether its widths came from a preset.
        return widths._replace(attrs=widths.attrs | stated_attributes(self._dataset))

    def _columns(self, part: slice) -> Columns:
        """The variables of some spectra. Each is (n, pixels), with a length of one along a
        dimension that it lacks."""
        dims: list[Hashable] = [self._dim, self._pixel]

        @cache
        def read(name: str) -> Array:
            variable = self._dataset.variables[name].isel({self._dim: part}, missing_dims="ignore")
            if set(variable.dims) - set(dims):
                raise LyakitError(f"{name} has dimensions that the flux lacks: {variable.dims}.")
            try:
                return np.asarray(variable.set_dims(dims).values, float)
            except ValueError:
                raise LyakitError(f"The variable {name} does not hold numbers.") from None

        return netcdf.columns_in(self._dataset, dims, self._request.columns, read)


def is_many(spectrum: Any) -> bool:
    return isinstance(spectrum, xr.Dataset) and "flux" in spectrum and spectrum["flux"].ndim > 1


def stated_attributes(dataset: xr.Dataset) -> dict[str, Any]:
    """Those of a set of spectra, whether it is in memory or in a file that lyakit wrote."""
    return {**json.loads(dataset.attrs.get("lyakit_metadata", "{}")), **dataset.attrs}
