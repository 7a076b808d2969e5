"""Galaxies of a catalogue that a worker takes together, in a form that is cheap to send."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from lyakit._support import storage
from lyakit._support.arrays import Array, groups_of
from lyakit._support.config import Config, fingerprint
from lyakit._support.errors import LyakitError
from lyakit._support.paths import is_file
from lyakit.finding.members import Member
from lyakit.inference.method import Known
from lyakit.measuring.escape import Balmer
from lyakit.measuring.photometry import ListedPhotometry
from lyakit.model.priors import Fixed, Gaussian
from lyakit.spectra.files import read_spectrum
from lyakit.spectra.many import Spectra
from lyakit.spectra.resolution import FILLED_SLIT, LINE_SPREAD, with_resolution
from lyakit.spectra.spectrum import notes_of, with_notes

SHARED = "noise_estimated", "z_of_axis", "z_of_sample", FILLED_SLIT
"""Attributes in which spectra must agree to be analysed together."""


class Entry(NamedTuple):
    """One spectrum for each of some `rows` of a block.

    Attributes:
        source: a file or a Dataset, for one row; or the arrays of many, which hold a single row of
            whatever they all share.
        options: those of `read_spectrum`.
    """

    rows: Array
    source: Path | xr.Dataset | Member
    options: Mapping[str, Any]

    def read(self, z: float | None) -> Member:
        if isinstance(source := self.source, Member):
            arrays = (np.broadcast_to(x, (len(self.rows), x.shape[1])) for x in source.spectra)
            return source._replace(spectra=Spectra(*arrays))
        if isinstance(source, Path):
            return Member.of(read_spectrum(source, z=z, **self.options))
        for option in self.options.keys() - LINE_SPREAD:
            if self.options[option] is not None:
                raise LyakitError(f"The spectrum is read already, so it takes no {option}.")
        spectrum, notes = with_resolution(source, self.options)
        return Member.of(with_notes(spectrum, *notes))

    def digests(self) -> list[bytes]:
        """For each row, bytes that change with its spectrum."""
        if not isinstance(source := self.source, Member):
            contents = [_content(source), _content(self.options.get("lsf")), self.options]
            return [fingerprint(contents).encode()]
        digests = [
            [sha256(row).digest() for row in np.ascontiguousarray(x)] for x in source.spectra
        ]
        digests.append([repr(source.origin.attrs).encode()])
        columns = (column * (len(self.rows) // len(column)) for column in digests)
        return list(map(b"".join, zip(*columns, strict=True)))


class Group(NamedTuple):
    """Some `rows` of a block, with their spectra and their rough redshifts, for the pipeline."""

    rows: Array
    members: list[Member]
    z: Array


@dataclass(frozen=True, kw_only=True)
class Block:
    """Every array has an entry for each galaxy, which is NaN where nothing is known.

    Attributes:
        index: their positions in the catalogue.
        z: their rough redshifts.
        entries: their spectra. A galaxy that has several is in as many entries.
        cells: what a method may use: `z_prior`, the Balmer lines, `ebv`, `ebv_mw`, the photometry,
            and their errors.
        truth: by parameter, to score a method by.
        faults: by row of the block, why a galaxy cannot be used.
    """

    index: Array
    z: Array
    entries: Sequence[Entry]
    cells: Mapping[str, Array] = field(default_factory=dict)
    truth: Mapping[str, Array] = field(default_factory=dict)
    faults: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.index)

    def known(self, shared: Known) -> list[Known]:
        """What is known of each galaxy. What is `shared` by all fills its empty cells."""
        if not self.cells:
            return [shared] * len(self)
        known, balmer = [], _filling(Balmer, shared.balmer)
        photometry = _filling(ListedPhotometry, shared.photometry)
        for cells in self._filled_cells():
            prior, error = shared.z, cells.get("z_error")
            if (z := cells.get("z_prior")) is not None:
                error = cells.get("z_prior_error")
                prior = Gaussian(z, error) if error else Fixed(z)
            ebv_mw = cells.get("ebv_mw", shared.ebv_mw)
            known.append(Known(prior, balmer(cells), photometry(cells), error, ebv_mw))
        return known

    def read(self, guess: float, failures: dict[int, Exception]) -> Iterator[Group]:
        """The galaxies, together where their spectra are alike.

        `guess` is for those that have no rough redshift. By row, those that cannot be read go into
        `failures`.
        """
        failures |= {row: LyakitError(fault) for row, fault in self.faults.items()}
        z, groups = np.where(np.isnan(self.z), guess, self.z), dict[int, Group]()
        for entry in self.entries:
            usable = ~np.isin(entry.rows, list(failures)) if failures else slice(None)
            if not (rows := entry.rows[usable]).size:
                continue
            first = int(rows[0])
            try:
                member = entry.read(None if isnan(z[first]) else float(z[first])).select(usable)
            except Exception as error:
                failures |= dict.fromkeys(rows.tolist(), error)
                groups.pop(first, None)
                continue
            guesses = np.nan_to_num(z[rows], nan=member.origin.attrs.get("z_of_axis", np.nan))
            members = groups.setdefault(first, Group(rows, [], guesses)).members
            members.append(member._replace(number=len(members) + 1))
        read = list(groups.values())
        for alike in groups_of(map(_kind, read)):
            yield _together([read[place] for place in alike.tolist()])

    def checksums(self) -> list[str]:
        """Each changes with anything about its galaxy that could change the result."""
        contents = [b""] * len(self)
        for entry in self.entries:
            for row, digest in zip(entry.rows.tolist(), entry.digests(), strict=True):
                contents[row] += digest
        faults = map(self.faults.get, range(len(self)))
        about = zip(self.z.tolist(), self._filled_cells(), faults, strict=True)
        return [
            sha256(repr(row).encode() + content).hexdigest()[:16]
            for row, content in zip(about, contents, strict=True)
        ]

    def _filled_cells(self) -> Iterator[dict[str, float]]:
        columns = {name: column.tolist() for name, column in self.cells.items()}
        for row in range(len(self)):
            yield {name: x[row] for name, x in columns.items() if not isnan(x[row])}


def _filling(kind: type[Config], shared: Config) -> Callable[[Mapping[str, float]], Any]:
    """A function that gives a galaxy's settings of one `kind`: its cells, or else the `shared`."""
    usual = {name: getattr(shared, name) for name in kind.model_fields}

    def settings_of(cells: Mapping[str, float]) -> Config:
        filled = {name: cells[name] for name in usual.keys() & cells.keys()}
        return kind.read(usual | filled) if filled else shared

    return settings_of


def _kind(group: Group) -> Hashable:
    """Galaxies that agree in this can share an origin."""
    spectra, origin, _ = group.members[0]
    if group.members[1:] or "lsf" in origin or "bootstrap" in origin:
        return int(group.rows[0])
    unit = origin.variables["flux"].attrs.get("units") if "flux" in origin else None
    attrs = "mock" in origin.attrs, *map(origin.attrs.get, SHARED), *notes_of(origin)
    return spectra.flux.shape[1], unit, *attrs


def _together(groups: list[Group]) -> Group:
    if len(groups) == 1:
        return groups[0]
    arrays = np.concatenate([group.members[0].spectra for group in groups], axis=1)
    member = groups[0].members[0]._replace(spectra=Spectra(*arrays))
    rows, z = (np.concatenate([getattr(group, name) for group in groups]) for name in ("rows", "z"))
    return Group(rows, [member], z)


def _content(file: Any) -> Any:
    if isinstance(file, xr.Dataset):
        arrays = {name: sha256(x.values.tobytes()).digest() for name, x in file.variables.items()}
        return arrays, file.attrs
    try:
        return storage.checksum_of(file) if file and is_file(file) else ""
    except OSError:
        return ""
