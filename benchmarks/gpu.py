"""Both detector presets on a GPU: agreement with the CPU, and time against torchvision's eager model.

It needs no Ray and no site. The default preset has the demo's weights. Unless one is given, the paper's is first
trained for a minute on the simulated belt: with random weights it would find a hundred objects in every frame.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn
from torchvision.ops import box_iou

from hsirgb.bench.timing import hardware, timed_ms
from hsirgb.commissioning.demo import demo_site
from hsirgb.commissioning.simulate import simulated_belt, write_capture
from hsirgb.commissioning.train_rgb import train_rgb
from hsirgb.rgb.detector import Detector
from hsirgb.rgb.images import shrink, size_of
from hsirgb.rgb.model import DetectorModel
from hsirgb.rgb.network import proposal_levels, trained_network
from hsirgb.site.config import load_settings
from hsirgb.site.folder import Site

SETTINGS = load_settings({}, ["plant=demo", "detector.runtime=torch", "detector.min_score=0.5"])


def train_paper_model(folder: Path) -> DetectorModel:
    torch.manual_seed(0)
    # Without trained statistics to normalise by, full-sized residual branches overflow.
    stock = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    torch.save(
        {name: value * 0.1 if "bn3.weight" in name else value for name, value in stock.items()}, folder / "start"
    )
    training = {"weights": folder / "start", "frozen": "nothing", "minutes": 1}
    overrides = ["detector=paper", *(f"detector.training.{name}={value}" for name, value in training.items())]
    site = Site.open(Site.create(folder / "site", "demo").folder, overrides)
    write_capture(simulated_belt(SETTINGS, "waste", seconds=30, seed=2), folder / "capture", 200)
    train_rgb(site, folder / "capture/truth/coco.json")
    return DetectorModel.load(site.path("detector"))


def agreement(ours: Detector, frames: list[np.ndarray]) -> dict:
    on_cpu = Detector(ours.model, SETTINGS.detector, threads=8, device="cpu")
    objects, overlaps, masks_alike, score_gaps = 0, [], [], []
    for frame, there in zip(frames, ours.detect_batch(frames, size_of(frames[0])), strict=True):
        here = on_cpu.detect(frame)
        objects += max(len(here), len(there))
        if len(here) and len(there):
            best, twins = map(np.asarray, box_iou(torch.tensor(here.boxes_px), torch.tensor(there.boxes_px)).max(1))
            overlaps += best.tolist()
            masks_alike += np.mean((here.masks > 127) == (there.masks[twins] > 127), axis=(1, 2)).tolist()
            score_gaps += np.abs(here.class_scores - there.class_scores[twins]).max(1).tolist()
    return {
        "objects": objects,
        "found_by_both": int(np.count_nonzero(np.array(overlaps) > 0.9)),
        "mask_cells_alike": np.mean(masks_alike).round(4),
        "mean_score_gap": np.mean(score_gaps).round(4),
    }


def speed(ours: Detector, frames: list[np.ndarray], repeats: int) -> dict:
    model, size = ours.model, size_of(frames[0])
    eager, small = trained_network(model).to(ours.device), model.input_size(size)
    eager.transform.min_size, eager.transform.max_size = (min(small),), max(small)
    eager.rpn._post_nms_top_n["testing"] = model.card.network.proposals
    eager.roi_heads.score_thresh = ours.min_score
    # The light pyramid's finest level is for masks alone, which torchvision's forward pass does not know.
    eager.rpn.register_forward_pre_hook(lambda _, inputs: (inputs[0], proposal_levels(inputs[1]), *inputs[2:]))
    images = [shrink(frame, small) for frame in frames]

    @torch.inference_mode()
    def stock(*fetched: str) -> list:
        found = eager([torch.from_numpy(image).to(ours.device).flip(2).permute(2, 0, 1) / 255 for image in images])
        return [[frame[name].cpu() for name in fetched] for frame in found]

    # Each ends by copying results to the CPU, which waits for the GPU.
    jobs = {
        "hsirgb": lambda: ours.detect_batch(images, size),
        "eager": lambda: stock("boxes", "labels", "scores", "masks"),
        "eager, its masks left on the GPU": lambda: stock("boxes", "labels", "scores"),
    }
    times = timed_ms(jobs, repeats)
    return {name: ms | {"ratio": round(ms["median"] / times["hsirgb"]["median"], 1)} for name, ms in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", type=Path, help="a detector.safetensors trained with detector=paper")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--repeats", type=int, default=30)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no GPU")
    belt = simulated_belt(SETTINGS, "waste", seed=9)
    frames = [belt.photograph(6.0 + 2 * number) for number in range(max(16, *args.batches))]
    with TemporaryDirectory() as folder:
        models = {
            "default": DetectorModel.load(demo_site(Path(folder) / "demo").path("detector")),
            "paper": DetectorModel.load(args.paper) if args.paper else train_paper_model(Path(folder)),
        }
    figures: dict[str, object] = {"hardware": f"{hardware()}, {torch.cuda.get_device_name()}"}
    for name, model in models.items():
        ours = Detector(model, SETTINGS.detector)
        times = {f"batch of {batch}": speed(ours, frames[:batch], args.repeats) for batch in args.batches}
        figures[name] = agreement(ours, frames) | times
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
