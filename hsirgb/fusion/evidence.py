"""What the two cameras said of one object, and the features that the SVM takes from it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hsirgb.hsi.model import (
    BACKGROUND,
    BRIGHTNESS,
    BRIGHTNESS_OF_WHITE,
    CODE_NAMES,
    FIRST_MATERIAL,
    LABEL,
    MISFIT,
    MISFIT_AT_LIMIT,
    MISSING,
    STEPS_PER_OCTAVE,
)

MIN_COVERAGE = 0.5  # of an object, by HSI lines, for the HSI to have a say


def _medians(histograms: np.ndarray) -> np.ndarray:
    """Of bytes that are counted along the last axis, which is several times quicker than sorting them."""
    doubled = 2 * histograms.cumsum(axis=-1)
    return ((doubled < doubled[..., -1:] / 2).sum(axis=-1) + (doubled <= doubled[..., -1:] / 2).sum(axis=-1)) / 2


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
        places = 256 * pixels[:, LABEL].astype(np.intp)
        fits, levels = (
            np.bincount(places + pixels[:, plane], minlength=256 * labels).reshape(-1, 256)
            for plane in (MISFIT, BRIGHTNESS)
        )
        fits[MISSING] = levels[MISSING] = 0
        counts = fits.sum(axis=1)
        if counts.sum() <= MIN_COVERAGE * len(pixels):
            return None
        misfits = (_medians(fits) - MISFIT_AT_LIMIT) / STEPS_PER_OCTAVE * (counts > 0)
        misfits[:FIRST_MATERIAL] = 0
        return cls(counts, misfits, float(_medians(levels.sum(axis=0)) - BRIGHTNESS_OF_WHITE) / STEPS_PER_OCTAVE)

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

    def named(self, rgb_classes: list[str], hsi_classes: list[str]) -> dict[str, Any]:
        """As JSON, with classes by name, so that it outlasts the models that gave it."""

        def by_name(names: list[str], values: np.ndarray) -> dict[str, float]:
            return dict(zip(names, values.astype(float).round(4).tolist(), strict=True))

        rgb, hsi, labels = self.rgb, self.hsi, CODE_NAMES + hsi_classes
        return {
            "area_mm2": self.area_mm2,
            "rgb": rgb and {name: by_name(rgb_classes, scores) for name, scores in vars(rgb).items()},
            "hsi": hsi
            and {
                "counts": by_name(labels, hsi.counts),
                "misfits": by_name(labels, hsi.misfits),
                "brightness": hsi.brightness,
            },
        }

    @classmethod
    def from_named(cls, named: dict[str, Any], rgb_classes: list[str], hsi_classes: list[str]) -> Self | None:
        """None if the models that gave it had other classes."""
        rgb, hsi, labels = named["rgb"], named["hsi"], CODE_NAMES + hsi_classes
        if (rgb and list(rgb["pooled_scores"]) != rgb_classes) or (hsi and list(hsi["counts"]) != labels):
            return None

        def values(by_name: dict[str, float]) -> np.ndarray:
            return np.array(list(by_name.values()))

        return cls(
            named["area_mm2"],
            rgb and RgbEvidence(values(rgb["pooled_scores"]), values(rgb["central_scores"])),
            hsi and HsiEvidence(values(hsi["counts"]), values(hsi["misfits"]), hsi["brightness"]),
        )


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
    misfit = np.clip(hsi.misfits[hsi.leader], -1, 1)  # all that matters is on which side of the limit, and how surely
    return np.r_[scores, np.sqrt(materials), misfit, hsi.brightness, shares[BACKGROUND], np.log(evidence.area_mm2)]


FEATURES = {"table7": table7_features, "pooled": pooled_features}
