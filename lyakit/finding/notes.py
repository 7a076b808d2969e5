"""The notes that come with a window: how its spectrum was read and masked, and its noise."""

from functools import lru_cache

import xarray as xr

from lyakit._support.arrays import Array
from lyakit.remarks import ROUTINE_NOTES, Remark, remark, worded
from lyakit.spectra import spectrum
from lyakit.spectra.noise import Noise


def on_spikes(wavelengths: Array) -> list[Remark]:
    """A note, if any pixels were masked as spikes."""
    return [remark("masked.spikes", wavelengths=wavelengths.tolist())] if wavelengths.size else []


def on_noise(noise: Noise, are_estimated: Array) -> list[Remark]:
    """A note for each spectrum. The errors of some `are_estimated`."""
    columns = noise.scale, noise.sky, noise.correlation, noise.pixels > 0, are_estimated
    return list(map(_noise_note, *(column.tolist() for column in columns)))


@lru_cache(maxsize=64)  # Most of a survey's spectra have the same note.
def _noise_note(
    scale: float, sky: float, correlation: float, measured: bool, estimated: bool
) -> Remark:
    size = {"scale": scale, "sky": sky, "correlation": correlation}
    return remark("noise", **size, measured=measured, estimated=estimated)


def on_reading(origin: xr.Dataset, mask: list[tuple[float, float]]) -> list[Remark]:
    """The notes of the spectra's reader, and one on each range that the user has masked."""
    read = worded({}, spectrum.notes_of(origin), origin.attrs.get(ROUTINE_NOTES, ()))
    return read + [remark("masked.range", low=low, high=high) for low, high in mask]
