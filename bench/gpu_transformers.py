"""The other side of `bench.gpu`, for an interpreter that has transformers and torch, and need not have swarm."""

import json
import sys
from time import perf_counter

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

device, shape, prompt_tokens, new_tokens, streams = sys.argv[1], *map(json.loads, sys.argv[2:])
config = LlamaConfig(
    num_hidden_layers=shape["layers"],
    hidden_size=shape["width"],
    num_attention_heads=shape["heads"],
    num_key_value_heads=shape["kv_heads"],
    intermediate_size=shape["feed_forward"],
    vocab_size=shape["vocabulary"],
    tie_word_embeddings=True,
    eos_token_id=None,
)
with torch.device(device):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def seconds(given: int, wanted: int, rows: int = 1) -> float:
    tokens, started = torch.randint(config.vocab_size, (rows, given), device=device), perf_counter()
    model.generate(tokens, max_new_tokens=wanted, do_sample=False).tolist()
    return perf_counter() - started


for _ in range(2):  # the first time loads and tunes its kernels
    rates = [prompt_tokens / seconds(prompt_tokens, 1)]
    rates += [rows * new_tokens / seconds(1, new_tokens, rows) for rows in (1, streams)]
print(json.dumps([*rates, sum(each.nbytes for each in model.parameters())]))
