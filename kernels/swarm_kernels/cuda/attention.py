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
from swarm_kernels.cuda.lanes import (
    NARROW,
    ONE,
    ZERO,
    Float,
    Pointer,
    begin,
    four_floats,
    gpu,
    natural,
    warp_max,
    warp_sum,
)
from swarm_kernels.cuda.rowwise import Body
from swarm_kernels.jobs import JOB_ROWS, SPAN_TOKENS, AttentionJob, summary_floats

_JOB_WORDS = len(AttentionJob._fields)
_MOST_TILE_BLOCKS = 32  # they go on to further tiles
_SEPARATE_ROWS = 8  # up to so many, each query has a block of its own
_LANE_TOKENS = SPAN_TOKENS // WARP
_TALL = 4  # the most queries that a block takes at once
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
        (page, token), i = divmod(natural(places[row]), PAGE_TOKENS), column % size
        keys = page * page_stride + (column - i) * 2 * PAGE_TOKENS
        cache[keys + (i & -4) * PAGE_TOKENS + 4 * token + (i & 3)] = rounded(key[row * heads * size + column])
        cache[keys + (PAGE_TOKENS + token) * size + i] = rounded(value[row * heads * size + column])

    return body


def launches(most: Most, cache: Region, *arguments: Argument, heads: Heads, context: int) -> Iterator[Launch]:
    height = 1 if most.rows <= _SEPARATE_ROWS else _TALL
    tokens = max(pages_for(context) * PAGE_TOKENS, heads.size // 4)
    threads = min(BLOCK_THREADS, tokens + -tokens % WARP)
    tiles = -(-min(most.rows, JOB_ROWS) * min(heads.group, heads.count) // height)
    blocks = most.jobs, heads.kv_count, min(tiles, _MOST_TILE_BLOCKS)
    constants = {"size": heads.size, "height": height, "threads": threads, "kind": cache.dtype.name}
    shared_floats = _layout(heads.size, height)[-1] + 4 * threads
    yield Launch(_attend, constants, blocks, threads, (cache, *arguments), shared_floats, resident_blocks=2)


def _layout(size: int, height: int) -> tuple[int, int, int, int, int]:
    """After the queries in shared memory: scores, their peaks, their totals, what fades the sums, and spare room."""
    peaks = height * (size + SPAN_TOKENS)
    return height * size, peaks, peaks + height, peaks + 2 * height, peaks + 3 * height


@cache
def _attend(size: int, height: int, threads: int, kind: str) -> Callable[..., None]:
    load, quads, stride, sum_count = four_floats(kind), size // 4, summary_floats(size), 4 * height
    scores, peaks, totals, fades, spare = _layout(size, height)
    teams = threads // quads
    at_once = math.gcd(quads, 16 if height == 1 else 8)  # reads that a thread starts before it needs the first
    loaded_floats = 4 * at_once

    @gpu.device
    def score(cache: Pointer, keys: int, position: int, positions: Pointer, window: int) -> None:
        shared, sums, loaded = gpu.shared_floats(), gpu.local_floats(height), gpu.local_floats(loaded_floats)
        for first in gpu.each(0, size, loaded_floats):
            for k in range(at_once):
                four = load(cache, keys + (first + 4 * k) * PAGE_TOKENS + 4 * (position % PAGE_TOKENS))
                loaded[4 * k], loaded[4 * k + 1], loaded[4 * k + 2], loaded[4 * k + 3] = four
            for k in range(at_once):
                for q in range(height):
                    four = gpu.load_four(shared, q * size + first + 4 * k)
                    for i in range(4):
                        sums[q] += four[i] * loaded[4 * k + i]
        for q in range(height):
            seen = positions[q] - window < position <= positions[q]
            shared[scores + q * SPAN_TOKENS + position % SPAN_TOKENS] = sums[q] if seen else _HIDDEN

    @gpu.device
    def weigh(q: int, first: int, end: int) -> None:
        """A warp turns one query's scores into weights."""
        shared, own, lane = gpu.shared_floats(), gpu.local_floats(_LANE_TOKENS), gpu.thread() % WARP
        start, before, total = scores + q * SPAN_TOKENS + lane, shared[peaks + q], ZERO
        peak = before
        for i in range(_LANE_TOKENS):
            own[i] = shared[start + i * WARP] if first <= lane + i * WARP < end else _HIDDEN
            peak = own[i] if own[i] > peak else peak
        peak = warp_max(peak)
        for i in range(_LANE_TOKENS):
            shared[start + i * WARP] = weight = math.exp2(own[i] - peak)
            total += weight
        total, fade = warp_sum(total), math.exp2(before - peak)
        if lane == 0:
            shared[peaks + q], shared[fades + q], shared[totals + q] = peak, fade, shared[totals + q] * fade + total

    @gpu.device
    def add_span(
        sums: Pointer, cache: Pointer, head: int, page_stride: int, pages: Pointer, first_page: int,
        start: int, end: int, positions: Pointer, window: int,
    ) -> None:  # fmt: skip
        """`sums` is (height, 4): this thread's elements, over its team's tokens."""
        shared, me, loaded = gpu.shared_floats(), gpu.thread(), gpu.local_floats(loaded_floats)
        for position in gpu.each(start + me, end, threads):
            page = natural(pages[first_page + position // PAGE_TOKENS])
            score(cache, head + page * page_stride, position, positions, window)
        gpu.sync()
        for q in gpu.each(me // WARP, height, threads // WARP):
            weigh(q, start % SPAN_TOKENS, start % SPAN_TOKENS + end - start)
        gpu.sync()
        for i in range(sum_count):
            sums[i] *= shared[fades + (i >> 2)]
        values = head + size * PAGE_TOKENS + 4 * (me % quads)
        for first in gpu.each(start + me // quads, end if me < teams * quads else 0, teams * at_once):
            for k in range(at_once):
                position = min(natural(first + k * teams), natural(end - 1))
                page = natural(pages[first_page + position // PAGE_TOKENS])
                four = load(cache, values + page * page_stride + position % PAGE_TOKENS * size)
                loaded[4 * k], loaded[4 * k + 1], loaded[4 * k + 2], loaded[4 * k + 3] = four
            for k in range(at_once):
                if natural(first + k * teams) < end:
                    for q in range(height):
                        weight = shared[scores + q * SPAN_TOKENS + first % SPAN_TOKENS + k * teams]
                        for i in range(4):
                            sums[4 * q + i] += weight * loaded[4 * k + i]
        gpu.sync()

    @gpu.device
    def summarize(summaries: Pointer, at: int, q: int, a: Float, b: Float, c: Float, d: Float) -> None:
        shared, me = gpu.shared_floats(), gpu.thread()
        own = spare + 4 * me
        shared[own], shared[own + 1], shared[own + 2], shared[own + 3] = a, b, c, d
        gpu.sync()
        for i in gpu.each(me, size, threads):
            total = ZERO
            for team in range(teams):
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
        begin(False)
        (first_job, kv_head, tile), (job_blocks, _, tile_blocks) = gpu.block(), gpu.blocks()
        shared, me, first_head = gpu.shared_floats(), gpu.thread(), natural(max(kv_head * group - skipped, 0))
        members, page_stride = natural(min((kv_head + 1) * group - skipped, heads) - first_head), natural(page_stride)
        head = natural(kv_head * 2 * size * PAGE_TOKENS)
        for job in gpu.each(first_job * _JOB_WORDS, job_count[0] * _JOB_WORDS, job_blocks * _JOB_WORDS):
            first_row, count = natural(jobs[job]), natural(jobs[job + 1] * members)
            for top in gpu.each(tile * height, count, tile_blocks * height):
                sums, positions = gpu.local_floats(sum_count), gpu.local_ints(height)
                for q in range(height):
                    positions[q] = row_positions[first_row] + natural(min(top + q, count - 1)) // members
                gpu.await_earlier()
                for i in gpu.each(me, height * size, threads):
                    row, member = divmod(natural(min(top + i // size, count - 1)), members)
                    shared[i] = query[((first_row + row) * heads + first_head + member) * size + i % size] * scale
                if me < height:
                    shared[peaks + me], shared[totals + me] = _LOWEST, ZERO
                gpu.sync()
                for span in gpu.each(jobs[job + 2], jobs[job + 3], 1):
                    start = natural(max(span * SPAN_TOKENS, positions[0] + 1 - window))
                    end = natural(min((span + 1) * SPAN_TOKENS, positions[height - 1] + 1))
                    add_span(sums, cache, head, page_stride, pages, jobs[job + 4], start, end, positions, window)
                for q in range(height):
                    if top + q < count:
                        row, member = divmod(natural(top + q), members)
                        at = ((jobs[job + 5] + row * jobs[job + 6]) * heads + first_head + member) * stride
                        summarize(summaries, at, q, sums[4 * q], sums[4 * q + 1], sums[4 * q + 2], sums[4 * q + 3])
        gpu.await_earlier()

    return kernel


def conclude(*, size: int) -> Body:
    stride = summary_floats(size)

    def body(
        row: int, column: int, summaries: Pointer, bounds: Pointer, sinks: Pointer, out: Pointer, heads: int
    ) -> None:
        peak, total, weighted = sinks[column // size], ONE, ZERO
        for index in gpu.each(bounds[row], bounds[row + 1], 1):
            at = (index * heads + column // size) * stride
            before, own = peak, summaries[at + size]
            peak = max(before, own)
            kept, added = math.exp2(before - peak), math.exp2(own - peak)
            total = total * kept + summaries[at + size + 1] * added
            weighted = weighted * kept + summaries[at + column % size] * added
        out[row * heads * size + column] = weighted / total

    return body
