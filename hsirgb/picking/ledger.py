"""The pick ledger: the one place that knows what becomes of each object on a belt.

    offered -> claimed -> picked
       ^          |
       +----------+  failed, skipped or abandoned, while a robot downstream can still reach it

An object that leaves the last robot's reach ends as failed or skipped if that was the last word on it, as unwanted
if it has no bin, and otherwise as expired.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hsirgb.belt.encoders import BeltState, count_at
from hsirgb.errors import ConflictError, NotFoundError
from hsirgb.picking.crew import Arm, line_of
from hsirgb.picking.entries import Entry
from hsirgb.picking.events import EventLog
from hsirgb.picking.frames import RobotFrame
from hsirgb.picking.history import History, Query
from hsirgb.picking.scheduler import choose, warm_up
from hsirgb.picking.targets import (
    BeltStatus,
    Claim,
    Event,
    HistoryPage,
    Outcome,
    RobotStatus,
    Target,
)
from hsirgb.site.artefacts import write_file
from hsirgb.site.config import as_yaml
from hsirgb.site.settings import Recipe, Settings

if TYPE_CHECKING:
    from hsirgb.fusion.fuser import Decision

ENCODER_SILENCE_S = 1.0  # with no position for this long, nothing is handed out
REPORT_GRACE_S = 1.0  # after a pick should have ended
RUN_OUT_MM = 1000.0  # objects stay listed this far past the last robot, and a late result still counts
MOST_ON_BELT = 5000
MOST_FULL_BINS = 256
WAITING = ("offered", "unwanted")


class Ledger:
    def __init__(
        self,
        settings: Settings,
        history_path: Path | None = None,
        frames: dict[str, RobotFrame] | None = None,
        recipe_path: Path | None = None,
        clock: Callable[[], float] | None = None,
        run: str = "",
    ) -> None:
        """Without a `clock`, time passes only as the belt's state is advanced. Counts go on within a `run`."""
        self.belt, self.picking = settings.plant.belt, settings.picking
        self._recipe, self.recipe_path = settings.recipe, recipe_path
        self.clock = clock
        self.history = History(history_path, settings.picking.history_rows)
        self.arms = {
            robot.name: Arm(robot, (frames or {}).get(robot.name, RobotFrame(made_from="")), robot.home_mm)
            for robot in sorted(self.belt.robots, key=lambda robot: robot.from_x_mm)
        }
        for name, bin_name in self.history.full_bins():
            if name in self.arms:
                self.arms[name].full_bins.add(bin_name)
        self.end_x_mm = max([self.belt.decision_x_mm, *(robot.to_x_mm for robot in self.belt.robots)]) + RUN_OUT_MM
        self.run, self._next_id = self.history.run(run), self.history.last_id() + 1
        self._has_hsi = settings.fusion.sensors != "rgb"
        # What an earlier run left on the belt. It is placed at the first encoder reading.
        self._inherited = {entry.target.id: entry for entry in self.history.on_belt()}
        self._entries = dict(self._inherited)
        self._events = EventLog()
        self._state: BeltState | None = None
        self._state_clock_s = self._withdrawn_s = 0.0
        if clock:
            warm_up(self.picking.scheduler)

    # What the pipeline tells it.

    def advance(self, state: BeltState, clock_s: float | None = None) -> None:
        """`clock_s` is what the clock read at that state, if not what it reads now."""
        first = self._state is None
        self._state = state
        self._state_clock_s = (clock_s or self.clock()) if self.clock else 0.0
        if first:
            self._take_over(state)
        now_s, position_mm = self._now()
        for arm in self.arms.values():
            overdue = arm.holds and now_s > arm.free_s + REPORT_GRACE_S and self._has_passed(arm, position_mm)
            if overdue or (arm.holds and self._is_silent(arm, now_s)):
                self._release(arm)
        # On a belt that never carries them off, the oldest make room.
        surplus = len(self._entries) - MOST_ON_BELT
        self._close(
            [
                entry
                for age, entry in enumerate(self._entries.values())
                if age < surplus or (entry.u_mm + position_mm > self.end_x_mm and entry.target.state != "claimed")
            ]
        )

    def offer(self, decisions: Sequence[Decision], latch: BeltState) -> dict[int, Decision]:
        """Returns those that were new, by their targets' ids."""
        assert self._state is not None
        now_s, issued = self._now()[0], {}
        # However old the last position is, the belt must be taken to have run on: else a late target could pass.
        position_mm = self._state.position_mm + self._state.speed_mm_s * (now_s - self._state.time_s)
        for decision in decisions:
            if any(entry.on_belt and entry.lies_under(decision) for entry in self._inherited.values()):
                continue
            entry = Entry.issued(self._next_id, decision, latch, position_mm, self.belt)
            entry.offer(self._recipe, self._has_hsi)
            if self.clock:
                entry.target.latency_ms = round(1000 * (now_s - latch.time_s), 1)
            if entry.target.bin and entry.u_mm + position_mm > self.belt.decision_x_mm:
                entry.target.state, entry.target.cause = "expired", "late"
            self._entries[self._next_id], issued[self._next_id] = entry, decision
            self._next_id += 1
        self._record([self._entries[number] for number in issued])
        return issued

    def withdraw(self) -> None:
        """The encoder has jumped, so no target's count tells where it is any more."""
        self._close(list(self._entries.values()), cause="encoder")
        self._withdrawn_s, self._state = self._now()[0], None

    def finish(self) -> None:
        """The source has ended, so nothing on the belt can be picked any more."""
        self._close(list(self._entries.values()), cause="stopped")

    # What robots ask of it.

    def claim(self, robot: str) -> Claim | float:
        """The robot's open claim or a new one; or else the seconds until there may be something for it."""
        arm = self._heard_from(robot)
        now_s, position_mm = self._now()
        if self._state is None or not self.running():
            return np.inf
        if self._has_passed(arm, position_mm):
            self._release(arm)
        if arm.holds is None:
            offered = [entry for entry in self._entries.values() if entry.target.state == "offered"]
            arms = [other for other in self.arms.values() if not self._is_silent(other, now_s)]
            values = [self._recipe.value_of(entry.target.material) for entry in offered]
            line = line_of(arms, offered, values, now_s, position_mm, self._state.speed_mm_s)
            chosen, seconds = choose(line, [other is arm for other in arms].index(True), self.picking.scheduler)
            if chosen is None:
                return seconds
            entry = arm.holds = offered[chosen]
            arm.free_s, arm.at_mm = now_s + seconds, arm.drop_mm(entry) or arm.at_mm
            entry.outcomes[robot], entry.target.robot, entry.target.state = None, robot, "claimed"
            self._record([entry])
        return Claim(
            **vars(arm.holds.target),
            pose=arm.frame.pose(arm.holds.target, arm.robot.to_x_mm),
            last_count=count_at(arm.robot.to_x_mm - arm.holds.u_mm, self.belt.encoder),
            x_now_mm=round(arm.holds.u_mm + position_mm, 1),
            speed_mm_s=round(self._state.speed_mm_s, 1),
        )

    def report(self, target_id: int, robot: str, outcome: Outcome) -> Target:
        arm = self._heard_from(robot)
        entry = self._entries.get(target_id) or self.history.entry(target_id)
        if entry is None:
            raise NotFoundError(f"there is no target {target_id}")
        if robot not in entry.outcomes:
            raise ConflictError(f"{robot} has not claimed target {target_id}")
        if entry.outcomes[robot] == outcome:
            self.history.save([entry], self.run)  # the first try may have failed at the disk
            return entry.target
        if entry.outcomes[robot]:
            raise ConflictError(f"{robot} has reported target {target_id} as {entry.outcomes[robot]}")
        passed_on = entry.target.robot != robot
        if outcome == "picked" and passed_on and entry.target.state in ("claimed", "picked"):
            raise ConflictError(f"the claim on target {target_id} lapsed, and it went to {entry.target.robot}")

        entry.outcomes[robot] = outcome
        if arm.holds is entry:
            arm.holds = None
        if outcome == "picked" or not passed_on:
            self._settle(entry, robot, outcome)
        self._record([entry])
        return entry.target

    def set_bin_full(self, robot: str, bin_name: str, full: bool) -> None:
        arm = self._heard_from(robot)
        if arm.robot.drop_mm(bin_name) is None:
            raise NotFoundError(f"{robot} has no bin {bin_name}")
        if full and len(arm.full_bins) >= MOST_FULL_BINS:
            raise ConflictError(f"{robot} has {MOST_FULL_BINS} full bins already")
        self.history.set_full(robot, bin_name, full)
        (arm.full_bins.add if full else arm.full_bins.discard)(bin_name)

    # What operators ask of it.

    def recipe(self) -> Recipe:
        return self._recipe

    def set_recipe(self, recipe: Recipe) -> Recipe:
        """It applies at once to every object that no robot holds."""
        if self.recipe_path:
            write_file(self.recipe_path, as_yaml(recipe))
        self._recipe, changed = recipe, []
        for entry in (entry for entry in self._entries.values() if entry.target.state in WAITING):
            before = entry.target.bin
            entry.offer(recipe, self._has_hsi)
            changed += [entry] if entry.target.bin != before else []
        self._record(changed)
        return recipe

    def running(self) -> bool:
        return self._state is not None and self._now()[0] - self._state.time_s < ENCODER_SILENCE_S

    def targets(self) -> list[Target]:
        return [entry.target for entry in self._entries.values() if entry.target.state != "picked"]

    def status(self) -> BeltStatus:
        now_s, position_mm = self._now()
        settled = Counter[str](
            e.target.state for e in self._entries.values() if e.target.state in ("picked", "expired")
        )
        return BeltStatus(
            name=self.belt.name,
            robots=list(self.arms),
            counts_per_mm=self.belt.encoder.counts_per_mm,
            modulus=self.belt.encoder.modulus,
            running=self.running(),
            count=count_at(position_mm, self.belt.encoder) if self._state else None,
            speed_mm_s=round(self._state.speed_mm_s, 1) if self._state else 0.0,
            on_belt=len(self._entries) - settled.total(),
            counts={
                state: self.run.counts[state] + settled[state]
                for state in ("picked", "failed", "skipped", "expired", "unwanted")
            },
            robot_status=[
                RobotStatus(
                    name=name,
                    silent=self._is_silent(arm, now_s),
                    holds=arm.holds.target.id if arm.holds else None,
                    full_bins=sorted(arm.full_bins),
                    belt_direction=arm.frame.belt_direction,
                )
                for name, arm in self.arms.items()
            ],
        )

    def events(self, after: int | None) -> tuple[list[Event], int]:
        return self._events.since(after)

    def page(self, query: Query, after: int, limit: int) -> HistoryPage:
        return self.history.page(query, after, limit)

    def page_of_run(self, after: int) -> HistoryPage:
        return self.history.page(Query(), max(after, self.run.first_id - 1), 1000)

    def _now(self) -> tuple[float, float]:
        """The time on the source's clock, and the belt's position."""
        if self._state is None:
            return self._withdrawn_s, 0.0
        now_s = self._state.time_s + (self.clock() - self._state_clock_s if self.clock else 0.0)
        return now_s, self._state.position_at(now_s)

    def _heard_from(self, robot: str) -> Arm:
        if robot not in self.arms:
            raise NotFoundError(f"there is no robot {robot}; this belt has {', '.join(self.arms)}")
        self.arms[robot].heard_s = self._now()[0]
        return self.arms[robot]

    def _is_silent(self, arm: Arm, now_s: float) -> bool:
        return now_s - max(arm.heard_s, arm.free_s if arm.holds else -np.inf) > self.picking.silence_s

    def _has_passed(self, arm: Arm, position_mm: float) -> bool:
        return arm.holds is not None and arm.holds.u_mm + position_mm > arm.robot.to_x_mm

    def _settle(self, entry: Entry, robot: str, outcome: Outcome) -> None:
        target = entry.target
        # A result that comes after its object was written off corrects the count.
        if not entry.on_belt and (target.id >= self.run.first_id or target.id in self._inherited):
            self.run.counts[target.state] -= 1
            self.run.counts[outcome] += 1
        target.robot, target.state, target.cause = robot, outcome, None
        if entry.on_belt and outcome != "picked":
            entry.offer(self._recipe, self._has_hsi)

    def _release(self, arm: Arm) -> None:
        if entry := arm.holds:
            arm.holds = None
            entry.offer(self._recipe, self._has_hsi)
            self._record([entry])

    def _record(self, entries: list[Entry]) -> None:
        if entries:
            self.history.save(entries, self.run)
        for entry in entries:
            self._events.add(entry.target)

    def _close(self, entries: list[Entry], cause: str | None = None) -> None:
        """Give each its final state, and count it."""
        working = [arm for arm in self.arms.values() if not self._is_silent(arm, self._now()[0])]
        for entry in entries:
            untried = "busy" if any(arm.drop_mm(entry) for arm in working) else "no_robot"
            entry.write_off(cause or ("abandoned" if entry.target.robot else untried))
            self.run.counts[entry.target.state] += 1
            del self._entries[entry.target.id]
        for arm in self.arms.values():
            arm.holds = arm.holds if arm.holds and arm.holds.on_belt else None
        self._record(entries)

    def _take_over(self, state: BeltState) -> None:
        """Go on with what an earlier run left on the belt, where the encoder still tells where it is."""
        self._close([e for e in self._entries.values() if not e.relocate(state.position_mm, self.belt)], "stopped")
        for entry in self._entries.values():
            if entry.target.state == "claimed" and (arm := self.arms.get(entry.target.robot or "")):
                arm.holds, arm.heard_s, arm.free_s = entry, state.time_s, state.time_s
            elif entry.target.state in ("claimed", *WAITING):
                entry.offer(self._recipe, self._has_hsi)
