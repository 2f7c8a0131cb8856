"""python -m bench.predictions: the tables of docs/planner.md. Nothing is measured, and any machine prints the same."""

from swarm.checkpoints.checkpoint import Checkpoint
from swarm.checkpoints.config import Config
from swarm.checkpoints.outline import outline
from swarm.errors import InputError
from swarm.options import Options
from swarm.plan.devices_file import survey_of
from swarm.plan.plan import Plan
from swarm.plan.planner import Goal, make_plan
from swarm.plan.survey import Survey
from swarm.root.planning import Planning

_COUNTS = 1, 2, 4, 8, 16, 32, 64
_SWARMS = (
    ("raspberry-pi-5", "ethernet"),
    ("raspberry-pi-5", "wifi"),
    ("mini-pc", "ethernet"),
    ("laptop", "ethernet"),
)
_DISTRIBUTED_LLAMA_MS = {1: 1313, 2: 794, 4: 494, 8: 588}  # a token of Llama 2 7B in Q4_0, on so many Raspberry Pi 4B


def llama(layers: int, width: int, heads: int, kv_heads: int, columns: int, vocabulary: int) -> Checkpoint:
    values = {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": columns,
        "vocab_size": vocabulary,
        "max_position_embeddings": 8192,
    }
    return outline(Config("llama", values))


def alike(kind: str, link: str, count: int) -> Survey:
    return survey_of({"device": [{"kind": kind, "link": link, "count": count}]}, kind)


def _cell(planning: Planning, survey: Survey) -> str:
    try:
        plan = planning.imagined(survey)
    except InputError:
        return "no fit"
    assert plan.forecast
    rates = f"{plan.forecast.prefill_tokens_per_second:.0f} / {plan.forecast.decode_tokens_per_second:.2f}"
    return f"{rates} ({_shape(plan)})"


def _shape(plan: Plan) -> str:
    stages = len(plan.replicas[0].stages)
    return f"{len(list(plan.shares))}" + f" in {stages} stages" * (stages > 1)


def main() -> None:
    for name, model in ("8B", llama(32, 4096, 32, 8, 14336, 128256)), ("70B", llama(80, 8192, 64, 8, 28672, 128256)):
        planning = Planning(model, Options(quant="q4", context=8192))
        print(f"| Llama 3 {name} | {' | '.join(map(', '.join, _SWARMS))} |\n|--:|{'---|' * len(_SWARMS)}")
        for count in _COUNTS:
            print(f"| {count} | {' | '.join(_cell(planning, alike(*each, count)) for each in _SWARMS)} |")
        print()
    model = llama(32, 4096, 32, 32, 11008, 32000)
    goal = Goal(model.model, dict.fromkeys(model.tensors, "q4_0"), "tensor", 1024)
    print("| boards | published, ms | predicted, ms | error |\n|--:|--:|--:|--:|")
    for count, published in _DISTRIBUTED_LLAMA_MS.items():
        forecast = make_plan(goal, alike("raspberry-pi-4", "ethernet", count)).plan.forecast
        assert forecast
        predicted = 1000 / forecast.decode_tokens_per_second
        print(f"| {count} | {published} | {predicted:.0f} | {predicted / published - 1:+.0%} |")


if __name__ == "__main__":
    main()
