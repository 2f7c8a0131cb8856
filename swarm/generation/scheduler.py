"""Decides which rows go into each step, and owns the pages and states. It never sees a tensor."""

import sys
from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar

import xxhash

from swarm.generation.pages import PageTable
from swarm.generation.queue import FairQueue
from swarm.generation.states import StateTable
from swarm_kernels.backend import PAGE_TOKENS, UNSETTLED_ROWS, Capacity, Run, seen_pages

PROMPT_ROWS_BESIDE_ANSWERS = 64  # nearly as efficient as a full step, and a quarter of the pause


@dataclass(eq=False)
class Sequence:
    tokens: list[int]  # whoever samples appends to it
    next_output: int  # logits are wanted from this position on
    scheduled: int = 0  # tokens that are in the KV cache, or on their way there
    shares_pages: bool = True
    cached_tokens: int = 0  # those that it found already computed when it started
    sure: int = sys.maxsize  # if its tokens may be guesses: how many are not
    _keys: list[bytes] = field(default_factory=list)

    @property
    def page_keys(self) -> list[bytes]:
        """One for each full page, standing for all the tokens up to its end."""
        while self.shares_pages and (end := (len(self._keys) + 1) * PAGE_TOKENS) <= len(self.tokens):
            page = array("i", self.tokens[end - PAGE_TOKENS : end]).tobytes()
            self._keys.append(xxhash.xxh3_128_digest(b"".join([*self._keys[-1:], page])))
        return self._keys

    @property
    def is_answering(self) -> bool:
        """At most its last token is still to be computed."""
        return 0 < self.scheduled >= len(self.tokens) - 1


Owner = TypeVar("Owner", bound=Sequence)


class Slot(NamedTuple, Generic[Owner]):
    """A sequence's rows in a step: its own tokens, then any `draft`. The last `outputs` of them give logits."""

    sequence: Owner
    run: Run
    outputs: int
    draft: tuple[int, ...] = ()


@dataclass
class _Room:
    """What is left of the step that is being put together."""

    rows: int
    outputs: int
    pages: list[int]  # of each table. A step may name no more than there are, though sequences that share them could

    def __bool__(self) -> bool:
        return bool(self.rows and self.outputs)


class Scheduler(Generic[Owner]):
    def __init__(self, capacity: Capacity, stages: int = 1) -> None:
        self._capacity, self._stages = capacity, stages
        self.waiting: FairQueue[Owner] = FairQueue()
        self.running: dict[Owner, None] = {}  # oldest first
        self._tables = [PageTable(capacity.pages)]  # in the order of a Run's fields
        if capacity.window:
            self._tables.append(PageTable(capacity.window_pages, capacity.window))
        self._states = StateTable(capacity.slots) if capacity.recurrent else None
        self._caches: list[PageTable | StateTable] = [*self._tables, *filter(None, [self._states])]

    def __len__(self) -> int:
        return len(self.running) + len(self.waiting)

    def add(self, *sequences: Owner) -> None:
        """As one caller of the queue."""
        self.waiting.add(sequences)

    def remove(self, sequence: Owner) -> None:
        """Steps run in order, so its pages can be handed on even while one that uses them is under way."""
        self.waiting.remove(sequence)
        self.running.pop(sequence, None)
        self._release(sequence)

    def rewind(self, sequence: Owner, kept: int) -> None:
        """Forgets the rows after the first `kept`, which were a wrong draft. Its last token gives logits next."""
        sequence.scheduled, sequence.next_output = min(sequence.scheduled, kept), len(sequence.tokens) - 1
        if not all(cache.holds(sequence, sequence.scheduled) for cache in self._caches):
            self._release(sequence)

    def known_tokens(self, sequence: Sequence) -> int:
        """How many of its first tokens need no computing."""
        keys, counts = sequence.page_keys, range(self._seen_before(sequence), -1, -1)
        return PAGE_TOKENS * next(count for count in counts if all(cache.knows(keys, count) for cache in self._caches))

    def answers(self) -> list[Owner]:
        """The sequences that get a token from the next step. A pipeline's are spread over its stages."""
        ready = [each for each in self.running if each.is_answering and each.scheduled < len(each.tokens)]
        return ready[: min(-(-len(self.running) // self._stages), self._capacity.rows, self._capacity.output_rows)]

    def schedule(
        self, propose: Callable[[list[Owner]], Mapping[Owner, tuple[int, ...]]] = lambda _: {}
    ) -> list[Slot[Owner]]:
        """Answers get their row, and what is left goes to drafts and prompts, oldest first."""
        slots: list[Slot[Owner]] = []
        ready, pages = self.answers(), [table.size for table in self._tables]
        answers, drafts = set(ready), propose(ready)
        left = _Room(self._capacity.rows - len(answers), self._capacity.output_rows - len(answers), pages)
        if any(each.is_answering for each in self.running):
            left.rows = min(left.rows, PROMPT_ROWS_BESIDE_ANSWERS)
        if self._states:
            self._states.begin_step()
        for sequence in self._in_order(left):
            if sequence in answers and sequence.scheduled:
                draft = self._fitting(sequence, drafts.get(sequence, ()), left)
                end, left.rows, left.outputs = len(sequence.tokens) + len(draft), left.rows + 1, left.outputs + 1
            elif left and not sequence.is_answering:
                draft, end = (), self._next_chunk(sequence, left)
            else:
                continue
            if not self._admit(sequence, end, left):
                break
            slots.append(slot := self._place(sequence, end, draft))
            left.rows, left.outputs = left.rows - slot.run.count, left.outputs - slot.outputs
        return slots

    def _in_order(self, left: _Room) -> Iterator[Owner]:
        yield from list(self.running)
        while self.waiting and left:
            yield self.waiting.first()

    def _seen_before(self, sequence: Sequence) -> int:
        """How many of its first pages are in the KV cache, short of the rows whose logits it wants."""
        keys = sequence.page_keys[: min(sequence.next_output, len(sequence.tokens) - 1) // PAGE_TOKENS]
        return sum(1 for _ in takewhile(self._tables[0].has, keys))

    def _fitting(self, sequence: Owner, draft: tuple[int, ...], left: _Room) -> tuple[int, ...]:
        length, undoable = len(sequence.tokens), UNSETTLED_ROWS if self._states else len(draft)
        draft = draft[: max(0, min(left.rows, left.outputs, self._capacity.context - length, undoable))]
        recomputing = sequence.next_output >= length  # its token is still on its way
        return draft if draft and not recomputing and self._has_room(sequence, length - 1, length + len(draft)) else ()

    def _next_chunk(self, sequence: Owner, left: _Room) -> int:
        if not sequence.scheduled:
            self._start(sequence)
        start = sequence.scheduled
        return min(len(sequence.tokens), start + left.rows, max(start, sequence.next_output) + left.outputs)

    def _start(self, sequence: Owner) -> None:
        self._release(sequence)
        sequence.scheduled = self.known_tokens(sequence)
        keys, count = sequence.page_keys, sequence.scheduled // PAGE_TOKENS
        for table in self._tables:
            table.share(sequence, keys, count)
        if self._states:
            self._states.share(sequence, keys, count, len(sequence.tokens), self._seen_before(sequence))

    def _admit(self, sequence: Owner, end: int, left: _Room) -> bool:
        named = [len(seen_pages(sequence.scheduled, end, table.window)) for table in self._tables]
        left.pages = [spare - count for spare, count in zip(left.pages, named, strict=True)]
        ready = min(left.pages) >= 0 and (not self._states or self._states.is_ready(sequence))
        admitted = ready and self._make_room(sequence, end)
        if not admitted and sequence not in self.running:
            self._release(sequence)  # what it was about to share
        return admitted

    def _make_room(self, sequence: Owner, end: int) -> bool:
        """When pages or slots run out, the youngest give theirs up. Computing them again gives the same bits."""
        start, length = sequence.scheduled, max(end, len(sequence.tokens))
        youngest = reversed(self.running) if sequence in self.running else iter([sequence])
        while not (self._has_room(sequence, start, end) and self._has_room(sequence, length - (end - start), length)):
            if (victim := next(youngest)) is sequence:
                return False
            self._release(victim)
        return True

    def _place(self, sequence: Owner, end: int, draft: tuple[int, ...]) -> Slot[Owner]:
        start, keys, settled = sequence.scheduled, sequence.page_keys, min(len(sequence.tokens), sequence.sure - 1)
        if sequence not in self.running:
            self.waiting.remove(sequence)
            self.running[sequence], sequence.cached_tokens = None, start
        pages, window_pages = [*(table.take(sequence, start, end, keys) for table in self._tables), ()][:2]
        states = self._states.take(sequence, end, settled, keys) if self._states else ()
        outputs = max(0, end - max(start, sequence.next_output))
        sequence.scheduled, sequence.next_output = end, max(end, sequence.next_output)
        return Slot(sequence, Run(start, end - start, pages, window_pages, states), outputs, draft)

    def _has_room(self, sequence: Owner, start: int, end: int) -> bool:
        return all(cache.has_room(sequence, start, end) for cache in self._caches)

    def _release(self, sequence: Owner) -> None:
        for cache in self._caches:
            cache.release(sequence)
        sequence.scheduled = 0
