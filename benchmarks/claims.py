"""How long a claim takes while a site serves a capture in real time and its robots pick."""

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

from hsirgb.api.client import Client
from hsirgb.bench.timing import hardware
from hsirgb.site.folder import Site

PICK_S, IDLE_S = 0.75, 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path, help="its history will hold these picks")
    parser.add_argument("capture", type=Path)
    parser.add_argument("--port", type=int, default=8123)
    args = parser.parse_args()
    site, url = Site.open(args.site), f"http://127.0.0.1:{args.port}"
    command = ["serve", str(args.site), "--capture", str(args.capture), "--port", str(args.port), "--json"]
    cell = subprocess.Popen([sys.executable, "-m", "hsirgb", *command], stdout=subprocess.PIPE)
    belt, times_ms, given = site.settings.plant.belt, [], set()

    clients = {each.name: Client(url, site.token(), belt.name, retries=0) for each in belt.robots}

    def robot(name: str) -> None:
        with clients[name] as client, suppress(Exception):  # until the cell stops
            while True:
                started = time.perf_counter()
                claim = client.claim(name)
                times_ms.append(1000 * (time.perf_counter() - started))
                time.sleep(PICK_S if claim else IDLE_S)
                if claim:
                    given.add(client.report(claim.id, name, "picked").id)

    with httpx.Client(trust_env=False) as http:
        while cell.poll() is None:
            time.sleep(0.2)
            with suppress(httpx.TransportError):
                if http.get(f"{url}/healthz").is_success:
                    break
    for each in belt.robots:
        threading.Thread(target=robot, args=(each.name,), daemon=True).start()
    run = json.loads(cell.communicate()[0])
    claim_ms = dict(
        zip(("median", "p99", "worst"), np.percentile(times_ms, [50, 99, 100]).round(1).tolist(), strict=True)
    )
    print(
        json.dumps(
            {"hardware": hardware(), "claims": len(times_ms), "picks": len(given), "claim_ms": claim_ms} | run, indent=1
        )
    )


if __name__ == "__main__":
    main()
