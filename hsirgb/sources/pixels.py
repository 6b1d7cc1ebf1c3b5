"""A camera's buffer, in one of GenICam's pixel formats, as an array."""

import re

import cv2
import numpy as np

from hsirgb.errors import InputError

ONE_CHANNEL = re.compile(r"(?:Mono|Bayer(RG|GR|GB|BG))(8|10|12|14|16)(p|Packed)?")
COLOUR = {
    "RGB8": (3, cv2.COLOR_RGB2BGR),
    "RGB8Packed": (3, cv2.COLOR_RGB2BGR),
    "BGR8": (3, None),
    "BGR8Packed": (3, None),
    "RGBa8": (4, cv2.COLOR_RGBA2BGR),
    "BGRa8": (4, cv2.COLOR_BGRA2BGR),
}
# OpenCV's two-letter names mean the second row; its four-letter names agree with GenICam's.
BAYER = {
    "RG": cv2.COLOR_BayerRGGB2BGR,
    "GR": cv2.COLOR_BayerGRBG2BGR,
    "GB": cv2.COLOR_BayerGBRG2BGR,
    "BG": cv2.COLOR_BayerBGGR2BGR,
}


def unpack(data: np.ndarray, pixel_format: str, width: int, height: int, padding: int = 0) -> np.ndarray:
    """A copy of the bytes in `data` as (height, width) counts, or with a last axis for colour."""
    mono = ONE_CHANNEL.fullmatch(pixel_format)
    packed = bool(mono and mono[3])
    if not (mono or pixel_format in COLOUR) or (mono and packed and (mono[2] != "12" or width % 2)):
        raise InputError(f"pixel format {pixel_format} at a width of {width} is not supported")
    bits = 8 * COLOUR[pixel_format][0] if not mono else 12 if packed else 8 if mono[2] == "8" else 16
    stride = width * bits // 8 + padding
    if len(data) < stride * height:
        raise InputError(f"a buffer of {len(data)} bytes is too short for {width} x {height} in {pixel_format}")
    rows = data[: stride * height].reshape(height, stride)[:, : stride - padding]
    if not mono:
        return rows.reshape(height, width, -1).copy()
    if not packed:
        return rows.copy().view("<u2" if bits == 16 else np.uint8)
    # Three bytes hold two pixels. Both packings put the second one in the top 12 bits.
    first, last = (np.ascontiguousarray(rows).ravel()[skip:] for skip in (0, 1))
    low, high = (np.ndarray(height * width // 2, "<u2", part, strides=3) for part in (first, last))
    pairs = np.empty((len(low), 2), np.uint16)
    pairs[:, 0] = low & 0xFFF if mono[3] == "p" else (low << 4 & 0xFF0) | (low >> 8 & 0xF)
    pairs[:, 1] = high >> 4
    return pairs.reshape(height, width)


def as_bgr(pixels: np.ndarray, pixel_format: str) -> np.ndarray:
    if mono := ONE_CHANNEL.fullmatch(pixel_format):
        eight_bits = (pixels >> (int(mono[2]) - 8)).astype(np.uint8)
        return cv2.cvtColor(eight_bits, BAYER[mono[1]] if mono[1] else cv2.COLOR_GRAY2BGR)
    conversion = COLOUR[pixel_format][1]
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
