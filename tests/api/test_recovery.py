"""Answers go on while devices come and go. The right ones are those of an undisturbed swarm."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import PIPE

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from nodes.programs import finished, read_until, root_json, started, worker
from support.daemons import addresses, daemon, wait_until
from support.tiny import write_llama
from swarm import Observer, Swarm, WorkerError
from swarm.plan.memory import RUNTIME_BYTES
from swarm.root.pipeline import Pipeline
from swarm.wire.messages import VERSION

GREEDY = {"temperature": 0, "max_tokens": 40, "ignore_end": True}
PROMPTS = ["Hello", "Once upon a time " * 20, "abcabcabc"]


@pytest.fixture(scope="module")
def expected(tiny, trio):
    with Swarm(tiny, workers=trio[:1], quant="none", speculate="off") as llm:
        return [answer.tokens for answer in llm.generate(PROMPTS, **GREEDY)]


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr("swarm.root.standing.PROBATION_SECONDS", 0.1)
    monkeypatch.setattr("swarm.root.keeper.LULL_SECONDS", 0)


@pytest.fixture
def at_step(monkeypatch):
    """Calls a function once, before the given step from now."""
    advance = Pipeline.advance

    def at_step(number, act):
        left = iter(range(number - 1, -(10**9), -1))

        def counted(pipeline, slots):
            if next(left) == 0:
                act()
            return advance(pipeline, slots)

        monkeypatch.setattr(Pipeline, "advance", counted)

    return at_step


class Notes(Observer):
    def __init__(self):
        self.texts = []
        self.note = self.texts.append


def streamed(llm):
    with ThreadPoolExecutor() as threads:
        return list(threads.map(lambda each: [p.token for p in llm.generate(each, stream=True, **GREEDY)], PROMPTS))


def states(llm):
    return {device.name: device.state for device in llm.status().devices}


@contextmanager
def stopped(process):
    try:
        yield process.suspend
    finally:
        process.resume()


@pytest.mark.parametrize(
    ("layout", "step"),
    [({"split": "tensor"}, 2), ({"split": "tensor"}, 9), ({"split": "pipeline"}, 9), ({"replicas": 2}, 9)],
    ids=["prompt", "decoding", "pipeline", "replicas"],
)
def test_a_killed_worker_costs_no_token(tiny, trio, expected, at_step, layout, step):
    with daemon("doomed") as doomed, Swarm(tiny, workers=[trio[0], *addresses(doomed)], quant="none", **layout) as llm:
        at_step(step, doomed.process.kill)
        assert streamed(llm) == expected
        wait_until(lambda: llm.status().recoveries)
        status = llm.status()
        assert states(llm) == {"ant": "working", "doomed": "lost"} and [each.name for each in llm.plan.devices] == [
            "ant"
        ]
        assert (status.state, status.recoveries, status.generated_tokens) == ("ready", 1, 120)


def test_a_frozen_worker_is_left_and_then_taken_back_without_a_push(tiny, daemons, trio, expected, at_step):
    with Swarm(tiny, workers=trio, split="tensor", quant="none") as llm:
        shares, tokens = list(llm.plan.shares), list(range(200))
        logits = llm.logits(tokens)
        with stopped(daemons[1].process) as stop:
            at_step(2, stop)
            np.testing.assert_allclose(llm.logits(tokens), logits, atol=1e-3 * np.abs(logits).max())
            assert "bee" in llm.status().devices[1].reason and states(llm)["bee"] == "lost"
            pushed = llm.bytes_pushed
        while llm.status().recoveries < 2:
            assert streamed(llm) == expected
        assert (list(llm.plan.shares), llm.bytes_pushed) == (shares, pushed)
        assert set(states(llm).values()) == {"working"}


def test_a_worker_killed_in_a_push_is_done_without(tmp_path, trio):
    class Killer(Observer):
        def pushed(self, device, sent_bytes, total_bytes):
            if device.name == "doomed" and doomed.process.status() != psutil.STATUS_ZOMBIE:
                doomed.process.kill()

    options = {"model": write_llama(tmp_path, hidden_size=512), "split": "tensor", "quant": "none"}
    with daemon("doomed") as doomed, Swarm(workers=[*trio, *addresses(doomed)], observer=Killer(), **options) as llm:
        logits = llm.logits([1, 2, 3])
    with Swarm(workers=trio, **options) as llm:
        np.testing.assert_array_equal(logits, llm.logits([1, 2, 3]))


@pytest.mark.parametrize("role", ["share", "draft"])
def test_a_worker_of_the_roots_own_is_started_again(tiny, trio, expected, at_step, role):
    options = (
        {"workers": [trio[0], "local"], "split": "tensor"} if role == "share" else {"workers": trio[:1], "draft": tiny}
    )
    others = set(psutil.Process().children())
    with Swarm(tiny, quant="none", threads=1, **options) as llm:
        (child,), shares = set(psutil.Process().children()) - others, list(llm.plan.shares)
        at_step(9, child.kill)
        assert streamed(llm) == expected
        wait_until(lambda: llm.status().recoveries)
        assert streamed(llm) == expected
        assert list(llm.plan.shares) == shares and len(set(psutil.Process().children()) - others - {child}) == 1


@pytest.fixture(scope="module")
def lender():
    """A real daemon, whose owner's commands are `lender.run`."""
    with worker("--name", "lender") as process:
        process.run = lambda command: finished("swarm-worker", command).check_returncode()
        yield process
        process.run("resume")


def test_pause_hands_a_device_back_and_resume_lends_it_again(tiny, trio, lender, expected):
    with Swarm(tiny, workers=[trio[0], lender.address], split="tensor", quant="none") as llm:
        for moves, (command, state) in enumerate([("pause", "paused"), ("resume", "working")], 1):
            lender.run(command)
            while llm.status().recoveries < moves:
                assert streamed(llm) == expected
            assert states(llm)["lender"] == state and len(llm.plan.devices) == moves


def test_without_room_an_answer_finishes_before_a_pause_and_the_next_waits_and_fails(
    tiny, lender, expected, at_step, monkeypatch
):
    def pause():
        lender.run("pause")
        wait_until(lambda: any("is paused" in each for each in notes.texts))

    notes = Notes()
    monkeypatch.setattr("swarm.root.loaded.WAIT_SECONDS", 1)
    with Swarm(tiny, workers=[lender.address], quant="none", observer=notes) as llm:
        at_step(5, pause)
        assert llm.generate(PROMPTS[0], **GREEDY).tokens == expected[0]
        wait_until(lambda: llm.status().state != "ready")
        with pytest.raises(WorkerError, match=r"lender .* is paused.* wait of 1 s, the model needs [\d.]+ MB"):
            llm.generate("Hello")
        lender.run("resume")
        wait_until(lambda: llm.status().state == "ready")
        assert streamed(llm) == expected


def test_if_the_rest_cannot_hold_the_model_it_waits_and_says_what_is_missing(tmp_path, trio, at_step, monkeypatch):
    model, size = write_llama(tmp_path, hidden_size=512, intermediate_size=2048), RUNTIME_BYTES + 12_000_000
    with ExitStack() as stack:
        small = stack.enter_context(daemon("small", memory=size))
        large = stack.enter_context(worker("--name", "large"))
        llm = stack.enter_context(
            Swarm(model, workers=[*addresses(small), large.address], split="tensor", quant="none", context=256)
        )
        tokens = llm.generate("Hello", **GREEDY).tokens
        at_step(5, large.kill)
        stream = llm.generate("Hello", stream=True, **GREEDY)
        first = next(stream)
        wait_until(lambda: states(llm)["large"] == "lost")
        large = stack.enter_context(worker("--name", "large", "--port", large.address.split(":")[1]))
        assert [piece.token for piece in (first, *stream)] == tokens

        monkeypatch.setattr("swarm.root.loaded.WAIT_SECONDS", 1)
        at_step(5, large.kill)
        with pytest.raises(WorkerError, match=r"worker large .* was lost .* [\d.]+ MB too little: "):
            llm.generate("Hello", **GREEDY)
        assert llm.status().state == "failed"


def test_a_plan_with_a_shorter_context_waits_for_the_running_answer(
    tiny, trio, lender, expected, at_step, change_plans
):
    def pause():
        change_plans(context=32)
        lender.run("pause")
        wait_until(lambda: llm.plan.context == 32)

    with Swarm(tiny, workers=[trio[0], lender.address], split="tensor", quant="none") as llm:
        at_step(5, pause)
        assert llm.generate(PROMPTS[0], **GREEDY).tokens == expected[0]
        wait_until(lambda: llm.status().recoveries)
        assert llm.generate(PROMPTS[0], **GREEDY).tokens == expected[0][: 32 - len(PROMPTS[0])]
    lender.run("resume")


def test_a_request_that_outgrows_what_is_left_fails_alone(tiny, trio, expected, at_step, change_plans):
    with (
        daemon("doomed") as doomed,
        Swarm(tiny, workers=[trio[0], *addresses(doomed)], split="tensor", quant="none") as llm,
    ):
        change_plans(context=64)
        long, short = (llm.generate(PROMPTS[0], stream=True, **GREEDY | {"max_tokens": n}) for n in (100, 40))
        at_step(3, doomed.process.kill)
        next(long)
        assert [piece.token for piece in short] == expected[0]
        with pytest.raises(WorkerError, match="a context of only 64"):
            list(long)


def test_a_request_that_is_too_long_for_what_is_left_fails_alone(tmp_path, at_step, monkeypatch):
    monkeypatch.setattr("swarm.root.loaded.WAIT_SECONDS", 1)
    model = write_llama(tmp_path, num_hidden_layers=8, num_key_value_heads=8, head_dim=128)  # 64 kB of KV a token
    with (
        daemon("small", memory=RUNTIME_BYTES + 90_000_000) as small,
        daemon("large") as large,
        Swarm(model, workers=addresses(small, large), split="tensor", quant="none") as llm,
        ThreadPoolExecutor() as threads,
    ):
        at_step(1, large.process.kill)
        long = threads.submit(llm.generate, [1] * 1000, max_tokens=2)
        wait_until(lambda: llm.status().state == "recovering" or long.done())
        assert len(llm.generate("Hello", **GREEDY).tokens) == 40
        with pytest.raises(WorkerError, match="a context of only"):
            long.result()


@contextmanager
def rigged(script):
    """The address of a daemon that runs this first."""
    script += "\nfrom swarm_nodes.worker import main\nmain()"
    with started(sys.executable, "-c", script, "--port", 0, "--threads", 1, "--name", "rigged") as process:
        yield re.search(r"listening on (\S+)", process.stdout.readline().decode())[1]


SLOW = """
import time
from swarm.worker.stepper import Stepper
step = Stepper._step
Stepper._step = lambda *arguments: (step(*arguments), time.sleep(0.1))[0]
"""


def test_a_device_that_stays_slow_loses_share(tiny, trio, expected, monkeypatch):
    monkeypatch.setattr("swarm.root.pace.WINDOW_SECONDS", 0.1)
    with rigged(SLOW) as slow, Swarm(tiny, workers=[trio[0], slow], split="tensor", quant="none") as llm:
        before = llm.status().devices[1].weight_bytes
        while not llm.status().recoveries:
            assert streamed(llm) == expected
        assert states(llm)["rigged"] == "working" and llm.status().devices[1].weight_bytes < before * 0.7


def test_a_worker_of_another_version_is_listed_and_done_without(tiny, trio):
    with rigged("import swarm.wire.messages\nswarm.wire.messages.VERSION = 0") as old:
        (listed,) = root_json("nodes", "--workers", old)["unusable"]
        with Swarm(tiny, workers=[old, trio[0]], split="tensor") as llm:
            assert states(llm) == {old: "other version", "ant": "working"} and llm.generate("Hi", max_tokens=1).tokens
    assert listed["address"] == old and f"protocol 0 and this device {VERSION}" in listed["reason"]


def test_a_sleeping_root_loses_its_worker_to_another_and_gets_it_back(tiny, expected):
    def serves_this_root():
        with suppress(WorkerError), Swarm(tiny, workers=[address]):
            return True

    with rigged("import swarm.worker.server\nswarm.worker.server.LEASE_SECONDS = 3") as address:
        script = (
            f"from swarm import Swarm\nllm = Swarm({str(tiny)!r}, workers=[{address!r}], quant='none')\n"
            f"input('loaded')\nprint(llm.generate({PROMPTS[0]!r}, **{GREEDY}).tokens)"
        )
        with started(sys.executable, "-c", script, stdin=PIPE) as sleeper:
            read_until(sleeper.stdout, b"loaded")
            with stopped(psutil.Process(sleeper.pid)) as stop:
                stop()
                wait_until(serves_this_root)
            assert sleeper.communicate(b"\n")[0].decode().strip() == str(expected[0])


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /proc")
def test_a_device_that_makes_a_nan_is_named_and_left(tiny, trio, expected):
    notes = Notes()
    weight = load_file(tiny / "model.safetensors")["model.layers.0.mlp.down_proj.weight"][:16, 0].tobytes()
    with (
        daemon("faulty") as faulty,
        Swarm(tiny, workers=[*addresses(faulty), trio[0]], split="tensor", quant="none", observer=notes) as llm,
    ):
        overwrite(faulty.process, weight, np.full(16, np.nan, np.float32).tobytes())

        assert streamed(llm) == expected
        assert re.match("Planning again, since worker faulty .* a partial sum is nan", notes.texts[0])


def overwrite(process, old, new):
    """Wherever it lies in the process's own memory."""
    with Path(f"/proc/{process.pid}/mem").open("r+b", buffering=0) as memory:
        for region in process.memory_maps(grouped=False):
            start, end = (int(each, 16) for each in region.addr.split("-"))
            if region.perms.startswith("rw") and region.anonymous and end - start < 1 << 27:
                memory.seek(start)
                for found in re.finditer(re.escape(old), memory.read(end - start)):
                    memory.seek(start + found.start())
                    memory.write(new)
