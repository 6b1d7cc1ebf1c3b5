"""The line protocol, for robot controllers that speak raw TCP. docs/robots.md describes it."""

import asyncio
from contextlib import suppress
from urllib.parse import quote, unquote

from hsirgb.api.access import OPERATOR, Access, robot_holder
from hsirgb.api.desk import MOST_WAIT_S, STATUSES, Desk, status_of
from hsirgb.errors import NotFoundError
from hsirgb.picking.targets import Claim

MOST_CHARACTERS = 80  # the longest string that an ABB controller holds
MOST_CONNECTIONS = 64
GREETING_S, IDLE_S = 10.0, 600.0


class RefusedError(Exception):
    pass


def target_line(claim: Claim) -> str:
    pose = claim.pose
    place = f"{pose.x_mm:.1f} {pose.y_mm:.1f} {pose.z_mm:.0f} {pose.angle_deg:.0f}"
    return f"TARGET {claim.id} {claim.count} {place} {claim.last_count} {quote(claim.bin or '', safe='')}"


def _whole_number(word: str) -> int:
    if not word.isdecimal() or len(word) > 15:
        raise RefusedError(f"400 not a whole number: {word}")
    return int(word)


class Conversation:
    def __init__(self, desks: dict[str, Desk], access: Access, reader: asyncio.StreamReader) -> None:
        self.desks, self.access, self.reader = desks, access, reader
        self.desk: Desk | None = None
        self.robot = ""
        self.claim: Claim | None = None

    async def answer(self, line: str) -> str:
        try:
            return await self._obey(*line.split())
        except RefusedError as error:
            return f"ERROR {error}"
        except tuple(STATUSES) as error:
            return f"ERROR {status_of(error)} {error}"

    async def _obey(self, verb: str, *words: str) -> str:
        match verb.upper(), words:
            case "HELLO", (belt, robot, token):
                self.desk = None
                if self.access.holder(token) not in (OPERATOR, robot_holder(belt, robot)):
                    raise RefusedError("401 the token is wrong")
                if robot_holder(belt, robot) not in self.access.holders:
                    raise NotFoundError("no such belt or robot")
                self.desk, self.robot = self.desks[belt], robot
            case _ if self.desk is None:
                raise RefusedError("401 start with HELLO belt robot token")
            case "CLAIM", () | (_,):
                return await self._claim(self.desk, min(_whole_number(words[0]) / 1000 if words else 0, MOST_WAIT_S))
            case "SIZE", () if self.claim:
                return f"SIZE {self.claim.id} {self.claim.length_mm:.0f} {self.claim.width_mm:.0f}"
            case "PICKED" | "FAILED" | "SKIPPED", (number,):
                await self.desk.call("report", _whole_number(number), self.robot, verb.lower())
            case "FULL" | "EMPTY", (name,):
                await self.desk.call("set_bin_full", self.robot, unquote(name), verb.upper() == "FULL")
            case "PING", ():
                pass
            case _:
                raise RefusedError(f"400 cannot do {verb} with {len(words)} arguments now")
        return "OK"

    async def _claim(self, desk: Desk, wait_s: float) -> str:
        async def has_left() -> bool:
            return self.reader.at_eof()

        self.claim = await desk.claim(self.robot, wait_s, has_left)
        if self.claim is None:
            return "NONE"
        if len(line := target_line(self.claim)) > MOST_CHARACTERS:  # cut short, it could name another bin
            await desk.call("report", self.claim.id, self.robot, "skipped")
            raise RefusedError(f"422 skipped {self.claim.id}: its bin's name is too long for a line")
        return line


async def serve_lines(desks: dict[str, Desk], access: Access, host: str, port: int) -> asyncio.Server:
    places = asyncio.Semaphore(MOST_CONNECTIONS)

    async def talk(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def say(line: str) -> None:
            writer.write(line.encode("ascii", "replace")[:MOST_CHARACTERS] + b"\r\n")
            await asyncio.wait_for(writer.drain(), GREETING_S)

        async def converse() -> None:
            conversation = Conversation(desks, access, reader)
            while True:
                # Controllers end lines with CR, LF or both.
                heard = await asyncio.wait_for(_read_line(reader), IDLE_S if conversation.desk else GREETING_S)
                if heard is None:
                    return await say(f"ERROR 413 a line has {MOST_CHARACTERS} characters at most")
                await say(await conversation.answer(heard))
                if conversation.desk is None:
                    return None

        with suppress(OSError, asyncio.IncompleteReadError):
            if places.locked():
                await say("ERROR 429 too many connections")
            else:
                async with places:
                    await converse()
        writer.close()

    return await asyncio.start_server(talk, host, port)


async def _read_line(reader: asyncio.StreamReader) -> str | None:
    """The next line that is not blank, or None if it is too long."""
    line = ""
    while len(line) <= MOST_CHARACTERS:
        character = (await reader.readexactly(1)).decode("ascii", "replace")
        if character not in "\r\n":
            line += character
        elif line.split():
            return line
        else:
            line = ""
    return None
