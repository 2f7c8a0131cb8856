"""Files that claim too much, reach out of their folder, or change under a loaded model."""

import json
import os
import shutil
import struct

import numpy as np
import pytest

from support.daemons import addresses, daemon, wait_until
from support.tiny import CONFIG, write_llama
from swarm import Swarm
from swarm.checkpoints.files import MAX_JSON_BYTES
from swarm.checkpoints.fingerprint import fingerprint
from swarm.checkpoints.open import open_checkpoint, open_outline
from swarm.errors import ModelError, SwarmError
from swarm.plan.plan import LayerShare, Share
from swarm.plan.units import units
from swarm.root import packing
from swarm.root.packing import Packer

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
MIXTRAL = {"model_type": "mixtral", "architectures": ["MixtralForCausalLM"], "num_experts_per_tok": 2}


def test_a_huge_config_is_not_read(tmp_path, refusal):
    os.truncate(write_llama(tmp_path) / "config.json", MAX_JSON_BYTES + 1)
    assert f"the limit is {MAX_JSON_BYTES:,}" in refusal(tmp_path)


def test_json_of_very_many_values_is_not_parsed(tmp_path, refusal):
    (write_llama(tmp_path) / "config.json").write_text('{"a": [' + "{}," * 2_000_000 + "0]}")
    assert "more than 2,097,152 values" in refusal(tmp_path)


def test_strings_count_over_all_arrays_of_a_gguf_file(tmp_path, refusal):
    def array(name, count):
        return struct.pack("<QcIIQ", 1, name, 9, 8, count)

    path = tmp_path / "model.gguf"
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, 0, 2) + array(b"a", 1) + bytes(8) + array(b"b", 2**21))
    assert "more than 2,097,152 strings" in refusal(path)


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"vocab_size": 2**31}, "rows or columns"),
        ({"intermediate_size": 2**21, "num_hidden_layers": 4096, "hidden_size": 4096}, "weights"),
        (MIXTRAL | {"num_local_experts": 1024, "num_hidden_layers": 4096}, "experts"),
    ],
)
def test_a_config_beyond_any_model_is_not_planned(tmp_path, claims, cause):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | claims))
    with pytest.raises(ModelError, match=f"claims [\\d,]+ {cause}"):
        open_outline(tmp_path)


@pytest.mark.parametrize("shard", ["../other/model.safetensors", "..\\other\\model.safetensors", "{}", "C:x", ".."])
def test_a_shard_outside_the_folder_is_refused(tmp_path, refusal, shard):
    outside = write_llama(tmp_path / "other") / WEIGHTS
    index = write_llama(tmp_path / "model", shards=2) / INDEX
    index.write_text(json.dumps({"weight_map": {"a": shard.format(outside)}}))
    assert "shard" in refusal(index.parent)


def keys_and_bytes(checkpoint):
    packer, share = Packer(checkpoint, "none"), Share(0, 0, (LayerShare(range(8), range(320)),) * 2, range(272))
    return {packer.key(unit): packer.pack(unit) for unit in units(checkpoint.model, share)}


@pytest.fixture
def models(tmp_path):
    """Two of one size and one date, as an archive unpacks them."""
    folders = [write_llama(tmp_path / str(seed), seed=seed) for seed in range(2)]
    for folder in folders:
        os.utime(folder / WEIGHTS, (0, 0))
    return folders


def copy_with_date(source, path):
    changed_at = path.stat().st_ctime_ns
    wait_until(lambda: shutil.copy2(source, path).stat().st_ctime_ns != changed_at)


def test_another_file_of_the_same_size_and_date_has_other_keys(models):
    before = keys_and_bytes(open_checkpoint(models[0]))
    copy_with_date(models[1] / WEIGHTS, models[0] / WEIGHTS)
    assert before.keys().isdisjoint(keys_and_bytes(open_checkpoint(models[0])))


def test_keys_change_with_the_layout_and_not_with_the_protocol(models, monkeypatch):
    before = keys_and_bytes(open_checkpoint(models[0]))
    monkeypatch.setattr("swarm.wire.messages.VERSION", 999)
    assert keys_and_bytes(open_checkpoint(models[0])) == before
    monkeypatch.setattr(packing, "LAYOUT_VERSION", 999)
    assert before.keys().isdisjoint(keys_and_bytes(open_checkpoint(models[0])))


@pytest.mark.parametrize(
    "overwrite",
    [shutil.copyfile, copy_with_date, lambda _, path: os.truncate(path, 0)],
    ids=["other", "dated", "emptied"],
)
@pytest.mark.parametrize("read", [keys_and_bytes, fingerprint])
def test_nothing_is_read_from_a_file_overwritten_since_it_was_opened(models, overwrite, read):
    checkpoint = open_checkpoint(models[0])
    overwrite(models[1] / WEIGHTS, models[0] / WEIGHTS)
    with pytest.raises(ModelError, match="was overwritten while the model was loaded"):
        read(checkpoint)


def test_a_new_mode_or_link_does_not_stop_a_loaded_model(models):
    checkpoint, path = open_checkpoint(models[0]), models[0] / WEIGHTS
    before, changed_at = keys_and_bytes(checkpoint), path.stat().st_ctime_ns
    (models[0] / "link").hardlink_to(path)
    wait_until(lambda: path.chmod(0o600) or path.stat().st_ctime_ns != changed_at)
    assert keys_and_bytes(checkpoint) == before


def test_a_file_replaced_by_another_still_gives_the_units_it_had(models):
    checkpoint = open_checkpoint(models[0])
    before = keys_and_bytes(checkpoint)
    (models[1] / WEIGHTS).replace(models[0] / WEIGHTS)
    assert keys_and_bytes(checkpoint) == before


def test_a_running_model_whose_file_is_overwritten_says_so_and_the_next_start_is_right(models):
    with daemon() as worker:
        options = {"workers": addresses(worker), "quant": "none"}
        with Swarm(models[0], **options) as llm:
            shutil.copyfile(models[1] / WEIGHTS, models[0] / WEIGHTS)
            with pytest.raises(SwarmError, match="was overwritten"):
                llm.logits([1, 2, 3])
        logits = []
        for model in models:
            with Swarm(model, **options) as llm:
                logits.append(llm.logits([1, 2, 3]))
    np.testing.assert_array_equal(*logits)
