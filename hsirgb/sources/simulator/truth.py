"""What is really on a simulated belt, in the files that the `train` commands take."""

from pathlib import Path

import cv2
import numpy as np

from hsirgb.hsi.envi import write_class_map
from hsirgb.hsi.spectra import BELT
from hsirgb.rgb.coco import CocoWriter
from hsirgb.rgb.compositor import transform
from hsirgb.site.tables import write_table
from hsirgb.sources.capture import Capture
from hsirgb.sources.simulator.belt import FRAME_SIZE, SimulatedBelt
from hsirgb.sources.simulator.drawing import BODY
from hsirgb.sources.simulator.spectra import ABSORPTION
from hsirgb.sources.simulator.world import Item

ANNOTATED_EVERY = 5  # frames; the ones between show much the same
PURE_PX = 5


def point_on(item: Item) -> np.ndarray:
    """The point furthest inside the item, in the belt frame."""
    depth = cv2.distanceTransform((item.picture.look.cover > 127).view(np.uint8), cv2.DIST_L2, 3)
    return transform(item.to_belt, np.array(cv2.minMaxLoc(depth)[3]))


def write_truth(belt: SimulatedBelt, capture: Capture) -> None:
    folder = capture.folder / "truth"
    _write_objects(belt, capture, folder / "objects.csv")
    _write_labels(belt, capture, folder / "labels.hdr")
    coco = CocoWriter(folder / "coco.json")
    for frame in capture.frames[::ANNOTATED_EVERY]:
        canvas, items = belt.frame_canvas(frame.time_s)
        outlines = [(kind.rgb_class, outline) for outline in canvas.visible() if (kind := items[outline.label].kind)]
        coco.add(f"../rgb/{Path(frame.name).name}", FRAME_SIZE, outlines)
    coco.save()


def _write_objects(belt: SimulatedBelt, capture: Capture, path: Path) -> None:
    """Each object that passes the centre of the RGB frame, latched as it does."""
    times_s, counts = capture.encoder.times_s, capture.encoder.counts
    travel_mm, rows = belt.travel_mm(times_s), []
    for item in belt.scene.items(-travel_mm.max(), 0):
        u_mm, y_mm = point_on(item)
        if item.kind and u_mm + travel_mm.max() > 0:
            sample = np.argmax(u_mm + travel_mm > 0)
            place_mm = np.round([u_mm + travel_mm[sample], y_mm, item.z_mm], 1).tolist()
            rows.append((float(times_s[sample]), int(counts[sample]), *place_mm, item.kind.material))
    header = ["id", "time_s", "count", "x_mm", "y_mm", "z_mm", "material"]
    write_table(path, header, [(number, *row) for number, row in enumerate(sorted(rows), start=1)])


def _write_labels(belt: SimulatedBelt, capture: Capture, path: Path) -> None:
    """Pure pixels only: bare belt, and the bodies of objects of a plain material."""
    names = ["Unclassified", BELT, *ABSORPTION]
    kernel = np.ones((PURE_PX, PURE_PX))
    labels = np.ones((len(capture.cube), capture.cube.shape[2]), np.uint8)
    for stamps in capture.batches:
        for item, lines, seen in belt.scanned(stamps):
            if not len(lines) or seen.pixels is None:
                continue
            under = labels[stamps.first_line + lines, seen.window[1]]
            under[cv2.dilate(seen.cover, kernel) > 0] = 0
            if item.kind and item.kind.material in names:
                body = (seen.cover == 255) & (seen.pixels.sum(axis=2) == seen.pixels[..., BODY])
                under[cv2.erode(body.view(np.uint8), kernel) > 0] = names.index(item.kind.material)
            labels[stamps.first_line + lines, seen.window[1]] = under
    write_class_map(path, labels, names)
