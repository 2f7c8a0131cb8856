"""The Python API for asyncio. Waiting takes no thread: the engine wakes the loop."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Literal, Self, overload

from swarm.api import Swarm
from swarm.calls import Call, Messages, Pair, Prompt, Prompts, Result
from swarm.errors import InputError, SwarmError
from swarm.generation.answers import Answer, Piece
from swarm.generation.likelihood import Score
from swarm.generation.requests import Request, Rows
from swarm.generation.stopwatch import Rates
from swarm.model.description import Model
from swarm.plan.plan import Plan
from swarm.root.deployment import DeviceUsage
from swarm.root.status import Status
from swarm.text.text import Text

Later = Coroutine[Any, Any, Result]
_BUNCH_SECONDS = 0.05  # faster pieces come several at a time: each waking of the loop takes a core from the model


class Stream:
    """An answer's pieces, for `async for`. Awaiting it first checks and queues the request, and waits for no token."""

    def __init__(self, pieces: AsyncGenerator[Piece | None, None]) -> None:
        self._pieces, self._started = pieces, False

    def __await__(self) -> Generator[Any, None, Self]:
        if not self._started:
            self._started = True
            yield from anext(self._pieces, None).__await__()
        return self

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Piece:
        await self
        piece = await anext(self._pieces)
        assert piece
        return piece

    async def aclose(self) -> None:
        """Stops the computation."""
        await self._pieces.aclose()


class AsyncSwarm:
    """`Swarm`, with methods to await. `async with` or `await` loads the model. Given a `Swarm`, it shares that one."""

    def __init__(self, model: str | os.PathLike[str] | Swarm, **options: Any) -> None:
        if isinstance(model, Swarm) and options:
            raise InputError(f"a Swarm that is loaded cannot take the option {min(options)!r}: give it to that Swarm")
        self._swarm = model if isinstance(model, Swarm) else None
        self._load = (lambda: model) if isinstance(model, Swarm) else partial(Swarm, model, **options)
        self._loading = asyncio.Lock()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        async with self._loading:  # if cancelled, the thread finishes, and its Swarm closes as garbage
            self._swarm = self._swarm or await asyncio.to_thread(self._load)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._swarm:
            await asyncio.to_thread(self._swarm.close)

    @property
    def swarm(self) -> Swarm:
        """The blocking form, for threads."""
        if not self._swarm:
            raise SwarmError("this AsyncSwarm is not loaded: enter it with `async with`, or await it")
        return self._swarm

    @property
    def plan(self) -> Plan:
        return self.swarm.plan

    def status(self) -> Status:
        return self.swarm.status()

    @property
    def model(self) -> Model:
        return self.swarm.model

    @property
    def text(self) -> Text:
        return self.swarm.text

    @property
    def fingerprint(self) -> str:
        return self.swarm.fingerprint

    @property
    def load_seconds(self) -> float:
        return self.swarm.load_seconds

    @property
    def bytes_pushed(self) -> int:
        return self.swarm.bytes_pushed

    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[True], **options: Any) -> Stream: ...
    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[False] = False, **options: Any) -> Later[Answer]: ...
    @overload
    def generate(self, prompt: Prompts, **options: Any) -> Later[list[Answer]]: ...

    def generate(self, prompt: Any, *, stream: bool = False, **options: Any) -> Stream | Later[Any]:
        prepare = partial(self.swarm.calls.generate, prompt, stream, **options)
        return Stream(self._stream(prepare)) if stream else self._run(prepare)

    @overload
    def chat(self, messages: Messages, *, stream: Literal[True], **options: Any) -> Stream: ...
    @overload
    def chat(self, messages: Messages, *, stream: Literal[False] = False, **options: Any) -> Later[Answer]: ...
    @overload
    def chat(self, messages: Sequence[Messages], **options: Any) -> Later[list[Answer]]: ...

    def chat(
        self, messages: Any, *, stream: bool = False, think: bool | str | None = None, **options: Any
    ) -> Stream | Later[Any]:
        prepare = partial(self.swarm.calls.chat, messages, stream, think, **options)
        return Stream(self._stream(prepare)) if stream else self._run(prepare)

    async def count_tokens(self, messages: Messages, **options: Any) -> int:
        return await asyncio.to_thread(self.swarm.count_tokens, messages, **options)

    async def logits(self, tokens: Prompt, *, start: int = 0) -> Rows:
        return await self._run(partial(self.swarm.calls.logits, tokens, start))

    async def score(self, pairs: Iterable[Pair]) -> list[Score]:
        return await self._run(partial(self.swarm.calls.score, pairs))

    async def time_steps(self, depth: int, prompt_tokens: int, new_tokens: int, streams: int = 1) -> Rates:
        timings = self.swarm.calls.timings(depth, prompt_tokens, new_tokens, streams)
        return Rates(await self._run(timings.__next__), await self._run(timings.__next__))

    async def usage(self) -> list[DeviceUsage]:
        return await asyncio.to_thread(self.swarm.usage)

    async def _run(self, prepare: Callable[[], Call[Result]]) -> Result:
        call = await asyncio.to_thread(prepare)  # tokenizing a long prompt would hold up the loop
        with self.swarm.calls.running(call):
            for request in call.requests:
                await _until(request, lambda request: request.finished)
            return call.result()

    async def _stream(self, prepare: Callable[[], Call[Any]]) -> AsyncGenerator[Piece | None, None]:
        """Yields None once the request is queued, and then its pieces."""
        call = await asyncio.to_thread(prepare)
        (request,) = call.requests
        with self.swarm.calls.running(call):
            yield None
            await _until(request, lambda request: request.has_news)
            for piece in request:
                yield piece
                if not request.has_news:
                    await _until(request, partial(_has_news_after, monotonic() + _BUNCH_SECONDS))


def _has_news_after(moment: float, request: Request[Any]) -> bool:
    return request.finished or (request.has_news and monotonic() >= moment)


async def _until(request: Request[Any], ready: Callable[[Request[Any]], bool]) -> None:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        if ready(request):
            with suppress(RuntimeError):  # a closed loop must not stop the engine
                loop.call_soon_threadsafe(woken.set)

    request.on_news = wake
    try:
        while not ready(request):
            await woken.wait()
            woken.clear()
    finally:
        request.on_news = lambda: None
