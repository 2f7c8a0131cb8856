"""A real checkpoint that recites: its layers add nothing, and its output matrix maps each word to the next."""

import json

import numpy as np

from support.tiny import CONFIG, EOS_TOKEN, SPECIAL_TOKENS, random_weights, write_checkpoint

# The last character of the prompt chooses what is recited.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
Call these with <tool_call>{"name": NAME, "arguments": ARGUMENTS}</tool_call>: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is defined and not enable_thinking %}<think></think>{% else %}{{ "\n" }}{% endif %}
{%- if messages[-1].role == "tool" %}={% endif %}
{%- endif %}"""
THOUGHT, REMARK, CONCLUSION = "Two cities.", "Let me look.", "It is cold."


def write_reciter(folder, calls):
    """It thinks, remarks and makes `calls`, which are (name, arguments). After a tool's result it concludes."""
    spelled = (json.dumps({"name": name, "arguments": arguments}) for name, arguments in calls)
    calling = "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in spelled)
    cuts = range(0, len(calling), 23)
    speech = ["Let me", " look.", *(calling[cut : cut + 23] for cut in cuts)]
    chains = {"\n": ["<think>", "Two", " cities.", "</think>", *speech], ">": speech, "=": ["It is", " cold."]}
    words = list(dict.fromkeys(word for chain in chains.values() for word in chain))
    assert len(set(speech)) == len(speech), "a word can have only one successor"
    ids = {chr(byte): byte for byte in range(256)} | SPECIAL_TOKENS
    ids |= {word: 259 + number for number, word in enumerate(words) if word not in ids}

    config = CONFIG | {"tie_word_embeddings": False, "vocab_size": 320, "max_position_embeddings": 1 << 17}
    weights = random_weights(config, 0)
    for name in weights:
        if name.endswith(("o_proj.weight", "down_proj.weight", "lm_head.weight")):
            weights[name] *= 0
    weights["model.norm.weight"][:] = 1
    for start, chain in chains.items():
        for word, successor in zip([start, *chain], [*chain, EOS_TOKEN], strict=True):
            weights["lm_head.weight"][ids[successor]] += 4 * weights["model.embed_tokens.weight"][ids[word]]
    folder = write_checkpoint(folder, config, {name: each.astype(np.float32) for name, each in weights.items()})

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    symbols = list(vocabulary)
    vocabulary |= SPECIAL_TOKENS | {"".join(symbols[byte] for byte in word.encode()): ids[word] for word in words}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": EOS_TOKEN, "chat_template": TEMPLATE}))
    (folder / "generation_config.json").write_text('{"do_sample": false}')
    return folder
