"""Detections as COCO results, and their mask AP."""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from pycocotools import mask as rle_tools
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hsirgb.progress import tracked
from hsirgb.rgb.coco import AnnotatedFrame, encode_mask
from hsirgb.rgb.detections import Detections

# AP is an area under a curve of recall, so weak guesses belong in the results. Their scores say what they are.
RESULT_FLOOR, CLASS_FLOOR = 0.05, 0.001

Result = dict[str, Any]


def coco_results(detect: Callable[..., Detections], classes: list[str], frames: list[AnnotatedFrame]) -> list[Result]:
    """One result for each object and each class that it may be of. `category` is the class's name."""
    results = []
    for frame in tracked(frames, "Detecting"):
        found = detect(frame.read(), min_score=RESULT_FLOOR)
        for index, scores in enumerate(found.class_scores):
            rle = encode_mask(found.frame_mask(index, frame.size))
            shape = {"image_id": frame.id, "segmentation": rle, "bbox": rle_tools.toBbox(rle).tolist()}
            for label in np.flatnonzero(scores >= CLASS_FLOOR):
                results.append(shape | {"category": classes[label], "score": round(float(scores[label]), 5)})
    return results


def mask_ap(results: list[Result], frames: list[AnnotatedFrame]) -> dict[str, Any]:
    """COCO's mask AP (over IoU 0.5 to 0.95) and AP at IoU 0.5, over the classes that the frames contain."""
    truth: list[Result] = [
        {"image_id": f.id, "category": name, "segmentation": rle} for f in frames for name, rle in f.objects
    ]
    classes = sorted({row["category"] for row in truth})
    numbers = {frame.id: number for number, frame in enumerate(frames)}

    def indexed(rows: list[Result]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": numbers[f.id], "width": f.size[0], "height": f.size[1]} for f in frames],
            "categories": [{"id": number} for number in range(len(classes))],
            "annotations": [
                row
                | {"id": number, "iscrowd": 0, "area": rle_tools.area(row["segmentation"])}
                | {"image_id": numbers[row["image_id"]], "category_id": classes.index(row["category"])}
                for number, row in enumerate(rows, start=1)
                if row["category"] in classes
            ],
        }
        coco.createIndex()
        return coco

    if not classes:
        return {"mask_ap": None, "mask_ap50": None, "mask_ap_by_class": {}}
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
        evaluation = COCOeval(indexed(truth), indexed(results), "segm")
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, -1]  # IoU, recall, class; any area, up to 100 a frame
    return {
        "mask_ap": round(float(precision.mean()), 4),
        "mask_ap50": round(float(precision[0].mean()), 4),
        "mask_ap_by_class": {name: round(float(precision[..., k].mean()), 4) for k, name in enumerate(classes)},
    }
