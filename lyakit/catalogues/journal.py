"""The finished work of a batch or a study, in SQLite: a kill or a full disk loses none of it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from lyakit._support.errors import FULL_DISK, LyakitError
from lyakit.catalogues.records import Record

FILE = "journal.sqlite"
TABLES = {
    "settings": "name text primary key, value text",
    "galaxies": "position integer primary key, checksum text, plot text, status text, flags text, "
    "notes text, hint text, layout integer, priors integer, z_prior text",
    "numbers": "position integer primary key, numbers blob",
    "windows": "position integer primary key, windows blob",
    "texts": "number integer primary key, text text",
}
SHARED = "layout", "priors"
"""Rows share these, and refer to them by their numbers in `texts`."""
PACKED = "numbers", "windows"
"""These have a table each, so that the rest of the rows is quick to read."""
EARLIER_TABLES = {"settings", "records", "samples"}
"""Every journal of an earlier release has these."""


class Journal:
    """An open journal. If it `is_outdated` it has an earlier format, and can only be discarded."""

    def __init__(self, connection: sqlite3.Connection, is_outdated: bool) -> None:
        self._db, self.is_outdated = connection, is_outdated
        texts = (
            () if is_outdated else connection.execute("select text, number from texts order by 2")
        )
        self._numbers: dict[str, int] = dict(texts)

    def setting(self, name: str) -> Any:
        row = self._db.execute("select value from settings where name = ?", [name]).fetchone()
        return row and json.loads(row[0])

    def start(self, settings: dict[str, Any]) -> None:
        """Forget everything, and record the `settings` of a new run."""
        with self._db:
            self._db.execute("begin")
            for table in EARLIER_TABLES | TABLES.keys():
                self._db.execute(f"drop table if exists {table}")
            for table, columns in TABLES.items():
                self._db.execute(f"create table {table} ({columns})")
            self._set("run", settings)
        self._numbers, self.is_outdated = {}, False

    def note(self, name: str, value: Any) -> None:
        with self._db:
            self._set(name, value)

    def done(self) -> dict[int, tuple[str, str | None]]:
        """By position: the input's checksum, and its plot's name, which is empty if it failed."""
        table = "records" if self.is_outdated else "galaxies"
        rows = self._db.execute(f"select position, checksum, plot from {table}")
        return {position: (checksum, plot) for position, checksum, plot in rows}

    def forget(self, positions: Iterable[int]) -> None:
        doomed = [(position,) for position in positions]
        with self._db:
            for table in () if self.is_outdated else ("galaxies", *PACKED):
                self._db.executemany(f"delete from {table} where position = ?", doomed)

    def add(self, records: Sequence[Record]) -> None:
        with self._db:
            for record in records:
                numbered = record._replace(**{n: self._number(getattr(record, n)) for n in SHARED})
                cells = numbered[: -len(PACKED)]
                self._db.execute(
                    "insert or replace into galaxies values (?,?,?,?,?,?,?,?,?,?)", cells
                )
            for table in PACKED:
                rows = ((record.position, getattr(record, table)) for record in records)
                self._db.executemany(f"insert or replace into {table} values (?,?)", rows)

    def shared(self, column: str) -> list[str]:
        """Each `layout`, or each set of `priors`, in the order of the catalogue."""
        rows = self._db.execute(f"select {column} from galaxies group by 1 order by min(position)")
        texts = list(self._numbers)
        return [texts[number] for (number,) in rows if texts[number]]

    def outcomes(self) -> Iterator[tuple[int, str, str, str]]:
        """Each position, status, flags and hint."""
        return self._db.execute("select position, status, flags, hint from galaxies order by 1")

    def window_bytes(self) -> int:
        """The size of all the rows' windows."""
        return int(self._db.execute("select total(length(windows)) from windows").fetchone()[0])

    def read(self, part: slice) -> list[Record]:
        rows = self._db.execute(
            "select * from galaxies join numbers using (position) join windows using (position) "
            "where position >= ? and position < ? order by position",
            (part.start, part.stop),
        )
        texts = list(self._numbers)
        stored: Iterable[Any] = map(Record._make, rows)
        return [row._replace(layout=texts[row.layout], priors=texts[row.priors]) for row in stored]

    def _number(self, text: str) -> Any:
        if text not in self._numbers:
            self._numbers[text] = len(self._numbers)
            self._db.execute("insert into texts values (?, ?)", (self._numbers[text], text))
        return self._numbers[text]

    def _set(self, name: str, value: Any) -> None:
        self._db.execute("insert or replace into settings values (?, ?)", [name, json.dumps(value)])


@contextmanager
def open_journal(path: Path | None) -> Iterator[Journal]:
    """The journal in this file, which is made if need be; or else one in memory.

    The caller holds the folder, so SQLite needs no lock, which some file systems lack.
    """
    address = f"{path.absolute().as_uri()}?nolock=1" if path else ":memory:"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("pragma locking_mode = exclusive")
            names = database.execute("select name from sqlite_master where type = 'table'")
            if not (tables := {name for (name,) in names}):
                new = "".join(f"create table {name} ({TABLES[name]});" for name in TABLES)
                database.executescript(f"begin; {new} commit;")
            elif tables != set(TABLES) and not tables >= EARLIER_TABLES:
                raise LyakitError(f"{path} is not a journal of lyakit's. Choose another folder.")
            yield Journal(database, tables >= EARLIER_TABLES)
    except sqlite3.Error as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise LyakitError(f"{path} is damaged. Delete it to start again.") from None
        cause = FULL_DISK if error.sqlite_errorcode == sqlite3.SQLITE_FULL else error
        raise LyakitError(
            f"Cannot write {path}: {cause}. Make room on the disk, and the same command resumes."
        ) from None
