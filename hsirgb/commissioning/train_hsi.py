"""`train hsi`: PLS-DA, from a labelled cube or a table of spectra."""

from pathlib import Path
from typing import Any

from hsirgb.errors import InputError
from hsirgb.hsi.plsda import train_plsda
from hsirgb.hsi.references import references_for
from hsirgb.hsi.spectra import Spectra, spectra_from_cube, spectra_from_table
from hsirgb.site.folder import Site
from hsirgb.site.tables import is_table
from hsirgb.sources.capture import cube_in


def load_spectra(site: Site, data: Path, labels: Path | None) -> Spectra:
    """`data` is a table, a capture or an ENVI cube."""
    if is_table(data):
        return spectra_from_table(data)
    cube = cube_in(data)
    if labels is None:
        raise InputError(f"{data}: a cube needs --labels, an ENVI classification of its pixels")
    references = references_for(cube, site.settings.plant.belt.hsi_camera.saturation_count, required=data.is_dir())
    return spectra_from_cube(cube, references, labels)


def train_hsi(site: Site, data: Path, labels: Path | None) -> dict[str, Any]:
    model = train_plsda(load_spectra(site, data, labels), site.settings.hsi, data).model
    model.save(site.path("hsi"))
    chosen = {"bands": len(model.card.wavelengths_nm), "components": model.card.components}
    return chosen | {"preprocessing": model.card.preprocessing.model_dump()} | model.card.scores
