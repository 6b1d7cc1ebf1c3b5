"""What is known of each robot, and the line as the scheduler sees it."""

from dataclasses import dataclass, field

import numpy as np

from hsirgb.picking.entries import Entry
from hsirgb.picking.frames import RobotFrame
from hsirgb.picking.scheduler import Line, arm_row
from hsirgb.site.plant import Robot

NOWHERE = (np.nan, np.nan)


@dataclass
class Arm:
    robot: Robot
    frame: RobotFrame
    at_mm: tuple[float, float]  # where it is, or will be when it is done
    full_bins: set[str] = field(default_factory=set)
    holds: Entry | None = None
    heard_s: float = -np.inf
    free_s: float = -np.inf  # when it should be done with what it holds

    def drop_mm(self, entry: Entry) -> tuple[float, float] | None:
        """Where it would drop this object, or None if it cannot take it."""
        target, robot = entry.target, self.robot
        if target.bin is None or target.bin in self.full_bins or not robot.from_y_mm <= target.y_mm <= robot.to_y_mm:
            return None
        return robot.drop_mm(target.bin)

    def row(self, now_s: float) -> list[float]:
        return arm_row(self.robot, self.at_mm, max(self.free_s - now_s, 0.0) if self.holds else 0.0)


def line_of(
    arms: list[Arm], entries: list[Entry], values: list[float], now_s: float, position_mm: float, speed_mm_s: float
) -> Line:
    objects = [
        (entry.u_mm + position_mm, entry.target.y_mm, value) for entry, value in zip(entries, values, strict=True)
    ]
    # A robot gets one try at an object: what it could not lift once, it is unlikely to lift again.
    drops = [
        [(arm.robot.name not in entry.outcomes and arm.drop_mm(entry)) or NOWHERE for entry in entries] for arm in arms
    ]
    return Line(
        float(speed_mm_s),
        np.array([arm.row(now_s) for arm in arms], float),
        np.array(objects, float).reshape(-1, 3),
        np.array(drops, float).reshape(len(arms), len(entries), 2),
    )
