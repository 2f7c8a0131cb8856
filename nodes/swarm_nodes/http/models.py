"""Which of the server's models are loaded: each on demand, until it is idle or another needs its place."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from swarm import AsyncSwarm
from swarm_nodes.http.served import Served


class Models:
    def __init__(self, sources: Sequence[str], options: Mapping[str, Any], idle_seconds: float | None = None) -> None:
        self._served, self._options = [Served(Path(source).name, source) for source in sources], options

    def __iter__(self) -> Iterator[Served]:
        return iter(self._served)

    @asynccontextmanager
    async def using(self, served: Served) -> AsyncIterator[AsyncSwarm]:
        if not served.llm:
            served.begin_load()
            served.llm = await AsyncSwarm(served.source, observer=served, **self._options)
            served.state = "ready"
        yield served.llm

    async def close(self) -> None:
        await asyncio.gather(*(served.llm.close() for served in self if served.llm))
