"""The ways in which models write tool calls. A new one is a subclass of `Format`, listed here."""

from swarm.text.formats.format import Format
from swarm.text.formats.gemma import Gemma
from swarm.text.formats.harmony import Harmony
from swarm.text.formats.json_objects import Granite, Hermes, Llama, MistralList
from swarm.text.formats.mistral import Mistral
from swarm.text.formats.qwen import Qwen

FORMATS: tuple[Format, ...] = (Harmony(), Gemma(), Qwen(), Hermes(), Mistral(), MistralList(), Granite(), Llama())
