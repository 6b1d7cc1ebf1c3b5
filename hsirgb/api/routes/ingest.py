"""What sensors call: encoder counts, frames, lines, labels and references, pushed from any program."""

import io
from collections.abc import AsyncIterator
from typing import Annotated, Any, Self

import numpy as np
from fastapi import Depends, Query, Request
from PIL import Image, UnidentifiedImageError
from pydantic import Field, model_validator

from hsirgb.api.access import sensors_holder
from hsirgb.api.routes.guards import CONFLICT, BeltDesk, Holder, guarded, require
from hsirgb.belt.lines import BatchStamps
from hsirgb.errors import BadDataError, BusyError, ConflictError
from hsirgb.site.artefacts import Strict, validating
from hsirgb.sources.events import EncoderSamples, Frame, LinesReady

MOST_BYTES = {"lines": 128 * 2**20, "labels": 16 * 2**20, "frames": 32 * 2**20, "references": 32 * 2**20}
MOST_UPLOADS = 6  # at once, for each belt
MOST_FRAME_PIXELS = 40_000_000
LONGEST_BATCH_S = 5.0

Seconds = Annotated[float, Field(ge=0, le=1e11, description="Since 1970, on the cell's clock.")]
Count = Annotated[int, Field(ge=-(2**53), le=2**53)]
BINARY = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}
PUSH: dict[str, Any] = {
    "status_code": 202,
    "responses": CONFLICT | {429: {"description": "Send it again in a moment."}},
}

routes = guarded("/v1/belts/{belt}/ingest", "Sensors")


async def _from_sensors(desk: BeltDesk, holder: Holder) -> None:
    require(holder, sensors_holder(desk.belt.name))


async def _upload(request: Request, desk: BeltDesk) -> AsyncIterator[bytes]:
    """A body is read only once the token is known to be good, and only so many at once."""
    uploads = request.app.state.uploads
    if uploads[desk.belt.name] >= MOST_UPLOADS:
        raise BusyError(f"{MOST_UPLOADS} uploads to this belt are under way")
    uploads[desk.belt.name] += 1
    try:
        yield await request.body()
    finally:
        uploads[desk.belt.name] -= 1


routes.dependencies.append(Depends(_from_sensors))
Upload = Annotated[bytes, Depends(_upload)]


class Counts(Strict):
    times_s: Annotated[list[Seconds], Field(min_length=1, max_length=1000)]
    counts: list[Count]

    @model_validator(mode="after")
    def _are_pairs_in_order(self) -> Self:
        if len(self.counts) != len(self.times_s) or np.any(np.diff(self.times_s) <= 0):
            raise ValueError("give one count for each time, with the times rising")
        return self


class Stamps(Strict):
    lines: Annotated[int, Field(ge=1, le=2000)]
    columns: Annotated[int, Field(ge=1, le=8192)]
    first_time_s: Seconds
    last_time_s: Seconds
    first_count: Count | None = Field(None, description="With last_count: on the HSI camera's own encoder, if any.")
    last_count: Count | None = None

    def batch(self, body: bytes, dtype: str) -> LinesReady:
        if not 0 <= self.last_time_s - self.first_time_s <= LONGEST_BATCH_S:
            raise BadDataError(
                f"a batch spans 0 to {LONGEST_BATCH_S:g} s, not {self.last_time_s - self.first_time_s:g}"
            )
        pixels = _array(body, dtype, self.lines, self.columns)
        counts = (self.first_count or 0, self.last_count or 0)
        stamps = BatchStamps(0, self.lines, self.first_time_s, self.last_time_s, *counts)
        return LinesReady(stamps, pixels, counted=None not in (self.first_count, self.last_count))


class ReferenceLines(Strict):
    wavelengths_nm: Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=1, max_length=2048)]
    white: list[list[float]] = Field(description="The mean white line: a list of columns for each band.")
    dark: list[list[float]]

    @model_validator(mode="after")
    def _are_rectangles(self) -> Self:
        lengths = {len(band) for band in self.white + self.dark}
        if len(lengths) != 1 or min(lengths) < 16 or not len(self.white) == len(self.dark) == len(self.wavelengths_nm):
            raise ValueError("white and dark each need a list for every wavelength, all of one length, 16 or more")
        return self


def _array(body: bytes, dtype: str, lines: int, columns: int) -> np.ndarray:
    band_bytes = lines * columns * np.dtype(dtype).itemsize
    if not body or len(body) % band_bytes:
        raise BadDataError(f"{len(body)} bytes are not whole bands of {lines} lines and {columns} columns")
    return np.frombuffer(body, dtype).reshape(lines, -1, columns)


@routes.get("/clock")
async def clock(desk: BeltDesk) -> dict[str, float]:
    """The time on the belt's own computer. Every time that is pushed must be on this clock."""
    return {"time_s": await desk.runner("live.clock")}


@routes.post("/encoder", **PUSH)
async def encoder(desk: BeltDesk, body: Counts) -> None:
    """Samples of the belt encoder. Send them ten times a second or more."""
    counts = np.array(body.counts) % desk.belt.encoder.modulus
    await desk.runner("live.push", EncoderSamples(np.array(body.times_s), counts))


@routes.post("/frames", openapi_extra=BINARY, **PUSH)
async def frames(desk: BeltDesk, body: Upload, time_s: Annotated[Seconds, Query()], count: Count | None = None) -> None:
    """One JPEG, PNG or BMP frame. Without a `count`, it gets the belt encoder's at its time."""
    try:
        width, height = Image.open(io.BytesIO(body), formats=["JPEG", "PNG", "BMP"]).size
    except UnidentifiedImageError, Image.DecompressionBombError, OSError, ValueError:
        raise BadDataError("the body is not a JPEG, PNG or BMP image of a usable size") from None
    if width * height > MOST_FRAME_PIXELS:
        raise BadDataError(f"a frame has {MOST_FRAME_PIXELS} pixels at most; this one is {width} x {height}")
    frame = Frame("a pushed frame", time_s, (count or 0) % desk.belt.encoder.modulus, body, counted=count is not None)
    await desk.runner("live.push", frame)


@routes.post("/lines", openapi_extra=BINARY, **PUSH)
async def lines(desk: BeltDesk, body: Upload, stamps: Annotated[Stamps, Query()]) -> None:
    """Raw counts of evenly timed lines: little-endian uint16, by line, then band, then column."""
    if desk.belt.sources.vendor_classes:
        raise ConflictError("this belt takes labels, not raw lines: plant.yaml lists sources.hsi.classes")
    await desk.runner("live.push", stamps.batch(body, "<u2"))


@routes.post("/labels", openapi_extra=BINARY, **PUSH)
async def labels(desk: BeltDesk, body: Upload, stamps: Annotated[Stamps, Query()]) -> None:
    """Scored lines: a byte for each pixel, by line and then column, counting into the plant's `sources.hsi.classes`."""
    if not (names := desk.belt.sources.vendor_classes):
        raise ConflictError("this belt takes raw lines; to push labels, list sources.hsi.classes in plant.yaml")
    if len(body) != stamps.lines * stamps.columns:
        raise BadDataError(f"{len(body)} bytes are not {stamps.lines} lines of {stamps.columns} labels")
    if (highest := np.frombuffer(body, np.uint8).max()) >= len(names):
        raise BadDataError(f"it has label {highest}, but the plant lists {len(names)} classes")
    await desk.runner("live.push", stamps.batch(body, "u1"))


@routes.put(
    "/references",
    status_code=204,
    responses=CONFLICT,
    openapi_extra={"requestBody": {"content": {"application/json": {"schema": ReferenceLines.model_json_schema()}}}},
)
async def references(desk: BeltDesk, body: Upload) -> None:
    """New white and dark references, used at once and kept. Weak or saturated ones are refused."""
    with validating("the references", BadDataError):
        given = ReferenceLines.model_validate_json(body)
    await desk.runner("live.push_references", *map(np.array, (given.wavelengths_nm, given.white, given.dark)))
