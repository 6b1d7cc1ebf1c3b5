"""Following each object through the frames that show it. On a belt, an object is what stays in one place."""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
import scipy

from hsirgb.hsi.queue import Strip
from hsirgb.registration.calibration import Calibration
from hsirgb.registration.patches import CELL_MM, Patch, Window, rgb_to_belt
from hsirgb.rgb.compositor import corners_of, transform
from hsirgb.rgb.detections import MASK_PX, Detections
from hsirgb.site.plant import Belt

MIN_OVERLAP = 0.3  # intersection over union, for a detection to continue a track
EDGE_MM = 3.0
MOST_VIEWS = 64
PARALLAX_BASE_MM = 100.0  # the least travel that a height is measured over
STRIP_MARGIN_MM = 40.0
MASK_CORNERS = corners_of((MASK_PX, MASK_PX))


@dataclass(frozen=True)
class View:
    """One detection, placed on the belt."""

    position_mm: float
    cover: np.ndarray
    to_frame: np.ndarray
    class_scores: np.ndarray
    whole: bool  # not cut by either end of the frame
    seen_x_mm: float  # where its centre appears to be, on the belt's surface
    patch: Patch  # at a typical height, which is near enough to match it with the next view

    @cached_property
    def score(self) -> float:
        return float(self.class_scores.sum())


@dataclass(eq=False)
class Track:
    views: deque[View] = field(default_factory=lambda: deque(maxlen=MOST_VIEWS))
    strip: Strip | None = None  # its own copy of the HSI, since the queue moves on
    outline: Patch | None = None  # of the views so far, once it has been asked for
    steadiness: float | None = None  # likewise

    @property
    def best_views(self) -> list[View]:
        return [view for view in self.views if view.whole] or list(self.views)

    @property
    def span_mm(self) -> tuple[float, float]:
        """Its tail and its leading edge, in the belt frame."""
        window = self.views[-1].patch.window
        return window.i * CELL_MM, (window.i + window.width - 1) * CELL_MM

    def class_scores(self) -> np.ndarray:
        return np.mean([view.class_scores for view in self.best_views], axis=0)


class Tracker:
    def __init__(self, calibration: Calibration, belt: Belt) -> None:
        self.calibration, self.belt = calibration, belt
        self.typical_z_mm = belt.max_object_height_mm / 3
        self.tracks: list[Track] = []
        self._assign = scipy.optimize.linear_sum_assignment  # SciPy loads it here, so other stages need not
        self._frames_mm: deque[float] = deque(maxlen=4 * MOST_VIEWS)

    def update(self, detections: Detections, position_mm: float) -> None:
        self._frames_mm.append(position_mm)
        for track in self.tracks:
            track.steadiness = None
        views = [view for index in range(len(detections)) if (view := self._view(detections, index, position_mm))]
        overlaps = np.zeros((len(views), len(self.tracks)))
        for row, column in np.ndindex(overlaps.shape):
            overlaps[row, column] = views[row].patch.iou(self.tracks[column].views[-1].patch)
        overlaps[overlaps < MIN_OVERLAP] = 0
        pairs = zip(*self._assign(overlaps, maximize=True), strict=True)
        continued = {row: self.tracks[column] for row, column in pairs if overlaps[row, column]}
        for row, view in enumerate(views):
            if row not in continued:
                continued[row] = Track()
                self.tracks.append(continued[row])
            continued[row].views.append(view)
            continued[row].outline = None

    def copy_hsi(self, strip: Strip) -> None:
        """Give each track the rows under it, keeping those that the strip no longer has."""
        pitch_mm, line_x_mm = self.belt.row_pitch_mm, self.calibration.hsi_x_mm[-1]
        for track in self.tracks:
            tail_mm, lead_mm = track.span_mm
            first = int((line_x_mm - lead_mm - STRIP_MARGIN_MM) // pitch_mm)
            rows = int((lead_mm - tail_mm + 2 * STRIP_MARGIN_MM) // pitch_mm) + 2
            track.strip = strip.cut(first, rows).filled_from(track.strip)

    def steadiness(self, track: Track) -> float:
        """The mean score over every frame that should have shown the object, counting a miss as 0."""
        if track.steadiness is None:
            (tail_mm, lead_mm), (start_mm, end_mm) = track.span_mm, self.calibration.view_mm
            frames_mm = np.array(self._frames_mm)
            chances = int(np.sum((frames_mm + tail_mm > start_mm) & (frames_mm + lead_mm < end_mm)))
            track.steadiness = sum(view.score for view in track.views) / max(min(chances, MOST_VIEWS), len(track.views))
        return track.steadiness

    def height_mm(self, track: Track) -> float | None:
        """From parallax: the higher an object is, the faster than the belt it seems to move."""
        positions_mm, seen_mm = (
            np.array([(view.position_mm, view.seen_x_mm) for view in track.views if view.whole]).reshape(-1, 2).T
        )
        travel_mm, moved_mm = (values[:, None] - values for values in (positions_mm, seen_mm))
        far_apart = travel_mm >= max(PARALLAX_BASE_MM, travel_mm.max(initial=0) / 2)
        if not far_apart.any():
            return None
        pace = max(float(np.median(moved_mm[far_apart] / travel_mm[far_apart])), 1.0)
        return min(self.calibration.rgb_height_mm * (1 - 1 / pace), 2 * self.belt.max_object_height_mm)

    def outline(self, track: Track) -> Patch:
        """What most of the views agree on, once each is corrected for the object's height."""
        if track.outline is None:
            z_mm, views = self.height_mm(track), track.best_views
            z_mm = self.typical_z_mm if z_mm is None else z_mm
            to_belt = [rgb_to_belt(self.calibration, view.position_mm, z_mm) @ view.to_frame for view in views]
            window = Window.around(np.concatenate([transform(matrix, MASK_CORNERS) for matrix in to_belt]))
            votes = np.zeros((window.height, window.width), np.float32)
            for view, matrix in zip(views, to_belt, strict=True):
                votes += window.project(view.cover, matrix) * np.float32(view.score)
            track.outline = Patch(window, votes > 127 * sum(view.score for view in views))
        return track.outline

    def _view(self, detections: Detections, index: int, position_mm: float) -> View | None:
        cover, to_frame = detections.masks[index], detections.mask_to_frame(index)
        to_cell = self.calibration.rgb_to_cell_at(0.0) @ to_frame
        (start_mm, end_mm) = self.calibration.view_mm
        x_mm = transform(to_cell, MASK_CORNERS)[:, 0]
        whole = start_mm + EDGE_MM < x_mm.min() and x_mm.max() < end_mm - EDGE_MM
        # An object that is cut off will be seen whole in other frames, unless it is very long.
        if not whole and np.ptp(x_mm) < (end_mm - start_mm) / 2:
            return None
        patch = Patch.projected(cover, rgb_to_belt(self.calibration, position_mm, self.typical_z_mm) @ to_frame)
        if not patch.area:
            return None
        moments = cv2.moments(cover)
        centre = transform(to_cell, np.array([moments["m10"], moments["m01"]]) / moments["m00"])
        return View(position_mm, cover.copy(), to_frame, detections.class_scores[index].copy(), whole, centre[0], patch)
