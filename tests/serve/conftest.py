import pytest

from serve.scripted import write_caller
from serve.serving import server
from support.tiny import write_llama
from swarm import Swarm


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """With `ignore_eos`, it talks for minutes."""
    return write_llama(tmp_path_factory.mktemp("models") / "tiny", max_position_embeddings=1 << 17)


@pytest.fixture(scope="session")
def reciter(tiny):
    return write_caller(tiny.with_name("reciter"), [("weather", {"city": "Oslo"}), ("weather", {"city": "Quito"})])


@pytest.fixture(scope="session")
def served(tiny, reciter):
    with server(tiny, reciter, "--local", 1, "--threads", 1, "--queue", 8) as running:
        yield running


@pytest.fixture(scope="session")
def llm(tiny):
    """The same model under the same plan, in Python."""
    with Swarm(tiny, local=1, threads=1) as swarm:
        yield swarm
