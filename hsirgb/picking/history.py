"""The ledger's record in SQLite. What has been written survives a crash or a power cut."""

import fcntl
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hsirgb.errors import InputError
from hsirgb.picking.entries import Entry
from hsirgb.picking.targets import HistoryPage, Target, all_pages

FORMAT_VERSION = 1
FIELDS = list(Target.model_fields)
SCANNED_PER_PAGE = 20_000  # so that a filter that matches little cannot hold up the robots
SCHEMA = f"""
    CREATE TABLE targets (id INTEGER PRIMARY KEY, {", ".join(FIELDS[1:])}, outcomes TEXT, on_belt INTEGER);
    CREATE INDEX targets_on_belt ON targets (id) WHERE on_belt;
    CREATE TABLE full_bins (robot TEXT, bin TEXT, PRIMARY KEY (robot, bin));
    PRAGMA user_version = {FORMAT_VERSION};
"""


@dataclass(frozen=True)
class Query:
    material: str | None = None
    state: str | None = None
    robot: str | None = None
    since: float | None = None  # seconds since 1970
    until: float | None = None


class History:
    def __init__(self, path: Path | None, most_rows: int | None = None) -> None:
        """With `most_rows` it is the one writer; without, a reader. With no path nothing is kept."""
        self.path, self.most_rows = path, most_rows
        if path and most_rows:
            self._lock = path.with_suffix(".lock").open("w")
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{path.parent} is being served already, and a site has one ledger") from None
        elif path:
            path.stat()
        try:
            self._db = sqlite3.connect(path or ":memory:", check_same_thread=False)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise InputError(f"{path}: format version {version} is not one that this release reads; upgrade hsirgb")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if version == 0:
                self._db.executescript(f"BEGIN; {SCHEMA} COMMIT;")
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: cannot be opened as a pick history ({error})") from None

    def close(self) -> None:
        self._db.close()
        if hasattr(self, "_lock"):
            self._lock.close()

    def last_id(self) -> int:
        return self._db.execute("SELECT coalesce(max(id), 0) FROM targets").fetchone()[0]

    def save(self, entries: Iterable[Entry]) -> None:
        rows = [(*vars(entry.target).values(), json.dumps(entry.outcomes), entry.on_belt) for entry in entries]
        with self._writing():
            self._db.executemany(f"REPLACE INTO targets VALUES ({', '.join('?' * (len(FIELDS) + 2))})", rows)
            if self.most_rows:
                self._db.execute("DELETE FROM targets WHERE id <= ?", [self.last_id() - self.most_rows])

    def on_belt(self) -> list[Entry]:
        return self._select("on_belt")

    def entry(self, target_id: int) -> Entry | None:
        return next(iter(self._select("id = ?", target_id)), None)

    def page(self, query: Query, after: int, limit: int) -> HistoryPage:
        after = max(after, self._db.execute("SELECT coalesce(min(id), 1) - 1 FROM targets").fetchone()[0])
        tests = {
            "id > ?": after,
            "id <= ?": after + SCANNED_PER_PAGE,
            "issued_at >= ?": query.since,
            "issued_at < ?": query.until,
        }
        asked = {
            test: value
            for test, value in (
                tests | {f"{name} = ?": getattr(query, name) for name in ("material", "state", "robot")}
            ).items()
            if value is not None
        }
        targets = [entry.target for entry in self._select(" AND ".join(asked), *asked.values(), limit=limit)]
        reached = targets[-1].id if len(targets) == limit else after + SCANNED_PER_PAGE
        return HistoryPage(targets=targets, next=reached if reached < self.last_id() else None)

    def pages(self, query: Query) -> Iterator[list[Target]]:
        return all_pages(lambda after: self.page(query, after, SCANNED_PER_PAGE))

    def full_bins(self) -> set[tuple[str, str]]:
        return set(self._db.execute("SELECT robot, bin FROM full_bins"))

    def set_full(self, robot: str, bin_name: str, full: bool) -> None:
        change = "REPLACE INTO full_bins VALUES (?, ?)" if full else "DELETE FROM full_bins WHERE robot = ? AND bin = ?"
        with self._writing():
            self._db.execute(change, (robot, bin_name))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._db:
                yield
        except sqlite3.OperationalError as error:
            raise InputError(f"{self.path}: cannot be written ({error})") from None

    def _select(self, condition: str, *values: object, limit: int = -1) -> list[Entry]:
        rows = self._db.execute(f"SELECT * FROM targets WHERE {condition} ORDER BY id LIMIT ?", [*values, limit])
        return [
            Entry(Target(**dict(zip(FIELDS, row, strict=False))), json.loads(row[-2]), bool(row[-1])) for row in rows
        ]
