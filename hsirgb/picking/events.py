"""The latest changes to targets, for those who follow them."""

from collections import deque

from hsirgb.picking.targets import Event, Target

EVENTS_KEPT = 5000


class EventLog:
    def __init__(self) -> None:
        self._events: deque[Event] = deque(maxlen=EVENTS_KEPT)
        self._latest = 0

    def add(self, target: Target) -> None:
        self._latest += 1
        self._events.append(Event(number=self._latest, target=target.model_copy()))

    def since(self, after: int | None) -> tuple[list[Event], int]:
        """The events after that number, or none if it is None, and the number of the latest."""
        if after is None:
            return [], self._latest
        # A number from the future is from before a restart, so everything is new to its holder.
        missed = self._latest - after if after <= self._latest else self._latest
        return [self._events[-back] for back in range(min(missed, len(self._events)), 0, -1)], self._latest
