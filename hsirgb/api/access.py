"""Who may do what. The site's token may do anything; each robot's, derived from it, acts only as that robot."""

import hmac
from dataclasses import dataclass

OPERATOR = "/operator"  # no robot can have this name


def robot_token(site_token: str, robot: str) -> str:
    return hmac.new(site_token.encode(), f"robot:{robot}".encode(), "sha256").hexdigest()[:32]


@dataclass(frozen=True)
class Access:
    site_token: str
    robots: tuple[str, ...]

    def holder(self, token: str) -> str | None:
        """OPERATOR, a robot's name, or None for a stranger."""
        known = {OPERATOR: self.site_token} | {robot: robot_token(self.site_token, robot) for robot in self.robots}
        return next((who for who, own in known.items() if hmac.compare_digest(own.encode(), token.encode())), None)
