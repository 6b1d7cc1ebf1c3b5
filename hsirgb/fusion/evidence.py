"""What the two cameras said of one object, and the features that the SVM takes from it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hsirgb.hsi.model import (
    BACKGROUND,
    BRIGHTNESS,
    BRIGHTNESS_OF_WHITE,
    CODE_NAMES,
    CURVATURE,
    FIRST_MATERIAL,
    LABEL,
    MISFIT,
    MISFIT_AT_LIMIT,
    MISSING,
    NO_CURVATURE,
    POINT,
    STEPS_PER_CURVATURE,
    STEPS_PER_OCTAVE,
)

MIN_COVERAGE = 0.5  # of an object, by HSI lines, for the HSI to have a say
MIN_POINTS_SEEN = 0.9  # of a signature; the rest are interpolated
MISFIT_RANGE = (-2.0, 0.5)  # beyond it, a better or a worse fit says no more
FIT_WEIGHT, BRIGHTNESS_WEIGHT, BACKGROUND_WEIGHT, AREA_WEIGHT = 0.5, 0.4, 1.6, 0.3


@dataclass(frozen=True)
class Terms:
    """What the numbers in evidence stand for, which depends on the models that gave it."""

    rgb_classes: list[str]
    hsi_classes: list[str]
    signature_nm: list[float]

    @property
    def labels(self) -> list[str]:
        return CODE_NAMES + self.hsi_classes


def _medians(histograms: np.ndarray) -> np.ndarray:
    """Of bytes that are counted along the last axis, which is several times quicker than sorting them."""
    doubled = 2 * histograms.cumsum(axis=-1)
    return ((doubled < doubled[..., -1:] / 2).sum(axis=-1) + (doubled <= doubled[..., -1:] / 2).sum(axis=-1)) / 2


def _signature(pixels: np.ndarray, chosen: np.ndarray, points: int) -> np.ndarray | None:
    """None if the `chosen` pixels carry too few of its points."""
    numbers = pixels[:, POINT] * chosen
    counts, sums = (np.bincount(numbers, weights, points + 1)[1:] for weights in (None, pixels[:, CURVATURE]))
    seen = np.flatnonzero(counts)
    if len(seen) <= MIN_POINTS_SEEN * points:
        return None
    return (np.interp(np.arange(points), seen, sums[seen] / counts[seen]) - NO_CURVATURE) / STEPS_PER_CURVATURE


@dataclass(frozen=True)
class RgbEvidence:
    pooled_scores: np.ndarray  # (detector classes,) the mean over the views
    central_scores: np.ndarray  # the view nearest the frame's centre alone, which is what the paper classifies


@dataclass(frozen=True)
class HsiEvidence:
    counts: np.ndarray  # (labels,) cells under the outline with each label
    misfits: np.ndarray  # (labels,) their median misfit, in doublings of the limit
    brightness: float  # the median reflectance, in doublings of white's
    signature: np.ndarray | None = None  # (points,) of the commonest material

    @classmethod
    def of(cls, pixels: np.ndarray, terms: Terms) -> Self | None:
        """From the (n, planes) under an outline. None if too many lines are missing: that is not a dark object."""
        places = 256 * pixels[:, LABEL].astype(np.intp)
        fits, levels = (
            np.bincount(places + pixels[:, plane], minlength=256 * len(terms.labels)).reshape(-1, 256)
            for plane in (MISFIT, BRIGHTNESS)
        )
        fits[MISSING] = levels[MISSING] = 0
        counts = fits.sum(axis=1)
        if counts.sum() <= MIN_COVERAGE * len(pixels):
            return None
        misfits = (_medians(fits) - MISFIT_AT_LIMIT) / STEPS_PER_OCTAVE * (counts > 0)
        misfits[:FIRST_MATERIAL] = 0
        hsi = cls(counts, misfits, float(_medians(levels.sum(axis=0)) - BRIGHTNESS_OF_WHITE) / STEPS_PER_OCTAVE)
        return replace(hsi, signature=_signature(pixels, pixels[:, LABEL] == hsi.leader, len(terms.signature_nm)))

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def leader(self) -> int:
        """The label of the commonest material."""
        return FIRST_MATERIAL + int(self.counts[FIRST_MATERIAL:].argmax())

    @property
    def misfit(self) -> float:
        return float(self.misfits[self.leader])

    def with_misfit(self, misfit: float) -> Self:
        return replace(self, misfits=np.full_like(self.misfits, misfit))


@dataclass(frozen=True)
class Evidence:
    area_mm2: float
    rgb: RgbEvidence | None  # None: the detector missed it
    hsi: HsiEvidence | None  # None: no lines lay under it

    @property
    def spectral(self) -> HsiEvidence:
        """For the SVM, which is shown only objects that the HSI saw."""
        assert self.hsi is not None
        return self.hsi

    def named(self, terms: Terms) -> dict[str, Any]:
        """As JSON, with classes by name, so that it outlasts the models that gave it."""

        def by_name(names: list[Any], values: np.ndarray) -> dict[str, float]:
            return dict(zip(map(str, names), values.astype(float).round(4).tolist(), strict=True))

        rgb, hsi, labels = self.rgb, self.hsi, terms.labels
        return {
            "area_mm2": self.area_mm2,
            "rgb": rgb and {name: by_name(terms.rgb_classes, scores) for name, scores in vars(rgb).items()},
            "hsi": hsi
            and {
                "counts": by_name(labels, hsi.counts),
                "misfits": by_name(labels, hsi.misfits),
                "brightness": hsi.brightness,
                "signature": {} if hsi.signature is None else by_name(terms.signature_nm, hsi.signature),
            },
        }

    @classmethod
    def from_named(cls, named: dict[str, Any], terms: Terms) -> Self | None:
        """None if the models that gave it had other classes. A signature at other wavelengths is left out."""
        rgb, hsi, labels = named["rgb"], named["hsi"], terms.labels
        if (rgb and list(rgb["pooled_scores"]) != terms.rgb_classes) or (hsi and list(hsi["counts"]) != labels):
            return None

        def values(by_name: dict[str, float]) -> np.ndarray:
            return np.array(list(by_name.values()))

        signed = hsi and hsi["signature"] and list(map(float, hsi["signature"])) == terms.signature_nm
        signature = values(hsi["signature"]) if signed else None
        return cls(
            named["area_mm2"],
            rgb and RgbEvidence(values(rgb["pooled_scores"]), values(rgb["central_scores"])),
            hsi and HsiEvidence(values(hsi["counts"]), values(hsi["misfits"]), hsi["brightness"], signature),
        )


def table7_features(evidence: Evidence, rgb_classes: int) -> np.ndarray:
    """The paper's: class, confidence, the mask's size, its non-background part, and the share of each label."""
    scores = evidence.rgb.central_scores if evidence.rgb else np.zeros(rgb_classes)
    shares, area = evidence.spectral.shares, evidence.area_mm2
    return np.r_[
        scores.argmax(),
        scores.max(),
        area,
        area * (1 - shares[BACKGROUND]),
        shares[FIRST_MATERIAL:],
        shares[BACKGROUND],
    ]


def pooled_features(evidence: Evidence, rgb_classes: int) -> np.ndarray:
    """Table 7 with the RGB votes of every view, and with the spectra's fit and brightness.

    They are weighed so that a step of 1 counts as much as a camera's whole vote.
    """
    hsi = evidence.spectral
    scores = evidence.rgb.pooled_scores if evidence.rgb else np.zeros(rgb_classes)
    materials = hsi.counts[FIRST_MATERIAL:] / max(hsi.counts[FIRST_MATERIAL:].sum(), 1)
    return np.r_[
        np.cbrt(scores),  # roots let the runners-up count
        np.sqrt(materials),
        FIT_WEIGHT * np.clip(hsi.misfit, *MISFIT_RANGE),
        BRIGHTNESS_WEIGHT * hsi.brightness,
        BACKGROUND_WEIGHT * hsi.shares[BACKGROUND],
        AREA_WEIGHT * np.log(evidence.area_mm2),
    ]


FEATURES = {"table7": table7_features, "pooled": pooled_features}
