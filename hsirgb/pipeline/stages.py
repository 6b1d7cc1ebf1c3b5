"""A belt's stages as plain objects. They run in this process, or each in a Ray actor, behind the same calls.

Torch and numba are imported only by the stages that use them. Fusion is imported by all: otherwise the ledger would
stall on it when the first decision arrives.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hsirgb.belt.lines import BatchStamps
from hsirgb.errors import InputError
from hsirgb.fusion.fuser import Fuser
from hsirgb.hsi.queue import LineQueue
from hsirgb.pipeline.cell import Cell
from hsirgb.sources.events import Source


class LineScorer:
    """Reads its own camera: raw lines are too heavy to send anywhere."""

    def __init__(self, cell: Cell, source: Source) -> None:
        from hsirgb.hsi.scorer import Scorer

        assert cell.hsi is not None
        references = source.references(cell.settings.plant.belt.hsi_camera.saturation_count)
        if (columns := references.gain.shape[1]) != cell.calibration.hsi_columns:
            raise InputError(
                f"{source.name}: its lines have {columns} columns; "
                f"the site is calibrated for {cell.calibration.hsi_columns}"
            )
        self.source = source
        self.scorer = Scorer(cell.hsi, references, source.name, cell.settings.hsi.shift_nm)
        self.scorer.score(np.zeros((1, *references.gain.shape), np.uint16))  # compiles the kernel

    def score(self, stamps: BatchStamps) -> np.ndarray:
        return self.scorer.score(self.source.lines(stamps))


def make_queue(cell: Cell) -> LineQueue:
    return LineQueue(cell.settings.hsi.queue_rows, cell.calibration.hsi_columns, cell.settings.plant.belt.row_pitch_mm)


def make_detector(cell: Cell, threads: int) -> Any:
    from hsirgb.rgb.detector import Detector

    assert cell.detector is not None
    detector = Detector(cell.detector, cell.settings.detector, threads)
    detector.warm_up(cell.calibration.rgb_size)
    return detector


def make_fuser(cell: Cell) -> Fuser:
    # As a mere PLS-DA class, patches of belt pass for objects: too often, if there is a detector to rely on instead.
    sweeps = cell.detector is None or (cell.hsi is not None and cell.hsi.measures_belt)
    return Fuser(cell.calibration, cell.judge, cell.settings, sweeps)


def make_ledger(*arguments: Any) -> Any:
    from hsirgb.picking.ledger import Ledger

    return Ledger(*arguments)


class Calls(Protocol):
    """How stages are called. Calls to one stage run in order, and a future may be passed on as an argument."""

    def submit(self, stage: Any, method: str, *arguments: Any) -> Any: ...

    def ready(self, future: Any, timeout_s: float) -> bool: ...

    def result(self, future: Any) -> Any: ...


class DirectCalls:
    def submit(self, stage: Any, method: str, *arguments: Any) -> Any:
        return getattr(stage, method)(*arguments)

    def ready(self, future: Any, timeout_s: float) -> bool:
        return True

    def result(self, future: Any) -> Any:
        return future


@dataclass(frozen=True)
class Stages:
    calls: Calls
    scorer: Any | None
    queue: Any | None
    detectors: list[Any]
    fuser: Any
    ledger: Any


def build_stages(cell: Cell, source: Source, ledger: Any, calls: Calls, start: Callable[..., Any]) -> Stages:
    """`start(role, factory, *arguments)` brings up one stage, wherever it is to run."""
    cluster = cell.settings.cluster
    replicas = range(cluster.detector_replicas if cell.detector else 0)
    return Stages(
        calls,
        detectors=[start("detector", make_detector, cell, cluster.detector_threads) for _ in replicas],
        scorer=start("scorer", LineScorer, cell, source) if cell.hsi else None,
        queue=start("queue", make_queue, cell) if cell.hsi else None,
        fuser=start("fusion", make_fuser, cell),
        ledger=ledger,
    )


def local_stages(cell: Cell, source: Source, ledger: Any) -> Stages:
    return build_stages(cell, source, ledger, DirectCalls(), lambda _, factory, *arguments: factory(*arguments))
