"""A plant's layout, as `plant.yaml` states it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from hsirgb.site.artefacts import Strict
from hsirgb.site.wiring import Sources

Name = Annotated[str, Field(pattern=r"^\w[\w.-]{0,31}$")]  # names stand in URLs


class Encoder(Strict):
    counts_per_mm: PositiveFloat
    modulus: Annotated[int, Field(ge=256, le=2**32)]


class HsiCamera(Strict):
    columns: Annotated[int, Field(ge=16, le=8192)]
    lines_per_s: PositiveFloat
    upstream_mm: PositiveFloat
    height_mm: PositiveFloat
    saturation_count: PositiveFloat
    encoder: Encoder


class RgbCamera(Strict):
    frames_per_s: PositiveFloat
    height_mm: PositiveFloat
    view_length_mm: PositiveFloat


class Robot(Strict):
    name: Name
    from_x_mm: float
    to_x_mm: float
    from_y_mm: float = -1e4
    to_y_mm: float = 1e4
    # Where it lets go, as (x from the middle of its zone, y). With no `bins` it takes any, and drops all at the chute.
    chute_mm: tuple[float, float] = (0.0, 500.0)
    bins: dict[str, tuple[float, float]] | None = None
    speed_mm_s: PositiveFloat = 2500.0  # the mean over a move, speeding up and slowing down included
    grip_s: NonNegativeFloat = 0.15
    release_s: NonNegativeFloat = 0.15

    @property
    def home_mm(self) -> tuple[float, float]:
        return (self.from_x_mm + self.to_x_mm) / 2 + self.chute_mm[0], self.chute_mm[1]

    def drop_mm(self, bin_name: str) -> tuple[float, float] | None:
        """Where that bin is in the cell frame, or None if this robot has none."""
        place = self.chute_mm if self.bins is None else self.bins.get(bin_name)
        return ((self.from_x_mm + self.to_x_mm) / 2 + place[0], place[1]) if place else None

    @model_validator(mode="after")
    def _has_a_zone(self) -> Self:
        for axis, start, end in (("x", self.from_x_mm, self.to_x_mm), ("y", self.from_y_mm, self.to_y_mm)):
            if end <= start:
                raise ValueError(f"robot {self.name} reaches from {axis} = {start:g} to {end:g} mm: nowhere")
        return self


class Belt(Strict):
    name: Name
    width_mm: PositiveFloat
    max_speed_mm_s: PositiveFloat
    max_object_height_mm: NonNegativeFloat
    row_pitch_mm: Annotated[float, Field(ge=0.05, le=20)]
    decision_x_mm: float
    encoder: Encoder
    hsi_camera: HsiCamera
    rgb_camera: RgbCamera
    sources: Sources = Sources()
    node: Name | None = None  # the hsirgb.node label of the machine that its sensors are wired to
    robots: list[Robot]

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        names = [robot.name for robot in self.robots]
        for robot in self.robots:
            if names.count(robot.name) > 1:
                raise ValueError(f"two robots are named {robot.name}")
            if robot.from_x_mm < self.decision_x_mm:
                raise ValueError(
                    f"robot {robot.name} starts at x = {robot.from_x_mm:g} mm, "
                    f"before the point of decision at {self.decision_x_mm:g} mm"
                )
            if robot.to_x_mm - robot.from_x_mm <= robot.grip_s * self.max_speed_mm_s:
                raise ValueError(
                    f"robot {robot.name} reaches over {robot.to_x_mm - robot.from_x_mm:g} mm, but the belt moves "
                    f"{robot.grip_s * self.max_speed_mm_s:g} mm while it grips"
                )
        lowest_mm = min(self.hsi_camera.height_mm, self.rgb_camera.height_mm)
        if 2 * self.max_object_height_mm > lowest_mm:
            raise ValueError(
                f"objects {self.max_object_height_mm:g} mm high need cameras at least twice as high; "
                f"the lower one is at {lowest_mm:g} mm"
            )
        half_range_mm = self.encoder.modulus / self.encoder.counts_per_mm / 2
        last_x_mm = max((robot.to_x_mm for robot in self.robots), default=self.decision_x_mm)
        if last_x_mm > half_range_mm:
            raise ValueError(
                f"the encoder tells positions apart over {half_range_mm:g} mm, half its range, "
                f"but targets travel to x = {last_x_mm:g} mm"
            )
        return self


class Board(Strict):
    """An OpenCV GridBoard of ArUco markers."""

    dictionary: Annotated[str, Field(pattern=r"^DICT_[4-7]X[4-7]_(50|100|250|1000)$")]
    columns: PositiveInt
    rows: PositiveInt
    marker_mm: PositiveFloat
    gap_mm: PositiveFloat


class Plant(Strict):
    format_version: Literal[1]
    belt: Belt
    belts: Annotated[dict[Name, dict[str, Any]], Field(max_length=64)] = {}  # each is `belt`, with these changes
    board: Board
