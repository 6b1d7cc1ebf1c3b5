"""Kill each kind of actor in turn, then a detector's node, then a belt's, while robots pick from two belts."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from nodes import BELTS, Nodes, Robots, cluster, eventually, free_port, is_ready, serving, two_belt_site

from hsirgb.bench.timing import hardware
from hsirgb.cluster.launch import Launch
from hsirgb.commissioning.simulate import simulated_belt
from hsirgb.sources.simulator.truth import point_on

ACTORS = ["scorer/north", "queue/north", "fusion/north", "ledger/north", "conductor/north", "detector/", "keeper"]
ACTORS += ["SERVE_REPLICA", "SERVE_PROXY", "SERVE_CONTROLLER"]
WATCHED_S, SETTLE_S = 4.0, 2.0


def missed(robots: Robots, since: float, until: float) -> dict[str, int]:
    """Of the drawn objects that crossed north's RGB view in that time, those with no target from both cameras."""
    north, belt = robots.clients["north"], simulated_belt(robots.site.settings, "waste", seed=Launch(site=Path()).seed)
    started_at = north.health().started_at
    last_mm, first_mm = (-float(belt.travel_mm(moment - started_at)) for moment in (until, since))
    points_mm = [
        point for item in belt.scene.items(last_mm, first_mm) if last_mm < (point := point_on(item))[0] < first_mm
    ]
    time.sleep(max(until - time.time(), 0) + SETTLE_S)
    seen = [target for target in north.history() if target.sensors == "both"]
    places_mm = np.array([(target.x_mm - belt.travel_mm(target.time_s), target.y_mm) for target in seen])
    reaches_mm = np.array([target.length_mm / 2 for target in seen])
    lost = sum(np.all(np.linalg.norm(places_mm - point, axis=1) > reaches_mm) for point in points_mm)
    return {"objects": len(points_mm), "objects_missed": int(lost)}


def strike(robots: Robots, port: int, blow: Callable[[], None]) -> dict[str, float]:
    """It returns once the plant is whole again."""
    north, struck_at = robots.clients["north"], time.time()
    blow()
    seconds = robots.seconds_until_targets_flow("north", struck_at)
    eventually(lambda: is_ready(port) and len((models := north.models()).ready_replicas) == models.replicas)
    return {"seconds_to_targets": seconds} | missed(robots, struck_at, max(time.time(), struck_at + WATCHED_S))


def lose_norths_node(nodes: Nodes, robots: Robots) -> dict[str, float]:
    lost_at = time.time()
    nodes.remove("north")
    south_s = robots.seconds_until_targets_flow("south", lost_at)
    eventually(lambda: not robots.clients["north"].status().running)
    back_at = time.time()
    nodes.add("north")
    return {"south": south_s, "north, from its return": robots.seconds_until_targets_flow("north", back_at)}


def drill(nodes: Nodes, robots: Robots, port: int) -> dict[str, dict[str, float]]:
    def replicas() -> list[str]:
        return [node for name, (node, _) in nodes.actors().items() if name.startswith("detector/")]

    eventually(lambda: len(robots.clients["north"].models().ready_replicas) == 2)
    figures = {name: strike(robots, port, partial(nodes.kill, name)) for name in ACTORS}
    if len(set(replicas())) < 2:
        raise SystemExit("both replicas are on one node")
    figures["a detector's node"] = strike(robots, port, partial(nodes.remove, replicas()[0]))
    return figures | {"north's node": lose_norths_node(nodes, robots)}


def main() -> None:
    # Ray reports each death on stdout.
    with redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as scratch, cluster() as nodes:
        site, port = two_belt_site(Path(scratch) / "site", rgb_camera={"frames_per_s": 5}), free_port()
        with serving(nodes, site, port, "--simulate", "cluster.detector_replicas=2"):
            robots = Robots(site, port)
            with robots.working():
                figures = drill(nodes, robots, port)
            audit = robots.audit()
    print(json.dumps({"hardware": hardware(), "belts": BELTS} | figures | audit, indent=1))


if __name__ == "__main__":
    main()
