"""Reads the tokenizer, templates and generation settings that a GGUF file's metadata holds."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tokenizers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers

from swarm.errors import ModelError
from swarm.text.piece_model import Kind, bpe_model
from swarm.text.pipeline_tokenizer import PipelineTokenizer
from swarm.text.text import Text
from swarm.text.tokenizer import Tokenizer
from swarm.text.word_splits import WORD_SPLITS

_USE_ORIGINAL = "use the model's safetensors, which come with their own tokenizer"
_NAMED_TOKENS = {"bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "padding": "pad_token"}
_SAMPLING_OPTIONS = {"temp": "temperature", "top_p": "top_p", "min_p": "min_p", "penalty_repeat": "repetition_penalty"}
# A file has room for three end tokens, and converters often fill in only one.
_END_SPELLINGS = {
    *("</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>"),
    *("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>", "<turn|>"),
    *("<|return|>", "<|call|>", "<|tool_response>"),
}
# Special tokens in the originals, which the converter stores as ordinary ones.
_MARKUP = {
    *("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", '<|"|>'),
    *("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>"),
}


def gguf_text(metadata: Mapping[str, Any]) -> Text:
    fields = _under("tokenizer.ggml.", metadata)
    pieces: list[str] = fields["tokens"]
    ids = {key.removesuffix("_token_id"): int(id_) for key, id_ in fields.items() if key.endswith("_token_id")}
    ids = {role: id_ for role, id_ in ids.items() if 0 <= id_ < len(pieces)}
    end_tokens = {ids[role] for role in ("eos", "eot", "eom") if role in ids}

    added, strip_after = {}, fields.get("strip_after")  # a compiled pattern from the family, never from the file
    kinds = np.asarray(fields["token_type"])
    for id_ in np.flatnonzero(np.isin(kinds, (Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED))).tolist():
        is_markup = pieces[id_] in _MARKUP
        if pieces[id_] in _END_SPELLINGS and (kinds[id_] == Kind.CONTROL or is_markup):
            end_tokens.add(id_)
        special = bool(kinds[id_] != Kind.USER_DEFINED or id_ in end_tokens or is_markup)
        strips = isinstance(strip_after, re.Pattern) and bool(strip_after.match(pieces[id_]))
        added[id_] = AddedToken(pieces[id_], special=special, rstrip=strips, normalized=False)

    if any(token.content == "<|return|>" for token in added.values()):  # there, <|end|> ends only a part of the turn
        end_tokens = {id_ for id_ in end_tokens if pieces[id_] != "<|end|>"}

    if fields["model"] not in _READERS:
        raise ModelError(f"the GGUF tokenizer {fields['model']!r} is not implemented: {_USE_ORIGINAL}")
    tokenizer = _READERS[fields["model"]](fields, ids, added)
    templates = {"default": metadata.get("tokenizer.chat_template", ""), **_under("tokenizer.chat_template.", metadata)}
    named = {name: pieces[ids[role]] for role, name in _NAMED_TOKENS.items() if role in ids}
    suppressed = frozenset(map(int, fields.get("suppress_tokens", ())))
    return Text(tokenizer, templates, named, frozenset(end_tokens), _sampling_defaults(metadata), suppressed)


def _byte_level(fields: Mapping[str, Any], ids: Mapping[str, int], added: Mapping[int, AddedToken]) -> Tokenizer:
    if (split := WORD_SPLITS.get(fields.get("pre", ""))) is None:
        raise ModelError(f"the GGUF pre-tokenizer {fields.get('pre', 'default')!r} is not implemented: {_USE_ORIGINAL}")
    spec = _merging(fields, ignore_merges=split.whole_words, byte_level=True)
    spec.normalizer = normalizers.NFC() if split.composed else None
    digits = [pre_tokenizers.Digits(individual_digits=True)] if split.lone_digits else []
    spec.pre_tokenizer = pre_tokenizers.Sequence([*digits, pre_tokenizers.Split(Regex(split.pattern))])
    spec.decoder = decoders.ByteLevel()
    return PipelineTokenizer(spec, added.values(), [ids["bos"]] if fields.get("add_bos_token", split.add_bos) else [])


def _merged_pieces(fields: Mapping[str, Any], ids: Mapping[str, int], added: Mapping[int, AddedToken]) -> Tokenizer:
    """Gemma 4's: SentencePiece's spelling, with a list of merges in place of scores. It needs its BOS."""
    spec = _merging(fields, byte_fallback=True)
    spec.normalizer = normalizers.Replace(" ", "▁")
    spec.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    return PipelineTokenizer(spec, added.values(), [ids["bos"]])


def _merging(fields: Mapping[str, Any], **options: Any) -> tokenizers.Tokenizer:
    vocabulary = {piece: id_ for id_, piece in enumerate(fields["tokens"])}
    merges = [tuple(merge.split(" ")) for merge in fields["merges"]]
    return tokenizers.Tokenizer(models.BPE(vocabulary, merges, **options))


def _scored_pieces(fields: Mapping[str, Any], ids: Mapping[str, int], added: Mapping[int, AddedToken]) -> Tokenizer:
    from swarm.text.piece_tokenizer import PieceTokenizer  # few models need sentencepiece imported

    # SentencePiece insists on exactly one unknown piece, which converters don't keep to.
    kinds = np.where(np.isin(fields["token_type"], (Kind.UNKNOWN, Kind.UNUSED)), Kind.CONTROL, fields["token_type"])
    kinds[ids.get("unknown", 0)] = Kind.UNKNOWN
    return PieceTokenizer(
        bpe_model(fields["tokens"], fields["scores"].tolist(), kinds.tolist()),
        added,
        add_bos=fields.get("add_bos_token", True),
        bos=ids.get("bos"),
        prefix=fields.get("add_space_prefix", True),
        prefix_every_run=True,  # the file doesn't say, and this is what llama.cpp does
    )


_READERS = {"gpt2": _byte_level, "llama": _scored_pieces, "gemma4": _merged_pieces}


def _sampling_defaults(metadata: Mapping[str, Any]) -> dict[str, float | int]:
    stored = _under("general.sampling.", metadata)
    # Rounding gives back the decimal that was stored as a float32.
    defaults = {name: round(float(stored[key]), 6) for key, name in _SAMPLING_OPTIONS.items() if key in stored}
    return defaults | ({"top_k": max(int(stored["top_k"]), 0)} if "top_k" in stored else {})


def _under(prefix: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
