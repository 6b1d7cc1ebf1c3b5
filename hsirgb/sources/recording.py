"""Writing any source down as a capture."""

from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from hsirgb.errors import InputError
from hsirgb.hsi.envi import wavelength_fields, write_cube, write_header
from hsirgb.progress import progress
from hsirgb.rgb.images import write_image
from hsirgb.site.tables import write_table
from hsirgb.sources import capture
from hsirgb.sources.events import EncoderSamples, Frame, LinesReady, Source


def require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; choose a new folder, so that nothing is overwritten")


def record(source: Source, folder: Path, batch_lines: int) -> None:
    assert source.duration_s is not None
    require_empty(folder)
    references = source.references(np.inf)
    fields = wavelength_fields(references.wavelengths_nm)
    response = np.divide(1, references.gain, out=np.zeros_like(references.gain), where=references.gain > 0)
    for kind, line in (("WHITE", references.dark + response), ("DARK", references.dark)):
        write_cube(folder / f"{kind}REF_{capture.CUBE}", line[None], fields)

    samples: list[Any] = []
    frames: list[tuple[str, float, int]] = []
    batches, lines = [], 0
    with (folder / capture.CUBE).with_suffix(".raw").open("wb") as raw, progress("Recording") as report:
        for event in source.events(batch_lines):
            match event:
                case EncoderSamples():
                    samples += zip(event.times_s.round(5).tolist(), event.counts.tolist(), strict=True)
                    report((event.time_s - samples[0][0]) / source.duration_s, "")
                case LinesReady(stamps):
                    source.lines(stamps).astype("<u2", copy=False).tofile(raw)
                    batches.append((lines, *astuple(stamps)[1:]))
                    lines += stamps.lines
                case Frame():
                    frames.append((f"rgb/{len(frames):06d}.jpg", event.time_s, event.count))
                    write_image(folder / frames[-1][0], event.read())
    write_header(folder / capture.CUBE, (lines, *references.gain.shape), np.dtype("<u2"), fields)
    write_table(folder / capture.BATCHES, capture.BATCH_COLUMNS, batches)
    write_table(folder / capture.FRAMES, capture.FRAME_COLUMNS, frames)
    write_table(folder / capture.ENCODER, capture.ENCODER_COLUMNS, samples)
