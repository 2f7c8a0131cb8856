"""The one layout of all quantized formats: codes of a few bits, under one or two levels of scales.

A group of 16 or 32 weights is scale * (code - zero), or scale * code + minimum. The scale and the minimum belong to the
block, and in a wide block each group has small integers that multiply them. A code may first pass through a table.

A panel's block holds its scale and minimum, then each step's multipliers, then each step's codes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.formats.bits import period, read_run, squeeze
from swarm_kernels.formats.layout import (
    BLOCK_COLUMNS,
    PANEL_ROWS,
    Bytes,
    Codes,
    Instructions,
    IntegerFormat,
    Scales,
    interleave,
)
from swarm_kernels.vector import F16, F32, I32, Pointer, Value, joined

_WORD_BYTES = 4 * PANEL_ROWS


class Fields(NamedTuple):
    """Stored blocks taken apart, with a row for each."""

    scales: Bytes  # the scale's bytes, then the minimum's
    codes: Bytes  # one for each column
    multipliers: Bytes | None = None  # for each group: that of the scale, then that of the minimum


@dataclass(eq=False, repr=False, kw_only=True)
class Scaled(IntegerFormat):
    name: str
    parse: Callable[[Bytes], Fields]
    stored_bytes: int
    stored_columns: int = BLOCK_COLUMNS
    bits: int
    zero: int | None
    signed: bool = False
    table: tuple[int, ...] = ()
    group_columns: int = BLOCK_COLUMNS
    multiplier_bits: int = 0  # unsigned beside minimums, and otherwise counted from the middle of their range
    block_columns: int = 0  # by default, as stored

    scale_bytes: ClassVar[int] = 2

    def __post_init__(self) -> None:
        self.block_columns = self.block_columns or self.stored_columns
        self.largest_code = max(map(abs, self.table or [128 if self.signed else 2**self.bits - 1]))
        self._terms = 2 if self.zero is None else 1
        self._multiplier_zero = 0 if self.zero is None else 2**self.multiplier_bits // 2
        multipliers = PANEL_ROWS * self._terms * BLOCK_COLUMNS // self.group_columns  # of a step
        self._multiplier_run = multipliers // period(self.multiplier_bits)
        self._multiplier_bytes = multipliers * self.multiplier_bits // 8
        self._head_bytes = PANEL_ROWS * self._terms * self.scale_bytes
        self.block_bytes = self._head_bytes + self.block_steps * (self._multiplier_bytes + self.bits * _WORD_BYTES)

    def narrowed(self, columns: int) -> Self:
        """The same weights in narrower blocks, each with a copy of the scales, for a matrix that is cut that finely."""
        return replace(self, name=f"{self.name}/{columns}", block_columns=columns)

    def decode_scales(self, scales: Bytes) -> NDArray[np.float32]:
        return scales.view(np.float16).astype(np.float32)

    def read_scales(self, scales: Pointer, cpu: Instructions) -> Value:
        return cpu.read(scales.view(F16))

    def decode(self, stored: Bytes) -> NDArray[np.float32]:
        scales, codes, multipliers = self.parse(stored)
        terms = self.decode_scales(scales)[:, None]  # (blocks, groups, 1 or 2)
        if multipliers is not None:
            terms = terms * (multipliers.astype(np.float32) - self._multiplier_zero).reshape(
                len(terms), -1, self._terms
            )
        levels = np.take(self.table, codes) if self.table else codes.view(np.int8)
        groups = levels.astype(np.float32).reshape(len(stored), -1, self.group_columns)
        values = groups * terms[..., :1] + terms[..., 1:] if self.zero is None else (groups - self.zero) * terms
        return values.reshape(len(stored), -1)

    def pack(self, stored: Bytes) -> Bytes:
        rows, copies = len(stored), self.stored_columns // self.block_columns
        scales, codes, multipliers = self.parse(stored.reshape(-1, self.stored_bytes))

        def by_panel(field: Bytes, item_bytes: int) -> Bytes:
            return interleave(field.reshape(rows, stored.shape[1], -1), item_bytes)

        fields = [by_panel(scales, self.scale_bytes).repeat(copies, axis=1)]
        if multipliers is not None:
            fields.append(squeeze(by_panel(multipliers, 1), self.multiplier_bits, self._multiplier_run))
        fields.append(squeeze(by_panel(codes, 4), self.bits, _WORD_BYTES))
        return np.concatenate([each.reshape(*fields[0].shape[:2], -1) for each in fields], axis=2)

    def unpack(self, matrix: Pointer, step: Value, cpu: Instructions) -> Iterator[Codes | Scales]:
        block, part = matrix + step // self.block_steps * self.block_bytes, step % self.block_steps
        multipliers = block + self._head_bytes + part * self._multiplier_bytes
        codes = block + self._head_bytes + self.block_steps * self._multiplier_bytes + part * self.bits * _WORD_BYTES
        words = self.group_columns // 4
        terms: list[Value] = []
        for group in range(BLOCK_COLUMNS // self.group_columns):
            for word in range(group * words, (group + 1) * words):
                run = read_run(codes, self.bits, _WORD_BYTES, word)
                yield Codes(word, cpu.look_up(self.table, run) if self.table else run)
            terms = terms or self._read_terms(block, multipliers, cpu)  # no sooner, as they take up registers
            yield Scales(*terms[group * self._terms : (group + 1) * self._terms])

    def _read_terms(self, block: Pointer, multipliers: Pointer, cpu: Instructions) -> list[Value]:
        """For each of a step's groups: its scale, then its minimum."""
        terms = [self.read_scales(block + term * PANEL_ROWS * self.scale_bytes, cpu) for term in range(self._terms)]
        if not (bits := self.multiplier_bits):
            return terms
        numbers = joined([read_run(multipliers, bits, self._multiplier_run, run) for run in range(period(bits))])
        return [
            (numbers[at : at + PANEL_ROWS].to(I32, signed=False) - self._multiplier_zero).to(F32) * term
            for at, term in zip(range(0, numbers.lanes, PANEL_ROWS), cycle(terms))
        ]
