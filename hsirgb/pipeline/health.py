"""What a running belt says of itself. The API and its client share these types."""

from bisect import bisect_left

from pydantic import BaseModel, Field

LATENCY_BOUNDS_S = (0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.4, 0.7, 1.0, 2.5)


class Alarm(BaseModel):
    name: str
    stops_sorting: bool = Field(description="Whether the belt is not ready while it lasts.")
    title: str
    detail: str
    action: str
    since: float = Field(description="Seconds since 1970, UTC.")


class Tally(BaseModel):
    read: int = 0
    scored: int = 0
    skipped: int = Field(default=0, description="On purpose.")
    dropped: int = Field(default=0, description="For lack of time, or of a working stage.")

    def add_dropped(self, count: int) -> None:
        self.read += count
        self.dropped += count


class Meter(BaseModel):
    """One stage's work, timed until the stage was done: from its input's arrival, or for the ledger from the call."""

    waiting: int = 0
    restarts: int = 0
    total_s: float = 0.0
    buckets: list[int] = Field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS_S) + 1))

    def add(self, seconds: float) -> None:
        self.total_s += seconds
        self.buckets[bisect_left(LATENCY_BOUNDS_S, seconds)] += 1


class RunReport(BaseModel):
    capture_s: float = 0.0
    processing_s: float = 0.0
    lines: Tally = Field(default_factory=Tally)
    frames: Tally = Field(default_factory=Tally)
    frames_resent: int = 0
    objects: int = 0
    encoder_disagreements: int = 0
    alarms: list[str] = Field(default=[], description="The name of every alarm that was raised.")


class Health(BaseModel):
    running: bool = False
    finished: bool = False
    failure: str | None = None
    release: int | None = None
    started_at: float | None = None
    report: RunReport = Field(default_factory=RunReport)
    stages: dict[str, Meter] = {}
    alarms: list[Alarm] = []

    @property
    def ready(self) -> bool:
        return self.running and not any(alarm.stops_sorting for alarm in self.alarms)


class Models(BaseModel):
    release: int = Field(description="The one that is live, or on its way.")
    earlier: list[int] = Field(description="Those that a rollback goes to, the last first.")
    belts: dict[str, int | None] = Field(description="The release that each belt runs now.")
    replicas: int = Field(description="How many detector replicas each model should have.")
    ready_replicas: list[str]
