"""A site: the folder that holds one cell's plant file, calibration and models."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hsirgb.errors import InputError
from hsirgb.site.artefacts import write_file
from hsirgb.site.config import as_yaml, load_settings, shipped
from hsirgb.site.settings import Settings

# Each artefact's file, and the command that makes it.
ARTEFACTS = {
    "calibration": ("calibration.json", "calibrate"),
    "hsi": ("hsi.safetensors", "train hsi"),
    "detector": ("detector.safetensors", "train rgb"),
    "fusion": ("fusion.safetensors", "train fusion"),
}
MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class Site:
    folder: Path
    settings: Settings

    @classmethod
    def create(cls, folder: Path, plant: str, overrides: Sequence[str] = ()) -> Self:
        if (folder / "plant.yaml").exists():
            raise InputError(f"{folder} is a site already; edit its plant.yaml, or choose another folder")
        texts = {"recipe": shipped("recipe", "default"), "plant": shipped("plant", plant)}
        plain, changed = (load_settings({}, [f"plant={plant}", *extra]) for extra in ((), overrides))
        if lost := [group for group, value in changed if group not in texts and value != getattr(plain, group)]:
            raise InputError(
                f"a site stores only plant and recipe settings; give {lost[0]}.* to the command that uses it"
            )
        for group, text in texts.items():
            settings = getattr(changed, group)
            write_file(folder / f"{group}.yaml", text if settings == getattr(plain, group) else as_yaml(settings))
        site = cls.open(folder)
        site.token()
        return site

    @classmethod
    def open(cls, folder: Path, overrides: Sequence[str] = ()) -> Self:
        if not (folder / "plant.yaml").is_file():
            raise InputError(f"{folder} is not a site: it has no plant.yaml. Make one with `hsirgb init {folder}`.")
        paths = {group: folder / f"{group}.yaml" for group in ("plant", "recipe")}
        return cls(folder, load_settings({group: path for group, path in paths.items() if path.exists()}, overrides))

    def path(self, artefact: str) -> Path:
        return self.folder / ARTEFACTS[artefact][0]

    def need(self, artefact: str) -> Path:
        if not self.path(artefact).is_file():
            raise InputError(f"{self.path(artefact)} is missing; run `hsirgb {ARTEFACTS[artefact][1]}` first")
        return self.path(artefact)

    @property
    def history(self) -> Path:
        return self.folder / "history.sqlite"

    def frame_path(self, robot: str) -> Path:
        return self.folder / "robots" / f"{robot}.json"

    def report(self, name: str) -> Path:
        return self.folder / "reports" / name

    def token(self) -> str:
        """The API's token, made on first use and readable by the site's owner alone."""
        path = self.folder / "token"
        if not path.exists():
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(24))
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
        if len(token) < MIN_TOKEN_LENGTH:
            raise InputError(f"{path}: a token has {MIN_TOKEN_LENGTH} characters or more; delete it to get a new one")
        return token
