"""PLS-DA on real spectra of plastics: nested cross-validation by sample, another instrument, and foreign polymers."""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from hsirgb.hsi.model import LABEL, HsiModel, with_rejection
from hsirgb.hsi.plsda import train_plsda
from hsirgb.hsi.references import References
from hsirgb.hsi.scorer import Scorer
from hsirgb.hsi.spectra import Spectra, spectra_from_table
from hsirgb.site.config import load_settings
from hsirgb.site.scores import Confusion, folds_by_object
from hsirgb.site.settings import UNKNOWN


def rows(spectra: Spectra, kept: np.ndarray) -> Spectra:
    return replace(spectra, values=spectra.values[kept], labels=spectra.labels[kept], objects=spectra.objects[kept])


def answers(model: HsiModel, spectra: Spectra) -> np.ndarray:
    """(2, n): the nearest material, and the answer with rejection."""
    scored = Scorer(model, References.none(spectra.wavelengths_nm, 1), "").score_spectra(spectra.values)
    return np.array(model.label_names)[[scored[:, LABEL], with_rejection(scored)]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    settings = load_settings({}, parser.parse_args().overrides).hsi
    folder = Path(os.environ.get("HSIRGB_SHARED", "../shared")) / "data/spectra"
    known, usgs, foreign = (
        spectra_from_table(folder / f"{n}.csv") for n in ("plastic_scanner", "usgs", "other_polymers")
    )

    folds = folds_by_object(known.labels, known.objects, 10)
    held_out = np.empty((2, len(known.labels)), object)
    for held in (folds == fold for fold in range(10)):
        held_out[:, held] = answers(train_plsda(rows(known, ~held), settings, "").model, rows(known, held))
    model = train_plsda(known, settings, "").model
    on_usgs = answers(model, usgs)[1]
    figures = {
        "chosen": model.card.preprocessing.model_dump() | {"components": model.card.components},
        "macro_f1_without_rejection": Confusion.of(known.labels, held_out[0].astype(str)).mean("f1"),
        "known_refused": round(float(np.mean(held_out[1] == UNKNOWN)), 4),
        "usgs_right": int(np.sum(on_usgs == usgs.labels)),
        "usgs_wrong": int(np.sum((on_usgs != usgs.labels) & (on_usgs != UNKNOWN))),
        "foreign_refused": round(float(np.mean(answers(model, foreign)[1] == UNKNOWN)), 4),
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
