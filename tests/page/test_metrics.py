import pytest
from prometheus_client.parser import text_string_to_metric_families

from serve.serving import HI, server
from support.daemons import addresses, daemon, wait_until
from support.tiny import CONFIG, write_llama

NAME = 'pi"} 1\n\\'


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """A server, and what it showed while its load was stuck on a frozen worker."""
    model = write_llama(tmp_path_factory.mktemp("served") / "tiny")
    with daemon("desk") as desk, daemon(NAME) as pi:
        pi.process.suspend()
        with server(model, "--workers", ",".join(addresses(desk, pi)), "--split", "tensor", ready=False) as running:
            try:
                wait_until(lambda: live(running)["state"] == "loading")
                loading = scrape(running)
            finally:
                pi.process.resume()
            yield running, loading, running.openai.chat.completions.create(model="tiny", messages=HI, max_tokens=9)


def live(running):
    return running.http.get("/live").json()["models"][0]


def scrape(running):
    """Values by name, and then by device, outcome or state."""
    found = {}
    for family in text_string_to_metric_families(running.http.get("/metrics").text):
        for name, labels, value, *_ in family.samples:
            key = labels.get("device") or labels.get("outcome") or labels.get("state")
            found.setdefault(name.removeprefix("swarm_"), {})[key] = value
    return found


def test_metrics_answer_during_a_load(seen):
    assert seen[1]["model_state"] == {"loading": 1} and seen[1]["generated_tokens_total"] == {None: 0}


def test_metrics_agree_with_what_the_client_got(seen):
    running, _, completion = seen
    wait_until(lambda: len(work := scrape(running)["device_computing_seconds_total"]) == 2 and all(work.values()))
    found = scrape(running)
    assert found["requests_total"] == {"answered": 1, "failed": 0, "dropped": 0}
    assert found["prompt_tokens_total"][None] == completion.usage.prompt_tokens
    assert found["generated_tokens_total"][None] == completion.usage.completion_tokens
    assert found["device_push_sent_bytes"] == found["device_push_bytes"] != {}
    assert found["device_memory_bytes"][NAME] > found["device_weight_bytes"][NAME] > 0


def test_the_live_shares_add_up_to_the_model(seen):
    model = live(seen[0])
    ((stage,),) = model["replicas"]
    assert [share["address"] for share in stage] == [device["address"] for device in model["devices"]]
    for part, whole in ("heads", "num_attention_heads"), ("columns", "intermediate_size"):
        assert [sum(layer) for layer in zip(*(share[part] for share in stage), strict=True)] == [CONFIG[whole]] * 2
    assert sum(share["vocabulary"] for share in stage) == CONFIG["vocab_size"]


def test_only_the_pages_own_files_are_served_and_under_its_policy(seen):
    http = seen[0].http
    assert "default-src 'none'" in http.get("/").headers["content-security-policy"]
    assert http.get("/page/main.js").headers["content-type"].startswith("text/javascript")
    assert {http.get(f"/page/{name}").status_code for name in ("none.js", "..%2F__init__.py", "..%5Capp.py")} == {404}
