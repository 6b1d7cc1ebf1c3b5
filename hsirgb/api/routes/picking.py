"""What robots call: targets, claims, results, the recipe and the history."""

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated

from fastapi import Body, Header, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse

from hsirgb.api.access import OPERATOR, robot_holder
from hsirgb.api.desk import MOST_WAIT_S, POLL_S
from hsirgb.api.routes.guards import CONFLICT, LARGEST_ID, BeltDesk, Holder, Id, guarded, require, seconds_of
from hsirgb.picking import history
from hsirgb.picking.targets import BeltStatus, Claim, HistoryPage, Result, State, Target
from hsirgb.site.settings import Label, Recipe

MOST_STREAMS = 16
KEEP_ALIVE_POLLS = 25

routes = guarded("/v1/belts", "Picking")


@routes.get("")
async def belts(request: Request) -> list[BeltStatus]:
    """Each belt, with its robots, its encoder and its counts."""
    return await asyncio.gather(*(desk.status() for desk in request.app.state.desks.values()))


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
    require(holder, robot_holder(desk.belt.name, robot))
    return await desk.claim(robot, wait_s, request.is_disconnected) or Response(status_code=204)


@routes.post("/{belt}/targets/{id}/result", responses=CONFLICT)
async def result(desk: BeltDesk, holder: Holder, id: Id, body: Result) -> Target:
    """What became of a claimed target. It is on disk before the answer, and safe to repeat."""
    require(holder, robot_holder(desk.belt.name, body.robot))
    return await desk.call("report", id, body.robot, body.outcome)


@routes.put("/{belt}/robots/{robot}/bins", status_code=204, responses=CONFLICT)
async def set_bin(
    desk: BeltDesk, holder: Holder, robot: str, bin: Annotated[Label, Body()], full: Annotated[bool, Body()]
) -> None:
    """While one of a robot's bins is full, that material goes to the other robots."""
    require(holder, robot_holder(desk.belt.name, robot))
    await desk.call("set_bin_full", robot, bin, full)


@routes.get("/{belt}/recipe")
async def recipe(desk: BeltDesk) -> Recipe:
    return await desk.call("recipe")


@routes.put("/{belt}/recipe")
async def set_recipe(desk: BeltDesk, holder: Holder, body: Recipe) -> Recipe:
    """Replace the whole recipe, at once and for good. It needs the site's token."""
    require(holder, OPERATOR)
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
    moments = (None if moment is None else seconds_of(moment) for moment in (since, until))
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
