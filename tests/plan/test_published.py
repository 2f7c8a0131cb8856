"""The memory that a plan gives for published models, against their parameters and their caches worked out by hand."""

from dataclasses import replace

import pytest

from support.published import PUBLISHED
from swarm.checkpoints.config import Config
from swarm.checkpoints.outline import outline
from swarm.options import Options
from swarm.plan.devices_file import survey_of
from swarm.plan.footprint import kv_bytes
from swarm.plan.memory import RUNTIME_BYTES
from swarm.root.planning import Planning

CONTEXT = 8192
ONE_LARGE_DEVICE = survey_of({"device": [{"kind": "laptop", "memory": "200GB"}]}, "test")


def full(layers, kv_heads, size, tokens=CONTEXT):
    return layers * tokens * 2 * kv_heads * size * 4


def windowed(layers, kv_heads, size, window):
    return full(layers, kv_heads, size, 256 + window + 32)  # a step's rows, and a window across the ends of pages


def states(layers, heads):
    return 6 * layers * heads * 4 * (128 * 128 + 15 * 400)  # six slots, each with a memory and a log


def mxfp4_saves(layers, experts):
    return layers * experts * 3 * 2880 * 2880 * (2 - 17 / 32)


SIZES = {  # with --quant none. The first numbers are what transformers counts in the matrices other than embeddings
    "Qwen3.5-9B": (7_935_623_168 * 2, full(8, 4, 256) + states(24, 32)),
    "Qwen3.5-27B": (25_621_954_560 * 2, full(16, 4, 256) + states(48, 48)),
    "Qwen3.5-35B-A3B": (34_150_891_520 * 2, full(10, 2, 256) + states(30, 32)),
    "gemma-4-E2B": (2_279_473_152 * 2, full(3, 1, 512) + windowed(12, 1, 256, 512)),
    "gemma-4-26B-A4B": (25_232_441_344 * 2, full(5, 2, 512) + windowed(25, 8, 256, 1024)),
    "gemma-4-31B": (30_696_013_824 * 2, full(10, 4, 512) + windowed(50, 16, 256, 1024)),
    "gpt-oss-20b": (20_328_652_800 * 2 - mxfp4_saves(24, 32), full(12, 8, 64) + windowed(12, 8, 64, 128)),
    "gpt-oss-120b": (116_209_704_960 * 2 - mxfp4_saves(36, 128), full(18, 8, 64) + windowed(18, 8, 64, 128)),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_plan_counts_the_weights_and_the_caches(name):
    checkpoint, (weight_bytes, cache_bytes) = outline(Config(name, PUBLISHED[name])), SIZES[name]
    plan = Planning(checkpoint, Options(quant="none", context=CONTEXT)).imagined(ONE_LARGE_DEVICE)
    (device,), one_sequence = plan.forecast.devices, replace(plan.capacity, pages=CONTEXT // 32)
    assert weight_bytes <= device.weight_bytes < 1.001 * weight_bytes  # a few small matrices are padded
    assert kv_bytes(checkpoint.model, *plan.shares, one_sequence) == cache_bytes
    buffers = device.memory_bytes - RUNTIME_BYTES - weight_bytes - cache_bytes
    assert 150e6 < buffers < 700e6  # a step's logits alone take the first of these


def test_layers_that_share_keys_stay_in_the_last_stage():
    survey = survey_of({"device": [{"kind": "raspberry-pi-5", "count": 4}]}, "test")
    plan = Planning(outline(Config("E2B", PUBLISHED["gemma-4-E2B"])), Options(split="pipeline")).imagined(survey)
    assert [share.first_layer for share in plan.shares][-1] <= 13
