"""Recording a live belt from whichever process reads its sensors, so that a cell can go on sorting meanwhile.

`record` asks by a file in the belt's folder, and touches it for as long as it wants more. So only someone who may
write to the site can have files written, and a `record` that is killed does not leave the disk to fill.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

from hsirgb.errors import InputError
from hsirgb.site.artefacts import write_file
from hsirgb.sources.events import EncoderSamples, Event, Frame, LinesReady, Tick
from hsirgb.sources.live import LiveSource
from hsirgb.sources.recording import Recorder

REQUEST = "record.request"
LOOK_S, LAPSE_S = 0.1, 5.0
MOST_WAITING_BYTES = 256 * 2**20
FRAME_BYTES, SAMPLE_BYTES = 4 * 2**20, 2**14  # generous guesses

log = logging.getLogger(__name__)


def _wanted(request: Path) -> Path | None:
    with suppress(FileNotFoundError):
        if time.time() - request.stat().st_mtime < LAPSE_S and (name := request.read_text()):
            return Path(name)
    return None


@contextmanager
def requesting(belt_folder: Path, out: Path) -> Iterator[Callable[[], bool]]:
    """Yields a function to call every second or so. It returns False once the writer has given up."""
    request = belt_folder / REQUEST
    if other := _wanted(request):
        raise InputError(f"{other} is being recorded; a belt makes one recording at a time")
    write_file(request, str(out.absolute()))

    def renew() -> bool:
        if alive := request.exists():
            request.touch()
        return alive

    try:
        yield renew
    finally:
        request.unlink(missing_ok=True)


class Writer:
    """A thread writes one recording. If the disk falls behind, the recording gets a gap and the belt goes on."""

    def __init__(self, source: LiveSource, folder: Path) -> None:
        self.source, self.folder = source, folder
        self._queue: SimpleQueue[Event | None] = SimpleQueue()
        self._given_bytes = self._written_bytes = 0  # each belongs to one thread
        self.thread = threading.Thread(target=self._write, daemon=True)
        self.thread.start()

    def add(self, event: Event) -> None:
        if self._given_bytes - self._written_bytes < MOST_WAITING_BYTES * (1 + isinstance(event, EncoderSamples)):
            self._given_bytes += _weight(event)
            self._queue.put(event)

    def end(self) -> None:
        self._queue.put(None)

    def _write(self) -> None:
        recorder = None
        try:
            recorder = Recorder(self.source, self.folder, self.source.belt.hsi_camera.saturation_count)
            while event := self._queue.get():
                recorder.add(event)
                self._written_bytes += _weight(event)
            recorder.close()
        except (InputError, OSError) as error:
            log.warning("the recording has stopped: %s", error)
            (self.source.folder / REQUEST).unlink(missing_ok=True)
            if recorder:
                recorder.close(whole=False)


def _weight(event: Event) -> int:
    if isinstance(event, LinesReady) and event.pixels is not None:
        return event.pixels.nbytes
    return FRAME_BYTES if isinstance(event, Frame) else SAMPLE_BYTES


class Tap:
    def __init__(self, source: LiveSource) -> None:
        self.source = source
        self._writer: Writer | None = None
        self._looked_s = 0.0

    def add(self, event: Event) -> None:
        if time.monotonic() - self._looked_s > LOOK_S:
            self._looked_s, folder = time.monotonic(), _wanted(self.source.folder / REQUEST)
            if self._writer and self._writer.folder != folder:
                self._writer.end()
                self._writer = None
            if folder and not self._writer:
                self._writer = Writer(self.source, folder)
        if self._writer and not isinstance(event, Tick):
            self._writer.add(event)

    def close(self) -> None:
        if self._writer:
            self._writer.end()
            self._writer.thread.join()
