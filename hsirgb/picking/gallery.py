"""Objects kept for review: what each sensor said, two small pictures, and the label that an operator gave."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hsirgb.errors import NotFoundError
from hsirgb.fusion.fuser import Decision
from hsirgb.picking.database import Database
from hsirgb.picking.targets import GalleryPage, Reviewed
from hsirgb.rgb.images import data_url

FORMAT_VERSION = 1
SCHEMA = """
    CREATE TABLE objects (
        id INTEGER PRIMARY KEY AUTOINCREMENT, origin TEXT UNIQUE, seen_at REAL, material TEXT, confidence REAL,
        rgb_material TEXT, hsi_material TEXT, label TEXT, labelled_at REAL, evidence TEXT
    );
    CREATE INDEX doubtful ON objects (confidence) WHERE label IS NULL;
    CREATE INDEX labelled ON objects (labelled_at) WHERE label IS NOT NULL;
    CREATE TABLE pictures (id INTEGER PRIMARY KEY, photo BLOB, hsi_map BLOB);
"""
SHOWN = [name for name in Reviewed.model_fields if name not in ("photo", "hsi_map", "evidence")]
FEWEST_UNLABELLED = 20  # labelled objects lose their pictures before these do


@dataclass(frozen=True)
class Labelled:
    label: str
    labelled_at: float
    evidence: dict  # as `Evidence.named` gives it


def target_origin(target_id: int) -> str:
    return f"target {target_id}"


class Gallery:
    def __init__(self, path: Path | None, megabytes: float) -> None:
        self.most_bytes = megabytes * 1e6
        self.db = Database(path, "a review gallery", FORMAT_VERSION, SCHEMA, durable=False)

    def add(self, found: Iterable[tuple[str, Decision]]) -> None:
        """Each comes with its origin. One that is here already is brought up to date, and keeps its label."""
        with self.db.writing():
            for origin, decision in found:
                said, dossier = decision.verdict, decision.dossier
                assert dossier is not None
                evidence = json.dumps(dossier.evidence)
                facts = (time.time(), said.material, said.confidence, said.rgb_material, said.hsi_material, evidence)
                (number,) = self.db.execute(
                    "INSERT INTO objects (origin, seen_at, material, confidence, rgb_material, hsi_material, evidence) "
                    "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (origin) DO UPDATE SET "
                    "(seen_at, material, confidence, rgb_material, hsi_material, evidence) = (?2, ?3, ?4, ?5, ?6, ?7) "
                    "RETURNING id",
                    origin,
                    *facts,
                ).fetchone()
                self.db.execute("REPLACE INTO pictures VALUES (?, ?, ?)", number, dossier.photo, dossier.hsi_map)
                self._make_room()

    def page(self, labelled: bool, limit: int) -> GalleryPage:
        """The least certain first, or the latest labels first."""
        order = "label IS NOT NULL ORDER BY labelled_at DESC" if labelled else "label IS NULL ORDER BY confidence"
        counts = (
            self.db.execute(f"SELECT count(*) FROM objects WHERE label IS {test}").fetchone()[0]
            for test in ("NULL", "NOT NULL")
        )
        return GalleryPage(
            objects=self._select(f"{order} LIMIT ?", limit), unlabelled=next(counts), labelled=next(counts)
        )

    def of_target(self, target_id: int) -> Reviewed | None:
        return next(iter(self._select("origin = ?", target_origin(target_id))), None)

    def set_label(self, number: int, label: str | None) -> Reviewed:
        with self.db.writing(durable=True):
            self.db.execute("UPDATE objects SET label = ?, labelled_at = ? WHERE id = ?", label, time.time(), number)
        for found in self._select("id = ?", number):
            return found
        raise NotFoundError("that object has left the gallery, which keeps only the newest of those with no label")

    def labels(self) -> list[Labelled]:
        rows = self.db.execute("SELECT label, labelled_at, evidence FROM objects WHERE label IS NOT NULL")
        return [Labelled(label, moment, json.loads(evidence)) for label, moment, evidence in rows]

    def _select(self, condition: str, *values: object) -> list[Reviewed]:
        columns = f"{', '.join(SHOWN)}, evidence, photo, hsi_map"
        return [
            Reviewed(
                **dict(zip(SHOWN, facts, strict=True)),
                evidence=json.loads(evidence),
                photo=data_url(photo, "jpeg") if photo else None,
                hsi_map=data_url(hsi_map, "png") if hsi_map else None,
            )
            for *facts, evidence, photo, hsi_map in self.db.execute(
                f"SELECT {columns} FROM objects LEFT JOIN pictures USING (id) WHERE {condition}", *values
            )
        ]

    def _make_room(self) -> None:
        """Two go for each that comes, so a lowered limit is reached without a stall."""
        if self.db.used_bytes() <= self.most_bytes:
            return
        query = "SELECT id FROM pictures CROSS JOIN objects USING (id) {} ORDER BY id LIMIT ?"
        unlabelled = self.db.execute(query.format("WHERE +label IS NULL"), FEWEST_UNLABELLED).fetchall()
        oldest = unlabelled if len(unlabelled) == FEWEST_UNLABELLED else self.db.execute(query.format(""), 2).fetchall()
        for (number,) in oldest[:2]:
            self.db.execute("DELETE FROM pictures WHERE id = ?", number)
            self.db.execute("DELETE FROM objects WHERE id = ? AND label IS NULL", number)
