"""A belt as the HTTP routes and the line protocol both see it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from hsirgb.errors import BadDataError, BusyError, ConflictError, InputError, NotFoundError, StageLostError
from hsirgb.picking.targets import BeltStatus, Claim
from hsirgb.pipeline.alarms import alarm
from hsirgb.pipeline.health import Health
from hsirgb.site.plant import Belt

MOST_WAIT_S = 30.0
POLL_S = 0.2  # a new target is a second or more from any robot, so this delays no pick
STATUSES: dict[type[Exception], int] = {
    NotFoundError: 404,
    ConflictError: 409,
    BadDataError: 422,
    BusyError: 429,
    InputError: 503,
    OSError: 503,
}

Caller = Callable[..., Awaitable[Any]]  # caller(method, *arguments) on one object, wherever it runs


def status_of(error: Exception) -> int:
    return next(status for kind, status in STATUSES.items() if isinstance(error, kind))


def local(target: object) -> Caller:
    async def call(method: str, *arguments: Any) -> Any:
        return attrgetter(method)(target)(*arguments)

    return call


@dataclass(frozen=True)
class Desk:
    belt: Belt
    call: Caller  # the ledger
    runner: Caller

    async def claim(self, robot: str, wait_s: float, has_left: Callable[[], Awaitable[bool]]) -> Claim | None:
        """Wait up to `wait_s` for a target, but claim none for a caller that has hung up."""
        deadline_s = time.monotonic() + wait_s
        while not isinstance(answer := await self.call("claim", robot), Claim):
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return None
            await asyncio.sleep(min(max(answer, 0.005), POLL_S, left_s))
            if await has_left():
                return None
        return answer

    async def status(self) -> BeltStatus:
        """A belt that is down must not hide the others."""
        try:
            return await self.call("status")
        except StageLostError:
            robots = [robot.name for robot in self.belt.robots]
            return BeltStatus(name=self.belt.name, robots=robots, **self.belt.encoder.model_dump())

    async def health(self) -> Health:
        try:
            return await self.runner("health")
        except StageLostError:
            where = f"Its node, {self.belt.node}," if self.belt.node else "It"
            return Health(alarms=[alarm("belt_down", f"{where} is starting or does not answer.")])
