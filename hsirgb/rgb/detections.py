"""What the detector found in one frame."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from hsirgb.rgb.images import Size

MASK_PX = 28


@dataclass(frozen=True)
class Detections:
    """One row for each object. Masks stay small: each is stretched over its box only where it is needed."""

    boxes_px: np.ndarray  # (n, 4) left, top, right, bottom, in the whole frame, measured from its top left corner
    class_scores: np.ndarray  # (n, classes); what is missing from 1 is the chance of there being no object
    masks: np.ndarray  # (n, 28, 28) uint8, the chance of each cell being on the object, out of 255

    def __post_init__(self) -> None:
        n = len(self.class_scores)
        if self.boxes_px.shape != (n, 4) or self.masks.shape != (n, MASK_PX, MASK_PX):
            raise ValueError(f"{n} scores do not go with boxes {self.boxes_px.shape} and masks {self.masks.shape}")

    @classmethod
    def empty(cls, classes: int) -> Self:
        masks = np.zeros((0, MASK_PX, MASK_PX), np.uint8)
        return cls(np.zeros((0, 4), np.float32), np.zeros((0, classes), np.float32), masks)

    def __len__(self) -> int:
        return len(self.class_scores)

    @property
    def scores(self) -> np.ndarray:
        return self.class_scores.sum(axis=1)

    def mask_to_frame(self, index: int) -> np.ndarray:
        """The 3 x 3 matrix from the centres of a mask's cells to the centres of the frame's pixels."""
        left, top, right, bottom = self.boxes_px[index].astype(float)
        step_x, step_y = (right - left) / MASK_PX, (bottom - top) / MASK_PX
        return np.array([[step_x, 0, left + step_x / 2 - 0.5], [0, step_y, top + step_y / 2 - 0.5], [0, 0, 1]])

    def frame_mask(self, index: int, frame_size: Size) -> np.ndarray:
        return cv2.warpAffine(self.masks[index], self.mask_to_frame(index)[:2], frame_size) > 127
