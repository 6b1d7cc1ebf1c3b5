"""What the console needs to draw a belt."""

from typing import Self

from pydantic import BaseModel, Field

from hsirgb.pipeline.cell import Cell
from hsirgb.rgb.pictures import colour_of
from hsirgb.site.plant import Robot
from hsirgb.site.settings import UNKNOWN

UNKNOWN_COLOUR = "#a5a5a5"  # as in the HSI's map


class Layout(BaseModel):
    running: bool = Field(description="False where only a capture is being reviewed.")
    width_mm: float
    scan_x_mm: float | None
    view_mm: tuple[float, float]
    robots: list[Robot]
    answers: list[str] = Field(description="The materials that the cell can decide on.")
    colours: dict[str, str]

    @classmethod
    def of(cls, cell: Cell, running: bool) -> Self:
        belt, judge = cell.settings.plant.belt, cell.judge
        colours = {name: f"#{bytes(colour_of(n)[::-1]).hex()}" for n, name in enumerate(judge.materials)}
        return cls(
            running=running,
            width_mm=belt.width_mm,
            scan_x_mm=cell.calibration.hsi_x_mm[-1] if judge.hsi_classes else None,
            view_mm=cell.calibration.view_mm,
            robots=belt.robots,
            answers=judge.answers,
            colours=colours | {UNKNOWN: UNKNOWN_COLOUR},
        )
