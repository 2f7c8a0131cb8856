import numpy as np
import pytest

from support.adapters import write_adapter
from support.tiny import write_llama
from swarm.checkpoints.adapter import with_adapter
from swarm.checkpoints.open import open_checkpoint
from swarm.errors import ModelError

QUERY = {"model.layers.0.self_attn.q_proj": (128, 4, 128)}
ONES = np.ones((4, 128), np.float32)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return open_checkpoint(write_llama(tmp_path_factory.mktemp("base")))


@pytest.mark.parametrize(
    ("modules", "options", "named"),
    [
        (QUERY, {"use_dora": True}, "use_dora"),
        (QUERY, {"modules_to_save": ["lm_head"]}, "modules_to_save"),
        (QUERY, {"an_option_from_the_future": 1}, "an_option_from_the_future"),
        (QUERY, {"peft_type": "IA3"}, "IA3"),
        (QUERY, {"bias": "all"}, "bias"),
        (QUERY, {"init_lora_weights": "pissa"}, "pissa"),
        (QUERY, {"r": 8}, "rank 8"),
        (QUERY, {"lora_alpha": "big"}, "lora_alpha"),
        (QUERY, {"alpha_pattern": {"(": 1}}, "alpha_pattern"),
        (QUERY, {"alpha_pattern": {"(.*)*x": 1}}, "repeat no group"),
        (QUERY, {"rank_pattern": {".*" * 20 + "x": 1}}, "short regular expressions"),
        (QUERY, {"rank_pattern": {"(.|.)" * 30 + "x": 1}}, "short regular expressions"),
        (QUERY, {"extra_tensors": {"base_model.model.model.embed_tokens.lora_embedding_A": ONES}}, "lora_embedding_A"),
        (QUERY, {"extra_tensors": {"base_model.model.lm_head.lora_A.weight": ONES}}, "two factors"),
        (QUERY, {"dtype": np.uint8}, "U8"),
        ({"vision_tower.layers.0.self_attn.q_proj": (128, 4, 128)}, {}, "vision_tower"),
        ({"model.layers.0.self_attn.q_proj": (64, 4, 128)}, {}, "does not fit"),
        ({"model.layers.2.self_attn.q_proj": (128, 4, 128)}, {}, "does not fit"),
        ({}, {}, "no tensors"),
    ],
)
def test_what_cannot_be_merged_is_refused_by_name(tmp_path, base, modules, options, named):
    write_adapter(tmp_path / "adapter", modules, **options)
    with pytest.raises(ModelError, match=f"^[^\n]*{named}[^\n]*; [^\n]+$"):
        with_adapter(base, tmp_path / "adapter")


def test_a_folder_without_an_adapter_is_refused(tmp_path, base):
    with pytest.raises(ModelError, match="has no adapter_config"):
        with_adapter(base, tmp_path)


def test_a_new_alpha_alone_changes_a_tensors_identity(tmp_path, base):
    write_adapter(tmp_path / "adapter", QUERY)
    before, config = with_adapter(base, tmp_path / "adapter"), tmp_path / "adapter/adapter_config.json"
    config.write_text(config.read_text().replace('"lora_alpha": 6', '"lora_alpha": 7'))
    after = with_adapter(base, tmp_path / "adapter")
    assert [name for name in base.tensors if before.tensors[name].identity != after.tensors[name].identity] == [
        "0.query"
    ]


def test_an_adapter_on_a_tied_output_leaves_the_embedding_alone(tmp_path, base):
    write_adapter(tmp_path / "adapter", {"lm_head": (272, 4, 128)})
    assert [name for name, each in with_adapter(base, tmp_path / "adapter").tensors.items() if each.update] == [
        "output"
    ]
