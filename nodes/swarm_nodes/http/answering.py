"""A route that has a model answer, in one of the APIs' dialects."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from swarm import Answer, Piece, SwarmError
from swarm.async_api import Stream
from swarm_nodes.http.errors import json_response
from swarm_nodes.http.events import EventStream
from swarm_nodes.http.intake import Dialect, Intake, send_in_time
from swarm_nodes.http.models import Models
from swarm_nodes.http.served import Served, log
from swarm_tools.dialects.exchange import Exchange

OnPiece = Callable[[int, Piece], None]


class Answering:
    """An ASGI application, so that a request keeps its place until its last byte is sent or its client leaves."""

    def __init__(self, dialect: Dialect, models: Models, intake: Intake) -> None:
        self._dialect, self._models, self._intake = dialect, models, intake

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        async with self._intake.admit(request, self._dialect) as exchange:
            responding = asyncio.create_task(self._respond(exchange, request, partial(send_in_time, send)))
            leaving = asyncio.ensure_future(receive())  # after the body, the only message is that the client has left
            try:
                await asyncio.wait([responding, leaving], return_when=asyncio.FIRST_COMPLETED)
                if responding.done():
                    with suppress(ClientDisconnect):
                        responding.result()
            finally:
                responding.cancel()
                leaving.cancel()

    async def _respond(self, exchange: Exchange, request: Request, send: Send) -> None:
        served = self._models.find(exchange.model)
        exchange.model = served.name
        if exchange.skipped:
            log.info("%s: skipping %.500r", served.name, ", ".join(dict.fromkeys(exchange.skipped)))
        if exchange.streamed:
            stream = EventStream(exchange, request, send)
            await stream.follow(self._answer(served, exchange, stream.add))
        else:
            answers = await self._answer(served, exchange, lambda *_: None)
            await json_response(exchange.reply(answers))(request.scope, request.receive, send)

    async def _answer(self, served: Served, exchange: Exchange, on_piece: OnPiece) -> list[Answer]:
        with _counted(served):
            async with self._models.using(served) as llm, AsyncExitStack() as cleanup:
                streams = [await cleanup.enter_async_context(aclosing(await each)) for each in exchange.ask(llm, True)]
                readers = [asyncio.create_task(_read(served, *each, on_piece)) for each in enumerate(streams)]
                try:
                    return await asyncio.gather(*readers)
                finally:
                    for reader in readers:
                        reader.cancel()
                    await asyncio.wait(readers)


async def _read(served: Served, index: int, stream: Stream, on_piece: OnPiece) -> Answer:
    async for piece in stream:
        served.tally.new_tokens += piece.token is not None
        on_piece(index, piece)
    answer = piece.answer
    assert answer
    served.tally.add(answer)
    counts = answer.prompt_tokens, answer.cached_tokens, len(answer.tokens), answer.decode_tokens_per_second
    log.info("%s: read %d tokens (%d cached), and wrote %d at %.1f tokens/s", served.name, *counts)
    return answer


@contextmanager
def _counted(served: Served) -> Iterator[None]:
    served.tally.active += 1
    outcome = "dropped"
    try:
        yield
        outcome = "answered"
    except Exception as error:
        outcome = "failed"
        log.warning("%s: %.500s", served.name, error, exc_info=not isinstance(error, SwarmError))
        raise
    finally:
        served.tally.active -= 1
        served.tally.requests[outcome] += 1
