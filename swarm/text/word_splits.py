"""How byte-level tokenizers cut text into words before merging. A GGUF file stores only the name of the way."""

from dataclasses import dataclass

_CONTRACTION = "'s|'t|'re|'ve|'m|'ll|'d"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_SYMBOLS_NOT_MARKS = r" ?[^\s\p{L}\p{M}\p{N}]+"
_SPACES = r"\s+(?!\S)|\s+"
_BREAKS = r"\s*[\r\n]+"

_GPT_2 = rf"{_CONTRACTION}| ?\p{{L}}+| ?\p{{N}}+|{_SYMBOLS}|{_SPACES}"
_LLAMA_3 = rf"(?i:{_CONTRACTION})|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n]*|{_BREAKS}|{_SPACES}"
_QWEN_2 = rf"(?i:{_CONTRACTION})|{_LEAD}\p{{L}}+|\p{{N}}|{_SYMBOLS}[\r\n]*|{_BREAKS}|{_SPACES}"
_QWEN_35 = rf"(?i:{_CONTRACTION})|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}|{_SYMBOLS_NOT_MARKS}[\r\n]*|{_BREAKS}|{_SPACES}"
_CASED_WORD = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_TEKKEN = rf"{_CASED_WORD}|\p{{N}}|{_SYMBOLS}[\r\n/]*|{_BREAKS}|{_SPACES}"
_GPT_4O = rf"(?:{_CASED_WORD})(?i:{_CONTRACTION})?|\p{{N}}{{1,3}}|{_SYMBOLS}[\r\n/]*|{_BREAKS}|{_SPACES}"


@dataclass(frozen=True)
class WordSplit:
    pattern: str  # each match is a word
    lone_digits: bool = False  # first, each digit is cut from its neighbours
    composed: bool = False  # the text is normalized to NFC, as in the original tokenizer; llama.cpp leaves this out
    whole_words: bool = False  # a word that is in the vocabulary is one token, whatever the merges would give
    add_bos: bool = False  # unless the file says otherwise


WORD_SPLITS = {
    name: split
    for names, split in {
        ("gpt-2", "phi-2"): WordSplit(_GPT_2),
        ("smollm", "starcoder", "refact", "command-r"): WordSplit(_GPT_2, lone_digits=True),
        ("llama-bpe", "llama3", "llama-v3"): WordSplit(_LLAMA_3, whole_words=True, add_bos=True),
        ("smaug-bpe",): WordSplit(_LLAMA_3, whole_words=True),
        ("dbrx",): WordSplit(_LLAMA_3),
        ("qwen2", "deepseek-r1-qwen"): WordSplit(_QWEN_2, composed=True),
        ("qwen35",): WordSplit(_QWEN_35, composed=True),
        ("tekken", "pixtral"): WordSplit(_TEKKEN, whole_words=True, add_bos=True),
        ("gpt-4o",): WordSplit(_GPT_4O),
    }.items()
    for name in names
}
