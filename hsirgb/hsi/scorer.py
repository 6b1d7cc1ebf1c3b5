"""A model bound to one camera's bands and references."""

import numpy as np

from hsirgb.hsi.bands import resampling
from hsirgb.hsi.kernel import RUN, Correction, score_lines
from hsirgb.hsi.model import PLANES, HsiModel
from hsirgb.hsi.references import References


class Scorer:
    def __init__(
        self, model: HsiModel, references: References, origin: object, shift_nm: float = 0.0, extend: bool = False
    ) -> None:
        """`origin` names the data in errors. `shift_nm` is added to its wavelengths."""
        self.model = model
        wavelengths_nm = references.wavelengths_nm + shift_nm
        matrix = resampling(wavelengths_nm, np.array(model.card.wavelengths_nm), origin, extend)
        self._correction = _correction(matrix, references)
        self._signature_bands = model.signature_bands

    def score(self, lines: np.ndarray) -> np.ndarray:
        """(lines, bands, columns) of counts to (lines, columns, planes) of bytes."""
        # The kernel checks no bounds.
        if lines.shape[1:] != self._correction.alive.shape:
            raise ValueError(f"lines of shape {lines.shape} are not from this camera")
        # Two compiled variants serve every camera and file.
        lines = np.ascontiguousarray(lines, np.uint16 if lines.dtype == np.uint16 else np.float32).view()
        lines.flags.writeable = False
        scored = np.empty((len(lines), lines.shape[2], PLANES), np.uint8)
        score_lines(lines, self._correction, self.model.folded, self._signature_bands, scored)
        return scored

    def score_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """(n, bands) to (n, planes), with references of one column."""
        return self.score(spectra[:, :, None])[:, 0]


def compile_kernel(model: HsiModel) -> None:
    """For camera counts, so that the first batch is as quick as the rest."""
    bands_nm = np.array(model.card.wavelengths_nm)
    Scorer(model, References.none(bands_nm, 1), "").score(np.zeros((1, len(bands_nm), 1), np.uint16))


def _correction(matrix: np.ndarray, references: References) -> Correction:
    taps = np.argwhere(matrix)
    gains = matrix[tuple(taps.T)][:, None] * references.gain[taps[:, 1]]
    offsets = -matrix @ (references.dark * references.gain)
    mends, mend_gains = [], []
    for dead, column, donor, weight in references.mends():
        for band in np.flatnonzero(matrix[:, dead]):
            mends.append((band, donor, column))
            mend_gains.append(matrix[band, dead] * weight * references.gain[donor, column])
            offsets[band, column] -= mend_gains[-1] * references.dark[donor, column]
    room = ((0, 0), (0, RUN))
    return Correction(
        np.searchsorted(taps[:, 0], np.arange(len(matrix) + 1)),
        np.ascontiguousarray(taps[:, 1]),
        np.pad(gains.astype(np.float32, order="C"), room),
        np.pad(offsets.astype(np.float32, order="C"), room),
        np.array(mends, np.int64).reshape(-1, 3),
        np.array(mend_gains, np.float32),
        (references.gain > 0) & np.any(matrix, axis=0)[:, None],
        np.float32(references.saturation),
    )
