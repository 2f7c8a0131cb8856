"""Random LoRA adapters, laid out as PEFT saves them."""

import json

import numpy as np
from safetensors.numpy import save_file

CONFIG = {  # with the options that PEFT writes when they are off
    "peft_type": "LORA",
    "task_type": "CAUSAL_LM",
    "r": 4,
    "lora_alpha": 6,
    "lora_dropout": 0.05,
    "bias": "none",
    "init_lora_weights": True,
    "inference_mode": True,
    "use_dora": False,
    "modules_to_save": None,
    "loftq_config": {},
    "qalora_group_size": 16,
}


def write_adapter(folder, modules, *, dtype=np.float32, extra_tensors=None, **config):
    """`modules` gives each one's (outputs, rank, inputs). Returns B @ A for each."""
    random, tensors, products = np.random.default_rng(0), dict(extra_tensors or {}), {}
    for module, (outputs, rank, inputs) in modules.items():
        a = (random.normal(size=(rank, inputs)) / inputs**0.5).astype(dtype)
        b = (random.normal(size=(outputs, rank)) / 4).astype(dtype)
        tensors |= {f"base_model.model.{module}.lora_A.weight": a, f"base_model.model.{module}.lora_B.weight": b}
        products[module] = b.astype(np.float32) @ a.astype(np.float32)
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps(CONFIG | config))
    return products
