"""A belt of made-up objects and robots on a simulated clock, around the real ledger."""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np

from hsirgb.belt.encoders import BeltState
from hsirgb.fusion.fuser import Decision
from hsirgb.fusion.grasp import Grasp
from hsirgb.fusion.judge import Verdict
from hsirgb.picking.ledger import Ledger
from hsirgb.picking.scheduler import pick_time_s
from hsirgb.picking.targets import Claim

DECIDED_AT_MM = 300.0
TICK_S = 0.1

Arrival = tuple[float, float, str]  # when it is decided, its y and its material


def made_up(u_mm: float, y_mm: float, material: str, confidence: float = 0.99) -> Decision:
    """A decision with no pictures behind it."""
    nothing: Any = None
    verdict = Verdict(material, confidence, material, material, "both")
    return Decision(Grasp(u_mm, y_mm, 30.0, 150.0, 80.0), 40.0, verdict, nothing, nothing)


def arrivals(per_s: float, seconds: float, width_mm: float, materials: list[str], seed: int) -> list[Arrival]:
    rng = np.random.default_rng(seed)
    times_s = np.sort(rng.uniform(0, seconds, rng.poisson(per_s * seconds)))
    y_mm = rng.uniform(-0.45, 0.45, len(times_s)) * width_mm
    return list(zip(times_s.tolist(), y_mm.tolist(), rng.choice(materials, len(times_s)).tolist(), strict=True))


def play(ledger: Ledger, objects: list[Arrival], speed_mm_s: float) -> Iterator[tuple[float, float]]:
    """Let each robot claim, pick and report. Yields when each pick began and how long it took."""
    robots = {robot.name: robot for robot in ledger.belt.robots}
    places = {name: robot.home_mm for name, robot in robots.items()}
    held = dict[str, int]()
    due, waiting = [(0.0, name) for name in robots], objects[::-1]
    end_s = objects[-1][0] + ledger.end_x_mm / speed_mm_s
    while due[0][0] < end_s:
        now_s, name = heapq.heappop(due)
        state = BeltState(now_s, now_s * speed_mm_s, speed_mm_s)
        ledger.advance(state)
        while waiting and waiting[-1][0] <= now_s:
            time_s, y_mm, material = waiting.pop()
            ledger.offer([made_up(DECIDED_AT_MM - time_s * speed_mm_s, y_mm, material)], state)
        if name in held:
            ledger.report(held.pop(name), name, "picked")
        answer = ledger.claim(name)
        if isinstance(answer, Claim):
            drop_mm = robots[name].drop_mm(answer.bin or "")
            assert drop_mm is not None
            busy_s = pick_time_s(robots[name], places[name], (answer.x_now_mm, answer.y_mm), drop_mm, speed_mm_s)
            if np.isinf(busy_s):  # lost to the rounding of x_now_mm, at the very edge of reach
                busy_s = TICK_S
                ledger.report(answer.id, name, "skipped")
            else:
                held[name], places[name] = answer.id, drop_mm
                yield now_s, busy_s
        else:
            busy_s = min(max(answer, 0.005), TICK_S)
        heapq.heappush(due, (now_s + busy_s, name))
