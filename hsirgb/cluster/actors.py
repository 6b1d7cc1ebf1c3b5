"""Ray actors: thin shells, each around one plain object of the pipeline."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import ray
from ray.exceptions import RayActorError, RayTaskError

from hsirgb.api.desk import Desk
from hsirgb.errors import InputError


class Shell:
    def start(self, factory: Callable[..., Any], *arguments: Any) -> None:
        """Not a constructor, so that an error in it reaches the caller as itself."""
        cv2.setNumThreads(1)  # the stages share the cores already
        self.stage = factory(*arguments)
        gc.freeze()  # a full collection over all the imported modules would stall the belt for 100 ms

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.stage, method)(*arguments)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        cause: BaseException = error
        while isinstance(cause, RayTaskError):
            cause = cause.cause
        raise cause from error
    except RayActorError as error:
        raise InputError(f"one of the cell's processes died, so the cell has stopped: {error}") from None


class RayCalls:
    def submit(self, stage: Any, method: str, *arguments: Any) -> Any:
        return stage.call.remote(method, *arguments)

    def ready(self, future: Any, timeout_s: float) -> bool:
        return bool(ray.wait([future], timeout=timeout_s)[0])

    def result(self, future: Any) -> Any:
        with _plain_errors():
            return ray.get(future)


def remote_desk(ledger: Any) -> Desk:
    async def call(method: str, *arguments: Any) -> Any:
        with _plain_errors():
            return await ledger.call.remote(method, *arguments)

    return Desk(call)


class Actors:
    """Starts actors side by side, and stops them together."""

    def __init__(self) -> None:
        self._handles: list[Any] = []
        self._starting: list[Any] = []

    def start(self, role: str, factory: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        # A class for each role names its process. None reserves a CPU: there are more stages than two cores.
        handle = ray.remote(type(role.title(), (Shell,), {})).options(num_cpus=0, **options).remote()
        self._handles.append(handle)
        self._starting.append(handle.start.remote(factory, *arguments))
        return handle

    def wait(self) -> None:
        RayCalls().result(self._starting)

    def stop(self) -> None:
        for handle in self._handles:
            ray.kill(handle)
