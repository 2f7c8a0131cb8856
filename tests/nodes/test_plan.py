import re
import shutil
from concurrent.futures import ThreadPoolExecutor

from checkpoints.mock_hub import MockHub
from nodes.programs import finished, refusal, root, root_json, worker
from plan.test_devices_file import EXAMPLE
from swarm import Swarm
from swarm.wire.key import load_key


def test_plan_shows_what_a_run_then_does(model, workers):
    shown = root_json("plan", model, "--workers", workers, "--split", "tensor")
    with Swarm(model, workers=workers, split="tensor") as llm:
        assert [each["weight_bytes"] for each in shown["devices"]] == [each.weight_bytes for each in llm.usage()]
        assert shown["context"] == llm.plan.context
        devices = root_json("nodes", "--workers", workers)["devices"]
    assert shown["predicted_prefill_tokens_per_second"] > 0 and shown["predicted_decode_tokens_per_second"] > 0
    assert [(each["address"], each["busy"]) for each in devices] == [(each, True) for each in workers.split(",")]
    assert [link["to"] for link in devices[1]["links"]] == ["root", "pi"]


def test_plan_does_without_a_paused_worker_as_a_run_does(model, workers, tmp_path):
    home = {"env": {"SWARM_HOME": str(tmp_path), "SWARM_KEY": load_key().hex()}}
    finished("swarm-worker", "pause", **home)
    with worker(**home) as paused:
        shown = root_json("plan", model, "--workers", f"{paused.address},{workers}", "--split", "tensor")
        assert [each["address"] for each in shown["devices"]] == workers.split(",")
        assert "has no device" in refusal("plan", model, "--workers", paused.address)


def test_nodes_prints_devices_and_links(workers):
    lines = root("nodes", "--workers", workers.split(",")[0]).stdout.splitlines()
    assert [line.split()[0] for line in lines if line] == ["device", "pi", "link", "root"]
    assert float(lines[1].split()[3]) > 0


def test_nodes_takes_this_machines_devices_as_other_commands_do():
    assert "more devices than workers" in refusal("nodes", "--local", 1, "--device", "cpu,cuda:0")


def test_a_config_and_a_devices_file_are_enough(model, tmp_path):
    output = root("plan", shutil.copy(model / "config.json", tmp_path), "--devices", EXAMPLE).stdout
    assert "old desktop is left out: " in output and "Predicted from the figures in" in output
    replicated = root("plan", model, "--devices", EXAMPLE, "--replicas", "5").stdout
    assert re.search(r"Replica 5: [\w -]+\.\n.*for all replicas together", replicated, re.DOTALL)
    assert "leave out --ray" in refusal("plan", model, "--devices", EXAMPLE, "--ray", "auto")


def test_no_weights_are_downloaded_to_plan_or_if_they_cannot_fit(model, tmp_path):
    with MockHub() as hub, ThreadPoolExecutor() as threads:
        hub.repositories["owner/model"] = model
        threads.submit(hub.serve_forever, 0.01)
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        try:
            assert root_json("plan", "owner/model", "--devices", EXAMPLE, env=env)["devices"][0]["weight_bytes"]
            assert "has 100 MB" in refusal("run", "owner/model", "Hi", "--memory", "100MB", env=env)
        finally:
            hub.shutdown()
    assert [file.name for file in tmp_path.glob("*/snapshots/*/*")] == ["config.json"]
