"""Serve a capture in real time while robots pick: the latency of targets and claims, memory, and processor time."""

import argparse
import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
from nodes import eventually, free_port

from hsirgb.api.client import ApiError, Client
from hsirgb.bench.timing import hardware
from hsirgb.bench.usage import cpu_s, pss_mb
from hsirgb.picking.history import History, Query
from hsirgb.site.folder import Site

PICK_S, IDLE_S = 0.75, 0.1
MEASURED_S = 15


def percentiles(values: list[float]) -> dict[str, float]:
    return dict(zip(("median", "p99", "worst"), np.percentile(values, [50, 99, 100]).round(1).tolist(), strict=True))


def robot(client: Client, name: str, claim_ms: list[float]) -> None:
    with client, suppress(httpx.TransportError, ApiError):  # until the cell stops
        while True:
            started = time.perf_counter()
            claim = client.claim(name)
            claim_ms.append(1000 * (time.perf_counter() - started))
            time.sleep(PICK_S if claim else IDLE_S)
            if claim:
                client.report(claim.id, name, "picked")


def console(url: str, token: str) -> None:
    """It asks what the console's belt page asks, as often."""
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http:  # noqa: SIM117
        with suppress(httpx.TransportError):
            while True:
                for paths in (["health", "targets/1"], [], []):
                    due = time.monotonic() + 1 / 3
                    for path in ("view", *paths):
                        http.get(path)
                    time.sleep(max(due - time.monotonic(), 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path, help="its history will hold these picks")
    parser.add_argument("capture", type=Path, help=f"of {MEASURED_S + 3} s or more")
    parser.add_argument("--console", action="store_true", help="with a console open")
    args = parser.parse_args()
    site, port, began = Site.open(args.site), free_port(), time.time()
    url, belt, claim_ms = f"http://127.0.0.1:{port}", site.settings.plant.belt, []
    clients = {each.name: Client(url, site.token(), belt.name, retries=0) for each in belt.robots}
    command = ["serve", str(args.site), "--capture", str(args.capture), "--port", str(port), "--json"]
    cell = subprocess.Popen([sys.executable, "-m", "hsirgb", *command], stdout=subprocess.PIPE)
    eventually(lambda: cell.poll() is not None or next(iter(clients.values())).health().running)
    jobs = [(robot, client, name, claim_ms) for name, client in clients.items()]
    for job, *arguments in jobs + [(console, f"{url}/v1/belts/{belt.name}", site.token())] * args.console:
        threading.Thread(target=job, args=arguments, daemon=True).start()
    time.sleep(1)
    before_s = cpu_s(cell.pid).total()
    time.sleep(MEASURED_S)
    cores = (cpu_s(cell.pid).total() - before_s) / MEASURED_S
    memory_mb = pss_mb(cell.pid)
    run = json.loads(cell.communicate()[0])
    targets = [target for page in History(site.history).pages(Query(since=began)) for target in page]
    figures = {
        "hardware": hardware(),
        "cores": round(cores, 2),
        "memory_mb": {"all": memory_mb.total()} | dict(memory_mb.most_common()),
        "claims": len(claim_ms),
        "claim_ms": percentiles(claim_ms),
        # What is in view when the capture ends is decided all at once, which a running belt never asks.
        "target_ms": percentiles([target.latency_ms for target in targets if target.time_s < targets[-1].time_s]),
        "late_targets": sum(target.cause == "late" for target in targets),
    }
    print(json.dumps(figures | run, indent=1))


if __name__ == "__main__":
    main()
