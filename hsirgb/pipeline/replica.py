"""A detector replica. Belts take turns, so that a busy one cannot starve the others, and stale frames go unanswered."""

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from hsirgb.rgb.detections import Detections
from hsirgb.rgb.images import Size
from hsirgb.rgb.model import DetectorModel
from hsirgb.site.settings import Settings

OWN = "own"  # in place of a model's name, for replicas that no other belt shares


def replica_names(model: str, count: int) -> list[str]:
    return [f"detector/{model}/{number}" for number in range(count)]


@dataclass
class Job:
    image: np.ndarray
    frame_size: Size
    stale_at: float
    answer: Future[Detections | None] = field(default_factory=Future)


class Replica:
    def __init__(self, model: DetectorModel, settings: Settings, frame_sizes: list[Size]) -> None:
        from hsirgb.rgb.detector import Detector

        self.detector = Detector(model, settings.detector, settings.cluster.detector_threads)
        # On OpenVINO a batch is no quicker than its frames one by one, and would only hold up the first.
        self.most_at_once = settings.cluster.detector_batch if self.detector.runtime == "torch" else 1
        for size in frame_sizes:
            self.detector.warm_up(size, self.most_at_once)
        self._waiting: dict[str, deque[Job]] = {}  # the belt whose turn it is comes first
        self._lock, self._worker = threading.Lock(), ThreadPoolExecutor(1)

    def ping(self) -> None:
        pass

    def detect(self, belt: str, image: np.ndarray, frame_size: Size, patience_s: float) -> Detections | None:
        """Many threads call this at once. None if the frame's turn did not come within `patience_s`."""
        job = Job(image, frame_size, time.monotonic() + patience_s)
        with self._lock:
            self._waiting.setdefault(belt, deque()).append(job)
        self._worker.submit(self._work)
        return job.answer.result()

    def _work(self) -> None:
        with self._lock:
            jobs = self._next_batch()
        try:
            found = self.detector.detect_batch([job.image for job in jobs], jobs[0].frame_size) if jobs else []
        except Exception as error:
            for job in jobs:
                job.answer.set_exception(error)
        else:
            for job, detections in zip(jobs, found, strict=True):
                job.answer.set_result(detections)

    def _next_batch(self) -> list[Job]:
        for jobs in self._waiting.values():
            while jobs and jobs[0].stale_at < time.monotonic():
                jobs.popleft().answer.set_result(None)
        batch: list[Job] = []
        while len(batch) < self.most_at_once:
            fitting = (
                belt
                for belt, jobs in self._waiting.items()
                if jobs and (not batch or jobs[0].frame_size == batch[0].frame_size)
            )
            if (belt := next(fitting, None)) is None:
                break
            self._waiting[belt] = self._waiting.pop(belt)
            batch.append(self._waiting[belt].popleft())
        return batch
