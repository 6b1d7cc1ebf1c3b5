"""`train fusion`: the SVM, from a capture's listed objects and from those labelled in the console."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hsirgb.commissioning.reviewed import decide_all, match, read_objects
from hsirgb.errors import InputError
from hsirgb.fusion.evidence import Evidence
from hsirgb.fusion.judge import Judge
from hsirgb.fusion.svm import FusionModel
from hsirgb.fusion.training import MIN_OBJECTS, train_svm
from hsirgb.hsi.spectra import class_names
from hsirgb.picking.gallery import Gallery
from hsirgb.pipeline.cell import Cell
from hsirgb.site.folder import Site
from hsirgb.site.scores import rate
from hsirgb.sources.capture import Capture

MIN_MATCHED = 0.5


@dataclass(frozen=True)
class Example:
    material: str
    evidence: Evidence
    labelled_at: float = 0.0  # 0 for one from a list


def train_fusion(site: Site, capture: Capture | None, objects_path: Path | None, force: bool = False) -> dict[str, Any]:
    """Without a capture, the list that the current model learnt from stands."""
    if site.settings.fusion.sensors != "both":
        raise InputError("a cell with one camera has nothing to fuse, and runs without `train fusion`")
    cell = Cell.load(site, with_svm=False)
    judge, current = cell.judge, _current(site)
    figures: dict[str, Any] = {}
    if capture and objects_path:
        listed, figures["listed"] = _listed(cell, capture, objects_path)
    else:
        listed = _usable([(label, named, 0.0) for label, named in current.listed] if current else [], judge)
    stored = Gallery(site.gallery, site.settings.picking.review_megabytes).labels() if site.gallery.exists() else []
    labelled = _usable([(each.label, each.evidence, each.labelled_at) for each in stored], judge)
    if not (capture or labelled):
        raise InputError(f"{site.folder} has no usable labels: label objects under Review, or give CAPTURE --objects")
    # A material that an operator has met once or twice must not hold up the rest. Its labels wait for more.
    classes = class_names([example.material for example in labelled + listed])
    counts = Counter(classes)
    scarce = {example.material for example, name in zip(labelled, classes, strict=False) if counts[name] < MIN_OBJECTS}
    examples = listed + [example for example in labelled if example.material not in scarce]
    names = class_names([example.material for example in examples])

    origin, evidence = objects_path or site.gallery, [example.evidence for example in examples]
    library = cell.hsi.library if cell.hsi else None
    model, held_out = train_svm(evidence, names.tolist(), judge, library, site.settings.fusion, origin)
    figures |= {"labelled": len(labelled), "labels_left_out": len(stored) - len(labelled)} if stored else {}
    figures |= {"too_few_of": sorted(scarce)} if scarce else {}
    figures |= model.card.scores
    if current and labelled:
        figures |= _compare(current, model, examples, names, held_out, is_relisted=capture is not None)
    figures["replaced"] = force or "kept_because" not in figures
    if figures["replaced"]:
        named = [(e.material, e.evidence.named(judge)) for e in listed]
        card = model.card.model_copy(update={"vendor_labels": cell.hsi is None})
        replace(model, card=card, listed=named).save(site.path("fusion"))
    return figures


def _current(site: Site) -> FusionModel | None:
    """None also if it could not run with the site's other models."""
    try:
        return Cell.load(site).judge.model
    except InputError:
        return None


def _usable(stored: list[tuple[str, dict[str, Any], float]], judge: Judge) -> list[Example]:
    """Those that the HSI saw, under models with the same classes as today's."""
    parsed = ((label, Evidence.from_named(named, judge), at) for label, named, at in stored)
    return [Example(label, evidence, at) for label, evidence, at in parsed if evidence and evidence.hsi]


def _listed(cell: Cell, capture: Capture, objects_path: Path) -> tuple[list[Example], int]:
    objects = read_objects(objects_path, capture, cell.settings.plant.belt)
    matched = {index: d.evidence for index, d in match(objects, decide_all(cell, capture)).items() if d.evidence.hsi}
    # Points thrown at random hit an object now and then, and would teach nonsense.
    if len(matched) < MIN_MATCHED * len(objects.materials):
        raise InputError(
            f"{objects_path}: only {len(matched)} of its {len(objects.materials)} objects lie on something that the "
            f"cell found in {capture.name}. Is the list of that capture, and the calibration of that belt?"
        )
    return [Example(objects.materials[index], matched[index]) for index in sorted(matched)], len(objects.materials)


def _compare(
    current: FusionModel,
    new: FusionModel,
    examples: list[Example],
    names: np.ndarray,
    held_out: dict[int, str],
    is_relisted: bool,
) -> dict[str, Any]:
    """On objects that neither was trained on: the new one's answers are those from when each was left out."""
    if lost := {name.casefold() for name in current.card.classes} - {name.casefold() for name in new.card.classes}:
        return {"kept_because": f"the new model would not know {', '.join(sorted(lost)).upper()}"}
    fresh = [n for n in held_out if examples[n].labelled_at > current.card.made_at.timestamp()]
    if not fresh:
        return {} if is_relisted else {"kept_because": "nothing has been labelled since it was trained"}
    theirs = [current.card.classes[current.probabilities(examples[n].evidence).argmax()] for n in fresh]
    right = {
        "current": rate(np.char.upper(theirs) == np.char.upper(names[fresh])),
        "new": rate(names[fresh] == [held_out[n] for n in fresh]),
    }
    figures: dict[str, Any] = {"on_new_labels": right}
    if right["new"]["hits"] < right["current"]["hits"]:
        figures["kept_because"] = "the new model does worse on the objects labelled since"
    return figures
