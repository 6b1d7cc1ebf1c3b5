"""The trained SVM as plain arrays, so that it opens under any later scikit-learn and decides in microseconds."""

import json
import zlib
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import scipy  # it loads its parts on first use, so a stage that only passes a model on does not wait for them

from hsirgb.fusion.evidence import FEATURES, Evidence
from hsirgb.fusion.fit import Fit
from hsirgb.hsi.signatures import Library
from hsirgb.site.artefacts import Card, load_artefact, save_artefact
from hsirgb.site.settings import FusionSettings


class Svm(NamedTuple):
    projection: np.ndarray  # (features, n) scaling and PCA, times the root of gamma
    offset: np.ndarray  # (n,)
    support: np.ndarray  # (vectors, n)
    weights: np.ndarray  # (vectors, pairs of classes)
    intercepts: np.ndarray  # (pairs,)

    def margins(self, features: np.ndarray) -> np.ndarray:
        """(objects, pairs): positive where the first class of the pair wins."""
        points = features @ self.projection + self.offset
        distances = np.sum(points**2, axis=1)[:, None] - 2 * points @ self.support.T + np.sum(self.support**2, axis=1)
        return np.exp(-distances) @ self.weights + self.intercepts


def probabilities(margins: np.ndarray, classes: int, steepness: float, temperature: float) -> np.ndarray:
    """A class is as likely as its winning each of its duels. The two constants are fitted on objects left out."""
    wins = np.zeros((len(margins), classes))
    for margin, (first, second) in zip(margins.T, combinations(range(classes), 2), strict=True):
        wins[:, first] += scipy.special.log_expit(steepness * margin)
        wins[:, second] += scipy.special.log_expit(-steepness * margin)
    return scipy.special.softmax(wins / temperature, axis=1)


class FusionCard(Card):
    classes: list[str]
    rgb_classes: list[str]
    hsi_classes: list[str]
    signature_nm: list[float]
    knows_foreign: bool  # whether one of its classes is of spectra that fit no material
    steepness: float
    temperature: float
    settings: FusionSettings
    vendor_labels: bool = False  # whether the HSI's labels came scored, with no fit or brightness


@dataclass(frozen=True)
class FusionModel:
    card: FusionCard
    svm: Svm
    fit: Fit | None
    # The objects from a capture's list that it learnt from, each a label and named evidence. Reviews add to them.
    listed: list[tuple[str, dict[str, Any]]] = field(default_factory=list, repr=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        card, arrays = load_artefact(path, FusionCard)
        listed = json.loads(zlib.decompress(arrays.pop("listed").tobytes())) if "listed" in arrays else []
        fit = None
        if "limit" in arrays:
            fit = Fit(Library(*(arrays.pop(name) for name in Library._fields)), float(arrays.pop("limit")))
        return cls(card, Svm(**arrays), fit, listed)

    def save(self, path: Path) -> None:
        listed = np.frombuffer(zlib.compress(json.dumps(self.listed).encode()), np.uint8)
        fit = self.fit.library._asdict() | {"limit": np.array(self.fit.limit)} if self.fit else {}
        save_artefact(path, self.card, self.svm._asdict() | fit | {"listed": listed})

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        card, evidence = self.card, self.fit.applied_to(evidence) if self.fit else evidence
        features = FEATURES[card.settings.features](evidence, len(card.rgb_classes))
        return probabilities(self.svm.margins(features[None]), len(card.classes), card.steepness, card.temperature)[0]

    def cannot_name(self, evidence: Evidence) -> bool:
        """Whether it is a foreign polymer, and the review had none for the SVM to learn a class from."""
        return (
            not self.card.knows_foreign and self.fit is not None and self.fit.applied_to(evidence).spectral.misfit > 0
        )
