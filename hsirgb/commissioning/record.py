"""`record` and `references`: captures of a belt's live sensors, whether or not its cell is running."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from hsirgb.errors import BadDataError, InputError
from hsirgb.hsi.envi import read_wavelengths
from hsirgb.hsi.stored_references import references_taken_at, require_dark, save_references
from hsirgb.progress import console, progress
from hsirgb.site.folder import Site, try_lock
from hsirgb.sources.capture import BATCHES, ENCODER, FRAMES, UNFINISHED, cube_in
from hsirgb.sources.events import Sensor, Tick
from hsirgb.sources.live import SENSORS_LOCK, LiveSource
from hsirgb.sources.recording import require_empty
from hsirgb.sources.tap import Tap, requesting

LOOK_S, CLOSE_S = 0.1, 5.0
FIRST_DATA_S = 20.0
REFERENCE_S = 1.0
LOGS: dict[Sensor, str] = {"encoder": ENCODER, "hsi": BATCHES, "rgb": FRAMES}

Listen = Callable[[LiveSource], AbstractContextManager[None]]  # serves the routes that sensors are pushed to


class Studio:
    def __init__(self, site: Site) -> None:
        self.site, self.source = site, LiveSource.of(site)
        self.saturation = site.settings.plant.belt.hsi_camera.saturation_count
        self.troubles: dict[Sensor, str] = {}

    @contextmanager
    def reading_sensors(self, listen: Listen) -> Iterator[None]:
        """Unless a running cell reads them already."""
        if not (lock := try_lock(self.source.folder / SENSORS_LOCK)):
            console.print("The cell is running, and will do the recording.")
            yield
            return
        lock.close()
        stop = threading.Event()

        def read() -> None:
            with closing(Tap(self.source)) as tap:
                for event in self.source.events(self.site.settings.hsi.batch_lines):
                    if stop.is_set():
                        return
                    self.troubles = event.troubles if isinstance(event, Tick) else self.troubles
                    tap.add(event)

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            with listen(self.source) if self.source.pushed else nullcontext():
                yield
        finally:
            stop.set()
            reader.join()

    def needs_references(self) -> bool:
        """A program that pushes lines without naming their wavelengths must push their references too."""
        if "hsi" not in self.source.sensors or self.source.class_names or not self.source.belt.sources.hsi.wavelengths:
            return False
        hours = (time.time() - (references_taken_at(self.source.folder) or 0.0)) / 3600
        return hours > self.site.settings.watch.white_hours

    def take_references(self, ask: Callable[[str], object]) -> None:
        header = self.source.belt.sources.hsi.wavelengths
        if header is None:
            raise InputError(
                f"{self.site.root / 'plant.yaml'}: give sources.hsi.wavelengths, an ENVI header of the camera"
            )
        wavelengths_nm = read_wavelengths(self.site.root / header)
        try:
            ask("Cover the hyperspectral camera's lens, then press Enter")
            dark = self._mean_line()
            require_dark(dark, self.saturation)
            ask("Uncover it, stop the belt, lay the white tile under the whole scan line, then press Enter")
            save_references(self.source.folder, wavelengths_nm, self._mean_line(), dark, self.saturation)
        except BadDataError as error:
            raise InputError(f"the references were refused, and any earlier ones stay: {error}") from None

    def record(self, out: Path, seconds: float | None, sensors: list[Sensor] | None = None) -> None:
        """`seconds` count from when every sensor has sent something. Without them it goes on until Ctrl-C."""
        require_empty(out)
        wanted, asked_at, began_at = sensors or self.source.sensors, time.monotonic(), None
        try:
            with requesting(self.source.folder, out) as renew, progress("Recording") as show:
                while began_at is None or time.monotonic() - began_at < (seconds or np.inf):
                    time.sleep(LOOK_S)
                    if not renew():
                        raise InputError(
                            f"{out}: it could not be written to the end. Is the disk full? What is there opens."
                        )
                    if began_at is None and not (silent := self._silent(out, wanted)):
                        began_at = time.monotonic()
                    elif began_at is None and time.monotonic() - asked_at > FIRST_DATA_S and seconds:
                        raise self._nothing_from(silent)
                    done_s = time.monotonic() - (began_at or time.monotonic())
                    note = f"{done_s:.0f} s" if began_at else f"waiting for: {', '.join(silent)}"
                    show(done_s / seconds if seconds else None, note)
        except KeyboardInterrupt:
            if sensors:
                raise
        finally:
            give_up_at = time.monotonic() + CLOSE_S
            while (out / UNFINISHED).exists() and time.monotonic() < give_up_at:
                time.sleep(LOOK_S)
        if silent := self._silent(out, wanted):
            raise self._nothing_from(silent)

    def _silent(self, out: Path, sensors: list[Sensor]) -> list[Sensor]:
        return [sensor for sensor in sensors if not (out / LOGS[sensor]).exists()]

    def _nothing_from(self, silent: list[Sensor]) -> InputError:
        """Without the encoder, nothing of the cameras' can be written either."""
        cause = f": {self.troubles[silent[0]]}" if silent[0] in self.troubles else ""
        return InputError(f"nothing came from the {silent[0]} of {self.source.name}{cause}")

    def _mean_line(self) -> np.ndarray:
        # A batch that is under way may have begun before the operator was ready.
        settings = self.site.settings
        time.sleep(settings.hsi.batch_lines / settings.plant.belt.hsi_camera.lines_per_s)
        with tempfile.TemporaryDirectory(dir=self.source.folder, prefix=".reference-") as scratch:
            self.record(Path(scratch), REFERENCE_S, ["encoder", "hsi"])
            return cube_in(Path(scratch)).read().mean(axis=0)
