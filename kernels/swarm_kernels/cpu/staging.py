"""Quantized weights, unpacked once into scratch memory for all the rows of a prompt."""

from collections.abc import Iterator
from itertools import chain

from swarm_kernels.cpu.integer_tiles import Panel
from swarm_kernels.formats.layout import STEP_WORDS, IntegerFormat, Scales, StepScales
from swarm_kernels.vector import F32, Pointer, Value, loop

_LINE_BYTES = 64  # a word of codes, or a scale for each row


class StagedPanel:
    """The blocks from `first` to `end` of one of several panels. A step is its words, and then its scales."""

    def __init__(self, scratch: Pointer, format: IntegerFormat, first: Value, end: Value, number: Value) -> None:
        self._scratch, self._shift = scratch, number * (end - first) - first
        self._steps, self._terms = format.block_steps, format.terms
        self._step_lines = STEP_WORDS + format.terms * format.step_groups

    def fill(self, source: Panel, block: Value) -> None:
        scales = source.scales(block)
        for step in loop(0, self._steps):
            terms = (term for group in scales(step) for term in group if term is not None)
            for index, line in enumerate(chain(source.codes(block, step), terms)):
                self._line(block, step, index)[0] = line

    def codes(self, block: Value, step: Value) -> Iterator[Value]:
        return (self._line(block, step, index).load(_LINE_BYTES) for index in range(STEP_WORDS))

    def scales(self, block: Value) -> StepScales:
        def of_step(step: Value) -> list[Scales]:
            terms = [self._line(block, step, index).view(F32).load() for index in range(STEP_WORDS, self._step_lines)]
            return [Scales(*terms[at : at + self._terms]) for at in range(0, len(terms), self._terms)]

        return of_step

    def _line(self, block: Value, step: Value, index: int) -> Pointer:
        return self._scratch + (((block + self._shift) * self._steps + step) * self._step_lines + index) * _LINE_BYTES
