"""Where each camera's pixels lie in the cell frame.

The cell frame is in mm: its origin is on the belt under the RGB frame's centre, x runs downstream, y to the left
and z up. The belt frame moves with the belt: a point's `u` is its x less the belt's position.
"""

from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from hsirgb.errors import InputError
from hsirgb.rgb.compositor import corners_of, transform
from hsirgb.site.artefacts import Card, validating, write_file
from hsirgb.site.settings import Settings

Row = tuple[float, float, float]


class Calibration(Card):
    sensors: Literal["both", "rgb", "hsi"] = "both"  # those that were measured
    rgb_size: tuple[PositiveInt, PositiveInt]
    rgb_to_cell: tuple[Row, Row, Row]  # the homography from pixel centres to the belt's surface
    rgb_foot_mm: tuple[float, float]  # the point straight under the camera
    rgb_height_mm: PositiveFloat
    hsi_columns: PositiveInt
    # The scan line on the belt's surface, as polynomials (highest power first) of the column scaled to -1..1.
    hsi_x_mm: list[float]
    hsi_y_mm: list[float]
    hsi_height_mm: PositiveFloat

    @classmethod
    def load(cls, path: Path) -> Self:
        with validating(path):
            return cls.model_validate_json(path.read_bytes())

    def save(self, path: Path) -> None:
        write_file(path, self.model_dump_json(indent=1))

    @cached_property
    def view_mm(self) -> tuple[float, float]:
        """From where to where along x the RGB camera sees the belt's whole width."""
        x_mm = np.sort(transform(self.rgb_to_cell_at(0.0), corners_of(self.rgb_size))[:, 0])
        return float(x_mm[1]), float(x_mm[2])

    def rgb_to_cell_at(self, z_mm: float) -> np.ndarray:
        """The homography to a level plane at that height. Something high looks further from the camera's foot."""
        shrink, (foot_x, foot_y) = 1 - z_mm / self.rgb_height_mm, self.rgb_foot_mm
        parallax = np.array([[shrink, 0, foot_x * (1 - shrink)], [0, shrink, foot_y * (1 - shrink)], [0, 0, 1]])
        return parallax @ np.array(self.rgb_to_cell)

    def scan_line(self, columns: np.ndarray, z_mm: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The x and y that HSI columns see at a height. A line scan has parallax only across the belt."""
        across = scaled_columns(columns, self.hsi_columns)
        foot_y = self.hsi_y_mm[-1]
        y_mm = foot_y + (np.polyval(self.hsi_y_mm, across) - foot_y) * (1 - z_mm / self.hsi_height_mm)
        return np.polyval(self.hsi_x_mm, across), y_mm

    def columns_at(self, y_mm: np.ndarray, z_mm: float = 0.0) -> np.ndarray:
        """The inverse of `scan_line`. What the camera does not see gets a column just outside its range."""
        columns = np.arange(-1.0, self.hsi_columns + 1)
        seen_mm = self.scan_line(columns, z_mm)[1]
        order = np.argsort(seen_mm)
        return np.interp(y_mm, seen_mm[order], columns[order])


def require_measured_layout(settings: Settings, calibration: Calibration, origin: object) -> None:
    """The plant file's distances are rough; the layout must also work with those that were measured."""
    if calibration.hsi_x_mm[-1] >= 0:
        raise InputError(
            f"{origin}: the HSI camera lies {calibration.hsi_x_mm[-1]:.0f} mm downstream of the RGB camera"
        )
    measured = settings.model_dump()
    measured["plant"]["belt"]["hsi_camera"]["upstream_mm"] = -calibration.hsi_x_mm[-1]
    measured["plant"]["belt"]["rgb_camera"]["view_length_mm"] = float(np.ptp(calibration.view_mm))
    with validating(f"{origin}, as measured"):
        Settings.model_validate(measured)


def scaled_columns(columns: np.ndarray, count: int) -> np.ndarray:
    return (2 * columns + 1) / count - 1
