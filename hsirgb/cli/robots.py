"""The commands that concern robots."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hsirgb.cli.common import AsJson, SiteFolder, open_site, show
from hsirgb.errors import InputError

if TYPE_CHECKING:
    from hsirgb.site.folder import Site

app = typer.Typer()
RobotName = Annotated[str, typer.Argument(metavar="ROBOT", help="A robot's name in plant.yaml.")]
Moment = Annotated[datetime | None, typer.Option(help="In this machine's time zone.")]


def _with_robot(folder: Path, robot: str) -> Site:
    site = open_site(folder, None)
    names = [known.name for known in site.settings.plant.belt.robots]
    if robot not in names:
        raise InputError(f"{site.root / 'plant.yaml'} has no robot {robot}; it has {', '.join(names)}")
    return site


@app.command()
def token(
    site: SiteFolder,
    robot: Annotated[str | None, typer.Argument(metavar="[ROBOT]", help="To claim and report as this robot.")] = None,
    sensors: Annotated[bool, typer.Option("--sensors", help="To push the belt's sensors.")] = False,
    viewer: Annotated[bool, typer.Option("--viewer", help="Only to read: for a wall screen, or Prometheus.")] = False,
) -> None:
    """Print a token that may do less than the site's own."""
    from hsirgb.api.access import VIEWER, robot_holder, sensors_holder, token_of

    if bool(robot) + sensors + viewer != 1:
        raise InputError("give one of ROBOT, --sensors and --viewer")
    opened = _with_robot(site, robot) if robot else open_site(site, None)
    if not viewer:
        opened.require_one_belt()
    belt = opened.settings.plant.belt.name
    print(token_of(opened.token(), VIEWER if viewer else robot_holder(belt, robot) if robot else sensors_holder(belt)))


@app.command()
def frame(
    site: SiteFolder,
    robot: RobotName,
    points: Annotated[Path, typer.Argument(help="A CSV of points that the robot has touched.")],
    as_json: AsJson = False,
) -> None:
    """Fit a robot's own frame, so that its claims come in its coordinates."""
    from hsirgb.picking.frames import fit_frame

    opened = _with_robot(site, robot)
    fitted = fit_frame(points, opened.settings.plant.belt.encoder)
    fitted.save(opened.frame_path(robot))
    show(fitted.scores | {"belt_direction": [round(part, 4) for part in fitted.belt_direction]}, as_json)


@app.command()
def history(
    site: SiteFolder,
    out: Annotated[Path, typer.Option(help="A .csv or .parquet file.")],
    material: str | None = None,
    state: str | None = None,
    robot: str | None = None,
    since: Moment = None,
    until: Moment = None,
) -> None:
    """Export the pick history. It is safe while the cell runs."""
    from hsirgb.picking.export import export_targets
    from hsirgb.picking.history import History, Query

    query = Query(material, state, robot, *(moment.timestamp() if moment else None for moment in (since, until)))
    print(f"Wrote {export_targets(History(open_site(site, None).history).pages(query), out)} targets to {out}.")
