"""Pictures for people: one palette, outlines over frames, and contact sheets."""

import cv2
import numpy as np

from hsirgb.rgb.detections import Detections
from hsirgb.rgb.images import size_of

# Okabe and Ito's colours, which colour-blind readers can tell apart, then three of Paul Tol's. BGR.
PALETTE = np.array(
    [[233, 180, 86], [0, 159, 230], [115, 158, 0], [66, 228, 240], [178, 114, 0],
     [0, 94, 213], [167, 121, 204], [136, 34, 51], [51, 153, 153], [85, 34, 136]],
    np.uint8,
)  # fmt: skip

MOST_MAP_PX, LEGEND_PX = 16_000, 640


def colour_of(index: int) -> list[int]:
    return PALETTE[index % len(PALETTE)].tolist()


def caption(image: np.ndarray, text: str, at: tuple[int, int], scale: float = 0.45) -> None:
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    left = min(max(at[0], 0), max(image.shape[1] - width - 4, 0))
    top = max(at[1], 0)
    cv2.rectangle(image, (left, top), (left + width + 4, top + height + below + 2), (20, 20, 20), cv2.FILLED)
    cv2.putText(
        image, text, (left + 2, top + height + 1), cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), 1, cv2.LINE_AA
    )


def outlined(
    image: np.ndarray, masks: list[np.ndarray], labels: list[int], texts: list[str], width: int = 560
) -> np.ndarray:
    size = (width, round(width * image.shape[0] / image.shape[1]))
    picture, corners = cv2.resize(image, size, interpolation=cv2.INTER_AREA), []
    for mask, label in zip(masks, labels, strict=True):
        small = cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        contours = cv2.findContours(small, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(picture, contours, -1, colour_of(label), 2, cv2.LINE_AA)
        corners.append(cv2.boundingRect(small)[:2])
    for text, corner in zip(texts, corners, strict=True):
        caption(picture, text, corner, 0.4)
    return picture


def with_detections(image: np.ndarray, found: Detections, classes: list[str]) -> np.ndarray:
    labels = found.class_scores.argmax(axis=1).tolist()
    masks = [found.frame_mask(index, size_of(image)) for index in range(len(found))]
    texts = [f"{classes[label]} {scores[label]:.2f}" for label, scores in zip(labels, found.class_scores, strict=True)]
    return outlined(image, masks, labels, texts)


def label_colours(first_material: int, materials: int) -> np.ndarray:
    """Materials take the palette's colours, and the codes before them are greys."""
    greys = np.repeat(np.array([0, 45, 90, 255, 165], np.uint8)[:first_material, None], 3, axis=1)
    return np.vstack([greys, *(colour_of(index) for index in range(materials))]).astype(np.uint8)


def class_map_picture(labels: np.ndarray, names: list[str], first_material: int) -> np.ndarray:
    """The map under a legend."""
    colours = label_colours(first_material, len(names) - first_material)
    step = -(-max(labels.shape) // MOST_MAP_PX)
    zoom = max(1, LEGEND_PX // labels.shape[1])
    shown = labels[::step, ::step]
    picture = colours[shown].repeat(zoom, axis=1).repeat(min(zoom, MOST_MAP_PX // len(shown)), axis=0)
    present = np.flatnonzero(np.bincount(shown.ravel()))
    legend = np.full((20 * -(-len(present) // 3) + 6, picture.shape[1], 3), 20, np.uint8)
    for place, label in enumerate(present.tolist()):
        left, top = 4 + place % 3 * (picture.shape[1] // 3), 4 + place // 3 * 20
        legend[top : top + 15, left : left + 15] = colours[label]
        caption(legend, names[label], (left + 17, top), 0.4)
    return np.vstack([legend, picture])


def contact_sheet(pictures: list[np.ndarray], columns: int = 3) -> np.ndarray:
    height, width = np.max([picture.shape[:2] for picture in pictures], axis=0) + 4
    sheet = np.full((-(-len(pictures) // columns) * height, min(columns, len(pictures)) * width, 3), 255, np.uint8)
    for number, picture in enumerate(pictures):
        top, left = number // columns * height + 2, number % columns * width + 2
        sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return sheet
