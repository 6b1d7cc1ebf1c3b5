"""The commands that set a site up."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hsirgb.cli.common import (
    AsJson,
    CaptureFolder,
    Overrides,
    Port,
    SiteFolder,
    open_capture,
    open_site,
    parted,
    show,
    url_of,
)
from hsirgb.errors import InputError

app = typer.Typer()
train = typer.Typer(help="Train one of the site's three models.", no_args_is_help=True)
app.add_typer(train, name="train")
CaptureAndOverrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CAPTURE] [KEY=VALUE]...", help="A capture's folder, and Hydra overrides."),
]


@app.command()
def init(
    folder: SiteFolder,
    overrides: Overrides = None,
    plant: Annotated[str, typer.Option(help="The layout to start from: prmrf, reference or demo.")] = "prmrf",
) -> None:
    """Make a site: a folder with a plant file to edit, a recipe and a token."""
    from hsirgb.site.folder import Site

    Site.create(folder, plant, overrides or ())
    print(f"Made {folder}. Check {folder / 'plant.yaml'} against your cell, then run `hsirgb calibrate`.")


@app.command()
def calibrate(site: SiteFolder, capture: CaptureFolder, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Register the two cameras, from a capture of the marker board riding past both."""
    from hsirgb.commissioning.calibrate import calibrate

    opened = open_site(site, overrides)
    show(calibrate(opened, open_capture(capture, opened)), as_json)


@train.command()
def hsi(
    site: SiteFolder,
    data: Annotated[Path, typer.Argument(help="A capture, an ENVI cube, or a CSV of labelled spectra.")],
    overrides: Overrides = None,
    labels: Annotated[Path | None, typer.Option(help="An ENVI classification of the cube's pixels.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train PLS-DA on labelled spectra."""
    from hsirgb.commissioning.train_hsi import train_hsi

    show(train_hsi(open_site(site, overrides), data, labels), as_json)


@train.command()
def rgb(
    site: SiteFolder,
    coco: Annotated[Path, typer.Argument(help="COCO instance annotations, with their images beside them.")],
    overrides: Overrides = None,
    minutes: Annotated[float | None, typer.Option(help="How long to train.")] = None,
    epochs: Annotated[float | None, typer.Option(help="Train for this many passes over the frames instead.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train Mask R-CNN. If it is interrupted, the same command carries on from where it was."""
    budget = [
        f"detector.training.{name}={n}" for name, n in (("minutes", minutes), ("epochs", epochs)) if n is not None
    ]
    opened = open_site(site, [*(overrides or ()), *budget])
    from hsirgb.commissioning.train_rgb import train_rgb

    show(train_rgb(opened, coco), as_json)


@train.command()
def fusion(
    site: SiteFolder,
    words: CaptureAndOverrides = None,
    objects: Annotated[Path | None, typer.Option(help="A CSV with the material of each object in the capture.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the current model even if it does better.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train the SVM on a capture's listed objects, and on those labelled in the console."""
    from hsirgb.commissioning.train_fusion import train_fusion
    from hsirgb.sources.capture import Capture

    captures, overrides = parted(words or [])
    if len(captures) != bool(objects):
        raise InputError("give one CAPTURE together with --objects, or neither to learn from the console's labels")
    opened = open_site(site, overrides)
    show(train_fusion(opened, Capture(captures[0]) if captures else None, objects, force), as_json)


@app.command()
def review(site: SiteFolder, words: CaptureAndOverrides = None, port: Port = 8000) -> None:
    """Label objects in the console with no cell running: a capture's, and those that the site holds already."""
    import signal
    from contextlib import suppress

    from hsirgb.api.alone import serving
    from hsirgb.api.routes import console
    from hsirgb.commissioning.reviewed import add_to_gallery
    from hsirgb.picking.gallery import Gallery
    from hsirgb.pipeline.cell import Cell
    from hsirgb.pipeline.layout import Layout

    captures, overrides = parted(words or [])
    opened = open_site(site, overrides)
    cell = Cell.load(opened, with_svm=opened.find("fusion") is not None)
    gallery = Gallery(opened.gallery, opened.settings.picking.review_megabytes)
    for folder in captures:
        add_to_gallery(gallery, cell, open_capture(folder, opened))
    layout = Layout.of(cell, running=False)
    with serving(opened, port, console.review, gallery=gallery, layout=lambda: layout), suppress(KeyboardInterrupt):
        print(
            f"Review at {url_of(opened, port)}, with the token in {opened.root / 'token'}. Ctrl-C stops it.", flush=True
        )
        signal.pause()


@app.command()
def label(
    site: SiteFolder,
    captures: Annotated[
        list[str], typer.Argument(metavar="CAPTURE... [KEY=VALUE]...", help="Captures in which many objects lie apart.")
    ],
    out: Annotated[Path, typer.Option(help="A new folder for coco.json and its frames.")],
    synthetic: Annotated[int, typer.Option(min=0, max=10_000, help="How many frames to compose from cut-outs.")] = 500,
    as_json: AsJson = False,
) -> None:
    """Annotate RGB frames from the HSI, so that `train rgb` needs no drawing. Run `calibrate` and `train hsi` first."""
    from hsirgb.commissioning.label import label
    from hsirgb.sources.capture import Capture

    folders, overrides = parted(captures)
    show(label(open_site(site, overrides), [Capture(folder) for folder in folders], out, synthetic), as_json)


@app.command()
def simulate(
    site: SiteFolder,
    out: Annotated[Path, typer.Option(help="A new folder for the capture.")],
    overrides: Overrides = None,
    scene: Annotated[Literal["board", "samples", "waste"], typer.Option(help="What rides the belt.")] = "waste",
    seconds: Annotated[float, typer.Option(min=8, max=600, help="The capture's length, at 25 MB a second.")] = 30,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write a capture of a drawn belt with the site's layout, and the truth to train on."""
    from hsirgb.commissioning.simulate import simulated_belt, write_capture

    settings = open_site(site, overrides).settings
    capture = write_capture(simulated_belt(settings, scene, seconds, seed), out, settings.hsi.batch_lines)
    print(f"Wrote {out}: {len(capture.cube)} lines and {len(capture.frames)} frames.")
