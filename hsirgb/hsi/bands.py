"""The bands that a model works in, and how other wavelength grids are brought to them."""

import numpy as np

from hsirgb.errors import InputError

MIN_BANDS = 12
COARSEST = 2.5  # bands this many times wider than the model's have lost the peaks that it looks for


def model_bands(wavelengths_nm: np.ndarray, range_nm: tuple[float, float] | None, step_nm: float | None) -> np.ndarray:
    """The camera's bands within a range, binned to about `step_nm` in whole bands."""
    low, high = range_nm or (-np.inf, np.inf)
    bands = np.unique(wavelengths_nm[(wavelengths_nm >= low) & (wavelengths_nm <= high)])
    if len(bands) > 1 and step_nm:
        binning = max(1, round(step_nm / np.median(np.diff(bands))))
        bands = bands[: len(bands) // binning * binning].reshape(-1, binning).mean(axis=1)
    if len(bands) < MIN_BANDS:
        raise InputError(
            f"only {len(bands)} bands are left of {wavelengths_nm.min():g} to {wavelengths_nm.max():g} nm after "
            f"hsi.range_nm and hsi.step_nm; PLS-DA needs {MIN_BANDS}"
        )
    return bands


def resampling(source_nm: np.ndarray, bands_nm: np.ndarray, origin: object, extend: bool = False) -> np.ndarray:
    """The matrix (bands, source) that averages the source's bands, in any order, over each of the model's.

    A source that does not cover the model is refused, unless it may `extend` its outermost bands.
    """
    order = np.argsort(source_nm)
    source = source_nm[order]
    if len(source) < 2 or not np.all(np.diff(source) > 0):
        raise InputError(f"{origin}: needs at least two wavelengths, and none of them twice")
    steps = np.gradient(bands_nm)
    nearest = np.searchsorted(source, bands_nm).clip(1, len(source) - 1)
    source_steps = np.diff(source)[nearest - 1]
    if not extend and (source[0] > bands_nm[0] + steps[0] or source[-1] < bands_nm[-1] - steps[-1]):
        raise InputError(
            f"{origin}: its bands, {source[0]:.0f} to {source[-1]:.0f} nm, do not cover the model's "
            f"{bands_nm[0]:.0f} to {bands_nm[-1]:.0f} nm. Train with hsi.range_nm set to what both have."
        )
    worst = np.argmax(source_steps / steps)
    if source_steps[worst] > COARSEST * max(steps[worst], 10):
        raise InputError(
            f"{origin}: its bands are {source_steps[worst]:.0f} nm apart near {bands_nm[worst]:.0f} nm; "
            f"the model needs about {steps[worst]:.0f} nm"
        )
    if np.isin(bands_nm, source).all() and np.all(np.diff(np.searchsorted(source, bands_nm)) == 1):
        return (source_nm == bands_nm[:, None]).astype(float)
    # A window as wide as the coarser grid averages a finer source and interpolates a coarser one.
    half = np.maximum(steps, source_steps)[:, None] / 2
    edges = np.concatenate([[-np.inf], (source[1:] + source[:-1]) / 2, [np.inf]])
    matrix = np.empty((len(bands_nm), len(source)))
    matrix[:, order] = np.diff(np.clip(edges, bands_nm[:, None] - half, bands_nm[:, None] + half)) / (2 * half)
    matrix[matrix < 0.01 * matrix.max(axis=1, keepdims=True)] = 0  # slivers left by rounded wavelengths
    return matrix / matrix.sum(axis=1, keepdims=True)
