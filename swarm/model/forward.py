"""The forward pass, for one device's share of the model. It runs once, while a back end records it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from swarm.model.description import Attention, Model
from swarm.plan.plan import Share
from swarm.plan.units import kv_heads
from swarm_kernels.backend import Heads, Recorder, Rows, Weights, padded


@dataclass(frozen=True)
class ForwardPass(Generic[Rows, Weights]):
    ops: Recorder[Rows, Weights]
    model: Model
    matrices: Mapping[str, Weights]
    vectors: Mapping[str, NDArray[np.float32]]  # norms' gains, and biases
    context: int

    def __call__(self, share: Share) -> Rows:
        """Gives this device's logits for the output rows or, before the last stage, every row's hidden state."""
        ops, model = self.ops, self.model
        x = ops.inputs()  # (rows, width), the same on every device of the stage
        if share.first_layer == 0:
            x = ops.scale(x, model.embedding_scale)
        for number, mine in zip(share.layer_numbers, share.layers, strict=True):
            x = self.add(x, self.attention(x, number, mine.heads), number, "attention")
            if number == len(model.layers) - 1:
                x = ops.keep_output_rows(x)  # no later layer reads the others
            x = self.add(x, self.feed_forward(x, number), number, "feed_forward")
        if share.layer_numbers.stop < len(model.layers):
            return x
        return ops.linear(ops.scale(self.norm(x, "output_norm"), model.logit_scale), self.matrices["output"])[0]

    def attention(self, x: Rows, number: int, heads: range) -> Rows:
        ops, attention = self.ops, self.model.layers[number].attention
        x = self.norm(x, f"{number}.attention_norm")
        query, key, value = self.linear(x, number, "query", "key", "value")  # (rows, my heads * head size)
        if attention.head_norms:
            query = self.norm(query, f"{number}.query_norm", attention.head_size)
            key = self.norm(key, f"{number}.key_norm", attention.head_size)
        if turning := attention.rope.frequencies_for(self.context):
            frequencies = turning + (0.0,) * (padded(attention.head_size) // 2 - len(turning))
            query, key = (ops.rotate(each, frequencies, attention.rope.gain) for each in (query, key))
        mine = _heads(attention, heads)
        return self.linear(ops.attend(query, ops.store(key, value, mine), mine), number, "attention_output")[0]

    def feed_forward(self, x: Rows, number: int) -> Rows:
        ops, block = self.ops, self.model.layers[number].feed_forward
        x = self.norm(x, f"{number}.feed_forward_norm")
        if block.routing:
            x = ops.dispatch(x, self.linear(x, number, "router")[0], block.routing)  # (rows * chosen, width)
        gate, up = self.linear(x, number, "gate", "up")  # (rows, my columns)
        x = self.linear(ops.gated(gate, up, block.activation), number, "down")[0]
        return ops.combine(x) if block.routing else x

    def add(self, x: Rows, partial: Rows, number: int, block: str) -> Rows:
        """Sums the devices' parts of a block's result, and adds it to the residual stream."""
        result = self.ops.all_reduce(partial)
        if self.model.layers[number].result_norms:
            result = self.norm(result, f"{number}.{block}_result_norm")
        x = self.ops.add(x, self.ops.scale(result, self.model.residual_scale))
        self.ops.forget()
        return x

    def norm(self, x: Rows, name: str, size: int | None = None) -> Rows:
        return self.ops.rms_norm(x, self.vectors[name], self.model.norm_epsilon, size)

    def linear(self, x: Rows, number: int, *names: str) -> list[Rows]:
        ops, biased = self.ops, self.model.layers[number].biased
        products = ops.linear(x, *(self.matrices[f"{number}.{name}"] for name in names))
        return [
            ops.add_bias(product, self.vectors[f"{number}.{name}_bias"]) if name in biased else product
            for name, product in zip(names, products, strict=True)
        ]


def _heads(attention: Attention, mine: range) -> Heads:
    count, kv_count, skipped = len(mine), len(kv_heads(attention, mine)), mine.start % attention.group
    size = padded(attention.head_size)
    return Heads(count, kv_count, attention.group, skipped, size, attention.scale, attention.window)
