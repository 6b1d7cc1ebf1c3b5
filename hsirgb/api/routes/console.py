"""What the console calls. `review` serves a capture's objects too; the rest needs a running belt."""

import asyncio
import time
from datetime import datetime
from typing import Annotated

from fastapi import Body, Depends, Query, Request, Response
from pydantic import BaseModel

from hsirgb.api.access import OPERATOR
from hsirgb.api.routes.guards import BeltDesk, Holder, Id, guarded, require, seconds_of
from hsirgb.errors import BadDataError
from hsirgb.picking.export import shift_report
from hsirgb.picking.targets import BeltStatus, GalleryPage, Reviewed, Shift, Target
from hsirgb.pipeline.layout import Layout
from hsirgb.pipeline.views import BeltView
from hsirgb.site.settings import UNKNOWN, Label

SHIFT_S, LONGEST_SHIFT_S = 8 * 3600, 24 * 3600

review = guarded("/v1", "Console")
routes = guarded("/v1/belts/{belt}", "Console")


class Session(BaseModel):
    holder: str
    may_edit: bool
    belts: list[str]


class Glance(BaseModel):
    status: BeltStatus
    targets: list[Target]
    view: BeltView | None


class TargetStory(BaseModel):
    target: Target
    seen: Reviewed | None


@review.get("/session")
async def session(request: Request, holder: Holder) -> Session:
    return Session(holder=holder, may_edit=holder == OPERATOR, belts=list(request.app.state.desks))


@review.get("/belts/{belt}/layout")
async def layout(desk: BeltDesk) -> Layout:
    return await desk.runner("layout")


@review.get("/belts/{belt}/review")
async def gallery(
    desk: BeltDesk, labelled: bool = False, limit: Annotated[int, Query(ge=1, le=100)] = 48
) -> GalleryPage:
    """Objects to label, the least certain first; or those that were labelled last."""
    return await desk.call("gallery.page", labelled, limit)


@review.put("/belts/{belt}/review/{id}")
async def set_label(
    desk: BeltDesk, holder: Holder, id: Id, label: Annotated[Label | None, Body(embed=True)]
) -> Reviewed:
    """Say what an object really is, or take that back with null. It is on disk before the answer."""
    require(holder, OPERATOR)
    if label is not None and label.strip().upper() in (UNKNOWN, ""):
        raise BadDataError(f"{UNKNOWN} is not a material; name what it is, or call it OTHER")
    return await desk.call("gallery.set_label", id, label and label.strip())


@routes.get("/view")
async def view(desk: BeltDesk, pictures: bool = True) -> Glance:
    """The belt as it is now. Nothing is drawn unless this is called, so a console that stalls costs nothing."""
    seen = desk.runner("view") if pictures else asyncio.sleep(0)
    (status, targets), belt_view = await asyncio.gather(desk.call("glance"), seen)
    return Glance(status=status, targets=targets, view=belt_view)


@routes.get("/targets/{id}")
async def story(desk: BeltDesk, id: Id) -> TargetStory:
    """What became of one object and, while the gallery has it, what each camera saw."""
    target, seen = await desk.call("story", id)
    return TargetStory(target=target, seen=seen)


async def _shift(desk: BeltDesk, since: datetime | None = None, until: datetime | None = None) -> Shift:
    until_s = seconds_of(until) if until else time.time()
    since_s = seconds_of(since) if since else until_s - SHIFT_S
    if not 0 <= until_s - since_s <= LONGEST_SHIFT_S + 60:
        raise BadDataError("a shift ends after it starts, and lasts 24 hours at most")
    return await desk.call("history.shift", since_s, until_s)


@routes.get("/shift")
async def shift(figures: Annotated[Shift, Depends(_shift)]) -> Shift:
    """The figures of a shift: the last eight hours, unless told otherwise. They are kept for 31 days."""
    return figures


@routes.get("/shift.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
async def report(desk: BeltDesk, figures: Annotated[Shift, Depends(_shift)]) -> Response:
    """The same, for a spreadsheet."""
    return Response(shift_report(desk.belt.name, figures).encode("utf-8-sig"), media_type="text/csv")
