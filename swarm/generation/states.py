"""The slots of recurrent states: which sequence has which, and which snapshots are worth keeping.

A state can't be cut back to a prefix as a KV cache can. So a sequence leaves snapshots at the ends of some pages, under
those pages' keys, and another can start only at one of them.
"""

import heapq
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from swarm_kernels.backend import PAGE_TOKENS, UNSETTLED_ROWS, State

_MOST_SNAPSHOTS = 24
_OPENING_TOKENS = 8  # a chat prompt ends by opening the answer, in words that the history will not repeat
_QUESTION_TOKENS = 256  # a long prompt may come again with another question at its end


@dataclass
class _Held:
    state: State | None  # the latest; at first a snapshot, or nothing
    landmarks: set[int]  # where it leaves snapshots that stay
    slot: int | None = None  # its own
    latest: bytes = b""  # the key of its one snapshot that moves along with it, until another asks for that

    @property
    def position(self) -> int:
        return self.state.position if self.state else 0


class StateTable:
    def __init__(self, slots: int) -> None:
        self._held: dict[Hashable, _Held] = {}
        self._snapshots: dict[bytes, int] = {}  # least recently used first
        self._free = list(range(slots))  # lowest first, since a slot takes memory only once it is used
        self._read: set[int] = set()  # by the step that is being put together
        self._written: set[int] = set()

    def begin_step(self) -> None:
        self._read, self._written = set(), set()

    def knows(self, keys: Sequence[bytes], count: int) -> bool:
        """Whether a sequence could start after `count` pages without computing them."""
        return not count or keys[count - 1] in self._snapshots

    def share(self, owner: Hashable, keys: Sequence[bytes], count: int, length: int, seen_before: int) -> None:
        """Starts a prompt of this length after `count` pages. Another parted from it after `seen_before` pages."""
        ends = [length - _OPENING_TOKENS, length - _QUESTION_TOKENS if length > 2 * _QUESTION_TOKENS else 0]
        landmarks = {seen_before * PAGE_TOKENS, *(end - end % PAGE_TOKENS for end in ends)}
        self._held[owner] = _Held(State(count * PAGE_TOKENS, self._keep(keys[count - 1])) if count else None, landmarks)

    def is_ready(self, owner: Hashable) -> bool:
        """It is not, if this very step makes the snapshot that it starts from."""
        state = self._held[owner].state
        return not state or state.slot not in self._written

    def holds(self, owner: Hashable, position: int) -> bool:
        """Whether the owner can still go back to this position."""
        return owner not in self._held or self._held[owner].position <= position

    def has_room(self, owner: Hashable, start: int, end: int) -> bool:
        return self._held[owner].slot is not None or bool(self._free) or self._oldest() is not None

    def take(self, owner: Hashable, end: int, settled: int, keys: Sequence[bytes]) -> tuple[State, ...]:
        """The states of a run up to `end`. The tokens after the first `settled` may yet be taken back."""
        held = self._held[owner]
        if held.slot is None:
            held.slot = self._next_slot()
        first = held.state or State(0, held.slot)
        self._read.add(first.slot)
        held.state = State(max(first.position, min(end, settled), end - UNSETTLED_ROWS), held.slot)
        page_ends = range(first.position // PAGE_TOKENS + 1, min(held.position // PAGE_TOKENS, len(keys)) + 1)
        wanted = [count for count in page_ends if count * PAGE_TOKENS in held.landmarks or count == page_ends[-1]]
        snapshots = [self._snapshot(held, keys[count - 1], count * PAGE_TOKENS) for count in wanted]
        return first, *filter(None, snapshots), held.state

    def release(self, owner: Hashable) -> None:
        if (held := self._held.pop(owner, None)) and held.slot is not None:
            heapq.heappush(self._free, held.slot)

    def _snapshot(self, held: _Held, key: bytes, position: int) -> State | None:
        """None, if there is one already or no room for it."""
        if key in self._snapshots:
            self._keep(key)
            return None
        if held.latest:
            self._forget(held.latest)
        if len(self._snapshots) >= _MOST_SNAPSHOTS or not self._free:
            if (oldest := self._oldest()) is None:
                return None
            self._forget(oldest)
        slot = self._snapshots[key] = self._next_slot()
        self._written.add(slot)
        held.latest = b"" if position in held.landmarks else key
        return State(position, slot)

    def _keep(self, key: bytes) -> int:
        slot = self._snapshots[key] = self._pop(key)
        return slot

    def _next_slot(self) -> int:
        if not self._free and (oldest := self._oldest()):
            self._forget(oldest)
        return heapq.heappop(self._free)

    def _oldest(self) -> bytes | None:
        """Of the snapshots that neither this step nor a sequence about to start needs."""
        needed = self._read | self._written | {held.state.slot for held in self._held.values() if held.state}
        return next((key for key, slot in self._snapshots.items() if slot not in needed), None)

    def _forget(self, key: bytes) -> None:
        heapq.heappush(self._free, self._pop(key))

    def _pop(self, key: bytes) -> int:
        for held in self._held.values():
            held.latest = b"" if held.latest == key else held.latest
        return self._snapshots.pop(key)
