"""A belt's side of the detector pool: which replica gets a frame, and who gets it next if that one is lost."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hsirgb.errors import StageLostError
from hsirgb.pipeline.calls import Calls
from hsirgb.rgb.detections import Detections
from hsirgb.rgb.images import Size

# Shares of the deadline. A living replica starts a frame or refuses it within the first, so one that has said nothing
# by the second is probably lost. Its peer has until the third.
PATIENCE, SILENCE, LAST_CHANCE = 0.35, 0.6, 1.25
MOST_OWED = 8
SHUNNED_S = 0.5


@dataclass
class Ticket:
    image: np.ndarray
    shared: Any  # the image's future
    taken_at: float
    futures: dict[str, Any] = field(default_factory=dict)  # by replica, while it may yet answer
    tried: set[str] = field(default_factory=set)
    sent_at: float = 0.0
    detections: Detections | None = None
    done: bool = False


class Pool:
    def __init__(self, calls: Calls, belt: str, frame_size: Size, deadline_s: float | None) -> None:
        """With no deadline every frame is waited for, and the loss of the last replica is an error."""
        self.calls, self.belt, self.frame_size, self.deadline_s = calls, belt, frame_size, deadline_s or np.inf
        self.replicas: list[str] = []
        self.resent = 0
        self._owed: dict[str, list[tuple[Any, float]]] = defaultdict(list)
        self._failed_at: dict[str, float] = {}

    def use(self, replicas: list[str]) -> None:
        self.replicas = replicas
        for gone in self._owed.keys() - set(replicas):
            del self._owed[gone]
        self._failed_at = {name: moment for name, moment in self._failed_at.items() if name in replicas}

    def submit(self, image: np.ndarray) -> Ticket:
        ticket = Ticket(image, self.calls.share(image), time.monotonic())
        self._send(ticket)
        return ticket

    def poll(self, ticket: Ticket) -> bool:
        """Whether it is done: answered, refused or given up on."""
        for name, future in list(ticket.futures.items()):
            if not ticket.done and self.calls.wait([future], 0.0):
                del ticket.futures[name]
                try:
                    ticket.detections = self.calls.result(future)
                    ticket.done = True
                except StageLostError:
                    self._failed_at[name] = time.monotonic()
                    if not self._send(ticket) and self.deadline_s == np.inf:
                        raise
        now = time.monotonic()
        if not ticket.done and len(ticket.tried) == 1 and now - ticket.sent_at > SILENCE * self.deadline_s:
            self._send(ticket)
        ticket.done = ticket.done or not ticket.futures or now - ticket.taken_at > LAST_CHANCE * self.deadline_s
        return ticket.done

    def backlog_s(self) -> float:
        """How long the least busy replica has owed an answer."""
        self._forget_answered()
        now = time.monotonic()
        return min((now - owed[0][1] if (owed := self._owed[name]) else 0.0 for name in self.replicas), default=0.0)

    def _forget_answered(self) -> None:
        for name in self.replicas:
            self._owed[name] = [owed for owed in self._owed[name] if not self.calls.wait([owed[0]], 0.0)]

    def _send(self, ticket: Ticket) -> bool:
        self._forget_answered()
        now = time.monotonic()

        def burden(name: str) -> tuple[bool, int]:
            owed = self._owed[name]
            return bool(owed) and now - owed[0][1] > SILENCE * self.deadline_s, len(owed)

        fit = [
            name
            for name in self.replicas
            if name not in ticket.tried
            and now - self._failed_at.get(name, -np.inf) > SHUNNED_S
            and (len(self._owed[name]) < MOST_OWED or self.deadline_s == np.inf)
        ]
        if not fit:
            return False
        name = min(fit, key=burden)
        self.replicas = [other for other in self.replicas if other != name] + [name]  # equals take turns
        # A lost node may hold a copy of the shared image. Ray could ask it for that, and wait for seconds.
        image = ticket.image if ticket.tried else ticket.shared
        future = self.calls.submit(name, "detect", self.belt, image, self.frame_size, PATIENCE * self.deadline_s)
        self._owed[name].append((future, now))
        self.resent += bool(ticket.tried)
        ticket.futures[name], ticket.sent_at = future, now
        ticket.tried.add(name)
        return True
