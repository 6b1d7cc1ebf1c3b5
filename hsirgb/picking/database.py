"""A versioned SQLite file, with errors that name it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hsirgb.errors import InputError


class Database:
    def __init__(self, path: Path | None, kind: str, version: int, schema: str, durable: bool = True) -> None:
        """What is `durable` survives a power cut once written; the rest survives a crash. With no path, neither."""
        self.path, self.durable = path, durable
        try:
            self._db = sqlite3.connect(path or ":memory:", check_same_thread=False)
            found = self.execute("PRAGMA user_version").fetchone()[0]
            if found > version:
                raise InputError(f"{path}: format version {found} is not one that this release reads; upgrade hsirgb")
            self.execute("PRAGMA journal_mode = WAL")
            if found == 0:
                self._db.executescript(f"BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;")
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: cannot be opened as {kind} ({error})") from None

    def execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    @contextmanager
    def writing(self, durable: bool = False) -> Iterator[None]:
        try:
            self.execute(f"PRAGMA synchronous = {'FULL' if durable or self.durable else 'NORMAL'}")
            with self._db:
                yield
        except sqlite3.OperationalError as error:
            raise InputError(f"{self.path}: cannot be written ({error})") from None

    def used_bytes(self) -> int:
        sizes = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return self.execute(f"SELECT (page_count - freelist_count) * page_size FROM {sizes}").fetchone()[0]

    def close(self) -> None:
        self._db.close()
