"""How soon the alarm comes when, within a capture, the RGB picture moves, the lamps dim or the bands shift."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from hsirgb.pipeline.calls import DirectCalls
from hsirgb.pipeline.cell import Cell
from hsirgb.pipeline.conductor import replayer
from hsirgb.pipeline.office import Office
from hsirgb.site.folder import Site
from hsirgb.sources.capture import Capture
from hsirgb.sources.events import Event

FAULT_AT_S, MOVE_MM, LIGHT_LEFT = 15.0, 15.0, 0.7


def first_alarms(cell: Cell, capture: Capture) -> dict[str, object]:
    conductor = replayer(cell, capture, DirectCalls(), (Office, cell.settings), 1)

    def stop_at_an_alarm(event: Event) -> None:
        conductor.stopping = bool(conductor.health.alarms)

    conductor.on_event = stop_at_an_alarm
    report = conductor.run()
    return {"after_s": round(report.capture_s - FAULT_AT_S, 1)} | {a.name: a.detail for a in conductor.health.alarms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("capture", type=Path)
    args = parser.parse_args()
    cell, whole, figures = Cell.load(Site.open(args.site)), Capture(args.capture), {}
    fault_s, calibration = whole.encoder.times_s[0] + FAULT_AT_S, cell.calibration
    move_px = MOVE_MM / np.linalg.norm(np.array(calibration.rgb_to_cell)[:2, 0] / calibration.rgb_to_cell[2][2])
    for name, (x_px, y_px) in {"moved right": (move_px, 0), "moved down": (0, move_px)}.items():
        knocked, matrix = Capture(args.capture), np.float32([[1, 0, x_px], [0, 1, y_px]])

        def moved(frame, matrix=matrix):
            return replace(frame, content=lambda: cv2.warpAffine(frame.read(), matrix, calibration.rgb_size))

        knocked.frames = [moved(frame) if frame.time_s > fault_s else frame for frame in whole.frames]
        figures[name] = first_alarms(cell, knocked)

    dim, dark = Capture(args.capture), whole.references(np.inf).dark

    def dimmed(stamps):
        light = LIGHT_LEFT if stamps.first_time_s > fault_s else 1
        return (dark + light * (whole.lines(stamps) - dark)).round().astype(np.uint16)

    dim.lines = dimmed
    figures["dimmed"] = first_alarms(cell, dim)

    shifted, references = Capture(args.capture), whole.references(np.inf)
    span, bands_nm = references.white - dark, references.wavelengths_nm

    def moved_by_a_band(stamps):
        lines = whole.lines(stamps)
        if stamps.first_time_s <= fault_s:
            return lines
        reflectance = ((lines - dark) / np.maximum(span, 1))[:, np.r_[1 : len(bands_nm), -1]]
        return (dark + span * reflectance).round().clip(0).astype(np.uint16)

    shifted.lines = moved_by_a_band
    figures[f"shifted by {bands_nm[1] - bands_nm[0]:.0f} nm"] = first_alarms(cell, shifted)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
