"""Altered copies of reviewed objects. A review shows few packages and grades, and the belt will bring others."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hsirgb.fusion.evidence import Evidence, HsiEvidence

SWAPS, SWAP_WEIGHT = 2, 0.1
VARIANTS, VARIANT_WEIGHT = 2, 0.3
MISREAD_WEIGHT = 0.2
STRANGERS, STRANGER_WEIGHT = 8, 0.08
SLEEVE_WEIGHT, SLEEVE_SHARES = 0.15, (0.4, 0.85)
# In doublings.
MISFIT_SPREAD, BRIGHTNESS_SPREAD = 1.0, 0.2
JUST_OVER_THE_LIMIT, MISREAD_MISFITS = (0.1, 0.6), (-0.5, 2.5)


def altered(
    item: Evidence, is_foreign: bool, reviewed: list[Evidence], rng: np.random.Generator
) -> Iterator[tuple[Evidence, float]]:
    """Each copy and its weight, where the object itself weighs 1."""

    def another() -> Evidence:
        return reviewed[rng.integers(len(reviewed))]

    # On packaging that it has not met, the detector is wrong more often than here, and sometimes finds nothing.
    for rgb in [*(another().rgb for _ in range(SWAPS)), None]:
        yield replace(item, rgb=rgb), SWAP_WEIGHT
    for _ in range(VARIANTS):
        yield replace(item, hsi=_of_another_grade(item.spectral, rng)), VARIANT_WEIGHT
    # PLS-DA may give a grade that it has not met the wrong name, but the fit is then poor, and RGB must settle it.
    misread = replace(item.spectral, counts=another().spectral.counts).with_misfit(rng.uniform(*MISREAD_MISFITS))
    yield replace(item, hsi=misread), MISREAD_WEIGHT
    # A sleeve can hide most of a bottle from the HSI.
    yield replace(item, hsi=_sleeved(item.spectral, another().spectral, rng)), SLEEVE_WEIGHT
    # The next foreign polymer may pass for any material, and have any look.
    for number in range(STRANGERS if is_foreign else 0):
        hsi = another().spectral.with_misfit(rng.uniform(*JUST_OVER_THE_LIMIT))
        yield replace(another() if number % 2 else item, hsi=hsi), STRANGER_WEIGHT


def _sleeved(body: HsiEvidence, sleeve: HsiEvidence, rng: np.random.Generator) -> HsiEvidence:
    """The fit that is measured is that of the larger part."""
    share = rng.uniform(*SLEEVE_SHARES)
    counts = share * body.counts.sum() * sleeve.shares + (1 - share) * body.counts
    return replace(sleeve if share > 0.5 else body, counts=counts, brightness=body.brightness)


def _of_another_grade(hsi: HsiEvidence, rng: np.random.Generator) -> HsiEvidence:
    """It may lie anywhere on its side of the limit, so the SVM does not move that to where these happen to end."""
    if hsi.misfit <= 0:
        misfit = rng.uniform(hsi.misfit - MISFIT_SPREAD, 0)
    else:
        misfit = max(rng.normal(hsi.misfit, MISFIT_SPREAD), rng.uniform(*JUST_OVER_THE_LIMIT))
    return replace(hsi.with_misfit(misfit), brightness=rng.normal(hsi.brightness, BRIGHTNESS_SPREAD))
