"""`board`: the plant's marker board as a drawing to scale."""

from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline

from hsirgb.errors import InputError
from hsirgb.registration.markers import corners_on_board
from hsirgb.site.artefacts import replacing
from hsirgb.site.plant import Board

MM_PER_INCH, RULER_MM, FOOT_MM = 25.4, 100.0, 20.0
SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])


def draw_board(board: Board, out: Path, inverted: bool) -> tuple[float, float]:
    """Returns the sheet's size in mm."""
    if out.suffix.lower() not in (".pdf", ".svg"):
        raise InputError(f"{out}: the name must end in .pdf or .svg, which keep their scale")
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, board.dictionary))
    corners_mm = corners_on_board(board) * (1, -1)  # down the page
    if len(corners_mm) > len(dictionary.bytesList):
        raise InputError(
            f"the board has {len(corners_mm)} markers, but {board.dictionary} only {len(dictionary.bytesList)}"
        )
    cells = dictionary.markerSize + 2
    squares = [
        corner_mm + board.gap_mm + (cell + SQUARE) * board.marker_mm / cells
        for number, corner_mm in enumerate(corners_mm.min(axis=1))
        for cell in np.argwhere(dictionary.generateImageMarker(number, cells) == 0)[:, ::-1]
    ]
    width_mm, height_mm = corners_mm.max(axis=(0, 1)) + 2 * board.gap_mm + (0, FOOT_MM)
    ink, ground = ("white", "black") if inverted else ("black", "white")
    figure = Figure((width_mm / MM_PER_INCH, height_mm / MM_PER_INCH), facecolor=ground)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width_mm), ylim=(height_mm, 0))
    axes.set_axis_off()
    # One path, so that no hairline shows between neighbouring cells.
    outline = Outline.make_compound_path(*(Outline(square, closed=True) for square in squares))
    axes.add_patch(PathPatch(outline, facecolor=ink, linewidth=0))
    y_mm = height_mm - FOOT_MM / 2
    axes.plot([board.gap_mm, board.gap_mm + RULER_MM], [y_mm, y_mm], "|-", color=ink, linewidth=0.6)
    note = f"{RULER_MM:g} mm. Print at 100%. {board.dictionary}, {board.marker_mm:g} mm markers."
    axes.text(board.gap_mm + RULER_MM + 4, y_mm, note, color=ink, va="center", fontsize=9)
    with replacing(out) as draft:
        figure.savefig(draft)
    return float(width_mm), float(height_mm)
