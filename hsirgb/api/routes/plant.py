"""What supervision calls: health, metrics, and the rollout of models."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from hsirgb.api.access import OPERATOR
from hsirgb.api.metrics import exposition
from hsirgb.api.routes.guards import CONFLICT, BeltDesk, Holder, guarded, require
from hsirgb.pipeline.health import Health, Models

probes = APIRouter(tags=["Plant"])
routes = guarded("", "Plant")


async def _healths(request: Request) -> dict[str, Health]:
    desks = request.app.state.desks
    return dict(zip(desks, await asyncio.gather(*(desk.health() for desk in desks.values())), strict=True))


@probes.get("/healthz", responses={503: {"description": "No belt is running."}})
async def healthz(request: Request, response: Response) -> dict[str, bool]:
    """Whether any belt runs, whatever its sensors do. It needs no token."""
    running = any(health.running for health in (await _healths(request)).values())
    response.status_code = 200 if running else 503
    return {"running": running}


@probes.get("/readyz", responses={503: {"description": "A belt cannot sort."}})
async def readyz(request: Request, response: Response) -> dict[str, bool]:
    """Whether every belt can sort: its stages are up, and its sensors send what it can use. It needs no token."""
    ready = all(health.ready for health in (await _healths(request)).values())
    response.status_code = 200 if ready else 503
    return {"ready": ready}


@routes.get("/v1/belts/{belt}/health")
async def health(desk: BeltDesk) -> Health:
    """The belt's alarms, and the work of each stage."""
    return await desk.health()


@routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    statuses = await asyncio.gather(*(desk.status() for desk in request.app.state.desks.values()))
    return Response(exposition(await _healths(request), statuses), media_type=CONTENT_TYPE_LATEST)


@routes.get("/v1/models")
async def models(request: Request) -> Models:
    return await request.app.state.keeper("models")


@routes.post("/v1/models/rollout", responses=CONFLICT)
async def roll_out(request: Request, holder: Holder) -> Models:
    """Make the site's files live. Each belt changes over once a detector for them is ready."""
    require(holder, OPERATOR)
    return await request.app.state.keeper("roll_out")


@routes.post("/v1/models/rollback", responses=CONFLICT)
async def roll_back(request: Request, holder: Holder) -> Models:
    """Go back to the release before, and put its files back in the site."""
    require(holder, OPERATOR)
    return await request.app.state.keeper("roll_back")


@routes.put("/v1/models/replicas")
async def scale(request: Request, holder: Holder, replicas: Annotated[int, Body(embed=True, ge=1, le=64)]) -> Models:
    """How many detector replicas each model has, until the plant is stopped."""
    require(holder, OPERATOR)
    return await request.app.state.keeper("scale", replicas)
