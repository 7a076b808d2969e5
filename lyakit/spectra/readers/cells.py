"""The fields of a line of text, and the ways in which people write numbers in them."""

import csv
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lyakit._support.arrays import Array
from lyakit._support.errors import LyakitError

LONGEST_LINE = 20_000
SEPARATORS = ("\t", ";", "|", ",", None)
"""None stands for any white space."""
MISSING = re.compile(
    r"(?i)|[+-]?(nan|inf(inity)?)|n/?a|null|none|indef|masked|[-\u2013\u2014…]+|\.{2,}|#[\w/]+[!?]?"
)
NUMBERS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d+{bare})?|[{mark}]\d+)"
        r"([eEdD][+-]?\d+)?"
    )
    for mark, group, bare in ((".", ",", r"|\."), (",", ".", ""))
}
"""The pattern of a number, by its decimal mark. Thousands may be grouped, and an exponent may be
Fortran's."""
_WORD = re.compile(r'"[^"]*"|[^\s\[(]+\s*(?:\[[^\]]{0,80}\]|\([^)]{0,80}\))|\S+')


def split(line: str, separator: str | None) -> list[str]:
    """The fields of a line. A name keeps the unit in brackets that follows it."""
    line = line[:LONGEST_LINE].partition(" # ")[0]
    if separator is None:
        return [field.strip('"') for field in _WORD.findall(line)]
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def is_number(field: str) -> bool:
    return bool(NUMBERS["."].fullmatch(field) or NUMBERS[","].fullmatch(field))


def count_words(fields: Sequence[str]) -> int:
    return sum(not (is_number(field) or MISSING.fullmatch(field)) for field in fields)


def decimal_mark(fields: Sequence[str]) -> str:
    """The decimal mark under which more of the fields are numbers."""
    return max(NUMBERS, key=lambda mark: sum(bool(NUMBERS[mark].fullmatch(f)) for f in fields))


def to_numbers(cells: pd.Series, mark: str, line_numbers: Sequence[int]) -> Array:
    """A column as floats, with NaN where a value is missing. `mark` is the table's decimal mark."""
    if cells.dtype.kind in "fiub":
        return np.asarray(cells.to_numpy(float))
    text = cells.fillna("").astype(str).str.strip().str.lower().replace({"true": "1", "false": "0"})
    present = ~text.str.fullmatch(MISSING).to_numpy(bool)
    valid = {m: text.str.fullmatch(NUMBERS[m]).to_numpy(bool) for m in (mark, *NUMBERS)}
    mark = max(valid, key=lambda m: valid[m].sum())
    # A column of words is no fault until numbers are needed from it.
    if (unreadable := present & ~valid[mark]).any() and valid[mark].any():
        row = int(unreadable.argmax())
        raise LyakitError(
            f"Line {line_numbers[row]} has {cells.iloc[row]!r:.40} in place of a number."
        )
    return as_floats(text, mark, valid[mark])


def as_floats(text: pd.Series, mark: str, valid: Array) -> Array:
    """Lower-case cells as floats where they are `valid` numbers with this decimal mark, or NaN."""
    plain = str.maketrans({" ": None, "'": None, ".": None, ",": None, "d": "e"} | {mark: "."})
    return np.asarray(text.str.translate(plain).where(valid, "nan").to_numpy(object), float)
