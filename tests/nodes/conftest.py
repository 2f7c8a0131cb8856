from subprocess import DEVNULL

import pytest

from nodes.programs import worker
from support.tiny import write_llama


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def endless_model(tmp_path_factory):
    """Its answers go on for minutes."""
    folder = write_llama(tmp_path_factory.mktemp("endless"), max_position_embeddings=1 << 17, eos_token_id=256)
    (folder / "tokenizer_config.json").write_text('{"chat_template": "{{ messages[-1].content }}"}')
    (folder / "generation_config.json").write_text('{"do_sample": false}')
    return folder


@pytest.fixture(scope="package")
def workers(swarm_home):
    """Two daemons, as the value of --workers. One's name would be markup to rich, and a command to a terminal."""
    with worker("--name", "pi", stderr=DEVNULL) as first, worker("--name", "[/b]\x1b[2J", stderr=DEVNULL) as second:
        yield f"{first.address},{second.address}"
