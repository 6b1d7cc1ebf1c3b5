"""COCO instance annotations, as labelling tools export them."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import cv2
import numpy as np
from pycocotools import mask as rle_tools
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt

from hsirgb.errors import InputError
from hsirgb.rgb.compositor import Cutout
from hsirgb.rgb.images import Size, read_image, size_of
from hsirgb.site.artefacts import validating, write_file

SYNTHETIC_FOLDER = "synthetic"  # its frames are composed, and prove nothing in validation
MIN_POLYGON_PX = 20

Rle = dict[str, Any]
Id = int | str
Side = Annotated[PositiveInt, Field(le=16384)]


class _Image(BaseModel):
    id: Id
    file_name: str
    width: Side
    height: Side


class _Category(BaseModel):
    id: Id
    name: str


class _RunLengths(BaseModel):
    size: tuple[Side, Side]
    counts: str | list[NonNegativeInt]


class _Annotation(BaseModel):
    image_id: Id
    category_id: Id
    segmentation: list[list[FiniteFloat]] | _RunLengths | None = None


class _Export(BaseModel):
    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[_Annotation] = []


@dataclass(frozen=True)
class AnnotatedFrame:
    id: Id
    path: Path
    size: Size
    objects: list[tuple[str, Rle]]  # class name and outline

    def read(self) -> np.ndarray:
        """The picture as the annotator saw it: tools differ on EXIF rotation, and the stated size tells."""
        for flags in (cv2.IMREAD_COLOR, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION):
            image = read_image(self.path, flags)
            if size_of(image) == self.size:
                return image
        raise InputError(f"{self.path}: the image is {size_of(image)} pixels, but was annotated at {self.size}")


@dataclass(frozen=True)
class CocoDataset:
    path: Path
    category_ids: dict[str, Id]
    frames: list[AnnotatedFrame]  # in the natural order of their file names, which keeps neighbours together
    without_outline: int  # annotations left out: bare boxes, and polygons with no area

    @property
    def classes(self) -> list[str]:
        used = {name for frame in self.frames for name, _ in frame.objects}
        return [name for name in self.category_ids if name in used]

    def require_outlines(self) -> None:
        if not self.classes:
            found = f"its {self.without_outline} annotations are boxes only" if self.without_outline else "it has none"
            raise InputError(f"{self.path}: Mask R-CNN needs outlines, but {found}. Export polygons or masks.")

    def require_images(self) -> None:
        missing = [frame.path for frame in self.frames if not frame.path.is_file()]
        if missing:
            raise InputError(
                f"{self.path}: {len(missing)} of its {len(self.frames)} images are missing, such as {missing[0]}"
            )


def read_coco(path: Path) -> CocoDataset:
    with validating(f"{path} is not a COCO file"):
        export = _Export.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    images: dict[Id, _Image] = {}
    for image in export.images:
        if images.setdefault(image.id, image).file_name != image.file_name:
            raise InputError(f"{path}: {images[image.id].file_name} and {image.file_name} both have id {image.id}")
    names: dict[Id, str] = {}
    for category in export.categories:
        if names.setdefault(category.id, category.name) != category.name:
            raise InputError(f"{path}: classes {names[category.id]} and {category.name} both have id {category.id}")

    objects = defaultdict(list)
    category_ids = {name: number for number, name in names.items()}
    for note in export.annotations:
        if note.image_id not in images or note.category_id not in names:
            raise InputError(
                f"{path}: an annotation is of image {note.image_id} and category {note.category_id}, "
                "which are not both listed"
            )
        if outline := _outline(path, note, images[note.image_id]):
            objects[note.image_id].append((names[note.category_id], outline))
    frames = [
        AnnotatedFrame(image.id, _locate(path, image.file_name), (image.width, image.height), objects[image.id])
        for image in images.values()
    ]
    frames.sort(key=lambda frame: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(frame.path)))
    return CocoDataset(path, category_ids, frames, len(export.annotations) - sum(map(len, objects.values())))


def _outline(path: Path, note: _Annotation, image: _Image) -> Rle | None:
    shape, drawn = [image.height, image.width], note.segmentation
    if isinstance(drawn, _RunLengths):
        runs_fit = isinstance(drawn.counts, str) or sum(drawn.counts) == image.height * image.width
        if list(drawn.size) != shape or not runs_fit:
            raise InputError(
                f"{path}: a mask of {image.file_name} does not cover its {image.width} x {image.height} px"
            )
        rle = {"size": shape, "counts": drawn.counts}
        rle = rle if isinstance(drawn.counts, str) else rle_tools.frPyObjects(rle, *shape)
    else:
        reach = 2 * max(shape)  # pycocotools walks each edge, so a stray corner far outside would exhaust memory
        polygons = [np.clip(polygon, -reach, reach).tolist() for polygon in drawn or [] if len(polygon) >= 6]
        if not polygons:
            return None
        rle = rle_tools.merge(rle_tools.frPyObjects(polygons, *shape))
    return rle if rle_tools.area(rle) else None


def _locate(coco_path: Path, file_name: str) -> Path:
    """Look beside the file, and where CVAT, Datumaro and Label Studio put their images."""
    named, folder = PureWindowsPath(file_name), coco_path.parent  # which reads both kinds of slash
    subset = coco_path.stem.removeprefix("instances_")
    roots = (folder, folder / "images", folder.parent / "images" / subset, folder.parent / "images")
    candidates = [root / name for name in (named.as_posix(), named.name) for root in roots]
    return next((candidate for candidate in candidates if candidate.is_file()), candidates[0])


def encode_mask(mask: np.ndarray) -> Rle:
    rle = rle_tools.encode(np.asfortranarray(mask.astype(np.uint8)))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


class CocoWriter:
    """Writes outlines as polygons, which every labelling tool can edit."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.images: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []

    def add(self, file_name: str, size: Size, outlines: list[tuple[str, Cutout]]) -> None:
        self.images.append({"id": len(self.images) + 1, "file_name": file_name, "width": size[0], "height": size[1]})
        for name, outline in outlines:
            mask = (outline.cover > 127).view(np.uint8)
            contours = cv2.findContours(
                mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=(outline.left, outline.top)
            )[0]
            polygons = [cv2.approxPolyDP(c, 0.7, closed=True) for c in contours if cv2.contourArea(c) >= MIN_POLYGON_PX]
            if polygons:
                self.annotations.append(
                    {
                        "id": len(self.annotations) + 1,
                        "image_id": len(self.images),
                        "category_id": name,
                        "segmentation": [(polygon.ravel() + 0.5).tolist() for polygon in polygons],
                        "bbox": list(cv2.boundingRect(np.concatenate(polygons))),
                        "area": cv2.countNonZero(mask),
                        "iscrowd": 0,
                    }
                )

    def save(self, description: str = "") -> None:
        ids = {
            name: number for number, name in enumerate(sorted({a["category_id"] for a in self.annotations}), start=1)
        }
        document = {
            "info": {"description": description},
            "categories": [{"id": number, "name": name} for name, number in ids.items()],
            "images": self.images,
            "annotations": [note | {"category_id": ids[note["category_id"]]} for note in self.annotations],
        }
        write_file(self.path, json.dumps(document, separators=(",", ":")))
