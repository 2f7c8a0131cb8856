"""When a device is taken back, and when it loses share."""

import pytest

from swarm.generation.scheduler import Sequence
from swarm.plan.plan import DeviceForecast
from swarm.root.pace import Pace
from swarm.root.setbacks import Setbacks
from swarm.root.standing import Standing
from swarm.wire.messages import Pulse


def returns_at(standing, now):
    """It answers every probe from now on."""
    while not standing.is_due(now):
        now += 0.5
        if standing.wants_probe(now):
            standing.answered(now)
    standing.admit()
    return now


def test_a_device_that_keeps_failing_is_tried_ever_more_rarely():
    standing, now, absences = Standing(), 0.0, []
    while now < 3600:
        standing.strike(now, "fell over")
        absences.append(returns_at(standing, now) - now)
        now += absences[-1] + 1
    assert absences[:4] == [6, 11, 21, 41] and max(absences) == 601 and len(absences) < 15
    standing.strike(now + 3600, "fell over")
    assert returns_at(standing, now + 3600) == now + 3606


def test_probation_starts_again_after_a_missed_probe_unless_the_device_is_needed():
    standing = Standing()
    standing.strike(0, "fell over")
    standing.answered(1)
    standing.leave(5, "lost", "fell over")
    assert not standing.is_due(100, needed=True)
    standing.answered(6)
    assert standing.is_due(6, needed=True) and not standing.is_due(10) and standing.is_due(11)


def test_only_a_first_fault_is_retried_at_once():
    standing = Standing()
    standing.strike(0, "closed", may_be_back=True)
    assert standing.absence is None
    standing.strike(1, "closed", may_be_back=True)
    assert (standing.absence, standing.reason) == ("lost", "closed")


def changes(seconds_a_step, seconds=3600, devices=2):
    """Of the last device's slowdown, with their times. All are expected to take 0.1 s a step, and the others do."""
    pace, standing = Pace([DeviceForecast(decode_seconds=0.1)] * devices, [1] * devices), Standing()
    now, steps, found = 0.0, 0, []
    while now < seconds:
        now, steps = now + seconds_a_step(now), steps + 1
        pulses = [Pulse(steps=steps, rows=steps, computing_seconds=each) for each in (0.1 * steps, now)]
        if (lags := pace.follow(pulses[-devices:])) and standing.paced(now, *lags[devices - 1]):
            found.append((now, standing.slowdown))
    return found


def test_a_device_that_stays_slow_loses_share_and_later_regains_it():
    (slowed_at, slowdown), (freed_at, restored) = changes(lambda now: 0.3 if 100 < now < 200 else 0.1)
    assert 115 < slowed_at < 130 and 2 < slowdown <= 3.01
    assert freed_at == pytest.approx(slowed_at + 300, abs=5) and restored == pytest.approx(1)


def test_a_hiccup_and_a_small_lag_change_nothing():
    assert not changes(lambda now: 1.0 if now % 60 < 10 else 0.14)


def test_a_device_that_heats_and_cools_does_not_flap():
    assert 2 <= len(changes(lambda now: 0.3 if now % 120 < 60 else 0.1)) <= 7  # of 60 swings


def test_a_lone_device_is_compared_with_its_own_best():
    assert not changes(lambda now: 0.1 if now < 50 else 0.25, 200, devices=1)
    assert changes(lambda now: 0.1 if now < 50 else 0.5, 200, devices=1)[0][1] > 3


def test_a_request_is_given_up_only_after_faults_without_a_token():
    setbacks, request = Setbacks(), Sequence([1], 0)
    for _ in range(20):
        assert not setbacks.add(request, "pi made a nan", non_finite=True)
        request.tokens.append(1)
    assert [bool(setbacks.add(request, "pi died", non_finite=False)) for _ in range(5)] == [False] * 4 + [True]
    request.tokens.append(1)
    assert not setbacks.add(request, "pi made a nan", non_finite=True)
    assert setbacks.add(request, "nuc made a nan", non_finite=True).startswith("pi made a nan")
