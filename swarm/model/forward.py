"""The forward pass, for one device's share of the model. It runs once, while a back end records it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from swarm.model.description import Attention, Model
from swarm.plan.holdings import kv_heads
from swarm.plan.plan import Share
from swarm_kernels.backend import DeltaWeights, Heads, Recorder, Rows, Weights, padded


@dataclass(frozen=True)
class ForwardPass(Generic[Rows, Weights]):
    """Below, `n` is a layer's number. `weights.py` lists the matrices and vectors."""

    ops: Recorder[Rows, Weights]
    model: Model
    matrices: Mapping[str, Weights]
    vectors: Mapping[str, NDArray[np.float32]]
    context: int
    headless: tuple[int, ...] = ()  # the ranks of the stage that have no heads in any layer
    _stored: dict[int, int] = field(default_factory=dict)  # each layer's part of the KV cache

    def __call__(self, share: Share) -> Rows:
        """Gives this device's logits for the output rows or, before the last stage, every row's hidden state."""
        ops, model = self.ops, self.model
        x = ops.inputs()  # (rows, width), the same on every device of the stage
        if share.first_layer == 0:
            x = ops.scale(x, model.embedding_scale)
        for n, mine in zip(share.layer_numbers, share.layers, strict=True):
            attend = self.delta_net if model.layers[n].attention.delta else self.attention
            x = self.add(x, attend(self.norm(x, f"{n}.attention_norm"), n, mine.heads), n, "attention")
            x = self.still_needed(x, n)
            x = self.add(x, self.feed_forward(x, n), n, "feed_forward")
            if model.layer_embedding:
                x = self.add(x, self.layer_embedding(x, n), n, "embedding")
            if model.layers[n].scaled:
                x = ops.scale(x, float(self.vectors[f"{n}.scale"][0]))
        if share.layer_numbers.stop < len(model.layers):
            return x
        (logits,) = ops.linear(ops.scale(self.norm(x, "output_norm"), model.logit_scale), self.matrices["output"])
        return ops.soft_cap(logits, model.logit_cap) if model.logit_cap else logits

    def attention(self, x: Rows, n: int, mine: range) -> Rows:
        ops, attention = self.ops, self.model.layers[n].attention
        heads, size = _heads(attention, mine), attention.head_size
        query, key, value, gate = self.project(x, n, "query", "key", "value", "attention_gate")  # (rows, heads * size)
        assert query is not None
        if key is not None:
            value = key if value is None else value
            if attention.value_norm:
                value = ops.rms_norm(value, np.ones(size, np.float32), self.model.norm_epsilon, size)
            self._stored[n] = ops.store(self.turn(key, n, "key"), value, heads)
        stored = self._stored[n if attention.kv_layer is None else attention.kv_layer]
        sinks = self.vectors[f"{n}.sinks"][mine] if attention.sinks else None
        x = ops.attend(self.turn(query, n, "query"), stored, heads, sinks)
        x = x if gate is None else ops.gated(gate, x, "sigmoid")
        return ops.all_reduce(self.linear(x, n, "attention_output")[0], self.headless)

    def turn(self, x: Rows, n: int, role: str) -> Rows:
        attention = self.model.layers[n].attention
        if attention.head_norms:
            x = self.norm(x, f"{n}.{role}_norm", attention.head_size)
        if turning := attention.rope.frequencies_for(self.context):
            frequencies = turning + (0.0,) * (padded(attention.head_size) // 2 - len(turning))
            x = self.ops.rotate(x, frequencies, attention.rope.gain)
        return x

    def delta_net(self, x: Rows, n: int, mine: range) -> Rows:
        ops, attention = self.ops, self.model.layers[n].attention
        assert attention.delta
        roles = [f"delta_{role}" for role in ("query", "key", "value", "gate", "decay", "write")]
        query, key, value, gate, decay, write = self.linear(x, n, *roles)
        filters = tuple(self.vectors[f"{n}.{role}_filter"].reshape(-1, attention.delta.taps) for role in roles[:3])
        places = [attention.stored_at(head) for head in mine]
        weights = DeltaWeights(filters, self.vectors[f"{n}.delta_rates"][places], tuple(places))
        x = ops.recur(query, key, value, decay, write, _heads(attention, mine), weights)
        x = ops.gated(gate, self.norm(x, f"{n}.delta_gain", attention.head_size), "silu")
        return ops.all_reduce(self.linear(x, n, "delta_output")[0], self.headless)

    def feed_forward(self, x: Rows, n: int) -> Rows:
        ops, block = self.ops, self.model.layers[n].feed_forward
        normed = self.norm(x, f"{n}.feed_forward_norm")
        if block.shared and block.shared.own_norms:
            routed_by = ops.scale(self.norm(x, f"{n}.router_norm"), self.model.width**-0.5)
            chosen = ops.all_reduce(self.experts(normed, routed_by, n))
            shared = ops.all_reduce(self.gated_block(self.norm(x, f"{n}.shared_norm"), n, "shared_"))
            return ops.add(self.norm(chosen, f"{n}.experts_result_norm"), self.norm(shared, f"{n}.shared_result_norm"))
        partial = self.experts(normed, normed, n) if block.routing else self.gated_block(normed, n)
        if block.shared:
            shared = ops.weigh(self.gated_block(normed, n, "shared_"), *self.linear(normed, n, "shared_score"))
            partial = ops.add(partial, shared)
        return ops.all_reduce(partial)

    def experts(self, x: Rows, routed_by: Rows, n: int) -> Rows:
        routing, (scores,) = self.model.layers[n].feed_forward.routing, self.linear(routed_by, n, "router")
        assert routing
        copies = self.ops.dispatch(x, scores, routing, self.vectors.get(f"{n}.expert_gains"))  # (rows * chosen, width)
        return self.ops.combine(self.gated_block(copies, n))

    def gated_block(self, x: Rows, n: int, prefix: str = "") -> Rows:
        gate, up = self.linear(x, n, f"{prefix}gate", f"{prefix}up")  # (rows, my columns)
        x = self.ops.gated(gate, up, self.model.layers[n].feed_forward.activation)
        return self.linear(x, n, f"{prefix}down")[0]

    def layer_embedding(self, x: Rows, n: int) -> Rows:
        """It is small, so every device computes all of it. Side inputs are a token's embedding, then each layer's."""
        ops, width, size = self.ops, self.model.width, self.model.layer_embedding
        token = self.still_needed(ops.side_inputs(range(width)), n)
        own = self.still_needed(ops.side_inputs(range(width + n * size, width + (n + 1) * size)), n)
        projected = self.norm(self.linear(token, n, "embedding_projection")[0], "layer_embedding_norm", size)
        own = ops.scale(ops.add(ops.scale(own, size**0.5), projected), 0.5**0.5)
        x = ops.gated(self.linear(x, n, "embedding_gate")[0], own, self.model.layers[n].feed_forward.activation)
        return self.linear(x, n, "embedding_down")[0]

    def still_needed(self, x: Rows, n: int) -> Rows:
        """After the last layer's attention, nothing reads the rows that give no logits."""
        return self.ops.keep_output_rows(x) if n == len(self.model.layers) - 1 else x

    def add(self, x: Rows, result: Rows, n: int, block: str) -> Rows:
        """Ends a block, by adding its result to the residual stream."""
        if self.model.layers[n].result_norms:
            result = self.norm(result, f"{n}.{block}_result_norm")
        x = self.ops.add(x, self.ops.scale(result, self.model.residual_scale))
        self.ops.forget()
        return x

    def norm(self, x: Rows, name: str, size: int | None = None) -> Rows:
        return self.ops.rms_norm(x, self.vectors[name], self.model.norm_epsilon, size)

    def project(self, x: Rows, n: int, *roles: str) -> list[Rows | None]:
        """Like `linear`, with None for the matrices that this layer does without."""
        present = [role for role in roles if f"{n}.{role}" in self.matrices]
        return list(map(dict(zip(present, self.linear(x, n, *present), strict=True)).get, roles))

    def linear(self, x: Rows, n: int, *roles: str) -> list[Rows]:
        ops, biased = self.ops, self.model.layers[n].biased
        products = ops.linear(x, *(self.matrices[f"{n}.{role}"] for role in roles))
        return [
            ops.add_bias(product, self.vectors[f"{n}.{role}_bias"]) if role in biased else product
            for role, product in zip(roles, products, strict=True)
        ]


def _heads(attention: Attention, mine: range) -> Heads:
    count, kv_count, skipped = len(mine), len(kv_heads(attention, mine)), mine.start % attention.group
    size = padded(attention.head_size)
    return Heads(count, kv_count, attention.group, skipped, size, attention.scale, attention.window)
