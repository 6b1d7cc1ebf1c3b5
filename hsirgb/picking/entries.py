"""One object's line in the ledger."""

import math
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from hsirgb.belt.encoders import BeltState, count_at, count_difference
from hsirgb.picking.targets import Outcome, Target
from hsirgb.site.plant import Belt
from hsirgb.site.settings import Recipe

if TYPE_CHECKING:
    from hsirgb.fusion.fuser import Decision

ROLLBACK_MM = 200.0


@dataclass
class Entry:
    target: Target
    outcomes: dict[str, Outcome | None] = field(default_factory=dict)  # by each robot that claimed it; None unreported
    on_belt: bool = True
    u_mm: float = 0.0  # in the running cell's belt frame, which is not stored

    @classmethod
    def issued(cls, number: int, decision: Decision, latch: BeltState, now_mm: float, belt: Belt) -> Self:
        grasp = decision.grasp
        target = Target(
            id=number,
            time_s=latch.time_s,
            count=count_at(latch.position_mm, belt.encoder),
            x_mm=round(grasp.u_mm + latch.position_mm, 1),
            y_mm=round(grasp.y_mm, 1),
            z_mm=None if decision.z_mm is None else round(decision.z_mm, 1),
            angle_deg=round(grasp.angle_deg, 1),
            length_mm=round(grasp.length_mm, 1),
            width_mm=round(grasp.width_mm, 1),
            bin=None,
            issued_count=count_at(now_mm, belt.encoder),
            issued_at=round(time.time(), 3),
            state="unwanted",
            **vars(decision.verdict),
        )
        return cls(target, u_mm=grasp.u_mm)

    def offer(self, recipe: Recipe, has_hsi: bool) -> None:
        """Let it wait for a robot, if the recipe gives it a bin."""
        guessed = has_hsi and self.target.sensors == "rgb" and not recipe.rgb_alone
        self.target.bin = None if guessed else recipe.bin_for(self.target.material, self.target.confidence)
        self.target.state = "offered" if self.target.bin else "unwanted"

    def write_off(self, cause: str) -> None:
        """It has left the robots' reach. The last robot's word on it stands, if there was one."""
        self.on_belt = False
        if self.target.state in ("offered", "claimed"):
            outcome = self.outcomes.get(self.target.robot or "")
            self.target.state, self.target.cause = (outcome, None) if outcome else ("expired", cause)

    def lies_under(self, decision: Decision) -> bool:
        apart_mm = math.hypot(self.u_mm - decision.grasp.u_mm, self.target.y_mm - decision.grasp.y_mm)
        return apart_mm < max(self.target.width_mm / 2, 1.0)

    def relocate(self, position_mm: float, belt: Belt) -> bool:
        """After a restart, find it again by its count. False if the encoder may have wrapped, or has gone back."""
        encoder = belt.encoder
        counts = float(count_difference(count_at(position_mm, encoder), self.target.count, encoder.modulus))
        moved_mm = counts / encoder.counts_per_mm
        turn_mm = encoder.modulus / encoder.counts_per_mm
        self.u_mm = self.target.x_mm + moved_mm - position_mm
        could_move_mm = (time.time() - self.target.issued_at) * belt.max_speed_mm_s
        return moved_mm > -ROLLBACK_MM and could_move_mm < moved_mm + turn_mm
