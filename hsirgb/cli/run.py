"""The commands that run a cell."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hsirgb.cli.common import AsJson, CaptureFolder, Overrides, SiteFolder, open_capture, open_site, show
from hsirgb.errors import InputError

if TYPE_CHECKING:
    from hsirgb.site.folder import Site

app = typer.Typer()
Port = Annotated[int, typer.Option(min=1, max=65535, help="The HTTP API's port.")]
Out = Annotated[Path | None, typer.Option(help="A folder for targets.csv and run.json.")]


def _announce(site: "Site", port: int, token: str) -> str:
    from hsirgb.progress import console

    host = site.settings.cluster.host
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    console.print(f"Serving at {url}; Ctrl-C stops it. The API's docs are at {url}/docs. To see the targets:")
    console.print(f'  curl -H "Authorization: Bearer {token}" {url}/v1/belts/{site.settings.plant.belt.name}/targets')
    return url


@app.command()
def demo(
    overrides: Overrides = None,
    seconds: Annotated[float | None, typer.Option(min=1, help="Stop after this much belt time.")] = None,
    port: Port = 8000,
    site: Annotated[Path | None, typer.Option(help="Keep the demo's site, token and history in this folder.")] = None,
    robots: Annotated[bool, typer.Option(help="Let simulated robots pick. Turn them off to try your own.")] = True,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Serve a simulated cell with simulated robots. It needs no set-up and no network."""
    import secrets
    from contextlib import nullcontext
    from dataclasses import replace

    from hsirgb.api.robots import simulated_robots
    from hsirgb.cluster.running import started
    from hsirgb.commissioning.demo import demo_site
    from hsirgb.commissioning.simulate import simulated_belt

    with tempfile.TemporaryDirectory(prefix="hsirgb-demo-") as scratch:
        opened = demo_site(site or Path(scratch), overrides or ())
        source = replace(
            simulated_belt(opened.settings, "waste", seed=1000 + secrets.randbelow(10**6)), duration_s=seconds
        )
        with started(opened, source, port, out) as belt:
            url = _announce(opened, port, opened.token())
            with simulated_robots(url, opened.token(), opened.settings.plant.belt) if robots else nullcontext():
                show(belt.run("Sorting"), as_json)


@app.command()
def serve(
    site: SiteFolder,
    overrides: Overrides = None,
    port: Port = 8000,
    capture: Annotated[Path | None, typer.Option(help="A capture to play in real time.")] = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Run the cell in real time, and give robots their targets."""
    opened = open_site(site, overrides)
    if capture is None:
        raise InputError("this release has no driver for live cameras; give --capture CAPTURE")
    source = open_capture(capture, opened)
    from hsirgb.cluster.running import started

    with started(opened, source, port, out) as belt:
        _announce(opened, port, f"$(cat {site / 'token'})")
        show(belt.run("Sorting"), as_json)


@app.command()
def replay(
    site: SiteFolder,
    capture: CaptureFolder,
    out: Annotated[Path, typer.Option(help="A folder for targets.csv and run.json.")],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Run a capture through the cell as fast as it goes, dropping nothing."""
    opened = open_site(site, overrides)
    source = open_capture(capture, opened)
    from hsirgb.cluster.running import started

    with started(opened, source, out=out) as belt:
        figures = belt.run("Replaying")
    show(figures, as_json)
    if figures["interrupted"]:
        raise typer.Exit(130)
