"""Arguments that several commands share, and how figures are printed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hsirgb.errors import InputError

if TYPE_CHECKING:
    from hsirgb.api.client import Client
    from hsirgb.site.folder import Site
    from hsirgb.sources.capture import Capture

SiteFolder = Annotated[Path, typer.Argument(metavar="SITE", help="The site's folder.")]
CaptureFolder = Annotated[Path, typer.Argument(metavar="CAPTURE", help="A capture's folder.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Hydra overrides, such as hsi=paper.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The HTTP API's port.")]
Url = Annotated[str, typer.Option(help="Where the cell is served.")]


def parted(words: list[str]) -> tuple[list[Path], list[str]]:
    """Paths, and the overrides among them."""
    overrides = [word for word in words if "=" in word and not Path(word).exists()]
    return [Path(word) for word in words if word not in overrides], overrides


def open_site(folder: Path, overrides: list[str] | None) -> Site:
    from hsirgb.site.folder import Site

    return Site.open(folder, overrides or ())


def open_capture(folder: Path, site: Site) -> Capture:
    from hsirgb.sources.capture import Capture

    return Capture.of_cameras(folder, site.settings.fusion.sensors)


def url_of(site: Site, port: int) -> str:
    host = site.settings.cluster.host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def calling[ClientT: Client](kind: type[ClientT], folder: Path, url: str) -> Iterator[ClientT]:
    """A client of the site's running cell, whose failures are errors for users."""
    import httpx

    from hsirgb.api.client import ApiError

    site = open_site(folder, None)
    try:
        with kind(url, site.token(), site.settings.plant.belt.name) as client:
            yield client
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise InputError(f"no cell answers at {url} ({error}); give its address with --url") from None
    except ApiError as error:
        raise InputError(f"the cell at {url} refuses: {error.detail}") from None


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
            width = max(len(title), *(len(indent + label) + 2 for label in value), 18)
            print(f"{title:<{width}}" + "".join(f" {column:>11}" for column in columns))
            for label, row in value.items():
                print(
                    f"{indent + '  ' + label:<{width}}"
                    + "".join(f" {row.get(column, '')!s:>{max(11, len(column))}}" for column in columns)
                )
        else:
            print(title)
            _print(value, indent + "  ")
