"""Who may do what. The site's token may do anything. The others derive from it, and every one of them may read."""

import hmac
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from hsirgb.site.plant import Belt

OPERATOR, VIEWER = "the operator", "a viewer"


def robot_holder(belt: str, robot: str) -> str:
    return f"robot {robot} of belt {belt}"


def sensors_holder(belt: str) -> str:
    return f"the sensors of belt {belt}"


def token_of(site_token: str, holder: str) -> str:
    return (
        site_token if holder == OPERATOR else hmac.new(site_token.encode(), holder.encode(), "sha256").hexdigest()[:32]
    )


@dataclass(frozen=True)
class Access:
    site_token: str
    holders: tuple[str, ...]

    @classmethod
    def to(cls, belts: Iterable[Belt], site_token: str) -> Self:
        holders = [OPERATOR, VIEWER]
        for belt in belts:
            holders += [sensors_holder(belt.name), *(robot_holder(belt.name, robot.name) for robot in belt.robots)]
        return cls(site_token, tuple(holders))

    @cached_property
    def _tokens(self) -> dict[str, bytes]:
        return {holder: token_of(self.site_token, holder).encode() for holder in self.holders}

    def holder(self, token: str) -> str | None:
        """None for a stranger."""
        return next((who for who, own in self._tokens.items() if hmac.compare_digest(own, token.encode())), None)
