"""Which of the server's models are loaded: each on demand, until it is idle or another needs its place."""

import asyncio
import os
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from time import monotonic
from typing import Any, NoReturn

from starlette.exceptions import HTTPException

from swarm import AsyncSwarm, InputError, SwarmError, machine
from swarm.checkpoints.open import open_checkpoint, outline_before_download
from swarm.options import Options
from swarm.plan.planner import CONTEXTS, NoRoomError
from swarm.stored import load_stored
from swarm.text.load import load_text
from swarm.text.text import Text
from swarm.wire.address import Address
from swarm_nodes.http.served import Served, log

_LEAST_FREE_BYTES = 300_000_000  # KV caches take their memory as they fill, so models that fitted may cease to


class LoadError(SwarmError):
    """A model did not load, which is no fault of the request that needed it."""


class _Stay:
    """One load of a model. A request counts as its user from the moment that it starts to wait."""

    def __init__(self, load: Coroutine[Any, Any, AsyncSwarm]) -> None:
        self.load, self.users, self.used_at = asyncio.create_task(load), 0, monotonic()
        self.vacant = asyncio.Event()


class Models:
    def __init__(self, sources: Sequence[str], options: Mapping[str, Any], idle_seconds: float | None = None) -> None:
        """Checks every model, and downloads no weights."""
        self._options, self._idle_seconds = options, idle_seconds
        self._one_at_a_time = _uses_daemons(Options(**options))
        self._served = [Served(_name(each), each, _longest_context(each, options.get("context"))) for each in sources]
        names = [each.name for each in self]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two models would be called {twice[0]}: give it once, or rename a file or folder")
        self._stays: dict[Served, _Stay] = {}  # those that take new users
        self._turn = asyncio.Lock()  # to load or unload; first come, first served, so no model starves
        self._reading = asyncio.Lock()  # or requests that come together would each read a tokenizer
        self.started = False  # the first model has been loaded
        self.turned_away = 0  # requests that found the queue full

    def __iter__(self) -> Iterator[Served]:
        return iter(self._served)

    def find(self, name: str) -> Served:
        for served in self:
            if name in (served.name, served.source, "") or len(self._served) == 1:
                return served
        raise HTTPException(404, f"there is no model {name[:100]!r}: choose from {', '.join(s.name for s in self)}")

    @asynccontextmanager
    async def using(self, served: Served) -> AsyncIterator[AsyncSwarm]:
        stay = self._stays[served] = self._stays.get(served) or _Stay(self._load(served))
        stay.users += 1
        stay.vacant.clear()
        try:
            yield await asyncio.shield(stay.load)
        finally:
            stay.users, stay.used_at = stay.users - 1, monotonic()
            if not stay.users:
                stay.vacant.set()

    async def text(self, served: Served) -> Text:
        """Its tokenizer and templates. Only a model that has yet to be downloaded is loaded for them."""
        if served.llm:
            return served.llm.text
        async with self._reading:
            served.text = served.text or await asyncio.to_thread(_text_on_disk, served.source)
        if served.text:
            return served.text
        async with self.using(served) as llm:
            return llm.text

    async def keep(self) -> NoReturn:
        """Loads the first model, or raises. Then it unloads models as they become due."""
        async with self.using(self._served[0]):
            self.started = True
        while True:
            await asyncio.sleep(0.5)
            async with self._turn:
                if (loaded := self._loaded()) and (reason := self._due(self._stays[loaded[0]], len(loaded))):
                    await self._unload(loaded[0], reason)

    def _due(self, stay: _Stay, loaded: int) -> str | None:
        if loaded > 1 and min(pool.free_bytes for pool in machine.pools()) < _LEAST_FREE_BYTES:
            return "memory is short"
        if self._idle_seconds is not None and not stay.users and monotonic() - stay.used_at > self._idle_seconds:
            return "it is idle"
        return None

    def _loaded(self) -> list[Served]:
        """The least missed first."""
        loaded = [served for served in self if served.llm]
        return sorted(loaded, key=lambda served: (self._stays[served].users > 0, self._stays[served].used_at))

    async def _load(self, served: Served) -> AsyncSwarm:
        async with self._turn:
            served.begin_load()
            try:
                while not (llm := await self._try_load(served)):
                    await self._unload(self._loaded()[0], f"{served.name} needs its place")
            except Exception as error:
                served.state, served.error = "unloaded", str(error)
                del self._stays[served]
                raise LoadError(f"cannot load {served.name}: {error}") from error
            served.state, served.llm = "ready", llm
            log.info("%s: ready after %.1f s", served.name, llm.load_seconds)
            return llm

    async def _try_load(self, served: Served) -> AsyncSwarm | None:
        """None if a loaded model is in its way. To fit beside one, the planner would also shorten the context."""
        if (crowded := bool(self._loaded())) and self._one_at_a_time:
            return None
        try:
            llm = await AsyncSwarm(served.source, observer=served, **self._options)
        except NoRoomError:
            if crowded:
                return None
            raise
        if crowded and llm.plan.context < self._options.get("context", min(CONTEXTS[0], llm.model.max_context)):
            await llm.close()
            return None
        return llm

    async def _unload(self, served: Served, reason: str) -> None:
        """Its users finish first. Later ones wait for its next load."""
        await self._stays.pop(served).vacant.wait()
        llm, served.llm, served.state = served.llm, None, "unloaded"
        assert llm
        served.expected_context = llm.plan.context
        await llm.close()
        log.info("%s: unloaded, since %s", served.name, reason)


def _name(source: str) -> str:
    """A hub id as it is, and of a path only the end, which is all that clients need to learn."""
    path = Path(os.path.abspath(os.path.expanduser(source)))  # noqa: PTH100, PTH111 (a link keeps its own name)
    return path.name.removesuffix(".gguf") if path.exists() else source


def _longest_context(source: str, asked: int | None) -> int:
    longest = (outline_before_download(source) or open_checkpoint(source)).model.max_context
    if asked and asked > longest:
        raise InputError(f"a context of {asked} tokens is more than the {longest} of {source}: ask for less")
    return asked or longest


def _text_on_disk(source: str) -> Text | None:
    return None if outline_before_download(source) else load_text(open_checkpoint(source).text_source)


def _uses_daemons(options: Options) -> bool:
    """A daemon holds one model at a time, whereas this machine can start workers for each."""
    named = any(isinstance(member, Address) for member in options.members())
    return named or bool(options.ray) or (not options.local and load_stored().paired)
