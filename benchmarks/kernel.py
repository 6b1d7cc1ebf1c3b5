"""The scoring kernel against numpy and scikit-learn, with the same model, on one core."""

import argparse
import json
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from hsirgb.bench.timing import hardware, timed_ms
from hsirgb.hsi.bands import resampling
from hsirgb.hsi.model import BACKGROUND, FIRST_MATERIAL, LABEL
from hsirgb.hsi.plsda import train_plsda
from hsirgb.hsi.scorer import Scorer
from hsirgb.hsi.spectra import spectra_from_cube
from hsirgb.site.config import load_settings
from hsirgb.sources.capture import Capture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="a capture with truth/labels.hdr, to train on")
    parser.add_argument("capture", type=Path, help="the capture to score")
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    settings = load_settings({}, args.overrides)
    saturation = settings.plant.belt.hsi_camera.saturation_count
    samples = Capture(args.samples, rgb=False)
    capture = Capture(args.capture, rgb=False)
    spectra = spectra_from_cube(samples.cube, samples.references(saturation), args.samples / "truth/labels.hdr")
    trained = train_plsda(spectra, settings.hsi, args.samples)
    references = capture.references(saturation)
    scorer = Scorer(trained.model, references, capture.name)
    codes = trained.model.folded.labels.astype(np.uint8)
    binning = resampling(references.wavelengths_nm, np.array(trained.model.card.wavelengths_nm), "").astype(np.float32)

    def with_scikit_learn(lines: np.ndarray) -> np.ndarray:
        reflectance = references.reflectance(lines)
        binned = reflectance if binning.shape[0] == binning.shape[1] else binning @ reflectance
        return codes[trained.estimator.predict(binned.transpose(0, 2, 1).reshape(-1, len(binning)))]

    batches = [capture.lines(stamps).copy() for stamps in capture.batches[5:-5:6]]
    # The same lines, with each column's pixels on objects stacked up until nothing is bare.
    covered = np.empty_like(batches[0])
    on_objects = [scorer.score(lines)[..., LABEL] >= FIRST_MATERIAL for lines in batches]
    for column in range(covered.shape[2]):
        pixels = np.concatenate(
            [lines[on[:, column], :, column] for lines, on in zip(batches, on_objects, strict=True)]
        )
        covered[:, :, column] = np.resize(pixels if len(pixels) else 3 * batches[0][:, :, column], covered.shape[:2])

    figures: dict[str, object] = {"hardware": hardware(), "batch": covered.shape}
    with threadpool_limits(1):
        for name, chosen in (("as recorded", batches), ("fully covered", [covered])):
            ours = np.concatenate([scorer.score(lines)[..., LABEL].ravel() for lines in chosen])
            theirs = np.concatenate([with_scikit_learn(lines) for lines in chosen])
            classified = (ours >= FIRST_MATERIAL) | ((ours == BACKGROUND) & (BACKGROUND in codes))
            jobs = {"kernel": scorer.score, "scikit-learn": with_scikit_learn, "reading": np.max}
            times = timed_ms(
                {n: lambda job=job, chosen=chosen: [job(lines) for lines in chosen] for n, job in jobs.items()}, 5
            )
            median = {job: round(taken["median"] / len(chosen), 2) for job, taken in times.items()}
            figures[name] = {
                "classified_pixels": int(classified.sum()),
                "agreement": float(np.mean((ours == theirs)[classified])),
                "ms_per_batch": median,
                "speed_up": round(median["scikit-learn"] / median["kernel"], 1),
            }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
