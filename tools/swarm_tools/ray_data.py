"""Answers the rows of a Ray dataset."""

import asyncio
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data.block import BlockAccessor

from swarm import AsyncSwarm, InputError, Swarm
from swarm.devices import CPU
from swarm_tools.batch.questions import NUMBERS, Defaults, ask, plain_exchange
from swarm_tools.batch.rows import Row
from swarm_tools.batch.window import in_order

_INPUTS = "prompt", "messages", "system", "stop", *NUMBERS
_OUTPUTS = {
    "text": pa.string(),
    "reasoning_content": pa.string(),
    "tool_calls": pa.string(),
    "finish_reason": pa.string(),
    "prompt_tokens": pa.int64(),
    "completion_tokens": pa.int64(),
    "error": pa.string(),
}
_RUNNING = 256  # within the engine's queue


class Answerer:
    """For `map_batches`: each actor is the root of a swarm of its own. The other keywords are `Swarm`'s."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        sampling: Mapping[str, Any] | None = None,
        system: str | None = None,
        think: bool | None = None,
        raw: bool = False,
        prefix: str = "",
        **options: Any,
    ) -> None:
        if raw and (system is not None or think is not None):
            raise InputError("system and think need the chat template: leave them out, or leave out raw")
        self._defaults, self._prefix = Defaults(sampling or {}, system, think, raw), prefix
        self._llm = AsyncSwarm(Swarm(model, **_own_share(options) | options))
        if raw:  # a slip in the job's own options stops it here, and is not blamed on every row
            self._llm.swarm.calls.generate("Hi", False, **self._defaults.sampling)
        else:
            self._llm.swarm.calls.chat([{"role": "user", "content": "Hi"}], False, think, **self._defaults.sampling)

    def __call__(self, batch: Any) -> Any:
        """A batch in any of Ray's formats. Returns its columns and the answers', as an Arrow table."""
        table = BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()
        if not {"prompt", "messages"}.intersection(table.column_names):
            raise InputError(f"no column is named prompt or messages: rename one of {', '.join(table.column_names)}")
        if taken := [name for name in table.column_names if name in {self._prefix + each for each in _OUTPUTS}]:
            raise InputError(f"the answers would replace the column {taken[0]}: rename it, or give them a prefix")
        records = asyncio.run(self._records(table.select([n for n in _INPUTS if n in table.column_names]).to_pylist()))
        for name, kind in _OUTPUTS.items():
            table = table.append_column(self._prefix + name, pa.array([each.get(name) for each in records], kind))
        return table

    async def _records(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [each async for each in in_order(map(self._record, rows), _RUNNING, len(rows))]

    async def _record(self, row: dict[str, Any]) -> dict[str, Any]:
        try:
            exchange = plain_exchange(Row(0, _as_written(row)), self._defaults.raw)
            (answer,) = await ask(self._llm, exchange, self._defaults)
        except InputError as error:
            return {"error": str(error)}
        return {
            "text": answer.text,
            "reasoning_content": answer.reasoning or None,
            "tool_calls": json.dumps(answer.message["tool_calls"]) if answer.tool_calls else None,
            "finish_reason": answer.finish_reason,
            "prompt_tokens": answer.prompt_tokens,
            "completion_tokens": len(answer.tokens),
        }


def _own_share(options: Mapping[str, Any]) -> dict[str, Any]:
    """Workers on the CPUs or GPUs that Ray gave this actor. With `ray`, they are beside it and of its size."""
    if options.get("workers") or not (ray.is_initialized() and ray.get_runtime_context().get_actor_id()):
        return {}
    given = ray.get_runtime_context().get_assigned_resources()
    cpus, cards = int(given.get("CPU", 1)), [f"cuda:{number}" for number in range(math.ceil(given.get("GPU", 0)))]
    if options.get("ray"):  # or the first actor would take the whole cluster
        return {"ray_workers": 1, "threads": max(1, cpus)}
    count = options.get("local") or len(cards) or 1
    return {"local": count, "device": cards or CPU, "threads": max(1, cpus // count)}


def _as_written(value: Any) -> Any:
    """Undoes what columns do to rows: a missing field is null or NaN, and its neighbours' whole numbers are floats."""
    if isinstance(value, dict):
        return {name: plain for name, each in value.items() if (plain := _as_written(each)) is not None}
    if isinstance(value, np.ndarray | np.generic):
        return _as_written(value.tolist())
    if isinstance(value, list):
        return list(map(_as_written, value))
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    return value
