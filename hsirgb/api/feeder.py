"""A client for pushing a belt's sensors, and a player that pushes a capture through it."""

import time
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event as Flag
from typing import Any

import numpy as np

from hsirgb.api.client import ApiError, Client
from hsirgb.hsi.references import References
from hsirgb.sources.capture import Capture
from hsirgb.sources.events import EncoderSamples, Event, Frame, LinesReady, Sensor
from hsirgb.sources.inbox import sensor_of

BUSY_PAUSE_S, BUSY_FOR_S = 0.02, 1.0


class Feeder(Client):
    """Times are on this computer's `time.time()`, and are moved to the cell's clock. Use a thread for each sensor."""

    offset_s = 0.0

    def set_clock(self) -> None:
        """Not needed where NTP or PTP keeps the two computers within a millisecond or two."""
        trials = []
        for _ in range(10):
            asked_s = time.time()
            theirs_s = self._send("GET", f"{self._path}/ingest/clock").json()["time_s"]
            trials.append((time.time() - asked_s, theirs_s - asked_s))
        round_trip_s, ahead_s = min(trials)
        # The reading lies somewhere within the round trip. If our own clock does too, it is as good as any guess.
        self.offset_s = 0.0 if 0 <= ahead_s <= round_trip_s else ahead_s - round_trip_s / 2

    def counts(self, times_s: Iterable[float], counts: Iterable[int]) -> None:
        body = {"times_s": [time_s + self.offset_s for time_s in times_s], "counts": [int(count) for count in counts]}
        self._push("encoder", json=body)

    def frame(self, encoded: bytes, time_s: float, count: int | None = None) -> None:
        known = {} if count is None else {"count": count}
        self._push("frames", content=encoded, params={"time_s": time_s + self.offset_s} | known)

    def lines(
        self, pixels: np.ndarray, first_time_s: float, last_time_s: float, counts: tuple[int, int] | None = None
    ) -> None:
        """Raw counts, (lines, bands, columns); or labels, (lines, columns)."""
        stamps = {"lines": len(pixels), "columns": pixels.shape[-1]}
        times = {"first_time_s": first_time_s + self.offset_s, "last_time_s": last_time_s + self.offset_s}
        known = dict(zip(("first_count", "last_count"), counts or (), strict=False))
        kind, dtype = ("labels", "u1") if pixels.ndim == 2 else ("lines", "<u2")
        self._push(kind, content=pixels.astype(dtype, copy=False).tobytes(), params=stamps | times | known)

    def references(self, wavelengths_nm: np.ndarray, white: np.ndarray, dark: np.ndarray) -> None:
        """The mean lines, (bands, columns)."""
        body = {"wavelengths_nm": wavelengths_nm.tolist(), "white": white.tolist(), "dark": dark.tolist()}
        self._send("PUT", f"{self._path}/ingest/references", json=body)

    def _push(self, kind: str, **options: Any) -> None:
        give_up_at = time.monotonic() + BUSY_FOR_S
        while True:
            try:
                self._send("POST", f"{self._path}/ingest/{kind}", **options)
                return
            except ApiError as error:
                if error.status not in (429, 503) or time.monotonic() > give_up_at:
                    raise
                time.sleep(BUSY_PAUSE_S)


def push_references(feeder: Feeder, references: References) -> None:
    feeder.references(references.wavelengths_nm, references.white, references.dark)


def play(feeder: Feeder, capture: Capture, sensors: Collection[Sensor], started_at: float) -> None:
    """Push a capture as if its first sample had been taken at `started_at`. It ends at the first refusal."""
    shift_s, stop = started_at - float(capture.encoder.times_s[0]), Flag()

    def send(event: Event) -> None:
        match event:
            case EncoderSamples():
                feeder.counts(event.times_s + shift_s, event.counts)
            case Frame():
                feeder.frame(event.encoded(), event.time_s + shift_s, event.count)
            case LinesReady(stamps):
                pixels, counts = capture.lines(stamps), (stamps.first_count, stamps.last_count)
                times_s = (stamps.first_time_s + shift_s, stamps.last_time_s + shift_s)
                feeder.lines(pixels[:, 0] if capture.class_names else pixels, *times_s, counts)

    def stream(sensor: Sensor) -> None:
        try:
            for event in capture.events(0):
                if sensor_of(event) == sensor and not stop.wait(event.time_s + shift_s - time.time()):
                    send(event)
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(len(sensors)) as pool:
        try:
            list(pool.map(stream, sensors))
        finally:
            stop.set()
