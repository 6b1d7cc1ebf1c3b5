"""The `hsirgb` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

import gc
import signal
import sys

import typer

from hsirgb.cli import bench, commission, examine, robots, run, sensors
from hsirgb.errors import InputError

app = typer.Typer(
    help="Turn a conveyor's hyperspectral and RGB streams into pick targets for robots.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (run, sensors, commission, examine, robots, bench):
    app.add_typer(commands.app)


def main() -> None:
    gc.set_threshold(20_000)  # at the usual 700, collecting takes a fifth of the time that imports do
    # A service manager's stop, or a closed terminal, is as clean as Ctrl-C. Under nohup a hang-up stays ignored.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    try:
        app(prog_name="hsirgb")
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
