"""Telling two objects from one that the detector split, as it does a bottle at its label or a tray at its hinge.

No one sign settles it, since like objects often touch. But the pieces of one object share their materials, the fit of
their spectra and their height, they meet along a long seam, and the detector is less sure of them.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from hsirgb.fusion.blobs import disc
from hsirgb.fusion.evidence import HsiEvidence, RgbEvidence
from hsirgb.hsi.model import FIRST_MATERIAL, STEPS_PER_OCTAVE
from hsirgb.hsi.queue import Strip
from hsirgb.registration.calibration import Calibration
from hsirgb.registration.patches import CELL_MM, Patch, Window, hsi_under

TOUCHING_MM = 6.0
REACH_MM = 70.0  # something lying across an object can part its pieces by this much
USUAL_STEP_MM = 10.0
EVEN_ODDS = -7.5


@dataclass(frozen=True)
class Piece:
    """An outline that may be a whole object."""

    outline: Patch
    z_mm: float | None
    rgb: RgbEvidence | None
    strip: Strip | None

    @property
    def doubt(self) -> float:
        """The detector's, that this is an object."""
        return 1.01 - float(self.rgb.pooled_scores.sum()) if self.rgb else 0.5

    @cached_property
    def reach(self) -> Window:
        return self.outline.window.grown(REACH_MM)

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
    window = patch.window.grown(TOUCHING_MM + CELL_MM)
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
    labels: int

    def pixels(self, window: Window, strip: Strip, z_mm: float | None) -> np.ndarray:
        return hsi_under(window, strip, self.calibration, self.pitch_mm, self.typical_z_mm if z_mm is None else z_mm)

    def one_object(self, first: Piece, second: Piece) -> bool:
        small, large = sorted((first, second), key=lambda piece: piece.outline.area)
        if not (small.strip and large.strip and small.reach.shared_with(large.outline.window)):
            return False
        window = small.outline.window.with_room_for(large.outline.window)
        whole = large.outline.mask_in(window)
        part = small.outline.mask_in(window) & ~whole
        gap_mm = CELL_MM * cv2.distanceTransform((~whole).view(np.uint8), cv2.DIST_L2, 3)[part].min(initial=np.inf)
        if gap_mm > REACH_MM:
            return False
        pixels = self.pixels(window, small.strip.joined_with(large.strip), large.z_mm)
        one, other = (HsiEvidence.of(pixels[mask], self.labels) for mask in (part, whole))
        if one is None or other is None:
            return False
        shared = np.minimum(one.shares, other.shares)
        material = FIRST_MATERIAL + shared[FIRST_MATERIAL:].argmax()
        misfit_step = STEPS_PER_OCTAVE * abs(one.misfits[material] - other.misfits[material])
        height_step_mm = USUAL_STEP_MM if small.z_mm is None or large.z_mm is None else abs(small.z_mm - large.z_mm)
        # Log odds. Each difference counts from about the noise of its measure.
        odds = (
            9 * shared.sum()
            - 3 * np.log(2 + misfit_step)
            - 1.5 * np.log(2 + height_step_mm)
            + 10 * contact(small.outline, [large.outline])
            - np.log(2 + gap_mm)
            + np.log(small.doubt)
            + 1.5 * np.log(large.doubt)
        )
        return bool(odds > EVEN_ODDS)
