"""Plans that the planner itself makes, on real workers."""

from contextlib import ExitStack
from dataclasses import replace

import psutil
import pytest

from support.daemons import addresses, daemon, wait_until
from support.families import write_family
from support.tiny import VARIANTS, write_llama
from swarm import Swarm
from swarm.plan.memory import RUNTIME_BYTES
from swarm.plan.survey import UNREACHABLE, Speed, Survey
from swarm.root.pipeline import Pipeline


def stage_sizes(llm):
    return [len(stage.shares) for stage in llm.plan.replicas[0].stages]


@pytest.mark.parametrize("name", ["gqa", "gemma3", "qwen3-moe"])
def test_a_pipeline_gives_the_recorded_logits(check, tmp_path, trio, name):
    model = write_llama(tmp_path, **VARIANTS[name]) if name in VARIANTS else write_family(tmp_path, name)
    with Swarm(model, workers=trio[1:], split="pipeline", quant="none") as llm:
        assert stage_sizes(llm) == [1, 1]
        check(llm, name)


def test_a_mixed_plan_gives_the_recorded_logits(check, tmp_path, trio, monkeypatch):
    """Slow devices make tensor slices pay, and the third is cut off from the other two."""

    def survey(_planning, _links, devices, _note):
        equals = Survey.of_equals(devices)
        links = {**equals.links, (0, 2): UNREACHABLE, (1, 2): UNREACHABLE}
        return replace(equals, speeds=(Speed(1e7, 1e5), Speed(1e7, 1e5), Speed(1e7, 2e5)), links=links)

    monkeypatch.setattr("swarm.root.planning.Planning._survey", survey)
    with Swarm(write_llama(tmp_path, **VARIANTS["gqa"]), workers=trio, quant="none") as llm:
        assert sorted(stage_sizes(llm)) == [1, 2]
        check(llm, "gqa")


def test_a_prompt_of_500_tokens_fills_every_stage_at_once(tmp_path, trio, monkeypatch):
    def spy(self, messages):
        busy.append(len(messages))
        return call(self, messages)

    busy, call = [], Pipeline._call
    monkeypatch.setattr(Pipeline, "_call", spy)
    with Swarm(write_llama(tmp_path, **VARIANTS["gqa"]), workers=trio, split="pipeline") as llm:
        llm.generate([7] * 500, max_tokens=1, temperature=0)
    assert busy[:10] == [1, 2, 3, 3, 3, 3, 3, 3, 2, 1]


def test_a_model_too_large_for_any_one_worker(tmp_path):
    model, limit = write_llama(tmp_path, hidden_size=1024, intermediate_size=4096), RUNTIME_BYTES + 110_000_000
    with ExitStack() as stack:
        workers = addresses(*(stack.enter_context(daemon(name, memory=limit)) for name in ("one", "two")))
        llm = stack.enter_context(Swarm(model, workers=workers, quant="none"))
        assert len(llm.generate([7] * 500, max_tokens=3, ignore_end=True).tokens) == 3
        usage = llm.usage()
    assert sum(each.weight_bytes for each in usage) > limit - RUNTIME_BYTES
    assert all(each.weight_bytes and each.memory_bytes < limit for each in usage)


def test_devices_that_are_left_out_are_released_at_once(tiny, trio):
    others = set(psutil.Process().children())
    with Swarm(tiny, workers=[trio[0], trio[2], "local"], threads=1) as llm:
        assert [bool(each.weight_bytes) for each in llm.usage()] == [False, True, False]
        wait_until(lambda: set(psutil.Process().children()) <= others)
        with Swarm(tiny, workers=trio[:1]) as second:
            assert second.generate("Hi", max_tokens=1).tokens


@pytest.mark.parametrize(("options", "layers"), [({}, [2]), ({"local": 2, "split": "pipeline"}, [1, 1])])
def test_one_device_or_local_workers_are_not_measured(tiny, monkeypatch, options, layers):
    monkeypatch.delattr("swarm.root.planning.Planning._survey")
    with Swarm(tiny, **options) as llm:
        assert [len(share.layers) for share in llm.plan.shares] == layers
        assert llm.plan.forecast is None
