import numpy as np
import pytest

from checkpoints.tiny_gguf import write_gguf
from swarm.checkpoints.open import open_checkpoint


@pytest.fixture
def parts(tmp_path):
    write_gguf(tmp_path / "model.gguf", "q4_k", part_tensors=4)
    return sorted(tmp_path.iterdir())


@pytest.mark.parametrize("named", [0, 2])
def test_any_part_opens_the_same_model_as_the_whole_file(tmp_path, parts, named):
    split, whole = open_checkpoint(parts[named]), open_checkpoint(write_gguf(tmp_path / "whole.gguf", "q4_k"))
    assert split.model == whole.model
    np.testing.assert_equal(*({name: tensor.data for name, tensor in each.tensors.items()} for each in (split, whole)))


def test_a_missing_part_is_named(parts, refusal):
    parts[1].unlink()
    assert "lacks model-00002-of-00003.gguf" in refusal(parts[0])


def test_a_part_that_is_cut_short_is_named(parts, refusal):
    parts[2].write_bytes(parts[2].read_bytes()[:-100])
    assert f"{parts[2]} is damaged" in refusal(parts[0])


def test_renamed_parts_are_refused(tmp_path, parts, refusal):
    parts[1].write_bytes(parts[2].read_bytes())
    assert "original names" in refusal(parts[0])
    assert "original names" in refusal(parts[0].rename(tmp_path / "alone.gguf"))
