"""A card in a swarm, through the Python API and the programs."""

import re

import numpy as np
import psutil
import pytest

import reference
from nodes.programs import root_json, worker
from support.daemons import has_ended, wait_until
from support.families import FAMILIES, write_family
from support.tiny import VARIANTS, write_llama
from swarm import Swarm
from swarm.errors import WorkerError
from swarm.worker.hardware import open_hardware
from swarm.worker.settings import chosen_isa
from swarm_kernels.backend import MatrixShape
from swarm_kernels.cuda import is_simulated

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def pair(number):
    """One swarm-worker, which gives the CPU and the card. The addresses of the two."""
    with worker("--name", "den", "--device", f"cpu,cuda:{number}") as daemon:
        greetings = "".join(sorted([daemon.greeting, daemon.stdout.readline().decode()]))
        (child,) = psutil.Process(daemon.pid).children()
        yield re.fullmatch(
            rf"den is listening on (\S+) .*\nden-cuda{number} is listening on (\S+) .*\n", greetings
        ).groups()
    wait_until(lambda: has_ended(child))


def write(folder, name):
    return write_llama(folder, **VARIANTS[name]) if name in VARIANTS else write_family(folder, name)


def check_logits(llm, name, tokens=None):
    """Within a thousandth of what transformers gave."""
    recorded = reference.load(name)
    kept, logits = recorded.positions < (tokens or np.inf), llm.logits(recorded.tokens[:tokens])
    errors = logits[np.ix_(recorded.positions[kept], recorded.columns)] - recorded.logits[kept]
    assert np.abs(errors).max() < 1e-3 * recorded.largest


def test_a_model_split_between_a_card_and_a_cpu_gives_the_recorded_logits(number, tmp_path):
    with Swarm(write(tmp_path, "ragged"), local=2, device=f"cuda:{number},cpu", quant="none", context=32) as llm:
        check_logits(llm, "ragged", 6)
        usage = llm.usage()
    assert [each.name for each in usage] == [f"local-1-cuda{number}", "local-2"]
    assert all(0 < each.weight_bytes < each.memory_bytes for each in usage)


def test_a_daemons_card_runs_a_quantized_model_as_its_cpu_does_and_profiles_it(pair, tmp_path):
    model, logits = (
        write_llama(tmp_path, hidden_size=32, intermediate_size=32, num_attention_heads=1, num_key_value_heads=1),
        [],
    )
    for address in pair:
        with Swarm(model, workers=address, quant="q4", context=32, profile=True) as llm:
            logits.append(llm.logits([5, 6]))
            assert {"matmul", "attention", "other"} <= llm.usage()[0].prefill_seconds.keys()
    np.testing.assert_allclose(*logits, atol=0.02 * np.abs(logits[0]).max())  # each rounds activations to 8 bits


@pytest.mark.parametrize("split", ["tensor", "pipeline"])
@pytest.mark.parametrize("name", [name for name in (*VARIANTS, *FAMILIES) if "mxfp4" not in name])
def test_every_family_on_a_card_and_a_cpu(real, pair, tmp_path, name, split):
    with Swarm(write(tmp_path, name), workers=pair, split=split, quant="none") as llm:
        check_logits(llm, name)


def test_a_real_model_gives_the_recorded_answer(real, pair):
    recorded = reference.load("smollm2-short")
    with Swarm(reference.SMOLLM2, workers=pair[1], quant="none", context=512) as llm:
        check_logits(llm, "smollm2-short")
        assert llm.generate(recorded.tokens, temperature=0, max_tokens=len(recorded.greedy)).tokens == recorded.greedy
    with Swarm(reference.SMOLLM2, workers=pair[1], quant="q8", context=512) as llm:
        question = [{"role": "user", "content": "What is the capital of France?"}]
        assert "Paris" in llm.chat(question, temperature=0, max_tokens=12).text


def test_a_machine_offers_its_card_by_default_and_the_planner_times_it(number, tmp_path):
    cpu, card, *_ = root_json("plan", write(tmp_path, "gqa"), "--quant", "none")["devices"]
    assert card["name"] == f"{cpu['name']}-cuda{number}" and card["available_memory_bytes"] > 0
    if is_simulated():
        assert cpu["weight_bytes"] and not card["weight_bytes"]


def test_a_card_that_computes_wrongly_is_refused(number, monkeypatch):
    def halved(row, column, x, width, factor):
        x[row * width + column] *= factor / 2

    monkeypatch.setattr("swarm_kernels.cuda.rowwise.scale", halved)
    with pytest.raises(WorkerError, match=rf"cannot use cuda:{number} \(its rowwise kernels differ from the CPU's"):
        open_hardware(f"cuda:{number}", chosen_isa()).pools()


def test_so_is_a_format_that_it_reads_wrongly(number, monkeypatch):
    hardware = open_hardware(f"cuda:{number}", chosen_isa())
    backend = hardware.backend(1)
    monkeypatch.setattr(type(backend), "place", lambda *_: None)
    with pytest.raises(WorkerError, match="its q4_0 kernels differ from the CPU's"):
        backend.allocate([MatrixShape("q4_0", 32, 32)])
