"""Numbered copies of a site's calibrations and models.

A running plant reads a release, so that training meanwhile changes nothing until it is rolled out.
"""

import shutil
from pathlib import Path

from hsirgb.site.artefacts import write_file
from hsirgb.site.folder import ARTEFACTS, BELTS

RELEASES_KEPT = 10


def _artefacts(folder: Path) -> dict[Path, bytes]:
    patterns = [pattern for name, _ in ARTEFACTS.values() for pattern in (name, f"{BELTS}/*/{name}")]
    return {path.relative_to(folder): path.read_bytes() for pattern in patterns for path in folder.glob(pattern)}


class Releases:
    def __init__(self, root: Path) -> None:
        self.root, self.shelf = root, root / "releases"

    def folder(self, number: int) -> Path:
        return self.shelf / str(number)

    def numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.shelf.glob("*") if path.name.isdecimal())

    def keep_current(self, needed: list[int]) -> int:
        """The release that equals the site's files, made now if there is none. Old ones go, unless `needed`."""
        current, numbers = _artefacts(self.root), self.numbers()
        for number in reversed(numbers):
            if _artefacts(self.folder(number)) == current:
                return number
        draft = self.shelf / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        for path, content in current.items():
            write_file(draft / path, content)
        number = max(numbers, default=0) + 1
        draft.rename(self.folder(number))
        for old in set(numbers[: 1 - RELEASES_KEPT]) - set(needed):
            shutil.rmtree(self.folder(old))
        return number

    def restore(self, number: int, needed: list[int]) -> None:
        """Put a release back in the site, so that it outlasts a restart. What was there is kept as a release."""
        self.keep_current(needed)
        wanted = _artefacts(self.folder(number))
        for path, content in wanted.items():
            write_file(self.root / path, content)
        for path in _artefacts(self.root).keys() - wanted.keys():
            (self.root / path).unlink()
