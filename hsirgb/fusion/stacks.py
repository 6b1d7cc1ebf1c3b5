"""Finding an object that lies on another, where the detector drew one outline round both.

A label is of another material too, but it is flush with what surrounds it.
"""

import cv2
import numpy as np

from hsirgb.fusion.blobs import blobs
from hsirgb.fusion.pieces import Piece
from hsirgb.fusion.seams import Seams
from hsirgb.hsi.model import BACKGROUND, FIRST_MATERIAL, LABEL
from hsirgb.registration.patches import CELL_MM, Patch

SMALLEST_MM2, THINNEST_MM = 1500.0, 12.0
LEAST_STEP_MM = 8.0


def stacked_within(piece: Piece, seams: Seams, tracked: list[Piece]) -> list[Piece]:
    """The patches of other materials than its main one that meet it at a step in height."""
    if not piece.strip:
        return []
    outline, fewest_cells = piece.outline, SMALLEST_MM2 / CELL_MM**2
    labels = cv2.medianBlur(seams.pixels(outline.window, piece.strip, piece.z_mm)[..., LABEL].copy(), 5)
    counts = np.bincount(labels[outline.mask])
    counts[: BACKGROUND + 1] = 0
    # A label beside something that does lie on top meets that at a step too, so only the main material counts.
    main = Patch(outline.window, outline.mask & (labels == counts.argmax()))
    counts[counts.argmax()] = 0
    counts[:FIRST_MATERIAL] = 0  # something too dark to name can be the main one, but not a patch on it
    return [
        Piece(blob, piece.strip, piece.z_mm).seen_as([t for t in tracked if t.outline.iou(blob) > 0.5])
        for label in np.flatnonzero(counts >= fewest_cells)
        for blob in blobs(Patch(outline.window, outline.mask & (labels == label)), THINNEST_MM)
        if blob.area >= fewest_cells and (seams.relief.step_mm(blob, main, piece.z_mm) or 0) >= LEAST_STEP_MM
    ]
