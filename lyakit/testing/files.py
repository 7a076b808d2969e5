"""Checks of readers and instruments."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any
from unittest.mock import patch

import numpy as np

from lyakit._support.storage import PathLike
from lyakit.registry import Part, installed
from lyakit.spectra.files import read_spectrum
from lyakit.spectra.instruments import Instrument, find_instrument
from lyakit.spectra.readers import load_bytes
from lyakit.spectra.readers.reader import Reader, SpectrumFile
from lyakit.spectra.readers.request import Request
from lyakit.testing.trials import checking

SHORTEST = 500.0
"""Å. A range that ends below this is in microns or nanometres."""
RESOLVING_POWERS = 5, 10**6


def check_reader(reader: Any, path: PathLike, **options: Any) -> None:
    """It reads the example at `path`, with any `options` of `read_spectrum`, and leaves files in
    other formats to their own readers."""
    reader = installed().find("reader", reader) if isinstance(reader, str) else reader
    part = reader if isinstance(reader, Reader) else reader()
    with checking("reader", part) as require:
        for kind, content in _other_formats():
            try:
                claims = part.matches(SpectrumFile(content, Request()))
            except Exception as error:
                require(False, f"fails when asked about {kind}, which then cannot be read: {error}")
            # One with a negative priority is a last resort, which may take any file.
            require(not claims or part.priority < 0, f"claims {kind} that is not in its format")
        require(part.matches(SpectrumFile(load_bytes(path), Request())), "does not match its file")
        others = [entry for entry in installed().parts if entry.kind != "reader"]
        alone = Part("reader", part.name, "", lambda: part)
        with patch.object(installed(), "parts", [*others, alone]):
            first, second = (read_spectrum(path, **options) for _ in range(2))
        require(first.equals(second), "gives another spectrum when called again")


def check_instrument(instrument: Any) -> None:
    """A range in Å, and a plausible width at each wavelength within it."""
    part = instrument if isinstance(instrument, Instrument) else find_instrument(instrument)
    with checking("instrument", part) as require:
        require(part.low < part.high > SHORTEST, "has no range from low to high in Å")
        require(part.frame in ("air", "vacuum", None), 'has a frame other than "air" or "vacuum"')
        wavelength = np.linspace(part.low, part.high, 50)
        fwhm = part.fwhm_within_range(wavelength)
        require(np.isfinite(fwhm).all() and fwhm.min() > 0, "gives a width that is not positive")
        powers, (least, most) = wavelength / fwhm, RESOLVING_POWERS
        require(
            least < powers.min() and powers.max() < most,
            f"has a resolving power of {np.median(powers):.3g}: its fwhm must be a width in Å",
        )


def _other_formats() -> Iterator[tuple[str, bytes]]:
    """Plain files, which state no instrument."""
    from astropy.io import fits

    columns = np.ones(10, [(name, float) for name in ("wavelength", "flux", "error")])
    yield "a text table", b"wavelength flux error\n1216.0 1.0 0.1\n1216.1 2.0 0.1\n"
    yield "a binary file", bytes(range(255, -1, -1))
    hdus = {"table": fits.BinTableHDU(columns), "image": fits.PrimaryHDU(np.ones(10))}
    for kind, hdu in hdus.items():
        hdu.writeto(content := BytesIO())
        yield f"a FITS {kind}", content.getvalue()
