"""A site's detector on each runtime that this machine has: mask AP and time for a frame. It needs no Ray."""

import argparse
import json
from itertools import cycle
from pathlib import Path

import torch

from hsirgb.bench.timing import hardware, timed_ms
from hsirgb.rgb.coco import read_coco
from hsirgb.rgb.detector import Detector
from hsirgb.rgb.evaluation import coco_results, mask_ap
from hsirgb.rgb.model import DetectorModel
from hsirgb.site.folder import Site


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("coco", type=Path)
    parser.add_argument(
        "--runtimes", nargs="+", default=["openvino", "torch"], help="torch takes a GPU if there is one"
    )
    args = parser.parse_args()
    site, frames = Site.open(args.site), read_coco(args.coco).frames
    model = DetectorModel.load(site.need("detector"))
    images = cycle([frame.read() for frame in frames[:20]])
    figures: dict[str, object] = {
        "hardware": hardware(),
        "gpu": torch.cuda.is_available() and torch.cuda.get_device_name(),
    }
    for runtime in args.runtimes:
        detector = Detector(model, site.settings.detector.model_copy(update={"runtime": runtime}))
        scores = mask_ap(coco_results(detector.detect, model.card.classes, frames), frames)
        figures[f"{runtime} on {detector.device}"] = scores | timed_ms(
            {"ms": lambda d=detector: d.detect(next(images))}, 60
        )
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
