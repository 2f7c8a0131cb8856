"""The two things to ask of a model: to continue some tokens, or to score them.

The engine's thread feeds a request its logits. The caller's thread iterates over what comes of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from swarm.generation.candidates import Candidates, Want
from swarm.generation.sampling import Sampler
from swarm.generation.scheduler import Sequence

Item = TypeVar("Item")
Rows = NDArray[np.float32]


class Request(Sequence, Generic[Item]):
    def __init__(self, tokens: list[int], first_output: int) -> None:
        super().__init__(list(tokens), first_output)
        self.finished = False
        self.replica: int | None = None  # if it must run on a given one
        self.on_news: Callable[[], None] = lambda: None  # for a reader that cannot block; the engine's thread calls it
        self._items: SimpleQueue[Item | BaseException | None] = SimpleQueue()

    def restart(self) -> None:
        """The KV cache is gone, and with it any step that was under way."""
        self.scheduled, self.next_output = 0, len(self.tokens) - 1

    def emit(self, item: Item) -> None:
        self._items.put(item)
        self.on_news()

    def end(self, error: BaseException | None = None) -> None:
        self._items.put(error)
        self.finished = True
        self.on_news()

    @property
    def has_news(self) -> bool:
        """Whether the next step of iteration returns at once."""
        return not self._items.empty()

    def __iter__(self) -> Iterator[Item]:
        while True:
            try:
                item = self._items.get(timeout=0.2)  # on Windows, Ctrl-C can't end an endless wait
            except Empty:
                continue
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item


class Scoring(Request[Rows]):
    """Yields the logits of the positions from `first_output` on, some rows at a time, each batch through `reduce`."""

    def __init__(
        self, tokens: list[int], first_output: int, reduce: Callable[[Rows], Rows] = lambda rows: rows
    ) -> None:
        super().__init__(tokens, first_output)
        self._remaining, self._reduce = len(tokens) - first_output, reduce

    def restart(self) -> None:
        self.scheduled, self.next_output = 0, len(self.tokens) - self._remaining

    def accept(self, logits: Rows) -> None:
        self.emit(self._reduce(logits))
        self._remaining -= len(logits)
        if not self._remaining:
            self.end()


class Drawing(Request[Item], ABC):
    """Draws a token whenever the model has seen all that it has."""

    def __init__(self, prompt: list[int], sampler: Sampler) -> None:
        super().__init__(prompt, len(prompt) - 1)
        self.sampler = sampler

    @property
    def draft_room(self) -> int:
        """How many tokens may be guessed after the next one."""
        return 0

    def wants(self, end: int, outputs: int, draft: tuple[int, ...]) -> Iterable[Want]:
        """For the `outputs` rows before position `end`."""
        return self.sampler.wants(draft)

    def note(self, parts: tuple[Candidates, ...]) -> bool:
        """Takes the answers for its next row, if that is no row to draw from."""
        return False

    @abstractmethod
    def accept(self, token: int) -> None: ...
