"""A belt's ledger as the HTTP routes and the line protocol both see it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

from hsirgb.errors import InputError
from hsirgb.picking.targets import Claim, ConflictError, NotFoundError

MOST_WAIT_S = 30.0
POLL_S = 0.2  # a new target is a second or more from any robot, so this delays no pick
STATUSES: dict[type[Exception], int] = {NotFoundError: 404, ConflictError: 409, InputError: 503, OSError: 503}


def status_of(error: Exception) -> int:
    return next(status for kind, status in STATUSES.items() if isinstance(error, kind))


@dataclass(frozen=True)
class Desk:
    call: Callable[..., Awaitable[Any]]  # call(method, *arguments) on the ledger, wherever it runs

    @classmethod
    def local(cls, ledger: Any) -> Self:
        async def call(method: str, *arguments: Any) -> Any:
            return getattr(ledger, method)(*arguments)

        return cls(call)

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
