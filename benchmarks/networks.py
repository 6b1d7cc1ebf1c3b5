"""The default detector against the alternatives, side by side: YOLO26n-seg's network, and stock Mask R-CNN.

docs/results.md says how to export YOLO from an environment of its own. It is never a dependency.
"""

import argparse
import json
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn

from hsirgb.bench.timing import hardware, timed_ms
from hsirgb.rgb.detector import Detector
from hsirgb.rgb.images import size_of
from hsirgb.rgb.model import DetectorModel
from hsirgb.rgb.network import BOX_CHANNELS, MASK_CHANNELS
from hsirgb.rgb.runtimes import openvino_request
from hsirgb.site.folder import Site
from hsirgb.sources.capture import Capture

OBJECTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--yolo", type=Path, help="YOLO26n-seg as OpenVINO's .xml, at the detector's input size")
    args = parser.parse_args()
    site = Site.open(args.site)
    model, frames = DetectorModel.load(site.need("detector")), Capture(args.capture, hsi=False).frames
    images = [frame.read() for frame in frames[len(frames) // 4 :: len(frames) // 16]]
    width, height = model.input_size(size_of(images[0]))
    figures: dict[str, object] = {"hardware": hardware(), "input": [width, height]}

    if args.yolo:
        ours, yolo = Detector(model, site.settings.detector), openvino_request(args.yolo, threads=1)
        if list(yolo.model_inputs[0].shape) != [1, 3, height, width]:
            parser.error(f"{args.yolo} takes {yolo.model_inputs[0].shape}; export it for {width} x {height}")
        pixels, scaled = (
            torch.randint(255, (1, height, width, 3), dtype=torch.uint8),
            torch.rand(1, 3, height, width).numpy(),
        )
        regions = (
            torch.rand(model.card.network.proposals, BOX_CHANNELS, 5, 5),
            torch.rand(OBJECTS, MASK_CHANNELS, 14, 14),
        )
        jobs = {
            "hsirgb": lambda: (ours.trunk(pixels), ours.box_head(regions[0]), ours.mask_head(regions[1])),
            "YOLO26n-seg": lambda: yolo.infer([scaled], share_inputs=True, share_outputs=True),
        }
        figures["networks on one core"] = compared(timed_ms(jobs, 100))

    ours, each_image = Detector(model, site.settings.detector, threads=2), cycle(images)
    # Untrained, it would keep a hundred objects in each frame.
    stock = maskrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, box_detections_per_img=OBJECTS, box_score_thresh=0
    ).eval()

    @torch.inference_mode()
    def with_stock() -> None:
        torch.set_num_threads(2)
        stock([torch.from_numpy(next(each_image)).permute(2, 0, 1) / 255])
        torch.set_num_threads(1)

    times = timed_ms({"hsirgb": lambda: [ours.detect(image) for image in images], "torchvision": with_stock}, 5)
    times["hsirgb"] = {name: round(ms / len(images), 2) for name, ms in times["hsirgb"].items()}
    figures["frame to masks on two cores"] = compared(times)
    print(json.dumps(figures, indent=1))


def compared(times: dict[str, dict[str, float]]) -> dict[str, object]:
    ours, theirs = (taken["median"] for taken in times.values())
    return {"ms": times, "ratio": np.round(theirs / ours, 1)}


if __name__ == "__main__":
    main()
