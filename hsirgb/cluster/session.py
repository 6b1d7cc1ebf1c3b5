"""A command's Ray cluster: one that it joins, or a private one that contacts nothing beyond this machine."""

import io
import logging
import os
import secrets
import signal
import site
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import ray
from platformdirs import user_cache_path
from ray.exceptions import RayError
from rich.text import Text

from hsirgb.errors import InputError
from hsirgb.progress import console

OBJECT_STORE_BYTES = 768 * 2**20  # room for a few live batches of raw lines; what is not used takes no memory
TUNING = {
    "RAY_worker_niceness": "0",  # Ray would put the belt behind every other program
    "RAY_task_events_report_interval_ms": "0",  # a record of every call would take hundreds of megabytes
    "RAY_SERVE_PROXY_HEALTH_CHECK_PERIOD_S": "0.5",  # a dead proxy would stay so for half a minute
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "50",  # a busy machine takes more than Serve's 5 s to start one
}


class Notices(io.StringIO):
    """Ray reports a death with pages of its own log, on the stdout that holds a command's figures. One line will do."""

    def write(self, text: str) -> int:
        if text.strip() and "the task will be retried" not in text:  # Serve causes that whenever it stops
            console.print(textwrap.shorten(f"Ray: {Text.from_ansi(text).plain}", 160, placeholder="..."))
        return len(text)


@contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {str(error).splitlines()[0]}") from None
    signal.signal(signal.SIGTERM, on_terminate)
    with redirect_stdout(Notices()):
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def local_cluster() -> Iterator[None]:
    """Does nothing if this process has a cluster already."""
    if ray.is_initialized():
        yield
        return
    environment = os.environ.copy()
    on_terminate = signal.getsignal(signal.SIGTERM)
    # Not $TMPDIR: Ray's sockets go in here, and their paths must stay under 108 bytes.
    with (
        tempfile.TemporaryDirectory(prefix="hsirgb-", dir="/tmp", ignore_cleanup_errors=True) as home,
        redirect_stdout(Notices()),
    ):
        # A Ray head asks cloud metadata addresses who it is, unless this file is in its home folder.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        # Ray's own ports need a token too. Left to make one, it says so on the user's terminal.
        (Path(home) / ".ray").mkdir(mode=0o700)
        (Path(home) / ".ray/auth_token").touch(mode=0o600)
        (Path(home) / ".ray/auth_token").write_text(secrets.token_hex(32))
        os.environ.update(XDG_CACHE_HOME=str(user_cache_path()), PYTHONUSERBASE=site.getuserbase(), HOME=home)
        os.environ.update({name: value for name, value in TUNING.items() if name not in os.environ})
        try:
            ray.init(
                address="local",
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                log_to_driver=False,
                _temp_dir=home,
            )
            signal.signal(signal.SIGTERM, on_terminate)
            yield
        finally:
            # An impatient second Ctrl-C would leave the cluster half stopped.
            on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
            ray.shutdown(wait_for_processes=True)
            signal.signal(signal.SIGINT, on_interrupt)
            os.environ.clear()
            os.environ.update(environment)
