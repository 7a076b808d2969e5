"""The nominal resolution of common spectrographs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from lyakit import Array, Instrument


def _by_power(name: str, points: dict[int, float], source: str, **more: Any) -> Instrument:
    """An instrument whose resolving power is linear between these (Å, R) points."""
    at, power = list(points), list(points.values())
    return Instrument(name, at[0], at[-1], partial(_fwhm, at, power), source, **more)


def _fwhm(at: list[int], power: list[float], wavelength: Array) -> Array:
    return np.asarray(wavelength / np.interp(wavelength, at, power))


def _interpolated(at: list[int], fwhm: Array, wavelength: Array) -> Array:
    return np.asarray(np.interp(wavelength, at, fwhm))


def _by_width(name: str, low: int, high: int, fwhm: float, source: str, **more: Any) -> Instrument:
    """An instrument whose line-spread function has one width in Å."""
    return Instrument(name, low, high, partial(np.polyval, [fwhm]), source, **more)


def _cos() -> Iterator[Instrument]:
    """Each COS set-up at each lifetime position, and a preset for when that is not known."""
    for name, (pixel, at, positions) in _COS.items():
        # The latest position is the most blurred, and so the nearest to an extended galaxy.
        latest = max(positions)
        for suffix, position in {"": latest, **{f"-lp{n}": n for n in positions}}.items():
            fwhm = partial(_interpolated, at, pixel * np.array(positions[position]))
            source = f"STScI's model line-spread functions; lifetime position {position}"
            yield Instrument(f"cos-{name}{suffix}", at[0], at[-1], fwhm, source, pixel=pixel)


def _xshooter() -> Iterator[Instrument]:
    """Each X-shooter arm with each slit, and a preset for when the slit is not known."""
    for arm, (low, high, usual, powers) in _XSHOOTER.items():
        for suffix, slit in {"": usual, **{f"-{width}": width for width in powers}}.items():
            points = dict.fromkeys((low, high), powers[slit])
            source = f"X-shooter User Manual; {slit} arcsec slit"
            yield _by_power(f"xshooter-{arm}{suffix}", points, source, frame="air")


_COS: dict[str, tuple[float, list[int], dict[int, list[float]]]] = {
    "g130m": (
        0.00997,
        [1150, 1300, 1450],
        {1: [7.4, 7.0, 6.9], 2: [8.3, 7.9, 7.7], 3: [8.0, 7.9, 7.3], 4: [9.3, 8.7, 8.4]},
    ),
    "g130m-1222": (
        0.00997,
        [1065, 1160, 1210, 1270, 1365],
        {
            2: [9.2, 8.2, 8.7, 11.0, 14.8],
            3: [8.1, 8.1, 9.4, 12.1, 15.8],
            4: [10.3, 9.5, 8.9, 9.2, 11.5],
        },
    ),
    "g130m-1096": (0.00997, [940, 1000, 1050, 1100, 1250], {2: [10.3, 8.9, 8.8, 15.5, 36.3]}),
    "g130m-1055": (0.00997, [900, 950, 1000, 1050, 1200], {2: [10.1, 8.6, 12.6, 22.1, 48.3]}),
    "g160m": (
        0.01223,
        [1360, 1450, 1600, 1775],
        {
            1: [7.2, 7.2, 6.9, 6.9],
            2: [7.7, 7.4, 7.2, 6.8],
            3: [7.4, 7.2, 7.2, 6.6],
            4: [9.2, 8.1, 7.9, 7.3],
        },
    ),
    "g140l": (
        0.0803,
        [900, 1250, 1500, 2150],
        {
            1: [6.6, 6.6, 6.4, 6.4],
            2: [10.7, 9.6, 9.0, 8.0],
            3: [9.7, 8.3, 7.5, 7.0],
            4: [16.3, 15.6, 15.2, 15.0],
        },
    ),
}
"""Å per pixel (COS Instrument Handbook, Table 5.1), wavelengths in Å, and for each lifetime
position the FWHM in pixels at those wavelengths. The widths are measured on STScI's model
line-spread functions for a point source, and are typical of the grating's central wavelengths.
G130M's three bluest settings are focused differently, so they have their own."""
_STIS: dict[str, dict[int, float]] = {
    "g140l": {1150: 960, 1730: 1440},
    "g140m": {1140: 11_400, 1740: 17_400},
    "g230l": {1570: 500, 3180: 1010},
    "g230m": {1640: 9110, 3100: 17_220},
    "g430l": {2900: 530, 5700: 1040},
    "g430m": {3020: 5390, 5610: 10_020},
    "e140m": {1144: 45_800, 1710: 45_800},
    "e140h": {1140: 114_000, 1700: 114_000},
    "e230m": {1605: 30_000, 3110: 30_000},
    "e230h": {1620: 114_000, 3150: 114_000},
}
_XSHOOTER: dict[str, tuple[int, int, float, dict[float, float]]] = {
    "uvb": (3000, 5595, 1.0, {0.5: 9700, 0.8: 6700, 1.0: 5400, 1.3: 4100, 1.6: 3300}),
    "vis": (5595, 10240, 0.9, {0.4: 18_400, 0.7: 11_400, 0.9: 8900, 1.2: 6500, 1.5: 5000}),
    "nir": (10240, 24800, 0.9, {0.4: 11_600, 0.6: 8100, 0.9: 5600, 1.2: 4300}),
}
"""The range in Å, the usual slit's width in arcsec, and R for a source that fills each slit."""
_NIRSPEC: dict[str, dict[int, float]] = {
    "prism": {
        **{6000: 64.0, 7000: 48.9, 8000: 40.1, 9000: 34.8, 10000: 31.8, 11000: 30.4, 12000: 30.1},
        **{14000: 31.9, 16000: 35.9, 20000: 48.7, 25000: 71.6, 30000: 101, 40000: 180, 53000: 323},
    },
    "g140m": {7000: 498, 14000: 1000, 18900: 1355},
    "g235m": {16600: 705, 23500: 1000, 31700: 1355},
    "g395m": {28700: 725, 39500: 1000, 52700: 1340},
    "g140h": {7000: 1319, 9700: 1838, 14000: 2702, 18900: 3802},
    "g235h": {16600: 1875, 23500: 2702, 31100: 3697},
    "g395h": {28700: 1930, 39500: 2702, 52700: 3745},
}
_KCWI = {
    "bl": (3500, 5600, 900),
    "bm": (3500, 5500, 2000),
    "bh1": (3500, 4100, 4500),
    "bh2": (4000, 4800, 4500),
    "bh3": (4700, 5600, 4500),
}
"""Å, Å and the large slicer's R at the middle. Each smaller slicer doubles it."""
_FILLED_SLIT = "JWST User Documentation, NIRSpec dispersion files; for a source that fills the slit"

PRESETS = [
    *_cos(),
    *(
        _by_power(f"stis-{name}", points, "STIS Instrument Handbook, Table 4.1", frame="vacuum")
        for name, points in _STIS.items()
    ),
    Instrument(
        "muse",
        4650,
        9350,
        partial(np.polyval, [5.835e-8, -9.080e-4, 5.983]),
        "Bacon et al. 2017, Eq. 7",
        "air",
    ),
    *_xshooter(),
    *(
        _by_power(f"nirspec-{name}", points, _FILLED_SLIT, frame="vacuum", filled_slit=True)
        for name, points in _NIRSPEC.items()
    ),
    *(
        _by_width(
            f"kcwi-{name}-{slicer}",
            low,
            high,
            (low + high) / 2 / (power * 2**smaller),
            "Keck Observatory Archive",
        )
        for name, (low, high, power) in _KCWI.items()
        for smaller, slicer in enumerate(("large", "medium", "small"))
    ),
    _by_width("hetdex", 3470, 5540, 5.0, "VIRUS, R ≈ 800; Zeimann et al. 2024", frame="air"),
    _by_power(
        "desi",
        {3600: 2000, 5550: 3200, 6560: 4100, 9800: 5000},
        "DESI spectrograph, desi.lbl.gov",
        frame="vacuum",
    ),
    _by_power(
        "sdss", {3800: 1500, 9000: 2500, 10400: 2500}, "SDSS DR16 documentation", frame="vacuum"
    ),
]
