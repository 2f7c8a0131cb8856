"""Interrupts, and what is left when a root goes."""

import gc
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import psutil
import pytest

from reference import SMOLLM2
from support.daemons import has_ended, wait_until
from support.tiny import write_llama
from swarm import Observer, Swarm, SwarmError
from swarm.root.pipeline import Pipeline

SHORT = {"temperature": 0, "max_tokens": 5, "ignore_end": True}


@pytest.fixture
def press_ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    once = threading.Lock()
    yield lambda: once.acquire(blocking=False) and signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def before_steps(monkeypatch):
    """Calls a function with the slots of each step from now on."""
    advance = Pipeline.advance

    def before_steps(watch):
        def watched(pipeline, slots):
            if slots:
                watch(slots)
            return advance(pipeline, slots)

        monkeypatch.setattr(Pipeline, "advance", watched)

    return before_steps


@pytest.mark.parametrize("ending", ["interrupted call", "interrupted stream", "abandoned stream"])
def test_an_answer_that_nobody_waits_for_stops_and_the_next_is_right(tiny, trio, press_ctrl_c, before_steps, ending):
    with Swarm(tiny, workers=trio, split="tensor") as llm:
        expected = llm.generate("Hello", **SHORT).tokens
        if ending == "abandoned stream":
            next(llm.generate("Hello", stream=True, ignore_end=True))
        else:
            before_steps(lambda slots: slots[0].run.start > 20 and press_ctrl_c())
            with pytest.raises(KeyboardInterrupt):
                list(llm.generate("Hello", stream=ending == "interrupted stream", ignore_end=True))
        llm.usage()  # waits for the step that was under way
        steps = []
        before_steps(steps.append)
        assert llm.generate("Hello", **SHORT).tokens == expected
        assert list(map(len, steps)) == [1] * 5


@contextmanager
def leaving_nothing():
    def running():
        return {*psutil.Process().children(), *threading.enumerate()}

    before = running()
    yield
    wait_until(lambda: running() <= before)


def test_an_interrupted_load_leaves_nothing_and_the_next_works(tmp_path, trio, press_ctrl_c):
    class Impatient(Observer):
        def pushed(self, device, sent_bytes, total_bytes):
            press_ctrl_c()

    write_llama(tmp_path, hidden_size=1024)
    with leaving_nothing(), pytest.raises(KeyboardInterrupt):
        Swarm(tmp_path, workers=[*trio, "local"], split="tensor", observer=Impatient())
    with Swarm(tmp_path, workers=trio, split="tensor") as llm:
        assert len(llm.generate("Hello", **SHORT).tokens) == 5


def test_closing_ends_a_step_that_a_frozen_worker_holds_up(tiny, daemons, trio, before_steps):
    stepping = threading.Event()
    with leaving_nothing():
        llm = Swarm(tiny, workers=trio, split="tensor")
        stream = llm.generate("Hello", stream=True, ignore_end=True)
        next(stream)
        before_steps(lambda _: stepping.is_set() or (daemons[0].process.suspend(), stepping.set()))
        stepping.wait()
        llm.close()
    daemons[0].process.resume()
    for use in lambda: list(stream), lambda: llm.generate("Hello"), llm.usage:
        with pytest.raises(SwarmError, match="closed"):
            use()


def test_closing_leaves_nothing(tiny):
    with leaving_nothing():
        llm = Swarm(tiny, local=2)
        assert llm.generate("Hello", **SHORT).tokens
        llm.close()
        llm.close()


@pytest.mark.parametrize("failed", [False, True])
def test_garbage_collection_leaves_nothing(tiny, failed):
    with leaving_nothing():
        llm = Swarm(tiny, local=2)
        assert llm.generate("Hello", **SHORT).tokens
        if failed:
            max(psutil.Process().children(), key=psutil.Process.create_time).kill()
            assert llm.generate("Hello", **SHORT).tokens
        del llm
        gc.collect()


def test_a_script_needs_neither_a_main_guard_nor_a_close(tiny, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"from swarm import Swarm\nprint('once')\nllm = Swarm({str(tiny)!r}, local=2)\n"
        f"print(len(llm.generate('Hello', **{SHORT}).tokens))"
    )
    result = subprocess.run(
        [sys.executable, script], capture_output=True, text=True
    )  # waits for the workers' pipes too
    assert (result.returncode, result.stdout, result.stderr) == (0, "once\n5\n", "")


def test_a_killed_root_leaves_no_process_and_a_daemon_frees_its_memory(tiny, daemons, trio):
    script = (
        f"from swarm import Swarm\nllm = Swarm({SMOLLM2!r}, workers=['local', {trio[2]!r}], "
        "split='tensor', threads=1, quant='none')\n"
        "for piece in llm.generate('Hello', stream=True, ignore_end=True): print(llm.usage()[1].weight_bytes)"
    )
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE) as root:
        weight_bytes = int(root.stdout.readline())
        (local,), loaded_bytes = psutil.Process(root.pid).children(), daemons[2].process.memory_info().rss
        root.kill()
    wait_until(lambda: has_ended(local))
    wait_until(lambda: daemons[2].process.memory_info().rss < loaded_bytes - 0.9 * weight_bytes)
    with Swarm(tiny, workers=trio, split="tensor") as llm:
        assert llm.generate("Hello", **SHORT).tokens
