"""What a row asks of the model. A parameter is honoured or refused, never dropped."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from swarm import Answer, AsyncSwarm, InputError
from swarm.generation.sampling import Sampling

NUMBERS = "max_tokens", *(each.name for each in dataclasses.fields(Sampling))
PARAMETERS = *NUMBERS, "max_completion_tokens", "stop"

# OpenAI's parameters that are not implemented, each with the values at which it asks for nothing.
UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(["n", "best_of"], (1,)),
    **dict.fromkeys(["stream", "echo", "logprobs"], (False,)),
    **dict.fromkeys(["tools", "functions"], ([],)),
    **dict.fromkeys(["tool_choice", "function_call"], ("none", "auto")),
    **dict.fromkeys(["reasoning_effort", "verbosity", "suffix", "audio", "prediction", "web_search_options"], ()),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
}


@dataclass(frozen=True)
class Defaults:
    """The job's options. A row's own take their place."""

    sampling: Mapping[str, Any] = field(default_factory=dict)
    system: str | None = None
    think: bool | None = None
    raw: bool = False


async def ask(llm: AsyncSwarm, fields: Mapping[str, Any], defaults: Defaults) -> Answer:
    given = {name: value for name, value in fields.items() if value is not None}
    options: dict[str, Any] = {**defaults.sampling, **_options(given)}
    if ("prompt" in given) == ("messages" in given):
        raise InputError("a row needs either a prompt or messages: give exactly one of the two")
    if "messages" in given:
        messages = given["messages"]
        if not (isinstance(messages, list) and messages and isinstance(messages[0], dict)):
            raise InputError('messages is not a conversation: give a list such as [{"role": "user", "content": "Hi"}]')
    elif not (isinstance(prompt := given["prompt"], str) and prompt):
        raise InputError("the prompt is empty or is not text: give one string")
    elif not defaults.raw:
        messages = [{"role": "user", "content": prompt}]
    elif "system" in given:
        raise InputError("a system message needs the chat template: leave it out, or leave out --raw")
    else:
        continued: Answer = await llm.generate(prompt, **options)
        return continued
    has_own = messages[0].get("role") in ("system", "developer")
    if (system := given.get("system", None if has_own else defaults.system)) is not None:
        messages = [{"role": "system", "content": system}, *messages]
    answer: Answer = await llm.chat(messages, think=defaults.think, **options)
    return answer


def _options(given: Mapping[str, Any]) -> dict[str, Any]:
    for name, neutral in UNSUPPORTED.items():
        if name in given and not any(type(given[name]) is type(each) and given[name] == each for each in neutral):
            raise InputError(f"this value of {name} is not supported in a batch: leave {name} out")
    options = {name: _whole(given[name]) for name in PARAMETERS if name in given}
    limit = options.pop("max_completion_tokens", None)
    if limit is not None and options.setdefault("max_tokens", limit) != limit:
        raise InputError("max_tokens and max_completion_tokens differ: give only one")
    return options


def _whole(value: Any) -> Any:
    """pandas writes 12 as 12.0 in a column that has gaps."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
