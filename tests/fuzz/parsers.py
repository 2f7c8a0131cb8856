"""Feeds damaged input to each of our parsers, which must accept it or raise a SwarmError, soon and in little memory.

    python -m fuzz.parsers FOLDER CASES [PARSER...]

prints how many cases each parser accepted and refused, and every other outcome with its case's number.
"""

import json
import os
import resource
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path
from random import Random

import msgpack
import numpy as np
import psutil

from checkpoints.tiny_gguf import write_gguf
from fuzz.mutations import damaged_bytes, damaged_value
from support.adapters import write_adapter
from support.chats import chat_tokens
from support.tiny import CHAT_TEMPLATE, CONFIG, write_llama
from swarm.checkpoints.adapter import with_adapter
from swarm.checkpoints.open import open_checkpoint, open_outline
from swarm.errors import InputError, SwarmError
from swarm.plan.devices_file import read_devices
from swarm.sizes import parse_size
from swarm.stored import load_stored, settings_file
from swarm.text.load import load_text
from swarm.text.template import render
from swarm.wire.address import Address
from swarm.wire.beacon import Answerer, Asker, Beacon
from swarm_tools.batch.source import Source

SPARE_BYTES, CASE_SECONDS = 1_000_000_000, 10
CHAT = [{"role": "user", "content": "ab 猫"}]
PARSERS = {}


def parser(setup):
    """`setup` takes a folder, and returns a function that runs one case from a Random."""
    PARSERS[setup.__name__] = setup
    return setup


def one_of_files(paths, read, within=None):
    originals = {path: path.read_bytes() for path in paths}

    def case(random):
        data = originals[path := random.choice(paths)]
        if path.suffix == ".json" and random.random() < 0.7:
            path.write_text(json.dumps(damaged_value(random, json.loads(data))))
        else:
            path.write_bytes(damaged_bytes(random, data, within))
        try:
            read()
        finally:
            path.write_bytes(data)

    return case


def small_llama(folder, **options):
    return write_llama(folder, hidden_size=32, intermediate_size=32, num_hidden_layers=1, **options)


def use(text):
    text.decode([*text.encode("ab 猫"), *chat_tokens(text, CHAT), *range(4)])


@parser
def gguf(folder):
    path = write_gguf(folder / "model.gguf")
    return one_of_files([path], lambda: open_checkpoint(path), within=1200)


@parser
def safetensors(folder):
    return one_of_files([small_llama(folder) / "model.safetensors"], lambda: open_checkpoint(folder), within=1200)


@parser
def config(folder):
    scaling = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
    small_llama(folder, shards=2, rope_scaling=scaling)
    paths = [folder / "config.json", folder / "model.safetensors.index.json"]
    return one_of_files(paths, lambda: (open_outline(folder), open_checkpoint(folder)))


@parser
def adapter(folder):
    base, lora = open_checkpoint(small_llama(folder / "base")), folder / "lora"
    write_adapter(lora, {"model.layers.0.self_attn.q_proj": (32, 4, 32)}, rank_pattern={r"layers\.\d+.*q_proj": 4})
    return one_of_files(sorted(lora.iterdir()), lambda: with_adapter(base, lora), within=400)


@parser
def tokenizer_files(folder):
    settings = json.loads((small_llama(folder) / "tokenizer_config.json").read_text()) | {
        "added_tokens_decoder": {"258": {"content": "<|im_end|>", "special": True, "lstrip": False}},
        "additional_special_tokens": ["<|im_start|>"],
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [CONFIG["eos_token_id"]], "top_k": 5}))
    paths = [folder / f"{name}.json" for name in ("tokenizer", "tokenizer_config", "generation_config")]
    return one_of_files(paths, lambda: use(load_text(folder)))


@parser
def tokenizer_metadata(folder):
    shared = {"tokens": ["<unk>", "<s>", "</s>", "a", "b", "ab"], "token_type": np.array([2, 3, 3, 1, 1, 1], np.int32)}
    shared |= {"bos_token_id": 1, "eos_token_id": 2, "unknown_token_id": 0, "add_bos_token": True}
    kinds = {"model": "gpt2", "pre": "smollm", "merges": ["a b"]}, {"model": "llama", "scores": np.zeros(6, np.float32)}
    others = {"tokenizer.chat_template": CHAT_TEMPLATE, "general.sampling.top_k": 5, "general.sampling.temp": 0.5}

    def case(random):
        metadata = {f"tokenizer.ggml.{name}": value for name, value in (shared | random.choice(kinds)).items()}
        use(load_text(damaged_value(random, metadata | others, keep_types=True) | _retyped(random, metadata | others)))

    return case


def _retyped(random, metadata):
    """Now and then, one key with a value of another of GGUF's types."""
    values = [-1, 2**40, np.inf, np.nan, True, "", "a", [], ["a"], np.zeros(0, np.uint8), np.full(6, np.inf)]
    return {random.choice(list(metadata)): random.choice(values)} if random.random() < 0.5 else {}


@parser
def template(folder):
    source = CHAT_TEMPLATE + "{{ '%3s' % ('-' * 3) ~ (2 ** 2) | string | center(9) }}{{ messages | tojson(indent=2) }}"
    return lambda random: render(damaged_bytes(random, source.encode()).decode(errors="replace"), {"messages": CHAT})


@parser
def beacon(folder):
    """Both noise, and damaged contents under a genuine HMAC."""
    address, honest = Address("127.0.0.1", 1), Beacon(1, 1, 7470, "attic", "linux", "")
    asker, answerer = Asker(b"key", address), Answerer(b"key")

    def case(random):
        question = asker.question()
        forged = damaged_bytes(random, question)
        assert forged == question or not answerer.answer(forged, address, honest)
        answer = answerer.answer(question, address, honest)
        forged = damaged_bytes(random, answer)
        assert forged == answer or not asker.read(forged)
        head, body = answer[:22], damaged_bytes(random, answer[22:-32])
        if random.random() < 0.5:
            body = msgpack.packb(damaged_value(random, list(vars(honest).values())), default=str)
        if not (read := asker.read(answerer._seal(head + body, address))):
            raise InputError("ignored")
        assert list(map(type, vars(read).values())) == list(map(type, vars(honest).values()))

    return case


@parser
def devices_file(folder):
    path = folder / "devices.toml"
    path.write_bytes((Path(__file__).parents[2] / "docs/devices.toml").read_bytes())
    return one_of_files([path], lambda: read_devices(path))


@parser
def batch_input(folder):
    files = {
        "a.jsonl": '{"prompt": "Hi", "max_tokens": 3}\n[{"role": "user", "content": "Hi"}]\n{"body": {"n": 1}}\n',
        "a.csv": 'Title\nid,prompt,max tokens\n1,"Hi, ""you""\nthere",3\n2,Ho,\n',
        "a.txt": "Hi\n\nHo 1\n",
    }

    def case(random):
        name = random.choice(list(files))
        (folder / name).write_bytes(damaged_bytes(random, files[name].encode()))
        list(Source(folder / name))

    return case


@parser
def settings(folder):
    os.environ["SWARM_HOME"] = str(folder)
    settings_file().write_text('{"format": 1, "paired": true, "cache_limit": "50GB", "port": 7470, "memory": "1G"}')
    return one_of_files([settings_file()], load_stored)


def _text(random, *samples):
    return damaged_bytes(random, random.choice(samples)).decode(errors="surrogateescape")


@parser
def sizes(folder):
    def case(random):
        assert parse_size(_text(random, b"2GiB", b"1.5 GB", b"850M", b"12")) >= 0

    return case


@parser
def addresses(folder):
    """Only parsed, never looked up or dialled."""

    def case(random):
        address = Address.parse(_text(random, b"pi.local", b"192.168.1.20:7470", b"[::1]:80", b"[fe80::1%eth0]"))
        assert 0 < address.port < 65536 and Address.parse(str(address)) == address

    return case


class TooSlow(BaseException):
    pass


def _too_slow(*_):
    raise TooSlow


def outcome(case, seed):
    signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS)
    try:
        case(Random(seed))
    except SwarmError as error:
        return "out of memory" if isinstance(error.__cause__, MemoryError) else "refused"
    except BaseException as error:  # a library's panic is no Exception
        frames = traceback.extract_tb(error.__traceback__)
        place = [each for each in frames if "site-packages" not in each.filename and "/lib/" not in each.filename][-1]
        return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    return "accepted"


def main(root, cases, *names):
    signal.signal(signal.SIGPROF, _too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + SPARE_BYTES,) * 2)
    report = {}
    for name in names or PARSERS:
        (folder := Path(root, name)).mkdir()
        case = PARSERS[name](folder)
        outcomes = [outcome(case, seed) for seed in range(int(cases))]
        report[name] = {
            kind if kind in ("accepted", "refused") else f"{kind}, first in case {outcomes.index(kind)}": count
            for kind, count in Counter(outcomes).items()
        }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
