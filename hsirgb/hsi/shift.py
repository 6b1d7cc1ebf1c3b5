"""Catching a wavelength axis that is off, which PLS-DA would otherwise answer with the wrong polymer."""

import numpy as np

from hsirgb.errors import InputError
from hsirgb.hsi.model import FIRST_MATERIAL, LABEL, MISFIT, MISFIT_AT_LIMIT, STEPS_PER_OCTAVE, HsiModel
from hsirgb.hsi.references import References
from hsirgb.hsi.scorer import Scorer

SHIFTS_NM = np.arange(-30, 31, 2)
TOLERATED_NM = 6
MIN_SPECTRA = 16


def require_no_shift(
    model: HsiModel, references: References, lines: np.ndarray, origin: object, shift_nm: float
) -> None:
    """Refuse sample `lines` that fit the model far better, and well, once their wavelengths are moved."""
    as_given = Scorer(model, references, origin, shift_nm).score(lines)
    materials = as_given[..., LABEL] >= FIRST_MATERIAL
    if materials.sum() < MIN_SPECTRA:
        return
    moved = [
        Scorer(model, references, origin, shift_nm + extra, extend=True).score(lines)[materials] for extra in SHIFTS_NM
    ]
    best = int(np.argmin([scored[:, MISFIT].mean() for scored in moved]))
    gain = (as_given[materials][:, MISFIT].mean() - moved[best][:, MISFIT].mean()) / STEPS_PER_OCTAVE
    # A foreign polymer may fit a little better at some shift, but not well.
    if abs(SHIFTS_NM[best]) > TOLERATED_NM and gain > 1 and np.mean(moved[best][:, MISFIT] <= MISFIT_AT_LIMIT) > 0.6:
        raise InputError(
            f"{origin}: its wavelengths are shifted: its bands lie about {abs(SHIFTS_NM[best])} nm "
            f"{'below' if SHIFTS_NM[best] > 0 else 'above'} the model's, "
            f"and its spectra fit {2**gain:.0f} times better once moved. "
            f"Correct the camera's wavelength calibration, or add hsi.shift_nm={shift_nm + SHIFTS_NM[best]:g}."
        )
