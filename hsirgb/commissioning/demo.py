"""The demo's site: the `demo` plant with the small models that ship in the package. `make demo-models` remakes them."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from hsirgb.errors import InputError
from hsirgb.site.artefacts import write_file
from hsirgb.site.folder import ARTEFACTS, Site

MARK = "demo"  # an empty file, by which the demo knows a folder as its own


def demo_site(folder: Path, overrides: Sequence[str] = ()) -> Site:
    if not (folder / MARK).is_file():
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} holds other files; the demo needs a new folder, or one that it made")
        write_file(folder / MARK, "")
    if not (folder / "plant.yaml").exists():
        Site.create(folder, "demo")
    for name, _ in ARTEFACTS.values():
        if not (folder / name).exists():
            write_file(folder / name, (files("hsirgb.commissioning") / "demo_site" / name).read_bytes())
    return Site.open(folder, overrides)
