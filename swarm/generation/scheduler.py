"""Decides which rows go into each step, and owns the page tables. It never sees a tensor."""

import heapq
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from swarm_kernels.backend import PAGE_TOKENS, Capacity, Run


@dataclass(eq=False)
class Sequence:
    tokens: list[int]  # whoever samples appends to it
    next_output: int  # logits are wanted from this position on
    scheduled: int = 0  # tokens that are in the KV cache, or on their way there
    pages: list[int] = field(default_factory=list)


Owner = TypeVar("Owner", bound=Sequence)


class Slot(NamedTuple, Generic[Owner]):
    """A sequence's rows in a step. The last `outputs` of them give logits."""

    sequence: Owner
    run: Run
    outputs: int


class Scheduler(Generic[Owner]):
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._sequences: dict[Owner, None] = {}  # oldest first
        self._untouched = 0  # pages from here on were never used, so they take no memory
        self._freed: list[int] = []

    def __len__(self) -> int:
        return len(self._sequences)

    def add(self, *sequences: Owner) -> None:
        self._sequences |= dict.fromkeys(sequences)

    def remove(self, sequence: Owner) -> None:
        """Steps run in order, so its pages can be handed on even while one that uses them is under way."""
        self._sequences.pop(sequence, None)
        self._release(sequence)

    def schedule(self) -> list[Slot[Owner]]:
        """Oldest first, so that running answers get their one row before a new prompt takes the rest."""
        slots, rows, outputs = [], self._capacity.rows, self._capacity.output_rows
        for sequence in self._sequences:
            start = sequence.scheduled
            end = min(len(sequence.tokens), start + rows, max(start, sequence.next_output) + outputs)
            if end == start:
                continue
            if not self._reserve(sequence, end):
                break
            wanted = max(0, end - max(start, sequence.next_output))
            slots.append(Slot(sequence, Run(start, end - start, tuple(sequence.pages)), wanted))
            sequence.scheduled, sequence.next_output = end, max(end, sequence.next_output)
            rows, outputs = rows - (end - start), outputs - wanted
            if not rows or not outputs:
                break
        return slots

    def _reserve(self, sequence: Owner, end: int) -> bool:
        """When pages run out, the youngest sequences give theirs up. Computing them again gives the same bits."""
        if not sequence.pages and self._spare() * PAGE_TOKENS < len(sequence.tokens):
            return False
        needed = -(-end // PAGE_TOKENS) - len(sequence.pages)
        youngest = reversed(self._sequences)
        while self._spare() < needed:
            if (victim := next(youngest)) is sequence:
                return False
            self._release(victim)
        sequence.pages += (self._take_page() for _ in range(needed))
        return True

    def _spare(self) -> int:
        return len(self._freed) + self._capacity.pages - self._untouched

    def _take_page(self) -> int:
        if self._freed:
            return heapq.heappop(self._freed)
        self._untouched += 1
        return self._untouched - 1

    def _release(self, sequence: Owner) -> None:
        for page in sequence.pages:
            heapq.heappush(self._freed, page)
        sequence.pages, sequence.scheduled = [], 0
