"""The `hsirgb` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

import signal
import sys

import typer

from hsirgb.cli import commission, examine, robots, run
from hsirgb.errors import InputError

app = typer.Typer(
    help="Turn a conveyor's hyperspectral and RGB streams into pick targets for robots.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (run, commission, examine, robots):
    app.add_typer(commands.app)


def main() -> None:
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
