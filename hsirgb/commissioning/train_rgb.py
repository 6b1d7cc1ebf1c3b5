"""`train rgb`: Mask R-CNN, from COCO annotations."""

import hashlib
from itertools import groupby
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from hsirgb.commissioning.report import Report
from hsirgb.errors import InputError
from hsirgb.progress import console, tracked
from hsirgb.rgb.augmentation import Crops, load_scene
from hsirgb.rgb.coco import SYNTHETIC_FOLDER, AnnotatedFrame, read_coco
from hsirgb.rgb.detector import Detector
from hsirgb.rgb.evaluation import coco_results, mask_ap
from hsirgb.rgb.model import DetectorCard, DetectorModel
from hsirgb.rgb.pictures import contact_sheet, with_detections
from hsirgb.rgb.training import Run, Trainer
from hsirgb.site.folder import Site

MOST_FRAMES = 20_000  # held in memory at the network's size, about half a megabyte each
MOST_VALIDATED = 200
SAMPLES_SHOWN = 6


def split_frames(frames: list[AnnotatedFrame], share: float) -> tuple[list[AnnotatedFrame], list[AnnotatedFrame]]:
    """Validate on the last stretch of each folder: neighbouring frames show the same objects, so they stay together."""
    training, validation = [], []
    for folder, members in groupby(frames, key=lambda frame: frame.path.parent):
        run = list(members)
        held = 0 if folder.name == SYNTHETIC_FOLDER else round(share * len(run))
        training += run[: len(run) - held]
        validation += run[len(run) - held :]
    return training, validation


def train_rgb(site: Site, coco_path: Path) -> dict[str, Any]:
    settings, dataset = site.settings.detector, read_coco(coco_path)
    dataset.require_outlines()
    dataset.require_images()
    if len(dataset.frames) > MOST_FRAMES:
        raise InputError(f"{coco_path}: has {len(dataset.frames)} frames, and {MOST_FRAMES} is the limit")
    if dataset.without_outline:
        console.print(f"{coco_path}: {dataset.without_outline} annotations have no outline, and are left out.")
    classes = dataset.classes
    (training, validation) = split_frames(dataset.frames, settings.training.validation_share)
    validation = validation[:: max(1, -(-len(validation) // MOST_VALIDATED))]

    checkpoint = site.folder / "detector.checkpoint"
    job = hashlib.sha256(coco_path.read_bytes() + settings.model_dump_json(include={"network", "training"}).encode())
    trainer = Trainer(settings, len(classes), job.hexdigest(), checkpoint)
    scenes = [load_scene(frame, classes, settings.network.input_px) for frame in tracked(training, "Reading frames")]
    weights = trainer.fit(
        Crops(scenes, settings.training.crop_px, settings.training.pasted_objects, settings.training.seed)
    )

    card = DetectorCard(made_from=str(coco_path), classes=classes, network=settings.network, training=settings.training)
    detector = Detector(DetectorModel(card, weights), settings, threads=site.settings.cluster.detector_threads)
    scores = {
        "training_frames": len(training),
        "validation_frames": len(validation),
        "steps": trainer.run.steps,
        "minutes": round(trainer.run.spent_s / 60, 1),
    } | mask_ap(coco_results(detector.detect, classes, validation), validation)
    DetectorModel(card.model_copy(update={"scores": scores}), weights).save(site.path("detector"))
    checkpoint.unlink()
    _report(coco_path, scores, trainer.run, detector, validation or training).save(site.report("detector.html"))
    return scores | {"report": str(site.report("detector.html"))}


def _report(
    coco_path: Path, scores: dict[str, Any], run: Run, detector: Detector, frames: list[AnnotatedFrame]
) -> Report:
    report = Report(
        "Detector training",
        f"{coco_path}: {scores['training_frames']} frames, {run.steps} steps in {scores['minutes']} minutes.",
    )
    report.add(
        "Mask AP",
        f"COCO's measure, over IoU 0.5 to 0.95, on {scores['validation_frames']} frames left out of training. "
        "Objects that also appear in training frames flatter it.",
        [
            {"Class": name, "Mask AP": ap}
            for name, ap in (scores["mask_ap_by_class"] | {"All": scores["mask_ap"]}).items()
        ],
    )
    figure = Figure((9, 3.4), layout="constrained")
    axes = figure.subplots()
    for name in (name for name in run.curve[0] if name != "minutes"):
        axes.plot([point["minutes"] for point in run.curve], [point[name] for point in run.curve], label=name)
    axes.set(xlabel="minutes", ylabel="loss", ylim=(0, 1.5))
    axes.legend(ncols=5)
    report.add("Losses", pictures=[figure])
    images = [frame.read() for frame in frames[:: max(1, len(frames) // SAMPLES_SHOWN)][:SAMPLES_SHOWN]]
    overlays = [with_detections(image, detector.detect(image), detector.model.card.classes) for image in images]
    report.add("What it finds", pictures=[contact_sheet(overlays)])
    return report
