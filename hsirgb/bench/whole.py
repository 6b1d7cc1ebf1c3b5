"""The whole cell on Ray: how fast it can go, and how much it can carry within a latency."""

import os
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from hsirgb.belt.encoders import count_difference
from hsirgb.bench.loads import Load
from hsirgb.bench.usage import cpu_s
from hsirgb.cluster.running import own_actors
from hsirgb.picking.targets import Target, all_pages
from hsirgb.pipeline.calls import Calls
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.conductor import replayer
from hsirgb.pipeline.flow import stage_name
from hsirgb.pipeline.health import RunReport
from hsirgb.pipeline.office import Office, Papers

ROLES = ("scorer", "queue", "detector", "fusion", "ledger")
FIRST_TRY, STEP_DOWN, LEAST_LOAD = 0.8, 0.8, 0.5


@dataclass(frozen=True)
class Trial:
    load: float
    p99_ms: float
    dropped: float  # the larger share, of frames or of lines


@dataclass
class Measured:
    speeds: list[float] = field(default_factory=list)  # of each replay, in times real time
    cores: dict[str, float] = field(default_factory=dict)  # by stage, at the capture's own rate
    targets: list[Target] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    highest_load: float = 0.0

    def bottleneck(self) -> str:
        stage = max(self.cores, key=self.cores.__getitem__)
        is_full = sum(self.cores.values()) * np.median(self.speeds) > 0.85 * len(os.sched_getaffinity(0))
        return f"the processor's cores, of which the {stage} takes most" if is_full else f"the {stage}"


def _role(process_name: str) -> str:
    """The conductor runs in the harness's own process."""
    named = (role for role in ROLES if process_name.lower().startswith(f"ray::{role}"))
    return next(named, "conductor and Ray")


def _run(
    cell: Cell, load: Load, calls: Calls, papers: Papers | None
) -> tuple[RunReport, list[Target], dict[str, float]]:
    settings, is_live = cell.settings, papers is not None
    conductor = replayer(
        cell, load, calls, (Office, settings, papers), settings.cluster.detector_replicas, is_live, is_live
    )
    before = cpu_s(os.getpid())
    report = conductor.run()
    used: dict[str, float] = defaultdict(float)
    for name, seconds in cpu_s(os.getpid()).items():
        used[_role(name)] += seconds
    for name, seconds in before.items():
        used[_role(name)] -= seconds
    ledger = stage_name(settings.plant.belt.name, "ledger")
    pages = all_pages(lambda after: calls.result(calls.submit(ledger, "page_of_run", after)))
    return report, list(chain.from_iterable(pages)), used


def measure(cell: Cell, load: Load, repeats: int, budget_ms: float) -> Measured:
    measured = Measured()
    with own_actors(cell) as calls, tempfile.TemporaryDirectory() as scratch:
        _run(cell, load, calls, None)  # the warm-up, which also brings the capture into memory
        for _ in range(repeats):
            report, measured.targets, used = _run(cell, load, calls, None)
            measured.speeds.append(report.capture_s / report.processing_s)
            for role, seconds in used.items():
                measured.cores[role] = measured.cores.get(role, 0) + seconds / report.capture_s / repeats
        factor = FIRST_TRY * float(np.median(measured.speeds))
        while factor >= LEAST_LOAD and not measured.highest_load:
            papers = Papers("", Path(scratch) / str(len(measured.trials)), {}, None)
            report, targets, _ = _run(cell, replace(load, factor=factor), calls, papers)
            # The objects still in view at the end are all decided at once, which a running belt never asks.
            latencies_ms = [target.latency_ms or 0.0 for target in targets if target.time_s < targets[-1].time_s]
            dropped = max(tally.dropped / max(tally.read, 1) for tally in (report.frames, report.lines))
            trial = Trial(round(factor, 2), float(np.percentile(latencies_ms or [0.0], 99)), dropped)
            measured.trials.append(trial)
            measured.highest_load = trial.load if trial.p99_ms <= budget_ms and not dropped else 0.0
            factor *= STEP_DOWN
    return measured


def agreement(first: list[Target], second: list[Target], cell: Cell) -> float:
    """The share of objects that two runs put in the same place and give the same material."""
    encoder = cell.settings.plant.belt.encoder

    def is_alike(one: Target, other: Target) -> bool:
        moved_mm = count_difference(other.count, one.count, encoder.modulus) / encoder.counts_per_mm
        apart_mm = np.hypot(one.x_mm + moved_mm - other.x_mm, one.y_mm - other.y_mm)
        return one.material == other.material and apart_mm < max(one.width_mm, one.length_mm / 2)

    alike = sum(any(is_alike(one, other) for other in second if abs(other.time_s - one.time_s) < 2) for one in first)
    return alike / max(len(first), len(second)) if first or second else 1.0
