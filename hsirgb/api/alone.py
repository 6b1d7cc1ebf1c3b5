"""Parts of the API without a cell or Ray, for the commands that need only those."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn
from fastapi import APIRouter

from hsirgb.api.access import Access
from hsirgb.api.app import build_app
from hsirgb.api.desk import Desk, local
from hsirgb.api.ports import listening
from hsirgb.site.folder import Site


@contextmanager
def serving(site: Site, port: int, router: APIRouter, **parts: object) -> Iterator[None]:
    """`parts` stand in for those of a belt's ledger and runner that the routes use."""
    belt, call = site.settings.plant.belt, local(SimpleNamespace(**parts))
    app = build_app([Desk(belt, call, call)], Access.to([belt], site.token()), routers=[router])
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
    with listening(site.settings.cluster.host, port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()
