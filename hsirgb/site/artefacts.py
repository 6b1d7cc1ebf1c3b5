"""How a site's files are stored: versioned, free of pickles, and replaced atomically."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hsirgb.errors import InputError

Arrays = dict[str, np.ndarray]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Card(Strict):
    """What every artefact says about itself."""

    format_version: Literal[1] = 1
    made_by: str = Field(default_factory=lambda: f"hsirgb {version('hsirgb')}")
    made_at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    made_from: str
    scores: dict[str, Any] = {}


@contextmanager
def validating(source: object, kind: type[InputError] = InputError) -> Iterator[None]:
    """Turn pydantic's complaints into one message that names the source and each field."""
    try:
        yield
    except ValidationError as error:
        raise kind(f"{source}: " + "; ".join(map(_complaint, error.errors()[:5]))) from None


def _complaint(problem: Any) -> str:
    field = ".".join(map(str, problem["loc"]))
    cause = problem["msg"].removeprefix("Value error, ")
    if field.endswith("format_version") and isinstance(problem["input"], int):
        return f"format version {problem['input']} is not one that this release reads; upgrade hsirgb"
    found = f" (found {problem['input']!r:.60})" if isinstance(problem["input"], str | int | float) else ""
    return f"{field}: {cause}{found}" if field else cause


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def save_artefact(path: Path, card: BaseModel, arrays: Arrays) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_file(path, save(contiguous, metadata={"card": card.model_dump_json()}))


def load_artefact[ModelT: BaseModel](path: Path, card_type: type[ModelT]) -> tuple[ModelT, Arrays]:
    try:
        with safe_open(path, framework="numpy") as file, validating(path):
            card = card_type.model_validate_json((file.metadata() or {}).get("card", "{}"))
            return card, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path}: the file is damaged ({error}); make it again") from None
