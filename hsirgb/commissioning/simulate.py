"""`simulate`: captures of the drawn belt, with their truth, for trying commissioning without cameras."""

from pathlib import Path
from typing import Literal

from hsirgb.site.settings import Settings
from hsirgb.sources.capture import Capture
from hsirgb.sources.recording import record
from hsirgb.sources.simulator.belt import SimulatedBelt
from hsirgb.sources.simulator.truth import write_truth
from hsirgb.sources.simulator.world import LEAD_IN_MM, MarkerBoard, Waste

Scene = Literal["board", "samples", "waste"]
SPEED_SHARE = 0.8  # of the plant's top speed


def simulated_belt(settings: Settings, scene: Scene, seconds: float | None = None, seed: int = 0) -> SimulatedBelt:
    """With `seconds`, the waste stops in time for all of it to pass both cameras. Without, it never stops."""
    belt = settings.plant.belt
    speed_mm_s = SPEED_SHARE * belt.max_speed_mm_s
    run_out_mm = LEAD_IN_MM + belt.rgb_camera.view_length_mm
    if scene == "board":
        return SimulatedBelt(belt, MarkerBoard(settings.plant.board), run_out_mm / speed_mm_s, ((0.0, speed_mm_s),))
    length_mm = seconds * speed_mm_s - run_out_mm if seconds else float("inf")
    waste = Waste(belt.width_mm, seed, apart=scene == "samples", length_mm=length_mm)
    return SimulatedBelt(belt, waste, seconds, ((0.0, speed_mm_s),))


def write_capture(belt: SimulatedBelt, folder: Path, batch_lines: int) -> Capture:
    record(belt, folder, batch_lines)
    capture = Capture(folder)
    if isinstance(belt.scene, Waste):
        write_truth(belt, capture)
    return capture
