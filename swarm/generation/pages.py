"""The page tables of one kind of KV cache: which sequences hold which pages, and which pages are worth keeping."""

import heapq
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from swarm_kernels.backend import PAGE_TOKENS, pages_for, seen_pages

_KEPT_TOKENS = 8192  # or twice the longest sequence so far: pages that nobody holds are kept up to this


@dataclass
class _Held:
    first: int = 0  # how many of the sequence's pages have left the window
    pages: list[int] = field(default_factory=list)
    named: int = 0  # how many were offered for sharing


class PageTable:
    """A full page has a key, which stands for all the tokens up to its end. Any sequence with that key may share it.

    With a window, a sequence holds only the pages that its next rows can see.
    """

    def __init__(self, pages: int, window: int = 0) -> None:
        self.size, self.window = pages, window
        self._held: dict[Hashable, _Held] = {}
        self._holders: Counter[int] = Counter()
        self._by_key: dict[bytes, int] = {}
        self._keys: dict[int, bytes] = {}
        self._idle: dict[int, None] = {}  # have a key and no holder; least recently used first
        self._most_idle = pages_for(_KEPT_TOKENS)
        self._freed: list[int] = []
        self._untouched = 0  # pages from here on were never used, so they take no memory

    def has(self, key: bytes) -> bool:
        return key in self._by_key

    def knows(self, keys: Sequence[bytes], count: int) -> bool:
        """Whether a sequence could start after `count` pages without computing them."""
        return all(self.has(keys[index]) for index in self._seen_after(count))

    def share(self, owner: Hashable, keys: Sequence[bytes], count: int) -> None:
        seen = self._seen_after(count)
        held = self._held[owner] = _Held(seen.start, [self._by_key[keys[index]] for index in seen], count)
        self._holders.update(held.pages)
        for page in held.pages:
            self._idle.pop(page, None)

    def holds(self, owner: Hashable, position: int) -> bool:
        """Whether the owner still has what the row at this position sees."""
        return self._held.get(owner, _Held()).first <= seen_pages(position, position + 1, self.window).start

    def has_room(self, owner: Hashable, start: int, end: int) -> bool:
        held, seen = self._held.get(owner, _Held()), seen_pages(start, end, self.window)
        passed = held.pages[: seen.start - held.first]
        spare = self.size - len(self._holders) + sum(self._holders[page] == 1 for page in passed)
        return len(seen) <= len(held.pages) - len(passed) + spare

    def take(self, owner: Hashable, start: int, end: int, keys: Sequence[bytes]) -> tuple[int, ...]:
        """The pages that the rows from `start` to `end` see. Those that they fill get their `keys`, if they have any.

        Steps run in order, and a layer stores a step's rows before it attends. So these pages can be shared at once.
        """
        held, seen = self._held.setdefault(owner, _Held()), seen_pages(start, end, self.window)
        self._most_idle = max(self._most_idle, 2 * seen.stop)
        self._let_go(held.pages[: seen.start - held.first])
        held.first, held.pages = seen.start, held.pages[seen.start - held.first :]
        held.pages += [self._next_page() for _ in seen[len(held.pages) :]]
        for index in range(held.named, min(end // PAGE_TOKENS, len(keys))):
            if index >= held.first and keys[index] not in self._by_key:
                page = self._by_key[keys[index]] = held.pages[index - held.first]
                self._keys[page] = keys[index]
            held.named = index + 1
        return tuple(held.pages[: len(seen)])

    def release(self, owner: Hashable) -> None:
        self._let_go(self._held.pop(owner, _Held()).pages[::-1])  # so that its end is forgotten before its start

    def _seen_after(self, count: int) -> range:
        return seen_pages(count * PAGE_TOKENS, count * PAGE_TOKENS, self.window)

    def _next_page(self) -> int:
        if not self._freed and self._untouched < self.size:
            self._freed.append(self._untouched)
            self._untouched += 1
        if not self._freed:
            self._forget_oldest()
        page = heapq.heappop(self._freed)
        self._holders[page] = 1
        return page

    def _let_go(self, pages: list[int]) -> None:
        for page in pages:
            self._holders[page] -= 1
            if not self._holders[page]:
                del self._holders[page]
                if page in self._keys:
                    self._idle[page] = None
                else:
                    heapq.heappush(self._freed, page)
        while len(self._idle) > self._most_idle:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        page = next(iter(self._idle))
        del self._idle[page], self._by_key[self._keys.pop(page)]
        heapq.heappush(self._freed, page)
