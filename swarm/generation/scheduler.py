"""Decides which rows go into each step, and owns the page tables. It never sees a tensor."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from swarm.generation.pages import PageTable
from swarm_kernels.backend import Capacity, Run


@dataclass(eq=False)
class Sequence:
    tokens: list[int]  # whoever samples appends to it
    next_output: int  # logits are wanted from this position on
    scheduled: int = 0  # tokens that are in the KV cache, or on their way there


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
        self._tables = [PageTable(capacity.pages)]  # in the order of a Run's fields
        if capacity.window:
            self._tables.append(PageTable(capacity.window_pages, capacity.window))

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
            if not self._make_room(sequence, end):
                break
            wanted = max(0, end - max(start, sequence.next_output))
            pages = (table.take(sequence, start, end) for table in self._tables)
            slots.append(Slot(sequence, Run(start, end - start, *pages), wanted))
            sequence.scheduled, sequence.next_output = end, max(end, sequence.next_output)
            rows, outputs = rows - (end - start), outputs - wanted
            if not rows or not outputs:
                break
        return slots

    def _make_room(self, sequence: Owner, end: int) -> bool:
        """When pages run out, the youngest sequences give theirs up. Computing them again gives the same bits."""
        if not sequence.scheduled:  # it starts only if there is room for both ends of its prompt
            length = len(sequence.tokens)
            return self._has_room(sequence, 0, end) and self._has_room(sequence, length - end, length)
        youngest = reversed(self._sequences)
        while not self._has_room(sequence, sequence.scheduled, end):
            if (victim := next(youngest)) is sequence:
                return False
            self._release(victim)
        return True

    def _has_room(self, sequence: Owner, start: int, end: int) -> bool:
        return all(table.has_room(sequence, start, end) for table in self._tables)

    def _release(self, sequence: Owner) -> None:
        for table in self._tables:
            table.release(sequence)
        sequence.scheduled = 0
