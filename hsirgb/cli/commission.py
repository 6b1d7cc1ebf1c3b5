"""The commands that set a site up."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hsirgb.cli.common import AsJson, CaptureFolder, Overrides, SiteFolder, open_capture, open_site, show

app = typer.Typer()
train = typer.Typer(help="Train one of the site's three models.", no_args_is_help=True)
app.add_typer(train, name="train")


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
    capture: CaptureFolder,
    objects: Annotated[Path, typer.Option(help="A CSV with each object's material and a point on it.")],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Train the SVM on a capture's reviewed objects."""
    from hsirgb.commissioning.train_fusion import train_fusion
    from hsirgb.sources.capture import Capture

    show(train_fusion(open_site(site, overrides), Capture(capture), objects), as_json)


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

    overrides = [word for word in captures if "=" in word and not Path(word).exists()]
    opened = open_site(site, overrides)
    show(label(opened, [Capture(Path(word)) for word in captures if word not in overrides], out, synthetic), as_json)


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
