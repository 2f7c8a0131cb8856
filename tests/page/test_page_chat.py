import pytest

from serve.serving import server
from support.reciter import write_reciter

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.browser

KEY = "open-sesame"
ANSWERS = {
    "?": ["**Bo", "ld** <img src=x onerror=alert(1)>\n\n```py", "\nx = 1\n```"],
    "!": ["again\n\n", "and\n\n", "again\n\n"],
    ".": ["<think>", "Let me see.", "</think>", "Seen."],
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    large = write_reciter(folder / "large", ANSWERS, max_position_embeddings=1 << 17)
    small = write_reciter(folder / "small", {"?": ["Small."], "!": ANSWERS["!"]}, max_position_embeddings=256)
    with server(large, small, "--local", 1, "--threads", 1, key=KEY) as running:
        yield running


@pytest.fixture
def page(visit, running):
    with visit(f"{running.url}/#key={KEY}", permissions=["clipboard-read"]) as page:
        expect(page.get_by_label("Model", exact=True)).to_have_value("large")
        yield page


def send(page, message):
    """Returns what the page first asked of the server."""
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    page.get_by_label("Message", exact=True).fill(message)
    with page.expect_request("**/chat/completions") as request:
        page.keyboard.press("Enter")
    return request.value.post_data_json


def test_a_conversation_is_shown_as_markdown_and_outlives_a_reload(page):
    assert KEY not in page.url
    send(page, "<b>Why</b>?")
    answer = page.get_by_label("Answer")
    expect(answer.locator("footer")).to_contain_text("4 tokens")
    for _ in range(2):
        expect(page.get_by_label("You", exact=True)).to_have_text("<b>Why</b>?")
        expect(answer.locator("p")).to_have_text("Bold <img src=x onerror=alert(1)>")
        expect(answer.locator("strong")).to_have_text("Bold")
        page.reload()
    answer.locator("figure").get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()").strip() == "x = 1"
    assert [each["content"] for each in send(page, "More?")["messages"]][1:] == ["".join(ANSWERS["?"]), "More?"]
    page.get_by_role("button", name="New chat").click()
    assert len(send(page, "Anew?")["messages"]) == 1


def test_thinking_is_folded_away_from_the_answer(page):
    send(page, "Think.")
    expect(page.locator(".answer > .markdown")).to_have_text("Seen.")
    expect(page.get_by_text("Let me see.")).to_be_hidden()
    page.locator("summary").click()
    expect(page.get_by_text("Let me see.")).to_be_visible()


def test_the_page_follows_an_answer_until_it_is_stopped(page):
    send(page, "Go on!")
    expect(page.locator(".answer p").nth(60)).to_be_attached()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped")).to_be_in_viewport()
    expect(page.locator("dt:text('Requests') + dd")).to_have_text("0")
    page.get_by_role("button", name="Try again").click()
    page.keyboard.press("Escape")
    expect(page.get_by_text("Stopped")).to_have_count(1)


def test_settings_go_with_each_request(page):
    page.get_by_role("button", name="Settings").click()
    page.get_by_label("System message").fill("Be brief.")
    page.get_by_label("Temperature").fill("0")
    page.get_by_label("Thinking").select_option("off")
    page.reload()
    asked = send(page, "Why?")
    assert asked["messages"][0] == {"role": "system", "content": "Be brief."}
    assert (asked["temperature"], asked["chat_template_kwargs"]) == (0, {"enable_thinking": False})


def test_another_model_loads_on_demand_and_forgets_what_its_context_cannot_hold(page):
    page.get_by_label("Model", exact=True).select_option("small")
    expect(page.locator("#state")).to_have_text("unloaded")
    send(page, "Go on!")
    expect(page.get_by_text("Cut short by a full context")).to_be_visible()
    send(page, "x" * 300 + "?")
    expect(page.get_by_role("alert")).to_contain_text("context of 256")
    assert len(send(page, "Why?")["messages"]) == 3
    expect(page.get_by_label("Answer").last).to_contain_text("no longer sees the oldest")
    assert [each["content"] for each in send(page, "And?")["messages"]] == ["Why?", "Small.", "And?"]


def test_the_key_is_asked_for_until_it_is_right(visit, running):
    with visit(running.url) as page:
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That key was refused.")).to_be_visible()
        page.get_by_label("API key").fill(KEY)
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_have_text("ready")


def test_a_phone_shows_one_view_at_a_time_and_never_scrolls_sideways(visit, running):
    with visit(f"{running.url}/#key={KEY}", viewport={"width": 320, "height": 640}) as page:
        send(page, "long" * 100 + "?")
        for view, shown, hidden in ("Chat", ".answer footer", ".device"), ("Swarm", ".device", ".answer footer"):
            page.locator("#views label", has_text=view).click()
            expect(page.get_by_role("main").locator(shown)).to_be_visible()
            expect(page.locator(hidden)).to_be_hidden()
            widths = page.locator("html, #scroller, #swarm").evaluate_all("all => all.map(each => each.scrollWidth)")
            assert max(widths) == 320
