"""Mixtures of experts. Each row picks some, and its copies are sorted by expert, so that each is read once a step.

A pick is one row's choice of one expert, numbered row * chosen + rank. A group is the run of copies for one expert.
"""

from swarm_kernels.backend import MOST_EXPERTS
from swarm_kernels.cpu.compiler import Task
from swarm_kernels.floats import LOG2_E, exp2
from swarm_kernels.jobs import GROUP_WORDS
from swarm_kernels.vector import F32, I64, LANES, Pointer, Value, Variable, constant, fma, local, loop, select, when


def choose(
    task: Task,
    scores: Pointer,
    picks: Pointer,
    weights: Pointer,
    gains: Pointer,
    width: Value,
    experts: Value,
    chosen: Value,
    normalized: Value,
) -> None:
    """Overwrites `scores`. Whatever they are, even NaN, every pick is an expert that exists."""
    shares = local(F32, MOST_EXPERTS)
    for row in loop(task.first_row, task.end_row):
        own, first_pick = scores + row * width, row * chosen
        peak = own[_largest(own, experts)]
        for i in loop(0, experts, LANES):
            shares[i] = exp2(((own + i).load() - peak) * LOG2_E)
        for pick in loop(first_pick, first_pick + chosen):
            picks[pick] = best = _largest(own, experts)
            weights[pick], own[best] = shares[best], constant(float("-inf"), F32)
        total = select(normalized > 0, _total(weights + first_pick, chosen), _total(shares, experts))
        for pick in loop(first_pick, first_pick + chosen):
            weights[pick] = weights[pick] / total * gains[picks[pick]]


def sort(
    task: Task,
    rows: Pointer,
    picks: Pointer,
    places: Pointer,
    sources: Pointer,
    owners: Pointer,
    groups: Pointer,
    counts: Pointer,
    experts: Value,
    chosen: Value,
) -> None:
    """A counting sort, in one task. `sources` gets each copy's row, and `counts` the numbers of copies and groups."""
    cursors, copies, group_count = local(I64, MOST_EXPERTS), Variable(constant(0)), Variable(constant(0))
    for expert in loop(0, experts):
        cursors[expert] = constant(0)
    for pick in loop(0, rows[0] * chosen):
        cursors[picks[pick]] += 1
    for expert in loop(0, experts):
        first, end = copies.value, copies.value + cursors[expert]
        cursors[expert], copies.value = first, end
        with when(end > first):
            for word, value in enumerate((expert, first, end)):
                groups[group_count.value * GROUP_WORDS + word] = value
            group_count.value += 1
    for pick in loop(0, copies.value):
        places[pick] = place = cursors[picks[pick]]
        sources[place], owners[place], cursors[picks[pick]] = pick // chosen, picks[pick], place + 1
    counts[0], counts[1] = copies.value, group_count.value


def add_bias(task: Task, copies: Pointer, biases: Pointer, owners: Pointer, width: Value) -> None:
    for row in loop(task.first_row, task.end_row):
        for i in loop(0, width, LANES):
            copies[row * width + i] = (copies + row * width + i).load() + (biases + owners[row] * width + i).load()


def combine(
    task: Task, copies: Pointer, places: Pointer, weights: Pointer, out: Pointer, width: Value, chosen: Value
) -> None:
    """Sums in the order of the row's own picks, which no other row changes."""
    for row in loop(task.first_row, task.end_row):
        for i in loop(0, width, 2 * LANES):
            total = Variable(constant(0.0, F32, 2 * LANES))
            for pick in loop(row * chosen, (row + 1) * chosen):
                total.value = fma(weights[pick], (copies + places[pick] * width + i).load(2 * LANES), total.value)
            out[row * width + i] = total.value


def _largest(values: Pointer, count: Value) -> Value:
    """Its index: the first, among equals."""
    best, peak = Variable(constant(0)), Variable(values[0])
    for i in loop(1, count):
        higher = values[i] > peak.value
        best.value, peak.value = select(higher, i, best.value), select(higher, values[i], peak.value)
    return best.value


def _total(values: Pointer, count: Value) -> Value:
    total = Variable(constant(0.0, F32))
    for i in loop(0, count):
        total.value += values[i]
    return total.value
