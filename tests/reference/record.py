"""Record the reference answers. This needs an environment of its own, since swarm never depends on torch:

    python -m venv ~/reference-env
    ~/reference-env/bin/pip install torch transformers accelerate ml_dtypes
    cd tests && ~/reference-env/bin/python -m reference.record [NAME ...]

Without names it records them all.
"""

import sys
import tempfile

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from reference import LARGER_MODELS, SMOLLM2, path
from support.families import FAMILIES, write_family
from support.tiny import VARIANTS, write_llama

MESSAGE = "Why is the sky blue?"


def record_tiny(name):
    with tempfile.TemporaryDirectory() as folder:
        model = load_model(write_llama(folder, **VARIANTS[name]))
        tokens = np.random.RandomState(0).randint(model.config.vocab_size, size=300).tolist()
        save(name, model, tokens, spread(len(tokens), 32), column_count=model.config.vocab_size)


def record_family(name, family=None, length=300):
    with tempfile.TemporaryDirectory() as folder:
        model = load_model(write_family(folder, family or name))
        tokens = np.random.RandomState(0).randint(256, size=length).tolist()
        save(name, model, tokens, spread(length, 32), column_count=64)


def record_short(name):
    source = LARGER_MODELS.get(name, SMOLLM2)
    model, tokenizer = load_model(source), AutoTokenizer.from_pretrained(source)
    chat = [{"role": "user", "content": MESSAGE}]
    prompt = tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, enable_thinking=False, return_dict=True, return_tensors="pt"
    )
    tokens = prompt["input_ids"][0].tolist()
    greedy = model.generate(**prompt, do_sample=False, max_new_tokens=24)[0, len(tokens) :].tolist()
    positions = spread(len(tokens), 8) if name in LARGER_MODELS else np.arange(len(tokens))
    save(name, model, tokens, positions, column_count=1536, message=MESSAGE, greedy=greedy)


def record_long(name):
    tokens = AutoTokenizer.from_pretrained(SMOLLM2).encode(harbour_log(days=120))[:3000]
    save(name, load_model(SMOLLM2), tokens, spread(len(tokens), 48), column_count=1536)


def harbour_log(days):
    """Text whose names and phrases recur, so that attention has reason to look far back."""
    pick = np.random.RandomState(0).choice
    ships = ["Heron", "Northern Star", "Marigold", "Patience", "Silver Gull", "Tern", "Old Faithful"]
    cargoes = ["salt", "apples", "copper wire", "wool", "lamp oil", "books", "tea", "roof tiles"]
    skies = ["thick fog", "steady rain", "a clear sky", "a gale from the west", "light snow"]
    return "\n".join(
        f"On day {day} the {pick(ships)} came in under {pick(skies)}, carrying {pick(900) + 2} crates of "
        f"{pick(cargoes)}. She left with {pick(cargoes)}."
        for day in range(1, days + 1)
    )


def spread(length, count):
    """The first four positions, then even steps to the last."""
    return np.concatenate([np.arange(4), np.linspace(4, length - 1, count - 4, dtype=int)])


def load_model(source):
    """On a CPU, transformers unpacks MXFP4 to bfloat16, which is exact."""
    model, report = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, output_loading_info=True)
    assert not [key for key in report["missing_keys"] if "vision_tower" not in key and "projector" not in key]
    return model.float()


@torch.no_grad()
def save(name, model, tokens, positions, column_count, **extras):
    logits = model(torch.tensor([tokens]), logits_to_keep=torch.tensor(positions)).logits[0].numpy()
    sample = np.random.RandomState(0).permutation(logits.shape[1])[:column_count]
    columns = np.union1d(sample, logits.argmax(axis=1))
    np.savez_compressed(
        path(name),
        tokens=tokens,
        positions=positions,
        columns=columns,
        logits=logits[:, columns],
        largest=np.abs(logits).max(),
        rope_frequencies=next(each for key, each in model.get_decoder().named_buffers() if "inv_freq" in key).numpy(),
        **extras,
    )


RECORDERS = {
    **dict.fromkeys(VARIANTS, record_tiny),
    **dict.fromkeys(FAMILIES, record_family),
    "phi4-short-context": lambda name: record_family(name, "phi4-longrope", 128),
    **dict.fromkeys(["smollm2-short", *LARGER_MODELS], record_short),
    "smollm2-long": record_long,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RECORDERS:
        RECORDERS[name](name)
