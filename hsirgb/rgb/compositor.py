"""Pasting cut-outs on a picture while keeping track of what stays visible. Training and the simulator share it."""

from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from hsirgb.rgb.images import Size, size_of


def shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def stretch(x: float, y: float) -> np.ndarray:
    return np.diag([x, y, 1.0])


def rescale(x: float, y: float) -> np.ndarray:
    """Between the pixel centres of two sizes of one picture."""
    return shift(-0.5, -0.5) @ stretch(x, y) @ shift(0.5, 0.5)


def turn(angle_deg: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a 3 x 3 homography to points of shape (..., 2)."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def corners_of(size: Size) -> np.ndarray:
    """The outer corners of a picture whose pixel centres are at whole numbers."""
    return np.array([[0, 0], [size[0], 0], size, [0, size[1]]]) - 0.5


@dataclass(frozen=True)
class Cutout:
    """One object's window in a picture. Without `pixels` it is an outline of something already there."""

    label: int
    left: int
    top: int
    cover: np.ndarray  # uint8: how much of each pixel is on the object
    pixels: np.ndarray | None = None  # BGR, with a fourth channel for opacity if the object can be seen through

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.cover.shape[0]), slice(self.left, self.left + self.cover.shape[1])

    @property
    def centre(self) -> np.ndarray:
        return np.array([self.left, self.top]) + (np.array(size_of(self.cover)) - 1) / 2

    def mask_in(self, size: Size) -> np.ndarray:
        mask = np.zeros(size[::-1], bool)
        mask[self.window] = self.cover > 127
        return mask

    def lifted_from(self, image: np.ndarray) -> Self:
        return replace(self, pixels=image[self.window].copy())

    def trimmed(self) -> Self | None:
        """The same outline in the smallest window, or None if nothing is left of it."""
        left, top, width, height = cv2.boundingRect(self.cover)
        cover = self.cover[top : top + height, left : left + width].copy()
        return type(self)(self.label, self.left + left, self.top + top, cover) if width else None

    def warped(self, matrix: np.ndarray, size: Size) -> Self | None:
        """Moved by a homography into a picture of `size`, or None if it falls outside."""
        matrix = matrix @ shift(self.left, self.top)
        corners = transform(matrix, corners_of(size_of(self.cover)))
        left, top = np.maximum(np.floor(corners.min(0)), 0).astype(int).tolist()
        right, bottom = np.minimum(np.ceil(corners.max(0)) + 1, size).astype(int).tolist()
        if right <= left or bottom <= top:
            return None
        matrix, size = shift(-left, -top) @ matrix, (right - left, bottom - top)
        pixels = self.pixels
        if pixels is not None:
            pixels = cv2.warpPerspective(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        return type(self)(self.label, left, top, cv2.warpPerspective(self.cover, matrix, size), pixels)


@dataclass
class Canvas:
    image: np.ndarray
    layers: list[Cutout] = field(default_factory=list)  # the lowest first

    def paste(self, cutout: Cutout, light: float = 1.0) -> None:
        assert cutout.pixels is not None
        opacity = cutout.cover * np.float32(1 / 255)
        if cutout.pixels.shape[2] == 4:
            opacity *= cutout.pixels[..., 3] * np.float32(1 / 255)
        lit = cv2.convertScaleAbs(cutout.pixels[..., :3], alpha=light)
        self.image[cutout.window] = cv2.blendLinear(lit, self.image[cutout.window], opacity, 1 - opacity)
        self.layers.append(cutout)

    def visible(self) -> list[Cutout]:
        """Each layer's outline, less what lies on top of it."""
        taken = np.zeros(self.image.shape[:2], np.uint8)
        outlines = []
        for layer in reversed(self.layers):
            outlines.append(Cutout(layer.label, layer.left, layer.top, cv2.subtract(layer.cover, taken[layer.window])))
            taken[layer.window] = np.maximum(taken[layer.window], layer.cover)
        return outlines[::-1]
