"""Ray actors: named shells, each around one plain object of the pipeline, and the ways of calling them."""

import asyncio
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import cv2
import ray
from ray.exceptions import RayError, RayTaskError

from hsirgb.errors import StageLostError
from hsirgb.pipeline.calls import Shell

# Calls to these overlap: a replica batches them, and a belt's sensors are pushed while it reports its health.
THREADS = {"detector": 64, "conductor": 8}
ANSWER_S = 2.5


class ActorShell(Shell):
    def __init__(self) -> None:
        super().__init__()
        gc.set_threshold(100_000)  # until its stage is imported: collecting would take a fifth of that time

    def start(self, factory: Callable[..., Any], *arguments: Any) -> None:
        cv2.setNumThreads(1)  # the stages share the cores already
        is_first = self.stage is None
        super().start(factory, *arguments)
        if is_first:
            gc.freeze()  # a full collection over all the imported modules would stall the belt for 100 ms
            gc.set_threshold(700)


@cache
def _actor_class(role: str) -> Any:
    """A class for each role names its process."""
    return ray.remote(type(role.title(), (ActorShell,), {}))


def create_actor(namespace: str, name: str, **options: Any) -> None:
    """It outlives its maker, and reserves no CPU: there are more stages than two cores."""
    role = name.split("/")[0]
    options |= {"name": name, "namespace": namespace, "lifetime": "detached", "max_concurrency": THREADS.get(role, 1)}
    _actor_class(role).options(num_cpus=0, **options).remote()


def actor_names(namespace: str) -> set[str]:
    return {found["name"] for found in ray.util.list_named_actors(True) if found["namespace"] == namespace}


def kill_actor(namespace: str, name: str) -> None:
    with suppress(ValueError):
        ray.kill(ray.get_actor(name, namespace))


class RayCalls:
    """An actor that dies is made anew under its old name, so a name is looked up again after any loss."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self._handles: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RayCalls, (self.namespace,)

    def submit(self, stage: str, method: str, *arguments: Any) -> Any:
        for lost in (argument for argument in arguments if isinstance(argument, StageLostError)):
            return lost
        try:
            handle = self._handles.get(stage) or self._handles.setdefault(stage, ray.get_actor(stage, self.namespace))
        except ValueError:
            return StageLostError(f"{stage} is starting")
        return handle.call.remote(method, *arguments)

    def share(self, value: Any) -> Any:
        return ray.put(value)

    def wait(self, futures: list[Any], timeout_s: float) -> bool:
        lost = any(isinstance(future, StageLostError) for future in futures)
        return lost or bool(ray.wait(futures, timeout=timeout_s, fetch_local=False)[0])

    def result(self, future: Any) -> Any:
        with self.plain_errors(future):
            return ray.get(future)

    @contextmanager
    def plain_errors(self, future: Any) -> Iterator[None]:
        if isinstance(future, StageLostError):
            raise future
        try:
            yield
        except RayError as error:
            cause: BaseException = error
            while isinstance(cause, RayTaskError):
                cause = cause.cause
            if not isinstance(cause, RayError):
                raise cause from None
            self._handles = {}
            raise StageLostError(f"one of the cell's processes has died ({type(cause).__name__})") from None


class RemoteCaller:
    """For the API. While an actor owes an overdue answer, it is sent nothing more, so nothing piles up behind it."""

    def __init__(self, calls: RayCalls, stage: str, patience_s: float = ANSWER_S) -> None:
        self.calls, self.stage, self.patience_s = calls, stage, patience_s
        self._overdue: Any = None

    async def __call__(self, method: str, *arguments: Any) -> Any:
        if self._overdue is not None and not self.calls.wait([self._overdue], 0.0):
            raise StageLostError(f"{self.stage} does not answer")
        self._overdue = None
        future = self.calls.submit(self.stage, method, *arguments)
        try:
            with self.calls.plain_errors(future):
                async with asyncio.timeout(self.patience_s):
                    return await future
        except TimeoutError:
            self._overdue = future
            raise StageLostError(f"{self.stage} does not answer") from None
