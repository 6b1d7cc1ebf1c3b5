"""How far apart the two cameras put one object. Over many objects, that shows a camera that has been knocked."""

import cv2
import numpy as np

from hsirgb.fusion.blobs import disc, off_belt
from hsirgb.fusion.fuser import Decision
from hsirgb.fusion.seams import Seams
from hsirgb.registration.patches import CELL_MM

SEARCH_MM, RIM_MM = 40.0, 12.0
MIN_AGREEMENT = 0.5


def offset_between_cameras(decision: Decision, seams: Seams) -> tuple[float, float] | None:
    """The move in x and y that lays the RGB outline's edge on the HSI's. None if the HSI shows no such edge."""
    if decision.strip is None or decision.evidence.rgb is None or decision.z_mm is None:
        return None
    window = decision.outline.window.grown(RIM_MM)
    inside = decision.outline.mask_in(window).view(np.uint8)
    inner, outer = inside - cv2.erode(inside, disc(2 * RIM_MM)), cv2.dilate(inside, disc(2 * RIM_MM)) - inside
    edge = inner / np.float32(max(inner.sum(), 1)) - outer / np.float32(max(outer.sum(), 1))
    lying = off_belt(seams.pixels(window.grown(SEARCH_MM), decision.strip, decision.z_mm))
    _, agreement, _, best = cv2.minMaxLoc(cv2.matchTemplate(lying.astype(np.float32), edge, cv2.TM_CCORR))
    return (best[0] * CELL_MM - SEARCH_MM, best[1] * CELL_MM - SEARCH_MM) if agreement > MIN_AGREEMENT else None
