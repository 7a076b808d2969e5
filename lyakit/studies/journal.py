"""A batch's finished work, in SQLite: a kill or a full disk loses none of it, and its lock keeps a
second run out."""

import json
import os
import socket
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from lyakit._support import netcdf_locks
from lyakit._support.errors import LyakitError
from lyakit.studies.records import Record

FILE, CLAIM = "journal.sqlite", "journal.lock"
TABLES = {
    "settings": "name text primary key, value text",
    "records": "position integer primary key, checksum text, plot text, status text, flags text, "
    "notes text, layout integer, priors integer, z_prior text",
    "samples": "position integer primary key, numbers blob, samples blob",
    "texts": "number integer primary key, text text",
}
"""Rows refer to the layouts and priors that they share by their numbers in `texts`."""
FIRST_TABLES = {"settings", "records", "samples"}
"""Those of lyakit 0.1."""


class Journal:
    """One that `is_outdated` is in an earlier format. It can only be discarded."""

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
            for table, columns in TABLES.items():
                self._db.execute(f"drop table if exists {table}")
                self._db.execute(f"create table {table} ({columns})")
            self._set("run", settings)
        self._numbers, self.is_outdated = {}, False

    def note(self, name: str, value: Any) -> None:
        with self._db:
            self._set(name, value)

    def done(self) -> dict[int, tuple[str, str | None]]:
        """By position: the input's checksum, and its plot's name, which is empty if it failed."""
        rows = self._db.execute("select position, checksum, plot from records")
        return {position: (checksum, plot) for position, checksum, plot in rows}

    def forget(self, positions: Iterable[int]) -> None:
        doomed = [(position,) for position in positions]
        with self._db:
            for table in ("records", "samples"):
                self._db.executemany(f"delete from {table} where position = ?", doomed)

    def add(self, records: Sequence[Record]) -> None:
        with self._db:
            rows = [(*r[:6], self._number(r.layout), self._number(r.priors), r[8]) for r in records]
            self._db.executemany("insert or replace into records values (?,?,?,?,?,?,?,?,?)", rows)
            data = [(r.position, r.numbers, r.samples) for r in records]
            self._db.executemany("insert or replace into samples values (?,?,?)", data)

    def shared(self, column: str) -> list[str]:
        """Each `layout`, or each set of `priors`, in the order of the catalogue."""
        rows = self._db.execute(f"select {column} from records group by 1 order by min(position)")
        texts = list(self._numbers)
        return [texts[number] for (number,) in rows if texts[number]]

    def outcomes(self) -> Iterator[tuple[int, str, str, str]]:
        """Each position, status, flags and notes."""
        return self._db.execute("select position, status, flags, notes from records order by 1")

    def read(self, part: slice) -> list[Record]:
        rows = self._db.execute(
            "select * from records join samples using (position) "
            "where position >= ? and position < ? order by position",
            (part.start, part.stop),
        )
        texts = list(self._numbers)
        return [Record._make((*row[:6], texts[row[6]], texts[row[7]], *row[8:])) for row in rows]

    def _number(self, text: str) -> int:
        if text not in self._numbers:
            self._numbers[text] = len(self._numbers)
            self._db.execute("insert into texts values (?, ?)", (self._numbers[text], text))
        return self._numbers[text]

    def _set(self, name: str, value: Any) -> None:
        self._db.execute("insert or replace into settings values (?, ?)", [name, json.dumps(value)])


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    path, has_locks = folder / FILE, netcdf_locks.has_locks(folder)
    address = f"{path.absolute().as_uri()}?nolock={int(not has_locks)}"
    try:
        with (
            nullcontext() if has_locks else _claimed(folder),
            closing(sqlite3.connect(address, timeout=0.5, uri=True)) as connection,
        ):
            connection.execute("pragma locking_mode = exclusive")
            names = connection.execute("select name from sqlite_master where type = 'table'")
            if (tables := {name for (name,) in names}) not in (set(), set(TABLES), FIRST_TABLES):
                raise LyakitError(f"{path} is not a journal of lyakit's. Choose another folder.")
            new = "" if tables else "".join(f"create table {t} ({c});" for t, c in TABLES.items())
            connection.executescript(f"begin exclusive; {new} commit;")
            yield Journal(connection, tables == FIRST_TABLES)
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise LyakitError(f"Another run is using {folder}. Wait for it to end.") from None
        if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise LyakitError(f"{path} is damaged. Delete it to start again.") from None
        raise LyakitError(
            f"Cannot write {path}: {error}. Make room on the disk, and the same command resumes."
        ) from None


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Where there are no locks, a file that names this run keeps a second one out."""
    import psutil

    claim, here = folder / CLAIM, socket.gethostname()
    with suppress(FileNotFoundError, ValueError):
        host, process = claim.read_text("utf-8").split()
        if host == here and not psutil.pid_exists(int(process)):
            claim.unlink()
    try:
        with claim.open("x", encoding="utf-8") as file:
            file.write(f"{here} {os.getpid()}")
    except FileExistsError:
        raise LyakitError(
            f"Another run is using {folder}, or was killed on another machine. This file system "
            f"has no locks to tell by: if that run has ended, delete {claim}."
        ) from None
    try:
        yield
    finally:
        claim.unlink(missing_ok=True)
