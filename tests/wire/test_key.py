import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm.errors import InputError
from swarm.wire.key import load_key


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_HOME", str(tmp_path / "home"))


def test_callers_that_start_together_make_one_private_key(tmp_path):
    with ThreadPoolExecutor(8) as callers:
        (key,) = set(callers.map(lambda _: load_key(), range(8)))
    assert (tmp_path / "home/key").read_text() == key.hex() + "\n"
    assert os.name == "nt" or (tmp_path / "home/key").stat().st_mode & 0o077 == 0


def test_the_variable_wins_and_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_KEY", "0F" * 32)
    assert load_key() == b"\x0f" * 32
    assert not (tmp_path / "home").exists()


def test_a_malformed_key_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("SWARM_KEY", "secret")
    with pytest.raises(InputError, match="SWARM_KEY is not a swarm key") as caught:
        load_key()
    assert "secret" not in str(caught.value)


def test_a_home_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "home").touch()
    with pytest.raises(InputError, match="set SWARM_HOME"):
        load_key()
