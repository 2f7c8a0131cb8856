import pytest

from serve.serving import server
from support.daemons import addresses, daemon
from support.reciter import write_reciter

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    answers = {"!": ["again\n\n", "and\n\n", "again\n\n"]}
    return write_reciter(tmp_path_factory.mktemp("model"), answers, max_position_embeddings=1 << 17)


def test_the_picture_follows_the_devices(visit, model):
    with daemon("desk") as desk, daemon(MARKUP) as other:
        options = "--workers", ",".join(addresses(desk, other)), "--split", "tensor", "--speculate", "off"
        with server(model, *options) as running, visit(running.url) as page:
            cards = page.locator(".device")
            expect(cards.locator("h3")).to_have_text(["desk", MARKUP])
            expect(cards.last).to_contain_text("Layers 1\N{EN DASH}2")
            expect(page.locator(".layers.columns i:not(.missing)")).to_have_count(4)
            page.get_by_label("Message", exact=True).fill("Go on!")
            page.keyboard.press("Enter")
            expect(cards.last).to_contain_text("waits")
            expect(page.locator(".rate b")).not_to_have_text("0.0")

            other.process.kill()
            expect(cards.last.locator(".badge")).to_have_text("lost")
            expect(cards.first).to_contain_text("whole")
            running.process.kill()
            expect(page.locator("#state")).to_have_text("offline")
            expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")


@pytest.mark.parametrize(
    ("stages", "work", "drag", "busy"),
    [
        (["abc"], {"a": (5, 5), "b": (9, 1), "c": (6, 4)}, {"address": "b", "part": 0.3}, 0.5),
        (["ab"], {"a": (8, 2), "b": (9, 1)}, None, 0.8),
        (["ab"], {"a": (2, 8), "b": (3, 7)}, {"part": 0.7}, 0.2),
        (["a", "b"], {"a": (2, 0), "b": (8, 0)}, {"address": "b", "part": 0.6}, 0.2),
        (["a"], {"a": (9, 0)}, None, 1),
        (["ab"], {"a": (0, 0), "b": (0, 0)}, None, None),
    ],
)
def test_what_holds_the_swarm_back(blank_page, stages, work, drag, busy):
    judge = """async ([devices, stages]) => {
      const activity = new (await import("./page/activity.js")).Activity();
      activity.add(0, { generated_tokens: 0, devices });
      return [activity.drag([stages]), activity.busyParts([stages]).get("a")];
    }"""
    devices = [{"address": a, "computing_seconds": c, "waiting_seconds": w} for a, (c, w) in work.items()]
    shares = [[{"address": address} for address in stage] for stage in stages]
    assert blank_page.evaluate(judge, [devices, shares]) == [drag, busy]
