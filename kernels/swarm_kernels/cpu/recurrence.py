"""The gated delta rule, with the short convolution before it. A task takes one head through one run.

Prompts and decoding take the same path, a position at a time, so they round alike.

A head's state is its memory, as (size / 32, size, 32): strips of 32 value columns, which never meet and each fit the
first cache. Then comes its log, a ring of the latest positions' inputs: query, key, value, decay and write strength.
"""

from swarm_kernels.backend import KEY_EPSILON, UNSETTLED_ROWS, state_floats
from swarm_kernels.cpu.compiler import Task
from swarm_kernels.cpu.rowwise import sigmoid
from swarm_kernels.jobs import RecurrenceJob
from swarm_kernels.vector import (
    F32,
    LANES,
    Pointer,
    Value,
    Variable,
    constant,
    fma,
    generic,
    local,
    loop,
    maximum,
    pointer,
    select,
    when,
)

_STRIP = 32


def recur(
    task: Task,
    slots: Pointer,
    query: Pointer,
    key: Pointer,
    value: Pointer,
    decay: Pointer,
    write: Pointer,
    out: Pointer,
    filters: Pointer,
    rates: Pointer,
    sources: Pointer,
    jobs: Pointer,
    states: Pointer,
    heads: Value,
    kv_heads: Value,
    gates_width: Value,
    scale: Value,
    *,
    size: int,
    taps: int,
) -> None:
    """A task's row is a job, and its column is a head. `sources` has each head's KV head and its column of `decay`."""
    fields = (jobs[task.first_row * len(RecurrenceJob._fields) + i] for i in range(len(RecurrenceJob._fields)))
    first_row, start, end, first_state, last_state = fields
    head, own, mixed = task.column, task.scratch.view(F32), local(F32, 3 * size)
    kv_head, column = sources[2 * head], sources[2 * head + 1]
    entries = UNSETTLED_ROWS + taps - 1
    entry_floats = (state_floats(size, taps) - size * size) // entries

    def state_at(index: Value) -> Pointer:
        return slots + (states[2 * index + 1] * heads + head) * state_floats(size, taps)

    def entry(state: Pointer, position: Value) -> Pointer:
        return state + size * size + (position + taps) % entries * entry_floats

    def copy_log(source: Pointer, target: Pointer, first: Value, stop: Value) -> None:
        for position in loop(first, stop):
            _copy(entry(source, position), entry(target, position), entry_floats)

    def note(row: Value, target: Pointer) -> None:
        for index, source in enumerate((query, key)):
            _copy(source + (row * kv_heads + kv_head) * size, target + index * size, size)
        _copy(value + (row * heads + head) * size, target + 2 * size, size)
        target[3 * size] = generic("exp", rates[head] * _softplus(decay[row * gates_width + column]))
        target[3 * size + 1] = sigmoid(write[row * gates_width + column])

    since = states[2 * first_state]
    copy_log(state_at(first_state), own, since - (taps - 1), start)
    for position in loop(since - (taps - 1), 0):
        _clear(entry(own, position), entry_floats)

    # From each state to the next, in that one's slot. What is left after the last is computed in scratch memory.
    for index in loop(first_state, last_state + (states[2 * last_state] < end).to(since.kind, signed=False)):
        is_saved, following = index < last_state, select(index < last_state, index + 1, index)
        first, stop = states[2 * index], select(is_saved, states[2 * following], end)
        memory = pointer(select(is_saved, state_at(following).address, own.address), F32)
        with when(first.equals(0)):
            _clear(memory, size * size)
        with when((first > 0) & memory.address.equals(state_at(index).address).equals(0)):
            _copy(state_at(index), memory, size * size)
        for position in loop(first, stop):
            row, latest = first_row + position - start, entry(own, position)
            with when(position >= start):
                note(row, latest)
            inputs = [entry(own, position - back) for back in reversed(range(taps))]
            _convolve(inputs, filters + head * (taps * 3 * size), mixed, 3 * size)
            _normalize(mixed, size, scale)
            _normalize(mixed + size, size, 1.0)
            _remember(memory, mixed, latest[3 * size], latest[3 * size + 1], size)
            with when(position >= start):
                _copy(mixed + 2 * size, out + (row * heads + head) * size, size)
        copy_log(own, state_at(following), select(is_saved, stop - (taps - 1), first), stop)


def _convolve(inputs: list[Pointer], filters: Pointer, out: Pointer, width: int) -> None:
    for i in loop(0, width, LANES):
        total = constant(0.0, F32, LANES)
        for tap, source in enumerate(inputs):
            total = fma((source + i).load(), (filters + tap * width + i).load(), total)
        out[i] = total * sigmoid(total)


def _normalize(x: Pointer, size: int, length: Value | float) -> None:
    squares = Variable(constant(0.0, F32, LANES))
    for i in loop(0, size, LANES):
        squares.value = fma((x + i).load(), (x + i).load(), squares.value)
    factor = length / generic("sqrt", squares.value.sum() + KEY_EPSILON)
    for i in loop(0, size, LANES):
        x[i] = (x + i).load() * factor


def _remember(memory: Pointer, mixed: Pointer, kept: Value, strength: Value, size: int) -> None:
    """`mixed` is a query, a key and a value. The answer to the query replaces the value."""
    query, key, value = mixed, mixed + size, mixed + 2 * size
    for column in loop(0, size, _STRIP):
        strip = memory + column * size
        even, odd, answer = (Variable(constant(0.0, F32, _STRIP)) for _ in range(3))
        for i in loop(0, size, 2):  # two sums, as one would wait for its own last step
            for offset, total in enumerate((even, odd)):
                total.value = fma(key[i + offset], (strip + (i + offset) * _STRIP).load(_STRIP), total.value)
        correction = ((value + column).load(_STRIP) - (even.value + odd.value) * kept) * strength
        for i in loop(0, size):
            line = strip + i * _STRIP
            line.prefetch(4 * _STRIP, 4 * _STRIP * size)
            line[0] = updated = fma(key[i], correction, line.load(_STRIP) * kept)
            answer.value = fma(query[i], updated, answer.value)
        value[column] = answer.value


def _softplus(x: Value) -> Value:
    return maximum(x, 0.0) + generic("log", 1.0 + generic("exp", 0.0 - generic("fabs", x)))


def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for i in loop(0, count, LANES):
        target[i] = (source + i).load()


def _clear(target: Pointer, count: int) -> None:
    for i in loop(0, count, LANES):
        target[i] = constant(0.0, F32, LANES)
