"""A belt's real sensors as a source. Each driver runs in a thread, and connects again whenever it fails."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from hsirgb.belt.lines import BatchStamps
from hsirgb.errors import ConflictError, InputError, StageLostError
from hsirgb.hsi.references import References
from hsirgb.hsi.stored_references import load_references, save_references
from hsirgb.site.folder import Site, try_lock
from hsirgb.site.plant import Belt
from hsirgb.site.wiring import FixedSpeed, GenICam, Modbus, Pushed
from hsirgb.sources.encoders import at_fixed_speed, from_plc
from hsirgb.sources.events import Event, Sensor
from hsirgb.sources.genicam import from_camera
from hsirgb.sources.inbox import Inbox, Reading, sensor_of

RECONNECT_S = 0.5
SENSORS_LOCK = "sensors.lock"


def sensors_of(cameras: str) -> list[Sensor]:
    """For `fusion.sensors`."""
    everything: list[Sensor] = ["encoder", "hsi", "rgb"]
    return [sensor for sensor in everything if sensor == "encoder" or cameras in ("both", sensor)]


@dataclass
class LiveSource:
    belt: Belt
    sensors: list[Sensor]
    folder: Path  # on the belt's own node
    _inbox: Inbox | None = field(default=None, repr=False)
    live = True
    duration_s = None

    @classmethod
    def of(cls, site: Site) -> Self:
        return cls(site.settings.plant.belt, sensors_of(site.settings.fusion.sensors), site.belt_folder.absolute())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inbox": None}

    @property
    def name(self) -> str:
        return f"belt {self.belt.name}"

    @property
    def class_names(self) -> list[str]:
        return self.belt.sources.vendor_classes

    @property
    def pushed(self) -> list[Sensor]:
        return [sensor for sensor in self.sensors if isinstance(getattr(self.belt.sources, sensor), Pushed)]

    def references(self, saturation: float) -> References:
        return load_references(self.folder, saturation)

    def lines(self, stamps: BatchStamps) -> np.ndarray:
        raise LookupError("live lines come with their event")

    def clock(self) -> float:
        return time.time()

    def push(self, event: Reading) -> None:
        self._require_pushed(sensor_of(event))
        if self._inbox is None:
            raise StageLostError(f"{self.name} is starting")
        self._inbox.put(event)

    def push_references(self, wavelengths_nm: np.ndarray, white: np.ndarray, dark: np.ndarray) -> None:
        self._require_pushed("hsi")
        save_references(self.folder, wavelengths_nm, white, dark, self.belt.hsi_camera.saturation_count)

    def events(self, batch_lines: int) -> Iterator[Event]:
        if not (lock := try_lock(self.folder / SENSORS_LOCK)):
            raise InputError(f"{self.folder}: another hsirgb command is reading this belt's sensors")
        inbox, stop = Inbox(self.belt), threading.Event()
        for sensor in self.sensors:
            if driver := self._driver(sensor, batch_lines):
                threading.Thread(target=_keep_reading, args=(driver, sensor, inbox, stop), daemon=True).start()
        self._inbox = inbox
        try:
            while True:
                yield from inbox.take()
        finally:
            self._inbox = None
            stop.set()
            lock.close()

    def _require_pushed(self, sensor: Sensor) -> None:
        if sensor not in self.pushed:
            raise ConflictError(f"{self.name} does not take its {sensor} by push; see `sources` in plant.yaml")

    def _driver(self, sensor: Sensor, batch_lines: int) -> Callable[[], Any] | None:
        match wiring := getattr(self.belt.sources, sensor):
            case Modbus():
                return partial(from_plc, wiring, self.belt.encoder)
            case FixedSpeed():
                return partial(at_fixed_speed, wiring, self.belt.encoder)
            case GenICam():
                return partial(from_camera, wiring, batch_lines)
        return None


def _keep_reading(driver: Callable[[], Any], sensor: Sensor, inbox: Inbox, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            with closing(driver()) as readings:
                for reading in readings:
                    if stop.is_set():
                        return
                    inbox.put_or_drop(reading)
        except (InputError, OSError) as error:
            inbox.troubles[sensor] = str(error)
        stop.wait(RECONNECT_S)
