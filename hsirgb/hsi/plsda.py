"""Training PLS-DA with scikit-learn, and folding the result for the kernel."""

import itertools
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import median
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from hsirgb.errors import InputError
from hsirgb.hsi.bands import model_bands, resampling
from hsirgb.hsi.model import BACKGROUND, CODE_NAMES, FIRST_MATERIAL, MOST_MATERIALS, Folded, HsiCard, HsiModel
from hsirgb.hsi.preprocessing import SpectrumShape
from hsirgb.hsi.signatures import Library, signature_bands, signatures_of
from hsirgb.hsi.spectra import BELT, Spectra
from hsirgb.progress import tracked
from hsirgb.site.scores import Confusion, folds_by_object
from hsirgb.site.settings import HsiSettings, Preprocessing

FOLDS = 5
MOST_FOR_CHOOSING = 50_000  # spectra; choosing takes thirty fits, and the last fit has them all
BELT_MARGIN = 4.0  # on the squared distance within which 99% of the bare belt lies
CONTRAST_FLOOR_SHARE = 0.3  # of the median spectrum's contrast


class PlsDa:
    """Preprocessing, PLS on one-hot classes (which centres the spectra), and a linear decision on its scores."""

    def __init__(
        self, recipe: Preprocessing, decision: str, spectra: np.ndarray, labels: np.ndarray, most: int
    ) -> None:
        self.classes, self.numbers = np.unique(labels, return_inverse=True)
        self.decision = decision
        self.one_hot = np.eye(len(self.classes))[self.numbers]
        self.shape = SpectrumShape(recipe).fit(spectra)
        most = min(most, len(spectra) - len(self.classes), spectra.shape[1] - recipe.detrend - 3)
        with warnings.catch_warnings(action="ignore"):  # late components converge slowly, and matter little
            self.pls = PLSRegression(max(most, 1), scale=False, tol=1e-4)
            self.scores = self.pls.fit_transform(self.shape.transform(spectra), self.one_hot)[0]
        self.keep(most)

    def keep(self, components: int) -> PlsDa:
        """Decide from the first few components. PLS finds them one by one, so nothing needs refitting."""
        self.components = min(components, self.scores.shape[1])
        scores = self.scores[:, : self.components]
        if self.decision == "regression":
            self.rule = LinearRegression().fit(scores, self.one_hot)
        else:
            priors = np.full(len(self.classes), 1 / len(self.classes))
            self.rule = LinearDiscriminantAnalysis(solver="lsqr", priors=priors).fit(scores, self.numbers)
        return self

    def predict(self, spectra: np.ndarray) -> np.ndarray:
        """Numbers into `classes`."""
        answer = self.rule.predict(self.pls.transform(self.shape.transform(spectra))[:, : self.components])
        return answer.argmax(axis=1) if answer.ndim == 2 else answer

    def linear_form(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights (classes, bands) and intercepts that score a preprocessed spectrum as `predict` does."""
        origin = self.pls.transform(np.zeros((1, self.pls.n_features_in_)))[0, : self.components]
        weights = self.rule.coef_ @ self.pls.x_rotations_[:, : self.components].T
        intercepts = self.rule.intercept_ + self.rule.coef_ @ origin
        if len(weights) == 1:  # for two classes LDA keeps only the difference
            weights = np.vstack([-weights, weights])
            intercepts = np.concatenate([-intercepts, intercepts])
        return weights - weights @ self.shape.baseline_.T @ self.shape.baseline_, intercepts


@dataclass(frozen=True)
class Training:
    model: HsiModel
    estimator: PlsDa


# On matrices this thin BLAS threads gain little, and beside a busy core they wait on each other for minutes.
@threadpool_limits.wrap(1)
def train_plsda(spectra: Spectra, settings: HsiSettings, origin: object) -> Training:
    bands_nm = model_bands(spectra.wavelengths_nm, settings.range_nm, settings.step_nm)
    values = spectra.values @ resampling(spectra.wavelengths_nm, bands_nm, origin).T
    belt, belt_distance = np.zeros(len(bands_nm)), -1.0
    used, is_belt = np.ones(len(values), bool), spectra.labels == BELT
    if settings.belt == "distance" and is_belt.any():
        # Scaling a spectrum throws away its brightness, which is most of what tells a belt from foil.
        belt, used = np.median(values[is_belt], axis=0), ~is_belt
        belt_distance = BELT_MARGIN * np.quantile(np.mean((values[is_belt] - belt) ** 2, axis=1), 0.99)
    spectra = Spectra(bands_nm, values[used], spectra.labels[used], spectra.objects[used], spectra.pooled)
    _require_enough(spectra, origin)

    recipe, components, confusion = _choose(_thinned(spectra), settings)
    estimator = PlsDa(recipe, settings.decision, spectra.values, spectra.labels, components)
    subspaces, contrast_floor, q_limit = _fit_residuals(spectra, estimator, settings)
    materials = [name for name in estimator.classes.tolist() if name != BELT]
    codes = [BACKGROUND if name == BELT else FIRST_MATERIAL + materials.index(name) for name in estimator.classes]
    limits = [belt_distance, settings.min_reflectance, contrast_floor, q_limit]
    parts = (
        estimator.shape.filter_,
        estimator.shape.baseline_,
        *estimator.linear_form(),
        codes,
        subspaces,
        belt,
        limits,
        estimator.pls.x_rotations_,
    )
    on_objects = spectra.labels != BELT
    levels = median(
        spectra.values[on_objects].mean(axis=1),
        spectra.objects[on_objects] + 1,
        np.unique(spectra.objects[on_objects]) + 1,
    )
    card = HsiCard(
        made_from=str(origin),
        classes=materials,
        wavelengths_nm=bands_nm.tolist(),
        preprocessing=recipe,
        components=estimator.components,
        darkest_reflectance=np.quantile(levels, 0.02),
        settings=settings,
        scores={
            "spectra": len(spectra.values),
            "objects": len(levels),
            "cross_validated_f1": confusion.mean("f1"),
            "by_class": confusion.by_class(),
        },
    )
    folded = Folded(*(np.ascontiguousarray(part, np.float32) for part in parts))
    return Training(HsiModel(card, folded, _library(spectra)), estimator)


def _library(spectra: Spectra) -> Library:
    """Of each object's mean. Its materials are in the order of the model's, which is sorted."""
    means = _pooled(replace(spectra, pooled=len(spectra.values)))
    values, names = means.values[means.labels != BELT], means.labels[means.labels != BELT]
    signatures = signatures_of(values, signature_bands(spectra.wavelengths_nm))
    return Library.of(signatures, np.unique(names, return_inverse=True)[1])


def _require_enough(spectra: Spectra, origin: object) -> None:
    objects = {name: len(set(spectra.objects[spectra.labels == name])) for name in np.unique(spectra.labels).tolist()}
    if not 2 <= len(objects) <= MOST_MATERIALS:
        raise InputError(f"{origin}: PLS-DA needs 2 to {MOST_MATERIALS} materials; found {len(objects)}")
    for name, count in objects.items():
        if name != BELT and name in CODE_NAMES:
            raise InputError(f"{origin}: {name} is a reserved name; call that class something else")
        if name != BELT and count < 2:
            raise InputError(f"{origin}: {name} has one object; cross-validation needs two or more of each material")


def _thinned(spectra: Spectra) -> Spectra:
    """Every object keeps a spectrum."""
    kept = np.arange(len(spectra.values)) % -(-len(spectra.values) // MOST_FOR_CHOOSING) == 0
    kept[np.unique(spectra.objects, return_index=True)[1]] = True
    return replace(spectra, values=spectra.values[kept], labels=spectra.labels[kept], objects=spectra.objects[kept])


def _choose(spectra: Spectra, settings: HsiSettings) -> tuple[Preprocessing, int, Confusion]:
    """The preprocessing and number of components that do best on objects left out; of equals, the simplest."""
    folds = folds_by_object(spectra.labels, spectra.objects, FOLDS)
    trials: list[tuple[Preprocessing, int, Confusion]] = []
    for recipe in tracked(settings.preprocessing, "Cross-validating"):
        answers = {components: np.empty_like(spectra.labels) for components in sorted(settings.components)}
        for held in (folds == fold for fold in np.unique(folds)):
            estimator = PlsDa(recipe, settings.decision, spectra.values[~held], spectra.labels[~held], max(answers))
            for components, answer in answers.items():
                answer[held] = estimator.classes[estimator.keep(components).predict(spectra.values[held])]
        trials += [(recipe, components, Confusion.of(spectra.labels, said)) for components, said in answers.items()]
    return max(trials, key=lambda trial: (round(trial[2].mean("f1"), 3), -trial[1]))


def _pooled(spectra: Spectra) -> Spectra:
    """Means of a few pixels of the same object and class: about as noisy as what the kernel judges."""
    order = np.lexsort((spectra.labels, spectra.objects))
    labels, objects = spectra.labels[order], spectra.objects[order]
    changes = np.flatnonzero(np.r_[True, (labels[1:] != labels[:-1]) | (objects[1:] != objects[:-1]), True])
    starts = np.concatenate([np.arange(a, b, spectra.pooled) for a, b in itertools.pairwise(changes)])
    means = np.add.reduceat(spectra.values[order], starts) / np.diff(starts, append=len(order))[:, None]
    return replace(spectra, values=means, labels=labels[starts], objects=objects[starts], pooled=1)


def q_residuals(peaks: np.ndarray, brightness: np.ndarray, subspaces: np.ndarray, contrast_floor: float) -> np.ndarray:
    """The share of each spectrum that its class's subspace (n, components, bands) leaves unexplained.

    The floor keeps a featureless spectrum, which is all noise, from counting as a bad fit.
    """
    energy = np.sum(peaks**2, axis=1)
    explained = np.sum(np.einsum("nkb,nb->nk", subspaces, peaks) ** 2, axis=1)
    return (energy - explained) / np.maximum(energy + contrast_floor * brightness**2, 1e-30)


def _fit_residuals(spectra: Spectra, estimator: PlsDa, settings: HsiSettings) -> tuple[Any, float, float]:
    """Each class's subspace, the contrast floor, and the limit of Q, which is set on objects left out."""
    spectra = _pooled(spectra)
    peaks = estimator.shape.peaks(spectra.values)
    brightness = spectra.values.mean(axis=1)
    floor = CONTRAST_FLOOR_SHARE * float(np.median(np.sum(peaks**2, axis=1) / np.maximum(brightness, 1e-6) ** 2))
    weighted = peaks / np.sqrt(np.sum(peaks**2, axis=1) + floor * brightness**2 + 1e-30)[:, None]

    def subspaces(rows: np.ndarray) -> np.ndarray:
        bases = np.zeros((len(estimator.classes), settings.fit_components, peaks.shape[1]))
        for basis, name in zip(bases, estimator.classes, strict=True):
            _, strengths, axes = np.linalg.svd(weighted[rows & (spectra.labels == name)], full_matrices=False)
            axes = axes[strengths > 1e-6][: settings.fit_components]
            basis[: len(axes)] = axes
        return bases

    folds = folds_by_object(spectra.labels, spectra.objects, 2 * FOLDS)
    nearest = estimator.predict(spectra.values)
    q = np.empty(len(peaks))
    for held in (folds == fold for fold in np.unique(folds)):
        q[held] = q_residuals(peaks[held], brightness[held], subspaces(~held)[nearest[held]], floor)
    # No Q exceeds 1, so that limit refuses nothing.
    limit = np.quantile(q[spectra.labels != BELT], settings.confidence) if settings.confidence else 1.0
    return subspaces(np.ones(len(peaks), bool)), floor, max(float(limit), 1e-3)
