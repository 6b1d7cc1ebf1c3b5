"""Replay captures of the reference site, score each with the site's own scorer, and print the means."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SCORER = Path(os.environ.get("HSIRGB_SHARED", "../shared")) / "reference_site/score.py"


def output(*words: object) -> dict:
    return json.loads(subprocess.run([sys.executable, *map(str, words)], stdout=subprocess.PIPE, check=True).stdout)


def measure(site: Path, capture: Path, overrides: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as out:
        run = output("-m", "hsirgb", "replay", site, capture, "--out", out, "--json", *overrides)
        targets = Path(out) / "targets.csv"
        scores = output(SCORER, capture, targets)
        for camera in ("rgb", "hsi"):
            scores[f"{camera}_alone"] = output(SCORER, capture, targets, "--column", f"{camera}_material")[
                "mean_class_accuracy"
            ]
    speed = run["capture_s"] / run["processing_s"]
    return scores.pop("accuracy_by_class") | scores | {"alarms": len(run["alarms"]), "times_real_time": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("captures", nargs="+", type=Path)
    parser.add_argument("--overrides", nargs="+", default=[])
    args = parser.parse_args()
    runs = [measure(args.site, capture, args.overrides) for capture in args.captures]
    for name in runs[0]:
        values = [run[name] for run in runs if run[name] is not None]
        print(f"{name:<22} {np.mean(values):9.4f}   {np.round(values, 4).tolist()}")


if __name__ == "__main__":
    main()
