"""The parameters that the APIs share. One that bears on the answer is honoured or refused, never dropped."""

import dataclasses
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise
from typing import Any

from swarm import InputError
from swarm.generation.sampling import Sampling
from swarm_tools.dialects.fields import Fields

# The library's keywords, each with the names that clients know it by.
SPELLINGS = {each.name: (each.name,) for each in dataclasses.fields(Sampling)} | {
    "repetition_penalty": ("repetition_penalty", "repeat_penalty"),
    "max_tokens": ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"),
    "stop": ("stop", "stop_sequences"),
    "logit_bias": ("logit_bias",),
}

_MINUS_ONE = {"max_tokens": None, "top_k": 0, "seed": None}  # to llama.cpp: no limit, and a random seed

# Not implemented, each with the values at which it asks for nothing.
UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(["best_of", "typical_p", "tfs_z", "length_penalty"], (1,)),
    **dict.fromkeys(["mirostat", "dry_multiplier", "xtc_probability", "dynatemp_range", "min_tokens"], (0,)),
    **dict.fromkeys(["top_a", "n_probs", "min_keep", "no_repeat_ngram_size"], (0,)),
    **dict.fromkeys(["top_n_sigma", "repeat_last_n"], (-1,)),
    **dict.fromkeys(["grammar", "suffix"], ("",)),
    **dict.fromkeys(["audio", "guided_json", "guided_regex", "guided_choice", "structured_outputs"], ()),
    **dict.fromkeys(["functions", "stop_token_ids"], ([],)),
    "function_call": ("none", "auto"),
    "modalities": (["text"],),
}

# These label a request, or only tune a cache, or a sampler that is refused when it is on.
IGNORED = frozenset(
    {"user", "metadata", "client_metadata", "store", "service_tier", "safety_identifier", "stream_options"}
    | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_control", "cache_prompt"}
    | {"prediction", "context_management", "speed"}
    | {"mirostat_tau", "mirostat_eta", "xtc_threshold", "dynatemp_exponent"}
    | {"dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"}
)
# Within another field, these label a schema, which is always enforced, or shorten the thinking, which comes whole.
_IGNORED_WITHIN = {"name", "description", "strict", "display", "summary", "generate_summary"}

# These bear on the answer in some API or server, so one that does not read them must refuse them.
_FOREIGN = frozenset(
    {"system", "instructions", "thinking", "reasoning", "enable_thinking", "text", "output_config", "output_format"}
    | {"samplers", "compaction", "moderation"}
)

# Every name that bears on an answer of /v1/chat/completions or /v1/completions.
PARAMETERS = frozenset(
    {*(name for names in SPELLINGS.values() for name in names), *UNSUPPORTED, "ignore_eos"}
    | {"n", "echo", "logprobs", "top_logprobs", "response_format", "json_schema"}
    | {"tools", "tool_choice", "parallel_tool_calls", "reasoning_effort", "chat_template_kwargs"}
)
_WITH_NESTED = PARAMETERS | {"effort", "enabled", "budget_tokens", "format", "schema", "disable_parallel_tool_use"}

# What each effort is as the library's `think`.
EFFORTS: dict[str | None, bool | str | None] = {
    None: None,
    "none": False,
    **dict.fromkeys(["minimal", "low"], "low"),
    "medium": "medium",
    **dict.fromkeys(["high", "xhigh", "max"], "high"),
}


def shared_options(body: Fields) -> dict[str, Any]:
    """The library checks their values."""
    for name, value in body.pick(*UNSUPPORTED).items():
        if value not in UNSUPPORTED[name]:
            raise body.unsupported(name)
    options = {"ignore_end": body.get("ignore_eos", bool)}
    for keyword, names in SPELLINGS.items():
        given = body.pick(*names)
        if any(one != other for one, other in pairwise(given.values())):
            raise InputError(f"{' and '.join(given)} differ: give only one")
        if given:
            options[keyword] = next(iter(given.values()))
    return options | {name: meaning for name, meaning in _MINUS_ONE.items() if options.get(name) == -1}


def schema_of(format: Fields) -> dict[str, Any] | None:
    """The APIs put the schema beside the format's type, or one level down."""
    if not format.given or format.choice("type", {"text": True, "json_object": False, "json_schema": False}):
        return None
    if format.raw("type") == "json_object" and "schema" not in format.given:
        return {"type": "object"}
    return (format.part("json_schema") if "json_schema" in format.given else format).need("schema", dict)


def function(name: str, **details: Any) -> dict[str, Any]:
    """A tool, a choice of one or a call of one, as the library takes it."""
    return {"type": "function", "function": {"name": name, **without_nulls(details)}}


def without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def is_ignored(path: str) -> bool:
    outermost, *within = path.split(".")
    return outermost in IGNORED or not _IGNORED_WITHIN.isdisjoint(within)


def bears_on_answer(name: str) -> bool:
    return name in _FOREIGN or bool(lookalike(name, _WITH_NESTED))


@lru_cache(maxsize=1024)
def _closest(name: str, known: frozenset[str]) -> str | None:
    return next(iter(get_close_matches(name, known, 1, cutoff=0.8)), None)


def lookalike(name: str, known: frozenset[str]) -> str | None:
    """The parameter that `name` is, or may be a slip for."""
    return _closest(name[:40].lower(), known)
