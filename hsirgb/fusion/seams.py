"""Telling two objects that touch from one that the detector split, as it does a bottle at its label or a hinged tray.

The HSI is the witness: across one object, material, spectral fit and brightness all run on through the seam.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from hsirgb.fusion.blobs import disc, is_single
from hsirgb.fusion.evidence import RgbEvidence
from hsirgb.hsi.model import BRIGHTNESS, LABEL, MISFIT, MISSING, STEPS_PER_OCTAVE
from hsirgb.hsi.queue import Strip
from hsirgb.registration.calibration import Calibration
from hsirgb.registration.patches import CELL_MM, Patch, Window, hsi_under

TOUCHING_MM = 6.0
BAND_MM = 18.0  # each side is sampled from TOUCHING_MM to this far from the other
MIN_SHARED_LABELS = 0.6
MOST_STEP = 0.6 * STEPS_PER_OCTAVE  # in misfit and in brightness
MIN_DOUBT, ENOUGH = 0.03, 0.38
LEVEL_MM = 2.5


@dataclass(frozen=True)
class Piece:
    """An outline that may be a whole object."""

    outline: Patch
    z_mm: float | None
    rgb: RgbEvidence | None
    strip: Strip | None

    def joined_with(self, other: "Piece") -> "Piece":
        larger = max(self, other, key=lambda piece: piece.outline.area)
        window = self.outline.window.with_room_for(other.outline.window)
        strip = self.strip.joined_with(other.strip) if self.strip and other.strip else None
        return Piece(Patch(window, _union(self.outline, other.outline, window)), larger.z_mm, larger.rgb, strip)


def _grown(mask: np.ndarray, by_mm: float) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), disc(2 * by_mm)) > 0


def _union(first: Patch, second: Patch, window: Window) -> np.ndarray:
    masks = first.mask_in(window), second.mask_in(window)
    seam = _grown(masks[0], TOUCHING_MM / 2) & _grown(masks[1], TOUCHING_MM / 2)
    return masks[0] | masks[1] | seam


def contact(patch: Patch, others: list[Patch]) -> float:
    """The share of a patch's edge that touches the others."""
    corners_mm = np.array([patch.window.u_mm[[0, -1]], patch.window.y_mm[[0, -1]]]).T
    window = Window.around(corners_mm, TOUCHING_MM + CELL_MM)
    rest = [other.mask_in(window) for other in others if other.window.shared_with(window)]
    if not rest:
        return 0.0
    beside = np.any(rest, axis=0)
    own = patch.mask_in(window) & ~beside
    edge = own & _grown(~own, CELL_MM)
    return float(np.mean(_grown(beside, TOUCHING_MM)[edge])) if edge.any() else 1.0


@dataclass(frozen=True)
class Seams:
    calibration: Calibration
    pitch_mm: float
    typical_z_mm: float

    def pixels(self, window: Window, strip: Strip, z_mm: float | None) -> np.ndarray:
        return hsi_under(window, strip, self.calibration, self.pitch_mm, self.typical_z_mm if z_mm is None else z_mm)

    def one_object(self, first: Piece, second: Piece) -> bool:
        small, large = sorted((first, second), key=lambda piece: piece.outline.area)
        if not (small.strip and large.strip and (touching := contact(small.outline, [large.outline]))):
            return False
        window = small.outline.window.with_room_for(large.outline.window)
        # Like objects touch often, so continuity is not enough. It takes a doubtful detection, equal heights,
        # or an outline with no notch.
        doubt = 1 - float(small.rgb.pooled_scores.sum()) if small.rgb else 1.0
        level = small.z_mm is not None and large.z_mm is not None and abs(small.z_mm - large.z_mm) <= LEVEL_MM
        suspect = (doubt >= MIN_DOUBT and doubt + touching >= ENOUGH) or (level and touching >= ENOUGH / 2)
        if not suspect and not (
            touching >= ENOUGH and is_single(_union(small.outline, large.outline, window), CELL_MM)
        ):
            return False
        pixels, whole = (
            self.pixels(window, small.strip.joined_with(large.strip), large.z_mm),
            large.outline.mask_in(window),
        )
        part = small.outline.mask_in(window) & ~whole
        sides = [
            pixels[mask & _grown(other, BAND_MM) & ~_grown(other, TOUCHING_MM - 1) & (pixels[..., LABEL] != MISSING)]
            for mask, other in ((part, whole), (whole, part))
        ]
        if not all(map(len, sides)):
            return False
        shares = [np.bincount(side[:, LABEL], minlength=256) / len(side) for side in sides]
        steps = np.abs(np.median(sides[0], axis=0) - np.median(sides[1], axis=0))[[MISFIT, BRIGHTNESS]]
        return bool(np.minimum(*shares).sum() >= MIN_SHARED_LABELS and steps.max() <= MOST_STEP)
