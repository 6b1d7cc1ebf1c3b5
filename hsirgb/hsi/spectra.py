"""Labelled spectra, from a table or from a labelled cube."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from hsirgb.errors import InputError
from hsirgb.hsi.envi import Cube, as_nanometres, open_cube
from hsirgb.hsi.references import References
from hsirgb.progress import tracked
from hsirgb.site.tables import Table, parse_number, read_table

BELT = "BACKGROUND"  # the class name of the bare belt
PIXELS_PER_OBJECT = 256
MOST_OBJECT_PIXELS = 200_000
BELT_PIXELS = 4000
OBJECT_GAP_PX = 5  # labelled patches nearer than this are parts of one object
POOLED_PIXELS = 16  # about as many as share a fit in the kernel
LINES_AT_ONCE = 100


@dataclass(frozen=True)
class Spectra:
    wavelengths_nm: np.ndarray
    values: np.ndarray  # (n, bands) reflectance
    labels: np.ndarray  # (n,) class names
    objects: np.ndarray  # (n,) which physical object each is of
    pooled: int = 1  # how many of them the kernel would judge together


def wavelength_of(title: str) -> float | None:
    number = parse_number(title.lower().removesuffix("nm"))
    return number if number > 0 else None


def read_spectra(path: Path) -> tuple[Table, np.ndarray, np.ndarray]:
    """A table with a row for each spectrum, its wavelengths (the numeric column names), and its values."""
    table = read_table(path)
    titles = [title for title in table.header if wavelength_of(title)]
    for title in (title for title in table.header if title[:1].isdigit() and title not in titles):
        raise InputError(f"{path}: the column {title!r} is not a plain wavelength; write it as 1090.5")
    if len(titles) < 2 or not table.rows:
        raise InputError(f"{path}: expected a row for each spectrum, under columns named by wavelength")
    wavelengths_nm = as_nanometres(np.array([wavelength_of(title) for title in titles]))
    if wavelengths_nm.min() < 100:
        raise InputError(
            f"{path}: its wavelengths run from {wavelengths_nm.min():g} to {wavelengths_nm.max():g}; "
            f"use one unit, with no thousands separator"
        )
    return table, wavelengths_nm, np.column_stack([table.numbers(title) for title in titles])


def class_names(cells: list[str]) -> np.ndarray:
    """Spellings that differ only in letter case are one class, under the commonest of them."""
    cells = [unicodedata.normalize("NFC", cell) for cell in cells]  # macOS stores accents apart from their letters
    names, counts = np.unique(cells, return_counts=True)
    usual = {name.lower(): name for name in names[np.argsort(counts, kind="stable")].tolist()} | {BELT.lower(): BELT}
    return np.array([usual[cell.lower()] for cell in cells])


def spectra_from_table(path: Path) -> Spectra:
    table, wavelengths_nm, values = read_spectra(path)
    samples = table.text("sample_id") if "sample_id" in table else range(len(values))
    return Spectra(wavelengths_nm, values, class_names(table.text("label")), np.unique(samples, return_inverse=True)[1])


def read_labels(path: Path, cube: Cube) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An ENVI classification of `cube`: each pixel's class number, the classes' names, and each pixel's object."""
    image = open_cube(path)
    if image.shape != (len(cube), 1, cube.shape[2]):
        raise InputError(
            f"{path}: has (lines, bands, samples) {image.shape}, but labels for {cube.header_path} "
            f"need {(len(cube), 1, cube.shape[2])}"
        )
    numbers = image.read()[:, 0]
    if numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= len(image.class_names):
        raise InputError(f"{path}: has labels up to {numbers.max()}, but {len(image.class_names)} class names")
    names = class_names(image.class_names)
    on_object = ((numbers > 0) & (names != BELT)[numbers]).view(np.uint8)
    objects = cv2.connectedComponents(cv2.dilate(on_object, np.ones((OBJECT_GAP_PX,) * 2)))[1] * on_object
    return numbers, names, objects


def spectra_from_cube(cube: Cube, references: References, labels_path: Path) -> Spectra:
    """Equally many pixels of each object, so that large ones do not outvote small ones."""
    numbers, names, objects = read_labels(labels_path, cube)
    if not objects.any():
        raise InputError(f"{labels_path}: no pixel is labelled with a material")
    rng = np.random.default_rng(0)
    pixels = rng.permutation(np.flatnonzero(objects))
    parts = objects.flat[pixels] * len(names) + numbers.flat[pixels]
    order = np.argsort(parts, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(parts[order], parts[order])
    quota = int(np.clip(MOST_OBJECT_PIXELS // objects.max(), POOLED_PIXELS, PIXELS_PER_OBJECT))
    belt = np.flatnonzero((numbers > 0) & (objects == 0))
    belt = rng.choice(belt, min(len(belt), BELT_PIXELS), replace=False)
    rows, columns = np.unravel_index(np.sort(np.concatenate([pixels[order][rank < quota], belt])), numbers.shape)

    values = np.empty((len(rows), cube.shape[1]), np.float32)
    usable = np.empty(len(rows), bool)
    for first in tracked(range(0, len(cube), LINES_AT_ONCE), "Reading spectra"):
        here = slice(*np.searchsorted(rows, [first, first + LINES_AT_ONCE]))
        lines = cube.read(first, LINES_AT_ONCE)
        values[here] = references.reflectance(lines)[rows[here] - first, :, columns[here]]
        usable[here] = ~references.saturated(lines)[rows[here] - first, columns[here]]
    usable &= np.isfinite(values).all(axis=1)
    # The belt is no object; stretches of it stand in for objects in cross-validation.
    owners = np.where(objects[rows, columns] > 0, objects[rows, columns], -1 - rows // LINES_AT_ONCE)
    labels = names[numbers[rows, columns]]
    return Spectra(references.wavelengths_nm, values[usable], labels[usable], owners[usable], POOLED_PIXELS)
