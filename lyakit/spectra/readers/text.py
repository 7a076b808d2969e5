"""Text tables, as programs write them and as people save them from spreadsheets."""

import io
import re
import unicodedata
from functools import cache
from statistics import mode

import numpy as np
import pandas as pd

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError
from lyakit.spectra.readers import cells, names
from lyakit.spectra.readers.columns import Columns
from lyakit.spectra.readers.headers import keywords_in
from lyakit.spectra.readers.raw import check_size
from lyakit.spectra.units import parse_unit

MAX_COLUMNS = 1000
LONGEST_PREAMBLE = 10_000
COMMENT = ("#", "%", "!", "//", "\\", "```")
PIXELS = {"pixel", "pixels", "pix", "px"}
OFFSETS = {*PIXELS, "offset", "offsets"}
"""The first heading of a line-spread function."""
_REMARK = re.compile(r"^\w+:\s|\s(-{1,2}|—|[%!;]|//)\s.*")
"""A label before the names, such as "Columns:", or whatever follows a dash or a comment's mark."""
_EQUATION = re.compile(r"(?<![^\s,;])[^\s,;=]{1,40} ?= ?[^\s,;]+")


def parse_table(text: str) -> Columns:
    """The table, with the text above it as its header."""
    check_size(max(text.count("\n"), text.count("\r")) - LONGEST_PREAMBLE)
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\N{EN DASH}", "-")
    lines = text.splitlines()
    rows = [i for i, line in enumerate(lines) if (s := line.lstrip()) and not s.startswith(COMMENT)]
    sampled = [lines[i] for i in rows[len(rows) // 4 :: max(len(rows) // 60, 1)]]
    present = [one for one in cells.SEPARATORS if (one or "") in "".join(sampled)]
    separator = max(present, key=lambda one: _score(sampled, one)) if present[1:] else None
    sample = [fields for line in sampled if _is_data(fields := cells.split(line, separator))]
    if not sample or len(sample[0]) > MAX_COLUMNS:
        raise LyakitError("It holds no table with columns of numbers, such as wavelength and flux.")
    width, words = mode(map(len, sample)), mode(map(cells.count_words, sample))

    def is_typical(row: int) -> bool:
        fields = cells.split(lines[row], separator)
        return _is_data(fields) and len(fields) >= width and cells.count_words(fields) <= words

    first, last = (next(filter(is_typical, order), rows[0]) for order in (rows, reversed(rows)))
    column_names, units, header_row = _header(lines[:first], separator, width)
    # Between the header and the first clean row, a row with a bad cell is still data.
    below_header = [row for row in rows if 0 <= header_row < row < first]
    below_header = [row for row in below_header if _is_data(cells.split(lines[row], separator))]
    rows = below_header + [row for row in rows if first <= row <= last]
    mark = cells.decimal_mark([field for fields in sample for field in fields])
    line_numbers = [row + 1 for row in rows]
    frame = _parse([lines[row] for row in rows], separator, mark, width, line_numbers)

    @cache
    def column(index: int) -> Array:
        return cells.to_numbers(frame[index], mark, line_numbers)

    return Columns(column_names, units, column, keywords_in("\n".join(lines[:first])))


def _is_data(fields: list[str]) -> bool:
    return sum(map(cells.is_number, fields)) >= 2


def _score(lines: list[str], separator: str | None) -> tuple[int, int]:
    """How many lines this separator turns into data, and how few words it leaves in them."""
    rows = [fields for line in lines if _is_data(fields := cells.split(line, separator))]
    return round(4 * len(rows) / max(len(lines), 1)), -sum(map(cells.count_words, rows))


def _parse(
    lines: list[str], separator: str | None, mark: str, width: int, line_numbers: list[int]
) -> pd.DataFrame:
    padding = " \t" + (separator or "")
    body = "\n".join(line.partition(" # ")[0].rstrip(padding) or "nan" for line in lines)
    try:
        # One column more than expected catches rows that are too long.
        frame = pd.read_csv(
            io.StringIO(body),
            sep=separator or r"\s+",
            decimal="." if separator == "," else mark,
            names=range(width + 1),
            skipinitialspace=True,
            low_memory=False,
        )
        too_long = np.flatnonzero(frame[width].notna())
    except pd.errors.ParserError:
        too_long = np.flatnonzero([len(cells.split(line, separator)) > width for line in lines])
        if not too_long.size:
            raise LyakitError("A quotation mark in the table is never closed.") from None
    if too_long.size:
        line = line_numbers[too_long[0]]
        raise LyakitError(f"Line {line} has more than the table's {width} columns.")
    return frame


def _header(
    above: list[str], separator: str | None, width: int
) -> tuple[list[str], list[str | None], int]:
    """Names, units and row (or -1) of the nearest line above the data that names known columns."""
    units: list[str | None] = [None] * width
    unknown_names = [""] * width
    written = [row for row, line in enumerate(above) if line.strip(" #%!/\\")]
    for row in reversed(written[-6:]):
        readings = _without_remarks(above[row].lstrip(" #%!/\\"))
        fields = next(filter(None, (_as_columns(x, separator, width) for x in readings)), None)
        if fields is None or _is_data(fields):
            continue
        roles = list(map(names.role_of, fields))
        if "wavelength" not in roles and any(map(_is_axis_unit, fields)):
            units = [field if re.search(r"[^\W\d]", field) else None for field in fields]
        # A title can have as many words as the table has columns, and one of them be "spectrum".
        elif "wavelength" in roles or sum(map(bool, roles)) >= 2:
            return fields, units, row
        elif not any(unknown_names) and (
            OFFSETS.intersection(names.words_of(fields[0]))
            or not (any(roles) or above[row].lstrip().startswith(COMMENT))
        ):
            unknown_names = fields
    return unknown_names, units, -1


def _without_remarks(line: str) -> list[str]:
    """A heading as it is, and then without what may be remarks in it."""
    line = line[: cells.LONGEST_LINE]
    bare = _REMARK.sub("", line)
    # A remark such as E(B-V) = 0.03 may stand over a column of its own.
    readings = _EQUATION.sub("", bare).strip(" ,;"), _EQUATION.sub('""', bare)
    return [line, *(x for x in readings if x != line and _names_a_spectrum(x))]


def _names_a_spectrum(line: str) -> bool:
    return {"wavelength", "flux"} <= set(map(names.role_of, re.split(r"[\s,;|]+", line)))


def _is_axis_unit(field: str) -> bool:
    unit = parse_unit(field)
    return unit is not None and bool(unit.is_equivalent(("Angstrom", "km/s")))


def _as_columns(line: str, separator: str | None, width: int) -> list[str] | None:
    """A header's fields. It need not be separated as the data are."""
    for candidate in (separator, *cells.SEPARATORS):
        fields = cells.split(line.strip(" |") if candidate != separator else line, candidate)
        if candidate == separator and separator and len(fields) > 1:
            fields += [""] * (width - len(fields))
        if len(fields) >= width and not any(fields[width:]):
            return fields[:width]
    # Names of several words, set apart by their units or by wide gaps.
    fields = re.split(r"(?<=[)\]])\s+|\s{2,}(?![(\[\s])", line.strip())
    if len(fields) == 1 and names.role_of(fields[0]) == "wavelength" and names.unit_in(fields[0]):
        return fields + [""] * (width - 1)
    return fields if len(fields) == width else None
