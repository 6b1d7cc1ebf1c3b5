"""The Ray Serve application, and the line protocol beside it."""

import gc
import logging
import socket
from typing import Any

from fastapi import FastAPI
from ray import serve

from hsirgb.api.access import Access
from hsirgb.api.app import build_app
from hsirgb.api.lines import serve_lines
from hsirgb.cluster.actors import remote_desk
from hsirgb.errors import InputError

# Each long poll and event stream holds one place.
ONGOING_REQUESTS, QUEUED_REQUESTS = 128, 128


@serve.deployment(
    max_ongoing_requests=ONGOING_REQUESTS,
    max_queued_requests=QUEUED_REQUESTS,
    ray_actor_options={"num_cpus": 0},
    graceful_shutdown_timeout_s=0,
)
@serve.ingress()
class Api:
    async def __init__(self, ledgers: dict[str, Any], access: Access, host: str, line_port: int | None) -> None:  # type: ignore[misc]
        self.desks = {name: remote_desk(ledger) for name, ledger in ledgers.items()}
        self.access = access
        self.lines = await serve_lines(self.desks, access, host, line_port) if line_port else None

    def __serve_build_asgi_app__(self) -> FastAPI:
        app = build_app(self.desks, self.access)
        app.openapi()  # prepares every route, which would otherwise fall to the first robot
        gc.freeze()  # as in the other actors
        return app


def require_free(host: str, port: int) -> None:
    """Serve would wait a long while for a busy port, and then say little."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"cannot listen on {host} port {port}: {error.strerror.split(' (')[0] if error.strerror else error}"
        ) from None


def start_api(ledgers: dict[str, Any], access: Access, host: str, port: int, line_port: int | None) -> None:
    quiet = {"log_level": "ERROR", "enable_access_log": False}
    logging.getLogger("ray.serve").addFilter(lambda record: record.levelno >= logging.ERROR)
    serve.start(http_options={"host": host, "port": port}, logging_config=quiet)
    serve.run(Api.bind(ledgers, access, host, line_port), logging_config=quiet)  # type: ignore[attr-defined]
