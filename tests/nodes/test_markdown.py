import io
import itertools

import pyte
import pytest
from rich.console import Console

from swarm_nodes import markdown
from swarm_nodes.markdown import LONGEST_BLOCK, MarkdownStream

ANSWER = """Use **bold**, `code` and <b>tags</b>,
or [a link](https://example.org/a).

1. one

2. two
   - inner

```python
def f():

    return 1
```
> quoted
"""
SHOWN = """Use bold, code and <b>tags</b>,
or a link (https://example.org/a).

 1 one
 2 two
    • inner

def f():

    return 1

▌ quoted"""


@pytest.fixture(autouse=True)
def every_piece_is_drawn(monkeypatch):
    monkeypatch.setattr(markdown, "perf_counter", itertools.count().__next__)
    monkeypatch.setattr(markdown, "DRAWING_SHARE", 1)
    monkeypatch.setenv("TERM", "xterm")


def streamed(text, size):
    console = Console(file=io.StringIO(), force_terminal=True, width=60, height=10)
    stream = MarkdownStream(console)
    for start in range(0, len(text), size):
        stream.add(text[start : start + size])
    stream.close()
    return console.file.getvalue()


def on_screen(output):
    """All that a terminal of ten rows is left with, scrolled away or not."""
    screen = pyte.HistoryScreen(60, 10, history=10_000)
    pyte.Stream(screen).feed(output.replace("\n", "\r\n"))
    scrolled = ["".join(row[column].data for column in range(60)) for row in screen.history.top]
    return "\n".join(line.rstrip() for line in scrolled + screen.display).strip("\n")


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_the_screen_does_not_depend_on_how_the_text_arrived(size):
    assert on_screen(streamed(ANSWER, size)) == SHOWN


@pytest.mark.parametrize(
    ("head", "line", "tail"),
    [
        ("", "w{} ", ""),
        ("", "w{}\n", ""),
        ("", "- w{}\n", ""),
        ("```\n", "*w{}*\n", "```"),
        ("|a|\n|-|\n", "|w{}|\n", ""),
    ],
)
def test_a_long_block_loses_nothing_and_is_never_parsed_whole(head, line, tail, monkeypatch):
    parse, sizes = markdown._PARSER.parse, []
    monkeypatch.setattr(markdown, "LONGEST_BLOCK", 200)
    monkeypatch.setattr(markdown._PARSER, "parse", lambda text: sizes.append(len(text)) or parse(text))
    shown = on_screen(streamed(head + "".join(map(line.format, range(200))) + tail + "\n\n**end**", 50)).split()
    assert [word for word in shown if "w" in word] == [line.format(number).strip("-| \n") for number in range(200)]
    assert shown[-1] == "end" and max(sizes) < 300


def test_a_paragraph_after_a_block_at_the_limit_is_not_taken_into_it():
    code = "```\n" + "x" * 50 + "\n"
    code += "y" * (LONGEST_BLOCK - len(code) - 8) + "\n```\n\n"
    assert on_screen(streamed(code + "and **then** more", len(code) + 6)).endswith("\n\nand then more")


def test_a_model_cannot_command_the_terminal():
    output = streamed("a\x1b]0;title\x07 \x9b2J &#27;c &#155;2J [x](http://a/\x1b\\) [red]b[/red]\n```\n\x1bc\n```", 3)
    assert not any(command in output for command in ("\x1b]", "\x07", "\x9b", "\x1bc", "\x1b\\"))
    assert "\\x1b]0;title\\x07" in on_screen(output) and "[red]b[/red]" in on_screen(output)


def test_a_link_cannot_command_the_terminal():
    output = streamed("<http://a/%1b]0;title%07%c2%9b2J>", 1000)
    assert "\x1b]" not in output and "\x9b" not in output
    assert "http://a/\\x1b]0;title" in on_screen(output)


@pytest.mark.parametrize("text", ["2*3*4 and (a)**2 + b**(3)", "[1]: http://example.org/source"])
def test_what_only_resembles_markup_is_shown_as_it_is(text):
    assert on_screen(streamed(text, 1000)) == text


def test_an_image_shows_its_address_and_a_table_all_of_a_wide_cell():
    assert on_screen(streamed("![a](http://b/c.png)", 1000)) == "!a (http://b/c.png)"
    assert on_screen(streamed(f"|a|b|\n|-|-|\n|{'x' * 100}|2|", 1000)).count("x") == 100
