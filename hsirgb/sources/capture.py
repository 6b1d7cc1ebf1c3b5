"""A capture: a recording of one belt, as plain files."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import astuple, fields
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Self

import numpy as np

from hsirgb.belt.lines import BatchStamps
from hsirgb.errors import InputError
from hsirgb.hsi.envi import Cube, open_cube
from hsirgb.hsi.references import References, references_for
from hsirgb.site.artefacts import Card, validating
from hsirgb.site.tables import Table, read_table
from hsirgb.sources.events import EncoderSamples, Event, Frame, LinesReady

CUBE, BATCHES, FRAMES, ENCODER = "hsi.hdr", "hsi_batches.csv", "rgb_frames.csv", "encoder.csv"
RAW, CARD = "hsi.raw", "capture.json"
UNFINISHED = "unfinished"  # an empty file, there for as long as the recording may end in the middle of a write
BATCH_COLUMNS = [field.name for field in fields(BatchStamps)]
FRAME_COLUMNS, ENCODER_COLUMNS = ["file", "time_s", "count"], ["time_s", "count"]
ENCODER_CHUNK_S = 0.1


def cube_in(data: Path) -> Cube:
    """`data` is a capture, or whatever `open_cube` takes."""
    return open_cube(data / CUBE, (data / UNFINISHED).exists()) if (data / CUBE).is_file() else open_cube(data)


class Capture:
    live = False

    def __init__(self, folder: Path, hsi: bool = True, rgb: bool = True) -> None:
        """A camera that is not wanted need not have been recorded."""
        if not (folder / ENCODER).is_file():
            raise InputError(f"{folder} is not a capture: it has no {ENCODER}")
        self.folder, self.name = folder.resolve(), str(folder)
        self.cut_off = (folder / UNFINISHED).exists()
        if (folder / CARD).exists():
            with validating(folder / CARD):
                Card.model_validate_json((folder / CARD).read_bytes())
        log = self._read_log(ENCODER, ENCODER_COLUMNS)
        self.encoder = EncoderSamples(_times(log, "time_s"), log.integers("count"))
        self.batches = self._read_batches() if hsi else []
        self.frames = self._read_frames() if rgb else []

    @classmethod
    def of_cameras(cls, folder: Path, cameras: str) -> Self:
        """For `fusion.sensors`."""
        return cls(folder, hsi=cameras != "rgb", rgb=cameras != "hsi")

    @cached_property
    def cube(self) -> Cube:
        return open_cube(self.folder / CUBE, self.cut_off)

    @property
    def class_names(self) -> list[str]:
        return self.cube.class_names if self.batches else []

    @property
    def duration_s(self) -> float:
        return self.encoder.time_s - float(self.encoder.times_s[0])

    def references(self, saturation: float) -> References:
        return references_for(self.cube, saturation)

    def lines(self, stamps: BatchStamps) -> np.ndarray:
        return self.cube.read(stamps.first_line, stamps.lines)

    def events(self, batch_lines: int) -> Iterator[Event]:
        """Batches stay as they were recorded, whatever `batch_lines` is."""
        times_s, counts = self.encoder.times_s, self.encoder.counts
        # The samples up to each batch go out just before it, so that none of its lines is placed by guesswork.
        moments = np.r_[np.arange(times_s[0], times_s[-1], ENCODER_CHUNK_S), [b.last_time_s for b in self.batches]]
        cuts = np.unique(np.r_[0, np.searchsorted(times_s, moments, side="right"), len(times_s)])
        samples = (EncoderSamples(times_s[a:b], counts[a:b]) for a, b in itertools.pairwise(cuts))
        streams: list[Iterator[Event]] = [samples, map(LinesReady, self.batches), iter(self.frames)]
        return heapq.merge(*streams, key=lambda event: event.time_s)

    def _read_batches(self) -> list[BatchStamps]:
        log = self._read_log(BATCHES, BATCH_COLUMNS)
        columns = [(_times(log, name) if "time" in name else log.integers(name)).tolist() for name in BATCH_COLUMNS]
        batches = [BatchStamps(*row) for row in zip(*columns, strict=True)]
        if self.cut_off:
            return [batch for batch in batches if 0 <= batch.first_line <= len(self.cube) - batch.lines]
        for line, batch in zip(log.line_numbers, batches, strict=True):
            first, count, *_ = astuple(batch)
            if first < 0 or count < 1 or first + count > len(self.cube):
                raise InputError(
                    f"{log.path}, line {line}: lines {first} to {first + count - 1} are not all in {CUBE}, "
                    f"which has {len(self.cube)}"
                )
        return batches

    def _read_frames(self) -> list[Frame]:
        log = self._read_log(FRAMES, FRAME_COLUMNS)
        paths = [self.folder / PureWindowsPath(name).as_posix() for name in log.text("file")]
        # A power cut can lose the last frames, though their rows are there.
        while self.cut_off and paths and not (paths[-1].is_file() and paths[-1].stat().st_size):
            paths.pop()
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(f"{log.path}: {len(missing)} of its {len(paths)} frames are missing, such as {missing[0]}")
        stamps = zip(paths, _times(log, "time_s").tolist(), log.integers("count").tolist(), strict=False)
        return [Frame(str(path), time_s, count, path) for path, time_s, count in stamps]

    def _read_log(self, name: str, columns: list[str]) -> Table:
        log = read_table(self.folder / name, columns, self.cut_off)
        if not log.rows:
            raise InputError(f"{log.path}: it has a header but no rows")
        return log


def _times(log: Table, column: str) -> np.ndarray:
    times_s = log.numbers(column)
    for row in np.flatnonzero(np.diff(times_s) < 0) + 1:
        raise InputError(
            f"{log.path}, line {log.line_numbers[row]}: {column} goes back from {times_s[row - 1]} to {times_s[row]}"
        )
    return times_s
