"""How stages are called, in this process or in Ray actors, and how one that is lost is started again."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Protocol

from hsirgb.errors import InputError, StageLostError

START = "start"  # the one method that is the shell's own
RETRY_S = 0.2


class Shell:
    """Holds one stage. It is empty when its process is new, so whoever relies on the stage finds out, and starts it."""

    def __init__(self) -> None:
        self.stage: Any = None

    def call(self, method: str, *arguments: Any) -> Any:
        if method == START:
            return self.start(*arguments)
        if self.stage is None:
            raise StageLostError("a part of the cell is starting")
        return attrgetter(method)(self.stage)(*arguments)

    def start(self, factory: Callable[..., Any], *arguments: Any) -> None:
        old, self.stage = self.stage, None
        if hasattr(old, "close"):
            old.close()
        self.stage = factory(*arguments)


class Calls(Protocol):
    """Stages go by name. Calls to one run in order, and a future may be passed on as an argument."""

    def submit(self, stage: str, method: str, *arguments: Any) -> Any: ...

    def share(self, value: Any) -> Any:
        """A future for a value that several calls will take."""

    def wait(self, futures: list[Any], timeout_s: float) -> bool:
        """Whether any of them is ready."""

    def result(self, future: Any) -> Any: ...


class DirectCalls:
    """Each call runs at once. Its future is its result, or the error that it raised."""

    def __init__(self) -> None:
        self.shells: dict[str, Shell] = defaultdict(Shell)

    def submit(self, stage: str, method: str, *arguments: Any) -> Any:
        try:
            return self.shells[stage].call(method, *map(self.result, arguments))
        except InputError as error:
            return error

    def share(self, value: Any) -> Any:
        return value

    def wait(self, futures: list[Any], timeout_s: float) -> bool:
        return True

    def result(self, future: Any) -> Any:
        if isinstance(future, InputError):
            raise future
        return future


class Link:
    """One stage, with the recipe that starts it. If it `mends`, a loss is made good; otherwise it is an error."""

    def __init__(self, calls: Calls, name: str, mends: bool, *recipe: Any) -> None:
        self.calls, self.name, self.mends, self.recipe = calls, name, mends, recipe
        self.life = 0  # how many times it has been lost
        self._up, self._retry_at = False, 0.0
        self._starting: Call | None = None

    def is_up(self) -> bool:
        """It never waits, but moves a start along."""
        if self._starting and self._starting.ready():
            starting, self._starting = self._starting, None
            self._up = starting.succeeded() and starting.life == self.life
        if not self._up and not self._starting and time.monotonic() >= self._retry_at:
            self._starting = self.submit(START, *self.recipe)
        return self._up

    def adopt(self) -> None:
        """Take it to be running already, until a call shows otherwise."""
        self._up = True

    def renew(self, *recipe: Any) -> None:
        """Start it afresh, after the calls made so far."""
        self.recipe = recipe or self.recipe
        self._starting = self.submit(START, *self.recipe)

    def submit(self, method: str, *arguments: Any) -> Call:
        return Call(self, self.calls.submit(self.name, method, *arguments), self.life, time.monotonic())

    def lose(self) -> None:
        self.life += 1
        self._up, self._retry_at = False, time.monotonic() + RETRY_S


@dataclass
class Call:
    link: Link
    future: Any
    life: int
    sent_at: float
    value: Any = None

    def ready(self, timeout_s: float = 0.0) -> bool:
        return self.link.calls.wait([self.future], timeout_s)

    def succeeded(self) -> bool:
        """Waits for it. The stage's own errors are raised."""
        try:
            self.value = self.link.calls.result(self.future)
        except StageLostError:
            if not self.link.mends:
                raise
            if self.life == self.link.life:  # all the calls in flight fail together, for one loss
                self.link.lose()
            return False
        return True
