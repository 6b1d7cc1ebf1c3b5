"""The dense parts of Mask R-CNN, run by torch or compiled by OpenVINO. The steps between them are in `regions`."""

import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from torch import Tensor, nn
from torchvision.models.detection import MaskRCNN

from hsirgb.rgb.network import Normalise, proposal_levels
from hsirgb.site.artefacts import replacing

PARTS_KEPT = 30  # on disk: those of the last ten models

Part = Callable[[Tensor], Sequence[Tensor]]


class Trunk(nn.Module):
    """Frames to each anchor's objectness and box offsets, followed by the pyramid's levels."""

    def __init__(self, model: MaskRCNN) -> None:
        super().__init__()
        self.normalise, self.backbone, self.head = Normalise(), model.backbone, model.rpn.head

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features = self.backbone(self.normalise(images))
        objectness, offsets = (
            torch.cat([level.permute(0, 2, 3, 1).flatten(1) for level in levels], 1)
            for levels in self.head(list(proposal_levels(features).values()))
        )
        # OpenVINO holds them channels last in bfloat16, and hands them over in any other form at a third of its time.
        levels = [level.permute(0, 2, 3, 1) for level in features.values()]
        return objectness, offsets, *(level if level.is_cuda else level.bfloat16().float() for level in levels)


class BoxHead(nn.Module):
    def __init__(self, model: MaskRCNN) -> None:
        super().__init__()
        self.head, self.predictor = model.roi_heads.box_head, model.roi_heads.box_predictor

    def forward(self, regions: Tensor) -> tuple[Tensor, ...]:
        return self.predictor(self.head(regions))


class MaskHead(nn.Module):
    def __init__(self, model: MaskRCNN) -> None:
        super().__init__()
        self.head, self.predictor = model.roi_heads.mask_head, model.roi_heads.mask_predictor

    def forward(self, regions: Tensor) -> tuple[Tensor, ...]:
        return (self.predictor(self.head(regions)),)


def torch_part(module: nn.Module, device: torch.device) -> Part:
    in_half = torch.autocast("cuda", torch.float16, enabled=device.type == "cuda", cache_enabled=False)
    return in_half(module.to(device))


def openvino_request(path: Path, threads: int) -> Any:
    import openvino

    # Pinned, every replica and Ray's own processes would crowd on the first core.
    options = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    return openvino.Core().compile_model(path, "CPU", options).create_infer_request()


def openvino_part(module: nn.Module, fingerprint: str, threads: int) -> Part:
    """Compile on first use, for each shape of input. Conversion takes seconds, so its result is kept on disk."""
    import openvino

    requests = {}

    def converted(inputs: Tensor) -> Path:
        shape = inputs.shape[1:]
        release = f"{version('hsirgb')}-openvino-{version('openvino')}"
        name = f"{fingerprint}-{type(module).__name__}-{'x'.join(map(str, shape))}.xml"
        path = user_cache_path("hsirgb") / release / name
        if not path.exists():
            # An example of one row would fix the number of rows at one.
            rows, example_rows = (1, 1) if isinstance(module, Trunk) else (-1, 2)
            with torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
                example = torch.zeros(example_rows, *shape, dtype=inputs.dtype)
                model = openvino.convert_model(module, example_input=example, input=[rows, *shape], dynamo=True)
            with replacing(path) as draft:
                openvino.save_model(model, draft, compress_to_fp16=False)
                draft.with_suffix(".bin").replace(path.with_suffix(".bin"))
            for old in sorted(path.parent.glob("[!.]*.xml"), key=lambda file: file.stat().st_mtime)[:-PARTS_KEPT]:
                old.unlink(missing_ok=True)
                old.with_suffix(".bin").unlink(missing_ok=True)
        return path

    def run(inputs: Tensor) -> list[Tensor]:
        shape = inputs.shape[1:]
        if shape not in requests:
            requests[shape] = openvino_request(converted(inputs), threads)
        outputs = requests[shape].infer([inputs.numpy()], share_inputs=True, share_outputs=True)
        return [torch.from_numpy(output) for output in outputs.to_tuple()]

    return run
