"""Bounds what requests can take: how many are held at once, how large each is, and how slow its client may be."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NoReturn

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Send

from swarm import BusyError, InputError
from swarm_nodes.http.models import Models
from swarm_nodes.http.served import log
from swarm_tools.dialects.exchange import Exchange

MOST_BODY_BYTES = 8 << 20
_BODY_SECONDS, _READER_SECONDS = 60, 60.0

Dialect = Callable[[object], Exchange]


class Intake:
    def __init__(self, models: Models, places: int) -> None:
        self._models, self._places, self._taken = models, places, 0

    @asynccontextmanager
    async def admit(self, request: Request, dialect: Dialect) -> AsyncIterator[Exchange]:
        if self._taken == self._places:
            self._models.turned_away += 1
            raise BusyError(f"{self._places} requests are running or waiting already: try again shortly")
        self._taken += 1
        try:
            yield await asyncio.to_thread(_parse, await _read(request), dialect)
        finally:
            self._taken -= 1


async def send_in_time(send: Send, message: Message) -> None:
    """Sending waits only while what went before lies unread. A client that leaves it so counts as gone."""
    try:
        async with asyncio.timeout(_READER_SECONDS):
            await send(message)
    except TimeoutError:
        log.warning("dropped a client that left its answer unread for %.0f s", _READER_SECONDS)
        raise ClientDisconnect from None


async def _read(request: Request) -> bytearray:
    body = bytearray()
    _check_size(int(request.headers.get("content-length", 0)))
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {_BODY_SECONDS} s: send it again") from None
    return body


def _check_size(size: int) -> None:
    if size > MOST_BODY_BYTES:
        raise HTTPException(413, f"the body has over {MOST_BODY_BYTES >> 20} MiB: send less")


def _parse(body: bytearray, dialect: Dialect) -> Exchange:
    try:
        request = json.loads(body, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not JSON ({error}): correct it") from None
    return dialect(request)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no number")
