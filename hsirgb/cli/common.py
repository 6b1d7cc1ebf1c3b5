"""Arguments that several commands share, and how figures are printed."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from hsirgb.site.folder import Site
    from hsirgb.sources.capture import Capture

SiteFolder = Annotated[Path, typer.Argument(metavar="SITE", help="The site's folder.")]
CaptureFolder = Annotated[Path, typer.Argument(metavar="CAPTURE", help="A capture's folder.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Hydra overrides, such as hsi=paper.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


def open_site(folder: Path, overrides: list[str] | None) -> "Site":
    from hsirgb.site.folder import Site

    return Site.open(folder, overrides or ())


def open_capture(folder: Path, site: "Site") -> "Capture":
    from hsirgb.sources.capture import Capture

    sensors = site.settings.fusion.sensors
    return Capture(folder, hsi=sensors != "rgb", rgb=sensors != "hsi")


def show(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(figures, indent=1, allow_nan=False))
    else:
        _print(figures, "")


def _print(figures: dict[str, Any], indent: str) -> None:
    for name, value in figures.items():
        title = indent + (name.replace("_", " ") if name.islower() else name)
        if not isinstance(value, dict):
            print(f"{title:<30} {value}")
        elif value and all(
            isinstance(row, dict) and not any(isinstance(v, dict) for v in row.values()) for row in value.values()
        ):
            columns = list(next(iter(value.values())))
            print(f"{title:<18}" + "".join(f" {column:>11}" for column in columns))
            for label, row in value.items():
                print(
                    f"{indent + '  ' + label:<18}"
                    + "".join(f" {row.get(column, '')!s:>{max(11, len(column))}}" for column in columns)
                )
        else:
            print(title)
            _print(value, indent + "  ")
