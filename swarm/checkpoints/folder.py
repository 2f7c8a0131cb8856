"""A model in a folder, as transformers saves it."""

from collections.abc import Collection
from pathlib import Path, PureWindowsPath

from swarm.checkpoints.checkpoint import Checkpoint, Tensor
from swarm.checkpoints.config import Config
from swarm.checkpoints.families import family_of
from swarm.checkpoints.families.family import Family
from swarm.checkpoints.files import damaged, quoted, read_json
from swarm.checkpoints.mapped import map_file
from swarm.checkpoints.safetensors_header import read_tensors
from swarm.checkpoints.tensors import match_tensors
from swarm.errors import ModelError
from swarm.model.description import Model

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"

_PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt")
_NESTED = "language_model."  # an extra part in the tensors' names, where a vision tower lies beside them
_ROPE_BUFFER = ".rotary_emb.inv_freq"  # older checkpoints store it, and transformers computes it afresh too


def open_folder(folder: Path, name: str) -> Checkpoint:
    files = {path.name for path in folder.iterdir() if path.is_file()}
    if CONFIG not in files:
        if gguf := min((file for file in files if file.endswith(".gguf")), default=None):
            raise ModelError(f"{folder} has no {CONFIG}; to run a GGUF file, name it: {folder / gguf}")
        raise ModelError(f"{folder} has no {CONFIG}; pass the folder that holds the model's config and weights")
    config = Config(name, read_json(folder / CONFIG))
    family, model = describe(config)

    stored: dict[str, Tensor] = {}
    for file in weight_files(str(folder), folder, files):
        stored |= read_tensors(map_file(folder / file), (_ROPE_BUFFER, *family.ignored))
    stored = {key.replace(_NESTED, ""): tensor for key, tensor in stored.items()}
    family.rearrange(stored, model, family.tensor_names)
    tied = bool(family.settings(config).get("tie_word_embeddings"))
    tensors = match_tensors(name, model, stored, family.tensor_names, family.other_names, tied=tied)
    return Checkpoint(
        name, model, tensors, adjacent_rope_pairs=False, text_source=folder, gain_offset=family.gain_offset
    )


def describe(config: Config) -> tuple[Family, Model]:
    """Everything that can be refused from config.json alone is refused here."""
    family = family_of(config)
    for key in ("quantization_config", "quantization"):  # the second is MLX's
        if config.get(key) and (method := config.section(key).get("quant_method", key)) not in family.quantizations:
            raise config.unsupported(f"weights quantized by {quoted(method)}", "use the original model or a GGUF file")
    return family, family.describe(family.settings(config))


def weight_files(source: str, folder: Path, available: Collection[str]) -> list[str]:
    """Which of the `available` files hold the weights. Only the index, if there is one, need be in `folder`."""
    if WEIGHTS in available:
        return [WEIGHTS]
    if INDEX in available:
        shards = _shards(folder / INDEX)
        if missing := [shard for shard in shards if shard not in available]:
            raise ModelError(f"{source} lacks the shard {missing[0]}; get a complete copy of the model")
        return shards
    if any(file.endswith(".safetensors") for file in available):
        raise ModelError(f"{source} has neither {WEIGHTS} nor {INDEX}; get a complete copy in transformers' format")
    if pickles := sorted(file for file in available if file.endswith(_PICKLE_SUFFIXES)):
        raise ModelError(
            f"{source} has only pickle weights ({pickles[0]}), which can run code when loaded; "
            "use a safetensors or GGUF version of the model"
        )
    raise ModelError(f"{source} has no weights ({WEIGHTS}); get a complete copy of the model")


def _shards(index: Path) -> list[str]:
    homes = read_json(index).get("weight_map")
    if not isinstance(homes, dict) or not homes:
        raise damaged(index, "it has no weight_map")
    for shard in homes.values():
        # Windows paths know both separators, and drives.
        if not isinstance(shard, str) or not shard.isprintable() or PureWindowsPath(shard).name != shard:
            raise damaged(index, f"the shard {quoted(shard)} is not a file in its folder")
    return sorted(set(homes.values()))
