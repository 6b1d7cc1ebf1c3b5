"""Running a capture through the cell, and matching what it finds with a list of reviewed objects."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hsirgb.belt.encoders import BeltState
from hsirgb.commissioning.calibrate import odometer_of
from hsirgb.errors import InputError
from hsirgb.fusion.fuser import Decision
from hsirgb.hsi.spectra import class_names
from hsirgb.picking.gallery import Gallery
from hsirgb.pipeline.calls import DirectCalls
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.conductor import replayer
from hsirgb.progress import progress
from hsirgb.registration.patches import CELL_MM
from hsirgb.site.plant import Belt
from hsirgb.site.tables import read_table
from hsirgb.sources.capture import Capture


@dataclass(frozen=True)
class ReviewedObjects:
    materials: list[str]
    points_mm: np.ndarray  # (n, 2) a point on each, in the belt frame


def read_objects(path: Path, capture: Capture, belt: Belt) -> ReviewedObjects:
    table = read_table(path, ["material", "time_s", "count", "x_mm", "y_mm"])
    odometer = odometer_of(capture, belt)
    if not table.rows:
        raise InputError(f"{path}: it has a header but no objects")
    latches = zip(table.integers("count"), table.numbers("time_s"), strict=True)
    u_mm = table.numbers("x_mm") - [odometer.position_of(count, time_s) for count, time_s in latches]
    return ReviewedObjects(class_names(table.text("material")).tolist(), np.column_stack([u_mm, table.numbers("y_mm")]))


def decide_all(cell: Cell, capture: Capture, pictures: bool = False) -> list[Decision]:
    """The cell's own pipeline, in this process, with a notebook in the ledger's place."""
    found: list[Decision] = []
    with progress("Running the capture") as report:

        class Notebook:
            def receive(self, now: BeltState, clock_s: float, decisions: list[Decision], latch: BeltState) -> None:
                found.extend(decisions)
                report((latch.time_s - capture.encoder.times_s[0]) / capture.duration_s, f"{len(found)} objects")

            def withdraw(self) -> None:
                pass

        replayer(cell, capture, DirectCalls(), (Notebook,), 1, pictures).run()
    return found


def add_to_gallery(gallery: Gallery, cell: Cell, capture: Capture) -> None:
    """An object is known by its place in its capture, so a second review of that capture finds its labels."""
    name = hashlib.sha256(capture.encoder.times_s.tobytes() + capture.encoder.counts.tobytes() + bytes(capture.folder))
    found = decide_all(cell, capture, pictures=True)
    gallery.add((f"{name.hexdigest()[:12]} at {d.grasp.u_mm:.0f}, {d.grasp.y_mm:.0f}", d) for d in found)


def match(objects: ReviewedObjects, decisions: list[Decision]) -> dict[int, Decision]:
    """For each listed object that was found, the decision whose outline holds its point.

    Where an outline holds several points, the one nearest to its pick point is what a robot would lift.
    """
    order = np.argsort(objects.points_mm[:, 0])
    cells = np.round(objects.points_mm[order] / CELL_MM).astype(int)
    claims = []
    for number, decision in enumerate(decisions):
        window, pick_mm = decision.outline.window, (decision.grasp.u_mm, decision.grasp.y_mm)
        for row in range(*np.searchsorted(cells[:, 0], [window.i, window.i + window.width])):
            i, j = cells[row] - (window.i, window.j)
            if 0 <= j < window.height and decision.outline.mask[j, i]:
                claims.append((np.linalg.norm(objects.points_mm[order[row]] - pick_mm), int(order[row]), number))
    matched: dict[int, Decision] = {}
    used = set()
    for _, index, number in sorted(claims):
        if index not in matched and number not in used:
            matched[index] = decisions[number]
            used.add(number)
    return matched
