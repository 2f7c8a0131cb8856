"""What a piece of work cost: its speed, and each device's weights, memory and time."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

from swarm.sizes import show_size
from swarm_nodes.table import show_table
from swarm_nodes.terminal import say

if TYPE_CHECKING:
    from swarm import Answer, Swarm
    from swarm.plan.plan import Share

KINDS = "matmul", "attention", "other", "waiting", "wire", "python"


@dataclass(frozen=True)
class Phase:
    """The prompt, or the decoding."""

    tokens: int = 0
    tokens_per_second: float = 0.0
    untimed_tokens: int = 0  # left out of the rate, though the devices' profiles count them

    def milliseconds_per_token(self, seconds: Mapping[str, float]) -> dict[str, float]:
        if not (seconds and self.tokens):
            return {}
        return {kind: 1000 * seconds.get(kind, 0.0) / (self.tokens + self.untimed_tokens) for kind in KINDS}


@dataclass(frozen=True)
class DeviceReport:
    name: str
    address: str
    weight_bytes: int
    memory_bytes: int
    prefill_ms_per_token: dict[str, float]  # by kind of work; empty without --profile
    decode_ms_per_token: dict[str, float]


@dataclass(frozen=True)
class Report:
    load_seconds: float
    bytes_pushed: int
    prefill: Phase
    decode: Phase
    devices: tuple[DeviceReport, ...]

    @classmethod
    def take(cls, llm: "Swarm", prefill: Phase, decode: Phase) -> Self:
        """Covers the work since the devices were last asked."""
        devices = tuple(
            DeviceReport(
                usage.name,
                usage.address,
                usage.weight_bytes,
                usage.memory_bytes,
                prefill.milliseconds_per_token(usage.prefill_seconds),
                decode.milliseconds_per_token(usage.decode_seconds),
            )
            for usage in llm.usage()
        )
        return cls(llm.load_seconds, llm.bytes_pushed, prefill, decode, devices)

    @classmethod
    def of_answer(cls, llm: "Swarm", answer: "Answer") -> Self:
        prefill = Phase(answer.prompt_tokens - answer.cached_tokens, answer.prefill_tokens_per_second)
        return cls.take(llm, prefill, Phase(len(answer.tokens) - 1, answer.decode_tokens_per_second))

    def figures(self) -> dict[str, Any]:
        return {
            "load_seconds": self.load_seconds,
            "bytes_pushed": self.bytes_pushed,
            "prefill_tokens_per_second": self.prefill.tokens_per_second,
            "decode_tokens_per_second": self.decode.tokens_per_second,
            "devices": [asdict(device) for device in self.devices],
        }

    def show(self) -> None:
        self.show_load()
        self.show_speed()

    def show_load(self) -> None:
        say(f"Loaded in {self.load_seconds:.2f} s, sending {show_size(self.bytes_pushed)}.")
        rows = [(each.name, show_size(each.weight_bytes), show_size(each.memory_bytes)) for each in self.devices]
        show_table(("device", "weights", "peak memory"), rows)

    def show_speed(self) -> None:
        phases = {"Prompt": self.prefill, "Decoding": self.decode}.items()
        say(" ".join(f"{n}: {p.tokens} tokens at {p.tokens_per_second:.1f} tokens/s." for n, p in phases if p.tokens))
        _show_profile("prompt", [(each.name, each.prefill_ms_per_token) for each in self.devices])
        _show_profile("decoding", [(each.name, each.decode_ms_per_token) for each in self.devices])


def _show_profile(phase: str, devices: Iterable[tuple[str, Mapping[str, float]]]) -> None:
    if rows := [(name, *(f"{times[kind]:.3f}" for kind in KINDS)) for name, times in devices if times]:
        show_table((f"{phase}, ms/token", *KINDS), rows)


def describe_share(share: "Share") -> tuple[str, ...]:
    """Its layers, the heads and columns of the first of them, and its rows of the vocabulary."""
    layers, first = share.layer_numbers, share.layers[0]
    return f"{layers.start + 1}-{layers.stop}", *(
        str(len(part)) for part in (first.heads, first.columns, share.vocabulary)
    )
