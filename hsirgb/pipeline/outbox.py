"""What the conductor tells the ledger, kept in order and told again if the ledger is lost before it answers."""

import time
from collections import deque
from typing import Any

from hsirgb.belt.encoders import BeltState
from hsirgb.pipeline.calls import Call, Link
from hsirgb.pipeline.health import Meter

MOST_IN_FLIGHT = 32
MOST_KEPT = 200  # older targets than these have passed the robots by the time that the ledger is back

ADVANCE = "advance_and_listen"

Message = tuple[Any, ...]  # a method, and its arguments


class Outbox:
    def __init__(self, ledger: Link) -> None:
        self.ledger, self._meter = ledger, Meter()
        self.silent_robots: list[str] = []
        self._unsent: deque[Message] = deque()
        self._sent: deque[tuple[Call, Message]] = deque()

    def __len__(self) -> int:
        return len(self._unsent) + len(self._sent)

    def measured(self) -> Meter:
        return self._meter.model_copy(deep=True, update={"waiting": len(self), "restarts": self.ledger.life})

    def advance(self, state: BeltState, clock_s: float) -> None:
        """Only the latest position matters, so none is kept for later."""
        if not self._unsent and len(self._sent) < MOST_IN_FLIGHT:
            self.tell(ADVANCE, state, clock_s)

    def tell(self, *message: Any) -> None:
        self._unsent.append(message)
        if len(self._unsent) > MOST_KEPT:
            # A withdrawal must get through, whatever else does not.
            del self._unsent[next((n for n, old in enumerate(self._unsent) if old[0] != "withdraw"), 0)]
        self.flush()

    def flush(self) -> None:
        while self._sent and self._sent[0][0].ready():
            if self._sent[0][0].succeeded():
                call, message = self._sent.popleft()
                self._meter.add(time.monotonic() - call.sent_at)
                self.silent_robots = call.value if message[0] == ADVANCE else self.silent_robots
            else:
                self._unsent.extendleft(message for _, message in reversed(self._sent))
                self._sent.clear()
        if not self.ledger.is_up():
            self._unsent = deque(message for message in self._unsent if message[0] != ADVANCE)
            return
        while self._unsent and len(self._sent) < MOST_IN_FLIGHT:
            message = self._unsent.popleft()
            self._sent.append((self.ledger.submit(*message), message))
