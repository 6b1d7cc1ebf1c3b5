"""The steps between Mask R-CNN's dense parts, for all frames at once.

No shape here depends on what the frames show, so that a GPU can replay the steps without waiting for Python.
"""

import math
from functools import reduce

import torch
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import MultiScaleRoIAlign, box_iou, nms, roi_align
from torchvision.ops.poolers import LevelMapper

SUPPRESSION_ROUNDS = 16  # an even number, so that a longer chain of overlaps keeps a box too many and never loses one
OFF_THE_FRAME_PX = -1000.0


def moved(boxes: Tensor, offsets: Tensor, coder: BoxCoder) -> Tensor:
    """The coder's own decoding copies constants from the CPU, which a GPU cannot replay."""
    sizes, (shift_weight, _, growth_weight, _) = boxes[..., 2:] - boxes[..., :2], coder.weights
    centres = boxes[..., :2] + sizes * (0.5 + offsets[..., :2] / shift_weight)
    halves = sizes / 2 * (offsets[..., 2:] / growth_weight).clamp(max=coder.bbox_xform_clip).exp()
    return torch.cat([centres - halves, centres + halves], -1)


def picked(rows: Tensor, places: Tensor) -> Tensor:
    """From each frame's rows, those at that frame's places."""
    return rows[torch.arange(len(rows), device=rows.device)[:, None], places]


def unsuppressed(boxes: Tensor, most_overlap: float) -> Tensor:
    """Which of each frame's boxes, given best first, no better surviving box overlaps."""
    if boxes.is_cuda:
        return unsuppressed_by_rounds(boxes, most_overlap)
    kept, ranks = torch.zeros(boxes.shape[:2], dtype=torch.bool), -torch.arange(float(boxes.shape[1]))
    for frame_kept, frame_boxes in zip(kept, boxes, strict=True):
        frame_kept[nms(frame_boxes, ranks, most_overlap)] = True
    return kept


def unsuppressed_by_rounds(boxes: Tensor, most_overlap: float) -> Tensor:
    """Each round settles one more link of every chain of overlapping boxes."""
    beats = (box_iou(boxes, boxes) > most_overlap).triu(1).half()
    kept = everything = torch.ones_like(beats[:, :1])
    for _ in range(SUPPRESSION_ROUNDS):
        kept = torch.baddbmm(everything, kept, beats, alpha=-1).relu()
    return kept[:, 0] > 0


def pooled(pool: MultiScaleRoIAlign, features: dict[str, Tensor], frames: Tensor, boxes: Tensor, width: int) -> Tensor:
    """The features under each box, from the level of the pyramid that suits its size."""
    levels = [features[name] for name in pool.featmap_names]

    def aligned(level: Tensor, regions: Tensor) -> Tensor:
        numbered = torch.cat([frames[:, None], regions], 1)
        return roi_align(level, numbered, pool.output_size, level.shape[3] / width, pool.sampling_ratio)

    if len(levels) == 1:
        return aligned(levels[0], boxes)
    finest = round(math.log2(width / levels[0].shape[3]))
    suited = LevelMapper(finest, finest + len(levels) - 1)([boxes])[:, None]
    # On the other levels a box lies off the frame, where it pools zeros.
    return reduce(
        Tensor.add_, (aligned(level, boxes.where(suited == n, OFF_THE_FRAME_PX)) for n, level in enumerate(levels))
    )
