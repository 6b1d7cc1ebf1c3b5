"""The detector's training loop: a budget, mixed precision, and a checkpoint to resume from."""

import itertools
import math
import os
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.image_list import ImageList

from hsirgb.errors import InputError
from hsirgb.progress import console, progress
from hsirgb.rgb.augmentation import Crops, Scene
from hsirgb.rgb.network import Normalise, build_network, depthwise_layers, freeze, load_pretrained, proposal_levels
from hsirgb.site.artefacts import Arrays, load_artefact, save_artefact
from hsirgb.site.settings import DetectorSettings

CHECKPOINT_INTERVAL_S = 30.0
WARM_UP_SHARE = 0.03
BACKBONE_RATE = 0.04  # of the learning rate: any faster, and it forgets ImageNet to memorise the few objects here
CURVE_POINTS = 200

Batch = tuple[Tensor, list[dict[str, Tensor]]]


class Run(BaseModel):
    """How far training has come."""

    job: str  # identifies the data and settings; a checkpoint of another job is not resumed
    steps: int = 0
    spent_s: float = 0.0
    curve: list[dict[str, float]] = []  # mean losses, at even shares of the budget


def _collate(scenes: list[Scene]) -> Batch:
    targets = []
    for scene in scenes:
        masks = np.zeros((len(scene.objects), *scene.image.shape[:2]), np.uint8)
        boxes = np.zeros((len(scene.objects), 4), np.float32)
        for mask, box, outline in zip(masks, boxes, scene.objects, strict=True):
            mask[outline.window] = outline.cover
            box[:] = cv2.boundingRect((mask > 127).view(np.uint8))
        boxes[:, 2:] += boxes[:, :2]
        labels = torch.tensor([outline.label + 1 for outline in scene.objects], dtype=torch.int64)
        targets.append({"boxes": torch.from_numpy(boxes), "labels": labels, "masks": torch.from_numpy(masks) / 255})
    return torch.from_numpy(np.stack([scene.image for scene in scenes])), targets


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()  # elsewhere it is emulated, and slower than float32


def _keep_in_float32(layer: torch.nn.Module) -> None:
    forward = torch.autocast("cpu", enabled=False)(layer.forward)
    layer.forward = lambda inputs: forward(inputs.float())


class Trainer:
    def __init__(self, settings: DetectorSettings, classes: int, job: str, checkpoint: Path) -> None:
        self.settings = settings.training
        self.checkpoint = checkpoint
        self.run = Run(job=job)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(self.settings.seed)
        self.model: MaskRCNN = build_network(settings.network, classes)
        self.model.to(self.device, memory_format=torch.channels_last)
        self.normalise = Normalise().to(self.device)
        pretrained = self.settings.pretrained or self.settings.weights
        freeze(self.model, self.settings.frozen if pretrained else "nothing")
        for layer in depthwise_layers(self.model):
            if layer.stride != (1, 1):  # in bfloat16 a CPU takes thirty times as long over their backward pass
                _keep_in_float32(layer)
        learning = [(name, weight) for name, weight in self.model.named_parameters() if weight.requires_grad]
        groups = [
            {"params": [w for name, w in learning if name.startswith("backbone.body") == in_body], "rate": rate}
            for in_body, rate in ((False, 1.0), (True, BACKBONE_RATE))
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
        if not self._resume() and pretrained:
            load_pretrained(self.model, settings.network, self.settings)

    def fit(self, crops: Crops) -> Arrays:
        """Train until the budget is spent, and return the weights."""
        workers = min(8, len(os.sched_getaffinity(0)) - 1) if self.device.type == "cuda" else 0
        indices = itertools.count(self.run.steps * self.settings.batch)
        batches = iter(
            DataLoader(crops, self.settings.batch, sampler=indices, collate_fn=_collate, num_workers=workers)
        )
        started_at = time.monotonic() - self.run.spent_s
        saved_at = time.monotonic()
        recent = []
        with progress("Training the detector") as report, ExitStack() as on_leaving:
            on_leaving.callback(self._save)  # also after Ctrl-C
            while (share := self._share_spent(len(crops.scenes))) < 1:
                recent.append(self._step(next(batches), share))
                self.run.steps = self.run.steps + 1
                self.run.spent_s = time.monotonic() - started_at
                if share * CURVE_POINTS >= len(self.run.curve):
                    means = {name: float(np.mean([losses[name] for losses in recent])) for name in recent[0]}
                    self.run.curve.append(means | {"minutes": self.run.spent_s / 60})
                    report(share, f"step {self.run.steps}, loss {sum(means.values()):.3f}")
                    recent = []
                if time.monotonic() - saved_at > CHECKPOINT_INTERVAL_S:
                    self._save()
                    saved_at = time.monotonic()
        return {name: _halved(value) for name, value in self.model.state_dict().items()}

    def _share_spent(self, frames: int) -> float:
        if self.settings.epochs:
            return self.run.steps * self.settings.batch / (self.settings.epochs * frames)
        return self.run.spent_s / (60 * self.settings.minutes)

    def _step(self, batch: Batch, share: float) -> dict[str, float]:
        schedule = min(1.0, 0.02 + share / WARM_UP_SHARE) * (1 + math.cos(math.pi * share)) / 2
        for group in self.optimiser.param_groups:
            group["lr"] = self.settings.learning_rate * group["rate"] * schedule
        images = self.normalise(batch[0].to(self.device).flip(3))
        targets = [{key: value.to(self.device) for key, value in target.items()} for target in batch[1]]
        shapes = [images.shape[2:]] * len(images)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=_has_bfloat16(self.device)):
            features = self.model.backbone(images)
        # Box coordinates need more digits than bfloat16 has.
        features = {name: level.float() for name, level in features.items()}
        proposals, losses = self.model.rpn(ImageList(images, shapes), proposal_levels(features), targets)
        losses |= self.model.roi_heads(features, proposals, shapes, targets)[1]
        total = torch.stack(list(losses.values())).sum()
        if not torch.isfinite(total):
            raise InputError(f"training diverged at step {self.run.steps}; lower detector.training.learning_rate")
        self.optimiser.zero_grad()
        total.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 5.0, foreach=True)
        self.optimiser.step()
        return {name.removeprefix("loss_"): loss.item() for name, loss in losses.items()}

    def _save(self) -> None:
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items()}
        save_artefact(self.checkpoint, self.run, {name: value.cpu().numpy() for name, value in tensors.items()})

    def _resume(self) -> bool:
        run, arrays = load_artefact(self.checkpoint, Run) if self.checkpoint.exists() else (None, {})
        if run is None or run.job != self.run.job:
            return False
        states: dict[str, dict[str, Tensor]] = {}
        for key, array in arrays.items():
            owner, name = key.split("/")
            # The fused optimiser needs its moments laid out in memory as the weights are.
            layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
            states.setdefault(owner, {})[name] = torch.tensor(array).to(memory_format=layout)
        self.model.load_state_dict(states.pop("model"))
        moments = {int(index): state for index, state in states.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.run = run
        console.print(f"Resuming from step {run.steps}, after {run.spent_s / 60:.1f} minutes of training.")
        return True


def _halved(weight: Tensor) -> np.ndarray:
    """Filters lose nothing in float16, which halves the file. Normalisation statistics can overflow it."""
    return (weight.half() if weight.ndim > 1 else weight).cpu().contiguous().numpy()
