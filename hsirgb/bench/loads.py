"""A capture as a load: its first stretch, played faster than it was recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import merge
from itertools import takewhile

import numpy as np

from hsirgb.belt.encoders import count_difference
from hsirgb.belt.lines import BatchStamps
from hsirgb.hsi.references import References
from hsirgb.sources.capture import Capture
from hsirgb.sources.events import EncoderSamples, Event, Frame, LinesReady


@dataclass(frozen=True)
class Load:
    capture: Capture
    seconds: float  # of the capture
    hsi_modulus: int
    factor: float = 1.0  # on its rate of lines, its rate of frames and the belt's speed
    live = False

    @property
    def name(self) -> str:
        return self.capture.name

    @property
    def class_names(self) -> list[str]:
        return self.capture.class_names

    @property
    def duration_s(self) -> float:
        return min(self.seconds, self.capture.duration_s) / self.factor

    def references(self, saturation: float) -> References:
        return self.capture.references(saturation)

    def lines(self, stamps: BatchStamps) -> np.ndarray:
        return self.capture.lines(stamps)

    def events(self, batch_lines: int) -> Iterator[Event]:
        """Batches longer than `batch_lines` are cut up."""
        others = (event for event in self.capture.events(0) if not isinstance(event, LinesReady))
        batches = (LinesReady(part) for whole in self.capture.batches for part in self._cut(whole, batch_lines))
        events: Iterator[Event] = merge(others, batches, key=lambda event: event.time_s)
        end_s = self.capture.encoder.times_s[0] + self.seconds
        return map(self._hurried, takewhile(lambda event: event.time_s <= end_s, events))

    def _cut(self, whole: BatchStamps, batch_lines: int) -> Iterator[BatchStamps]:
        travel = count_difference(whole.last_count, whole.first_count, self.hsi_modulus)
        counts = np.linspace(whole.first_count, whole.first_count + travel, whole.lines).astype(int) % self.hsi_modulus
        for first in range(0, whole.lines, batch_lines):
            ends = [first, min(first + batch_lines, whole.lines) - 1]
            yield BatchStamps(whole.first_line + first, ends[1] + 1 - first, *whole.times_s[ends], *counts[ends])

    def _hurried(self, event: Event) -> Event:
        match event:
            case EncoderSamples():
                return replace(event, times_s=event.times_s / self.factor)
            case LinesReady(stamps):
                first_s, last_s = stamps.first_time_s / self.factor, stamps.last_time_s / self.factor
                return LinesReady(replace(stamps, first_time_s=first_s, last_time_s=last_s))
            case Frame():
                return replace(event, time_s=event.time_s / self.factor)
        return event
