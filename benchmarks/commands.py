"""Time the commands and routes that users call, on a small simulated input and on one ten times as large."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
from nodes import eventually, free_port

from hsirgb.api.client import Client
from hsirgb.api.feeder import Feeder, push_references
from hsirgb.belt.encoders import BeltState
from hsirgb.bench.picking import made_up
from hsirgb.bench.timing import hardware, timed_ms
from hsirgb.commissioning.demo import demo_site
from hsirgb.commissioning.simulate import simulated_belt, write_capture
from hsirgb.picking.entries import Entry
from hsirgb.picking.history import History
from hsirgb.site.folder import Site
from hsirgb.sources.capture import Capture

HSIRGB = [sys.executable, "-m", "hsirgb"]
SMALL_S, SMALL_HISTORY = 20, 50_000


def seconds_of(*words: object) -> float:
    started = time.perf_counter()
    subprocess.run([*HSIRGB, *map(str, words)], check=True, capture_output=True)
    return round(time.perf_counter() - started, 2)


def fill_history(site: Site, rows: int) -> None:
    """A day's objects."""
    history, belt, materials = History(site.history, rows), site.settings.plant.belt, ["PET", "PE", "PP", "PS", "ALU"]
    entry = Entry.issued(0, made_up(0, 0, "PET"), BeltState(0, 0, 0), 0, belt)

    def made(number: int) -> Entry:
        facts = {"id": number, "issued_at": time.time() - 86_400 * (1 - number / rows), "latency_ms": 40.0}
        facts |= {"material": materials[number % 5], "state": "picked", "robot": f"r{number % 3 + 1}"}
        return replace(entry, target=entry.target.model_copy(update=facts), on_belt=False)

    history.save(map(made, range(1, rows + 1)), history.run(""))
    history.close()


def commands(folder: Path, scale: int) -> dict[str, float]:
    site, waste = demo_site(folder / "site"), folder / "waste"
    board = simulated_belt(site.settings, "board")
    write_capture(replace(board, duration_s=scale * board.duration_s), folder / "board", 200)
    write_capture(simulated_belt(site.settings, "waste", scale * SMALL_S, seed=51), waste, 200)
    fill_history(site, scale * SMALL_HISTORY)
    labels, objects, coco = (waste / "truth" / name for name in ("labels.hdr", "objects.csv", "coco.json"))
    runs = {
        "inspect": ["inspect", waste / "hsi.hdr"],
        "history": ["history", site.folder, "--out", folder / "picks.parquet"],
        "classify a cube": ["classify", site.folder, waste / "hsi.hdr", "--out", folder / "map.hdr"],
        "classify frames": ["classify", site.folder, coco, "--out", folder / "found.json"],
        "replay": ["replay", site.folder, waste, "--out", folder / "run"],
        "evaluate": ["evaluate", site.folder, "--capture", waste, "--objects", objects, "--out", folder / "report"],
        "label": ["label", site.folder, waste, "--out", folder / "frames", "--synthetic", 20 * scale],
        "train fusion": ["train", "fusion", site.folder, waste, "--objects", objects],
        "train hsi": ["train", "hsi", site.folder, waste, "--labels", labels],
        "train rgb, one pass": ["train", "rgb", site.folder, coco, "--epochs", 1, "detector.training.pretrained=false"],
        "calibrate": ["calibrate", site.folder, folder / "board"],
    }
    return {name: seconds_of(*words) for name, words in runs.items()}


def routes(folder: Path, scale: int) -> dict[str, float]:
    """Median milliseconds, through Serve. A batch has 20 or 200 lines."""
    site, port, capture = demo_site(folder / "served"), free_port(), Capture(folder / "waste")
    fill_history(site, scale * SMALL_HISTORY)
    command, url = [*HSIRGB, "serve", site.folder, "--port", str(port)], f"http://127.0.0.1:{port}"
    lines, frame = capture.cube.read(0, 20 * scale), capture.frames[50].encoded()
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as cell,
        Feeder(url, site.token()) as feeder,
        httpx.Client(base_url=url, headers={"Authorization": f"Bearer {site.token()}"}, trust_env=False) as http,
    ):
        eventually(lambda: feeder.health().running)
        push_references(feeder, capture.references(4095))
        day_ago = time.strftime("%FT%T", time.gmtime(time.time() - 86_400))
        paths = ["history?limit=1000", "history?material=PVC", "shift", f"shift?since={day_ago}", "review", "health"]
        jobs = {
            path.split("=2")[0]: lambda path=path: http.get(f"/v1/belts/main/{path}").raise_for_status()
            for path in paths
        }
        jobs |= {
            "metrics": lambda: http.get("/metrics").raise_for_status(),
            "ingest/encoder": lambda: feeder.counts(time.time() - np.arange(10 * scale)[::-1] / 1e4, [0] * 10 * scale),
            "ingest/frames": lambda: feeder.frame(frame, time.time()),
            "ingest/lines": lambda: feeder.lines(lines, time.time() - 0.05, time.time()),
        }
        times = timed_ms(jobs, 10)
        cell.terminate()
    return {name: taken["median"] for name, taken in times.items()}


def first_target_of_the_demo(folder: Path) -> float:
    site, port, started = demo_site(folder), free_port(), time.perf_counter()
    command = [*HSIRGB, "demo", "--site", folder, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as demo:
        eventually(Client(f"http://127.0.0.1:{port}", site.token()).targets)
        seconds = time.perf_counter() - started
        demo.terminate()
    return round(seconds, 1)


def main() -> None:
    print(hardware())
    print("--help", timed_ms({"ms": lambda: seconds_of("--help")}, 5), flush=True)
    for scale in map(int, sys.argv[1:] or (1, 10)):
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps({"scale": scale, "command_s": commands(Path(scratch), scale)}), flush=True)
            print(json.dumps({"scale": scale, "route_ms": routes(Path(scratch), scale)}), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        print("a warm demo's first target, s:", first_target_of_the_demo(Path(scratch) / "demo"))


if __name__ == "__main__":
    main()
