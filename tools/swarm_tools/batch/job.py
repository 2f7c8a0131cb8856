"""One batch: every row of a source gets one record in an output."""

from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import asdict
from typing import Any

from swarm import Answer, AsyncSwarm, InputError, Swarm
from swarm_tools.batch import openai
from swarm_tools.batch.output import Output, Stamp, short_hash
from swarm_tools.batch.questions import Defaults, ask, plain_exchange
from swarm_tools.batch.rows import Row
from swarm_tools.batch.source import Source
from swarm_tools.batch.window import in_order
from swarm_tools.dialects.exchange import Exchange
from swarm_tools.dialects.parameters import without_nulls

_RUNNING_PER_REPLICA = 128  # twice what one computes at once, so that a freed place is taken in the next step
_MOST_RUNNING = 1000  # within the engine's queue
_MOST_HELD = 8192


class Job:
    def __init__(self, source: Source, output: Output, defaults: Defaults, model_options: Mapping[str, Any]) -> None:
        """Refuses another job's output before a model is loaded for it, as far as that can be told."""
        self._source, self._rows, self._output, self._defaults = source, iter(source), output, defaults
        self._stamp = Stamp(short_hash(source.digest), short_hash([asdict(defaults), model_options]))
        self.prompt_tokens = self.new_tokens = 0  # of this run
        output.check(self._stamp)

    def resume(self, swarm: Swarm) -> None:
        """Passes over the rows that have their record."""
        text = swarm.text
        model = swarm.fingerprint, dict(text.templates), dict(text.sampling_defaults), sorted(text.end_tokens)
        self._stamp = self._stamp._replace(model=short_hash(model))
        self._output.resume(self._stamp, self._rows)

    async def run(self, swarm: Swarm, on_record: Callable[[], None]) -> None:
        """Answers the rows that `resume` left."""
        llm, running = AsyncSwarm(swarm), min(_RUNNING_PER_REPLICA * len(swarm.plan.replicas), _MOST_RUNNING)
        async with aclosing(in_order((self._record(llm, row) for row in self._rows), running, _MOST_HELD)) as records:
            async for record in records:
                self._output.append(self._stamp, record)
                on_record()

    async def _record(self, llm: AsyncSwarm, row: Row) -> dict[str, Any]:
        as_openai = self._source.has_openai_requests if row.problem else openai.is_request(row)
        labels = {"line": row.line, **{name: row.fields[name] for name in ("id", "custom_id") if name in row.fields}}
        try:
            if row.problem:
                raise InputError(row.problem)
            exchange = openai.exchange(row) if as_openai else plain_exchange(row, self._defaults.raw)
            answers = await ask(llm, exchange, self._defaults)
            self.prompt_tokens += sum(answer.prompt_tokens for answer in answers)
            self.new_tokens += sum(len(answer.tokens) for answer in answers)
            return labels | (openai.reply(row, exchange, answers) if as_openai else _reply(exchange, answers))
        except InputError as error:
            message = str(error)
        return labels | (openai.refusal(row, message) if as_openai else {"error": f"line {row.line}: {message}"})


def _reply(exchange: Exchange, answers: list[Answer]) -> dict[str, Any]:
    """The first answer's keys stand in the record itself."""
    records = []
    for answer, choice in zip(answers, exchange.reply(answers)["choices"], strict=True):
        counts = {"prompt_tokens": answer.prompt_tokens, "completion_tokens": len(answer.tokens)}
        extras = {name: answer.message.get(name) for name in ("reasoning_content", "tool_calls")}
        said = {"text": choice.get("text", answer.text), "finish_reason": answer.finish_reason}
        records.append(said | counts | without_nulls(extras | {"logprobs": choice["logprobs"]}))
    return records[0] | ({"choices": records} if records[1:] else {})
