"""Mask R-CNN inference: a frame in, small masks out. It holds no state between frames."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import clip_boxes_to_image, nms

from hsirgb.rgb.detections import Detections
from hsirgb.rgb.images import Size, shrink, size_of
from hsirgb.rgb.model import DetectorModel
from hsirgb.rgb.network import LEVELS, build_network, proposal_levels
from hsirgb.rgb.runtimes import BoxHead, MaskHead, Trunk, openvino_part, torch_part
from hsirgb.site.settings import DetectorSettings

ANCHORS_PER_PROPOSAL = 8
PROPOSAL_OVERLAP, OBJECT_OVERLAP = 0.6, 0.55
MASK_MARGIN = 0.06  # of the box, on each side, so that a tight box does not clip the outline


class Detector:
    def __init__(
        self, model: DetectorModel, settings: DetectorSettings, threads: int = 1, device: str | None = None
    ) -> None:
        self.model, self.min_score = model.at_size(settings.input_px), settings.min_score
        on_gpu = settings.runtime != "openvino" and torch.cuda.is_available()
        self.runtime = "torch" if on_gpu or settings.runtime == "torch" else "openvino"
        self.device = torch.device(device or ("cuda" if on_gpu else "cpu"))
        torch.set_num_threads(threads if self.runtime == "torch" else 1)

        self.network = build_network(model.card.network, len(model.card.classes))
        self.network.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
        self.network.eval().requires_grad_(False).to(self.device, memory_format=torch.channels_last)
        self.trunk, self.box_head, self.mask_head = (
            torch_part(part) if self.runtime == "torch" else openvino_part(part, model.fingerprint(), threads)
            for part in (Trunk(self.network).eval(), BoxHead(self.network).eval(), MaskHead(self.network).eval())
        )
        self._anchors: dict[tuple[int, int], Tensor] = {}

    def warm_up(self, frame_size: Size) -> None:
        """Compile every part now, so that the first real frame is as quick as the rest."""
        width, height = self.model.input_size(frame_size)
        self.detect(np.zeros((height, width, 3), np.uint8), frame_size, min_score=0.0)

    def detect(self, image: np.ndarray, frame_size: Size | None = None, min_score: float | None = None) -> Detections:
        """`image` is a frame, or one already shrunk from `frame_size`."""
        return self.detect_batch([image], frame_size or size_of(image), min_score)[0]

    @torch.inference_mode()
    def detect_batch(
        self, images: list[np.ndarray], frame_size: Size, min_score: float | None = None
    ) -> list[Detections]:
        """Each dense part runs once for all the frames. OpenVINO's are compiled for one."""
        width, height = self.model.input_size(frame_size)
        shape = (height, width)
        pixels = np.stack([cv2.cvtColor(shrink(image, (width, height)), cv2.COLOR_BGR2RGB) for image in images])
        objectness, offsets, *levels = self.trunk(torch.from_numpy(pixels).to(self.device))
        names = LEVELS[self.model.card.network.architecture]
        features = {name: level.permute(0, 3, 1, 2) for name, level in zip(names, levels, strict=True)}

        proposals = [self._propose(objectness[n], offsets[n].view(-1, 4), features, shape) for n in range(len(images))]
        counts = [len(boxes) for boxes in proposals]
        candidates = zip(*(part.split(counts) for part in self._classify(proposals, features, shape)), strict=True)
        floor = self.min_score if min_score is None else min_score
        boxes, class_scores = zip(*(_objects(boxes, scores, floor, shape) for boxes, scores in candidates), strict=True)
        counts, classes = [len(kept) for kept in boxes], torch.cat(class_scores).argmax(1)
        if not len(classes):
            return [Detections.empty(len(self.model.card.classes))] * len(images)

        (logits,) = self.mask_head(self.network.roi_heads.mask_roi_pool(features, list(boxes), [shape] * len(images)))
        masks = (logits[torch.arange(len(classes)), classes + 1].sigmoid() * 255).round().byte().cpu().split(counts)
        to_frame = np.array([frame_size[0] / width, frame_size[1] / height] * 2, np.float32)
        return [
            Detections(box.cpu().numpy() * to_frame, scores.cpu().numpy(), mask.numpy())
            for box, scores, mask in zip(boxes, class_scores, masks, strict=True)
        ]

    def _propose(self, objectness: Tensor, offsets: Tensor, features: dict[str, Tensor], shape: Size) -> Tensor:
        rpn, most = self.network.rpn, self.model.card.network.proposals
        if shape not in self._anchors:
            frame = ImageList(torch.empty(1, 0, *shape), [shape])
            self._anchors[shape] = rpn.anchor_generator(frame, list(proposal_levels(features).values()))[0]
        scores, best = objectness.topk(min(most * ANCHORS_PER_PROPOSAL, len(objectness)))
        boxes = clip_boxes_to_image(rpn.box_coder.decode_single(offsets[best], self._anchors[shape][best]), shape)
        return boxes[nms(boxes, scores, PROPOSAL_OVERLAP)[:most]]

    def _classify(self, regions: list[Tensor], features: dict[str, Tensor], shape: Size) -> tuple[Tensor, Tensor]:
        heads, proposals = self.network.roi_heads, torch.cat(regions)
        logits, offsets = self.box_head(heads.box_roi_pool(features, regions, [shape] * len(regions)))
        class_scores = logits.softmax(1)[:, 1:]
        offsets = offsets.view(len(proposals), -1, 4)[torch.arange(len(proposals)), class_scores.argmax(1) + 1]
        return clip_boxes_to_image(heads.box_coder.decode_single(offsets, proposals), shape), class_scores


def _objects(boxes: Tensor, class_scores: Tensor, min_score: float, shape: Size) -> tuple[Tensor, Tensor]:
    scores = class_scores.sum(1)
    strong = (scores >= min_score) & ((boxes[:, 2:] - boxes[:, :2]).amin(1) > 1)
    # Suppression ignores the class: an object that could be of two materials is still one object.
    kept = strong.nonzero()[:, 0][nms(boxes[strong], scores[strong], OBJECT_OVERLAP)]
    margins = (boxes[kept, 2:] - boxes[kept, :2]) * MASK_MARGIN
    return clip_boxes_to_image(boxes[kept] + torch.cat([-margins, margins], 1), shape), class_scores[kept]
