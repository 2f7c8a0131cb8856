"""Models are loaded on demand, and make way for one another."""

import asyncio
import json
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice

import pytest

from serve.scripted import REMARK
from serve.serving import HI, server
from support.daemons import daemon, wait_until
from swarm.plan.plan import Pool
from swarm.plan.planner import NoRoomError, make_plan
from swarm_nodes.http.models import Models

ONE = {"messages": HI, "max_tokens": 1}
ENDLESS = {"ignore_eos": True}


def test_models_on_this_machine_stay_side_by_side(served):
    served.openai.chat.completions.create(model="reciter", **ONE)
    assert served.states() == {"tiny": "ready", "reciter": "ready"}


def test_models_take_turns_on_a_daemon_and_waiting_streams_get_real_events(tiny, reciter):
    def events(path, **body):
        reply = streams.enter_context(served.http.stream("POST", f"/v1/{path}", json=body | {"stream": True}))
        return (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: {"))

    with daemon() as worker, server(tiny, reciter, "--workers", worker.address, "--idle-unload", 1) as served:
        count = served.anthropic.messages.count_tokens(model="reciter", messages=HI).input_tokens
        assert count == 21 + 2 and served.states()["reciter"] == "unloaded"  # with the tags of an empty thought
        with ExitStack() as streams:
            endless = served.openai.completions.create(model="tiny", prompt="a", stream=True, extra_body=ENDLESS)
            waiting = events("messages", model="reciter", messages=HI)
            *_, beat = islice(waiting, 4)
            assert beat == {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ""}}
            assert served.states() == {"tiny": "ready", "reciter": "loading"} and served.http.get("/health").is_success
            assert served.openai.models.retrieve("reciter").context_length == 1 << 17
            endless.close()
            assert "".join(event.get("delta", {}).get("text", "") for event in waiting).startswith(REMARK)
        assert served.states()["tiny"] == "unloaded"
        wait_until(lambda: served.states()["reciter"] == "unloaded")
        assert served.openai.chat.completions.create(model="tiny", **ONE).usage.completion_tokens == 1

        wait_until(lambda: served.states()["tiny"] == "unloaded")
        worker.process.kill()
        reply = served.http.post("/v1/messages", json=ONE)
        assert reply.status_code == 503 and "cannot load tiny" in reply.json()["error"]["message"]


@pytest.mark.parametrize("shortage", ["no room", "a short context", "memory that runs out later"])
def test_a_model_is_unloaded_when_its_memory_is_needed(tiny, reciter, monkeypatch, shortage):
    def crowded_plan(goal, *rest):
        if first.llm and shortage == "no room":
            raise NoRoomError("it does not fit")
        return make_plan(replace(goal, context=256) if first.llm and shortage == "a short context" else goal, *rest)

    async def main():
        keeping = asyncio.create_task(models.keep())
        while not (models.started or keeping.done()):
            await asyncio.sleep(0.01)
        async with models.using(second) as llm:
            if shortage == "memory that runs out later":
                assert first.state == "ready"
                monkeypatch.setattr("swarm.machine.pools", lambda: [Pool("machine", 0)])
                while first.llm:
                    await asyncio.sleep(0.01)
            assert (first.state, second.state) == ("unloaded", "ready") and llm.plan.context >= 8192
            await llm.close()

    monkeypatch.setattr("swarm.root.planning.make_plan", crowded_plan)
    first, second = models = Models([str(tiny), str(reciter)], {"local": 1, "threads": 1})
    asyncio.run(main())
