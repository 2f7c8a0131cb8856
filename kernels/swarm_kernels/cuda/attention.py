"""Causal attention over a paged KV cache, in the jobs and with the summaries of the CPU's.

A page holds, for each layer and KV head, its keys as (head size / 4, 32 tokens, 4) and then its values as
(32 tokens, head size). So a warp reads consecutive memory both with a thread for each token, to score them, and with a
thread for every four elements, to sum the values.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache

from numpy import float32

from swarm_kernels.backend import PAGE_TOKENS, Heads, pages_for
from swarm_kernels.cuda.card import BLOCK_THREADS, WARP, Argument, Launch, Most, Region
from swarm_kernels.cuda.lanes import NARROW, ONE, ZERO, Float, Pointer, four_floats, gpu, warp_max, warp_sum
from swarm_kernels.cuda.rowwise import Body
from swarm_kernels.jobs import JOB_ROWS, SPAN_TOKENS, AttentionJob, summary_floats

_JOB_WORDS = len(AttentionJob._fields)
_MOST_TILE_BLOCKS = 16  # they go on to further tiles
_AT_ONCE = 8  # reads that a thread starts before it needs the first
_TALL, _QUERY_FLOATS = 8, 4096  # the most that a block takes at once
_LOWEST: Float = float32(-1e30)
_HIDDEN: Float = float32(-2e30)


def store(*, size: int, kind: str) -> Body:
    rounded = NARROW[kind]

    def body(
        row: int,
        column: int,
        cache: Pointer,
        page_stride: int,
        key: Pointer,
        value: Pointer,
        places: Pointer,
        heads: int,
    ) -> None:
        token, i = places[row] % PAGE_TOKENS, column % size
        keys = places[row] // PAGE_TOKENS * page_stride + (column - i) * 2 * PAGE_TOKENS
        cache[keys + (i & -4) * PAGE_TOKENS + 4 * token + (i & 3)] = rounded(key[row * heads * size + column])
        cache[keys + (PAGE_TOKENS + token) * size + i] = rounded(value[row * heads * size + column])

    return body


def launches(most: Most, cache: Region, *arguments: Argument, heads: Heads, context: int) -> Iterator[Launch]:
    height = 1 if most.rows == 1 else min(_TALL, _QUERY_FLOATS // heads.size)
    tokens = max(pages_for(context) * PAGE_TOKENS, heads.size // 4)
    threads = min(BLOCK_THREADS, tokens + -tokens % WARP)
    tiles = -(-min(most.rows, JOB_ROWS) * min(heads.group, heads.count) // height)
    blocks = most.jobs, heads.kv_count, min(tiles, _MOST_TILE_BLOCKS)
    constants = {"size": heads.size, "height": height, "kind": cache.dtype.name}
    yield Launch(
        _attend, constants, blocks, threads, (cache, *arguments), _layout(heads.size, height)[-1] + 4 * threads
    )


def _layout(size: int, height: int) -> tuple[int, int, int, int, int]:
    """After the queries in shared memory: scores, their peaks, their totals, what fades the sums, and spare room."""
    peaks = height * (size + SPAN_TOKENS)
    return height * size, peaks, peaks + height, peaks + 2 * height, peaks + 3 * height


@cache
def _attend(size: int, height: int, kind: str) -> Callable[..., None]:
    load, quads, stride, sum_count = four_floats(kind), size // 4, summary_floats(size), 4 * height
    scores, peaks, totals, fades, spare = _layout(size, height)

    @gpu.device
    def score(cache: Pointer, keys: int, position: int, positions: Pointer, window: int) -> None:
        shared, sums = gpu.shared_floats(), gpu.local_floats(height)
        for first in range(0, size, 4 * _AT_ONCE):
            for i in range(0, 4 * _AT_ONCE, 4):
                a, b, c, d = load(cache, keys + (first + i) * PAGE_TOKENS + 4 * (position % PAGE_TOKENS))
                for q in range(height):
                    e, f, g, h = gpu.load_four(shared, q * size + first + i)
                    sums[q] = sums[q] + a * e + b * f + c * g + d * h
        for q in range(height):
            seen = positions[q] - window < position <= positions[q]
            shared[scores + q * SPAN_TOKENS + position % SPAN_TOKENS] = sums[q] if seen else _HIDDEN

    @gpu.device
    def weigh(q: int, first: int, end: int) -> None:
        """A warp turns one query's scores into weights."""
        shared, start = gpu.shared_floats(), scores + q * SPAN_TOKENS
        before, total = shared[peaks + q], ZERO
        peak = before
        for i in range(start + first + gpu.thread() % WARP, start + end, WARP):
            peak = shared[i] if shared[i] > peak else peak
        peak = warp_max(peak)
        for i in range(start + first + gpu.thread() % WARP, start + end, WARP):
            shared[i] = weight = math.exp2(shared[i] - peak)
            total += weight
        total, fade = warp_sum(total), math.exp2(before - peak)
        if gpu.thread() % WARP == 0:
            shared[peaks + q], shared[fades + q], shared[totals + q] = peak, fade, shared[totals + q] * fade + total

    @gpu.device
    def add_span(
        sums: Pointer, cache: Pointer, head: int, page_stride: int, pages: Pointer, first_page: int,
        start: int, end: int, positions: Pointer, window: int,
    ) -> None:  # fmt: skip
        """`sums` is (height, 4): this thread's elements, over its team's tokens."""
        shared, me, teams = gpu.shared_floats(), gpu.thread(), gpu.threads() // quads
        for position in range(start + me, end, gpu.threads()):
            score(cache, head + pages[first_page + position // PAGE_TOKENS] * page_stride, position, positions, window)
        gpu.sync()
        for q in range(me // WARP, height, gpu.threads() // WARP):
            weigh(q, start % SPAN_TOKENS, start % SPAN_TOKENS + end - start)
        gpu.sync()
        for i in range(sum_count):
            sums[i] *= shared[fades + (i >> 2)]
        values = head + size * PAGE_TOKENS + 4 * (me % quads)
        for first in range(start + me // quads if me < teams * quads else end, end, teams * _AT_ONCE):
            for ahead in range(_AT_ONCE):
                position = min(first + ahead * teams, end - 1)
                page, is_new = pages[first_page + position // PAGE_TOKENS], position == first + ahead * teams
                four = load(cache, values + page * page_stride + position % PAGE_TOKENS * size)
                for q in range(height):
                    weight = shared[scores + q * SPAN_TOKENS + position % SPAN_TOKENS] * (ONE if is_new else ZERO)
                    for i in range(4):
                        sums[4 * q + i] += weight * four[i]
        gpu.sync()

    @gpu.device
    def summarize(summaries: Pointer, at: int, q: int, a: Float, b: Float, c: Float, d: Float) -> None:
        shared, me = gpu.shared_floats(), gpu.thread()
        own = spare + 4 * me
        shared[own], shared[own + 1], shared[own + 2], shared[own + 3] = a, b, c, d
        gpu.sync()
        for i in range(me, size, gpu.threads()):
            total = ZERO
            for team in range(gpu.threads() // quads):
                total += shared[spare + team * size + i]
            summaries[at + i] = total
        if me == 0:
            summaries[at + size], summaries[at + size + 1] = shared[peaks + q], shared[totals + q]
        gpu.sync()

    def kernel(
        cache: Pointer, page_stride: int, query: Pointer, summaries: Pointer, jobs: Pointer, pages: Pointer,
        row_positions: Pointer, heads: int, group: int, skipped: int, scale: Float, window: int, job_count: Pointer,
    ) -> None:  # fmt: skip
        """A job's queries are its rows times the members of a KV head's group. A block takes a tile of them."""
        (first_job, kv_head, tile), (job_blocks, _, tile_blocks) = gpu.block(), gpu.blocks()
        shared, me, first_head = gpu.shared_floats(), gpu.thread(), max(kv_head * group - skipped, 0)
        members, head = min((kv_head + 1) * group - skipped, heads) - first_head, kv_head * 2 * size * PAGE_TOKENS
        for job in range(first_job * _JOB_WORDS, job_count[0] * _JOB_WORDS, job_blocks * _JOB_WORDS):
            first_row, count, first_page = jobs[job], jobs[job + 1] * members, jobs[job + 4]
            for top in range(tile * height, count, tile_blocks * height):
                sums, positions = gpu.local_floats(sum_count), gpu.local_ints(height)
                for q in range(height):
                    positions[q] = row_positions[first_row] + min(top + q, count - 1) // members
                for i in range(me, height * size, gpu.threads()):
                    row, member = divmod(min(top + i // size, count - 1), members)
                    shared[i] = query[((first_row + row) * heads + first_head + member) * size + i % size] * scale
                if me < height:
                    shared[peaks + me], shared[totals + me] = _LOWEST, ZERO
                gpu.sync()
                for span in range(jobs[job + 2], jobs[job + 3]):
                    start = max(span * SPAN_TOKENS, positions[0] + 1 - window)
                    end = min((span + 1) * SPAN_TOKENS, positions[height - 1] + 1)
                    add_span(sums, cache, head, page_stride, pages, first_page, start, end, positions, window)
                for q in range(height):
                    if top + q < count:
                        row, member = divmod(top + q, members)
                        at = ((jobs[job + 5] + row * jobs[job + 6]) * heads + first_head + member) * stride
                        summarize(summaries, at, q, sums[4 * q], sums[4 * q + 1], sums[4 * q + 2], sums[4 * q + 3])

    return kernel


def conclude(*, size: int) -> Body:
    stride = summary_floats(size)

    def body(
        row: int, column: int, summaries: Pointer, bounds: Pointer, sinks: Pointer, out: Pointer, heads: int
    ) -> None:
        peak, total, weighted = sinks[column // size], ONE, ZERO
        for index in range(bounds[row], bounds[row + 1]):
            at = (index * heads + column // size) * stride
            before, own = peak, summaries[at + size]
            peak = max(before, own)
            kept, added = math.exp2(before - peak), math.exp2(own - peak)
            total = total * kept + summaries[at + size + 1] * added
            weighted = weighted * kept + summaries[at + column % size] * added
        out[row * heads * size + column] = weighted / total

    return body
