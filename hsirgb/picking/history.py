"""The ledger's record in SQLite. What has been written survives a crash or a power cut."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hsirgb.errors import InputError
from hsirgb.picking.database import Database
from hsirgb.picking.entries import Entry
from hsirgb.picking.targets import HistoryPage, Minute, Shift, Target, all_pages
from hsirgb.site.folder import try_lock

FORMAT_VERSION = 1
FIELDS = list(Target.model_fields)
SCANNED_PER_PAGE = 20_000  # so that a filter that matches little cannot hold up the robots
MINUTES_KEPT = 31 * 24 * 60
KEY = "CAST({0}issued_at / 60 AS INTEGER), {0}material, {0}state, coalesce({0}robot, ''), coalesce({0}cause, '')"
# `minutes` counts the targets by kind, so that a shift's figures cost the robots a few milliseconds.
SCHEMA = f"""
    CREATE TABLE targets (id INTEGER PRIMARY KEY, {", ".join(FIELDS[1:])}, outcomes TEXT, on_belt INTEGER);
    CREATE INDEX targets_on_belt ON targets (id) WHERE on_belt;
    CREATE TABLE full_bins (robot TEXT, bin TEXT, PRIMARY KEY (robot, bin));
    CREATE TABLE run (id INTEGER PRIMARY KEY, name TEXT, first_id INTEGER, counts TEXT);
    CREATE TABLE minutes (
        minute INTEGER, material, state, robot, cause, objects INTEGER,
        PRIMARY KEY (minute, material, state, robot, cause)
    ) WITHOUT ROWID;
    CREATE TABLE latencies (minute INTEGER PRIMARY KEY, objects INTEGER, total_ms REAL, worst_ms REAL);
    CREATE TRIGGER tally BEFORE INSERT ON targets BEGIN
        UPDATE minutes SET objects = objects - 1 WHERE (minute, material, state, robot, cause) =
            (SELECT {KEY.format("t.")} FROM targets t WHERE id = NEW.id);
        INSERT INTO minutes VALUES ({KEY.format("NEW.")}, 1) ON CONFLICT DO UPDATE SET objects = objects + 1;
        INSERT INTO latencies SELECT CAST(NEW.issued_at / 60 AS INTEGER), 1, NEW.latency_ms, NEW.latency_ms
            WHERE NEW.latency_ms IS NOT NULL AND NOT EXISTS (SELECT 1 FROM targets WHERE id = NEW.id)
            ON CONFLICT DO UPDATE SET
                objects = objects + 1, total_ms = total_ms + NEW.latency_ms, worst_ms = max(worst_ms, NEW.latency_ms);
    END;
"""


@dataclass(frozen=True)
class Query:
    material: str | None = None
    state: str | None = None
    robot: str | None = None
    since: float | None = None  # seconds since 1970
    until: float | None = None


@dataclass
class Run:
    """One start of the cell, which may outlast several ledgers."""

    name: str
    first_id: int
    counts: Counter[str] = field(default_factory=Counter)  # how the objects that have left the belt ended


class History:
    def __init__(self, path: Path | None, most_rows: int | None = None) -> None:
        """With `most_rows` it is the one writer; without, a reader. With no path nothing is kept."""
        self.most_rows = most_rows
        self._lock = try_lock(path.with_suffix(".lock")) if path and most_rows else None
        if path and most_rows and not self._lock:
            raise InputError(f"{path.parent} is being served already, and a site has one ledger")
        if path and not most_rows:
            path.stat()
        self.db = Database(path, "a pick history", FORMAT_VERSION, SCHEMA)

    def close(self) -> None:
        self.db.close()
        if self._lock:
            self._lock.close()

    def last_id(self) -> int:
        return self.db.execute("SELECT coalesce(max(id), 0) FROM targets").fetchone()[0]

    def run(self, name: str) -> Run:
        """A run of that name is carried on with. One with no name is always new."""
        row = self.db.execute("SELECT first_id, counts FROM run WHERE name = ?", name or None).fetchone()
        return Run(name, row[0], Counter(json.loads(row[1]))) if row else Run(name, self.last_id() + 1)

    def save(self, entries: Iterable[Entry], run: Run) -> None:
        with self.db.writing():
            for entry in entries:
                row = (*vars(entry.target).values(), json.dumps(entry.outcomes), entry.on_belt)
                self.db.execute(f"REPLACE INTO targets VALUES ({', '.join('?' * len(row))})", *row)
            self.db.execute("REPLACE INTO run VALUES (1, ?, ?, ?)", run.name, run.first_id, json.dumps(run.counts))
            self.db.execute("DELETE FROM targets WHERE id <= ?", self.last_id() - (self.most_rows or 0))
            for table in ("minutes", "latencies"):
                self.db.execute(
                    f"DELETE FROM {table} WHERE minute < (SELECT max(minute) FROM {table}) - {MINUTES_KEPT}"
                )

    def on_belt(self) -> list[Entry]:
        return self._select("on_belt")

    def entry(self, target_id: int) -> Entry | None:
        return next(iter(self._select("id = ?", target_id)), None)

    def page(self, query: Query, after: int, limit: int) -> HistoryPage:
        after = max(after, self.db.execute("SELECT coalesce(min(id), 1) - 1 FROM targets").fetchone()[0])
        tests = {
            "id > ?": after,
            "id <= ?": after + SCANNED_PER_PAGE,
            "issued_at >= ?": query.since,
            "issued_at < ?": query.until,
        }
        tests |= {f"{name} = ?": getattr(query, name) for name in ("material", "state", "robot")}
        asked = {test: value for test, value in tests.items() if value is not None}
        targets = [entry.target for entry in self._select(" AND ".join(asked), *asked.values(), limit=limit)]
        reached = targets[-1].id if len(targets) == limit else after + SCANNED_PER_PAGE
        return HistoryPage(targets=targets, next=reached if reached < self.last_id() else None)

    def pages(self, query: Query) -> Iterator[list[Target]]:
        return all_pages(lambda after: self.page(query, after, SCANNED_PER_PAGE))

    def shift(self, since: float, until: float) -> Shift:
        """The figures of the whole minutes from the one that holds `since` to the one that holds `until`."""
        span, ends = "WHERE minute BETWEEN ? AND ?", (int(since // 60), int(until // 60))
        shift = Shift(since=since, until=until, materials={}, missed={}, minutes=[])
        kinds = f"SELECT material, state, cause, sum(objects) FROM minutes {span} AND objects GROUP BY 1, 2, 3"
        for material, state, cause, objects in self.db.execute(kinds, *ends):
            states = shift.materials.setdefault(material, {})
            states[state] = states.get(state, 0) + objects
            if state in ("expired", "failed", "skipped"):
                shift.missed[cause or state] = shift.missed.get(cause or state, 0) + objects
        minutes = {
            minute: Minute(at=60 * minute, objects=objects, mean_latency_ms=total / objects, worst_latency_ms=worst)
            for minute, objects, total, worst in self.db.execute(f"SELECT * FROM latencies {span}", *ends)
        }
        picks = f"SELECT minute, robot, sum(objects) FROM minutes {span} AND state = 'picked' GROUP BY 1, 2"
        for minute, robot, objects in self.db.execute(picks, *ends):
            minutes.setdefault(minute, Minute(at=60 * minute)).picks[robot] = objects
        shift.minutes = [minutes[minute] for minute in sorted(minutes)]
        return shift

    def full_bins(self) -> set[tuple[str, str]]:
        return set(self.db.execute("SELECT robot, bin FROM full_bins"))

    def set_full(self, robot: str, bin_name: str, full: bool) -> None:
        change = "REPLACE INTO full_bins VALUES (?, ?)" if full else "DELETE FROM full_bins WHERE robot = ? AND bin = ?"
        with self.db.writing():
            self.db.execute(change, robot, bin_name)

    def _select(self, condition: str, *values: object, limit: int = -1) -> list[Entry]:
        rows = self.db.execute(f"SELECT * FROM targets WHERE {condition} ORDER BY id LIMIT ?", *values, limit)
        return [
            Entry(Target(**dict(zip(FIELDS, row, strict=False))), json.loads(row[-2]), bool(row[-1])) for row in rows
        ]
