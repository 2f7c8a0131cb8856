import json
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from swarm.text.load import load_text


@pytest.fixture(scope="session")
def recorded():
    """Inputs, and transformers' answers to them. record.py writes it."""
    return json.loads(Path(__file__).with_name("recorded.json").read_bytes())


@pytest.fixture(scope="session")
def smollm2_folder():
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["token*", "*config.json"]))


@pytest.fixture(scope="session")
def smollm2(smollm2_folder):
    return load_text(smollm2_folder)


@pytest.fixture
def saved(tmp_path_factory):
    """Loads a new folder of the given files: bytes as they are, None left out, anything else as JSON."""

    def load(files):
        folder = tmp_path_factory.mktemp("model")
        for name, content in files.items():
            if content is not None:
                (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return load_text(folder)

    return load


@pytest.fixture
def tiny(recorded, saved):
    """Loads a tiny Llama-style tokenizer, with some files replaced and some settings changed."""

    def load(files=None, **settings):
        own = recorded["metaspace"]["files"]
        return saved(own | {"tokenizer_config.json": own["tokenizer_config.json"] | settings} | (files or {}))

    return load
