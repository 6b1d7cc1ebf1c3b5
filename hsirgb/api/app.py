"""The HTTP API. It knows nothing of Ray: each belt is a `Desk`."""

import asyncio
import json
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, FastAPI, Header, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from hsirgb.api.access import OPERATOR, Access
from hsirgb.api.desk import MOST_WAIT_S, POLL_S, STATUSES, Desk, status_of
from hsirgb.picking import history
from hsirgb.picking.targets import BeltStatus, Claim, HistoryPage, NotFoundError, Result, State, Target
from hsirgb.site.settings import Label, Recipe

MOST_BODY_BYTES = 64 * 1024
MOST_STREAMS = 16
KEEP_ALIVE_POLLS = 25
LARGEST_ID = 2**53

REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The body cannot be read."},
    401: {"description": "The token is missing or wrong."},
    403: {"description": "A robot's token may not do this."},
    404: {"description": "There is no such belt, robot, bin or target."},
    413: {"description": f"The body is over {MOST_BODY_BYTES} bytes."},
}
CONFLICT: dict[int | str, dict[str, Any]] = {409: {"description": "It contradicts the ledger."}}


async def _holder(request: Request, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    if holder := request.app.state.access.holder(bearer.credentials):
        return holder
    raise HTTPException(401, "the token is wrong", {"WWW-Authenticate": "Bearer"})


async def _desk(request: Request, belt: str) -> Desk:
    desks = request.app.state.desks
    if belt not in desks:
        raise NotFoundError(f"there is no belt {belt}; this cell has {', '.join(desks)}")
    return desks[belt]


Holder = Annotated[str, Depends(_holder)]
BeltDesk = Annotated[Desk, Depends(_desk)]
routes = APIRouter(prefix="/v1/belts", dependencies=[Depends(_holder)], responses=REFUSALS)


def _require(holder: str, needed: str) -> None:
    if holder not in (OPERATOR, needed):
        raise HTTPException(403, f"this is the token of robot {holder}, which may only claim and report as itself")


@routes.get("")
async def belts(request: Request) -> list[BeltStatus]:
    """Each belt, with its robots, its encoder and its counts."""
    return [await desk.call("status") for desk in request.app.state.desks.values()]


@routes.get("/{belt}/targets")
async def targets(desk: BeltDesk) -> list[Target]:
    """What is on the belt now, wanted or not."""
    return await desk.call("targets")


@routes.post("/{belt}/robots/{robot}/claim", response_model=Claim, responses={204: {"description": "Nothing for now."}})
async def claim(
    request: Request,
    desk: BeltDesk,
    holder: Holder,
    robot: str,
    wait_s: Annotated[float, Query(ge=0, le=MOST_WAIT_S, description="How long to wait for a target.")] = 0,
) -> Claim | Response:
    """The robot's next target. Asking again gives the same one, until it is reported or out of reach."""
    _require(holder, robot)
    return await desk.claim(robot, wait_s, request.is_disconnected) or Response(status_code=204)


@routes.post("/{belt}/targets/{id}/result", responses=CONFLICT)
async def result(desk: BeltDesk, holder: Holder, id: Annotated[int, Path(ge=0, le=LARGEST_ID)], body: Result) -> Target:
    """What became of a claimed target. It is on disk before the answer, and safe to repeat."""
    _require(holder, body.robot)
    return await desk.call("report", id, body.robot, body.outcome)


@routes.put("/{belt}/robots/{robot}/bins", status_code=204, responses=CONFLICT)
async def set_bin(
    desk: BeltDesk, holder: Holder, robot: str, bin: Annotated[Label, Body()], full: Annotated[bool, Body()]
) -> None:
    """While one of a robot's bins is full, that material goes to the other robots."""
    _require(holder, robot)
    await desk.call("set_bin_full", robot, bin, full)


@routes.get("/{belt}/recipe")
async def recipe(desk: BeltDesk) -> Recipe:
    return await desk.call("recipe")


@routes.put("/{belt}/recipe")
async def set_recipe(desk: BeltDesk, holder: Holder, body: Recipe) -> Recipe:
    """Replace the whole recipe, at once and for good. It needs the site's token."""
    _require(holder, OPERATOR)
    return await desk.call("set_recipe", body)


@routes.get("/{belt}/history")
async def past_targets(
    desk: BeltDesk,
    after: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    material: str | None = None,
    state: State | None = None,
    robot: str | None = None,
    since: Annotated[datetime | None, Query(description="UTC, unless it has an offset.")] = None,
    until: datetime | None = None,
) -> HistoryPage:
    """Past and present targets, in order of id. A page can be short or empty and still have a `next`."""
    moments = (
        None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in (since, until)
    )
    return await desk.call("page", history.Query(material, state, robot, *moments), after, limit)


@routes.get(
    "/{belt}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}, 429: {"description": "Too many streams."}},
)
async def events(
    request: Request, desk: BeltDesk, last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_ID)] = None
) -> StreamingResponse:
    """Server-sent events: the target, each time that it changes. `Last-Event-ID` resumes a broken stream."""
    streams = request.app.state.streams
    if streams.locked():
        raise HTTPException(429, f"{MOST_STREAMS} event streams are open already")

    async def stream(after: int | None) -> AsyncIterator[str]:
        async with streams:
            quiet = KEEP_ALIVE_POLLS
            while True:
                changes, after = await desk.call("events", after)
                quiet = 0 if changes else quiet + 1
                if changes:
                    yield "".join(
                        f"id: {e.number}\nevent: {e.target.state}\ndata: {e.target.model_dump_json()}\n\n"
                        for e in changes
                    )
                elif quiet > KEEP_ALIVE_POLLS:
                    quiet = 0
                    yield ": alive\n\n"
                await asyncio.sleep(POLL_S / 2)

    return StreamingResponse(stream(last_event_id), media_type="text/event-stream")


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # The default answer repeats the input, which may not be expressible as JSON.
        problems = [{key: problem[key] for key in ("loc", "msg", "type")} for problem in error.errors()[:10]]
        return Response(json.dumps({"detail": problems}), 422, media_type="application/json")
    return Response(
        json.dumps({"detail": str(error)}),
        status_of(error),
        media_type="application/json",
    )


def build_app(desks: dict[str, Desk], access: Access) -> FastAPI:
    app = FastAPIOffline(
        title="hsirgb", version=version("hsirgb"), redoc_url=None, swagger_ui_parameters={"validatorUrl": None}
    )
    app.state.desks = desks
    app.state.access = access
    app.state.streams = asyncio.Semaphore(MOST_STREAMS)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BODY_BYTES)
    app.include_router(routes)
    for error in (*STATUSES, RequestValidationError):
        app.add_exception_handler(error, _refuse)

    @app.get("/healthz", responses={503: {"description": "The cell is starting, or its encoder is silent."}})
    async def healthz(response: Response) -> dict[str, bool]:
        """It needs no token."""
        running = all([await desk.call("running") for desk in desks.values()])
        response.status_code = 200 if running else 503
        return {"running": running}

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app
