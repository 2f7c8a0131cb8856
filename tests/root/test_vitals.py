"""Verdicts on made-up heartbeats."""

from dataclasses import replace

import pytest

from swarm.plan.survey import ROOT
from swarm.root.vitals import BEAT_SECONDS, LONG_PATIENCE, PATIENCE, Verdict, Vitals, judge
from swarm.wire.messages import Pulse

IDLE = Pulse("idle", awaited=(ROOT,), moved_bytes=1)
COMPUTING = Pulse("computing", moved_bytes=1, usual_cpu_seconds=0.01)


def waiting(*ranks, exchange=5):
    return Pulse("waiting", exchanges=exchange, awaited=ranks, moved_bytes=1)


def using(pulse, cpu_seconds):
    return lambda beat: replace(pulse, cpu_seconds=beat * cpu_seconds)


def first_verdict(*pulses, awaited=True, worth=None, beats=1000):
    """Each is a pulse, None, or a function of the beat's number. Gives the seconds that it took too."""
    stage = [Vitals() for _ in pulses]
    for beat in range(1, beats + 1):
        for vitals, pulse in zip(stage, pulses, strict=True):
            vitals.beat(pulse(beat) if callable(pulse) else pulse, 0, awaited)
        if verdict := judge(stage, worth or [1] * len(stage)):
            return verdict, beat * BEAT_SECONDS
    return None


@pytest.mark.parametrize(
    ("pulses", "verdict"),
    [
        ([waiting(1), None], Verdict(1, "has gone silent")),
        ([waiting(1), using(COMPUTING, 0.001)], Verdict(1, "is stuck while computing")),
        ([waiting(1), using(replace(COMPUTING, usual_cpu_seconds=0.001), 0.5)], Verdict(1, "is stuck while computing")),
        ([IDLE], Verdict(0, "has stopped answering")),
        ([waiting(2), waiting(2), IDLE], Verdict(2, "is cut off from", 0)),
        ([waiting(1, 2, exchange=6), waiting(2), waiting(1)], Verdict(2, "is cut off from", 1)),
        ([waiting(1, exchange=6), waiting(2), waiting(1, exchange=6)], Verdict(2, "is cut off from", 1)),
    ],
    ids=["silent", "frozen thread", "spinning thread", "root's link", "step never came", "link", "link, one way"],
)
def test_a_fault_is_named_within_five_seconds(pulses, verdict):
    found, seconds = first_verdict(*pulses)
    assert found == verdict and seconds + 2 * BEAT_SECONDS <= 5  # the fault may come just after a pulse


def test_the_smaller_end_of_a_broken_link_goes():
    assert first_verdict(waiting(1), waiting(0), worth=[1, 2])[0].rank == 0
    assert first_verdict(waiting(1), waiting(0), worth=[2, 1])[0].rank == 1


@pytest.mark.parametrize(
    "pulses",
    [
        [waiting(1), using(replace(COMPUTING, usual_cpu_seconds=1), 0.01)],
        [waiting(1), using(replace(COMPUTING, usual_cpu_seconds=200), 2)],
        [IDLE, using(Pulse("compiling"), 0.05)],
        [waiting(1), lambda beat: replace(waiting(0), moved_bytes=beat // 5)],
        [lambda beat: None if beat % PATIENCE else replace(COMPUTING, moved_bytes=beat)],
    ],
    ids=["2% of a core", "a step of minutes", "compiling", "a trickle", "late heartbeats"],
)
def test_a_slow_worker_is_not_a_dead_one(pulses):
    assert first_verdict(*pulses) is None


@pytest.mark.parametrize("pulse", [IDLE, Pulse("loading", awaited=(ROOT,))])
def test_workers_may_wait_for_the_root_for_ever(pulse):
    assert first_verdict(pulse, pulse, awaited=False) is None


def test_a_last_job_that_spins_does_not_hold_up_the_next_for_ever():
    assert first_verdict(using(Pulse("finishing"), 0.5))[0] == Verdict(0, "is stuck while finishing")


def test_a_disk_gets_longer_than_a_step():
    assert first_verdict(Pulse("loading")) == (Verdict(0, "is stuck while loading"), LONG_PATIENCE * BEAT_SECONDS)
