"""Finding the board's ArUco markers in a picture that may be mirrored or inverted."""

from dataclasses import dataclass

import cv2
import numpy as np

from hsirgb.site.plant import Board

MIN_MARKERS = 4


@dataclass(frozen=True)
class Look:
    mirrored: bool
    inverted: bool


LOOKS = [Look(mirrored, inverted) for inverted in (True, False) for mirrored in (False, True)]


def grid_board(board: Board) -> cv2.aruco.GridBoard:
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, board.dictionary))
    return cv2.aruco.GridBoard((board.columns, board.rows), board.marker_mm, board.gap_mm, dictionary)


def corners_on_board(board: Board) -> np.ndarray:
    """(markers, 4, 2) in mm. OpenCV's y points down the page; turned over, the axes are right-handed from above."""
    return np.array(grid_board(board).getObjPoints())[..., :2] * (1, -1)


def find_markers(grey: np.ndarray, board: Board, look: Look) -> dict[int, np.ndarray]:
    """The four corners of each of the board's markers that is seen, by id, in the picture's own pixels."""
    upright = np.ascontiguousarray(grey[:, ::-1] if look.mirrored else grey)
    upright = 255 - upright if look.inverted else upright
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    found, ids, _ = cv2.aruco.ArucoDetector(grid_board(board).getDictionary(), parameters).detectMarkers(upright)
    markers = {}
    for number, corners in zip(np.ravel(ids).tolist() if found else [], found, strict=True):
        if number < board.columns * board.rows:
            corners = _from_edges(upright, corners.reshape(4, 2).astype(float))
            markers[number] = corners * (-1, 1) + (grey.shape[1] - 1, 0) if look.mirrored else corners
    return markers


def best_look(grey: np.ndarray, board: Board) -> tuple[Look, dict[int, np.ndarray]]:
    """A mirrored marker can pass for another one, but only the right look finds a whole board of them."""
    return max(((look, find_markers(grey, board, look)) for look in LOOKS), key=lambda tried: len(tried[1]))


def _from_edges(grey: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Corners as the crossings of lines fitted to the marker's four edges. Blur rounds a corner, but not an edge."""
    offsets = np.linspace(-3, 3, 25)
    lines = []
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        normal = np.array([end[1] - start[1], start[0] - end[0]]) / np.linalg.norm(end - start)
        along = np.linspace(start, end, 48)[4:-4]
        probes = (along[:, None] + offsets[:, None] * normal).astype(np.float32)
        slopes = np.diff(cv2.remap(grey, probes, None, cv2.INTER_LINEAR).astype(float), axis=1).clip(0) ** 2
        if not slopes.sum(axis=1).all():
            return corners
        edge = along + (slopes @ (offsets[1:] + offsets[:-1]) / 2 / slopes.sum(axis=1))[:, None] * normal
        dx, dy, x, y = cv2.fitLine(edge.astype(np.float32), cv2.DIST_HUBER, 0, 0.01, 0.01).ravel().astype(float)
        lines.append(np.cross([x, y, 1], [x + dx, y + dy, 1]))
    crossings = np.cross(np.roll(lines, 1, axis=0), lines)
    return crossings[:, :2] / crossings[:, 2:]
