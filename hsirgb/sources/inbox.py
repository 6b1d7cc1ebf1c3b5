"""Where a live belt's three streams meet. It is bounded, and it gives the cameras' events their encoder counts."""

import threading
import time
from collections import Counter, deque
from dataclasses import replace

import numpy as np

from hsirgb.belt.encoders import COAST_S, Odometer, count_at
from hsirgb.errors import BadDataError, BusyError
from hsirgb.site.plant import Belt
from hsirgb.sources.events import EncoderSamples, Event, Frame, LinesReady, Sensor, Tick

MOST_WAITING: dict[Sensor, int] = {"encoder": 256, "hsi": 16, "rgb": 8}
MOST_LINE_BYTES = 256 * 2**20
MOST_AHEAD_S, MOST_BEHIND_S = 0.5, 5.0
TICK_S = 0.02
ENCODER_WAIT_S = 0.12  # for a sample after the event, which is better than coasting on from the one before

Reading = EncoderSamples | LinesReady | Frame


def sensor_of(event: Event) -> Sensor:
    return "encoder" if isinstance(event, EncoderSamples) else "hsi" if isinstance(event, LinesReady) else "rgb"


class Inbox:
    def __init__(self, belt: Belt) -> None:
        self.belt = belt
        self.troubles: dict[Sensor, str] = {}
        self._waiting: dict[Sensor, deque[Reading]] = {sensor: deque() for sensor in MOST_WAITING}
        self._latest_s: dict[Sensor, float] = dict.fromkeys(MOST_WAITING, -np.inf)
        self._overflow: Counter[Sensor] = Counter()
        self._odometer = Odometer(belt.encoder, history=1024)
        self._arrival = threading.Condition()

    def put(self, event: Reading) -> None:
        """What is no newer than its sensor's last event is taken for a repeat, and ignored."""
        sensor, now_s = sensor_of(event), time.time()
        if not -MOST_BEHIND_S <= event.time_s - now_s <= MOST_AHEAD_S:
            raise BadDataError(
                f"its time is {event.time_s - now_s:+.3f} s from the cell's clock, which reads {now_s:.3f}"
            )
        with self._arrival:
            waiting = self._waiting[sensor]
            # The latest can lie far ahead only if the clock has been set back.
            if event.time_s <= self._latest_s[sensor] <= now_s + MOST_AHEAD_S:
                return
            held = sum(e.pixels.nbytes for e in waiting if isinstance(e, LinesReady) and e.pixels is not None)
            if len(waiting) >= MOST_WAITING[sensor] or held >= MOST_LINE_BYTES:
                raise BusyError(f"the cell has not yet taken the last {len(waiting)} from the {sensor}")
            waiting.append(event)
            self._latest_s[sensor] = event.time_s
            self.troubles.pop(sensor, None)
            self._arrival.notify()

    def put_or_drop(self, event: Reading) -> None:
        """For a driver, which cannot make its sensor wait."""
        try:
            self.put(event)
        except BusyError, BadDataError:
            with self._arrival:
                self._overflow[sensor_of(event)] += event.stamps.lines if isinstance(event, LinesReady) else 1

    def take(self) -> list[Event]:
        """What is ready, after a short wait if nothing is, and then a tick."""
        with self._arrival:
            if not (events := self._ready()):
                self._arrival.wait(TICK_S)
                events = self._ready()
            overflow, self._overflow = self._overflow, Counter()
            return [*events, Tick(time.time(), dict(self.troubles), overflow)]

    def _ready(self) -> list[Event]:
        events: list[Event] = []
        for waiting in self._waiting.values():
            while waiting and self._is_due(waiting[0]):
                events.append(self._counted(waiting.popleft()))
        return events

    def _is_due(self, event: Reading) -> bool:
        if isinstance(event, EncoderSamples) or (isinstance(event, Frame) and event.counted):
            return True
        return self._odometer.time_s >= event.time_s or abs(time.time() - event.time_s) > ENCODER_WAIT_S

    def _counted(self, event: Reading) -> Reading:
        odometer = self._odometer
        if isinstance(event, EncoderSamples):
            if event.time_s <= odometer.time_s:
                odometer.restart(float(event.times_s[0]), int(event.counts[0]))
            new = event.times_s > odometer.time_s
            if new.any():
                odometer.add(event.times_s[new], event.counts[new])
            return event
        if event.counted or event.time_s > odometer.time_s + COAST_S:
            return event
        if isinstance(event, Frame):
            position_mm = odometer.position_at(np.array([event.time_s]))[0]
            return replace(event, count=count_at(position_mm, self.belt.encoder), counted=True)
        ends_mm = odometer.position_at(np.array([event.stamps.first_time_s, event.time_s]))
        first, last = (count_at(end_mm, self.belt.hsi_camera.encoder) for end_mm in ends_mm)
        return replace(event, stamps=replace(event.stamps, first_count=first, last_count=last), counted=True)
