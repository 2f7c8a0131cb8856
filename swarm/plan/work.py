"""What a share holds, reads and computes, in a form quick enough to price thousands of shares.

Each amount is linear in a share's heads, KV heads, columns and vocabulary rows. The rates come from `units`.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from swarm.model.description import Layer, Model
from swarm.plan.footprint import kv_bytes, read_bytes, weight_bytes
from swarm.plan.holdings import Formats, kv_heads, unit_width, vector_sizes
from swarm.plan.plan import LayerShare, Share
from swarm.plan.shares import cut, cut_heads
from swarm.plan.survey import NEW_TOKENS, PROMPT_TOKENS
from swarm_kernels.backend import Capacity, padded

Floats = NDArray[np.float64]

# The last axis of an amount. Reads are for a decoded token, multiplications for a prompt's token, and the rest bytes.
WEIGHTS, CACHE, SCRATCH, READS, MACS = range(5)
# Of the phases. The last may be the vocabulary's.
ATTENTION, FEED_FORWARD = slice(0, -1, 2), slice(1, None, 2)

_ATTENTION_MAC_COST = 4  # in floats, where a weight's is in bytes


class Work:
    def __init__(self, model: Model, formats: Formats, capacity: Capacity) -> None:
        self.model, self.capacity, self._formats = model, capacity, formats
        self._as_floats = dict.fromkeys(formats, "f32")
        self._rates = np.array([self._layer_rates(number) for number in range(len(model.layers))])
        self._kinds = cache(self._kinds_in)
        rows = padded(1)
        self._vocabulary_rate = self._amounts(Share(0, 0, (), range(rows))) / rows
        self._vocabulary_rate[[CACHE, MACS]] = 0  # a prompt needs one row of logits
        self._vocabulary_rate[SCRATCH] = 12 * capacity.output_rows  # logits, and two copies
        *layers, (self.vocabulary,) = self.phases(range(len(model.layers)), [1.0])
        self.layers: Floats = np.sum(layers, axis=(0, 1))
        # The reads and the multiplications of the average layer.
        self.attention, self.block = np.reshape(layers, (-1, 2, 5))[..., [READS, MACS]].sum(0) / len(model.layers)

    def phases(self, layers: range, weights: Sequence[float], lead: int | None = None) -> Floats:
        """(phases, devices, amounts) of `shares.tensor_stage`. In each phase, all wait for the slowest."""
        phases = []
        for layer, rates in self._kinds(layers):
            attention, width = layer.attention, layer.feed_forward.width
            heads = [(len(mine), len(kv_heads(attention, mine))) for mine in cut_heads(attention.heads, weights, lead)]
            columns = [(1, padded(len(mine))) for mine in cut(width, unit_width(width), weights)]
            phases += [heads @ rates[:2], columns @ rates[2:]]
        if layers.stop == len(self.model.layers):
            rows = cut(self.model.vocabulary, unit_width(self.model.vocabulary), weights)
            phases.append(np.outer([padded(len(mine)) for mine in rows], self._vocabulary_rate))
        return np.array(phases)

    def _kinds_in(self, layers: range) -> list[tuple[Layer, Floats]]:
        """Layers of one shape are cut alike, so their rates add up. They share one scratch."""
        kinds = defaultdict[tuple[int, ...], list[int]](list)
        for number in layers:
            layer = self.model.layers[number]
            kinds[layer.attention.heads, layer.attention.kv_heads, layer.feed_forward.width].append(number)
        result: list[tuple[Layer, Floats]] = []
        for numbers in kinds.values():
            layer, rates = self.model.layers[numbers[0]], self._rates[numbers].sum(axis=0)
            rates[:, SCRATCH] = self._rates[numbers, :, SCRATCH].max(axis=0)
            if any(other.feed_forward == layer.feed_forward for other, _ in result):
                rates[2:, SCRATCH] = 0  # only their attention differs
            result.append((layer, rates))
        return result

    def _layer_rates(self, number: int) -> Floats:
        """For a head, a KV head, taking part at all, and a column."""
        model, layer = self.model, self.model.layers[number]
        attention, block, size = layer.attention, layer.feed_forward, padded(layer.attention.head_size)
        nothing, one_head, two_heads, all_columns = (
            self._amounts(Share(0, number, (LayerShare(range(heads), range(columns)),), range(0)))
            for heads, columns in ((0, 0), (1, 0), (2, 0), (0, block.width))
        )
        head = two_heads - one_head  # with its KV head, if no other reads that
        rates = np.array([head, one_head - nothing - head, nothing, (all_columns - nothing) / padded(block.width)])
        seen = 2 * size if attention.delta else min(PROMPT_TOKENS // 2, attention.window or PROMPT_TOKENS)
        rates[0, MACS] += _ATTENTION_MAC_COST * 2 * seen * size
        copies, shared = block.routing.chosen if block.routing else 1, block.shared.width if block.shared else 0
        whole = (8 + 3 * copies + 4 * bool(shared)) * model.width + 3 * len(model.layers) * model.layer_embedding
        floats_a_row = 8 * size, 2 * size, whole, 2.5 * (copies + shared / block.width)
        rates[:, SCRATCH] = 4 * self.capacity.rows * np.array(floats_a_row)
        return rates

    def _amounts(self, share: Share) -> Floats:
        model, formats, position = self.model, self._formats, PROMPT_TOKENS + NEW_TOKENS // 2
        vector_bytes = 4 * sum(vector_sizes(model, share).values())
        held = weight_bytes(model, share, formats), kv_bytes(model, share, self.capacity) + vector_bytes, 0
        reads = read_bytes(model, share, formats, position, self.capacity.exact)
        return np.array([*held, reads, read_bytes(model, share, self._as_floats) / 4])
