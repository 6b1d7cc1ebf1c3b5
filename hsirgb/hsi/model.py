"""A PLS-DA model folded into a few matrices, and the codes that it gives to pixels."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hsirgb.hsi.signatures import Library, signature_bands
from hsirgb.site.artefacts import Card, load_artefact, save_artefact
from hsirgb.site.settings import UNKNOWN, HsiSettings, Preprocessing

# A scored pixel is five bytes. The last two are the number of one point of its signature, or 0, and the value there.
LABEL, MISFIT, BRIGHTNESS, POINT, CURVATURE = range(5)
PLANES = 5

# Labels. The model's materials follow, in order.
MISSING, BACKGROUND, NO_SIGNAL, SATURATED, FOREIGN, FIRST_MATERIAL = range(6)
CODE_NAMES = ["MISSING", "BACKGROUND", "NO_SIGNAL", "SATURATED", UNKNOWN]
MOST_MATERIALS = 64

# Misfit and brightness are logarithmic, with this many steps to a doubling.
STEPS_PER_OCTAVE = 16
MISFIT_AT_LIMIT = 128  # above it, a spectrum is unlike those that its class was trained on
BRIGHTNESS_OF_WHITE = 192
NO_CURVATURE, STEPS_PER_CURVATURE = 128, 256


class Folded(NamedTuple):
    """Everything after resampling, in the form that the kernel takes. All are float32."""

    filter: np.ndarray  # (bands, bands) Savitzky-Golay
    baseline: np.ndarray  # (degree + 1, bands) orthonormal polynomials, which are projected out
    weights: np.ndarray  # (classes, bands) from the unit spectrum to each class's score
    intercepts: np.ndarray  # (classes,)
    labels: np.ndarray  # (classes,) the code that each class gives to a pixel
    subspaces: np.ndarray  # (classes, components, bands) orthonormal: where each class's spectra lie
    belt: np.ndarray  # (bands,) the bare belt's reflectance
    limits: np.ndarray  # the four below
    rotations: np.ndarray  # (bands, components) from the unit spectrum to its PLS scores, for plots


BELT_DISTANCE, MIN_REFLECTANCE, CONTRAST_FLOOR, Q_LIMIT = range(4)


class HsiCard(Card):
    classes: list[str]  # the materials; the belt is not one
    wavelengths_nm: list[float]
    preprocessing: Preprocessing
    components: int
    darkest_reflectance: float  # of the objects that it was trained on
    settings: HsiSettings


@dataclass(frozen=True)
class HsiModel:
    card: HsiCard
    folded: Folded
    library: Library

    @classmethod
    def load(cls, path: Path) -> Self:
        card, arrays = load_artefact(path, HsiCard)
        library = Library(*(arrays.pop(name) for name in Library._fields))
        return cls(card, Folded(**arrays), library)

    def save(self, path: Path) -> None:
        save_artefact(path, self.card, self.folded._asdict() | self.library._asdict())

    @property
    def measures_belt(self) -> bool:
        return bool(self.folded.limits[BELT_DISTANCE] >= 0)

    @property
    def knows_belt(self) -> bool:
        return self.measures_belt or BACKGROUND in self.folded.labels

    @property
    def label_names(self) -> list[str]:
        return CODE_NAMES + self.card.classes

    @property
    def signature_bands(self) -> np.ndarray:
        return signature_bands(np.array(self.card.wavelengths_nm))

    @property
    def signature_nm(self) -> list[float]:
        return [round(self.card.wavelengths_nm[band], 1) for band in self.signature_bands[:, 1]]


def with_rejection(scored: np.ndarray) -> np.ndarray:
    """The labels of scored pixels (..., planes), with FOREIGN where the nearest material fits badly."""
    return np.where(scored[..., MISFIT] > MISFIT_AT_LIMIT, np.uint8(FOREIGN), scored[..., LABEL])


def reflectance_of(brightness: int) -> float:
    """The middle of a brightness code's range. The kernel's logarithm is linear within each octave."""
    octave, step = divmod(brightness - BRIGHTNESS_OF_WHITE, STEPS_PER_OCTAVE)
    return 2.0**octave * (1 + (step + 0.5) / STEPS_PER_OCTAVE)
