"""`train fusion`: the SVM, from a capture and its reviewed objects."""

from pathlib import Path
from typing import Any

from hsirgb.commissioning.reviewed import decide_all, match, read_objects
from hsirgb.errors import InputError
from hsirgb.fusion.training import train_svm
from hsirgb.pipeline.cell import Cell
from hsirgb.site.folder import Site
from hsirgb.sources.capture import Capture

MIN_MATCHED = 0.5


def train_fusion(site: Site, capture: Capture, objects_path: Path) -> dict[str, Any]:
    if site.settings.fusion.sensors != "both":
        raise InputError("a cell with one camera has nothing to fuse, and runs without `train fusion`")
    cell = Cell.load(site, with_svm=False)
    objects = read_objects(objects_path, capture, site.settings.plant.belt)
    matched = {index: d.evidence for index, d in match(objects, decide_all(cell, capture)).items() if d.evidence.hsi}
    # Points thrown at random hit an object now and then, and would teach nonsense.
    if len(matched) < MIN_MATCHED * len(objects.materials):
        raise InputError(
            f"{objects_path}: only {len(matched)} of its {len(objects.materials)} objects lie on something that the "
            f"cell found in {capture.name}. Is the list of that capture, and the calibration of that belt?"
        )
    indices = sorted(matched)
    model = train_svm(
        [matched[index] for index in indices],
        [objects.materials[index] for index in indices],
        cell.judge.rgb_classes,
        cell.judge.hsi_classes,
        site.settings.fusion,
        objects_path,
    )
    model.save(site.path("fusion"))
    return {"listed": len(objects.materials)} | model.card.scores
