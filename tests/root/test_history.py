"""A model's last layout, as the next run finds it."""

from bench.predictions import alike, llama
from swarm.plan.costs import Part
from swarm.plan.planner import Goal
from swarm.root.history import History


def test_shares_and_the_lead_stay_with_their_devices_when_those_are_found_in_another_order():
    goal, devices = Goal(llama(4, 256, 2, 2, 512, 100).model, {}), alike("laptop", "ethernet", 3).devices
    History(goal, devices).remember((Part((0, 1), range(3), (1.0, 0.25), lead=0), Part((2,), range(3, 4), (1.0,))))
    assert History(goal, devices[::-1]).recall() == (
        Part((1, 2), range(3), (0.25, 1.0), lead=1),
        Part((0,), range(3, 4), (1.0,)),
    )
    assert History(goal, devices[1:]).recall() == ()
