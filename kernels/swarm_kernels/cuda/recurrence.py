"""The gated delta rule, as on the CPU. A block takes one head through one run, with a thread for each value column.

A thread keeps its column of the memory to itself, and of the log too. A state's memory is (keys, values).
"""

import math
from collections.abc import Callable, Iterator
from functools import cache

from numpy import float32

from swarm_kernels.backend import KEY_EPSILON, UNSETTLED_ROWS, Heads, state_floats
from swarm_kernels.cuda.card import Argument, Launch, Most
from swarm_kernels.cuda.lanes import ONE, ZERO, Float, Pointer, begin, gpu, sigmoid
from swarm_kernels.jobs import RecurrenceJob

_JOB_WORDS = len(RecurrenceJob._fields)
_NOTES = 5  # of a position, in a thread's log: its query, key and value, and the head's decay and write strength


def launches(most: Most, *arguments: Argument, heads: Heads, taps: int, slots: int) -> Iterator[Launch]:
    blocks = min(most.rows, slots), heads.count, 1
    yield Launch(_recur, {"size": heads.size, "taps": taps}, blocks, heads.size, arguments, 2 * heads.size)


@gpu.device
def _softplus(x: Float) -> Float:
    return max(x, ZERO) + math.log1p(math.exp(-abs(x)))


@cache
def _recur(size: int, taps: int) -> Callable[..., None]:
    entries, stride = UNSETTLED_ROWS + taps - 1, state_floats(size, taps)
    entry_floats, log_floats = (stride - size * size) // entries, entries * _NOTES

    @gpu.device
    def entry(position: int) -> int:
        return (position + taps) % entries

    @gpu.device
    def logged(state: int, position: int, note: int) -> int:
        """Where a state has one of this thread's notes. All threads have the same last two."""
        place = note * size + gpu.thread() if note < 3 else 3 * size + note - 3
        return int(state + size * size + entry(position) * entry_floats + place)

    @gpu.device
    def convolve(log: Pointer, position: int, filters: Pointer, head: int, note: int) -> Float:
        total = ZERO
        for tap in range(taps):
            weight = filters[((head * taps + tap) * 3 + note) * size + gpu.thread()]
            total += log[entry(position + 1 - taps + tap) * _NOTES + note] * weight
        return total * sigmoid(total)

    @gpu.device
    def remember(memory: Pointer, query: Float, key: Float, value: Float, kept: Float, strength: Float) -> Float:
        """Gives this column of the answer to the query."""
        shared, me = gpu.shared_floats(), gpu.thread()
        shared[me], shared[size + me] = query, key
        gpu.sync()
        query_squares, key_squares, known, answer = ZERO, ZERO, ZERO, ZERO
        for i in range(size):
            query_squares += shared[i] * shared[i]
            key_squares += shared[size + i] * shared[size + i]
            known += shared[size + i] * memory[i]
        gpu.sync()  # or the compiler would hold all the keys in registers too
        unit = ONE / math.sqrt(key_squares + float32(KEY_EPSILON))
        correction = (value - known * unit * kept) * strength * unit
        for i in range(size):
            memory[i] = memory[i] * kept + shared[size + i] * correction
            answer += shared[i] * memory[i]
        gpu.sync()
        return answer / math.sqrt(query_squares + float32(KEY_EPSILON))

    def kernel(
        slots: Pointer, query: Pointer, key: Pointer, value: Pointer, decay: Pointer, write: Pointer, out: Pointer,
        filters: Pointer, rates: Pointer, sources: Pointer, jobs: Pointer, states: Pointer,
        heads: int, kv_heads: int, gates_width: int, scale: Float, job_count: Pointer,
    ) -> None:  # fmt: skip
        begin(True)
        (job, head, _), me = gpu.block(), gpu.thread()
        if job >= job_count[0]:
            return
        at = job * _JOB_WORDS
        first_row, start, end, first_state, last_state = (
            jobs[at],
            jobs[at + 1],
            jobs[at + 2],
            jobs[at + 3],
            jobs[at + 4],
        )
        since, state = states[2 * first_state], (states[2 * first_state + 1] * heads + head) * stride
        memory, log = gpu.local_floats(size), gpu.local_floats(log_floats)
        if since:
            for i in range(size):
                memory[i] = slots[state + i * size + me]
        for position in range(max(0, since + 1 - taps), start):
            for note in range(_NOTES):
                log[entry(position) * _NOTES + note] = slots[logged(state, position, note)]
        gpu.sync()

        # From each state to the next, and then through what is left after the last.
        for index in range(first_state, last_state + 1):
            is_saved, following = index < last_state, min(index + 1, last_state)
            first, stop = states[2 * index], states[2 * following] if is_saved else end
            for position in range(first, stop):
                row, at = first_row + position - start, entry(position) * _NOTES
                own, gate = (row * heads + head) * size + me, row * gates_width + sources[2 * head + 1]
                if position >= start:
                    grouped = (row * kv_heads + sources[2 * head]) * size + me
                    log[at], log[at + 1], log[at + 2] = query[grouped], key[grouped], value[own]
                    log[at + 3], log[at + 4] = math.exp(rates[head] * _softplus(decay[gate])), sigmoid(write[gate])
                q, k = convolve(log, position, filters, head, 0), convolve(log, position, filters, head, 1)
                answer = remember(memory, q, k, convolve(log, position, filters, head, 2), log[at + 3], log[at + 4])
                if position >= start:
                    out[own] = answer * scale
            state = (states[2 * following + 1] * heads + head) * stride
            if is_saved:
                for i in range(size):
                    slots[state + i * size + me] = memory[i]
            for position in range(stop + 1 - taps if is_saved else first, stop):
                for note in range(_NOTES):
                    slots[logged(state, position, note)] = log[entry(position) * _NOTES + note]

    return kernel
