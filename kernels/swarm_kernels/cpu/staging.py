"""Quantized weights, unpacked once into scratch memory for all the rows of a prompt."""

from collections.abc import Iterator

from swarm_kernels.cpu.tiles import Panel
from swarm_kernels.formats.layout import STEP_WORDS, IntegerFormat, Scales, StepCodes, StepScales
from swarm_kernels.vector import F32, Pointer, Value, loop

_LINE_BYTES = 64  # a word of codes, or a scale for each row


class StagedPanel:
    """The blocks from `first` to `end` of one of several panels. A step is its words, and then its scales."""

    def __init__(self, scratch: Pointer, format: IntegerFormat, first: Value, end: Value, number: Value) -> None:
        self._scratch, self._shift = scratch, number * (end - first) - first
        self._steps, self._terms = format.block_steps, format.terms
        self._step_lines = STEP_WORDS + format.terms * format.step_groups

    def fill(self, source: Panel, block: Value) -> None:
        for step, words in source.codes(block):
            for index, word in enumerate(words):
                self._line(block, step, index)[0] = word
        for step, groups in source.scales(block):
            terms = (term for scales in groups for term in scales if term is not None)
            for index, term in enumerate(terms, STEP_WORDS):
                self._line(block, step, index)[0] = term

    def codes(self, block: Value) -> Iterator[StepCodes]:
        for step in loop(0, self._steps):
            yield step, (self._line(block, step, index).load(_LINE_BYTES) for index in range(STEP_WORDS))

    def scales(self, block: Value) -> Iterator[StepScales]:
        for step in loop(0, self._steps):
            terms = [self._line(block, step, index).view(F32).load() for index in range(STEP_WORDS, self._step_lines)]
            yield step, [Scales(*terms[at : at + self._terms]) for at in range(0, len(terms), self._terms)]

    def _line(self, block: Value, step: Value, index: int) -> Pointer:
        return self._scratch + (((block + self._shift) * self._steps + step) * self._step_lines + index) * _LINE_BYTES
