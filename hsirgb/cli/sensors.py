"""The commands that concern live sensors."""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hsirgb.cli.common import AsJson, CaptureFolder, Overrides, Port, SiteFolder, Url, calling, open_site, show, url_of
from hsirgb.errors import InputError

if TYPE_CHECKING:
    from hsirgb.site.folder import Site
    from hsirgb.sources.live import LiveSource

app = typer.Typer()


def _listen(site: Site, port: int, source: LiveSource) -> Any:
    from hsirgb.api.alone import serving
    from hsirgb.api.routes import ingest
    from hsirgb.progress import console

    console.print(f"Push to {url_of(site, port)}: {', '.join(source.pushed)}.")
    return serving(site, port, ingest.routes, live=source)


def _ask(request: str) -> None:
    from hsirgb.progress import console

    try:
        console.input(f"{request}. ")
    except EOFError:
        raise InputError("taking references needs someone at the terminal; --no-references records without") from None


@app.command()
def record(
    site: SiteFolder,
    out: Annotated[Path, typer.Option(help="A new folder for the capture.")],
    overrides: Overrides = None,
    seconds: Annotated[float | None, typer.Option(min=1, help="Stop after this long, not at Ctrl-C.")] = None,
    references: Annotated[
        bool | None, typer.Option(help="Take white and dark references first. By default, if the site's are old.")
    ] = None,
    port: Port = 8000,
    as_json: AsJson = False,
) -> None:
    """Record the belt's live sensors as a capture. A cell that is running goes on sorting."""
    from hsirgb.commissioning.inspection import inspect
    from hsirgb.commissioning.record import Studio
    from hsirgb.sources.recording import require_empty

    require_empty(out)
    studio = Studio(open_site(site, overrides))
    with studio.reading_sensors(partial(_listen, studio.site, port)):
        if studio.needs_references() if references is None else references:
            studio.take_references(_ask)
            _ask("Take the tile away and start the belt, then press Enter to record")
        studio.record(out, seconds)
    show(inspect(out), as_json)


@app.command(name="references")
def take_references(site: SiteFolder, overrides: Overrides = None, port: Port = 8000) -> None:
    """Take new white and dark references. A cell that is running uses them at once."""
    from hsirgb.commissioning.record import Studio

    studio = Studio(open_site(site, overrides))
    with studio.reading_sensors(partial(_listen, studio.site, port)):
        studio.take_references(_ask)
    print("The references are good, and stored.")


@app.command()
def push(
    site: SiteFolder, capture: CaptureFolder, overrides: Overrides = None, url: Url = "http://127.0.0.1:8000"
) -> None:
    """Push a capture to a running `serve` or `record` in real time, as its sensors' programs would."""
    from hsirgb.api.feeder import Feeder, play, push_references
    from hsirgb.sources.capture import Capture
    from hsirgb.sources.live import LiveSource

    opened = open_site(site, overrides)
    sensors = LiveSource.of(opened).pushed
    if not sensors:
        raise InputError(f"{opened.root / 'plant.yaml'}: none of the belt's `sources` is of kind push")
    recorded = Capture(capture, hsi="hsi" in sensors, rgb="rgb" in sensors)
    with calling(Feeder, site, url) as feeder:
        feeder.set_clock()
        if recorded.batches and not recorded.class_names:
            push_references(feeder, recorded.references(opened.settings.plant.belt.hsi_camera.saturation_count))
        play(feeder, recorded, sensors, time.time())
    print(f"Pushed {recorded.duration_s:.0f} s of {', '.join(sensors)}.")


@app.command()
def board(
    site: SiteFolder,
    out: Annotated[Path, typer.Option(help="A .pdf or .svg file.")] = Path("board.pdf"),
    inverted: Annotated[bool, typer.Option(help="White on black, as the foil is to lie.")] = False,
    overrides: Overrides = None,
) -> None:
    """Draw the plant's marker board to scale, for printing or as a stencil for foil."""
    from hsirgb.commissioning.board import draw_board

    width_mm, height_mm = draw_board(open_site(site, overrides).settings.plant.board, out, inverted)
    print(f"Wrote {out}, {width_mm:g} x {height_mm:g} mm. Print it at 100%, and check its ruler.")
