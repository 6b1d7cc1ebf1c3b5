"""What lies on the simulated belt. The same seed gives the same belt in every process, however long it runs."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from hsirgb.registration.markers import grid_board
from hsirgb.rgb.compositor import Cutout, shift, stretch, turn
from hsirgb.site.plant import Board
from hsirgb.sources.simulator import drawing, spectra

SEGMENT_MM = 900.0
LEAD_IN_MM = 1100.0  # bare belt, so that the first object is still upstream of both cameras at the start
MOST_REACH_MM = 400.0  # from an item's centre to its furthest corner


@dataclass(frozen=True)
class Kind:
    material: str
    rgb_class: str  # what an annotator can tell by eye
    draw: drawing.Draw
    polymers: tuple[str, str, str]  # of its body, label and cap
    height_mm: tuple[float, float]
    odds: float


KINDS = [
    Kind("PET", "PET", drawing.drink_bottle, ("PET", "PP", "PE"), (30, 75), 5),
    Kind("PE", "PE", drawing.jug, ("PE", "PAPER", "PP"), (45, 90), 3),
    Kind("ALU", "ALU", drawing.can, ("ALU", "ALU", "ALU"), (20, 65), 3),
    Kind("PAPER", "PAPER", drawing.carton, ("PAPER", "PAPER", "PE"), (15, 70), 3),
    Kind("PP", "PP_PS", drawing.tray, ("PP", "PP", "PP"), (20, 50), 2),
    Kind("PP", "PP_PS", drawing.cup, ("PP", "PP", "PP"), (40, 75), 1),
    Kind("PS", "PP_PS", drawing.tray, ("PS", "PS", "PS"), (15, 35), 1),
    Kind("PS", "PP_PS", drawing.cup, ("PS", "PS", "PS"), (40, 75), 1.5),
    Kind("DARK_PP", "PP_PS", drawing.black_tray, ("PP", "PP", "PP"), (20, 50), 1.5),
    Kind("OTHER", "OTHER", drawing.offcut, ("PMMA", "PMMA", "PMMA"), (3, 20), 1.2),
]


@dataclass(frozen=True)
class Item:
    kind: Kind | None  # None for the calibration board
    picture: drawing.Drawing
    spectra: np.ndarray  # (parts, bands)
    to_belt: np.ndarray  # from the drawing's pixels to the belt frame
    z_mm: float


def _pose(cutout: Cutout, u_mm: float, y_mm: float, angle_deg: float, mm_per_px: float = 1.0) -> np.ndarray:
    # A drawing's rows run down the page, and y runs up it.
    return shift(u_mm, y_mm) @ turn(angle_deg) @ stretch(mm_per_px, -mm_per_px) @ shift(*-cutout.centre)


@dataclass(frozen=True)
class Waste:
    width_mm: float
    seed: int = 0
    per_metre: float = 7.0
    apart: bool = False  # known samples of the plain materials, none touching another
    length_mm: float = np.inf

    def items(self, from_u_mm: float, to_u_mm: float) -> list[Item]:
        """Those that may reach into this stretch, the lowest first. The belt frame's u falls as the belt runs."""
        first, last = (
            (-u_mm - LEAD_IN_MM) // SEGMENT_MM for u_mm in (to_u_mm + MOST_REACH_MM, from_u_mm - MOST_REACH_MM)
        )
        numbers = [n for n in range(max(int(first), 0), int(last) + 1) if (n + 1) * SEGMENT_MM <= self.length_mm]
        return sorted((item for number in numbers for item in _segment(self, number)), key=lambda item: item.z_mm)


@lru_cache(maxsize=8)
def _segment(waste: Waste, number: int) -> list[Item]:
    rng = np.random.default_rng([waste.seed, number])
    kinds = [kind for kind in KINDS if not waste.apart or kind.material in spectra.ABSORPTION]
    odds = np.array([kind.odds for kind in kinds])
    items: list[Item] = []
    taken: list[tuple[np.ndarray, float]] = []
    for _ in range(rng.poisson(waste.per_metre * SEGMENT_MM / 1000)):
        kind = kinds[rng.choice(len(kinds), p=odds / odds.sum())]
        picture = kind.draw(rng)
        radius_mm = np.hypot(*picture.look.cover.shape) / 2
        spacing = 1.0 if waste.apart else 0.68
        side_mm = max(waste.width_mm / 2 - 0.9 * radius_mm, 0)
        for _ in range(12):
            centre = np.array(
                [rng.uniform(spacing * radius_mm, SEGMENT_MM - spacing * radius_mm), rng.uniform(-side_mm, side_mm)]
            )
            if all(np.linalg.norm(centre - other) > spacing * (radius_mm + reach) for other, reach in taken):
                taken.append((centre, radius_mm))
                pose = _pose(
                    picture.look, -LEAD_IN_MM - number * SEGMENT_MM - centre[0], centre[1], rng.uniform(0, 360)
                )
                parts = np.array([spectra.reflectance(name, rng, kind.material == "DARK_PP") for name in kind.polymers])
                items.append(Item(kind, picture, parts, pose, rng.uniform(*kind.height_mm)))
                break
    return items


@dataclass(frozen=True)
class MarkerBoard:
    """The calibration board, alone on the belt."""

    board: Board
    foil: bool = True  # foil on black, as in the paper; otherwise black on white
    angle_deg: float = 93.0

    def items(self, from_u_mm: float, to_u_mm: float) -> list[Item]:
        return [_board_item(self)]


@lru_cache(maxsize=2)
def _board_item(scene: MarkerBoard) -> Item:
    board, px_per_mm, margin_mm = scene.board, 2, 30
    size = [
        round((n * (board.marker_mm + board.gap_mm) - board.gap_mm + 2 * margin_mm) * px_per_mm)
        for n in (board.columns, board.rows)
    ]
    printed = grid_board(board).generateImage(size, marginSize=margin_mm * px_per_mm)
    grey = cv2.GaussianBlur(
        cv2.convertScaleAbs(255 - printed if scene.foil else printed, alpha=0.8, beta=15), (0, 0), 1.2
    )
    cover, nothing = np.full_like(grey, 255), np.zeros_like(grey)
    look, parts = (Cutout(0, 0, 0, cover, np.dstack(layers)) for layers in ([grey] * 3, [grey, nothing, nothing]))
    flat = np.full((3, len(spectra.WAVELENGTHS_NM)), 0.5, np.float32)
    return Item(
        None, drawing.Drawing(look, parts), flat, _pose(look, -LEAD_IN_MM, 0, scene.angle_deg, 1 / px_per_mm), 0.0
    )
