"""What real workers say of their speeds and links, and what they remember."""

import socket
from contextlib import ExitStack
from dataclasses import astuple, replace
from itertools import combinations
from operator import ge

import numpy as np
import pytest

from support.daemons import addresses, daemon
from support.tiny import write_llama
from swarm import Swarm
from swarm.options import Options
from swarm.plan.plan import Device
from swarm.plan.survey import ASSUMED_SPEED, ROOT, UNREACHABLE, LinkSpeed, Speed, Survey
from swarm.root.crew import Crew
from swarm.root.surveying import Surveyor, rounds


@pytest.fixture(scope="module")
def pair():
    with daemon("one", threads=4) as one, daemon("two", threads=None) as two:
        yield addresses(one, two)


def survey(workers, format="q8_0", afresh=False, change=lambda device: device):
    with ExitStack() as cleanup:
        crew, notes = Crew(Options(workers), print, cleanup, busy_too=True), []
        crew.call()
        team = crew.wait()
        links, devices = team.links, team.devices
        return Surveyor(links, list(map(change, devices)), notes.append).survey({format: 1.0}, afresh), notes


def test_speeds_are_remembered_and_links_never_are(pair):
    (first, notes), (second, silence) = survey(pair, afresh=True), survey(pair)
    assert (notes, silence) == (["Timing one on q8_0", "Timing two on q8_0"], [])
    assert (second.speeds, second.machines) == (first.speeds, first.machines)
    assert first.machines.keys() == {device.machine for device in first.devices}
    assert sorted(map(sorted, first.links)) == [[ROOT, 0], [ROOT, 1], [0, 1]]
    assert all(second.links[ends] not in (link, UNREACHABLE) for ends, link in first.links.items())
    assert survey(pair[:1], afresh=True)[0].speeds[0] != first.speeds[0]


def test_a_worker_that_was_disturbed_while_timed_is_timed_again_and_keeps_the_better(monkeypatch):
    """The first answer of one twin arrives a thousand times too low."""
    ask, timings = Surveyor._ask, []

    def disturbed(self, index, formats, company="", seconds=0.0, afresh=False):
        answer = ask(self, index, formats, company, seconds, afresh)
        if seconds and not company:
            timings.append((index, answer["q8_0"]))
        return {"q8_0": Speed(1e6, 1e6)} if seconds and len(timings) == 2 else answer

    monkeypatch.setattr(Surveyor, "_ask", disturbed)
    with daemon("one") as one, daemon("two") as two:
        found, _ = survey(addresses(one, two), afresh=True)
    assert [index for index, _ in timings] == [0, 1, 1]
    assert all(map(ge, astuple(timings[2][1]), astuple(timings[1][1])))
    assert found.speeds[1].read_bytes_per_second > 1e7


def test_a_damaged_memory_is_measured_again(pair, swarm_home):
    survey(pair[:1])
    for file in swarm_home.glob("cache/speeds/*/*"):
        file.write_text(file.read_text().replace("[", "[-"))
    assert survey(pair[:1])[1] == ["Timing one on q8_0"]


def test_a_busy_worker_is_not_timed_and_its_answers_go_on(pair, tmp_path):
    idle, _ = survey(pair[:1])
    with Swarm(write_llama(tmp_path), workers=pair[:1]) as llm:
        before = llm.logits([1, 2, 3])
        busy, _ = survey(pair[:1], afresh=True)
        unknown, notes = survey(pair, "q4_1")
        np.testing.assert_array_equal(llm.logits([1, 2, 3]), before)
    assert busy.devices[0].busy and busy.speeds == idle.speeds
    assert unknown.speeds == (ASSUMED_SPEED,) * 2 and "its speed is a guess" in notes[0]


def test_workers_that_cannot_reach_each_other(pair):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        found, _ = survey(pair, change=lambda device: replace(device, address=f"127.0.0.1:{deaf.getsockname()[1]}"))
    assert [ends for ends, link in found.links.items() if link == UNREACHABLE] == [(0, 1)]


def test_a_small_swarm_has_every_pair_timed():
    assert sorted(pair for pairs in rounds(range(8)) for pair in pairs) == list(combinations(range(8), 2))


def test_a_third_of_the_links_of_64_devices_tell_the_rest():
    """Two sites on Ethernet, with Wi-Fi between them."""

    def link(one, other):
        return LinkSpeed(3e-3, 1e-5, 2e7) if (one < 20) != (other < 20) else LinkSpeed(4e-4, 1e-5, 1e8)

    ends = [ROOT, *range(64)]
    timed = list(rounds(ends))
    assert all(len({end for pair in pairs for end in pair}) == 2 * len(pairs) for pairs in timed)
    assert sum(map(len, timed)) < 65 * 64 / 2 / 3
    guess = Survey.of_equals([Device("", "", "", 1, ())] * 64)
    some, every = (
        replace(guess, links={pair: link(*pair) for pair in pairs}).link_table()
        for pairs in ([pair for pairs in timed for pair in pairs], combinations(ends, 2))
    )
    np.testing.assert_array_equal(some, every)
