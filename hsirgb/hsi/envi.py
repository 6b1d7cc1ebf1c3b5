"""ENVI cubes, read a few lines at a time whatever their interleave."""

import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from spectral.io import envi

from hsirgb.errors import InputError
from hsirgb.site.artefacts import replacing

BYTES_AT_ONCE = 64 * 2**20
DATA_SUFFIXES = ("", ".raw", ".dat", ".img", ".bil", ".bip", ".bsq", ".bin", ".spec")
# The order on disk of our axes: lines, bands, samples.
AXES = {"bil": (0, 1, 2), "bip": (0, 2, 1), "bsq": (1, 0, 2)}


@dataclass(frozen=True)
class Cube:
    header_path: Path
    data_path: Path
    shape: tuple[int, int, int]  # lines, bands, samples
    dtype: np.dtype
    interleave: str
    offset: int
    scale: float  # the stored value that stands for a reflectance of 1, in a corrected cube
    wavelengths_nm: np.ndarray | None
    class_names: list[str]

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, first: int = 0, count: int | None = None) -> np.ndarray:
        """Lines as (lines, bands, samples). Each call maps the file anew, so what was read does not stay in memory."""
        axes = AXES[self.interleave]
        stored = np.memmap(self.data_path, self.dtype, "r", self.offset, tuple(self.shape[axis] for axis in axes))
        lines = stored.transpose(axes)[first : None if count is None else first + count]
        return np.ascontiguousarray(lines, self.dtype.newbyteorder("="))

    @property
    def lines_at_once(self) -> int:
        return max(1, BYTES_AT_ONCE // (self.shape[1] * self.shape[2] * self.dtype.itemsize))

    def require_wavelengths(self) -> np.ndarray:
        if self.wavelengths_nm is None:
            raise InputError(f"{self.header_path}: the header has no wavelength list")
        return self.wavelengths_nm


def sibling(folder: Path, names: list[str]) -> Path | None:
    """The first of `names` in `folder`, in any letter case."""
    present = {path.name.lower(): path for path in folder.glob("*") if path.is_file()}
    return next((present[name.lower()] for name in names if name.lower() in present), None)


def _header_in(folder: Path) -> Path:
    """The one cube in a folder, or in the `capture` folder that Specim's software makes within it."""
    inner = [path for path in folder.iterdir() if path.name.lower() == "capture" and path.is_dir()]
    for place in (folder, *inner):
        headers = [path for path in sorted(place.iterdir()) if path.suffix.lower() == ".hdr"]
        scenes = [path for path in headers if not path.name.upper().startswith(("WHITEREF", "DARKREF", "._"))]
        if len(scenes) > 1:
            raise InputError(f"{place} holds {len(scenes)} cubes; name one, such as {scenes[0]}")
        if scenes:
            return scenes[0]
    raise InputError(f"{folder} holds no ENVI header (.hdr)")


def open_cube(path: Path, cut_off: bool = False) -> Cube:
    """`path` is the header, the data file or their folder. One that was `cut_off` has the lines that its data holds."""
    path.stat()
    path = _header_in(path) if path.is_dir() else path
    is_header = path.suffix.lower() == ".hdr"
    header_path = path if is_header else sibling(path.parent, [f"{path.name}.hdr", f"{path.stem}.hdr"])
    if header_path is None:
        raise InputError(f"{path}: there is no ENVI header {path.stem}.hdr beside it")
    data_path = sibling(path.parent, [path.stem + suffix for suffix in DATA_SUFFIXES]) if is_header else path
    cube = _read_header(header_path, data_path or path.with_suffix(".raw"))
    expected = cube.offset + math.prod(cube.shape) * cube.dtype.itemsize
    found = data_path.stat().st_size if data_path else 0
    if cut_off and (lines := found // (expected // len(cube))):
        return replace(cube, shape=(lines, *cube.shape[1:]))
    if found < expected:
        state = "is short" if data_path else "is missing"
        raise InputError(f"{cube.data_path} {state}: {header_path.name} describes {expected} bytes, found {found}")
    return cube


def read_wavelengths(header_path: Path) -> np.ndarray:
    """The header needs no data beside it."""
    return _read_header(header_path, header_path).require_wavelengths()


def _read_header(header_path: Path, data_path: Path) -> Cube:
    try:
        with warnings.catch_warnings(action="ignore"):  # about capitals in field names
            return _described(header_path, data_path, envi.read_envi_header(header_path))
    except KeyError as error:
        raise InputError(f"{header_path}: the header has no {error}") from None
    except (envi.EnviException, ValueError, TypeError) as error:
        raise InputError(f"{header_path}: not a usable ENVI header: {error or 'it cannot be parsed'}") from None


def _described(header_path: Path, data_path: Path, header: dict[str, Any]) -> Cube:
    lines, bands, samples = (int(header[key]) for key in ("lines", "bands", "samples"))
    interleave = header["interleave"].lower()
    code = header["data type"]
    offset = int(header.get("header offset", 0))
    if min(lines, bands, samples) < 1 or offset < 0:
        raise ValueError(f"{lines} lines, {bands} bands, {samples} samples and an offset of {offset}")
    if interleave not in AXES:
        raise ValueError(f"interleave {interleave} is not bil, bip or bsq")
    if code not in envi.envi_to_dtype or np.dtype(envi.envi_to_dtype[code]).kind == "c":
        raise ValueError(f"data type {code} is not a type of real number")
    dtype = np.dtype(envi.envi_to_dtype[code]).newbyteorder(">" if int(header.get("byte order", 0)) else "<")
    wavelengths = np.array([value for value in header.get("wavelength", []) if value], float)
    if wavelengths.size not in (0, bands):
        raise ValueError(f"{wavelengths.size} wavelengths for {bands} bands")
    scale = float(header.get("reflectance scale factor", 1))
    if not scale > 0:
        raise ValueError(f"a reflectance scale factor of {scale}")
    nanometres = as_nanometres(wavelengths) if wavelengths.size else None
    shape, names = (lines, bands, samples), header.get("class names", [])
    return Cube(header_path, data_path, shape, dtype, interleave, offset, scale, nanometres, names)


def as_nanometres(wavelengths: np.ndarray) -> np.ndarray:
    """Stated units are often absent or wrong, but no sorting camera works below 100 nm or above 100 micrometres."""
    return wavelengths * 1000 if wavelengths.max() < 100 else wavelengths


def write_header(path: Path, shape: tuple[int, ...], dtype: np.dtype, fields: dict[str, Any]) -> None:
    """Describe little-endian BIL data of (lines, bands, samples), kept beside the header as `.raw`."""
    layout: dict[str, Any] = dict(zip(("lines", "bands", "samples"), shape, strict=True))
    layout |= {"header offset": 0, "data type": envi.dtype_to_envi[dtype.char], "interleave": "bil", "byte order": 0}
    with replacing(path) as draft:
        envi.write_envi_header(draft, layout | fields)


def write_cube(path: Path, lines: np.ndarray, fields: dict[str, Any]) -> None:
    with replacing(path.with_suffix(".raw")) as draft:
        lines.tofile(draft)
    write_header(path, lines.shape, lines.dtype, fields)


def wavelength_fields(wavelengths_nm: np.ndarray) -> dict[str, Any]:
    return {"wavelength units": "Nanometers", "wavelength": wavelengths_nm.tolist()}


def class_fields(names: list[str]) -> dict[str, Any]:
    return {"file type": "ENVI Classification", "classes": len(names), "class names": names}


def write_class_map(path: Path, labels: np.ndarray, names: list[str]) -> None:
    write_cube(path, labels[:, None], class_fields(names))
