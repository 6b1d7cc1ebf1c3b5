"""The fusion stage: frames and HSI strips in, one decision for each object out."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hsirgb.fusion.blobs import blobs, off_belt
from hsirgb.fusion.evidence import Evidence, HsiEvidence, RgbEvidence
from hsirgb.fusion.grasp import Grasp, narrowed
from hsirgb.fusion.judge import Judge, Verdict
from hsirgb.fusion.pieces import REACH_MM, Piece, contact, cut_up
from hsirgb.fusion.relief import Relief
from hsirgb.fusion.seams import Seams
from hsirgb.fusion.stacks import stacked_within
from hsirgb.fusion.tracks import Track, Tracker
from hsirgb.hsi.model import LABEL
from hsirgb.hsi.queue import Strip
from hsirgb.registration.calibration import Calibration
from hsirgb.registration.patches import CELL_MM, Patch, Window
from hsirgb.rgb.detections import Detections
from hsirgb.site.settings import Settings

MIN_STEADINESS = 0.25
REMEMBERED_MM = 3000.0  # a belt that rolls back this far brings no object a second time
SWEEP_MM = 60.0  # the travel between searches for what the detector missed
THINNEST_MISSED_MM = 22.0  # wider than the rims that outlines leave around their objects
SMALLEST_TOUCHING_MM2, MOST_CONTACT = 3000.0, 0.3
MOST_OF_VIEW = 0.4  # a larger blob is the belt itself, misread under a fading lamp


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
        self.relief = Relief(calibration, self.tracker.typical_z_mm, 2 * self.belt.max_object_height_mm)
        self.seams = Seams(self.relief, self.belt.row_pitch_mm, judge)
        self._decided: list[Piece] = []
        self._closed: deque[Piece] = deque(maxlen=32)  # closed tracks still say which pieces belong together
        self._swept_at_mm = -np.inf
        self._first_line_mm: float | None = None
        self.recent: deque[tuple[Patch, Verdict]] = deque(maxlen=64)

    def step(
        self,
        position_mm: float,
        detections: Detections | None,
        strip: Strip | None,
        image: np.ndarray | None,
        last: bool,
    ) -> list[Decision]:
        """Take what the cameras saw at this belt position. After the `last` step nothing is left undecided."""
        if detections is not None:
            self.tracker.update(detections, position_mm)
        if image is not None:
            self.relief.add(position_mm, image)
        if strip:
            self.tracker.copy_hsi(strip)
        if self._first_line_mm is None:
            self._first_line_mm = self.decide_at_mm - position_mm
        line_mm = -np.inf if last else self.decide_at_mm - position_mm
        due = sorted(
            (t for t in self.tracker.tracks if t.span_mm[1] >= line_mm), key=self.tracker.steadiness, reverse=True
        )
        decisions = [decision for track in due for decision in self._close(track)]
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
        return self._judged(piece).verdict if piece.outline.area else None

    def in_view(self, position_mm: float) -> Window:
        """The stretch of belt under the RGB camera."""
        (start_mm, end_mm), half_width_mm = np.array(self.calibration.view_mm) - position_mm, self.belt.width_mm / 2
        return Window.around(np.array([[start_mm, -half_width_mm], [end_mm, half_width_mm]]))

    def _lead_mm(self, decision: Decision) -> float:
        """How far before the line it could have been decided."""
        return 0.0 if decision.evidence.rgb else 2 * SWEEP_MM

    def _close(self, track: Track) -> list[Decision]:
        """Decide on the object under a track's own piece, and on whatever else turns out to lie within its outline."""
        if track not in self.tracker.tracks:  # it was joined to one that closed just before
            return []
        if self.tracker.steadiness(track) < MIN_STEADINESS:
            self.tracker.tracks.remove(track)
            return []
        near = {other: self._piece(other) for other in self._credible_near(track.views[-1].patch)}
        free, tracked = cut_up(near, self._taken()), [*near.values(), *self._closed]
        self._retire(track)
        if track not in free or not (piece := self._completed(free.pop(track), free, tracked)):
            return []
        if not (parts := stacked_within(piece, self.seams, tracked)):
            return [self._decide(piece)]
        # Without them, it may prove to be a part of its neighbour.
        rest = self._completed(replace(piece, outline=piece.outline.without([p.outline for p in parts])), free, tracked)
        # The parts go first, or they would be weighed against the piece that they were just parted from.
        decisions = [self._decide(whole) for part in parts if (whole := self._completed(part, free, tracked))]
        return [*decisions, self._decide(rest)] if rest else decisions

    def _completed(self, piece: Piece, free: dict[Track, Piece], tracked: list[Piece]) -> Piece | None:
        """Joined with the `free` pieces of the same object. None if that object has been decided already."""
        while True:
            odds = {other: self.seams.odds(piece, other, tracked) for other in [*free.values(), *self._decided]}
            likeliest = max(odds, key=odds.__getitem__, default=None)
            if likeliest is None or odds[likeliest] <= 0:
                return piece
            piece = piece.joined_with(likeliest, tracked)
            if likeliest in self._decided:
                self._decided[self._decided.index(likeliest)] = piece
                return None
            track = next(track for track in free if free[track] is likeliest)
            del free[track]
            self._retire(track)

    def _retire(self, track: Track) -> None:
        self._closed.append(self._piece(track))
        self.tracker.tracks.remove(track)

    def _piece(self, track: Track) -> Piece:
        central = min(track.best_views, key=lambda view: abs(view.seen_x_mm))
        rgb = RgbEvidence(track.class_scores(), central.class_scores)
        tracker = self.tracker
        return Piece(tracker.outline(track), track.strip, tracker.height_mm(track), rgb, tracker.steadiness(track))

    def _taken(self) -> list[Patch]:
        return [piece.outline for piece in self._decided]

    def _credible_near(self, patch: Patch) -> list[Track]:
        window = patch.window.grown(REACH_MM)
        near = (track for track in self.tracker.tracks if track.views[-1].patch.window.shared_with(window))
        return [track for track in near if self.tracker.steadiness(track) >= MIN_STEADINESS]

    def _sweep(self, position_mm: float, strip: Strip, line_mm: float) -> list[Decision]:
        """Decide on what the HSI shows and no outline explains, before it leaves the strip."""
        self._swept_at_mm, window = position_mm, self.in_view(position_mm)
        lying = Patch(window, off_belt(self.seams.pixels(window, strip, None)))
        known = self._taken() + [track.views[-1].patch for track in self._credible_near(lying)]
        decisions = []
        for blob in blobs(lying.without(known), THINNEST_MISSED_MM):
            if blob.window.u_mm[-1] < line_mm - 2 * SWEEP_MM or blob.area > MOST_OF_VIEW * lying.mask.size:
                continue
            piece, touching = Piece(blob, strip), contact(blob, known)
            # Beside a known object, a blob is far more often a corner that its outline left out.
            others = self._decided + [self._piece(track) for track in self._credible_near(blob)]
            large = blob.area * CELL_MM**2 >= SMALLEST_TOUCHING_MM2 and touching < MOST_CONTACT
            if not touching or (large and not any(self.seams.odds(piece, other, []) > 0 for other in others)):
                decisions.append(self._decide(piece))
        return decisions

    def _decide(self, piece: Piece) -> Decision:
        if (z_mm := self.relief.height_mm(piece.outline, piece.z_mm)) is not None:
            piece = replace(piece, z_mm=z_mm)
        self._decided.append(piece)
        return self._judged(piece)

    def _judged(self, piece: Piece) -> Decision:
        hsi, clear = None, piece.outline
        if piece.strip:
            pixels = self.seams.pixels(clear.window, piece.strip, piece.z_mm)
            if hsi := HsiEvidence.of(pixels[clear.mask], self.judge):
                clear = narrowed(clear, pixels[..., LABEL] == hsi.leader)
        evidence = Evidence(piece.outline.area * CELL_MM**2, piece.rgb, hsi)
        grasp = Grasp.on(piece.outline, clear)
        return Decision(grasp, piece.z_mm, self.judge.verdict(evidence), evidence, piece.outline, piece.strip)
