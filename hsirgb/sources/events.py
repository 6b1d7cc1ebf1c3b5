"""What any source gives the pipeline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hsirgb.belt.lines import BatchStamps
from hsirgb.hsi.references import References


@dataclass(frozen=True)
class EncoderSamples:
    times_s: np.ndarray
    counts: np.ndarray

    @property
    def time_s(self) -> float:
        return float(self.times_s[-1])


@dataclass(frozen=True)
class LinesReady:
    """A batch has been scanned. Its lines are too heavy to pass around: the scorer fetches them itself."""

    stamps: BatchStamps

    @property
    def time_s(self) -> float:
        return self.stamps.last_time_s


@dataclass(frozen=True)
class Frame:
    name: str
    time_s: float
    count: int
    read: Callable[[], np.ndarray]  # so that a frame that is skipped is never decoded


Event = EncoderSamples | LinesReady | Frame


class Source(Protocol):
    """One belt's sensors. A source is sent to the actors that read it, so it must be light and picklable."""

    @property
    def name(self) -> str: ...

    @property
    def duration_s(self) -> float | None:
        """None if it has no end."""

    def events(self, batch_lines: int) -> Iterator[Event]:
        """In order of time."""

    def references(self, saturation: float) -> References: ...

    def lines(self, stamps: BatchStamps) -> np.ndarray:
        """Raw counts, (lines, bands, columns)."""
