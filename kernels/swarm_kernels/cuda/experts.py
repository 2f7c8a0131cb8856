"""Mixtures of experts, with the buffers and the arguments of their namesakes on the CPU."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from numpy import float32, int32

from swarm_kernels.backend import MOST_EXPERTS
from swarm_kernels.cuda.card import BLOCK_THREADS, WARP, Argument, Launch, Most
from swarm_kernels.cuda.lanes import ONE, ZERO, Float, Pointer, begin, gpu, warp_max, warp_sum
from swarm_kernels.floats import LOG2_E
from swarm_kernels.jobs import GROUP_WORDS

_LOWEST_RANK = -(2**31)


@gpu.device
def _flip(bits: int) -> Any:
    """Between a float's bits and an integer that sorts as it does."""
    return int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@gpu.device
def _largest(scores: Pointer, start: int, experts: int, lane: int) -> tuple[int, Float]:
    """The first expert with the row's highest score, and that score."""
    best, rank = lane if lane < experts else 0, int32(_LOWEST_RANK)
    for expert in range(lane, experts, WARP):
        own = _flip(gpu.as_int(scores[start + expert]))
        if own > rank:
            best, rank = expert, own
    highest = warp_max(rank)
    return -int(warp_max(int32(-best if rank == highest else -experts))), gpu.as_float(_flip(highest))


def choose(
    row: int,
    column: int,
    scores: Pointer,
    picks: Pointer,
    weights: Pointer,
    gains: Pointer,
    width: int,
    experts: int,
    chosen: int,
    normalized: int,
) -> None:
    """A row's first warp does it all. Each score and each pick belongs to one of its threads."""
    if column >= WARP:
        return
    start, everyone, total = row * width, ZERO, ZERO
    _, peak = _largest(scores, start, experts, column)
    for expert in range(column, experts, WARP):
        everyone += math.exp2(min((scores[start + expert] - peak) * float32(LOG2_E), ZERO))
    everyone = warp_sum(everyone)
    for pick in range(chosen):
        best, score = _largest(scores, start, experts, column)
        share = math.exp2((score - peak) * float32(LOG2_E))
        total += share
        if best % WARP == column:
            scores[start + best] = -math.inf
        if pick % WARP == column:
            picks[row * chosen + pick], weights[row * chosen + pick] = best, share
    for pick in range(row * chosen + column, (row + 1) * chosen, WARP):
        weights[pick] = weights[pick] / (total if normalized else everyone) * gains[picks[pick]]


def sort(_: Most, *arguments: Argument) -> Iterator[Launch]:
    yield Launch(_sort, {}, (1, 1, 1), BLOCK_THREADS, arguments, MOST_EXPERTS)


def _sort() -> Callable[..., None]:
    def kernel(
        rows: Pointer,
        picks: Pointer,
        places: Pointer,
        sources: Pointer,
        owners: Pointer,
        groups: Pointer,
        counts: Pointer,
        experts: int,
        chosen: int,
    ) -> None:
        """A thread for each expert, which counts the picks before its own."""
        begin(True)
        picked, copies = gpu.shared_floats(), rows[0] * chosen
        for expert in range(gpu.thread(), experts, gpu.threads()):
            picked[expert] = ZERO
        gpu.sync()
        for pick in range(gpu.thread(), copies, gpu.threads()):
            picked[picks[pick]] = ONE
        gpu.sync()
        for expert in range(gpu.thread(), experts, gpu.threads()):
            group = first = 0
            for earlier in range(expert):
                group += picked[earlier] > ZERO
            if expert == experts - 1:
                counts[0], counts[1] = copies, group + int(picked[expert])
            if picked[expert]:
                for pick in range(copies):
                    first += picks[pick] < expert
                end = first
                for pick in range(copies):
                    if picks[pick] == expert:
                        places[pick], sources[end], owners[end] = end, pick // chosen, expert
                        end += 1
                at = group * GROUP_WORDS
                groups[at], groups[at + 1], groups[at + 2] = expert, first, end

    return kernel


def add_bias(row: int, column: int, x: Pointer, biases: Pointer, owners: Pointer, width: int) -> None:
    x[row * width + column] += biases[owners[row] * width + column]


def combine(
    row: int, column: int, copies: Pointer, places: Pointer, weights: Pointer, out: Pointer, width: int, chosen: int
) -> None:
    total = ZERO
    for pick in range(row * chosen, (row + 1) * chosen):
        total += weights[pick] * copies[places[pick] * width + column]
    out[row * width + column] = total
