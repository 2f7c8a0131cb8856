"""A plain forward pass over what the readers return must give the recorded logits.

When the engine misses a reference and this passes, the fault is not in the readers, the tiny models or the recording.
"""

import ml_dtypes
import numpy as np
import pytest

import reference
from support.tiny import VARIANTS, write_llama
from swarm.checkpoints.open import open_checkpoint

DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def logits_of(checkpoint, tokens):
    def weight(name):
        tensor = checkpoint.tensors[name]
        return tensor.data.view(DTYPES[tensor.encoding]).astype(np.float64)

    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + checkpoint.model.norm_epsilon) * weight(name)

    def heads(x, attention):  # (query heads, tokens, head size)
        x = x.reshape(len(tokens), -1, attention.head_size).swapaxes(0, 1)
        return x.repeat(attention.heads // len(x), axis=0)

    def rotated(x, attention):  # as complex numbers
        pairs = (x[..., ::2], x[..., 1::2]) if checkpoint.adjacent_rope_pairs else np.split(x, 2, axis=-1)
        return (pairs[0] + 1j * pairs[1]) * np.exp(1j * np.outer(range(len(tokens)), attention.rope.frequencies))

    x = weight("embedding")[tokens]
    for n, layer in enumerate(checkpoint.model.layers):
        attention, h = layer.attention, norm(x, f"{n}.attention_norm")
        q, k, v = (heads(h @ weight(f"{n}.{name}").T, attention) for name in ("query", "key", "value"))
        scores = (rotated(q, attention) @ rotated(k, attention).conj().mT).real * attention.scale
        shares = np.tril(np.exp(scores))
        x += np.hstack(shares @ v / shares.sum(axis=-1, keepdims=True)) @ weight(f"{n}.attention_output").T
        h = norm(x, f"{n}.feed_forward_norm")
        gate, up = h @ weight(f"{n}.gate").T, h @ weight(f"{n}.up").T
        x += (gate / (1 + np.exp(-gate)) * up) @ weight(f"{n}.down").T
    return norm(x, "output_norm") @ weight("output").T


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_tiny_model_gives_its_recorded_logits(tmp_path, variant):
    recorded = reference.load(variant)
    logits = logits_of(open_checkpoint(write_llama(tmp_path, **VARIANTS[variant])), recorded.tokens)
    kept = logits[np.ix_(recorded.positions, recorded.columns)]
    np.testing.assert_allclose(kept, recorded.logits, rtol=0, atol=1e-4 * recorded.largest)
