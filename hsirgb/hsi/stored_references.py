"""The white and dark references that a site keeps for its live camera."""

from pathlib import Path

import numpy as np

from hsirgb.errors import BadDataError, InputError
from hsirgb.hsi.references import MOST_DEAD, References
from hsirgb.site.artefacts import Card, load_artefact, save_artefact

REFERENCES = "references.safetensors"
MIN_WHITE, MOST_DARK = 0.2, 0.25  # of the camera's range
MOST_SATURATED = 0.01  # of the elements


def require_dark(dark: np.ndarray, saturation: float) -> None:
    if (level := np.percentile(dark, 95) / saturation) > MOST_DARK:
        raise BadDataError(f"the dark reference reaches {level:.0%} of the camera's range: light gets in")


def save_references(
    folder: Path, wavelengths_nm: np.ndarray, white: np.ndarray, dark: np.ndarray, saturation: float
) -> None:
    """From the mean lines, (bands, columns). Poor ones are refused, and the stored ones stay."""
    if white.shape != dark.shape or len(white) != len(wavelengths_nm):
        raise BadDataError(
            f"the white reference has (bands, columns) {white.shape} and the dark one {dark.shape}, "
            f"for {len(wavelengths_nm)} wavelengths"
        )
    require_dark(dark, saturation)
    # These are means, so an element that clips in some lines lies a little under the limit.
    if (share := np.mean(white >= 0.995 * saturation)) > MOST_SATURATED:
        raise BadDataError(f"{share:.0%} of the white reference is saturated: shorten the exposure")
    if (level := np.percentile(white - dark, 95) / saturation) < MIN_WHITE:
        raise BadDataError(
            f"the white reference is weak, at {level:.0%} of the camera's range where {MIN_WHITE:.0%} is needed: "
            "check the tile, the lamps and the exposure"
        )
    across = (white - dark).mean(axis=0)
    if (share := np.mean(across < 0.25 * np.percentile(across, 95))) > 0.1:
        raise BadDataError(f"the white reference is weak in {share:.0%} of the columns: the tile must span the view")
    if (share := np.mean(References.measured(wavelengths_nm, white, dark, saturation).gain == 0)) > MOST_DEAD:
        raise BadDataError(f"the white reference is weak: {share:.0%} of it is hardly above the dark one")
    arrays = {"wavelengths_nm": wavelengths_nm, "white": white.astype(np.float32), "dark": dark.astype(np.float32)}
    save_artefact(folder / REFERENCES, Card(made_from="the live camera"), arrays)


def load_references(folder: Path, saturation: float) -> References:
    if references_taken_at(folder) is None:
        raise InputError(f"{folder} has no white and dark references")
    return References.measured(**load_artefact(folder / REFERENCES, Card)[1], saturation=saturation)


def references_taken_at(folder: Path) -> float | None:
    """In seconds since 1970."""
    return (folder / REFERENCES).stat().st_mtime if (folder / REFERENCES).exists() else None
