"""A plant of two belts on a real Ray cluster of five nodes, all on this machine, with logical GPUs."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import yaml

from hsirgb.api.client import ApiError, Client
from hsirgb.commissioning.demo import demo_site
from hsirgb.site.folder import Site

BELTS, GPU_NODES = ("north", "south"), ("gpu-1", "gpu-2")
STORE_BYTES = 200 * 2**20


def two_belt_site(folder: Path, **belt: Any) -> Site:
    """The demo's, with `belt` changed. Its belts share the models."""
    demo_site(folder)
    plant = yaml.safe_load((folder / "plant.yaml").read_text())
    for key, value in belt.items():
        plant["belt"][key] = plant["belt"][key] | value if isinstance(value, dict) else value
    (folder / "plant.yaml").write_text(yaml.safe_dump(plant | {"belts": {name: {"node": name} for name in BELTS}}))
    for name in BELTS:
        (folder / "belts" / name).mkdir(parents=True)
        shutil.copy(folder / "calibration.json", folder / "belts" / name)
    return Site.open(folder)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition: Callable[[], Any], seconds: float = 120) -> Any:
    give_up_at = time.monotonic() + seconds
    while time.monotonic() < give_up_at:
        with suppress(httpx.TransportError, ApiError):
            if result := condition():
                return result
        time.sleep(0.1)
    raise TimeoutError(f"{condition} did not come true")


class Nodes:
    def __init__(self) -> None:
        import ray
        from ray.cluster_utils import Cluster

        head = {"num_cpus": 1, "include_dashboard": False, "object_store_memory": STORE_BYTES}
        self.cluster, self.nodes = Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False), {}
        for name in (*BELTS, *GPU_NODES):
            self.add(name)
        ray.init(address=self.address, log_to_driver=False, logging_level="ERROR")

    @property
    def address(self) -> str:
        return self.cluster.address

    def add(self, name: str) -> None:
        resources = {"num_cpus": 0, "num_gpus": int(name in GPU_NODES), "object_store_memory": STORE_BYTES}
        self.nodes[name] = self.cluster.add_node(labels={"hsirgb.node": name}, **resources)

    def remove(self, name: str) -> None:
        self.cluster.remove_node(self.nodes.pop(name), allow_graceful=False)

    def actors(self) -> dict[str, tuple[str, int]]:
        """The node and process of each that lives."""
        from ray._private import state

        names = {node.node_id: name for name, node in self.nodes.items()}
        return {
            actor["Name"]: (names.get(actor["Address"]["NodeID"], "head"), actor["Pid"])
            for actor in state.actors(actor_state_name="ALIVE").values()
        }

    def kill(self, part_of_name: str) -> None:
        os.kill(next(pid for name, (_, pid) in self.actors().items() if part_of_name in name), signal.SIGKILL)


@contextmanager
def cluster() -> Iterator[Nodes]:
    import ray
    from platformdirs import user_cache_path

    from hsirgb.cluster.session import TUNING

    environment = os.environ.copy()
    with tempfile.TemporaryDirectory(prefix="n", dir="/tmp", ignore_cleanup_errors=True) as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")  # keeps the head from asking cloud addresses
        os.environ.update(XDG_CACHE_HOME=str(user_cache_path()), HOME=home, RAY_TMPDIR=home, **TUNING)
        nodes = Nodes()
        try:
            yield nodes
        finally:
            ray.shutdown()
            nodes.cluster.shutdown()
            os.environ.clear()
            os.environ.update(environment)


@contextmanager
def serving(nodes: Nodes, site: Site, port: int, *words: object) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", "hsirgb", "serve", site.folder, "--port", port, "--json", *words]
    command += [f"cluster.address='{nodes.address}'"]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as plant:
        try:
            eventually(lambda: plant.poll() is not None or is_ready(port))
            yield plant
        finally:
            plant.terminate()
            plant.wait()


def is_ready(port: int) -> bool:
    return httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).is_success


class Robots:
    """They pick at once, ride out every failure, and note what they were given and what was acknowledged."""

    def __init__(self, site: Site, port: int) -> None:
        self.url, self.token, self.stop = f"http://127.0.0.1:{port}", site.token(), threading.Event()
        self.site = site
        self.given: dict[tuple[str, int], set[str]] = defaultdict(set)
        self.acknowledged: set[tuple[str, int]] = set()
        self.names = [robot.name for robot in site.settings.plant.belt.robots]
        self.clients = {belt: Client(self.url, self.token, belt) for belt in BELTS}

    @contextmanager
    def working(self) -> Iterator[None]:
        threads = [threading.Thread(target=self._work, args=(belt, name)) for belt in BELTS for name in self.names]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.stop.set()
            for thread in threads:
                thread.join()

    def seconds_until_targets_flow(self, belt: str, since: float) -> float:
        """Until a target that the cell issued after `since`, from both cameras, can be listed."""

        def flows() -> bool:
            return any(t.issued_at > since + 1 and t.sensors == "both" for t in self.clients[belt].targets())

        eventually(flows)
        return round(time.time() - since, 1)

    def audit(self) -> dict[str, int]:
        """Every count but `picked` should be 0."""
        faults = dict.fromkeys(("picked", "picked_by_two", "results_lost", "objects_issued_twice", "issued_late"), 0)
        for belt, client in self.clients.items():
            history = {target.id: target for target in client.history()}
            picked = [history.get(number) for own, number in self.acknowledged if own == belt]
            faults["picked"] += len(picked)
            faults["results_lost"] += sum(target is None or target.state != "picked" for target in picked)
            places = sorted((t.issued_at, t.x_mm - t.count / 10, t.y_mm) for t in history.values() if t.bin)
            faults["objects_issued_twice"] += sum(
                abs(u_mm - other[1]) < 15 and abs(y_mm - other[2]) < 15 and other[0] - moment < 30
                for n, (moment, u_mm, y_mm) in enumerate(places)
                for other in places[n + 1 : n + 60]
            )
            faults["issued_late"] += sum(t.cause == "late" and t.robot is not None for t in history.values())
        return faults | {"picked_by_two": sum(len(robots) > 1 for robots in self.given.values())}

    def _work(self, belt: str, name: str) -> None:
        luck = random.Random(belt + name)
        with Client(self.url, self.token, belt) as client:
            while not self.stop.is_set():
                try:
                    if claim := client.claim(name, wait_s=1):
                        time.sleep(luck.uniform(0.3, 0.7))
                        client.report(claim.id, name, "picked")
                        self.given[belt, claim.id].add(name)
                        self.acknowledged.add((belt, claim.id))
                except ApiError, httpx.TransportError:
                    time.sleep(0.2)
