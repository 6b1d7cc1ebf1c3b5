"""Training the SVM on reviewed objects."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.optimize import minimize
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from hsirgb.errors import InputError
from hsirgb.fusion.copies import altered
from hsirgb.fusion.evidence import FEATURES, Evidence, Terms
from hsirgb.fusion.grades import learn_grades
from hsirgb.fusion.svm import FusionCard, FusionModel, Svm, probabilities
from hsirgb.hsi.signatures import Library
from hsirgb.site.scores import Confusion, folds_by_object
from hsirgb.site.settings import FusionSettings

FOLDS = 5
MIN_OBJECTS = 3
MOST_ROUNDS, ENOUGH_OBJECTS = 3, 1200  # a small review is copied several times over, so that luck plays less part


@dataclass(frozen=True)
class Examples:
    features: np.ndarray
    labels: np.ndarray  # numbers into the classes
    objects: np.ndarray
    weights: np.ndarray
    real: np.ndarray  # as the cameras saw it, not altered

    def where(self, kept: np.ndarray) -> Examples:
        return Examples(*(column[kept] for column in vars(self).values()))


def train_svm(
    evidence: list[Evidence],
    materials: list[str],
    terms: Terms,
    library: Library | None,
    settings: FusionSettings,
    origin: object,
) -> tuple[FusionModel, dict[int, str]]:
    """The model, and by number what it said of each object that was left out of its training."""
    classes, labels, counts = np.unique(materials, return_inverse=True, return_counts=True)
    if len(classes) < 2 or counts.min() < MIN_OBJECTS:
        found = ", ".join(f"{count} {name}" for name, count in zip(classes, counts, strict=True)) or "none"
        raise InputError(
            f"{origin}: the SVM needs two or more materials, with {MIN_OBJECTS} objects or more of each that both "
            f"cameras saw; found {found}"
        )
    fit = None
    if library and settings.features == "pooled":
        fit, evidence = learn_grades(library, evidence, materials, terms)
    examples = _examples(evidence, labels, len(terms.rgb_classes), settings)
    tested = np.zeros(len(examples.labels), bool)
    if settings.test_share:
        tested = folds_by_object(examples.labels, examples.objects, 10) >= 10 - max(1, round(10 * settings.test_share))
    training = examples.where(~tested)
    truth = examples.labels[~tested & examples.real]

    def tried(c: float, gamma_factor: float) -> tuple[float, float, float, np.ndarray, np.ndarray]:
        margins = _held_out_margins(training, c, gamma_factor, settings)
        loss, constants = _calibrate(margins, truth, len(classes))
        return loss, c, gamma_factor, constants, margins

    _, c, gamma_factor, constants, margins = min(
        (tried(*pair) for pair in product(settings.c, settings.gamma_factor)), key=lambda trial: trial[0]
    )
    svm = _fit(training, c, gamma_factor, settings)
    if tested.any():
        margins = svm.margins(examples.features[tested & examples.real])
        truth = examples.labels[tested & examples.real]
    answers = classes[probabilities(margins, len(classes), *constants).argmax(axis=1)]
    held_out = examples.objects[examples.real & (tested if tested.any() else True)]
    confusion = Confusion.of(classes[truth], answers)
    card = FusionCard(
        made_from=str(origin),
        classes=classes.tolist(),
        rgb_classes=terms.rgb_classes,
        hsi_classes=terms.hsi_classes,
        signature_nm=terms.signature_nm,
        knows_foreign=bool(_foreign(evidence, labels).any()),
        steepness=constants[0],
        temperature=constants[1],
        settings=settings,
        scores={
            "objects": len(evidence),
            "c": c,
            "gamma_factor": gamma_factor,
            "held_out_mean_class_accuracy": confusion.mean("sensitivity"),
            "by_class": confusion.by_class(),
        },
    )
    return FusionModel(card, svm, fit), dict(zip(held_out.tolist(), answers.tolist(), strict=True))


def _foreign(evidence: list[Evidence], labels: np.ndarray) -> np.ndarray:
    """For each class, whether the HSI has no material like it."""
    misfits = np.array([item.spectral.misfit for item in evidence])
    return np.array([np.median(misfits[labels == label]) > 0 for label in np.unique(labels)])


def _examples(evidence: list[Evidence], labels: np.ndarray, rgb_classes: int, settings: FusionSettings) -> Examples:
    rows = [(item, 1.0, number) for number, item in enumerate(evidence)]
    if settings.augment:
        rng, foreign = np.random.default_rng(0), _foreign(evidence, labels)[labels]
        rounds = int(np.clip(ENOUGH_OBJECTS // len(evidence), 1, MOST_ROUNDS))
        for _, (number, item) in product(range(rounds), enumerate(evidence)):
            rows += [(copy, weight / rounds, number) for copy, weight in altered(item, foreign[number], evidence, rng)]
    items, weights, numbers = zip(*rows, strict=True)
    features = np.array([FEATURES[settings.features](item, rgb_classes) for item in items])
    objects = np.array(numbers)
    return Examples(features, labels[objects], objects, np.array(weights), np.arange(len(rows)) < len(evidence))


def _fit(examples: Examples, c: float, gamma_factor: float, settings: FusionSettings) -> Svm:
    real = examples.features[examples.real]
    projection = np.eye(real.shape[1])
    if settings.features == "table7":
        # Pixel counts would swamp the rest; the floor keeps a share that hardly varies from being blown up.
        projection /= np.maximum(real.std(axis=0), 0.2)
    if pca_components := settings.pca_components:
        projection = projection @ PCA(min(pca_components, *real.shape)).fit(real @ projection).components_.T
    projection *= np.sqrt(gamma_factor / max((real @ projection).var(axis=0).sum(), 1e-12))
    offset = -real.mean(axis=0) @ projection
    svc = SVC(C=c, gamma=1.0).fit(examples.features @ projection + offset, examples.labels, examples.weights)

    # libsvm packs each vector's weights into one row for each other class.
    owners = np.repeat(np.arange(len(svc.classes_)), svc.n_support_)
    pairs = list(combinations(range(len(svc.classes_)), 2))
    weights = np.column_stack(
        [
            (owners == first) * svc.dual_coef_[second - 1] + (owners == second) * svc.dual_coef_[first]
            for first, second in pairs
        ]
    )
    sign = -1 if len(pairs) == 1 else 1  # scikit-learn turns a two-class model round
    return Svm(projection, offset, svc.support_vectors_, sign * weights, sign * svc.intercept_)


def _held_out_margins(examples: Examples, c: float, gamma_factor: float, settings: FusionSettings) -> np.ndarray:
    folds = folds_by_object(examples.labels, examples.objects, FOLDS)
    classes = examples.labels.max() + 1
    margins = np.zeros((len(folds), classes * (classes - 1) // 2))
    for held in (folds == fold for fold in np.unique(folds)):
        margins[held] = _fit(examples.where(~held), c, gamma_factor, settings).margins(examples.features[held])
    return margins[examples.real]


def _calibrate(margins: np.ndarray, truth: np.ndarray, classes: int) -> tuple[float, np.ndarray]:
    """The log loss at the best steepness and temperature, and those two."""
    # As Platt does, aim a little short of certainty: a few hundred objects cannot prove it.
    aims = np.full((len(truth), classes), 1 / (len(truth) * classes))
    aims[np.arange(len(truth)), truth] += 1 - 1 / len(truth)

    def loss(logs: np.ndarray) -> float:
        return float(-np.sum(aims * np.log(probabilities(margins, classes, *np.exp(logs)) + 1e-12)) / len(truth))

    best = minimize(loss, np.log([3.0, 1.0]), bounds=[(-1, 3), (-2, 2)])
    return best.fun, np.exp(best.x)
