"""Lines that the camera's vendor has scored already: one label for each pixel, with no fit, brightness or signature."""

import numpy as np

from hsirgb.errors import InputError
from hsirgb.hsi.model import BRIGHTNESS_OF_WHITE, CODE_NAMES, FIRST_MATERIAL, MISFIT_AT_LIMIT


def materials_among(names: list[str]) -> list[str]:
    return list(dict.fromkeys(name for name in names if name.upper() not in CODE_NAMES))


class VendorLabels:
    def __init__(self, names: list[str], materials: list[str], origin: object) -> None:
        """`names` are what the labels stand for, and `materials` the cell's."""
        known = [name.upper() for name in CODE_NAMES + materials]
        if strange := [name for name in names if name.upper() not in known]:
            raise InputError(f"{origin}: its class {strange[0]} is not among the plant's, {', '.join(materials)}")
        codes = [known.index(name.upper()) for name in names]
        planes = [(code, MISFIT_AT_LIMIT * (code >= FIRST_MATERIAL), BRIGHTNESS_OF_WHITE, 0, 0) for code in codes]
        self._planes, self.origin = np.array(planes, np.uint8), origin

    def score(self, lines: np.ndarray) -> np.ndarray:
        """(lines, 1, columns) of labels to (lines, columns, planes)."""
        if lines.max() >= len(self._planes):
            raise InputError(f"{self.origin}: it has label {lines.max()}, but names {len(self._planes)} classes")
        return self._planes[lines[:, 0]]
