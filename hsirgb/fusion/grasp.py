"""Where to put a suction cup on an outline, and how the object lies."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from hsirgb.registration.patches import CELL_MM, Patch
from hsirgb.rgb.compositor import transform, turn

AMPLE_MM = 30.0  # further than this from any edge, nearness to the centre matters more
ROOM_MM = 16.0


@dataclass(frozen=True)
class Grasp:
    u_mm: float
    y_mm: float
    angle_deg: float  # of the long side, from x towards y, in -90..90
    length_mm: float
    width_mm: float

    @classmethod
    def on(cls, outline: Patch, clear: Patch) -> Self:
        """`clear` is the part of the outline that no other object claims. The centre of a ring or a C is not on it."""
        depth_mm = depths_mm(clear.mask)
        rows, columns = np.nonzero(depth_mm >= min(0.9 * depth_mm.max(), AMPLE_MM))
        points = np.column_stack([clear.window.u_mm[columns], clear.window.y_mm[rows]])
        u_mm, y_mm = points[np.linalg.norm(points - outline.centre_mm(), axis=1).argmin()]

        moments = cv2.moments(outline.mask.view(np.uint8))
        angle_deg = np.degrees(np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"])) / 2
        lengthwise = transform(turn(-angle_deg), np.argwhere(outline.mask)[:, ::-1])
        length_mm, width_mm = ((np.ptp(lengthwise, axis=0) + 1) * CELL_MM).tolist()
        return cls(float(u_mm), float(y_mm), float(angle_deg), length_mm, width_mm)


def narrowed(clear: Patch, own_material: np.ndarray) -> Patch:
    """Keep to the object's main material where a cup fits on it: another may be something lying on top."""
    mask = clear.mask & (cv2.blur(own_material.astype(np.float32), (5, 5)) > 0.5)
    return Patch(clear.window, mask) if depths_mm(mask).max() >= ROOM_MM else clear


def depths_mm(mask: np.ndarray) -> np.ndarray:
    """Each cell's distance from the nearest edge."""
    return cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1] * CELL_MM
