"""Frames as arrays: height x width x 3, uint8, in OpenCV's BGR order."""

from base64 import b64encode
from pathlib import Path

import cv2
import numpy as np

from hsirgb.errors import InputError
from hsirgb.site.artefacts import write_file

Size = tuple[int, int]  # width, height
NETWORK_STRIDE = 32


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def decode_image(data: bytes, origin: object, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise InputError(f"{origin}: not an image, or cut short")
    return image


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    return decode_image(path.read_bytes(), path, flags)


def write_image(path: Path, image: np.ndarray) -> None:
    write_file(path, cv2.imencode(path.suffix, image)[1].tobytes())


def data_url(encoded: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(encoded).decode()}"


def network_size(frame_size: Size, long_side_px: int) -> Size:
    """The size at which the network sees a frame: both sides are multiples of its stride."""
    width, height = (max(1, round(side * long_side_px / max(frame_size) / NETWORK_STRIDE)) for side in frame_size)
    return width * NETWORK_STRIDE, height * NETWORK_STRIDE


def halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA)


def shrink(image: np.ndarray, size: Size) -> np.ndarray:
    # Exact halving is several times faster than area averaging by any other factor, and leaves little to alias.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = halved(image)
    return image if size_of(image) == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
