"""Writing any source down as a capture. Files only grow, and data goes before the row that names it."""

from contextlib import ExitStack, suppress
from dataclasses import astuple
from pathlib import Path
from typing import IO

import numpy as np

from hsirgb.errors import InputError
from hsirgb.hsi.envi import class_fields, wavelength_fields, write_cube, write_header
from hsirgb.progress import progress
from hsirgb.site.artefacts import Card, write_file
from hsirgb.sources import capture
from hsirgb.sources.events import EncoderSamples, Event, Frame, LinesReady, Source

LOGS = {
    capture.ENCODER: capture.ENCODER_COLUMNS,
    capture.BATCHES: capture.BATCH_COLUMNS,
    capture.FRAMES: capture.FRAME_COLUMNS,
}


def require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; choose a new folder, so that nothing is overwritten")


class Recorder:
    def __init__(self, source: Source, folder: Path, saturation: float = np.inf) -> None:
        require_empty(folder)
        self.source, self.folder, self.saturation = source, folder, saturation
        write_file(folder / capture.CARD, Card(made_from=source.name).model_dump_json(indent=1))
        write_file(folder / capture.UNFINISHED, "")
        self._open_files = ExitStack()
        self._files: dict[str, IO[bytes]] = {}
        self._latest_s = dict.fromkeys(LOGS, -np.inf)
        self._frames = self._lines = 0
        self._line: np.ndarray | None = None  # the first, which all the others must be like
        self._fields = class_fields(source.class_names) if source.class_names else {}

    def add(self, event: Event) -> None:
        try:
            match event:
                case EncoderSamples():
                    self._log(capture.ENCODER, list(zip(event.times_s.tolist(), event.counts.tolist(), strict=True)), 0)
                case LinesReady(counted=True):
                    self._add_lines(event)
                case Frame(counted=True):
                    self._add_frame(event)
        except OSError as error:
            raise InputError(f"{self.folder}: {error.strerror}; the recording is whole up to there") from None

    def close(self, whole: bool = True) -> None:
        with suppress(OSError):  # on a full disk it stays unfinished, and opens as such
            self._open_files.close()
            if whole:
                self._describe_cube()
                (self.folder / capture.UNFINISHED).unlink()

    def _append(self, name: str, data: bytes | memoryview) -> None:
        if name not in self._files:
            self._files[name] = self._open_files.enter_context((self.folder / name).open("wb"))
            self._files[name].write(f"{','.join(LOGS[name])}\n".encode() if name in LOGS else b"")
        self._files[name].write(data)
        self._files[name].flush()

    def _log(self, name: str, rows: list[tuple], time_column: int) -> None:
        """Rows whose time goes back, as after the clock is set, would keep the whole capture from opening."""
        if rows := [row for row in rows if row[time_column] > self._latest_s[name]]:
            self._latest_s[name] = rows[-1][time_column]
            cells = ([round(cell, 5) if isinstance(cell, float) else cell for cell in row] for row in rows)
            self._append(name, "".join(",".join(map(str, row)) + "\n" for row in cells).encode())

    def _add_lines(self, event: LinesReady) -> None:
        lines = self.source.lines(event.stamps) if event.pixels is None else event.pixels
        if self._line is None:
            self._line = lines[0].copy()
            self._describe_cube()
        if lines.shape[1:] != self._line.shape:
            return
        if not self._fields:
            self._copy_references()
        self._append(capture.RAW, np.ascontiguousarray(lines, self._line.dtype).data)
        self._log(capture.BATCHES, [(self._lines, *astuple(event.stamps)[1:])], 2)
        self._lines += len(lines)

    def _copy_references(self) -> None:
        """A camera whose references are being taken has none yet."""
        with suppress(InputError):
            references = self.source.references(self.saturation)
            self._fields = wavelength_fields(references.wavelengths_nm)
            if self._line is not None and references.gain.shape != self._line.shape:
                self._fields = {"description": "its shape is not that of the site's references"}
                return
            for kind, line in (("WHITE", references.white), ("DARK", references.dark)):
                write_cube(self.folder / f"{kind}REF_{capture.CUBE}", line[None], self._fields)
            self._describe_cube()

    def _describe_cube(self) -> None:
        if self._line is not None:
            shape = (max(self._lines, 1), *self._line.shape)
            write_header(self.folder / capture.CUBE, shape, self._line.dtype, self._fields)

    def _add_frame(self, frame: Frame) -> None:
        data = frame.encoded()
        suffix = {b"\x89P": "png", b"BM": "bmp"}.get(data[:2], "jpg")
        name = f"rgb/{self._frames:06d}.{suffix}"
        (self.folder / "rgb").mkdir(exist_ok=True)
        (self.folder / name).write_bytes(data)
        self._log(capture.FRAMES, [(name, frame.time_s, frame.count)], 1)
        self._frames += 1


def record(source: Source, folder: Path, batch_lines: int) -> None:
    """For a source that ends."""
    assert source.duration_s is not None
    recorder = Recorder(source, folder)
    with progress("Recording") as report:
        for event in source.events(batch_lines):
            recorder.add(event)
            report(event.time_s / source.duration_s, "")
    recorder.close()
