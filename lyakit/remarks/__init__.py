"""Flags and notes. Each is a code with values, and is put into words only when it is shown."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lyakit.remarks.flags import FLAGS
from lyakit.remarks.notes import NOTES, ROUTINE

PLAIN_NOTE = "note"
"""The code of a note that comes as text."""
ROUTINE_NOTES = "routine_notes"
"""The key of those that assume nothing, in a spectrum's attributes and in a result's summary. It is
also the code of such a note that comes as text."""


class Remark(NamedTuple):
    """A flag, which warns of something, or a note, which says what was assumed.

    Attributes:
        code: such as "poor_fit.shape". A flag's name is the part before any dot.
        values: the numbers and names that it reports. `spectrum` is the number, from 1, of the one
            that it concerns, if the galaxy has several.
        wording: its text, if that comes from a plugin or a stored file.
    """

    code: str
    values: Mapping[str, Any]
    is_flag: bool
    wording: str | None = None

    @property
    def name(self) -> str:
        return self.code.partition(".")[0]

    @property
    def text(self) -> str:
        if (text := self.wording) is None:
            template = (FLAGS if self.is_flag else NOTES)[self.code]
            text = (template if callable(template) else template.format)(**self.values)
        return text

    def about(self, spectrum: int) -> "Remark":
        """The same remark, on one of a galaxy's several spectra."""
        prefix = "In spectrum" if self.is_flag else "Spectrum"
        values = {**self.values, "spectrum": spectrum}
        return self._replace(values=values, wording=f"{prefix} {spectrum}: {self.text}")


Remarks: TypeAlias = list[list[Remark]]
"""Those of each of n galaxies."""


def remark(code: str, /, **values: Any) -> Remark:
    return Remark(code, values, code in FLAGS)


def worded(
    warnings: Mapping[str, str], notes: Iterable[str], routine: Container[str] = ()
) -> list[Remark]:
    """The remarks of a plugin or a file, which gives each flag's explanation and each note."""
    flags = [Remark(flag, {}, True, text) for flag, text in warnings.items()]
    return flags + [
        Remark(ROUTINE_NOTES if text in routine else PLAIN_NOTE, {}, False, text) for text in notes
    ]


def add_remark(remarks: Remarks, where: Any, code: str, /, **values: Any) -> None:
    """Give a remark to the galaxies `where` it applies, which is one boolean or n of them.

    Each of the `values` is shared, or is an array with an entry for each galaxy.
    """
    rows = np.flatnonzero(np.broadcast_to(where, len(remarks)))
    columns = {name: x[rows].tolist() for name, x in values.items() if isinstance(x, np.ndarray)}
    shared = remark(code, **values)
    for place, row in enumerate(rows.tolist()):
        entries = {name: column[place] for name, column in columns.items()}
        remarks[row].append(remark(code, **values | entries) if entries else shared)


def flags_of(remarks: Iterable[Remark]) -> list[str]:
    return list({remark.name: None for remark in remarks if remark.is_flag})


def warnings_of(remarks: Iterable[Remark]) -> dict[str, str]:
    """Each flag with its explanation, which gives every reason for it."""
    reasons: dict[str, dict[str, None]] = {}
    for remark in (remark for remark in remarks if remark.is_flag):
        reasons.setdefault(remark.name, {})[remark.text] = None
    return {flag: " ".join(texts) for flag, texts in reasons.items()}


def notes_of(remarks: Iterable[Remark]) -> list[str]:
    return list({remark.text: None for remark in remarks if not remark.is_flag})


def in_words(remarks: Sequence[Remark]) -> dict[str, Any]:
    """The `warnings` and the `notes`, and which of those are routine."""
    routine = notes_of(remark for remark in remarks if remark.code in {*ROUTINE, ROUTINE_NOTES})
    return {"warnings": warnings_of(remarks), "notes": notes_of(remarks), ROUTINE_NOTES: routine}
