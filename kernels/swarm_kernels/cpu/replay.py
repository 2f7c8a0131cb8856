"""How threads share a list of operations, without the GIL.

The calling thread leads. It cuts each operation into tasks and deals every thread a consecutive hand of them, so that
each reads one stream of memory. A thread that runs out takes from the others' hands. The leader waits for tasks and
never for threads, so a slow, descheduled or sleeping thread holds up at most the tasks that it has taken.
"""

import sys
from dataclasses import dataclass

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from swarm_kernels.cpu.compiler import Task, to_word
from swarm_kernels.cpu.isa import cpu_features
from swarm_kernels.vector import (
    I32,
    I64,
    Pointer,
    Value,
    Variable,
    builder,
    call,
    constant,
    local,
    loop,
    maximum,
    minimum,
    pointer,
    repeat,
    when,
)

# The words of an operation. Its arguments follow them.
_KERNEL, _ROWS, _ROW_GRAIN, _COLUMNS, _ARGUMENTS = range(5)
OPERATION_WORDS = 24
_OPERATIONS_AHEAD = 4  # are prefetched: the weights may have swept them out of the caches since the last step

# The words that the threads share, 128 bytes apart. A hand holds its end in the high half and its next task in the low.
# The word after it is the operation's address, so that a thread fetches one line from the leader's core and not two.
_STRIDE = 16
_UNFINISHED, _HANDS = _STRIDE, 2 * _STRIDE
SCRATCH = slice(1, 3)  # its address, and each thread's bytes. It may move while a helper waits for tasks

_MOST_AT_ONCE = 8  # taking waits for the last task's stores. So a thread takes several, up to an eighth of a hand

# A waiting thread spins this often, then yields its core, and a helper then sleeps. It must outlast the root's turn
# between two steps: with a fifth of these yields, speculation was an eighth slower.
_SPINS, _YIELDS = 200, 10_000


@dataclass(frozen=True)
class Grid:
    """How an operation is cut into tasks."""

    rows: NDArray[np.int64]  # one word, read at every replay
    row_grain: int
    columns: int = 1

    def operation(self, kernel_address: int, arguments: list[int]) -> list[int]:
        words = [kernel_address, to_word(self.rows), self.row_grain, self.columns, *arguments]
        return words + [0] * (OPERATION_WORDS - len(words))


def shared_words(threads: int) -> int:
    return _HANDS + _STRIDE * threads


def lead(task: Task, shared: Pointer, threads: Value, me: Value, operations: Pointer) -> None:
    for index in loop(task.first_row, task.end_row):
        operation = _Operation(operations + index * OPERATION_WORDS)
        operation.words.prefetch(8 * OPERATION_WORDS, _OPERATIONS_AHEAD * 8 * OPERATION_WORDS)
        tasks = operation.tasks
        alone = (tasks < 2) | threads.equals(1)
        with when(alone):
            for each in loop(0, tasks):
                operation.run(each, shared, me)
        with when(alone.equals(0)):
            shared[_UNFINISHED] = tasks
            for thread in loop(0, threads):
                first, end = (tasks * each // threads for each in (thread, thread + 1))
                hand = shared + _HANDS + thread * _STRIDE
                hand[1] = operation.words.address
                _store(hand, end << 32 | first)
            _take_tasks(shared, threads, me)
            waited = Variable(constant(0))
            for _ in repeat(lambda: _load(shared + _UNFINISHED) > 0):
                _wait(waited)


def help(_task: Task, shared: Pointer, threads: Value, me: Value, _operations: Pointer) -> None:
    """Returns once there has been nothing to do for some milliseconds."""
    waited = Variable(constant(0))
    for _ in repeat(lambda: waited.value < _SPINS + _YIELDS):
        _wait(waited)
        with when(_has_tasks(_load(shared + _HANDS + me * _STRIDE))):
            _take_tasks(shared, threads, me)
            waited.value = constant(0)


class _Operation:
    def __init__(self, words: Pointer) -> None:
        self.words, self.rows = words, pointer(words[_ROWS], I64)[0]
        self.height = words[_ROW_GRAIN]
        self.down = (self.rows + self.height - 1) // self.height
        self.tasks = self.down * words[_COLUMNS]

    def run(self, index: Value, shared: Pointer, me: Value) -> None:
        row, column = index % self.down * self.height, index // self.down
        task, scratch = local(I64, len(Task._fields)), shared[SCRATCH.start] + me * shared[SCRATCH.start + 1]
        for field, word in enumerate((row, minimum(row + self.height, self.rows), column, scratch)):
            task[field] = word
        kernel = pointer(self.words[_KERNEL], ir.FunctionType(ir.VoidType(), [I64, I64]))
        builder.get().call(kernel.ir, [(self.words + _ARGUMENTS).address.ir, task.address.ir])


def _take_tasks(shared: Pointer, threads: Value, me: Value) -> None:
    done = Variable(constant(0))
    for offset in loop(0, threads):
        hand = shared + _HANDS + (me + offset) % threads * _STRIDE
        for _ in repeat(lambda: _has_tasks(_load(hand))):  # noqa: B023 (called at once)
            count = maximum(minimum(_tasks_in(_load(hand)) // _MOST_AT_ONCE, _MOST_AT_ONCE), 1)
            taken = _add(hand, count)
            with when(_has_tasks(taken)):  # the current operation can't change until these are reported
                operation, first = _Operation(pointer(hand[1], I64)), taken & 0xFFFFFFFF
                for index in loop(first, minimum(first + count, taken >> 32)):
                    operation.run(index, shared, me)
                    done.value += 1
    _add(shared + _UNFINISHED, 0 - done.value)


def _tasks_in(hand: Value) -> Value:
    return maximum((hand >> 32) - (hand & 0xFFFFFFFF), 0)


def _has_tasks(hand: Value) -> Value:
    return _tasks_in(hand) > 0


def _wait(waited: Variable) -> None:
    waited.value += 1
    if "sse2" in cpu_features():
        call("llvm.x86.sse2.pause", ir.VoidType(), 0)
    with when(waited.value > _SPINS):
        call("SwitchToThread" if sys.platform == "win32" else "sched_yield", I32, 0)


def _load(word: Pointer) -> Value:
    return Value(builder.get().load_atomic(word.ir, "acquire", 8))


def _store(word: Pointer, value: Value) -> None:
    builder.get().store_atomic(value.ir, word.ir, "release", 8)


def _add(word: Pointer, amount: Value) -> Value:
    """Returns the word as it was before."""
    return Value(builder.get().atomic_rmw("add", word.ir, amount.ir, "acq_rel"))
