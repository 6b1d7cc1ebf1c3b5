"""White and dark correction: from a camera's counts to reflectance, for each band and column."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from hsirgb.errors import InputError
from hsirgb.hsi.envi import Cube, open_cube, sibling

DEAD_SHARE = 0.25  # an element that answers the white with less than this of its neighbours is dead
NEIGHBOURS = 7
MOST_DEAD = 0.3


@dataclass(frozen=True)
class References:
    """reflectance = (counts - dark) * gain. Both are (bands, columns); a dead element's gain is 0."""

    wavelengths_nm: np.ndarray
    dark: np.ndarray
    gain: np.ndarray
    saturation: float = np.inf

    @classmethod
    def measured(cls, wavelengths_nm: np.ndarray, white: np.ndarray, dark: np.ndarray, saturation: float) -> Self:
        """From the mean white and dark lines."""
        response = np.nan_to_num(white - dark)
        padded = np.pad(response, ((0, 0), (NEIGHBOURS // 2,) * 2), mode="reflect")
        usual = np.median(np.lib.stride_tricks.sliding_window_view(padded, NEIGHBOURS, axis=1), axis=2)
        alive = (response > DEAD_SHARE * usual) & (response > 0.01 * np.percentile(usual, 95)) & (white < saturation)
        gain = np.divide(1, response, out=np.zeros_like(response), where=alive & (response > 0))
        return cls(wavelengths_nm, np.nan_to_num(dark).astype(np.float32), gain.astype(np.float32), saturation)

    @classmethod
    def none(cls, wavelengths_nm: np.ndarray, columns: int, scale: float = 1.0) -> Self:
        """For data that is reflectance already."""
        shape = (len(wavelengths_nm), columns)
        return cls(wavelengths_nm, np.zeros(shape, np.float32), np.full(shape, 1 / scale, np.float32))

    @property
    def white(self) -> np.ndarray:
        """A dead element's is its dark level."""
        return self.dark + np.divide(1, self.gain, out=np.zeros_like(self.gain), where=self.gain > 0)

    def mends(self) -> list[tuple[Any, Any, Any, Any]]:
        """(band, column, donor band, weight): a dead element is interpolated from the live bands on either side."""
        mends = []
        for column in np.flatnonzero((self.gain == 0).any(axis=0) & self.gain.any(axis=0)):
            alive = np.flatnonzero(self.gain[:, column])
            for band in np.flatnonzero(self.gain[:, column] == 0):
                place = np.interp(band, alive, np.arange(len(alive)))
                before = alive[int(place)]
                after = alive[int(np.ceil(place))]
                weight = place % 1
                mends += [(band, column, before, 1 - weight), (band, column, after, weight)]
        return mends

    def reflectance(self, lines: np.ndarray) -> np.ndarray:
        corrected = np.subtract(lines, self.dark, dtype=np.float32)
        corrected *= self.gain
        for band, column, donor, weight in self.mends():
            corrected[:, band, column] += weight * corrected[:, donor, column]
        return corrected

    def saturated(self, lines: np.ndarray) -> np.ndarray:
        return np.any((lines >= self.saturation) & (self.gain > 0), axis=1)


def _only(cube: Cube, prefix: str) -> Path | None:
    """A scan that was renamed, or taken for an earlier cube, serves if there is no other of its kind."""
    headers = sorted(cube.header_path.parent.glob("*.[hH][dD][rR]"))
    found = [path for path in headers if path.name.upper().startswith(prefix)]
    if len(found) > 1:
        raise InputError(f"{cube.header_path}: none of the {len(found)} {prefix} scans beside it is named after it")
    return next(iter(found), None)


def references_for(cube: Cube, saturation: float, required: bool = True) -> References:
    """From the WHITEREF_ and DARKREF_ scans beside a cube. With neither, it may pass as corrected already."""
    wanted = [f"{kind}REF_{cube.header_path.name}" for kind in ("WHITE", "DARK")]
    paths = [sibling(cube.header_path.parent, [name]) or _only(cube, name.split("_")[0]) for name in wanted]
    if not any(paths) and not required:
        return References.none(cube.require_wavelengths(), cube.shape[2], cube.scale)
    means = []
    for name, path in zip(wanted, paths, strict=True):
        if path is None:
            raise InputError(f"{cube.header_path}: its reference scan {name} is missing")
        scan = open_cube(path)
        if scan.shape[1:] != cube.shape[1:]:
            raise InputError(f"{path}: has (bands, samples) {scan.shape[1:]}, but the cube has {cube.shape[1:]}")
        means.append(scan.read().mean(axis=0))
    references = References.measured(cube.require_wavelengths(), means[0], means[1], saturation)
    if (dead := np.mean(references.gain == 0)) > MOST_DEAD:
        raise InputError(
            f"{paths[0]}: {dead:.0%} of the white reference is saturated (at {saturation:g} counts) or hardly above "
            "the dark one. Record both again, or correct the plant's saturation_count."
        )
    return references
