"""Objects as the HSI alone sees them: patches of the map that are not bare belt."""

import cv2
import numpy as np

from hsirgb.hsi.model import BACKGROUND, LABEL, NO_SIGNAL
from hsirgb.registration.patches import CELL_MM, Patch

MIN_AREA_MM2 = 600.0


def disc(diameter_mm: float) -> np.ndarray:
    side = round(diameter_mm / CELL_MM) | 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def grown(mask: np.ndarray, by_mm: float) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), disc(2 * by_mm)) > 0


def off_belt(pixels: np.ndarray) -> np.ndarray:
    """Where something lies. A pixel without signal may as well be a dead column or the gap beside the belt."""
    return (pixels[..., LABEL] > BACKGROUND) & (pixels[..., LABEL] != NO_SIGNAL)


def without_slivers(patch: Patch, thinnest_mm: float) -> Patch:
    return Patch(patch.window, cv2.morphologyEx(patch.mask.view(np.uint8), cv2.MORPH_OPEN, disc(thinnest_mm)) > 0)


def blobs(patch: Patch, thinnest_mm: float) -> list[Patch]:
    """The connected parts of a patch, once everything thinner than `thinnest_mm` is gone."""
    solid = without_slivers(patch, thinnest_mm).mask.view(np.uint8)
    count, numbers = cv2.connectedComponents(solid)  # with their statistics, it takes several times as long
    parts = (Patch(patch.window, numbers == number).trimmed() for number in range(1, count))
    return [part for part in parts if part.area * CELL_MM**2 >= MIN_AREA_MM2]
