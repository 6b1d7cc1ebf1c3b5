"""Each stage by itself on one core, taking turns with the plain way of doing its work."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from hsirgb.bench.loads import Load
from hsirgb.bench.timing import times_ms
from hsirgb.hsi.bands import resampling
from hsirgb.hsi.model import HsiModel
from hsirgb.hsi.references import References
from hsirgb.pipeline.calls import DirectCalls
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.conductor import replayer
from hsirgb.pipeline.office import Office
from hsirgb.pipeline.stages import FusionStage, LineScorer
from hsirgb.rgb.images import shrink

SAMPLES = 6


class Eavesdropper(DirectCalls):
    """Notes what fusion is given."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[Any, ...]] = []

    def submit(self, stage: str, method: str, *arguments: Any) -> Any:
        if method == "step":
            self.steps.append(arguments)
        return super().submit(stage, method, *arguments)


def labels_with_numpy(model: HsiModel, references: References, lines: np.ndarray) -> np.ndarray:
    """The same matrices applied to whole arrays, for the labels alone."""
    folded = model.folded
    binning = resampling(references.wavelengths_nm, np.array(model.card.wavelengths_nm), "").astype(np.float32)
    peaks = folded.filter @ binning @ references.reflectance(lines)
    peaks -= folded.baseline.T @ (folded.baseline @ peaks)
    norms = np.linalg.norm(peaks, axis=1, keepdims=True)
    return np.argmax(folded.weights @ peaks + folded.intercepts[:, None] * norms, axis=1)


def time_stages(cell: Cell, load: Load, repeats: int) -> dict[tuple[str, str], list[float]]:
    """Milliseconds by stage and by way: for each batch of lines, and otherwise for each frame."""
    capture, jobs = load.capture, dict[tuple[str, str], Callable[[], object]]()
    if model := cell.hsi:
        picked = capture.batches[:: -(-len(capture.batches) // SAMPLES)]
        batches = cycle([(stamps, capture.lines(stamps).copy()) for stamps in picked])
        scorer = LineScorer(cell, capture)
        references = capture.references(cell.settings.plant.belt.hsi_camera.saturation_count)
        jobs["scorer", "hsirgb"] = lambda: scorer.score(*next(batches))
        jobs["scorer", "numpy"] = lambda: labels_with_numpy(model, references, next(batches)[1])
    if cell.detector:
        from hsirgb.rgb.detector import Detector

        size, frames = cell.calibration.rgb_size, capture.frames[:: -(-len(capture.frames) // SAMPLES)]
        each_frame, small = cycle(frames), cell.detector.input_size(size)
        images = cycle([cell.read_for_detector(frame) for frame in frames])
        jobs["reading frames", "hsirgb"] = lambda: cell.read_for_detector(next(each_frame))
        jobs["reading frames", "whole"] = lambda: shrink(next(each_frame).read(), small)
        ours = Detector(cell.detector, cell.settings.detector)
        eager = Detector(cell.detector, cell.settings.detector.model_copy(update={"runtime": "torch"}))
        jobs["detector", "hsirgb"] = lambda: ours.detect(next(images), size)
        jobs["detector", "torch"] = lambda: eager.detect(next(images), size)
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        # Each way gets every sample, whichever way comes before it.
        rounds = {key: lambda job=job: [job() for _ in range(SAMPLES)] for key, job in jobs.items()}
        times = {key: [ms / SAMPLES for ms in taken] for key, taken in times_ms(rounds, repeats).items()}
        calls = Eavesdropper()
        replayer(cell, load, calls, (Office, cell.settings), 1).run()

        def fuse() -> None:
            stage = FusionStage(cell)
            for step in calls.steps:
                stage.step(*step)

        times["fusion", "hsirgb"] = [ms / len(calls.steps) for ms in times_ms({"": fuse}, repeats)[""]]
    return times
