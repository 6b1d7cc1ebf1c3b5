"""Cutting outlines that overlap into pieces that do not, each of which lies on one object."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hsirgb.fusion.blobs import grown, without_slivers
from hsirgb.fusion.evidence import RgbEvidence
from hsirgb.fusion.tracks import Track
from hsirgb.hsi.queue import Strip
from hsirgb.registration.patches import CELL_MM, Patch, Window

TOUCHING_MM = 6.0
REACH_MM = 70.0  # something lying across an object can part its pieces by this much
SAME_OUTLINE = 0.7  # intersection over union
THINNEST_MM = 10.0  # two outlines of one edge differ by less
MIN_OWN_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Piece:
    """An outline on the belt, which may be an object, a part of one, or several taken for one."""

    outline: Patch
    strip: Strip | None
    z_mm: float | None = None
    rgb: RgbEvidence | None = None
    steadiness: float = 0.0  # of its track

    @property
    def doubt(self) -> float:
        """The detector's, that this is an object."""
        return 1.01 - float(self.rgb.pooled_scores.sum()) if self.rgb else 0.5

    @cached_property
    def reach(self) -> Window:
        return self.outline.window.grown(REACH_MM)

    def joined_with(self, other: Piece, tracked: list[Piece]) -> Piece:
        window = self.outline.window.with_room_for(other.outline.window)
        mine, theirs = self.outline.mask_in(window), other.outline.mask_in(window)
        outline = Patch(window, mine | theirs | (grown(mine, TOUCHING_MM / 2) & grown(theirs, TOUCHING_MM / 2)))
        strip = self.strip.joined_with(other.strip) if self.strip and other.strip else None
        return Piece(outline, strip).seen_as([self, other, *tracked])

    def seen_as(self, tracked: list[Piece]) -> Piece:
        """With the height and the RGB votes of the track that fits it best."""
        best = max(tracked, key=lambda piece: piece.steadiness * piece.outline.iou(self.outline), default=self)
        return replace(best, outline=self.outline, strip=self.strip)


def cut_up(tracked: dict[Track, Piece], taken: list[Patch]) -> dict[Track, Piece]:
    """What is left of each outline, if anything, once the smaller ones and what is `taken` are cut out of it.

    So an object that lies on a larger one has a piece of its own, as does a label that the detector outlined.
    """
    distinct: dict[Track, Piece] = {}
    for track, piece in sorted(tracked.items(), key=lambda item: item[1].steadiness, reverse=True):
        if all(piece.outline.iou(other.outline) < SAME_OUTLINE for other in distinct.values()):
            distinct[track] = piece
    pieces, taken = {}, list(taken)
    for track, piece in sorted(distinct.items(), key=lambda item: item[1].outline.area):
        own = piece.outline.without(taken)
        if own.area < piece.outline.area:
            own = without_slivers(own, THINNEST_MM)
        if own.area > MIN_OWN_SHARE * piece.outline.area:
            pieces[track] = replace(piece, outline=own)
            taken.append(own)
    return pieces


def contact(patch: Patch, others: list[Patch]) -> float:
    """The share of a patch's edge that touches the others."""
    window = patch.window.grown(TOUCHING_MM + CELL_MM)
    rest = [other.mask_in(window) for other in others if other.window.shared_with(window)]
    if not rest:
        return 0.0
    beside = np.any(rest, axis=0)
    own = patch.mask_in(window) & ~beside
    edge = own & grown(~own, CELL_MM)
    return float(np.mean(grown(beside, TOUCHING_MM)[edge])) if edge.any() else 1.0
