"""huggingface_hub reads its settings when imported, so each model is opened in a process of its own."""

import os
import subprocess
import sys
import threading

import pytest

from checkpoints.mock_hub import COMMIT, MockHub
from checkpoints.tiny_gguf import write_gguf
from support.tiny import write_llama
from swarm.checkpoints.hub_files import find_gguf
from swarm.errors import ModelError

PROGRAM = """
import sys
from swarm.checkpoints.open import open_checkpoint
from swarm.errors import ModelError
try:
    print("Opened", open_checkpoint(sys.argv[1], notify=print).name)
except ModelError as error:
    print(error)
"""


@pytest.fixture
def hub(tmp_path):
    with MockHub() as hub:
        hub.repositories["owner/model"] = tmp_path / "repository"
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        yield hub
        hub.shutdown()


@pytest.fixture
def repository(hub):
    folder = hub.repositories["owner/model"]
    folder.mkdir()
    return folder


@pytest.fixture
def output_of(hub, tmp_path):
    def output_of(model, program=PROGRAM, **variables):
        hub.requests.clear()
        hub.downloads.clear()
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))}
        ours = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        environment = inherited | ours | {"no_proxy": "127.0.0.1"} | variables
        result = subprocess.run([sys.executable, "-c", program, model], env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return output_of


def test_only_what_is_needed_is_downloaded_and_only_once(hub, repository, output_of):
    named_template = "additional_chat_templates/tool_use.jinja"
    needed = sorted([named_template, *(path.name for path in write_llama(repository, shards=2).iterdir())])
    (repository / named_template).parent.mkdir()
    (repository / named_template).write_text("{{ tools }}")
    (repository / "original").mkdir()
    for name in ["consolidated.safetensors", "pytorch_model.bin", "original/tokenizer.model", "README.md"]:
        (repository / name).write_bytes(bytes(1_000_000))
    notice, result = output_of("owner/model")
    assert notice.startswith("Downloading owner/model (1.5 MB)")
    assert result == "Opened owner/model"
    assert hub.downloads[0] == "config.json"
    assert sorted(hub.downloads) == needed

    assert output_of("owner/model") == ["Opened owner/model"]
    assert hub.requests == []


@pytest.mark.parametrize("file", ["model-00002-of-00002.safetensors", "tokenizer.json"])
def test_a_partial_download_resumes(hub, repository, output_of, tmp_path, file):
    write_llama(repository, shards=2)
    output_of("owner/model")
    path = tmp_path / "hf/hub/models--owner--model/snapshots" / COMMIT / file
    path.resolve().unlink()
    path.unlink(missing_ok=True)
    assert output_of("owner/model")[-1] == "Opened owner/model"
    assert hub.downloads == [file]


def test_a_model_stays_cached_when_another_file_moves_the_main_branch(hub, repository, output_of, tmp_path):
    write_gguf(write_llama(repository) / "model-UD-Q4_K_XL.gguf", "q4_k")
    output_of("owner/model")
    hub.commit = "2" * 40
    assert output_of("owner/model:ud-q4_k_xl")[-1] == "Opened owner/model:UD-Q4_K_XL"
    notice, result = output_of("owner/model")
    assert COMMIT[:7] in notice and result == "Opened owner/model" and hub.requests == []

    (tmp_path / "hf/hub/models--owner--model/refs/other-branch").write_text(COMMIT)
    assert output_of("owner/model")[0].startswith("Downloading")


def test_an_unsupported_model_costs_only_its_config(hub, repository, output_of):
    write_llama(repository, quantization_config={"quant_method": "gptq"})
    (line,) = output_of("owner/model")
    assert "gptq" in line
    assert hub.downloads == ["config.json"]


def test_pickle_weights_are_not_downloaded(hub, repository, output_of):
    (write_llama(repository) / "model.safetensors").rename(repository / "pytorch_model.bin")
    (line,) = output_of("owner/model")
    assert "pickle" in line
    assert hub.downloads == ["config.json"]


def test_a_download_larger_than_the_disk_does_not_start(hub, repository, output_of):
    write_llama(repository)
    hub.claimed_sizes["model.safetensors"] = 10**18
    (line,) = output_of("owner/model")
    assert "needs 1,000,000,000.00 GB of disk" in line
    assert hub.downloads == ["config.json"]


def test_an_unknown_model(output_of):
    (line,) = output_of("owner/typo")
    assert "owner/typo is neither a path here nor a model on the hub" in line


@pytest.mark.parametrize(
    ("model", "refusal", "expected"),
    [
        ("owner/model", (401, {"X-Error-Code": "GatedRepo"}), "is gated"),
        ("owner/model:Q4_0", (403, {"X-Error-Code": "GatedRepo"}), "is gated"),
        ("owner/model", (403, {"X-Error-Message": "Widen your token"}), "403 for owner/model ('Widen your token')"),
    ],
)
def test_the_reason_for_a_refusal_is_passed_on(hub, repository, output_of, model, refusal, expected):
    write_gguf(write_llama(repository) / "model-Q4_0.gguf")
    hub.refusal = refusal
    (line,) = output_of(model)
    assert expected in line and "hf auth login" in line


def test_an_unreachable_hub(hub, output_of):
    hub.shutdown()
    hub.server_close()
    (line,) = output_of("owner/model")
    assert line.startswith(f"Cannot download owner/model from {hub.url}")


def test_offline_mode(hub, output_of):
    (line,) = output_of("owner/model", HF_HUB_OFFLINE="1")
    assert "HF_HUB_OFFLINE" in line
    assert hub.requests == []


def test_a_gguf_file_is_picked_by_its_type_and_downloaded_once(hub, repository, output_of):
    for encoding in ["q4_0", "q8_0"]:
        write_gguf(repository / f"model-{encoding}.gguf", encoding)
    assert output_of("owner/model:Q8_0")[-1] == "Opened owner/model:Q8_0"
    assert hub.downloads == ["model-q8_0.gguf"]
    assert output_of("owner/model:q8_0") == ["Opened owner/model:Q8_0"]
    assert hub.requests == []


@pytest.mark.parametrize(
    ("model", "architecture", "expected"),
    [
        ("owner/model", "llama", "use owner/model:Q4_0"),
        ("owner/model:Q8_0", "llama", "has no Q8_0 file; use owner/model:Q4_0"),
        ("owner/model:IQ1_S", "llama", "IQ1_S is not supported"),
        ("owner/model:Q4_0", "bert", "'bert'"),
    ],
)
def test_a_gguf_file_that_cannot_be_run_is_not_downloaded(hub, repository, output_of, model, architecture, expected):
    for name in ["model.Q4_0.gguf", "model.IQ1_S.gguf"]:
        (repository / name).touch()
    hub.info = {"gguf": {"architecture": architecture}}
    (line,) = output_of(model)
    assert expected in line
    assert hub.downloads == []


@pytest.mark.parametrize(("label", "encoding"), [("Q4_K_M", "q4_k"), ("MXFP4_MOE", "mxfp4")])
def test_a_split_set_is_downloaded_whole_and_resumed(hub, repository, tmp_path, output_of, label, encoding):
    (repository / label).mkdir()
    write_gguf(repository / label / f"model-{label}.gguf", encoding, part_tensors=4)
    parts = [f"{label}/model-{label}-0000{number}-of-00003.gguf" for number in (1, 2, 3)]
    assert output_of(f"owner/model:{label}")[-1] == f"Opened owner/model:{label}"
    assert hub.downloads == parts
    assert output_of(f"owner/model:{label}") == [f"Opened owner/model:{label}"]
    assert hub.requests == []

    (link,) = tmp_path.rglob(f"snapshots/*/{parts[1]}")
    link.resolve().unlink()
    link.unlink()
    assert output_of(f"owner/model:{label}")[-1] == f"Opened owner/model:{label}"
    assert hub.downloads == [parts[1]]


@pytest.mark.parametrize(
    ("encoding", "damage", "expected"),
    [
        ("iq3_s", lambda path: None, "'IQ3_S', which is not supported"),
        ("q2_k", lambda path: path.unlink(), "lacks model-Q2_K-00002-of-00003.gguf"),
        ("q2_k", lambda path: path.write_bytes(path.read_bytes()[:100]), "no whole GGUF header"),
        ("q2_k", lambda path: path.write_bytes(path.read_bytes()[:-100]), "on the hub is cut short"),
    ],
)
def test_a_set_is_refused_by_its_headers_alone(hub, repository, output_of, encoding, damage, expected):
    vocabulary = {"tokenizer.ggml.tokens": [f"token {number}" for number in range(30_000)]}  # arrives in many pieces
    write_gguf(repository / "model-Q2_K.gguf", encoding, metadata=vocabulary, part_tensors=4)
    damage(repository / "model-Q2_K-00002-of-00003.gguf")
    (line,) = output_of("owner/model:Q2_K")
    assert expected in line
    assert hub.downloads == []


ROOT = """
import sys
from swarm import Swarm, SwarmError
try:
    Swarm(sys.argv[1], local=1, memory="100MB")
except SwarmError as error:
    print(error)
"""

OUTLINE = """
import sys
from swarm.checkpoints.open import open_outline
print(sorted((name, each.encoding, each.data.shape) for name, each in open_outline(sys.argv[1]).tensors.items()))
"""


def test_a_gguf_file_that_will_not_fit_is_not_downloaded(hub, repository, output_of):
    write_gguf(repository / "model-Q4_0.gguf")
    (line,) = output_of("owner/model:q4_0", ROOT)
    assert "has 100 MB" in line
    assert hub.downloads == []


def test_a_gguf_set_is_outlined_from_its_headers_as_from_its_files(hub, repository, output_of):
    write_gguf(repository / "model-Q4_K_M.gguf", "q4_k", extra_tensors={"rope_freqs.weight": [2] * 32}, part_tensors=4)
    outlined = output_of("owner/model:Q4_K_M", OUTLINE)
    assert hub.downloads == []
    assert outlined == output_of(str(repository / "model-Q4_K_M-00001-of-00003.gguf"), OUTLINE)


def test_a_huge_config_is_not_downloaded(hub, repository, output_of):
    write_llama(repository)
    hub.claimed_sizes["config.json"] = 10**10
    (line,) = output_of("owner/model")
    assert "the limit is" in line
    assert hub.downloads == []


def test_gguf_types_match_whole():
    files = ["m-bf16.gguf", "m-f16.gguf", "mmproj-m-f16.gguf", "m-Q4_0_4_4.gguf", "Q8_0/m-Q8_0-00001-of-00002.gguf"]
    assert find_gguf("owner/model", "F16", files) == ["m-f16.gguf"]
    assert find_gguf("owner/model", "Q4_0", files) == []
    assert find_gguf("owner/model", "Q8_0", files) == [f"Q8_0/m-Q8_0-0000{n}-of-00002.gguf" for n in (1, 2)]
    assert find_gguf("owner/model", "Q8_0", [*files, "m-Q8_0.gguf"]) == ["m-Q8_0.gguf"]
    with pytest.raises(ModelError, match="several F16 files"):
        find_gguf("owner/model", "F16", [*files, "other-f16.gguf"])


def test_a_gguf_type_names_the_model_and_none_of_its_companions():
    files = ["m-Q8_0.gguf", "MTP/mtp-m-Q8_0.gguf", "m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-UD-Q4_K_XL.gguf"]
    expected = {"Q8_0": 0, "Q4_K_M": 2, "UD-Q4_K_M": 3, "UD-Q4_K_XL": 4, "Q4_K_XL": 4}
    assert {label: files.index(*find_gguf("owner/model", label, files)) for label in expected} == expected


def test_a_local_model_does_not_import_the_hub_client(tmp_path, output_of):
    program = PROGRAM + "print('huggingface_hub' in sys.modules)"
    assert output_of(str(write_llama(tmp_path / "local")), program) == ["Opened local", "False"]
