"""The commands that run a cell, and change one that runs."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hsirgb.cli.common import (
    AsJson,
    CaptureFolder,
    Overrides,
    Port,
    SiteFolder,
    Url,
    calling,
    open_capture,
    open_site,
    show,
    url_of,
)
from hsirgb.errors import InputError

if TYPE_CHECKING:
    from hsirgb.api.client import Client
    from hsirgb.pipeline.health import Models
    from hsirgb.site.folder import Site

app = typer.Typer()
Out = Annotated[Path | None, typer.Option(help="A folder for targets.csv and run.json.")]
CHANGE_S = 120.0


def _announce(site: Site, port: int, token: str, fragment: str = "") -> str:
    from hsirgb.progress import console

    url, belt = url_of(site, port), next(iter(site.settings.plant.belts), site.settings.plant.belt.name)
    console.print(f"The console is at {url}/{fragment}")
    console.print(f"Ctrl-C stops the cell. The API's docs are at {url}/docs. To list the targets:")
    console.print(f'  curl -H "Authorization: Bearer {token}" {url}/v1/belts/{belt}/targets')
    return url


@app.command()
def demo(
    overrides: Overrides = None,
    seconds: Annotated[float | None, typer.Option(min=1, help="Stop after this much belt time.")] = None,
    port: Port = 8000,
    site: Annotated[Path | None, typer.Option(help="Keep the demo's site, token and history in this folder.")] = None,
    robots: Annotated[bool, typer.Option(help="Let simulated robots pick. Turn them off to try your own.")] = True,
    browser: Annotated[bool, typer.Option(help="Open the console, if this is a terminal on a desktop.")] = True,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Serve a simulated cell with its console and simulated robots. It needs no set-up and no network."""
    import os
    import secrets
    import sys
    from contextlib import nullcontext

    from hsirgb.api.robots import simulated_robots
    from hsirgb.cluster.launch import Launch
    from hsirgb.cluster.running import served
    from hsirgb.commissioning.demo import demo_site

    with tempfile.TemporaryDirectory(prefix="hsirgb-demo-") as scratch:
        opened, seed = demo_site(site or Path(scratch), overrides or ()), 1000 + secrets.randbelow(10**6)
        launch = Launch(
            site=opened.folder.resolve(), overrides=overrides or [], simulate=True, seconds=seconds, seed=seed
        )
        token, users_environment = opened.token(), os.environ.copy()
        with served(launch, port, out) as plant:
            url = _announce(opened, port, token, f"#token={token}")
            if browser and sys.stderr.isatty() and {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
                _open_browser(f"{url}/#token={token}", users_environment)
            with simulated_robots(url, token, opened.settings.plant.belt) if robots else nullcontext():
                figures = plant.run()
    show(figures, as_json)


def _open_browser(url: str, environment: dict[str, str]) -> None:
    """In the user's own environment: the cluster has a home folder of its own."""
    import subprocess
    import sys

    command = [sys.executable, "-m", "webbrowser", url]
    subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )


@app.command()
def serve(
    site: SiteFolder,
    overrides: Overrides = None,
    port: Port = 8000,
    capture: Annotated[
        list[str] | None,
        typer.Option(metavar="[BELT=]CAPTURE", help="Play a capture in real time, on every belt or on that one."),
    ] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Play the drawn belt in place of the sensors.")] = False,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Run the plant on its live sensors, and give robots their targets."""
    opened = open_site(site, overrides)
    from hsirgb.cluster.launch import EVERY_BELT, Launch
    from hsirgb.cluster.running import served

    pairs = (
        word.split("=", 1) if "=" in word and not Path(word).exists() else (EVERY_BELT, word) for word in capture or ()
    )
    captures = {belt: Path(folder).absolute() for belt, folder in pairs}
    with served(
        Launch(site=site.resolve(), overrides=overrides or [], captures=captures, simulate=simulate), port, out
    ) as plant:
        _announce(opened, port, f"$(cat {opened.root / 'token'})")
        figures = plant.run()
    show(figures, as_json)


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
    from hsirgb.cluster.running import replay

    figures = replay(opened, source, out)
    show(figures, as_json)
    if figures["interrupted"]:
        raise typer.Exit(130)


def _await(client: Client, is_done: Callable[[Models], bool], as_json: bool) -> None:
    give_up_at = time.monotonic() + CHANGE_S
    while not is_done(models := client.models()):
        if time.monotonic() > give_up_at:
            show(models.model_dump(), as_json)
            raise InputError("it is still under way: a belt is down, or the cluster has no room for a detector")
        time.sleep(0.5)
    show(models.model_dump(), as_json)


@app.command()
def rollout(
    site: SiteFolder,
    back: Annotated[bool, typer.Option("--back", help="Go back to the models that ran before.")] = False,
    url: Url = "http://127.0.0.1:8000",
    as_json: AsJson = False,
) -> None:
    """Make the site's models and calibration live in its running plant, without stopping a belt."""
    from hsirgb.api.client import Client

    with calling(Client, site, url) as client:
        release = client.roll_out(back).release
        _await(client, lambda models: set(models.belts.values()) == {release}, as_json)


@app.command()
def scale(
    site: SiteFolder,
    replicas: Annotated[int, typer.Argument(min=1, max=64, help="For each model.")],
    url: Url = "http://127.0.0.1:8000",
    as_json: AsJson = False,
) -> None:
    """Change the number of detector replicas in a running plant."""
    from collections import Counter

    from hsirgb.api.client import Client

    def is_done(models: Models) -> bool:
        return set(Counter(name.rpartition("/")[0] for name in models.ready_replicas).values()) <= {replicas}

    with calling(Client, site, url) as client:
        client.scale(replicas)
        _await(client, is_done, as_json)
