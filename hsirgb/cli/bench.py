"""The command that measures this machine."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from hsirgb.cli.common import AsJson, parted, show
from hsirgb.errors import InputError

app = typer.Typer()


@app.command()
def bench(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SITE [CAPTURE]] [KEY=A,B]...", help="By default the demo's, and a simulated capture."),
    ] = None,
    out: Annotated[Path, typer.Option(help="A folder for results.parquet and results.png.")] = Path("bench"),
    seconds: Annotated[float, typer.Option(min=8, max=120, help="How much of the capture to use.")] = 20,
    repeats: Annotated[int, typer.Option(min=1, max=100)] = 3,
    budget_ms: Annotated[float, typer.Option(min=1, help="The most latency, at p99, from frame to target.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Time each stage and the whole cell. Sweep overrides to find the config that carries the highest load."""
    from hsirgb.bench.harness import bench, configs_of
    from hsirgb.commissioning.demo import demo_site
    from hsirgb.commissioning.simulate import simulated_belt
    from hsirgb.site.folder import Site
    from hsirgb.sources.recording import record

    paths, overrides = parted(words or [])
    if len(paths) > 2:
        raise InputError(f"give a site and a capture at most; found {len(paths)} paths")
    with tempfile.TemporaryDirectory(prefix="hsirgb-bench-") as scratch:
        folder = paths[0] if paths else demo_site(Path(scratch) / "site").folder
        settings = Site.open(folder, configs_of(overrides)[0]).settings
        capture = paths[1] if len(paths) == 2 else Path(scratch) / "capture"
        if len(paths) < 2:
            record(simulated_belt(settings, "waste", seconds), capture, settings.hsi.batch_lines)
        show(bench(folder, capture, overrides, out, seconds, repeats, budget_ms), as_json)
