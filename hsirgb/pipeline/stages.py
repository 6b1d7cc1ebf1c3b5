"""A belt's stages as plain objects. They run in this process, or each in a Ray actor, behind the same calls.

Torch and numba are imported only by the stages that use them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hsirgb.belt.lines import BatchStamps
from hsirgb.errors import InputError
from hsirgb.fusion.drift import offset_between_cameras
from hsirgb.fusion.fuser import Decision, Dossier, Fuser
from hsirgb.fusion.judge import Judge
from hsirgb.hsi.model import BRIGHTNESS
from hsirgb.hsi.queue import LineQueue, Strip
from hsirgb.hsi.stored_references import references_taken_at
from hsirgb.hsi.vendor import VendorLabels
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.views import BeltView, Painter
from hsirgb.rgb.detections import Detections
from hsirgb.sources.events import Source
from hsirgb.sources.live import LiveSource


class LineScorer:
    """Raw lines are heavy, so it reads a recording's itself. A live camera's come through its node's shared memory."""

    def __init__(self, cell: Cell, source: Source) -> None:
        self.cell, self.source = cell, source
        self._scorer: Any = None
        self._references_at: float | None = None
        if bool(source.class_names) != (cell.hsi is None):
            raise InputError(
                f"{source.name}: it holds {'labels' if source.class_names else 'raw lines'}, which the plant's "
                "`sources.hsi.classes` does not allow: list classes there for labels, and none for raw lines"
            )
        if cell.hsi is None:
            self._scorer = VendorLabels(source.class_names, cell.judge.hsi_classes, source.name)
            self._shape: tuple[int, ...] = (1, cell.calibration.hsi_columns)
            return
        from hsirgb.hsi.scorer import compile_kernel

        compile_kernel(cell.hsi)
        if not source.live:  # a live camera's references may come later
            self._bind()

    def score(self, stamps: BatchStamps, pixels: np.ndarray | None = None) -> np.ndarray:
        if isinstance(self.source, LiveSource) and self.cell.hsi:
            taken_at = references_taken_at(self.source.folder)
            if taken_at is None or taken_at != self._references_at:
                self._bind()
                self._references_at = taken_at
        lines = self.source.lines(stamps) if pixels is None else pixels
        if lines.shape[1:] != self._shape:
            raise InputError(f"its lines have (bands, columns) {lines.shape[1:]}, where {self._shape} is expected")
        return self._scorer.score(lines)

    def _bind(self) -> None:
        from hsirgb.hsi.scorer import Scorer

        cell, name = self.cell, self.source.name
        assert cell.hsi is not None
        references = self.source.references(cell.settings.plant.belt.hsi_camera.saturation_count)
        if (columns := references.gain.shape[1]) != cell.calibration.hsi_columns:
            raise InputError(
                f"{name}: its lines have {columns} columns; the site is calibrated for {cell.calibration.hsi_columns}"
            )
        self._scorer, self._shape = (
            Scorer(cell.hsi, references, name, cell.settings.hsi.shift_nm),
            references.gain.shape,
        )


class QueueStage(LineQueue):
    def __init__(self, cell: Cell) -> None:
        settings = cell.settings
        super().__init__(settings.hsi.queue_rows, cell.calibration.hsi_columns, settings.plant.belt.row_pitch_mm)

    def add_and_measure(self, scored: np.ndarray, positions_mm: np.ndarray) -> int:
        """Returns the commonest brightness, which is the bare belt's."""
        self.add(scored, positions_mm)
        return int(np.bincount(scored[::4, ::4, BRIGHTNESS].ravel()).argmax())


class FusionStage:
    """The fuser, and the pictures of its work that the console shows."""

    def __init__(self, cell: Cell) -> None:
        # As a mere PLS-DA class, patches of belt pass for objects: too often, if a detector can be relied on.
        sweeps = cell.detector is None or (cell.hsi is not None and cell.hsi.measures_belt)
        self.fuser = Fuser(cell.calibration, cell.judge, cell.settings, sweeps)
        self.painter = Painter(self.fuser)
        self._latest: tuple[float, np.ndarray | None, Strip | None] | None = None

    def use(self, judge: Judge) -> None:
        self.fuser.judge = judge

    def step(
        self,
        position_mm: float,
        detections: Detections | None,
        strip: Strip | None,
        image: np.ndarray | None,
        pictures: bool,
        last: bool,
    ) -> list[Decision]:
        self._latest = (position_mm, image, strip)
        decisions = self.fuser.step(position_mm, detections, strip, image, last)
        return [self._finished(decision, pictures) for decision in decisions]

    def view(self) -> BeltView | None:
        return self.painter.view(*self._latest) if self._latest else None

    def _finished(self, decision: Decision, pictures: bool) -> Decision:
        if pictures:
            photo, hsi_map = self.painter.photo(decision), self.painter.hsi_map(decision)
            named = decision.evidence.named(self.fuser.judge)
            decision = replace(decision, dossier=Dossier(named, photo, hsi_map))
        return replace(decision, strip=None, offset_mm=offset_between_cameras(decision, self.fuser.seams))
