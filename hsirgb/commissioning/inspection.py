"""`inspect`: what was understood of a file."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import RootModel

from hsirgb.hsi.envi import Cube, open_cube
from hsirgb.hsi.spectra import class_names, read_spectra
from hsirgb.progress import tracked
from hsirgb.rgb.coco import read_coco
from hsirgb.site.artefacts import load_artefact
from hsirgb.site.folder import ARTEFACTS, Site
from hsirgb.site.tables import is_table
from hsirgb.sources.capture import BATCHES, ENCODER, FRAMES, Capture


def inspect(path: Path) -> dict[str, Any]:
    if (path / "plant.yaml").is_file():
        site = Site.open(path)
        has = {name: [kind for kind in ARTEFACTS if belt.find(kind)] for name, belt in Site.open_belts(path).items()}
        return {"kind": "site", "has": has} | site.settings.plant.model_dump(mode="json")
    if (path / ENCODER).is_file():
        capture = Capture(path, hsi=(path / BATCHES).exists(), rgb=(path / FRAMES).exists())
        figures = {"seconds": round(capture.duration_s, 2), "cut_off": capture.cut_off, "frames": len(capture.frames)}
        return {"kind": "capture"} | figures | (_shape(capture.cube) if capture.batches else {})
    if is_table(path):
        table, wavelengths_nm, values = read_spectra(path)
        labels = dict(Counter(class_names(table.text("label")).tolist())) if "label" in table else {}
        return {"kind": "spectra", "spectra": len(values), "mean": float(values.mean()), "labels": labels} | _bands(
            wavelengths_nm
        )
    if path.suffix.lower() == ".json":
        dataset = read_coco(path)
        return {
            "kind": "coco",
            "frames": len(dataset.frames),
            "missing_images": sum(not frame.path.is_file() for frame in dataset.frames),
            "objects": dict(Counter(name for frame in dataset.frames for name, _ in frame.objects)),
            "without_outline": dataset.without_outline,
        }
    if path.suffix.lower() == ".safetensors":
        return {"kind": "model"} | load_artefact(path, RootModel[dict[str, Any]])[0].root
    cube = open_cube(path)
    return (
        {"kind": "envi", "data": str(cube.data_path), "interleave": cube.interleave, "type": cube.dtype.name}
        | _shape(cube)
        | {"scale_factor": cube.scale, "mean": _mean(cube)}
    )


def _bands(wavelengths_nm: np.ndarray) -> dict[str, Any]:
    return {
        "bands": len(wavelengths_nm),
        "range_nm": [round(float(end), 2) for end in (wavelengths_nm.min(), wavelengths_nm.max())],
    }


def _shape(cube: Cube) -> dict[str, Any]:
    shape = dict(zip(("lines", "bands", "samples"), cube.shape, strict=True))
    return shape if cube.wavelengths_nm is None else shape | _bands(cube.wavelengths_nm)


def _mean(cube: Cube) -> float | None:
    """Of the finite values, divided by the header's scale factor."""
    total, count, step = 0.0, 0, cube.lines_at_once
    for first in tracked(range(0, len(cube), step), "Reading"):
        values = cube.read(first, step)
        values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        total, count = total + float(values.sum(dtype=float)), count + values.size
    return total / count / cube.scale if count else None
