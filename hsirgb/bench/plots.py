"""The harness's results in one picture."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hsirgb.bench.timing import hardware
from hsirgb.bench.whole import Measured
from hsirgb.site.artefacts import replacing

OURS, PLAIN = "#0072b2", "#a5a5a5"


def plot(
    stages: dict[tuple[str, str], list[float]], results: dict[str, Measured], budget_ms: float, path: Path
) -> None:
    figure = Figure((12, 7 + 0.4 * len(results)), layout="constrained")
    figure.suptitle(hardware())
    (times, cores), (speeds, latency) = figure.subplots(2, 2)
    names = [name.replace(" ", "\n") if "=" in name else name for name in results]

    colours = [OURS if way == "hsirgb" else PLAIN for _, way in stages]
    _bars(times, [f"{stage}, {way}" for stage, way in stages], list(stages.values()), colours)
    times.set(xscale="log", xlabel="ms for a batch or a frame", title="Each stage on one core")
    _bars(speeds, names, [each.speeds for each in results.values()], [OURS])
    speeds.set(xlabel="times real time", title="Replay")

    left = np.zeros(len(results))
    for stage in next(iter(results.values())).cores:
        widths = [each.cores.get(stage, 0) for each in results.values()]
        cores.barh(range(len(names)), widths, left=left, label=stage, tick_label=names)
        left += widths
    cores.set(xlabel="cores", title="Cost at the capture's own rate", ylim=(len(names) - 0.4, -1.2))
    cores.legend(ncols=3, fontsize="small", loc="upper center")

    for name, each in results.items():
        latency.plot([trial.load for trial in each.trials], [trial.p99_ms for trial in each.trials], "o-", label=name)
    latency.axhline(budget_ms, color=PLAIN, linestyle="--", label="the budget")
    latency.set(xlabel="load, in times the capture's rate", ylabel="ms", title="Live latency at p99", ylim=0)
    latency.legend(fontsize="small")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


def _bars(axes: Any, labels: list[str], samples: list[list[float]], colours: list[str]) -> None:
    """Medians, with the least and the most."""
    least, middle, most = np.transpose([np.percentile(values, [0, 50, 100]) for values in samples])
    axes.barh(range(len(labels)), middle, xerr=[middle - least, most - middle], color=colours, tick_label=labels)
    axes.invert_yaxis()
