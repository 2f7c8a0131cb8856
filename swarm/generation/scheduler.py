"""Decides which rows go into each step, and owns the page tables. It never sees a tensor."""

from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar

import xxhash

from swarm.generation.pages import PageTable
from swarm.generation.queue import FairQueue
from swarm_kernels.backend import PAGE_TOKENS, Capacity, Run, seen_pages

PROMPT_ROWS_BESIDE_ANSWERS = 64  # nearly as efficient as a full step, and a quarter of the pause


@dataclass(eq=False)
class Sequence:
    tokens: list[int]  # whoever samples appends to it
    next_output: int  # logits are wanted from this position on
    scheduled: int = 0  # tokens that are in the KV cache, or on their way there
    shares_pages: bool = True
    cached_tokens: int = 0  # those that it found already computed when it started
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


class Scheduler(Generic[Owner]):
    def __init__(self, capacity: Capacity, stages: int = 1) -> None:
        self._capacity, self._stages = capacity, stages
        self.waiting: FairQueue[Owner] = FairQueue()
        self.running: dict[Owner, None] = {}  # oldest first
        self._tables = [PageTable(capacity.pages)]  # in the order of a Run's fields
        if capacity.window:
            self._tables.append(PageTable(capacity.window_pages, capacity.window))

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
        if not all(table.holds(sequence, sequence.scheduled) for table in self._tables):
            self._release(sequence)

    def known_tokens(self, sequence: Sequence) -> int:
        """How many of its first tokens need no computing."""
        keys = sequence.page_keys[: min(sequence.next_output, len(sequence.tokens) - 1) // PAGE_TOKENS]
        counts = range(sum(1 for _ in takewhile(self._tables[0].has, keys)), -1, -1)
        return PAGE_TOKENS * next(count for count in counts if all(table.knows(keys, count) for table in self._tables))

    def answers(self) -> list[Owner]:
        """The sequences that get a token from the next step. A pipeline's are spread over its stages."""
        ready = [each for each in self.running if each.is_answering and each.scheduled < len(each.tokens)]
        return ready[: min(-(-len(self.running) // self._stages), self._capacity.rows, self._capacity.output_rows)]

    def schedule(self, drafts: Mapping[Owner, tuple[int, ...]] | None = None) -> list[Slot[Owner]]:
        """Answers get their row, and what is left goes to drafts and prompts, oldest first."""
        slots: list[Slot[Owner]] = []
        answers, unnamed = set(self.answers()), [table.size for table in self._tables]
        rows, outputs = self._capacity.rows - len(answers), self._capacity.output_rows - len(answers)
        if any(each.is_answering for each in self.running):
            rows = min(rows, PROMPT_ROWS_BESIDE_ANSWERS)
        for sequence in self._in_order():
            if sequence in answers and sequence.scheduled:
                recomputing = sequence.next_output >= len(sequence.tokens)  # its token is still on its way
                draft = () if recomputing else (drafts or {}).get(sequence, ())[: min(rows, outputs)]
                rows, outputs = rows + 1, outputs + 1
                end = min(len(sequence.tokens) + len(draft), self._capacity.context)
                end = end if self._has_room(sequence, sequence.scheduled, end) else len(sequence.tokens)
            elif rows and outputs and not sequence.is_answering:
                draft, end = (), self._next_chunk(sequence, rows, outputs)
            elif sequence in self.running:
                continue
            else:
                break
            start = sequence.scheduled
            # A step may name no more pages than there are, though sequences that share pages could.
            named = [len(seen_pages(start, end, table.window)) for table in self._tables]
            unnamed = [left - count for left, count in zip(unnamed, named, strict=True)]
            if min(unnamed) < 0 or not self._make_room(sequence, end):
                self._hold_back(sequence)
                break
            slots.append(slot := self._place(sequence, end, draft))
            rows, outputs = rows - slot.run.count, outputs - slot.outputs
        return slots

    def _in_order(self) -> Iterator[Owner]:
        yield from list(self.running)
        while self.waiting:
            yield self.waiting.first()

    def _next_chunk(self, sequence: Owner, rows: int, outputs: int) -> int:
        if not sequence.scheduled:
            self._release(sequence)
            sequence.scheduled = self.known_tokens(sequence)
            for table in self._tables:
                table.share(sequence, sequence.page_keys, sequence.scheduled // PAGE_TOKENS)
        start = sequence.scheduled
        return min(len(sequence.tokens), start + rows, max(start, sequence.next_output) + outputs)

    def _make_room(self, sequence: Owner, end: int) -> bool:
        """When pages run out, the youngest sequences give theirs up. Computing them again gives the same bits."""
        start, length = sequence.scheduled, max(end, len(sequence.tokens))
        youngest = reversed(self.running) if sequence in self.running else iter([sequence])
        while not (self._has_room(sequence, start, end) and self._has_room(sequence, length - (end - start), length)):
            if (victim := next(youngest)) is sequence:
                return False
            self._release(victim)
        return True

    def _hold_back(self, sequence: Owner) -> None:
        if sequence not in self.running:
            self._release(sequence)  # the pages that it was about to share

    def _place(self, sequence: Owner, end: int, draft: tuple[int, ...]) -> Slot[Owner]:
        start = sequence.scheduled
        if sequence not in self.running:
            self.waiting.remove(sequence)
            self.running[sequence], sequence.cached_tokens = None, start
        run = Run(start, end - start, *(table.take(sequence, start, end, sequence.page_keys) for table in self._tables))
        outputs = max(0, end - max(start, sequence.next_output))
        sequence.scheduled, sequence.next_output = end, max(end, sequence.next_output)
        return Slot(sequence, run, outputs, draft[: max(0, end - len(sequence.tokens))])

    def _has_room(self, sequence: Owner, start: int, end: int) -> bool:
        return all(table.has_room(sequence, start, end) for table in self._tables)

    def _release(self, sequence: Owner) -> None:
        for table in self._tables:
            table.release(sequence)
        sequence.scheduled = 0
