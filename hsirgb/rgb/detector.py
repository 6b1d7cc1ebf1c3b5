"""Mask R-CNN inference: a frame in, small masks out. It holds no state between frames."""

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
    def __init__(self, model: DetectorModel, settings: DetectorSettings, threads: int = 1) -> None:
        self.model, self.min_score = model, settings.min_score
        on_gpu = settings.runtime != "openvino" and torch.cuda.is_available()
        self.runtime = "torch" if on_gpu or settings.runtime == "torch" else "openvino"
        self.device = torch.device("cuda" if on_gpu else "cpu")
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

    @torch.inference_mode()
    def detect(self, image: np.ndarray, frame_size: Size | None = None, min_score: float | None = None) -> Detections:
        """`image` is a frame, or one already shrunk from `frame_size`."""
        frame_size = frame_size or size_of(image)
        width, height = self.model.input_size(frame_size)
        pixels = torch.tensor(shrink(image, (width, height)), device=self.device)[None]
        objectness, offsets, *levels = self.trunk(pixels)
        features = dict(zip(LEVELS[self.model.card.network.architecture], levels, strict=True))

        proposals = self._propose(objectness[0], offsets.view(-1, 4), features, (height, width))
        boxes, class_scores = self._classify(proposals, features, (height, width))
        scores = class_scores.sum(1)
        strong = scores >= (self.min_score if min_score is None else min_score)
        strong &= (boxes[:, 2:] - boxes[:, :2]).amin(1) > 1
        # Suppression ignores the class: an object that could be of two materials is still one object.
        kept = strong.nonzero()[:, 0][nms(boxes[strong], scores[strong], OBJECT_OVERLAP)]
        if not len(kept):
            return Detections.empty(class_scores.shape[1])

        boxes, class_scores = boxes[kept], class_scores[kept]
        margins = (boxes[:, 2:] - boxes[:, :2]) * MASK_MARGIN
        boxes = clip_boxes_to_image(boxes + torch.cat([-margins, margins], 1), (height, width))
        (logits,) = self.mask_head(self.network.roi_heads.mask_roi_pool(features, [boxes], [(height, width)]))
        masks = (logits[torch.arange(len(kept)), class_scores.argmax(1) + 1].sigmoid() * 255).round().byte()
        to_frame = np.array([frame_size[0] / width, frame_size[1] / height] * 2, np.float32)
        return Detections(boxes.cpu().numpy() * to_frame, class_scores.cpu().numpy(), masks.cpu().numpy())

    def _propose(self, objectness: Tensor, offsets: Tensor, features: dict[str, Tensor], shape: Size) -> Tensor:
        rpn, most = self.network.rpn, self.model.card.network.proposals
        if shape not in self._anchors:
            frame = ImageList(torch.empty(1, 0, *shape), [shape])
            self._anchors[shape] = rpn.anchor_generator(frame, list(proposal_levels(features).values()))[0]
        scores, best = objectness.topk(min(most * ANCHORS_PER_PROPOSAL, len(objectness)))
        boxes = clip_boxes_to_image(rpn.box_coder.decode_single(offsets[best], self._anchors[shape][best]), shape)
        return boxes[nms(boxes, scores, PROPOSAL_OVERLAP)[:most]]

    def _classify(self, proposals: Tensor, features: dict[str, Tensor], shape: Size) -> tuple[Tensor, Tensor]:
        heads = self.network.roi_heads
        logits, offsets = self.box_head(heads.box_roi_pool(features, [proposals], [shape]))
        class_scores = logits.softmax(1)[:, 1:]
        offsets = offsets.view(len(proposals), -1, 4)[torch.arange(len(proposals)), class_scores.argmax(1) + 1]
        return clip_boxes_to_image(heads.box_coder.decode_single(offsets, proposals), shape), class_scores
