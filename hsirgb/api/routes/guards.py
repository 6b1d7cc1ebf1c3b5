"""What the routes share: who is calling, and about which belt."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from hsirgb.api.access import OPERATOR
from hsirgb.api.desk import Desk
from hsirgb.errors import NotFoundError

LARGEST_ID = 2**53

REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The body cannot be read."},
    401: {"description": "The token is missing or wrong."},
    403: {"description": "This token may not do this."},
    404: {"description": "There is no such belt, robot, bin or target."},
    413: {"description": "The body is too large."},
    503: {"description": "That part of the cell is starting again."},
}
CONFLICT: dict[int | str, dict[str, Any]] = {409: {"description": "It contradicts the state of the cell."}}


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
Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]


def guarded(prefix: str, title: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[title], dependencies=[Depends(_holder)], responses=REFUSALS)


def require(holder: str, needed: str) -> None:
    if holder not in (OPERATOR, needed):
        raise HTTPException(403, f"this is the token of {holder}, and that of {needed} is needed")


def seconds_of(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
