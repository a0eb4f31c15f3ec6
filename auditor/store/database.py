"""Implements the cache's database. Whatever goes wrong with it costs time, never a run."""

import sqlite3
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from unwind_audit.auditor.store import cache_files
from unwind_audit.cache_folder import directory
from unwind_audit.errors import OutputError
from unwind_audit.frozen import frozen

DATABASE = "facts-1.sqlite"  # Another schema gets another name, so that releases can share the directory.
KEEP_DAYS = 30  # For the facts of other scanner versions.
_BUSY_SECONDS = 10
_SCHEMA = (
    "PRAGMA journal_mode = WAL",  # A commit is then a write without fsync, which still survives kill -9.
    "PRAGMA synchronous = NORMAL",
    "CREATE TABLE IF NOT EXISTS facts (key BLOB PRIMARY KEY, scanner TEXT, size INT, day INT, data BLOB)",
    "CREATE INDEX IF NOT EXISTS by_size ON facts (scanner, size)",
)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


@frozen
class Usage:
    directory: str
    entries: int  # That this scanner version can use.
    other_entries: int
    bytes: int


class FactDatabase:
    """Stores facts, and commits each entry at once, so that a killed run loses nothing that it finished."""

    def __init__(self, scanner: str) -> None:
        self._scanner = scanner
        self._path = directory() / DATABASE
        self._max_bytes = cache_files.max_bytes()
        self._rebuilt = self._wrote = False
        self._database: sqlite3.Connection | None = None
        self._connect()

    def get(self, key: bytes) -> bytes | None:
        for (data,) in self._query("SELECT data FROM facts WHERE key = ?", key):
            # SQLite has no checksums. zlib's covers the entry, and the key in it shows a damaged index.
            with suppress(zlib.error, TypeError):
                if (entry := zlib.decompress(data)).startswith(key):
                    return entry[len(key) :]
        return None

    def put(self, key: bytes, size: int, value: bytes) -> None:
        """Stores an entry. `size` is that of the files which the entry is about."""
        row = key, self._scanner, size, _today(), zlib.compress(key + value, 1)
        self._query("INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?, ?)", *row)
        self._wrote = True

    def knows_size(self, size: int) -> bool:
        return bool(
            self._query("SELECT 1 FROM facts WHERE scanner = ? AND size = ? LIMIT 1", self._scanner, size)
        )

    def counts(self) -> dict[str, int]:
        """Returns the number of entries of each scanner version."""
        return dict(self._query("SELECT scanner, COUNT(*) FROM facts GROUP BY scanner"))

    def close(self) -> None:
        if self._wrote:
            others = "(scanner < ? OR scanner > ?)"  # Unlike `!=`, this uses the index.
            oldest = _today() - KEEP_DAYS
            self._query(f"DELETE FROM facts WHERE {others} AND day < ?", self._scanner, self._scanner, oldest)
            self._trim()
        self._disconnect()

    def _trim(self) -> None:
        """Deletes the oldest entries of a database that is over its bound, leaving a fifth of that free."""
        for (size,) in self._query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"):
            if size > self._max_bytes:
                kept = int(sum(self.counts().values()) * 0.8 * self._max_bytes / size)
                newest = "SELECT rowid FROM facts ORDER BY rowid DESC LIMIT ?"
                self._query(f"DELETE FROM facts WHERE rowid NOT IN ({newest})", kept)
                self._query("VACUUM")

    def _connect(self) -> None:
        if not self._path.is_absolute():  # There is no home directory.
            return
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)
            _prepare(self._database)
        except (OSError, sqlite3.Error) as error:
            self._recover(error)

    def _query(self, statement: str, *values: object) -> list[Any]:
        if self._database is None:
            return []
        try:
            return self._database.execute(statement, values).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            self._recover(error)
            return []

    def _recover(self, error: Exception) -> None:
        """Starts afresh after damage. On a full or read-only disk, the run goes on without a cache."""
        self._disconnect()
        if not self._rebuilt and not isinstance(error, OSError) and _code(error) in _DAMAGED:
            self._rebuilt = True
            with suppress(OSError):
                _remove_database(self._path.parent)
                self._connect()

    def _disconnect(self) -> None:
        if self._database is not None:
            with suppress(sqlite3.Error):
                self._database.close()
        self._database = None


def _prepare(database: sqlite3.Connection) -> None:
    # Of two runs that switch a new file to WAL at once, one is refused without the usual wait.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            for statement in _SCHEMA:
                database.execute(statement)
            return
        except UnicodeDecodeError as error:  # SQLite's message quotes a damaged schema.
            raise sqlite3.DatabaseError from error
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _code(error: Exception) -> int:
    """Returns the primary result code, which is the low byte of the extended one."""
    code: int = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
    return code & 0xFF


def _today() -> int:
    return int(time.time()) // 86400


def _remove_database(folder: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal", ""):
        (folder / (DATABASE + suffix)).unlink(missing_ok=True)


def usage(scanner: str) -> Usage:
    folder = directory()
    counts = {}
    if (folder / DATABASE).exists():
        store = FactDatabase(scanner)
        counts = store.counts()
        store.close()
    size = sum(status.st_size for _, status in cache_files.files_below(folder))
    return Usage(str(folder), counts.pop(scanner, 0), sum(counts.values()), size)


def clear() -> None:
    folder = directory()
    try:
        _remove_database(folder)
        cache_files.remove_files()
    except OSError as error:
        raise OutputError(f"cannot clear {folder}: {error.strerror or error}") from error
