"""Objects as the HSI alone sees them: patches of the map that are not bare belt."""

import cv2
import numpy as np

from hsirgb.hsi.model import BACKGROUND, LABEL, NO_SIGNAL
from hsirgb.registration.patches import CELL_MM, Patch, Window

MIN_AREA_MM2 = 600.0
NOTCH_MM, NOTCH_DEG = 12.0, 130.0


def disc(diameter_mm: float) -> np.ndarray:
    side = round(diameter_mm / CELL_MM) | 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def off_belt(pixels: np.ndarray) -> np.ndarray:
    """Where something lies. A pixel without signal may as well be a dead column or the gap beside the belt."""
    return (pixels[..., LABEL] > BACKGROUND) & (pixels[..., LABEL] != NO_SIGNAL)


def blobs(patch: Patch, thinnest_mm: float) -> list[Patch]:
    """The connected parts of a patch, once everything thinner than `thinnest_mm` is gone."""
    solid = cv2.morphologyEx(patch.mask.view(np.uint8), cv2.MORPH_OPEN, disc(thinnest_mm))
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(solid)
    return [
        Patch(
            Window(patch.window.i + left, patch.window.j + top, width, height),
            numbers[top : top + height, left : left + width] == number,
        )
        for number, (left, top, width, height, area) in enumerate(stats.tolist())
        if number and area * CELL_MM**2 >= MIN_AREA_MM2
    ]


def is_single(mask: np.ndarray, mm_per_px: float) -> bool:
    """Two things that touch leave a sharp notch where their outlines cross; one thing's hollows are blunter."""
    contours = cv2.findContours(np.pad(mask, 1).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    outer = max(contours, key=cv2.contourArea)
    points, reach = outer[:, 0].astype(float), round(NOTCH_MM * 1.5 / mm_per_px)
    before, after = np.roll(points, reach, axis=0) - points, np.roll(points, -reach, axis=0) - points
    turns_deg = np.degrees(
        np.arctan2(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0], np.sum(before * after, axis=1))
    )
    hull = cv2.convexHull(outer)
    notches = np.flatnonzero((turns_deg < 0) & (turns_deg > -NOTCH_DEG))
    return not any(cv2.pointPolygonTest(hull, points[n], True) * mm_per_px > NOTCH_MM for n in notches)
