"""Which target a robot should take next.

Times are in seconds from now. A robot moves in a straight line at its mean speed, meets the object, rides with it
while it grips, carries it to the bin and lets go.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from hsirgb.site.plant import Robot

# The columns of `Line.arms`.
FROM_X, TO_X, SPEED, GRIP, RELEASE, AT_X, AT_Y, FREE_IN = range(8)
MARGIN_S = 0.05  # for the answer to reach the robot
LEAD_S = 0.25  # a target is handed out no more than this before the robot must start for it
HORIZON_S = 20.0
CANDIDATES = 6
URGENCIES = (0.0, 0.05, 0.1)  # rules from the quickest first towards the oldest first; their mean steadies the choice
TIME_PRICE = 0.7  # a typical pick's time could be spent on objects not yet seen, and is worth this share of one
FAVOUR = 0.3

Point = tuple[float, float]


class Line(NamedTuple):
    speed_mm_s: float
    arms: np.ndarray  # (robots, 8), upstream first
    objects: np.ndarray  # (n, 3) x, y and value
    drops: np.ndarray  # (robots, n, 2) where each would drop each; NaN if it cannot take it


def arm_row(robot: Robot, at_mm: Point, free_in_s: float = 0.0) -> list[float]:
    return [robot.from_x_mm, robot.to_x_mm, robot.speed_mm_s, robot.grip_s, robot.release_s, *at_mm, free_in_s]


def pick_time_s(robot: Robot, at_mm: Point, object_mm: Point, drop_mm: Point, speed_mm_s: float) -> float:
    return plan_pick(np.array(arm_row(robot, at_mm)), *at_mm, 0.0, *object_mm, *drop_mm, speed_mm_s)[1]


@njit(cache=True)
def plan_pick(
    arm: np.ndarray,
    at_x: float,
    at_y: float,
    start_s: float,
    x: float,
    y: float,
    drop_x: float,
    drop_y: float,
    speed: float,
) -> tuple[float, float]:
    """How long the robot would stand waiting for this object, and when it would be done. Infinite if it cannot."""
    ahead, beside = x + speed * start_s - at_x, y - at_y
    closing = arm[SPEED] ** 2 - speed**2
    if np.isnan(drop_x) or closing <= 0 or x + speed * start_s > arm[TO_X]:
        return np.inf, np.inf
    meet_s = start_s + (ahead * speed + np.sqrt((ahead * speed) ** 2 + closing * (ahead**2 + beside**2))) / closing
    wait_s = 0.0
    if x + speed * meet_s < arm[FROM_X]:
        if speed * HORIZON_S < arm[FROM_X] - x:
            return np.inf, np.inf
        meet_s = (arm[FROM_X] - x) / speed
        wait_s = meet_s - start_s - np.hypot(arm[FROM_X] - at_x, beside) / arm[SPEED]
    lifted_x = x + speed * (meet_s + arm[GRIP])
    if not arm[FROM_X] - 1e-6 <= lifted_x <= arm[TO_X] - speed * MARGIN_S:
        return np.inf, np.inf
    return wait_s, meet_s + arm[GRIP] + np.hypot(drop_x - lifted_x, drop_y - y) / arm[SPEED] + arm[RELEASE]


@njit(cache=True)
def _options(line: Line, robot: int) -> tuple[np.ndarray, np.ndarray]:
    arm, objects, drops = line.arms[robot], line.objects, line.drops[robot]
    waits, ends = np.empty(len(objects)), np.empty(len(objects))
    for n in range(len(objects)):
        waits[n], ends[n] = plan_pick(
            arm, arm[AT_X], arm[AT_Y], 0.0, objects[n, 0], objects[n, 1], drops[n, 0], drops[n, 1], line.speed_mm_s
        )
    return waits, ends


@njit(cache=True)
def _play_out(
    line: Line, robot: int, first: int, first_end_s: float, urgency: float, price: float, favours_s: np.ndarray
) -> float:
    """What the line would gain, less the price of its time, if `robot` took `first` and all then followed a rule."""
    objects, speed = line.objects, line.speed_mm_s
    taken = np.zeros(len(objects), np.bool_)
    taken[first] = True
    # The first pick's time is the only one that is sure to be spent, so it counts twice.
    gain = objects[first, 2] - 2 * price * first_end_s
    for number in range(len(line.arms)):
        arm, drops = line.arms[number], line.drops[number]
        x, y, now_s = arm[AT_X], arm[AT_Y], arm[FREE_IN]
        if number == robot:
            x, y, now_s = drops[first, 0], drops[first, 1], first_end_s
        while True:
            best, best_cost, best_wait_s, best_end_s = -1, np.inf, 0.0, 0.0
            for n in range(len(objects)):
                if taken[n]:
                    continue
                wait_s, end_s = plan_pick(
                    arm, x, y, now_s, objects[n, 0], objects[n, 1], drops[n, 0], drops[n, 1], speed
                )
                slack_s = (arm[TO_X] - objects[n, 0]) / max(speed, 1.0) - now_s
                cost = (end_s - now_s + urgency * slack_s - favours_s[number, n]) / objects[n, 2]
                if end_s < np.inf and cost < best_cost:
                    best, best_cost, best_wait_s, best_end_s = n, cost, max(wait_s, 0.0), end_s
            if best < 0:
                break
            taken[best] = True
            gain += objects[best, 2] - price * (best_end_s - now_s - best_wait_s)
            x, y, now_s = drops[best, 0], drops[best, 1], best_end_s
    return gain


def _look_ahead(line: Line, robot: int, candidates: list[int], ends_s: np.ndarray) -> int:
    # Each robot's way across the belt to each object and back. What is far for all downstream is better taken now.
    across_s = 2 * np.abs(line.drops[..., 1] - line.objects[:, 1]) / line.arms[:, SPEED, None]
    typical_s = np.nanmean(across_s) + line.arms[robot, GRIP] + line.arms[robot, RELEASE]
    downstream_s = np.vstack([np.fmin(across_s[1:], typical_s), np.full(len(line.objects), typical_s)])
    favours_s = FAVOUR * np.minimum.accumulate(downstream_s[::-1])[::-1]
    price = TIME_PRICE * line.objects[:, 2].mean() / max(typical_s, MARGIN_S)
    gains = [
        [_play_out(line, robot, n, ends_s[n], urgency, price, favours_s) for urgency in URGENCIES] for n in candidates
    ]
    return candidates[np.sum(gains, axis=1).argmax()]


def choose(line: Line, robot: int, rule: str) -> tuple[int | None, float]:
    """The object to hand out now and when the robot will be done with it; or None, and when to ask again."""
    waits_s, ends_s = _options(line, robot)
    ready = np.flatnonzero(waits_s <= LEAD_S)
    if not len(ready):
        return None, float(waits_s.min(initial=np.inf)) - LEAD_S
    if rule == "fifo":
        best = ready[line.objects[ready, 0].argmax()]
    elif rule == "shortest":
        best = ready[ends_s[ready].argmin()]
    else:
        best = _look_ahead(
            line, robot, ready[np.argsort(ends_s[ready] / line.objects[ready, 2])[:CANDIDATES]].tolist(), ends_s
        )
    return int(best), float(ends_s[best])


def warm_up(rule: str) -> None:
    """Compile now, before a robot is waiting."""
    arms = np.array([arm_row(Robot(name="any", from_x_mm=0, to_x_mm=1000), (0, 0))], float)
    choose(Line(0.0, arms, np.ones((1, 3)), np.ones((1, 1, 2))), 0, rule)
