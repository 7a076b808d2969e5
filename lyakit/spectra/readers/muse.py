"""MUSE spectra as the pipeline and MPDAF write them: DATA, and its variance in STAT."""

from lyakit.spectra.readers import fits_image
from lyakit.spectra.readers.fits_file import FitsFile
from lyakit.spectra.readers.raw import RawSpectrum, Request

NAME = "MUSE"


def matches(file: FitsFile, request: Request) -> bool:
    return file.has("DATA") and file.has("STAT")


def read(file: FitsFile, request: Request) -> RawSpectrum:
    raw = fits_image.read(file, request)
    # MPDAF writes this layout for any instrument, so only the header can vouch for the resolution.
    raw.instrument = "muse" if file.text("INSTRUME") == "MUSE" else None
    if not raw.instrument:
        raw.notes.append("The header names no instrument, so --instrument muse is not assumed.")
    return raw
