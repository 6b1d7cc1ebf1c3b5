"""Mask R-CNN inference: a frame in, small masks out. It holds no state between frames."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import clip_boxes_to_image

from hsirgb.rgb.detections import Detections
from hsirgb.rgb.gpu import halve, replayed
from hsirgb.rgb.images import Size, shrink, size_of
from hsirgb.rgb.model import DetectorModel
from hsirgb.rgb.network import LEVELS, proposal_levels, trained_network
from hsirgb.rgb.regions import moved, picked, pooled, unsuppressed
from hsirgb.rgb.runtimes import BoxHead, MaskHead, Part, Trunk, openvino_part, torch_part
from hsirgb.site.settings import DetectorSettings

ANCHORS_PER_PROPOSAL = 8
PROPOSAL_OVERLAP, OBJECT_OVERLAP = 0.6, 0.55
MASK_MARGIN = 0.06  # of the box, on each side, so that a tight box does not clip the outline
MASKS_AT_ONCE = 64
NO_OBJECT = -1.0  # the score of a place that holds nothing


class Detector:
    def __init__(
        self, model: DetectorModel, settings: DetectorSettings, threads: int = 1, device: str | None = None
    ) -> None:
        self.model, self.min_score = model.at_size(settings.input_px), settings.min_score
        on_gpu = settings.runtime != "openvino" and torch.cuda.is_available()
        self.runtime = "torch" if on_gpu or settings.runtime == "torch" else "openvino"
        self.device = torch.device(device or ("cuda" if on_gpu else "cpu"))
        torch.set_num_threads(threads if self.runtime == "torch" else 1)

        self.network = trained_network(model)
        self.trunk, self.box_head, self.mask_head = (
            torch_part(part(self.network), self.device)
            if self.runtime == "torch"
            else openvino_part(part(self.network).eval(), model.fingerprint(), threads)
            for part in (Trunk, BoxHead, MaskHead)
        )
        self._find: Part = self._find_objects
        if self.device.type == "cuda":
            halve(self.network)
            self._find = replayed(self._find_objects, self.device)
            self.mask_head = replayed(self.mask_head, self.device, MASKS_AT_ONCE)
        self._anchors: dict[Size, Tensor] = {}

    def warm_up(self, frame_size: Size, most_at_once: int = 1) -> None:
        """Compile every part now, so that the first real frame is as quick as the rest."""
        width, height = self.model.input_size(frame_size)
        # The largest first: the smaller then fit in its memory.
        for count in range(most_at_once if self.device.type == "cuda" else 1, 0, -1):
            self.detect_batch([np.zeros((height, width, 3), np.uint8)] * count, frame_size, 0.0)

    def detect(self, image: np.ndarray, frame_size: Size | None = None, min_score: float | None = None) -> Detections:
        """`image` is a frame, or one already shrunk from `frame_size`."""
        return self.detect_batch([image], frame_size or size_of(image), min_score)[0]

    @torch.inference_mode()
    def detect_batch(
        self, images: list[np.ndarray], frame_size: Size, min_score: float | None = None
    ) -> list[Detections]:
        """Each dense part runs once for all the frames. OpenVINO's are compiled for one."""
        width, height = self.model.input_size(frame_size)
        pixels = torch.empty(len(images), height, width, 3, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        for image, place in zip(images, pixels.numpy(), strict=True):
            cv2.cvtColor(shrink(image, (width, height)), cv2.COLOR_BGR2RGB, dst=place)
        scores, boxes, class_scores, *levels = self._find(pixels)
        frames, places = (scores >= (self.min_score if min_score is None else min_score)).nonzero(as_tuple=True)
        if not len(frames):
            return [Detections.empty(len(self.model.card.classes))] * len(images)

        boxes, class_scores = boxes[frames, places], class_scores[frames, places]
        groups = zip(*(part.split(MASKS_AT_ONCE) for part in (frames, boxes, class_scores.argmax(1))), strict=True)
        masks = torch.cat([self._masks(self._named(levels), width, *group) for group in groups])
        frames, boxes, class_scores, masks = (part.cpu().numpy() for part in (frames, boxes, class_scores, masks))
        boxes = boxes * np.array([frame_size[0] / width, frame_size[1] / height] * 2, np.float32)
        return [
            Detections(boxes[frames == n], class_scores[frames == n], masks[frames == n]) for n in range(len(images))
        ]

    def _named(self, levels: list[Tensor]) -> dict[str, Tensor]:
        return dict(zip(LEVELS[self.model.card.network.architecture], levels, strict=True))

    def _find_objects(self, pixels: Tensor) -> list[Tensor]:
        """Each frame's scores, boxes and class scores, best first, followed by the pyramid's levels."""
        shape = pixels.shape[1:3]
        objectness, offsets, *levels = self.trunk(pixels)
        levels = [
            level.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format) for level in levels
        ]
        features = self._named(levels)
        proposals, distinct = self._propose(objectness, offsets.unflatten(1, (-1, 4)), features, shape)
        boxes, class_scores = self._classify(proposals, features, shape)

        usable = distinct & ((boxes[..., 2:] - boxes[..., :2]).amin(2) > 1)
        scores, order = class_scores.sum(2).where(usable, NO_OBJECT).sort(descending=True, stable=True)
        boxes, class_scores = picked(boxes, order), picked(class_scores, order)
        # Suppression ignores the class: an object that could be of two materials is still one object.
        scores = scores.where(unsuppressed(boxes, OBJECT_OVERLAP), NO_OBJECT)
        margins = (boxes[..., 2:] - boxes[..., :2]) * MASK_MARGIN
        return [scores, clip_boxes_to_image(boxes + torch.cat([-margins, margins], 2), shape), class_scores, *levels]

    def _propose(
        self, objectness: Tensor, offsets: Tensor, features: dict[str, Tensor], shape: Size
    ) -> tuple[Tensor, Tensor]:
        """As many regions for each frame, and which of them are more than padding."""
        rpn, most = self.network.rpn, self.model.card.network.proposals
        if shape not in self._anchors:
            frame = ImageList(torch.empty(1, 0, *shape), [shape])
            self._anchors[shape] = rpn.anchor_generator(frame, list(proposal_levels(features).values()))[0]
        best = objectness.topk(min(most * ANCHORS_PER_PROPOSAL, objectness.shape[1])).indices
        boxes = moved(self._anchors[shape][best], picked(offsets, best).float(), rpn.box_coder)
        boxes = clip_boxes_to_image(boxes, shape)
        distinct, order = unsuppressed(boxes, PROPOSAL_OVERLAP).byte().sort(descending=True, stable=True)
        return picked(boxes, order[:, :most]), distinct[:, :most].bool()

    def _classify(self, proposals: Tensor, features: dict[str, Tensor], shape: Size) -> tuple[Tensor, Tensor]:
        heads, boxes = self.network.roi_heads, proposals.flatten(0, 1)
        rows = torch.arange(len(boxes), device=self.device)
        frames = rows // proposals.shape[1]
        logits, offsets = self.box_head(pooled(heads.box_roi_pool, features, frames, boxes, shape[1]))
        class_scores = logits.float().softmax(1)[:, 1:]
        offsets = offsets.unflatten(1, (-1, 4))[rows, class_scores.argmax(1) + 1].float()
        boxes = clip_boxes_to_image(moved(boxes, offsets, heads.box_coder), shape)
        return boxes.view_as(proposals), class_scores.unflatten(0, proposals.shape[:2])

    def _masks(self, features: dict[str, Tensor], width: int, frames: Tensor, boxes: Tensor, classes: Tensor) -> Tensor:
        (logits,) = self.mask_head(pooled(self.network.roi_heads.mask_roi_pool, features, frames, boxes, width))
        return (picked(logits, classes[:, None] + 1)[:, 0].float().sigmoid() * 255).round().byte()
