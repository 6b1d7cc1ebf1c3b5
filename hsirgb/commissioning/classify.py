"""`classify`: one of the site's models, applied to a file."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from hsirgb.errors import InputError
from hsirgb.hsi.envi import Cube, write_class_map
from hsirgb.hsi.model import FIRST_MATERIAL, LABEL, MISFIT, MISFIT_AT_LIMIT, STEPS_PER_OCTAVE, HsiModel, with_rejection
from hsirgb.hsi.references import References, references_for
from hsirgb.hsi.scorer import Scorer
from hsirgb.hsi.shift import require_no_shift
from hsirgb.hsi.spectra import read_spectra, wavelength_of
from hsirgb.progress import tracked
from hsirgb.rgb.images import write_image
from hsirgb.rgb.pictures import class_map_picture
from hsirgb.site.artefacts import write_file
from hsirgb.site.folder import Site
from hsirgb.site.settings import UNKNOWN
from hsirgb.site.tables import column_key, is_table, write_table
from hsirgb.sources.capture import cube_in

SAMPLED_PIXELS = 20_000
ANSWER_COLUMNS = ["predicted", "nearest", "misfit"]


def classify(site: Site, source: Path, out: Path) -> dict[str, Any]:
    if out.resolve() == source.resolve():
        raise InputError(f"{out}: that is the input; choose another --out")
    if is_table(source):
        return _classify_table(site, source, out)
    if source.suffix.lower() == ".json":
        return _classify_coco(site, source, out)
    return _classify_cube(site, cube_in(source), out)


def score_spectra(
    site: Site, model: HsiModel, wavelengths_nm: np.ndarray, values: np.ndarray, origin: Path
) -> np.ndarray:
    references = References.none(wavelengths_nm, 1)
    shift_nm = site.settings.hsi.shift_nm
    require_no_shift(model, references, values[:: -(-len(values) // SAMPLED_PIXELS), :, None], origin, shift_nm)
    return Scorer(model, references, origin, shift_nm).score_spectra(values)


def label_cube(site: Site, model: HsiModel, cube: Cube) -> np.ndarray:
    """(lines, samples) of labels, reading the cube a piece at a time."""
    references = references_for(cube, site.settings.plant.belt.hsi_camera.saturation_count, required=False)
    sampled = np.unique(np.linspace(0, len(cube) - 1, -(-SAMPLED_PIXELS // cube.shape[2])).astype(int))[:200]
    shift_nm = site.settings.hsi.shift_nm
    step = cube.lines_at_once
    require_no_shift(
        model, references, np.concatenate([cube.read(line, 1) for line in sampled]), cube.header_path, shift_nm
    )
    scorer = Scorer(model, references, cube.header_path, shift_nm)
    labels = np.empty((len(cube), cube.shape[2]), np.uint8)
    for first in tracked(range(0, len(cube), step), "Classifying"):
        labels[first : first + step] = with_rejection(scorer.score(cube.read(first, step)))
    return labels


def _classify_table(site: Site, source: Path, out: Path) -> dict[str, Any]:
    model = HsiModel.load(site.need("hsi"))
    (table, wavelengths_nm, values) = read_spectra(source)
    scored = score_spectra(site, model, wavelengths_nm, values, source)
    names = np.array(model.label_names)
    predicted = [UNKNOWN if name == "NO_SIGNAL" else name for name in names[with_rejection(scored)].tolist()]
    misfits = 2 ** ((scored[:, MISFIT].astype(float) - MISFIT_AT_LIMIT) / STEPS_PER_OCTAVE)
    kept = [
        n
        for n, title in enumerate(table.header)
        if title and not wavelength_of(title) and column_key(title) not in ANSWER_COLUMNS
    ]
    rows = (
        [*(row[n] for n in kept), answer, names[label], round(misfit, 2) if label >= FIRST_MATERIAL else None]
        for row, answer, label, misfit in zip(table.rows, predicted, scored[:, LABEL], misfits, strict=True)
    )
    write_table(out, [table.header[n] for n in kept] + ANSWER_COLUMNS, rows)
    return {"spectra": len(predicted), "predicted": dict(Counter(predicted).most_common()), "out": str(out)}


def _classify_cube(site: Site, cube: Cube, out: Path) -> dict[str, Any]:
    header = (out / "classes" if out.is_dir() else out).with_suffix(".hdr")
    if {header.resolve(), header.with_suffix(".raw").resolve()} & {
        cube.header_path.resolve(),
        cube.data_path.resolve(),
    }:
        raise InputError(f"{out}: the class map would overwrite the cube; choose another --out")
    model = HsiModel.load(site.need("hsi"))
    labels, names = label_cube(site, model, cube), model.label_names
    write_class_map(header, labels, names)
    write_image(header.with_suffix(".png"), class_map_picture(labels, names, FIRST_MATERIAL))
    counts = np.sum([np.bincount(rows.ravel(), minlength=len(names)) for rows in np.array_split(labels, 64)], axis=0)
    return {
        "pixels": {name: int(count) for name, count in zip(names, counts, strict=True) if count},
        "out": str(header),
    }


def _classify_coco(site: Site, source: Path, out: Path) -> dict[str, Any]:
    from hsirgb.rgb.coco import read_coco
    from hsirgb.rgb.detector import Detector
    from hsirgb.rgb.evaluation import coco_results, mask_ap
    from hsirgb.rgb.model import DetectorModel

    dataset = read_coco(source)
    model = DetectorModel.load(site.need("detector"))
    dataset.require_images()
    detector = Detector(model, site.settings.detector, site.settings.cluster.detector_threads)
    results = coco_results(detector.detect, model.card.classes, dataset.frames)
    # A class that the file does not list gets a new id, after the file's own.
    ids = dict(dataset.category_ids)
    spare = max((n for n in dataset.category_ids.values() if isinstance(n, int)), default=0)
    ids |= {
        name: number for number, name in enumerate((c for c in model.card.classes if c not in ids), start=spare + 1)
    }
    write_file(out, json.dumps([result | {"category_id": ids[result["category"]]} for result in results]))
    scores = mask_ap(results, dataset.frames) if dataset.classes else {}
    return (
        {"frames": len(dataset.frames), "results": len(results), "runtime": detector.runtime}
        | scores
        | {"out": str(out)}
    )
