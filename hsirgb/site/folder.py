"""A site: the folder that holds a plant file, and the calibration and models of its belts.

A plant with several belts has a folder for each, `belts/NAME`, which every command takes as a site of its own.
"""

import fcntl
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from hsirgb.errors import InputError
from hsirgb.site.artefacts import write_file
from hsirgb.site.config import as_yaml, for_belt, load_settings, shipped
from hsirgb.site.settings import Settings

# Each artefact's file, and the command that makes it.
ARTEFACTS = {
    "calibration": ("calibration.json", "calibrate"),
    "hsi": ("hsi.safetensors", "train hsi"),
    "detector": ("detector.safetensors", "train rgb"),
    "fusion": ("fusion.safetensors", "train fusion"),
}
BELTS, RECIPE, HISTORY, GALLERY = "belts", "recipe.yaml", "history.sqlite", "review.sqlite"
MIN_TOKEN_LENGTH = 16


def try_lock(path: Path) -> IO[str] | None:
    """A file that holds the lock until it is closed or its process ends, or None if another has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


@dataclass(frozen=True)
class Site:
    folder: Path
    settings: Settings
    root: Path  # where plant.yaml is
    release: Path | None = None  # a kept copy of the artefacts, to read in place of the site's own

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
        whole = folder.absolute()
        is_belt = whole.parent.name == BELTS and not (folder / "plant.yaml").exists()
        root = whole.parents[1] if is_belt else folder
        if not (root / "plant.yaml").is_file():
            raise InputError(f"{folder} is not a site: it has no plant.yaml. Make one with `hsirgb init {folder}`.")
        recipes = [{"recipe": place / RECIPE} for place in (folder, root) if (place / RECIPE).exists()]
        settings = load_settings({"plant": root / "plant.yaml"} | next(iter(recipes), {}), overrides)
        return cls(folder, for_belt(settings, whole.name, root / "plant.yaml") if is_belt else settings, root)

    @classmethod
    def open_belts(cls, folder: Path, overrides: Sequence[str] = ()) -> dict[str, Self]:
        site = cls.open(folder, overrides)
        belts = {name: cls.open(folder / BELTS / name, overrides) for name in site.settings.plant.belts}
        return belts or {site.settings.plant.belt.name: site}

    def require_one_belt(self) -> None:
        if names := list(self.settings.plant.belts):
            raise InputError(f"{self.folder} has several belts; give one as the site: {self.folder / BELTS / names[0]}")

    @property
    def belt_folder(self) -> Path:
        """For what no two belts can share."""
        self.require_one_belt()
        return self.folder

    def path(self, artefact: str) -> Path:
        return (self.belt_folder if artefact == "calibration" else self.folder) / ARTEFACTS[artefact][0]

    def find(self, artefact: str) -> Path | None:
        """A belt with no model of its own uses the plant's."""
        own, base = self.path(artefact), self.release or self.root
        places = [base / own.absolute().relative_to(self.root.absolute())]
        places += [base / own.name] if artefact != "calibration" else []
        return next((place for place in places if place.is_file()), None)

    def need(self, artefact: str) -> Path:
        if found := self.find(artefact):
            return found
        raise InputError(f"{self.path(artefact)} is missing; run `hsirgb {ARTEFACTS[artefact][1]}` first")

    @property
    def history(self) -> Path:
        return self.belt_folder / HISTORY

    @property
    def gallery(self) -> Path:
        return self.belt_folder / GALLERY

    def frame_path(self, robot: str) -> Path:
        return self.belt_folder / "robots" / f"{robot}.json"

    def report(self, name: str) -> Path:
        return self.folder / "reports" / name

    def token(self) -> str:
        """The API's token, made on first use and readable by the site's owner alone."""
        path = self.root / "token"
        if not path.exists():
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(24))
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
        if len(token) < MIN_TOKEN_LENGTH:
            raise InputError(f"{path}: a token has {MIN_TOKEN_LENGTH} characters or more; delete it to get a new one")
        return token
