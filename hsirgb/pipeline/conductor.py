"""Feeding one belt's stages from a source, in order of time and with a bound on the work in flight."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hsirgb.belt.encoders import BeltState, Odometer
from hsirgb.belt.lines import BatchStamps, LinePositions
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.stages import Stages
from hsirgb.rgb.images import shrink
from hsirgb.sources.events import EncoderSamples, Frame, LinesReady, Source

NEW_VIEW_MM = 10.0  # a frame after less travel than this shows nothing new
BLIND_STEP_MM = 30.0  # the travel between fusion steps while no frames come
REPLAY_STEPS_IN_FLIGHT = 8
BATCHES_IN_FLIGHT = 3


@dataclass
class Tally:
    read: int = 0
    scored: int = 0
    skipped: int = 0  # on purpose
    dropped: int = 0  # for lack of time


@dataclass
class RunReport:
    capture_s: float = 0.0
    processing_s: float = 0.0
    lines: Tally = field(default_factory=Tally)
    frames: Tally = field(default_factory=Tally)
    objects: int = 0
    encoder_disagreements: int = 0


class Conductor:
    """In real time, what cannot be done in time is dropped and counted. Otherwise the source waits for the stages."""

    def __init__(self, cell: Cell, source: Source, stages: Stages, real_time: bool) -> None:
        self.cell, self.source, self.stages, self.real_time = cell, source, stages, real_time
        self.calls = stages.calls
        self.belt = cell.settings.plant.belt
        self.deadline_s = cell.settings.cluster.deadline_s
        self.odometer = Odometer(self.belt.encoder)
        self.line_positions = LinePositions(self.odometer, self.belt.hsi_camera.encoder)
        self._report, self._stopping = RunReport(), False
        self._steps: deque[tuple[Any, BeltState]] = deque()
        self._batches: deque[Any] = deque()
        self._notices: deque[Any] = deque()
        self._framed_at_mm = self._stepped_at_mm = -np.inf
        self._last_frame_s = self._started_s = self._first_s = 0.0

    def report(self) -> RunReport:
        return self._report

    def stop(self) -> None:
        self._stopping = True

    def run(self) -> RunReport:
        for number, event in enumerate(self.source.events(self.cell.settings.hsi.batch_lines)):
            if number == 0:
                self._started_s = time.monotonic()
                self._first_s = event.time_s
                self._last_frame_s = event.time_s
            self._collect(until_s=event.time_s)
            if self._stopping:
                break
            match event:
                case EncoderSamples():
                    self._on_encoder(event)
                case LinesReady(stamps) if self.stages.scorer:
                    self._on_lines(stamps)
                case Frame() if self.stages.detectors:
                    self._on_frame(event)
            self._report.capture_s = round(event.time_s - self._first_s, 3)
        if self.odometer:
            self._step(self.odometer.state(), None, last=True)
        while self._steps:
            self._deliver()
        for futures in (self._batches, self._notices):
            self._limit(futures, 0)
        self._report.processing_s = round(time.monotonic() - self._started_s, 3)
        return self._report

    def _clock_s(self) -> float:
        """The source's time, when it is played in real time."""
        return self._first_s + time.monotonic() - self._started_s

    def _is_late(self, time_s: float) -> bool:
        oldest_s = self._steps[0][1].time_s if self._steps else time_s
        return self.real_time and self._clock_s() - oldest_s > self.deadline_s

    def _on_encoder(self, samples: EncoderSamples) -> None:
        self.odometer.add(samples.times_s, samples.counts)
        state = self.odometer.state()
        if self.real_time:
            self._notify("advance", BeltState(self._clock_s(), state.position_at(self._clock_s()), state.speed_mm_s))
        blind = not self.stages.detectors or state.time_s - self._last_frame_s > 2 / self.belt.rgb_camera.frames_per_s
        if blind and abs(state.position_mm - self._stepped_at_mm) >= BLIND_STEP_MM and not self._is_late(state.time_s):
            self._step(state, None)

    def _on_lines(self, stamps: BatchStamps) -> None:
        tally = self._report.lines
        tally.read += stamps.lines
        if not self.odometer:
            tally.skipped += stamps.lines
            return
        positions_mm = self.line_positions.place(stamps)
        self._report.encoder_disagreements = self.line_positions.disagreements
        if self.real_time and len(self._batches) >= BATCHES_IN_FLIGHT:
            tally.dropped += stamps.lines
            return
        self._limit(self._batches, BATCHES_IN_FLIGHT - 1)
        scored = self.calls.submit(self.stages.scorer, "score", stamps)
        self._batches.append(self.calls.submit(self.stages.queue, "add", scored, positions_mm))
        tally.scored += stamps.lines

    def _on_frame(self, frame: Frame) -> None:
        tally, size = self._report.frames, self.cell.calibration.rgb_size
        tally.read, self._last_frame_s = tally.read + 1, frame.time_s
        position_mm = self.odometer.position_of(frame.count, frame.time_s) if self.odometer else None
        if position_mm is None or abs(position_mm - self._framed_at_mm) < NEW_VIEW_MM:
            tally.skipped += 1
        elif self._is_late(frame.time_s):
            tally.dropped += 1
        else:
            assert self.cell.detector is not None
            replica = self.stages.detectors[tally.scored % len(self.stages.detectors)]
            detections = self.calls.submit(
                replica, "detect", shrink(self.cell.read(frame), self.cell.detector.input_size(size)), size
            )
            self._step(BeltState(frame.time_s, position_mm, self.odometer.state().speed_mm_s), detections)
            tally.scored, self._framed_at_mm = tally.scored + 1, position_mm

    def _step(self, state: BeltState, detections: Any, last: bool = False) -> None:
        strip, calibration = None, self.cell.calibration
        if self.stages.queue:
            # What is now at x passed under the HSI camera when the belt was that much less far on.
            scanned_mm = [state.position_mm - x_mm + calibration.hsi_x_mm[-1] for x_mm in calibration.view_mm[::-1]]
            strip = self.calls.submit(self.stages.queue, "strip", *scanned_mm)
        self._steps.append(
            (self.calls.submit(self.stages.fuser, "step", state.position_mm, detections, strip, last), state)
        )
        self._stepped_at_mm = state.position_mm

    def _collect(self, until_s: float) -> None:
        """Hand on what is finished. In real time, go on doing so until the next event is due."""

        def spare_s() -> float:
            return max(until_s - self._clock_s(), 0.0) if self.real_time else 0.0

        most = np.inf if self.real_time else REPLAY_STEPS_IN_FLIGHT * max(len(self.stages.detectors), 1)
        while self._steps and (len(self._steps) >= most or self.calls.ready(self._steps[0][0], spare_s())):
            self._deliver()
        time.sleep(spare_s())
        while self._batches and self.calls.ready(self._batches[0], 0.0):
            self.calls.result(self._batches.popleft())

    def _deliver(self) -> None:
        future, state = self._steps.popleft()
        if decisions := self.calls.result(future):
            if not self.real_time:
                self._notify("advance", state)
            self._notify("offer", decisions, state)
            self._report.objects += len(decisions)

    def _notify(self, method: str, *arguments: Any) -> None:
        self._notices.append(self.calls.submit(self.stages.ledger, method, *arguments))
        self._limit(self._notices, 32)

    def _limit(self, futures: deque[Any], most: int) -> None:
        """Wait for the oldest calls, which also brings their errors to light."""
        while len(futures) > most:
            self.calls.result(futures.popleft())
