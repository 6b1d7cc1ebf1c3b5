"""Where the belt was at each HSI line, from two encoders of different rate, range and zero."""

from dataclasses import dataclass

import numpy as np

from hsirgb.belt.encoders import Odometer, count_difference
from hsirgb.site.plant import Encoder

TOLERANCE_MM, TOLERANCE_SHARE = 3.0, 0.05
RATE_MEMORY_MM = 5000.0


@dataclass(frozen=True)
class BatchStamps:
    """A batch of lines, stamped at its first and last by the clock and by the HSI camera's own encoder."""

    first_line: int
    lines: int
    first_time_s: float
    last_time_s: float
    first_count: int
    last_count: int

    @property
    def times_s(self) -> np.ndarray:
        return np.linspace(self.first_time_s, self.last_time_s, self.lines)


class LinePositions:
    """Lines are placed by the belt encoder at their times, which stays right while the belt brakes.

    The HSI's slower encoder is predicted from it. A prediction that misses is counted as a disagreement,
    and where the belt encoder has no samples the HSI's counts stand in for it.
    """

    def __init__(self, odometer: Odometer, hsi_encoder: Encoder) -> None:
        self.odometer, self.modulus = odometer, hsi_encoder.modulus
        self.counts_per_mm = hsi_encoder.counts_per_mm  # nominal at first, then as measured
        self.disagreements = 0
        self._anchor: tuple[float, int] | None = None  # a belt position, and the HSI's count there

    def predicted_count(self, position_mm: float) -> float:
        assert self._anchor is not None
        return (self._anchor[1] + (position_mm - self._anchor[0]) * self.counts_per_mm) % self.modulus

    def place(self, stamps: BatchStamps) -> np.ndarray:
        if self._anchor is None or self.odometer.covers(stamps.times_s):
            positions_mm = self.odometer.position_at(stamps.times_s)
            self._cross_check(positions_mm[-1], stamps.last_count)
        else:
            counts = np.array([self._anchor[1], stamps.first_count, stamps.last_count])
            travel = np.cumsum(count_difference(counts[1:], counts[:-1], self.modulus)) / self.counts_per_mm
            positions_mm = self._anchor[0] + np.linspace(travel[0], travel[1], stamps.lines)
        self._anchor = (positions_mm[-1], stamps.last_count)
        return positions_mm

    def _cross_check(self, position_mm: float, count: int) -> None:
        if self._anchor is None:
            return
        travel_mm = position_mm - self._anchor[0]
        miss = float(count_difference(count, self.predicted_count(position_mm), self.modulus))
        if abs(miss) / self.counts_per_mm > TOLERANCE_MM + TOLERANCE_SHARE * abs(travel_mm):
            self.disagreements += 1
        else:
            self.counts_per_mm += miss * np.sign(travel_mm) / max(RATE_MEMORY_MM, abs(travel_mm))
