"""A private Ray cluster that lives as long as one command, and contacts nothing beyond this machine."""

import logging
import os
import secrets
import signal
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
from platformdirs import user_cache_path

OBJECT_STORE_BYTES = 256 * 2**20  # only labels and shrunk frames pass through it


@contextmanager
def local_cluster() -> Iterator[None]:
    """Does nothing if this process has a cluster already."""
    if ray.is_initialized():
        yield
        return
    environment = os.environ.copy()
    on_terminate = signal.getsignal(signal.SIGTERM)
    # Not $TMPDIR: Ray's sockets go in here, and their paths must stay under 108 bytes.
    with tempfile.TemporaryDirectory(prefix="hsirgb-", dir="/tmp", ignore_cleanup_errors=True) as home:
        # A Ray head asks cloud metadata addresses who it is, unless this file is in its home folder.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        # Ray's own ports need a token too. Left to make one, it says so on the user's terminal.
        (Path(home) / ".ray").mkdir(mode=0o700)
        (Path(home) / ".ray/auth_token").touch(mode=0o600)
        (Path(home) / ".ray/auth_token").write_text(secrets.token_hex(32))
        os.environ.update(XDG_CACHE_HOME=str(user_cache_path()), PYTHONUSERBASE=site.getuserbase(), HOME=home)
        os.environ.setdefault("RAY_worker_niceness", "0")  # Ray would put the belt behind every other program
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
