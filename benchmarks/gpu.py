"""Both detector presets on a GPU: agreement with the CPU, and time against torchvision's eager model.

It needs no Ray and no site. The default preset has the demo's weights, and the paper's random ones unless one is given.
"""

import argparse
import json
from copy import deepcopy
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import box_iou

from hsirgb.bench.timing import hardware, timed_ms
from hsirgb.commissioning.simulate import simulated_belt
from hsirgb.rgb.detector import Detector
from hsirgb.rgb.images import shrink, size_of
from hsirgb.rgb.model import DetectorModel
from hsirgb.rgb.network import build_network, proposal_levels
from hsirgb.site.config import load_settings


def untrained_paper_model(like: DetectorModel) -> DetectorModel:
    network = load_settings({}, ["detector=paper"]).detector.network
    torch.manual_seed(0)
    # Without trained statistics to normalise by, full-sized weights overflow half precision.
    state = build_network(network, len(like.card.classes)).state_dict()
    weights = {name: (0.5 * value if value.ndim == 4 else value).numpy() for name, value in state.items()}
    return DetectorModel(like.card.model_copy(update={"network": network}), weights)


def compare(model: DetectorModel, frames: list[np.ndarray], device: str, batches: list[int], repeats: int) -> dict:
    settings = load_settings({}, ["detector.runtime=torch", "detector.min_score=0.5"]).detector
    ours, on_cpu, size = (
        Detector(model, settings, device=device),
        Detector(model, settings, device="cpu"),
        size_of(frames[0]),
    )
    overlaps, masks_alike = [], []
    for there, here in zip(ours.detect_batch(frames[:2], size), on_cpu.detect_batch(frames[:2], size), strict=True):
        if len(here) and len(there):
            best, twins = box_iou(torch.tensor(here.boxes_px), torch.tensor(there.boxes_px)).max(1)
            overlaps += best.tolist()
            masks_alike += np.mean((here.masks > 127) == (there.masks[twins.numpy()] > 127), axis=(1, 2)).tolist()
        else:
            overlaps += [0.0] * max(len(here), len(there))
    figures = {
        "objects": len(overlaps),
        "found_by_both": np.mean(np.array(overlaps or [0]) > 0.9),
        "mask_cells_alike": np.mean(masks_alike or [0]),
    }

    eager, small = deepcopy(ours.network), model.input_size(size)
    eager.transform.min_size, eager.transform.max_size = (min(small),), max(small)
    eager.rpn._post_nms_top_n["testing"] = model.card.network.proposals
    eager.roi_heads.score_thresh = settings.min_score / len(model.card.classes)
    # The light pyramid's finest level is for masks alone, which torchvision's forward pass does not know.
    eager.rpn.register_forward_pre_hook(lambda _, inputs: (inputs[0], proposal_levels(inputs[1]), *inputs[2:]))
    for batch in batches:
        images = [shrink(frame, small) for frame in frames[:batch]]

        @torch.inference_mode()
        def stock(images: list[np.ndarray] = images) -> object:
            tensors = [torch.from_numpy(image).to(device).flip(2).permute(2, 0, 1) / 255 for image in images]
            return [{name: part.cpu() for name, part in found.items()} for found in eager(tensors)]

        # Both end by copying their results to the CPU, which waits for the GPU.
        times = timed_ms({"hsirgb": lambda images=images: ours.detect_batch(images, size), "eager": stock}, repeats)
        figures[f"batch of {batch}"] = times | {"ratio": round(times["eager"]["median"] / times["hsirgb"]["median"], 1)}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", type=Path, help="a detector.safetensors trained with detector=paper")
    parser.add_argument("--device", default="cuda", help="cpu tries the script itself")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--repeats", type=int, default=30)
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no GPU")
    belt = simulated_belt(load_settings({}, ["plant=demo"]), "waste", seed=9)
    frames = [belt.photograph(6.0 + 2 * number) for number in range(max(2, *args.batches))]
    default = DetectorModel.load(Path(str(files("hsirgb.commissioning") / "demo_site/detector.safetensors")))
    models = {
        "default": default,
        "paper": DetectorModel.load(args.paper) if args.paper else untrained_paper_model(default),
    }
    figures = {name: compare(model, frames, args.device, args.batches, args.repeats) for name, model in models.items()}
    device = torch.cuda.get_device_name() if args.device == "cuda" else "no GPU"
    print(json.dumps({"hardware": f"{hardware()}, {device}"} | figures, indent=1))


if __name__ == "__main__":
    main()
