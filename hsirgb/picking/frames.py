"""A robot's own frame, fitted to points that it has touched."""

from pathlib import Path
from typing import Self

import numpy as np

from hsirgb.belt.encoders import count_difference
from hsirgb.errors import InputError
from hsirgb.picking.targets import Pose, Target
from hsirgb.site.artefacts import Card, validating, write_file
from hsirgb.site.plant import Encoder
from hsirgb.site.tables import read_table

MIN_SPREAD_MM = 20.0
MOST_RESIDUAL_MM = 5.0
Vector = tuple[float, float, float]


class RobotFrame(Card):
    """robot = rotation @ cell + origin_mm"""

    rotation: tuple[Vector, Vector, Vector] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    origin_mm: Vector = (0, 0, 0)

    @classmethod
    def load(cls, path: Path) -> Self:
        """The cell frame, if none has been fitted."""
        with validating(path):
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls(made_from="the cell frame")

    def save(self, path: Path) -> None:
        write_file(path, self.model_dump_json(indent=1))

    @property
    def belt_direction(self) -> Vector:
        return self.rotation[0][0], self.rotation[1][0], self.rotation[2][0]

    def pose(self, target: Target, last_x_mm: float) -> Pose:
        rotation, angle = np.array(self.rotation), np.radians(target.angle_deg)
        places = np.array([[x_mm, target.y_mm, target.z_mm or 0.0] for x_mm in (target.x_mm, last_x_mm)])
        heading = rotation @ (np.cos(angle), np.sin(angle), 0)
        here, last = (places @ rotation.T + self.origin_mm).round(1).tolist()
        angle_deg = round((np.degrees(np.arctan2(heading[1], heading[0])) + 90) % 180 - 90, 1)
        return Pose(**dict(zip(Pose.model_fields, [*here, angle_deg, *last], strict=True)))


def fit_frame(path: Path, encoder: Encoder) -> RobotFrame:
    table = read_table(path, ["x_mm", "y_mm", "robot_x_mm", "robot_y_mm", "robot_z_mm"])
    heights = table.numbers("z_mm") if "z_mm" in table else np.zeros(len(table.rows))
    cell = np.column_stack([table.numbers("x_mm"), table.numbers("y_mm"), heights])
    robot = np.column_stack([table.numbers(f"robot_{axis}_mm") for axis in "xyz"])
    if "count" in table or "touch_count" in table:  # the belt carried each point from the camera to the robot
        moved = count_difference(table.integers("touch_count"), table.integers("count"), encoder.modulus)
        cell[:, 0] += moved / encoder.counts_per_mm
    if len(cell) < 3 or np.linalg.svd(cell - cell.mean(axis=0))[1][1] < MIN_SPREAD_MM:
        raise InputError(f"{path}: needs three or more points that do not lie in a line; found {len(cell)} points")

    # Kabsch's method: the rotation that best lines up the two sets of points about their centres.
    left, _, right = np.linalg.svd((robot - robot.mean(axis=0)).T @ (cell - cell.mean(axis=0)))
    rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    origin_mm = robot.mean(axis=0) - rotation @ cell.mean(axis=0)
    misses_mm = np.linalg.norm(cell @ rotation.T + origin_mm - robot, axis=1)
    if misses_mm.max() > MOST_RESIDUAL_MM:
        raise InputError(
            f"{path}, line {table.line_numbers[misses_mm.argmax()]}: the best fit misses this point by "
            f"{misses_mm.max():.1f} mm, and {MOST_RESIDUAL_MM:g} mm is the limit. Check the units, and touch it again."
        )
    scores = {
        "points": len(cell),
        "residual_mm": round(float(np.sqrt(np.mean(misses_mm**2))), 2),
        "worst_mm": round(float(misses_mm.max()), 2),
    }
    return RobotFrame(made_from=str(path), rotation=rotation.tolist(), origin_mm=origin_mm.tolist(), scores=scores)
