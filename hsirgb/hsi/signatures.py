"""An object's signature, which is the curvature of its mean spectrum, and the library that it is held against.

Whole spectra are too large to send on from the scorer. Each pixel carries one point of the signature instead, as each
pixel of a colour camera carries one colour, and any object has enough pixels to put it together again.
"""

from typing import NamedTuple, Self

import numpy as np

SPAN_NM = 24.0  # to either side of a point: about the width of a polymer's peaks, and much less than that of water's
MOST_POINTS = 255  # a byte numbers them from 1
FLOOR_SHARE = 0.3  # of the median signature's energy
AXES_KEPT, AXES_USED = 24, 16
LEAST_RESIDUAL = 1e-3


def signature_bands(bands_nm: np.ndarray) -> np.ndarray:
    """(points, 3): the band below each point, its own and the one above. The outermost stand in for those beyond."""
    span = int(np.clip(round(SPAN_NM / np.median(np.diff(bands_nm))), 1, len(bands_nm) // 4))
    middles = np.arange(0, len(bands_nm), -(-len(bands_nm) // MOST_POINTS))
    return (middles[:, None] + (-span, 0, span)).clip(0, len(bands_nm) - 1)


def signatures_of(spectra: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(n, bands) to (n, points). The kernel does the same, a point at a time."""
    return spectra[:, bands] @ (-0.5, 1, -0.5) / np.maximum(spectra.mean(axis=1, keepdims=True), 1e-6)


class Library(NamedTuple):
    """The signatures that each material has been seen to have. More can be added, without those that came before."""

    axes: np.ndarray  # (materials, AXES_KEPT, points) principal axes, each as long as the signatures' spread along it
    floor: np.ndarray  # () an energy, which keeps a featureless signature from counting as a bad fit

    @classmethod
    def of(cls, signatures: np.ndarray, materials: np.ndarray) -> Self:
        """`materials` are numbers from 0."""
        floor = max(FLOOR_SHARE * np.median(np.sum(signatures**2, axis=1)), 1e-12)
        empty = cls(np.zeros((materials.max() + 1, AXES_KEPT, signatures.shape[1])), np.array(floor))
        return empty.with_more(signatures, materials)

    def with_more(self, signatures: np.ndarray, materials: np.ndarray) -> Self:
        axes = np.zeros_like(self.axes)
        for material, known in enumerate(self.axes):
            rows = np.vstack([known, self._scaled(signatures[materials == material])])
            _, spreads, directions = np.linalg.svd(rows, full_matrices=False)
            axes[material, : len(spreads)] = (spreads[:, None] * directions)[:AXES_KEPT]
        return self._replace(axes=axes)

    def residual(self, signature: np.ndarray, material: int) -> float:
        """The share of a signature that the material's main axes leave unexplained, in doublings."""
        axes, scaled = self.axes[material, : min(AXES_USED, len(signature) // 3)], self._scaled(signature)
        explained = np.sum((axes @ scaled) ** 2 / (np.sum(axes**2, axis=1) + 1e-12))
        return float(np.log2(scaled @ scaled - explained + LEAST_RESIDUAL))

    def _scaled(self, signatures: np.ndarray) -> np.ndarray:
        return signatures / np.sqrt(np.sum(signatures**2, axis=-1, keepdims=True) + self.floor)
