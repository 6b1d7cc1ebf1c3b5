"""From the board's corners, as each camera saw them, to a calibration."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from hsirgb.errors import InputError
from hsirgb.registration.calibration import Calibration, scaled_columns
from hsirgb.rgb.compositor import shift, stretch, transform, turn
from hsirgb.rgb.images import Size
from hsirgb.site.plant import Belt

MIN_TRAVEL_MM = 30.0
MOST_SCALE_ERROR = 0.02
MOST_ERROR_MM = 1.5
STRAY_MM = 10.0


@dataclass(frozen=True)
class Sightings:
    """Corners of the board, one row each time that one was seen."""

    corners: np.ndarray  # (n,) which corner: marker * 4 + corner
    pixels: np.ndarray  # (n, 2) RGB: x and y. HSI: the column, and nothing of use
    positions_mm: np.ndarray  # (n,) the belt's position at that moment

    def where(self, kept: np.ndarray) -> Sightings:
        return Sightings(self.corners[kept], self.pixels[kept], self.positions_mm[kept])


def fit_calibration(
    board_mm: np.ndarray, rgb: Sightings | None, hsi: Sightings | None, size: Size | None, belt: Belt, origin: str
) -> Calibration:
    """`board_mm` is (corners, 2) on the board. A fit that cannot be trusted is refused."""
    if rgb and size:
        rgb_to_cell, on_belt = _fit_rgb(board_mm, rgb, size, origin)
    else:  # one nominal pixel, as long as the view
        assert hsi is not None
        size = (1, 1)
        rgb_to_cell = stretch(belt.rgb_camera.view_length_mm, belt.width_mm)
        on_belt = _placed_by_hsi(board_mm, hsi, belt)
    line_x_mm = [-belt.hsi_camera.upstream_mm]
    line_y_mm = [belt.width_mm / 2, 0.0]
    if hsi:
        # A corner's x when a line crossed it is where it lies on the belt, plus how far the belt had come.
        across = scaled_columns(hsi.pixels[:, 0], belt.hsi_camera.columns)
        crossed = _in_cell(on_belt, hsi)
        line_x_mm = np.polyfit(across, crossed[:, 0], 1).tolist()
        # Curvature is fitted only where the board spans enough of the line to show it.
        line_y_mm = np.polyfit(across, crossed[:, 1], 2 if np.ptp(across) > 1 else 1).tolist()
    calibration = Calibration(
        made_from=origin,
        sensors="both" if rgb and hsi else "rgb" if rgb else "hsi",
        rgb_size=size,
        rgb_to_cell=rgb_to_cell.tolist(),
        rgb_foot_mm=_camera_foot(rgb_to_cell, belt.rgb_camera.height_mm),
        rgb_height_mm=belt.rgb_camera.height_mm,
        hsi_columns=belt.hsi_camera.columns,
        hsi_x_mm=line_x_mm,
        hsi_y_mm=line_y_mm,
        hsi_height_mm=belt.hsi_camera.height_mm,
    )
    if rgb and hsi:
        scores = _reprojection(calibration, rgb, hsi)
    else:
        seen = rgb or hsi
        assert seen is not None
        fitted = (
            transform(rgb_to_cell, seen.pixels) if rgb else np.column_stack(calibration.scan_line(seen.pixels[:, 0]))
        )
        scores = {
            "reprojection_error_mm": round(float(np.linalg.norm(fitted - _in_cell(on_belt, seen), axis=1).mean()), 3)
        }
    if not scores["reprojection_error_mm"] <= MOST_ERROR_MM:
        raise InputError(
            f"{origin}: the fit misses the board's corners by {scores['reprojection_error_mm']:.1f} mm "
            f"on average, and {MOST_ERROR_MM} mm is the limit. "
            "Lay the board flat, keep it from slipping, and record it again."
        )
    return calibration.model_copy(update={"scores": scores})


def _in_cell(on_belt: np.ndarray, seen: Sightings) -> np.ndarray:
    return on_belt[seen.corners] + np.outer(seen.positions_mm, (1, 0))


def _placed_by_hsi(board_mm: np.ndarray, hsi: Sightings, belt: Belt) -> np.ndarray:
    """With no RGB camera, the origin lies `upstream_mm` downstream of the scan line's middle."""
    corners = np.column_stack([board_mm[hsi.corners], np.ones(len(hsi.corners))])
    heading = np.linalg.lstsq(corners, -hsi.positions_mm)[0]
    on_belt = transform(turn(-np.degrees(np.arctan2(heading[1], heading[0]))), board_mm)
    middle_mm = np.polyfit(scaled_columns(hsi.pixels[:, 0], belt.hsi_camera.columns), _in_cell(on_belt, hsi), 1)[-1]
    return on_belt - middle_mm - (belt.hsi_camera.upstream_mm, 0)


def _fit_rgb(board_mm: np.ndarray, rgb: Sightings, size: Size, origin: str) -> tuple[np.ndarray, np.ndarray]:
    """The homography to the cell frame, and where each corner lies in the belt frame."""
    positions, counts = np.unique(rgb.positions_mm, return_counts=True)
    if np.ptp(positions) < MIN_TRAVEL_MM:
        raise InputError(f"{origin}: the board moved {np.ptp(positions):.0f} mm in the RGB view; let it ride past")
    fullest = positions[counts == counts.max()]
    reference_mm = fullest[len(fullest) // 2]
    still = rgb.where(rgb.positions_mm == reference_mm)
    to_board = cv2.findHomography(still.pixels, board_mm[still.corners], cv2.RANSAC, STRAY_MM)[0]
    if to_board is None:
        raise InputError(f"{origin}: the markers in the RGB frames do not form the plant's board")

    # In the other frames the corners have moved, which shows the direction of travel and checks the encoder.
    moved = transform(to_board, rgb.pixels) - board_mm[rgb.corners]
    travel_mm = rgb.positions_mm - reference_mm
    heading = np.median(moved[travel_mm != 0] / travel_mm[travel_mm != 0, None], axis=0)
    if abs(np.linalg.norm(heading) - 1) > MOST_SCALE_ERROR:
        raise InputError(
            f"{origin}: the board moved {np.linalg.norm(heading):.3f} mm for each mm that the encoder counted. "
            "Check the plant's counts_per_mm, and the board's marker_mm and gap_mm."
        )
    on_belt = transform(turn(-np.degrees(np.arctan2(heading[1], heading[0]))), board_mm) - (reference_mm, 0)
    to_plane = cv2.findHomography(rgb.pixels, _in_cell(on_belt, rgb), cv2.RANSAC, STRAY_MM)[0]
    centre_mm = transform(to_plane, (np.array(size) - 1) / 2)
    return shift(*-centre_mm) @ to_plane, on_belt - centre_mm


def _camera_foot(rgb_to_cell: np.ndarray, height_mm: float) -> tuple[float, float]:
    """A tilted camera stands to one side of what it looks at, and the homography's perspective shows how far."""
    depth = np.linalg.inv(rgb_to_cell)[2]
    # Depth along the optical axis grows by sin(tilt) for each mm, and is height / cos(tilt) at the origin.
    foot_x, foot_y = -depth[:2] / depth[2] * height_mm**2
    return float(foot_x), float(foot_y)


def _reprojection(calibration: Calibration, rgb: Sightings, hsi: Sightings) -> dict[str, Any]:
    """Carry each HSI corner into every RGB frame that shows the same corner, and measure the miss."""
    in_rgb, in_hsi = np.nonzero(rgb.corners[:, None] == hsi.corners)
    x_mm, y_mm = calibration.scan_line(hsi.pixels[in_hsi, 0])
    carried = np.column_stack([x_mm + rgb.positions_mm[in_rgb] - hsi.positions_mm[in_hsi], y_mm])
    to_cell = calibration.rgb_to_cell_at(0.0)
    miss_px = np.linalg.norm(transform(np.linalg.inv(to_cell), carried) - rgb.pixels[in_rgb], axis=1)
    miss_mm = np.linalg.norm(carried - transform(to_cell, rgb.pixels[in_rgb]), axis=1)
    return {
        "corners": len(np.unique(in_hsi)),
        "frames": len(np.unique(rgb.positions_mm)),
        "reprojection_error_px": round(float(miss_px.mean()), 3),
        "worst_error_px": round(float(miss_px.max()), 3),
        "reprojection_error_mm": round(float(miss_mm.mean()), 3),
    }
