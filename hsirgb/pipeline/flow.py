"""The work in flight between one belt's stages. It is bounded, and frames leave it in the order they came."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hsirgb.belt.encoders import BeltState
from hsirgb.errors import InputError
from hsirgb.fusion.fuser import Decision
from hsirgb.pipeline.calls import Call, Calls, Link
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.health import Meter, RunReport
from hsirgb.pipeline.pool import Pool, Ticket
from hsirgb.pipeline.stages import FusionStage, LineScorer, QueueStage
from hsirgb.pipeline.watch import Watch
from hsirgb.sources.events import LinesReady, Source

BATCHES_IN_FLIGHT = 3
FAULT_HOLD_S = 3.0


def stage_name(belt: str, role: str) -> str:
    return f"{role}/{belt}"


def stage_roles(cell: Cell) -> list[str]:
    return ["scorer", "queue", "fusion"] if cell.judge.hsi_classes else ["fusion"]


@dataclass
class Step:
    state: BeltState
    arrived_at: float
    strip: Call | None
    ticket: Ticket | None
    last: bool
    fused: Call | None = None


@dataclass
class Batch:
    lines: int
    time_s: float
    arrived_at: float
    scored: Call
    queued: Call


class Flow:
    def __init__(
        self,
        cell: Cell,
        source: Source,
        calls: Calls,
        real_time: bool,
        pictures: bool,
        deliver: Callable[[list[Decision], BeltState], None],
    ) -> None:
        self.cell, self.source, self.calls, self.pictures, self.deliver = cell, source, calls, pictures, deliver
        self.real_time, belt = real_time, cell.settings.plant.belt.name
        self.report, self.watch = RunReport(), Watch(cell, source)
        self.links = {
            role: Link(calls, stage_name(belt, role), real_time, *recipe) for role, recipe in self._recipes().items()
        }
        deadline_s = cell.settings.cluster.deadline_s if real_time else None
        self.pool = Pool(calls, belt, cell.calibration.rgb_size, deadline_s)
        self.meters = {role: Meter() for role in (*self.links, *(["detector"] if cell.detector else []))}
        self.batches: deque[Batch] = deque()
        self.detecting: deque[Step] = deque()
        self.fusing: deque[Step] = deque()

    def _recipes(self) -> dict[str, tuple[Any, ...]]:
        cell = self.cell.without_weights()
        recipes = {
            "scorer": (LineScorer, cell, self.source),
            "queue": (QueueStage, cell),
            "fusion": (FusionStage, cell),
        }
        return {role: recipes[role] for role in stage_roles(cell)}

    @property
    def steps(self) -> int:
        return len(self.detecting) + len(self.fusing)

    def backlog_s(self) -> float:
        """How long work has waited at the slowest stage. A frame at a lost replica is no sign of overload."""
        now = time.monotonic()
        calls = [step.strip for step in self.detecting] + [step.fused for step in self.fusing]
        oldest_s = max((now - call.sent_at for call in calls if call and not call.ready()), default=0.0)
        return max(oldest_s, self.pool.backlog_s()) if self.steps else 0.0

    def down(self) -> list[str]:
        missing = [role for role, link in self.links.items() if not link.is_up()]
        return missing + (["detector"] if self.cell.detector and not self.pool.replicas else [])

    def add_lines(self, event: LinesReady, positions_mm: np.ndarray, age_s: float) -> None:
        scorer, queue = self.links["scorer"], self.links["queue"]
        if len(self.batches) >= BATCHES_IN_FLIGHT or not (scorer.is_up() and queue.is_up()):
            self.report.lines.dropped += event.stamps.lines
            return
        scored = scorer.submit("score", event.stamps, event.pixels)
        queued = queue.submit("add_and_measure", scored.future, positions_mm)
        self.batches.append(Batch(event.stamps.lines, event.time_s, time.monotonic() - age_s, scored, queued))

    def add_step(self, state: BeltState, image: np.ndarray | None, age_s: float, last: bool = False) -> None:
        strip, calibration = None, self.cell.calibration
        ticket = None if image is None else self.pool.submit(image)
        if "queue" in self.links and self.links["queue"].is_up():
            # What is now at x passed under the HSI camera when the belt was that much less far on.
            scanned_mm = [state.position_mm - x_mm + calibration.hsi_x_mm[-1] for x_mm in calibration.view_mm[::-1]]
            strip = self.links["queue"].submit("strip", *scanned_mm)
        self.detecting.append(Step(state, time.monotonic() - age_s, strip, ticket, last))

    def move(self, timeout_s: float = 0.0) -> None:
        """Hand on whatever is finished, after waiting up to that long for something to be."""
        if timeout_s:
            self._wait(timeout_s)
        while self.batches and self.batches[0].queued.ready():
            self._settle(self.batches.popleft())
        for step in self.detecting:
            if step.ticket and not step.ticket.done and self.pool.poll(step.ticket):
                self.meters["detector"].add(time.monotonic() - step.arrived_at)
        while self.detecting and not self._awaited(self.detecting[0]):
            self._fuse(self.detecting.popleft())
        while self.fusing and (fused := self.fusing[0].fused) and fused.ready():
            step = self.fusing.popleft()
            if self._count(step, fused.succeeded()):
                self.meters["fusion"].add(time.monotonic() - step.arrived_at)
                self.watch.decided(fused.value)
                self.deliver(fused.value, step.state)

    def forget(self) -> None:
        """Positions before now mean nothing any more."""
        for step in (*self.fusing, *self.detecting):
            self._count(step, False)
        self.fusing.clear()
        self.detecting.clear()
        for role in self.links.keys() & {"queue", "fusion"}:
            self.links[role].renew()

    def switch(self, cell: Cell) -> None:
        """New models. What is on its way stays valid, unless the classes or the calibration have changed."""
        before, after = (
            (c.judge.rgb_classes, c.judge.hsi_classes, c.calibration.model_dump()) for c in (self.cell, cell)
        )
        self.cell = self.watch.cell = cell
        self.pool.frame_size = cell.calibration.rgb_size
        for role, recipe in self._recipes().items():
            self.links[role].recipe = recipe
        if "scorer" in self.links:
            self.links["scorer"].renew()
        if before == after:
            self.links["fusion"].submit("use", cell.judge)
        else:
            self.forget()

    def measured(self) -> dict[str, Meter]:
        waiting = {"scorer": len(self.batches), "detector": len(self.detecting), "fusion": len(self.fusing)}
        waiting["queue"] = len(self.batches) + sum(bool(s.strip and not s.strip.ready()) for s in self.detecting)
        for role, meter in self.meters.items():
            meter.waiting, meter.restarts = waiting[role], self.links[role].life if role in self.links else 0
        return {role: meter.model_copy(deep=True) for role, meter in self.meters.items()}

    def _wait(self, timeout_s: float) -> None:
        futures = [batch.queued.future for batch in list(self.batches)[:1]]
        futures += [step.fused.future for step in list(self.fusing)[:1] if step.fused]
        futures += self._awaited(self.detecting[0]) if self.detecting else []
        if futures:
            self.calls.wait(futures, timeout_s)
        elif not self.detecting:
            time.sleep(timeout_s)

    def _awaited(self, step: Step) -> list[Any]:
        if step.ticket and not step.ticket.done:
            return list(step.ticket.futures.values())
        return [step.strip.future] if step.strip and not step.strip.ready() else []

    def _settle(self, batch: Batch) -> None:
        try:
            # The queue's call fails with the scorer's, which says nothing about the queue.
            done = batch.scored.succeeded() and batch.queued.succeeded()
        except InputError as error:
            if not self.source.live:
                raise
            self.watch.hold("hsi_shape", f"Cause: {error}.", batch.time_s + FAULT_HOLD_S)
            done = False
        if done:
            self.report.lines.scored += batch.lines
            self.watch.saw_belt(batch.queued.value, batch.time_s)
            for role in ("scorer", "queue"):
                self.meters[role].add(time.monotonic() - batch.arrived_at)
        else:
            self.report.lines.dropped += batch.lines

    def _fuse(self, step: Step) -> None:
        strip = step.strip.future if step.strip and step.strip.succeeded() else None
        if not self.links["fusion"].is_up():
            self._count(step, False)
            return
        seen = (step.ticket.detections, strip, step.ticket.shared) if step.ticket else (None, strip, None)
        step.fused = self.links["fusion"].submit("step", step.state.position_mm, *seen, self.pictures, step.last)
        self.fusing.append(step)

    def _count(self, step: Step, fused: bool) -> bool:
        if step.ticket:
            used = fused and step.ticket.detections is not None
            self.report.frames.scored += used
            self.report.frames.dropped += not used
        return fused
