"""What a row asks of the model, as a request in OpenAI's dialect."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from swarm import Answer, AsyncSwarm, InputError
from swarm.generation.sampling import Sampling
from swarm_tools.batch.rows import Row
from swarm_tools.dialects.chat import Chat
from swarm_tools.dialects.completions import Completions
from swarm_tools.dialects.exchange import Exchange
from swarm_tools.dialects.parameters import PARAMETERS, lookalike, without_nulls

NUMBERS = "max_tokens", *(each.name for each in dataclasses.fields(Sampling))
# A plain row's options. Fewer than a request may have, since its other fields are its owner's data.
_OPTIONS = (
    *NUMBERS,
    *("max_completion_tokens", "stop", "n", "logprobs", "top_logprobs", "echo", "logit_bias", "response_format"),
    *("tools", "tool_choice", "parallel_tool_calls", "reasoning_effort", "chat_template_kwargs"),
)
_MEANT = PARAMETERS | {"system", "think"}


@dataclass(frozen=True)
class Defaults:
    """The job's options. A row's own take their place."""

    sampling: Mapping[str, Any] = field(default_factory=dict)
    system: str | None = None
    think: bool | None = None
    raw: bool = False


def plain_exchange(row: Row, raw: bool) -> Exchange:
    given = without_nulls(dict(row.fields))
    body = {name: given[name] for name in _OPTIONS if name in given}
    if ("prompt" in given) == ("messages" in given):
        raise InputError("a row needs either a prompt or messages: give exactly one of the two")
    if "messages" in given:
        messages = given["messages"]
    elif not (isinstance(prompt := given["prompt"], str) and prompt):
        raise InputError("the prompt is empty or is not text: give one string")
    elif not raw:
        messages = [{"role": "user", "content": prompt}]
    elif "system" in given:
        raise InputError("a system message needs the chat template: leave it out, or leave out --raw")
    else:
        return Completions(body | {"prompt": prompt})
    exchange = Chat(body | {"messages": messages})
    if "system" in given:
        exchange.prompts[0].insert(0, {"role": "system", "content": given["system"]})
    return exchange


def slips(row: Row) -> Iterator[tuple[str, str]]:
    """The fields that a plain row's answer ignores though they look like options, each with that option."""
    for name in *row.fields, *row.other_columns:
        if (name in row.other_columns or name not in (*_OPTIONS, "system")) and (meant := lookalike(name, _MEANT)):
            yield name, meant


async def ask(llm: AsyncSwarm, exchange: Exchange, defaults: Defaults) -> list[Answer]:
    if exchange.streamed or exchange.skipped:
        raise InputError(f"a batch does not support {', '.join(exchange.skipped) or 'stream'}: leave it out")
    exchange.options = {**defaults.sampling, **exchange.options}
    if exchange.templated:
        exchange.options.setdefault("think", defaults.think)
        (messages,) = exchange.prompts
        if defaults.system is not None and messages[0].get("role") not in ("system", "developer"):
            messages.insert(0, {"role": "system", "content": defaults.system})
    return [await each for each in exchange.ask(llm, stream=False)]
