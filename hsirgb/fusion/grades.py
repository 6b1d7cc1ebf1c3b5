"""Teaching the library the grades in a review. Few samples of each plastic are what limits the HSI most."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from hsirgb.fusion.evidence import Evidence, Terms
from hsirgb.fusion.fit import Fit
from hsirgb.hsi.model import FIRST_MATERIAL
from hsirgb.hsi.signatures import Library

FOLDS = 3
LIMIT_OVER_MEDIAN = 2.75  # doublings. The tail of a review's residuals is a few grades, too uncertain to set it by.


def learn_grades(
    library: Library, evidence: list[Evidence], materials: list[str], terms: Terms
) -> tuple[Fit | None, list[Evidence]]:
    """The fit with every grade learnt, and the evidence with the misfit that each object has while its own is not."""
    signed = [number for number, item in enumerate(evidence) if item.spectral.signature is not None]
    if not signed:
        return None, evidence
    signatures = np.array([evidence[number].spectral.signature for number in signed])
    leaders = np.array([evidence[number].spectral.leader - FIRST_MATERIAL for number in signed])
    agreed = np.char.upper(terms.hsi_classes)[leaders] == np.char.upper(materials)[signed]
    folds = _folds_by_grade(signatures, np.array(materials)[signed])

    def taught(rows: np.ndarray) -> Library:
        return library.with_more(signatures[agreed & rows], leaders[agreed & rows])

    untaught = [taught(folds != fold) for fold in range(FOLDS)]
    residuals = [untaught[fold].residual(*row) for fold, *row in zip(folds, signatures, leaders, strict=True)]
    limit, held_out = float(np.median(residuals)) + LIMIT_OVER_MEDIAN, list(evidence)
    for number, fold in zip(signed, folds, strict=True):
        held_out[number] = Fit(untaught[fold], limit).applied_to(evidence[number])
    return Fit(taught(agreed), limit), held_out


def _folds_by_grade(signatures: np.ndarray, materials: np.ndarray) -> np.ndarray:
    """Nobody lists grades, but objects of one have like signatures."""
    folds = np.zeros(len(signatures), int)
    for rows in (materials == name for name in np.unique(materials)):
        with warnings.catch_warnings(action="ignore"):  # equal signatures may fill fewer clusters, which is no harm
            folds[rows] = KMeans(min(FOLDS, rows.sum()), random_state=0).fit_predict(normalize(signatures[rows]))
    return folds
