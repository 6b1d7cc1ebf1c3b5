"""Belt position: how far the belt has travelled, in mm, from encoder counts that wrap."""

from dataclasses import dataclass

import numpy as np

from hsirgb.site.plant import Encoder

HISTORY = 8192  # samples: over a minute at 100 Hz
SPEED_WINDOW_S = 0.1
COAST_S = 0.25  # beyond its samples, the belt is taken to keep its speed for this long and no longer
BLIND_S = 1.0  # after this long with no sample, nothing tells a reset from travel
JUMP_MM, JITTER_S = 10.0, 0.02


def count_difference(later: np.ndarray | float, earlier: np.ndarray | float, modulus: int) -> np.ndarray:
    """The signed difference, within half the encoder's range either way."""
    return (np.subtract(later, earlier) + modulus / 2) % modulus - modulus / 2


def count_at(position_mm: float, encoder: Encoder) -> int:
    return round(position_mm * encoder.counts_per_mm) % encoder.modulus


@dataclass(frozen=True)
class BeltState:
    time_s: float
    position_mm: float
    speed_mm_s: float

    def position_at(self, time_s: float) -> float:
        return self.position_mm + self.speed_mm_s * min(max(time_s - self.time_s, -COAST_S), COAST_S)


class Odometer:
    """The belt encoder's recent past. Position 0 is its count 0 on the turn where it was first read."""

    def __init__(self, encoder: Encoder, history: int = HISTORY) -> None:
        self.encoder, self.history = encoder, history
        self._times_s, self._counts = np.empty(0), np.empty(0)  # counts are unwrapped

    def __bool__(self) -> bool:
        return bool(len(self._times_s))

    def add(self, times_s: np.ndarray, counts: np.ndarray) -> None:
        previous = self._counts[-1] if self else float(counts[0])
        steps = count_difference(counts, np.r_[previous, counts[:-1]], self.encoder.modulus)
        self._times_s = np.r_[self._times_s, times_s][-self.history :]
        self._counts = np.r_[self._counts, previous + np.cumsum(steps)][-self.history :]

    @property
    def time_s(self) -> float:
        """Of the last sample."""
        return float(self._times_s[-1]) if self else -np.inf

    def follows(self, times_s: np.ndarray, counts: np.ndarray, max_speed_mm_s: float) -> int:
        """How many of these samples come before the first that the belt cannot have reached from the one before."""
        recent = np.searchsorted(self._times_s, self.time_s - SPEED_WINDOW_S) - 1
        steps = count_difference(counts, np.r_[self._counts[-1], counts[:-1]], self.encoder.modulus)
        known_s = np.r_[self._times_s[max(recent, 0) :], times_s]
        known_mm = np.r_[self._counts[max(recent, 0) :], self._counts[-1] + steps.cumsum()] / self.encoder.counts_per_mm
        before_s, before_mm = known_s[-len(steps) - 1 : -1], known_mm[-len(steps) - 1 : -1]
        speeds = (before_mm - np.interp(before_s - SPEED_WINDOW_S, known_s, known_mm)) / SPEED_WINDOW_S
        gaps_s = times_s - before_s
        misses_mm = np.abs(steps / self.encoder.counts_per_mm - speeds * gaps_s)
        allowed_mm = JUMP_MM + np.abs(speeds) * JITTER_S + 1.5 * max_speed_mm_s * gaps_s
        return int(np.argmax(np.r_[(misses_mm > allowed_mm) | (gaps_s > BLIND_S), True]))

    def restart(self, time_s: float, count: int) -> None:
        """Go on from a sample that the past does not lead to."""
        self.add(np.array([time_s]), np.array([count]))
        self._times_s, self._counts = self._times_s[-1:], self._counts[-1:]

    def state(self) -> BeltState:
        return self._state_at(self._times_s[-1], self._times_s[-1] - SPEED_WINDOW_S)

    def position_at(self, times_s: np.ndarray) -> np.ndarray:
        """Interpolated between samples, and coasting before the first and after the last."""
        first = self._state_at(self._times_s[0], self._times_s[0] + SPEED_WINDOW_S)
        last = self.state()
        before = np.clip(times_s - first.time_s, -COAST_S, 0)
        after = np.clip(times_s - last.time_s, 0, COAST_S)
        return self._between(times_s) + first.speed_mm_s * before + last.speed_mm_s * after

    def position_of(self, count: int, time_s: float) -> float:
        """Where a count that was latched near `time_s` lies. The count is exact; the time only picks the turn."""
        near = float(np.interp(time_s, self._times_s, self._counts))
        return round(near + float(count_difference(count, near, self.encoder.modulus))) / self.encoder.counts_per_mm

    def covers(self, times_s: np.ndarray) -> bool:
        """Whether there is a sample near each of these times."""
        nearest = np.interp(times_s, self._times_s, np.arange(len(self._times_s))).round().astype(int)
        return bool(np.all(np.abs(self._times_s[nearest] - times_s) <= SPEED_WINDOW_S))

    def _between(self, times_s: np.ndarray) -> np.ndarray:
        return np.interp(times_s, self._times_s, self._counts) / self.encoder.counts_per_mm

    def _state_at(self, time_s: float, other_s: float) -> BeltState:
        times_s = np.clip([time_s, other_s], self._times_s[0], self._times_s[-1])
        here, there = self._between(times_s)
        span_s = times_s[0] - times_s[1]
        return BeltState(float(time_s), float(here), float((here - there) / span_s) if span_s else 0.0)
