"""The HTTP application. It knows nothing of Ray: each belt is a `Desk`."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from hsirgb.api.access import Access
from hsirgb.api.desk import STATUSES, Caller, Desk, status_of
from hsirgb.api.routes import console, ingest, picking, plant

MOST_BODY_BYTES = 64 * 1024
CONSOLE = Path(__file__).with_name("console")
POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'"
EVERYTHING = (picking.routes, ingest.routes, console.review, console.routes, plant.probes, plant.routes)


class BodyLimit:
    """Small, except where pictures come in."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        most = ingest.MOST_BYTES.get(scope.get("path", "").rpartition("/ingest/")[2], MOST_BODY_BYTES)
        await RequestBodyLimitMiddleware(self.app, most)(scope, receive, send)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # The default answer repeats the input, which may not be expressible as JSON.
        problems = [{key: problem[key] for key in ("loc", "msg", "type")} for problem in error.errors()[:10]]
        return Response(json.dumps({"detail": problems}), 422, media_type="application/json")
    return Response(json.dumps({"detail": str(error)}), status_of(error), media_type="application/json")


def build_app(
    desks: Sequence[Desk], access: Access, keeper: Caller | None = None, routers: Sequence[APIRouter] = EVERYTHING
) -> FastAPI:
    app = FastAPIOffline(
        title="hsirgb", version=version("hsirgb"), redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )
    app.state.desks = {desk.belt.name: desk for desk in desks}
    app.state.access, app.state.keeper = access, keeper
    app.state.streams, app.state.uploads = asyncio.Semaphore(picking.MOST_STREAMS), Counter()
    app.add_middleware(BodyLimit)
    for router in routers:
        app.include_router(router)
    for error in (*STATUSES, RequestValidationError):
        app.add_exception_handler(error, _refuse)
    app.mount("/console", StaticFiles(directory=CONSOLE))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(CONSOLE / "index.html", headers={"Content-Security-Policy": POLICY})

    return app
