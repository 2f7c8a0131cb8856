"""AsyncSwarm gives what Swarm gives, without holding up its loop."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from swarm import AsyncSwarm, InputError, Observer, Swarm, SwarmError

SHORT = {"seed": 1, "max_tokens": 4, "ignore_end": True}
HI, BYE = [{"role": "user", "content": "Hi"}], [{"role": "user", "content": "Bye"}]


@pytest.fixture(scope="module")
def swarm(tiny):
    with Swarm(tiny, local=1, threads=1) as swarm:
        yield swarm


def test_the_loop_runs_during_a_load_and_closing_fails_what_is_unfinished(tiny, trio):
    async def main():
        loop = asyncio.get_running_loop()

        class NeedsTheLoop(Observer):
            def planned(self, plan):
                asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(timeout=30)

        llm = AsyncSwarm(tiny, workers=trio[:1], observer=NeedsTheLoop())
        with pytest.raises(SwarmError, match="not loaded"):
            llm.generate("Hello")
        async with llm:
            stream = await llm.generate("Hello", stream=True, ignore_end=True)
            assert [each.name for each in await llm.usage()] == ["ant"]
        with pytest.raises(SwarmError, match="closed"):
            [piece async for piece in stream]

    asyncio.run(main())


def test_every_method_agrees_with_the_blocking_one(swarm):
    expected = [swarm.chat(each, **SHORT).tokens for each in (HI, BYE)]
    assert [answer.tokens for answer in swarm.chat([HI, BYE], **SHORT)] == expected

    async def main():
        with pytest.raises(InputError, match="cannot take the option 'context'"):
            AsyncSwarm(swarm, context=64)
        llm = await AsyncSwarm(swarm)
        assert [answer.tokens for answer in await llm.chat([HI, BYE], **SHORT)] == expected
        assert [piece.token async for piece in llm.chat(HI, stream=True, **SHORT)] == expected[0]
        assert np.array_equal(await llm.logits("Hello", start=2), swarm.logits("Hello", start=2))
        assert await llm.score([("a", "b")]) == swarm.score([("a", "b")])
        assert (await llm.time_steps(0, 4, 2)).decode_tokens_per_second > 0
        with pytest.raises(InputError, match="empty"):
            await llm.generate("", stream=True)

    asyncio.run(main())


def test_hundreds_of_calls_and_some_threads_get_their_own_answers_with_no_thread_each(swarm):
    prompts = [f"{number}" for number in range(300)]
    expected = [answer.tokens for answer in swarm.generate(prompts, **SHORT)]

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        llm = AsyncSwarm(swarm)
        endless = asyncio.create_task(llm.generate("Hello", ignore_end=True))  # would occupy the only thread
        answers = await asyncio.gather(*(llm.generate(prompt, **SHORT) for prompt in prompts))
        assert not endless.done()
        return [answer.tokens for answer in answers]

    with ThreadPoolExecutor(4) as threads:
        beside = threads.map(lambda prompt: swarm.generate(prompt, **SHORT).tokens, prompts[:20])
        assert asyncio.run(main()) == expected
        assert list(beside) == expected[:20]


@pytest.mark.parametrize("ending", ["cancelled call", "cancelled stream", "closed stream", "dropped stream"])
def test_an_answer_that_nobody_waits_for_stops(swarm, monkeypatch, ending):
    started, ended = threading.Event(), threading.Event()
    monkeypatch.setattr("swarm.generation.completion.Completion.emit", lambda *_: started.set())
    monkeypatch.setattr("swarm.generation.completion.Completion.end", lambda *_: ended.set())

    async def main():
        answer = AsyncSwarm(swarm).generate("Hello", stream=ending != "cancelled call", ignore_end=True)
        if ending.startswith("cancelled"):
            task = asyncio.ensure_future(answer if ending == "cancelled call" else anext(answer))
            assert await asyncio.to_thread(started.wait, 30)
            task.cancel()
        elif ending == "closed stream":
            await (await answer).aclose()
        else:
            await answer
            del answer
        assert await asyncio.to_thread(ended.wait, 30)

    asyncio.run(main())
