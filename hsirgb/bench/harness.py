"""`bench`: every stage, then the whole cell under each config of a sweep, ending in a recommendation."""

from dataclasses import asdict
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from pyarrow import parquet

from hsirgb.bench.loads import Load
from hsirgb.bench.plots import plot
from hsirgb.bench.stages import time_stages
from hsirgb.bench.timing import hardware, spread
from hsirgb.bench.whole import Measured, agreement, measure
from hsirgb.cluster.session import local_cluster
from hsirgb.errors import InputError
from hsirgb.pipeline.cell import Cell
from hsirgb.progress import console
from hsirgb.site.artefacts import replacing
from hsirgb.site.folder import Site
from hsirgb.sources.capture import Capture

MOST_CONFIGS = 64
LEAST_AGREEMENT = 0.97
DEFAULTS = "the defaults"


def configs_of(overrides: list[str]) -> list[list[str]]:
    """Every combination of Hydra's sweeps, such as `a=1,2` and `b=range(1,4)`."""
    try:
        parsed = OverridesParser.create().parse_overrides(overrides)
        choices = [
            [f"{each.get_key_element()}={value}" for value in islice(each.sweep_string_iterator(), MOST_CONFIGS + 1)]
            if each.is_sweep_override()
            else [text]
            for each, text in zip(parsed, overrides, strict=True)
        ]
    except HydraException as error:
        raise InputError(f"{' '.join(overrides)}: {str(error).splitlines()[0]}") from None
    if np.prod([len(values) for values in choices]) > MOST_CONFIGS:
        raise InputError(f"a sweep has {MOST_CONFIGS} configs at most; this one has more")
    return [list(config) for config in product(*choices)]


def bench(
    folder: Path, capture_folder: Path, overrides: list[str], out: Path, seconds: float, repeats: int, budget_ms: float
) -> dict[str, Any]:
    """The first config is the one that the others' targets are compared with."""
    cells = {" ".join(config) or DEFAULTS: Cell.load(Site.open(folder, config)) for config in configs_of(overrides)}
    first = next(iter(cells.values()))
    capture = Capture.of_cameras(capture_folder, first.settings.fusion.sensors)
    load = Load(capture, seconds, first.settings.plant.belt.hsi_camera.encoder.modulus)
    out.mkdir(parents=True, exist_ok=True)
    console.print("Timing each stage...")
    stages = time_stages(first, load, repeats)
    results: dict[str, Measured] = {}
    with local_cluster():
        for name, cell in cells.items():
            console.print(f"Timing the cell with {name}...")
            results[name] = measure(cell, load, repeats, budget_ms)
    alike = {
        name: agreement(next(iter(results.values())).targets, each.targets, first) for name, each in results.items()
    }
    _save(stages, results, alike, out / "results.parquet")
    plot(stages, results, budget_ms, out / "results.png")

    fit = [name for name in results if alike[name] >= LEAST_AGREEMENT]
    best = max(fit, key=lambda name: (results[name].highest_load, np.median(results[name].speeds)))
    per_s = results[best].highest_load / capture.duration_s
    return {
        "hardware": hardware(),
        "stage_ms": {f"{stage}, {way}": spread(taken) for (stage, way), taken in stages.items()},
        "times_real_time": {name: spread(each.speeds) for name, each in results.items()},
        "live": {
            name: {"load": each.highest_load, "p99_ms": round(each.trials[-1].p99_ms) if each.trials else None}
            | {"agreement": round(alike[name], 3)}
            for name, each in results.items()
        },
        "recommendation": {
            "config": best,
            "highest_load": results[best].highest_load,
            "budget_ms": budget_ms,
            "frames_per_s": round(per_s * len(capture.frames), 1),
            "lines_per_s": round(per_s * sum(batch.lines for batch in capture.batches)),
            "bottleneck": results[best].bottleneck(),
            "cores_at_load_1": {stage: round(cores, 3) for stage, cores in results[best].cores.items()},
        },
        "out": str(out),
    }


def _save(
    stages: dict[tuple[str, str], list[float]], results: dict[str, Measured], alike: dict[str, float], path: Path
) -> None:
    """A row for each single measurement."""
    first = next(iter(results))
    rows = [
        (first, stage, f"ms, {way}", *taken) for (stage, way), times in stages.items() for taken in enumerate(times)
    ]
    for name, each in results.items():
        rows += [(name, "cell", "times real time", *speed) for speed in enumerate(each.speeds)]
        rows += [(name, stage, "cores", 0, cores) for stage, cores in each.cores.items()]
        rows += [
            (name, "live", key, n, value) for n, trial in enumerate(each.trials) for key, value in asdict(trial).items()
        ]
        rows.append((name, "cell", "agreement", 0, alike[name]))
    columns = dict(zip(("config", "part", "measure", "repeat", "value"), zip(*rows, strict=True), strict=True))
    with replacing(path) as draft:
        parquet.write_table(pa.table(columns | {"hardware": [hardware()] * len(rows)}), draft)
