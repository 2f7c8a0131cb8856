"""Causal attention over a paged KV cache.

A page holds, for each layer and KV head, its keys as (head size, 32 tokens) and then its values as
(head size / 32, 32 tokens, 32). So both products run on the float tile, a line of 32 at a time.

A sequence is cut into spans at fixed positions. Each span gives a query a summary: the largest score, the sum of
weights, and the weighted values. Summaries are folded from left to right, by `attend` when one task has all of a
row's spans and by `conclude` when they were shared out. Both do the same arithmetic, so the bits are the same.

What lies before a row's window gets a weight of exactly zero. So skipping the pages that none of a job's rows see
changes no bit either.
"""

from swarm_kernels.backend import PAGE_TOKENS
from swarm_kernels.cpu.compiler import Task
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.tiles import Sums, float_heights
from swarm_kernels.floats import exp2
from swarm_kernels.jobs import JOB_ROWS, SPAN_TOKENS, AttentionJob, summary_floats
from swarm_kernels.vector import (
    F32,
    LANES,
    Pointer,
    Value,
    Variable,
    constant,
    fma,
    local,
    loop,
    maximum,
    minimum,
    select,
    tiles,
)

_LINE = 32
_LINES_AT_ONCE = 4
_LOWEST = -1e30


def scratch_bytes(size: int, group: int) -> int:
    return 4 * JOB_ROWS * group * (size + SPAN_TOKENS + LANES + 2 * summary_floats(size))


def store(
    task: Task,
    cache: Pointer,
    page_stride: Value,
    key: Pointer,
    value: Pointer,
    places: Pointer,
    kv_heads: Value,
    *,
    size: int,
    isa: Isa,
) -> None:
    """A task's column is a KV head. `places` has each row's page number * 32 + its place in the page."""
    narrowed = local(cache.kind, size)
    for row in loop(task.first_row, task.end_row):
        source, token = (row * kv_heads + task.column) * size, places[row] % PAGE_TOKENS
        keys = cache + places[row] // PAGE_TOKENS * page_stride + task.column * (2 * size * PAGE_TOKENS)
        for i in loop(0, size, _LINE):
            narrowed[i] = isa.narrow((key + source + i).load(_LINE), cache.kind)
            keys[(size + i) * PAGE_TOKENS + token * _LINE] = isa.narrow((value + source + i).load(_LINE), cache.kind)
        for first in loop(0, size, LANES):
            for lane in range(LANES):
                keys[(first + lane) * PAGE_TOKENS + token] = narrowed[first + lane]


def attend(
    task: Task,
    cache: Pointer,
    page_stride: Value,
    query: Pointer,
    summaries: Pointer,
    jobs: Pointer,
    pages: Pointer,
    positions: Pointer,
    heads: Value,
    group: Value,
    skipped: Value,
    scale: Value,
    window: Value,
    *,
    size: int,
    isa: Isa,
) -> None:
    """A task's row is a job, and its column is a KV head. `scale` makes the scores powers of two."""
    fields = (jobs[task.first_row * len(AttentionJob._fields) + i] for i in range(len(AttentionJob._fields)))
    first_row, rows, first_span, end_span, first_page, first_summary, summaries_a_row = fields
    first_head = maximum(task.column * group - skipped, 0)
    members = minimum((task.column + 1) * group - skipped, heads) - first_head
    count, end_position, stride = rows * members, positions[first_row + rows - 1] + 1, summary_floats(size)
    first_position = maximum(positions[first_row] + 1 - window, 0) & -PAGE_TOKENS

    queries = task.scratch.view(F32)  # (count, size)
    scores = queries + count * size  # (count, span), padded so that its rows don't share cache sets
    latest = scores + count * (SPAN_TOKENS + LANES)  # (count, summary)
    folded = latest + count * stride

    def keys_at(position: Value) -> Pointer:
        page = pages[first_page + minimum(maximum(position, first_position), end_position - 1) // PAGE_TOKENS]
        return cache + page * page_stride + task.column * (2 * size * PAGE_TOKENS)

    def upcoming(span: Value, offset: int, lines_done: Value) -> list[Pointer]:
        """Where to prefetch a span's keys or values: in several pages at once, as memory is fastest read so."""
        round, line = lines_done // _LINES_AT_ONCE // size, lines_done // _LINES_AT_ONCE % size
        starts = (span + (round * _LINES_AT_ONCE + each) * PAGE_TOKENS for each in range(_LINES_AT_ONCE))
        return [keys_at(each) + offset + line * _LINE for each in starts]

    for q in loop(0, count):
        source = query + ((first_row + q // members) * heads + first_head + q % members) * size
        for i in range(0, size, LANES):
            queries[q * size + i] = (source + i).load() * scale
        _clear(folded + q * stride, size)

    for start in loop(first_span * SPAN_TOKENS, end_span * SPAN_TOKENS, SPAN_TOKENS):
        passed, tokens = maximum(first_position - start, 0), minimum(end_position - start, SPAN_TOKENS)
        # Each product prefetches what the next will read: first these values, then the next span's keys.
        for first in loop(passed, tokens, PAGE_TOKENS):
            keys, ahead = keys_at(start + first), upcoming(start, size * PAGE_TOKENS, first // PAGE_TOKENS * size)
            for top, height in tiles(0, count, float_heights(isa, _LINE)):
                sums, tile = Sums(isa, height, _LINE), [top + each for each in range(height)]
                _add_lines(sums, [queries + q * size for q in tile], keys, constant(size), ahead)
                sums.store([scores + q * (SPAN_TOKENS + LANES) + first for q in tile])
        for q in loop(0, count):
            own, end = scores + q * (SPAN_TOKENS + LANES) + passed, positions[first_row + q // members] + 1 - start
            _weigh(own, tokens - passed, end - window - passed, end - passed, latest + q * stride + size)
        for column in loop(0, size, _LINE):
            for top, height in tiles(0, count, float_heights(isa, _LINE)):
                sums, tile = Sums(isa, height, _LINE), [top + each for each in range(height)]
                for first in loop(passed, tokens, PAGE_TOKENS):
                    weights = [scores + q * (SPAN_TOKENS + LANES) + first for q in tile]
                    values = keys_at(start + first) + (size + column) * PAGE_TOKENS
                    ahead = upcoming(start + SPAN_TOKENS, 0, column // _LINE * SPAN_TOKENS + first)
                    _add_lines(sums, weights, values, minimum(tokens - first, PAGE_TOKENS), ahead)
                sums.store([latest + q * stride + column for q in tile])
        for q in loop(0, count):
            _fold(folded + q * stride, latest + q * stride, size)

    for q in loop(0, count):
        target = (
            summaries + ((first_summary + q // members * summaries_a_row) * heads + first_head + q % members) * stride
        )
        for i in range(0, stride, LANES):
            target[i] = (folded + q * stride + i).load()


def conclude(
    task: Task, summaries: Pointer, bounds: Pointer, sinks: Pointer, out: Pointer, heads: Value, *, size: int
) -> None:
    """Row r has the summaries from bounds[r] to bounds[r + 1]. A sink is a power of two too, or else -inf."""
    total = local(F32, summary_floats(size))
    for row in loop(task.first_row, task.end_row):
        for head in loop(0, heads):
            _clear(total, size)
            for index in loop(bounds[row], bounds[row + 1]):
                _fold(total, summaries + (index * heads + head) * summary_floats(size), size)
            sunk = exp2(minimum(sinks[head] - (total + size).load(), 126.0))
            inverse = 1.0 / ((total + size + LANES).load() + sunk)
            for i in range(0, size, LANES):
                out[(row * heads + head) * size + i] = (total + i).load() * inverse


def _add_lines(sums: Sums, rows: list[Pointer], lines: Pointer, count: Value, ahead: list[Pointer]) -> None:
    for first, length in tiles(0, count, (_LINES_AT_ONCE, 1)):
        for i in range(length):
            (ahead[i] + first // _LINES_AT_ONCE * _LINE).prefetch(_LINE * (4 if lines.kind == F32 else 2))
            sums.add_outer_product([row + first + i for row in rows], lines + (first + i) * _LINE)


def _weigh(scores: Pointer, tokens: Value, first: Value, end: Value, totals: Pointer) -> None:
    """Turns the scores from `first` to `end` into weights and the rest into zeros. Writes the largest, and the sum."""
    lanes = constant(range(LANES), F32)
    for i in loop(0, minimum(first, tokens), LANES):
        scores[i] = select(lanes < (first - i).to(F32), 2 * _LOWEST, (scores + i).load())
    for i in loop(maximum(end, 0) & -LANES, tokens, LANES):
        scores[i] = select(lanes >= (end - i).to(F32), 2 * _LOWEST, (scores + i).load())
    peaks, weights = Variable(constant(_LOWEST, F32, LANES)), Variable(constant(0.0, F32, LANES))
    for i in loop(0, tokens, LANES):
        peaks.value = maximum(peaks.value, (scores + i).load())
    peak = peaks.value.fold(maximum).spread(LANES)
    for i in loop(0, tokens, LANES):
        scores[i] = weight = exp2((scores + i).load() - peak)
        weights.value += weight
    totals[0], totals[LANES] = peak, weights.value.sum().spread(LANES)


def _clear(summary: Pointer, size: int) -> None:
    for i in range(0, summary_floats(size), LANES):
        summary[i] = constant(_LOWEST if i == size else 0.0, F32, LANES)


def _fold(total: Pointer, part: Pointer, size: int) -> None:
    """Folding into a cleared summary, or folding in a span that the query can't see, changes no bit."""
    peaks = (total + size).load(), (part + size).load()
    total[size] = peak = maximum(*peaks)
    kept, added = (exp2(each - peak) for each in peaks)
    for i in (*range(0, size, LANES), size + LANES):
        total[i] = fma((part + i).load(), added, (total + i).load() * kept)
