"""The slots that a step names must pass the workers' own check."""

from swarm.generation.states import StateTable
from swarm_kernels.backend import Run
from swarm_kernels.states import check_states

KEYS = [b"first page", b"second page"]


def test_a_snapshot_that_a_twin_makes_anew_is_not_overwritten_in_the_same_step():
    table = StateTable(slots=3)
    for owner, end in ("ahead", 32), ("behind", 31), ("evicts", 1):
        table.begin_step()
        table.share(owner, KEYS, count=0, length=1, seen_before=0)
        table.take(owner, end, end, KEYS)
    table.release("evicts")
    table.begin_step()
    behind, ahead = table.take("behind", 32, 32, KEYS), table.take("ahead", 64, 64, KEYS)
    assert [state.position for state in behind] == [31, 32, 32]
    check_states([Run(31, 1, (), states=behind), Run(32, 32, (), states=ahead)], slots=3)
