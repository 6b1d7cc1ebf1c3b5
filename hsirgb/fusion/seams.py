"""Telling two objects from one that the detector split, as it does a bottle at its label or a tray at its hinge.

No one sign settles it, since like objects often touch. But the pieces of one object share their materials and their
signature, they meet along a long seam with no step in it, and the detector names them alike or outlines them together.
"""

from dataclasses import dataclass

import numpy as np

from hsirgb.fusion.evidence import HsiEvidence, RgbEvidence, Terms
from hsirgb.fusion.pieces import REACH_MM, Piece, contact
from hsirgb.fusion.relief import Relief
from hsirgb.hsi.queue import Strip
from hsirgb.registration.patches import CELL_MM, Window, hsi_under

CELLS_IN_DM2 = (100 / CELL_MM) ** 2
# What stands in for a sign that cannot be measured.
USUAL_STEP_MM, USUAL_SPECTRAL_ODDS, USUAL_UNLIKENESS, USUAL_AGREEMENT = 4.0, -4.0, 2.5, 0.7
UNSHARED_RANGE = (1 / 128, 1 / 4)  # of two signatures' energy: from one grade, to nothing alike


@dataclass(frozen=True)
class Seams:
    relief: Relief
    pitch_mm: float
    terms: Terms

    def pixels(self, window: Window, strip: Strip, z_mm: float | None) -> np.ndarray:
        return hsi_under(window, strip, self.relief.calibration, self.pitch_mm, self.relief.or_typical(z_mm))

    def odds(self, first: Piece, second: Piece, tracked: list[Piece]) -> float:
        """The log odds of two pieces being one object, given the `tracked` outlines around them.

        The dearer signs can only tell against it, so odds below even are not worked out any further.
        """
        small, large = sorted((first, second), key=lambda piece: piece.outline.area)
        if not (small.outline.area and small.reach.shared_with(large.outline.window)):
            return -np.inf
        odds = _outline_odds(small, large, tracked)
        if odds <= 0 or small.outline.gap_mm(large.outline) > REACH_MM:
            return -np.inf
        odds += self._spectral_odds(small, large)
        if odds > 0:
            step_mm = self.relief.step_mm(small.outline, large.outline, large.z_mm)
            step_mm = USUAL_STEP_MM if step_mm is None else step_mm
            # Two objects are seldom quite flush. A small step says less, since few objects are flat.
            odds -= 2 * (1 - np.exp(-step_mm / 1.5)) + 0.2 * step_mm
        return odds

    def _spectral_odds(self, small: Piece, large: Piece) -> float:
        if not (small.strip and large.strip):
            return USUAL_SPECTRAL_ODDS
        window = small.outline.window.with_room_for(large.outline.window)
        pixels = self.pixels(window, small.strip.joined_with(large.strip), large.z_mm)
        one, other = (HsiEvidence.of(pixels[piece.outline.mask_in(window)], self.terms) for piece in (small, large))
        if one is None or other is None:
            return USUAL_SPECTRAL_ODDS
        shared = np.sqrt(one.shares * other.shares).sum()
        return float(-9 * (1 - shared) - 1.4 * shared * _unlikeness(one, other))


def _unlikeness(one: HsiEvidence, other: HsiEvidence) -> float:
    """Of two signatures, in doublings of what one grade's differ by. A wall's thickness only scales them."""
    if one.signature is None or other.signature is None or one.leader != other.leader:
        return USUAL_UNLIKENESS
    cosine = one.signature @ other.signature / (np.linalg.norm(one.signature) * np.linalg.norm(other.signature) + 1e-12)
    return float(np.log2(np.clip(1 - cosine**2, *UNSHARED_RANGE) / UNSHARED_RANGE[0]))


def _agreement(one: RgbEvidence | None, other: RgbEvidence | None) -> float:
    if one is None or other is None:
        return USUAL_AGREEMENT
    first, second = one.pooled_scores, other.pooled_scores
    return float(np.sqrt(first * second / (first.sum() * second.sum())).sum())


def _outline_odds(small: Piece, large: Piece, tracked: list[Piece]) -> float:
    outlines = small.outline, large.outline
    over = (whole for whole in tracked if whole.outline.window.shared_with(small.outline.window))
    together = sum(whole.steadiness * min(whole.outline.overlap(o) / o.area for o in outlines) for whole in over)
    return float(
        8.5
        + 1.4 * np.log(0.05 + together)
        + 6 * contact(small.outline, [large.outline])
        - 2.2 * sum(np.log(outline.area / CELLS_IN_DM2) for outline in outlines)
        + 0.6 * np.log(small.doubt)
        - 3 * (1 - _agreement(small.rgb, large.rgb))
    )
