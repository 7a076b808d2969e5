"""Files that no pipeline's reader claims, whose columns are found by name or by content."""

import xarray as xr

from lyakit import Columns, Reader, SpectrumFile

PIPELINE, GENERIC, LAST = -1, -2, -3
"""The priorities of a pipeline's reader, a generic one, and the last resort."""


def table_or_image(file: SpectrumFile) -> Columns:
    fits = file.fits
    if file.hdu is not None:
        is_table = fits.find(file.hdu) in fits.tables
    else:
        is_table = bool(fits.spectral_tables()) or not fits.images
    return fits.table() if is_table else fits.image()


class Fits(Reader):
    """Any FITS table, or 1-D images."""

    name, priority = "fits", GENERIC

    def matches(self, file: SpectrumFile) -> bool:
        return bool(file.fits.hdus)

    def read(self, file: SpectrumFile) -> Columns:
        return table_or_image(file)


class NetCDF(Reader):
    """What lyakit wrote, or any dataset with a wavelength and a flux."""

    name, priority = "netcdf", GENERIC

    def matches(self, file: SpectrumFile) -> bool:
        return file.is_netcdf

    def read(self, file: SpectrumFile) -> Columns | xr.Dataset:
        return file.netcdf()


class Text(Reader):
    """Text tables and ECSV."""

    name, priority = "text", LAST

    def matches(self, file: SpectrumFile) -> bool:
        return True

    def read(self, file: SpectrumFile) -> Columns:
        return file.text_table()
