"""The one layout of all quantized formats: codes of a few bits, under one or two levels of scales.

A group of 16 or 32 weights is scale * (code - zero), or scale * code + minimum. The scale and the minimum belong to the
block, and in a wide block each group has small integers that multiply them. A code may first pass through a table.

A panel's block holds its scale and minimum, then all its multipliers, then each step's codes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.formats.bits import period, read_run, squeeze
from swarm_kernels.formats.layout import (
    BLOCK_COLUMNS,
    PANEL_ROWS,
    STEP_WORDS,
    Bytes,
    Instructions,
    IntegerFormat,
    Scales,
    StepScales,
    interleave,
)
from swarm_kernels.vector import F16, F32, I8, I32, Pointer, Value, local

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
        self.multiplier_zero = 0 if self.zero is None else 2**self.multiplier_bits // 2
        multipliers = PANEL_ROWS * self.terms * self.block_columns // self.group_columns
        self.multiplier_run = multipliers // period(self.multiplier_bits)
        self.multipliers_start = PANEL_ROWS * self.terms * self.scale_bytes
        self.codes_start = self.multipliers_start + multipliers * self.multiplier_bits // 8
        self.block_bytes = self.codes_start + self.block_steps * self.bits * _WORD_BYTES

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
            terms = terms * (multipliers.astype(np.float32) - self.multiplier_zero).reshape(len(terms), -1, self.terms)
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
            fields.append(squeeze(by_panel(multipliers, 1), self.multiplier_bits, self.multiplier_run))
        fields.append(squeeze(by_panel(codes, 4), self.bits, _WORD_BYTES))
        return np.concatenate([each.reshape(*fields[0].shape[:2], -1) for each in fields], axis=2)

    def unpack_codes(self, block: Pointer, step: Value, cpu: Instructions) -> Iterator[Value]:
        codes, bias = block + self.codes_start + step * self.bits * _WORD_BYTES, cpu.bias(self)
        for index in range(STEP_WORDS):
            run = read_run(codes, self.bits, _WORD_BYTES, index)
            yield cpu.look_up([level + bias for level in self.table], run) if self.table else run + bias

    def unpack_scales(self, block: Pointer, cpu: Instructions) -> StepScales:
        def read_terms() -> list[Value]:
            return [self.read_scales(block + term * PANEL_ROWS * self.scale_bytes, cpu) for term in range(self.terms)]

        if not self.multiplier_bits:
            return lambda _: [Scales(*read_terms())]
        terms, multipliers = read_terms(), self._unpack_multipliers(block)

        def scales(group: Value) -> Scales:
            places = (multipliers + (group * self.terms + term) * PANEL_ROWS for term in range(self.terms))
            return Scales(*(place.load().to(I32).to(F32) * term for place, term in zip(places, terms, strict=True)))

        return lambda step: [scales(step * self.step_groups + group) for group in range(self.step_groups)]

    def _unpack_multipliers(self, block: Pointer) -> Pointer:
        """To signed bytes on the stack, all at once and so in wide vectors."""
        bits, run = self.multiplier_bits, self.multiplier_run
        numbers = local(I8, period(bits) * run)
        for index in range(period(bits)):
            numbers[index * run] = read_run(block + self.multipliers_start, bits, run, index) - self.multiplier_zero
        return numbers
