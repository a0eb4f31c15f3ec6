"""Keeps a run's data out of memory, in temporary databases that have no name and end with the run."""

import sqlite3
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, Generic, TypeVar, overload

from unwind_audit.auditor.store.pickling import pack, unpack
from unwind_audit.errors import OutputError
from unwind_audit.rules.facts.package import PackageFacts

T = TypeVar("T")

MAX_TUPLE = 200  # Values. More stay on disk.
_HELD_BYTES = 2 << 20  # Of packed values.
_SCHEMA = (
    "PRAGMA cache_size = -512",  # KiB. SQLite makes the file only once this is full.
    "PRAGMA journal_mode = OFF",
    "CREATE TABLE entries (key BLOB, value BLOB)",
    "CREATE INDEX by_key ON entries (key)",
    "BEGIN",  # Never committed: that would only cost writes.
)


class DiskTable(Generic[T]):
    """Holds values under keys of one or more strings. Those under one key stay in their order.

    A read may make new objects, so never compare values with `is`.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._count = 0
        self._held: dict[int, T] = {}  # Reports go through a table many times, and values are never changed.
        self._room = _HELD_BYTES
        for statement in _SCHEMA:
            self._query(statement)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[T]:
        """Yields the values in the order of their keys."""
        return map(self.at, self.rows())

    def add(self, value: T, *key: str) -> int:
        """Returns the value's row."""
        self._query("INSERT INTO entries VALUES (?, ?)", _encoded(key), pack(value))
        self._count += 1
        return self._count

    def at(self, row: int) -> T:
        if row in self._held:
            return self._held[row]
        data = self._query("SELECT value FROM entries WHERE rowid = ?", row)[0]
        value: T = unpack(data)
        if len(data) <= self._room:
            self._room -= len(data)
            self._held[row] = value
        return value

    def replace(self, row: int, value: T) -> None:
        self._held.pop(row, None)
        self._query("UPDATE entries SET value = ? WHERE rowid = ?", pack(value), row)

    def rows(self, *key: str) -> Sequence[int]:
        """Returns the rows under `key`, or without one all rows in the order of their keys."""
        if key:
            return self._query("SELECT rowid FROM entries WHERE key = ? ORDER BY rowid", _encoded(key))
        return array("Q", self._query("SELECT rowid FROM entries ORDER BY key, rowid"))

    def under(self, *key: str) -> list[T]:
        found = self._query("SELECT value FROM entries WHERE key = ? ORDER BY rowid", _encoded(key))
        return [unpack(value) for value in found]

    def holds(self, *key: str) -> bool:
        return bool(self._query("SELECT 1 FROM entries WHERE key = ? LIMIT 1", _encoded(key)))

    def first(self, *key: str) -> T | None:
        found = self._query("SELECT value FROM entries WHERE key = ? ORDER BY rowid LIMIT 1", _encoded(key))
        return unpack(found[0]) if found else None

    def in_order(self) -> Sequence[T]:
        """Returns all values by key: a tuple if they are few, and else a sequence that reads on demand."""
        return tuple(self) if self._count <= MAX_TUPLE else _RowSequence(self, self.rows())

    def _query(self, statement: str, *values: object) -> list[Any]:
        try:
            return [row[0] for row in self._database.execute(statement, values)]
        except sqlite3.OperationalError as error:
            hint = "set TMPDIR to a directory with room"
            raise OutputError(f"cannot keep this run's data in a temporary file: {error}", hint) from error


def spilled_to_disk(values: Iterable[T]) -> Sequence[T]:
    """Returns the values in their order, and keeps them on disk if they are many."""
    values = iter(values)
    first = tuple(islice(values, MAX_TUPLE + 1))
    if len(first) <= MAX_TUPLE:
        return first
    table = DiskTable[T]()
    for value in chain(first, values):
        table.add(value)
    return table.in_order()


class _RowSequence(Sequence[T]):
    def __init__(self, table: DiskTable[T], rows: Sequence[int]) -> None:
        self._table = table
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[T]:
        return map(self._table.at, self._rows)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        if isinstance(index, slice):
            return _RowSequence(self._table, self._rows[index])
        return self._table.at(self._rows[index])


def _encoded(key: tuple[str, ...]) -> bytes:
    """Returns bytes that sort as the tuple does."""
    return "\0".join(key).encode(errors="surrogatepass")


class PackageTable:
    """Gives packages in the order of their inputs, so that the order in which they came does not matter."""

    def __init__(self, packages: Iterable[PackageFacts] = ()) -> None:
        self._packages = DiskTable[PackageFacts]()
        for package in packages:
            self.add(package)

    def __len__(self) -> int:
        return len(self._packages)

    def __iter__(self) -> Iterator[PackageFacts]:
        return iter(self._packages)

    def __contains__(self, input: str) -> bool:
        return self._packages.holds(input)

    def __getitem__(self, input: str) -> PackageFacts:
        return self._packages.under(input)[0]

    def add(self, package: PackageFacts) -> None:
        self._packages.add(package, package.input)
        vars(self).pop("_by_build_id", None)

    def update(self, package: PackageFacts) -> None:
        """Replaces the package of the same input, which has the same files."""
        self._packages.replace(self._packages.rows(package.input)[0], package)

    def with_build_id(self, build_id: str) -> Iterator[PackageFacts]:
        """Yields the packages that hold a binary or a debug file with this build-id."""
        return map(self._packages.at, self._by_build_id.under(build_id))

    @cached_property
    def _by_build_id(self) -> DiskTable[int]:
        index = DiskTable[int]()
        for row in self._packages.rows():
            package = self._packages.at(row)
            ids = {file.build_id for file in package.binaries} | {
                file.build_id for file in package.debug_files
            }
            for build_id in filter(None, ids):
                index.add(row, build_id)
        return index
