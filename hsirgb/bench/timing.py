"""Timing that drops the warm-up and reports its spread, and a note of the hardware."""

import os
import platform
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np


def times_ms[Key](jobs: Mapping[Key, Callable[[], object]], repeats: int) -> dict[Key, list[float]]:
    """The jobs take turns, so that a busy moment falls on all of them alike."""
    times: dict[Key, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: taken[1:] for name, taken in times.items()}


def timed_ms(jobs: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, dict[str, float]]:
    return {name: spread(taken) for name, taken in times_ms(jobs, repeats).items()}


def spread(values: list[float]) -> dict[str, float]:
    return dict(zip(("p10", "median", "p90"), np.percentile(values, [10, 50, 90]).round(2).tolist(), strict=True))


def hardware() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{named[1] if named else platform.machine()}, {len(os.sched_getaffinity(0))} cores"
