"""One served belt: its conductor in a thread, under orders from whoever keeps the plant."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from hsirgb.errors import ConflictError, InputError, StageLostError
from hsirgb.pipeline.alarms import alarm
from hsirgb.pipeline.calls import Calls
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.conductor import Conductor
from hsirgb.pipeline.health import Health
from hsirgb.pipeline.layout import Layout
from hsirgb.pipeline.views import BeltView
from hsirgb.sources.events import Source
from hsirgb.sources.live import LiveSource
from hsirgb.sources.tap import Tap

VIEW_S = 0.25  # every console shares one view for this long
RETRY_S = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Orders:
    go: bool  # robots can be served, so a recording may begin
    stop: bool
    started_at: float | None  # when the belt began, if that was before this runner
    release: int
    replicas: list[str]  # those of that release that are ready
    cell: Cell | None  # that release, if the belt runs another


class BeltRunner:
    def __init__(self, cell: Cell, release: int, source: Source, calls: Calls, ledger: tuple[Any, ...]) -> None:
        self.cell, self.release, self.source, self.calls, self.ledger = cell, release, source, calls, ledger
        self.conductor = self._new_conductor()
        self._go, self._stop = threading.Event(), threading.Event()
        self._started_at: float | None = None
        self._failure: str | None = None
        self._waiting_for: list[str] = []
        self._replicas: list[str] | None = None
        self._view: tuple[float, BeltView | None] = (0.0, None)
        self._viewing = threading.Lock()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def attend(self, orders: Orders) -> Health:
        conductor = self.conductor
        self._started_at = self._started_at or orders.started_at
        if orders.cell and orders.release != self.release:
            self.cell, self.release = orders.cell, orders.release
            conductor.errands.put(partial(_switch, conductor, orders.cell, orders.replicas))
        if orders.release == self.release and orders.replicas != self._replicas:
            self._replicas = orders.replicas
            conductor.errands.put(partial(conductor.flow.pool.use, orders.replicas))
        if orders.go:
            self._go.set()
        if orders.stop:
            self._stop.set()
            conductor.stopping = True
        return self.health()

    def health(self) -> Health:
        health, finished = self.conductor.health, not self._thread.is_alive()
        if self._failure:
            health = Health(report=health.report, alarms=[alarm("belt_down", f"Cause: {self._failure}.")])
        elif not health.running and self._waiting_for and self._started_at:
            health = Health(alarms=[alarm("stage_down", f"It is waiting for: {', '.join(self._waiting_for)}.")])
        facts = {"release": self.release, "started_at": self._started_at, "failure": self._failure}
        return health.model_copy(update=facts | {"finished": finished, "running": health.running and not finished})

    @property
    def live(self) -> LiveSource:
        if not isinstance(self.source, LiveSource):
            raise ConflictError(f"this belt plays {self.source.name}, and takes nothing by push")
        return self.source

    def layout(self) -> Layout:
        return Layout.of(self.cell, running=True)

    def view(self) -> BeltView | None:
        with self._viewing, suppress(StageLostError):
            if time.monotonic() - self._view[0] > VIEW_S:
                future = self.calls.submit(self.conductor.flow.links["fusion"].name, "view")
                self._view = (time.monotonic(), self.calls.result(future))
        return self._view[1]

    def close(self) -> None:
        self._stop.set()
        self.conductor.stopping = True
        self._thread.join()

    def _new_conductor(self) -> Conductor:
        return Conductor(self.cell, self.source, self.calls, self.ledger, real_time=True, pictures=True)

    def _run(self) -> None:
        """A recording ends at its first failure. A live belt is tried again for as long as it is served."""
        while not self._stop.is_set():
            try:
                self._conduct()
                return
            except Exception as error:
                if not isinstance(error, InputError | OSError):
                    log.exception("belt %s failed", self.cell.settings.plant.belt.name)
                self._failure = str(error) or type(error).__name__
            if not self.source.live or self._stop.wait(RETRY_S):
                return
            self.conductor, self._replicas = self._new_conductor(), None

    def _conduct(self) -> None:
        conductor = self.conductor
        while (waiting_for := conductor.down()) or not self._go.is_set():
            self._waiting_for = waiting_for
            if self._stop.wait(0.02):
                return
        self._failure, self._started_at = None, self._started_at or time.time()
        tap = Tap(self.source) if isinstance(self.source, LiveSource) else None
        if tap:
            conductor.on_event = tap.add
        try:
            conductor.run(self._started_at)
        finally:
            if tap:
                tap.close()


def _switch(conductor: Conductor, cell: Cell, replicas: list[str]) -> None:
    conductor.flow.switch(cell)
    conductor.flow.pool.use(replicas)
