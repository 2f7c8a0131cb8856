"""A LoRA adapter, as PEFT saves it. It only marks the tensors that it changes: they are merged as they are packed."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from swarm.checkpoints.adapter_patterns import ByModule
from swarm.checkpoints.checkpoint import Checkpoint, LowRank, Tensor
from swarm.checkpoints.config import Config
from swarm.checkpoints.encodings import RAW
from swarm.checkpoints.files import expanded, quoted, read_json, readable
from swarm.checkpoints.mapped import map_file
from swarm.checkpoints.safetensors_header import read_tensors
from swarm.checkpoints.views import Reordered
from swarm.errors import ModelError

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"

_MERGE = "merge the adapter with PEFT's merge_and_unload, and run the result"
_FACTOR = re.compile(r"base_model\.model\.(?P<module>.{1,80})\.lora_[AB]\.weight")
_LAYER = re.compile(r"(?:model\.|language_model\.)+layers\.(?P<number>\d+)\.(?P<part>.+)")
_MATRICES = {  # a fused module's matrices lie one below the other
    "self_attn.q_proj": ("query",),
    "self_attn.k_proj": ("key",),
    "self_attn.v_proj": ("value",),
    "self_attn.qkv_proj": ("query", "key", "value"),
    "self_attn.o_proj": ("attention_output",),
    "mlp.gate_proj": ("gate",),
    "mlp.up_proj": ("up",),
    "mlp.gate_up_proj": ("gate", "up"),
    "mlp.down_proj": ("down",),
}

# Options that are implemented or leave the merged weights alone. Any other must be off, also one that PEFT adds later.
_KNOWN_OPTIONS = {
    "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern", "peft_type", "bias", "init_lora_weights",
    "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "lora_dropout", "inference_mode",
    "task_type", "auto_mapping", "base_model_name_or_path", "revision", "peft_version", "megatron_core",
    "qalora_group_size", "eva_config",
}  # fmt: skip


def with_adapter(checkpoint: Checkpoint, folder: str | os.PathLike[str]) -> Checkpoint:
    path = expanded(folder)
    with readable(folder):
        if missing := [file for file in (CONFIG, WEIGHTS) if not (path / file).is_file()]:
            raise ModelError(f"{path} has no {missing[0]}; pass the folder of a PEFT adapter, saved as safetensors")
        config = _checked(Config(f"The adapter {path}", read_json(path / CONFIG)))
        stored = read_tensors(map_file(path / WEIGHTS))
    if not stored:
        raise ModelError(f"{config.source} has no tensors; save it again")
    tensors = dict(checkpoint.tensors)
    ranks, alphas = ByModule(config, "r", "rank_pattern"), ByModule(config, "lora_alpha", "alpha_pattern")
    for module in sorted({_module(config, name) for name in stored}):
        tensors |= _merged(checkpoint, config, module, stored, ranks, alphas)
    return replace(checkpoint, tensors=tensors)


def _checked(config: Config) -> Config:
    config.allow_only("peft_type", "LORA")
    config.allow_only("bias", "none")
    config.allow_only("init_lora_weights", True, False, "gaussian", "eva", "orthogonal")  # the rest change the base
    for key, value in config.values.items():
        if value and key not in _KNOWN_OPTIONS:
            raise config.unsupported(f"the option {quoted(key)}", _MERGE)
    return config


def _module(config: Config, name: str) -> str:
    if not (match := _FACTOR.fullmatch(name)):
        raise config.unsupported(f"the tensor {quoted(name)}", _MERGE)
    return match["module"]


def _targets(config: Config, module: str) -> list[str]:
    if module in ("lm_head", "language_model.lm_head"):
        return ["output"]
    if not (match := _LAYER.fullmatch(module)) or match["part"] not in _MATRICES:
        raise config.unsupported(f"the module {quoted(module)}", _MERGE)
    return [f"{match['number']}.{role}" for role in _MATRICES[match["part"]]]


def _merged(
    checkpoint: Checkpoint, config: Config, module: str, stored: dict[str, Tensor], ranks: ByModule, alphas: ByModule
) -> Iterator[tuple[str, Tensor]]:
    names, rank = _targets(config, module), ranks.of(module)
    if module.endswith(".q_proj") and (gate := names[0].replace("query", "attention_gate")) in checkpoint.tensors:
        names.append(gate)  # each head's query is followed by its gate
    bases = [checkpoint.tensors[name] for name in names if name in checkpoint.tensors]
    a, b = (stored.get(f"base_model.model.{module}.lora_{side}.weight") for side in "AB")
    if not a or not b or (a.rows, b.columns) != (rank, rank):
        raise ModelError(f"{config.source} lacks two factors of rank {rank:g} for {quoted(module)}; save it again")
    if RAW in (a.encoding, b.encoding):
        raise config.unsupported(f"factors of {quoted(module)} in U8", "save it again as floats")
    if len(bases) < len(names) or (b.rows, a.columns) != (sum(each.rows for each in bases), bases[0].columns):
        raise ModelError(
            f"{config.source} does not fit {checkpoint.name} at {quoted(module)}; use the model that it was trained on"
        )
    scale, first = alphas.of(module) / (math.sqrt(rank) if config.get("use_rslora") else rank), 0
    for name, base in zip(names, bases, strict=True):
        rows = base.order if isinstance(base, Reordered) else first + _original_rows(checkpoint, name)
        update = LowRank(a, b, scale, rows)
        yield name, replace(base, update=update, identity=f"{base.identity} + {scale} * {b.identity}")
        first += base.rows


def _original_rows(checkpoint: Checkpoint, name: str) -> NDArray[np.int64]:
    """Where each stored row was in transformers' layout, in which adapters are trained."""
    rows, (number, _, role) = np.arange(checkpoint.tensors[name].rows), name.partition(".")
    if not checkpoint.adjacent_rope_pairs or role not in ("query", "key"):
        return rows
    return rows.reshape(-1, 2, checkpoint.model.layers[int(number)].attention.head_size // 2).mT.ravel()
