"""Only the units that a worker lacks are sent."""

from contextlib import suppress

import numpy as np
import pytest

from support.daemons import addresses, daemon, wait_until
from support.tiny import write_llama
from swarm import Observer, Swarm


@pytest.fixture(scope="module")
def home(tmp_path_factory, swarm_home):
    """Its units are its own. It borrows the run's kernels, where links are allowed."""
    home, kernels = tmp_path_factory.mktemp("worker home"), swarm_home / "cache/kernels"
    kernels.mkdir(parents=True, exist_ok=True)
    (home / "cache").mkdir()
    with suppress(OSError):
        (home / "cache/kernels").symlink_to(kernels)
    return home


@pytest.fixture(scope="module")
def worker(home):
    with daemon(home=home) as worker:
        yield addresses(worker)


def stored_bytes(home):
    return sum(path.stat().st_size - 16 for path in home.glob("cache/units/" + "?" * 32))


def start(model, workers, observer=None):
    with Swarm(model, workers=workers, quant="none", split="tensor", observer=observer) as llm:
        return llm.bytes_pushed, llm.logits([1, 2, 3])


def test_an_interrupted_push_resumes(tmp_path, home, worker):
    class Interrupter(Observer):
        def pushed(self, device, sent_bytes, total_bytes):
            if sent_bytes > total_bytes / 2:
                wait_until(lambda: stored_bytes(home) == before + sent_bytes)
                self.sent_bytes = sent_bytes
                raise KeyboardInterrupt

    whole, logits = start(write_llama(tmp_path / "whole"), worker)
    before = stored_bytes(home)
    with pytest.raises(KeyboardInterrupt):
        start(write_llama(tmp_path / "interrupted"), worker, interrupter := Interrupter())
    np.testing.assert_equal(start(tmp_path / "interrupted", worker), (whole - interrupter.sent_bytes, logits))


def test_a_new_plan_sends_only_the_difference(tmp_path, home, worker):
    whole, logits = start(write_llama(tmp_path / "whole"), worker)
    before = stored_bytes(home)
    start(write_llama(tmp_path / "shared"), [*worker, "local"])
    share = stored_bytes(home) - before
    assert 0 < share < whole
    np.testing.assert_equal(start(tmp_path / "shared", worker), (whole - share, logits))
