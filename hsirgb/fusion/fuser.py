"""The fusion stage: frames and HSI strips in, one decision for each object out."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from hsirgb.fusion.blobs import blobs, off_belt
from hsirgb.fusion.evidence import Evidence, HsiEvidence, RgbEvidence
from hsirgb.fusion.grasp import Grasp, narrowed
from hsirgb.fusion.judge import Judge, Verdict
from hsirgb.fusion.seams import REACH_MM, Piece, Seams, contact
from hsirgb.fusion.tracks import Track, Tracker
from hsirgb.hsi.model import FIRST_MATERIAL, LABEL
from hsirgb.hsi.queue import Strip
from hsirgb.registration.calibration import Calibration
from hsirgb.registration.patches import CELL_MM, Patch, Window
from hsirgb.rgb.detections import Detections
from hsirgb.site.settings import Settings

MIN_STEADINESS = 0.25
MIN_OWN_SHARE = 0.5  # of an outline; with less, it is a part of another object or two of them taken for one
REMEMBERED_MM = 3000.0  # a belt that rolls back this far brings no object a second time
SWEEP_MM = 60.0  # the travel between searches for what the detector missed
THINNEST_MISSED_MM = 22.0  # wider than the rims that outlines leave around their objects
SMALLEST_TOUCHING_MM2, MOST_CONTACT = 3000.0, 0.3


@dataclass(frozen=True)
class Dossier:
    """What a reviewer sees of an object. A picture is empty if its camera had nothing."""

    evidence: dict[str, Any]
    photo: bytes
    hsi_map: bytes


@dataclass(frozen=True)
class Decision:
    grasp: Grasp
    z_mm: float | None
    verdict: Verdict
    evidence: Evidence
    outline: Patch
    strip: Strip | None = None
    offset_mm: tuple[float, float] | None = None  # of the HSI's outline from the RGB camera's
    dossier: Dossier | None = None


class Fuser:
    def __init__(self, calibration: Calibration, judge: Judge, settings: Settings, sweeps: bool) -> None:
        """It `sweeps` the HSI for what the detector missed, if the HSI can tell an object from the belt."""
        self.sweeps = sweeps
        self.calibration, self.judge, self.belt = calibration, judge, settings.plant.belt
        self.tracker = Tracker(calibration, self.belt)
        # An object is decided as its leading edge leaves the view, or sooner if the robots need it sooner.
        self.decide_at_mm = min(calibration.view_mm[1], self.belt.decision_x_mm - settings.decision_margin_mm)
        self.seams = Seams(
            calibration, self.belt.row_pitch_mm, self.tracker.typical_z_mm, FIRST_MATERIAL + len(judge.hsi_classes)
        )
        self._decided: list[Piece] = []
        self._swept_at_mm = -np.inf
        self._first_line_mm: float | None = None
        self.recent: deque[tuple[Patch, Verdict]] = deque(maxlen=64)

    def step(
        self, position_mm: float, detections: Detections | None, strip: Strip | None, last: bool = False
    ) -> list[Decision]:
        """Take what the cameras saw at this belt position. After the `last` step nothing is left undecided."""
        if detections is not None:
            self.tracker.update(detections, position_mm)
        if strip:
            self.tracker.copy_hsi(strip)
        if self._first_line_mm is None:
            self._first_line_mm = self.decide_at_mm - position_mm
        line_mm = -np.inf if last else self.decide_at_mm - position_mm
        due = sorted(
            (t for t in self.tracker.tracks if t.span_mm[1] >= line_mm), key=self.tracker.steadiness, reverse=True
        )
        decisions = [decision for track in due if (decision := self._close(track))]
        if strip and self.sweeps and (last or abs(position_mm - self._swept_at_mm) >= SWEEP_MM):
            decisions += self._sweep(position_mm, strip, line_mm)
        # A belt that runs backwards for long carries tracks away upstream, where no decision awaits them.
        self.tracker.tracks = [t for t in self.tracker.tracks if t.span_mm[1] + position_mm > -REMEMBERED_MM]
        self._decided = [p for p in self._decided if abs(p.outline.window.i * CELL_MM + position_mm) < REMEMBERED_MM]
        # What was due before the first step may have been decided already, by a fuser that has died since.
        decisions = [d for d in decisions if d.outline.window.u_mm[-1] < self._first_line_mm - self._lead_mm(d)]
        self.recent.extend((decision.outline, decision.verdict) for decision in decisions)
        return decisions

    def guess(self, track: Track) -> Verdict | None:
        """What it would be decided to be, on the views so far."""
        piece = self._piece(track)
        return self._judged(piece, piece.outline).verdict if piece else None

    def _lead_mm(self, decision: Decision) -> float:
        """How far before the line it could have been decided."""
        return 0.0 if decision.evidence.rgb else 2 * SWEEP_MM

    def _close(self, track: Track) -> Decision | None:
        if track not in self.tracker.tracks:  # it was joined to one that closed just before
            return None
        piece = self._piece(track)
        self.tracker.tracks.remove(track)
        if piece is None:
            return None
        neighbours = []
        for other in self._credible_near(piece.outline):
            if (part := self._piece(other, beside=piece)) and self.seams.one_object(piece, part):
                self.tracker.tracks.remove(other)
                piece = piece.joined_with(part)
            else:
                neighbours.append(self.tracker.outline(other))
        if any(self.seams.one_object(piece, decided) for decided in self._decided):
            self._decided.append(piece)
            return None
        own = piece.outline.without(self._taken())
        clear = own.without(neighbours)
        return self._decide(piece, clear if clear.area > own.area / 3 else own)

    def _piece(self, track: Track, beside: Piece | None = None) -> Piece | None:
        """None if the track is too unsteady, or mostly covered by objects with a better claim."""
        rank = self.tracker.steadiness(track)
        if rank < MIN_STEADINESS:
            return None
        outline = self.tracker.outline(track)
        stronger = [self.tracker.outline(t) for t in self._credible_near(outline) if self.tracker.steadiness(t) > rank]
        own = outline.without(self._taken() + stronger + ([beside.outline] if beside else []))
        if own.area <= MIN_OWN_SHARE * outline.area:
            return None
        central = min(track.best_views, key=lambda view: abs(view.seen_x_mm))
        rgb = RgbEvidence(track.class_scores(), central.class_scores)
        return Piece(outline, self.tracker.height_mm(track), rgb, track.strip)

    def _taken(self) -> list[Patch]:
        return [piece.outline for piece in self._decided]

    def _credible_near(self, patch: Patch) -> list[Track]:
        window = patch.window.grown(REACH_MM)
        near = (track for track in self.tracker.tracks if track.views[-1].patch.window.shared_with(window))
        return [track for track in near if self.tracker.steadiness(track) >= MIN_STEADINESS]

    def _sweep(self, position_mm: float, strip: Strip, line_mm: float) -> list[Decision]:
        """Decide on what the HSI shows and no outline explains, before it leaves the strip."""
        self._swept_at_mm, half_width_mm = position_mm, self.belt.width_mm / 2
        start_mm, end_mm = np.array(self.calibration.view_mm) - position_mm
        window = Window.around(np.array([[start_mm, -half_width_mm], [end_mm, half_width_mm]]))
        lying = Patch(window, off_belt(self.seams.pixels(window, strip, None)))
        known = self._taken() + [track.views[-1].patch for track in self._credible_near(lying)]
        decisions = []
        for blob in blobs(lying.without(known), THINNEST_MISSED_MM):
            if blob.window.u_mm[-1] < line_mm - 2 * SWEEP_MM:
                continue
            piece, touching = Piece(blob, None, None, strip), contact(blob, known)
            # Beside a known object, a blob is far more often a corner that its outline left out.
            others = self._decided + [part for t in self._credible_near(blob) if (part := self._piece(t))]
            large = blob.area * CELL_MM**2 >= SMALLEST_TOUCHING_MM2 and touching < MOST_CONTACT
            if not touching or (large and not any(self.seams.one_object(piece, other) for other in others)):
                decisions.append(self._decide(piece, blob))
        return decisions

    def _decide(self, piece: Piece, clear: Patch) -> Decision:
        self._decided.append(piece)
        return self._judged(piece, clear)

    def _judged(self, piece: Piece, clear: Patch) -> Decision:
        hsi = None
        if piece.strip:
            pixels = self.seams.pixels(clear.window, piece.strip, piece.z_mm)
            if hsi := HsiEvidence.of(pixels[clear.mask], self.seams.labels):
                clear = narrowed(clear, pixels[..., LABEL] == hsi.leader)
        evidence = Evidence(piece.outline.area * CELL_MM**2, piece.rgb, hsi)
        grasp = Grasp.on(piece.outline, clear)
        return Decision(grasp, piece.z_mm, self.judge.verdict(evidence), evidence, piece.outline, piece.strip)
