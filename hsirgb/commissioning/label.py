"""`label`: COCO annotations from captures, with no one drawing anything."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hsirgb.commissioning.outlining import (
    FRAME_SPACING_MM,
    EmptyBelt,
    Shot,
    is_single,
    occupied,
    outline,
    shots_of,
    unseen_by_hsi,
)
from hsirgb.errors import InputError
from hsirgb.pipeline.cell import Cell
from hsirgb.progress import progress, tracked
from hsirgb.registration.patches import rgb_to_belt
from hsirgb.rgb.augmentation import scatter
from hsirgb.rgb.coco import SYNTHETIC_FOLDER, CocoWriter
from hsirgb.rgb.compositor import Canvas, Cutout, transform
from hsirgb.rgb.images import size_of, write_image
from hsirgb.rgb.pictures import contact_sheet, outlined
from hsirgb.site.folder import Site
from hsirgb.site.settings import UNKNOWN
from hsirgb.sources.capture import Capture
from hsirgb.sources.recording import require_empty

MOST_CUTOUTS, MOST_BACKGROUNDS, BELT_FRAMES = 2000, 24, 60
OBJECTS_PER_FRAME = (4, 16)
PREVIEWS = 6


class Labeller:
    def __init__(self, cell: Cell, out: Path) -> None:
        self.cell, self.out, self.coco = cell, out, CocoWriter(out / "coco.json")
        self.classes = [*cell.judge.hsi_classes, UNKNOWN]
        self.rng = np.random.default_rng(0)
        self.most_height_mm = cell.settings.plant.belt.max_object_height_mm
        self.cutouts: list[Cutout] = []
        self.backgrounds: list[np.ndarray] = []
        self.previews: list[np.ndarray] = []
        self.tally: Counter[str] = Counter()

    def add_capture(self, capture: Capture, folder: str) -> None:
        calibration, shots = self.cell.calibration, []
        with progress(f"Scoring {capture.name}") as report:
            for shot in shots_of(self.cell, capture):
                shots.append(shot)
                report((shot.frame.time_s - capture.encoder.times_s[0]) / capture.duration_s, "")
        if not shots:
            raise InputError(f"{capture.name}: the belt does not run far enough for both cameras to see the same part")
        belt = EmptyBelt(calibration.rgb_size)
        for shot in shots[:: -(-len(shots) // BELT_FRAMES)]:
            belt.add(self.cell.read(shot.frame), ~occupied(shot, calibration, self.most_height_mm))
        belt.settle()
        for shot in tracked(shots, f"Outlining {capture.name}"):
            self._add_shot(shot, belt, f"{folder}/{Path(shot.frame.name).stem}.jpg")

    def _add_shot(self, shot: Shot, belt: EmptyBelt, name: str) -> None:
        calibration, image = self.cell.calibration, self.cell.read(shot.frame)
        unusual = belt.unusual(image)
        taken = occupied(shot, calibration, self.most_height_mm)
        mm_per_px = float(np.sqrt(abs(np.linalg.det(calibration.rgb_to_cell_at(0.0)[:2, :2]))))
        found = [
            (replace(seen, label=self.classes.index(blob.material)), blob.single)
            for blob in shot.blobs
            if (seen := outline(blob, shot, unusual, calibration, self.most_height_mm))
        ]
        for seen in unseen_by_hsi(unusual, taken, mm_per_px):
            found.append((replace(seen, label=self.classes.index(UNKNOWN)), is_single(seen.cover > 0, mm_per_px)))
            taken[seen.window] = True

        for seen, single in found:
            # Each object is cut out once, from the frame that has it nearest the middle.
            x_mm = transform(rgb_to_belt(calibration, 0.0), seen.centre)[0]
            if abs(x_mm) <= 0.6 * FRAME_SPACING_MM and self._is_whole(seen):
                self.tally[self.classes[seen.label] if single else "touching"] += 1
                if single:
                    self._keep(self.cutouts, seen.lifted_from(image), MOST_CUTOUTS)
        self._keep(self.backgrounds, belt.cleared(image, taken, self.rng), MOST_BACKGROUNDS)
        # A frame with objects left unmarked would teach the detector to overlook them.
        if found and all(single for _, single in found):
            self._write(name, image, [seen for seen, _ in found])

    def synthesise(self, frames: int) -> None:
        for number in tracked(range(frames), "Composing frames"):
            canvas = Canvas(self.backgrounds[self.rng.integers(len(self.backgrounds))].copy())
            for pick in self.rng.integers(len(self.cutouts), size=self.rng.integers(*OBJECTS_PER_FRAME)):
                scatter(canvas, self.cutouts[pick], self.rng, size_range=1.15)
            self._write(f"{SYNTHETIC_FOLDER}/{number:06d}.jpg", canvas.image, canvas.visible())

    def _is_whole(self, seen: Cutout) -> bool:
        rows, columns = seen.window
        width, height = self.cell.calibration.rgb_size
        return min(rows.start, columns.start) > 0 and rows.stop < height and columns.stop < width

    def _keep(self, kept: list[Any], item: Any, most: int) -> None:
        """Once there are enough, a new one takes the place of an old one."""
        if len(kept) == most:
            kept.pop(self.rng.integers(most))
        kept.append(item)

    def _write(self, name: str, image: np.ndarray, outlines: list[Cutout]) -> None:
        kind = name.split("/")[0]
        names = [self.classes[seen.label] for seen in outlines]
        write_image(self.out / name, image)
        self.coco.add(name, size_of(image), list(zip(names, outlines, strict=True)))
        self.tally[kind] += 1
        if self.tally[kind] % 8 == 1 and self.tally[kind] < 8 * PREVIEWS:
            masks = [seen.mask_in(size_of(image)) for seen in outlines]
            self.previews.append(outlined(image, masks, [seen.label for seen in outlines], names))


def label(site: Site, captures: list[Capture], out: Path, synthetic: int) -> dict[str, Any]:
    require_empty(out)
    labeller = Labeller(Cell.load(site, sensors="hsi"), out)
    for number, capture in enumerate(captures, start=1):
        labeller.add_capture(capture, f"real/{number}")
    if not labeller.cutouts:
        raise InputError(f"{', '.join(capture.name for capture in captures)}: no object lies apart from the others")
    labeller.synthesise(synthetic)
    labeller.coco.save("Model-labelled by hsirgb: materials from PLS-DA, outlines from the HSI and the empty belt.")
    if labeller.previews:
        write_image(out / "preview.jpg", contact_sheet(labeller.previews))
    tally = labeller.tally
    return {
        "real_frames": tally["real"],
        "synthetic_frames": tally[SYNTHETIC_FOLDER],
        "objects": {name: tally[name] for name in labeller.classes},
        "clusters_left_out": tally["touching"],
        "coco": str(out / "coco.json"),
    }
