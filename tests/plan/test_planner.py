"""The planner on seeded random swarms and models, and on cases whose answer is plain."""

import random
from collections import Counter
from dataclasses import replace
from itertools import groupby, takewhile

import pytest

from bench.predictions import alike, llama
from swarm import InputError
from swarm.model.description import FeedForward
from swarm.options import Options
from swarm.plan.devices_file import survey_of
from swarm.plan.footprint import kv_bytes, weight_bytes
from swarm.plan.groupings import EVERY_SUBSET_DEVICES
from swarm.plan.memory import RUNTIME_BYTES
from swarm.plan.plan import Pool
from swarm.plan.planner import Goal, NoRoomError, make_plan
from swarm.plan.shares import whole_share
from swarm.plan.survey import UNREACHABLE, Speed, Survey
from swarm.plan.twins import steadied
from swarm.plan.units import units
from swarm.root.planning import Planning
from swarm_kernels.backend import Routing

LLAMA_8B = llama(32, 4096, 32, 8, 14336, 128256)


def goal_for(checkpoint, **changes):
    return Goal(checkpoint.model, dict.fromkeys(checkpoint.tensors, "q4_0"), **changes)


def swarm(*devices):
    return survey_of({"device": list(devices)}, "a test")


def stages(plan):
    return [[share.device for share in stage.shares] for stage in plan.replicas[0].stages]


def job_seconds(plan):
    return 500 / plan.forecast.prefill_tokens_per_second + 300 / plan.forecast.decode_tokens_per_second


def random_goal(draw):
    """Some layers may have a window, experts or another width, and each matrix has a format of its own."""
    kv_heads, group, window = draw.choice([1, 3, 8]), draw.choice([1, 2, 4]), draw.choice([0, 512])
    sizes = draw.randint(8, 14), kv_heads * group * 128, kv_heads * group, kv_heads, draw.choice([1500, 8192]), 9001
    model = llama(*sizes).model
    usual, other = model.layers[0], draw.choice([FeedForward(2048), FeedForward(512, routing=Routing(8, 2))])
    odd = replace(usual, attention=replace(usual.attention, window=window), feed_forward=other)
    model = replace(model, layers=tuple(draw.choice([usual, usual, odd]) for _ in model.layers))
    formats = {"output": "q8_0"}
    for number in range(len(model.layers)):
        for name in "query", "key", "value", "attention_output", "router", "gate", "up", "down":
            owners = number, *(f"{number}.{expert}" for expert in range(8))
            formats |= dict.fromkeys((f"{owner}.{name}" for owner in owners), draw.choice(["q4_0", "q8_0", "f16"]))
    return Goal(model, formats, exact=draw.random() < 0.2)


def random_devices(draw, goal, count):
    """From too little memory for the model to plenty."""
    share = weight_bytes(goal.model, whole_share(goal.model), goal.formats) / count
    return [
        {
            "name": f"device {number}",
            "memory": f"{RUNTIME_BYTES + 4e7 + share * draw.choice([0.1, 1, 2, 3, 8]):.0f} B",
            "read_gb_per_second": draw.choice([0.2, 0.5, 1, 3]) * draw.uniform(1, 2),
            "gmac_per_second": draw.uniform(2, 50),
            "link": draw.choice(["ethernet", "ethernet", "slow-ethernet", "wifi"]),
            "site": draw.choice(["attic", "attic", "cellar"]),
        }
        for number in range(count)
    ]


def attempt(*arguments):
    try:
        return make_plan(*arguments)
    except NoRoomError:
        return None


def pieces(model, shares):
    return Counter(
        (cut.tensor, cut.rows, cut.columns) for each in shares for unit in units(model, each) for cut in unit
    )


def test_every_plan_covers_each_unit_once_and_fits():
    shapes = Counter()
    for seed in range(40):
        draw = random.Random(seed)
        split, count = draw.choice(
            [("auto", 1), ("auto", 4), ("auto", 12), ("auto", 5), ("tensor", 5), ("pipeline", 3)]
        )
        goal = replace(random_goal(draw), split=split)
        survey = swarm(*random_devices(draw, goal, count))
        if not (choice := attempt(goal, survey)):
            continue
        plan, model, shares = choice.plan, goal.model, list(choice.plan.shares)
        held = pieces(model, shares)
        assert held.keys() == pieces(model, [whole_share(model)]).keys()
        assert all(copies == 1 or name.endswith(("key", "value", "router")) for (name, *_), copies in held.items())
        assert len({share.device for share in shares}) == len(shares) == (len(shares) if split == "auto" else count)
        assert plan.context <= 32 * plan.capacity.pages
        for share in shares:
            weights = weight_bytes(model, share, goal.formats)
            assert plan.forecast.devices[share.device].weight_bytes == weights
            taken = RUNTIME_BYTES + weights + kv_bytes(model, share, plan.capacity)
            assert taken <= survey.devices[share.device].memory_bytes
        assert sum(not each.reason for each in plan.forecast.devices) == len(shares)
        shapes[len(stages(plan)) > 1, max(map(len, stages(plan))) > 1] += 1
    assert len(shapes) == 4, shapes


@pytest.mark.parametrize("seed", range(12))
def test_a_device_added_anywhere_in_a_small_swarm_never_worsens_the_prediction(seed):
    draw, listed, best = random.Random(seed), [], None
    goal = replace(random_goal(draw), context=512)
    for device in random_devices(draw, goal, EVERY_SUBSET_DEVICES):
        listed.insert(draw.randint(1, len(listed) or 1), device)  # the root stays on the first
        choice = attempt(goal, swarm(*listed))
        assert not best or job_seconds(choice.plan) <= job_seconds(best.plan) * (1 + 1e-9)
        best = choice
    assert best


@pytest.mark.parametrize("seed", [1, 2])
def test_a_device_added_to_a_large_swarm_never_worsens_its_last_plan(seed):
    draw = random.Random(seed)
    goal = replace(random_goal(draw), context=512)
    devices = random_devices(draw, goal, 28)
    best = make_plan(goal, swarm(*devices[:24]))
    for count in range(25, 29):
        choice = make_plan(goal, swarm(*devices[:count]), best.layout)
        assert job_seconds(choice.plan) <= job_seconds(best.plan) * (1 + 1e-9)
        best = choice


def test_shares_follow_speed_until_memory_caps_them():
    def columns(memory):
        fast = {"kind": "raspberry-pi-4", "read_gb_per_second": 8.7, "gmac_per_second": 36, "memory": memory}
        goal = goal_for(LLAMA_8B, context=1024, split="tensor")
        plan = make_plan(goal, swarm(fast, {"kind": "raspberry-pi-4"})).plan
        return [len(share.layers[0].columns) for share in plan.shares]

    assert columns("8GB") == [14336 * 3 // 4, 14336 // 4]
    assert 14336 * 0.5 < columns("3GB")[0] < 14336 * 0.65


def beside_a_quota(duty, pace=1.0):
    """Two boards, the second with this part of the time and of the speed."""
    survey = alike("raspberry-pi-4", "ethernet", 2)
    (first, second), speed = survey.devices, survey.speeds[0]
    slowed = Speed(pace * speed.read_bytes_per_second, pace * speed.macs_per_second)
    return replace(survey, devices=(first, replace(second, duty=duty)), speeds=(speed, slowed))


def test_a_device_under_a_quota_gets_no_heads_or_less_than_its_speed_suggests():
    free, throttled = make_plan(goal_for(LLAMA_8B, split="tensor"), beside_a_quota(0.5)).plan.shares
    assert len(throttled.layers[0].columns) < 0.9 * len(free.layers[0].columns)
    shares = make_plan(goal_for(LLAMA_8B), beside_a_quota(0.5, 0.5)).plan.shares
    assert [share.has_heads for share in shares] == [True, False]


@pytest.mark.parametrize(("duty", "least", "most"), [(0.5, 0.35, 1 / 3 * 26 / 21), (0.95, 0.3, 0.5 / (0.5 + 0.95))])
def test_a_quota_that_is_saved_while_the_lead_attends_is_spent_on_more_columns(duty, least, most):
    """At half the speed it can do a third of a layer, of which the block is 21/26. It cannot beat its own top speed."""
    _, throttled = make_plan(goal_for(LLAMA_8B), beside_a_quota(duty, 0.5)).plan.shares
    assert least < len(throttled.layers[0].columns) / 14336 < most


def test_weak_devices_that_gain_nothing_as_tensor_slices_help_without_heads():
    survey = swarm({"kind": "raspberry-pi-5"}, {"kind": "raspberry-pi-4", "count": 3})
    alone = make_plan(goal_for(LLAMA_8B), swarm({"kind": "raspberry-pi-5"})).plan
    sliced, led = (make_plan(goal_for(LLAMA_8B, split=split), survey).plan for split in ("tensor", "auto"))
    assert [share.has_heads for share in led.shares] == [True, False, False, False]
    assert job_seconds(led) < 0.95 * min(job_seconds(alone), job_seconds(sliced))


@pytest.mark.parametrize("seed", range(20))
def test_a_plan_is_no_slower_than_its_best_device_on_prompts_or_when_decoding(seed):
    draw = random.Random(seed)
    goal = replace(random_goal(draw), context=512)
    survey = swarm(*({**each, "memory": "64GB"} for each in random_devices(draw, goal, 3)))

    def alone(device):
        others = (replace(each, limit_bytes=None if i == device else 1) for i, each in enumerate(survey.devices))
        return make_plan(goal, replace(survey, devices=tuple(others))).plan

    plan = make_plan(goal, survey).plan
    best = min((alone(share.device) for share in plan.shares), key=job_seconds).forecast
    assert plan.forecast.prefill_tokens_per_second >= best.prefill_tokens_per_second
    assert plan.forecast.decode_tokens_per_second >= best.decode_tokens_per_second


def pair_of(first, second):
    figures = ({"read_gb_per_second": read, "gmac_per_second": macs} for read, macs in (first, second))
    return swarm(*({"kind": "raspberry-pi-5", **each} for each in figures))


def test_a_pair_is_not_refused_for_the_prompts_of_a_device_that_would_not_be_chosen():
    assert stages(make_plan(goal_for(LLAMA_8B), pair_of((10, 70), (2, 400))).plan) == [[0, 1]]


def test_a_quick_reader_that_multiplies_slowly_is_no_lead():
    plan = make_plan(goal_for(LLAMA_8B), pair_of((10, 70), (11, 14))).plan
    assert [share.has_heads for share in plan.shares] == [True, False]


def test_a_helper_at_the_edge_of_being_worth_it_stays_in_the_last_plan():
    goal, reads = goal_for(LLAMA_8B), [4 - step / 20 for step in range(70)]
    choices = (make_plan(goal, pair_of((20, 100), (read, 20))) for read in reads)
    shared = list(takewhile(lambda choice: stages(choice.plan) == [[0, 1]], choices))
    assert stages(make_plan(goal, pair_of((20, 100), (reads[len(shared)], 20)), shared[-1].layout).plan) == [[0, 1]]
    assert stages(make_plan(goal, pair_of((20, 100), (0.5, 20)), shared[-1].layout).plan) == [[0]]
    assert stages(make_plan(goal, pair_of((20, 100), (0.5, 20)), shared[-1].layout, keep=True).plan) == [[0, 1]]


@pytest.mark.parametrize(("factor", "kind", "chosen"), [(1.14, "", 0), (1.3, "", 1), (1.14, "another", 1)])
def test_noise_in_the_timings_of_twins_does_not_choose_the_far_one(factor, kind, chosen):
    survey = swarm({"kind": "laptop"}, {"kind": "laptop", "link": "wifi"})
    near, far = survey.speeds[0], Speed(*(factor * each for each in vars(survey.speeds[0]).values()))
    devices, links = (survey.devices[0], replace(survey.devices[1], kind=kind)), {**survey.links, (0, 1): UNREACHABLE}
    plan = make_plan(goal_for(LLAMA_8B), Survey(devices, steadied(devices, (near, far)), links)).plan
    assert stages(plan) == [[chosen]]


def test_a_slow_link_leaves_a_device_out_and_says_so():
    plan = make_plan(goal_for(LLAMA_8B), swarm({"kind": "laptop"}, {"kind": "mini-pc", "link": "wifi"})).plan
    assert stages(plan) == [[0]]
    assert "round trip 3.00 ms" in plan.forecast.devices[1].reason


def test_a_quicker_prompt_is_not_bought_with_slower_decoding():
    survey = swarm({"kind": "raspberry-pi-5", "count": 2, "gmac_per_second": 10})
    survey = replace(survey, links={**survey.links, (0, 1): UNREACHABLE})
    chosen, chain = (make_plan(goal_for(LLAMA_8B, split=split), survey).plan for split in ("auto", "pipeline"))
    assert stages(chosen) == [[0]] and job_seconds(chain) < job_seconds(chosen)


def test_groups_on_ethernet_are_chained_over_wifi():
    sites = ({"kind": "raspberry-pi-5", "count": 2, "memory": "2.2GB", "site": site} for site in ("attic", "cellar"))
    assert sorted(stages(make_plan(goal_for(LLAMA_8B), swarm(*sites)).plan)) == [[0, 1], [2, 3]]


def test_workers_that_cannot_reach_each_other_form_a_pipeline():
    survey = swarm({"kind": "raspberry-pi-5", "count": 2, "memory": "4GB"})
    assert stages(make_plan(goal_for(LLAMA_8B), survey).plan) == [[0, 1]]
    cut_off = replace(survey, links={**survey.links, (0, 1): UNREACHABLE})
    assert sorted(stages(make_plan(goal_for(LLAMA_8B), cut_off).plan)) == [[0], [1]]


def on_one_machine(survey, free_bytes):
    devices = (replace(each, machine="one", pools=(Pool("one", int(free_bytes)),)) for each in survey.devices)
    return replace(survey, devices=tuple(devices))


def test_workers_on_one_machine_share_its_memory_and_bandwidth():
    goal, pair = goal_for(LLAMA_8B), alike("raspberry-pi-5", "ethernet", 2)
    assert stages(make_plan(goal, on_one_machine(pair, 8e9)).plan) == [[0, 1]]
    assert stages(make_plan(goal, replace(on_one_machine(pair, 8e9), machines={"one": pair.speeds[0]})).plan) == [[0]]
    assert not attempt(goal, on_one_machine(pair, 4e9))


def test_the_context_shrinks_to_fit_and_grows_into_spare_memory():
    goal = goal_for(LLAMA_8B)
    goal = replace(goal, model=replace(goal.model, max_context=131072))
    contexts = [make_plan(goal, swarm({"kind": "laptop", "memory": f"{gb}GB"})).plan.context for gb in (5, 7, 64)]
    assert 1024 < contexts[0] < 8192 < contexts[1] < contexts[2] == 131072
    assert contexts[1] - contexts[0] == pytest.approx(2e9 / (32 * 2 * 8 * 128 * 2), abs=32)


def test_a_stage_gives_up_its_halved_steps_before_its_context():
    goal, sizes = goal_for(LLAMA_8B, split="tensor", context=1024), range(2800, 2500, -10)
    choices = (attempt(goal, swarm({"kind": "laptop", "count": 2, "memory": f"{each}MB"})) for each in sizes)
    assert [rows for rows, _ in groupby(each and each.plan.capacity.rows for each in choices)] == [256, 64, None]


def test_noise_keeps_the_last_plan_and_a_real_change_does_not():
    goal, survey = goal_for(LLAMA_8B), alike("raspberry-pi-5", "ethernet", 2)
    first = make_plan(goal, survey)

    def replicas(factor, last):
        speeds = survey.speeds[0], Speed(*(factor * each for each in vars(survey.speeds[1]).values()))
        return make_plan(goal, replace(survey, speeds=speeds), last).plan.replicas

    assert replicas(0.88, first.layout) == first.plan.replicas != replicas(0.88, ())
    assert replicas(0.5, first.layout) == replicas(0.5, ()) != first.plan.replicas


def test_64_devices_hold_a_70b_model():
    plan = make_plan(goal_for(llama(80, 8192, 64, 8, 28672, 128256)), alike("raspberry-pi-5", "ethernet", 64)).plan
    assert plan.context == 8192
    assert len(list(plan.shares)) >= 8


@pytest.mark.parametrize(
    ("memory", "options", "expected"),
    [
        ("7GB", {"quant": "none"}, r"needs 15.\d\d GB .* 8.\d\d GB too little: use --quant q4, or add a device"),
        ("5.7GB", {"context": 8192}, r"too little.*: use --context 4096, or add"),
        ("5.7GB", {"quant": "none", "context": 8192}, r"too little: use --quant q4 --context 4096, or add"),
        ("1GB", {}, r"too little: add a device"),
    ],
)
def test_what_does_not_fit_says_by_how_much_and_what_would(memory, options, expected):
    with pytest.raises(InputError, match=expected):
        Planning(LLAMA_8B, Options(**options)).imagined(swarm({"kind": "laptop", "memory": memory}))


def test_what_is_said_to_be_missing_is_enough():
    def plan(megabytes):
        return make_plan(goal_for(LLAMA_8B), swarm({"kind": "laptop", "memory": f"{megabytes}MB"}))

    with pytest.raises(NoRoomError, match=r"which is (\d+) MB too little") as lack:
        plan(4700)
    enough = 4701 + int(str(lack.value).split()[-4])
    assert plan(enough).plan.context == 256
    with pytest.raises(NoRoomError):
        plan(enough - 2)


def test_a_pipeline_needs_a_layer_for_each_device():
    with pytest.raises(InputError, match="33 devices cannot each have some of 32 layers"):
        make_plan(goal_for(LLAMA_8B, split="pipeline"), alike("laptop", "wifi", 33))
