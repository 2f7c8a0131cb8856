from dataclasses import dataclass, replace

import pytest

from swarm.wire.address import Address
from swarm.wire.beacon import PACKET_BYTES, Answerer, Asker, Beacon

KEY, ROOT = b"k" * 32, Address("127.0.0.1", 4000)
BEACON = Beacon(7, 1, 7470, "pi", "linux", "")


@pytest.mark.parametrize("size", [(), (PACKET_BYTES,)])
def test_a_question_is_answered_once(size):
    asker, answerer = Asker(KEY, ROOT), Answerer(KEY)
    question = asker.question(*size)
    assert asker.read(answerer.answer(question, ROOT, BEACON)) == BEACON
    assert answerer.answer(question, ROOT, BEACON) is None


@pytest.mark.parametrize("origin", [Address("127.0.0.2", 4000), Address("127.0.0.1", 4001)])
def test_a_question_repeated_from_elsewhere_gets_nothing_even_from_a_new_worker(origin):
    assert Answerer(KEY).answer(Asker(KEY, ROOT).question(), origin, BEACON) is None


def test_another_key_and_damaged_questions_get_nothing():
    question = Asker(KEY, ROOT).question()
    packets = [Asker(b"x" * 32, ROOT).question(), *(question[:end] for end in range(len(question)))]
    packets += [question[:at] + bytes([byte ^ 1]) + question[at + 1 :] for at, byte in enumerate(question)]
    assert {Answerer(KEY).answer(packet, ROOT, BEACON) for packet in packets} == {None}


def test_an_answer_serves_only_the_search_that_asked_and_is_no_question():
    asker = Asker(KEY, ROOT)
    answer = Answerer(KEY).answer(question := asker.question(), ROOT, BEACON)
    assert Asker(KEY, ROOT).read(answer) is None
    assert asker.read(question) is None
    assert Answerer(KEY).answer(answer, ROOT, BEACON) is None


def exchange(beacon):
    asker = Asker(KEY, ROOT)
    return asker.read(Answerer(KEY).answer(asker.question(), ROOT, beacon)[:PACKET_BYTES])


def test_long_names_are_cut_to_fit_a_packet():
    assert exchange(replace(BEACON, name="🐝" * 999, busy_with="🐝" * 999)).name == "🐝" * 100


def test_a_later_version_may_add_fields_but_not_change_them():
    @dataclass(frozen=True)
    class Later(Beacon):
        extra: int = 5

    assert exchange(Later(**vars(BEACON))) == BEACON
    assert exchange(replace(BEACON, port="7470")) is None
