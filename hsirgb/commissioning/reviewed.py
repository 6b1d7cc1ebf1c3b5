"""Running a capture through the cell, and matching what it finds with a list of reviewed objects."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hsirgb.belt.encoders import BeltState
from hsirgb.commissioning.calibrate import odometer_of
from hsirgb.errors import InputError
from hsirgb.fusion.fuser import Decision
from hsirgb.hsi.spectra import class_names
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.conductor import Conductor
from hsirgb.pipeline.stages import local_stages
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


def decide_all(cell: Cell, capture: Capture) -> list[Decision]:
    """The cell's own pipeline, in this process, with a notebook in the ledger's place."""
    found: list[Decision] = []
    with progress("Running the capture") as report:

        class Notebook:
            def advance(self, state: BeltState) -> None:
                report((state.time_s - capture.encoder.times_s[0]) / capture.duration_s, f"{len(found)} objects")

            def offer(self, decisions: list[Decision], state: BeltState) -> None:
                found.extend(decisions)

        Conductor(cell, capture, local_stages(cell, capture, Notebook()), real_time=False).run()
    return found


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
