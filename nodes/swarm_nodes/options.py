"""The options that several of swarm-root's commands take. The fields are named as the library's keywords are."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

from swarm.errors import InputError
from swarm_nodes.option_groups import given

Model = Annotated[
    str, Argument(metavar="MODEL", help="A Hugging Face id, a folder, a GGUF file, or owner/repo:Q4_0 for a hub GGUF.")
]
Raw = Annotated[bool, Option("--raw", help="Continue the prompt as it is, with no chat template.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Workers = Annotated[
    str | None, Option(metavar="HOST[:PORT],...", help="Consider only these workers. `local` stands for this machine.")
]
Local = Annotated[int | None, Option(metavar="N", help="Use N workers on this machine, and no others.")]
Threads = Annotated[int | None, Option(metavar="N", help="Threads for each worker on this machine.")]
Memory = Annotated[str | None, Option(metavar="SIZE", help="Memory for each worker on this machine, such as 2GiB.")]
Device = Annotated[
    str | None,
    Option(metavar="cpu,cuda:N,...", help="What this machine gives. By default, its CPU and every usable card."),
]


@dataclass(frozen=True)
class ModelOptions:
    workers: Workers = None
    local: Local = None
    threads: Threads = None
    memory: Memory = None
    device: Device = None
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Start the workers on this Ray cluster: HOST:PORT, or auto.")
    ] = None
    ray_workers: Annotated[
        int | None, Option(metavar="N", help="Use N equal workers there. By default, one for each GPU or node.")
    ] = None
    split: Annotated[
        Literal["auto", "tensor", "pipeline"],
        Option(help="How to cut the model. auto may leave devices out; the other two use every device."),
    ] = "auto"
    quant: Annotated[
        Literal["auto", "q4", "q8", "none"],
        Option(help="For unquantized models. auto is q8 under 1B parameters, else q4."),
    ] = "auto"
    lora: Annotated[str | None, Option(metavar="FOLDER", help="Merge this PEFT adapter into the model.")] = None
    context: Annotated[
        int | None,
        Option(metavar="N", help="Tokens per sequence. By default, what the model and memory allow."),
    ] = None
    replicas: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Copies of the model, for throughput. By default one; batch chooses."),
    ] = None
    speculate: Annotated[
        Literal["auto", "off"], Option(help="Guess tokens ahead where that is faster. The answer stays the same.")
    ] = "auto"
    draft: Annotated[
        str | None, Option(metavar="MODEL", help="A small model of the same family to guess with, on this machine.")
    ] = None
    profile: Annotated[bool, Option("--profile", help="Show where each device's time goes.")] = False

    def keywords(self, **defaults: object) -> dict[str, Any]:
        return defaults | given(self)


@dataclass(frozen=True)
class SamplingOptions:
    """What is not given is left to the model's own defaults."""

    temperature: Annotated[float | None, Option(metavar="X", help="Divides the logits. 0 is greedy.")] = None
    top_k: Annotated[int | None, Option(metavar="N", help="Keep the N likeliest tokens. 0 is off.")] = None
    top_p: Annotated[
        float | None, Option(metavar="P", help="Keep the likeliest tokens, up to a total probability of P. 1 is off.")
    ] = None
    min_p: Annotated[
        float | None, Option(metavar="P", help="Keep tokens at least P times as likely as the likeliest. 0 is off.")
    ] = None
    repetition_penalty: Annotated[
        float | None, Option(metavar="X", help="Scales down tokens in the prompt or the answer. 1 is off.")
    ] = None
    presence_penalty: Annotated[
        float | None, Option(metavar="X", help="Lowers the logits of tokens in the answer. 0 is off.")
    ] = None
    frequency_penalty: Annotated[
        float | None, Option(metavar="X", help="The same, once for each appearance. 0 is off.")
    ] = None
    seed: Annotated[int | None, Option(metavar="N", help="Makes the answer repeatable.")] = None
    stop: Annotated[list[str] | None, Option(metavar="TEXT", help="End the answer here. May be repeated.")] = None
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=1, help="The longest answer. By default, the rest of the context.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Checked at once, so that a slip costs no download."""
        from swarm.generation.sampling import Sampling

        Sampling(**{name: value for name, value in given(self).items() if name not in ("stop", "max_tokens")})
        return given(self)


@dataclass(frozen=True)
class TemplateOptions:
    system: Annotated[str | None, Option(metavar="TEXT", help="The system message.")] = None
    think: Annotated[Literal["on", "off"] | None, Option(help="Switch a reasoning model's thinking.")] = None

    def check(self, raw: bool) -> None:
        if raw and self != TemplateOptions():
            raise InputError("--system and --think need the chat template: leave them out, or leave out --raw")

    @property
    def opening(self) -> list[dict[str, str]]:
        return [] if self.system is None else [{"role": "system", "content": self.system}]

    @property
    def thinking(self) -> bool | None:
        return None if self.think is None else self.think == "on"
