"""The plant's figures in Prometheus's text format."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from hsirgb.picking.targets import BeltStatus
from hsirgb.pipeline.alarms import KINDS
from hsirgb.pipeline.health import LATENCY_BOUNDS_S, Health

BOUNDS = [*map(str, LATENCY_BOUNDS_S), "+Inf"]


@dataclass
class Figures(Collector):
    healths: dict[str, Health]
    statuses: list[BeltStatus]

    def collect(self) -> Iterator[Metric]:
        by_stage = ["belt", "stage"]
        ready = GaugeMetricFamily("hsirgb_ready", "Whether the belt can sort.", labels=["belt"])
        alarms = GaugeMetricFamily("hsirgb_alarm", "Whether the alarm stands.", labels=["belt", "alarm"])
        inputs = CounterMetricFamily("hsirgb_inputs", "Lines and frames, by fate.", labels=["belt", "kind", "fate"])
        seconds = HistogramMetricFamily("hsirgb_stage_seconds", "Until the stage was done.", labels=by_stage)
        waiting = GaugeMetricFamily("hsirgb_stage_waiting", "Work that awaits the stage.", labels=by_stage)
        restarts = CounterMetricFamily("hsirgb_stage_restarts", "Times that the stage was lost.", labels=by_stage)
        for belt, health in self.healths.items():
            ready.add_metric([belt], health.ready)
            for name in KINDS:
                alarms.add_metric([belt, name], any(alarm.name == name for alarm in health.alarms))
            for kind, tally in (("lines", health.report.lines), ("frames", health.report.frames)):
                for fate, count in tally.model_dump(exclude={"read"}).items():
                    inputs.add_metric([belt, kind, fate], count)
            for stage, meter in health.stages.items():
                buckets = list(zip(BOUNDS, accumulate(meter.buckets), strict=True))
                seconds.add_metric([belt, stage], buckets, meter.total_s)
                waiting.add_metric([belt, stage], meter.waiting)
                restarts.add_metric([belt, stage], meter.restarts)
        yield from (ready, alarms, inputs, seconds, waiting, restarts)

        speed = GaugeMetricFamily("hsirgb_belt_speed_mm_s", "The belt's speed.", labels=["belt"])
        objects = CounterMetricFamily("hsirgb_objects", "Objects, by how they ended.", labels=["belt", "state"])
        for status in self.statuses:
            speed.add_metric([status.name], status.speed_mm_s)
            for state, count in status.counts.items():
                objects.add_metric([status.name, state], count)
        yield from (speed, objects)


def exposition(healths: dict[str, Health], statuses: list[BeltStatus]) -> bytes:
    return generate_latest(Figures(healths, statuses))
