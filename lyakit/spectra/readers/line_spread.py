"""Tables of a line-spread function: two columns, or a column for each wavelength as for COS."""

import re
from typing import Any, NamedTuple

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit._support.storage import PathLike
from lyakit.spectra.readers import load_bytes, names, naming, text, text_table
from lyakit.spectra.readers.raw import UNCERTAINTIES

PIXEL = "pixel"


class LineSpreadTable(NamedTuple):
    """`responses` (curve, offset) at `offsets` in `unit`; if it varies, at `wavelengths` in Å."""

    offsets: Array
    responses: Array
    unit: Any = "Angstrom"
    wavelengths: Array | None = None


def read_line_spread(path: PathLike) -> LineSpreadTable:
    with naming(path):
        table = text_table(load_bytes(path))
        kept = [i for i, name in enumerate(table.names) if names.role_of(name) not in UNCERTAINTIES]
        first, *rest = columns = np.array([table.column(index) for index in kept])
        heading = f"{table.names[0]} {table.units[0]}".lower()
        in_pixels = text.PIXELS.intersection(re.findall("[a-z]+", heading))
        unit = PIXEL if in_pixels else table.unit(0) or "Angstrom"
        if len(rest) > 1 and columns[:, 0].min() > 100 * columns[:, 1:].max():
            # As STScI publishes it: a row of wavelengths, then a row for each pixel.
            found = LineSpreadTable(
                np.arange(first.size - 1.0), columns[:, 1:], PIXEL, columns[:, 0]
            )
        elif len(rest) == 1:
            found = LineSpreadTable(first, columns[1:], unit)
        else:
            at = [re.fullmatch(r"\D*(\d{3,}\.?\d*)\s*[AÅ]?", table.names[i]) for i in kept[1:]]
            if not (at and all(at)):
                raise LyakitError(
                    "A line-spread function has two columns, offset and response, or a column "
                    "for each wavelength, headed by it in Å."
                )
            found = LineSpreadTable(
                first, columns[1:], unit, np.array([float(m[1]) for m in at if m])
            )
    if found.unit == PIXEL and found.offsets.min() >= 0:
        return found._replace(offsets=found.offsets - np.median(found.offsets))
    return found
