"""The paper's Tables 1 to 3: each camera on its own."""

from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle_tools

from hsirgb.commissioning.classify import label_cube, score_spectra
from hsirgb.commissioning.plots import confusion_matrix, spectra_and_scores
from hsirgb.commissioning.report import Report, named_rows
from hsirgb.commissioning.train_hsi import load_spectra
from hsirgb.hsi.model import HsiModel, with_rejection
from hsirgb.hsi.spectra import read_labels
from hsirgb.rgb.coco import read_coco
from hsirgb.site.folder import Site
from hsirgb.site.scores import Confusion, rate
from hsirgb.site.tables import is_table
from hsirgb.sources.capture import cube_in

THRESHOLDS = (50, 70, 90)
MISSED = "missed"


def add_confusion(report: Report, title: str, note: str, confusion: Confusion) -> dict[str, Any]:
    report.add(title, note, named_rows("class", confusion.by_class()), [confusion_matrix(confusion)])
    return {
        "by_class": confusion.by_class(),
        "mean_f1": confusion.mean("f1"),
        "answers": confusion.answers,
        "confusion": confusion.counts.tolist(),
    }


def evaluate_hsi(site: Site, data: Path, labels_path: Path | None, report: Report) -> dict[str, Any]:
    model = HsiModel.load(site.need("hsi"))
    spectra = load_spectra(site, data, labels_path)
    if is_table(data) or labels_path is None:
        names, numbers = np.unique(spectra.labels, return_inverse=True)
        objects = spectra.objects + 1
        said = with_rejection(score_spectra(site, model, spectra.wavelengths_nm, spectra.values, data))
    else:
        cube = cube_in(data)
        numbers, names, objects = read_labels(labels_path, cube)
        numbers, objects, said = numbers[numbers > 0], objects[numbers > 0], label_cube(site, model, cube)[numbers > 0]
    # One row for each object, true class and answer, with its count of pixels.
    shape = (objects.max() + 1, len(names), len(model.label_names))
    keys, counts = np.unique(np.ravel_multi_index((objects, numbers, said), shape), return_counts=True)
    owners, true_numbers, answers = np.unravel_index(keys, shape)
    truth, answered = names[true_numbers], np.array(model.label_names)[answers]

    note = "Pixels of one object are not independent, so the intervals here are too narrow; those of Table 2 are not."
    pixels = add_confusion(report, "Table 1. HSI, by pixel", note, Confusion.of(truth, answered, counts))
    by_object = {}
    for name in np.unique(truth[owners > 0]).tolist():
        whole, right = (
            np.bincount(owners, counts * kept)[1:] for kept in (truth == name, (truth == name) & (answered == name))
        )
        shares = right[whole > 0] / whole[whole > 0]
        by_object[name] = {f"over_{percent}": rate(shares > percent / 100) for percent in THRESHOLDS}
    report.add(
        "Table 2. HSI, by object",
        "Objects with more than that percentage of their pixels right.",
        named_rows("class", by_object),
    )
    report.add("Mean spectra and PLS scores", pictures=[spectra_and_scores(spectra, model)])
    return {"table1_hsi_pixels": pixels, "table2_hsi_objects": by_object}


def evaluate_rgb(site: Site, coco_path: Path, report: Report) -> dict[str, Any]:
    from hsirgb.rgb.detector import Detector
    from hsirgb.rgb.evaluation import coco_results, mask_ap
    from hsirgb.rgb.model import DetectorModel

    dataset = read_coco(coco_path)
    model = DetectorModel.load(site.need("detector"))
    dataset.require_outlines()
    dataset.require_images()
    results = coco_results(Detector(model, site.settings.detector).detect, model.card.classes, dataset.frames)
    strong: dict[Any, list[dict[str, Any]]] = {}
    for result in sorted(results, key=lambda result: -result["score"]):
        if result["score"] >= site.settings.detector.min_score:
            strong.setdefault(result["image_id"], []).append(result)
    pairs = []
    for frame in dataset.frames:
        for name, outline in frame.objects:
            on_it = (
                r
                for r in strong.get(frame.id, [])
                if rle_tools.iou([r["segmentation"]], [outline], [False])[0, 0] >= 0.5
            )
            pairs.append((name, next((result["category"] for result in on_it), MISSED)))
    scores = mask_ap(results, dataset.frames)
    note = (
        f"Each annotated object, by the strongest detection that overlaps it by half. Mask AP {scores['mask_ap']:.3f}."
    )
    return {"table3_rgb": add_confusion(report, "Table 3. RGB", note, Confusion.of(*zip(*pairs, strict=True))) | scores}
