"""The typed form of the Hydra groups in `conf/`, whose files say what each setting does."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from hsirgb.site.artefacts import Strict
from hsirgb.site.plant import Name, Plant

UNKNOWN = "UNKNOWN"  # the cell declines to decide
Share = Annotated[float, Field(ge=0, le=1)]
# Hydra would read "${" in a stored recipe as a lookup, and "???" as a missing value.
Label = Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^\x00-\x1f${}?\\]+$")]
Holdout = Annotated[float, Field(gt=0, le=0.5)]


def _listed[T](table: dict[str, T], material: str, otherwise: T) -> T:
    """A recipe and the training data may not agree on letter case."""
    return next((value for name, value in table.items() if name.casefold() == material.casefold()), otherwise)


class Recipe(Strict):
    """What is picked, and where it goes."""

    format_version: Literal[1] = 1
    sorting: Literal["positive", "negative"] = "positive"
    bins: Annotated[dict[Label, Label | None], Field(max_length=256)] = {}
    values: Annotated[dict[Label, Annotated[float, Field(gt=0, le=1e6)]], Field(max_length=256)] = {}
    min_confidence: Share = 0.0
    product: Annotated[list[Label], Field(max_length=256)] = []
    reject_bin: Label = "REJECT"
    rgb_alone: bool = False

    def bin_for(self, material: str, confidence: float) -> str | None:
        if material == UNKNOWN:
            return None
        sure = confidence >= self.min_confidence
        own = _listed(self.bins, material, material)
        if self.sorting == "positive":
            return own if sure else None
        # The belt's end is the product, so whatever is not surely product has to come off.
        if sure and _listed(dict.fromkeys(self.product, True), material, False):
            return None
        return own if sure and own else self.reject_bin

    def value_of(self, material: str) -> float:
        return _listed(self.values, material, 1.0)


class Preprocessing(Strict):
    window: PositiveInt = 1
    derivative: Literal[0, 1, 2] = 0
    detrend: Annotated[int, Field(ge=0, le=8)] = 0

    @model_validator(mode="after")
    def _window_fits(self) -> Self:
        if self.window % 2 == 0 or (self.derivative and self.window < 3):
            raise ValueError(f"a Savitzky-Golay window is odd, and 3 or more for a derivative; found {self.window}")
        return self


class HsiSettings(Strict):
    batch_lines: Annotated[int, Field(ge=2, le=2000)]
    queue_rows: Annotated[int, Field(ge=100, le=20000)]
    shift_nm: float
    range_nm: tuple[PositiveFloat, PositiveFloat] | None
    step_nm: PositiveFloat | None
    preprocessing: Annotated[list[Preprocessing], Field(min_length=1)]
    components: Annotated[list[PositiveInt], Field(min_length=1)]
    decision: Literal["regression", "discriminant"]
    belt: Literal["distance", "class"]
    min_reflectance: NonNegativeFloat
    fit_components: PositiveInt
    confidence: Annotated[float, Field(ge=0.5, le=1)] | None


class Network(Strict):
    architecture: Literal["light", "resnet50_fpn"]
    backbone: str | None
    input_px: Annotated[int, Field(ge=64, le=2048)]
    proposals: Annotated[int, Field(ge=1, le=1000)]


class DetectorTraining(Strict):
    minutes: PositiveFloat
    epochs: PositiveFloat | None
    pretrained: bool
    weights: Path | None
    frozen: Literal["nothing", "stem", "backbone"]
    crop_px: Annotated[int, Field(ge=64, multiple_of=32)]
    batch: Annotated[int, Field(ge=2)]
    learning_rate: PositiveFloat
    pasted_objects: NonNegativeInt
    validation_share: Holdout
    seed: NonNegativeInt


class DetectorSettings(Strict):
    network: Network
    training: DetectorTraining
    runtime: Literal["auto", "openvino", "torch"]
    input_px: Annotated[int, Field(ge=64, le=2048)] | None
    min_score: Share


class FusionSettings(Strict):
    sensors: Literal["both", "rgb", "hsi"]
    features: Literal["pooled", "table7"]
    pca_components: PositiveInt | None
    c: Annotated[list[PositiveFloat], Field(min_length=1)]
    gamma_factor: Annotated[list[PositiveFloat], Field(min_length=1)]
    test_share: Holdout | None
    augment: bool
    min_confidence: Share


class ClusterSettings(Strict):
    detector_replicas: Annotated[int, Field(ge=1, le=64)]
    detector_threads: PositiveInt
    detector_gpus: NonNegativeFloat | None
    detector_nodes: list[Name]
    detector_batch: Annotated[int, Field(ge=1, le=32)]
    frame_step_mm: Annotated[float, Field(ge=1, le=200)]
    deadline_s: PositiveFloat
    address: str | None
    host: str
    line_port: Annotated[int, Field(ge=1, le=65535)] | None


class PickingSettings(Strict):
    scheduler: Literal["lookahead", "fifo", "shortest"]
    silence_s: PositiveFloat
    history_rows: Annotated[int, Field(ge=1000)]
    review_megabytes: PositiveFloat


class WatchSettings(Strict):
    silence_s: PositiveFloat
    white_hours: PositiveFloat
    lamp_share: Share
    drift_mm: PositiveFloat
    unknown_share: Share
    unfit_share: Share
    dropped_share: Share


class Settings(Strict):
    plant: Plant
    recipe: Recipe
    hsi: HsiSettings
    detector: DetectorSettings
    fusion: FusionSettings
    picking: PickingSettings
    watch: WatchSettings
    cluster: ClusterSettings

    @property
    def decision_margin_mm(self) -> float:
        """How far the belt can move between one frame and the target that the next frame gives."""
        belt = self.plant.belt
        return belt.max_speed_mm_s * (1 / belt.rgb_camera.frames_per_s + self.cluster.deadline_s)

    @model_validator(mode="after")
    def _layout_can_work(self) -> Self:
        belt = self.plant.belt
        gap_mm = belt.hsi_camera.upstream_mm
        half_view_mm = belt.rgb_camera.view_length_mm / 2
        queue_mm = self.hsi.queue_rows * belt.row_pitch_mm
        if queue_mm < gap_mm + half_view_mm:
            raise ValueError(
                f"the line queue does not reach across the RGB view: {self.hsi.queue_rows} rows of "
                f"{belt.row_pitch_mm:g} mm hold {queue_mm:.0f} mm, but the camera gap of {gap_mm:.0f} mm and half the "
                f"view, {half_view_mm:.0f} mm, need {gap_mm + half_view_mm:.0f} mm. "
                "Raise hsi.queue_rows or row_pitch_mm."
            )
        batch_mm = self.hsi.batch_lines / belt.hsi_camera.lines_per_s * belt.max_speed_mm_s
        if batch_mm > gap_mm:
            raise ValueError(
                f"HSI lines would come after their RGB frames: the belt moves {batch_mm:.0f} mm during a batch of "
                f"{self.hsi.batch_lines}, but the cameras are {gap_mm:.0f} mm apart. Lower hsi.batch_lines."
            )
        if belt.decision_x_mm < half_view_mm / 2 + self.decision_margin_mm:
            raise ValueError(
                f"decision_x_mm is {belt.decision_x_mm:g}, but must be at least "
                f"{half_view_mm / 2 + self.decision_margin_mm:.0f}: {half_view_mm / 2:.0f} mm to see an object whole, "
                f"and {self.decision_margin_mm:.0f} mm of travel in one frame and cluster.deadline_s"
            )
        return self
