"""The last stretch of scored belt, in rows of a fixed pitch."""

from dataclasses import dataclass

import numpy as np

from hsirgb.hsi.model import LABEL, MISSING, PLANES


def nearest_lines(lines_mm: np.ndarray, rows_mm: np.ndarray, pitch_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the line that was scanned nearest to it, and whether that is near enough to stand for it."""
    order = np.argsort(lines_mm, kind="stable")
    nearest = order[np.interp(rows_mm, lines_mm[order], np.arange(len(order))).round().astype(int)]
    # A line stands for the travel until the next one. The percentile keeps a jump of the encoder from counting.
    step_mm = np.percentile(np.abs(np.diff(lines_mm)), 95) if len(lines_mm) > 1 else 0.0
    return nearest, np.abs(lines_mm[nearest] - rows_mm) <= max(step_mm, pitch_mm)


@dataclass(frozen=True)
class Strip:
    """Consecutive rows. Row `r` is what lay under the camera when the belt was at `r * pitch_mm`."""

    first_row: int
    pixels: np.ndarray  # (rows, columns, planes)

    def cut(self, first_row: int, rows: int) -> Strip:
        """A copy of these rows; those that the strip lacks are MISSING."""
        pixels = np.full((rows, *self.pixels.shape[1:]), MISSING, np.uint8)
        start = max(first_row, self.first_row)
        stop = min(first_row + rows, self.first_row + len(self.pixels))
        if start < stop:
            pixels[start - first_row : stop - first_row] = self.pixels[start - self.first_row : stop - self.first_row]
        return Strip(first_row, pixels)

    def filled_from(self, other: Strip | None) -> Strip:
        missing = self.pixels[:, 0, LABEL] == MISSING
        if other is None or not missing.any():
            return self
        pixels = self.pixels.copy()
        pixels[missing] = other.cut(self.first_row, len(pixels)).pixels[missing]
        return Strip(self.first_row, pixels)

    def joined_with(self, other: Strip) -> Strip:
        first = min(self.first_row, other.first_row)
        end = max(s.first_row + len(s.pixels) for s in (self, other))
        return self.cut(first, end - first).filled_from(other)


class LineQueue:
    """It holds belt travel, not time: a stopped belt rewrites one row, and flushes nothing."""

    def __init__(self, rows: int, columns: int, pitch_mm: float) -> None:
        self.pitch_mm = pitch_mm
        self._pixels = np.full((rows, columns, PLANES), MISSING, np.uint8)
        self._row_in_slot = np.full(rows, np.iinfo(np.int64).min)

    def add(self, scored: np.ndarray, positions_mm: np.ndarray) -> None:
        last = int(np.ceil(positions_mm.max() / self.pitch_mm)) + 1
        first = max(int(np.floor(positions_mm.min() / self.pitch_mm)) - 1, last + 1 - len(self._pixels))
        rows = np.arange(first, last + 1)
        lines, near = nearest_lines(positions_mm, rows * self.pitch_mm, self.pitch_mm)
        slots = rows[near] % len(self._pixels)
        self._pixels[slots], self._row_in_slot[slots] = scored[lines[near]], rows[near]

    def strip(self, from_mm: float, to_mm: float) -> Strip:
        rows = np.arange(int(np.floor(from_mm / self.pitch_mm)), int(np.ceil(to_mm / self.pitch_mm)) + 1)
        slots = rows % len(self._pixels)
        pixels = self._pixels[slots]
        pixels[self._row_in_slot[slots] != rows] = MISSING
        return Strip(int(rows[0]), pixels)
