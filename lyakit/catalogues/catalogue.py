"""The one catalogue: a row for each galaxy, with its columns and the way to its spectra."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from lyakit._support.arrays import Array
from lyakit._support.config import fingerprint
from lyakit._support.errors import unknown_name
from lyakit._support.paths import PathLike
from lyakit.catalogues import columns
from lyakit.catalogues.blocks import Block, Entry
from lyakit.spectra.readers.table import heading_for, plain_name

FILES_AT_ONCE = 64
KNOWN = "z_error", "z_prior", "z_prior_error", *columns.MEASURED_COLUMNS
"""The columns that a method may use."""


@dataclass(kw_only=True)
class Catalogue:
    """Each sequence and each column has an entry for every row.

    Attributes:
        guesses: the rough redshifts; NaN where there is none.
        entries_of: gives the spectra of some ascending rows, as a block holds them.
        rows_at_once: the most in a block.
        carried: the columns as they were given, by heading, but for the names.
        numbers_of: gives one of those as numbers, with NaN where it is empty.
        units: any that they state, by heading.
        cells, headings: the columns that lyakit acts on, by meaning: in its units, and as headed.
        faults: by row, why it cannot be used.
        galaxies: the cells of the column `galaxy`, if there is one.
        identities: what tells each row's galaxy from another when its data change; empty text if
            nothing does.
        path: that of its file, unless it is in memory.
        folder: where the paths in its cells start from, if it has any.
        listed: the other files that it reads.
        advice: what the user should be told of how it is read.
    """

    names: Sequence[str]
    guesses: Array
    entries_of: Callable[[Array], list[Entry]]
    rows_at_once: int = FILES_AT_ONCE
    carried: Mapping[str, Any] = field(default_factory=dict)
    numbers_of: Callable[[str], Array] = np.asarray
    units: Mapping[str, str] = field(default_factory=dict)
    cells: Mapping[str, Array] = field(default_factory=dict)
    headings: Mapping[str, str] = field(default_factory=dict)
    faults: Mapping[int, str] = field(default_factory=dict)
    galaxies: Sequence[str] | Array | None = None
    has_names: bool = False
    identities: Sequence[str] = ()
    path: str | None = None
    folder: Path | None = None
    listed: Sequence[PathLike] = ()
    advice: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.names)

    def blocks(self, rows: Sequence[int], size: int | None = None) -> Iterator[Block]:
        """These ascending rows. A row's position alone decides which block it falls in."""
        most = min(size or self.rows_at_once, self.rows_at_once)
        for _, together in groupby(rows, lambda row: row // most):
            index = np.array(listed := list(together))
            faults = {at: self.faults[row] for at, row in enumerate(listed) if row in self.faults}
            cells = {name: self.cells[name][index] for name in KNOWN if name in self.cells}
            for column in cells.values():
                column[list(faults)] = np.nan
            entries, z = self.entries_of(index), self.guesses[index]
            yield Block(index=index, z=z, entries=entries, cells=cells, faults=faults)

    def files(self) -> list[PathLike]:
        """Every file that is read."""
        return [*filter(None, [self.path]), *self.listed]

    def checksum(self) -> str:
        """Text that changes with any cell of the catalogue, or any spectrum that it lists."""
        rows = [text for block in self.blocks(range(len(self))) for text in block.checksums()]
        cells = {heading: np.asarray(column).tolist() for heading, column in self.carried.items()}
        return fingerprint([list(self.names), cells, rows])

    def heading_of(self, name: str) -> str:
        if (heading := heading_for(self.carried, plain_name(name))) is None:
            raise unknown_name("column", name, self.carried)
        return heading

    def numbers(self, name: str) -> Array:
        """A column, with NaN where it is empty."""
        numbers = self.numbers_of(heading := self.heading_of(name))
        if plain_name(name) == "z_true":
            return columns.as_redshift(numbers, self.units.get(heading, ""), heading)
        return numbers

    def lookalike(self, name: str) -> str | None:
        """The heading that may have been meant for a column that is missing."""
        plain = {plain_name(heading): heading for heading in self.carried}
        near = get_close_matches(name, plain) or [
            n for n in plain if n and (name.startswith(n) or name in n.split("_"))
        ]
        return plain[near[0]] if near and name not in plain else None

    def truths(self) -> dict[str, Array]:
        """The columns named PARAMETER_true. `z_true` is the systemic redshift."""
        names = (name for name in map(plain_name, self.carried) if name.endswith("_true"))
        truths = {name.removesuffix("_true"): self.numbers(name) for name in names}
        return truths | {"z_sys": truths["z"]} if "z" in truths else truths
