"""The paper's Tables 4 and 5: the whole cell, on a capture's reviewed objects."""

import itertools
from collections import Counter
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hsirgb.commissioning.calibrate import odometer_of
from hsirgb.commissioning.evaluate_sensors import MISSED, add_confusion
from hsirgb.commissioning.report import Report, named_rows
from hsirgb.commissioning.reviewed import ReviewedObjects, decide_all, match, read_objects
from hsirgb.fusion.fuser import Decision
from hsirgb.pipeline.cell import Cell
from hsirgb.registration.patches import Window, rgb_to_belt
from hsirgb.rgb.pictures import caption, contact_sheet
from hsirgb.site.folder import Site
from hsirgb.site.scores import Confusion, rate
from hsirgb.sources.capture import Capture

CONFIDENCE_EDGES = (0.0, 0.5, 0.8, 0.95, 1.0)
MISTAKES_SHOWN = 15
CROP_MM = 260


def evaluate_cell(site: Site, capture: Capture, objects_path: Path, report: Report) -> dict[str, Any]:
    cell, recipe = Cell.load(site), site.settings.recipe
    objects = read_objects(objects_path, capture, site.settings.plant.belt)
    decisions = decide_all(cell, capture)
    matched, truth = match(objects, decisions), np.array(objects.materials)

    def said(field: str, otherwise: object = MISSED) -> np.ndarray:
        return np.array([getattr(matched[n].verdict, field) if n in matched else otherwise for n in range(len(truth))])

    joint, confidence = said("material"), said("confidence", 0.0)
    note = "A missed object counts as wrong."
    svm = add_confusion(report, "Table 4. The cell's decision", note, Confusion.of(truth, joint))

    answers = {"rgb": _as_materials(said("rgb_material"), truth), "hsi": said("hsi_material"), "joint": joint}
    wanted = [name for name in np.unique(truth).tolist() if recipe.bin_for(name, 1.0)]
    compared = {name: {key: rate(answer[truth == name] == name) for key, answer in answers.items()} for name in wanted}
    means = {
        key: round(float(np.mean([row[key]["rate"] for row in compared.values()])), 4) if wanted else None
        for key in answers
    }
    note = "Materials that have a bin. An RGB class that is no material counts as the one that it most often lies on."
    report.add("Table 5. RGB, HSI and both", note, named_rows("material", compared | {"mean": means}))

    right_bins = np.array([recipe.bin_for(name, 1.0) or "" for name in truth])
    bins = np.array(
        [(name != MISSED and recipe.bin_for(name, sure)) or "" for name, sure in zip(joint, confidence, strict=True)]
    )
    sorting = {
        "found": rate(joint != MISSED),
        "recovery": rate((bins == right_bins)[right_bins != ""]),
        "purity": rate((bins == right_bins)[bins != ""]),
    }
    extra = len(decisions) - len(matched)
    report.add("Sorting", f"{extra} more targets lay on no listed point.", [sorting])

    steps = np.digitize(confidence, CONFIDENCE_EDGES[1:-1])
    reliability = {
        f"{low:g} to {high:g}": {
            "claimed": round(float(confidence[kept].mean()), 3),
            "right": rate((joint == truth)[kept]),
        }
        for step, (low, high) in enumerate(itertools.pairwise(CONFIDENCE_EDGES))
        if (kept := (steps == step) & (joint != MISSED)).any()
    }
    report.add(
        "Confidence", "How often the cell is right, by how sure it said it was.", named_rows("confidence", reliability)
    )
    wrong = sorted(np.flatnonzero(joint != truth).tolist(), key=lambda n: -confidence[n])[:MISTAKES_SHOWN]
    if wrong and capture.frames:
        pictures = _pictures(cell, capture, objects, {n: matched.get(n) for n in wrong})
        report.add("The worst mistakes", "The most confident first.", pictures=[contact_sheet(pictures, 5)])
    return {
        "table4_cell": svm,
        "table5_compared": compared,
        "mean_class_accuracy": means,
        "sorting": sorting | {"unlisted_targets": extra},
        "confidence": reliability,
    }


def _as_materials(said: np.ndarray, truth: np.ndarray) -> np.ndarray:
    foreign = set(said) - set(truth) - {MISSED, ""}
    commonest = {name: Counter(truth[said == name]).most_common(1)[0][0] for name in foreign}
    return np.array([commonest.get(name, name) for name in said])


def _pictures(
    cell: Cell, capture: Capture, objects: ReviewedObjects, mistakes: dict[int, Decision | None]
) -> list[np.ndarray]:
    odometer, pictures = odometer_of(capture, cell.settings.plant.belt), []
    positions_mm = np.array([odometer.position_of(frame.count, frame.time_s) for frame in capture.frames])
    for number, decision in mistakes.items():
        point_mm = objects.points_mm[number]
        nearest = np.abs(positions_mm + point_mm[0]).argmin()
        window = Window.around(point_mm[None], CROP_MM / 2)
        to_belt = rgb_to_belt(cell.calibration, positions_mm[nearest], (decision and decision.z_mm) or 0.0)
        flat = window.project(capture.frames[nearest].read(), to_belt)
        picture = cv2.resize(flat[::-1], (CROP_MM, CROP_MM), interpolation=cv2.INTER_CUBIC)
        lines = [MISSED]
        if decision:
            verdict = decision.verdict
            lines = [
                f"said {verdict.material} {verdict.confidence:.2f}",
                f"RGB {verdict.rgb_material or '-'}, HSI {verdict.hsi_material or '-'}",
            ]
        cv2.drawMarker(picture, (CROP_MM // 2, CROP_MM // 2), (255, 255, 255), cv2.MARKER_CROSS, 10)
        caption(picture, f"is {objects.materials[number]}; {lines[0]}", (0, 0))
        for line in lines[1:]:
            caption(picture, line, (0, CROP_MM - 18))
        pictures.append(picture)
    return pictures
