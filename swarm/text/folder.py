"""Reads the tokenizer, templates and generation settings of a folder that transformers saved."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken

from swarm.checkpoints.files import read_json, read_small
from swarm.errors import ModelError
from swarm.text.failures import reading
from swarm.text.pipeline_tokenizer import PipelineTokenizer
from swarm.text.text import Text
from swarm.text.token_ids import check_ids
from swarm.text.tokenizer import Tokenizer

_MAX_TOKENIZER_BYTES = 1 << 27
_SAMPLING_OPTIONS = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")


def folder_text(folder: Path) -> Text:
    settings = _json(folder / "special_tokens_map.json") | _json(folder / "tokenizer_config.json")
    generation, model = _json(folder / "generation_config.json"), _json(folder / "config.json")
    named = {
        name: _spelling(token)
        for name, token in settings.items()
        if name.endswith("_token") and token and isinstance(token, str | dict)
    }
    special = [*named.values(), *map(_spelling, settings.get("additional_special_tokens") or ())]
    tokenizer = _tokenizer(folder, settings, special)

    end_tokens = {id_ for id_, token in tokenizer.added.items() if token.content == named.get("eos_token")}
    for config in (generation, model, model.get("text_config") or {}):
        ids = config.get("eos_token_id")
        end_tokens.update(int(id_) for id_ in (ids if isinstance(ids, list) else [ids]) if id_ is not None)
    defaults, suppressed = _sampling_defaults(generation), frozenset(map(int, generation.get("suppress_tokens") or ()))
    return Text(tokenizer, _templates(folder, settings), named, frozenset(end_tokens), defaults, suppressed)


def _tokenizer(folder: Path, settings: Mapping[str, Any], special: list[str]) -> Tokenizer:
    added = _added_tokens(folder, settings, special)
    if (path := folder / "tokenizer.json").exists():
        with reading(path):
            check_ids(path, content := read_small(path, _MAX_TOKENIZER_BYTES))
            spec = tokenizers.Tokenizer.from_str(content.decode("utf-8-sig"))
            declared = {token.content: token for token in added.values()}
            declared |= {text: AddedToken(text, special=True) for text in special if text not in declared}
            return PipelineTokenizer(spec, declared.values())
    if (path := folder / "tokenizer.model").exists():
        from swarm.text.piece_tokenizer import PieceTokenizer  # few models need sentencepiece imported

        with reading(path):
            return PieceTokenizer(
                read_small(path, _MAX_TOKENIZER_BYTES),
                added,
                special=special,
                add_bos=settings.get("add_bos_token", True),
                prefix_every_run=bool(settings.get("legacy")),
                prefix=settings.get("add_prefix_space") is not False,
            )
    raise ModelError(f"{folder} has no tokenizer.json or tokenizer.model: copy one there from the original model")


def _added_tokens(folder: Path, settings: Mapping[str, Any], special: list[str]) -> dict[int, AddedToken]:
    """In the order of their ids. Newer folders describe them in the settings, and older ones list them in a file."""
    entries = settings.get("added_tokens_decoder") or {
        id_: {"content": content} for content, id_ in _json(folder / "added_tokens.json").items()
    }
    return {
        int(id_): AddedToken(
            entries[id_]["content"],
            special=entries[id_].get("special", False) or entries[id_]["content"] in special,
            **{flag: entries[id_].get(flag, False) for flag in ("single_word", "lstrip", "rstrip", "normalized")},
        )
        for id_ in sorted(entries, key=int)
    }


def _templates(folder: Path, settings: Mapping[str, Any]) -> dict[str, str]:
    files = {path.stem: path for path in folder.glob("additional_chat_templates/*.jinja")}
    if (default := folder / "chat_template.jinja").exists():
        files["default"] = default
    if files:
        return {name: read_small(path).decode("utf-8-sig") for name, path in files.items()}
    stored = settings.get("chat_template") or _json(folder / "chat_template.json").get("chat_template") or []
    return {"default": stored} if isinstance(stored, str) else {entry["name"]: entry["template"] for entry in stored}


def _sampling_defaults(generation: Mapping[str, Any]) -> dict[str, float | int]:
    defaults = {name: generation[name] for name in _SAMPLING_OPTIONS if generation.get(name) is not None}
    if defaults.get("top_k") == -1:  # how vLLM writes "no limit"
        defaults["top_k"] = 0
    if generation.get("do_sample") is False:
        defaults["temperature"] = 0.0
    return defaults


def _spelling(token: str | Mapping[str, str]) -> str:
    return token if isinstance(token, str) else token["content"]


def _json(path: Path) -> dict[str, Any]:
    """Each of these files is optional."""
    return read_json(path) if path.exists() else {}
