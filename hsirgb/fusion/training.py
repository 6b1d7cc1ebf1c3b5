"""Training the SVM on reviewed objects."""

from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
from scipy.optimize import minimize
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from hsirgb.errors import InputError
from hsirgb.fusion.evidence import FEATURES, Evidence
from hsirgb.fusion.svm import FusionCard, FusionModel, Svm, probabilities
from hsirgb.site.scores import Confusion, folds_by_object
from hsirgb.site.settings import FusionSettings

FOLDS = 5
MIN_OBJECTS = 3
SWAPS, SWAP_WEIGHT = 2, 0.1
VARIANTS, VARIANT_WEIGHT = 2, 0.3
MISFIT_SPREAD, BRIGHTNESS_SPREAD = 1.0, 0.2  # in doublings
JUST_OVER_THE_LIMIT = (0.1, 0.6)
MISREAD_WEIGHT, MISREAD_MISFITS = 0.13, (-1.5, 1.5)


@dataclass(frozen=True)
class Examples:
    features: np.ndarray
    labels: np.ndarray  # numbers into the classes
    objects: np.ndarray
    weights: np.ndarray
    real: np.ndarray  # as the cameras saw it, not altered

    def where(self, kept: np.ndarray) -> "Examples":
        return Examples(*(column[kept] for column in vars(self).values()))


def train_svm(
    evidence: list[Evidence],
    materials: list[str],
    rgb_classes: list[str],
    hsi_classes: list[str],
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
    examples = _examples(evidence, labels, len(rgb_classes), settings)
    tested = np.zeros(len(examples.labels), bool)
    if settings.test_share:
        tested = folds_by_object(examples.labels, examples.objects, 10) >= 10 - max(1, round(10 * settings.test_share))
    training = examples.where(~tested)
    truth = examples.labels[~tested & examples.real]

    def tried(c: float, gamma_factor: float) -> tuple[float, float, float, np.ndarray, np.ndarray]:
        margins = _held_out_margins(training, c, gamma_factor, settings.pca_components)
        loss, constants = _calibrate(margins, truth, len(classes))
        return loss, c, gamma_factor, constants, margins

    _, c, gamma_factor, constants, margins = min(
        (tried(*pair) for pair in product(settings.c, settings.gamma_factor)), key=lambda trial: trial[0]
    )
    svm = _fit(training, c, gamma_factor, settings.pca_components)
    if tested.any():
        margins = svm.margins(examples.features[tested & examples.real])
        truth = examples.labels[tested & examples.real]
    answers = classes[probabilities(margins, len(classes), *constants).argmax(axis=1)]
    held_out = examples.objects[examples.real & (tested if tested.any() else True)]
    confusion = Confusion.of(classes[truth], answers)
    card = FusionCard(
        made_from=str(origin),
        classes=classes.tolist(),
        rgb_classes=rgb_classes,
        hsi_classes=hsi_classes,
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
    return FusionModel(card, svm), dict(zip(held_out.tolist(), answers.tolist(), strict=True))


def _examples(evidence: list[Evidence], labels: np.ndarray, rgb_classes: int, settings: FusionSettings) -> Examples:
    rows = [(item, number, 1.0) for number, item in enumerate(evidence)]
    if settings.augment:
        # On packaging that it has not met, the detector is wrong more often than here, and sometimes finds nothing.
        rng = np.random.default_rng(0)
        for number, item in enumerate(evidence):
            others = [evidence[other].rgb for other in rng.integers(len(evidence), size=SWAPS)]
            rows += [(replace(item, rgb=rgb), number, SWAP_WEIGHT) for rgb in (*others, None)]
            rows += [(_from_another_maker(item, rng), number, VARIANT_WEIGHT) for _ in range(VARIANTS)]
            rows.append((_misread_as(item, evidence[rng.integers(len(evidence))], rng), number, MISREAD_WEIGHT))
    items, numbers, weights = zip(*rows, strict=True)
    features = np.array([FEATURES[settings.features](item, rgb_classes) for item in items])
    objects = np.array(numbers)
    return Examples(features, labels[objects], objects, np.array(weights), np.arange(len(rows)) < len(evidence))


def _from_another_maker(item: Evidence, rng: np.random.Generator) -> Evidence:
    """A review has few grades of each plastic, and the next may lie anywhere on its side of the HSI's limit of fit.

    That limit was set on many more objects, so the SVM should not move it to wherever these happen to end.
    """
    assert item.hsi is not None
    misfit = item.hsi.misfits[item.hsi.leader]
    if misfit <= 0:
        other = rng.uniform(misfit - MISFIT_SPREAD, 0)
    else:
        other = max(rng.normal(misfit, MISFIT_SPREAD), rng.uniform(*JUST_OVER_THE_LIMIT))
    misfits = item.hsi.misfits + other - misfit
    brightness = rng.normal(item.hsi.brightness, BRIGHTNESS_SPREAD)
    return replace(item, hsi=replace(item.hsi, misfits=misfits, brightness=brightness))


def _misread_as(item: Evidence, other: Evidence, rng: np.random.Generator) -> Evidence:
    """PLS-DA may give a grade that it has not met the wrong name, but the fit is then poor, and RGB must settle it."""
    assert item.hsi is not None and other.hsi is not None
    misfits = np.full_like(item.hsi.misfits, rng.uniform(*MISREAD_MISFITS))
    return replace(item, hsi=replace(item.hsi, counts=other.hsi.counts, misfits=misfits))


def _fit(examples: Examples, c: float, gamma_factor: float, pca_components: int | None) -> Svm:
    real = examples.features[examples.real]
    # Pixel counts would swamp the rest unless scaled; the floor keeps a share that hardly varies from being blown up.
    projection = np.diag(1 / np.maximum(real.std(axis=0), 0.2))
    if pca_components:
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


def _held_out_margins(examples: Examples, c: float, gamma_factor: float, pca_components: int | None) -> np.ndarray:
    folds = folds_by_object(examples.labels, examples.objects, FOLDS)
    classes = examples.labels.max() + 1
    margins = np.zeros((len(folds), classes * (classes - 1) // 2))
    for held in (folds == fold for fold in np.unique(folds)):
        margins[held] = _fit(examples.where(~held), c, gamma_factor, pca_components).margins(examples.features[held])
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
