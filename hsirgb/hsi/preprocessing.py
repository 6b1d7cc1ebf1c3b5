"""Spectral preprocessing, as a scikit-learn step."""

from typing import Self

import numpy as np
from scipy.signal import savgol_filter
from sklearn.base import BaseEstimator, TransformerMixin

from hsirgb.errors import InputError
from hsirgb.site.settings import Preprocessing


class SpectrumShape(TransformerMixin, BaseEstimator):
    """Filter each spectrum (n, bands), take off its polynomial baseline and scale it to unit length.

    With no filter and a baseline of degree 0 this is SNV, up to a constant factor.
    """

    def __init__(self, recipe: Preprocessing) -> None:
        self.recipe = recipe

    def fit(self, spectra: np.ndarray, labels: object = None) -> Self:
        bands, recipe = spectra.shape[1], self.recipe
        if max(recipe.window, recipe.detrend + 2) > bands:
            raise InputError(f"hsi.preprocessing: {bands} bands are too few for {recipe}")
        self.filter_ = np.eye(bands)
        if recipe.window > 1:
            self.filter_ = savgol_filter(self.filter_, recipe.window, 2, deriv=recipe.derivative, axis=0)
        self.baseline_ = np.linalg.qr(np.vander(np.linspace(-1, 1, bands), recipe.detrend + 1))[0].T
        self.matrix_ = (np.eye(bands) - self.baseline_.T @ self.baseline_) @ self.filter_
        return self

    def peaks(self, spectra: np.ndarray) -> np.ndarray:
        """The spectra before scaling."""
        return spectra @ self.matrix_.T

    def transform(self, spectra: np.ndarray) -> np.ndarray:
        peaks = self.peaks(spectra)
        return peaks / np.maximum(np.linalg.norm(peaks, axis=1, keepdims=True), 1e-12)
