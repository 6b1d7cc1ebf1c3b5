"""Calibration from a capture of the marker board riding past both cameras."""

from typing import Any

import cv2
import numpy as np

from hsirgb.belt.encoders import Odometer
from hsirgb.belt.lines import LinePositions
from hsirgb.errors import InputError
from hsirgb.hsi.queue import Strip
from hsirgb.hsi.vendor import materials_among
from hsirgb.progress import tracked
from hsirgb.registration.calibration import Calibration, require_measured_layout
from hsirgb.registration.fitting import Sightings, fit_calibration
from hsirgb.registration.markers import MIN_MARKERS, Look, best_look, corners_on_board, find_markers
from hsirgb.registration.patches import rgb_to_belt
from hsirgb.rgb.compositor import transform
from hsirgb.rgb.images import size_of, write_image
from hsirgb.site.folder import Site
from hsirgb.site.plant import Belt, Board
from hsirgb.sources.capture import Capture
from hsirgb.sources.events import Frame

MOST_TRAVEL_MM = 30_000.0
BANDS_AVERAGED = 5  # around the central one: less noise, and a dead element leaves no stripe
SEARCH_ROWS = 2000


def odometer_of(capture: Capture, belt: Belt) -> Odometer:
    odometer = Odometer(belt.encoder, history=len(capture.encoder.counts))
    odometer.add(capture.encoder.times_s, capture.encoder.counts)
    return odometer


def calibrate(site: Site, capture: Capture) -> dict[str, Any]:
    """A camera that the capture was opened without is left at the plant's nominal place."""
    belt, board = site.settings.plant.belt, site.settings.plant.board
    odometer = odometer_of(capture, belt)
    board_mm = corners_on_board(board).reshape(-1, 2)
    hsi = rgb = image = None
    if capture.batches:
        scan = _central_band(capture, odometer, belt)
        hsi_look, hsi = _hsi_sightings(scan, board, belt.row_pitch_mm, capture.name)
    if capture.frames:
        rgb_look, rgb, frame = _rgb_sightings(capture, odometer, board)
        image = frame.read()
    calibration = fit_calibration(board_mm, rgb, hsi, None if image is None else size_of(image), belt, capture.name)
    require_measured_layout(site.settings, calibration, capture.name)

    scores, pictures = calibration.scores, {}
    if hsi and rgb and image is not None:
        position_mm = odometer.position_of(frame.count, frame.time_s)
        opposite = hsi_look.inverted != rgb_look.inverted
        overlay, mse = _overlay(image, position_mm, scan, calibration, belt.row_pitch_mm, rgb, opposite)
        write_image(site.report("calibration.png"), overlay)
        pictures = {"overlay": str(site.report("calibration.png"))}
        scores = scores | {
            "normalised_mse": round(mse, 4),
            "hsi_upstream_mm": round(-calibration.hsi_x_mm[-1], 1),
            "view_length_mm": round(float(np.ptp(calibration.view_mm)), 1),
        }
    calibration.model_copy(update={"scores": scores}).save(site.path("calibration"))
    return scores | pictures


def _central_band(capture: Capture, odometer: Odometer, belt: Belt) -> Strip:
    """The central band as a grey picture of the belt, resampled by position so that speed does not distort it."""
    if capture.cube.shape[2] != belt.hsi_camera.columns:
        raise InputError(
            f"{capture.cube.header_path}: has {capture.cube.shape[2]} columns; "
            f"the plant's camera has {belt.hsi_camera.columns}"
        )
    placer = LinePositions(odometer, belt.hsi_camera.encoder)
    positions_mm = np.concatenate([placer.place(stamps) for stamps in capture.batches])
    if not belt.row_pitch_mm * 10 < np.ptp(positions_mm) < MOST_TRAVEL_MM:
        raise InputError(
            f"{capture.name}: the belt moved {np.ptp(positions_mm):.0f} mm. Record just the board's ride past both "
            f"cameras, {MOST_TRAVEL_MM / 1000:.0f} m at most."
        )
    lines = _grey_lines(capture, belt)
    order = np.argsort(positions_mm, kind="stable")
    rows = np.arange(np.ceil(positions_mm.min() / belt.row_pitch_mm), positions_mm.max() / belt.row_pitch_mm)
    grey = np.column_stack([np.interp(rows * belt.row_pitch_mm, positions_mm[order], c) for c in lines[order].T])
    return Strip(int(rows[0]), cv2.convertScaleAbs(grey.clip(0), alpha=255 / max(np.percentile(grey, 99.9), 1e-6)))


def _grey_lines(capture: Capture, belt: Belt) -> np.ndarray:
    if names := capture.class_names:  # foil shows as a material, and black does not
        shades = np.isin(names, materials_among(names)).astype(np.float32)
        return np.concatenate([shades.take(capture.lines(stamps)[:, 0], mode="clip") for stamps in capture.batches])
    references = capture.references(belt.hsi_camera.saturation_count)
    middle = slice(max(0, (len(references.gain) - BANDS_AVERAGED) // 2), (len(references.gain) + BANDS_AVERAGED) // 2)
    dark, gain = references.dark[middle], references.gain[middle]
    sums = [((capture.lines(stamps)[:, middle] - dark) * gain).sum(axis=1) for stamps in capture.batches]
    return np.nan_to_num(np.concatenate(sums)) / np.maximum((gain > 0).sum(axis=0), 1)


def _sightings(markers: dict[int, np.ndarray], positions_mm: float = 0.0) -> Sightings:
    corners = (4 * np.array(list(markers))[:, None] + np.arange(4)).ravel()
    return Sightings(corners, np.concatenate(list(markers.values())), np.full(len(corners), positions_mm))


def _too_few(origin: str, camera: str, found: int, board: Board) -> InputError:
    return InputError(
        f"{origin}: the {camera} camera shows {found} of the board's {board.columns * board.rows} markers "
        f"({board.dictionary}), and at least {_needed(board)} are needed"
    )


def _needed(board: Board) -> int:
    return max(MIN_MARKERS, board.columns * board.rows // 2)


def _hsi_sightings(scan: Strip, board: Board, pitch_mm: float, origin: str) -> tuple[Look, Sightings]:
    # The detector ignores markers that are small beside the picture, so a long scan is searched in overlapping pieces.
    starts = range(0, max(1, len(scan.pixels) - SEARCH_ROWS // 2), SEARCH_ROWS // 2)
    tries = [(start, *best_look(scan.pixels[start : start + SEARCH_ROWS], board)) for start in starts]
    start, look, markers = max(tries, key=lambda tried: len(tried[2]))
    if len(markers) < _needed(board):
        raise _too_few(origin, "HSI", len(markers), board)
    seen = _sightings(markers)
    return look, Sightings(seen.corners, seen.pixels, (scan.first_row + start + seen.pixels[:, 1]) * pitch_mm)


def _rgb_sightings(capture: Capture, odometer: Odometer, board: Board) -> tuple[Look, Sightings, Frame]:
    """The corners in the frames that show most of the board, and the middle one of those frames."""
    look: Look | None = None
    seen, most, previous_mm = [], 0, np.inf
    for frame in tracked(capture.frames, "Finding the board"):
        position_mm = odometer.position_of(frame.count, frame.time_s)
        if abs(position_mm - previous_mm) < board.marker_mm / 4:
            continue
        grey = cv2.cvtColor(frame.read(), cv2.COLOR_BGR2GRAY)
        previous_mm = position_mm
        tried, markers = (look, find_markers(grey, board, look)) if look else best_look(grey, board)
        most = max(most, len(markers))
        if len(markers) >= _needed(board):
            look = tried
            seen.append((frame, _sightings(markers, position_mm)))
    if look is None:
        raise _too_few(capture.name, "RGB", most, board)
    fullest = [frame for frame, sightings in seen if len(sightings.corners) == 4 * most]
    parts = zip(*((s.corners, s.pixels, s.positions_mm) for _, s in seen), strict=True)
    return look, Sightings(*map(np.concatenate, parts)), fullest[len(fullest) // 2]


def _overlay(
    image: np.ndarray,
    position_mm: float,
    scan: Strip,
    calibration: Calibration,
    pitch_mm: float,
    rgb: Sightings,
    opposite: bool,
) -> tuple[np.ndarray, float]:
    """The HSI in green over the RGB frame in magenta, grey where they agree, and their MSE over the board."""
    pixels = np.dstack(np.meshgrid(*map(np.arange, size_of(image))))
    u_mm, y_mm = transform(rgb_to_belt(calibration, position_mm), pixels).transpose(2, 0, 1)
    columns = calibration.columns_at(y_mm)
    rows = (calibration.scan_line(columns)[0] - u_mm) / pitch_mm - scan.first_row
    hsi = cv2.remap(scan.pixels, columns.astype(np.float32), rows.astype(np.float32), cv2.INTER_LINEAR)
    on_board = np.zeros(hsi.shape, np.uint8)
    cv2.fillConvexPoly(on_board, cv2.convexHull(rgb.pixels[rgb.positions_mm == position_mm].astype(np.int32)), 1)

    def normalised(grey: np.ndarray) -> np.ndarray:
        low, high = np.percentile(grey[on_board > 0], [1, 99])
        return ((grey - low) / max(high - low, 1)).clip(0, 1)

    seen = normalised(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
    scanned = normalised(255 - hsi if opposite else hsi)
    overlay = (np.dstack([seen, scanned, seen]) * 255).astype(np.uint8)
    return overlay, float(np.mean((seen - scanned)[on_board > 0] ** 2))
