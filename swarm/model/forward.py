"""The forward pass, for one device's share of the model. It runs once, while a back end records it."""

from collections.abc import Mapping
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from swarm.model.description import Attention, Model
from swarm.plan.plan import Share
from swarm.plan.units import kv_heads, padded
from swarm_kernels.backend import Heads, Recorder, Rows, Weights


class ForwardPass(Generic[Rows, Weights]):
    def __init__(
        self,
        ops: Recorder[Rows, Weights],
        model: Model,
        matrices: Mapping[str, Weights],
        gains: Mapping[str, NDArray[np.float32]],
    ) -> None:
        self.ops, self.model, self.matrices, self.gains = ops, model, matrices, gains

    def __call__(self, share: Share) -> Rows:
        """Gives this device's logits for the output rows or, before the last stage, every row's hidden state."""
        ops, x = self.ops, self.ops.inputs()  # (rows, width), the same on every device of the stage
        for number, mine in zip(share.layer_numbers, share.layers, strict=True):
            x = ops.add_all_reduced(x, self.attention(x, number, mine.heads))
            if number == len(self.model.layers) - 1:
                x = ops.keep_output_rows(x)  # no later layer reads the others
            x = ops.add_all_reduced(x, self.feed_forward(x, number))
        if share.layer_numbers.stop < len(self.model.layers):
            return x
        return ops.linear(self.norm(x, "output_norm"), self.matrices["output"])[0]

    def attention(self, x: Rows, number: int, heads: range) -> Rows:
        ops, attention = self.ops, self.model.layers[number].attention
        x = self.norm(x, f"{number}.attention_norm")
        query, key, value = self.linear(x, number, "query", "key", "value")  # (rows, my heads * head size)
        query, key = (ops.rotate(each, _frequencies(attention)) for each in (query, key))
        return self.linear(ops.attend(query, key, value, _heads(attention, heads)), number, "attention_output")[0]

    def feed_forward(self, x: Rows, number: int) -> Rows:
        x = self.norm(x, f"{number}.feed_forward_norm")
        gate, up = self.linear(x, number, "gate", "up")  # (rows, my columns)
        return self.linear(self.ops.swiglu(gate, up), number, "down")[0]

    def norm(self, x: Rows, name: str) -> Rows:
        return self.ops.rms_norm(x, self.gains[name], self.model.norm_epsilon)

    def linear(self, x: Rows, number: int, *names: str) -> list[Rows]:
        return self.ops.linear(x, *(self.matrices[f"{number}.{name}"] for name in names))


def _frequencies(attention: Attention) -> tuple[float, ...]:
    """A head's padding does not turn."""
    return attention.rope_frequencies + (0.0,) * (padded(attention.head_size) // 2 - len(attention.rope_frequencies))


def _heads(attention: Attention, mine: range) -> Heads:
    count, kv_count, skipped = len(mine), len(kv_heads(attention, mine)), mine.start % attention.group
    return Heads(count, kv_count, attention.group, skipped, padded(attention.head_size), attention.scale)
