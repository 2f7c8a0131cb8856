"""The families of models. A new one is a file in this folder and an entry in FAMILIES."""

from swarm.checkpoints.config import Config
from swarm.checkpoints.families.family import Family
from swarm.checkpoints.families.llama import LLAMA
from swarm.checkpoints.families.mistral import MISTRAL
from swarm.checkpoints.files import quoted
from swarm.errors import ModelError

FAMILIES = (LLAMA, MISTRAL)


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
    families = {family.gguf_architecture: family for family in FAMILIES if family.gguf_architecture}
    architecture = metadata.text("general.architecture")
    if architecture not in families:
        raise _unsupported(metadata, quoted(architecture), list(families))
    return families[architecture]


def _unsupported(config: Config, name: str, supported: list[str]) -> ModelError:
    return config.unsupported(f"the architecture {name}", f"use a model of the architecture {' or '.join(supported)}")
