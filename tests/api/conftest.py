from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import reference
from support.daemons import addresses, daemon
from support.tiny import write_llama
from swarm.plan.planner import Choice, make_plan
from swarm.plan.survey import Speed, Survey


@pytest.fixture(scope="session")
def daemons():
    """Three unequal workers. Every test leaves them running, so each also shows that they serve the next root."""
    with ExitStack() as stack:
        yield [stack.enter_context(daemon(name, threads=n)) for n, name in enumerate(["ant", "bee", "cat"], 1)]


@pytest.fixture(scope="session")
def trio(daemons):
    return addresses(*daemons)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Wide enough for a full step to take the all-reduce's two-hop route, and able to talk for minutes."""
    return write_llama(tmp_path_factory.mktemp("tiny"), hidden_size=256, max_position_embeddings=100_000)


@pytest.fixture
def change_plans(monkeypatch):
    """Edits what the planner gives from now on: the replicas, or fields of the capacity."""

    def change_plans(replicas=None, **capacity):
        def changed(*arguments):
            plan, layout = make_plan(*arguments)
            plan = replace(plan, replicas=replicas or plan.replicas, capacity=replace(plan.capacity, **capacity))
            return Choice(plan, layout)

        monkeypatch.setattr("swarm.root.planning.make_plan", changed)

    return change_plans


@pytest.fixture
def check(record_property):
    """Holds a swarm's logits to those recorded under a name, at all positions or those before `end`."""

    def check(llm, name, end=None):
        recorded = reference.load(name)
        errors = llm.logits(recorded.tokens)[np.ix_(recorded.positions, recorded.columns)] - recorded.logits
        error = np.abs(errors[recorded.positions < (end or np.inf)]).max() / recorded.largest
        record_property(f"error on {name}", float(error))
        assert error < 1e-3

    return check


@pytest.fixture(scope="module", autouse=True)
def speeds_follow_threads():
    """In place of measuring, so that every run of these tests has the same unequal shares."""

    def survey(_planning, _links, devices, _note):
        speeds = tuple(Speed(5e9 * device.threads, 30e9 * device.threads) for device in devices)
        return replace(Survey.of_equals(devices), speeds=speeds)

    with patch("swarm.root.planning.Planning._survey", survey):
        yield
