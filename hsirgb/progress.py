"""Progress of long commands, on stderr: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TextColumn

LOG_INTERVAL_S = 15.0

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress(title: str) -> Iterator[Callable[[float | None, str], None]]:
    """Yield `report(share_done, note)`. The share is None for a job with no end."""
    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[note]}", markup=False))
    logged_at = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=None, note="")

        def report(share: float | None, note: str) -> None:
            nonlocal logged_at
            bar.update(task, completed=share, total=None if share is None else 1.0, note=note)
            if not console.is_terminal and time.monotonic() - logged_at > LOG_INTERVAL_S:
                logged_at = time.monotonic()
                console.print(f"{title}: {note}" if share is None else f"{title}: {share:.0%} {note}")

        yield report


def tracked[T](items: Sequence[T], title: str) -> Iterator[T]:
    with progress(title) as report:
        for done, item in enumerate(items):
            report(done / len(items), "")
            yield item
