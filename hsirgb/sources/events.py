"""What any source gives the pipeline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import cv2
import numpy as np

from hsirgb.belt.lines import BatchStamps
from hsirgb.hsi.references import References
from hsirgb.rgb.images import decode_image, halved

Sensor = Literal["encoder", "hsi", "rgb"]


@dataclass(frozen=True)
class EncoderSamples:
    times_s: np.ndarray
    counts: np.ndarray

    @property
    def time_s(self) -> float:
        return float(self.times_s[-1])


@dataclass(frozen=True)
class LinesReady:
    """A batch has been scanned. Unless it is live, the scorer fetches the lines itself."""

    stamps: BatchStamps
    pixels: np.ndarray | None = None
    counted: bool = True  # False while its stamps have no counts

    @property
    def time_s(self) -> float:
        return self.stamps.last_time_s


@dataclass(frozen=True)
class Frame:
    name: str
    time_s: float
    count: int
    content: Path | bytes | Callable[[], np.ndarray]  # so that a frame that is skipped is never decoded
    counted: bool = True  # False while `count` is not known

    def read(self) -> np.ndarray:
        return self.content() if callable(self.content) else decode_image(self.encoded(), self.name)

    def read_halved(self) -> np.ndarray:
        """A JPEG decodes to half its size in half the time."""
        if callable(self.content):
            return halved(self.content())
        return decode_image(self.encoded(), self.name, cv2.IMREAD_REDUCED_COLOR_2)

    def encoded(self) -> bytes:
        """The frame as it came, if that was as a file, or else as a JPEG."""
        if callable(self.content):
            return cv2.imencode(".jpg", self.content())[1].tobytes()
        return self.content.read_bytes() if isinstance(self.content, Path) else self.content


@dataclass(frozen=True)
class Tick:
    """A live source says that time passes, even while its sensors say nothing, and what it knows of why."""

    time_s: float
    troubles: dict[Sensor, str]
    overflow: dict[Sensor, int]  # lines and frames that found no room since the last tick


Event = EncoderSamples | LinesReady | Frame | Tick


class Source(Protocol):
    """One belt's sensors. A source is sent to the actors that read it, so it must be light and picklable."""

    @property
    def name(self) -> str: ...

    @property
    def live(self) -> bool:
        """A live source's times are seconds since 1970, and its events come when they happen."""

    @property
    def duration_s(self) -> float | None:
        """None if it has no end."""

    @property
    def class_names(self) -> list[str]:
        """Empty, unless its lines are labels."""

    def events(self, batch_lines: int) -> Iterator[Event]:
        """In order of time."""

    def references(self, saturation: float) -> References: ...

    def lines(self, stamps: BatchStamps) -> np.ndarray:
        """Raw counts, (lines, bands, columns); or labels, with one band."""
