"""The families of models. A new one is a file in this folder and an entry in FAMILIES."""

from swarm.checkpoints.config import Config
from swarm.checkpoints.families.family import Family
from swarm.checkpoints.families.gemma3 import GEMMA3, GEMMA3_WITH_VISION
from swarm.checkpoints.families.gemma4 import GEMMA4, GEMMA4_UNIFIED, GEMMA4_UNIFIED_WITH_TOWERS, GEMMA4_WITH_TOWERS
from swarm.checkpoints.families.gpt_oss import GPT_OSS
from swarm.checkpoints.families.granite import GRANITE, GRANITE_MOE
from swarm.checkpoints.families.llama import LLAMA
from swarm.checkpoints.families.mistral import MISTRAL, MIXTRAL
from swarm.checkpoints.families.phi3 import PHI3
from swarm.checkpoints.families.qwen2 import QWEN2
from swarm.checkpoints.families.qwen3 import QWEN3
from swarm.checkpoints.families.qwen3_5 import QWEN3_5, QWEN3_5_MOE, QWEN3_5_MOE_WITH_VISION, QWEN3_5_WITH_VISION
from swarm.checkpoints.families.qwen3_moe import QWEN3_MOE
from swarm.checkpoints.families.smollm3 import SMOLLM3
from swarm.checkpoints.files import quoted
from swarm.errors import ModelError

FAMILIES = (
    LLAMA, MISTRAL, MIXTRAL, QWEN2, QWEN3, QWEN3_MOE, SMOLLM3, PHI3, GEMMA3, GEMMA3_WITH_VISION, GRANITE, GRANITE_MOE,
    QWEN3_5, QWEN3_5_MOE, QWEN3_5_WITH_VISION, QWEN3_5_MOE_WITH_VISION,
    GEMMA4, GEMMA4_UNIFIED, GEMMA4_WITH_TOWERS, GEMMA4_UNIFIED_WITH_TOWERS, GPT_OSS,
)  # fmt: skip


def family_of(config: Config) -> Family:
    """The model type picks the family, and the class tells a language model from, say, a classifier."""
    model_type = config.text("model_type")
    classes = config.get("architectures", [])
    if not isinstance(classes, list):
        raise config.invalid("architectures", "a list")
    for family in FAMILIES:
        if family.model_type == model_type and all(str(c).lower() == family.architecture.lower() for c in classes):
            return family
    name = f"{quoted(classes[0])} (model type {quoted(model_type)})" if classes else quoted(model_type)
    raise _unsupported(config, name, [family.architecture for family in FAMILIES])


def family_of_gguf(metadata: Config) -> Family:
    """Where two families share a name in GGUF, one has experts and the other has not."""
    architecture = metadata.text("general.architecture")
    families = [family for family in FAMILIES if family.gguf and family.gguf.architecture == architecture]
    if not families:
        raise _unsupported(metadata, quoted(architecture), [each.gguf.architecture for each in FAMILIES if each.gguf])
    has_experts = bool(metadata.nonzero(f"{architecture}.expert_count"))
    return min(families, key=lambda family: family.has_experts != has_experts)


def _unsupported(config: Config, name: str, supported: list[str]) -> ModelError:
    return config.unsupported(f"the architecture {name}", f"use one of {', '.join(dict.fromkeys(supported))}")
