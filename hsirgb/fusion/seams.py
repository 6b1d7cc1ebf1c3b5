"""Telling two objects from one that the detector split, as it does a bottle at its label or a tray at its hinge.

No one sign settles it, since like objects often touch. But the pieces of one object share their materials and the fit
of their spectra, they meet along a long seam with no step in it, and the detector often outlines them together.
"""

from dataclasses import dataclass

import numpy as np

from hsirgb.fusion.evidence import HsiEvidence
from hsirgb.fusion.pieces import REACH_MM, Piece, contact
from hsirgb.fusion.relief import Relief
from hsirgb.hsi.model import FIRST_MATERIAL, STEPS_PER_OCTAVE
from hsirgb.hsi.queue import Strip
from hsirgb.registration.patches import CELL_MM, Window, hsi_under

CELLS_IN_DM2 = (100 / CELL_MM) ** 2
# What stands in for a sign that cannot be measured.
USUAL_STEP_MM, USUAL_SPECTRAL_ODDS = 4.0, -4.0


@dataclass(frozen=True)
class Seams:
    relief: Relief
    pitch_mm: float
    labels: int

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
        one, other = (HsiEvidence.of(pixels[piece.outline.mask_in(window)], self.labels) for piece in (small, large))
        if one is None or other is None:
            return USUAL_SPECTRAL_ODDS
        shared = np.sqrt(one.shares * other.shares)
        material = FIRST_MATERIAL + shared[FIRST_MATERIAL:].argmax()
        misfit_step = STEPS_PER_OCTAVE * abs(one.misfits[material] - other.misfits[material])
        return float(-8 * (1 - shared.sum()) - np.log1p(misfit_step / 2))


def _outline_odds(small: Piece, large: Piece, tracked: list[Piece]) -> float:
    outlines = small.outline, large.outline
    over = (whole for whole in tracked if whole.outline.window.shared_with(small.outline.window))
    together = sum(whole.steadiness * min(whole.outline.overlap(o) / o.area for o in outlines) for whole in over)
    return float(
        9
        + 1.4 * np.log(0.05 + together)
        + 5 * contact(small.outline, [large.outline])
        - 1.3 * sum(np.log(outline.area / CELLS_IN_DM2) for outline in outlines)
        + np.log(small.doubt)
    )
