from dataclasses import replace

import pytest

from support.tiny import write_llama
from swarm import InputError
from swarm.checkpoints.open import open_checkpoint
from swarm.plan.footprint import weight_bytes
from swarm.plan.memory import RUNTIME_BYTES
from swarm.plan.plan import Device, Pool
from swarm.plan.planner import Goal
from swarm.plan.replicas import replicate
from swarm.plan.survey import Speed, Survey
from swarm.root.packing import Packer


@pytest.fixture(scope="module")
def goal(tmp_path_factory):
    """Only the description counts, so a tiny checkpoint is made wide: about 1.6 GB."""
    checkpoint = open_checkpoint(write_llama(tmp_path_factory.mktemp("model")))
    layers = (
        replace(layer, feed_forward=replace(layer.feed_forward, width=65536)) for layer in checkpoint.model.layers[:2]
    )
    return Goal(replace(checkpoint.model, width=4096, layers=tuple(layers)), Packer(checkpoint, "q8").formats)


def survey(*gigabytes):
    pools = [(Pool(f"m{i}", int(size * 1e9) + RUNTIME_BYTES),) for i, size in enumerate(gigabytes)]
    return Survey.of_equals([Device(f"d{i}", f"10.0.0.{i}", f"m{i}", 4, pool) for i, pool in enumerate(pools)])


@pytest.mark.parametrize(("gigabytes", "replicas"), [((4, 4, 4), 3), ((1.3,) * 4, 2), ((1.3,) * 3, 1), ((4,), 1)])
def test_batch_jobs_get_as_many_whole_copies_as_fit(goal, gigabytes, replicas):
    plan = replicate(goal, survey(*gigabytes), "auto")
    assert len(plan.replicas) == replicas
    assert len({share.device for share in plan.shares}) == len(list(plan.shares))
    for replica in plan.replicas:
        shares = [share for stage in replica.stages for share in stage.shares]
        assert sum(len(layer.columns) for share in shares for layer in share.layers) == 2 * 65536
        assert all(weight_bytes(goal.model, s, goal.formats) < gigabytes[s.device] * 1e9 for s in shares)


def test_a_faster_replica_is_known_as_such(goal):
    unequal = replace(survey(4, 4), speeds=(Speed(5e9, 30e9), Speed(15e9, 90e9)))
    slow, fast = replicate(goal, unequal, 2).replicas
    assert fast.tokens_per_second / slow.tokens_per_second == pytest.approx(3, rel=0.05)


def test_more_replicas_than_devices_are_refused(goal):
    with pytest.raises(InputError, match="3 replicas need a device each, and there are 2"):
        replicate(goal, survey(4, 4), 3)
