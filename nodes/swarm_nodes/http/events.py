"""Sends an answer as server-sent events, and is never silent for long."""

import asyncio
import json
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from starlette.requests import Request
from starlette.types import Send

from swarm import Answer, Piece
from swarm_nodes.http.errors import describe
from swarm_tools.dialects.exchange import Exchange, Json

HEARTBEAT_SECONDS = 5.0
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the events back
]


class EventStream:
    """The status waits for the first token or heartbeat, so that a failure before then gets its own."""

    def __init__(self, exchange: Exchange, request: Request, send: Send) -> None:
        self._exchange, self._request, self._send = exchange, request, send
        self._unsent: list[Json | str] = list(exchange.opening())
        self._news, self._begun = asyncio.Event(), False

    def add(self, index: int, piece: Piece) -> None:
        """Never waits, so a slow reader holds up nothing but itself."""
        for event in self._exchange.events(index, piece):
            self._unsent.append(event)
            self._news.set()

    async def follow(self, answering: Awaitable[Sequence[Answer]]) -> None:
        work = asyncio.ensure_future(answering)
        work.add_done_callback(lambda _: self._news.set())
        try:
            while not await self._wait(work):
                await self._flush(more=True)
        finally:
            work.cancel()
        try:
            self._unsent += self._exchange.closing(work.result())
        except Exception as error:
            if not self._begun:
                raise
            self._unsent += self._exchange.failure(describe(error, self._request)[1])
        await self._flush(more=False)

    async def _wait(self, work: asyncio.Future[Sequence[Answer]]) -> bool:
        """Until there is something to send. Says whether the work has ended."""
        with suppress(TimeoutError):
            async with asyncio.timeout(HEARTBEAT_SECONDS):
                await self._news.wait()
        if not self._news.is_set():
            self._unsent += self._exchange.heartbeat()
        self._news.clear()
        return work.done()

    async def _flush(self, more: bool) -> None:
        body, self._unsent = "".join(map(_framed, self._unsent)).encode(), []
        if not self._begun:
            self._begun = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        await self._send({"type": "http.response.body", "body": body, "more_body": more})


def _framed(event: Json | str) -> str:
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
