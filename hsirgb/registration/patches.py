"""Pictures laid flat on the belt, where the two cameras' pixels meet."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from hsirgb.hsi.queue import Strip
from hsirgb.registration.calibration import Calibration
from hsirgb.rgb.compositor import corners_of, shift, stretch, transform
from hsirgb.rgb.images import size_of

CELL_MM = 2.0


@dataclass(frozen=True)
class Window:
    """A rectangle of the belt frame's grid. Cell (i, j) is centred on u = i * CELL_MM, y = j * CELL_MM.

    An array over a window has a row for each j and a column for each i.
    """

    i: int
    j: int
    width: int
    height: int

    @classmethod
    def around(cls, points_mm: np.ndarray, margin_mm: float = 0.0) -> Self:
        i, j = np.floor((points_mm.min(axis=0) - margin_mm) / CELL_MM).astype(int).tolist()
        last_i, last_j = np.ceil((points_mm.max(axis=0) + margin_mm) / CELL_MM).astype(int).tolist()
        return cls(i, j, last_i - i + 1, last_j - j + 1)

    def grown(self, by_mm: float) -> Window:
        cells = round(by_mm / CELL_MM)
        return Window(self.i - cells, self.j - cells, self.width + 2 * cells, self.height + 2 * cells)

    def with_room_for(self, other: Window) -> Window:
        i, j = min(self.i, other.i), min(self.j, other.j)
        right, bottom = (
            max(self.i + self.width, other.i + other.width),
            max(self.j + self.height, other.j + other.height),
        )
        return Window(i, j, right - i, bottom - j)

    @property
    def from_belt(self) -> np.ndarray:
        """The matrix from the belt frame to this window's array."""
        return shift(-self.i, -self.j) @ stretch(1 / CELL_MM, 1 / CELL_MM)

    @property
    def u_mm(self) -> np.ndarray:
        return (self.i + np.arange(self.width)) * CELL_MM

    @property
    def y_mm(self) -> np.ndarray:
        return (self.j + np.arange(self.height)) * CELL_MM

    def project(self, image: np.ndarray, to_belt: np.ndarray) -> np.ndarray:
        return cv2.warpPerspective(image, self.from_belt @ to_belt, (self.width, self.height))

    def shared_with(self, other: Window) -> tuple[tuple[slice, slice], tuple[slice, slice]] | None:
        """The cells that both hold, as an index into each one's array."""
        if self.i >= other.i + other.width or other.i >= self.i + self.width:  # as most are, and quick to tell
            return None
        left = max(self.i, other.i)
        right = min(self.i + self.width, other.i + other.width)
        top = max(self.j, other.j)
        bottom = min(self.j + self.height, other.j + other.height)
        if top >= bottom:
            return None
        mine = slice(top - self.j, bottom - self.j), slice(left - self.i, right - self.i)
        return mine, (slice(top - other.j, bottom - other.j), slice(left - other.i, right - other.i))


@dataclass(frozen=True)
class Patch:
    """An outline on the belt."""

    window: Window
    mask: np.ndarray  # bool

    @classmethod
    def projected(cls, cover: np.ndarray, to_belt: np.ndarray) -> Self:
        window = Window.around(transform(to_belt, corners_of(size_of(cover))))
        return cls(window, window.project(cover, to_belt) > 127)

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def centre_mm(self) -> np.ndarray:
        moments = cv2.moments(self.mask.view(np.uint8))
        centre = np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1)
        return (centre + (self.window.i, self.window.j)) * CELL_MM

    def overlap(self, other: Patch) -> int:
        shared = self.window.shared_with(other.window)
        return int(np.count_nonzero(self.mask[shared[0]] & other.mask[shared[1]])) if shared else 0

    def iou(self, other: Patch) -> float:
        """Intersection over union."""
        shared = self.overlap(other)
        return shared / (self.area + other.area - shared) if shared else 0.0

    def mask_in(self, window: Window) -> np.ndarray:
        mask = np.zeros((window.height, window.width), bool)
        if shared := window.shared_with(self.window):
            mask[shared[0]] = self.mask[shared[1]]
        return mask

    def distances_mm(self, window: Window) -> np.ndarray:
        """From each cell of a window to the nearest one of the outline within it."""
        return CELL_MM * cv2.distanceTransform((~self.mask_in(window)).view(np.uint8), cv2.DIST_L2, 3)

    def gap_mm(self, other: Patch) -> float:
        window = self.window.with_room_for(other.window)
        return float(other.distances_mm(window)[self.mask_in(window)].min(initial=np.inf))

    def trimmed(self) -> Patch:
        """The same outline in the smallest window."""
        left, top, width, height = cv2.boundingRect(self.mask.view(np.uint8))
        window = Window(self.window.i + left, self.window.j + top, width, height)
        return Patch(window, self.mask_in(window))

    def without(self, others: list[Patch]) -> Patch:
        mask = self.mask.copy()
        for other in others:
            if shared := self.window.shared_with(other.window):
                mask[shared[0]] &= ~other.mask[shared[1]]
        return Patch(self.window, mask)


def rgb_to_belt(calibration: Calibration, position_mm: float, z_mm: float = 0.0) -> np.ndarray:
    """The homography from a frame taken at that belt position to the belt frame, for things at that height."""
    return shift(-position_mm, 0) @ calibration.rgb_to_cell_at(z_mm)


def hsi_under(window: Window, strip: Strip, calibration: Calibration, pitch_mm: float, z_mm: float = 0.0) -> np.ndarray:
    """The strip's pixels at each cell of the window, for things at that height. Beyond the strip they are 0."""
    columns = calibration.columns_at(window.y_mm, z_mm)
    # Positions outgrow float32, so the large parts cancel first.
    first_rows = (calibration.scan_line(columns)[0] - window.i * CELL_MM) / pitch_mm - strip.first_row
    rows = first_rows.astype(np.float32)[:, None] - np.arange(window.width, dtype=np.float32) * (CELL_MM / pitch_mm)
    columns = np.repeat(columns.astype(np.float32)[:, None], window.width, axis=1)
    return cv2.remap(strip.pixels, columns, rows, cv2.INTER_NEAREST)
