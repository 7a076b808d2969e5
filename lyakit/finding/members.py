"""The spectra of one galaxy, which are fitted or measured together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from lyakit._support.constants import SPEED_OF_LIGHT
from lyakit._support.errors import LyakitError
from lyakit.finding.windows import Galaxies, LineWindows
from lyakit.interfaces.window import UNRESOLVED
from lyakit.remarks import remark
from lyakit.spectra.many import Spectra
from lyakit.spectra.masking import Ranges, checked_ranges
from lyakit.spectra.spectrum import columns_of

MOST_SPECTRA = 30
"""Of one galaxy. Each is compared with every other, and each has its own models."""


def check_count(count: int) -> None:
    if count > MOST_SPECTRA:
        raise LyakitError(
            f"A galaxy can have at most {MOST_SPECTRA} spectra, but this one has {count}. Co-add "
            "the exposures of each instrument first."
        )


class Member(NamedTuple):
    """One spectrum of each of n galaxies, and their `origin`, as `find_lines` takes them. `number`
    says which of each galaxy's spectra it is, from 1."""

    spectra: Spectra
    origin: xr.Dataset
    number: int = 1

    @classmethod
    def of(cls, spectrum: xr.Dataset, number: int = 1) -> "Member":
        columns = columns_of(spectrum)
        fwhm = spectrum.variables["fwhm"].values if "fwhm" in spectrum else np.nan
        rows = Spectra(*(x[None].astype(float) for x in np.broadcast_arrays(*columns, fwhm)))
        return cls(rows, spectrum, number)

    def select(self, rows: Any) -> "Member":
        return self._replace(spectra=Spectra(*(array[rows] for array in self.spectra)))

    @property
    def is_coarse(self) -> bool:
        """Whether the resolution is anywhere so poor that a line's shape is lost."""
        return bool(
            (SPEED_OF_LIGHT * self.spectra.fwhm > UNRESOLVED * self.spectra.wavelength).any()
        )

    @property
    def name(self) -> str:
        file = self.origin.attrs.get("file")
        return f"spectrum {self.number}" + (f" ({Path(file).name})" if file else "")


@contextmanager
def naming(member: Member, members: Sequence[Member]) -> Iterator[None]:
    """Says, if there are several, which spectrum an error is about."""
    try:
        yield
    except LyakitError as error:
        if len(members) == 1:
            raise
        raise type(error)(f"In {member.name}: {error}") from None


def different_redshifts(evidence: str) -> LyakitError:
    return LyakitError(
        f"The spectra have different redshifts: {evidence}. They must be of one galaxy, so take "
        "them apart, or check their wavelengths."
    )


def masks_for(members: Sequence[Member], mask: Ranges) -> list[list[tuple[float, float]]]:
    """The ranges that each spectrum covers. One that none covers goes to all, to be refused."""
    masks: list[list[tuple[float, float]]] = [[] for _ in members]
    for low, high in checked_ranges(mask):
        holds = [
            ((m.spectra.wavelength >= low) & (m.spectra.wavelength <= high)).any() for m in members
        ]
        for ranges, is_held in zip(masks, holds, strict=True):
            ranges += [(low, high)] * bool(is_held or not any(holds))
    return masks


def joined(windows: Mapping[int, LineWindows], members: Sequence[Member]) -> Galaxies:
    """One galaxy, from `windows` that are keyed by their position among its `members`.

    The first shows Lyα best, so it settles any doubt about the others.
    """
    main, *others = (replace(lines, number=members[at].number) for at, lines in windows.items())
    for other in others:
        other.remarks[0] = [
            note for note in other.remarks[0] if not note.is_flag or note.code == "noise_estimated"
        ]
    return [main, *others]


def flag_unused(galaxy: Galaxies, members: Sequence[Member]) -> None:
    """Flag the `members` of one galaxy that gave neither a window nor other lines."""
    used, mode = {lines.number for lines in galaxy}, galaxy[0].other_lines[0]
    used |= {line.spectrum for line in mode.lines} if mode else set()
    if unused := [member.name for member in members if member.number not in used]:
        galaxy[0].remarks[0].append(remark("spectrum_unused.uncovered", names=" and ".join(unused)))
