import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.errors import InputError
from swarm.text.turn import Turn


def pieces(text, tokens, prompt=(), stop=()):
    reply, texts = Turn(text, list(prompt)).reply(stop, seed=0), []
    for token in tokens:
        reply.push(token)
        texts.append(reply.take().text)
    reply.finish()
    return [*texts, reply.take().text]


def test_a_character_appears_whole_with_its_last_token(smollm2):
    llama = smollm2.encode("🦙")
    assert len(llama) > 1
    assert pieces(smollm2, llama) == [""] * (len(llama) - 1) + ["🦙", ""]
    assert "".join(pieces(smollm2, llama[:-1])) == ""
    assert "".join(pieces(smollm2, llama[-1:], prompt=llama[:-1])) == "🦙"


def test_special_and_unknown_ids_give_no_text(smollm2):
    assert pieces(smollm2, [0, 2, 49152, 10**6]) == [""] * 5


def test_a_possible_stop_string_is_held_back_only_until_it_is_decided(smollm2):
    tokens = smollm2.encode("one two three two")
    assert pieces(smollm2, tokens, stop=["two four"]) == ["one", " ", "two three", " ", "two"]


@given(st.text("ab 🦙\n", max_size=30), st.lists(st.text("ab 🦙\n", min_size=1, max_size=4), max_size=3))
def test_stops_where_reading_one_character_at_a_time_would(smollm2, answer, stop):
    cuts = (
        end - len(s) for end in range(len(answer) + 1) for s in sorted(stop, key=len)[::-1] if answer[:end].endswith(s)
    )
    cut = next(cuts, None)
    assert "".join(pieces(smollm2, smollm2.encode(answer), stop=stop)) == answer[:cut]


def test_one_string_is_one_stop_string(smollm2):
    assert "".join(pieces(smollm2, smollm2.encode("one two three"), stop="three")) == "one two "


@pytest.mark.parametrize("stop", ["", ["a", ""], [3], 3, ["a"] * 257, "a" * 1001])
def test_bad_stop_strings_are_refused(smollm2, stop):
    with pytest.raises(InputError, match=r"stop (cannot be|is too large)"):
        pieces(smollm2, [], stop=stop)


def test_a_sentencepiece_answer_keeps_its_space_only_after_text(tiny):
    text = tiny()
    answer = text.encode("world 🦙")[1:]
    assert "".join(pieces(text, answer, prompt=text.encode("Hello"))) == " world 🦙"
    assert "".join(pieces(text, answer, prompt=text.encode("Hello</s>"))) == "world 🦙"
    assert "".join(pieces(text, answer)) == "world 🦙"
