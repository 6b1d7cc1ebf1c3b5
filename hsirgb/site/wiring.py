"""Where a belt's three streams come from: the `sources` of a plant file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from hsirgb.site.artefacts import Strict


class Pushed(Strict):
    kind: Literal["push"] = "push"


class Modbus(Strict):
    kind: Literal["modbus"]
    host: str
    port: Annotated[int, Field(ge=1, le=65535)] = 502
    unit: Annotated[int, Field(ge=0, le=255)] = 1
    table: Literal["holding", "input"] = "holding"
    address: Annotated[int, Field(ge=0, le=65535)] = 0
    layout: Literal["high_first", "low_first", "one_register"] = "high_first"


class FixedSpeed(Strict):
    kind: Literal["fixed"]
    speed_mm_s: PositiveFloat


class GenICam(Strict):
    kind: Literal["genicam"]
    producer: Path  # the vendor's GenTL .cti file
    serial: Annotated[str, Field(coerce_numbers_to_str=True)]
    features: dict[str, bool | int | float | str] = {}  # set in this order, each time that it connects
    delay_s: Annotated[float, Field(ge=0, le=0.5)] = 0.0  # from the exposure to the quickest arrival of a buffer


class GenICamLines(GenICam):
    wavelengths: Path  # an ENVI header from this camera, with the same binning


class PushedLines(Pushed):
    wavelengths: Path | None = None
    # With these, the vendor's PC scores the lines and pushes labels: 0 for the first name, and so on.
    classes: Annotated[list[Annotated[str, Field(pattern=r"^[^\x00-\x1f,{}]{1,64}$")]], Field(max_length=64)] = []


class Sources(Strict):
    encoder: Annotated[Pushed | Modbus | FixedSpeed, Field(discriminator="kind")] = Pushed()
    hsi: Annotated[PushedLines | GenICamLines, Field(discriminator="kind")] = PushedLines()
    rgb: Annotated[Pushed | GenICam, Field(discriminator="kind")] = Pushed()

    @property
    def vendor_classes(self) -> list[str]:
        return self.hsi.classes if isinstance(self.hsi, PushedLines) else []
