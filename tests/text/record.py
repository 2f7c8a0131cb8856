"""Records transformers' answers in recorded.json. Run it in an environment of its own, with transformers installed."""

import json
from pathlib import Path

import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

TEXTS = [
    "",
    "Hello world",
    " Hello  world \n\n\tnext\r\n  line   ",
    "It's 12345.67, isn't it? WE'LL see /usr/bin/\n/ camelCaseHTTPServer",
    "naïve cafe\u0301 日本語 ½² 🦙👩‍🔬",
    "<|im_start|>user\nHi <|im_end|> <s>there</s> again",
]
CHATS = [
    [{"role": "user", "content": "Why is the sky blue?"}],
    [
        {"role": "system", "content": "Be <b>brief</b>."},
        {"role": "user", "content": "\n  2 + 2? 🦙 "},
        {"role": "assistant", "content": "4"},
        {"role": "user", "content": ""},
    ],
]
VARIABLES = {
    "tools": [{"type": "function", "function": {"name": "météo", "description": "<sun> & 'rain'"}}],
    "enable_thinking": False,
}
TEMPLATE = """{{ bos_token }}
{% if tools is not none %}
    {{ tools | tojson }}{{ tools[0] | tojson(indent=2) }}
{% endif %}
{% for message in messages %}
    {% if not message.content %}{% continue %}{% endif %}
    {% if message.role == "assistant" %}
        {% generation %}{{ message.content + eos_token }}{% endgeneration %}
    {% else %}
[{{ message.role | upper }}] {{ message.content | trim }}
    {% endif %}
{% endfor %}
{% if add_generation_prompt and documents is none %}{{ enable_thinking }} {{ strftime_now("%Y") | length }}{% endif %}
"""

# The patterns of these families' own tokenizer.json files.
TAIL = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA_3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}" + TAIL
QWEN_2 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}" + TAIL
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GPT_4O = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def answers(tokenizer):
    ids = [tokenizer(text)["input_ids"] for text in TEXTS]
    options = {"add_generation_prompt": True, "return_dict": False}
    return {
        "ids": ids,
        "decoded": [tokenizer.decode(tokens, skip_special_tokens=True) for tokens in ids],
        "chats": [tokenizer.apply_chat_template(chat, **options) for chat in CHATS],
        "chat_with_variables": tokenizer.apply_chat_template(CHATS[0], **options, **VARIABLES),
    }


def trained(tokenizer, corpus, size, **options):
    tokenizer.train_from_iterator(corpus, trainers.BpeTrainer(vocab_size=size, show_progress=False, **options))
    return json.loads(tokenizer.to_str())["model"]


def word_splits():
    """A vocabulary trained without splitting has merges across every boundary, so each split gives other ids."""
    only_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    gpt_2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = only_bytes
    model = trained(tokenizer, TEXTS, 500, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    vocabulary = model["vocab"] | {"Ġsee": len(model["vocab"])}  # a word that no merge reaches
    merges = [tuple(pair) for pair in model["merges"]]
    ids = {}
    for name, steps in {
        "gpt-2": [gpt_2],
        "smollm": [pre_tokenizers.Digits(individual_digits=True), gpt_2],
        "llama-bpe": [pre_tokenizers.Split(Regex(LLAMA_3), "isolated"), only_bytes],
        "qwen2": [pre_tokenizers.Split(Regex(QWEN_2), "isolated"), only_bytes],
        "tekken": [pre_tokenizers.Split(Regex(TEKKEN), "isolated"), only_bytes],
        "gpt-4o": [pre_tokenizers.Split(Regex(GPT_4O), "isolated"), only_bytes],
    }.items():
        tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=name in ("llama-bpe", "tekken")))
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        if name == "qwen2":
            tokenizer.normalizer = normalizers.NFC()
        ids[name] = [tokenizer.encode(text).ids for text in TEXTS]
    return {"tokens": sorted(vocabulary, key=vocabulary.get), "merges": [" ".join(m) for m in merges], "ids": ids}


def llama_style(form):
    """A tiny tokenizer.json in the form that Mistral's, Llama 2's or Gemma's was converted to."""
    model = trained(Tokenizer(models.BPE()), ["▁Hello▁world", "▁Why▁is▁the▁sky▁blue?"], 50)
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"]]
    merges = [tuple(pair) for pair in model["merges"]]
    vocabulary = {piece: id_ for id_, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.add_special_tokens([*pieces[:3], AddedToken("<|im_end|>", rstrip=True, normalized=False)])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    if form == "gemma":
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
        tokenizer.add_tokens([AddedToken(run, normalized=False) for run in ("\n", "\n\n", "▁▁")])
        steps.pop()
    elif form == "metaspace":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.decoder = decoders.Sequence(steps)
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE}
    files = {"tokenizer.json": json.loads(tokenizer.to_str()), "tokenizer_config.json": settings}
    return {"files": files, **answers(PreTrainedTokenizerFast(tokenizer_object=tokenizer, **settings))}


if __name__ == "__main__":
    recorded = {
        "transformers": transformers.__version__,
        "texts": TEXTS,
        "chats": CHATS,
        "variables": VARIABLES,
        # AutoTokenizer would swap the pre-tokenizer in the model's file for GPT-2's, which has no rule for digits.
        "smollm2": answers(PreTrainedTokenizerFast.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")),
        **{form: llama_style(form) for form in ("metaspace", "prepend", "gemma")},
        "word_splits": word_splits(),
    }
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in recorded.items())
    Path(__file__).with_name("recorded.json").write_text(f"{{\n{lines}\n}}\n")
