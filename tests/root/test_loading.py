"""What is pushed to workers, and what they then hold."""

import json
import subprocess
import sys

import numpy as np
import pytest

from reference import SMOLLM2
from support.daemons import addresses, daemon
from support.tiny import write_llama
from swarm import Swarm

# A root in a process of its own. It samples its private memory, and takes the workers' peaks from the kernel.
MEASURED_ROOT = """
import json, re, sys, threading, time, psutil
from swarm import Swarm

def status(pid, field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", open(f"/proc/{pid}/status").read())[1])

def watch():
    while True:
        samples.append(status("self", "RssAnon"))
        time.sleep(0.01)

samples = []
threading.Thread(target=watch, daemon=True).start()
with Swarm(sys.argv[1], local=int(sys.argv[2]), quant="q8") as llm:
    llm.generate(list(range(500)), max_tokens=12)
    peaks = [status(worker.pid, "VmHWM") for worker in psutil.Process().children()]
    print(json.dumps({"root": max(samples), "peaks": peaks, "weights": [each.weight_bytes for each in llm.usage()]}))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_two_workers_each_hold_half_and_little_else(record_property):
    one, two = (json.loads(subprocess.check_output([sys.executable, "-c", MEASURED_ROOT, SMOLLM2, n])) for n in "12")
    record_property("bytes", [one, two])
    assert one["weights"][0] == pytest.approx(134.5e6 * 34 / 32, rel=0.01)
    assert two["weights"] == pytest.approx([one["weights"][0] / 2] * 2, rel=0.1)  # nine heads don't halve
    kv_bytes = 512 * 30 * 2 * 3 * 64 * 2
    for run in one, two:
        assert max(run["peaks"]) < min(run["weights"]) + kv_bytes + 300e6
        assert run["root"] < 600e6


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("worker home")


@pytest.fixture(scope="module")
def start(home):
    """Loads a model on a worker with a cache of its own, and gives the bytes pushed and some logits."""

    def start(model, quant="none"):
        with Swarm(model, workers=addresses(worker), quant=quant) as llm:
            return llm.bytes_pushed, llm.logits([1, 2, 3])

    with daemon(home=home) as worker:
        yield start


def test_a_second_start_pushes_nothing(tmp_path, start):
    pushed, logits = start(write_llama(tmp_path))
    assert pushed > (tmp_path / "model.safetensors").stat().st_size / 2
    np.testing.assert_equal(start(tmp_path), (0, logits))


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: data[:-1], lambda data: b""],
    ids=["one bit", "cut short", "empty"],
)
def test_only_a_damaged_unit_is_pushed_again(tmp_path, home, start, damage):
    others = set(home.glob("cache/units/*"))
    _, logits = start(write_llama(tmp_path))
    unit = min(set(home.glob("cache/units/*")) - others)
    data = unit.read_bytes()
    unit.write_bytes(damage(data))
    np.testing.assert_equal(start(tmp_path), (len(data) - 16, logits))
    assert unit.read_bytes() == data


def test_a_changed_checkpoint_is_pushed_again(tmp_path, start):
    start(write_llama(tmp_path / "changing", seed=0))
    np.testing.assert_equal(*(start(write_llama(tmp_path / name, seed=1)) for name in ("changing", "new")))


def test_another_format_is_pushed_again(tmp_path, start):
    start(write_llama(tmp_path / "both"))
    np.testing.assert_equal(start(tmp_path / "both", "q8"), start(write_llama(tmp_path / "one"), "q8"))
