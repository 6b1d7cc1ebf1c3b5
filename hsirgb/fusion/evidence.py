"""What the two cameras said of one object, and the features that the SVM takes from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hsirgb.hsi.model import (
    BACKGROUND,
    BRIGHTNESS,
    BRIGHTNESS_OF_WHITE,
    FIRST_MATERIAL,
    LABEL,
    MISFIT,
    MISFIT_AT_LIMIT,
    MISSING,
    STEPS_PER_OCTAVE,
)

MIN_COVERAGE = 0.5  # of an object, by HSI lines, for the HSI to have a say


@dataclass(frozen=True)
class RgbEvidence:
    pooled_scores: np.ndarray  # (detector classes,) the mean over the views
    central_scores: np.ndarray  # the view nearest the frame's centre alone, which is what the paper classifies


@dataclass(frozen=True)
class HsiEvidence:
    counts: np.ndarray  # (labels,) cells under the outline with each label
    misfits: np.ndarray  # (labels,) their median misfit, in doublings of the limit
    brightness: float  # the median reflectance, in doublings of white's

    @classmethod
    def of(cls, pixels: np.ndarray, labels: int) -> Self | None:
        """From the (n, planes) under an outline. None if too many lines are missing: that is not a dark object."""
        seen = pixels[pixels[:, LABEL] != MISSING]
        if len(seen) <= MIN_COVERAGE * len(pixels):
            return None
        counts = np.bincount(seen[:, LABEL], minlength=labels)
        misfits = np.zeros(labels)
        for label in FIRST_MATERIAL + np.flatnonzero(counts[FIRST_MATERIAL:]):
            misfits[label] = (np.median(seen[seen[:, LABEL] == label, MISFIT]) - MISFIT_AT_LIMIT) / STEPS_PER_OCTAVE
        return cls(counts, misfits, (float(np.median(seen[:, BRIGHTNESS])) - BRIGHTNESS_OF_WHITE) / STEPS_PER_OCTAVE)

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def leader(self) -> int:
        """The label of the commonest material."""
        return FIRST_MATERIAL + int(self.counts[FIRST_MATERIAL:].argmax())


@dataclass(frozen=True)
class Evidence:
    area_mm2: float
    rgb: RgbEvidence | None  # None: the detector missed it
    hsi: HsiEvidence | None  # None: no lines lay under it


def table7_features(evidence: Evidence, rgb_classes: int) -> np.ndarray:
    """The paper's: class, confidence, the mask's size, its non-background part, and the share of each label."""
    assert evidence.hsi is not None
    scores = evidence.rgb.central_scores if evidence.rgb else np.zeros(rgb_classes)
    shares, area = evidence.hsi.shares, evidence.area_mm2
    return np.r_[
        scores.argmax(),
        scores.max(),
        area,
        area * (1 - shares[BACKGROUND]),
        shares[FIRST_MATERIAL:],
        shares[BACKGROUND],
    ]


def pooled_features(evidence: Evidence, rgb_classes: int) -> np.ndarray:
    """Table 7 with the RGB votes of every view, and with the spectra's fit and brightness."""
    assert evidence.hsi is not None
    hsi = evidence.hsi
    scores = evidence.rgb.pooled_scores if evidence.rgb else np.zeros(rgb_classes)
    shares = hsi.shares
    materials = hsi.counts[FIRST_MATERIAL:] / max(hsi.counts[FIRST_MATERIAL:].sum(), 1)
    misfit = np.clip(materials @ hsi.misfits[FIRST_MATERIAL:], -2, 3)
    return np.r_[scores, np.sqrt(materials), misfit, hsi.brightness, shares[BACKGROUND], np.log(evidence.area_mm2)]


FEATURES = {"table7": table7_features, "pooled": pooled_features}
