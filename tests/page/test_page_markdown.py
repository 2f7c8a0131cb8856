import re

import pytest
from markdown_it import MarkdownIt

pytestmark = pytest.mark.browser

RENDER = """async ([text, size]) => {
  const stream = new (await import("./page/markdown.js")).MarkdownStream();
  for (let at = 0; at < text.length; at += size) {
    stream.add(text.slice(at, at + size));
    stream.draw();
  }
  for (const extra of stream.node.querySelectorAll("figcaption")) extra.remove();
  return stream.node.innerHTML;
}"""

TEXTS = [
    "Plain, *one*, **two**, ***three***, _one_, __two__, ~~gone~~ and `a * b * c`.\nA second line.\n\nThe next.",
    "**bold with *more* inside**, *with **more** inside*, **ends in *more*** and **`code`**, **a** or **b**",
    "snake_case_name, 2 * 3 * 4, \\*stars\\*, **unclosed, `` a`b `` and <b onclick=x>tags</b> & <!-- more -->",
    "[A **link**](https://example.org/a_(b)?c=1) and [another](http://example.org).",
    "# One\ntext\n\n### Three\n\n---\n\n#hashtag",
    "Steps:\n1. one\n2. two\n   - inner\n   - more\n     deep\n\n3. three\n\n   again\n\nAfter.",
    "7. seven\n\n* a\n* **b**",
    "1. Run:\n\n   ```sh\n   ls *\n\n     -l\n   ```\n2. Done",
    "````md\n```\n# no heading\n\n```\n````\nAfter\n~~~\n<script>\n~~~\n```\nunclosed",
    "> quoted\n>\n> - item\n> > deeper\n\nout",
    "Before\n| a | b |\n|:--|--:|\n| `x` | 1 \\| 2 |\n| **y** | 3 |\n\nAfter",
]


@pytest.fixture
def render(blank_page):
    return lambda text, size=1 << 30: blank_page.evaluate(RENDER, [text, size])


def outline(html):
    """Less what the page does in its own way: most attributes, and what wraps code and the items of lists."""
    html = re.sub(r' (class|style|title|target|rel)="[^"]*"| start="1"|</?(figure|span)[^>]*>', "", html)
    html = re.sub(r"\n+(?=<|$)|(?<=>)\n", "", html)
    return re.sub(r"<li>.*</li>", lambda items: re.sub("</?p>", "", items[0]), html, flags=re.DOTALL)


@pytest.mark.parametrize("size", [1, 5, 1000])
@pytest.mark.parametrize("text", TEXTS)
def test_streamed_markdown_comes_out_as_commonmark(render, text, size):
    expected = MarkdownIt("js-default").render(text)
    expected = re.sub(r"(?<=h)\d(?=>)", lambda level: str(int(level[0]) + 1), expected)  # h1 is the page's own
    assert outline(render(text, size)) == outline(expected)


def test_links_lead_only_to_the_web_and_nothing_is_fetched(render):
    html = render(
        "[a](javascript:alert(1)) [b](data:text/html,x) [c](/live) ![d](https://a.test/d.png) <img src=//a.test/e> "
        "[https://bank.test](https://b.test) https://c.test/x."
    )
    links = re.findall(r'<a href="([^"]*)"[^>]*>([^<]*)', html)
    assert links == [("https://a.test/d.png", "d"), ("https://b.test",) * 2, ("https://c.test/x",) * 2]
    assert set(re.findall(r"<(\w+)", html)) == {"p", "a"}


def test_code_is_coloured_by_its_language(render):
    spans = re.findall(r'class="(\w+)">([^<]*)', render('```python\nif x1 // 2: "# a" # if\n```\n```js\n#x // 1\n```'))
    assert spans == [("keyword", "if"), ("number", "2"), ("string", '"# a"'), ("comment", "# if"), ("comment", "// 1")]


@pytest.mark.parametrize("unit", ["> ", "- ", "*a ", "**_a ", "[", "[a](http://", "` ``", "|-", " ", "http://(", "a\n"])
def test_a_model_stuck_on_one_mark_does_not_hang_the_page(render, unit):
    assert "end" in render(unit * 20_000 + " end")
