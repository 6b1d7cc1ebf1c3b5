"""What the ledger tells robots and operators. The API and its client share these types."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field

Outcome = Literal["picked", "failed", "skipped"]
State = Literal["offered", "claimed", "picked", "failed", "skipped", "expired", "unwanted"]


class Target(BaseModel):
    """One physical object, in the cell frame. It is at `x_mm + (count_now - count) / counts_per_mm`."""

    id: int
    time_s: float = Field(description="When it was latched, on the source's clock.")
    count: int = Field(description="The belt encoder's count at the latch.")
    x_mm: float
    y_mm: float
    z_mm: float | None = Field(description="Its height, or null where it could not be measured.")
    angle_deg: float = Field(description="Of its long side, from x towards y.")
    length_mm: float
    width_mm: float
    material: str
    confidence: float
    bin: str | None = Field(description="Null if it is to stay on the belt.")
    rgb_material: str
    hsi_material: str
    sensors: str = Field(description="Which cameras had a say: both, rgb or hsi.")
    issued_count: int
    issued_at: float = Field(description="Seconds since 1970, UTC.")
    latency_ms: float | None = Field(None, description="From its last frame to this target. Null in a replay.")
    state: State
    robot: str | None = Field(None, description="The robot that holds it, or last did.")
    cause: str | None = Field(None, description="Why it expired: late, no_robot, busy, abandoned, encoder or stopped.")


class Pose(BaseModel):
    """A target in one robot's own frame, at the latch."""

    x_mm: float
    y_mm: float
    z_mm: float
    angle_deg: float
    last_x_mm: float = Field(description="With last_y_mm and last_z_mm: the last place where the robot can reach it.")
    last_y_mm: float
    last_z_mm: float


class Claim(Target):
    pose: Pose = Field(description="In the cell frame, until the robot's own has been fitted.")
    last_count: int = Field(description="The count at which it leaves the robot's reach.")
    x_now_mm: float
    speed_mm_s: float


class Result(BaseModel):
    robot: str = Field(max_length=32)
    outcome: Outcome


class RobotStatus(BaseModel):
    name: str
    silent: bool
    holds: int | None
    full_bins: list[str]
    belt_direction: tuple[float, float, float] = Field(description="The way the belt runs, in the robot's frame.")


class BeltStatus(BaseModel):
    name: str
    robots: list[str]
    counts_per_mm: float
    modulus: int
    running: bool = False
    count: int | None = None
    speed_mm_s: float = 0.0
    on_belt: int = Field(default=0, description="Objects whose fate is still open.")
    counts: dict[str, int] = Field(default={}, description="How the others ended, since the cell started.")
    robot_status: list[RobotStatus] = []


class Event(BaseModel):
    number: int
    target: Target


class HistoryPage(BaseModel):
    targets: list[Target]
    next: int | None = Field(description="Pass this as `after` for the next page. Null at the end.")


class Minute(BaseModel):
    at: int = Field(description="Its start, in seconds since 1970.")
    objects: int = 0
    picks: dict[str, int] = Field(default={}, description="By robot.")
    mean_latency_ms: float | None = None
    worst_latency_ms: float | None = None


class Shift(BaseModel):
    since: float
    until: float
    materials: dict[str, dict[str, int]] = Field(description="How many of each are in each state.")
    missed: dict[str, int] = Field(description="Wanted objects that were not picked, by cause.")
    minutes: list[Minute] = Field(description="Those in which something came.")


class Reviewed(BaseModel):
    id: int = Field(description="In the gallery; not the target's.")
    seen_at: float
    material: str
    confidence: float
    rgb_material: str
    hsi_material: str
    label: str | None
    evidence: dict[str, Any]
    photo: str | None = Field(description="A data URL, as is hsi_map.")
    hsi_map: str | None


class GalleryPage(BaseModel):
    objects: list[Reviewed]
    unlabelled: int
    labelled: int


def all_pages(page_after: Callable[[int], HistoryPage]) -> Iterator[list[Target]]:
    after: int | None = 0
    while after is not None:
        page = page_after(after)
        yield page.targets
        after = page.next
