"""GenICam cameras through Harvester: frames from an RGB camera, and batches of lines from a hyperspectral one.

Each camera is read by a process of its own. A producer opens only once in a process, looking for one lost camera
closes all the others, and a vendor's library that hangs or crashes must not take the belt with it.
"""

import os
import pickle
import select
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from hsirgb.belt.lines import BatchStamps
from hsirgb.errors import InputError
from hsirgb.site.wiring import GenICam, GenICamLines
from hsirgb.sources.events import Frame, LinesReady
from hsirgb.sources.pixels import as_bgr, unpack

FETCH_S, HUNG_S = 2.0, 20.0
LINE_BUFFERS, FRAME_BUFFERS = 128, 8
CLOCK_DRIFT = 1e-4  # the most that a camera's crystal gains on the computer's
MOST_DELAY_S = 1.0
LONGEST_BATCH_S = 1.0


@dataclass(frozen=True)
class Shot:
    frame_id: int
    time_s: float
    pixel_format: str
    pixels: np.ndarray


class CameraClock:
    """A camera's own timestamps are even and its arrivals are not. The quickest arrival ties the two clocks."""

    def __init__(self) -> None:
        self._offset_s, self._last_s = 0.0, np.inf

    def time_of(self, stamp_s: float, arrived_s: float) -> float:
        allowed_s = self._offset_s + CLOCK_DRIFT * (stamp_s - self._last_s)
        restarted = stamp_s <= self._last_s or arrived_s - stamp_s > allowed_s + MOST_DELAY_S
        self._offset_s = arrived_s - stamp_s if restarted else min(allowed_s, arrived_s - stamp_s)
        self._last_s = stamp_s
        return stamp_s + self._offset_s


def batches_of(shots: Iterable[Shot], batch_lines: int) -> Iterator[LinesReady]:
    """A batch ends at a lost line or a change of shape, so that the lines in it are evenly spaced in time."""
    held: list[Shot] = []
    for shot in shots:
        if shot.pixels.ndim != 2:
            raise InputError(f"a line camera needs a Mono pixel format; this one sends {shot.pixel_format}")
        if held and (shot.frame_id != held[-1].frame_id + 1 or shot.pixels.shape != held[-1].pixels.shape):
            yield _batch(held)
            held = []
        held.append(shot)
        if len(held) == batch_lines or shot.time_s - held[0].time_s > LONGEST_BATCH_S:
            yield _batch(held)
            held = []


def _batch(shots: list[Shot]) -> LinesReady:
    stamps = BatchStamps(0, len(shots), shots[0].time_s, shots[-1].time_s, 0, 0)
    return LinesReady(stamps, np.stack([shot.pixels for shot in shots], dtype=np.uint16), counted=False)


def frames_of(shots: Iterable[Shot]) -> Iterator[Frame]:
    last_id = None
    for shot in shots:
        if shot.frame_id != last_id:  # an old picture at a new position would be a second object
            picture = partial(as_bgr, shot.pixels, shot.pixel_format)
            yield Frame("the RGB camera", shot.time_s, 0, picture, counted=False)
        last_id = shot.frame_id


def from_camera(wiring: GenICam, batch_lines: int) -> Iterator[LinesReady | Frame]:
    if not find_spec("harvesters"):
        raise InputError("GenICam cameras need the `genicam` extra: pip install '.[genicam]'")
    if not wiring.producer.is_file():
        raise InputError(f"{wiring.producer}: there is no such GenTL producer")
    reading, writing = os.pipe()
    command = [sys.executable, "-c", f"from {__name__} import serve_camera; serve_camera({writing})"]
    with open(reading, "rb") as pipe, subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[writing]) as reader:  # noqa: PTH123
        os.close(writing)
        assert reader.stdin is not None
        try:
            with reader.stdin:
                pickle.dump((wiring, batch_lines), reader.stdin)
            while select.select([pipe], [], [], HUNG_S)[0]:
                if isinstance(message := pickle.load(pipe), str):
                    raise InputError(f"camera {wiring.serial}: {message}")
                yield message
            raise InputError(f"camera {wiring.serial}: its driver hangs")
        except EOFError, pickle.UnpicklingError:
            raise InputError(f"camera {wiring.serial}: its driver crashed") from None
        finally:
            pipe.close()  # on which the reader lets go of the camera
            with suppress(subprocess.TimeoutExpired):
                reader.wait(FETCH_S)
            reader.kill()


def serve_camera(descriptor: int) -> None:
    """The reading process: events down the pipe, and last of all why it ended."""
    from genicam.genapi import GenericException as FeatureError
    from genicam.gentl import GenericException, TimeoutException
    from harvesters.core import Harvester

    wiring, batch_lines = pickle.load(sys.stdin.buffer)
    is_line_camera = isinstance(wiring, GenICamLines)
    with suppress(BrokenPipeError, KeyboardInterrupt), open(descriptor, "wb") as pipe, Harvester() as harvester:
        try:
            shots = _shots(_connect(harvester, wiring, LINE_BUFFERS if is_line_camera else FRAME_BUFFERS), wiring)
            for event in batches_of(shots, batch_lines) if is_line_camera else frames_of(shots):
                pickle.dump(event, pipe, protocol=5)
                pipe.flush()
        except TimeoutException:
            pickle.dump("it is connected, but sends nothing", pipe)
        except (InputError, GenericException, FeatureError) as error:
            pickle.dump(str(error) or type(error).__name__, pipe)


def _connect(harvester: Any, wiring: GenICam, buffers: int) -> Any:
    from genicam.genapi import GenericException

    harvester.add_file(str(wiring.producer))
    harvester.update()
    serials = [str(device.serial_number) for device in harvester.device_info_list]
    if wiring.serial not in serials:
        raise InputError(f"{wiring.producer.name} does not find it; it finds {', '.join(serials) or 'none'}")
    camera = harvester.create(serials.index(wiring.serial))
    for name, value in wiring.features.items():
        try:
            getattr(camera.remote_device.node_map, name).value = value
        except (GenericException, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"it does not take {name} = {value} ({str(error).split(' : ')[0]})") from None
    camera.num_buffers = buffers
    camera.start()
    return camera


def _shots(camera: Any, wiring: GenICam) -> Iterator[Shot]:
    """Harvester leaves out incomplete buffers, which shows here as a gap in the frame ids."""
    from genicam.gentl import GenericException
    from harvesters.util.pfnc import dict_by_ints

    clock = CameraClock()

    def told(buffer: Any, name: str) -> int:
        """A producer need not know these."""
        try:
            return getattr(buffer, name)
        except GenericException:
            return 0

    while True:
        buffer = camera.fetch(timeout=FETCH_S, is_raw=True)
        time_s = time.time()
        if stamp_ns := told(buffer, "timestamp_ns"):
            time_s = clock.time_of(stamp_ns / 1e9, time_s)
        pixel_format = dict_by_ints.get(buffer.pixel_format, hex(buffer.pixel_format))
        data = np.frombuffer(buffer.raw_buffer, np.uint8)[
            told(buffer, "image_offset") : told(buffer, "size_filled") or None
        ]
        pixels = unpack(data, pixel_format, buffer.width, buffer.height, told(buffer, "padding_x"))
        shot = Shot(buffer.frame_id, time_s - wiring.delay_s, pixel_format, pixels)
        buffer.parent.queue_buffer(buffer)
        yield shot
