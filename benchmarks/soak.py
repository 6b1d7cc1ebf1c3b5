"""Run two belts on five nodes for a long time, or through an overload, and follow memory, counts and the API."""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nodes import Robots, cluster, free_port, serving, two_belt_site

from hsirgb.bench.timing import hardware
from hsirgb.bench.usage import pss_mb
from hsirgb.commissioning.simulate import simulated_belt
from hsirgb.site.folder import Site
from hsirgb.sources.events import Event, Frame
from hsirgb.sources.recording import record
from hsirgb.sources.simulator.belt import SimulatedBelt

CALM_FPS, PHASE_S = 3, 30
# Five Ray nodes leave two cores little to spare.
LIGHT_BELT = {"rgb_camera": {"frames_per_s": CALM_FPS}, "robots": [{"name": "r1", "from_x_mm": 800, "to_x_mm": 1400}]}


@dataclass(frozen=True)
class Surge(SimulatedBelt):
    """Its camera runs at its full rate in the second and third of four phases, and otherwise calmly."""

    def events(self, batch_lines: int) -> Iterator[Event]:
        due_s = 0.0
        for event in super().events(batch_lines):
            if isinstance(event, Frame):
                if event.time_s < due_s and not PHASE_S <= event.time_s < 3 * PHASE_S:
                    continue
                due_s = event.time_s + 0.99 / CALM_FPS
            yield event


def sample(robots: Robots, began: float) -> dict:
    asked = time.monotonic()
    reports = {belt: client.health().report for belt, client in robots.clients.items()}
    answer_ms = round(1000 * (time.monotonic() - asked) / len(reports))
    frames = {belt: [report.frames.scored, report.frames.dropped] for belt, report in reports.items()}
    memory_mb = pss_mb(itself=False, libraries=False).total()
    return {"s": round(asked - began), "memory_mb": memory_mb, "answer_ms": answer_ms, "frames_scored_dropped": frames}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="after a warm-up of a twentieth as long")
    parser.add_argument("--surge-fps", type=float, help="two minutes instead, the middle one at this rate on each belt")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        site, port = two_belt_site(Path(scratch) / "site", **LIGHT_BELT), free_port()
        source, total_s, every_s = ["--simulate"], args.minutes * 63, args.minutes
        if args.surge_fps:
            fast = Site.open(site.folder, [f"plant.belt.rgb_camera.frames_per_s={args.surge_fps}"]).settings
            record(Surge(**vars(simulated_belt(fast, "waste", 4.5 * PHASE_S))), Path(scratch) / "surge", 200)
            source, total_s, every_s = ["--capture", f"{scratch}/surge", "cluster.frame_step_mm=1"], 4 * PHASE_S, 5
        with cluster() as nodes, serving(nodes, site, port, *source, "cluster.detector_replicas=2") as plant:
            robots, began, samples = Robots(site, port), time.monotonic(), []
            with robots.working():
                while time.monotonic() - began < total_s:
                    time.sleep(every_s - (time.monotonic() - began) % every_s)
                    samples.append(sample(robots, began))
                    print(json.dumps(samples[-1]), flush=True)
            audit = robots.audit()
            plant.terminate()
            runs = json.loads(plant.communicate()[0])
    memory_mb = [each["memory_mb"] for each in samples if each["s"] >= total_s / 21]
    growth = np.mean(memory_mb[-3:]) / np.mean(memory_mb[:3]) - 1
    print(json.dumps({"hardware": hardware(), "memory_growth": round(growth, 4)} | audit | runs, indent=1))


if __name__ == "__main__":
    main()
