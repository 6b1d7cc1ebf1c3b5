"""Feeding one belt's stages from a source, each event at its place on the belt."""

import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np

from hsirgb.belt.encoders import COAST_S, BeltState, Odometer
from hsirgb.belt.lines import LinePositions
from hsirgb.errors import InputError
from hsirgb.fusion.fuser import Decision
from hsirgb.pipeline.calls import START, Calls, Link
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.flow import BATCHES_IN_FLIGHT, FAULT_HOLD_S, Flow, stage_name
from hsirgb.pipeline.health import Health, RunReport
from hsirgb.pipeline.outbox import MOST_IN_FLIGHT, Outbox
from hsirgb.pipeline.replica import OWN, Replica, replica_names
from hsirgb.sources.events import EncoderSamples, Event, Frame, LinesReady, Source, Tick

BLIND_STEP_MM = 30.0  # the travel between fusion steps while no frames come
FRAME_TOLERANCE_MM = 60.0  # between a frame's own count and the encoder's at its time
CLOCK_SET_BACK_S = 2.0
REPLAY_STEPS_IN_FLIGHT = 8
ADVANCE_S, HEALTH_S, POLL_S, LINGER_S = 0.08, 0.25, 0.02, 0.05
JUMP_HOLD_S, DRAIN_S = 30.0, 5.0


class Conductor:
    """In real time, what cannot be done in time is dropped and counted, and a stage that dies is started again.

    Otherwise the source waits for the stages, and a death is an error.
    """

    def __init__(
        self, cell: Cell, source: Source, calls: Calls, ledger: tuple[Any, ...], real_time: bool, pictures: bool = False
    ) -> None:
        """`ledger` is the factory of whatever takes the decisions, and its arguments."""
        self.source, self.real_time, self.settings = source, real_time, cell.settings
        self.belt = cell.settings.plant.belt
        self.flow = Flow(cell, source, calls, real_time, pictures, self._deliver)
        self.report, self.watch = self.flow.report, self.flow.watch
        self.outbox = Outbox(Link(calls, stage_name(self.belt.name, "ledger"), real_time, *ledger))
        self.odometer = Odometer(self.belt.encoder)
        self.line_positions = LinePositions(self.odometer, self.belt.hsi_camera.encoder)
        self.health = Health()  # replaced whole, so that other threads can read it
        self.errands: SimpleQueue[Callable[[], None]] = SimpleQueue()  # from other threads, done between events
        self.on_event: Callable[[Event], None] = lambda event: None
        self.stopping = False
        self._framed_at_mm = self._stepped_at_mm = -np.inf
        self._last_frame_s = self._advanced_s = self._assessed_s = self._jumped_s = -np.inf
        self._clock_offset_s = 0.0  # the time since 1970 at which the source's clock read zero

    def down(self) -> list[str]:
        """The stages that are not up. Asking starts them."""
        while not self.errands.empty():
            self.errands.get()()
        return self.flow.down() + ([] if self.outbox.ledger.is_up() else ["ledger"])

    def wait_until_up(self) -> None:
        while self.down() and not self.stopping:
            time.sleep(POLL_S)

    def run(self, started_at: float | None = None) -> RunReport:
        """A recording that began to play at `started_at` is joined where it is by now."""
        began, first_s = time.time(), None
        for event in self.source.events(self.settings.hsi.batch_lines):
            if first_s is None:
                first_s = event.time_s
                self._clock_offset_s = 0.0 if self.source.live else (started_at or began) - first_s
            if self.stopping:
                break
            if self.real_time and not self.source.live and event.time_s + self._clock_offset_s < began - COAST_S:
                continue
            self.on_event(event)
            self._make_room(event)
            self._take(event)
            self.report.capture_s = round(event.time_s - first_s, 3)
            if abs(event.time_s - self._assessed_s) >= HEALTH_S:
                self._assess(event.time_s)
        self._finish_steps()
        self._drain(lambda: bool(self.flow.batches or self.outbox))
        self.report.processing_s = round(time.time() - began, 3)
        self._assess(self._assessed_s)
        return self.report

    def _age_s(self, time_s: float) -> float:
        return time.time() - self._clock_offset_s - time_s if self.real_time else 0.0

    def _is_late(self, time_s: float) -> bool:
        """Work that waits behind other work needs half the deadline left, or all of it would be done just too late."""
        allowed_s = self.settings.cluster.deadline_s / (2 if self.flow.steps else 1)
        return self.real_time and max(self._age_s(time_s), self.flow.backlog_s()) > allowed_s

    def _make_room(self, event: Event) -> None:
        """Wait until a played event is due, or until a replay's stages can take it."""
        flow = self.flow
        flow.move()
        self.outbox.flush()
        if not self.real_time:
            most = REPLAY_STEPS_IN_FLIGHT * max(len(flow.pool.replicas), 1)
            room = BATCHES_IN_FLIGHT - isinstance(event, LinesReady)
            self._drain(lambda: flow.steps >= most or len(flow.batches) > room or len(self.outbox) >= MOST_IN_FLIGHT)
        elif not self.source.live:
            while (early_s := -self._age_s(event.time_s)) > 0 and not self.stopping:
                flow.move(min(early_s, POLL_S))
        elif isinstance(event, Tick):
            # The source would wait for its sensors, and leave a finished frame lying meanwhile.
            until = time.monotonic() + min(0.5 / self.belt.rgb_camera.frames_per_s, LINGER_S)
            while flow.steps and (left_s := until - time.monotonic()) > 0:
                flow.move(min(left_s, POLL_S))

    def _drain(self, busy: Callable[[], bool]) -> None:
        give_up_at = time.monotonic() + (DRAIN_S if self.real_time else np.inf)
        while busy() and time.monotonic() < give_up_at:
            self.flow.move(POLL_S)
            self.outbox.flush()

    def _finish_steps(self) -> None:
        if self.odometer:
            self._step(self.odometer.state(), None, last=True)
        self._drain(lambda: self.flow.steps > 0)

    def _take(self, event: Event) -> None:
        match event:
            case EncoderSamples():
                self.watch.heard("encoder", event.time_s)
                self._on_counts(event.times_s, event.counts)
            case LinesReady() if self.flow.cell.judge.hsi_classes:
                self.watch.heard("hsi", event.time_s)
                self._on_lines(event)
            case Frame() if self.flow.cell.detector:
                self.watch.heard("rgb", event.time_s)
                self._on_frame(event)
            case Tick():
                self.watch.troubles = event.troubles
                self.report.lines.add_dropped(event.overflow["hsi"])
                self.report.frames.add_dropped(event.overflow["rgb"])

    def _on_counts(self, times_s: np.ndarray, counts: np.ndarray) -> None:
        odometer = self.odometer
        if not odometer:
            odometer.add(times_s[:1], counts[:1])
        elif times_s[-1] < odometer.time_s - CLOCK_SET_BACK_S:
            self._on_jump(times_s[0], counts[0])
        while (new := times_s > odometer.time_s).any():
            times_s, counts = times_s[new], counts[new]
            if good := odometer.follows(times_s, counts, self.belt.max_speed_mm_s):
                odometer.add(times_s[:good], counts[:good])
            else:
                self._on_jump(times_s[0], counts[0])
        state = odometer.state()
        if self.real_time and abs(state.time_s - self._advanced_s) >= ADVANCE_S:
            self._advanced_s = state.time_s
            self.outbox.advance(state, state.time_s + self._clock_offset_s)
        blind = not self.flow.cell.detector or state.time_s - self._last_frame_s > 2 / self.belt.rgb_camera.frames_per_s
        if blind and abs(state.position_mm - self._stepped_at_mm) >= BLIND_STEP_MM and not self._is_late(state.time_s):
            self._step(state, None)

    def _on_jump(self, time_s: float, count: int) -> None:
        """Every position so far is void, and so is every count that a robot was given."""
        if not self.real_time:
            self._finish_steps()
        self.flow.forget()
        self.outbox.tell("withdraw")
        gap_s = time_s - self.odometer.time_s
        detail = f"It came back after {gap_s:.0f} s." if gap_s > 1 else f"Its count went to {count}."
        self.watch.hold("encoder_jump", detail, time_s + JUMP_HOLD_S)
        self.odometer.restart(time_s, count)
        self.line_positions = LinePositions(self.odometer, self.belt.hsi_camera.encoder)
        self._jumped_s, self._advanced_s = time_s, -np.inf

    def _on_lines(self, event: LinesReady) -> None:
        stamps, tally = event.stamps, self.report.lines
        tally.read += stamps.lines
        if not (self.odometer and event.counted) or stamps.first_time_s < self._jumped_s:
            tally.skipped += stamps.lines
            return
        disagreements = self.line_positions.disagreements
        self.flow.add_lines(event, self.line_positions.place(stamps), self._age_s(event.time_s))
        self.report.encoder_disagreements += self.line_positions.disagreements - disagreements

    def _on_frame(self, frame: Frame) -> None:
        tally = self.report.frames
        tally.read += 1
        position_mm = self._position_of(frame)
        if position_mm is None or abs(position_mm - self._framed_at_mm) < self.settings.cluster.frame_step_mm:
            tally.skipped += 1
            self._last_frame_s = self._last_frame_s if position_mm is None else frame.time_s
            return
        image = None if self._is_late(frame.time_s) else self._read(frame)
        if image is None:
            tally.dropped += 1
            return
        self._step(BeltState(frame.time_s, position_mm, self.odometer.state().speed_mm_s), image)
        self._framed_at_mm, self._last_frame_s = position_mm, frame.time_s

    def _position_of(self, frame: Frame) -> float | None:
        if not (self.odometer and frame.counted) or frame.time_s < self._jumped_s:
            return None
        if frame.time_s > self.odometer.time_s + COAST_S:  # its count is of the same encoder, and stands in for it
            self._last_frame_s = frame.time_s
            self._on_counts(np.array([frame.time_s]), np.array([frame.count]))
        position_mm = self.odometer.position_of(frame.count, frame.time_s)
        expected_mm = self.odometer.position_at(np.array([frame.time_s]))[0]
        unseen_s = max(frame.time_s - self.odometer.time_s, 0.0)
        if abs(position_mm - expected_mm) <= FRAME_TOLERANCE_MM + unseen_s * self.belt.max_speed_mm_s:
            return position_mm
        detail = f"A frame's count lies {abs(position_mm - expected_mm):.0f} mm from the encoder's."
        self.watch.hold("encoders_disagree", detail, frame.time_s + FAULT_HOLD_S)
        return None

    def _read(self, frame: Frame) -> np.ndarray | None:
        try:
            return self.flow.cell.read_for_detector(frame)
        except InputError as error:
            if not self.source.live:
                raise
            self.watch.hold("rgb_shape", f"Cause: {error}.", frame.time_s + FAULT_HOLD_S)
            return None

    def _step(self, state: BeltState, image: np.ndarray | None, last: bool = False) -> None:
        self.flow.add_step(state, image, self._age_s(state.time_s), last)
        self._stepped_at_mm = state.position_mm

    def _deliver(self, decisions: list[Decision], latch: BeltState) -> None:
        if decisions:
            now = self.odometer.state() if self.real_time else latch
            self.outbox.tell("receive", now, now.time_s + self._clock_offset_s, decisions, latch)
            self.report.objects += len(decisions)

    def _assess(self, now_s: float) -> None:
        self._assessed_s = now_s
        if silent := self.outbox.silent_robots:
            self.watch.hold("robot_silent", f"Not heard from: {', '.join(silent)}.", now_s + HEALTH_S)
        alarms = self.watch.alarms(now_s, self.report, self.down())
        self.report.alarms = sorted({*self.report.alarms, *(alarm.name for alarm in alarms)})
        self.report.frames_resent = self.flow.pool.resent
        stages = self.flow.measured() | {"ledger": self.outbox.measured()}
        self.health = Health(running=True, report=self.report.model_copy(deep=True), stages=stages, alarms=alarms)


def replayer(
    cell: Cell,
    source: Source,
    calls: Calls,
    ledger: tuple[Any, ...],
    replicas: int,
    pictures: bool = False,
    real_time: bool = False,
) -> Conductor:
    """A conductor for a recording, with detectors of its own and every stage up."""
    conductor = Conductor(cell, source, calls, ledger, real_time, pictures)
    names = replica_names(OWN, replicas) if cell.detector else []
    recipe = (Replica, cell.detector, cell.settings, [cell.calibration.rgb_size])
    starts = [calls.submit(name, START, *recipe) for name in names]
    conductor.flow.pool.use(names)
    conductor.wait_until_up()
    for start in starts:
        calls.result(start)
    return conductor
