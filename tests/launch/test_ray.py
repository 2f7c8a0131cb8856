"""On Ray's test cluster: four nodes of one CPU each. The right answers are those of local workers."""

import itertools
import os
import secrets
import signal
import socket
import tempfile
from pathlib import Path
from subprocess import PIPE
from unittest.mock import patch

import psutil
import pytest

from nodes.programs import refusal, root_json, started
from support.daemons import has_ended, wait_until
from support.tiny import write_llama
from swarm import InputError, Swarm, WorkerError
from swarm.root.pipeline import Pipeline
from swarm.wire.networks import interfaces

pytestmark = pytest.mark.ray

GREEDY = {"temperature": 0, "max_tokens": 24, "ignore_end": True}


@pytest.fixture(scope="module")
def cluster():
    if not all(each.is_loopback for each in interfaces()):
        pytest.fail("Ray tries outside addresses: run unshare -n sh -c 'ip link set lo up && pytest -m ray'")
    with tempfile.TemporaryDirectory(prefix="ray") as folder, patch.dict(os.environ):  # short, for its sockets
        os.environ.pop("RAY_ADDRESS", None)
        os.environ.update(RAY_TMPDIR=folder, RAY_AUTH_TOKEN=secrets.token_hex(), RAY_USAGE_STATS_ENABLED="0")
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on Linux too, this keeps nodes on loopback
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={"include_dashboard": False})
        try:
            for _ in range(3):
                cluster.add_node(wait=False)
            cluster.wait_for_nodes(120)
            yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture(scope="module")
def session(cluster):
    import ray

    ray.init(cluster.address, log_to_driver=False)
    yield ray
    ray.shutdown()


@pytest.fixture
def ray(session):
    """Every test must give the whole cluster back."""
    yield session
    wait_until(lambda: session.available_resources().get("CPU") == 4 and not groups(session) and not actors())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its heads, columns and vocabulary all divide by four."""
    sizes = {"intermediate_size": 512, "vocab_size": 512, "max_position_embeddings": 100_000}
    return write_llama(tmp_path_factory.mktemp("model"), **sizes)


@pytest.fixture(scope="module")
def local(model):
    with Swarm(model, local=2, threads=1, quant="none") as llm:
        yield llm


def groups(ray):
    return [each for each in ray.util.placement_group_table().values() if each["state"] != "REMOVED"]


def actors():
    """Among this test's own descendants."""
    family = {each.pid for each in psutil.Process().children(recursive=True)}
    titled = (each for each in psutil.process_iter(["cmdline"]) if "ray::SwarmWorker" in str(each.info["cmdline"]))
    return [each for each in titled if each.pid in family]


def states(llm):
    return [device.state for device in llm.status().devices]


def test_the_answer_is_the_same_and_weights_halve_with_twice_the_workers(ray, model, local):
    weights = {}
    for count in 2, 4:
        with Swarm(model, ray="auto", ray_workers=count, quant="none") as llm:
            assert llm.generate("Hello", **GREEDY).tokens == local.generate("Hello", **GREEDY).tokens
            if count == 2:
                assert (llm.logits("Hello") == local.logits("Hello")).all()
            (group,) = groups(ray)
            assert len(set(group["bundles_to_node_id"].values())) == len(actors()) == count
            (weights[count],) = {device.weight_bytes for device in llm.usage()}
    assert weights[2] == 2 * weights[4]


def test_the_command_takes_every_node_by_default(ray, cluster, model, local):
    options = "--ray", cluster.address, "--quant", "none", "--split", "tensor", "--temperature", 0, "--max-tokens", 8
    result = root_json("run", model, "Hello", "--raw", *options)
    assert result["tokens"] == local.generate("Hello", temperature=0, max_tokens=8).tokens
    assert [device["name"] for device in result["devices"]] == ["ray-1", "ray-2", "ray-3", "ray-4"]


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGTERM"])
def test_a_root_that_is_ended_leaves_nothing(ray, cluster, model, ending):
    with started("swarm-root", "chat", model, "--ray", cluster.address, "--ray-workers", 1, stdin=PIPE) as root:
        wait_until(lambda: any(link.status == "LISTEN" for each in actors() for link in each.net_connections()))
        assert root.poll() is None and groups(ray)
        root.send_signal(signal.Signals[ending])
        assert root.wait() == -signal.Signals[ending]
        assert b"SIGTERM" not in root.stderr.read()


def test_the_key_is_new_and_is_written_nowhere(ray, model, swarm_home):
    key = secrets.token_bytes(32)
    with patch("swarm.root.crew.random_key", return_value=key), Swarm(model, ray="auto", ray_workers=1) as llm:
        with pytest.raises(WorkerError, match="key"):
            Swarm(model, workers=llm.plan.devices[0].address)
        family = psutil.Process().children(recursive=True)
        seen = [repr((each.cmdline(), each.environ())).encode() for each in family if each.status() != "zombie"]
    files = (file for top in (os.environ["RAY_TMPDIR"], swarm_home) for file in Path(top).rglob("*") if file.is_file())
    seen += [file.read_bytes() for file in files]
    assert not any(form in text for text in seen for form in (key, key.hex().encode(), repr(key)[2:-1].encode()))


def test_an_answer_outlives_a_node_and_its_worker_returns_on_a_new_one(ray, cluster, model, local, monkeypatch):
    expected, advance, steps = local.generate("Hello", **GREEDY).tokens, Pipeline.advance, itertools.count()

    def advance_or_fail(pipeline, slots):
        if next(steps) == 9:
            workers = actors()
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            wait_until(lambda: any(map(has_ended, workers)))  # an actor outlives its node by a moment
        return advance(pipeline, slots)

    with Swarm(model, ray="auto", ray_workers=4, quant="none", speculate="off") as llm:
        monkeypatch.setattr(Pipeline, "advance", advance_or_fail)
        assert [piece.token for piece in llm.generate("Hello", stream=True, **GREEDY)] == expected
        assert sorted(states(llm)) == ["lost", "working", "working", "working"]
        cluster.add_node()
        wait_until(lambda: states(llm) == ["working"] * 4)
        assert llm.generate("Hello", **GREEDY).tokens == expected


def test_a_root_that_ray_starts_again_gets_its_room_back(ray, model):
    @ray.remote(num_cpus=0, max_restarts=1, max_task_retries=-1)
    class Root:
        def __init__(self):
            self.llm = Swarm(model, ray="auto", ray_workers=1, quant="none")

        def pid(self):
            return os.getpid()

        def close(self):
            self.llm.close()

    root = Root.remote()
    first = ray.get(root.pid.remote())
    psutil.Process(first).kill()
    wait_until(lambda: ray.get(root.pid.remote()) != first)
    assert len(groups(ray)) == 1
    ray.get(root.close.remote())


def test_a_frozen_actor_is_replaced(ray, model, local):
    with Swarm(model, ray="auto", ray_workers=1, quant="none") as llm:
        (frozen,) = actors()
        frozen.suspend()
        assert llm.generate("Hello", **GREEDY).tokens == local.generate("Hello", **GREEDY).tokens
        wait_until(lambda: frozen not in actors())


def test_a_small_or_busy_cluster_says_what_it_has(ray, model, monkeypatch):
    with pytest.raises(InputError, match="too small for 5 workers, each with 1 CPU: it has 4 CPUs"):
        Swarm(model, ray="auto", ray_workers=5)
    monkeypatch.setattr("swarm.launch.ray_group.RESERVE_SECONDS", 0.5)
    other = ray.util.placement_group([{"CPU": 1}] * 3)
    ray.get(other.ready())
    wait_until(lambda: ray.available_resources()["CPU"] == 1)
    with pytest.raises(WorkerError, match="too busy for 2 workers, each with 1 CPU: it has 1 CPU,"):
        Swarm(model, ray="auto", ray_workers=2)
    ray.util.remove_placement_group(other)


def test_a_wrong_address_is_refused(ray, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach Ray at {address}" in refusal("run", model, "Hi", "--ray", address)
        for given, message in (address, "is connected to"), (f"ray://{address}", "Ray Client"), ("head", "HOST:PORT"):
            with pytest.raises(InputError, match=message):
                Swarm(model, ray=given)


def test_a_node_without_swarm_is_named(ray, cluster, model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['swarm'] = None")
    with patch.dict(os.environ, PYTHONPATH=str(tmp_path)):
        node = cluster.add_node(num_cpus=2)
    with pytest.raises(WorkerError, match=r"on Ray node 127.0.0.1 \(.*swarm.*\): install the same swarm"):
        Swarm(model, ray="auto", threads=2)
    cluster.remove_node(node)
    wait_until(lambda: ray.cluster_resources()["CPU"] == 4)


ROWS = [
    {"prompt": "Hello"},
    {"prompt": ""},
    {"prompt": "Hello", "system": "Be brief.", "max_tokens": 3},
    {"prompt": "Hello", "temperature": -1.5},
    {"messages": [{"role": "user", "content": "Hello"}]},
    {},
]


@pytest.mark.parametrize(
    ("roots", "format", "options"), [(2, "numpy", {"local": 2}), (1, "pyarrow", {"ray": "auto", "ray_workers": 2})]
)
def test_a_ray_data_job_answers_every_good_row(ray, model, local, roots, format, options):
    import pyarrow
    import ray.data

    from swarm_tools.ray_data import Answerer

    columns = {name: [row.get(name) for row in ROWS * 2] for name in {name for row in ROWS for name in row}}
    table = pyarrow.table(columns | {"id": range(12)})
    answered = ray.data.from_arrow([table.slice(start, 3) for start in range(0, 12, 3)]).map_batches(
        Answerer,
        fn_constructor_kwargs={"model": model, "quant": "none", "sampling": GREEDY, **options},
        batch_size=3,
        batch_format=format,
        compute=ray.data.ActorPoolStrategy(size=roots),
    )
    rows = sorted(answered.take_all(), key=lambda row: row["id"])
    user, system = {"role": "user", "content": "Hello"}, {"role": "system", "content": "Be brief."}
    plain, brief = local.chat([user], **GREEDY).text, local.chat([system, user], **GREEDY | {"max_tokens": 3}).text
    assert [row["text"] for row in rows] == [plain, None, brief, None, plain, None] * 2
    assert [row["completion_tokens"] for row in rows] == [24, None, 3, None, 24, None] * 2
    for row, word in zip(rows, [None, "empty", None, "temperature", None, "prompt or messages"] * 2, strict=True):
        assert word in row["error"] if word else row["error"] is None


def test_ray_data_refuses_a_job_that_is_wrong_as_a_whole(cluster, model):
    from swarm_tools.ray_data import Answerer

    with pytest.raises(InputError, match="temperature"):
        Answerer(model, sampling={"temperature": -1}, local=1)
    answerer = Answerer(model, sampling=GREEDY, raw=True, prefix="new_", local=1)
    assert answerer({"prompt": ["Hi"], "text": ["mine"]})["text"].to_pylist() == ["mine"]
    for batch, message in ({"question": ["Hi"]}, "question"), ({"prompt": ["Hi"], "new_text": [""]}, "new_text"):
        with pytest.raises(InputError, match=message):
            answerer(batch)
