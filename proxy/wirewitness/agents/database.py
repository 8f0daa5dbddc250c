"""Reading a SQLite file that its agent may have open, without changing it or its folder."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from wirewitness.agents.log import LogEntry
from wirewitness.agents.transcript import Place
from wirewitness.basics.errors import UserError
from wirewitness.basics.jsonio import Json

MAGIC = b"SQLite format 3\0"
_WAL_VERSION = 2  # At offset 18 of the header.


class Database:
    """One unchanging view of a SQLite file. `tables` has the columns of each table."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._connection = connection
        connection.text_factory = lambda data: data.decode("utf-8", "replace")
        connection.execute("begin")  # One snapshot for every query.
        self.tables = {name: self._columns(name) for name in self._table_names()}

    def _table_names(self) -> list[str]:
        """Leave out SQLite's own tables and those of search indexes, which hold copies."""
        query = "select name, rootpage from sqlite_master where type = 'table'"
        tables = self._connection.execute(query).fetchall()
        derived = ("sqlite_", *(f"{name}_" for name, page in tables if not page))
        return [name for name, page in tables if page and not name.startswith(derived)]

    def _columns(self, table: str) -> set[str]:
        return {row["name"] for row in self.query("select name from pragma_table_info(?)", table)}

    def query(self, sql: str, *parameters: object) -> Iterator[dict[str, Json]]:
        cursor = self._connection.execute(sql, parameters)
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)

    def entry(self, table: str, key: object, row: Json) -> LogEntry:
        return LogEntry(Place(self.path, row=f"{table} row {key}"), row)

    def rows(self, table: str) -> Iterator[LogEntry]:
        quoted = table.replace('"', '""')
        for number, row in enumerate(self.query(f'select * from "{quoted}"'), 1):
            yield self.entry(table, number, row)


@contextmanager
def open_database(path: Path, unpacked: bytes | None = None) -> Iterator[Database]:
    """Open a database in place where that is safe, and else a temporary copy of it.

    For a file that is compressed or piped, the caller gives its content as `unpacked`.
    """
    try:
        with ExitStack() as stack:
            uri = None if unpacked else _in_place(path.resolve())
            if uri is None:
                # Windows cannot delete the copy while a query of it is unfinished.
                scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                folder = Path(stack.enter_context(scratch))
                uri = sqlite_uri(_copy(path.resolve(), folder / "copy.db", unpacked).as_uri())
            yield Database(path, stack.enter_context(closing(sqlite3.connect(uri, uri=True))))
    except (sqlite3.Error, OSError) as error:
        raise UserError(f"Cannot read the database {path}: {error}.") from error


def sqlite_uri(file_uri: str) -> str:
    """SQLite refuses a URI with a host, so a Windows share's server goes into the path."""
    if file_uri.startswith("file:///"):
        return file_uri
    return file_uri.replace("file://", "file:////", 1)


def _in_place(path: Path) -> str | None:
    """A URI that opens the file and writes nothing, or None where it needs recovery first."""
    beside = {suffix for suffix in ("wal", "shm", "journal") if Path(f"{path}-{suffix}").exists()}
    uri = sqlite_uri(path.as_uri())
    if {"wal", "shm"} <= beside:
        return f"{uri}?mode=ro&readonly_shm=1"
    if beside - {"shm"}:
        return None
    with path.open("rb") as file:
        wal_mode = file.read(19)[-1] == _WAL_VERSION
    # Even a read-only connection to a file in WAL mode would leave -wal and -shm behind.
    return f"{uri}?{'immutable=1' if wal_mode else 'mode=ro'}"


def _copy(path: Path, copy: Path, unpacked: bytes | None) -> Path:
    if unpacked:
        copy.write_bytes(unpacked)
        return copy
    for suffix in ("", "-wal", "-journal"):
        if Path(f"{path}{suffix}").exists():
            shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
    return copy
