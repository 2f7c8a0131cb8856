"""The page tables of one kind of KV cache: which sequence holds which pages."""

import heapq
from collections.abc import Hashable
from dataclasses import dataclass, field

from swarm_kernels.backend import seen_pages


@dataclass
class _Held:
    first: int = 0  # how many of the sequence's pages have left the window
    pages: list[int] = field(default_factory=list)


class PageTable:
    """With a window, a sequence holds only the pages that its next rows can see."""

    def __init__(self, pages: int, window: int = 0) -> None:
        self._pages, self._window = pages, window
        self._held: dict[Hashable, _Held] = {}
        self._untouched = 0  # pages from here on were never used, so they take no memory
        self._freed: list[int] = []

    def has_room(self, owner: Hashable, start: int, end: int) -> bool:
        spare = len(self._freed) + self._pages - self._untouched
        return len(seen_pages(start, end, self._window)) <= len(self._held.get(owner, _Held()).pages) + spare

    def take(self, owner: Hashable, start: int, end: int) -> tuple[int, ...]:
        """The pages that the rows from `start` to `end` see. The owner's earlier ones are freed."""
        held, seen = self._held.setdefault(owner, _Held()), seen_pages(start, end, self._window)
        self._free(held.pages[: seen.start - held.first])
        held.first, held.pages = seen.start, held.pages[seen.start - held.first :]
        held.pages += [self._next_page() for _ in seen[len(held.pages) :]]
        return tuple(held.pages)

    def release(self, owner: Hashable) -> None:
        self._free(self._held.pop(owner, _Held()).pages)

    def _next_page(self) -> int:
        if self._freed:
            return heapq.heappop(self._freed)
        self._untouched += 1
        return self._untouched - 1

    def _free(self, pages: list[int]) -> None:
        for page in pages:
            heapq.heappush(self._freed, page)
