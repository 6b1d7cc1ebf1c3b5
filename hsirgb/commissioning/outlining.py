"""Outlining objects in RGB frames without a detector: from the registered HSI, and from the empty belt's look."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from hsirgb.belt.lines import LinePositions
from hsirgb.commissioning.calibrate import odometer_of
from hsirgb.fusion.blobs import MIN_AREA_MM2, blobs, disc, off_belt
from hsirgb.fusion.evidence import Evidence, HsiEvidence
from hsirgb.hsi.model import LABEL, MISSING
from hsirgb.hsi.queue import LineQueue
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.stages import LineScorer
from hsirgb.registration.calibration import Calibration
from hsirgb.registration.patches import CELL_MM, Patch, Window, hsi_under, rgb_to_belt
from hsirgb.rgb.compositor import Cutout, shift, stretch
from hsirgb.sources.capture import Capture
from hsirgb.sources.events import Frame

FRAME_SPACING_MM = 120.0
OVERHANG_MM = 250.0  # the HSI is searched this far beyond the frame, to see the whole of what the frame cuts
THINNEST_MM = 6.0
HEIGHTS_TRIED = 9
UNUSUAL = 4.0  # standard deviations from the empty belt
NOTCH_MM, NOTCH_DEG = 12.0, 130.0
RIM_PX = 5  # within this of the HSI's outline, the RGB frame decides


@dataclass(frozen=True)
class Blob:
    patch: Patch  # where the HSI saw it, as if it lay flat
    material: str
    single: bool  # one object, not several that touch


@dataclass(frozen=True)
class Shot:
    frame: Frame
    position_mm: float
    blobs: list[Blob]


def shots_of(cell: Cell, capture: Capture) -> Iterator[Shot]:
    """Frames some way apart, each with what the HSI found under it."""
    belt, calibration = cell.settings.plant.belt, cell.calibration
    odometer, scorer = odometer_of(capture, belt), LineScorer(cell, capture)
    placer = LinePositions(odometer, belt.hsi_camera.encoder)
    batches = iter(capture.batches)
    queue = LineQueue(3 * cell.settings.hsi.queue_rows, calibration.hsi_columns, belt.row_pitch_mm)
    span_mm = np.array(calibration.view_mm) + (-OVERHANG_MM, OVERHANG_MM)
    scanned_mm = shot_mm = -np.inf
    for frame in capture.frames:
        position_mm = odometer.position_of(frame.count, frame.time_s)
        if position_mm < shot_mm + FRAME_SPACING_MM:
            continue
        shot_mm = position_mm
        (to_mm, from_mm) = position_mm - span_mm + calibration.hsi_x_mm[-1]
        while scanned_mm < to_mm and (stamps := next(batches, None)):
            positions_mm = placer.place(stamps)
            queue.add(scorer.score(stamps), positions_mm)
            scanned_mm = positions_mm.max()
        strip = queue.strip(from_mm, to_mm)
        edges_mm = calibration.scan_line(np.array([0, calibration.hsi_columns - 1]))[1]
        if (strip.pixels[:, 0, LABEL] == MISSING).any():
            continue
        window = Window.around(np.column_stack([span_mm - position_mm, edges_mm]))
        pixels, found = hsi_under(window, strip, calibration, belt.row_pitch_mm), []
        for patch in blobs(Patch(window, off_belt(pixels)), THINNEST_MM):
            under = hsi_under(patch.window, strip, calibration, belt.row_pitch_mm)[patch.mask]
            hsi = HsiEvidence.of(under, cell.judge)
            found.append(
                Blob(patch, cell.judge.verdict(Evidence(0.0, None, hsi)).material, is_single(patch.mask, CELL_MM))
            )
        yield Shot(frame, position_mm, found)


def is_single(mask: np.ndarray, mm_per_px: float) -> bool:
    """Two things that touch leave a sharp notch where their outlines cross; one thing's hollows are blunter."""
    contours = cv2.findContours(np.pad(mask, 1).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    outer = max(contours, key=cv2.contourArea)
    points, reach = outer[:, 0].astype(float), round(NOTCH_MM * 1.5 / mm_per_px)
    before = np.roll(points, reach, axis=0) - points
    after = np.roll(points, -reach, axis=0) - points
    turns_deg = np.degrees(
        np.arctan2(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0], np.sum(before * after, axis=1))
    )
    hull = cv2.convexHull(outer)
    notches = np.flatnonzero((turns_deg < 0) & (turns_deg > -NOTCH_DEG))
    return not any(cv2.pointPolygonTest(hull, points[n], True) * mm_per_px > NOTCH_MM for n in notches)


def in_frame(patch: Patch, calibration: Calibration, position_mm: float, z_mm: float) -> Cutout | None:
    """Where the RGB frame shows what the HSI saw, if it is that high."""
    foot_mm = calibration.hsi_y_mm[-1]
    raised = shift(0, foot_mm) @ stretch(1, 1 - z_mm / calibration.hsi_height_mm) @ shift(0, -foot_mm)
    to_frame = (
        np.linalg.inv(rgb_to_belt(calibration, position_mm, z_mm)) @ raised @ np.linalg.inv(patch.window.from_belt)
    )
    return Cutout(0, 0, 0, patch.mask.view(np.uint8) * 255).warped(to_frame, calibration.rgb_size)


def occupied(shot: Shot, calibration: Calibration, most_height_mm: float) -> np.ndarray:
    """The frame's pixels that may be on an object, whatever its height."""
    mask = np.zeros(calibration.rgb_size[::-1], np.uint8)
    for blob in shot.blobs:
        for z_mm in (0, most_height_mm / 2, most_height_mm):
            if seen := in_frame(blob.patch, calibration, shot.position_mm, z_mm):
                mask[seen.window] |= seen.cover
    return cv2.dilate(mask, np.ones((4 * RIM_PX, 4 * RIM_PX))) > 0


class EmptyBelt:
    """Each pixel's mean and spread, over the frames in which the HSI says that nothing lies there."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._sum, self._squares = np.zeros((2, size[1], size[0], 3), np.float32)
        self._count = np.zeros((size[1], size[0], 1), np.float32)

    def add(self, image: np.ndarray, bare: np.ndarray) -> None:
        cv2.accumulate(image, self._sum, bare.view(np.uint8))
        cv2.accumulateSquare(image, self._squares, bare.view(np.uint8))
        self._count += bare[..., None]

    def settle(self) -> None:
        count = np.maximum(self._count, 1)
        unseen = (self._count[..., 0] == 0).view(np.uint8)
        mean = self._sum / count
        variance = cv2.blur((self._squares / count - mean**2).clip(0).mean(axis=2), (31, 31))
        self.mean = cv2.inpaint(mean.round().astype(np.uint8), unseen, 3, cv2.INPAINT_TELEA)
        self.spread = np.sqrt(np.maximum(variance, max(float(np.median(variance)), 1.0)))

    def cleared(self, image: np.ndarray, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The frame without its objects. They give way to the mean, with grain from elsewhere in the frame."""
        grain = cv2.subtract(image, cv2.blur(image, (15, 15)), mask=(~taken).view(np.uint8), dtype=cv2.CV_16S).clip(
            -8, 8
        )
        filling = cv2.add(self.mean, np.roll(grain, rng.integers(len(image)), axis=0), dtype=cv2.CV_8U)
        weight = cv2.blur(taken.astype(np.float32), (3 * RIM_PX, 3 * RIM_PX))
        return cv2.blendLinear(filling, image, weight, 1 - weight)

    def unusual(self, image: np.ndarray) -> np.ndarray:
        difference = cv2.absdiff(cv2.blur(image, (3, 3)), cv2.blur(self.mean, (3, 3)))
        return cv2.max(cv2.max(difference[..., 0], difference[..., 1]), difference[..., 2]) > UNUSUAL * self.spread


def outline(
    blob: Blob, shot: Shot, unusual: np.ndarray, calibration: Calibration, most_height_mm: float
) -> Cutout | None:
    """The HSI's outline at the height that best fits the frame, with its rim redrawn from the frame."""
    heights_mm = np.linspace(0, most_height_mm, HEIGHTS_TRIED)
    tried = [seen for z_mm in heights_mm if (seen := in_frame(blob.patch, calibration, shot.position_mm, z_mm))]
    if not tried:
        return None
    # What counts is the unusual that is covered, against the usual that is covered with it.
    rough = max(tried, key=lambda seen: np.sum((unusual[seen.window] - 0.25) * (seen.cover > 127)))
    mask = rough.mask_in(calibration.rgb_size).view(np.uint8)
    if not mask.any():
        return None
    near = tuple(slice(max(part.start - RIM_PX, 0), part.stop + RIM_PX) for part in rough.window)
    rim = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (RIM_PX, RIM_PX))
    refined = cv2.erode(mask[near], rim) | (cv2.dilate(mask[near], rim) & unusual[near])
    # Clear and dark objects hardly differ from the belt; for them the HSI's rim is the better one.
    cover = refined if unusual[near][mask[near] > 0].mean() > 0.8 else mask[near]
    smooth = (cv2.GaussianBlur(cover * 255, (0, 0), 1.5) > 127).view(np.uint8)
    cv2.fillPoly(
        smooth, cv2.findContours(smooth, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], 255
    )  # dirt is no hole
    return Cutout(0, near[1].start, near[0].start, smooth).trimmed()


def unseen_by_hsi(unusual: np.ndarray, taken: np.ndarray, mm_per_px: float) -> list[Cutout]:
    """Outlines of what only the frame shows, such as something as black as the belt in the infrared."""
    solid = cv2.morphologyEx(
        cv2.morphologyEx(unusual.view(np.uint8), cv2.MORPH_CLOSE, disc(10)), cv2.MORPH_OPEN, disc(30)
    )
    count, numbers, stats, _ = cv2.connectedComponentsWithStats(solid)
    found = []
    for number, (left, top, width, height, area) in zip(range(1, count), stats[1:].tolist(), strict=True):
        cutout = Cutout(0, left, top, (numbers[top : top + height, left : left + width] == number).view(np.uint8) * 255)
        if area * mm_per_px**2 >= 2 * MIN_AREA_MM2 and taken[cutout.window][cutout.cover > 0].mean() < 0.5:
            found.append(cutout)
    return found
